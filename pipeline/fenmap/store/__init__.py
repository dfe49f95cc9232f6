"""Zarr stores that know what made them and how much of them is done."""
