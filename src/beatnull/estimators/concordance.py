"""Concordance indices and the Brier score of survival predictions."""

import numpy as np

from beatnull.estimators.risk_sets import RiskSets

_MAX_PAIRS_PER_CHUNK = 1_000_000


def count_concordant_pairs(
    risk_sets: RiskSets, risks: np.ndarray, weights: np.ndarray | float = 1.0
) -> np.ndarray:
    """Return each sample's half of the concordant pairs, and of the comparable pairs, it is in.

    A pair is weighted by ``weights`` of its earlier sample. Tied risks count half.
    """
    times, is_event, risks = risk_sets.times, risk_sets.events > 0, risks.round(10)
    weights, counts = is_event * weights, np.zeros((2, len(times)))
    for rows in np.array_split(np.arange(len(times)), 1 + len(times) ** 2 // _MAX_PAIRS_PER_CHUNK):
        row_times = times[rows, np.newaxis]
        is_earlier = (row_times < times) | ((row_times == times) & ~is_event)
        comparable = is_earlier * weights[rows, np.newaxis]
        concordant = comparable * (np.sign(risks[rows, np.newaxis] - risks) + 1) / 2
        for sums, terms in zip(counts, (concordant, comparable), strict=True):
            sums += terms.sum(axis=0) / 2
            sums[rows] += terms.sum(axis=1) / 2
    return counts


def compute_harrell_c(
    risk_sets: RiskSets, risks: np.ndarray, weights: np.ndarray | float = 1.0
) -> float:
    """Return the share of comparable pairs in which the earlier event has the higher risk."""
    concordant, comparable = count_concordant_pairs(risk_sets, risks, weights).sum(axis=1)
    return float(concordant / comparable) if comparable else 0.5


def compute_uno_c(risk_sets: RiskSets, risks: np.ndarray) -> float:
    """Return C with inverse probability of censoring weights (Uno 2011)."""
    return compute_harrell_c(risk_sets, risks, _invert_censoring(risk_sets, risk_sets.times) ** 2)


def compute_integrated_brier(risk_sets: RiskSets, survival: np.ndarray, times: np.ndarray) -> float:
    """Average the squared error of ``survival``, by sample and time, over ``times`` (Graf 1999)."""
    has_ended = risk_sets.times[:, np.newaxis] <= times
    event_weights = risk_sets.events * _invert_censoring(risk_sets, risk_sets.times)
    errors = np.where(
        has_ended,
        event_weights[:, np.newaxis] * survival**2,
        _invert_censoring(risk_sets, times) * (1 - survival) ** 2,
    ).mean(axis=0)
    return float(np.trapezoid(errors, times) / np.ptp(times)) if np.ptp(times) else float(errors[0])


def _invert_censoring(risk_sets: RiskSets, times: np.ndarray) -> np.ndarray:
    probabilities = risk_sets.estimate_censoring_survival(times)
    return 1 / np.where(probabilities > 0, probabilities, np.inf)
