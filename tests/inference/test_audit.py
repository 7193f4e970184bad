import numpy as np
import pandas as pd
import pytest
from designs import (
    CONFOUNDED_DESIGNS,
    iter_signals_with_consequences,
    judge_alone,
    list_passes,
    simulate_confounded_study,
)
from helpers import DEFAULT_PATH, SCREEN, SHARED, compute_chance_limit, needs_shared, simulate_study

import beatnull
from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome
from beatnull.data.task import Task
from beatnull.execution.workers import Workers
from beatnull.inference.screening import SharedTester, screen_outcomes
from beatnull.reporting.answers import compose_answer

UNITS = ["sensitivity", "class", "survival"]
UNCAPPED = SCREEN | {"screening.permutations": None}


def run_screen(tasks, permutations):
    workers = Workers(n_jobs=1)
    return screen_outcomes(tasks, workers, permutations=permutations, seed=0, with_ridge=False)


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("design", [name for name in CONFOUNDED_DESIGNS if "lines" not in name])
def test_screen_passes_few_null_outcomes_of_a_confounded_design(design, unit):
    X, Y, *rest = simulate_confounded_study(np.random.default_rng(0), design, unit, 30)
    assert list_passes(X, Y, unit, *rest, permutations=99)[:, 1].sum() <= compute_chance_limit(30)


@pytest.mark.parametrize("unit", UNITS)
def test_audit_keeps_a_signal_beside_its_consequences(unit):
    rng = np.random.default_rng(0)
    studies = iter_signals_with_consequences(rng, unit, effect=1.5, count=8)
    assert sum(judge_alone(*study, SharedTester(99, 0))[1] for study in studies) >= 7


def test_audit_keeps_a_signal_beyond_a_real_batch():
    X, responses = simulate_study(80)
    rng = np.random.default_rng(0)
    is_late = responses["planted"] + rng.normal(0, 0.5, 80) > 6
    X += np.outer(is_late, rng.normal(size=60))
    samples = is_late.map({True: "u", False: "v"}).to_frame("zq")
    table = beatnull.screen(X, responses, unit="pic50", samples=samples, params=SCREEN)
    assert table.set_index("drug").loc["planted", "verdict"] == "predictable"
    assert table.attrs["confounders"]["action"] == ["signal_beyond_it"]


def test_audit_tests_two_batches_together():
    rng = np.random.default_rng(0)
    codes = rng.integers(2, size=(120, 2))
    X = pd.DataFrame(rng.normal(size=(120, 80)) + codes @ rng.normal(size=(2, 80))).add_prefix("g")
    y = pd.DataFrame({"y": codes.sum(axis=1) + rng.normal(0, 0.5, 120)})
    samples = pd.DataFrame(codes, columns=["SeqRun", "operator"]).map("v{}".format)
    table = beatnull.screen(X, y, unit="sensitivity", samples=samples, params=SCREEN)
    assert table["explained_by"][0] == "SeqRun, operator"


@pytest.mark.parametrize(
    ("name", "verdict", "column"),
    [
        ("ScanDay_SeqRun", "not_beyond_covariates", "explained_by"),
        ("subtype", "predictable", "determined_by"),
    ],
)
def test_audit_breaks_a_tie_by_the_name_and_says_so(name, verdict, column):
    X, responses = simulate_study(60)
    y = (responses["planted"] > 6).rename("sick")
    samples = y.map({True: "u", False: "v"}).to_frame(name)
    table = beatnull.screen(X, y, unit="class", samples=samples, params=SCREEN)
    (row,) = table.assign(note="").to_dict("records")
    assert (row["verdict"], row[column]) == (verdict, name)
    assert "cannot tell a batch from a subtype" in " ".join(compose_answer(row))


