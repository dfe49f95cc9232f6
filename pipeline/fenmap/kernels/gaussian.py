"""Log densities of normal distributions."""

import numpy as np

from fenmap.kernel import kernel
from fenmap.kernels import RUN


@kernel("f4[:, ::1](f4[:, ::1], f4[:, ::1], f4[:, :, ::1], f4[::1])")
def log_densities(pixels: np.ndarray, means: np.ndarray, whiteners: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """constant - |whitener (pixel - mean)|² / 2 for each class. `whiteners` are lower triangular and `padded`."""
    scores = np.empty((len(means), pixels.shape[1]), np.float32)
    centred, total = np.zeros((whiteners.shape[2], RUN), np.float32), np.zeros(RUN, np.float32)
    for start in range(0, pixels.shape[1], RUN):
        for label in range(len(means)):
            score = scores[label, start : start + RUN]
            score[:] = constants[label]
            for feature in range(len(pixels)):
                values, mean = pixels[feature, start : start + RUN], means[label, feature]
                for i in range(values.size):
                    centred[feature, i] = values[i] - mean
                last, is_first = feature - feature % 4, True
                for row in range(0, last + 1, 4):
                    wa, wb, wc, wd = whiteners[label, feature, row : row + 4]
                    if row < last and wa == wb == wc == wd == 0:
                        continue
                    a, b, c, d = centred[row], centred[row + 1], centred[row + 2], centred[row + 3]
                    for i in range(score.size):
                        z = (np.float32(0) if is_first else total[i]) + (
                            (wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])
                        )
                        if row == last:
                            score[i] -= np.float32(0.5) * z * z
                        else:
                            total[i] = z
                    is_first = False
    return scores
