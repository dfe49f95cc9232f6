"""The arrays of a water store and their CF attributes."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import numpy as np
import zarr
from affine import Affine
from numcodecs import Zstd
from odc.geo.geobox import GeoBox
from zarr.codecs import ZstdCodec

from fenmap.flags import LAND, UNOBSERVED, WATER, Flag

DIMENSIONS = ("time", "y", "x")
FILLS = {"water": UNOBSERVED, "flags": int(Flag.NO_DATA), "clusters": UNOBSERVED}
ATTRIBUTES: dict[str, dict[str, Any]] = {
    "water": {
        "long_name": "surface water",
        "flag_values": [LAND, WATER, UNOBSERVED],
        "flag_meanings": "land water unobserved",
        "nodata": UNOBSERVED,
    },
    "flags": {
        "long_name": "why a pixel is unobserved; 0 if it is observed",
        "flag_masks": [flag.value for flag in Flag],
        "flag_meanings": " ".join(name.lower() for name in Flag.__members__),
    },
    "clusters": {"long_name": "1 water, 2 and up other clusters, 0 clipped", "nodata": UNOBSERVED},
}
_EPOCH = date(1970, 1, 1)


def describe_grid(grid: GeoBox) -> dict[str, Any]:
    crs = grid.crs and (f"EPSG:{epsg}" if (epsg := grid.crs.epsg) else grid.crs.wkt)
    return {"crs": crs, "shape": list(grid.shape.yx), "transform": list(grid.affine)[:6]}


def read_grid(description: dict[str, Any]) -> GeoBox:
    return GeoBox(tuple(description["shape"]), Affine(*description["transform"]), description["crs"])


def coordinates(grid: GeoBox) -> dict[str, tuple[tuple[str, ...], np.ndarray, dict[str, Any]]]:
    """Pixel centres and the CRS, each as dimensions, values and attributes."""
    affine = grid.affine
    axes = {axis["axis"]: axis for axis in grid.crs.proj.cs_to_cf()} if grid.crs else {}
    found: dict[str, Any] = {
        "y": (("y",), affine.f + (np.arange(grid.height) + 0.5) * affine.e, axes.get("Y", {})),
        "x": (("x",), affine.c + (np.arange(grid.width) + 0.5) * affine.a, axes.get("X", {})),
    }
    if grid.crs is None:
        return found
    cf = grid.crs.proj.to_cf()
    mapping = cf | {"spatial_ref": cf["crs_wkt"], "GeoTransform": " ".join(map(repr, affine.to_gdal()))}
    return found | {"spatial_ref": ((), np.array(grid.crs.epsg or 0, "int32"), mapping)}


def create_arrays(group: zarr.Group, grid: GeoBox, chunk: int, layers: Sequence[str]) -> None:
    for name, (dimensions, values, attributes) in coordinates(grid).items():
        _create(group, name, dimensions, attributes, data=values)
    mapping = {"grid_mapping": "spatial_ref", "coordinates": "spatial_ref"} if grid.crs else {}
    if group.metadata.zarr_format == 3:
        encoding: dict[str, Any] = {"compressors": ZstdCodec(level=1)}
    else:
        encoding = {"compressors": Zstd(level=1), "chunk_key_encoding": {"name": "v2", "separator": "/"}}
    for name in layers:
        shapes = {"shape": (0, *grid.shape.yx), "chunks": (1, min(chunk, grid.height), min(chunk, grid.width))}
        attributes = ATTRIBUTES[name] | mapping
        _create(group, name, DIMENSIONS, attributes, dtype="uint8", fill_value=FILLS[name], **shapes, **encoding)


def write_time(group: zarr.Group, days: Sequence[date]) -> None:
    attributes = {"standard_name": "time", "units": f"days since {_EPOCH}", "calendar": "proleptic_gregorian"}
    _create(group, "time", ("time",), attributes, data=np.array([(day - _EPOCH).days for day in days], "int32"))


def time_folder(array: zarr.Array, index: int) -> str:
    """Where the chunks of one date are."""
    return f"{array.path}/{array.metadata.encode_chunk_key((index,))}/"


def _create(
    group: zarr.Group, name: str, dimensions: tuple[str, ...], attributes: dict[str, Any], **options: Any
) -> None:
    if "data" in options:
        options |= {"chunks": options["data"].shape, "config": {"write_empty_chunks": True}, "fill_value": None}
    if group.metadata.zarr_format == 3:
        options["dimension_names"] = dimensions
    else:
        attributes = attributes | {"_ARRAY_DIMENSIONS": list(dimensions)}
    group.create_array(name, attributes=attributes, overwrite=True, **options)
