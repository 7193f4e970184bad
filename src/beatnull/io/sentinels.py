"""Numbers such as -999 that stand for a missing value."""

import numpy as np

SENTINELS = np.array(
    [sign * (10**digits - 1) for digits in range(2, 8) for sign in (-1, 1)] + [-666]
)
MIN_SENTINEL_RATIO = 3
"""A number is such a code only if it is this many times as large as every real value."""


def find_sentinels(values: np.ndarray) -> np.ndarray:
    """Return the missing-value codes that occur as extremes of ``values``.

    Examples
    --------
    >>> find_sentinels(np.array([[5.1, -999], [7.5, 6]])), find_sentinels(np.array([[80, 99.0]]))
    (array([-999]), array([], dtype=int64))
    """
    extremes = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    codes = SENTINELS[np.isin(SENTINELS, extremes)]
    if not codes.size:
        return codes
    real = values[np.isfinite(values) & ~np.isin(values, codes)]
    # Among intensities or counts, which are never negative, a negative code needs no distance.
    reach = np.where(codes < 0, -real.min(initial=0), real.max(initial=0))
    return codes[np.abs(codes) > MIN_SENTINEL_RATIO * reach]
