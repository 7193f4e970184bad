import igraph
import numpy as np
import pytest
from helpers import read_reference_input, reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.cluster import KMeans

from beatnull.characteristics import (
    characterise,
    cluster_indices,
    information_gain,
    network_descriptors,
    relieff,
    student_t,
)
from beatnull.characteristics.kmeans import fit_k_means
from beatnull.characteristics.summaries import PERCENTILES, compute_summaries

pytestmark = pytest.mark.filterwarnings("error")


def assert_matches(actual, reference_values, **tolerance):
    expected = {
        name: np.nan if reference_values[name] is None else reference_values[name]
        for name in actual
    }
    assert actual == pytest.approx(expected, nan_ok=True, **tolerance)


def test_compute_summaries_matches_psych():
    for name, vector in reference("input_vectors.csv").groupby("name"):
        expected = reference("describe.json")[name]
        expected |= {f"{percent}pc": expected["quantile"][str(percent)] for percent in PERCENTILES}
        assert_matches(compute_summaries(vector["value"].to_numpy()), expected, abs=1e-8)


def test_student_t_and_significance_counts_match_r():
    (X, y, _), expected = read_reference_input("binary"), reference("ttest.csv")
    assert_allclose(student_t(X, y), expected[["t_student", "p_student"]].T, atol=1e-8)
    described = characterise(X, y)
    assert described["tt_p0.01"] == (expected["p_student"] < 0.01).sum()
    assert described["tt_adjusted_p0.001"] == (expected["p_student_bh"] < 0.001).sum()


@pytest.mark.parametrize("name", ["binary", "multiclass"])
def test_filter_scores_match_fselector(name):
    (X, y, _), expected = read_reference_input(name), reference(f"filters_{name}.csv")
    assert_allclose(information_gain(X, y), expected["info_gain_nats"], atol=1e-8)
    assert_allclose(relieff(X, y), expected["relieff_euclidean_k5"], atol=1e-8)


def test_network_descriptors_match_r_igraph():
    X, _, _ = read_reference_input("binary")
    for threshold, expected in reference("graph.json").items():
        assert_matches(network_descriptors(X, threshold=float(threshold)), expected, abs=1e-8)


@given(st.integers(3, 150), st.floats(0.3, 0.9), st.integers(0, 100))
def test_network_descriptors_match_igraph_on_random_graphs(n_genes, threshold, seed):
    X = np.random.default_rng(seed).normal(size=(9, n_genes))
    graph = igraph.Graph.Adjacency(
        np.abs(np.corrcoef(X.T)) >= threshold, mode="max", loops=False
    ).simplify()
    betweenness, actual = np.array(graph.betweenness()), network_descriptors(X, threshold=threshold)
    expected = {
        "diameter": graph.diameter(),
        "components": len(graph.components()),
        "max_coreness": max(graph.coreness()),
        "mean_distance": graph.average_path_length(),
        "betweenness_centralization": np.sum(betweenness.max() - betweenness)
        / ((n_genes - 1) ** 2 * (n_genes - 2) / 2),
    }
    assert_matches({name: actual[name] for name in expected}, expected, abs=1e-9)


@pytest.mark.parametrize("name", ["lowdim", "ties", "highdim"])
@pytest.mark.parametrize("partition", ["k2", "k3", "k4"])
def test_cluster_indices_match_clustercrit(name, partition):
    table = reference(f"input_cluster_{name}.csv")
    expected = reference("clustercrit.json")[name][partition]
    if (name, partition) == ("ties", "k4"):
        expected["scott_symons"] = 3.96217  # R loses a determinant's sign
    actual = cluster_indices(table.filter(regex="^g_"), table[partition])
    assert len(actual) == 42
    assert_matches(actual, expected, rel=1e-5)


@pytest.mark.parametrize("n_clusters", [2, 3, 4])
def test_fit_k_means_reaches_scikit_learn_inertia(n_clusters):
    X, _, _ = read_reference_input("binary")
    labels = fit_k_means(X @ X.T, n_clusters, np.random.default_rng(0))
    best = KMeans(n_clusters, n_init=20, random_state=0).fit(X).inertia_
    assert cluster_indices(X, labels)["trace_w"] <= best * 1.001


def test_characterise_is_invariant_to_class_labels():
    X, y, _ = read_reference_input("binary")
    assert_matches(characterise(X, y == "AML"), characterise(X, y == "ALL"), abs=0)


@pytest.mark.parametrize("X", [np.eye(10, 3), np.ones((10, 4)), np.repeat(np.eye(2, 5), 5, axis=0)])
def test_characterise_returns_nan_for_degenerate_data(X):
    described = characterise(X, np.arange(10) // 5)
    assert np.isnan(described["k4_scott_symons"])
    assert not np.isinf(list(described.values())).any()
