"""The demo: a real Sentinel-2 scene that ships with fenmap, mapped like any other."""

from os import PathLike
from pathlib import Path

import xarray as xr

from fenmap.arrays import detect_water, load, write
from fenmap.engine.summary import Summary
from fenmap.picture import image_beside_map

SCENE = Path(__file__).parent / "scene" / "items.json"
_CREDIT = "Virginia coast, 12 January 2016. Contains Copernicus Sentinel data."


def demo(folder: str | PathLike = "fenmap-demo", *, overwrite: bool = False) -> tuple[Summary, Path]:
    """Leave `water.zarr` and `water.png` in a folder."""
    store, picture = Path(folder, "water.zarr"), Path(folder, "water.png")
    cube = load(SCENE)
    summary = write(detect_water(cube), store, overwrite=overwrite)
    image_beside_map(cube.isel(time=0), xr.open_zarr(store).water.isel(time=0), _CREDIT).savefig(picture, dpi=110)
    return summary, picture
