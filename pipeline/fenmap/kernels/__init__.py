"""Prediction kernels, one for each family of models. Pixels are float32, with one feature a row.

Most walk a short run of pixels at a time, which vectorises and stays in the L1 cache, and take four
features a pass, which keeps the running sum in registers. Rows past the last have no weight.
"""

import numpy as np

RUN = 512


def padded(array: np.ndarray) -> np.ndarray:
    """As float32, with the last axis a multiple of four long."""
    widths = [(0, 0)] * (array.ndim - 1) + [(0, -array.shape[-1] % 4)]
    return np.ascontiguousarray(np.pad(array, widths), np.float32)
