import numpy as np
import pandas as pd
import pytest
from designs import censored
from helpers import DEFAULT_PATH, SHARED, assemble, needs_shared, notes, simulate_study
from numpy.testing import assert_array_equal
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import beatnull
from beatnull import InputError


@pytest.fixture(scope="module")
def patients():
    """Return 700 patients whose risk follows ten genes and their age."""
    rng, (X, responses) = np.random.default_rng(1), simulate_study(700, 80)
    state, age = 2 * (responses["planted"].to_numpy() - 6), rng.normal(size=700)
    signed = censored(rng, state + age / 2, 3)
    clinical = {
        "time": np.abs(signed) - 0.01,
        "event": 1 * (signed > 0),
        "age": (60 + 10 * age).round(),
    }
    sick = np.where(rng.random(700) < expit(2 * state - 0.5), "sick", "well")
    return X, pd.DataFrame(clinical | {"status_today": sick}, X.index).round(3)


@pytest.fixture(scope="module")
def survival(patients):
    X, clinical = patients
    return beatnull.assess(
        X[:150], clinical[:150], unit="survival", adjust="age", params=DEFAULT_PATH
    )


@pytest.fixture(scope="module")
def diagnosis(patients):
    X, clinical = patients
    return beatnull.assess(
        X[:150], clinical[:150], unit="class", drugs=["status_today"], params=DEFAULT_PATH
    )


def read_survival(X, clinical, **options):
    return assemble(X, clinical, "survival", **options).outcomes["survival"].values


def test_survival_gets_a_verdict_models_genes_and_a_plan(survival):
    (row,) = survival.verdicts.itertuples()
    assert (row.verdict, row.metric, row.n) == ("predictable", "c_index", 150)
    assert row.gain_low > 0.05
    assert list(survival.p_values["model"]) == ["elastic_net", "random_forest", "ridge"]
    assert set(survival.genes.query("stands_out")["gene"]) <= {f"G{item}" for item in range(10)}
    assert survival.genes["stands_out"].any()
    assert survival.sample_sizes["performance"][0] == pytest.approx(row.performance)
    assert survival.models[0].performance == row.performance


def test_a_survival_model_holds_and_is_calibrated_in_new_patients(survival, patients):
    X, clinical = (item[150:] for item in patients)
    (row,) = beatnull.validate(survival.models, X, clinical).itertuples()
    assert (row.n, row.adjusted_for) == (550, "age")
    assert row.p_value < 0.001 < row.gain_low
    assert 0.75 < row.calibration_slope < 1.3
    predicted = beatnull.predict(survival.models[0], X, times=[0.5, 1000])
    is_known = (clinical["time"] > 0.5) | (clinical["event"] == 1)
    assert predicted["surviving_at_0.5"].mean() == pytest.approx(
        (clinical["time"][is_known] > 0.5).mean(), abs=0.07
    )
    assert predicted["surviving_at_1000"].isna().all()


def test_probabilities_of_classes_are_calibrated(diagnosis, patients):
    X, clinical = (item[150:] for item in patients)
    (row,) = beatnull.validate(diagnosis.models, X, clinical).itertuples()
    assert 0.75 < row.calibration_slope < 1.3
    assert 0.83 < row.coverage < 0.97
    probabilities = beatnull.predict(diagnosis.models[0], X)["probability_sick"]
    is_sick = clinical["status_today"] == "sick"
    assert probabilities.mean() == pytest.approx(is_sick.mean(), abs=0.06)
    refitted = LogisticRegression(C=1e6).fit(
        logit(probabilities.to_numpy()[:, np.newaxis]), is_sick
    )
    assert row.calibration_slope == pytest.approx(refitted.coef_[0, 0], abs=0.01)


def test_shuffled_outcomes_do_not_validate(diagnosis, patients):
    X, clinical = (item[150:] for item in patients)
    (row,) = beatnull.validate(diagnosis.models, X, clinical[::-1].set_axis(X.index)).itertuples()
    assert row.p_value > 0.05
    assert row.low < 0.5


@pytest.mark.parametrize("renamed", [False, True])
def test_training_samples_are_known_again_and_left_out(survival, patients, renamed):
    X, clinical = (
        item[120:250].rename(index="new {}".format if renamed else str) for item in patients
    )
    (row,) = beatnull.validate(survival.models, X, clinical).itertuples()
    assert (row.n, row.n_left_out) == (100, 30)


def test_other_patients_under_the_same_ids_stay(survival, patients):
    X, clinical = (item[200:300].set_axis(item.index[:100]) for item in patients)
    assert beatnull.validate(survival.models, X, clinical)["n"][0] == 100


def test_another_platform_is_bridged_and_other_names_of_classes_are_paired(diagnosis, patients):
    X, clinical = (item[150:] for item in patients)
    renamed = (
        clinical[["status_today"]].replace({"sick": "case", "well": "control"}).add_prefix("their ")
    )
    with pytest.raises(InputError, match="Give yours in that order with --classes"):
        beatnull.validate(diagnosis.models, X, renamed)
    (row,) = beatnull.validate(
        diagnosis.models, X * 0.5 - 3, renamed, classes=["case", "control"]
    ).itertuples()
    assert row.performance > 0.75
    assert "standardised within this cohort" in row.note


def test_too_few_shared_genes_lead_to_a_command_that_works(diagnosis, patients):
    X, clinical = patients
    fewer_genes = X[150:].iloc[:, 5::2]
    with pytest.raises(InputError, match="--shared-with"):
        beatnull.validate(diagnosis.models, fewer_genes, clinical[150:])
    again = beatnull.assess(
        X[:150],
        clinical[:150],
        unit="class",
        drugs=["status_today"],
        shared_with=fewer_genes,
        params=DEFAULT_PATH,
    )
    assert beatnull.validate(again.models, fewer_genes, clinical[150:])["performance"][0] > 0.75


