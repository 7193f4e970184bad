"""Small signatures, cut-offs and decision curves."""

import numpy as np
import pandas as pd
import pytest
from designs import build_survival_table, draw_outcomes
from helpers import SCREEN, TINY
from scipy.stats import binomtest
from sklearn.metrics import precision_score, recall_score

import beatnull
from beatnull.data.outcomes import CategoricalOutcome
from beatnull.data.task import AssayDesign, Task
from beatnull.errors import InputError
from beatnull.evaluation.accuracy import Cases, compute_net_benefits, measure_accuracy
from beatnull.prediction.fitting import fit_final_models

PARAMS = TINY | {"modeling.models": ["elastic_net", "l1_logistic"], "modeling.repeats": 1}
PLANTED = {"G0", "G1", "G2", "G3"}


def simulate_cohort(seed, unit, n_samples=150, effect=1.0):
    """Return expression, an outcome that follows G0 + G1 - G2 - G3, and its options."""
    rng, ids = np.random.default_rng(seed), [f"c{seed}p{index}x" for index in range(n_samples)]
    expression = pd.DataFrame(8 + rng.normal(size=(n_samples, 100)), ids).add_prefix("G")
    means = effect * expression.iloc[:, :4].to_numpy() @ [[1], [1], [-1], [-1]]
    outcomes = draw_outcomes(rng, unit, means + 2 * (unit == "class")).set_axis(ids)
    return expression, *(build_survival_table(outcomes) if unit == "survival" else (outcomes, {}))


@pytest.fixture(scope="module")
def study():
    expression, outcomes, _ = simulate_cohort(0, "class")
    options = {"max_genes": "auto", "threshold": "sensitivity=0.9"}
    return beatnull.assess(expression, outcomes, unit="class", params=PARAMS, **options)


def test_auto_keeps_planted_genes(study):
    table = study.coefficients.set_index("gene")
    assert set(table.index[table["selection_frequency"] > 0.8]) >= PLANTED
    assert len(table) <= 8
    assert table["coefficient"].sum() == pytest.approx(0, abs=1e-6)
    sizes = study.signature_sizes.set_index("gene_count")["performance"]
    assert sizes[5] > sizes[2] + 0.05


def test_formula_reproduces_prediction_from_listed_genes(study):
    table = study.coefficients.set_index("gene")
    expression = simulate_cohort(1, "class", 20)[0][table.index]
    log_odds = expression @ table["coefficient"] + table["intercept"].iloc[0]
    predictions = beatnull.predict(study.models[0], expression + 3).set_index("sample")
    np.testing.assert_allclose(predictions["score"], log_odds, atol=1e-6)
    np.testing.assert_allclose(
        predictions["probability_control"], 1 / (1 + np.exp(-log_odds)), 1e-5
    )
    assert f"{table['coefficient'].iloc[0]:+.6g} * {table.index[0]}" in study.report


def test_cutoff_holds_in_second_cohort(study):
    expression, outcomes, _ = simulate_cohort(2, "class", 1000)
    validation = beatnull.validate(study.models, expression, outcomes)
    row = pd.DataFrame(validation.attrs["thresholds"]).iloc[0]
    assert row["threshold"] == study.thresholds.loc[0, "threshold"]
    assert row["sensitivity"] == pytest.approx(0.9, abs=0.1)
    calls = beatnull.predict(study.models[0], expression)["call"]
    expected = recall_score(outcomes["y0"], calls, pos_label="control")
    assert row["sensitivity"] == pytest.approx(expected, abs=0.005)


def test_signature_is_recalibrated_to_another_platform():
    expression, outcomes, options = simulate_cohort(3, "survival")
    samples = pd.DataFrame({"age": np.random.default_rng(0).normal(60, 9, 150)}, expression.index)
    options |= {"samples": samples, "adjust": ["age"]}
    study = beatnull.assess(
        expression, outcomes, unit="survival", max_genes=4, params=PARAMS, **options
    )
    assert set(study.coefficients["gene"]) == PLANTED
    assert study.thresholds.loc[0, "hazard_ratio_low"] > 2
    assert set(study.decision_curves["model"]) == {"genes", "covariates", "both", "all", "none"}
    offsets = np.resize([12, 2, 0, 9], 100)
    expression, outcomes, _ = simulate_cohort(4, "survival")
    alone = beatnull.predict(study.models[0], expression[:1] + offsets).iloc[0]
    assert np.isfinite(alone["prediction"])
    assert pd.isna(alone["call"])
    validation = beatnull.validate(study.models, expression + offsets, outcomes, recalibrate=True)
    assert validation.loc[0, "performance"] > 0.75
    expression, outcomes, _ = simulate_cohort(5, "survival", 400)
    third = beatnull.validate(validation.attrs["models"], expression + offsets, outcomes)
    assert third.loc[0, "calibration_slope"] == pytest.approx(1, abs=0.25)


