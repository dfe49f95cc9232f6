"""`fenmap sharpen`: the thermal band with the detail of the other bands, on the one engine."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, Literal, Self

from fenmap.bands import SHARP, SHARP_SOURCES
from fenmap.classifiers.base import Layers, Mapper
from fenmap.engine.estimate import estimate
from fenmap.engine.plan import CubePlan, MapPlan, plan_cube, plan_map
from fenmap.engine.run import Output, run_maps
from fenmap.errors import InputError
from fenmap.preprocess.counts import Observation
from fenmap.preprocess.options import Sharpening


@dataclass
class ThermalMapper(Mapper):
    """The scene's view does the sharpening, so this only hands the band on."""

    learns = False
    advice = "Of the sensors that fenmap reads, only Landsat's have a thermal band."

    units: str | None = None

    def needs(self) -> dict[str, str]:
        return dict.fromkeys(SHARP_SOURCES, "sharpening")

    def for_bands(self, available: Collection[str], owner: str) -> Self:
        return replace(super().for_bands(available, owner), bands=(SHARP,))

    @property
    def layers(self) -> tuple[str, ...]:
        return ("lwir",)

    @property
    def attributes(self) -> dict[str, Any]:
        return {"units": self.units} if self.units else {}

    def map(self, observation: Observation) -> Layers:
        return {"lwir": observation.reflectance(1)[0]}


def plan_sharpening(cube: CubePlan, sharpening: Sharpening) -> MapPlan:
    thermal = [scene.bands.get("lwir") for scene in cube.layout.scenes]
    mapper = ThermalMapper(units="K" if all(band and band.scale is not None for band in thermal) else None)
    cube = replace(cube, preparation=replace(cube.preparation, sharpening=sharpening))
    return plan_map(cube, "sharpen", mapper, sharpening.seed)


def sharpen(
    source: Any,
    output: str | PathLike | None = None,
    *,
    footprint: float | None = None,
    seed: int = 0,
    dry_run: bool = False,
    overwrite: bool = False,
    cluster: Any = None,
    zarr_format: Literal[2, 3] = 3,
    progress: bool = True,
    **options: Any,
) -> Any:
    """Sharpen `lwir` from `swir22`, `swir16` and `nir`, in the units it came in.

    Args:
        source: Anything `load` takes, or a Dataset with those bands on (y, x) or (time, y, x).
        output: A store to write. Without one the result is a DataArray, lazy unless the Dataset is in memory.
        footprint: The side of a thermal pixel in metres, or in pixels for a Dataset with no CRS.
            By default it is told from the band's grid, its values or the sensor.
        **options: Those of `load`. A Dataset takes only `sensor`.
    """
    started = time.monotonic()
    is_dataset = hasattr(source, "dims")
    sharpening = Sharpening(footprint, seed, keeps_units=not is_dataset)
    if is_dataset:
        if dry_run:
            raise InputError("dry_run tells what reading files would cost, and a Dataset is already loaded.")
        from fenmap.arrays import thermal, write

        sharp = thermal.sharpen(source, sharpening, **options)
        how: Any = {"overwrite": overwrite, "cluster": cluster, "zarr_format": zarr_format, "progress": progress}
        return sharp if output is None else write(sharp, output, **how)

    options.setdefault("uncalibrated", True)
    plan = plan_sharpening(plan_cube(source, dry_run=dry_run, **options), sharpening)
    if dry_run:
        return estimate(plan)
    if output is not None:
        return run_maps(plan, Output(output, overwrite, zarr_format, cluster, progress), started)
    from fenmap.arrays import thermal  # xarray is slow to import, and a store has no need of it

    return thermal.lazy_band(plan)
