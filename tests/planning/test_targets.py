"""Plans in the terms of a proposal: conditional power, the open question, events and ceilings."""

import numpy as np
import pandas as pd
import pytest
from designs import censored
from helpers import DEFAULT_PATH, assemble, create_tasks, simulate_study
from scipy.stats import f, ncf
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import beatnull
from beatnull import InputError
from beatnull.config import validate_parameters
from beatnull.execution.workers import Workers
from beatnull.inference.screening import screen_outcomes
from beatnull.planning.sample_sizes import plan_study
from beatnull.reporting.plan_wording import compose_proposal

WORKERS = Workers(n_jobs=1)


def plan_pilot(X, y, unit="sensitivity", targets=(), **options):
    """Return the outlook, the plans by question and the paragraph of one outcome."""
    tasks = create_tasks(
        assemble(pd.DataFrame(X).add_prefix("g"), pd.DataFrame(y), unit, **options)
    )
    verdicts = screen_outcomes(tasks, WORKERS, permutations=199, seed=0, with_ridge=True)
    verdicts = verdicts.assign(q_value=verdicts["p_value"], q_added=verdicts["p_added"], n=len(X))
    settings = validate_parameters({"decisions.targets": list(targets)}).decisions
    outlook, plans = plan_study(tasks, verdicts, settings, WORKERS)
    return (
        outlook,
        plans.set_index("question"),
        compose_proposal(verdicts.iloc[0], plans.to_dict("records")),
    )


def simulate_factor(rng, n_samples):
    """Return 100 genes, of which 30 follow a factor, and that factor."""
    X, factor = rng.normal(size=(n_samples, 100)), rng.normal(size=n_samples)
    X[:, :30] += factor[:, np.newaxis]
    return X, factor


def test_no_power_is_stated_for_a_link_that_predicts_no_better_than_guessing():
    rng = np.random.default_rng(3)
    X, factor = simulate_factor(rng, 60)
    outlook, plans, _ = plan_pilot(X, {"y": factor + 1.3 * rng.normal(size=60)})
    assert outlook["performance"][0] <= 0
    assert outlook["power"].isna().all()
    assert {"precision", "detect_moderate"} <= set(plans.index)


@pytest.mark.parametrize("seed", range(3))
def test_power_lies_within_its_interval_and_reaches_its_target(seed):
    rng = np.random.default_rng(seed)
    X, factor = simulate_factor(rng, 60)
    outlook, plans, paragraph = plan_pilot(X, {"y": factor + 1.3 * rng.normal(size=60)})
    assert outlook["power"].between(outlook["power_low"], outlook["power_high"]).all()
    assert 0 < outlook["effect"][0] <= outlook["performance"][0] + 1e-4
    size = plans.loc["power", "n_samples"]
    assert (outlook["power"][outlook["n_samples"] >= size] >= 0.8).all()
    assert f"If the true R² at the pilot's size is {outlook['effect'][0]:.2f}" in paragraph


def test_a_stated_effect_gives_the_size_of_the_f_test_for_one_gene():
    rng = np.random.default_rng(0)
    _, plans, paragraph = plan_pilot(
        rng.normal(size=(30, 1)), {"y": rng.normal(size=30)}, targets=["effect=0.02"]
    )
    # From 27 samples, ridge regression reaches an R² of about 0.02 if a share of 0.04 is true.
    size = plans.loc["power", "n_samples"]
    assert 0.7 < ncf.sf(f.isf(0.05, 1, size - 2), 1, size - 2, size * 0.04 / 0.96) < 0.9
    assert plans.loc["power", "assurance"] < 0.6
    assert "no performance is promised" in paragraph


def test_responses_at_a_dose_limit_need_more_samples_for_the_same_effect():
    rng = np.random.default_rng(0)
    X, y = simulate_factor(rng, 40)[0], rng.normal(size=40)
    free, capped = (
        plan_pilot(X, {"y": values}, targets=["effect=0.03"])[1].loc["power", "n_samples"]
        for values in (y, np.maximum(y, np.median(y)))
    )
    assert capped > 1.5 * free


