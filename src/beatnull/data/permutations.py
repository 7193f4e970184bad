"""Permutations that break the link between features and outcome, and keep the sample design."""

from collections import defaultdict

import numpy as np
import pandas as pd

MIN_PERMUTATIONS = 40  # with fewer, the swap of two class labels alone keeps p above 0.05
_SUFFICIENT_GROUP_COUNT = 16  # always allows that many


def draw_permutation_indices(
    rng: np.random.Generator,
    n_permutations: int,
    y: np.ndarray,
    *,
    strata: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Return, by permutation and sample, the index of the sample whose outcome it takes.

    Parameters
    ----------
    y : ndarray of shape (n_samples,)
        The outcome's sort key, which shows the groups that have a single outcome.
    strata : ndarray of shape (n_samples,), optional
        Codes from 0, such as those of tissues. Outcomes stay within their stratum.
    groups : ndarray of shape (n_samples,), optional
        Codes from 0, without gaps. Groups with a single outcome exchange it, whatever their sizes.
        Other groups, such as a patient's tumour and normal samples, are permuted within, and
        exchanged with groups of the same size. Samples that share a group and an outcome may be
        replicates, so they move together.
    """
    strata = np.zeros(len(y), int) if strata is None else strata
    if groups is None:
        return _permute_within(rng, n_permutations, strata)
    replicates = encode_replicate_sets(y, groups * (strata.max() + 1) + strata)
    firsts = np.unique(replicates, return_index=True)[1]
    indices = _permute_groups(rng, n_permutations, y[firsts], strata[firsts], groups[firsts])
    return firsts[indices][:, replicates]


def encode_replicate_sets(y: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return a code for the samples that share a group and an outcome, in order of appearance."""
    codes, distinct = pd.factorize(y, use_na_sentinel=False)
    return pd.factorize(groups * len(distinct) + codes)[0]


def count_distinct_permutations(
    y: np.ndarray, groups: np.ndarray | None, strata: np.ndarray | None = None
) -> int:
    """Count the distinct outcomes that permutation can give, up to `MIN_PERMUTATIONS`."""
    if strata is None and groups is not None and groups.max() + 1 >= _SUFFICIENT_GROUP_COUNT:
        values, counts = np.unique_counts(y)
        if len(set(groups[y != values[counts.argmax()]])) > 1:
            return MIN_PERMUTATIONS
    rng = np.random.default_rng(0)
    indices = draw_permutation_indices(rng, 10 * MIN_PERMUTATIONS, y, strata=strata, groups=groups)
    return min(len({permuted.tobytes() for permuted in y[indices]}), MIN_PERMUTATIONS)


def _permute_groups(
    rng: np.random.Generator, count: int, y: np.ndarray, strata: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    cells = groups * (strata.max() + 1) + strata
    within = _permute_within(rng, count, cells)
    representative = np.empty(groups.max() + 1, y.dtype)
    representative[groups] = y
    is_mixed = np.bincount(groups, y != representative[groups]) > 0
    uniform, mixed = defaultdict(list), defaultdict(list)
    by_group = np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    for members, has_several_outcomes in zip(by_group, is_mixed, strict=True):
        if has_several_outcomes:
            mixed[strata[members].tobytes()].append(members)
        else:
            uniform[frozenset(strata[members].tolist())].append(members)
    indices = np.empty_like(within)
    for exchangeable in uniform.values():
        partners = np.argsort(rng.random((count, len(exchangeable))), axis=1)
        firsts, sizes = np.transpose([(members[0], len(members)) for members in exchangeable])
        indices[:, np.concatenate(exchangeable)] = firsts[partners].repeat(sizes, axis=1)
    for table in map(np.array, mixed.values()):
        partners = np.argsort(rng.random((count, len(table))), axis=1)
        indices[:, table.ravel()] = np.take_along_axis(
            within, table[partners].reshape(count, -1), 1
        )
    return indices


def _permute_within(rng: np.random.Generator, count: int, strata: np.ndarray) -> np.ndarray:
    indices = np.empty((count, len(strata)), np.int64)
    jittered = strata + rng.random((count, len(strata))) / 2
    indices[:, np.argsort(strata, kind="stable")] = np.argsort(jittered, axis=1)
    return indices
