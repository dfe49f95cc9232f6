"""Distances to points in feature space."""

import numpy as np

from fenmap.kernel import kernel
from fenmap.kernels import RUN, padded
from fenmap.kernels.layout import highest


def nearest(pixels: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The index of the centre nearest to each pixel."""
    gains = np.ones(len(pixels), np.float32)
    return highest(nearness(pixels, gains, padded(centres), np.arange(len(centres))))


@kernel("f4[:, ::1](f4[:, ::1], f4[::1], f4[:, ::1], i8[::1])")
def nearness(pixels: np.ndarray, gains: np.ndarray, centres: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Minus the squared distance from pixel x gains to the nearest centre of each owner. `centres` are `padded`."""
    scores = np.full((owners.max() + 1, pixels.shape[1]), -np.inf, np.float32)
    scaled, total = np.zeros((centres.shape[1], RUN), np.float32), np.zeros(RUN, np.float32)
    last = centres.shape[1] - 4
    for start in range(0, pixels.shape[1], RUN):
        for feature in range(len(pixels)):
            row, gain = pixels[feature, start : start + RUN], gains[feature]
            for i in range(row.size):
                scaled[feature, i] = row[i] * gain
        for centre in range(len(centres)):
            best = scores[owners[centre], start : start + RUN]
            for row in range(0, last + 1, 4):
                a, b, c, d = scaled[row], scaled[row + 1], scaled[row + 2], scaled[row + 3]
                ma, mb, mc, md = centres[centre, row : row + 4]
                for i in range(best.size):
                    da, db, dc, dd = a[i] - ma, b[i] - mb, c[i] - mc, d[i] - md
                    score = (total[i] if row else np.float32(0)) - ((da * da + db * db) + (dc * dc + dd * dd))
                    if row == last:
                        best[i] = max(best[i], score)
                    else:
                        total[i] = score
    return scores
