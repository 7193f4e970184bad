from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import multivariate_normal
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss

import beatnull
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, SurvivalOutcome
from beatnull.data.task import SampleDesign, Task
from beatnull.estimators import variance_components
from beatnull.estimators.mixed_model import MixedModel
from beatnull.estimators.model_averaging import cross_validate_average
from beatnull.estimators.ridge import Spectrum, compute_orthonormal_basis
from beatnull.estimators.variance_components import Term, fit_precision
from beatnull.evaluation.fast_model import score_fast_model
from beatnull.evaluation.metrics import METRICS
from beatnull.evaluation.performance import Predictions, summarize_performance
from beatnull.inference.whitening import fit_whitening
from beatnull.prediction.fitting import fit_final_models
from beatnull.preprocessing.covariates import Covariates


def create_task(X, outcome, tissues=None, blocks=None):
    task = Task.from_arrays("", X, outcome)
    task = replace(task, features=FeatureMatrix.from_array(X, blocks))
    if tissues is None:
        return task
    table = pd.DataFrame({"tissue": tissues.astype(str)})
    return replace(task, design=SampleDesign(Covariates.from_table(table)))


def create_spectrum(features):
    return Spectrum(features, compute_orthonormal_basis(features[:, :0]))


def screen_task(task):
    return score_fast_model(task, create_spectrum(task.features.standardised))


def score_on_remaining_samples(task, n_train):
    train, test = np.split(np.arange(len(task)), [n_train])
    training, new = task.features.split(train, test)
    models = fit_final_models(task[train], training, np.random.default_rng(0))
    inputs = training.scaling.apply(new), task.design.covariates.design[test]
    return {
        name: METRICS[task.outcome.metric].score(task.outcome[test], model.predict_linear(*inputs))
        for name, model in models.items()
    }


def draw_centred(rng, *shape):
    values = rng.normal(size=shape)
    return values - values.mean(axis=0)


def draw_population(rng, n_samples, signal):
    factors = rng.normal(size=(n_samples, 5))
    X = factors @ rng.normal(0, 0.4, (5, 80)) + rng.normal(size=(n_samples, 80))
    return X, signal * factors[:, 0] + rng.normal(size=n_samples)


@pytest.mark.parametrize("width", [10, 60])
def test_fit_precision_maximises_scipy_posterior(width):
    rng = np.random.default_rng(0)
    terms = [Term(draw_centred(rng, 40, width)), Term(draw_centred(rng, 40, 2))]
    y = draw_centred(rng, 40, 1) + terms[1].columns[:, :1]
    ratios = fit_precision(terms, np.full(40, 40**-0.5), y).ratios
    contrasts = np.linalg.svd(np.ones((40, 1)))[0][:, 1:]
    shape, tail = variance_components.PRIOR_SHAPE, variance_components.PRIOR_TAIL

    def compute_log_posterior(ratios):
        covariance = np.eye(40) + ratios[0] * terms[0].kernel + ratios[1] * terms[1].kernel
        covariance, values = contrasts.T @ covariance @ contrasts, y[:, 0] @ contrasts
        noise = values @ np.linalg.solve(covariance, values) / 39
        prior = np.sum(shape * np.log(ratios) - (shape + tail) * np.log1p(2 * ratios))
        return multivariate_normal(cov=noise * covariance).logpdf(values) + prior

    for factors in ([2, 1], [0.5, 1], [1, 2], [1, 0.5]):
        assert compute_log_posterior(ratios) > compute_log_posterior(ratios * factors)


@pytest.mark.parametrize("width", [10, 60])
def test_mixed_model_matches_scikit_learn_ridge_in_every_fold(width):
    rng = np.random.default_rng(0)
    terms = [Term(draw_centred(rng, 40, width)), Term(draw_centred(rng, 40, 2))]
    y, folds = rng.normal(size=(40, 1)) + terms[1].columns[:, :1], np.arange(40) % 4
    fit = MixedModel(terms, y).fit(folds)
    X = np.hstack([term.columns for term in terms])
    sds = np.sqrt(np.repeat(fit.ratios * [term.unit_variance for term in terms], [width, 2]))
    assert np.allclose(fit.coefficients[:, 0], Ridge().fit(X * sds, y[:, 0]).coef_ * sds)
    for fold in range(4):
        ridge = Ridge().fit((X * sds)[folds != fold], y[folds != fold, 0])
        assert np.allclose(fit.scores[folds == fold, 0], (X * sds)[folds == fold] @ ridge.coef_)


