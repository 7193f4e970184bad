import numpy as np
import pytest
from helpers import read_reference_input, reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit

from beatnull import ElasticNetPathCV, LogisticLassoCV

FAMILIES = {"gaussian": (ElasticNetPathCV, "regression"), "binomial": (LogisticLassoCV, "binary")}


def fit(family, tol):
    kind, data = FAMILIES[family]
    X, y, table = read_reference_input(data)
    return kind(cv=table["fold"].to_numpy(), tol=tol).fit(X, y), X


@pytest.mark.parametrize(("family", "tolerance"), [("gaussian", 1e-6), ("binomial", 1e-5)])
def test_penalised_path_matches_glmnet(family, tolerance):
    model, _ = fit(family, 1e-20)
    for _, row in reference(f"glmnet_{family}_path.csv").iterrows():
        index = int(row["index"]) - 1
        coefficients, intercept = model.path_.get_coefficients(index)
        assert model.path_.penalties[index] == pytest.approx(row["lambda"], rel=1e-9)
        assert_allclose([intercept, *coefficients], row.iloc[2:], atol=tolerance)


@pytest.mark.parametrize(("family", "tolerance"), [("gaussian", 1e-6), ("binomial", 1e-4)])
def test_cv_loss_matches_glmnet(family, tolerance):
    model, X = fit(family, 1e-20)
    expected = reference(f"glmnet_{family}_cv.json")
    assert_allclose(model.path_.cv_loss, expected["cvm"], atol=tolerance)
    assert_allclose(model.path_.cv_error, expected["cvsd"], atol=tolerance)
    assert model.penalty_ == pytest.approx(expected["lambda_1se"])
    fitted = model.predict(X) if family == "gaussian" else model.predict_proba(X)[:, 1]
    assert_allclose(fitted, expected["fitted_at_lambda_1se"], atol=tolerance)


@pytest.mark.parametrize("family", FAMILIES)
def test_cv_loss_at_default_tolerance_approximates_glmnet(family):
    model, _ = fit(family, 1e-7)
    assert_allclose(model.path_.cv_loss, reference(f"glmnet_{family}_cv.json")["cvm"], atol=0.01)


@given(
    n_samples=st.integers(12, 70),
    n_genes=st.integers(80, 900),
    is_logistic=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_screening_satisfies_kkt_conditions(n_samples, n_genes, is_logistic, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_genes)) + rng.normal(size=(n_samples, 1))
    y = X[:, 0] + rng.normal(size=n_samples)
    y = (y > np.median(y)) * 1.0 if is_logistic else y
    path = (
        (LogisticLassoCV if is_logistic else ElasticNetPathCV)(cv=3, random_state=0).fit(X, y).path_
    )
    for index in range(0, len(path.penalties), 7):
        coefficients, intercept = path.get_coefficients(index)
        fitted = X @ coefficients + intercept
        residuals = y - (expit(fitted) if is_logistic else fitted)
        gradients = (residuals - residuals.mean()) @ X / X.std(axis=0) / n_samples
        lasso = path.penalties[index] * (1 if is_logistic else 0.5)
        assert np.abs(gradients[coefficients == 0]).max() < lasso + 2e-3 * y.std()


def test_elastic_net_predicts_constant_response():
    X = np.random.default_rng(0).normal(size=(20, 30))
    assert_allclose(ElasticNetPathCV().fit(X, np.full(20, 4.0)).predict(X), 4)


def test_logistic_path_converges_on_heavy_tailed_genes():
    for seed in range(50):
        X, y = np.random.default_rng(seed).standard_t(1, size=(40, 20)), np.arange(40) % 2
        path = LogisticLassoCV(cv=3, n_penalties=20, random_state=0).fit(X, y).path_
        for index, penalty in enumerate(path.penalties):
            coefficients, intercept = path.get_coefficients(index)
            gradients = (y - expit(X @ coefficients + intercept)) @ X / X.std(axis=0) / len(y)
            assert np.abs(gradients).max() < penalty + 2e-3
