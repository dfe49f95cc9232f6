"""The water store, and the record of finished work that lets a run resume."""

import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import numpy as np
import zarr
from odc.geo.geobox import GeoBox

from fenmap import __version__
from fenmap.cube.window import Window
from fenmap.errors import InputError
from fenmap.store import schema, timeline
from fenmap.store.objects import Objects

FORMAT_VERSION = 1
Record = dict[str, Any]

_ROOT_KEYS = {"zarr.json", ".zgroup", ".zattrs"}
_OVERWRITE = "Choose another output, or pass --overwrite to replace it."


@dataclass(frozen=True)
class DayWriter:
    """What a task needs to write tiles of one day."""

    objects: Objects
    arrays: Mapping[str, zarr.Array]
    day: date
    index: int

    def check(self) -> None:
        """A worker with its own disk would quietly write a second store there."""
        if self.objects.path and not (self.objects.path / "records").is_dir():
            raise InputError(
                f"A worker cannot see {self.objects.location}. Write to a file system that the workers share, "
                "or to object storage."
            )

    def write(self, tile: Window, layers: Mapping[str, np.ndarray], record: Record) -> None:
        """The record goes last: a tile without one is done again."""
        for name, array in self.arrays.items():
            # Zarr's own test for an empty chunk takes longer than compressing it.
            pixels, fill = layers[name], array.fill_value
            is_empty = pixels.flat[0] == fill and pixels.min() == pixels.max()
            array.with_config({"write_empty_chunks": not is_empty})[self.index, *tile.slices] = pixels
        self.objects.write(_tile_key(self.day, tile), record)


