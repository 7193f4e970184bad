import json
import shutil
import subprocess
import sys

import pytest
import yaml
from helpers import runs, simulate_study, tables
from kedro.framework.hooks import hook_impl
from kedro.io import DataCatalog, MemoryDataset

from beatnull import InputError
from beatnull.config_loader import ConfigLoader
from beatnull.hooks import RunHooks
from beatnull.pipeline_registry import register_pipelines
from beatnull.session import run_pipeline

ASSESS = "kedro", "run", "--env", "assess", "--pipeline", "assess"


@pytest.fixture(scope="module")
def assessed(shell, files, tmp_path_factory):
    out = tmp_path_factory.mktemp("graph")
    return out, shell(*shell.assess(files, out))


@pytest.fixture
def copy(assessed, tmp_path):
    return shutil.copytree(assessed[0], tmp_path / "copy")


def test_all_that_passes_between_nodes_is_stored(tmp_path):
    catalog = DataCatalog.from_config(ConfigLoader(tmp_path / "conf")["catalog"])
    for pipeline in register_pipelines().values():
        for name in pipeline.all_outputs():
            assert not isinstance(catalog.get(name), MemoryDataset | None), name


@pytest.mark.parametrize(
    "options",
    [
        "--from-nodes null_model.assign_study_verdicts --runner ThreadRunner",
        "--namespaces modeling,prediction,interpretation --runner ParallelRunner",
        "--to-nodes modeling.cross_validate_models",
    ],
)
def test_a_part_of_the_graph_runs_alone_and_keeps_the_rest(copy, assessed, shell, options):
    shell(*ASSESS, *options.split(), cwd=copy)
    assert tables(copy) == tables(assessed[0])
    assert (copy / "run.json").read_text() == (assessed[0] / "run.json").read_text()
    assert len(runs(copy)[1]) == len(runs(assessed[0])[1])


def test_each_group_of_characteristics_feeds_its_own_forecast():
    nodes = {node.name: set(node.inputs) for node in register_pipelines()["forecast"].nodes}
    paper = {"filter_scores", "network_descriptors", "cluster_indices"}
    assert nodes["meta_learning.forecast_by_paper"] == {*paper, "paper_forecaster"}
    assert nodes["meta_learning.forecast_errors"] & {*paper, "class_separation"} == {
        "class_separation"
    }


@pytest.mark.parametrize("options", ["--only-missing-outputs", "--namespaces reporting"])
def test_old_results_are_never_reused_under_another_seed(copy, assessed, shell, options):
    message = shell(*ASSESS, *options.split(), "--params", "seed=7", cwd=copy, fails=True)
    assert "was made with another seed" in message
    assert message.count("\n") == 1
    assert json.loads((copy / "run.json").read_text())["parameters"]["seed"] == 0


def test_results_of_other_settings_are_moved_aside_and_the_rest_stay(copy):
    (copy / "mine.txt").write_text("a user's file")
    settings = {"factor_analysis.null_studies": 39}
    run_pipeline("factor_analysis", copy, env="assess", settings=settings, hooks=RunHooks())
    files = json.loads((copy / "run.json").read_text())["files"]
    assert {"genes.csv", "verdicts.csv", "factor_importance.csv"} < set(files)
    assert "report.html" not in files
    assert (copy / "earlier/report.html").exists()
    assert (copy / "mine.txt").exists()


def test_a_changed_file_is_noticed_and_hooks_raise_an_ordinary_error(tmp_path):
    expression, responses = simulate_study()
    expression.to_csv(tmp_path / "e.csv")
    responses.to_csv(tmp_path / "r.csv")
    panels = {"ours": {"expression": "e.csv", "response": "r.csv", "unit": "pic50"}}
    entry = {"type": "beatnull.datasets.PanelFilesDataset", "filepath": ".", "panels": panels}
    (tmp_path / "conf/local").mkdir(parents=True)
    (tmp_path / "conf/local/catalog.yml").write_text(yaml.safe_dump({"panel_files": entry}))
    catalog = run_pipeline("ingestion", tmp_path, hooks=RunHooks())
    labeling = register_pipelines()["labeling"].only_nodes_with_namespaces(["labeling"])
    responses[1:].to_csv(tmp_path / "r.csv")
    run_params = {"project_path": tmp_path, "pipeline_names": ["labeling"]}
    with pytest.raises(InputError, match="'panels', but it was made with another panel_files"):
        RunHooks().before_pipeline_run(run_params, labeling, catalog)


def test_deleting_the_cache_between_any_two_nodes_changes_nothing(copy, assessed):
    class Forgetful(RunHooks):
        @hook_impl
        def before_node_run(self):
            (copy / "data/cache.sqlite").unlink(missing_ok=True)

    run_pipeline("assess", copy, env="assess", hooks=Forgetful())
    assert tables(copy) == tables(assessed[0])
    assert len(runs(copy)[1]) == len(runs(assessed[0])[1])


def test_a_new_workspace_holds_no_copy_of_the_defaults(tmp_path):
    subprocess.run([sys.executable, "-m", "beatnull", "init", tmp_path], check=True)
    assert [item.name for item in tmp_path.rglob("*.yml")] == ["logging.yml"]
    (tmp_path / "conf/local/parameters.yml").write_text("seed: 3")
    parameters = ConfigLoader(tmp_path / "conf", "quick")["parameters"]
    assert (parameters["seed"], parameters["modeling"].trees) == (3, 50)
