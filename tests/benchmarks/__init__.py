"""Whole-process timings beside their yardsticks: `make bench`, or `make bench CASES="scene mosaic"`."""
