from itertools import combinations

import numpy as np
import pytest
from helpers import read_reference_input, reference
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVR

from beatnull import TunedSVC, TunedSVR
from beatnull.estimators.training import TrainingMatrix


def split_reference(name):
    X, y, table = read_reference_input(name)
    train = (table["split"] == "train").to_numpy()
    return X[train], y[train], X[~train]


@pytest.mark.parametrize("name", ["binary", "multiclass"])
def test_svc_matches_e1071(name):
    X, y, new = split_reference(name)
    for fit in reference("svm.json")[name]["fits"]:
        weighted = fit["reciprocal_class_weights"]
        model = TunedSVC(costs=[fit["cost"]], weigh_classes=weighted, tol=1e-8).fit(X, y)
        assert list(model.predict(new)) == fit["predicted"]
        decisions = model.machine_.decision_function(model.training_.radial_kernel_to(new)).T
        for row, (first, second) in enumerate(combinations(model.classes_, 2)):
            given = fit["decision"]
            expected_values = given.get(f"{first}/{second}") or np.negative(
                given[f"{second}/{first}"]
            )
            shift = expected_values[0] - decisions[row, 0]
            assert_allclose(decisions[row] + shift, expected_values, atol=1e-6)
            assert abs(shift) < 1e-6 or abs(shift) == pytest.approx(
                compute_intercept_slack(model, row), abs=1e-6
            )


def compute_intercept_slack(model, row):
    """Return how far the intercept can move and stay optimal.

    With every weight at its bound, a whole interval is optimal. We take its middle, which is
    LIBSVM's rule too, but a rounding error of 1e-17 in one weight sends LIBSVM to an end.
    """
    signs = np.sign(model.machine_.weights[row])
    margins = signs * model.machine_.decision_function(model.training_.radial_kernel)[:, row]
    return 1 - margins[signs != 0].max()


def test_svr_matches_e1071():
    X, y, new = split_reference("regression")
    for fit in reference("svm.json")["regression"]["fits"]:
        model = TunedSVR(epsilons=[fit["epsilon"]], cost=fit["cost"], tol=1e-8).fit(X, y)
        assert_allclose(model.predict(new), fit["predicted"], atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_svr_tuning_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40, 4))
    y, folds, grid = X[:, 0] + rng.normal(size=40), np.arange(40) % 5, [0.05, 0.3, 0.6, 1.0]
    scaled, target = TrainingMatrix(X).standardised, (y - y.mean()) / y.std(ddof=1)
    errors = [
        np.sum(
            (
                cross_val_predict(
                    SVR(gamma="auto", epsilon=epsilon), scaled, target, cv=PredefinedSplit(folds)
                )
                - target
            )
            ** 2
        )
        for epsilon in grid
    ]
    assert (
        TunedSVR(epsilons=grid, cv=folds).fit(X, y).machine_.tuned_value == grid[np.argmin(errors)]
    )


def test_principal_scores_match_prcomp():
    X, _, new = split_reference("regression")
    expected = reference("pca.json")
    training, test = TrainingMatrix(X).project_on_components(new, 5)
    assert_allclose(training.std(axis=0, ddof=1), expected["sdev"], atol=1e-8)
    expected_values = np.transpose(list(expected["scores"].values()))
    assert_allclose(test * np.sign(test[0] * expected_values[0]), expected_values, atol=1e-8)


def test_radial_kernel_of_a_large_matrix_matches_scikit_learn():
    X = np.random.default_rng(0).normal(1e4, 1, (50, 20_000))
    training, scaled = TrainingMatrix(X[:40]), (X - X[:40].mean(0)) / X[:40].std(0, ddof=1)
    kernel = np.vstack([training.radial_kernel, training.radial_kernel_to(X[40:])])
    assert_allclose(kernel, rbf_kernel(scaled, scaled[:40]), atol=1e-5)
