"""The ground area that a tile has under water, and that it observed."""

import numpy as np
from odc.geo.geobox import GeoBox

from fenmap.cube.ground import pixel_areas
from fenmap.cube.window import Window
from fenmap.flags import UNOBSERVED, WATER

_ROWS = 64  # pixel area is taken as constant over this many rows of a tile


def tally(water: np.ndarray, grid: GeoBox, tile: Window) -> dict[str, float]:
    starts = np.arange(0, len(water), _ROWS)
    strips = [water[start : start + _ROWS] for start in starts]
    wet = np.array([np.count_nonzero(strip == WATER) for strip in strips])
    record: dict[str, float] = {"observed": sum(int(np.count_nonzero(strip != UNOBSERVED)) for strip in strips)}
    if grid.crs is not None:
        rows = tile.top + starts + np.array([len(strip) for strip in strips]) / 2
        record["water_m2"] = float(wet @ pixel_areas(grid, np.full(rows.shape, (tile.left + tile.right) / 2), rows))
    return record
