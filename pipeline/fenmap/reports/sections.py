"""The parts of a report that are about the whole store."""

from collections.abc import Iterator

import numpy as np

from fenmap import legend
from fenmap.accuracy.metrics import Confusion
from fenmap.engine.summary import count, describe_grid
from fenmap.flags import UNOBSERVED, WATER
from fenmap.reports.document import SIZE, Block, Figures, Picture, Row, Section, Table, Text
from fenmap.reports.scenes import Day, Scene
from fenmap.store.base import Record
from fenmap.store.contents import READERS, Contents, StoredLayer, spread
from fenmap.style import style_of

MOST_ROWS = 2000
_KINDS = {"water": "Surface water", "landcover": "Land cover", "thermal": "Sharpened thermal band"}
_NOT_PICTURED = ("sea", "wet_count", "frequency", "max_extent", "first_wet", "last_wet")  # others say the same
_PIXELS_FOR_OCCURRENCE, _LEAST_COST = 2_500_000_000, 1 << 21  # a few seconds; and what a small date counts as
_LATEST = 6  # dates in a table of class areas


def subtitle(contents: Contents, days: list[Day]) -> str:
    attributes = contents.attributes
    period = [days[0].label, days[-1].label] if days else attributes["settings"].get("period", [])
    parts = [
        _KINDS.get(attributes["fenmap_store"], "Summary"),
        " to ".join(dict.fromkeys(period)),
        describe_grid(contents.grid) if contents.grid.crs else "not georeferenced",
    ]
    return " · ".join(filter(None, parts))


def opening(contents: Contents, days: list[Day], scenes: list[Scene]) -> Iterator[Block]:
    figures = {}
    if days:
        best = _clearest(days)
        when = f" on {best.label}" * (len(days) > 1)
        if "water_km2" in best.about and best.observed and contents.grid.crs:
            figures[f"Water{when}"] = f"{_area(best.about['water_km2'])} km²"
        figures[f"Observed{when}"] = f"{best.observed:.1%}"
        figures |= {"Dates": f"{len(days):,}", "Scenes": f"{sum(bool(scene.id) for scene in scenes):,}"}
        figures["Doubtful"] = f"{sum(bool(scene.doubts) for scene in scenes):,}"
    for name, value in contents.attributes.get("totals", {}).items():
        if not isinstance(value, list):
            label = name.removesuffix("_km2").capitalize()
            figures[label] = f"{_area(value)} km²" if name.endswith("_km2") else f"{value:.1%}"
    if figures:
        yield Figures(figures)
    if not contents.attributes["complete"]:
        yield Text("This store has gaps, which show as unobserved. `fenmap status` tells where.", is_warning=True)


def failures(scenes: list[Scene]) -> Iterator[Section]:
    if rows := [(scene.day.label, scene.id, scene.failure) for scene in scenes if scene.failure]:
        advice = Text("Run the command that made the store again to retry them.")
        yield Section("Failed scenes", [advice, *_limited(Table(("Date", "Scene", "Cause"), rows))])


def maps(contents: Contents, days: list[Day]) -> Iterator[Section]:
    """What no single scene shows."""
    pictures = []
    if not days:
        shown = (layer for layer in contents.layers.values() if not layer.axis and layer.name not in _NOT_PICTURED)
        pictures = [_whole(contents, layer, 0, f"{layer.name}: {layer.title}") for layer in shown]
    elif len(days) > 1 or len(days[0].about["scenes"]) > 1:
        best = _clearest(days)
        pictures = [_whole(contents, contents.main, best.step, f"The clearest date, {best.label}")]
        if contents.main.name == "water" and len(seen := [day for day in days if day.observed]) > 1:
            pictures.append(_occurrence(contents, seen))
    if pictures:
        yield Section("Maps", [Row(pictures)])


def areas(contents: Contents, days: list[Day]) -> Iterator[Section]:
    if contents.grid.crs is None:
        return
    seen, classes = [day for day in days if day.observed], sorted(contents.main.style_for(np.empty(0)).classes)
    blocks: list[Block] = []
    if seen and "water_km2" in seen[0].about:
        series = {(legend.WATER, "water, sea included"): np.array([day.about["water_km2"] for day in seen])}
    elif seen and "class_km2" in seen[0].about:
        by_value = zip(classes, np.transpose([day.about["class_km2"] for day in seen]), strict=False)
        series = {(one.colour, one.name): values for one, values in by_value if one.value or values.any()}
        latest = spread(range(len(seen)), _LATEST)
        blocks.append(_class_areas([seen[at].label for at in latest], {n: v[latest] for (_, n), v in series.items()}))
    elif totals := contents.attributes.get("totals", {}).get("class_km2"):
        by_name = {one.name: np.array([km2]) for one, km2 in zip(classes, totals, strict=False) if one.value or km2}
        blocks.append(_class_areas(["Area"], by_name))
    else:
        return
    if len(seen) > 1:
        blocks[:0] = _series(contents, seen, series)
    if blocks:
        yield Section("Areas", blocks)


def accuracy(contents: Contents) -> Iterator[Section]:
    names = sorted(name for name in contents.objects.names("records/assessments") if name.endswith(".json"))
    records = contents.objects.read_many(f"records/assessments/{name}" for name in names)
    if records:
        yield Section("Accuracy", [block for record in records for block in _assessment(record)])


