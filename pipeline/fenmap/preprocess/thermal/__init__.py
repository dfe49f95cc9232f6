"""Sharpening the thermal band with detail from the infrared bands (after Lemeshewsky 1997).

A pixel of the thermal band covers a cell of several finer ones. Images here are float32, with NaN
in their gaps, and the bands of a stack are those of `bands.SHARP_SOURCES`, the thermal one first.
"""
