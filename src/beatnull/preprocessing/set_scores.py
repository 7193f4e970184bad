"""Score gene sets within each sample."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import scipy


def build_membership(sets: Mapping[str, Sequence[str]], genes: pd.Index) -> scipy.sparse.csc_array:
    """Return a 0/1 matrix of shape (n_genes, n_sets). Every member must be among ``genes``."""
    rows = genes.get_indexer([gene for members in sets.values() for gene in members])
    starts = np.cumsum([0, *map(len, sets.values())])
    return scipy.sparse.csc_array((np.ones(len(rows)), rows, starts), (len(genes), len(sets)))


def compute_set_scores(values: np.ndarray, membership: scipy.sparse.csc_array) -> np.ndarray:
    """Return the mean percentile rank, within each sample, of each set's measured genes.

    A sample's scores depend only on the order of its own values (Foroutan et al. 2018).

    Examples
    --------
    >>> membership = build_membership({"set": ["a", "d"]}, pd.Index(list("abcd")))
    >>> compute_set_scores(np.array([[9.0, 1.0, 2.0, 7.0]]), membership)
    array([[0.875]])
    """
    ranks = pd.DataFrame(values).rank(axis="columns", pct=True).to_numpy()
    counts = ~np.isnan(ranks) @ membership
    return np.nan_to_num(ranks) @ membership / np.where(counts > 0, counts, np.nan)
