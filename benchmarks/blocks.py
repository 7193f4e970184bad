"""Measure the tests of feature blocks and of gene sets: their level, findings and speed.

``speed`` also times gseapy's GSVA if that is installed. ``camera`` needs R with limma.
"""

import importlib.util
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import (
    Rows,
    create_tasks,
    measure_cpu_time,
    read_sample_table,
    run_measurements,
    simulate_panel,
)

import beatnull
from beatnull.config import validate_parameters
from beatnull.data.dataset import EXPRESSION, Dataset
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.task import Task
from beatnull.evaluation.performance import summarize_performance
from beatnull.inference.block_comparison import compute_added_p_value, predict_fast
from beatnull.inference.gene_sets import GeneSets, compute_set_statistics
from beatnull.io.files import read_panel_files
from beatnull.io.loading import load_dataset

PARAMS = {"n_jobs": 1, "ingestion.controls": False}
DRUGS = ["Dabrafenib", "Nutlin", "Trametinib", "Selumetinib", "PD0325901"]


def load_files(unit: str, options: dict[str, Any] | None = None, **sources: Any) -> Dataset:
    """Return the dataset of ``sources``, read with the ingestion ``options``."""
    settings = validate_parameters({"ingestion": options or {}}).ingestion
    return load_dataset("data", read_panel_files(unit, **sources), settings, 0)[0]


