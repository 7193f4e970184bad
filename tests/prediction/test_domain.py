"""A saved model knows its domain from one sample."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import DATA, DEFAULT_PATH, simulate_study
from numpy.testing import assert_allclose

import beatnull
from beatnull import InputError
from beatnull.cli import main
from beatnull.data.dataset import FeatureBlock
from beatnull.prediction.covariate_checks import match_levels
from beatnull.prediction.reference_profile import ReferenceProfile
from beatnull.preprocessing.covariates import CovariateEncoder

FAST = DEFAULT_PATH | {"modeling.models": "elastic_net", "modeling.repeats": 1}
STAGES = DATA / "cases/predict_stage_spelling"
ONE_CLASS = DATA / "cases/harmonise_one_class"
SIGNATURE = ["G0", "G1", "G2", "G3"]


@pytest.fixture(scope="module")
def signature():
    """Return a model of four named genes, and 200 more samples."""
    X, responses = simulate_study(260, 300)
    study = beatnull.assess(
        X[:60], responses[:60][["planted"]], unit="pic50", genes=SIGNATURE, params=FAST
    )
    return study.models[0], X[60:]


@pytest.fixture(scope="module")
def survival_model():
    files = STAGES / "train.csv", STAGES / "train_clinical.csv"
    return beatnull.assess(*files, unit="survival", adjust=["age", "stage"], params=FAST).models[0]


@pytest.fixture(scope="module")
def class_model():
    params = FAST | {"modeling.models": "l1_logistic"}
    study = beatnull.assess(ONE_CLASS / "x.csv", ONE_CLASS / "y.csv", unit="class", params=params)
    return study.models[0]


def test_predict_accepts_the_training_population_with_four_genes(signature):
    model, X = signature
    assert len(model.genes) == 4
    assert beatnull.predict(model, X)["prediction"].isna().mean() <= 0.02


@pytest.mark.parametrize("shift", [-1, 1])
def test_predict_gives_the_same_answer_or_refusal_alone_and_in_company(signature, shift):
    model, X = signature
    mixed = pd.concat([X[:5], X[5:] + shift])
    together = beatnull.predict(model, mixed)
    assert together["prediction"][5:].isna().all()
    for row in range(5):
        alone = beatnull.predict(model, mixed[row : row + 1])
        assert alone["prediction"][0] == pytest.approx(together["prediction"][row])
        with pytest.raises(InputError, match="not on the scale") as error:
            beatnull.predict(model, mixed[row + 5 : row + 6])
        assert together["note"][row + 5].removeprefix("Not predicted: ") in str(error.value)


def test_predict_refuses_a_sample_whose_genes_each_have_another_baseline(signature):
    model, X = signature
    baselines = np.random.default_rng(0).normal(0, 2.5, X.shape[1])
    with pytest.raises(InputError, match="not on the scale"):
        beatnull.predict(model, X[:1] + baselines - np.median(baselines))


def test_check_samples_sees_a_moved_floor_where_the_samples_levels_vary():
    rng = np.random.default_rng(0)
    values = rng.normal(6, 1, 200) + rng.normal(size=(80, 200)) + rng.normal(0, 0.5, (80, 1))
    X = pd.DataFrame(np.maximum(values, 5)).add_prefix("G")
    profile = ReferenceProfile.fit(FeatureBlock(X), X.index[:60], np.zeros((60, 0)))
    genes = profile.genes
    checks = profile.check_samples(
        (X[60:][genes.features].to_numpy() + 1 - genes.means) / genes.sds
    )
    assert profile.offset_sd > 0.25
    assert_allclose(checks.offsets, 1)


def test_predict_notes_that_a_file_without_reference_genes_hides_a_shift(signature):
    model, X = signature
    complete, reduced = (beatnull.predict(model, table[:10]) for table in (X, X[SIGNATURE]))
    assert_allclose(reduced["prediction"], complete["prediction"])
    assert reduced["note"].str.contains("With 4 reference genes").all()
    assert (complete["note"] == "").all()


def test_harmonise_refuses_a_cohort_of_one_class(class_model):
    with pytest.raises(InputError, match="another mix of 'normal', 'tumour'"):
        beatnull.predict(class_model, ONE_CLASS / "new.csv", harmonise=True)


def test_harmonise_ranks_a_cohort_of_the_same_mix_without_excluding_a_class(class_model):
    X, y = (pd.read_csv(ONE_CLASS / name, index_col=0) for name in ("x.csv", "y.csv"))
    baselines = np.random.default_rng(0).normal(3, 1, X.shape[1])
    table = beatnull.predict(class_model, X * 0.8 + baselines, harmonise=True)
    assert (table["prediction"] == y["dx"].to_numpy()).mean() > 0.9
    assert set(table["plausible"]) == {"normal; tumour"}
    assert table["note"].str.contains("only rank these samples").all()
    assert "only rank these samples" in table.attrs["notes"][-1]


def test_predict_and_validate_match_another_spelling_of_the_stage(survival_model):
    files = STAGES / "new_clinical.csv", STAGES / "same_spelling.csv"
    respelled, expected = (
        beatnull.predict(survival_model, STAGES / "new.csv", samples=file) for file in files
    )
    pd.testing.assert_frame_equal(respelled, expected)
    validation = beatnull.validate(survival_model, STAGES / "new.csv", files[0])
    assert validation["adjusted_for"][0] == "age, stage"


@pytest.mark.parametrize(
    ("name", "levels", "labels", "expected"),
    [
        ("sex", ["f", "m"], ["Female", "male", "1"], ["f", "m", "1"]),
        ("er", ["n", "p"], ["ER+", "negative"], ["p", "n"]),
        ("t_stage", ["t1", "t2"], ["2", "pT1c", "T3"], ["t2", "t1", "T3"]),
        ("stage", ["iia", "iib"], ["Stage 2B", "II"], ["iib", "II"]),
    ],
)
def test_match_levels_respells_only_unambiguous_labels(name, levels, labels, expected):
    encoder = CovariateEncoder(name=name, levels=levels)
    assert match_levels(encoder, pd.Series(labels)).tolist() == expected


def test_predict_refuses_covariates_in_another_unit_or_with_an_unknown_level(survival_model):
    clinical = pd.read_csv(STAGES / "same_spelling.csv", index_col=0, dtype={"age": float})
    clinical.loc[["B00", "B01", "B03"], "age"] *= [365, 0.1, np.nan]
    clinical.loc["B02", "stage"] = "IV"
    table = beatnull.predict(survival_model, STAGES / "new.csv", samples=clinical)
    assert list(table["prediction"][:4].isna()) == [True, True, True, False]
    assert table["note"][:2].str.contains("its age, .* check its unit").all()
    assert "its stage, 'IV', is none of 'i', 'ii', 'iii'" in table["note"][2]
    assert "age is missing" in table["note"][3]


def test_validate_omits_survival_probabilities_for_days_in_place_of_months(survival_model):
    days, months = (
        beatnull.validate(survival_model, STAGES / "new.csv", file).iloc[0]
        for file in (
            DATA / "cases/validate_days_for_months/new_clinical.csv",
            STAGES / "same_spelling.csv",
        )
    )
    assert pd.isna(days["integrated_brier"])
    assert "another unit" in days["note"]
    assert days["performance"] == pytest.approx(months["performance"], abs=0.01)
    assert 0.15 < months["integrated_brier"] < 0.35


def test_predict_notes_times_outside_those_of_training(survival_model):
    table = beatnull.predict(survival_model, STAGES / "new.csv", times=[1095])
    assert "check the unit of --times" in table["note"][0]


def test_save_model_always_gives_a_model_that_validates_negatively():
    X, responses = simulate_study(120)
    y = responses[["noise"]]
    (model,) = beatnull.assess(
        X[:40], y[:40], unit="pic50", save_model="always", params=FAST
    ).models
    assert model.verdict == "not_shown"
    assert beatnull.validate(model, X[40:], y[40:])["p_value"][0] > 0.05
    assert "showed no signal" in beatnull.predict(model, X[40:])["note"][0]


@pytest.mark.parametrize("name", [".", "models"])
def test_validate_says_why_a_study_has_no_model(tmp_path, name):
    (tmp_path / "verdicts.csv").write_text(
        "panel,drug,verdict\npanel,noise,not_shown\nsynthetic,state1,predictable\n"
    )
    arguments = tmp_path / name, STAGES / "new.csv", STAGES / "new_clinical.csv"
    result = CliRunner().invoke(
        main, ["validate", *map(str, arguments), "--out", str(tmp_path / "v")]
    )
    assert result.exit_code != 0
    assert "because no signal was shown for 'noise'. " in result.output
    assert "--save-model always" in result.output
