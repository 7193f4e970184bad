"""Where samples outnumber genes, nothing holds a number for every two of them."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import DEFAULT_PATH, simulate_study
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

import beatnull
from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, SurvivalOutcome
from beatnull.estimators.fold_models import Fold, Hyperparameters
from beatnull.estimators.registry import BUILT_IN_SPECS
from beatnull.estimators.training import TrainingMatrix
from beatnull.evaluation.metrics import METRICS, compute_scores
from beatnull.meta_learning import preparation


@pytest.mark.parametrize("labeling", ["regression", "binary", "survival"])
def test_every_model_and_metric_of_6000_samples_needs_less_than_one_square(labeling):
    rng, n_samples = np.random.default_rng(0), 6000
    X = rng.normal(size=(n_samples + 200, 8))
    signal = X[:, 0] + rng.normal(0, 0.5, len(X))
    outcome = {
        "regression": ContinuousOutcome(signal),
        "binary": CategoricalOutcome(1.0 * (signal > 0), classes=["a", "b"]),
        "survival": SurvivalOutcome(np.column_stack([np.exp(-signal), np.ones(len(X))])),
    }[labeling]
    inner_folds = np.arange(n_samples) % 2
    fold = Fold(TrainingMatrix(X[200:]), X[:200], inner_folds, Hyperparameters(5, 4, 2), 0)
    tracemalloc.start()
    for spec in (spec for spec in BUILT_IN_SPECS if spec.labeling == labeling):
        predicted = spec.predict(fold, outcome.values[200:], len(outcome.classes)).values
        scores = compute_scores(outcome[:200], predicted)
        if not spec.model.startswith("pca"):
            assert max(scores.get(name, 0) for name in ("r2", "accuracy", "c_index")) > 0.55
    METRICS[outcome.metric].score(outcome, outcome.targets)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n_samples**2


def test_principal_components_of_a_tall_matrix_are_scikit_learns():
    X = np.random.default_rng(0).normal(size=(300, 12)) * np.arange(1, 13)
    expected = PCA(5).fit(X[20:])
    known, new = TrainingMatrix(X[20:]).project_on_components(X[:20], 5)
    assert_allclose(np.abs(np.vstack([new, known])), np.abs(expected.transform(X)), atol=1e-8)


def test_an_auc_with_ties_is_scikit_learns():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=2500)
    probabilities = (rng.random(2500) * 0.7 + 0.2 * y).round(2)
    outcome = CategoricalOutcome(1.0 * y, classes=["a", "b"])
    score = METRICS["auc"].score(outcome, np.column_stack([1 - probabilities, probabilities]))
    assert score == pytest.approx(roc_auc_score(y, probabilities))


def test_a_large_data_set_is_forecast_from_a_draw_and_planned_to_its_size(monkeypatch):
    monkeypatch.setattr(preparation, "_MAX_MINORITY_SIZE", 20)
    X, responses = simulate_study(200)
    classes = pd.Series(np.arange(200) < 100, responses["planted"].sort_values().index)
    table = beatnull.forecast(X, classes, params=DEFAULT_PATH)
    assert list(table["n_samples"].unique()) == [40, 200]
    assert "40 of them were drawn at random" in " ".join(table.attrs["notes"])