def simulate_outcomes(
    rng: np.random.Generator, features: pd.DataFrame, unit: str, count: int
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return outcomes that follow all, five or one of ``features``, and their options."""
    scores = ((features - features.mean()) / features.std()).fillna(0)
    shares = np.resize([1, 5 / scores.shape[1], 0], count)
    weights = rng.normal(size=(scores.shape[1], count))
    weights *= rng.random(weights.shape) < shares
    weights[rng.integers(len(weights), size=count), np.arange(count)] = 1
    signal = scores @ weights
    values = (signal / signal.std() + rng.normal(size=signal.shape)).add_prefix("y")
    if unit == "class":
        return (values > 0).replace({True: "case", False: "control"}), {}
    if unit == "survival":
        times, ends = np.exp(-values), rng.exponential(3, values.shape)
        events = (times < ends).astype(int).add_suffix("_event")
        return np.minimum(times, ends).join(events), {"time": list(times), "event": list(events)}
    return values, {}


def measure_level(data: Path, size: int) -> Rows:
    """Test a block that only correlates with the informative one."""
    labor = {
        name: read_sample_table(data / f"blocks/labor_train/{name}.csv.gz")
        for name in ("protein", "cytof", "clinical")
    }
    first, rng = labor["protein"], np.random.default_rng(3)
    for unit in ("sensitivity", "class", "survival"):
        for missing_share in (0, 0.3):
            outcomes, options = simulate_outcomes(rng, first, unit, size)
            dataset = load_files(
                unit,
                options | {"group": ["patient"]},
                expression=first,
                response=outcomes,
                samples=labor["clinical"][["patient"]],
                blocks={"second": labor["cytof"].sample(frac=1 - missing_share, random_state=1)},
            )
            p_values = [
                compute_added_p_value(
                    task[np.flatnonzero(task.features.availability[:, 1])], "second", rng
                )
                for task in create_tasks(dataset)
            ]
            rate = np.mean(np.less_equal(p_values, 0.05))
            yield {"unit": unit, "missing": missing_share, "n": len(p_values), "rate": rate}


def measure_drugs(data: Path, size: int) -> Rows:
    """Ask what GDSC2's mutations and expression add to each other and to the tissue."""
    response = read_sample_table(data / "gdsc2/response.csv.gz")
    verdicts = beatnull.screen(
        data / "gdsc2/expression.csv.gz",
        response.loc[:, response.columns.str.startswith(tuple(DRUGS))],
        unit="pic50",
        samples=data / "gdsc2/cell_lines.csv",
        blocks={"mutations": data / "gdsc2/mutations.csv.gz"},
        params=PARAMS,
    )
    table = pd.DataFrame(verdicts.attrs["blocks"])
    yield from table[["drug", "block", "performance", "gain", "q_added"]].to_dict("records")


def compare_fusions(task: Task) -> dict[str, float]:
    """Return the performance of all blocks, the best one, their concatenation and their mean."""
    singles = [
        predict_fast(replace(task, features=task.features.select_blocks([name])))
        for name in task.features.blocks
    ]
    joined = FeatureMatrix.from_array(task.features.values)[task.features.rows]
    mean = np.mean([single.models["predicted"] for single in singles], axis=0)
    candidates = {
        "all": [predict_fast(task)],
        "best single": singles,
        "concatenated": [predict_fast(replace(task, features=joined))],
        "late fusion": [singles[0]._replace(models={"predicted": mean})],
    }
    return {
        name: max(
            summarize_performance(task.outcome, [result], task.design.groups)["performance"]
            for result in results
        )
        for name, results in candidates.items()
    }


def measure_fusion(data: Path, size: int) -> Rows:
    """Compare the model of all blocks with simpler ways to use them."""
    labor, cll, nci60 = (data / "blocks" / name for name in ("labor_train", "cll", "nci60"))
    responses = read_sample_table(data / "nci60/response.csv.gz").dropna(axis="columns")
    studies = {
        "labor": load_files(
            "sensitivity",
            {"drugs": ["days_to_labor"]},
            expression=labor / "protein.csv.gz",
            response=labor / "clinical.csv.gz",
            blocks={"cytof": labor / "cytof.csv.gz"},
        ),
        "cll": load_files(
            "survival",
            {"time": ["time", "os_time"], "event": ["event", "os_event"]},
            expression=cll / "viability.csv.gz",
            response=cll / "clinical.csv.gz",
            blocks={"genetics": cll / "genetics.csv.gz"},
        ),
        "nci60": load_files(
            "pic50",
            expression=data / "nci60/expression.csv.gz",
            response=responses.iloc[:, :size],
            blocks={name: nci60 / f"{name}.csv.gz" for name in ("protein", "mirna", "mutations")},
        ),
    }
    for name, dataset in studies.items():
        yield {"study": name, **pd.DataFrame(map(compare_fusions, create_tasks(dataset))).mean()}


def measure_transneo(data: Path, size: int) -> Rows:
    """Train on all blocks of TransNEO, and score its test set."""
    train, test = (
        {path.name.split(".")[0]: path for path in sorted((data / "blocks" / name).iterdir())}
        for name in ("transneo_train", "transneo_test")
    )
    covariates = "age histology er her2 nodes grade size".split()
    study = beatnull.assess(
        train.pop("rna"),
        train.pop("clinical"),
        unit="class",
        drugs=["pcr"],
        adjust=covariates,
        blocks=train,
        params=PARAMS | {"modeling.models": ["l1_logistic"]},
    )
    table = beatnull.validate(study.models, test.pop("rna"), test.pop("clinical"), blocks=test)
    yield from table[["n", "performance", "baseline", "gain", "note"]].to_dict("records")


def measure_sets(data: Path, size: int) -> Rows:
    """List the hallmark sets of two outcomes, and count those of noise and spread signal."""
    for cohort, unit, options in (
        ("breast_gse25055", "class", {"drugs": ["er"]}),
        ("lymphoma_chop", "survival", {}),
    ):
        files = {
            "expression": data / "cohorts" / cohort / "expression.csv.gz",
            "gene_sets": data / "genes/hallmark.gmt.gz",
        }
        response = data / "cohorts" / cohort / "clinical.csv"
        dataset = load_files(unit, options, response=response, **files)
        block = dataset.blocks[EXPRESSION]
        sets, rng = GeneSets.from_block(block), np.random.default_rng(2)
        table = pd.DataFrame(
            compute_set_statistics(create_tasks(dataset)[0], sets, 0), list(block.gene_sets)
        )
        found = table.query("q_value <= 0.05").sort_values("effect", key=abs, ascending=False)
        names = [f"{name[9:]} {effect:+.2f}" for name, effect in found["effect"][:8].items()]
        genes = (block.all_genes - block.all_genes.mean()) / block.all_genes.std()
        spread = genes.fillna(0) @ rng.normal(size=(genes.shape[1], size))
        noise, results = rng.normal(size=spread.shape), []
        for outcomes in (0 * spread + noise, spread / spread.std() + noise):
            simulated = load_files("sensitivity", response=outcomes.add_prefix("y"), **files)
            results.append([compute_set_statistics(t, sets, 0) for t in create_tasks(simulated)])
        yield {
            "cohort": cohort,
            "noise gets a set": np.mean([min(row["q_value"]) <= 0.05 for row in results[0]]),
            "competitive": np.mean(np.array([row["p_competitive"] for row in results[1]]) <= 0.05),
            "found": f"{len(found)}: {', '.join(names)}",
        }


def run_camera(genes: np.ndarray, outcomes: np.ndarray, sets: GeneSets) -> list[np.ndarray]:
    """Return camera's p-values by outcome and set, with a fixed and an estimated correlation."""
    with tempfile.TemporaryDirectory() as directory:
        for name, values in {"genes": genes, "outcomes": outcomes}.items():
            np.asarray(values, float).tofile(f"{directory}/{name}")
        lines = (" ".join(map(str, row + 1)) for row in np.split(sets.indices, sets.starts[1:-1]))
        Path(directory, "sets").write_text("\n".join(lines) + "\n", "utf-8")
        script = Path(__file__).resolve().with_name("camera.R")
        subprocess.run(["Rscript", script, str(len(genes))], cwd=directory, check=True)
        return list(np.fromfile(f"{directory}/p_values").reshape(2, outcomes.shape[1], -1))


def measure_camera(data: Path, size: int) -> Rows:
    """Plant a signal in one hallmark set, on top of one that is spread over all genes.

    Each method's power is taken at the p-value that it gives 5% of sets without the planted signal.
    """
    for cohort in ("breast_gse25055", "lymphoma_chop"):
        files = {
            "expression": read_sample_table(data / "cohorts" / cohort / "expression.csv.gz")[:100],
            "gene_sets": data / "genes/hallmark.gmt.gz",
        }
        rng = np.random.default_rng(4)
        noise = pd.DataFrame(rng.normal(size=(100, size)), files["expression"].index)
        block = load_files("sensitivity", response=noise.add_prefix("y"), **files).blocks[
            EXPRESSION
        ]
        sets, noise = GeneSets.from_block(block), noise.loc[block.all_genes.index]
        genes, members = sets.genes.standardised, np.split(sets.indices, sets.starts[1:-1])
        planted = rng.integers(len(members), size=size)
        spread = genes @ rng.normal(size=(genes.shape[1], size))
        signal = np.column_stack([genes[:, members[index]].mean(axis=1) for index in planted])
        null = noise + spread / spread.std(axis=0)
        outcomes = null.add_prefix("y").join((null + signal / signal.std(axis=0)).add_prefix("z"))
        tasks = create_tasks(load_files("sensitivity", response=outcomes, **files))
        ours = [compute_set_statistics(task, sets, 0)["p_competitive"] for task in tasks]
        results = [np.array(ours), *run_camera(block.all_genes, outcomes.to_numpy(), sets)]
        names = "beatnull", "camera", "camera with estimated correlation"
        for name, p_values in zip(names, results, strict=True):
            found = p_values[size + np.arange(size), planted]
            yield {
                "cohort": cohort,
                "method": name,
                "level": np.mean(p_values[:size] <= 0.05),
                "power": np.mean(found <= 0.05),
                "power at 5%": np.mean(found <= np.quantile(p_values[:size], 0.05)),
            }


def measure_speed(data: Path, size: int) -> Rows:
    """Time gene sets, and three blocks against one of their total width, in CPU seconds."""
    rng, seconds = np.random.default_rng(0), dict[str, float]()
    X, y = simulate_panel(300, 200 * size)
    ids = [f"line{index}x" for index in range(len(X))]
    expression, response = pd.DataFrame(X, ids).add_prefix("G"), pd.DataFrame(y, ids, ["y"])
    sets = {
        f"set{index}": list(rng.choice(expression.columns, rng.integers(10, 100), replace=False))
        for index in range(round(25.46 * size))
    }
    parts = [expression.iloc[:, start : 60 * size : 3] for start in range(3)]
    calls = {
        "warm-up": (parts[0], {}),
        "all genes": (expression, {}),
        "with gene sets": (expression, {"gene_sets": sets}),
        "one block": (
            pd.concat(parts, axis="columns"),
            {"params": {"ingestion.most_variable_genes": 0}},
        ),
        "three blocks": (parts[0], {"blocks": {"second": parts[1], "third": parts[2]}}),
    }
    for name, (table, options) in calls.items():
        params = PARAMS | options.pop("params", {})
        with measure_cpu_time(seconds, name):
            beatnull.screen(table, response, unit="sensitivity", params=params, **options)
    if importlib.util.find_spec("gseapy"):
        with measure_cpu_time(seconds, "gseapy.gsva"):
            importlib.import_module("gseapy").gsva(expression.T, sets, min_size=5, threads=1)
    yield seconds


if __name__ == "__main__":
    run_measurements(
        __doc__,
        measure_level,
        measure_drugs,
        measure_fusion,
        measure_transneo,
        measure_sets,
        measure_camera,
        measure_speed,
    )
