"""Transformations of features and covariates that use no outcome."""
