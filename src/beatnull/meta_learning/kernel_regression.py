"""Gaussian-process regression whose settings are chosen by leaving out whole studies."""

from typing import NamedTuple

import numpy as np

from beatnull.estimators.ridge import invert_positive_definite

_DECAYS = (0.1, 0.3)
_NOISE_LEVELS = (0.1, 0.4)


class KernelFit(NamedTuple):
    """A linear trend plus local corrections."""

    decay: float
    weights: np.ndarray
    held_out: np.ndarray  # each training row's prediction from the other studies

    def predict(self, training_features: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return a row of targets for each row of standardised features."""
        return _compute_kernel(features, training_features, self.decay) @ self.weights


def fit_kernel_regression(
    features: np.ndarray, targets: np.ndarray, noise: np.ndarray, studies: np.ndarray
) -> KernelFit:
    """Fit all columns of ``targets``. ``noise`` is each row's relative variance."""
    fits = []
    for decay in _DECAYS:
        kernel = _compute_kernel(features, features, decay)
        for level in _NOISE_LEVELS:
            inverse = invert_positive_definite(kernel + np.diag(level * noise))
            weights, held_out = inverse @ targets, targets.copy()
            for study in np.unique(studies):
                members = np.flatnonzero(studies == study)
                held_out[members] -= np.linalg.solve(
                    inverse[np.ix_(members, members)], weights[members]
                )
            fits.append(KernelFit(decay, weights, held_out))
    return min(fits, key=lambda fit: np.square(fit.held_out - targets).sum(axis=1) @ (1 / noise))


def compute_squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the mean squared difference per feature, between all rows of two tables."""
    squares = np.square(first).sum(axis=1, keepdims=True) + np.square(second).sum(axis=1)
    return (squares - 2 * first @ second.T) / first.shape[1]


def _compute_kernel(first: np.ndarray, second: np.ndarray, decay: float) -> np.ndarray:
    return (
        1
        + first @ second.T / first.shape[1]
        + np.exp(-decay * compute_squared_distances(first, second))
    )
