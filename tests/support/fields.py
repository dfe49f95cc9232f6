"""A patchwork of labelled fields, each a little unlike the others of its class."""

import geopandas
import numpy as np
import shapely

from support.scenes import NORTH, WEST, write_raster

BANDS = "blue", "green", "red", "nir", "swir16", "swir22"
SPECTRA = {
    "bare": (0.10, 0.14, 0.18, 0.26, 0.32, 0.26),
    "forest": (0.03, 0.06, 0.04, 0.30, 0.16, 0.08),
    "grass": (0.04, 0.07, 0.05, 0.32, 0.18, 0.09),
    "water": (0.04, 0.06, 0.04, 0.02, 0.01, 0.01),
}
SIDE, ACROSS = 8, 6


def write_fields(folder, names=tuple(SPECTRA)):
    """`image.tif`, and its labels as `fields.gpkg`. Returns the bands, classes and fields."""
    rng = np.random.default_rng(0)
    kinds = rng.permutation(ACROSS**2) % len(SPECTRA)
    fields = np.arange(ACROSS**2).reshape(ACROSS, ACROSS).repeat(SIDE, 0).repeat(SIDE, 1)
    spectra = np.array([*SPECTRA.values()])[kinds] * rng.normal(1, 0.1, (ACROSS**2, len(BANDS)))
    bands = (spectra[fields] * rng.normal(1, 0.05, (*fields.shape, len(BANDS)))).transpose(2, 0, 1).astype("float32")
    write_raster(folder / "image.tif", bands, 30, names=BANDS)
    south, east = np.multiply(np.divmod(np.arange(ACROSS**2), ACROSS), 30 * SIDE)
    boxes = shapely.box(WEST + east, NORTH - south - 30 * SIDE, WEST + east + 30 * SIDE, NORTH - south)
    geopandas.GeoDataFrame({"class": np.array(names)[kinds]}, geometry=boxes, crs=32618).to_file(folder / "fields.gpkg")
    return bands, kinds[fields], fields
