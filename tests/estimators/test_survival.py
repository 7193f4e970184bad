import numpy as np
import pytest
from helpers import reference
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

from beatnull import CoxElasticNetCV, CoxRidgeCV, WideForestSurvival
from beatnull.estimators import likelihood
from beatnull.estimators.concordance import (
    compute_harrell_c,
    compute_integrated_brier,
    compute_uno_c,
)
from beatnull.estimators.risk_sets import RiskSets

TABLE, EXPECTED = reference("input_survival.csv"), reference("survival.json")
X, Y = TABLE.filter(regex="^g_").to_numpy(), TABLE[["time", "event"]].to_numpy()
OUTCOME = RiskSets(*Y.T)


def test_cox_ridge_path_matches_glmnet():
    model = CoxRidgeCV(n_penalties=30, cv=TABLE["fold"], tol=1e-14).fit(X, Y)
    expected = EXPECTED["ridge"]
    assert_allclose(model.path_.penalties[:20], expected["lambda"], rtol=1e-5)
    # At its first penalty, glmnet reports zeros in place of the fit.
    assert_allclose(model.path_.coefficients.T[1:20], expected["coefficients"][1:], atol=1e-6)
    # glmnet interpolates each fold's own path, so on so flat a curve its choice is a step away.
    assert abs(np.log(model.penalty_ / expected["best"])) < 1.01 * np.log(100) / 29


def test_cox_elastic_net_path_matches_glmnet():
    model = CoxElasticNetCV(n_penalties=30, cv=TABLE["fold"], tol=1e-14, whole_path=True).fit(X, Y)
    expected = EXPECTED["elastic_net"]
    assert_allclose(model.path_.penalties[:20], expected["lambda"], rtol=1e-5)
    assert_allclose(
        [model.path_.get_coefficients(index)[0] for index in range(20)],
        expected["coefficients"],
        atol=1e-3,
    )
    assert model.penalty_ == pytest.approx(expected["best"], rel=1e-5)


def test_cox_early_stopping_selects_same_model():
    whole, short = (
        CoxElasticNetCV(cv=TABLE["fold"], whole_path=whole_path).fit(X, Y)
        for whole_path in (True, False)
    )
    assert len(short.path_.penalties) < len(whole.path_.penalties)
    assert_allclose(short.coef_, whole.coef_)


def test_fit_cox_and_martingale_residuals_match_r(monkeypatch):
    monkeypatch.setattr(likelihood, "L2_PENALTY", 0.0)
    coefficients = likelihood.fit_cox(X[:, :3], OUTCOME)
    assert_allclose(coefficients, EXPECTED["coefficients"], atol=1e-5)
    assert_allclose(
        OUTCOME.compute_martingale_residuals(X[:, :3] @ coefficients),
        EXPECTED["martingale"],
        atol=1e-4,
    )


def test_survival_metrics_match_r_and_scikit_survival():
    times = np.linspace(0.2, 2, 7)
    surviving = np.exp(-np.outer(np.exp(X[:, 0]), times))
    assert compute_harrell_c(OUTCOME, X[:, 0].round()) == pytest.approx(
        EXPECTED["harrell"], abs=1e-6
    )
    assert compute_uno_c(OUTCOME, X[:, 0].round()) == pytest.approx(EXPECTED["uno"])
    assert compute_integrated_brier(OUTCOME, surviving, times) == pytest.approx(
        EXPECTED["integrated_brier"]
    )


@pytest.mark.parametrize("model", [CoxRidgeCV(), CoxElasticNetCV(), WideForestSurvival()])
def test_survival_estimator_supports_cross_val_score(model):
    model = clone(model).set_params(random_state=0)
    assert cross_val_score(model, X[:, :10], Y, cv=3).mean() > 0.65
    with pytest.raises(ValueError, match="events as 0 or 1"):
        model.fit(X, Y + 1)
