"""How fast a signal is learnt, and how soon it is detected, given the genes' correlations.

A scenario says what share of an outcome the genes could explain with endless samples, and how that
share is spread over their principal axes. Ridge regression then learns it at a known rate
(Sollich 1999). In a few scenarios the signal lies in a few genes, and is learnt much sooner.
"""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import chdtri, chndtr, gammaincc, gammainccinv, ndtr, ndtri

from beatnull.estimators.ridge import Spectrum
from beatnull.inference.significance import ALPHA

_SHARES = np.linspace(0.025, 0.975, 39)
_POWERS = (1.0, 1.5, 2.0)  # an axis carries signal in proportion to this power of its variance
_HALF_LEARNT_AT = (5.0, 15.0, 40.0)  # samples, for a signal in a few genes
_Z_AMONG_ALL_GENES = 4.4  # that the best gene needs
_MIN_SAMPLES_PER_GENE = 3
_N_ITERATIONS = 20
_MIN_LOG = -1e6


class Scenarios(NamedTuple):
    """Arrays by scenario. The first has no signal; ``power`` is 0 for a few genes."""

    share: np.ndarray
    power: np.ndarray
    half_learnt_at: np.ndarray


SCENARIOS = Scenarios(
    *np.transpose(
        [
            (0, 1, 1),
            *((share, power, 1) for power in _POWERS for share in _SHARES),
            *((share, 0, size) for size in _HALF_LEARNT_AT for share in _SHARES),
        ]
    )
)
IS_SPREAD = SCENARIOS.power > 0
FAMILIES = np.arange(1, len(SCENARIOS.share)).reshape(-1, len(_SHARES))
"""The indices of the scenarios with a signal. Those of a row differ only in their rising share."""


class Axes(NamedTuple):
    """The variances of the genes' axes in the population, pooled in runs of ``counts``."""

    variances: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_spectrum(cls, spectrum: Spectrum) -> Axes:
        """Fit a power law, of which a pilot shows only the first few values."""
        ranks, count = (
            np.arange(1, spectrum.residuals.shape[1] + 1.0),
            spectrum.degrees_of_freedom,
        )
        # A pilot's own sum of squared eigenvalues is too large by about 1 / n.
        concentration = np.square(spectrum.values / count).sum() - 1 / count

        def compute_law(exponent: float) -> np.ndarray:
            return ranks**-exponent / np.sum(ranks**-exponent)

        def compute_excess(exponent: float) -> float:
            return np.square(compute_law(exponent)).sum() - concentration

        exponent = (
            0
            if compute_excess(0) >= 0
            else 6
            if compute_excess(6) <= 0
            else scipy.optimize.brentq(compute_excess, 0, 6, xtol=1e-4)
        )
        starts = np.unique(np.geomspace(1, len(ranks), 50).astype(int)) - 1
        counts = np.diff([*starts, len(ranks)])
        return cls(np.add.reduceat(compute_law(exponent), starts) / counts, counts)

    def predict_r2(self, n_training: float, scenarios: Scenarios = SCENARIOS) -> np.ndarray:
        """Return each scenario's R² on new samples."""
        share, signal = scenarios.share, self._allocate_signal(scenarios)
        error = np.ones(len(share))
        for _ in range(_N_ITERATIONS):
            unlearnt = signal / (1 + n_training * signal / error[:, np.newaxis])
            error = 1 - share + unlearnt @ self.counts
        # Least squares on all genes is never slower than that.
        half_learnt_at = np.minimum(scenarios.half_learnt_at, self.counts.sum())
        delay = half_learnt_at * (1 - share) / np.maximum(share, 1e-9)
        in_few_genes = share * n_training / (n_training + delay)
        return np.where(scenarios.power > 0, np.maximum(1 - error, 0), in_few_genes)

    def compute_power(self, n_samples: float, scenarios: Scenarios = SCENARIOS) -> np.ndarray:
        """Return each scenario's chance of p <= 0.05, by the best of four tests."""
        n_samples = max(n_samples - 3, 1)  # as for Fisher's z: means and spreads are estimated too
        weights = self.variances / (1 + 0.5 * n_samples * self.variances)

        def match_gamma(scales: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            mean = (weights * scales) @ self.counts
            variance = 2 * np.square(weights * scales) @ self.counts
            return mean**2 / variance, variance / mean

        null_shape, null_scale = match_gamma(np.ones(len(weights)))
        shape, scale = match_gamma(1 + n_samples * self._allocate_signal(scenarios))
        by_axes = gammaincc(shape, gammainccinv(null_shape, ALPHA) * null_scale / scale)
        dilution = _HALF_LEARNT_AT[0] / np.maximum(scenarios.half_learnt_at, _HALF_LEARNT_AT[0])
        best_gene = np.arctanh(np.sqrt(scenarios.share * dilution))
        by_best_gene = ndtr(best_gene * np.sqrt(n_samples) - _Z_AMONG_ALL_GENES)
        # Whatever the signal, a model of half of the samples can be tested on the rest.
        learnt = np.arctanh(np.sqrt(self.predict_r2(n_samples / 2, scenarios)))
        by_model = ndtr(learnt * np.sqrt(n_samples / 2) + ndtri(ALPHA))
        n_genes = self.counts.sum()
        noncentrality = max(n_samples - n_genes, 0) * scenarios.share
        by_least_squares = 1 - chndtr(chdtri(n_genes, ALPHA), n_genes, noncentrality)
        by_best_gene = np.where(scenarios.power > 0, 0, by_best_gene)
        return np.max([by_axes, by_model, by_best_gene, by_least_squares], axis=0)

    def _allocate_signal(self, scenarios: Scenarios) -> np.ndarray:
        shapes = self.variances ** np.maximum(scenarios.power, 1)[:, np.newaxis]
        return shapes * (scenarios.share / (shapes @ self.counts))[:, np.newaxis]


def is_short_list(spectrum: Spectrum) -> bool:
    """Return whether the pilot has enough samples per gene to fit least squares."""
    return 0 < len(spectrum.values) <= spectrum.degrees_of_freedom / _MIN_SAMPLES_PER_GENE


def compute_log_likelihoods(spectrum: Spectrum, residuals: np.ndarray) -> np.ndarray:
    """Return the log-likelihood of each scenario that is spread over the genes.

    The restricted likelihood is about the variance from which the genes' effects were drawn. A
    short list draws too few to fix that variance, but its F statistic fixes the share that they
    explain.
    """
    rows = (residuals / np.linalg.norm(residuals, axis=0)).T
    if is_short_list(spectrum):
        n_axes, count, share = len(spectrum.values), spectrum.degrees_of_freedom, SCENARIOS.share
        r2 = np.square(rows @ spectrum.vectors).sum(axis=1, keepdims=True).clip(1e-9, _SHARES[-1])
        statistics = r2 / (1 - r2) * (count - n_axes) / n_axes
        noncentralities = count * share / (1 - share)
        by_column = scipy.stats.ncf.logpdf(statistics, n_axes, count - n_axes, noncentralities)
    else:
        by_column = spectrum.compute_log_likelihoods(
            rows, SCENARIOS.share, np.maximum(SCENARIOS.power, 1)
        )
    return np.where(IS_SPREAD, np.fmax(by_column.sum(axis=0), _MIN_LOG / 2), _MIN_LOG)
