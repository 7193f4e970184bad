"""How well a cut-off on a predicted risk finds the cases, and the net benefit of acting on it."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import expit, logit

MEASURES = "sensitivity", "specificity", "ppv", "npv"
DECISION_THRESHOLDS = np.arange(1, 100) / 100
_Z_95 = 1.959964


class Cases(NamedTuple):
    """Whether each sample has the condition.

    For survival, that is the event by ``horizon``, and ``times`` are those of follow-up.
    """

    events: np.ndarray
    times: np.ndarray | None = None
    horizon: float = np.nan

    @property
    def is_case(self) -> np.ndarray:
        """Whether each sample is known to be a case."""
        return self.events if self.times is None else self.events & (self.times <= self.horizon)

    @property
    def is_control(self) -> np.ndarray:
        """Whether each sample is known not to be a case."""
        return ~self.events if self.times is None else ~self.is_case & (self.times >= self.horizon)

    def count_cases(self, mask: np.ndarray) -> float:
        """Return the number of cases in ``mask``; for survival, its Kaplan-Meier estimate."""
        if self.times is None or not mask.any():
            return float(self.events[mask].sum())
        data = scipy.stats.CensoredData.right_censored(self.times[mask], ~self.events[mask])
        return float(mask.sum() * scipy.stats.ecdf(data).cdf.evaluate(self.horizon))


def measure_accuracy(
    cases: Cases, is_called: np.ndarray, n_independent: int, prevalence: float | None = None
) -> dict[str, float]:
    """Return each of `MEASURES` with its 95% interval, as ``NAME_low`` and ``NAME_high``.

    The intervals are Wilson's, for the share of ``n_independent`` samples whose state is known.
    With a ``prevalence``, the predictive values are those of such a population (Mercaldo 2007).
    """
    true_positives, false_negatives = map(cases.count_cases, (is_called, ~is_called))
    false_positives = is_called.sum() - true_positives
    true_negatives = (~is_called).sum() - false_negatives
    hits = np.array([true_positives, true_negatives] * 2)
    misses = np.array([false_negatives, false_positives, false_positives, false_negatives])
    information = n_independent * (cases.is_case | cases.is_control).mean() / len(is_called)
    totals = np.where(hits + misses > 0, hits + misses, np.nan)
    values, counts = hits / totals, totals * information
    margins = _Z_95 * np.sqrt(values * (1 - values) * counts + _Z_95**2 / 4)
    low, high = (values * counts + _Z_95**2 / 2 + [-margins, margins]) / (counts + _Z_95**2)
    if prevalence is not None:
        rates = (hits[:2] + 0.5) / (totals[:2] + 1)  # finite where a cell is empty
        shares = np.array([prevalence, 1 - prevalence])
        correct, wrong = values[:2] * shares, ((1 - values[:2]) * shares)[::-1]
        values[2:] = correct / np.where(correct + wrong > 0, correct + wrong, np.nan)
        centres = np.log(rates / (1 - rates[::-1])) + logit(shares)
        variances = (1 - rates) / rates / counts[:2] + (rates / (1 - rates) / counts[:2])[::-1]
        low[2:] = np.minimum(expit(centres - _Z_95 * np.sqrt(variances)), values[2:])
        high[2:] = np.maximum(expit(centres + _Z_95 * np.sqrt(variances)), values[2:])
    return {
        f"{name}{suffix}": float(column[index])
        for index, name in enumerate(MEASURES)
        for suffix, column in (("", values), ("_low", low), ("_high", high))
    }


def compute_net_benefits(
    cases: Cases, risks: np.ndarray, prevalence: float | None = None
) -> np.ndarray:
    """Return the net benefit of treating from each of `DECISION_THRESHOLDS` on (Vickers 2006)."""
    masks = risks >= DECISION_THRESHOLDS[:, np.newaxis]
    _, firsts, inverse, _ = np.unique_all(masks.sum(axis=1))
    true_rates = np.array(list(map(cases.count_cases, masks[firsts])))[inverse] / len(risks)
    false_rates = masks.mean(axis=1) - true_rates
    if prevalence is not None:
        observed = np.clip(
            cases.count_cases(np.ones(len(risks), bool)) / len(risks), 1e-9, 1 - 1e-9
        )
        true_rates *= prevalence / observed
        false_rates *= (1 - prevalence) / (1 - observed)
    return true_rates - false_rates * DECISION_THRESHOLDS / (1 - DECISION_THRESHOLDS)
