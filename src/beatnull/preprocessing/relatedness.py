"""Partial correlations between the expression profiles of samples.

Samples of one tissue or class correlate through factors that their neighbours share. Replicates
also correlate given those neighbours, which is how one leaks the outcome of another.
"""

from collections.abc import Iterator

import numpy as np
import scipy

MAX_CLUSTER_SIZE = 48
_N_NEIGHBOURS = 64
_N_OUTSIDERS = 15
_MAX_GENES = 2000
_MAX_COMPARED_MEMBERS = 12  # that are compared, in a large block
_ROWS_PER_CHUNK = 1000
_N_PERMUTATIONS = 99


class Profiles:
    """The standardised profiles of a panel, each with its nearest neighbours."""

    def __init__(self, expression: np.ndarray) -> None:
        values: np.ndarray = expression[:, :_MAX_GENES].astype(np.float32)
        values = np.nan_to_num(values - np.nanmean(values, axis=0))
        values /= np.maximum(values.std(axis=0), 1e-12)
        values -= values.mean(axis=1, keepdims=True)
        self._unit = values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-12)
        self.n_samples, self.n_genes = values.shape
        starts = range(0, self.n_samples, _ROWS_PER_CHUNK)
        nearest, closeness = zip(*map(self._find_nearest, starts), strict=True)
        self._neighbours, self._closeness = np.vstack(nearest), np.vstack(closeness)

    def remove_leading_axes(self, axis_count: int) -> Profiles:
        """Return the profiles without their leading principal axes, such as a study's offset."""
        left, lengths, right = scipy.sparse.linalg.svds(self._unit, axis_count, tol=1e-3, rng=0)
        return Profiles(self._unit - left * lengths @ right)

    def compute_correlations(self, members: np.ndarray) -> np.ndarray:
        """Return the pairwise correlations of ``members``, without any adjustment."""
        rows = self._unit[members]
        return (rows @ rows.T)[np.triu_indices(len(members), 1)]

    def compute_clustering_p_value(self, codes: np.ndarray, strata: np.ndarray) -> float:
        """Test whether samples with equal ``codes`` are more alike than others of their stratum.

        A negative code marks a sample that is left out.
        """
        rows = np.flatnonzero(codes >= 0)
        rows = rows[np.argsort(strata[rows], kind="stable")]
        profiles, rng = self._unit[rows], np.random.default_rng(0)
        jitter = np.vstack([np.zeros(len(rows)), rng.random((_N_PERMUTATIONS, len(rows))) / 2])
        statistics = []
        for order in np.argsort(strata[rows] + jitter, kind="stable"):
            entries = np.ones(len(rows), np.float32), (codes[rows][order], np.arange(len(rows)))
            statistics.append(np.square(scipy.sparse.csr_array(entries) @ profiles).sum())
        return float(np.mean(np.array(statistics) >= statistics[0] * (1 - 1e-5)))

    def compute_relatedness(self, members: np.ndarray) -> np.ndarray:
        """Return the pairwise partial correlations of ``members``, given their neighbours."""
        compared = members[:_MAX_COMPARED_MEMBERS]
        by_closeness = self._neighbours[compared].T.ravel()
        outsiders = list(dict.fromkeys(by_closeness[~np.isin(by_closeness, members)].tolist()))
        # Centred profiles sum to zero, so all the outsiders together would explain the members.
        n_outsiders = min(_N_OUTSIDERS, (self.n_samples - len(members)) // 2, self.n_genes // 5)
        both = self._unit[[*outsiders[:n_outsiders], *compared]].astype(float)
        gram, split = both @ both.T, len(both) - len(compared)
        among_outsiders = gram[:split, :split] + 1e-6 * np.eye(split)
        explained = gram[split:, :split] @ np.linalg.solve(among_outsiders, gram[:split, split:])
        residual = gram[split:, split:] - explained
        lengths = np.sqrt(np.maximum(np.diag(residual), 1e-4))
        return (residual / np.outer(lengths, lengths))[np.triu_indices(len(compared), 1)]

    def iter_clusters(self, min_correlation: float) -> Iterator[np.ndarray]:
        """Yield each small set of samples that are mutual nearest neighbours."""
        hashes = np.asarray(np.random.default_rng(0).integers(2**56, size=self.n_samples))
        # Two samples with their k nearest are the same set if their hashes have the same sum.
        sums = hashes[:, np.newaxis] + np.cumsum(hashes[self._neighbours], axis=1)
        for n_others in range(1, min(MAX_CLUSTER_SIZE, self.n_samples // 2)):
            samples = np.flatnonzero(self._closeness[:, n_others - 1] >= min_correlation)
            _, codes, sizes = np.unique(
                sums[samples, n_others - 1], return_inverse=True, return_counts=True
            )
            yield from (
                samples[codes == code] for code in dict.fromkeys(codes[sizes[codes] > n_others])
            )

    def compute_isolation(self, cluster: np.ndarray) -> float:
        """Return the mean gap between the lowest internal and highest external correlation."""
        inside, outside = self._closeness[cluster, len(cluster) - 2 : len(cluster)].T
        return float(np.mean(inside - outside))

    def compute_neighbour_agreement(self, codes: np.ndarray) -> float:
        """Return the fraction of samples whose nearest neighbour has the same code."""
        return float(np.mean((codes == codes[self._neighbours[:, 0]])[codes >= 0]))

    def _find_nearest(self, start: int) -> tuple[np.ndarray, np.ndarray]:
        correlations = self._unit[start : start + _ROWS_PER_CHUNK] @ self._unit.T
        np.fill_diagonal(correlations[:, start:], -np.inf)
        n_kept = min(_N_NEIGHBOURS, self.n_samples - 1)
        nearest = np.argpartition(-correlations, n_kept - 1, axis=1)[:, :n_kept]
        closeness = np.take_along_axis(correlations, nearest, axis=1)
        order = np.argsort(-closeness, axis=1, kind="stable")
        return np.take_along_axis(nearest, order, axis=1), np.take_along_axis(
            closeness, order, axis=1
        )