def test_selection_inside_folds_finds_nothing_in_noise():
    rng, accuracies = np.random.default_rng(6), []
    for _ in range(20):
        outcome = CategoricalOutcome(np.arange(40.0) % 2, classes=["a", "b"])
        task = Task.from_arrays("", rng.normal(size=(40, 300)), outcome)
        task = Task(**vars(task) | {"assay": AssayDesign(20, True)})
        scores = fit_final_models(task, task.features.impute_all(), rng)["predicted"].out_of_fold
        accuracies.append(np.mean(scores.argmax(axis=1) == outcome.values))
    assert np.mean(accuracies) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("size", [10, 20, 50])
def test_list_chosen_on_same_noise_is_not_predictable(size):
    rng, ids = np.random.default_rng(size), [f"line{index}x" for index in range(50)]
    expression = pd.DataFrame(8 + rng.normal(size=(50, 1000)), ids).add_prefix("G")
    response = pd.Series(rng.normal(size=50), ids, name="drug")
    genes = list(expression.corrwith(response).abs().nlargest(size).index)
    row = beatnull.screen(expression, response, unit="sensitivity", genes=genes, params=SCREEN)
    assert row.loc[0, "verdict"] == "not_shown"
    assert "may have been chosen on them" in row.loc[0, "note"]


def test_measure_accuracy_matches_libraries():
    rng = np.random.default_rng(7)
    events = rng.random(200) < 0.3
    is_called = rng.random(200) < 0.2 + 0.6 * events
    row = measure_accuracy(Cases(events), is_called, 200)
    assert row["sensitivity"] == pytest.approx(recall_score(events, is_called))
    assert row["specificity"] == pytest.approx(recall_score(~events, ~is_called))
    assert row["ppv"] == pytest.approx(precision_score(events, is_called))
    assert row["npv"] == pytest.approx(precision_score(~events, ~is_called))
    wilson = binomtest(int(is_called[events].sum()), int(events.sum())).proportion_ci(
        0.95, "wilson"
    )
    assert (row["sensitivity_low"], row["sensitivity_high"]) == pytest.approx(tuple(wilson))
    same = measure_accuracy(Cases(events), is_called, 200, events.mean())
    assert same == pytest.approx(row, abs=0.03)
    assert measure_accuracy(Cases(events), is_called, 200, 0.01)["ppv_high"] < 0.1


def test_net_benefit_matches_published_example():
    # Vickers and Elkin 2006: of 902 patients, 65 true and 225 false positives at 10% give 0.0443.
    events = np.repeat([True, False, True, False], [65, 225, 22, 590])
    risks = np.repeat([0.5, 0.05], [290, 612])
    assert compute_net_benefits(Cases(events), risks)[9] == pytest.approx(0.0443, abs=5e-5)


def test_net_benefit_matches_dcurves():
    rng = np.random.default_rng(0)
    risks = rng.uniform(0.02, 0.9, 150).round(3)
    binary = Cases(rng.random(150) < risks)
    times = rng.exponential(1 / risks).round(2) + 0.01
    survival = Cases(rng.random(150) < 0.7, times, 1.5)
    # dcurves 1.1.7, at the thresholds 0.1, 0.3, 0.5 and 0.7.
    for cases, prevalence, expected in (
        (binary, None, [0.374074, 0.250476, 0.126667, 0.048889]),
        (binary, 0.1, [0.014932, -0.136122, -0.233213, -0.220995]),
        (survival, None, [0.334176, 0.201998, 0.079166, -0.116571]),
    ):
        actual = compute_net_benefits(cases, risks, prevalence)[9:70:20]
        assert actual == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("options", [{"threshold": "sensitivity=90"}, {"max_genes": "few"}])
def test_invalid_assay_option_is_rejected(options):
    expression, outcomes, _ = simulate_cohort(8, "class")
    with pytest.raises(InputError, match="assay"):
        beatnull.assess(expression, outcomes, unit="class", **options)
