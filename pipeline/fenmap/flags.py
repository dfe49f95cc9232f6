"""The values of the `water`, `landcover` and `flags` layers."""

from enum import IntFlag

LAND, WATER, UNOBSERVED = 0, 1, 255
UNCLASSIFIED, MOST_CLASSES = 0, 254  # land-cover classes count from 1


class Flag(IntFlag):
    """Why a pixel is unobserved. An observed pixel has no flag."""

    NO_DATA = 1
    CLOUD = 2
    SHADOW = 4
    SNOW = 8
    TERRAIN = 16
    READ_FAILURE = 32
    SATURATED = 64
    USER_MASK = 128
