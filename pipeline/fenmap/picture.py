"""A scene and its water map, side by side."""

import numpy as np
import xarray as xr
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fenmap.flags import LAND, UNOBSERVED, WATER

_CLASSES = {"water": (WATER, "#0b5fa5"), "land": (LAND, "#efe9dc"), "unobserved": (UNOBSERVED, "#8c8c8c")}


def image_beside_map(scene: xr.Dataset, water: xr.DataArray, caption: str) -> Figure:
    image = np.dstack([scene[band].values for band in ("swir16", "nir", "red")])
    image = np.sqrt(np.nan_to_num(image / np.nanpercentile(image, 99.5)).clip(0, 1))
    palette = np.zeros((256, 3))
    for value, colour in _CLASSES.values():
        palette[value] = to_rgb(colour)

    figure = Figure(figsize=(12, 6.6), layout="constrained")
    panels = {"SWIR, NIR and red": image, "Water map": palette[water.values]}
    for axes, (title, pixels) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        axes.imshow(pixels)
        axes.set(title=title, xticks=[], yticks=[])
    legend = [Patch(facecolor=colour, edgecolor="0.3", label=name) for name, (_, colour) in _CLASSES.items()]
    figure.legend(handles=legend, loc="outside lower right", ncols=3, frameon=False)
    figure.text(0.01, 0.02, caption, color="0.3")
    return figure
