"""Scenes, the output grid, and reading the one onto the other."""
