"""Ridge regression with unpenalised covariates, and its out-of-fold residuals in closed form."""

import numpy as np
from scipy.linalg import inv

PENALTIES = (0.1, 0.3, 1.0, 3.0, 10.0, 100.0)
"""Relative to a kernel whose diagonal averages 1. They suit a heritability of 0.9 to 0.01."""

_TOLERANCE = 1e-9


def compute_orthonormal_basis(design: np.ndarray) -> np.ndarray:
    """Return orthonormal columns that span ``design`` and an intercept."""
    with_intercept = np.column_stack([np.ones(len(design)), design])
    vectors, singular_values, _ = np.linalg.svd(with_intercept, full_matrices=False)
    return vectors[:, singular_values > singular_values[0] * _TOLERANCE]


def residualize_columns(basis: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return the residuals of ``columns`` after projection on the orthonormal ``basis``."""
    fitted = basis @ (basis.T @ columns)
    return np.subtract(columns, fitted, out=fitted)


class Spectrum:
    """The principal axes of the features' residuals after projection on ``basis``.

    Its cost is linear in the larger of the numbers of samples and of features.

    Attributes
    ----------
    residuals : ndarray of shape (n_samples, n_features)
    vectors : ndarray of shape (n_samples, n_axes)
    values : ndarray of shape (n_axes,)
        Eigenvalues, scaled to sum to ``degrees_of_freedom``.
    """

    def __init__(self, features: np.ndarray, basis: np.ndarray) -> None:
        residuals = residualize_columns(basis, features)
        self.basis, self.residuals = basis, residuals
        self.degrees_of_freedom = len(features) - basis.shape[1]
        is_wide = features.shape[1] >= len(features)
        gram = residuals @ residuals.T if is_wide else residuals.T @ residuals
        values, vectors = np.linalg.eigh(gram)
        is_positive = values > _TOLERANCE * max(values[-1], 1)
        values, vectors = values[is_positive], vectors[:, is_positive]
        self.vectors = vectors if is_wide else residuals @ (vectors / np.sqrt(values))
        self._scale = values.sum() / self.degrees_of_freedom if len(values) else 1.0
        self.values = values / self._scale

    def compute_coefficients(self, y: np.ndarray, penalty: float) -> np.ndarray:
        """Return ridge coefficients of shape (n_features, n_targets)."""
        dual = self.vectors.T @ y / (self.values + penalty)[:, np.newaxis]
        return self.residuals.T @ (self.vectors @ dual) / self._scale

    def cross_validate(self, y: np.ndarray, folds: np.ndarray | None = None) -> np.ndarray:
        """Return out-of-fold residuals of shape (n_penalties + 1, n_samples, n_targets).

        Without ``folds``, each sample is left out alone. The last entry, after those of
        `PENALTIES`, is the model of the covariates without features.
        """
        basis, vectors = self.basis, self.vectors
        shrinkage = self.values / (self.values + np.array([*PENALTIES, np.inf])[:, np.newaxis])
        fitted = vectors @ (shrinkage[..., np.newaxis] * (vectors.T @ y))
        in_sample = residualize_columns(basis, y) - fitted
        complements = 1 - np.square(basis).sum(axis=1) - shrinkage @ np.square(vectors).T
        residuals = in_sample / np.maximum(complements, _TOLERANCE)[..., np.newaxis]
        is_inestimable = complements[-1] < 1e3 * _TOLERANCE
        for fold in () if folds is None else np.flatnonzero(np.bincount(folds) > 1):
            test = np.flatnonzero(folds == fold)
            hat = basis[test] @ basis[test].T
            hat = hat + (vectors[test] * shrinkage[:, np.newaxis]) @ vectors[test].T
            identity = (1 + _TOLERANCE) * np.eye(len(test))
            residuals[:, test] = np.linalg.solve(identity - hat, in_sample[:, test])
            # The effect of a level that occurs only in this fold cannot be estimated.
            leverages, directions = np.linalg.eigh(basis[test].T @ basis[test])
            unidentified = basis[test] @ directions[:, leverages > 1 - 1e3 * _TOLERANCE]
            is_inestimable[test] = np.abs(unidentified).sum(axis=1) > 1e3 * _TOLERANCE
        residuals[:, is_inestimable] = (y - y.mean(axis=0))[is_inestimable]
        return residuals

    def compute_log_likelihoods(
        self, rows: np.ndarray, heritabilities: np.ndarray, exponents: np.ndarray
    ) -> np.ndarray:
        """Return restricted log-likelihoods of shape (n_rows, n_models), up to a constant.

        Each row is a residual vector of length 1. Under each model, the features explain the share
        ``heritabilities`` of its variance, divided among the axes as ``values ** exponents``.
        """
        count, noise = self.degrees_of_freedom, 1 - heritabilities
        shapes = self.values[:, np.newaxis] ** exponents
        variances = heritabilities * shapes * count / np.maximum(shapes.sum(axis=0), 1e-300) + noise
        log_determinants = np.log(variances).sum(axis=0) + (count - len(shapes)) * np.log(noise)
        distances = np.square(rows @ self.vectors) @ (1 / variances - 1 / noise) + 1 / noise
        return -(log_determinants + count * np.log(distances)) / 2


def select_penalty(residuals: np.ndarray) -> int:
    """Return the index in `PENALTIES` with the smallest out-of-fold ``residuals``."""
    return int(np.square(residuals[:-1]).sum(axis=(1, 2)).argmin())


def compute_linear_kernel(centred: np.ndarray) -> np.ndarray:
    """Return the samples' inner products, scaled so that the diagonal averages 1."""
    products = centred @ centred.T
    return products / max(np.trace(products) / len(products), 1e-300)


def invert_positive_definite(matrix: np.ndarray) -> np.ndarray:
    """Invert a positive definite matrix through its Cholesky factor."""
    return inv(matrix, assume_a="pos", check_finite=False)
