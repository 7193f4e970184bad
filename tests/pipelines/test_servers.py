"""MLflow's tracking and scoring servers and kedro-viz, each on loopback."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
import venv
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow
import pandas as pd
import psutil
import pytest
import requests
from helpers import simulate_study
from mlflow import MlflowClient
from pandas.testing import assert_frame_equal

import beatnull
from beatnull.config_loader import ConfigLoader
from beatnull.tracking.recorder import get_store_uri
from beatnull.tracking.store import open_store

TRAINING_PACKAGES = "beatnull|kedro|igraph|plotly|statsmodels|omegaconf"


@contextmanager
def start_server(*command, **options):
    """Yield the address of a command that takes ``--port``, once it listens."""
    for port in range(20_000, 21_000):  # kedro-viz refuses the ports that the system assigns
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            break
    process = psutil.Popen([*map(str, command), f"--port={port}"], **options)
    try:
        deadline = time.monotonic() + 180
        while True:
            assert process.poll() is None
            assert time.monotonic() < deadline
            with suppress(requests.ConnectionError):
                requests.get(f"http://127.0.0.1:{port}/health", timeout=180)
                break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}"
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in (*process.children(recursive=True), process):
                member.kill()
        process.wait()


def parse_strictly(response):
    assert response.status_code == 200, response.text
    return json.loads(response.text, parse_constant=pytest.fail)


@pytest.fixture
def copy(assessed, tmp_path):
    return shutil.copytree(assessed[0], tmp_path / "copy")


@pytest.fixture
def new_samples():
    """Return whole numbers under lower-case names, and a last sample that cannot be predicted."""
    expression = simulate_study(seed=1)[0].head(4).round().astype(int).rename(columns=str.lower)
    expression.iloc[-1] += 1000
    return expression.rename_axis("sample").reset_index()


def test_a_server_gets_runs_and_models_only_if_the_parameter_names_it(
    shell, files, copy, tmp_path, monkeypatch
):
    shell("beatnull", "init", team := tmp_path / "team")
    open_store(team)
    with start_server(sys.executable, "-m", "beatnull", "ui", team, "--no-browser") as server:
        client = MlflowClient(server)
        experiment = client.get_experiment_by_name("beatnull").experiment_id
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
        rerun = "kedro", "run", "--env=assess", "--pipeline=assess"
        shell(*rerun, cwd=copy)
        assert client.search_runs([experiment]) == []
        shell(*rerun, f"--params=tracking_uri={server}", cwd=copy)
        (study,) = client.search_runs([experiment], "tags.level = 'study'")
        assert study.data.metrics == {"n_drugs": 2, "n_predictable": 1}
        assert "report.html" in [item.path for item in client.list_artifacts(study.info.run_id)]
        (model,) = client.search_logged_models([experiment])
        assert server in model.tags["mlflow.note.content"]
    assert server not in (copy / "run.json").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="links packages, and writes a script")
def test_a_model_is_served_without_beatnull_by_csv_and_json(assessed, new_samples, tmp_path):
    venv.create(environment := tmp_path / "environment", symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if not re.search(TRAINING_PACKAGES, path.name):
            (packages / path.name).symlink_to(path)
    python, script = environment / "bin/python", environment / "bin/uvicorn"
    script.write_text(f'#!/bin/sh\nexec "{python}" -m uvicorn "$@"\n')
    script.chmod(0o755)
    assert subprocess.run([python, "-c", "import beatnull"], capture_output=True).returncode
    (description,) = (assessed[0] / "mlruns").rglob("MLmodel")
    directory = shutil.copytree(description.parent, tmp_path / "model")
    (file,) = (assessed[0] / "models").iterdir()
    command = python, "-m", "mlflow", "models", "serve", "-m", directory, "--env-manager=local"
    variables = os.environ | {"PATH": f"{python.parent}{os.pathsep}{os.defpath}"}
    split = json.loads(new_samples.to_json(orient="split", index=False))
    with start_server(*command, "--host=127.0.0.1", env=variables, cwd=tmp_path) as server:
        url, csv = f"{server}/invocations", new_samples.to_csv(index=False)
        responses = {
            0.9: requests.post(url, csv, headers={"Content-Type": "text/csv"}),
            0.5: requests.post(url, json={"dataframe_split": split, "params": {"level": 0.5}}),
        }
    for level, response in responses.items():
        expected = beatnull.predict(file, new_samples, level=level)
        assert list(expected["prediction"].isna()) == [False, False, False, True]
        assert_frame_equal(pd.DataFrame(parse_strictly(response)["predictions"]), expected)
    assert mlflow.models.Model.load(description).get_output_schema().input_names() == [*expected]


def test_the_call_on_a_models_page_and_its_registered_version_survive_a_move(
    copy, new_samples, tmp_path, monkeypatch
):
    client, experiment = open_store(copy)
    (model,) = client.search_logged_models([experiment])
    assert client.get_run(model.source_run_id).data.tags["level"] == "outcome"
    with monkeypatch.context() as patch:  # the registry finds the model through this variable
        patch.setenv("MLFLOW_TRACKING_URI", get_store_uri(copy))
        client.create_registered_model("assay")
        client.create_model_version("assay", model.model_uri, model_id=model.model_id)
    moved = copy.rename(tmp_path / "moved")
    open_store(moved)
    new_samples.to_csv(moved / "new_samples.csv", index=False)
    code = re.search(r"(?s)```python\n(.*?)```", model.tags["mlflow.note.content"])[1]
    code += "registered = mlflow.pyfunc.load_model('models:/assay/1')\n"
    code += "assert registered.predict(pd.read_csv('new_samples.csv')).equals(predictions)\n"
    code += "print(*predictions['sample'])"
    result = subprocess.run([sys.executable, "-c", code], cwd=moved, capture_output=True, text=True)
    assert result.stdout.split() == list(new_samples["sample"]), result.stderr


def test_runs_are_found_by_the_name_of_their_drug(workspace):
    client = MlflowClient(get_store_uri(workspace))
    experiment = client.get_experiment_by_name("beatnull").experiment_id
    found = client.search_runs([experiment], "attributes.run_name ILIKE '%cytarabine%'")
    assert {run.data.tags["level"] for run in found} == {"outcome", "model"}
    assert all(run.data.params["trees"] == "50" for run in found)
    assert "cytarabine (63878)" in [item.name for item in client.search_logged_models([experiment])]
    forecasts = client.search_runs([experiment], "params.dataset = 'leukemia_bcr_abl'")
    assert {run.data.tags["level"] for run in forecasts} == {"forecast"}


def test_kedro_viz_opens_every_dataset_and_previews_those_that_allow_it(workspace):
    catalog = ConfigLoader(workspace / "conf", "quick")["catalog"]
    command = sys.executable, "-m", "kedro", "viz", "run", "--env=quick", "--no-browser"
    with start_server(*command, "--host=127.0.0.1", cwd=workspace) as server:
        nodes = parse_strictly(requests.get(f"{server}/api/main"))["nodes"]
        details = {
            node["name"]: parse_strictly(requests.get(f"{server}/api/nodes/{node['id']}"))
            for node in nodes
            if node["type"] == "data"
        }
    expected = {
        name
        for name in details
        if re.search("Parquet|ResultTable|Figure|Tree", catalog[name]["type"])
        and catalog[name]["metadata"]["kedro-viz"].get("preview", True)
    }
    assert {"factor_tree", "filter_scores", "network_descriptors", "cluster_indices"} < expected
    assert {name for name, detail in details.items() if detail.get("preview")} == expected
