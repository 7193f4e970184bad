"""Run every benchmark at a token size, on simulated substitutes for the public data.

This shows only that they still run. Their figures mean nothing, and are not printed.
"""

import gzip
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from bayer_2013 import DRUGS
from common import simulate_panel

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
sys.path.append(str(BENCHMARK_DIRECTORY.parent / "tests"))
from example_files import LAYOUTS, SCANS  # noqa: E402

SMALL_PAPER = (
    "null_model.permutations=2,modeling.repeats=1,modeling.folds=3,modeling.trees=5,"
    "modeling.models=svm,ingestion.representatives=0,ingestion.controls=false"
)
CORPUS_DATASETS = (
    "Bladder_GSE89",
    "Breast_GSE6434",
    "Leukemia_GSE2191",
    "Ovary_GSE6822",
    "Skin_GSE6710",
)
ARGUMENTS = {
    "blocks": ". --only speed --size 2",
    "final_model": "coverage --size 1",
    "crashes": "--crashes 1",
    "bayer_2013": f". paper --params {SMALL_PAPER}",
    "commands": "--sizes 40x100 --only convert check screen --also",
    "cohorts": ". --only lymphoma",
    "against_r": "corpus/Bladder_GSE89.csv.gz chip.CEL.gz chip.cdf.gz --alone",
    "factor_calibration": "--studies 1",
    "false_positives": ". --outcomes 2",
    "forecaster_accuracy": "corpus --shares 0.5",
    "groups": "--studies 1",
    "learners": "--samples 30 --genes 20 --trees 2 --penalties 3 --models svm ridge",
    "mutations": "--inputs 30",
    "pairs": "--genes 20 --drugs 1 --trees 2 --penalties 3",
    "planning_accuracy": "gdsc2 --draws 1 --drugs 4",
    "domain": "gdsc2/expression.csv.gz --training 30 --splits 1",
    "confounders": ". --only designs cost --design cage --outcomes 1 --draws 1",
    "signatures": ". --only noise --size 1",
    "power": ". --draws 1",
    "scaling": "scaling --only limits --size 0",
    "reading": "--samples 5",
}


def write_simulated_data(directory: Path) -> None:
    """Write small tables under the names that the benchmarks read."""
    ids = [f"line{index}x" for index in range(220)]
    expression, responses = simulate_panel(len(ids), 60, 55)
    X = pd.DataFrame(expression, ids).add_prefix("g")
    Y = pd.DataFrame(responses, ids, [*DRUGS, *map("d{}".format, range(48))])
    rng = np.random.default_rng(0)
    lines = pd.DataFrame(
        {"tissue": rng.choice(["lung", "skin", "colon"], 220), "name": X.index}, X.index
    )
    lines["nci60_name"] = lines["name"][:20]
    clinical = pd.DataFrame(
        {"age": rng.integers(30, 80, 220), "grade": rng.integers(1, 4, 220)}, X.index
    )
    clinical = clinical.assign(
        er=rng.choice(["positive", "negative"], 220), time=np.exp(6 - Y.iloc[:, 0]), event=1
    )
    tables = {
        f"corpus/{name}.csv.gz": X[:40].assign(type=["a", "b"] * 20) for name in CORPUS_DATASETS
    }
    for name in ("gdsc2", "ccle", "nci60"):
        panel_tables = {"expression.csv.gz": X, "cell_lines.csv": lines, "activity_area.csv.gz": Y}
        panel_tables["response.csv.gz"] = Y.rename(columns=DRUGS) if name == "nci60" else Y
        tables |= {f"{name}/{file}": table for file, table in panel_tables.items()}
    for name, rows in {
        "breast_gse25055": X,
        "lymphoma_chop": X[:150],
        "lymphoma_rchop": X[150:],
    }.items():
        tables |= {
            f"cohorts/{name}/expression.csv.gz": rows,
            f"cohorts/{name}/clinical.csv": clinical,
        }
    for name, table in tables.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        table.rename_axis("samples").to_csv(directory / name)
    for name, contents in {"chip.CEL.gz": SCANS["text"], "chip.cdf.gz": LAYOUTS["text"]}.items():
        (directory / name).write_bytes(gzip.compress(contents))


def run_benchmark(name: str, directory: str) -> bool:
    """Run the benchmark ``name`` in ``directory``, and return whether its exit status is 0."""
    command = [sys.executable, BENCHMARK_DIRECTORY / f"{name}.py", *ARGUMENTS[name].split()]
    start = time.perf_counter()
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    success = f"ran in {time.perf_counter() - start:.0f} s"
    print(
        f"{name}: {process.stdout + process.stderr if process.returncode else success}", flush=True
    )
    return process.returncode == 0


if __name__ == "__main__":
    scripts = {
        path.stem
        for path in BENCHMARK_DIRECTORY.glob("*.py")
        if "__main__" in path.read_text("utf-8")
    }
    if missing := scripts - {*ARGUMENTS, Path(__file__).stem}:
        raise SystemExit(f"ARGUMENTS has no entry for these scripts: {missing}")
    with tempfile.TemporaryDirectory() as data, ThreadPoolExecutor(2) as pool:
        write_simulated_data(Path(data))
        names = sys.argv[1:] or ARGUMENTS
        raise SystemExit(not all(list(pool.map(run_benchmark, names, [data] * len(names)))))
