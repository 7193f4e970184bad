import numpy as np
import pandas as pd
import pytest
from designs import (
    NOISES,
    build_survival_table,
    draw_from_covariates,
    draw_plain_noise,
    simulate_grouped_expression,
)
from helpers import (
    DEFAULT_PATH,
    SCREEN,
    SHARED,
    SMALL,
    assemble,
    compute_chance_limit,
    compute_p_value,
    create_tasks,
    needs_shared,
    notes,
    simulate_study,
)
from scipy.stats import norm

import beatnull
from beatnull.config import validate_parameters
from beatnull.evaluation.runner import Runner
from beatnull.execution.workers import Workers
from beatnull.inference.association import _rank_genes
from beatnull.inference.sequential_test import run_sequential_tests


def simulate_cohort(rng, n_samples):
    """Return genes that follow age, its square, er and grade, and those covariates."""
    metadata = pd.DataFrame(
        {
            "age": rng.normal(55, 10, n_samples).round(),
            "er": rng.choice(["positive", "negative"], n_samples),
            "grade": rng.choice([1, 2, 3], n_samples),
        }
    )
    age = (metadata["age"] - 55) / 10
    drivers = np.column_stack([age, age**2, 2 * (metadata["er"] == "negative"), metadata["grade"]])
    noise = rng.normal(size=(n_samples, 150)) * (1 + (metadata[["er"]] == "negative")).to_numpy()
    return pd.DataFrame(drivers @ rng.normal(size=(4, 150)) + noise).add_prefix("g"), metadata


def screen(X, outcomes, unit, **options):
    if unit == "survival":
        outcomes, columns = build_survival_table(outcomes)
        options |= columns
    return beatnull.screen(X, outcomes, unit=unit, params=SCREEN, **options)


@pytest.mark.parametrize("kind", NOISES)
def test_noise_of_any_kind_is_not_found(kind):
    rng = np.random.default_rng(0)
    X, _ = simulate_cohort(rng, 60)
    verdicts = screen(X, draw_plain_noise(rng, X.index, kind, 100), NOISES[kind])
    assert verdicts["p_value"].count() > 90
    assert (verdicts["p_value"] <= 0.05).sum() <= compute_chance_limit(100)


@pytest.mark.parametrize("unit", ["sensitivity", "class", "survival"])
@pytest.mark.parametrize("n_samples", [60, 200])
def test_unequal_noise_and_a_curved_age_beat_chance_but_not_the_covariates(unit, n_samples):
    rng = np.random.default_rng(0)
    X, metadata = simulate_cohort(rng, n_samples)
    outcomes = draw_from_covariates(rng, metadata, unit, "unequal and curved", 100)
    verdicts = screen(X, outcomes, unit, samples=metadata, adjust=list(metadata))
    assert (verdicts["p_value"] <= 0.05).mean() > 0.4
    assert (verdicts["p_added"] <= 0.05).sum() <= compute_chance_limit(100)
    assert verdicts["gain"].median() < 0.02


