"""Select the few features that best reproduce the final model, and weight them.

This is projection predictive selection (Piironen 2020) under a shrunken covariance: with fewer
samples than features, the sample covariance would reward correlations that are chance.
"""

from typing import NamedTuple

import numpy as np

AUTO_SIZES = (2, 3, 5, 8, 13, 21, 34)
SHRINKAGE = 0.5
"""The weight of the identity matrix in the features' covariance."""
_LEVEL_SD = 0.3  # of a sample's overall level in log2, which the selected genes must cancel


class SignaturePath(NamedTuple):
    """Nested signatures.

    Attributes
    ----------
    columns : ndarray
        The features in the order of their selection.
    weights : dict of ndarray
        By size, the weights of that many of ``columns``, with a column per target.
    """

    columns: np.ndarray
    weights: dict[int, np.ndarray]

    def expand_weights(self, size: int, n_features: int) -> np.ndarray:
        """Return the coefficients of all features in the signature of ``size``."""
        coefficients = np.zeros((n_features, self.weights[size].shape[1]))
        coefficients[self.columns[:size]] = self.weights[size]
        return coefficients


def list_sizes(max_genes: int, n_features: int) -> list[int]:
    """Return the sizes to measure, in ascending order. ``max_genes`` is 0 for ``auto``."""
    sizes = [size for size in (*AUTO_SIZES, max_genes) if 0 < size <= (max_genes or size)]
    return sorted({min(size, n_features) for size in sizes})


def trace_path(
    features: np.ndarray, coefficients: np.ndarray, levels: np.ndarray, sizes: list[int]
) -> SignaturePath:
    """Add features one at a time, each the one that most reduces the error of the approximation.

    ``coefficients`` are those of the full model of the standardised ``features``. ``levels`` has
    the change of each feature when a sample's overall level rises by 1. Every signature's weights
    are orthogonal to it, so that its score is a contrast; zeros lift that constraint.
    """
    scaled = (features - features.mean(axis=0)) * np.sqrt((1 - SHRINKAGE) / len(features))
    covariances = scaled.T @ (scaled @ coefficients) + SHRINKAGE * coefficients
    shifts, remainder = _LEVEL_SD * levels, covariances.copy()
    variances = np.einsum("ng,ng->g", scaled, scaled) + SHRINKAGE + shifts**2
    factors, columns = np.zeros((sizes[-1], len(variances))), np.zeros(sizes[-1], int)
    for step in range(sizes[-1]):  # a pivoted Cholesky decomposition
        gains = np.square(remainder).sum(axis=1) / np.maximum(variances, 1e-9)
        gains[columns[:step]] = -1
        columns[step] = pivot = gains.argmax()
        row = scaled[:, pivot] @ scaled + shifts[pivot] * shifts - factors[:, pivot] @ factors
        row[pivot] += SHRINKAGE
        factors[step] = row / np.sqrt(row[pivot])
        remainder -= np.outer(row, remainder[pivot] / row[pivot])
        variances -= factors[step] ** 2
    gram = scaled[:, columns].T @ scaled[:, columns] + SHRINKAGE * np.eye(len(columns))
    weights = {
        size: _solve_contrast(gram[:size, :size], covariances[chosen], levels[chosen] * (size > 1))
        for size in sizes
        for chosen in [columns[:size]]
    }
    return SignaturePath(columns, weights)


def choose_size(scores: dict[int, np.ndarray], targets: np.ndarray) -> int:
    """Return the smallest size whose error is within half a standard error of the least."""
    centred, errors = targets - targets.mean(axis=0), {}
    for size, values in scores.items():
        slope = max(np.vdot(values, centred) / (np.vdot(values, values) or 1), 0)
        errors[size] = np.square(centred - slope * values).sum(axis=1)
    least = min(errors.values(), key=np.sum)
    excess = {size: values - least for size, values in errors.items()}
    return min(
        size for size, rows in excess.items() if rows.mean() <= rows.std() / np.sqrt(len(rows)) / 2
    )


def _solve_contrast(gram: np.ndarray, covariances: np.ndarray, levels: np.ndarray) -> np.ndarray:
    weights, direction = np.linalg.solve(gram, covariances), np.linalg.solve(gram, levels)
    return weights - np.outer(direction, levels @ weights) / (levels @ direction or 1)
