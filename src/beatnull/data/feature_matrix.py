"""The feature values from which the training and test samples of every fold are taken."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from beatnull.data.dataset import EXPRESSION
from beatnull.estimators.training import (
    TrainingMatrix,
    rank_columns,
    standardise_columns,
    to_kernel_matrix,
)
from beatnull.execution.cache import compute_fingerprint

_RANK_WEIGHT = 2
_MAX_CACHED_VIEWS = 8
_MAX_CACHED_BYTES = 100_000_000
_views: dict[tuple[str, Callable], np.ndarray] = {}


@dataclass(frozen=True, eq=False)
class FeatureMatrix:
    """Some ``rows`` of a matrix that may have NaN, and that all outcomes of a dataset share.

    ``blocks`` has the columns of each feature block. A sample that lacks a block has NaN there.
    """

    values: np.ndarray = field(compare=False)
    checksum: str
    rows: np.ndarray
    blocks: dict[str, slice]

    @classmethod
    def from_array(cls, values: np.ndarray, blocks: dict[str, slice] | None = None) -> Self:
        """Wrap an array of shape (n_samples, n_features)."""
        values = to_kernel_matrix(values)
        blocks = blocks or {EXPRESSION: slice(0, values.shape[1])}
        return cls(values, compute_fingerprint(values), np.arange(len(values)), blocks)

    def __getitem__(self, indices: np.ndarray) -> Self:
        return replace(self, rows=self.rows[indices])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of samples and of features."""
        return len(self.rows), self.values.shape[1]

    @property
    def standardised(self) -> np.ndarray:
        """Z-scores over the whole dataset, which use no outcome. Missing values are 0."""
        scores = self._get_view(standardise_columns)
        return scores if np.array_equal(self.rows, range(len(scores))) else scores[self.rows]

    @property
    def rank_blended(self) -> np.ndarray:
        """Z-scores plus scaled ranks, which follow a threshold in a skewed feature better."""
        return self._get_view(_blend_with_ranks)[self.rows]

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple[TrainingMatrix, np.ndarray]:
        """Return two sets of samples, both imputed with the means of the training samples."""
        X, new = self.values[self.rows[train]], self.values[self.rows[test]]
        # Forests read only the order within the training samples, so shared ranks leak nothing.
        ranks = self._get_view(rank_columns)[self.rows[train]]
        if (columns := self._get_view(_find_incomplete_columns)).size:
            is_known, is_new_known = ~np.isnan(X[:, columns]), ~np.isnan(new[:, columns])
            means = np.nansum(X[:, columns], axis=0) / np.maximum(is_known.sum(axis=0), 1)
            X[:, columns] = np.where(is_known, X[:, columns], means)
            new[:, columns] = np.where(is_new_known & is_known.any(axis=0), new[:, columns], means)
            ranks[:, columns] = rank_columns(X[:, columns])
        return TrainingMatrix(X, ranks), new

    def impute_all(self) -> TrainingMatrix:
        """Return all samples as training data."""
        return self.split(np.arange(len(self.rows)), np.arange(0))[0]

    def _get_view(self, derive: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Memoize ``derive(values)`` per process, since every worker call gets a new copy."""
        if (view := _views.get(key := (self.checksum, derive))) is None:
            if len(_views) >= _MAX_CACHED_VIEWS:
                _views.clear()
            if (view := derive(self.values)).nbytes <= _MAX_CACHED_BYTES:
                _views[key] = view
        return view


def _find_incomplete_columns(values: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.isnan(values).any(axis=0))


def _blend_with_ranks(values: np.ndarray) -> np.ndarray:
    scores = standardise_columns(values)
    ranks = rank_columns(scores).astype(np.float32)
    ranks -= ranks.mean(axis=0)
    ranks *= _RANK_WEIGHT / np.maximum(ranks.std(axis=0), 1e-6)
    return np.add(ranks, scores, out=ranks)
