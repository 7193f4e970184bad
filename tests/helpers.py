"""Data and shortcuts that many tests share."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from beatnull.api import _run_in_temporary_workspace
from beatnull.config import validate_parameters
from beatnull.data.labeling import label_outcomes
from beatnull.data.task import build_tasks
from beatnull.execution.workers import Workers
from beatnull.inference.screening import screen_outcomes
from beatnull.io.files import read_panel_files
from beatnull.io.loading import load_datasets
from beatnull.tracking.recorder import get_store_uri

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
TRAINING_TABLE = ROOT / "data/01_raw/forecast/training_table.csv.gz"
SHARED = ROOT.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared/data")

SMALL = {
    "n_jobs": 1,
    "ingestion.controls": False,
    "modeling.folds": 3,
    "modeling.repeats": 3,
    "modeling.trees": 15,
    "modeling.penalties": 8,
    "modeling.inner_folds": 3,
    "null_model.permutations": 39,
}
DEFAULT_PATH = SMALL | {"null_model.permutations": None, "factor_analysis.subsamples": 2}
SCREEN = {"n_jobs": 1, "ingestion.controls": False, "screening.permutations": 199}
TINY = SMALL | {"modeling.models": ["svm", "elastic_net", "random_forest/regression"]}


def reference(name):
    """Read a file of values that R computed."""
    path = DATA / name
    return json.loads(path.read_text()) if path.suffix == ".json" else pd.read_csv(path)


def read_reference_input(name):
    """Return genes, outcome and the whole table of one of R's inputs."""
    table = reference(f"input_{name}.csv")
    outcome = table["y" if "y" in table else "class"]
    return table.filter(regex="^g_").to_numpy(), outcome.to_numpy(), table


def simulate_study(n_samples=30, n_genes=60, seed=0):
    """Return expression, and responses of which only `planted` depends on it."""
    rng = np.random.default_rng(seed)
    ids = pd.Index([f"line-{number:03}" for number in range(n_samples)], name="cell_line")
    state = rng.normal(size=n_samples)
    values = 8 + rng.normal(size=(n_samples, n_genes))
    values[:, :10] += 2 * state[:, np.newaxis]
    expression = pd.DataFrame(values, ids, [f"G{number}" for number in range(n_genes)])
    noise = rng.normal(size=(2, n_samples))
    responses = {"planted": 6 + (state + 0.2 * noise[0]) / 2, "noise": 6 + noise[1] / 2}
    return expression.round(3), pd.DataFrame(responses, ids).round(3)


def panel_files(expression, response, unit="pic50", **others):
    return read_panel_files(unit, expression=expression, response=response, **others)


def assemble(expression, response, unit="pic50", *, samples=None, aliases=None, **options):
    files = panel_files(expression, response, unit, samples=samples, aliases=aliases)
    return load_datasets({"test": files}, validate_parameters({"ingestion": options}).ingestion, 0)[
        "test"
    ]


def create_tasks(dataset):
    datasets = {dataset.name: dataset}
    return build_tasks(datasets, label_outcomes(datasets)[0])


def compute_p_value(expression, response, unit, **options):
    """Return what `screen` gives for one outcome, without Kedro's cost for each of many studies."""
    tasks, workers = (
        create_tasks(assemble(expression, response, unit, **options)),
        Workers(n_jobs=1),
    )
    tests = screen_outcomes(tasks, workers, permutations=199, seed=0, with_ridge=False)
    return tests["p_value"].item()


def assess_until(outputs, expression, response, *, unit, params, **files):
    """Return the datasets ``outputs`` of a study, without running its later analyses."""
    inputs = {"panel_files": {"panel": panel_files(expression, response, unit, **files)}}
    return SimpleNamespace(**_run_in_temporary_workspace("assess", inputs, params, outputs))


def notes(panel):
    return " ".join(panel.notes)


def compute_chance_limit(n_tests, rate=0.05):
    """Return a count of rejections that chance exceeds once in 1,000 times."""
    return binom.ppf(0.999, n_tests, rate)


def tables(directory):
    return {path.name: path.read_bytes() for path in directory.glob("*.csv")}


def runs(directory):
    from mlflow import MlflowClient

    client = MlflowClient(get_store_uri(directory))
    return client, client.search_runs([client.get_experiment_by_name("beatnull").experiment_id])
