"""K-means on the samples' inner products, so that its cost does not grow with the genes.

scikit-learn's takes longer to import than a data set takes to characterise, and has only Lloyd's
method, which ends in worse partitions than Hartigan's, the default of R.
"""

import numpy as np

from beatnull.estimators.kernels.compiled import kernel

_N_STARTS = 20
_MAX_SWEEPS = 100


def fit_k_means(gram: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Return the best of 20 partitions found by Hartigan's method, numbered from 0."""
    starts = rng.permuted(np.tile(np.arange(len(gram)) % n_clusters, (_N_STARTS, 1)), axis=1)
    return starts[np.argmax([_run_hartigan(gram, labels, n_clusters) for labels in starts])]


@kernel
def _run_hartigan(gram: np.ndarray, labels: np.ndarray, n_clusters: int) -> float:
    """Reassign ``labels`` in place until convergence. Return the explained sum of squares."""
    n_samples = len(gram)
    # A cluster's sum of samples: its product with each sample, and with itself.
    products, squares = np.zeros((n_clusters, n_samples)), np.zeros(n_clusters)
    sizes = np.zeros(n_clusters)

    def update_cluster(sample: int, cluster: int, sign: float) -> None:
        squares[cluster] += gram[sample, sample] + 2 * sign * products[cluster, sample]
        sizes[cluster] += sign
        for other in range(n_samples):
            products[cluster, other] += sign * gram[sample, other]

    for sample in range(n_samples):
        update_cluster(sample, labels[sample], 1.0)
    for _ in range(_MAX_SWEEPS):
        n_moved = 0
        for sample in range(n_samples):
            current, best, lowest = labels[sample], labels[sample], np.inf
            for cluster in range(n_clusters if sizes[current] > 1 else 0):
                size = sizes[cluster]
                distance = gram[sample, sample] - 2 * products[cluster, sample] / size
                distance += squares[cluster] / size**2
                if cluster == current:
                    cost = distance * size / (size - 1) * (1 - 1e-9)  # ties do not move
                else:
                    cost = distance * size / (size + 1)
                if cost < lowest:
                    best, lowest = cluster, cost
            if best != current:
                update_cluster(sample, current, -1.0)
                update_cluster(sample, best, 1.0)
                labels[sample] = best
                n_moved += 1
        if n_moved == 0:
            break
    return np.sum(squares / sizes)
