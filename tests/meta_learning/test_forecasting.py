from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import TRAINING_TABLE, read_reference_input, reference
from numpy.testing import assert_allclose

import beatnull
from beatnull import InputError
from beatnull.characteristics import characterise
from beatnull.estimators.classic import predict_knn_votes, predict_lda_posteriors
from beatnull.meta_learning import replication
from beatnull.meta_learning.corpus import read_training_table
from beatnull.meta_learning.forecaster import Forecaster, fit_forecaster
from beatnull.meta_learning.measurement import CLASSIFIERS, MeasurementConfig, measure_errors
from beatnull.meta_learning.meta_table import ERRORS
from beatnull.meta_learning.regressors import (
    fit_bayesian_glm,
    fit_predict_bayesian,
    fit_predict_linear,
)
from beatnull.meta_learning.simulator import (
    SIMULATIONS,
    Scenario,
    build_block_correlation,
    simulate_dataset,
)

R_NAMES = {
    **{"nBiom": "n_genes", "sdW": "technical_sd", "sdB": "biological_sd", "gamma": "decay"},
    **{
        "foldMin": "min_fold_change",
        "diffExpr": "has_signal",
        "sigma": "effect_sd",
        "nRep": "n_replicates",
    },
}


@pytest.mark.parametrize("name", ["binary", "multiclass"])
def test_lda_and_knn_match_r(name):
    (X, labels, table), expected = read_reference_input(name), reference("lda_knn.json")[name]
    (classes, y), train = np.unique(labels, return_inverse=True), table["split"] == "train"
    posteriors = predict_lda_posteriors(X[train], y[train], X[~train])
    assert_allclose(
        posteriors.T, [expected["lda_posterior"][label] for label in classes], atol=1e-8
    )
    votes = predict_knn_votes(X[train], y[train], X[~train])
    assert_allclose(votes.max(axis=1), expected["knn_winning_share"])
    assert_allclose(
        votes[np.arange(len(votes)), np.searchsorted(classes, expected["knn_predicted"])],
        votes.max(axis=1),
    )


@pytest.mark.parametrize(
    ("name", "classify"), [("LDA", predict_lda_posteriors), ("KNN", predict_knn_votes)]
)
def test_leave_one_out_errors_match_optbiomarker(name, classify):
    X, labels, _ = read_reference_input("binary")
    y = (labels == "AML").astype(int)
    is_error = [
        classify(X[~is_test], y[~is_test], X[is_test]).argmax() != y[is_test][0]
        for is_test in np.eye(len(y), dtype=bool)
    ]
    assert np.mean(is_error) == pytest.approx(
        reference("classification_error.json")["leave_one_out_error"][name]
    )


@pytest.mark.parametrize(("name", "tolerance"), [("p8", 1e-8), ("p60", 1e-4)])
def test_regressors_match_r(name, tolerance):
    (X, y, table), expected = (
        read_reference_input("regression"),
        reference("bayesglm_lm.json")[name],
    )
    X, train = X[:, : expected["n_features"]], table["split"] == "train"
    assert_allclose(
        fit_bayesian_glm(X[train], y[train]),
        expected["bayesglm"]["coefficients"],
        atol=tolerance,
    )
    assert_allclose(
        fit_predict_bayesian(X[train], y[train], X[~train])[0],
        expected["bayesglm"]["predicted"],
        atol=tolerance,
    )
    predicted, importance = fit_predict_linear(X[train], y[train], X[~train])
    assert_allclose(predicted, expected["lm"]["predicted"], atol=tolerance)
    assert_allclose(importance, expected["lm"]["abs_t"] or np.nan, atol=tolerance)


@pytest.mark.parametrize("name", reference("simdata.json")["moments"])
def test_simulate_dataset_matches_simdata_moments(name):
    expected = reference("simdata.json")["moments"][name]
    rng = np.random.default_rng(0)
    moments = []
    part = Scenario(**{R_NAMES[key]: value for key, value in expected["arguments"].items()})
    for _ in range(100):
        X, y = simulate_dataset(part, rng)
        means = np.array([X[y == label].mean(axis=0) for label in (0, 1)])
        residuals, differences = X - means[y], means[1] - means[0]
        correlations = np.corrcoef(residuals.T)
        moments.append(
            {
                "mean_h": means[0].mean(),
                "within_variance": np.square(residuals).sum(axis=0).mean() / (len(y) - 2),
                "mean_abs_difference": np.abs(differences).mean(),
                "mean_squared_difference": np.square(differences).mean(),
                "mean_correlation": correlations[np.triu_indices_from(correlations, 1)].mean(),
                "mean_adjacent_correlation": np.diag(correlations, 1).mean(),
            }
        )
    for moment, values in pd.DataFrame(moments).items():
        # Half a run's sd is 3.5 standard errors of the difference between two means of 100.
        assert values.mean() == pytest.approx(
            expected[moment]["mean"], abs=expected[moment]["sd"] / 2
        )
        assert 0.6 < values.std() / expected[moment]["sd"] < 1.6


def test_build_block_correlation_matches_simdata():
    for case in reference("simdata.json")["block_correlation"]:
        assert_allclose(
            build_block_correlation(*case["arguments"].values()), case["matrix"], atol=1e-12
        )