class WaterStore:
    def __init__(self, objects: Objects) -> None:
        self.objects = objects
        self.group = zarr.open_group(objects.store, mode="r+", use_consolidated=False)
        self.attributes: Any = self.group.attrs

    @classmethod
    def find(cls, objects: Objects, overwrite: bool) -> "WaterStore | None":
        """The store to resume, or None if the place may be taken. Changes nothing."""
        where = objects.location
        is_file = objects.path is not None and objects.path.is_file()
        names = set() if is_file else set(objects.names())
        if not is_file and not names:
            return None
        if overwrite:
            if not (is_file or names & _ROOT_KEYS or where.rstrip("/").endswith(".zarr")):
                raise InputError(f"{where} is a folder of other files, not a Zarr store. Give the store its own name.")
            return None
        attributes = _root_attributes(objects)
        if attributes.get("fenmap_store") == "water" and "dates" in attributes:
            if attributes["format_version"] > FORMAT_VERSION:
                raise InputError(f"{where} was written by fenmap {attributes['fenmap_version']}. Upgrade fenmap.")
            return cls(objects)
        if attributes == {"fenmap_store": "water"} or (names <= {".zgroup"} and not is_file):
            return None  # its creation was interrupted
        raise InputError(f"{where} already exists and is not a fenmap water store. {_OVERWRITE}")

    @classmethod
    def create(
        cls,
        objects: Objects,
        settings: Record,
        grid: GeoBox,
        chunk: int,
        layers: Sequence[str],
        zarr_format: Literal[2, 3],
    ) -> "WaterStore":
        """Replace whatever is there. The root goes first, so that half a store never passes for a whole one."""
        if objects.path and objects.path.is_file():
            objects.path.unlink()
        mark = {"fenmap_store": "water"}
        if zarr_format == 3:
            objects.write("zarr.json", {"zarr_format": 3, "node_type": "group", "attributes": mark})
        else:
            objects.write(".zattrs", mark)
            objects.write(".zgroup", {"zarr_format": 2})
        for name in sorted(set(objects.names()) - ({"zarr.json"} if zarr_format == 3 else {".zattrs", ".zgroup"})):
            objects.delete([name] if objects.path or objects.exists(name) else objects.keys(f"{name}/"))
        store = cls(objects)
        store.group.create_group("records")
        schema.create_arrays(store.group, grid, chunk, layers)
        store.group.update_attributes(
            {
                "Conventions": "CF-1.10",
                "format_version": FORMAT_VERSION,
                "fenmap_version": __version__,
                "complete": False,
                "settings": settings,
                "grid": schema.describe_grid(grid),
                "chunk": chunk,
                "layers": list(layers),
                "dates": {},
            }
        )
        return store

    @property
    def grid(self) -> GeoBox:
        return schema.read_grid(self.attributes["grid"])

    @property
    def dates(self) -> dict[str, Record]:
        return self.attributes["dates"]

    def refuse(self, difference: str) -> InputError:
        return InputError(f"{self.objects.location} already holds a map {difference}. {_OVERWRITE}")

    def check_settings(self, settings: Record, ignore: Sequence[str] = ()) -> None:
        stored = self.attributes["settings"]
        for key in settings | stored:
            if key not in ignore and stored.get(key) != settings.get(key):
                values = "" if key in ("area", "array") else f" ({stored.get(key)}, not {settings.get(key)})"
                raise self.refuse(f"made with another {key}{values}")

    def begin(self, scenes: Mapping[date, Record]) -> None:
        """Make room for some days, and mark them and the store as unfinished."""
        layers = self.attributes["layers"]
        self.attributes["complete"] = False
        self.objects.delete([".zmetadata"] if self.objects.exists(".zmetadata") else [])
        timeline.replay(self.objects, self.group, layers)
        if (days := sorted({*self.dates, *map(str, scenes)})) != list(self.dates):
            timeline.add_days(self.objects, self.group, layers, list(self.dates), days)
        self.update({day: {"scenes": listed, "complete": False} for day, listed in scenes.items()})

    def update(self, days: Mapping[date, Record]) -> None:
        dates = self.dates | {str(day): record for day, record in days.items()}
        self.group.update_attributes({"dates": dates, "complete": all(day["complete"] for day in dates.values())})
        # Zarr warns that consolidation is not yet in its version 3 standard, and that records are not arrays.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            zarr.consolidate_metadata(self.objects.store)

    def writers(self, days: Iterable[date]) -> dict[date, DayWriter]:
        arrays = {name: zarr.open_array(self.objects.store, path=name, mode="r+") for name in self.attributes["layers"]}
        indices = {day: index for index, day in enumerate(self.dates)}
        return {day: DayWriter(self.objects, arrays, day, indices[str(day)]) for day in days}

    def records(self, day: date) -> dict[Window, Record]:
        names = self.objects.names(f"records/tiles/{day}")
        tiles = [Window(*map(int, name.removesuffix(".json").split("_"))) for name in names]
        return dict(zip(tiles, self.objects.read_many(_tile_key(day, tile) for tile in tiles), strict=True))

    def forget(self, day: date, tiles: Iterable[Window]) -> None:
        self.objects.delete(_tile_key(day, tile) for tile in tiles)

    def fits(self, fingerprints: Sequence[str]) -> dict[str, Record]:
        found = self.objects.read_many(f"records/fits/{fingerprint}.json" for fingerprint in fingerprints)
        return {fingerprint: fit for fingerprint, fit in zip(fingerprints, found, strict=True) if fit}

    @contextmanager
    def removed_if_refused(self) -> Iterator[None]:
        """A run refused before its first tile leaves nothing in the way of the corrected one."""
        try:
            yield
        except InputError:
            if self.objects.path and not self.objects.names("records/tiles"):
                shutil.rmtree(self.objects.path)
            raise


def save_fit(objects: Objects, fingerprint: str, fit: Record) -> None:
    objects.write(f"records/fits/{fingerprint}.json", fit)


def stored_grid(location: Any) -> GeoBox | None:
    attributes = _root_attributes(Objects.at(location))
    return schema.read_grid(attributes["grid"]) if "fenmap_store" in attributes and "grid" in attributes else None


def _root_attributes(objects: Objects) -> Record:
    try:
        v3, v2 = objects.read_many(["zarr.json", ".zattrs"])
    except ValueError:
        return {}
    return (v3 or {}).get("attributes") or v2 or {}


def _tile_key(day: date, tile: Window) -> str:
    return f"records/tiles/{day}/{'_'.join(map(str, tile))}.json"
