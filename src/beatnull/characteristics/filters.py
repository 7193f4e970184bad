"""Univariate filter scores: Student's t, information gain and ReliefF."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform
from scipy.special import stdtr, xlogy

from beatnull.estimators.kernels.compiled import kernel


def student_t(X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return each gene's pooled-variance t, first class minus second, and its two-sided p."""
    X, classes = validate_labeled_matrix(X, y)
    first, second = X[classes == 0], X[classes == 1]
    degrees_of_freedom = len(X) - 2
    variance = (
        len(first) * first.var(axis=0) + len(second) * second.var(axis=0)
    ) / degrees_of_freedom
    # The floor keeps a gene that is constant within classes finite.
    variance = np.maximum(variance, 1e-6 * X.var(axis=0) + 1e-20)
    standard_error = np.sqrt(variance * (1 / len(first) + 1 / len(second)))
    t = (first.mean(axis=0) - second.mean(axis=0)) / standard_error
    return t, 2 * stdtr(degrees_of_freedom, -np.abs(t))


def information_gain(X: ArrayLike, y: ArrayLike) -> np.ndarray:
    """Return each gene's information about the class, in nats, as R's FSelector does.

    Genes are binned by the rule of Fayyad and Irani (1993); one without an accepted cut scores 0.

    Parameters
    ----------
    X : array of shape (n_samples, n_genes)
    y : array of shape (n_samples,)
        Any number of classes.
    """
    X, classes = validate_labeled_matrix(X, y)
    by_gene = np.ascontiguousarray(X.T)
    order, counts = np.argsort(by_gene, axis=1), np.arange(len(X) + 1.0)
    return _compute_gains(
        np.take_along_axis(by_gene, order, axis=1), classes[order], xlogy(counts, counts)
    )


def relieff(X: ArrayLike, y: ArrayLike, *, n_neighbors: int = 5) -> np.ndarray:
    """Return each gene's ReliefF score, over all samples and with Euclidean neighbours.

    A gene scores high if it differs more from a sample's nearest neighbours in other classes
    than from those in its own.
    """
    X, classes = validate_labeled_matrix(X, y)
    spans = np.ptp(X, axis=0)
    X = (X - X.min(axis=0)) / np.where(spans > 0, spans, 1)
    distances, priors = squareform(pdist(X, "sqeuclidean")), np.bincount(classes) / len(X)
    np.fill_diagonal(distances, np.inf)
    scores = np.zeros(X.shape[1])
    for label, prior in enumerate(priors):
        members, is_same_class = np.flatnonzero(classes == label), classes == label
        nearest = members[np.argsort(distances[:, members], axis=1, kind="stable")[:, :n_neighbors]]
        n_found = np.clip(len(members) - is_same_class, 1, n_neighbors)
        weights = np.where(is_same_class, -1, prior / (1 - priors[classes])) / n_found
        for neighbours in nearest.T:  # a sample that is its own last neighbour adds nothing
            scores += weights @ np.abs(X - X[neighbours])
    return scores / len(X)


def validate_labeled_matrix(X: ArrayLike, labels: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Return ``X`` as a finite float matrix, and ``labels`` as codes in sorted order."""
    X = np.asarray(X, float)
    names, codes = np.unique(labels, return_inverse=True)
    if X.ndim != 2 or codes.shape != X.shape[:1] or not np.isfinite(X).all():
        raise ValueError(
            f"X must be a finite matrix with one row per label, "
            f"got shape {X.shape} for {codes.size} labels."
        )
    if len(names) < 2:
        raise ValueError(f"labels must have at least two values, got {len(names)}.")
    return X, codes


@kernel
def _compute_entropy(
    cumulative_counts: np.ndarray, start: int, stop: int, x_log_x: np.ndarray
) -> tuple[float, int]:
    """Return a range's entropy times its size, and how many classes it has."""
    total, n_present = x_log_x[stop - start], 0
    for label in range(cumulative_counts.shape[1]):
        count = cumulative_counts[stop, label] - cumulative_counts[start, label]
        total -= x_log_x[count]
        n_present += count > 0
    return total, n_present


@kernel
def _find_best_cut(
    values: np.ndarray, cumulative_counts: np.ndarray, start: int, stop: int, x_log_x: np.ndarray
) -> tuple[int, float]:
    """Return the best cut's index and entropy reduction, or ``start`` and 0 if it is rejected."""
    whole, n_classes = _compute_entropy(cumulative_counts, start, stop, x_log_x)
    lowest, cut = whole, start
    for index in range(start + 1, stop):
        if values[index] > values[index - 1]:
            left = _compute_entropy(cumulative_counts, start, index, x_log_x)[0]
            right = _compute_entropy(cumulative_counts, index, stop, x_log_x)[0]
            if left + right < lowest - 1e-10:
                lowest, cut = left + right, index
    if cut == start:
        return start, 0.0
    left, n_left_classes = _compute_entropy(cumulative_counts, start, cut, x_log_x)
    right, n_right_classes = _compute_entropy(cumulative_counts, cut, stop, x_log_x)
    # The minimum description length criterion.
    cost = np.log((stop - start - 1) * (3.0**n_classes - 2)) - n_classes * whole / (stop - start)
    cost += n_left_classes * left / (cut - start)
    cost += n_right_classes * right / (stop - cut)
    return (cut, whole - lowest) if whole - lowest > cost else (start, 0.0)


@kernel
def _compute_gains(values: np.ndarray, classes: np.ndarray, x_log_x: np.ndarray) -> np.ndarray:
    n_genes, n_samples = values.shape
    gains, ranges = np.zeros(n_genes), np.zeros((n_samples + 1, 2), np.int64)
    cumulative_counts = np.zeros(
        (n_samples + 1, classes.max() + 1), np.int64
    )  # class counts before each index
    for gene in range(n_genes):
        for index in range(n_samples):
            for label in range(cumulative_counts.shape[1]):
                cumulative_counts[index + 1, label] = cumulative_counts[index, label] + (
                    classes[gene, index] == label
                )
        ranges[0, 0], ranges[0, 1], n_open = 0, n_samples, 1
        while n_open:
            n_open -= 1
            start, stop = ranges[n_open, 0], ranges[n_open, 1]
            cut, reduction = _find_best_cut(values[gene], cumulative_counts, start, stop, x_log_x)
            if cut > start:
                gains[gene] += reduction / n_samples
                ranges[n_open, 1] = ranges[n_open + 1, 0] = cut
                ranges[n_open + 1, 1] = stop
                n_open += 2
    return gains
