"""`fenmap summarize`: a period of water maps as one store of summary layers."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import chain
from os import PathLike
from typing import Any, Literal

import numpy as np
import shapely
import zarr

from fenmap.cube.grid import inside
from fenmap.cube.scene import digest
from fenmap.cube.window import Window
from fenmap.dynamics.coast import sea_in_pixels, sea_near
from fenmap.dynamics.history import Calendar, History
from fenmap.engine.summary import count, progress_bar
from fenmap.engine.tally import km2
from fenmap.engine.workers import workers_on
from fenmap.errors import InputError
from fenmap.flags import UNOBSERVED
from fenmap.period import Period, read_period
from fenmap.store import item
from fenmap.store.base import Record, root_attributes, tile_key, write_chunk
from fenmap.store.lease import Lease
from fenmap.store.maps import WaterMaps, open_maps
from fenmap.store.objects import Objects
from fenmap.store.summary import LAYERS, SummaryStore


@dataclass(frozen=True)
class Summarized:
    """`totals` has the mosaic's `permanent_km2`, `seasonal_km2` and `sea_km2`, and its `observed` share."""

    store: str
    days: tuple[date, ...]
    totals: Record
    left_out: list[str]
    complete: bool
    seconds: float

    def __repr__(self) -> str:
        permanent, seasonal, sea = (self.totals[f"{kind}_km2"] for kind in ("permanent", "seasonal", "sea"))
        period = f"{self.days[0]} to {self.days[-1]}, {count(len(self.days), 'date')}"
        lines = [
            f"{period}, {self.totals['observed']:.1%} observed",
            f"Inland water {permanent + seasonal:,.3f} km2 ({permanent:,.3f} permanent, {seasonal:,.3f} seasonal); "
            f"sea {sea:,.3f} km2",
        ]
        if self.left_out:
            lines.append(f"Left out, as they need the same months in two or more years: {', '.join(self.left_out)}.")
        if not self.complete:
            lines.append("The maps have gaps, which count as unobserved. The summary is marked incomplete.")
        return "\n".join([*lines, f"Written in {self.seconds:.1f} s: {self.store}"])


def summarize(
    water: str | PathLike,
    output: str | PathLike,
    *,
    dates: Any = None,
    min_occurrence: float = 50,
    min_looks: int = 3,
    permanent: float = 90,
    before: Any = None,
    after: Any = None,
    coastline: Any = None,
    allow_gaps: bool = False,
    overwrite: bool = False,
    cluster: Any = None,
    zarr_format: Literal[2, 3] = 3,
    progress: bool = True,
) -> Summarized:
    """Counts, occurrence, histories, change and a cloud-free mosaic. The options are those of the command."""
    started = time.monotonic()
    if not (0 < min_occurrence <= 100 and 0 < permanent <= 100 and min_looks >= 1 and zarr_format in (2, 3)):
        raise InputError(
            "--min-occurrence and --permanent are percentages, --min-looks is 1 or more, --zarr-format 2 or 3."
        )
    maps = open_maps(water, read_period(dates), allow_gaps)
    calendar = Calendar(maps.days, *_periods(before, after, maps.days))
    mosaic = _Mosaic(min_occurrence, min(min_looks, len(maps.days)), permanent)
    objects = Objects.at(output)
    if any(
        f"{a.location}/".startswith(f"{b.location}/") for a, b in ((objects, maps.objects), (maps.objects, objects))
    ):
        raise InputError(f"The summary would overwrite or sit inside its own input, {water}. Give it another name.")

    sea = sea_in_pixels(maps.grid, coastline)
    left_out = ["recurrence", "transitions"] * (not calendar.spans_years) + ["change"] * (not calendar.periods)
    compared = [[str(day) for day in _within(maps.days, period)] for period in calendar.periods or ()]
    settings = {
        "input": maps.fingerprint,
        "period": [str(maps.days[0]), str(maps.days[-1])],
        "change": [[days[0], days[-1]] for days in compared],
        "coastline": digest(sea.wkb_hex),
        **vars(mosaic),
    }
    layers, occupied = [name for name in LAYERS if name not in left_out], maps.tiles()
    with workers_on(cluster) as workers, SummaryStore.taken(objects, overwrite) as (store, lease):
        workers.everywhere(lease.check)
        if store:
            store.check_settings(settings)
        else:
            axes = {"month": list(calendar.months), "year": [date(year, 1, 1) for year in calendar.years]}
            store = SummaryStore.create(objects, settings, maps.grid, maps.chunk, layers, axes, zarr_format)
            store.attributes["tiles"] = len(occupied)
        records, arrays = store.records("all"), store.arrays()
        tiles = [tile for tile in occupied if tile not in records]
        with progress_bar(len(tiles), progress, "Summing tiles") as advance:
            tasks = (_SumTile(maps, calendar, mosaic, tile, sea_near(sea, tile), lease, arrays) for tile in tiles)
            for tile, record in zip(tiles, workers.map(tasks), strict=True):
                records[tile] = record
                advance(1)
        totals = _publish(store, maps, [records[tile] for tile in occupied])
    return Summarized(str(output), maps.days, totals, left_out, not maps.gaps, time.monotonic() - started)


