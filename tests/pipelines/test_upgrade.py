"""Workspaces, models and MLflow runs of earlier releases. tests/data/README.md describes them."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import DATA, runs
from kedro.io import DataCatalog
from mlflow import pyfunc
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import beatnull
from beatnull.config import validate_parameters
from beatnull.config_loader import ConfigLoader
from beatnull.datasets import PanelsDataset

SAMPLE_COUNTS = {"0.2.0": 30, "0.3.0": 48}


def unpack_workspace(release, directory):
    shutil.unpack_archive(DATA / f"workspace_{release}.tar.xz", directory, filter="data")
    catalog = directory / "conf/assess/catalog.yml"
    catalog.write_text(re.sub(r"/\S+/inputs", "inputs", catalog.read_text()))
    return directory


@pytest.fixture(params=SAMPLE_COUNTS)
def release(request):
    return request.param


@pytest.fixture
def old_workspace(release, tmp_path):
    return unpack_workspace(release, tmp_path)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return unpack_workspace("0.3.0", tmp_path_factory.mktemp("archive"))


def test_stored_results_and_panels_load(old_workspace, release, monkeypatch):
    monkeypatch.chdir(old_workspace)
    catalog = DataCatalog.from_config(ConfigLoader(old_workspace / "conf", "assess")["catalog"])
    assert list(catalog.load("verdicts")["verdict"]) == ["predictable", "not_shown"]
    dataset = catalog.load("panels")["expression"]
    assert dataset.expression.shape == (SAMPLE_COUNTS[release], 20)
    responses = pd.read_csv("inputs/responses.csv", index_col=0).loc[dataset.expression.index]
    assert_allclose(dataset.outcomes["planted"].values, responses["planted"])
    assert catalog.load("response_densities_figure")["data"]
    assert [model.drug for model in catalog.load("models")] == ["planted"]


def test_stored_survival_panel_has_times_events_and_typed_covariates(archive, tmp_path):
    migrated = PanelsDataset(filepath=archive / "saved/survival/panels").load()
    PanelsDataset(filepath=tmp_path).save(migrated)
    (dataset,) = PanelsDataset(filepath=tmp_path).load().values()
    (outcome,) = dataset.outcomes.values()
    assert_allclose(outcome.values, pd.read_csv(archive / "inputs/survival.csv", index_col=0))
    expected = pd.read_csv(archive / "inputs/samples.csv", index_col=0)
    assert_frame_equal(dataset.get_covariate_table(), expected, check_names=False)


@pytest.mark.parametrize("name", ["class", "class_0.2.0"])
def test_stored_class_panel_has_its_labels(archive, name):
    (dataset,) = PanelsDataset(filepath=archive / "saved" / name / "panels").load().values()
    outcome = dataset.outcomes["status"]
    labels = np.array(outcome.classes)[outcome.values.astype(int)]
    assert list(labels) == list(pd.read_csv(archive / "inputs/classes.csv")["status"])


@pytest.mark.parametrize(
    "file",
    [
        "class_0.2.0/predicted.csv",
        "class/predicted.csv",
        "class/predicted_with_covariates.csv",
        "survival/predicted.csv",
        "survival/predicted_with_covariates.csv",
    ],
)
def test_stored_class_and_survival_models_predict_as_they_did(archive, file):
    path = archive / "saved" / file
    samples = archive / "inputs/samples.csv" if "covariates" in file else None
    expected = pd.read_csv(path).drop(columns="note", errors="ignore")
    predicted = beatnull.predict(
        path.with_name("model.json"), archive / "inputs/expression.csv", samples=samples
    )
    assert_frame_equal(predicted[expected.columns], expected, check_dtype=False)


def test_stored_and_logged_models_predict_as_they_did(old_workspace):
    expected = pd.read_csv(old_workspace / "inputs/predicted.csv")[["prediction", "low", "high"]]
    expression = pd.read_csv(old_workspace / "inputs/expression.csv", index_col=0)
    (saved,), (logged,) = (
        (old_workspace / "models").iterdir(),
        (old_workspace / "mlruns").rglob("MLmodel"),
    )
    assert_allclose(beatnull.predict(saved, expression)[expected.columns], expected)
    through_mlflow = pyfunc.load_model(str(logged.parent)).predict(expression)
    assert_allclose(through_mlflow[expected.columns], expected)


def test_a_stored_workspace_reruns_to_the_same_scores_and_keeps_its_runs(old_workspace, shell):
    scores, earlier = pd.read_csv(old_workspace / "scores.csv"), runs(old_workspace)[1]
    shell("kedro", "run", "--env", "assess", "--pipeline", "assess", cwd=old_workspace)
    assert_frame_equal(pd.read_csv(old_workspace / "scores.csv"), scores, atol=1e-4)
    client, now = runs(old_workspace)
    assert {item.info.run_id for item in earlier} < {item.info.run_id for item in now}
    assert "report.html" in [item.path for item in client.list_artifacts(earlier[0].info.run_id)]
    assert (
        json.loads((old_workspace / "run.json").read_text())["versions"]["beatnull"]
        == beatnull.__version__
    )


def test_migrate_workspace_keeps_only_the_changes_of_the_user(tmp_path):
    old_workspace = unpack_workspace("0.2.0", tmp_path)

    def replace_text(name, before, after):
        path = old_workspace / "conf/base" / name
        path.write_text(path.read_text().replace(before, after))

    replace_text("catalog.yml", "${shipped:data/01_raw/nci60/expression.csv.gz}", "custom.csv")
    replace_text(
        "catalog_meta_learning.yml", "${shipped:data/01_raw/forecast/training_table.csv.gz}", "t"
    )
    replace_text("parameters_modeling.yml", "trees: 500", "trees: 77")
    config = ConfigLoader(old_workspace / "conf")
    assert config["catalog"]["panel_files"]["panels"]["nci60"]["expression"] == "custom.csv"
    assert config["catalog"]["known_table"]["filepath"] == "t"
    assert config["parameters"]["modeling"] == validate_parameters({"modeling.trees": 77}).modeling
    kept = [
        yaml.safe_load(item.read_text()) for item in sorted((old_workspace / "conf/base").iterdir())
    ]
    assert [list(item) for item in kept] == [["panel_files"], ["known_table"], ["modeling"]]
    assert "trees: 77" in (old_workspace / "conf/format_1/base/parameters_modeling.yml").read_text()
