from functools import partial

import numpy as np
import pytest
from helpers import read_reference_input, reference
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from beatnull import WideForestClassifier, WideForestRegressor
from beatnull.estimators.forest import LEAF, grow_forest, predict_forest
from beatnull.estimators.training import TrainingMatrix


@pytest.fixture(scope="module", params=["regression", "binary"])
def forests(request):
    X, y, _ = read_reference_input(request.param)
    kind = WideForestRegressor if request.param == "regression" else WideForestClassifier
    fitted = [kind(oob_importances=True, random_state=seed).fit(X, y) for seed in range(20)]
    return request.param, y, fitted


def test_forest_oob_error_and_tree_size_match_r(forests):
    name, y, fitted = forests
    expected = reference("random_forest.json")[name]
    if name == "regression":
        errors = [np.mean((model.oob_prediction_ - y) ** 2) for model in fitted]
    else:
        errors = [
            np.mean(model.classes_[model.oob_prediction_.argmax(axis=1)] != y) for model in fitted
        ]
    leaves = [(model.forest_.gene != LEAF).sum(axis=1).mean() + 1 for model in fitted]
    for actual, distribution in (
        (errors, expected["oob_error"]),
        (leaves, expected["leaves_per_tree"]),
    ):
        assert abs(np.mean(actual) - distribution["mean"]) < distribution["sd"]


@pytest.mark.parametrize(
    ("attribute", "column"),
    [
        ("feature_importances_", "impurity"),
        ("permutation_importances_", "permutation_raw"),
        ("scaled_permutation_importances_", "permutation_scaled"),
    ],
)
def test_forest_importances_match_r(forests, attribute, column):
    name, _, fitted = forests
    expected = reference(f"random_forest_importance_{name}.csv")
    actual = np.array([getattr(model, attribute) for model in fitted])
    distances = (actual.mean(axis=0) - expected[f"{column}_mean"]) / expected[f"{column}_sd"]
    # Two means of 20 seeds differ by 0.32 of a run's sd, and 1.5 is over four times that.
    assert np.abs(distances).max() < 1.5
    assert np.std(distances) < 0.45
    assert 0.8 < np.median(actual.std(axis=0, ddof=1) / expected[f"{column}_sd"]) < 1.25


@given(
    n_samples=st.integers(6, 700),
    n_genes=st.integers(1, 40),
    n_classes=st.sampled_from([0, 2, 3, 5]),
    decimals=st.sampled_from([0, 3]),
    seed=st.integers(0, 1000),
)
def test_grow_forest_root_split_matches_scikit_learn(n_samples, n_genes, n_classes, decimals, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_genes)).round(decimals)
    y = rng.integers(n_classes, size=n_samples) if n_classes else rng.normal(size=n_samples)
    forest = grow_forest(
        TrainingMatrix(X), y, n_classes=n_classes, n_trees=1, seed=seed, n_candidates=n_genes
    )
    stump = (DecisionTreeClassifier if n_classes else DecisionTreeRegressor)(max_depth=1)

    def compute_split_impurity(columns):
        tree = stump.fit(columns, y, sample_weight=forest.counts[0]).tree_
        return (tree.impurity * tree.weighted_n_node_samples)[tree.children_left < 0].sum()

    actual = X[:, [forest.gene[0, 0]]] > forest.value[0, 0]
    assert compute_split_impurity(actual) == pytest.approx(
        compute_split_impurity(X), rel=1e-4, abs=1e-9
    )


def test_second_stage_selects_planted_genes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 1000))
    forest = WideForestRegressor(n_selected=20, random_state=0).fit(X, X[:, 7] + X[:, 900])
    assert set(forest.genes_[:2]) == {7, 900}


def test_forest_predicts_mean_from_constant_genes():
    y = np.arange(20.0)
    predicted = WideForestRegressor(random_state=0).fit(np.ones((20, 3)), y).predict([[0, 1, 2]])
    assert predicted[0] == pytest.approx(y.mean(), abs=0.3)


@pytest.mark.parametrize("n_new", [1, 6, 62, 63])
def test_grow_forest_only_for_preserves_predictions(n_new):
    rng = np.random.default_rng(n_new)
    # With one gene and one tree, only the bootstrap is random.
    X, new, y = rng.normal(size=(80, 1)), rng.normal(size=(n_new, 1)), rng.normal(size=80)
    for seed in range(20):
        grow = partial(grow_forest, TrainingMatrix(X), y, n_classes=0, n_trees=1, seed=seed)
        whole, pruned = grow(), grow(only_for=new)
        assert np.array_equal(predict_forest(pruned, new), predict_forest(whole, new))
        assert n_new > 6 or np.sum(pruned.gene >= 0) < np.sum(whole.gene >= 0)


@pytest.mark.parametrize(("sample_count", "n_classes"), [(200, 0), (200, 3), (2000, 0)])
def test_grow_forest_in_its_fast_form_predicts_as_well_as_the_exact_forest(sample_count, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(sample_count + 500, 200))
    X[:, 1], X[:, 2] = X[:, 1] > 1, 0  # a flag among the numbers, and a constant
    y = X[:, 0] + 3 * X[:, 1] + rng.normal(size=len(X))
    y = np.digitize(y, [0, 1]) if n_classes else y
    errors, training = [], TrainingMatrix(X[500:])
    for size in (0, 8):
        options = {"n_classes": n_classes, "n_trees": 60, "seed": 0, "max_leaf_size": size}
        forest = grow_forest(training, y[500:], **options)
        expected = np.eye(3)[y[:500]] if n_classes else y[:500]
        errors.append(np.square(predict_forest(forest, X[:500]) - expected).mean())
        assert n_classes or set(np.argsort(-forest.impurity_importance)[:2]) == {0, 1}
    assert errors[1] < 1.05 * errors[0] < expected.var()


def test_grow_forest_stops_a_tree_that_uses_up_its_nodes():
    X = np.arange(600.0)[:, np.newaxis]
    y = 1.1 ** (X[:, 0] * 5)  # each best split peels off the largest response
    forest = grow_forest(TrainingMatrix(X), y, n_trees=3, seed=0, max_leaf_size=160)
    assert forest.left_child.max() + 3 >= forest.gene.shape[1] > forest.left_child.max() + 1
    assert (np.diff(predict_forest(forest, X)) >= 0).all()
