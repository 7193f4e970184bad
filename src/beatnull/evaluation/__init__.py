"""Splitters, cross-validation, metrics and their intervals."""
