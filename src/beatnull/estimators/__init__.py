"""Forests, penalised regressions and support vector machines for wide data."""
