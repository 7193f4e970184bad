"""Class-separation characteristics, which Netzer 2022 lacks: effect sizes and margins.

Each kernel or gene subset gives every sample a leave-one-out margin in closed form, positive if the
sample is nearer to its true class. No classifier is trained.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import comb, ndtr

from beatnull.estimators.ridge import compute_linear_kernel, invert_positive_definite
from beatnull.estimators.training import TrainingMatrix
from beatnull.evaluation.cross_validation import cross_validate

_TOP_GENES = (5, 30, 200)
_NEIGHBOURS = (1, 3, 5)
_RIDGE_PENALTIES = {"weak": 0.1, "medium": 1.0, "strong": 10.0}


def measure_separation(X: np.ndarray, y: np.ndarray, t: np.ndarray) -> dict[str, float]:
    """Return the separation characteristics of classes 0 and 1, given each gene's ``t``."""
    sizes, training = np.bincount(y), TrainingMatrix(X)
    information = 1 / (1 / sizes).sum()
    effects = np.sort(np.abs(t))[::-1] / np.sqrt(information)
    characteristics = {
        f"effect_top{count}": np.log(effects[:count].mean() + 1e-3) for count in (1, 10, 100)
    }
    characteristics["effect_excess"] = np.arcsinh(10 * (np.mean(t**2) - 1) / information)
    for name, margins in _iter_margins(training, y):
        characteristics |= _summarise_margins(name, margins, y)
    return characteristics


def _iter_margins(training: TrainingMatrix, y: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    signs, centred = 2.0 * y - 1, training.X - training.scaling.mean
    raw, scaled = compute_linear_kernel(centred), compute_linear_kernel(training.standardised)
    for name, kernel in (("raw", raw), ("scaled", scaled), ("radial", training.radial_kernel * 4)):
        yield f"{name}_centre", _compute_centroid_margins(kernel, y)
        for strength, penalty in _RIDGE_PENALTIES.items():
            predicted = _predict_leave_one_out(kernel, signs, penalty)
            yield f"{name}_ridge_{strength}", _compute_midpoint_margins(predicted, y)
    distances = np.diag(raw) + np.diag(raw)[:, np.newaxis] - 2 * raw
    for count in _NEIGHBOURS:
        yield f"neighbour{count}", _compute_neighbour_margins(distances, y, count)
    yield "within_span", _compute_within_span_margins(scaled, y)
    yield from _iter_top_gene_margins(training.standardised, y)


def _predict_leave_one_out(kernel: np.ndarray, y: np.ndarray, penalty: float) -> np.ndarray:
    """Predict each sample by kernel ridge regression on the others, with a free intercept."""
    inverse = invert_positive_definite(kernel + penalty * np.eye(len(y)))
    sums = inverse.sum(axis=1)
    duals = inverse - np.outer(sums, sums) / sums.sum()
    return y - duals @ y / duals.diagonal()


def _compute_class_weights(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, by sample, weights that average the rest of its own class, and the other class."""
    same = (y == y[:, np.newaxis]) & ~np.eye(len(y), dtype=bool)
    other = y != y[:, np.newaxis]
    return same / same.sum(axis=1, keepdims=True), other / other.sum(axis=1, keepdims=True)


def _compute_centroid_margins(kernel: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the difference in squared distance to the two centroids, at equal class sizes."""
    margins = np.zeros(len(y))
    off_diagonal, n_balanced = kernel - np.diag(np.diag(kernel)), np.bincount(y).min()
    for sign, weights in zip((1, -1), _compute_class_weights(y), strict=True):
        weight_of_pairs = 1 - np.sum(weights**2, axis=1)
        between_members = np.sum(weights @ off_diagonal * weights, axis=1) / weight_of_pairs
        variance = weights @ np.diag(kernel) - between_members
        squared_length = between_members + variance / n_balanced
        margins += sign * (2 * np.sum(weights * kernel, axis=1) - squared_length)
    return margins


def _compute_midpoint_margins(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return signed margins from the midpoint of the two classes' mean predictions."""
    signs = 2.0 * y - 1
    predicted = predicted - (signs.sum() - signs) / (len(y) - 1)
    return signs * (predicted - (predicted[y == 0].mean() + predicted[y == 1].mean()) / 2)


def _compute_neighbour_margins(distances: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Compare the distance to the ``count``-th neighbour in each class, were both equally large."""
    radii, n_balanced = np.zeros((2, len(y))), np.bincount(y).min()
    to_others = distances + np.diag(np.full(len(y), np.inf))
    for label in (0, 1):
        ordered = np.sort(to_others[:, y == label], axis=1)[:, :-1]
        # In a thinned class, the count-th neighbour has this spread of ranks in the whole one.
        kept, ranks = 0.9 * n_balanced / (ordered.shape[1] + 1), np.arange(ordered.shape[1])
        probabilities = comb(ranks, count - 1) * kept**count * (1 - kept) ** (ranks + 1.0 - count)
        probabilities[-1] += 1 - probabilities.sum()
        radii[label] = np.sqrt(np.maximum(ordered, 0)) @ probabilities
    return (radii[0] - radii[1]) * (2.0 * y - 1)


def _compute_within_span_margins(kernel: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return margins in the whitened span of the within-class residuals.

    That is all that discriminant analysis can see when genes outnumber samples. Each sample is
    projected on the directions of the other four folds.
    """

    def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        weights = np.zeros((2, len(y)))
        weights[y[train], train] = 1 / np.bincount(y[train])[y[train]]
        residuals = np.eye(len(y))[train] - weights[y[train]]
        values, vectors = np.linalg.eigh(residuals @ kernel @ residuals.T)
        is_nonzero = values > 1e-8 * max(values[-1], 1e-12)
        coordinates = kernel @ residuals.T @ vectors[:, is_nonzero] / values[is_nonzero]
        first, second = weights @ coordinates
        return (coordinates[test] - (first + second) / 2) @ (second - first)

    folds = np.argsort(np.argsort(y, kind="stable")) % 5
    return cross_validate(fit_predict, folds) * (2.0 * y - 1)


def _iter_top_gene_margins(Z: np.ndarray, y: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield weighted-vote margins of the top genes, which are selected leave-one-out."""
    same, other = _compute_class_weights(y)
    same_mean, other_mean = same @ Z, other @ Z
    variance = (same + other) @ Z**2 / 2 - (same_mean**2 + other_mean**2) / 2
    spread = np.sqrt(np.maximum(variance, 0) + 0.05)
    effects = (same_mean - other_mean) / spread
    votes = np.tanh(effects * (Z - (same_mean + other_mean) / 2) / spread) * effects**2
    order = np.argsort(-np.abs(effects), axis=1)
    for count in _TOP_GENES:
        best = order[:, :count]
        weights = np.take_along_axis(effects, best, axis=1) ** 2
        total = np.take_along_axis(votes, best, axis=1).sum(axis=1)
        yield f"top{count}", total / (weights.sum(axis=1) + 1e-12)


def _summarise_margins(name: str, margins: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Return the balanced fraction of negative margins, smoothed at two bandwidths."""
    weights = 0.5 / np.bincount(y)[y]
    spread = np.sqrt(weights @ (margins - np.bincount(y, 2 * weights * margins)[y]) ** 2) + 1e-12
    return {
        f"{name}_{kind}": weights @ ndtr(-margins / (width * spread))
        for kind, width in (("sharp", 0.15), ("soft", 0.6))
    }