def test_regressor_finds_sparse_block_and_strong_covariate():
    rng = np.random.default_rng(0)
    X = np.hstack([rng.normal(size=(900, 300)), rng.random((900, 200)) < 0.2])
    X = np.hstack([X, rng.normal(50, 10, (900, 2))])
    y = 3 * X[:, 310] - 2 * X[:, 320] + X[:, 500] / 5 + rng.normal(size=900)
    model = beatnull.MixedModelRegressor(
        blocks={"mutations": slice(300, 500)}, covariates={"age": [500], "height": [501]}
    ).fit(X[:150], y[:150])
    assert model.sparse_blocks_ == ["mutations"]
    assert model.penalties_["height"] > 20 * model.penalties_["age"]
    assert model.coef_[[310, 320, 500]] == pytest.approx([3, -2, 0.2], rel=0.2)
    assert model.score(X[150:], y[150:]) > 1 - 1.15 / y.var()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"blocks": {"a": [0, 1]}, "covariates": {"b": [1]}}, "column 1 more than once"),
        ({"blocks": {"a": [0]}, "covariates": {"a": [1]}}, "distinct names"),
        ({"blocks": {"a": slice(0)}}, "a has 0"),
    ],
)
def test_regressor_rejects_ambiguous_columns(parameters, message):
    with pytest.raises(ValueError, match=message):
        beatnull.MixedModelRegressor(**parameters).fit(np.eye(5), np.arange(5))


def test_regressor_does_not_take_replicates_for_signal():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(40), 4)
    X, y = rng.normal(size=(40, 60))[groups] + rng.normal(0, 0.1, (160, 60)), rng.normal(size=40)
    grouped, ungrouped = (
        beatnull.MixedModelRegressor().fit(X, y[groups], codes).predict(rng.normal(size=(500, 60)))
        for codes in (groups, None)
    )
    assert grouped.var() < 0.15 < ungrouped.var()


@pytest.mark.parametrize("n_classes", [2, 5])
def test_classifier_probabilities_approach_true_log_loss(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 10))
    probabilities = softmax(X @ rng.normal(0, 0.5, (10, n_classes)), axis=1)
    y = rng.multinomial(1, probabilities).argmax(axis=1)
    model = beatnull.MixedModelClassifier(random_state=0).fit(X[:600], y[:600])
    best = log_loss(y[600:], probabilities[600:])
    assert log_loss(y[600:], model.predict_proba(X[600:])) < best + 0.06


def test_classifier_separates_fifty_classes():
    rng = np.random.default_rng(0)
    y = np.arange(400) % 50
    X = rng.normal(size=(50, 100))[y] + rng.normal(0, 0.5, (400, 100))
    model = beatnull.MixedModelClassifier(random_state=0).fit(X[:250], y[:250])
    assert model.score(X[250:], y[250:]) > 0.95


def test_survival_model_recovers_log_hazard_ratios():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 20))
    times, ends = rng.exponential(np.exp(0.5 * X[:, 1] - X[:, 0])), rng.exponential(2, 800)
    y = np.column_stack([np.minimum(times, ends), times < ends])
    model = beatnull.MixedModelSurvival(random_state=0).fit(X, y)
    assert model.coef_[:3] == pytest.approx([1, -0.5, 0], abs=0.15)


def test_fit_final_models_loses_little_to_many_uninformative_tissues():
    rng, rows = np.random.default_rng(0), []
    for _ in range(10):
        X, y = draw_population(rng, 500, 1)
        task = create_task(X, ContinuousOutcome(y), rng.integers(19, size=500))
        rows.append(score_on_remaining_samples(task, 60))
    means = pd.DataFrame(rows).mean()
    assert means["combined"] > means["predicted"] - 0.02 > 0.2
    assert means["baseline"] > -0.07  # unpenalised, 19 levels cost about 0.45


def test_fit_final_models_accepts_constant_missing_and_single_column_blocks():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(300, 4)), np.ones(300)])
    y = 2 * X[:, 0] + rng.normal(size=300)
    X[::3, 1:4] = np.nan
    blocks = {"single": slice(0, 1), "incomplete": slice(1, 4), "constant": slice(4, 5)}
    task = create_task(X, ContinuousOutcome(y), np.zeros(300, int), blocks)
    assert score_on_remaining_samples(task, 100)["combined"] == pytest.approx(0.8, abs=0.06)
    assert screen_task(task)["combined"] == pytest.approx(0.8, abs=0.06)


