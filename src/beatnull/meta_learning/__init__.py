"""Forecast a classifier's error from the characteristics of a data set."""