def test_each_study_is_predicted_from_the_others(patients):
    X, clinical = (item[:180] for item in patients)
    study = beatnull.assess(
        X, clinical.assign(study=list("abc") * 60), unit="survival", params=DEFAULT_PATH
    )
    assert list(study.across_studies["n"]) == [60] * 3
    assert study.across_studies["performance"].min() > 0.6


@pytest.mark.parametrize(
    "words", [("alive", "dead"), ("0:LIVING", "1:DECEASED"), ("No", "Yes"), ("censored", "event")]
)
def test_events_may_be_coded_in_words(patients, words):
    X, clinical = (item[:60] for item in patients)
    worded = clinical.assign(event=clinical["event"].map(dict(enumerate(words))))
    assert_array_equal(read_survival(X, worded), read_survival(X, clinical))


def test_unclear_survival_stops_with_the_remedy(patients):
    X, clinical = (item[:60] for item in patients)
    as_in_r = clinical.assign(event=clinical["event"] + 1)
    with pytest.raises(InputError, match="--event event=VALUE"):
        assemble(X, as_in_r, "survival")
    assert_array_equal(read_survival(X, as_in_r, event="event=2"), read_survival(X, clinical))
    with pytest.raises(InputError, match="not clear which"):
        assemble(X, clinical.rename(columns={"event": "censored"}), "survival", event="censored")
    with pytest.raises(InputError, match="only 3 events"):
        assemble(X, clinical.assign(event=1 * (np.arange(60) < 3)), "survival")
    with pytest.raises(InputError, match="a time cannot be -"):
        assemble(X, clinical.assign(time=clinical["time"] - 0.5), "survival")
    with pytest.raises(InputError, match="Use --unit survival --time time --event event"):
        assemble(X, clinical, "sensitivity")


def test_time_and_event_in_the_expressions_own_file_are_no_genes(patients):
    both = patients[1][["time", "event", "age"]].join(patients[0])[:60]
    panel = assemble(both, both, "survival", adjust="age")
    assert set(panel.expression) == set(patients[0])
    assert panel.covariates == ["age"]


def test_many_classes_get_genes_each_and_a_tiny_one_is_left_out_by_name():
    rng, classes = np.random.default_rng(0), np.repeat(list("abcdez"), [25, 20, 15, 10, 8, 2])
    X = pd.DataFrame(rng.normal(size=(80, 100))).add_prefix("g")
    X.iloc[:, :5] += 4.0 * (classes[:, np.newaxis] == np.array(list("abcde")))
    study = beatnull.assess(X, pd.Series(classes, name="kind"), unit="class", params=DEFAULT_PATH)
    assert list(study.verdicts[["n", "verdict"]].iloc[0]) == [78, "predictable"]
    assert "fewer than 4 samples (1): 'z'" in notes(study.panels["panel"])
    assert list(study.genes.groupby("class")["gene"].first()) == [f"g{item}" for item in range(5)]
    assert (
        beatnull.predict(study.models[0], X[:78])
        .filter(like="probability")
        .sum(axis=1)
        .round(6)
        .eq(1)
        .all()
    )


def test_no_model_is_offered_that_does_worse_than_guessing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(200, 3))).add_prefix("g")
    study = beatnull.assess(
        X, np.cos(2.5 * X[["g0"]]).add_prefix("y"), unit="sensitivity", params=DEFAULT_PATH
    )
    assert study.verdicts["verdict"][0] == "predictable"
    assert study.verdicts["performance"][0] <= 0
    assert study.models == []


@needs_shared
def test_breast_relapse_reaches_the_scores_of_r():
    first, second = (
        [SHARED / "cohorts" / name / item for item in ("expression.csv.gz", "clinical.csv")]
        for name in ("breast_gse25055", "breast_gse25065")
    )
    params = DEFAULT_PATH | {"modeling.folds": 10}
    study = beatnull.assess(
        *first, unit="survival", adjust="age;er;grade;t_stage;n_stage", params=params
    )
    for table, expected in (
        (study.verdicts, [0.73, 0.73, 0.74]),
        (beatnull.validate(study.models, *second), [0.66, 0.78, 0.72]),
    ):
        (row,) = table.itertuples()
        assert [row.baseline, row.performance] == pytest.approx(expected[:2], abs=0.03)
        assert row.baseline + row.gain >= expected[2] - 0.03  # R's penalties are not learnt


def test_genes_that_one_sample_alone_expresses_do_not_spoil_the_performance():
    X, responses = simulate_study(40)
    floor = (
        2 + np.random.default_rng(0).normal(0, 0.01, (40, 80)) + 6 * np.eye(40).repeat(2, axis=1)
    )
    X = X.join(pd.DataFrame(floor, X.index).add_prefix("rare"))
    study = beatnull.assess(X, responses[["planted"]], unit="pic50", params=DEFAULT_PATH)
    assert study.verdicts["performance"][0] > 0.7


def test_a_measured_outcome_is_validated_from_a_table_that_also_holds_survival(patients):
    X, clinical = patients
    clinical = clinical.assign(dose=X["G0"])
    options = {"unit": "sensitivity", "drugs": ["dose"], "params": DEFAULT_PATH}
    study = beatnull.assess(X[:100], clinical[:100], **options)
    (row,) = beatnull.validate(study.models, X[100:200], clinical[100:200]).itertuples()
    assert (row.drug, row.n) == ("dose", 100)
    assert row.performance > 0.5
