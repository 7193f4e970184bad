"""Detect the scale of expression values, and transform them to log2."""

from typing import Literal

import numpy as np
import pandas as pd

from beatnull.config import Scale
from beatnull.errors import InputError, format_name_list

Transform = Literal["none", "log2", "log2_plus_1", "log2_cpm", "log2_detected", "ct"]

DESCRIPTIONS: dict[Transform, str] = {
    "none": "Expression was taken to be on a log scale and left as it is.",
    "log2": "Expression was taken to be linear and became log2(x).",
    "log2_plus_1": "Expression was taken to be linear and became log2(x + 1), negative x as 0.",
    "log2_cpm": "Expression was taken to be counts, or other values that follow each sample's "
    "depth, and became log2(counts per million + 1).",
    "log2_detected": "Expression was taken to be intensities and became log2(x). Zeros mean not "
    "detected, and are missing values.",
    "ct": "Expression was taken to be Ct values and became 40 - Ct, so that higher means more.",
}

MAX_LOG_VALUE = 45  # log2 intensities of proteins reach 40
_MAX_TYPICAL_LOG_VALUE = 25
_MIN_DEPTH_SD = 0.25  # the standard deviation of log2 library sizes
_MIN_GENES = 20
_MAX_MIXED_FEATURES = 500
_MIN_DETECTED_INTENSITY = 50  # counts take the values just above 0, and intensities do not
MAX_CYCLES = 40


def detect_scale(values: np.ndarray) -> Scale:
    """Infer what ``values`` are, which have samples in rows."""
    known = _subsample_values(values)
    if known.size == 0:
        return "log"
    if np.isin(known, (0, 1)).all() and np.nanmax(values) == 1:
        return "binary"
    if _has_mixed_columns(values):
        return "mixed"
    if known.min() > 5 and known.max() == MAX_CYCLES and np.sum(known == MAX_CYCLES) > 2:
        return "ct"
    is_large = np.quantile(known, 0.99) > MAX_LOG_VALUE
    has_long_tail = (
        known.min() >= 0 and known.max() > _MAX_TYPICAL_LOG_VALUE and pd.Series(known).skew() > 1.5
    )
    if not (is_large or has_long_tail):
        return "log"
    lowest = known[known > 0].min()
    if known.min() == 0 and lowest > _MIN_DETECTED_INTENSITY:
        return "intensity"
    # Integer intensities are recognised by negative values, by a floor that many sit on, or by
    # their size. Estimated counts are fractional where reads map to several genes.
    has_floor = known.min() > 1 and np.sum(known == lowest) > max(0.002 * known.size, 5)
    if known.min() < 0 or has_floor or lowest > 100 * _MIN_DETECTED_INTENSITY:
        return "linear"
    # Rounding to a few digits makes large values integers too.
    is_whole, is_small = known == np.round(known), (known > 0) & (known < 100)
    are_counts = is_whole.mean() > 0.6 or is_whole[is_small].sum() > is_small.sum() / 4
    return "counts" if are_counts or _has_unequal_depths(values) else "linear"


def _has_mixed_columns(values: np.ndarray) -> bool:
    """Return whether flags or signed scores stand beside features of another type."""
    if len(values) < 10 or values.shape[1] > _MAX_MIXED_FEATURES:
        return False
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    is_integer = ~(values % 1 > 0).any(axis=0)
    flag_fraction = np.mean(is_integer & (low == 0) & (high == 1))
    is_score = (low < 0) & (np.maximum(-low, high) < _MAX_TYPICAL_LOG_VALUE) & ~is_integer
    has_flags = flag_fraction > 0.5 or (flag_fraction > 0.1 and not is_integer.all())
    return bool(has_flags or (is_score.mean() > 0.25 and np.any(high > MAX_LOG_VALUE)))


