"""Datasets and resource measurements that the benchmarks share."""

import argparse
import resource
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beatnull.config import validate_parameters
from beatnull.data.dataset import Dataset
from beatnull.data.labeling import label_outcomes
from beatnull.data.task import Task, build_tasks
from beatnull.io.files import read_panel_files
from beatnull.io.loading import load_dataset

type Rows = Iterator[dict[str, Any]]

EXAMPLE_DIRECTORY = Path(__file__).parents[1] / "data" / "01_raw" / "nci60"


def load_example_dataset(n_genes: int, drugs: list[str]) -> Dataset:
    """Return the bundled NCI60 panel."""
    names = {
        "expression": "expression.csv.gz",
        "response": "response.csv.gz",
        "samples": "samples.csv",
    }
    files = read_panel_files(
        "pic50", **{role: EXAMPLE_DIRECTORY / name for role, name in names.items()}
    )
    settings = validate_parameters({"ingestion": {"drugs": drugs, "most_variable_genes": n_genes}})
    return load_dataset("nci60", files, settings.ingestion, seed=0)[0]


def create_tasks(dataset: Dataset) -> list[Task]:
    """Return a task for each usable outcome of ``dataset``."""
    datasets = {dataset.name: dataset}
    return build_tasks(datasets, label_outcomes(datasets)[0])


def read_sample_table(path: Path) -> pd.DataFrame:
    """Read a CSV file whose first column holds the sample ids."""
    return pd.read_csv(path, index_col=0)


def simulate_panel(n_samples: int, n_genes: int, n_drugs: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return log expression with 30 latent factors, and responses of shape (n_samples, n_drugs).

    The factors, five genes and noise each explain a third of a response's variance.
    """
    rng = np.random.default_rng([n_samples, n_genes])
    factor_scales = np.arange(1, 31) ** -0.5 / 2
    factors = rng.standard_normal((n_samples, len(factor_scales))) * factor_scales
    X = rng.standard_normal((n_samples, n_genes))
    X += factors @ rng.standard_normal((len(factor_scales), n_genes))
    parts = [
        factors @ rng.standard_normal((len(factor_scales), n_drugs)),
        X[:, rng.integers(n_genes, size=(n_drugs, 5))].sum(axis=2),
        rng.standard_normal((n_samples, n_drugs)),
    ]
    X *= rng.lognormal(-1, 0.4, n_genes)
    X += rng.normal(8, 1.5, n_genes)
    return X, 6 + sum(part / part.std(axis=0) for part in parts) / 2


@contextmanager
def measure_cpu_time(totals: dict[str, float], name: str) -> Iterator[None]:
    """Add the CPU seconds of a block to ``totals[name]``."""
    start = time.process_time()
    yield
    totals[name] = totals.get(name, 0) + time.process_time() - start


def get_peak_megabytes() -> float:
    """Return the peak resident set size of this process, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def run_measurements(description: str, *functions: Callable[[Path, int], Rows]) -> None:
    """Print the rows of each function ``measure_NAME`` that the command line asks for."""
    by_name = {function.__name__.removeprefix("measure_"): function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=by_name, default=list(by_name))
    parser.add_argument("--size", type=int, default=100, help="scales the number of outcomes")
    arguments = parser.parse_args()
    for name in arguments.only:
        rows = by_name[name](arguments.data, arguments.size)
        print(pd.DataFrame(rows).round(3).to_string(index=False), end="\n\n", flush=True)
