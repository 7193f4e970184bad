"""The configuration loader, and the isolation of a session from the caller's Kedro project."""

import subprocess
import sys

import pytest
from helpers import ROOT

from beatnull import InputError
from beatnull.config import validate_parameters
from beatnull.config_loader import ConfigLoader

CALLER_PROJECT = """
import logging, os, sys
sys.path += [".", {tests!r}]
from kedro.framework import project
from kedro.framework.session import KedroSession
from omegaconf import OmegaConf
from helpers import SCREEN, simulate_study
import beatnull

project.configure_project("caller")
loader = KedroSession.create(".").load_context().config_loader

def get_state():
    loggers = [logging.getLogger(name) for name in ("", "kedro")]
    return (
        [(logger.level, list(logger.handlers)) for logger in loggers],
        project.PACKAGE_NAME,
        list(project.pipelines),
        list(project.settings.HOOKS),
        OmegaConf.create({{"value": "${{globals:results}}"}}).value,
        os.environ.get("KEDRO_LOGGING_CONFIG"),
    )

before = get_state()
beatnull.screen(*simulate_study(), unit="pic50", params=SCREEN)
assert get_state() == before, (get_state(), before)
"""
CALLER_SETTINGS = """
from kedro.framework.hooks import hook_impl

class Hooks:
    @hook_impl
    def before_node_run(self):
        raise SystemExit("a hook of the caller ran")

HOOKS = (Hooks(),)
"""


def write_files(directory, texts):
    for name, text in texts.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


@pytest.fixture
def load_parameters(tmp_path):
    def load_files(texts):
        conf = tmp_path / ".hidden" / "run [1]" / "conf"
        write_files(conf, {"format_version": "2"} | texts)
        return ConfigLoader(conf)["parameters"]

    return load_files


def test_loader_ignores_notebook_checkpoints(load_parameters):
    texts = {"local/.ipynb_checkpoints/parameters-checkpoint.yml": "seed: 9"}
    assert load_parameters(texts)["seed"] == 0


@pytest.mark.parametrize("name", ["parameters/x.yml", "parameters.json", "x/parameters.yaml"])
def test_loader_reads_the_files_that_kedro_reads(load_parameters, name):
    assert load_parameters({f"local/{name}": '{"seed": 9}'})["seed"] == 9


@pytest.mark.parametrize(
    "texts",
    [
        {"local/parameters.yml": "seed: 1\nseed: 2"},
        {"local/parameters.yml": "seed: 1", "local/parameters_more.yml": "seed: 2"},
    ],
)
def test_loader_rejects_duplicate_keys(load_parameters, texts):
    with pytest.raises(InputError, match=r"(?i)local: .*duplicate key.*seed"):
        load_parameters(texts)


def test_loader_merges_single_parameters_across_layers(load_parameters):
    texts = {
        "base/parameters.yml": "modeling: {folds: 4, trees: 7}",
        "local/parameters.yml": "modeling: {folds: 5}\ndecisions: {targets: {r2: 0.3}}",
    }
    parameters = load_parameters(texts)
    assert (parameters["modeling"].folds, parameters["modeling"].trees) == (5, 7)
    assert parameters["decisions"].targets == {"r2": 0.3}


def test_validate_parameters_keeps_names_that_omegaconf_would_interpret():
    names = ["${oc.env:HOME}", "${", r"a\${b}", "???", "4E10", "a\\"]
    assert validate_parameters({"ingestion.drugs": names}).ingestion.drugs == names


def test_screen_leaves_the_kedro_project_and_logging_of_the_caller_unchanged(tmp_path):
    texts = {
        "caller/__init__.py": "",
        "caller/settings.py": CALLER_SETTINGS,
        "caller/pipeline_registry.py": "def register_pipelines(): return {}",
        "conf/base/globals.yml": "results: elsewhere",
        "conf/local/.gitkeep": "",
    }
    write_files(tmp_path, texts)
    command = [sys.executable, "-c", CALLER_PROJECT.format(tests=str(ROOT / "tests"))]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
