"""What more samples would bring: for a stated effect, and over all that a pilot leaves open."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

from beatnull.data.outcomes import Outcome
from beatnull.evaluation.metrics import METRICS
from beatnull.planning.learning import FAMILIES, IS_SPREAD, SCENARIOS, Axes, Scenarios

MAX_STUDY_SIZE = 100_000
_TRAINING_SHARE = 0.9  # of a cross-validation
_QUANTILES = (0.5, 0.1, 0.9)
_NO_SIGNAL = 0.5  # its chance before any data
_PRIOR_WEIGHT_IN_DRUGS = 10  # the weight of the above beside a library
_OUTLIER_Z = 2.0  # standard errors above the scenarios
_MIN_OUTLIER_Z = 2.7  # standard errors above chance
_NORMAL_QUANTILES = ndtri((np.arange(21) + 0.5) / 21)
_R2_GRID = np.linspace(0, 0.999, 1000)


class MetricSettings(NamedTuple):
    """Constants that benchmarks/planning_accuracy.py calibrates.

    Attributes
    ----------
    share_prior : tuple
        The beta distribution of the explainable share. Assay noise keeps it from 1, and the time
        of an event is mostly random even at a known hazard.
    efficiency : float
        What a sample is worth to the permutation test, in samples of the formulas' normal model.
    added_efficiency : float
        The same for the test beyond covariates.
    variance_factor : float
        The variance of the cross-validated metric, relative to its formula.
    likelihood_weight : float
        Tempers the normal likelihood, which is overconfident for skewed martingale residuals.
    """

    share_prior: tuple[float, float]
    efficiency: float
    added_efficiency: float
    variance_factor: float
    likelihood_weight: float = 1.0


_SETTINGS = {
    "r2": MetricSettings((2, 2), 1.15, 0.8, 0.8),
    "auc": MetricSettings((2, 2), 1.05, 0.5, 1.1),
    "c_index": MetricSettings((2, 3), 0.5, 0.35, 2.6, 0.5),
}


def estimate_library_prior(log_likelihoods: Sequence[np.ndarray], metric: str) -> np.ndarray:
    """Learn from all outcomes of a panel which scenarios are common there.

    They share their samples and so their sampling error, which is why this stops long before it
    converges.
    """
    (a, b), share = _SETTINGS[metric].share_prior, SCENARIOS.share
    density = share ** (a - 1) * (1 - share) ** (b - 1) * IS_SPREAD
    prior = initial = np.where(share > 0, (1 - _NO_SIGNAL) * density / density.sum(), _NO_SIGNAL)
    n_outcomes = len(log_likelihoods)
    for _ in range(5 if n_outcomes > 1 else 0):
        posteriors = softmax(np.log(prior + 1e-300) + np.array(log_likelihoods), axis=1)
        prior = (posteriors.sum(axis=0) + _PRIOR_WEIGHT_IN_DRUGS * initial) / (
            n_outcomes + _PRIOR_WEIGHT_IN_DRUGS
        )
    return prior


def compute_r2_error(r2: np.ndarray, n_samples: float) -> np.ndarray:
    """Return the standard error of an R² that is measured in ``n_samples``."""
    return np.sqrt(6 * r2 * (1 - r2) ** 2 / n_samples + 8 / n_samples**2)


@dataclass(frozen=True)
class Planner:
    """One outcome's outlook under one hypothesis.

    Its values are performances or, given a ``baseline``, gains over that. An effect is the value
    that studies of the pilot's size would measure on average.

    Attributes
    ----------
    measured : float
        The pilot's cross-validated value.
    prior, log_likelihoods : ndarray
        By scenario.
    n_adjusted, untested_share : float
        The degrees of freedom that covariates take: a fixed number, and a share of the samples.
    training_fit : float or None
        For a short gene list, the value of least squares on its own training samples.
    """

    outcome: Outcome
    n_samples: int
    measured: float
    axes: Axes
    prior: np.ndarray
    log_likelihoods: np.ndarray
    baseline: float | None = None
    n_adjusted: float = 0
    untested_share: float = 0
    training_fit: float | None = None

    @cached_property
    def weights(self) -> np.ndarray:
        """Each scenario's chance. A model that far outdoes them has found a few genes."""
        weights, now = softmax(self._log_posteriors), self._pilot_r2
        if self._is_pairwise:
            now, measured = self._convert_r2(now), self.measured
            errors = self._compute_pairwise_errors(now, self.n_samples)
            threshold = now[0] + _MIN_OUTLIER_Z * errors[0]
        else:
            measured, errors = (
                self._invert_value(self.measured),
                compute_r2_error(now, self.n_samples),
            )
            threshold = _MIN_OUTLIER_Z * compute_r2_error(np.array(0.1), self.n_samples)
        expected = weights @ now
        spread = np.sqrt(weights @ (np.square(now - expected) + errors**2))
        if self.training_fit is not None or measured <= max(
            expected + _OUTLIER_Z * spread, threshold
        ):
            return weights
        log_likelihoods = -np.square((measured - now) / errors) / 2 - np.log(errors)
        return softmax(np.where(SCENARIOS.share > 0, log_likelihoods, -np.inf))

    @cached_property
    def signal_probability(self) -> float:
        """The chance of any signal. A library never raises it, since its noise looks like one."""
        factor = max(1, _NO_SIGNAL / (1 - _NO_SIGNAL) * (1 - self.prior[0]) / self.prior[0])
        signal = self.weights[1:].sum()
        return float(signal / (signal + factor * self.weights[0]))

    def estimate_effect(self) -> float:
        """Return the pilot's estimate without its optimism: the posterior mean.

        It is at most the measured value, since pilots with a signal have been lucky on average,
        and NaN if that is no better than guessing.
        """
        r2 = self.signal_probability * self._signal_weights @ self._pilot_r2
        effect, chance_level = self._convert_r2(np.array([r2, 0]))
        return float(min(effect, self.measured)) if self.measured > chance_level else np.nan

    def compute_power(self, sizes: np.ndarray, effect: float) -> np.ndarray:
        """Return, by size, the chance of p <= 0.05 if ``effect`` is true.

        Two more columns have that chance at the ends of the effect's 80% interval.
        """
        r2 = self._invert_value(effect)
        low, high = _compute_quantiles(self._pilot_r2, self._assurance_weights, _QUANTILES[1:])
        shares = [
            np.interp([r2, min(low, r2), max(high, r2)], *self._get_share_curve(indices))
            for indices in FAMILIES
        ]
        first = FAMILIES[:, 0].repeat(3)
        scenarios = Scenarios(np.ravel(shares), *(column[first] for column in SCENARIOS[1:]))
        weights = self._signal_weights[FAMILIES].sum(axis=1)
        return np.array(
            [weights @ self._compute_power(size, scenarios).reshape(-1, 3) for size in sizes]
        ).clip(0, 1)

    def compute_assurance(self, sizes: np.ndarray) -> np.ndarray:
        """Return, by size, the chance of p <= 0.05 over all scenarios, including no signal."""
        return np.array([self._assurance_weights @ self._compute_power(size) for size in sizes])

    def predict_performance(self, sizes: np.ndarray) -> np.ndarray:
        """Return, by size, the forecast value with its 80% interval. The sizes must rise.

        A larger study holds the pilot, so it keeps the pilot's sampling error in proportion.
        """
        residuals, rows = self.measured - self._convert_r2(self._pilot_r2), []
        weights = self.weights.repeat(len(_NORMAL_QUANTILES))
        for size in sizes:
            kept = min(self.n_samples / size, 1)
            values = self._draw_values(self._predict_r2(size), size, np.sqrt(1 - kept))
            values = values + kept * residuals[:, np.newaxis]
            rows.append(_compute_quantiles(values.ravel(), weights))
        table = np.minimum(rows, 1 - (self.baseline or 0))
        medians = np.minimum(table[:, 0], self.compute_ceiling())
        if self.training_fit is not None:
            medians = np.minimum(medians, self.training_fit)
        medians = np.where(
            sizes >= self.n_samples,
            np.maximum(medians, self.measured),
            np.minimum(medians, self.measured),
        )
        table[:, 0] = np.maximum.accumulate(medians)
        return np.column_stack([table[:, 0], table.min(axis=1), table.max(axis=1)])

    def compute_ceiling(self) -> float:
        """Return the value that the pilot rules out with 95%, however many samples follow."""
        share = _compute_quantiles(SCENARIOS.share, self._signal_weights, [0.95])
        return max(float(self._convert_r2(share)[0]), self.measured)

    def find_detection_size(self, share: float) -> tuple[float, float]:
        """Return the value of an explainable ``share``, and the size that has a power of 0.8."""
        first = FAMILIES[IS_SPREAD[FAMILIES[:, 0]], 0]
        scenarios = Scenarios(np.full(len(first), share), *(part[first] for part in SCENARIOS[1:]))
        sizes = np.geomspace(10, MAX_STUDY_SIZE, 41)
        powers = [self._compute_power(size, scenarios).mean() for size in sizes]
        size = np.exp(np.interp(0.8, powers, np.log(sizes)))
        return float(self._convert_r2(np.array(share))), float(size)

    @property
    def _log_posteriors(self) -> np.ndarray:
        weight = _SETTINGS[self.outcome.metric].likelihood_weight
        return np.log(self.prior + 1e-300) + weight * self.log_likelihoods

    @cached_property
    def _signal_weights(self) -> np.ndarray:
        """`weights`, given that there is a signal."""
        if self.weights[0] == 0:
            return self.weights
        return softmax(np.where(SCENARIOS.share > 0, self._log_posteriors, -np.inf))

    @property
    def _assurance_weights(self) -> np.ndarray:
        weights = self.signal_probability * self._signal_weights
        return np.where(SCENARIOS.share > 0, weights, 1 - self.signal_probability)

    @cached_property
    def _pilot_r2(self) -> np.ndarray:
        return self._predict_r2(self.n_samples)

    @cached_property
    def _baseline_r2(self) -> float:
        if self.baseline is None:
            return 0.0
        return float(np.interp(self.baseline, self.outcome.convert_r2(_R2_GRID), _R2_GRID))

    def _convert_r2(self, r2: np.ndarray) -> np.ndarray:
        """Return the value for ``r2``, which is the share of what the baseline leaves."""
        baseline = np.array(self._baseline_r2)
        values = self.outcome.convert_r2(np.minimum(baseline + (1 - baseline) * r2, 0.9999))
        return values if self.baseline is None else values - self.outcome.convert_r2(baseline)

    def _invert_value(self, value: float) -> float:
        return float(np.interp(value, self._convert_r2(_R2_GRID), _R2_GRID))

    def _get_share_curve(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the R² at the pilot's size and the share, from no signal through ``indices``."""
        return np.append(0, self._pilot_r2[indices]), np.append(0, SCENARIOS.share[indices])

    def _draw_values(self, r2: np.ndarray, size: float, factor: float) -> np.ndarray:
        """Return, by scenario, quantiles of the measured value at ``factor`` times its error."""
        if not self._is_pairwise:
            factor *= np.sqrt(_SETTINGS[self.outcome.metric].variance_factor)
            errors = np.outer(factor * compute_r2_error(r2, size), _NORMAL_QUANTILES)
            return self._convert_r2(np.clip(r2[:, np.newaxis] + errors, 0, 0.999))
        values = self._convert_r2(r2)
        errors = np.outer(factor * self._compute_pairwise_errors(values, size), _NORMAL_QUANTILES)
        return values[:, np.newaxis] + errors

    @property
    def _is_pairwise(self) -> bool:
        return self.baseline is None and METRICS[self.outcome.metric].is_pairwise

    def _compute_pairwise_errors(self, values: np.ndarray, size: float) -> np.ndarray:
        """Return the standard errors of a cross-validated Mann-Whitney statistic.

        The targets' variance is the product of the classes' shares, or the share of events.
        """
        information = size * self.outcome.targets.var(axis=0).mean()
        factor = _SETTINGS[self.outcome.metric].variance_factor
        return np.sqrt(factor * np.maximum(values * (1 - values), 1e-4) / (3 * information))

    def _predict_r2(self, n_samples: float) -> np.ndarray:
        return self.axes.predict_r2(_TRAINING_SHARE * n_samples)

    def _compute_power(self, size: float, scenarios: Scenarios = SCENARIOS) -> np.ndarray:
        n_tested = size * (1 - self.untested_share)
        n_effective = max(n_tested - self.n_adjusted, n_tested / 2)
        return self.axes.compute_power(self._efficiency * n_effective, scenarios)

    @cached_property
    def _efficiency(self) -> float:
        """What a sample is worth. Measurements that are tied at a dose limit do not count."""
        settings = _SETTINGS[self.outcome.metric]
        efficiency = settings.efficiency if self.baseline is None else settings.added_efficiency
        if METRICS[self.outcome.metric].is_pairwise:
            return efficiency
        tie_count = np.unique_counts(self.outcome.values).counts.max() - 1
        return efficiency * (1 - tie_count / len(self.outcome))


def _compute_quantiles(
    values: np.ndarray, weights: np.ndarray, levels: Sequence[float] = _QUANTILES
) -> np.ndarray:
    return np.quantile(values, levels, weights=weights, method="inverted_cdf")
