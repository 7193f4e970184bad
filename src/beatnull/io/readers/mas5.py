"""Affymetrix's MAS5 summary of a chip, as R's affy computes it."""

import numpy as np

from beatnull.io.readers.cdf import ChipLayout

_ZONES_PER_SIDE = 4
_SMOOTHING = 100
_CONTRAST_TAU, _SCALE_TAU = 0.03, 10


def compute_mas5(
    intensities: np.ndarray, layout: ChipLayout, *, target: float | None = 100
) -> np.ndarray:
    """Return each probe set's signal on the linear scale.

    ``target`` is the 2%-trimmed mean to scale to: 100 in Bayer 2013, None for no scaling.
    """
    from scipy.stats import trim_mean  # slow to import

    corrected = correct_background(intensities, layout)
    sizes = np.bincount(layout.probe_set)
    signal = np.empty(len(sizes))
    for size in np.unique(sizes):
        pairs = sizes[layout.probe_set] == size
        match = corrected[layout.match_cell[pairs]].reshape(-1, size)
        mismatch = corrected[layout.mismatch_cell[pairs]].reshape(-1, size)
        signal[sizes == size] = _summarise_probe_pairs(match, mismatch)
    return signal if target is None else signal * target / trim_mean(signal, 0.02)


def correct_background(intensities: np.ndarray, layout: ChipLayout) -> np.ndarray:
    """Subtract a background that varies smoothly between 16 zones of the chip."""
    cells = np.concatenate([np.unique(layout.match_cell), np.unique(layout.mismatch_cell)])
    y, x = np.divmod(cells, layout.n_columns)
    values = intensities[cells]
    zone_x = ((x + 1) * _ZONES_PER_SIDE - 1) // layout.n_columns
    zone_y = ((y + 1) * _ZONES_PER_SIDE - 1) // layout.n_rows
    total, background, noise = np.zeros((3, len(cells)))
    for column, row in np.ndindex(_ZONES_PER_SIDE, _ZONES_PER_SIDE):
        inside = np.sort(values[(zone_x == column) & (zone_y == row)])
        if len(inside) < 2:
            continue
        darkest = inside[: max(2, int(0.02 * len(inside)))]
        centre_x = (column + 0.5) * layout.n_columns / _ZONES_PER_SIDE - 0.5
        centre_y = (row + 0.5) * layout.n_rows / _ZONES_PER_SIDE - 0.5
        weight = 1 / ((x - centre_x) ** 2 + (y - centre_y) ** 2 + _SMOOTHING)
        total += weight
        background += weight * darkest.mean()
        noise += weight * darkest.std(ddof=1)
    corrected = intensities.copy()
    floor = np.maximum(noise / total / 2, 2**-20)
    corrected[cells] = np.maximum(values - background / total, floor)
    return corrected


def _summarise_probe_pairs(match: np.ndarray, mismatch: np.ndarray) -> np.ndarray:
    contrast = _compute_biweight(np.log2(match / mismatch))[:, np.newaxis]
    shortfall = np.maximum(_CONTRAST_TAU - contrast, 0)
    contrast = np.where(shortfall > 0, _CONTRAST_TAU / (1 + shortfall / _SCALE_TAU), contrast)
    ideal = np.where(mismatch < match, mismatch, match / 2**contrast)
    return np.asarray(2 ** _compute_biweight(np.log2(np.maximum(match - ideal, 2**-20))))


def _compute_biweight(values: np.ndarray) -> np.ndarray:
    offsets = values - np.median(values, axis=1, keepdims=True)
    spread = 5 * np.median(np.abs(offsets), axis=1, keepdims=True) + 1e-4
    weights = np.square(np.maximum(1 - np.square(offsets / spread), 0))
    return np.asarray((weights * values).sum(axis=1) / weights.sum(axis=1))
