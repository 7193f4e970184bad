"""All characteristics of a data set, named by their group."""

from collections.abc import Callable, Container, Iterable, Mapping

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist

from beatnull.characteristics.cluster_quality import cluster_indices
from beatnull.characteristics.filters import (
    information_gain,
    relieff,
    student_t,
    validate_labeled_matrix,
)
from beatnull.characteristics.kmeans import fit_k_means
from beatnull.characteristics.network import network_descriptors
from beatnull.characteristics.separation import measure_separation
from beatnull.characteristics.summaries import compute_summaries

_GROUP_OF_PREFIX = {
    "n": "size",
    "tt": "t_test",
    "ig": "filter",
    "rf": "filter",
    "net": "network",
    "k2": "clusters",
    "k3": "clusters",
    "k4": "clusters",
    "sep": "ours",
}
_THRESHOLDS = (0.05, 0.01, 0.001)

type _ByPrefix = Mapping[str, Mapping[str, float]]


def get_group(name: str) -> str | None:
    """Return a characteristic's group, or None for any other column."""
    return _GROUP_OF_PREFIX.get(name.partition("_")[0])


def list_characteristics(groups: Container[str], columns: Iterable[str]) -> list[str]:
    """Return the columns that are characteristics of these groups."""
    return [name for name in columns if get_group(name) in groups]


def _compute_oriented_t(X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return t statistics and p-values. Neither class is the control, so the skew is positive."""
    t, p_values = student_t(X, y)
    return -t if np.sum(t**3) < 0 else t, p_values


def _describe_t_tests(X: np.ndarray, y: np.ndarray) -> _ByPrefix:
    t, p_values = _compute_oriented_t(X, y)
    adjusted = scipy.stats.false_discovery_control(p_values)
    counts = {f"p{level}": int(np.sum(p_values < level)) for level in _THRESHOLDS}
    counts["p_total"] = sum(counts.values())
    counts |= {f"adjusted_p{level}": int(np.sum(adjusted < level)) for level in _THRESHOLDS}
    return {"tt": compute_summaries(t) | counts}


def _describe_filters(X: np.ndarray, y: np.ndarray) -> _ByPrefix:
    return {"ig": compute_summaries(information_gain(X, y)), "rf": compute_summaries(relieff(X, y))}


def _describe_clusters(X: np.ndarray, y: np.ndarray) -> _ByPrefix:
    centred, rng = X - X.mean(axis=0), np.random.default_rng(0)
    gram, distances = centred @ centred.T, pdist(X)
    return {
        f"k{k}": cluster_indices(X, fit_k_means(gram, k, rng), pair_distances=distances)
        for k in (2, 3, 4)
    }


GROUPS: dict[str, Callable[[np.ndarray, np.ndarray], _ByPrefix]] = {
    "t_test": _describe_t_tests,
    "filter": _describe_filters,
    "network": lambda X, y: {"net": network_descriptors(X)},
    "clusters": _describe_clusters,
    "ours": lambda X, y: {"sep": measure_separation(X, y, _compute_oriented_t(X, y)[0])},
}


def characterise(X: ArrayLike, y: ArrayLike, groups: Iterable[str] = GROUPS) -> dict[str, float]:
    """Describe a data set of two classes, each of at least 5 samples, without missing values.

    The sizes come first, and then the characteristics of ``groups``. Swapping the names of the
    classes changes nothing. Undefined characteristics are NaN.
    """
    X, y = validate_labeled_matrix(X, y)
    sizes = np.bincount(y)
    if len(sizes) != 2 or sizes.min() < 5:
        raise ValueError(
            f"y must have two classes of at least 5 samples, got sizes {sizes.tolist()}."
        )
    y = (y != y[0]).astype(int)
    by_prefix: dict[str, Mapping[str, float]] = {
        "n": {
            "samples": len(X),
            "genes": X.shape[1],
            "smaller_class": int(sizes.min()),
            "larger_class": int(sizes.max()),
        }
    }
    for group in groups:
        by_prefix |= GROUPS[group](X, y)
    return {
        f"{prefix}_{name}": float(value) if np.isfinite(value) else np.nan
        for prefix, values in by_prefix.items()
        for name, value in values.items()
    }
