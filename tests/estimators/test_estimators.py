import numpy as np
import pytest
from helpers import simulate_study
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

import beatnull
from beatnull.estimators.folds import assign_folds


@parametrize_with_checks(
    [
        beatnull.WideForestRegressor(n_estimators=20),
        beatnull.WideForestClassifier(n_estimators=20),
        beatnull.WideForestClassifier(n_estimators=20, n_selected=3),
        beatnull.ElasticNetPathCV(),
        beatnull.LogisticLassoCV(),
        beatnull.TunedSVR(),
        beatnull.TunedSVC(),
        beatnull.MixedModelRegressor(),
        beatnull.MixedModelClassifier(),
    ]
)
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


@given(st.lists(st.integers(0, 3), min_size=10, max_size=80), st.integers(2, 10))
def test_assign_folds_balances_classes(classes, n_folds):
    classes = np.array(classes)
    folds = assign_folds(classes, n_folds, np.random.default_rng(0), strata=classes)
    for members in [classes == label for label in range(4)] + [classes <= 1, classes >= 0]:
        assert np.ptp(np.bincount(folds[members], minlength=n_folds)) <= 1


def test_assign_folds_ignores_row_order_of_ties():
    rng = np.random.default_rng(0)
    together = [np.equal(*assign_folds(np.zeros(20), 2, rng)[:2]) for _ in range(400)]
    assert 0.4 < np.mean(together) < 0.55


def test_assign_folds_keeps_groups_together():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(12), 3)
    folds = assign_folds(rng.normal(size=36), 4, rng, groups=groups)
    assert (np.ptp(folds.reshape(12, 3), axis=1) == 0).all()
    assert len(set(folds)) == 4


@pytest.mark.parametrize(("given", "n_genes"), [(0.3, 18), (1.0, 60), ("sqrt", 7), ("log2", 5)])
def test_max_features_follows_scikit_learn(given, n_genes):
    X, responses = simulate_study()
    actual, expected = (
        beatnull.WideForestRegressor(max_features=value, n_estimators=20, random_state=0)
        .fit(X, responses["planted"])
        .predict(X)
        for value in (given, n_genes)
    )
    assert (actual == expected).all()


@pytest.mark.parametrize("name", ["ElasticNetPathCV", "LogisticLassoCV", "TunedSVR", "TunedSVC"])
def test_cv_accepts_splitters_and_splits(name):
    (X, responses), estimator = simulate_study(), getattr(beatnull, name)
    y = (responses["planted"] > 6).astype(int)
    first, *others = (
        estimator(cv=cv).fit(X, y).predict(X)
        for cv in (np.arange(30) // 6, KFold(5), list(KFold(5).split(X)))
    )
    assert all((first == other).all() for other in others)
    with pytest.raises(ValueError, match="exactly once"):
        estimator(cv=ShuffleSplit(3)).fit(X, y)
