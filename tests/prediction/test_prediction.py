import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from helpers import (
    SCREEN,
    SHARED,
    SMALL,
    TINY,
    assemble,
    assess_until,
    compute_chance_limit,
    needs_shared,
    simulate_study,
)
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import beatnull
from beatnull import InputError
from beatnull.estimators.ridge import PENALTIES, Spectrum, compute_orthonormal_basis
from beatnull.execution.workers import Workers
from beatnull.prediction.transfer import validate_across_panels

FEW_REFITS = {
    "null_model.stop_after": 3,
    "modeling.models": ["svm/regression"],
    "modeling.repeats": 1,
}


def simulate_tissue_panel(rng, n_responses):
    """Return six tissues, responses to tissue alone from weak to strong, and a planted one."""
    tissues, state = np.arange(60) % 6, rng.normal(size=60)
    X = (
        2 * rng.normal(size=(6, 80))[tissues]
        + rng.normal(size=(60, 80))
        + np.outer(state, rng.normal(size=80))
    )
    effects = rng.normal(size=(6, n_responses)) * np.geomspace(0.3, 5, n_responses)
    responses = pd.DataFrame(effects[tissues] + rng.normal(size=(60, n_responses))).add_prefix(
        "tissue"
    )
    responses["planted"] = responses.iloc[:, 0] + 2 * state
    return pd.DataFrame(X).add_prefix("g"), responses, pd.DataFrame({"tissue": tissues})


@pytest.mark.parametrize(("command", "n_responses"), [("screen", 400), ("assess", 40)])
def test_tissue_alone_does_not_pass_within_tissue_and_planted_signal_does(command, n_responses):
    expression, responses, samples = simulate_tissue_panel(np.random.default_rng(0), n_responses)
    assess = partial(assess_until, ["verdicts", "tissue_baselines"])
    result = (assess if command == "assess" else beatnull.screen)(
        expression,
        responses,
        unit="sensitivity",
        samples=samples,
        params=TINY | SCREEN | FEW_REFITS,
    )
    verdicts = getattr(result, "verdicts", result).set_index("drug")
    tissue_only = verdicts.drop("planted")
    assert (tissue_only["p_value"] <= 0.05).mean() > 0.6
    assert (tissue_only["p_within_tissue"] <= 0.05).sum() <= compute_chance_limit(n_responses)
    assert verdicts.loc["planted", "p_within_tissue"] <= 0.05
    assert "Signal beyond tissue was not shown" in tissue_only["note"].iloc[-1]
    if command == "assess":
        baselines = result.tissue_baselines.set_index("drug")
        assert (
            baselines.loc["tissue39", "r2_tissue_mean"]
            > 0.8
            > 0.3
            > baselines.loc["tissue39", "r2_leave_tissue_out"]
        )


@pytest.mark.parametrize("command", ["screen", "assess"])
def test_noise_on_duplicated_samples_is_not_predictable(command):
    rng = np.random.default_rng(0)
    expression = pd.DataFrame(
        np.tile(rng.normal(size=(20, 100)), (2, 1)) + rng.normal(0, 0.05, (40, 100))
    )
    responses = pd.DataFrame(np.tile(rng.normal(size=(20, 12)), (2, 1))).add_prefix("noise")
    result = getattr(beatnull, command)(
        expression, responses, unit="sensitivity", params=TINY | SCREEN
    )
    verdicts = getattr(result, "verdicts", result)
    assert "predictable" not in set(verdicts["verdict"])
    assert verdicts["r2"].median() < 0


