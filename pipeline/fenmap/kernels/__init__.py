"""Prediction kernels, one for each family of models. Pixels are float32, with one feature a row."""
