"""Forests of decision trees."""

import numpy as np

from fenmap.kernel import kernel

_RUN = 2048
_CHECK_EVERY = 4  # trees


@kernel("f4[:, ::1](f4[:, ::1], u4[::1], u4[::1], f4[::1], u4[::1], f4[:, ::1], b1)")
def votes(
    pixels: np.ndarray, roots: np.ndarray, features: np.ndarray, thresholds: np.ndarray, children: np.ndarray,
    shares: np.ndarray, until_decided: bool,
) -> np.ndarray:  # fmt: skip
    """The sum over trees of each class's share in the pixel's leaf, as (class, pixel).

    A node's two children are next to each other, and a leaf is its own child. Pixels go down a tree
    side by side, so that no branch has to be guessed. `until_decided` drops a pixel once the
    remaining trees cannot change its winner.
    """
    classes = shares.shape[1]
    totals = np.zeros((pixels.shape[1], classes), np.float32)
    nodes, walking = np.empty(_RUN, np.uint32), np.empty(_RUN, np.uint32)
    for start in range(0, len(totals), _RUN):
        table, sums = np.ascontiguousarray(pixels[:, start : start + _RUN].T), totals[start : start + _RUN]
        open_pixels = np.arange(len(table)).astype(np.uint32)
        for tree in range(roots.size):
            count = np.uint64(open_pixels.size)
            nodes[:] = roots[tree]
            walking[:count] = open_pixels
            while count:
                kept = np.uint64(0)
                for i in walking[:count]:
                    node = nodes[i]
                    node = np.uint32(children[node] + (table[i, features[node]] > thresholds[node]))
                    nodes[i], walking[kept] = node, i
                    kept += np.uint64(children[node] != node)
                count = kept
            for i in open_pixels:
                for label in range(classes):
                    sums[i, label] += shares[nodes[i], label]
            left = roots.size - 1 - tree
            if until_decided and left < tree and tree % _CHECK_EVERY == 2:
                undecided = 0
                for i in open_pixels:
                    first = second = np.float32(0)
                    for label in range(classes):
                        first, second = max(first, sums[i, label]), max(second, min(first, sums[i, label]))
                    open_pixels[undecided] = i
                    undecided += first - second <= left + 0.01
                open_pixels = open_pixels[:undecided]
    return np.ascontiguousarray(totals.T)
