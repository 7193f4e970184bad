"""Descriptive statistics, as R's psych::describe defines them."""

import warnings

import numpy as np
import scipy  # imports scipy.stats, which is slow, on first use

PERCENTILES = (90, 92, 94, 96, 98)


def compute_summaries(values: np.ndarray) -> dict[str, float]:
    """Return descriptive statistics. The skew and kurtosis of constant ``values`` are NaN."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # if constant
        size, (lowest, highest), mean, variance, skew, kurtosis = scipy.stats.describe(values)
    sd = np.sqrt(variance) if highest > lowest else 0.0
    variance_ratio = (size - 1) / size  # psych standardises the moments by the unbiased variance
    return {
        "mean": mean,
        "sd": sd,
        "median": np.median(values),
        "trimmed": scipy.stats.trim_mean(values, 0.1),
        "mad": 1.4826 * scipy.stats.median_abs_deviation(values),  # R's rounded constant
        "min": lowest,
        "max": highest,
        "range": highest - lowest,
        "skew": skew * variance_ratio**1.5 if sd else np.nan,
        "kurtosis": (kurtosis + 3) * variance_ratio**2 - 3 if sd else np.nan,
        "se": sd / np.sqrt(size),
        **{f"{percent}pc": np.percentile(values, percent) for percent in PERCENTILES},
    }
