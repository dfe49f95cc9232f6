"""What a run reports: progress while it works, and a summary at the end."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TaskID

from fenmap.display import Shown, Table
from fenmap.sources.items import UNDATED
from fenmap.store.base import Record

_MOST_COLUMNS = 5
_REDRAW_SECONDS = 0.5  # in a notebook, where each redraw is a message to the browser


@dataclass(frozen=True, repr=False)
class Summary(Shown):
    """`dates` maps each day to its scenes, `observed` share, `failures`, and `water_km2` or `class_km2`."""

    store: str
    dates: Mapping[str, Record]
    complete: bool
    seconds: float
    tiles_written: int
    classes: Sequence[str] = ()  # of land cover, by value
    notes: Sequence[str] = ()

    @property
    def failures(self) -> dict[str, str]:
        """Scene id -> why it could not be read."""
        return {scene: cause for day in self.dates.values() for scene, cause in day["failures"].items()}

    def _parts(self) -> Iterator[str | Table]:
        yield from (self._days(), *self._classes())
        yield from (f"Unreadable scene {scene}. {cause}" for scene, cause in self.failures.items())
        found = [scene for day in self.dates.values() for scene in day["scenes"].values()]
        yield from (*self.notes, *cautions(found, about_glint=not self.classes))
        scenes = count(len(found), "scene")
        kept = "" if self.tiles_written else " (nothing left to do)"
        yield f"{scenes} on {count(len(self.dates), 'date')} in {self.seconds:.1f} s{kept}: {self.store}"
        if self.failures:
            yield "The store has gaps. Run the same command again to retry them."
        elif not self.complete:
            yield "Other dates in the store are unfinished. Run again with them in --dates."

    def _days(self) -> Table:
        is_water = any("water_km2" in day for day in self.dates.values())
        rows = []
        for name, day in self.dates.items():
            area = f"{day['water_km2']:,.3f}" if is_water and day["observed"] else "-"
            rows.append([day_label(name), str(len(day["scenes"])), *[area] * is_water, f"{day['observed']:.1%}"])
        return Table(["date", "scenes", *["water km2"] * is_water, "observed"], rows)

    def _classes(self) -> Iterator[str | Table]:
        """Of the last few dates on which anything was seen."""
        seen = [(name, day["class_km2"]) for name, day in self.dates.items() if self.classes and day["observed"]]
        if shown := dict(seen[-_MOST_COLUMNS:]):
            rows = [
                [name, *(f"{areas[value]:,.3f}" for areas in shown.values())]
                for value, name in enumerate(self.classes)
                if value or any(areas[value] for areas in shown.values())
            ]
            yield from ("", Table(["km2", *map(day_label, shown)], rows), "")


def cautions(scenes: Sequence[Record], about_glint: bool = False) -> Iterator[str]:
    """From what was found out about each scene."""
    if unmasked := sum(scene.get("cloud_mask") == "none" for scene in scenes):
        yield (
            f"No cloud mask for {count(unmasked, 'scene')}: any cloud there counts as ground. See --screen, or if "
            "the files have a mask, call it scl, qa_pixel or fmask in --bands."
        )
    decided = Counter(
        (found["scale"], found["offset"], found["reason"].removeprefix("pixels: "))
        for scene in scenes
        if (found := scene.get("radiometry")) and found["reason"].startswith("pixels")
    )
    for (scale, offset, reason), number in decided.items():
        yield f"Scale {scale:g} and offset {offset:g} for {count(number, 'scene')}, from the pixels: {reason}."
    if glinting := about_glint and sum(scene.get("glint") == "glint" for scene in scenes):
        yield f"Sun glint in {count(glinting, 'scene')}: check the water there."


def day_label(day: str) -> str:
    return "undated" if day == UNDATED[:10] else day


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe_grid(grid: GeoBox) -> str:
    assert grid.crs is not None
    name = f"EPSG:{grid.crs.epsg}" if grid.crs.epsg else grid.crs.proj.to_cf().get("grid_mapping_name")
    return f"{grid.width:,} x {grid.height:,} pixels of {abs(grid.affine.a):.6g} {grid.crs.units[1]} in {name}"


def day_totals(records: Iterable[Record], pixels: float) -> Record:
    """`pixels` is the size of the area asked for."""
    records = list(records)
    failures = {scene: cause for record in records for scene, cause in record["failures"].items()}

    def total(key: str) -> Any:
        """In an order that does not depend on which tile was finished first."""
        return np.sort([record[key] for record in records], axis=0).sum(axis=0).round(6).tolist()

    return {
        "complete": not failures,
        "tiles": len(records),
        **{key: total(key) for key in ("water_km2", "class_km2") if records and key in records[0]},
        "observed": round(min(sum(record["observed"] for record in records) / pixels, 1), 6),
        "failures": dict(sorted(failures.items())),
    }


@contextmanager
def progress_bar(tiles: int, shown: bool, doing: str = "Mapping tiles") -> Iterator[Callable[[int], None]]:
    columns, console = (*Progress.get_default_columns(), MofNCompleteColumn()), Console(stderr=True)
    bar = Progress(*columns, console=console, disable=not (shown and tiles), redirect_stdout=False)
    task = bar.add_task(doing, total=tiles)
    if console.is_jupyter and not bar.disable:
        yield from _in_notebook(bar, task)
    else:
        with bar:
            yield lambda done: bar.advance(task, done)


def _in_notebook(bar: Progress, task: TaskID) -> Iterator[Callable[[int], None]]:
    """One output that is replaced in place. Rich's own way needs ipywidgets, and leaves nothing in a saved notebook."""
    from IPython.display import display

    output, drawn = display(bar.make_tasks_table(bar.tasks), display_id=True), time.monotonic()

    def advance(done: int) -> None:
        nonlocal drawn
        bar.advance(task, done)
        if time.monotonic() - drawn > _REDRAW_SECONDS:
            output.update(bar.make_tasks_table(bar.tasks))
            drawn = time.monotonic()

    try:
        yield advance
    finally:
        output.update(bar.make_tasks_table(bar.tasks))
