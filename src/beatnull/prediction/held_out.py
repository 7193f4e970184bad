"""Cross-validate the final model, which gives a study its performance, baseline and gain."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from beatnull.data.dataset import KEYS
from beatnull.data.task import Task, concatenate_tables
from beatnull.estimators.training import TrainingMatrix
from beatnull.evaluation.cross_validation import iter_splits, pool_predictions
from beatnull.evaluation.performance import PERFORMANCE_COLUMNS, Predictions, summarize_performance
from beatnull.execution.workers import Workers
from beatnull.prediction.cutoffs import RISK_COLUMNS, Cutoff
from beatnull.prediction.domain_checks import OUTLIER_Z
from beatnull.prediction.fitting import fit_final_models
from beatnull.prediction.model_artifact import CALIBRATIONS

MAX_REPEATS = 3
_RISK_COLUMNS = *RISK_COLUMNS.values(), "risk_time", "threshold"
_COLUMNS = (
    "repeat sample fold class observed predicted baseline combined horizon surviving time event "
    "risk risk_baseline risk_combined risk_time threshold"
).split()


def cross_validate_final_models(
    tasks: Sequence[Task], workers: Workers, *, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the tables of performance, of out-of-fold predictions and of signature sizes."""
    splits = [
        (task, folds)
        for task in tasks
        if task.folds is not None
        for folds in task.folds[:MAX_REPEATS]
    ]
    outputs = predict_out_of_fold("Scoring the final models", splits, workers, seed)
    rows, tables, sizes = [], [], []
    for task in tasks:
        repeats, extras = zip(*islice(outputs, min(task.n_repeats, MAX_REPEATS)), strict=True)
        calibration = CALIBRATIONS[task.outcome.type_name]
        metrics, columns = zip(
            *(calibration.summarize_curves(part["curves"], task.outcome) for part in extras),
            strict=True,
        )
        performance = summarize_performance(task.outcome, repeats, task.design.groups)
        rows.append(task.create_row(**performance, **pd.DataFrame(metrics).mean()))
        for index, (predictions, part) in enumerate(zip(repeats, extras, strict=True)):
            risks = {name: part[name] for name in part if name in _RISK_COLUMNS}
            tables.append(
                tabulate_predictions(task, predictions, index + 1, **columns[index], **risks)
            )
        for name in filter(str.isdigit, extras[0]):
            by_repeat = [
                repeat._replace(models={"predicted": part[name]})
                for repeat, part in zip(repeats, extras, strict=True)
            ]
            estimate = summarize_performance(task.outcome, by_repeat, task.design.groups)
            sizes.append(task.create_row(gene_count=int(name), **estimate))
    names = dict.fromkeys([*KEYS, *PERFORMANCE_COLUMNS, *(name for row in rows for name in row)])
    return (
        pd.DataFrame(rows, columns=list(names)),
        concatenate_tables(tables, _COLUMNS).reindex(columns=[*KEYS, *_COLUMNS]),
        pd.DataFrame(sizes, columns=[*KEYS, "gene_count", *PERFORMANCE_COLUMNS[:3]]),
    )


def tabulate_predictions(
    task: Task, predictions: Predictions, repeat: int = 1, **columns: Any
) -> pd.DataFrame:
    """Return a row per sample, and for classes per sample and class.

    ``predicted`` is from the features, ``baseline`` from the covariates and ``combined`` from both.
    """
    n_targets = predictions.models["predicted"].shape[1]
    folds = 0 if predictions.folds is None else predictions.folds.repeat(n_targets)
    row = task.create_row(repeat=repeat, sample=task.sample_ids.repeat(n_targets), fold=folds)
    models = {name: values.ravel() for name, values in predictions.models.items()}
    columns = {
        name: np.repeat(values, n_targets) if np.ndim(values) else values
        for name, values in columns.items()
    }
    return pd.DataFrame(row | task.outcome.to_columns() | models | columns)


def predict_out_of_fold(
    description: str, splits: Sequence[tuple[Task, np.ndarray]], workers: Workers, seed: int
) -> Iterator[tuple[Predictions, dict[str, np.ndarray]]]:
    """Yield the final model's predictions for each task and its fold codes, and further arrays.

    Those are the survival ``curves``, the risks and cut-offs, and the predictions by size.
    """
    indices = [list(iter_splits(folds, task.design.groups)) for task, folds in splits]
    work = [
        (replace(task, folds=None), *split, seed)
        for (task, _), by_fold in zip(splits, indices, strict=True)
        for split in by_fold
    ]
    outputs = iter(workers.map_cached(description, _predict_fold, work))
    for (task, folds), by_fold in zip(splits, indices, strict=True):
        parts = [(test, next(outputs)) for _, test in by_fold]
        models = {
            name: pool_predictions(((test, part[name]) for test, part in parts), len(task))
            for name in parts[0][1]
        }
        predictions = {name: models.pop(name) for name in RISK_COLUMNS if name in models}
        yield Predictions(predictions, folds), models


def _predict_fold(task: Task, train: np.ndarray, test: np.ndarray, seed: int) -> dict[str, list]:
    (training, new), outcome = task.features.split(train, test), task.outcome
    rng = np.random.default_rng([seed, zlib.crc32(np.isin(range(len(task)), test).tobytes())])
    models = fit_final_models(task[train], training, rng)
    features, design = _clip_outliers(training, new), task.design.covariates.design[test]
    linear = {name: model.predict_linear(features, design) for name, model in models.items()}
    calibration_type, known = CALIBRATIONS[outcome.type_name], outcome[train]
    time, results = calibration_type.choose_time(outcome), {}
    for name, model in models.items():
        inner = model.out_of_fold
        calibration = calibration_type.fit(known, inner, outcome.apply_inverse_link(inner))
        results[name] = outcome.apply_inverse_link(linear[name])
        if (risks := calibration.predict_risks(linear[name], time)) is not None:
            results[RISK_COLUMNS[name]] = risks
        if name == "predicted":
            results["curves"] = calibration.predict_curves(linear[name], outcome)
            if cutoff := Cutoff.fit(task.assay.threshold, known, calibration, inner, time):
                results["threshold"] = np.full(len(test), cutoff.value)
                results["risk_time"] = np.full(len(test), time or np.nan)
    for size, weights in (models["predicted"].by_size or {}).items():
        results[str(size)] = outcome.apply_inverse_link(weights[0] + features @ weights[1:])
    return {name: values.tolist() for name, values in results.items()}


def _clip_outliers(training: TrainingMatrix, test: np.ndarray) -> np.ndarray:
    """Standardise test samples, with extreme values clipped to the training range.

    A gene may be among the most variable because of one sample. Without that sample it is nearly
    constant, and would dominate its prediction. The saved model has no such gene.
    """
    scores, known = training.scaling.apply(test), training.standardised
    return np.where(
        np.abs(scores) > OUTLIER_Z, np.clip(scores, known.min(axis=0), known.max(axis=0)), scores
    )
