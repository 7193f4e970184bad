"""The 42 internal cluster indices of R's clusterCrit, as its code computes them."""

from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist, pdist, squareform

from beatnull.characteristics.filters import validate_labeled_matrix


class _Partition:
    """Statistics that several indices use. Arrays are by cluster unless named otherwise."""

    def __init__(self, X: np.ndarray, labels: np.ndarray, pair_distances: np.ndarray) -> None:
        self.X, self.labels, self.pair_distances = X, labels, pair_distances
        self.n, self.k = len(X), labels.max() + 1
        self.members = labels == np.arange(self.k)[:, np.newaxis]
        self.sizes = self.members.sum(axis=1)
        self.centres = self.members @ X / self.sizes[:, np.newaxis]
        self.distances = squareform(pair_distances)
        self.to_centres = cdist(X, self.centres)
        self.to_assigned_centre = self.to_centres[np.arange(self.n), labels]
        self.radii = self.members @ self.to_assigned_centre / self.sizes
        self.residuals = X - self.centres[labels]
        self.variances = self.members @ self.residuals**2 / self.sizes[:, np.newaxis]
        self.scatters = self.variances.sum(axis=1) * self.sizes
        self.centre_distances = pdist(self.centres)


def cluster_indices(
    X: ArrayLike, labels: ArrayLike, *, pair_distances: np.ndarray | None = None
) -> dict[str, float]:
    """Return every index under clusterCrit's lower-case name; an undefined one is NaN.

    Parameters
    ----------
    X : array of shape (n_samples, n_genes)
    labels : array of shape (n_samples,)
        Each sample's cluster.
    pair_distances : ndarray, optional
        ``scipy.spatial.distance.pdist(X)``, if it is already computed.
    """
    X, codes = validate_labeled_matrix(X, labels)
    with np.errstate(all="ignore"):
        part = _Partition(X, codes, pdist(X) if pair_distances is None else pair_distances)
        indices = (
            _compute_scatter_indices(part)
            | _compute_centroid_indices(part)
            | _compute_pairwise_indices(part)
            | _compute_dunn_indices(part)
            | _compute_determinant_indices(part)
        )
    return {
        name: float(value) if np.isfinite(value) else np.nan
        for name, value in sorted(indices.items())
    }


def _compute_scatter_indices(part: _Partition) -> dict[str, float]:
    overall = part.X.var(axis=0)
    between_by_gene = part.sizes @ (part.centres - part.X.mean(axis=0)) ** 2
    within, between = part.scatters.sum(), between_by_gene.sum()
    spreads = np.linalg.norm(part.variances, axis=1)
    scattering = spreads.mean() / np.linalg.norm(overall)
    return {
        "ball_hall": np.mean(part.scatters / part.sizes),
        "banfeld_raftery": part.sizes @ np.log(part.scatters / part.sizes),
        "calinski_harabasz": (part.n - part.k) * between / ((part.k - 1) * within),
        "log_ss_ratio": np.log(between / within),
        "ratkowsky_lance": np.sqrt(np.mean(between_by_gene / (part.n * overall)) / part.k),
        "ray_turi": within / (part.n * part.centre_distances.min() ** 2),
        "sd_scat": scattering,
        "s_dbw": scattering + _compute_between_density(part, np.sqrt(spreads.sum()) / part.k),
        "trace_w": within,
    }


def _compute_between_density(part: _Partition, radius: float) -> float:
    """Sum, over pairs of clusters, the samples near their midpoint per sample near a centre."""
    density = 0.0
    for first, second in combinations(range(part.k), 2):
        centres = part.centres[[first, second]]
        samples = part.X[part.members[first] | part.members[second]]
        counts = (cdist([*centres, centres.mean(axis=0)], samples) < radius).sum(axis=1)
        density += counts[2] / np.float64(counts[:2].max())
    return density


def _compute_centroid_indices(part: _Partition) -> dict[str, float]:
    centre_distance, farthest = squareform(part.centre_distances), part.centre_distances.max()
    overlaps = np.where(
        np.eye(part.k), 0, (part.radii + part.radii[:, np.newaxis]) / centre_distance
    )
    to_mean = np.linalg.norm(part.X - part.X.mean(axis=0), axis=1).sum()
    ratios = part.to_assigned_centre / np.where(part.members.T, np.inf, part.to_centres).min(axis=1)
    return {
        "davies_bouldin": overlaps.max(axis=1).mean(),
        "pbm": (farthest * to_mean / (part.k * part.to_assigned_centre.sum())) ** 2,
        "sd_dis": farthest / part.centre_distances.min() * np.sum(1 / centre_distance.sum(axis=1)),
        "wemmert_gancarski": np.maximum(0, part.sizes - part.members @ ratios).sum() / part.n,
    }


