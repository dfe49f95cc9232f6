"""The water store: a map for each day, to which days can be added."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

import numpy as np
import zarr
from odc.geo.geobox import GeoBox

from fenmap.cube.window import Window
from fenmap.store import schema, timeline
from fenmap.store.base import Record, Store, tile_key, write_chunk
from fenmap.store.objects import Objects


@dataclass(frozen=True)
class DayWriter:
    """What a task needs to write tiles of one day."""

    objects: Objects
    arrays: Mapping[str, zarr.Array]
    day: date
    index: int

    def write(self, tile: Window, layers: Mapping[str, np.ndarray], record: Record) -> None:
        """The record goes last: a tile without one is done again."""
        for name, array in self.arrays.items():
            write_chunk(array, (self.index, *tile.slices), layers[name])
        self.objects.write(tile_key(self.day, tile), record)


class WaterStore(Store):
    kind = "water"

    @classmethod
    def create(
        cls, objects: Objects, settings: Record, grid: GeoBox, chunk: int, layers: Sequence[str], version: Literal[2, 3]
    ) -> Self:
        store = cls._cleared(objects, grid, version)
        for name in layers:
            schema.create_layer(store.group, name, schema.WATER_LAYERS[name], grid, chunk)
        return store._declare(settings, grid, chunk, layers=list(layers), dates={})

    @property
    def dates(self) -> dict[str, Record]:
        return self.attributes["dates"]

    def begin(self, scenes: Mapping[date, Record]) -> None:
        """Make room for some days, and mark them and the store as unfinished."""
        layers = self.attributes["layers"]
        self.objects.delete([".zmetadata"] if self.objects.exists(".zmetadata") else [])
        self.attributes["complete"] = False
        timeline.replay(self.objects, self.group, layers)
        if (days := sorted({*self.dates, *map(str, scenes)})) != list(self.dates):
            timeline.add_days(self.objects, self.group, layers, list(self.dates), days)
        self.update({day: {"scenes": listed, "complete": False} for day, listed in scenes.items()})

    def update(self, days: Mapping[date, Record]) -> None:
        dates = self.dates | {str(day): record for day, record in days.items()}
        self.publish({"dates": dates, "complete": all(day["complete"] for day in dates.values())})

    def writers(self, days: Iterable[date]) -> dict[date, DayWriter]:
        arrays, indices = self.arrays(), {day: index for index, day in enumerate(self.dates)}
        return {day: DayWriter(self.objects, arrays, day, indices[str(day)]) for day in days}

    def fits(self, fingerprints: Sequence[str]) -> dict[str, Record]:
        found = self.objects.read_many(f"records/fits/{fingerprint}.json" for fingerprint in fingerprints)
        return {fingerprint: fit for fingerprint, fit in zip(fingerprints, found, strict=True) if fit}


def save_fit(objects: Objects, fingerprint: str, fit: Record) -> None:
    objects.write(f"records/fits/{fingerprint}.json", fit)
