"""Exact nearest neighbours, among points kept in small boxes."""

import numpy as np

from fenmap.kernel import kernel

BOX = 64  # points
_FAR = np.float32(1e15)  # fills a box that is not full


def boxed(points: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """The arguments of `votes` that describe the points. A box holds one class."""
    boxes = [box for label in np.unique(labels) for box in _split(points[labels == label], label)]
    filled = [np.pad(box, ((0, BOX - len(box)), (0, 0)), constant_values=_FAR).T for box, _ in boxes]
    lows, highs = (np.array([edge(box, axis=0) for box, _ in boxes]).T for edge in (np.min, np.max))
    arrays = (np.ascontiguousarray(array, np.float32) for array in (filled, lows, highs))
    return *arrays, np.array([label for _, label in boxes], np.int64)


def _split(points: np.ndarray, label: int) -> list[tuple[np.ndarray, int]]:
    if len(points) <= BOX:
        return [(points, label)]
    ordered = points[points[:, points.var(axis=0).argmax()].argsort(kind="stable")]
    middle = -(-len(points) // (2 * BOX)) * BOX
    return _split(ordered[:middle], label) + _split(ordered[middle:], label)


@kernel("f4[:, ::1](f4[:, ::1], f4[:, :, ::1], f4[:, ::1], f4[:, ::1], i8[::1], i8, b1)")
def votes(
    pixels: np.ndarray, boxes: np.ndarray, lows: np.ndarray, highs: np.ndarray, labels: np.ndarray, k: int,
    until_decided: bool,
) -> np.ndarray:  # fmt: skip
    """How many of each pixel's k nearest points each class has, as (class, pixel).

    With `until_decided`, the search ends once no other class can keep the leader from a majority.
    """
    counts = np.zeros((labels.max() + 1, pixels.shape[1]), np.float32)
    gaps, distances = np.empty(len(boxes), np.float32), np.empty(BOX, np.float32)
    nearest, owners = np.empty(k, np.float32), np.zeros(k, np.int64)
    ranks = gaps.view(np.int32)  # these sort as their floats do, and their minimum vectorises
    for pixel in range(pixels.shape[1]):
        gaps[:] = 0
        for feature in range(len(pixels)):
            value = pixels[feature, pixel]
            for box in range(gaps.size):
                gap = value - min(max(value, lows[feature, box]), highs[feature, box])
                gaps[box] += gap * gap
        nearest[:] = np.inf
        reach, leader = np.float32(np.inf), -1
        while True:
            key = np.int64(1) << 62
            for box in range(ranks.size):
                key = min(key, np.int64(ranks[box]) << 24 | box if labels[box] != leader else np.int64(1) << 62)
            box = key & (1 << 24) - 1
            if key >> 62 or gaps[box] >= reach:
                break
            gaps[box] = np.inf
            distances[:] = 0
            for feature in range(len(pixels)):
                value = pixels[feature, pixel]
                for i in range(BOX):
                    difference = boxes[box, feature, i] - value
                    distances[i] += difference * difference
            for distance in distances:
                if distance < nearest[k - 1]:
                    place = k - 1
                    while place and nearest[place - 1] > distance:
                        nearest[place], owners[place] = nearest[place - 1], owners[place - 1]
                        place -= 1
                    nearest[place], owners[place] = distance, labels[box]
            is_led = until_decided and nearest[k // 2] < _FAR
            for place in range(k // 2 + 1):
                is_led &= owners[place] == owners[0]
            reach, leader = (nearest[k // 2], owners[0]) if is_led else (nearest[k - 1], -1)
        for place in range(k // 2 + 1 if leader >= 0 else k):
            counts[owners[place], pixel] += 1
    return counts
