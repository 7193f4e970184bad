"""Fit the models for new samples, and test how they transfer."""