def test_assess_reports_the_audit_with_its_figure():
    X, Y, samples, _ = simulate_confounded_study(
        np.random.default_rng(0), "RNA quality", "class", 1
    )
    params = DEFAULT_PATH | {"modeling.models": "l1_logistic"}
    study = beatnull.assess(X, Y, unit="class", samples=samples, params=params)
    assert list(study.verdicts["explained_by"]) == list(study.confounders["variable"]) == ["zq"]
    assert "zq can explain that" in study.report
    assert 'data-name="principal_components"' in study.report


def test_list_genes_gives_the_direction_that_a_plot_shows():
    rng = np.random.default_rng(0)
    shared, specific = rng.normal(size=(2, 150))
    X = pd.DataFrame(shared[:, np.newaxis] + 0.5 * rng.normal(size=(150, 40))).add_prefix("g")
    X["g0"] = shared - 0.5 * specific  # higher in responders, but lower given the other genes
    y = pd.Series(np.where(shared + 0.8 * specific > 0, "responder", "other"), name="y")
    params = DEFAULT_PATH | {"modeling.models": "l1_logistic"}
    genes = beatnull.assess(X, y, unit="class", params=params).genes.set_index("gene")
    assert genes.loc["g0", "partial_correlation"] * genes.loc["g0", "correlation"] < 0
    expected = X.corrwith(y == genes["class"].iloc[0])[genes.index]
    assert genes["correlation"].to_numpy() == pytest.approx(expected, abs=1e-3)
    assert list(genes["direction"] == "higher") == list(expected > 0)


def test_screen_outcomes_continues_only_the_tests_at_the_floor():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 20))
    columns = [X[:, 0] + 0.1 * rng.normal(size=30), *rng.normal(size=(299, 30))]
    tasks = [
        Task.from_arrays("", X, ContinuousOutcome(y, name=str(index)))
        for index, y in enumerate(columns)
    ]
    capped, extended, repeated = (run_screen(tasks, cap) for cap in (999, None, None))
    assert capped["p_value"][0] == 1 / 1000
    assert extended["p_value"][0] <= 0.05 / 300
    is_above_floor = capped["p_value"] > 1 / 1000
    assert extended[is_above_floor].equals(capped[is_above_floor])
    assert extended.equals(repeated)


def test_screen_says_when_a_design_has_too_few_permutations():
    rng = np.random.default_rng(0)
    X, hit = pd.DataFrame(rng.normal(size=(10, 20))).add_prefix("g"), np.arange(10) % 2
    X.iloc[:, :10] += 5 * hit[:, np.newaxis]
    noise = [y for y in rng.permuted(np.tile(hit, (30, 1)), axis=1) if 0 < np.sum(y == hit) < 10]
    Y = pd.DataFrame([hit, *noise]).T.add_prefix("y").map("c{}".format)
    row = beatnull.screen(X, Y, unit="class", params=UNCAPPED).set_index("drug").loc["y0"]
    assert (row["verdict"], row["limitation"]) == ("undecided", "few_permutations")


def test_screen_outcomes_finds_classes_behind_a_dominant_axis():
    rng, codes, tasks = np.random.default_rng(0), np.arange(52) % 4, []
    for index in range(20):
        X = rng.normal(size=(52, 500)) + 0.17 * rng.normal(size=(4, 500))[codes]
        X += np.outer(rng.normal(size=52), rng.normal(size=500))
        outcome = CategoricalOutcome(1.0 * codes, classes=list("abcd"))
        tasks.append(Task.from_arrays(str(index), X, outcome))
    assert (run_screen(tasks, 99)["p_value"] <= 0.05).mean() >= 0.8


@needs_shared
@pytest.mark.parametrize(
    ("cohort", "outcome"), [("breast_gse25055", "response"), ("bladder_batch", "class")]
)
def test_audit_leaves_real_signals_alone(cohort, outcome):
    files = (SHARED / "cohorts" / cohort / name for name in ("expression.csv.gz", "clinical.csv"))
    table = beatnull.screen(*files, unit="class", drugs=[outcome], params=UNCAPPED)
    assert table["verdict"][0] == "predictable"
