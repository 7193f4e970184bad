"""Input files of any size, and whole commands with their time and memory."""

import contextlib
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
from common import synthetic_panel
from pyarrow import csv


class Usage(NamedTuple):
    """The wall time of a command, and the most memory that all its processes held together."""

    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s / {self.megabytes:,.0f} MB"


def installed(program: str) -> Path:
    """Return a command of this environment."""
    return Path(sys.executable).with_name(program)


def measure_usage(program: str, *arguments: object, **options: object) -> Usage:
    """Run a command to its end. Memory that processes share counts once."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        command = [installed(program), *map(str, arguments)]
        process = psutil.Popen(command, stdout=output, stderr=output, **options)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(map(_get_proportional_bytes, family)))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                process.wait(0.25)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(output.read())
    return Usage(time.perf_counter() - start, peak / 1e6)


def _get_proportional_bytes(process: psutil.Process) -> int:
    return process.memory_full_info().pss


def write_panel(
    directory: Path, n_samples: int, n_genes: int, n_drugs: int, with_new: bool = False
) -> None:
    """Write ``expression.csv``, with a class per sample, ``response.csv`` and ``clinical.csv``.

    The drug ``d0`` and the hazard follow the strongest programme, so that even 21 samples give them
    a model. ``with_new`` writes as many further samples to the folder ``new``.
    """
    X, responses = synthetic_panel(n_samples * (1 + with_new), n_genes, n_drugs)
    centred, rng = X[:, :300] - X[:, :300].mean(axis=0), np.random.default_rng(0)
    programme = centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1]
    responses[:, 0] = programme / programme.std() + rng.normal(0, 0.5, len(X))
    ids, age = np.array([f"s{number}x" for number in range(len(X))]), rng.integers(30, 80, len(X))
    ends = rng.exponential(np.exp(2 - responses[:, 0] - age / 30)), rng.exponential(3, len(X))
    clinical = {"time": np.minimum(*ends).round(3), "event": 1 * np.less(*ends), "age": age}
    classes = np.where(responses[:, -1] > np.median(responses[:, -1]), "high", "low")
    genes = {f"g{number}": values for number, values in enumerate(X.T.round(3))}
    tables = {
        "expression": {"type": classes, **genes},
        "response": {f"d{number}": values for number, values in enumerate(responses.T)},
        "clinical": clinical,
    }
    for start, target in [(0, directory), (n_samples, directory / "new")][: 1 + with_new]:
        target.mkdir(exist_ok=True)
        for name, columns in tables.items():
            table = pa.table({"samples": ids, **columns}).slice(start, n_samples)
            csv.write_csv(table, target / f"{name}.csv", csv.WriteOptions(quoting_style="none"))
