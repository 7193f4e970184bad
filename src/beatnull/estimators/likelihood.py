"""Logistic and Cox regression on a few columns, by Newton's method.

A weak L2 penalty keeps the coefficients finite under separation or collinearity.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import log_softmax

from beatnull.estimators.risk_sets import RiskSets

L2_PENALTY = 0.1  # a prior standard deviation of about 3 for a standardised column
_MAX_ITERATIONS = 60

Expansion = tuple[float, np.ndarray, np.ndarray]
"""A negative log-likelihood, its gradient and its Hessian."""


def fit_multinomial(
    design: np.ndarray, scores: np.ndarray, probabilities: np.ndarray
) -> tuple[np.ndarray, float]:
    """Fit ``softmax(design @ coefficients + slope * scores)`` to the ``probabilities``."""
    (n_samples, n_columns), n_classes = design.shape, probabilities.shape[1]
    by_class = np.einsum("nc,kl->nkcl", design, np.eye(n_classes)).reshape(n_samples, n_classes, -1)
    features = np.concatenate([by_class, scores[..., np.newaxis]], axis=2)
    flat = features.reshape(n_samples * n_classes, -1)

    def compute_expansion(parameters: np.ndarray) -> Expansion:
        logs = log_softmax(features @ parameters, axis=1)
        fitted = np.exp(logs)
        means = np.einsum("nk,nkp->np", fitted, features)
        hessian = (flat.T * fitted.ravel()) @ flat - means.T @ means
        return -np.sum(probabilities * logs), (fitted - probabilities).ravel() @ flat, hessian

    parameters = _minimize_loss(compute_expansion, features.shape[2])
    return parameters[:-1].reshape(n_columns, n_classes), float(parameters[-1])


def fit_cox(design: np.ndarray, risk_sets: RiskSets) -> np.ndarray:
    """Return the coefficients that maximise Breslow's partial likelihood."""
    events = risk_sets.events

    def compute_expansion(parameters: np.ndarray) -> Expansion:
        predictor = design @ parameters
        risks = np.exp(predictor - predictor.max())
        at_risk = np.maximum(risk_sets.sum_at_risk(risks), 1e-300)
        expected = risks * risk_sets.sum_until(events / at_risk)
        means = risk_sets.sum_at_risk(design * risks[:, np.newaxis]) / at_risk[:, np.newaxis]
        hessian = (design.T * expected) @ design - (means.T * events) @ means
        loss = events @ (np.log(at_risk) + predictor.max() - predictor)
        return loss, (expected - events) @ design, hessian

    return _minimize_loss(compute_expansion, design.shape[1])


def _minimize_loss(compute_expansion: Callable[[np.ndarray], Expansion], size: int) -> np.ndarray:
    (parameters, step), best_loss = np.zeros((2, size)), np.inf
    for _ in range(_MAX_ITERATIONS):
        trial = parameters - step
        loss, gradient, hessian = compute_expansion(trial)
        loss += L2_PENALTY * float(trial @ trial) / 2
        if not loss <= best_loss:
            step /= 2
            continue
        parameters, best_loss, gradient = trial, loss, gradient + L2_PENALTY * trial
        step[:] = np.linalg.solve(hessian + L2_PENALTY * np.eye(size), gradient)
        if step @ gradient < 1e-9:
            break
    return parameters
