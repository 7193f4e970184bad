"""The cross-validation loop."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

type Split = tuple[np.ndarray, np.ndarray]
"""The indices of the training samples and of the test samples."""


def iter_splits(
    folds: np.ndarray, groups: np.ndarray | None = None, *, is_sequential: bool = False
) -> Iterator[Split]:
    """Yield a split for each fold code, in increasing order.

    Parameters
    ----------
    folds : ndarray of shape (n_samples,)
        Fold codes. A sample with code -1 is never tested.
    groups : ndarray of shape (n_samples,), optional
        Group codes. A sample that shares its group with a test sample is not trained on.
    is_sequential : bool, default False
        Train only on the folds with lower codes.
    """
    for fold in np.unique(folds[folds >= 0]):
        is_test = folds == fold
        is_train = folds < fold if is_sequential else ~is_test
        if groups is not None:
            is_train &= ~np.isin(groups, groups[is_test])
        yield np.flatnonzero(is_train), np.flatnonzero(is_test)


def pool_predictions(parts: Iterable[tuple[ArrayLike, ArrayLike]], n_samples: int) -> np.ndarray:
    """Order the folds' ``(test_indices, predictions)`` by sample. Untested samples get NaN."""
    indices, predictions = map(np.concatenate, zip(*parts, strict=True))
    pooled = np.full((n_samples, *predictions.shape[1:]), np.nan)
    pooled[indices] = predictions
    return pooled


def cross_validate(
    fit_predict: Callable[[np.ndarray, np.ndarray], np.ndarray],
    folds: np.ndarray,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Return the out-of-fold predictions of ``fit_predict(train_indices, test_indices)``.

    Examples
    --------
    >>> y = np.array([1.0, 3.0, 8.0])
    >>> folds = np.array([0, 1, -1])
    >>> cross_validate(lambda train, test: np.full(len(test), y[train].mean()), folds)
    array([5.5, 4.5, nan])
    """
    parts = ((test, fit_predict(train, test)) for train, test in iter_splits(folds, groups))
    return pool_predictions(parts, len(folds))
