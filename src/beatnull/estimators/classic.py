"""Linear discriminant analysis and k-nearest neighbours, following R's MASS and class."""

import numpy as np
from scipy.special import softmax

_MIN_SD = 1e-4


def predict_lda_posteriors(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    """Return class probabilities. Directions in which no class varies are dropped."""
    sizes = np.bincount(y)
    means = (y == np.arange(len(sizes))[:, np.newaxis]) @ X / sizes[:, np.newaxis]
    residuals = X - means[y]
    sd = residuals.std(axis=0, ddof=1)
    inverse = np.where(sd > _MIN_SD, 1 / np.maximum(sd, _MIN_SD), 0)
    residuals *= inverse / np.sqrt(len(X) - len(sizes))
    is_wide = X.shape[1] > len(X)
    values, vectors = np.linalg.eigh(
        residuals @ residuals.T if is_wide else residuals.T @ residuals
    )
    values, vectors = values[values > _MIN_SD**2], vectors[:, values > _MIN_SD**2]
    points = (np.vstack([means, X_test]) - means.mean(axis=0)) * inverse
    whitened = (
        points @ residuals.T @ vectors / values if is_wide else points @ vectors / np.sqrt(values)
    )
    centres, samples = np.split(whitened, [len(sizes)])
    return softmax(samples @ centres.T - np.square(centres).sum(axis=1) / 2 + np.log(sizes), axis=1)


def predict_knn_votes(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, *, n_neighbors: int = 5
) -> np.ndarray:
    """Return class vote fractions by unscaled distance, including all tied neighbours."""
    centre = X.mean(axis=0)
    X, X_test = X - centre, X_test - centre
    distances = (
        np.square(X).sum(axis=1) + np.square(X_test).sum(axis=1, keepdims=True) - 2 * X_test @ X.T
    )
    radius = np.sort(distances, axis=1)[:, [min(n_neighbors, len(X)) - 1]]
    votes = (distances <= radius + 1e-9 * np.abs(distances).max()) @ np.eye(y.max() + 1)[y]
    return votes / votes.sum(axis=1, keepdims=True)