@pytest.mark.parametrize(("name", "part"), [("S1", 0), ("S1", 1), ("S4", 0), ("S9", 1)])
def test_measure_errors_approximates_r_on_simulations(name, part):
    expected = (
        reference("simulation_errors.csv")
        .set_index(["simulation", "part"])
        .loc[name, f"P{part + 1}"]
    )
    rng, config = np.random.default_rng(0), MeasurementConfig(1, "none", 200)
    errors = pd.DataFrame(
        measure_errors(*simulate_dataset(SIMULATIONS[name][part], rng), config, rng)
        for _ in range(20)
    )
    for classifier in CLASSIFIERS:
        assert errors[classifier].mean() == pytest.approx(
            expected[f"{classifier}_mean"], abs=1.2 * expected[f"{classifier}_sd"]
        )


@pytest.fixture(scope="module")
def forecaster():
    return Forecaster(fit_forecaster(read_training_table(TRAINING_TABLE)))


@pytest.mark.parametrize("sizes", [(21, 21), (30, 12)])
def test_noise_is_measured_and_forecast_at_chance(forecaster, sizes):
    rng, y = np.random.default_rng(0), np.repeat([0, 1], sizes)
    sets = rng.normal(size=(25, len(y), 1000))
    for balancing in ("undersample", "rose"):
        errors = pd.DataFrame(
            measure_errors(X[:, :200], y, MeasurementConfig(1, balancing, 50), rng) for X in sets
        )
        assert_allclose(errors.mean(), 0.5, atol=0.055)
    described = pd.DataFrame(characterise(X, y) for X in sets)
    assert_allclose(forecaster.forecast(described)[0].mean(axis=0), 0.5, atol=0.05)


def test_forecaster_is_accurate_on_held_out_studies():
    table = read_training_table(TRAINING_TABLE)
    unseen = pd.factorize(table["study"])[0] % 3 == 0
    originals = table[unseen & (table["kind"] == "whole")]
    errors, low, high = Forecaster(fit_forecaster(table[~unseen])).forecast(originals)
    assert np.sqrt(np.square(errors - originals[ERRORS]).mean(axis=0)).mean() < 0.035
    assert ((low <= originals[ERRORS]) & (originals[ERRORS] <= high)).mean(axis=None) > 0.8


def test_forecast_matches_measurement_and_ignores_labels_and_order():
    X, y = simulate_dataset(
        replace(Scenario(), n_samples=40, n_genes=1000, biological_sd=4.5), np.random.default_rng(0)
    )
    expression = pd.DataFrame(X).add_prefix("g")
    params = {"meta_learning.repeats": 5, "meta_learning.scale": "log"}
    table = beatnull.forecast(
        expression, np.array(["a", "b"])[y], verify=True, n_samples=[160], params=params
    )
    now, later = table[:4], table[4:]
    assert_allclose(now["error"], now["measured_error"], atol=0.12)
    assert later["error"].mean() < now["error"].mean()
    assert later["measured_error"].isna().all()
    swapped = beatnull.forecast(
        expression[::-1], np.array(["b", "a"])[y][::-1], n_samples=[160], params=params
    )
    assert swapped.equals(table.drop(columns="measured_error"))


def test_forecast_notes_extrapolation():
    X, y = simulate_dataset(Scenario(n_genes=20), np.random.default_rng(0))
    assert "unlike those the forecaster learnt from" in beatnull.forecast(X, y)["note"][0]


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        (["a"] * 30, "30 'a'"),
        (list("abc") * 10, "--classes"),
        (["a"] * 27 + ["b"] * 3, "at least 5"),
    ],
)
def test_forecast_requires_two_usable_classes(classes, message):
    with pytest.raises(InputError, match=message):
        beatnull.forecast(np.random.default_rng(0).normal(size=(30, 9)), classes)


def test_replication_summaries_count_t_tests_and_compare_regressors():
    names = [f"tt_{number}" for number in range(7)] + [f"net_{number}" for number in range(8)]
    importances = pd.DataFrame({"characteristic": names, "importance": range(15)})
    importances = importances.assign(source="real", regressor="rf", classifier="svm")
    assert replication.count_top_t_tests(importances) == {"rf": 0, "svm": 2, "lda": 0, "knn": 0}

    rows = [
        (f"S{number}", "paper", "svm", regressor, 0.5 + gain * number)
        for number in range(1, 7)
        for regressor, gain in (("lm", 0), ("rf", 0.01))
    ]
    columns = ["source", "characteristics", "classifier", "regressor", "squared_correlation"]
    # Six gains out of six have a two-sided chance of 2 in 64.
    assert (
        replication.compare_forest_with_linear_model(pd.DataFrame(rows, columns=columns)) == 2 / 64
    )


def test_forest_tuning_favours_large_mtry_with_one_informative_feature():
    table = pd.DataFrame(np.random.default_rng(0).random((80, 30))).add_prefix("tt_")
    errors = {f"error_{name}": table["tt_0"] for name in ("rf", "svm", "lda", "knn")}
    tuning = replication.evaluate_forest_tuning(
        table.assign(simulation="S1", **errors), n_trees=50, seed=0
    )
    r2 = tuning.query("classifier == 'rf'").set_index("mtry")["r2"]
    assert list(r2.index) == [2, 16, 30]
    assert r2[2] < 0.6 < 0.95 < r2[30]
