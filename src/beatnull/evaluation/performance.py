"""The performance of the features, of the covariates and of both on samples outside training."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beatnull.data.outcomes import Outcome
from beatnull.data.task import Task
from beatnull.estimators.ridge import Spectrum, compute_orthonormal_basis, select_penalty
from beatnull.evaluation.intervals import widen_interval
from beatnull.evaluation.metrics import METRICS, Estimate, MetricContributions

PERFORMANCE_COLUMNS = (
    "performance performance_low performance_high baseline combined gain gain_low gain_high".split()
)
_RIDGE_FOLDS = 5
_MAX_FOLD_SIZE = 200  # the cost of a fold is cubic in its size


class Predictions(NamedTuple):
    """Arrays of shape (n_samples, n_targets) from one cross-validation or one new cohort.

    ``models`` has ``predicted`` for the features alone, and with covariates ``baseline`` for those
    alone and ``combined`` for both. ``folds`` is None for a fixed model on a new cohort.
    """

    models: dict[str, np.ndarray]
    folds: np.ndarray | None = None


def summarize_performance(
    outcome: Outcome, repeats: Sequence[Predictions], groups: np.ndarray | None
) -> dict[str, float]:
    """Return those of `PERFORMANCE_COLUMNS` that the models give, averaged over ``repeats``."""
    metric, row = METRICS[outcome.metric], dict[str, float]()
    terms = {
        name: MetricContributions(
            *np.mean(
                [
                    metric.compute_contributions(outcome, models[name], folds)
                    for models, folds in repeats
                ],
                axis=0,
            )
        )
        for name in repeats[0].models
    }

    def estimate_interval(contributions: MetricContributions, model: str) -> Estimate:
        fixed = metric.estimate(contributions, groups)
        if repeats[0].folds is None:
            return fixed
        n_groups = len(outcome if groups is None else set(groups))
        return widen_interval(metric, fixed, scores[model], n_groups)

    scores = {name: metric.estimate(terms[name], groups).value for name in terms}
    if "predicted" in terms:
        value, low, high = estimate_interval(terms["predicted"], "predicted")
        low = max(low, 0.0) if metric.is_pairwise else low
        row |= {"performance": value, "performance_low": low, "performance_high": min(high, 1.0)}
    if baseline := terms.get("baseline"):
        gain = baseline._replace(numerator=terms["combined"].numerator - baseline.numerator)
        values = scores["baseline"], scores["combined"], *estimate_interval(gain, "combined")
        row |= zip(PERFORMANCE_COLUMNS[3:], values, strict=True)
    return row


def assign_closed_form_folds(task: Task) -> np.ndarray | None:
    """Return folds for a linear smoother, or None to leave out each sample alone.

    Leaving out single samples would turn the ties of an uninformative covariate into discordant
    pairs, so a pairwise metric gets folds.
    """
    if not METRICS[task.outcome.metric].is_pairwise:
        return task.design.groups
    n_folds = max(_RIDGE_FOLDS, task.design.n_groups // _MAX_FOLD_SIZE)
    return task.assign_folds(n_folds, np.random.default_rng(0))


def round_predictions(predicted: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Remove rounding errors that depend on ``targets``, and so must not break ties."""
    scale = np.abs(targets - targets.mean(axis=0)).max()
    return (predicted / scale).round(6) * scale


def cross_validate_ridge(task: Task, spectrum: Spectrum) -> Predictions:
    """Return ridge regression at its best penalty as ``combined``, and its ``baseline``."""
    folds, targets = assign_closed_form_folds(task), task.outcome.targets
    residuals = spectrum.cross_validate(targets, folds)
    predicted = round_predictions(targets - residuals[[select_penalty(residuals), -1]], targets)
    return Predictions({"combined": predicted[0], "baseline": predicted[1]}, folds)


def score_ridge(task: Task, design: np.ndarray, features: np.ndarray | None = None) -> float:
    """Return the cross-validated metric of a linear model of ``design`` and any ``features``."""
    features = np.zeros((len(task), 1)) if features is None else features
    models, folds = cross_validate_ridge(
        task, Spectrum(features, compute_orthonormal_basis(design))
    )
    return METRICS[task.outcome.metric].score(task.outcome, models["combined"], folds)