def scene_table(scenes: list[Scene]) -> list[Block]:
    is_water = any("water_km2" in scene.day.about for scene in scenes)

    def row(scene: Scene) -> list[str]:
        day = scene.day
        water = [_area(day.about["water_km2"]) if day.observed else "-"] if is_water else []
        glint = scene.about.get("glint", "unknown").replace("glint", "likely")
        return [day.label, scene.id, f"{day.observed:.1%}", *water, glint, ". ".join(scene.doubts)]

    header = ["Date", "Scene", "Observed", *["Water km²"] * is_water, "Glint", "Doubts"]
    return _limited(Table(header, [row(scene) for scene in scenes], (2, 3)[: 1 + is_water]))


def _limited(table: Table) -> list[Block]:
    more = [Text(f"{count(len(table.rows) - MOST_ROWS, 'more scene')} left out. Choose some with --dates.")]
    return [Table(table.header, table.rows[:MOST_ROWS], table.numbers), *more * (len(table.rows) > MOST_ROWS)]


def _clearest(days: list[Day]) -> Day:
    return max(reversed(days), key=lambda day: day.observed)


def _area(km2: float) -> str:
    return f"{km2:,.{1 if km2 >= 1000 else 3}f}"


def _whole(contents: Contents, layer: StoredLayer, step: int, title: str) -> Picture:
    pixels = layer.overview(step, layer.whole, SIZE)
    return Picture.of_map(title, pixels, layer.style_for(pixels), contents.grid)


def _occurrence(contents: Contents, days: list[Day]) -> Picture:
    """From a lattice of pixels, on as many dates as can be read in a few seconds."""
    layer, level = contents.main, contents.main.level_for(contents.main.whole, SIZE)
    tile = min(contents.attributes["chunk"] ** 2, layer.whole.size)
    cost = np.mean([min(day.about.get("tiles", 1) * tile, layer.whole.size) for day in days])
    used = spread(days, max(int(_PIXELS_FOR_OCCURRENCE / max(cost, _LEAST_COST)), 2))
    window = layer.whole.coarsened(1 << level, 1 << level)

    def sampled(day: Day) -> np.ndarray:
        blocks = layer.blocks(day.step)
        pieces = {block: layer.read(day.step, block)[:: 1 << level, :: 1 << level].copy() for block in blocks}
        return layer.assembled(pieces, window, level)

    wet, clear = np.zeros((2, *window.shape), np.float32)
    for pixels in READERS.map(sampled, used):
        wet += pixels == WATER
        clear += pixels != UNOBSERVED
    percent = 100 * wet / np.where(clear, clear, np.nan)
    dates = (
        f"{len(used):,} of {len(days):,} dates. `fenmap summarize` uses all" if len(used) < len(days) else "all dates"
    )
    style = style_of("occurrence", {"units": "percent"}, lambda: percent)
    return Picture.of_map(f"Occurrence: how often a clear look was water, on {dates}", percent, style, contents.grid)


def _series(contents: Contents, days: list[Day], series: dict[tuple[str, str], np.ndarray]) -> list[Block]:
    from fenmap.reports.charts import areas_through_time  # matplotlib is slow to import

    is_clear, is_outlier = np.array([(day.is_clear, day.is_outlier) for day in days]).T
    times = [contents.main.days[day.step] for day in days]
    chart = areas_through_time(times, {colour: km2 for (colour, _), km2 in series.items()}, is_clear, is_outlier)
    notes = ["Hollow markers are dates on which less was observed, and may show too little."] * (not is_clear.all())
    notes += ["Crosses leap from the dates around them."] * bool(is_outlier.any())
    picture = Picture("Area seen on each date", chart, [(name, colour) for colour, name in series], is_chart=True)
    return [picture, *[Text(" ".join(notes))] * bool(notes)]


def _class_areas(columns: list[str], by_name: dict[str, np.ndarray]) -> Table:
    totals = np.maximum(sum(by_name.values()), 1e-12)
    rows = [
        [name, *(f"{_area(km2)} km² ({km2 / total:.1%})" for km2, total in zip(values, totals, strict=True))]
        for name, values in by_name.items()
    ]
    return Table(["Class", *columns], rows, range(1, len(columns) + 1))


def _assessment(record: Record) -> Iterator[Block]:
    def share(value: float | None) -> str:
        return "-" if value is None or np.isnan(value) else f"{value:.1%}"

    names, matrix = [str(name) for name in record["classes"]], Confusion(np.array(record["confusion_matrix"]))
    kappa = "-" if record["kappa"] is None else f"{record['kappa']:.3f}"
    yield Text(f"Against {record['reference']}. Rows are the reference, and columns the map.")
    yield Figures(
        {"Overall accuracy": share(record["overall_accuracy"]), "Kappa": kappa, "Samples": f"{record['n']:,}"}
    )
    rows = [
        [name, *(f"{cell:,}" for cell in cells), share(accuracy)]
        for name, cells, accuracy in zip(names, matrix.matrix.tolist(), matrix.producers_accuracy, strict=True)
    ]
    rows.append(["User's accuracy", *map(share, matrix.users_accuracy), ""])
    yield Table(["", *names, "Producer's accuracy"], rows, range(1, len(names) + 2))