def check_common_scale(source: str, expression: pd.DataFrame) -> None:
    """Raise if some samples are on another scale than the rest, for example not logged."""
    if min(len(expression) * 4, expression.shape[1]) < _MIN_GENES:
        return
    values = expression.to_numpy()[:, :: 1 + expression.shape[1] // 2000]
    rows = [row[np.isfinite(row)] for row in values]
    kept = np.flatnonzero([len(row) >= _MIN_GENES / 2 for row in rows])
    if not kept.size:
        return
    low, middle, high = np.transpose([np.quantile(rows[row], [0.05, 0.5, 0.95]) for row in kept])
    spread = high - low
    if np.median(high) <= MAX_LOG_VALUE:
        offset = np.abs(middle - np.median(middle))
        is_odd = (high > MAX_LOG_VALUE) & (spread > 10 * np.median(spread))
        ends = np.minimum(np.abs(low - np.median(low)), np.abs(high - np.median(high)))
        is_moved = (offset > np.median(spread) / 3) & (ends > np.median(spread) / 6)
        is_odd |= is_moved & (offset > 15 * np.median(offset))
    else:
        is_small = (high < _MAX_TYPICAL_LOG_VALUE) & (spread < np.median(spread) / 10)
        is_odd = is_small & [pd.Series(rows[row]).skew() < 1.5 for row in kept]
    if is_odd.any() and not is_odd.all():
        first = is_odd.argmax()
        raise InputError(
            f"{source}, sample {format_name_list(expression.index[kept[is_odd]], 10)}: the values "
            f"are on another scale. Most lie from {low[first]:.3g} to {high[first]:.3g}, and those "
            f"of the other samples from {np.median(low[~is_odd]):.3g} to "
            f"{np.median(high[~is_odd]):.3g}. "
            "Process all samples alike or remove it; --scale keeps it as it is."
        )


def _has_unequal_depths(values: np.ndarray) -> bool:
    """Return whether library sizes vary more than by chance, as in unnormalised counts."""
    expressed = np.flatnonzero(np.fmin.reduce(values) > 0)
    if len(expressed) < _MIN_GENES:
        return False
    # Chosen by their level, so that the order of the genes does not matter.
    by_level = expressed[np.argsort(np.fmin.reduce(values)[expressed], kind="stable")]
    ratios = np.log2(values[:, by_level[-1000:]])
    ratios = np.nan_to_num(ratios - np.nanmean(ratios, axis=0))
    depths = np.median(ratios, axis=1)
    by_chance = 1.25 * (ratios - depths[:, np.newaxis]).std() / np.sqrt(ratios.shape[1])
    return bool(depths.std() > max(_MIN_DEPTH_SD, 3 * by_chance))


def choose_transform(values: np.ndarray, scale: Scale | None = None) -> Transform:
    """Return the transform for ``scale``, which is detected if it is None."""
    scale = scale or detect_scale(values)
    if scale == "linear":
        return "log2" if np.nanmin(values) > 0 else "log2_plus_1"
    transforms: dict[Scale, Transform] = {
        "counts": "log2_cpm",
        "intensity": "log2_detected",
        "ct": "ct",
    }
    return transforms.get(scale, "none")


def apply_transform(values: np.ndarray, transform: Transform) -> np.ndarray:
    """Return log2 values, with samples in rows."""
    if transform == "none":
        return values
    if transform == "ct":
        return np.maximum(MAX_CYCLES - values, 0)
    if transform in ("log2", "log2_detected"):
        return np.log2(np.where(values > 0, values, np.nan))
    positive = np.maximum(values, 0)
    if transform == "log2_cpm":
        positive *= 1e6 / np.maximum(np.nansum(positive, axis=1, keepdims=True), 1)
    positive += 1
    return np.log2(positive, out=positive)


def _subsample_values(values: np.ndarray) -> np.ndarray:
    """Return about a million order statistics, independent of the order of the genes."""
    step = max(1, values.size // 1_000_000)
    return np.concatenate(
        [np.sort(row[np.isfinite(row)])[step // 2 :: step].copy() for row in values]
    )
