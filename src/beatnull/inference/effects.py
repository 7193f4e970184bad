"""The effect of each feature beside the covariates, in linear, logistic or Cox regression."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, stdtrit

from beatnull.data.outcomes import Outcome, SurvivalOutcome
from beatnull.estimators.ridge import compute_orthonormal_basis, residualize_columns
from beatnull.estimators.risk_sets import RiskSets

EFFECT_TYPES = {"continuous": "difference", "categorical": "odds_ratio", "survival": "hazard_ratio"}
"""By `Outcome.type_name`."""

_PENALTY = 1e-3  # keeps an effect finite where a feature separates the classes
_MAX_ITERATIONS = 25
_CHUNK_ENTRIES = 1_000_000

type Linearize = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From designs (feature, sample, column) and linear predictors, the residuals and information."""


def estimate_effects(
    outcome: Outcome,
    target: int,
    features: np.ndarray,
    basis: np.ndarray,
    groups: np.ndarray | None,
) -> np.ndarray:
    """Return three rows: each feature's effect per unit, and the ends of its 95% interval.

    ``basis`` is an orthonormal basis of the intercept and the covariates. The class ``target`` is
    compared with all others. With ``groups``, the standard errors are cluster-robust.
    """
    y, is_linear = outcome.targets[:, target], outcome.type_name == "continuous"
    features = residualize_columns(basis, features.astype(float, copy=False))
    count = max(len(y) - basis.shape[1] - 1, 1)
    if is_linear:
        y, squares = (
            residualize_columns(basis, y),
            np.maximum(np.square(features).sum(axis=0), 1e-12),
        )
        slopes = y @ features / squares
        residuals = y[:, np.newaxis] - slopes * features
        variances = np.einsum("ng,ng->g", residuals, residuals) / count / squares
        influences = np.multiply(residuals, features / squares, out=residuals)
    else:
        linearize: Linearize = partial(_linearize_logistic, y)
        if isinstance(outcome, SurvivalOutcome):
            linearize = partial(_linearize_cox, outcome.risk_sets)
        design, width = basis * np.sqrt(len(y)), max(1, _CHUNK_ENTRIES // basis.size)
        parts = (
            _fit_each(linearize, design, features[:, start : start + width])
            for start in range(0, features.shape[1], width)
        )
        slopes, variances, influences = map(np.hstack, zip(*parts, strict=True))
    if groups is not None:
        sums = pd.DataFrame(influences).groupby(groups).sum().to_numpy()
        variances = np.square(sums).sum(axis=0) * len(y) / count * len(sums) / (len(sums) - 1)
        count = min(count, len(sums) - 1)
    margins = stdtrit(count if is_linear or groups is not None else 1e9, 0.975) * np.sqrt(variances)
    effects = np.array([slopes, slopes - margins, slopes + margins])
    return effects if is_linear else np.exp(effects.clip(-20, 20))


def _fit_each(
    linearize: Linearize, design: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit a model per feature by Newton's method. Return the slopes, variances and influences."""
    shared = np.broadcast_to(design, (features.shape[1], *design.shape))
    designs = np.concatenate([features.T[..., np.newaxis], shared], axis=2)
    coefficients, identity = np.zeros(designs.shape[::2]), np.eye(designs.shape[2])
    for _ in range(_MAX_ITERATIONS):
        residuals, information = linearize(designs, np.matvec(designs, coefficients))
        covariances = np.linalg.inv(information + _PENALTY * identity)
        steps = np.matvec(covariances, np.vecmat(residuals, designs) - _PENALTY * coefficients)
        coefficients += steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1)
        if np.abs(steps[:, 0]).max() < 1e-4:
            break
    influences = np.matvec(designs, covariances[:, 0]) * residuals
    return coefficients[:, 0], covariances[:, 0, 0], influences.T


def _linearize_logistic(
    y: np.ndarray, designs: np.ndarray, linear: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    fitted = expit(linear)
    return y - fitted, designs.mT * (fitted * (1 - fitted))[:, np.newaxis] @ designs


def _linearize_cox(
    risk_sets: RiskSets, designs: np.ndarray, linear: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    events, risks = risk_sets.events, np.exp(linear.clip(-100, 100)).T
    at_risk = risk_sets.sum_at_risk(risks)
    expected = (risks * risk_sets.sum_until(events[:, np.newaxis] / at_risk)).T
    sums = risk_sets.sum_at_risk(designs.swapaxes(0, 1) * risks[..., np.newaxis])
    means = (sums / at_risk[..., np.newaxis])[events > 0].swapaxes(0, 1)
    return events - expected, designs.mT * expected[:, np.newaxis] @ designs - means.mT @ means


def estimate_hazard_ratio(
    times: np.ndarray, events: np.ndarray, is_exposed: np.ndarray, groups: np.ndarray | None
) -> list[float]:
    """Return the hazard ratio of the exposed samples to the others, and its 95% interval."""
    outcome = SurvivalOutcome(np.column_stack([times, events]).astype(float))
    column = is_exposed[:, np.newaxis].astype(float)
    basis = compute_orthonormal_basis(column[:, :0])
    return estimate_effects(outcome, 0, column, basis, groups)[:, 0].tolist()
