"""Count the single samples that a saved model refuses, as they are and shifted by 1 log2 unit.

Each cohort is split at random. Models of 4 named genes and of the 2,000 most variable ones are
trained on one part, with the mean of four genes plus noise as the outcome, and are applied to the
other part. A shifted sample is safe if it is refused, or if its prediction moves by less than a
tenth of its interval's half-width.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from beatnull.config import validate_parameters
from beatnull.data.dataset import KEYS
from beatnull.data.labeling import label_outcomes
from beatnull.data.task import build_tasks
from beatnull.errors import InputError
from beatnull.execution.workers import Workers
from beatnull.io.files import read_panel_files
from beatnull.io.loading import load_datasets
from beatnull.io.readers.frames import convert_frame
from beatnull.prediction.held_out import cross_validate_final_models
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.predicting import predict_samples
from beatnull.prediction.training import train_models

MAX_TEST_SAMPLES = 200


def train_model(expression: pd.DataFrame, y: pd.Series, genes: list[str] | None) -> ModelArtifact:
    """Return the model that ``assess --save-model always`` would save."""
    files = read_panel_files(
        "sensitivity", expression=expression, response=y.to_frame(), genes=genes
    )
    datasets = load_datasets({"cohort": files}, validate_parameters({}).ingestion, 0)
    workers, (task,) = Workers(n_jobs=1), build_tasks(datasets, label_outcomes(datasets)[0])
    task = replace(task, folds=task.assign_folds(3, np.random.default_rng(0))[np.newaxis])
    performance, held_out, _ = cross_validate_final_models([task], workers, seed=0)
    verdicts = performance[[*KEYS, "performance", "gain"]].assign(verdict="predictable")
    return train_models([task], datasets, verdicts, held_out, workers, seed=0, keep_at_chance=True)[
        0
    ]


def predict_values(model: ModelArtifact, expression: pd.DataFrame) -> np.ndarray:
    """Return each sample's prediction, or NaN if it is refused."""
    try:
        table = predict_samples(model, convert_frame("expression", expression))
    except InputError:
        return np.full(len(expression), np.nan)
    return table["prediction"].to_numpy()


def measure_cohort(expression: pd.DataFrame, n_training: int, seed: int) -> list[dict]:
    """Return the shares of refused and of safe samples for both sizes of model."""
    rng = np.random.default_rng(seed)
    expression = expression.sample(frac=1, random_state=seed)
    training, test = expression[:n_training], expression[n_training:][:MAX_TEST_SAMPLES]
    genes = list(rng.choice(training.var().nlargest(200).index, 4, replace=False))
    signal = training[genes].mean(axis="columns")
    y = (signal + rng.normal(0, signal.std(), n_training)).rename("y")
    rows = []
    for label, selected in (("4 genes", genes), ("all genes", None)):
        model = train_model(training, y, selected)
        unshifted = predict_values(model, test)
        shifted = np.array([predict_values(model, test + shift) for shift in (-1, 1)])
        tolerance = model.predictors["predicted"].calibration.tolerance / 10
        rows.append(
            {
                "model": label,
                "n": len(test),
                "refused": np.isnan(unshifted).mean(),
                "safe": np.mean(np.isnan(shifted) | (abs(shifted - unshifted) < tolerance)),
            }
        )
    return rows


def main() -> None:
    """Print the shares by file, and over all test samples."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="log2 expression, with samples in rows")
    parser.add_argument("--training", type=int, default=60, help="at most; and at most 2 in 3")
    parser.add_argument("--splits", type=int, default=2)
    arguments, rows = parser.parse_args(), []
    for path in arguments.files:
        expression = pd.read_csv(path, index_col=0)
        n_training = min(arguments.training, len(expression) * 2 // 3)
        for seed in range(arguments.splits):
            rows += [
                row | {"cohort": path.parent.name}
                for row in measure_cohort(expression, n_training, seed)
            ]
    table = pd.DataFrame(rows)
    print(table.pivot_table(["refused", "safe"], "cohort", "model").round(3).to_string())
    for label, part in table.groupby("model"):
        refused, safe = np.average(part[["refused", "safe"]], axis=0, weights=part["n"])
        print(f"{label}: {refused:.1%} of {part['n'].sum():,} refused; {safe:.1%} of shifted safe")


if __name__ == "__main__":
    main()
