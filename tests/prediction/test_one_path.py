"""Every interface applies a saved model in the same way."""

import numpy as np
import pandas as pd
import pytest
from designs import censored
from helpers import DEFAULT_PATH, ROOT, simulate_study
from mlflow import pyfunc
from numpy.testing import assert_allclose

import beatnull
from beatnull import InputError

BUNDLED = ROOT / "data/01_raw/nci60"
FAST = DEFAULT_PATH | {"modeling.models": "svm/regression", "modeling.repeats": 1}


def test_all_interfaces_predict_alike_on_the_bundled_file_with_its_repeated_genes(tmp_path):
    from beatnull.cli import main

    def run_command(*arguments):
        main(list(map(str, arguments)), standalone_mode=False)

    expression = BUNDLED / "expression.csv.gz"
    frame = pd.read_csv(expression, index_col=0)
    assert frame.columns.str.endswith(".1").any()
    settings = ",".join(f"{name}={value}" for name, value in FAST.items() if value is not None)
    options = "--unit", "pic50", "--adjust", "none", "--params", settings
    # The responses follow repeated genes, so that half of the lines suffice for a model.
    planted = frame.filter(regex=r"\.1$").pipe(lambda table: table[table.var().nlargest(60).index])
    signal = planted.mul(np.sign(planted.corrwith(planted.iloc[:, 0]))).mean(axis=1)
    responses = (6 + (signal - signal.mean()) / signal.std() / 2).rename("planted")
    responses[::2].to_csv(tmp_path / "train.csv")
    responses[1::2].to_csv(tmp_path / "test.csv")
    run_command("assess", expression, tmp_path / "train.csv", *options, "--out", tmp_path / "study")
    (model,) = (tmp_path / "study/models").iterdir()
    run_command("predict", model, expression, "--out", tmp_path / "predicted.csv")
    expected = pd.read_csv(tmp_path / "predicted.csv", index_col="sample")["prediction"]
    assert expected.count() > 50

    run_command("validate", model, expression, tmp_path / "test.csv", "--out", tmp_path / "cohort")
    validated = pd.read_csv(tmp_path / "cohort/cohort_predictions.csv", index_col="sample")
    assert len(validated) > 20
    assert_allclose(validated["predicted"], expected[validated.index])
    (logged,) = (tmp_path / "study/mlruns").rglob("MLmodel")
    header = pd.read_csv(expression, header=None, nrows=1, keep_default_na=False).iloc[0, 1:]
    as_in_file = frame.set_axis(list(header), axis="columns")
    for table in (frame, as_in_file):
        assert_allclose(beatnull.predict(model, table)["prediction"], expected)
        assert_allclose(
            pyfunc.load_model(str(logged.parent)).predict(table)["prediction"], expected
        )


@pytest.mark.parametrize(
    ("unit", "convert"), [("resistance", np.negative), ("ic50_um", lambda pic50: 10 ** (6 - pic50))]
)
def test_validate_reads_responses_in_the_unit_of_training(unit, convert):
    X, responses = simulate_study(120)
    y = convert(responses[["planted"]])
    study = beatnull.assess(X[:60], y[:60], unit=unit, params=FAST)
    (row,) = beatnull.validate(study.models, X[60:], y[60:]).itertuples()
    assert row.correlation > 0.9
    assert row.performance > 0.8


def test_validate_asks_for_the_unit_if_an_old_model_runs_against_the_outcomes():
    X, responses = simulate_study(120)
    y = -responses[["planted"]]
    (model,) = beatnull.assess(X[:60], y[:60], unit="resistance", params=FAST).models
    old = model.model_copy(update={"source_unit": ""})
    with pytest.raises(InputError, match="Give the unit with --unit"):
        beatnull.validate(old, X[60:], y[60:])
    assert beatnull.validate(old, X[60:], y[60:], unit="resistance")["correlation"][0] > 0.9


def test_validate_uses_the_survival_columns_of_every_model():
    rng, (X, responses) = np.random.default_rng(0), simulate_study(200)
    clinical = pd.DataFrame(index=X.index)
    for name in ("os", "pfs"):
        signed = censored(rng, 3 * (responses["planted"].to_numpy() - 6), 3)
        clinical[f"{name}_t"], clinical[f"{name}_e"] = np.abs(signed), 1 * (signed > 0)
    options = {"time": ["os_t", "pfs_t"], "event": ["os_e", "pfs_e"]}
    params = FAST | {"modeling.models": "ridge"}
    study = beatnull.assess(X[:100], clinical[:100], unit="survival", params=params, **options)
    table = beatnull.validate(study.models, X[100:], clinical[100:])
    assert sorted(table["drug"]) == ["os_t", "pfs_t"]


def test_validate_applies_the_id_option_to_the_expression(tmp_path):
    X, responses = simulate_study(120)
    study = beatnull.assess(X[:60], responses[:60][["planted"]], unit="pic50", params=FAST)
    new = X[60:].reset_index()
    new.insert(0, "tube", [f"tube{index}" for index in range(60)])
    new.to_csv(tmp_path / "new.csv", index=False)
    table = beatnull.validate(study.models, tmp_path / "new.csv", responses[60:], id="cell_line")
    assert table["n"][0] == 60
    assert table["performance"][0] > 0.8


def test_r2_columns_are_the_performance_and_respect_groups():
    X, responses = simulate_study(20)
    noise = np.random.default_rng(0).normal(0, 0.05, (80, X.shape[1]))
    repeated, y = (
        table.iloc[np.arange(80) // 4].reset_index(drop=True) for table in (X, responses)
    )
    samples = pd.DataFrame({"patient": np.arange(80) // 4})
    options = {"unit": "pic50", "samples": samples, "params": FAST}
    (row,) = beatnull.assess(repeated + noise, y[["planted"]], **options).verdicts.itertuples()
    assert (row.r2, row.r2_low, row.r2_high) == (
        row.performance,
        row.performance_low,
        row.performance_high,
    )
