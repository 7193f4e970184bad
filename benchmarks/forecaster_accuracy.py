"""The forecaster's accuracy with whole studies left out, beside its simplest baselines.

python benchmarks/forecaster_accuracy.py [CORPUS] [--shares 0.5 0.25]

Given the directory of the training table's data sets, it also forecasts each from a subsample.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

from beatnull.config import SHIPPED, validate_parameters
from beatnull.execution.workers import Workers
from beatnull.meta_learning import corpus, meta_table
from beatnull.meta_learning.answers import build_forecast_table
from beatnull.meta_learning.forecaster import SEPARATION_GROUPS, Forecaster, fit_forecaster
from beatnull.meta_learning.growth import plan_growth
from beatnull.meta_learning.measurement import MeasurementConfig, draw_from_classes
from beatnull.meta_learning.meta_table import ERRORS
from beatnull.meta_learning.preparation import TwoClassDataset, prepare_dataset
from beatnull.meta_learning.replication import PAPER_GROUPS

TABLE = corpus.read_training_table(SHIPPED / "data/01_raw/forecast/training_table.csv.gz")
FOLDS = pd.factorize(TABLE["study"])[0] % 5
WORKERS = Workers(n_jobs=-1)


def print_rmse(name: str, errors, truth) -> None:
    """Print the RMSE, averaged over the classifiers."""
    print(f"{name}: RMSE {np.sqrt(np.square(np.asarray(errors) - truth).mean(axis=0)).mean():.3f}")


def print_coverage(level: float, low: np.ndarray, high: np.ndarray, truth: np.ndarray) -> None:
    """Print the fraction of ``truth`` inside the intervals, whose nominal coverage is ``level``."""
    print(f"  its {level:.0%} intervals cover {np.mean((low <= truth) & (truth <= high)):.0%}")


def evaluate_at_current_size() -> dict[tuple[str, ...], list[Forecaster]]:
    """Fit and score a forecaster in each of five folds of studies, and return the forecasters."""
    rows, forecasters = TABLE[TABLE["kind"] == "whole"], {}
    truth, folds = rows[ERRORS].to_numpy(), FOLDS[rows.index]
    for groups in (SEPARATION_GROUPS, PAPER_GROUPS, (*SEPARATION_GROUPS, *PAPER_GROUPS)):
        forecasters[groups] = [
            Forecaster(fit_forecaster(TABLE[fold != FOLDS], groups)) for fold in range(5)
        ]
        forecasts = np.zeros((3, *truth.shape))
        for fold, forecaster in enumerate(forecasters[groups]):
            forecasts[:, folds == fold] = forecaster.forecast(rows[folds == fold])
        print_rmse(f"characteristics: {', '.join(groups)}", forecasts[0], truth)
        print_coverage(0.9, *forecasts[1:], truth)
    print_rmse("a constant", [truth[folds != fold].mean(axis=0) for fold in folds], truth)
    return forecasters


def subsample_dataset(
    dataset: TwoClassDataset, share: float, rng: np.random.Generator
) -> TwoClassDataset:
    """Draw a share of each class, but at least five samples."""
    rows = np.sort(
        draw_from_classes(dataset.y, np.maximum(np.bincount(dataset.y) * share, 5).astype(int), rng)
    )
    return TwoClassDataset(dataset.name, dataset.X[rows], dataset.y[rows], [])


def evaluate_from_subsamples(directory: Path, shares: list[float], forecasters) -> None:
    """Forecast the errors of each full data set from a subsample of it."""
    settings, rng = validate_parameters({"ingestion.group": "none"}), np.random.default_rng(0)
    files = corpus.read_data_sets(corpus.list_corpus(directory).paths)
    full_datasets = [
        prepare_dataset(*item, settings.meta_learning, settings.ingestion) for item in files.items()
    ]
    reference = (
        TABLE[["kind", "dataset", *ERRORS]]
        .assign(fold=FOLDS)
        .query("kind == 'whole'")
        .set_index("dataset")
        .loc[list(files)]
    )
    truth = reference[ERRORS].to_numpy()

    def measure_errors(datasets, repeats=1):
        return meta_table.build_errors_table(
            datasets, MeasurementConfig(repeats, "undersample"), Workers(n_jobs=1), seed=1
        )[ERRORS].to_numpy()

    start = time.perf_counter()
    print_rmse("one real cross-validation", measure_errors(full_datasets), truth)
    print(f"  which takes {(time.perf_counter() - start) / len(full_datasets):.2f} s per data set")
    for share in shares:
        subsamples, plans = (
            [subsample_dataset(dataset, share, rng) for dataset in full_datasets],
            [],
        )
        characteristics = meta_table.build_characteristics_table(subsamples, WORKERS)
        for index, (subsample, dataset) in enumerate(zip(subsamples, full_datasets, strict=True)):
            primary = forecasters[SEPARATION_GROUPS][reference["fold"].iloc[index]]
            current = build_forecast_table(
                primary, characteristics.iloc[[index]], np.full(4, np.nan), level=0.8, settings=""
            )
            sizes = validate_parameters({"decisions.n_samples": [len(dataset.y)]}).decisions
            plans.append(
                plan_growth(current, [subsample], sizes, WORKERS, level=0.8)[0].tail(len(ERRORS))
            )
        errors, low, high = np.array(
            [forecast[["error", "low", "high"]] for forecast in plans]
        ).transpose(2, 0, 1)
        print_rmse(f"from {share:.0%} of the samples, the planner", errors, truth)
        print_coverage(0.8, low, high, truth)
        current, smaller = (
            measure_errors(subsamples, 2),
            measure_errors([subsample_dataset(subsample, 0.6, rng) for subsample in subsamples], 2),
        )
        print_rmse("  the measured error of the subsample", current, truth)
        decrease = np.maximum(smaller - current, 0) / (0.6**-0.5 - 1) * (1 - np.sqrt(share))
        print_rmse("  an inverse power law", np.maximum(current - decrease, 0), truth)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, nargs="?")
    parser.add_argument("--shares", type=float, nargs="+", default=[0.5, 0.25])
    options, fitted = parser.parse_args(), evaluate_at_current_size()
    if options.corpus:
        evaluate_from_subsamples(options.corpus, options.shares, fitted)
