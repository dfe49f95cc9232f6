"""WaterDetect 1.5.15 with its own settings, from files to a mask. It runs in an environment of its own:

micromamba create -p ENV -c conda-forge python=3.11 gdal pip scikit-learn scikit-image matplotlib pandas lxml
ENV/bin/pip install waterdetect==1.5.15
WATERDETECT_PYTHON=ENV/bin/python make bench CASES=waterdetect
"""

import sys
from pathlib import Path

import numpy as np
import waterdetect
from osgeo import gdal

NAMES = {"Green": "green", "Red": "red", "Nir": "nir", "Mir": "swir16", "Mir2": "swir22"}


def read(band, size=None):
    return gdal.Open(str(Path(sys.argv[1]) / f"{band}.tif")).ReadAsArray(buf_xsize=size, buf_ysize=size)


if __name__ == "__main__":
    size = gdal.Open(str(Path(sys.argv[1]) / "green.tif")).RasterXSize
    bands = {name: read(band, size).astype("float32") / 1e4 - 0.1 for name, band in NAMES.items()}
    hidden = np.isin(read("scl", size), [0, 1, 3, 8, 9, 10])
    config = waterdetect.DWConfig(config_file=str(Path(waterdetect.__file__).parents[1] / "WaterDetect.ini"))
    image = waterdetect.DWImageClustering(bands, config.clustering_bands[0], hidden, config)
    image.run_detect_water()
    assert (image.water_mask == 1).any()
