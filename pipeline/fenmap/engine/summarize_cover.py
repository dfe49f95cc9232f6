"""The summary of land-cover maps: a majority mosaic, and a table of what turned into what."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from fenmap.cube.window import Window
from fenmap.dynamics.cover import Majority, km2_by_values
from fenmap.errors import InputError
from fenmap.files import check_outputs, drafts_in
from fenmap.flags import UNOBSERVED
from fenmap.period import Period
from fenmap.store.base import Record
from fenmap.store.maps import Maps
from fenmap.store.objects import Objects
from fenmap.store.summary import CHANGE_KEY, cover_layers

_HALVES = "before", "after"
_MOST_COUNTERS = 1 << 26  # classes x pixels: a tile with more is summed in strips
_MOST_SHOWN = 10  # columns of the printed table


class CoverSum:
    def __init__(
        self, maps: Maps, periods: Sequence[Period], table: str | PathLike | None, overwrite: bool, min_looks: int = 1
    ) -> None:
        days, half = maps.days, len(maps.days) // 2
        for name, period in zip(_HALVES, periods, strict=False):
            if not maps.within(period):
                raise InputError(f"There is no map in --{name}. The maps run from {days[0]} to {days[-1]}.")
        self.maps, self._names = maps, maps.classes["class_names"]
        self.periods = periods or ([Period(last=days[half - 1]), Period(days[half])] if half else [])
        self.settings = {"min_looks": min(min_looks, len(days))}
        self.left_out = [] if self.periods else list(_HALVES)
        self.layers = {name: one for name, one in cover_layers(maps.classes).items() if name not in self.left_out}
        self.axes: dict[str, list[date]] = {}
        self._table = None if table is None else _table_path(table, overwrite, maps)

    def work_on(self, tile: Window) -> Callable[..., Record]:
        return partial(_sum_tile, self.maps, self.periods, self.settings["min_looks"], tile)

    def finish(self, records: Sequence[Record], objects: Objects) -> Record:
        """Add up the tiles, and write the change table."""
        if self.maps.grid.crs is None:
            return {}
        names, areas = self._names, _added(row for record in records for row in record["mosaic"])
        totals: Record = {"class_km2": {name: areas.get((value,), 0.0) for value, name in enumerate(names)}}
        if not self.periods:
            return totals
        pairs = _added(row for record in records for row in record["change"])
        totals["change_km2"] = [[names[a], names[b], km2] for (a, b), km2 in pairs.items() if UNOBSERVED not in (a, b)]
        totals["seen_once_km2"] = round(sum(km2 for pair, km2 in pairs.items() if pair.count(UNOBSERVED) == 1), 6)
        text = _as_csv(change_table(totals))
        objects.write_many({CHANGE_KEY: text})
        if self._table:
            with drafts_in(self._table.parent) as drafts:
                (drafts / self._table.name).write_bytes(text)
        return totals

    def findings(self, totals: Record) -> list[str]:
        if "class_km2" not in totals:
            return ["The maps have no CRS, so there are no areas."]
        width = max(map(len, self._names))
        shown = {name: km2 for name, km2 in totals["class_km2"].items() if km2 or name != self._names[0]}
        lines = ["", *(f"{name:<{width}}{km2:>14,.3f} km2" for name, km2 in shown.items()), ""]
        return lines + (list(self._changes(totals)) if self.periods else ["One date shows no change."])

    def _changes(self, totals: Record) -> Iterator[str]:
        before, after = (
            " to ".join(map(str, sorted({days[0], days[-1]}))) for days in map(self.maps.within, self.periods)
        )
        if (table := change_table(totals)).size:
            yield f"Change in km2, from {before} (rows) to {after} (columns):"
            present = [name for name in self._names if name in {*table["from"], *table["to"]}]
            matrix = table.pivot_table("km2", "from", "to", "sum").reindex(index=present, columns=present).fillna(0)
            matrix = matrix.rename_axis(index=None, columns=None)
            yield matrix.to_string(float_format="{:,.3f}".format, max_cols=_MOST_SHOWN, max_rows=3 * _MOST_SHOWN)
        if totals["seen_once_km2"]:
            yield f"Not compared, as it was seen only before or only after: {totals['seen_once_km2']:,.3f} km2."
        yield f"The table is in {self._table or f'the store, as {CHANGE_KEY}'}."


def change_table(totals: Record) -> Any:
    """A DataFrame with a row for each pair of classes that has any area, or None if nothing was compared."""
    import pandas as pd

    return pd.DataFrame(totals["change_km2"], columns=["from", "to", "km2"]) if "change_km2" in totals else None


def _as_csv(table: Any) -> bytes:
    from fenmap.tables import inert

    names = {side: inert(table[side].to_numpy(object)) for side in ("from", "to")}
    return table.assign(**names).to_csv(index=False, float_format="%.6f").encode()


def _table_path(table: str | PathLike, overwrite: bool, maps: Maps) -> Path:
    if len(maps.days) < 2 or maps.grid.crs is None:
        raise InputError("--table needs georeferenced maps of two or more dates.")
    if (path := Path(table)).suffix.lower() != ".csv":
        raise InputError(f"--table must end in .csv, unlike {table}.")
    check_outputs(table, [path], overwrite, maps.objects.path)
    return path


def _added(rows: Iterable[list[float]]) -> dict[tuple[int, ...], float]:
    totals: dict[tuple[int, ...], float] = defaultdict(float)
    for *values, km2 in rows:
        totals[tuple(map(int, values))] += km2
    return {values: round(km2, 6) for values, km2 in sorted(totals.items())}


def _sum_tile(
    maps: Maps, periods: Sequence[Period], min_looks: int, tile: Window, write: Callable[..., None]
) -> Record:
    rows = max(_MOST_COUNTERS // (len(maps.classes["class_names"]) * tile.shape[1]), 1)
    strips = [tile._replace(top=top, bottom=min(top + rows, tile.bottom)) for top in range(tile.top, tile.bottom, rows)]
    parts = [_sum_strip(maps, periods, min_looks, strip) for strip in strips]
    layers = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    for name, pixels in layers.items():
        write(name, pixels)
    record: Record = {"observed": int(np.count_nonzero(layers["landcover"] != UNOBSERVED))}
    if maps.grid.crs:
        record["mosaic"] = km2_by_values([layers["landcover"]], maps.grid, tile)
        record["change"] = km2_by_values([layers[half] for half in _HALVES], maps.grid, tile) if periods else []
    return record


def _sum_strip(maps: Maps, periods: Sequence[Period], min_looks: int, strip: Window) -> dict[str, np.ndarray]:
    start = partial(Majority, len(maps.classes["class_names"]), strip.shape)
    whole, halves = start(), [start() for _ in periods]
    for day, pixels in zip(maps.days, maps.read(strip, range(len(maps.days))), strict=True):
        for majority in (whole, *(half for half, period in zip(halves, periods, strict=True) if day in period)):
            majority.add(pixels)
    layers = {"landcover": whole.classes(min_looks), "clear_count": whole.looks, "agreement": whole.agreement()}
    for name, half, period in zip(_HALVES, halves, periods, strict=False):
        layers[name] = half.classes(min(min_looks, len(maps.within(period))))
    return layers