def test_a_clear_difference_in_20_tumour_normal_pairs_is_found_and_can_be_applied():
    rng, is_tumour = np.random.default_rng(0), np.arange(40) % 2
    X = 2 * rng.normal(size=(20, 100)).repeat(2, axis=0) + rng.normal(size=(40, 100))
    X[:, :20] += 4 * is_tumour[:, np.newaxis]
    expression = pd.DataFrame(X).add_prefix("g")
    classes = pd.Series(np.array(["normal", "tumour"])[is_tumour], name="state")
    study = beatnull.assess(
        expression,
        classes,
        unit="class",
        samples=pd.DataFrame({"group": np.arange(40) // 2}),
        params=SMALL,
    )
    assert list(study.verdicts["verdict"]) == ["predictable"]
    assert set(study.p_values["labeling"]) == {"binary"}
    assert list(beatnull.predict(study.models[0], expression)["prediction"]) == list(classes)


def test_three_classes_are_assessed_as_given():
    expression, responses = simulate_study(45)
    classes = pd.qcut(responses["planted"], 3, ["low", "mid", "high"])
    study = beatnull.assess(expression, classes, unit="class", params=SMALL)
    assert set(study.p_values["labeling"]) == {"three_class"}
    assert list(study.verdicts["verdict"]) == ["predictable"]


def test_any_estimator_joins_the_pairs():
    extra = [
        "sklearn.linear_model.Ridge",
        GaussianNB(),
        {"class": "sklearn.svm.LinearSVC", "C": 0.1, "dual": False},
    ]
    params = TINY | {"modeling.extra_models": extra, "null_model.permutations": 19}
    rows = beatnull.assess(
        *simulate_study(), unit="pic50", drugs=["planted"], params=params
    ).p_values.tail(5)
    assert list(rows["model"]) == ["Ridge", "GaussianNB", "GaussianNB", "LinearSVC", "LinearSVC"]
    assert list(rows["metric"]) == ["rmse", "auc", "hand_till_auc", "accuracy", "f1"]
    assert (rows["p_value"] == 0.05).all()
    with pytest.raises(InputError, match="is not a scikit-learn estimator"):
        beatnull.assess(
            *simulate_study(), unit="pic50", params={"modeling.extra_models": "pathlib.Path"}
        )


@pytest.mark.parametrize("n_genes", [5, 30])
def test_held_out_ridge_residuals_are_scikit_learns(n_genes):
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(15, n_genes)), rng.normal(size=15), np.arange(15) % 9
    scale = X.var(axis=0, ddof=1).sum()
    expected = y - cross_val_predict(
        Ridge(PENALTIES[1] * scale), X, y, groups=groups, cv=LeaveOneGroupOut()
    )
    held_out = Spectrum(X, compute_orthonormal_basis(X[:, :0])).cross_validate(
        y[:, np.newaxis], groups
    )
    assert_allclose(held_out[1, :, 0], expected, atol=1e-6)


@pytest.fixture(scope="module")
def sparse():
    """Return a study of 80 samples in which two genes decide, and 400 more samples."""
    rng = np.random.default_rng(0)
    expression = pd.DataFrame(8 + rng.normal(size=(480, 200))).add_prefix("g")
    noise = rng.normal(size=(2, 480))
    responses = pd.DataFrame(
        {"planted": expression["g7"] - expression["g9"] + noise[0] / 2, "noise": noise[1]}
    )
    study = beatnull.assess(expression[:80], responses[:80], unit="sensitivity", params=TINY)
    return study, expression[80:], responses["planted"][80:].to_numpy()


def test_planted_genes_rank_first_and_noise_yields_none(sparse):
    genes = sparse[0].genes
    assert set(genes["drug"]) == {"planted"}
    assert set(zip(genes["gene"][:2], genes["direction"], strict=False)) == {
        ("g7", "higher"),
        ("g9", "lower"),
    }
    assert set(genes["gene"][genes["stands_out"]]) == {"g7", "g9"}


def test_intervals_cover_new_samples(sparse):
    study, new, truth = sparse
    (model,) = study.models
    predicted = beatnull.predict(model, new)
    assert np.corrcoef(predicted["prediction"], truth)[0, 1] > 0.9
    assert 0.83 < ((predicted["low"] <= truth) & (truth <= predicted["high"])).mean() < 0.98


def test_predictions_do_not_depend_on_the_layout_of_the_file(sparse, tmp_path):
    study, new, _ = sparse
    (tmp_path / "model.json").write_text(study.models[0].model_dump_json())
    expected = beatnull.predict(study.models[0], new)["prediction"]
    for layout in (new.iloc[:, ::-1], new.T, 2**new, new[:1]):
        predicted = beatnull.predict(tmp_path / "model.json", layout)["prediction"]
        assert_allclose(predicted, expected[: len(predicted)])


def test_other_genes_or_another_scale_are_refused(sparse):
    study, new, truth = sparse
    with pytest.raises(InputError, match=r"values for only .* lacks 'g7'"):
        beatnull.predict(study.models[0], new.drop(columns="g7"))
    for moved in (new - 8, new + 1.5, new * 0.3):
        with pytest.raises(InputError, match="not on the scale"):
            beatnull.predict(study.models[0], moved)
    bridged = beatnull.predict(study.models[0], new * 0.3, harmonise=True)
    assert np.corrcoef(bridged["prediction"], truth)[0, 1] > 0.9


def test_a_model_crosses_panels_on_other_scales_without_their_shared_lines():
    expression, responses = simulate_study(80)
    first = replace(assemble(expression[:50], responses[:50]), name="a")
    second = replace(assemble(expression[40:] * 3 - 9, responses[40:] * 1.5 - 1), name="b")
    table = validate_across_panels({"a": first, "b": second}, 0, Workers(n_jobs=1)).set_index(
        ["panel", "drug"]
    )
    assert table.loc[("a", "planted"), "n_train"] == 40
    assert table.loc[("a", "planted"), "r2"] > 0.7
    assert table.loc[("a", "noise"), "p_value"] > 0.05


@needs_shared
def test_tamoxifen_is_predictable_beyond_tissue_and_irofulven_is_not():
    files = (SHARED / f"nci60/{name}.csv.gz" for name in ("expression", "response"))
    verdicts = beatnull.screen(
        *files,
        unit="pic50",
        samples=SHARED / "nci60/cell_lines.csv",
        drugs=["180973", "683863"],
        ignore=["doubling_time_h"],
    )
    tamoxifen, irofulven = verdicts.head(2).itertuples()
    assert (tamoxifen.verdict, irofulven.verdict) == ("predictable", "not_beyond_covariates")
    assert tamoxifen.q_within_tissue <= 0.05 < irofulven.p_within_tissue


@pytest.fixture(scope="module")
def linear():
    """Return a model of linear values with two probes for a gene, and 100 more samples."""
    expression, responses = simulate_study(160)
    decoy = expression[["G0"]].sample(frac=1, random_state=0).set_axis(expression.index) - 1
    both = 2 ** pd.concat([decoy, expression], axis="columns")
    study = beatnull.assess(both[:60], responses[:60][["planted"]], unit="pic50", params=TINY)
    return study.models[0], both[60:], responses["planted"][60:].to_numpy()


def test_each_sample_is_predicted_from_the_probe_of_training_whatever_is_beside_it(linear):
    model, new, _ = linear
    assert model.blocks["expression"].probes == {"G0": "G0 #2"}
    together = beatnull.predict(model, new)["prediction"][:20]
    alone = [beatnull.predict(model, new[row : row + 1])["prediction"][0] for row in range(20)]
    assert_allclose(alone, together)


@pytest.mark.parametrize("is_logged", [False, True])
def test_genes_filled_with_zero_are_named_and_never_taken_for_average(linear, is_logged):
    model, new, _ = linear
    strongest = [
        model.genes[item]
        for item in np.argsort(-np.abs(model.predictors["predicted"].coefficients[0]))[:3]
    ]
    zeroed = (np.log2(new) if is_logged else new).copy()
    zeroed.iloc[:50, zeroed.columns.isin(strongest)] = 0
    predicted = beatnull.predict(model, zeroed)
    assert predicted["prediction"][50:].notna().all()
    assert predicted["prediction"][:50].isna().all()
    assert strongest[0] in predicted["note"][0]


def test_a_shift_that_would_spoil_the_intervals_is_refused(linear):
    model, new, _ = linear
    predicted = beatnull.predict(model, np.log2(new) + 0.6)
    assert predicted["prediction"].isna().mean() > 0.7
    assert re.search(r"shifted by \+0.[56]", predicted.attrs["notes"][-1])


def test_missing_genes_widen_the_interval(linear):
    model, new, _ = linear
    weights = np.abs(model.predictors["predicted"].coefficients[0])
    gene = model.genes[np.argmax(weights * (weights < 0.19 * weights.sum()))]
    whole, partial = (beatnull.predict(model, item) for item in (new, new.drop(columns=gene)))
    assert (partial["high"] - partial["low"] > 1.01 * (whole["high"] - whole["low"])).all()
    assert "wider" in partial["note"][0]
