"""Forecast what a larger study would find."""
