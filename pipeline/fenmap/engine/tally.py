"""The ground area that a tile has under water or in each class, and how much of it was observed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from odc.geo.geobox import GeoBox

from fenmap.cube.ground import pixel_areas
from fenmap.cube.window import Window
from fenmap.flags import WATER

_ROWS = 64  # pixel area is taken as constant over this many rows of a tile


def tally(layers: Mapping[str, np.ndarray], grid: GeoBox, tile: Window, classes: int) -> dict[str, Any]:
    """`classes` is how many values a land-cover layer has."""
    record: dict[str, Any] = {"observed": layers["flags"].size - int(np.count_nonzero(layers["flags"]))}
    if "water" in layers:
        record["water_km2"] = km2(layers["water"] == WATER, grid, tile)
    if "landcover" in layers:
        record["class_km2"] = [km2(layers["landcover"] == value, grid, tile) for value in range(classes)]
    return record


def km2(chosen: np.ndarray, grid: GeoBox, tile: Window) -> float:
    """0 on a grid that is not georeferenced."""
    if grid.crs is None:
        return 0.0
    # Pixels of a grid in degrees shrink quickly towards the pole.
    step = max(min(_ROWS, int(0.05 / abs(grid.affine.e))), 1) if grid.crs.geographic else _ROWS
    starts = np.arange(0, len(chosen), step)
    counts = np.array([np.count_nonzero(chosen[start : start + step]) for start in starts])
    rows = tile.top + (starts + np.minimum(starts + step, len(chosen))) / 2
    return float(counts @ pixel_areas(grid, np.full(rows.shape, (tile.left + tile.right) / 2), rows)) / 1e6
