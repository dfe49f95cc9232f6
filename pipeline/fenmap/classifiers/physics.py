"""How far a spectrum is from looking like water. Every limit is a reflectance."""

from collections.abc import Sequence

import numpy as np

from fenmap.kernel import kernel

# Water absorbs NIR, so its NIR is at most a little above its green. The allowance shrinks in the
# dark, where it would otherwise let shaded vegetation through.
_LEAST_NIR_EXCESS, _MOST_NIR_EXCESS = np.float32(0.01), np.float32(0.025)
# Without SWIR nothing else rules out bare banks and shade, so the allowance is only what the scene's
# own water calls for: half its NIR, which haze and sediment raise.
# Suspended sediment lifts NIR further, but the water is then bright in green and still black in SWIR.
_TURBID_NIR_RATIO, _TURBID_GREEN, _TURBID_SWIR = np.float32(1.6), np.float32(0.08), np.float32(0.04)
# Snow, ice and cloud can have the shape of water's spectrum, at a far higher level.
_MOST_NIR = np.float32(0.22)
# About what a pixel half of water and half of vegetation reflects. Haze and glint lift green as
# much as SWIR, so SWIR may always be as high as green.
_MOST_SWIR = np.float32(0.07)
# Haze makes shade look wet, since it adds more green than NIR. Counted from the scene's darkest
# pixels, shade has no green left, but still the NIR that leaves scatter.
_SHADE_NIR_RATIO = np.float32(3)
_DARKEST = 0.5  # percentile


def conditions(pixels: np.ndarray) -> list[float]:
    """What the limits take from a scene: its dark green, its dark NIR, and the NIR allowed above green.

    With no pixels, values that leave the limits as they are.
    """
    if not pixels.size:
        return [0.0, 1.0, float(_MOST_NIR_EXCESS)]
    excess = _MOST_NIR_EXCESS
    if len(pixels) == 2:
        water = pixels[1][pixels[1] < np.minimum(pixels[0], _MOST_NIR)]
        excess = np.clip(np.median(water) / 2 if water.size else 0, _LEAST_NIR_EXCESS, _MOST_NIR_EXCESS)
    return [*np.percentile(pixels[:2], _DARKEST, axis=1).clip(0).tolist(), float(excess)]


def dryness(pixels: np.ndarray, scene: Sequence[float]) -> np.ndarray:
    """The reflectance by which each spectrum misses being water; negative for water.

    The rows of `pixels` are green, NIR and optionally SWIR. `scene` is from `conditions`.
    """
    return _dryness(np.ascontiguousarray(pixels, np.float32), *scene)


@kernel("f4[::1](f4[:, ::1], f4, f4, f4)")
def _dryness(pixels: np.ndarray, dark_green: float, dark_nir: float, excess: float) -> np.ndarray:
    greens, nirs, swirs = pixels[0], pixels[1], pixels[-1]
    has_swir = pixels.shape[0] > 2
    misses = np.empty(greens.size, np.float32)
    for i in range(misses.size):
        green, nir, swir = greens[i], nirs[i], swirs[i]
        clear = nir - green - min(max(green, _LEAST_NIR_EXCESS), excess)
        turbid = max(nir - _TURBID_NIR_RATIO * green, _TURBID_GREEN - green, swir - _TURBID_SWIR)
        with_swir = max(min(clear, turbid), swir - max(_MOST_SWIR, green))
        shade = nir - dark_nir - _SHADE_NIR_RATIO * max(green - dark_green, np.float32(0)) - _MOST_NIR_EXCESS
        misses[i] = max(with_swir if has_swir else clear, shade, nir - _MOST_NIR)
    return misses
