"""Serial numba functions over plain arrays: prediction by family of model, filters and counts."""
