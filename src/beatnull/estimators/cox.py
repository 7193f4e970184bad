"""Ridge Cox regression along a path of penalties, with inner cross-validation, as in cv.glmnet.

The coefficients lie in the span of the samples, so the work is done there. All penalties and folds
descend together, which makes each step two matrix products.
"""

from typing import NamedTuple

import numpy as np

from beatnull.estimators.ridge import Spectrum, compute_orthonormal_basis
from beatnull.estimators.risk_sets import RiskSets
from beatnull.estimators.training import TrainingMatrix

_RIDGE_AS_L1_RATIO = 1e-3  # from which glmnet takes the largest penalty
_MAX_STEPS = 2000
_INNER_TOLERANCE = 1e-5  # of the inner folds, which only choose among penalties


class RidgePath(NamedTuple):
    """Models from the largest penalty down. ``coefficients`` is by gene and penalty."""

    penalties: np.ndarray
    coefficients: np.ndarray
    cv_loss: np.ndarray


def compute_penalty_grid(largest: float, training: TrainingMatrix, n_penalties: int) -> np.ndarray:
    """Return glmnet's decreasing geometric sequence of penalties, starting at ``largest``."""
    n_samples, n_genes = training.X.shape
    return largest * np.geomspace(1, 0.01 if n_samples < n_genes else 1e-4, n_penalties)


def fit_ridge_path(
    training: TrainingMatrix,
    risk_sets: RiskSets,
    inner_folds: np.ndarray,
    *,
    n_penalties: int = 100,
    tolerance: float = 1e-9,
) -> RidgePath:
    """Fit a path on all samples and on each inner training set."""
    n_samples = len(training.X)
    to_glmnet = np.sqrt(n_samples / (n_samples - 1))  # whose genes have a mean square of 1
    genes = training.standardised * to_glmnet
    max_gradient = np.abs(risk_sets.compute_martingale_residuals() @ genes).max() / n_samples
    penalties = compute_penalty_grid(
        max(max_gradient, 1e-6) / _RIDGE_AS_L1_RATIO, training, n_penalties
    )

    spectrum = Spectrum(genes, compute_orthonormal_basis(genes[:, :0]))
    lengths = np.sqrt(spectrum.values * np.square(genes).sum() / spectrum.degrees_of_freedom)
    axes = spectrum.vectors * lengths
    full_fit = _run_gradient_descent(
        axes, risk_sets, np.ones((n_samples, n_penalties)), penalties, tolerance
    )
    train_masks = inner_folds[:, np.newaxis] != np.arange(inner_folds.max() + 1)
    train_masks, n_folds = (
        train_masks.repeat(n_penalties, axis=1).astype(float),
        train_masks.shape[1],
    )
    inner_fits = _run_gradient_descent(
        axes,
        risk_sets,
        train_masks,
        np.tile(penalties, n_folds),
        _INNER_TOLERANCE,
        np.tile(full_fit, n_folds),
    )
    losses = compute_held_out_deviance(axes @ inner_fits, risk_sets, train_masks).reshape(
        n_folds, -1
    )
    per_sd = genes.T @ (spectrum.vectors @ (full_fit / lengths[:, np.newaxis])) * to_glmnet
    return RidgePath(
        penalties,
        per_sd * training.scaling.inverse_sd[:, np.newaxis],
        losses.sum(axis=0) / n_samples,
    )


def compute_held_out_deviance(
    predictors: np.ndarray, risk_sets: RiskSets, train_masks: np.ndarray
) -> np.ndarray:
    """Return each column's deviance of all samples minus that in training (Verweij 1993)."""
    risks = np.exp(predictors - predictors.max(axis=0))

    def compute_deviance(weights: np.ndarray) -> np.ndarray:
        at_risk = np.maximum(risk_sets.sum_at_risk(risks * weights), 1e-300)
        return 2 * risk_sets.events @ (weights * np.log(at_risk / risks))

    return compute_deviance(np.ones(predictors.shape)) - compute_deviance(train_masks)


def _run_gradient_descent(
    axes: np.ndarray,
    risk_sets: RiskSets,
    train_masks: np.ndarray,
    penalties: np.ndarray,
    tolerance: float,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """Return coefficients by axis and fit, from gradient steps scaled by each axis's curvature."""
    sample_weights = train_masks / train_masks.sum(axis=0)
    events = sample_weights * risk_sets.events[:, np.newaxis]
    expected = risk_sets.events - risk_sets.compute_martingale_residuals()
    curvatures = (expected @ np.square(axes))[:, np.newaxis] / len(axes) + penalties
    coefficients = np.zeros(curvatures.shape) if start is None else start
    rates, previous = np.ones(len(penalties)), np.full(len(penalties), np.inf)
    active = np.arange(len(penalties))
    for _ in range(_MAX_STEPS):
        predictors = axes @ coefficients[:, active]
        risks = sample_weights[:, active] * np.exp(predictors - predictors.max(axis=0))
        at_risk = np.maximum(risk_sets.sum_at_risk(risks), 1e-300)
        residuals = events[:, active] - risks * risk_sets.sum_until(events[:, active] / at_risk)
        ascent = axes.T @ residuals - penalties[active] * coefficients[:, active]
        steps = ascent / curvatures[:, active]
        remaining = np.einsum("af,af->f", steps, ascent)
        rates[active] *= np.where(remaining > previous[active], 0.5, 1)  # the last step overshot
        coefficients[:, active] += rates[active] * steps
        previous[active] = remaining
        if not (active := active[remaining > tolerance]).size:
            break
    return coefficients
