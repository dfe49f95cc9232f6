"""Sharpening the thermal band: its time on a whole scene, and its error on real ones."""

import re
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import rasterio
from scipy import ndimage

import fenmap
from benchmarks import inputs
from benchmarks.timing import FENMAP, OUT, YARDSTICK, compare
from support import scenes
from support.thermal import REAL, against_cubic, block_means, real_bands, write_bands


@inputs.kept
def landsat_thermal(folder):
    """The Level-1 scene, with a thermal band that follows its SWIR."""
    shutil.copytree(inputs.landsat_level_1() / "cog", folder, dirs_exist_ok=True)
    swir, mtl = next(folder.glob("*_B7.TIF")), next(folder.glob("*_MTL.txt"))
    with rasterio.open(swir) as file:
        counts = 20_000 + ndimage.gaussian_filter(file.read(1), 2) // 2
    cog = inputs.earth_search_cog("green") | {"blocksize": 256}
    scenes.write_raster(swir.with_name(swir.name.replace("_B7", "_B10")), counts, 30, **cog)
    keys = {"RADIANCE_MINIMUM": 0.1, "RADIANCE_MAXIMUM": 22, "QUANTIZE_CAL_MIN": 1, "QUANTIZE_CAL_MAX": 65535}
    keys |= {"K1_CONSTANT": 774.8853, "K2_CONSTANT": 1321.0789}
    mtl.write_text(mtl.read_text() + "".join(f"  {key}_BAND_10 = {value}\n" for key, value in keys.items()))


def sharpening():
    folder = landsat_thermal()
    files = [file for file in folder.iterdir() if re.search(r"B([567]|10)\.|QA", file.name)]
    command = [*FENMAP, "sharpen", folder, "-o", OUT, "--overwrite"]
    compare("Sharpening a Landsat scene", decode=[*YARDSTICK, "decode", *files], cli=command)


def sharpening_error():
    print("\nRMSE against cubic interpolation's, degraded 4x from the thermal pixels and from 30 m")
    for name, (_, _, native) in REAL.items():
        ratios = []
        for bands in (real_bands(name, native), real_bands(name, 1)):
            with TemporaryDirectory() as folder:
                write_bands(Path(folder), bands | {"lwir": block_means(bands["lwir"])}, 120)
                ratios.append(against_cubic(fenmap.sharpen(folder).values[0], bands["lwir"]))
        print(f"  {name:<10} {ratios[0]:6.3f} {ratios[1]:6.3f}")


CASES = sharpening, sharpening_error
