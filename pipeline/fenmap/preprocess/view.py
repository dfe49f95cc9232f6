"""A scene as the detectors see it: masked, corrected and clipped to the area."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from odc.geo.geobox import GeoBox

from fenmap.cube.grid import in_pixels, outside, window_of
from fenmap.cube.layout import Placement
from fenmap.cube.memory import FACTS
from fenmap.cube.sampling import MOST_CANDIDATES, thinned
from fenmap.cube.window import Window
from fenmap.flags import Flag
from fenmap.preprocess.counts import Observation
from fenmap.preprocess.options import Preparation
from fenmap.preprocess.radiometry import check_reflectance
from fenmap.preprocess.reader import SceneReader

_NO_DATA = np.uint8(Flag.NO_DATA)


@dataclass(frozen=True, repr=False)
class View:
    placement: Placement
    grid: GeoBox
    preparation: Preparation
    run: str

    @property
    def reader(self) -> SceneReader:
        return SceneReader(self.placement.scene, self.run)

    def observe(self, bands: Sequence[str], window: Window) -> Observation:
        """A window of the output grid."""
        return self._observe(self.reader, bands, self.grid, window)

    def reflectance(self, band: str, window: Window) -> np.ndarray:
        bands = self.placement.scene.bands
        # Where no value is stated for gaps, only green tells them from black water.
        names = [band, "green"] if band != "green" and "green" in bands and bands[band].nodata is None else [band]
        return self.observe(names, window).reflectance(len(names))[0]

    def failed(self, window: Window) -> np.ndarray:
        """The flags of a window that could not be read."""
        area = self._area_on(self.grid)
        excluded = None if area is None else outside(area, window)
        return np.where(False if excluded is None else excluded, _NO_DATA, np.uint8(Flag.READ_FAILURE))

    def findings(self) -> dict[str, Any]:
        """What was decided about the scene, for the record."""
        return {"radiometry": self.reader.describe_coding()}

    def sample(self, bands: Sequence[str], seed: int) -> np.ndarray:
        """Observed pixels from all over the area, as (band, pixel), taken on the scene's own grid."""
        scene = self.placement.scene
        reader = SceneReader(scene, self.run, quick=True)
        reader.open(bands)
        header = reader.raster(scene.bands[bands[0]]).header
        window, share = self.region(header.geobox)
        parts = [np.empty((len(bands), 0), np.float32)]
        if window.size:
            # A thin or scattered area is looked at more closely.
            grid, patches = thinned(header, window, int(MOST_CANDIDATES / max(share, 1 / 4)), seed)
            parts += [self._observe(reader, bands, grid, patch).observed(len(bands)) for patch in patches]
        pixels = np.concatenate(parts, axis=1)
        check_reflectance(pixels, f"Scene {scene.id}", given_by_user=scene.radiometry == "option")
        return pixels

    def region(self, own: GeoBox) -> tuple[Window, float]:
        """The window of the scene's own grid that is mapped, and the share of it in the area."""
        window = window_of(self.grid[self.placement.window.slices], own) & Window.of(own.shape.yx)
        if (area := self._area_on(own)) is None:
            return window, 1.0
        window &= Window.around(area.bounds)
        return window, min(area.area / max(window.size, 1), 1.0)

    def _area_on(self, grid: GeoBox) -> shapely.Geometry | None:
        if (area := self.placement.area) is None:
            return None
        return FACTS.get((self.run, area.bounds, area.area, grid), lambda: in_pixels(area, grid))

    def _observe(self, reader: SceneReader, bands: Sequence[str], grid: GeoBox, window: Window) -> Observation:
        area = self._area_on(grid)
        excluded = None if area is None else outside(area, window)
        if excluded is not None and excluded.all():
            return Observation(np.full(window.shape, _NO_DATA), [], [])
        flags = self._flags(reader, grid, window)
        if excluded is not None:
            np.copyto(flags, _NO_DATA, where=excluded)
        return reader.observe(bands, grid, window, flags)

    def _flags(self, reader: SceneReader, grid: GeoBox, window: Window) -> np.ndarray:
        flags = np.zeros(window.shape, np.uint8)
        for mask in self.placement.scene.masks:
            flags |= reader.flags(mask, self.preparation.mask, grid, window)
        return flags
