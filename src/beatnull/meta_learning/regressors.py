"""The three regressors of Netzer 2022. Each returns predictions and importances."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from beatnull.estimators.forest import Forest, grow_forest, predict_forest
from beatnull.estimators.importance import compute_permutation_importance
from beatnull.estimators.training import TrainingMatrix, to_kernel_matrix

_RANK_TOLERANCE = 1e-7
_MAX_ITERATIONS = 100


def fit_predict_linear(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit least squares as R's lm does. Importance is |t|, missing where it is undefined."""
    from statsmodels.regression.linear_model import OLS  # slow to import

    design, X_test = _add_intercept(X), _add_intercept(X_test)
    kept = _select_independent_columns(design)
    scale = np.linalg.norm(design[:, kept], axis=0)
    fit = OLS(y, design[:, kept] / scale).fit(method="qr")
    importance = np.full(design.shape[1], np.nan)
    if len(kept) < len(y):
        with warnings.catch_warnings(action="ignore"):  # a perfect fit has no standard errors
            importance[kept] = np.abs(fit.tvalues)
    return X_test[:, kept] / scale @ fit.params, importance[1:]


def fit_predict_forest(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, *, n_trees: int = 500, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a forest at the best of caret's three values of mtry. Importance is %IncMSE.

    The out-of-bag error chooses, at a tenth of the cost of caret's cross-validation.
    """
    best = min(
        iter_forest_trials(X, y, n_trees=n_trees, seed=seed), key=lambda trial: trial.mse
    ).forest
    _, importance = compute_permutation_importance(best, to_kernel_matrix(X), y, seed=seed + 1)
    return predict_forest(best, to_kernel_matrix(X_test)), importance


class Trial(NamedTuple):
    """A forest at one value of mtry, with its out-of-bag squared error."""

    mtry: int
    forest: Forest
    mse: float
    predicted: np.ndarray


def iter_forest_trials(X: np.ndarray, y: np.ndarray, *, n_trees: int, seed: int) -> Iterator[Trial]:
    """Grow a forest at each of caret's three values of mtry."""
    training, n_features = TrainingMatrix(X), X.shape[1]
    spacing = np.geomspace if n_features >= 500 else np.linspace
    grow = partial(grow_forest, training, y, n_trees=n_trees)
    for mtry in np.unique(spacing(2, n_features, 3).astype(int)).tolist():
        forest = grow(seed=seed, n_candidates=mtry)
        predicted = predict_forest(forest, training.X, out_of_bag=True)
        yield Trial(mtry, forest, np.nanmean((predicted - y) ** 2), predicted)


def fit_predict_bayesian(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit arm's bayesglm. It defines no importances, so they are NaN."""
    return _add_intercept(X_test) @ fit_bayesian_glm(X, y), np.full(X.shape[1], np.nan)


def fit_bayesian_glm(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the intercept and slopes under Cauchy priors (Gelman et al. 2008)."""
    if np.ptp(y) == 0:
        return np.concatenate([y[:1], np.zeros(X.shape[1])])
    design = _add_intercept(X)
    n_values = np.array([len(np.unique(column)) for column in X.T])
    widths = np.select(
        [n_values == 1, n_values == 2], [1, np.ptp(X, axis=0)], 2 * X.std(axis=0, ddof=1)
    )
    scales = 2 * y.std(ddof=1) * np.concatenate([[10], np.full(X.shape[1], 2.5)])
    prior_sds = scales / np.concatenate([[1], widths])
    priors = np.vstack([design.mean(axis=0), np.eye(design.shape[1])[1:]])
    error, dispersion = np.inf, y.var(ddof=1) / 1e4
    for _ in range(_MAX_ITERATIONS):
        # The priors as further rows: QR stays accurate where the normal equations would not.
        prior_rows = priors * (np.sqrt(dispersion) / prior_sds)[:, np.newaxis]
        Q, R = np.linalg.qr(np.vstack([design, prior_rows]))
        root, Q = np.linalg.inv(R), Q[: len(y)]
        coefficients = root @ (Q.T @ y)
        variances = dispersion * np.square(root).sum(axis=1)
        prior_sds = np.sqrt((coefficients**2 + variances + scales**2) / 2)
        before = error, dispersion
        error = np.square(y - design @ coefficients).sum()
        dispersion = (error + dispersion * np.square(Q).sum()) / len(y)
        if np.allclose(before, (error, dispersion), rtol=1e-8, atol=1e-9):
            break
    return coefficients


def _add_intercept(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X)), X])


def _select_independent_columns(design: np.ndarray) -> list[int]:
    """Return the indices of the columns that are linearly independent of earlier ones."""
    kept: list[int] = []
    basis = np.zeros((min(design.shape), len(design)))
    for index, column in enumerate(design.T):
        residual = column - basis.T @ (basis @ column)
        residual -= basis.T @ (basis @ residual)  # a second pass removes the first one's rounding
        if len(kept) < len(basis) and np.linalg.norm(residual) > _RANK_TOLERANCE * np.linalg.norm(
            column
        ):
            basis[len(kept)] = residual / np.linalg.norm(residual)
            kept.append(index)
    return kept
