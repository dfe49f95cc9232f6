"""The user's choices about masks and corrections."""

from dataclasses import dataclass
from typing import Any

from fenmap.masks import DEFAULT_CLASSES


@dataclass(frozen=True)
class Preparation:
    mask: tuple[str, ...] = DEFAULT_CLASSES

    def describe(self) -> dict[str, Any]:
        return {"mask": list(self.mask)}
