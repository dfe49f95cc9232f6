"""Measures of accuracy, over plain arrays."""

from fenmap.accuracy.metrics import Confusion, McNemar, confusion, mcnemar, similarity_index

__all__ = ["Confusion", "McNemar", "confusion", "mcnemar", "similarity_index"]
