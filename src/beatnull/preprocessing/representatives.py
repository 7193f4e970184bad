"""Representative drugs, chosen as in Bayer 2013: the medoids of the largest clusters."""

import numpy as np
import pandas as pd

MAX_MISSING = 5
MIN_DISTINCT = 29


def select_representative_drugs(responses: pd.DataFrame, n_drugs: int, *, seed: int) -> list[str]:
    """Cluster the well-measured drugs by their response profiles, and pick a real drug of each.

    The paper's settings are used: 30 clusters, from 50 subsamples of 500 drugs.
    """
    usable = (responses.isna().sum() <= MAX_MISSING) & (responses.nunique() >= MIN_DISTINCT)
    centred = responses.loc[:, usable].sort_index(axis="columns")
    centred -= centred.mean()
    if centred.columns.empty:
        return []
    profiles = (centred / centred.abs().mean()).to_numpy().T
    n_clusters = min(max(30, n_drugs), len(profiles))
    medoids = run_clara(profiles, n_clusters, n_subsamples=50, subsample_size=500, seed=seed)
    sizes = np.bincount(distances(profiles, profiles[medoids]).argmin(axis=1), minlength=n_clusters)
    return list(centred.columns[medoids[np.argsort(-sizes, kind="stable")[:n_drugs]]])


def distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Euclidean distances, scaled up for the coordinates that a pair lacks."""
    from sklearn.metrics.pairwise import nan_euclidean_distances  # slow to import

    return nan_euclidean_distances(first, second)


def run_clara(
    points: np.ndarray, n_clusters: int, *, n_subsamples: int, subsample_size: int, seed: int
) -> np.ndarray:
    """Run PAM on subsamples, and return the medoids that fit all the points best."""
    if len(points) <= subsample_size:
        return run_pam(distances(points, points), n_clusters)
    rng = np.random.default_rng(seed)
    best, lowest = np.zeros(0, int), np.inf
    for _ in range(n_subsamples):
        # As in R, each subsample includes the best medoids so far.
        others = rng.permutation(np.setdiff1d(np.arange(len(points)), best))
        rows = np.concatenate([best, others])[:subsample_size]
        medoids = rows[run_pam(distances(points[rows], points[rows]), n_clusters)]
        cost = distances(points, points[medoids]).min(axis=1).mean()
        if cost < lowest:
            best, lowest = medoids, cost
    return np.sort(best)


def run_pam(distance: np.ndarray, n_clusters: int) -> np.ndarray:
    """Partition around medoids: add the best one at a time, then make the best swaps."""
    medoids: list[int] = []
    nearest = np.full(len(distance), np.inf)
    for _ in range(n_clusters):
        costs = np.minimum(distance, nearest).sum(axis=1)
        costs[medoids] = np.inf
        medoids.append(int(costs.argmin()))
        nearest = np.minimum(nearest, distance[medoids[-1]])
    while True:
        to_medoids = np.vstack([distance[medoids], np.full(len(distance), np.inf)])
        nearest, second = np.sort(to_medoids, axis=0)[:2]
        kept = np.minimum(distance, nearest)
        # Removing a medoid costs only its own points, which fall back on their second nearest.
        membership = np.eye(n_clusters)[to_medoids.argmin(axis=0)]
        costs = kept.sum(axis=1, keepdims=True) + (np.minimum(distance, second) - kept) @ membership
        candidate, slot = np.unravel_index(costs.argmin(), costs.shape)
        if costs[candidate, slot] >= nearest.sum() * (1 - 1e-12):
            return np.sort(medoids)
        medoids[slot] = int(candidate)
