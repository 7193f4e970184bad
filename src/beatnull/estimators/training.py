"""A training matrix, and the views of it that several learners share."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import eigh

from beatnull.estimators.kernels.compiled import kernel

_MAX_VALUES_PER_CHUNK = 4_000_000
_MIN_VALUES_FOR_SINGLE_PRECISION = 600_000


def rank_columns(X: np.ndarray) -> np.ndarray:
    """Rank each column from 0, giving equal values equal ranks."""
    if len(X) > np.iinfo(np.int16).max:
        raise ValueError(f"Forests take at most 32,767 samples, not {len(X):,}.")
    parts = np.array_split(X.T, 1 + X.size // _MAX_VALUES_PER_CHUNK)
    by_gene = map(np.ascontiguousarray, parts)
    return np.hstack([_assign_ranks(chunk, np.argsort(chunk, axis=1)) for chunk in by_gene])


class TrainingMatrix:
    """Training expression. Each view is computed on first use, from these samples alone.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_genes)
        Without missing values.
    ranks : ndarray of uint16, optional
        Integers that order each column as ``X`` does, when the caller has them already.
    """

    def __init__(self, X: np.ndarray, ranks: np.ndarray | None = None) -> None:
        self.X = to_kernel_matrix(X)
        if ranks is not None:
            self.ranks = np.ascontiguousarray(ranks)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The order of the samples in each gene."""
        return rank_columns(self.X)

    @cached_property
    def scaling(self) -> Scaling:
        """Each gene's mean and spread."""
        return fit_scaling(self.X)

    @cached_property
    def standardised(self) -> np.ndarray:
        """Genes with mean 0 and standard deviation 1; constant genes are 0."""
        return self.scaling.apply(self.X)

    @cached_property
    def compact_standardised(self) -> np.ndarray:
        """`standardised`, in single precision if it is large."""
        if self.X.size < _MIN_VALUES_FOR_SINGLE_PRECISION:
            return self.standardised
        return self.scaling.apply(self.X, np.float32)

    @cached_property
    def _squared_norms(self) -> np.ndarray:
        return np.vecdot(self.compact_standardised, self.compact_standardised)

    @cached_property
    def radial_kernel(self) -> np.ndarray:
        """e1071's default kernel between the training samples."""
        rows = self.compact_standardised
        return self._apply_radial_kernel(rows @ rows.T, self._squared_norms)

    def radial_kernel_to(self, X: np.ndarray) -> np.ndarray:
        """Return the kernel between new samples (rows) and the training samples (columns)."""
        new = self.scaling.apply(X, self.compact_standardised.dtype)
        return self._apply_radial_kernel(new @ self.compact_standardised.T, np.vecdot(new, new))

    def _apply_radial_kernel(self, products: np.ndarray, squared_norms: np.ndarray) -> np.ndarray:
        distances = squared_norms[:, np.newaxis] + self._squared_norms - 2 * products
        return np.exp(-np.maximum(distances, 0) / self.X.shape[1])

    def project_on_components(
        self, X: np.ndarray, n_components: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Project the training samples, and new ones, on the unscaled principal components."""
        mean, is_wide = self.scaling.mean, self.X.shape[1] >= len(self.X)
        if is_wide:
            centred = self.X - mean
            products = centred @ centred.T
        else:
            chunks = np.array_split(self.X, 1 + self.X.size // _MAX_VALUES_PER_CHUNK)
            products = reduce(np.add, (part.T @ part for part in (rows - mean for rows in chunks)))
        leading = (max(0, len(products) - n_components), len(products) - 1)
        variances, vectors = eigh(products, subset_by_index=leading, check_finite=False)
        variances, vectors = variances[::-1], vectors[:, ::-1]
        is_positive = variances > 1e-10 * variances[0]
        if not is_positive.any():
            return np.zeros((len(self.X), 1)), np.zeros((len(X), 1))
        singular_values, vectors = np.sqrt(variances[is_positive]), vectors[:, is_positive]
        if is_wide:
            return vectors * singular_values, ((X - mean) @ centred.T) @ vectors / singular_values
        return self.X @ vectors - mean @ vectors, X @ vectors - mean @ vectors


@dataclass(frozen=True)
class Scaling:
    """Standardises genes. ``inverse_sd`` is 0 for a gene that was constant in training."""

    mean: np.ndarray
    inverse_sd: np.ndarray

    def apply(self, X: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
        """Return a standardised copy."""
        scaled: np.ndarray = np.subtract(X, self.mean, out=np.empty_like(X, dtype))
        scaled *= self.inverse_sd.astype(dtype)
        return scaled

    def standardise_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        """Turn the coefficients of genes into those of the standardised genes."""
        return coefficients / np.where(self.inverse_sd > 0, self.inverse_sd, 1)


def fit_scaling(X: np.ndarray) -> Scaling:
    """Return each column's mean and inverse standard deviation, ignoring NaN."""
    return Scaling(*_compute_column_moments(to_kernel_matrix(X)))


def standardise_columns(X: np.ndarray, fill_value: float = 0.0) -> np.ndarray:
    """Return z-scores, with ``fill_value`` for missing values and constant columns."""
    scaling = fit_scaling(X)
    scores = scaling.apply(X)
    scores[np.isnan(scores) | (scaling.inverse_sd == 0)] = fill_value
    return scores


def to_kernel_matrix(X: np.ndarray) -> np.ndarray:
    """Return the one array type that the kernels are compiled for, copying only if need be."""
    return np.require(X, np.float64, ["C_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])


@kernel
def _assign_ranks(by_gene: np.ndarray, order: np.ndarray) -> np.ndarray:
    n_genes, n_samples = by_gene.shape
    ranks = np.zeros((n_samples, n_genes), np.uint16)
    for gene in range(n_genes):
        rank = 0
        for position in range(1, n_samples):
            sample, previous = order[gene, position], order[gene, position - 1]
            rank += by_gene[gene, sample] != by_gene[gene, previous]
            ranks[sample, gene] = rank
    return ranks


@kernel
def _compute_column_moments(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_samples, n_genes = X.shape
    # Offsets from each gene's first value keep a constant gene's variance at exactly zero.
    origins, counts = X[0].copy(), np.zeros(n_genes)
    sums, squares = np.zeros(n_genes), np.zeros(n_genes)
    for sample in range(n_samples):
        for gene in range(n_genes):
            origins[gene] = X[sample, gene] if np.isnan(origins[gene]) else origins[gene]
            offset = 0.0 if np.isnan(X[sample, gene]) else X[sample, gene] - origins[gene]
            counts[gene] += not np.isnan(X[sample, gene])
            sums[gene] += offset
            squares[gene] += offset * offset
    variances = (squares - sums**2 / counts) / (counts - 1)
    return origins + sums / counts, np.where(squares > 0, 1 / np.sqrt(variances), 0.0)
