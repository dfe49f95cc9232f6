"""The values of the `water`, `landcover` and `flags` layers."""

from enum import IntFlag

LAND, WATER, UNOBSERVED = 0, 1, 255
MOST_CLASSES = 254  # of land cover: they count from 1, and 0 is unclassified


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