def simulate_tissues(rng, sizes, n_tissues=8):
    """Return genes whose tissues differ, a sample table, and each sample's group as a number."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    tissues = groups % n_tissues
    X = rng.normal(size=(n_tissues, 300))[tissues] + rng.normal(size=(len(sizes), 300))[groups]
    metadata = pd.DataFrame({"tissue": tissues, "patient": groups}).map("t{}x".format)
    return pd.DataFrame(X + rng.normal(0, 0.3, X.shape)).add_prefix("g"), metadata, groups


def test_what_tells_tissues_apart_is_found_inside_them_too():
    rng = np.random.default_rng(0)
    X, metadata, _ = simulate_tissues(rng, [1] * 64)
    means = X.groupby(metadata["tissue"]).transform("mean")
    weights = means.T @ rng.normal(size=(64, 40))
    inside = (X - means) @ weights
    outcomes = means @ weights / inside.std() + inside / inside.std() + rng.normal(0, 2, (64, 40))
    verdicts = screen(X, outcomes.add_prefix("y"), "sensitivity", samples=metadata[["tissue"]])
    assert (verdicts["p_added"] <= 0.05).mean() > 0.8


@pytest.mark.parametrize("tissue_effect", [0, 3])
def test_unequal_groups_inside_tissues_do_not_add_to_them(tissue_effect):
    rng = np.random.default_rng(0)
    X, metadata, groups = simulate_tissues(rng, rng.choice([1, 2, 3, 12], 48))
    noise = rng.normal(size=(48, 200)) + tissue_effect * np.tile(rng.normal(size=(8, 200)), (6, 1))
    verdicts = screen(
        X, pd.DataFrame(noise[groups]).add_prefix("y"), "sensitivity", samples=metadata
    )
    assert verdicts["p_added"].count() == 200
    assert (verdicts["p_added"] <= 0.05).sum() <= compute_chance_limit(200)


@pytest.mark.parametrize("unit", ["sensitivity", "class"])
@pytest.mark.parametrize("replicates", [(3, 3), (6, 1)])
def test_replicates_of_two_biopsies_per_patient_are_no_signal(unit, replicates):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(40):
        X, biopsies = simulate_grouped_expression(rng, replicates * 12)
        y = rng.normal(size=24)[biopsies] if unit == "sensitivity" else biopsies % 2
        patients = pd.DataFrame({"patient": biopsies // 2}, X.index)
        p_values.append(compute_p_value(X, pd.Series(y, X.index), unit, samples=patients))
    assert np.sum(np.array(p_values) <= 0.05) <= compute_chance_limit(40)
    X.iloc[:, :20] += 2 * y[:, np.newaxis]
    assert screen(X, pd.Series(y, X.index), unit, samples=patients)["p_value"][0] <= 0.05


def test_a_signal_beside_the_covariates_is_found_with_its_gain_and_its_genes():
    rng = np.random.default_rng(0)
    X, metadata = simulate_cohort(rng, 120)
    X["own"], metadata.loc[:9, "age"] = rng.normal(size=120), np.nan
    confounded = draw_from_covariates(rng, metadata.fillna(55), "sensitivity", "plain", 1)["y0"]
    outcomes = pd.DataFrame({"confounded": confounded, "real": confounded + X["own"]})
    study = beatnull.assess(
        X,
        outcomes,
        unit="sensitivity",
        samples=metadata,
        adjust=list(metadata),
        params=DEFAULT_PATH,
    )
    verdicts = study.verdicts.set_index("drug")
    assert list(verdicts["verdict"]) == ["not_beyond_covariates", "predictable"]
    assert list(verdicts["n"]) == [120, 120]
    assert verdicts.loc["real", "gain_low"] > 0 > verdicts.loc["confounded", "gain_low"]
    assert list(study.genes.query("stands_out and drug == 'real'")["gene"]) == ["own"]
    assert study.report.index("<b>real</b>") < study.report.index("<b>confounded</b>")
    alone, both = (
        beatnull.predict(study.models[0], X, samples=item)["prediction"]
        for item in (None, metadata)
    )
    assert both.corr(outcomes["real"]) > 0.75  # the covariates alone reach about 0.6
    assert not np.allclose(alone, both)


def test_rank_genes_holds_its_level_when_a_covariate_has_gaps():
    rng = np.random.default_rng(0)
    X, samples = simulate_cohort(rng, 120)
    outcomes = draw_from_covariates(rng, samples, "sensitivity", "plain", 60)
    samples.loc[:19, "age"] = np.nan
    dataset = assemble(X, outcomes, "sensitivity", samples=samples, adjust=list(samples))
    results = [_rank_genes(task, 0) for task in create_tasks(dataset)]
    assert sum(min(result["p_value"]) <= 0.05 for result in results) <= compute_chance_limit(60)


def test_screen_adjusts_for_a_named_batch_by_default():
    X, responses = simulate_study(60)
    is_high = responses["planted"] > 6
    metadata = pd.DataFrame(
        {
            "batch": is_high.map({True: "a", False: "b"}),
            "weight": responses["planted"] + responses["noise"],
        }
    )
    (row,) = screen(X, is_high.rename("sick"), "class", samples=metadata).itertuples()
    assert (row.verdict, row.adjusted_for) == ("not_beyond_covariates", "batch")
    assert "cannot be told apart from batch" in row.note
    assert "gives the class of 60 of the 60" in row.note
    assert row.limitation == "confounded"
    assert (
        screen(X, is_high, "class", samples=metadata, adjust="none")["verdict"][0] == "predictable"
    )


def test_general_sensitivity_leaves_only_the_drug_with_a_signal_of_its_own():
    X, responses = simulate_study(80)
    rng = np.random.default_rng(1)
    library = pd.DataFrame(
        responses[["planted"]].to_numpy() + rng.normal(0, 0.1, (80, 40)), X.index
    )
    library = library.add_prefix("d").assign(own=library[0] + X["G50"] / 2)
    verdicts = screen(
        X, library, "sensitivity", adjust="general_sensitivity", drugs=["d1", "d2", "own"]
    )
    assert list(verdicts["verdict"]) == ["not_beyond_covariates"] * 2 + ["predictable"]


def test_a_users_model_finds_what_the_closed_form_cannot():
    rng = np.random.default_rng(0)
    half = rng.normal(size=(100, 4))
    X = pd.DataFrame(np.vstack([half, -half])).add_prefix("g")  # no gene correlates by chance
    y = (X["g0"] * X["g1"] > 0).rename("xor")
    extra = {
        "modeling.models": "l1_logistic",
        "modeling.extra_models": "sklearn.neighbors.KNeighborsClassifier",
    }
    assert screen(X, y, "class")["verdict"][0] == "not_shown"
    assert (
        beatnull.assess(X, y, unit="class", params=DEFAULT_PATH | extra).verdicts["verdict"][0]
        == "predictable"
    )


def test_by_default_models_are_refitted_only_where_the_verdict_is_open(monkeypatch):
    from beatnull.evaluation.runs import CrossValidationRun

    shuffled, predict = [], CrossValidationRun.predict

    def record_call(self, *rest):
        shuffled.extend(
            [self.task.outcome.name] * (self.scheme == "shuffled" and len(self.task) == 40)
        )
        return predict(self, *rest)

    monkeypatch.setattr(CrossValidationRun, "predict", record_call)
    params = DEFAULT_PATH | {"factor_analysis.subsamples": 2}
    study = beatnull.assess(*simulate_study(40), unit="pic50", params=params)
    assert shuffled.count("planted") == 2  # those of the experiment on sample sizes
    assert 0 < shuffled.count("noise") < 50
    assert len(study.p_values) == 34
    assert study.p_values.query("drug == 'planted'")["p_value"].median() < 0.01


def run_sequential(X, outcomes, samples, adjust, hypothesis_type):
    """Return the sequential test's p-values by outcome and pair."""
    tasks = create_tasks(assemble(X, outcomes, "sensitivity", samples=samples, adjust=adjust))
    modeling = validate_parameters(SMALL | {"modeling.models": "svm"}).modeling
    runner = Runner.from_settings(modeling, 0, Workers(n_jobs=1))
    tables = run_sequential_tests(tasks, runner, [hypothesis_type])
    return norm.sf([table.filter(like="/").iloc[0] for table in tables])


