"""Feed-forward networks. One layer alone is a linear model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fenmap.kernel import kernel
from fenmap.kernels import RUN, padded


class Packed(NamedTuple):
    """A network as its kernel takes it."""

    weights: np.ndarray  # (unit, input), all layers' units one below another
    biases: np.ndarray
    widths: np.ndarray  # of the input and of each layer
    is_tanh: bool


def pack(weights: Sequence[np.ndarray], biases: Sequence[np.ndarray], activation: str = "relu") -> Packed:
    """From scikit-learn's `coefs_` and `intercepts_`. The activation is relu, tanh or logistic."""
    weights, biases = list(weights), list(biases)
    if activation == "logistic":  # which is (1 + tanh(x / 2)) / 2
        for layer in range(len(weights) - 1):
            weights[layer], biases[layer] = weights[layer] / 2, biases[layer] / 2
            weights[layer + 1] = weights[layer + 1] / 2
            biases[layer + 1] = biases[layer + 1] + weights[layer + 1].sum(axis=0)
    widest = max(map(len, weights))
    rows = np.concatenate([np.pad(layer.T, ((0, 0), (0, widest - len(layer)))) for layer in weights])
    widths = np.array([*map(len, weights), len(biases[-1])], np.int64)
    return Packed(padded(rows), np.concatenate(biases).astype(np.float32), widths, activation != "relu")


@kernel("f4[:, ::1](f4[:, ::1], f4[:, ::1], f4[::1], i8[::1], b1)")
def forward(
    pixels: np.ndarray, weights: np.ndarray, biases: np.ndarray, widths: np.ndarray, is_tanh: bool
) -> np.ndarray:
    """The last layer's sums as (unit, pixel). Call it as `forward(pixels, *packed)`."""
    scores = np.empty((widths[-1], pixels.shape[1]), np.float32)
    hidden = np.empty((2, widths[1:].max(), RUN), np.float32)
    for start in range(0, pixels.shape[1], RUN):
        size, unit = min(RUN, pixels.shape[1] - start), 0
        inputs, at = pixels, start
        for layer in range(1, widths.size):
            is_last, last = layer == widths.size - 1, widths[layer - 1] - 1
            outputs, to = (scores, start) if is_last else (hidden[layer % 2], 0)
            for column in range(widths[layer]):
                total, bias = outputs[column, to : to + size], biases[unit]
                for row in range(0, last + 1, 4):
                    a, b = inputs[row, at:], inputs[min(row + 1, last), at:]
                    c, d = inputs[min(row + 2, last), at:], inputs[min(row + 3, last), at:]
                    wa, wb, wc, wd = weights[unit, row : row + 4]
                    floor = np.float32(0 if row + 4 > last and not (is_last or is_tanh) else -np.inf)
                    for i in range(size):
                        so_far = total[i] if row else bias
                        total[i] = max(so_far + ((wa * a[i] + wb * b[i]) + (wc * c[i] + wd * d[i])), floor)
                if is_tanh and not is_last:
                    for i in range(size):
                        # Lambert's continued fraction at half the angle, then doubled: libm's tanh does not vectorise.
                        x = min(max(total[i], np.float32(-10)), np.float32(10)) / np.float32(2)
                        s = x * x
                        above = x * (np.float32(135135) + s * (np.float32(17325) + s * (np.float32(378) + s)))
                        below = np.float32(135135) + s * (
                            np.float32(62370) + s * (np.float32(3150) + s * np.float32(28))
                        )
                        total[i] = np.float32(2) * above * below / (above * above + below * below)
                unit += 1
            inputs, at = outputs, to
    return scores
