"""The numba kernels behind the estimators."""
