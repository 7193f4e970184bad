"""The metrics of out-of-fold predictions. Each name has one definition."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, Outcome, SurvivalOutcome
from beatnull.estimators.concordance import compute_uno_c, count_concordant_pairs

LOWER_IS_BETTER = {"rmse"}
_Z_95 = 1.96


class Estimate(NamedTuple):
    """A value with its 95% confidence interval."""

    value: float
    low: float
    high: float

    @property
    def standard_error(self) -> float:
        """The standard error that the width of a normal interval implies."""
        return (self.high - self.low) / 2 / _Z_95


class MetricContributions(NamedTuple):
    """Each sample's part in a metric, which is ``numerator.sum() / denominator.sum()``."""

    numerator: np.ndarray
    denominator: np.ndarray


class Metric(NamedTuple):
    """A ratio of sums over samples or, if ``is_pairwise``, over pairs of samples.

    ``decompose`` takes an outcome and predictions of shape (n_samples, n_targets).
    """

    label: str
    chance_level: float
    is_pairwise: bool
    decompose: Callable[[Any, np.ndarray, np.ndarray], np.ndarray]

    def compute_contributions(
        self, outcome: Outcome, predicted: np.ndarray, folds: np.ndarray | None = None
    ) -> MetricContributions:
        """Return the contributions. Pairs are formed within ``folds``, if any fold holds one.

        The models of two folds have different intercepts, so pairs across folds blur the metric.
        """
        terms = np.zeros((2, len(outcome)))
        for fold in np.unique(folds) if folds is not None and self.is_pairwise else ():
            terms[:, folds == fold] = self.decompose(outcome, predicted, folds == fold)
        if not terms[1].any():
            terms = self.decompose(outcome, predicted, np.ones(len(outcome), bool))
        return MetricContributions(*terms)

    def estimate(self, terms: MetricContributions, groups: np.ndarray | None) -> Estimate:
        """Return the ratio, with an interval for fixed predictions from each group's influence."""
        total = max(terms.denominator.sum(), 1e-300)
        value = float(terms.numerator.sum() / total)
        influence = (1 + self.is_pairwise) * (terms.numerator - value * terms.denominator) / total
        influence = influence if groups is None else np.bincount(groups, influence)
        variance = np.square(influence).sum() * len(influence) / max(len(influence) - 1, 1)
        margin = _Z_95 * float(np.sqrt(variance))
        return Estimate(value, value - margin, value + margin)

    def score(
        self, outcome: Outcome, predicted: np.ndarray, folds: np.ndarray | None = None
    ) -> float:
        """Return the value of the metric."""
        numerator, denominator = np.sum(
            self.compute_contributions(outcome, predicted, folds), axis=1
        )
        return float(numerator / denominator) if denominator else self.chance_level


def _decompose_r2(
    outcome: ContinuousOutcome, predicted: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    total = np.square(outcome.values - outcome.values.mean())
    return np.array([total - np.square(outcome.values - predicted[:, 0]), total])[:, mask]


def _decompose_auc(
    outcome: CategoricalOutcome, predicted: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    """Compare each class with all others by its own probability (Hand and Till 2001)."""
    codes = outcome.values.astype(int)
    weights = (1 / np.bincount(codes)[codes])[mask]  # so that every two classes count alike
    codes, scores = codes[mask], predicted[mask].round(10)
    terms = np.zeros((2, len(codes)))
    for code in np.unique(codes):
        for side, sign in ((codes == code, 1), (codes != code, -1)):
            order = np.argsort(rivals := sign * scores[~side, code])
            cumulative = np.append(0, np.cumsum(weights[~side][order]))
            below, up_to = (
                cumulative[np.searchsorted(rivals[order], sign * scores[side, code], tie_side)]
                for tie_side in ("left", "right")
            )
            terms[0, side] += (below + up_to) / 2
            terms[1, side] += cumulative[-1]
    return terms * weights / 2


def _decompose_c_index(
    outcome: SurvivalOutcome, predicted: np.ndarray, mask: np.ndarray
) -> np.ndarray:
    return count_concordant_pairs(outcome[mask].risk_sets, predicted[mask, 0])


METRICS = {
    "r2": Metric("R²", 0.0, False, _decompose_r2),
    "auc": Metric("AUC", 0.5, True, _decompose_auc),
    "c_index": Metric("C-index", 0.5, True, _decompose_c_index),
}
"""The metrics of a verdict, by the names in `Outcome.metric`."""
METRIC_NAMES = {name: metric.label for name, metric in METRICS.items()}


def compute_scores(outcome: Outcome, predicted: np.ndarray) -> dict[str, float]:
    """Return every metric that applies to one estimator's pooled predictions."""
    return _SCORERS[outcome.type_name](outcome, predicted)


def _score_continuous(outcome: ContinuousOutcome, predicted: np.ndarray) -> dict[str, float]:
    rmse = float(np.sqrt(np.mean((outcome.values - predicted) ** 2)))
    return {"rmse": rmse, "r2": METRICS["r2"].score(outcome, predicted[:, np.newaxis])}


def _score_categorical(outcome: CategoricalOutcome, predicted: np.ndarray) -> dict[str, float]:
    """Score the second of two classes, or the mean over more classes."""
    is_binary, scores = len(outcome.classes) == 2, {}
    if predicted.ndim == 2:
        scores["auc" if is_binary else "hand_till_auc"] = METRICS["auc"].score(outcome, predicted)
        predicted = predicted.argmax(axis=1)
    confusion = outcome.targets.T @ outcome.encode_predictions(predicted)
    hits, n_true, n_called = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    reported = slice(int(is_binary), None)
    return scores | {
        "accuracy": float(hits.sum() / len(outcome)),
        "precision": float(np.mean((hits / np.maximum(n_called, 1))[reported])),
        "recall": float(np.mean((hits / n_true)[reported])),
        "f1": float(np.mean((2 * hits / (n_true + n_called))[reported])),
    }


def _score_survival(outcome: SurvivalOutcome, predicted: np.ndarray) -> dict[str, float]:
    c_index = METRICS["c_index"].score(outcome, predicted[:, np.newaxis])
    return {"c_index": c_index, "uno_c": compute_uno_c(outcome.risk_sets, predicted)}


_SCORERS: dict[str, Callable[[Any, np.ndarray], dict[str, float]]] = {
    "continuous": _score_continuous,
    "categorical": _score_categorical,
    "survival": _score_survival,
}
