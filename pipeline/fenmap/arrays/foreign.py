"""Water in cubes that fenmap did not load, or that were edited since: fitted per time step."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import dask
import dask.array as da
import numpy as np
import xarray as xr

from fenmap.arrays.lazy import label
from fenmap.bands import find_band
from fenmap.classifiers.base import Detector
from fenmap.cube.layout import DEFAULT_CHUNK
from fenmap.cube.sampling import lattice
from fenmap.engine.blocks import classify
from fenmap.engine.plan import scene_seed
from fenmap.errors import InputError
from fenmap.preprocess.counts import Coding, Observation
from fenmap.preprocess.radiometry import check_reflectance

_AXES = (("y", "x"), ("latitude", "longitude"), ("lat", "lon"))


def detect(cube: xr.Dataset, detector: Detector, seed: int) -> xr.DataArray:
    names = {band: name for name in cube.data_vars if (band := find_band(str(name)))}
    names |= {str(name): name for name in cube.data_vars if name in names}  # the exact name wins
    if "nir08" in names:
        names.setdefault("nir", names["nir08"])
    detector = detector.for_bands(list(names) or [str(name) for name in cube.data_vars], "The cube")
    bands = xr.broadcast(*(cube[names[band]] for band in detector.bands))
    for layer in bands:
        if layer.dtype.kind != "f":
            raise InputError(
                f"'{layer.name}' holds {layer.dtype} counts, which cannot be reflectance. "
                "Scale the cube first, as in cube * 0.0001, or let fenmap.load do it."
            )
    dims = ordered_dims(bands[0])
    is_lazy = any(band.chunks for band in bands)
    arrays = _blocked([band.transpose(*dims).data for band in bands])
    codings = [
        Coding(nodata=layer.attrs.get("nodata", layer.attrs.get("_FillValue")), zero_is_gap=band == "green")
        for band, layer in zip(detector.bands, bands, strict=True)
    ]

    # Fusing makes the sample compute its own blocks. Shared ones would all be held until the fit is done.
    samples = [array[:, *lattice(array.shape[1:])].rechunk((1, -1, -1)) for array in arrays]
    if is_lazy and samples[0].size < arrays[0].size:
        samples = [dask.optimize(sample)[0] for sample in samples]
    seeds = [scene_seed(seed, scene) for scene in _scene_names(cube, len(arrays[0]))]
    options = {"detector": detector, "codings": codings}
    fits = da.map_blocks(_fit, *samples, seeds=seeds, chunks=(1, 1, 1), meta=np.empty((0, 0, 0), object), **options)
    stack = da.map_blocks(
        _classify, fits, *arrays, codings=codings, new_axis=0, chunks=((len(detector.layers),), *arrays[0].chunks),
        meta=np.empty((0, 0, 0, 0), np.uint8),
    )  # fmt: skip
    stack = stack if len(dims) == 3 else stack[:, 0]
    water = label(stack, detector.layers, bands[0].coords, lambda layer: None, dims).transpose(*bands[0].dims)
    return water if is_lazy else water.compute(scheduler="threads")


def ordered_dims(array: xr.DataArray) -> tuple[Hashable, ...]:
    """The array's dimensions as (y, x) or (time, y, x), whatever they are called."""
    spatial = next((axes for axes in _AXES if set(axes) <= set(array.dims)), array.dims[-2:])
    others = [dim for dim in array.dims if dim not in spatial]
    if len(spatial) < 2 or len(others) > 1 or "time" in spatial:
        raise InputError(f"The dimensions must be (y, x) or (time, y, x), not {array.dims}.")
    if not array.size:
        raise InputError(
            f"The array is empty: {dict(array.sizes)}. Check the selection; y usually runs north to south."
        )
    return (*others, *spatial)


def _blocked(arrays: list[Any]) -> list[da.Array]:
    """As (time, y, x) with the same chunks, one time step each."""
    arrays = [array if array.ndim == 3 else array[None] for array in arrays]
    spatial = next((a.chunks[1:] for a in arrays if isinstance(a, da.Array)), (DEFAULT_CHUNK // 2, DEFAULT_CHUNK))
    return [
        array.rechunk((1, *spatial)) if isinstance(array, da.Array) else da.from_array(array, (1, *spatial), name=False)
        for array in arrays
    ]


def _scene_names(cube: xr.Dataset, steps: int) -> list[str]:
    """What seeds each step. It does not depend on the step's position, so selecting dates changes no map."""
    for name in ("scene", "time"):
        if name in cube.coords and cube[name].size == steps:
            return [str(value) for value in cube[name].values.ravel()]
    return [""] * steps


def _observation(blocks: tuple[np.ndarray, ...], codings: list[Coding]) -> Observation:
    counts = [np.require(block[0], np.float32, ["C", "W"]) for block in blocks]
    return Observation(np.zeros(counts[0].shape, np.uint8), counts, codings)


def _fit(
    *blocks: np.ndarray, detector: Detector, codings: list[Coding], seeds: list[int], block_id: tuple[int, ...]
) -> np.ndarray:
    sample = _observation(blocks, codings).observed(len(blocks))
    check_reflectance(sample, "The cube")
    return np.full((1, 1, 1), replace(detector, random_state=seeds[block_id[0]]).fit(sample.T), object)


def _classify(fits: np.ndarray, *blocks: np.ndarray, codings: list[Coding]) -> np.ndarray:
    detector = fits.item()
    tile = classify(_observation(blocks, codings), detector)
    return np.array([tile.layers[name][None] for name in detector.layers])
