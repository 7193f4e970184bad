"""Repeat the modeling on permuted outcomes, and give the verdicts."""