def _publish(store: SummaryStore, maps: WaterMaps, records: list[Record]) -> Record:
    source = root_attributes(maps.objects)
    totals = {key: round(sum(record[key] for record in records), 6) for key in records[0]}
    pixels = (maps.is_ours and source.get("area_pixels")) or maps.grid.width * maps.grid.height
    totals["observed"] = round(min(totals["observed"] / pixels, 1), 6)
    if not maps.gaps:
        origin = maps.objects.location + (f"/{item.KEY}" if maps.objects.exists(item.KEY) else "")
        store.describe(LAYERS, [str(day) for day in maps.days], [origin])
    store.publish({"complete": not maps.gaps, "totals": totals, "water_settings": source.get("settings")})
    return totals


def _within(days: tuple[date, ...], period: Period) -> list[date]:
    return [day for day in days if day in period]


def _periods(before: Any, after: Any, days: tuple[date, ...]) -> list[Period]:
    if before is None and after is None:
        return []
    periods = [read_period(before), read_period(after)]
    if before is None or after is None or periods[0].last >= periods[1].first:
        raise InputError("Give both --before and --after, with the one ending before the other starts.")
    first, second = ({day.month for day in _within(days, period)} for period in periods)
    if not first & second:
        raise InputError(
            f"--before and --after share no calendar month with maps. The maps run from {days[0]} to {days[-1]}."
        )
    return periods


@dataclass(frozen=True)
class _Mosaic:
    min_occurrence: float
    min_looks: int
    permanent: float

    def layers(self, history: History) -> dict[str, np.ndarray]:
        occurrence, too_few = history.occurrence, (history.clear < self.min_looks) * np.uint8(UNOBSERVED)
        is_water = occurrence >= self.min_occurrence
        lasting = is_water.view(np.uint8) + (is_water & (occurrence >= self.permanent))
        return {"water": is_water | too_few, "permanence": lasting | too_few}


@dataclass(frozen=True, repr=False)
class _SumTile:
    maps: WaterMaps
    calendar: Calendar
    mosaic: _Mosaic
    tile: Window
    sea: shapely.Geometry
    lease: Lease
    arrays: Mapping[str, zarr.Array]

    def __call__(self) -> Record:
        self.lease.check()
        tile, months = self.tile, list(self.calendar.months)
        history = History(self.calendar, tile.shape)
        for month, pixels in history.months(partial(self.maps.read, tile)):
            write_chunk(self.arrays["monthly"], (months.index(month), *tile.slices), pixels)
        for index, pixels in enumerate(history.years()):
            write_chunk(self.arrays["yearly"], (index, *tile.slices), pixels)
        mosaic, is_sea = self.mosaic.layers(history), inside(self.sea, tile)
        for name, pixels in chain(history.layers(), mosaic.items(), [("sea", is_sea.view(np.uint8))]):
            write_chunk(self.arrays[name], tile.slices, pixels)
        kinds = {"permanent": (mosaic["permanence"] == 2) & ~is_sea, "seasonal": (mosaic["permanence"] == 1) & ~is_sea}
        kinds["sea"] = (mosaic["water"] == 1) & is_sea
        record = {f"{kind}_km2": km2(pixels, self.maps.grid, tile) for kind, pixels in kinds.items()}
        record["observed"] = int(np.count_nonzero(mosaic["water"] != UNOBSERVED))
        self.lease.objects.write(tile_key("all", tile), record)
        return record
