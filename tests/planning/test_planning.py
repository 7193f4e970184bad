import numpy as np
import pandas as pd
import pytest
from helpers import DEFAULT_PATH, assemble, compute_chance_limit, create_tasks, simulate_study
from sklearn.linear_model import RidgeCV

import beatnull
from beatnull.config import validate_parameters
from beatnull.execution.workers import Workers
from beatnull.inference.screening import screen_outcomes
from beatnull.inference.significance import adjust_p_values
from beatnull.planning.pilots import PilotResult
from beatnull.planning.sample_sizes import plan_tasks

ONE = Workers(n_jobs=1)


def compute_outlook(X, Y, sizes, *, as_library=False):
    panels = {
        "test": assemble(
            pd.DataFrame(X).add_prefix("g"), pd.DataFrame(Y).add_prefix("y"), "sensitivity"
        )
    }
    tasks = create_tasks(panels["test"])
    tests = screen_outcomes(tasks, ONE, permutations=19, seed=0, with_ridge=True)
    tests = tests.set_index("drug").loc[[task.outcome.name for task in tasks]]
    is_significant = adjust_p_values(tests["p_value"].to_numpy()) <= 0.05
    found = [
        PilotResult(value, 0.2, has_signal)
        for value, has_signal in zip(tests["performance"], is_significant, strict=True)
    ]
    settings = validate_parameters({"decisions.n_samples": sizes}).decisions
    parts = (
        [slice(None)] if as_library else [slice(index, index + 1) for index in range(len(tasks))]
    )
    return pd.concat(plan_tasks(tasks[part], found[part], settings, ONE)[0] for part in parts)


def simulate_genes(rng, n_samples):
    X = rng.normal(size=(n_samples, 200)) * np.arange(1, 201) ** -0.5 @ rng.normal(size=(200, 200))
    return X / X.std(axis=0)


def test_a_pilot_forecasts_the_r2_of_a_larger_panel():
    rng = np.random.default_rng(0)
    X = simulate_genes(rng, 1300)
    signals = X @ rng.normal(size=(200, 20))
    Y = signals / signals.std(axis=0) + rng.normal(size=signals.shape)
    reached = RidgeCV(np.geomspace(10, 1e4)).fit(X[:270], Y[:270]).score(X[300:], Y[300:])
    table = compute_outlook(X[:60], Y[:60], [300], as_library=True).query("n_samples == 300")
    assert table["performance"].mean() == pytest.approx(reached, abs=0.07)


@pytest.mark.parametrize("as_library", [False, True])
def test_noise_is_seldom_promised_power_and_no_curve_falls(as_library):
    rng = np.random.default_rng(0)
    table = compute_outlook(
        simulate_genes(rng, 40),
        rng.normal(size=(40, 40)),
        [80, 400, 50_000],
        as_library=as_library,
    )
    by_drug = table.groupby("drug")[["performance", "power", "assurance"]]
    assert (by_drug.max()[["power", "assurance"]] >= 0.8).sum().max() <= compute_chance_limit(40)
    assert not (by_drug.diff() < 0).any(axis=None)


def test_a_study_answers_its_targets_and_promises_noise_nothing():
    X, responses = simulate_study(60)
    responses["planted"] += np.random.default_rng(1).normal(0, 0.4, 60)
    study = beatnull.assess(
        X, responses, unit="pic50", target=["r2=0.97", "precision=0.05"], params=DEFAULT_PATH
    )
    starts = study.sample_sizes.groupby("drug", sort=False)["performance"].first()
    assert list(starts) == pytest.approx(list(study.verdicts["performance"]))
    plans = study.plans.set_index(["drug", "question"])["n_samples"]
    assert np.isnan(plans["planted", "r2"])
    assert plans["planted", "power"] <= 60 < plans["planted", "precision"]
    assert (
        plans["noise", "detect_small"]
        > plans["noise", "detect_moderate"]
        > plans["noise", "detect_large"]
    )
    assert "power" not in plans["noise"]
    assert "probably out of reach" in study.report
    assert "no performance is promised" in study.report


def test_a_signal_in_one_gene_is_not_forecast_to_fade():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 500))).add_prefix("g")
    study = beatnull.assess(
        X, (X["g1"] + rng.normal(0, 0.5, 60)).rename("y"), unit="sensitivity", params=DEFAULT_PATH
    )
    assert study.sample_sizes["low"].min() > 0.4
    assert study.sample_sizes["power"].min() > 0.9
