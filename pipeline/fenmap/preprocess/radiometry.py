"""What the pixels say about a scene's scale and offset, where its metadata cannot be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fenmap.bands import BANDS
from fenmap.errors import InputError

_USUAL_SCALE = 1e-4
_SENTINEL_OFFSET = -0.1
_DARK_END = 0.1  # percentile
_MOST_REFLECTANCE = 2.5  # of a scene's median: cloud and snow under a low sun pass 1


@dataclass(frozen=True)
class Decision:
    scale: float
    offset: float
    reason: str
    refusal: str | None = None  # for raw counts: what to tell a user who needs reflectance


def settle_offset(counts: np.ndarray) -> Decision:
    """For a Sentinel-2 item that claims the offset of 1000 counts. `counts` are (band, pixel)."""
    if counts.size and _dark_ends(counts).min() < 900:
        return Decision(_USUAL_SCALE, 0.0, "pixels: too dark to carry the stated offset")
    return Decision(_USUAL_SCALE, _SENTINEL_OFFSET, "pixels: agree with the stated offset")


def infer(counts: np.ndarray, dtype: str, sensor: str | None, name: str) -> Decision:
    """For files that state nothing. What is neither reflectance nor reflectance x 10,000 is raw counts."""
    if dtype.startswith("float") and (not counts.size or np.median(counts) <= _MOST_REFLECTANCE):
        return Decision(1.0, 0.0, "pixels: already reflectance")
    if not counts.size:
        return Decision(_USUAL_SCALE, 0.0, "pixels: all hidden, so the usual scale is assumed")
    dark, bright = _dark_ends(counts), counts.max()
    middle = np.median(counts, axis=1)
    if dtype.endswith("int8") or (bright <= 255 and (sensor != "msi" or dtype.startswith("float"))):
        return _raw(8, name, counts, "8-bit counts or percentages need their own --scale and --offset.")
    # Landsat writes zero reflectance as 5,000 (Level-1) or 7,273 (Level-2).
    if dark.min() > 4500 and sensor != "msi":
        return _raw(16, name, counts, "For Landsat Collection 2 Level-2 give --scale 0.0000275 --offset -0.2.")
    if middle.max() > 15_000:
        return _raw(16, name, counts, "Give --scale: 0.00001526 if full reflectance is 65,535.")
    # The offset of 2022: nothing much darker than 1000, in a scene with water or leaves that should be.
    has_dark_ground = dark[1:].min(initial=np.inf) < 1300 or (
        dark.min() >= 1000 and middle[1:2].sum() > 2.2 * middle[0]
    )
    if sensor in (None, "msi") and dark.min() >= 900 and has_dark_ground:
        return Decision(_USUAL_SCALE, _SENTINEL_OFFSET, "pixels: the darkest counts are near 1000")
    return Decision(_USUAL_SCALE, 0.0, "pixels: reflectance x 10,000")


def check_reflectance(pixels: np.ndarray, name: str, given_by_user: bool = False) -> None:
    """Refuse a sample, as (band, pixel), that no surface could have reflected."""
    if not pixels.size:
        return
    few = pixels[:, :: max(pixels.shape[1] // 20_000, 1)]
    middle = np.median(few, axis=1)
    too_dark = given_by_user and (middle[0] < -0.03 or 0 < abs(few).max() < 1e-3)
    if middle.max() > _MOST_REFLECTANCE or too_dark:
        raise InputError(
            f"{name} cannot be reflectance: its values run from {few.min():.4g} to {few.max():.4g}, not 0 to 1. "
            "Give the right --scale and --offset (often 0.0001 and 0), or in Python scale the arrays first."
        )


def is_reflectance(pixels: np.ndarray, bands: Sequence[str]) -> bool:
    """Whether the reflective bands of a sample, as (band, pixel), can be."""
    reflective = pixels[[band in BANDS and band != "lwir" for band in bands]]
    return not reflective.size or np.median(reflective, axis=1).max() <= _MOST_REFLECTANCE


def _dark_ends(counts: np.ndarray) -> np.ndarray:
    return np.percentile(counts, _DARK_END, axis=1)


def _raw(bits: int, name: str, counts: np.ndarray, advice: str) -> Decision:
    """Scaled by their width and not by their range, so that a count means the same in every scene."""
    refusal = (
        f"The counts of {name} run from {counts.min():g} to {counts.max():g}, which cannot be reflectance "
        f"x 10,000, and the files state no scale. {advice} Level-1 products need their metadata file."
    )
    return Decision(2.0**-bits, 0.0, f"pixels: raw {bits}-bit counts", refusal)