@pytest.mark.parametrize("adjust", ["none", ["er", "grade"], ["age", "er", "grade"]])
def test_sequential_test_finds_signal_beyond_the_covariates_and_no_noise(adjust):
    rng = np.random.default_rng(0)
    X, samples = simulate_cohort(rng, 100)
    state = rng.normal(size=(100, 1))
    X += state * rng.normal(size=150)
    outcomes = draw_plain_noise(rng, X.index, "heavy-tailed", 30)
    if adjust != "none":
        known = samples if "age" in adjust else samples.assign(age=rng.normal(size=100))
        outcomes = draw_from_covariates(rng, known, "sensitivity", "plain", 30)
        assert np.median(run_sequential(X, outcomes, samples, adjust, "p_value")) < 0.05
    column = "p_value" if adjust == "none" else "p_added"
    null = run_sequential(X, outcomes, samples, adjust, column)
    assert null.shape == (30, 3)
    assert (null <= 0.05).sum(axis=0).max() <= compute_chance_limit(30)
    planted = run_sequential(X, outcomes.iloc[:, :3] + 4 * state, samples, adjust, column)
    assert np.median(planted) < 0.01


def test_signature_that_only_restates_a_covariate_has_a_high_p_random_added():
    X, responses = simulate_study(80, 300)
    state = X.iloc[:, :10].mean(axis=1)
    samples = pd.DataFrame({"grade": state})
    outcomes = pd.DataFrame({"restated": state, "novel": state + 2 * X["G50"]})
    outcomes += responses[["noise"]].to_numpy()
    weakest = X.iloc[:, :10].corrwith(state).nsmallest(2).index  # the top would be selected anew
    options = {"samples": samples, "adjust": "grade", "genes": [*weakest, "G50"]}
    table = beatnull.assess(
        X, outcomes, unit="sensitivity", params=DEFAULT_PATH, **options
    ).signature
    assert table["p_random"].max() <= 0.05
    assert table["p_random_added"][1] <= 0.02 < 0.05 < table["p_random_added"][0]