def _compute_pairwise_indices(part: _Partition) -> dict[str, float]:
    is_within = squareform(part.labels == part.labels[:, np.newaxis], checks=False)
    within = np.sort(part.pair_distances[is_within])
    between = np.sort(part.pair_distances[~is_within])
    ordered = np.sort(part.pair_distances)
    n_within, n_pairs = np.float64(len(within)), np.float64(len(ordered))
    n_comparisons = n_within * len(between)
    discordant = np.searchsorted(between, within).sum()
    lowest, highest = ordered[: len(within)].sum(), ordered[::-1][: len(within)].sum()
    mean_within, mean_between = within.sum() / n_within, between.mean()

    sums = part.distances @ part.members.T
    intra_cluster = sums[np.arange(part.n), part.labels] / (part.sizes[part.labels] - 1)
    nearest_cluster = np.where(part.members.T, np.inf, sums / part.sizes).min(axis=1)
    widths = (nearest_cluster - intra_cluster) / np.maximum(intra_cluster, nearest_cluster)
    return {
        "c_index": (within.sum() - lowest) / (highest - lowest),
        "gamma": 1 - 2 * discordant / n_comparisons,
        "g_plus": 2 * discordant / (n_pairs * (n_pairs - 1)),
        "tau": (n_comparisons - 2 * discordant)
        / np.sqrt(n_comparisons * (n_pairs // 2) * (n_pairs - 1)),
        "mcclain_rao": mean_within / mean_between,
        "point_biserial": (mean_within - mean_between) * np.sqrt(n_comparisons) / n_pairs,
        "silhouette": np.mean(part.members @ widths / part.sizes),
        "xie_beni": part.scatters.sum() / (part.n * between[0] ** 2),
    }


def _compute_dunn_indices(part: _Partition) -> dict[str, float]:
    separations, widths = [], []
    for (first, second), centre_distance in zip(
        combinations(range(part.k), 2), part.centre_distances, strict=True
    ):
        cross = part.distances[np.ix_(part.members[first], part.members[second])]
        both = [first, second]
        radius = part.sizes[both] @ part.radii[both] / part.sizes[both].sum()
        separations.append([cross.min(), cross.max(), cross.mean(), centre_distance, radius])
    for members, size, radius in zip(part.members, part.sizes, part.radii, strict=True):
        inside = part.distances[np.ix_(members, members)]
        widths.append([inside.max(), inside.sum() / max(size * (size - 1), 1) / 2, 2 * radius])
    ratios = np.min(separations, axis=0)[:, np.newaxis] / np.max(widths, axis=0)
    general = {f"gdi{u + 1}{v + 1}": ratio for (u, v), ratio in np.ndenumerate(ratios)}
    return {"dunn": ratios[0, 0], **general}


def _compute_determinant_indices(part: _Partition) -> dict[str, float]:
    within = _compute_log_determinant(part.residuals, part.k)
    if not np.isfinite(within):
        names = ["det_ratio", "log_det_ratio", "ksq_detw", "scott_symons", "trace_wib"]
        return dict.fromkeys(names, np.nan)
    centred = part.X - part.X.mean(axis=0)
    ratio = _compute_log_determinant(centred, 1) - within
    intra_cluster = [
        _compute_log_determinant(part.residuals[rows] / np.sqrt(rows.sum()), 1)
        for rows in part.members
    ]
    whitened = np.linalg.solve(part.residuals.T @ part.residuals, centred.T @ centred)
    return {
        "det_ratio": np.exp(ratio),
        "log_det_ratio": part.n * ratio,
        "ksq_detw": part.k**2 * np.exp(within),
        "scott_symons": part.sizes @ intra_cluster,
        "trace_wib": np.trace(whitened) - part.X.shape[1],
    }


def _compute_log_determinant(residuals: np.ndarray, n_centres: int) -> float:
    """Return the log determinant of a scatter matrix, or NaN if it is singular."""
    if residuals.shape[1] > len(residuals) - n_centres:
        return np.nan
    values = np.linalg.eigvalsh(residuals.T @ residuals)
    return np.log(values).sum() if values[0] > 1e-12 * values[-1] else np.nan
