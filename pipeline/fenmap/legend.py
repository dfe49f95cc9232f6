"""The names and colours of a map's classes."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

# Paul Tol's muted scheme, which colour-blind readers can tell apart.
_QUALITATIVE = ("#117733", "#ddcc77", "#cc6677", "#332288", "#44aa99", "#882255", "#999933", "#88ccee", "#aa4499")


class MapClass(NamedTuple):
    value: int
    name: str
    colour: str


def colours_for(names: Sequence[str]) -> list[str]:
    return [colour for _, colour in zip(names, cycle(_QUALITATIVE), strict=False)]


def legend_of(attributes: Mapping[str, Any]) -> list[MapClass]:
    """From a layer's attributes. Empty unless the layer holds classes."""
    names = attributes.get("class_names") or attributes.get("flag_meanings", "").split()
    colours = attributes.get("class_colours") or colours_for(names)
    return [MapClass(*parts) for parts in zip(attributes.get("flag_values", ()), names, colours, strict=False)]
