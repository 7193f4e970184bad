"""Evaluate saved models on a second cohort."""