def test_a_stated_effect_at_chance_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(InputError, match=r"Give one above 0\.5"):
        plan_pilot(rng.normal(size=(30, 5)), {"y": ["a", "b"] * 15}, "class", ["effect=0.1"])


def test_plans_are_for_the_gain_if_there_are_covariates():
    rng = np.random.default_rng(0)
    (X, factor), age = simulate_factor(rng, 80), rng.normal(size=80)
    X[:, 30:70] += 2 * age[:, np.newaxis]
    y = {"y": 2 * age + 0.6 * factor + rng.normal(size=80)}
    options = {"samples": pd.DataFrame({"age": age}), "adjust": "age"}
    outlook, plans, paragraph = plan_pilot(
        X, y, targets=["power_added=0.99", "gain=0.6"], **options
    )
    assert "power" not in plans.index
    assert plans.loc["power_added", "n_samples"] >= 80
    assert np.isnan(plans.loc["gain", "n_samples"])  # age leaves only 0.25 of the variance
    assert outlook["gain"].iloc[-1] == pytest.approx(0.36 / 5.36, abs=0.05)
    assert "a power of 0.99 beyond age takes" in paragraph
    assert "A gain of 0.6 over age is probably out of reach" in paragraph


def test_an_outcome_of_the_covariates_alone_is_promised_no_gain():
    rng = np.random.default_rng(1)
    X, age = simulate_factor(rng, 80)
    options = {"samples": pd.DataFrame({"age": age}), "adjust": "age"}
    outlook, plans, paragraph = plan_pilot(X, {"y": 2 * age + rng.normal(size=80)}, **options)
    assert outlook["power_added"].isna().all()
    assert outlook["assurance_added"].max() < 0.5
    assert (
        plans.loc["detect_small_added", "n_samples"] > plans.loc["detect_large_added", "n_samples"]
    )
    assert "no reason to assume a gain over age" in paragraph


def test_a_short_gene_list_is_not_forecast_beyond_its_training_fit():
    rng, is_case = np.random.default_rng(0), np.arange(168) % 2
    X = rng.normal(size=(168, 8)) + 0.35 * is_case[:, np.newaxis]
    outlook, plans, _ = plan_pilot(X, {"y": np.array(["a", "b"])[is_case]}, "class", ["auc=0.9"])
    training_auc = roc_auc_score(is_case, LogisticRegression().fit(X, is_case).decision_function(X))
    assert outlook["performance"].max() <= training_auc + 0.005
    assert plans.loc["ceiling", "value"] < training_auc + 0.07
    assert np.isnan(plans.loc["auc", "n_samples"])


def test_a_survival_report_counts_events_and_plans_beyond_the_covariates():
    rng, (X, responses) = np.random.default_rng(0), simulate_study(100)
    signed = censored(rng, 2 * (responses["planted"].to_numpy() - 6), 1)
    columns = {"time": np.abs(signed), "event": 1 * (signed > 0), "age": rng.normal(60, 9, 100)}
    params = DEFAULT_PATH | {"modeling.models": "ridge", "modeling.repeats": 1}
    study = beatnull.assess(
        X, pd.DataFrame(columns, X.index), unit="survival", adjust="age", params=params
    )
    assert list(study.sample_sizes["n_events"]) == [
        (signed > 0).sum() * k for k in (1, 2, 3, 5, 10)
    ]
    plan = study.plans.set_index("question").loc["power_added"]
    assert plan["n_events"] == pytest.approx(plan["n_samples"] * np.mean(signed > 0), abs=1)
    assert f"{plan['n_samples']:,.0f} samples with {plan['n_events']:,.0f} events" in study.report
    assert "Power beyond covariates" in study.report
