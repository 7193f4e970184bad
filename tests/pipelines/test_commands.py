import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.machinery import PathFinder
from importlib.metadata import version

import pandas as pd
import pytest
import yaml
from helpers import ROOT, SCREEN, SMALL, TINY, runs, simulate_study, tables
from mlflow import pyfunc
from numpy.testing import assert_allclose

import beatnull
from beatnull.config import get_shipped_settings
from beatnull.config_loader import ConfigLoader
from beatnull.pipeline_registry import register_pipelines
from beatnull.reporting.terminal import show_results

COLUMNS = {
    "verdicts": "panel drug n verdict p_value q_value p_within_tissue q_within_tissue r2 note",
    "p_values": "panel drug labeling model metric score p_value n_permutations",
    "scores": "panel drug labeling model metric repeat score",
    "factor_importance": "factor permutation_importance node_purity p_value",
    "characteristics": "dataset n_samples tt_sd k2_gdi31",
    "forest_tuning": "classifier mtry rmse r2",
    "forecast": "dataset classifier n_samples error low high",
}


def test_kedro_run_writes_every_table_and_gets_both_controls_right(workspace):
    results = workspace / "data/08_reporting"
    for name, columns in COLUMNS.items():
        assert set(columns.split()) <= set(pd.read_csv(results / f"{name}.csv").columns)
    verdicts = pd.read_csv(results / "verdicts.csv", index_col="drug")["verdict"]
    assert list(verdicts[["state1", "state0"]]) == ["predictable", "not_shown"]


def test_figures_are_legible_on_the_dark_background_of_kedro_viz(workspace):
    paths = (workspace / "data/08_reporting/figures").glob("*.json")
    figures = [json.loads(path.read_text("utf-8")) for path in paths]
    assert not re.search('"black"|#000', json.dumps(figures))
    notes = [note for figure in figures for note in figure["layout"].get("annotations", [])]
    filled = [note for note in notes if "bgcolor" in note]
    assert filled
    assert all("color" in note["font"] for note in filled)


def test_every_pipeline_needs_only_the_raw_inputs():
    raw = {"panel_files", "data_set_files", "known_table", "corpus", "cohort_files", "saved_models"}
    pipelines = register_pipelines()
    assert {
        "ingestion",
        "labeling",
        "modeling",
        "null_model",
        "factor_analysis",
        "meta_learning",
        "reporting",
    } < set(pipelines)
    for pipeline in pipelines.values():
        assert {item for item in pipeline.inputs() if not item.startswith("params:")} <= raw


def test_the_docs_name_every_parameter():
    manual = (ROOT / "docs/parameters.md").read_text()
    assert [name for name in get_shipped_settings() if f"`{name}`" not in manual] == []


def test_the_command_and_python_agree(assessed, shell):
    (out, printed), (expression, responses) = assessed, simulate_study()
    study = beatnull.assess(
        expression, responses.rename(columns=shell.odd_names), unit="pic50", params=TINY
    )
    written = pd.read_csv(out / "p_values.csv")
    assert_allclose(written[["score", "p_value"]], study.p_values[["score", "p_value"]])
    assert set(written["drug"]) == {"<script>alert(1)</script>", "'=../${oc.env:HOME}"}
    assert str(out / "report.html") in printed
    assert printed.startswith("Of 2 drugs, <script>alert(1)</script> can be predicted")
    assert "samples have both" not in printed


def test_mlflow_has_the_study_and_each_pair_once(assessed, shell, files):
    out, _ = assessed
    shell(*shell.assess(files, out))
    client, (study, *parts) = runs(out)
    outcomes, pairs = (
        [item for item in parts if item.data.tags["level"] == level]
        for level in ("outcome", "model")
    )
    assert [{"performance", "q_value"} < set(item.data.metrics) for item in outcomes] == [
        True,
        True,
    ]
    assert len(pairs) == len(pd.read_csv(out / "p_values.csv"))
    assert {"p_value", "n_permutations"} < set(pairs[0].data.metrics)
    assert {"panel", "drug", "labeling", "model"} < set(pairs[0].data.params)
    assert {"modeling.folds", "data.panel_1_fingerprint"} < set(study.data.params)
    assert {"verdicts.csv", "report.html", "figures"} < {
        item.path for item in client.list_artifacts(study.info.run_id)
    }


