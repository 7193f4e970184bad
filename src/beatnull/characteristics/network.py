"""Global descriptors of the genes' correlation network, from igraph."""

import numpy as np
from numpy.typing import ArrayLike

from beatnull.estimators.training import TrainingMatrix


def network_descriptors(X: ArrayLike, *, threshold: float = 0.5) -> dict[str, float]:
    """Describe the graph that joins genes whose absolute correlation reaches the threshold.

    Distances are over connected pairs. Descriptors that a graph does not define are missing.
    """
    import igraph  # slow to import

    Z = TrainingMatrix(np.asarray(X)).standardised
    n_genes = Z.shape[1]
    edges = np.argwhere(np.triu(np.abs(Z.T @ Z) >= threshold * (len(Z) - 1), 1))
    graph = igraph.Graph(n_genes, edges)
    degrees, betweenness = np.array(graph.degree()), np.array(graph.betweenness())
    components = graph.connected_components().sizes()
    # One search gives both the diameter and the mean distance.
    distances = graph.path_length_hist(directed=False)
    star_degree = (n_genes - 1.0) * (n_genes - 2)  # a star is the most centralised graph
    star_betweenness = star_degree * (n_genes - 1) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "edges": graph.ecount(),
            "density": graph.density(),
            "mean_degree": degrees.mean(),
            "max_degree": degrees.max(),
            "components": len(components),
            "largest_component": max(components),
            "diameter": max((length for length, _, count in distances.bins() if count), default=0),
            "mean_distance": distances.mean if distances.n else np.nan,
            "transitivity": graph.transitivity_undirected(),
            "mean_local_transitivity": graph.transitivity_avglocal_undirected(),
            "assortativity_degree": graph.assortativity_degree(directed=False),
            "degree_centralization": np.sum(degrees.max() - degrees) / star_degree,
            "betweenness_centralization": np.sum(betweenness.max() - betweenness)
            / star_betweenness,
            "max_coreness": max(graph.coreness()),
        }
