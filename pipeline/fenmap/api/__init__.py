"""The commands that read scenes, as functions. They import xarray only when given or asked for an array."""