def test_a_saved_model_predicts_the_same_in_a_new_process_and_through_mlflow(
    assessed, shell, tmp_path
):
    (out, printed), (expression, _) = assessed, simulate_study(seed=1)
    (model,) = (out / "models").iterdir()
    assert str(model) in printed
    expression.iloc[:, ::-1].to_csv(tmp_path / "new.csv")
    shell("beatnull", "predict", model, tmp_path / "new.csv", "--out", tmp_path / "out.csv")
    expected = beatnull.predict(model, expression)["prediction"]
    assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], expected)
    (logged,) = (out / "mlruns").rglob("MLmodel")
    assert_allclose(
        pyfunc.load_model(str(logged.parent)).predict(expression)["prediction"], expected
    )
    # New workers look for the package along this process's path.
    assert PathFinder.find_spec("beatnull").origin == beatnull.__file__


def test_bad_input_gives_one_line_and_leaves_earlier_results(assessed, shell, files, tmp_path):
    out, _ = assessed
    before = tables(out), (out / "conf/assess/catalog.yml").read_text()
    (tmp_path / "bad.csv").write_text(files[0].read_text()[:-200])
    message = shell(*shell.assess([tmp_path / "bad.csv", files[1]], out), fails=True)
    assert message.startswith(f"Error: {tmp_path / 'bad.csv'}, row 31")
    assert message.count("\n") == 1
    assert (tables(out), (out / "conf/assess/catalog.yml").read_text()) == before


def test_a_result_never_replaces_an_input(shell, files, tmp_path):
    genes = shutil.copy(files[0], tmp_path / "genes.csv")
    assert "would replace this file" in shell(
        *shell.assess([genes, files[1]], tmp_path), fails=True
    )
    assert genes.read_bytes() == files[0].read_bytes()


def test_screen_forecast_learn_and_convert_run_from_the_command_line(shell, files, tmp_path):
    simulate_study()[1].rename(columns={"planted": "4E10"}).to_csv(tmp_path / "drugs.csv")
    screen = "screen", files[0], tmp_path / "drugs.csv", "--unit", "pic50", "--drugs", "4E10,noise"
    assert "1 predictable" in shell("beatnull", *screen, "--out", tmp_path / "screen")
    (tmp_path / "sets").mkdir()
    for seed in range(5):
        expression, responses = simulate_study(seed=seed)
        expression.insert(
            0,
            "type",
            (responses["planted"] + seed * (responses["noise"] - 6) / 2 > 6).map(
                {True: "a", False: "b"}
            ),
        )
        expression.to_csv(tmp_path / f"sets/set{seed}.csv")
    params = "--params", "n_jobs=1,meta_learning.repeats=1,meta_learning.copies=6"
    shell("beatnull", "learn", tmp_path / "sets", *params, "--out", tmp_path / "table.csv.gz")
    assert "study of a corpus" in [
        item.info.run_name for item in runs(tmp_path / "table.csv.gz.workspace")[1]
    ]
    shell("beatnull", "convert", tmp_path / "sets/set0.csv", "--out", tmp_path / "new.v1.csv")
    options = "--table", tmp_path / "table.csv.gz", "--verify", "--n-samples", "60,90", *params
    shell("beatnull", "forecast", tmp_path / "new.v1.csv", *options, "--out", tmp_path / "forecast")
    forecast = pd.read_csv(tmp_path / "forecast/forecast.csv")
    assert set(forecast["dataset"]) == {"new.v1"}
    assert list(forecast["n_samples"].unique()) == [30, 60, 90]
    assert forecast["measured_error"][:4].max() < 0.3


def test_help_imports_no_heavy_library_and_telemetry_is_off():
    code = "import os, sys, beatnull.cli\n"
    code += "print(*sys.modules, os.environ['MLFLOW_DISABLE_TELEMETRY'])"
    words = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numpy", "pandas", "kedro"} & set(words)
    assert words[-1] == "true"


def test_the_summary_keeps_names_and_notes_whole_in_a_narrow_terminal(
    monkeypatch, capsys, tmp_path
):
    expression, responses = simulate_study()
    outcome = (
        (responses[["planted"]] > 6).astype(str).set_axis(["rheumatoid_arthritis_status"], axis=1)
    )
    study = beatnull.assess(expression, outcome, unit="class", params=SMALL)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    show_results({"verdicts": study.verdicts}, [], tmp_path)
    printed = capsys.readouterr().out
    assert "rheumatoid_arthritis_status" in printed
    assert f"{study.verdicts['performance'][0]:.2f}" in printed


