"""The work on one scene and on one tile. The CLI and the lazy arrays both run exactly this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fenmap.classifiers.base import Detector
from fenmap.cube.window import Window
from fenmap.errors import ReadError
from fenmap.flags import UNOBSERVED, Flag
from fenmap.preprocess.counts import Observation
from fenmap.preprocess.glint import glint_angle, glint_verdict
from fenmap.preprocess.view import View

Fit = dict[str, Any]  # JSON: the model and what was found out about the scene, or only a "failure"

_NO_DATA = np.uint8(Flag.NO_DATA)


@dataclass(frozen=True, repr=False)
class SceneWork:
    view: View
    detector: Detector
    fingerprint: str

    @property
    def id(self) -> str:
        return self.view.placement.scene.id

    def fit(self) -> Fit:
        angle = glint_angle(self.view.placement.scene.angles)
        try:
            sample = self.view.sample(self.detector.bands, self.detector.random_state)
            findings = self.view.findings()
        except ReadError as error:
            return {"failure": str(error)}
        glint = {} if angle is None else {"glint": glint_verdict(angle), "glint_angle": round(angle, 1)}
        return {"model": self.detector.fit(sample.T, glint_angle=angle).model_, "findings": findings | glint}


@dataclass
class Tile:
    layers: dict[str, np.ndarray]  # the detector's, and "flags"
    failures: dict[str, str] = field(default_factory=dict)  # scene id -> cause

    @classmethod
    def unobserved(cls, names: Sequence[str], shape: tuple[int, int], flags: Any = _NO_DATA) -> "Tile":
        layers = {name: np.full(shape, UNOBSERVED, np.uint8) for name in names}
        return cls(layers | {"flags": np.full(shape, flags, np.uint8)})

    def fill_from(self, other: "Tile", place: tuple[slice, slice]) -> None:
        """Keep what is observed. Where neither is, keep every reason that says more than "no data"."""
        mine, theirs = self.layers["flags"][place], other.layers["flags"]
        gaps = mine != 0
        for name in self.layers.keys() - {"flags"}:
            np.copyto(self.layers[name][place], other.layers[name], where=gaps)
        reasons = np.maximum((mine | theirs) & ~_NO_DATA, _NO_DATA)
        mine[:] = reasons * (gaps & (theirs != 0))


def classify(observation: Observation, detector: Detector) -> Tile:
    flags = observation.flags.reshape(-1)
    layers = {name: np.full(observation.flags.shape, UNOBSERVED, np.uint8) for name in detector.layers}
    for strip, pixels in observation.strips():
        unobserved = (flags[strip] != 0).view(np.uint8) * np.uint8(UNOBSERVED)
        for layer, values in zip(layers.values(), detector.predict_layers(pixels.T), strict=True):
            np.bitwise_or(values, unobserved, out=layer.reshape(-1)[strip])
    return Tile(layers | {"flags": observation.flags})


def map_tile(window: Window, scenes: Sequence[SceneWork], fits: Mapping[str, Fit], names: Sequence[str]) -> Tile:
    """Classify each scene of a day with its own fit. A pixel goes to the first scene that observes it."""
    merged: Tile | None = None
    failures = {}
    for scene in scenes:
        part = window & scene.view.placement.window
        if not part.size or (merged and not merged.layers["flags"][part.within(window)].any()):
            continue
        try:
            fit = fits[scene.fingerprint]
            if "failure" in fit:
                raise ReadError(fit["failure"])
            tile = classify(scene.view.observe(scene.detector.bands, part), scene.detector.with_model(fit["model"]))
        except ReadError as error:
            failures[scene.id] = str(error)
            tile = Tile.unobserved(names, part.shape, scene.view.failed(part))
        if merged is None and part == window:
            merged = tile
        else:
            merged = merged or Tile.unobserved(names, window.shape)
            merged.fill_from(tile, part.within(window))
    return Tile((merged or Tile.unobserved(names, window.shape)).layers, failures)


def band_tile(window: Window, views: Sequence[View], band: str) -> np.ndarray:
    """One band of a day's scenes, merged by the same rule. NaN where unobserved."""
    merged = np.full(window.shape, np.nan, np.float32)
    for view in views:
        scene, part = view.placement.scene, window & view.placement.window
        if part.size and band in scene.bands and (gaps := np.isnan(merged[part.within(window)])).any():
            try:
                np.copyto(merged[part.within(window)], view.reflectance(band, part), where=gaps)
            except ReadError as error:
                raise ReadError(f"Scene {scene.id} is unreadable. {error}") from None
    return merged