def test_fit_whitening_removes_structure_of_fitted_block():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 20))
    y = X.sum(axis=1) + rng.normal(size=400)
    task = create_task(X, ContinuousOutcome(y))
    whitened = fit_whitening([X], task.design, task.outcome.targets).transform(task.outcome.targets)
    assert whitened.var() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("folds", [None, np.arange(40) % 5])
def test_cross_validate_average_ignores_held_out_outcome(folds):
    rng = np.random.default_rng(0)
    X, design = draw_centred(rng, 40, 50), draw_centred(rng, 40, 3) / np.sqrt(3)
    y = 2 * X[:, :1] + design[:, :1] + rng.normal(size=(40, 1))
    first, second = (
        cross_validate_average(
            create_spectrum(X), X, np.full(50, -np.log(50)), design, targets, folds
        )
        for targets in (y, y + 2 * np.eye(40)[:, :1])
    )
    for name in ("predicted", "baseline", "combined"):
        assert first[name][0] == pytest.approx(second[name][0], abs=1e-4)
        assert abs(first[name] - second[name]).max() > 0.01


def test_score_fast_model_sees_one_mutation():
    rng = np.random.default_rng(0)
    X = 1.0 * (rng.random((200, 600)) < 0.2)
    y = 2.5 * X[:, 7] + (noise := rng.normal(size=200))
    row = screen_task(create_task(X, ContinuousOutcome(y), rng.integers(8, size=200)))
    assert row["performance"] == pytest.approx(1 - noise.var() / y.var(), abs=0.05)
    assert row["gain"] == pytest.approx(row["combined"] - row["baseline"])


def test_score_fast_model_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 300))
    outcomes = [
        CategoricalOutcome(rng.permutation(40) % 2.0, classes=["a", "b"]) for _ in range(150)
    ]
    values = [screen_task(create_task(X, outcome))["performance"] for outcome in outcomes]
    assert np.mean(values) == pytest.approx(0.5, abs=0.025)


@pytest.mark.parametrize("type_name", ["continuous", "categorical", "survival"])
def test_score_fast_model_interval_covers_performance_on_new_samples(type_name):
    rng, is_covered = np.random.default_rng(0), []
    for signal in np.linspace(0, 1.5, 80):
        X, y = draw_population(rng, 600, signal)
        outcome = {
            "continuous": ContinuousOutcome(y),
            "categorical": CategoricalOutcome(expit(y).round(), classes=["a", "b"]),
            "survival": SurvivalOutcome(np.column_stack([np.exp(-y), rng.random(600) < 0.7])),
        }[type_name]
        task = create_task(X, outcome)
        row, truth = screen_task(task[np.arange(40)]), score_on_remaining_samples(task, 40)
        is_covered.append(row["performance_low"] <= truth["predicted"] <= row["performance_high"])
    assert np.mean(is_covered) >= 0.9


def test_summarize_performance_widens_only_cross_validated_intervals():
    rng = np.random.default_rng(0)
    predicted = rng.normal(size=(60, 1))
    outcome = ContinuousOutcome(predicted[:, 0] + rng.normal(size=60))

    def compute_width(rows, folds, groups=None):
        predictions = Predictions({"predicted": predicted[rows]}, folds)
        row = summarize_performance(outcome[rows], [predictions], groups)
        return row["performance_high"] - row["performance_low"]

    rows, repeated = np.arange(60), np.arange(60).repeat(3)
    assert compute_width(rows, rows % 5) > 1.1 * compute_width(rows, None)
    assert compute_width(repeated, repeated % 5, repeated) == pytest.approx(
        compute_width(rows, rows % 5)
    )


def test_score_fast_model_does_not_take_replicates_for_signal():
    rng, groups, values = np.random.default_rng(0), np.arange(40).repeat(3), []
    for _ in range(10):
        X = rng.normal(size=(40, 50))[groups] + rng.normal(0, 0.05, (120, 50))
        task = Task.from_arrays("", X, ContinuousOutcome(rng.normal(size=40)[groups]), groups)
        values.append(screen_task(task)["performance"])
    assert -0.15 < np.mean(values) < 0