def test_named_genes_survive_the_variance_filter():
    X, responses = simulate_study()
    X["QUIET"] = 8 + X["G0"] / 100
    panel = assemble(X, responses, most_variable_genes=5, keep_genes=["quiet", "ABSENT"])
    assert (
        panel.blocks["expression"].requested_features
        == ["QUIET"]
        == list(panel.expression.columns[5:])
    )
    assert "'ABSENT'" in notes(panel)


def test_a_signature_is_compared_with_random_genes(tmp_path):
    X, responses = simulate_study(60, 300)
    weakest = X.iloc[:, :10].corrwith(responses["planted"]).nsmallest(5).index
    (tmp_path / "signature.gmt").write_text("\t".join(["OURS", "na", *weakest]))
    found = [
        beatnull.assess(
            X, responses[["planted"]], unit="pic50", genes=genes, params=DEFAULT_PATH
        ).signature
        for genes in (tmp_path / "signature.gmt", ["G0", "G50", "G51", "G52", "G53"])
    ]
    assert list(found[0]["n_genes"]) == [5]
    assert found[0]["p_random"][0] <= 0.01 < found[1]["p_random"][0]


@needs_shared
def test_known_markers_stand_out_on_nci60():
    files = (SHARED / f"nci60/{name}.csv.gz" for name in ("expression", "response"))
    options = {"samples": SHARED / "nci60/cell_lines.csv", "drugs": ["125973", "609699"]}
    genes = beatnull.assess(*files, unit="pic50", params=DEFAULT_PATH, **options).genes.query(
        "stands_out"
    )
    assert {("125973", "ABCB1"), ("609699", "SLFN11")} <= set(
        zip(genes["drug"], genes["gene"], strict=True)
    )


def test_many_small_tissues_do_not_make_useless_genes_look_harmful():
    rng = np.random.default_rng(0)
    X, tissues = pd.DataFrame(rng.normal(size=(48, 400))).add_prefix("g"), np.arange(48) % 10
    outcomes = pd.DataFrame(rng.normal(size=(10, 8))[tissues] + rng.normal(size=(48, 8)))
    samples = pd.DataFrame({"tissue": np.array(list("abcdefghij"))[tissues]})
    params = DEFAULT_PATH | {"modeling.models": "svm/regression", "modeling.repeats": 1}
    study = beatnull.assess(
        X, outcomes.add_prefix("y"), unit="sensitivity", samples=samples, params=params
    )
    assert -0.1 < study.verdicts["gain"].median() < 0.02
