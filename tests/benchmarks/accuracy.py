"""Assessing a whole scene against a raster."""

import numpy as np

from benchmarks import inputs
from benchmarks.timing import FENMAP, YARDSTICK, compare
from support import scenes, water_store


@inputs.kept
def class_maps(folder):
    """Two 120-megapixel maps of five classes that differ along their edges, as files of several kinds."""
    bands, steps = scenes.coast(inputs.TILE), np.array([400, 900, 1800, 2600])
    mapped, truth = (np.digitize(bands["nir"], steps + shift).astype("uint8") + 1 for shift in (0, 60))
    tiled = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "deflate", "nodata": 0}
    scenes.write_raster(folder / "map.tif", mapped, **tiled)
    scenes.write_raster(folder / "tiled.tif", truth, **tiled)
    scenes.write_raster(folder / "strips.tif", truth.astype("int16"), compress="lzw", nodata=-1)
    scenes.write_raster(folder / "small.tif", truth[::100, ::100], **tiled)
    scenes.write_raster(folder / "map_30m.tif", mapped[1::3, 1::3], 30, **tiled)
    water_store(folder / "water.zarr", [mapped == 1], ["2024-03-01"], corner=(scenes.WEST, scenes.NORTH))


def assessment():
    folder = class_maps()

    def assess(mapped, reference):
        return [*FENMAP, "assess", folder / mapped, "--reference", folder / reference, "--match=1=1"]

    for title, files in (
        ("Two tiled GeoTIFFs", ("map.tif", "tiled.tif")),
        ("Against 16-bit strips", ("map.tif", "strips.tif")),
        ("30 m against 10 m", ("map_30m.tif", "tiled.tif")),
    ):
        decode = [*YARDSTICK, "decode", *(folder / name for name in files)]
        compare(title, decode=decode, assess=assess(*files), startup=assess("small.tif", "small.tif"))
    compare("A water store", assess=assess("water.zarr", "tiled.tif"), startup=assess("water.zarr", "small.tif"))


CASES = (assessment,)
