"""Stratified cross-validation folds."""

import numpy as np


def assign_folds(
    y: np.ndarray,
    n_folds: int,
    rng: np.random.Generator,
    *,
    strata: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Assign samples to folds that each span the range of the outcome.

    Parameters
    ----------
    y : ndarray of shape (n_samples,)
        Responses or class numbers. Ties are broken at random, so the order of the rows does not
        reach the folds.
    strata : ndarray of shape (n_samples,), optional
        Class numbers that rise with ``y``. Each is spread over the folds as evenly as possible.
    groups : ndarray of shape (n_samples,), optional
        Numbers from 0, without gaps. A group stays in one fold.

    Returns
    -------
    ndarray of shape (n_samples,)
        Fold numbers from 0. There are fewer than ``n_folds`` if there are fewer groups.
    """
    strata = np.zeros(len(y)) if strata is None else strata
    if groups is not None:
        sizes = np.bincount(groups)
        group_y, group_strata = np.bincount(groups, y) / sizes, np.bincount(groups, strata) / sizes
        return assign_folds(group_y, n_folds, rng, strata=group_strata)[groups]
    positions = np.arange(len(y))
    by_outcome = np.lexsort((rng.random(len(y)), y, strata))
    # Neighbours in the outcome go to different folds, in an order that is drawn for each round.
    shuffled = by_outcome[
        np.lexsort((rng.random(len(y)), positions // n_folds, strata[by_outcome]))
    ]
    folds = np.empty(len(y), np.int64)
    folds[shuffled] = positions % n_folds
    return folds