@pytest.mark.parametrize("import_order", [1, -1])
def test_kedro_viz_version_endpoint_sends_no_request(import_order):
    endpoint = "kedro_viz.api.rest.responses.version"
    code = [
        "import requests, sys",
        "requests.Session.send = lambda *_, **__: sys.exit('a request was sent')",
        *[f"import {module}" for module in ("beatnull.settings", endpoint)[::import_order]],
        f"print({endpoint}.get_version_response().latest)",
    ]
    result = subprocess.run([sys.executable, "-c", "\n".join(code)], capture_output=True, text=True)
    assert result.stdout.strip() == version("kedro-viz"), result.stderr


def test_validate_command_scores_a_second_cohort(assessed, shell, tmp_path):
    expression, responses = (table.rename("new-{}".format) for table in simulate_study(seed=1))
    expression.to_csv(tmp_path / "e.csv")
    responses.rename(columns=shell.odd_names).to_csv(tmp_path / "r.csv")
    arguments = assessed[0] / "models", "e.csv", "r.csv", "--params=n_jobs=1", "--out=out"
    shell("beatnull", "validate", *arguments, cwd=tmp_path)
    (row,) = pd.read_csv(tmp_path / "out/validation.csv").itertuples()
    assert (row.drug, row.n) == (shell.odd_names["planted"], 30)
    assert row.p_value < 0.01


def test_cache_command_reports_the_size_and_clears_only_the_cache(assessed, shell, tmp_path):
    copy = shutil.copytree(assessed[0], tmp_path / "copy")
    megabytes = (copy / "data/cache.sqlite").stat().st_size / 1e6
    assert f"{megabytes:.1f} MB." in shell("beatnull", "cache", copy)
    assert "cleared" in shell("beatnull", "cache", copy, "--clear")
    assert "there is no cache" in shell("beatnull", "cache", cwd=copy)
    assert tables(copy) == tables(assessed[0])


def test_quick_and_drug_names_options_reach_the_run(shell, tmp_path):
    expression, responses = simulate_study()
    expression.to_csv(tmp_path / "e.csv")
    responses.set_axis(["101", "102"], axis=1).to_csv(tmp_path / "r.csv")
    (tmp_path / "names.csv").write_text("drug_id,drug_name\n101,erlotinib\n102,cisplatin\n")
    options = "--drug-names=names.csv", "--quick", "--params=n_jobs=1,modeling.folds=4"
    shell(
        "beatnull", "screen", "e.csv", "r.csv", "--unit=pic50", *options, "--out=out", cwd=tmp_path
    )
    verdicts = pd.read_csv(tmp_path / "out/verdicts.csv", dtype=str, index_col="drug")
    assert list(verdicts["name"][["101", "102"]]) == ["erlotinib (101)", "cisplatin (102)"]
    parameters = ConfigLoader(tmp_path / "out/conf", "screen")["parameters"]
    assert parameters["modeling"].trees == get_shipped_settings("quick")["modeling.trees"]
    assert parameters["modeling"].folds == 4


def test_screen_function_stores_its_work_in_the_given_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = beatnull.screen(*simulate_study(), unit="pic50", params=SCREEN, cache="cache.sqlite")
    with closing(sqlite3.connect("cache.sqlite")) as cache:
        assert cache.execute("SELECT count(*) FROM results").fetchone()[0] > 0
    second = beatnull.screen(*simulate_study(), unit="pic50", params=SCREEN, cache="cache.sqlite")
    pd.testing.assert_frame_equal(first, second)


def test_a_custom_catalog_does_not_inherit_the_bundled_drugs(shell, files, tmp_path):
    shell("beatnull", "init", tmp_path)
    expression, responses = simulate_study()
    expression.to_csv(tmp_path / "e.csv")
    responses.to_csv(tmp_path / "r.csv")
    panels = {"cohort": {"expression": "e.csv", "response": "r.csv", "unit": "pic50"}}
    entry = {"type": "beatnull.datasets.PanelFilesDataset", "filepath": ".", "panels": panels}
    (tmp_path / "conf/local/catalog.yml").write_text(yaml.safe_dump({"panel_files": entry}))
    assert "1 predictable" in shell("kedro", "run", "--pipeline", "screen", cwd=tmp_path)
