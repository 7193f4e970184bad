"""Models as they are logged to MLflow."""

import io

import pandas as pd
import pytest
from helpers import TINY, simulate_study
from mlflow import pyfunc
from numpy.testing import assert_allclose

import beatnull
from beatnull.tracking.model import _load_pyfunc
from beatnull.tracking.packaging import log_model
from beatnull.tracking.store import open_store


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """Return expression with repeated gene names, its model and the logged model's directory."""
    directory, (expression, responses) = tmp_path_factory.mktemp("logged"), simulate_study()
    expression = expression.rename(columns={"G20": "AXL", "G0": "AXL", "G1": "AXL"})
    expression.iloc[:, 0] = expression.iloc[:, 20] / 2  # training chooses a later probe
    params = TINY | {"modeling.models": ["ridge"]}
    (model,) = beatnull.assess(
        expression, responses[["planted"]], unit="pic50", params=params
    ).models
    (directory / "model.json").write_text(model.model_dump_json())
    for name in ("pyproject.toml", "uv.lock"):
        (directory / name).write_text("# private-token")
    client, experiment = open_store(directory)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        run_id = client.create_run(experiment).info.run_id
        log_model(client, experiment, run_id, directory / "model.json", "planted")
    (description,) = (directory / "mlruns").rglob("MLmodel")
    return expression, model, description.parent


def test_log_model_copies_no_file_of_the_working_directory(logged):
    names = {path.name for path in logged[2].rglob("*")}
    assert "model.json" in names
    assert not {"pyproject.toml", "uv.lock"} & names


@pytest.mark.parametrize("is_renamed_by_pandas", [False, True])
def test_logged_model_receives_every_column_of_a_repeated_gene(logged, is_renamed_by_pandas):
    expression, model, directory = logged
    if is_renamed_by_pandas:
        expression = pd.read_csv(io.StringIO(expression.to_csv()), index_col=0)
    predicted = pyfunc.load_model(str(directory)).predict(expression)
    assert predicted["prediction"].notna().any()
    assert_allclose(predicted["prediction"], beatnull.predict(model, expression)["prediction"])
    assert pyfunc.load_model(str(directory)).metadata.get_input_schema() is None


def test_logged_model_reads_covariates_from_prefixed_columns(tmp_path):
    expression, responses = simulate_study()
    y = responses[["planted"]]
    samples = pd.DataFrame({"age": [40 + index * 7 % 30 for index in range(len(y))]}, y.index)
    (model,) = beatnull.assess(
        expression,
        y.add(samples["age"] / 10, axis="index"),
        unit="sensitivity",
        samples=samples,
        adjust=["age"],
        params=TINY | {"modeling.models": ["ridge"], "decisions.save_model": "always"},
    ).models
    (path := tmp_path / "model.json").write_text(model.model_dump_json())
    predictor = _load_pyfunc(str(path))
    served = predictor.predict(expression.join(samples.add_prefix("samples:")))["prediction"]
    assert_allclose(served, beatnull.predict(model, expression, samples=samples)["prediction"])
    difference = served.to_numpy() - predictor.predict(expression)["prediction"].to_numpy()
    assert samples["age"].corr(pd.Series(difference, y.index)) > 0.7
