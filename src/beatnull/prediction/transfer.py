"""Train the final model on some studies or on one panel, and evaluate it on another."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from beatnull.data.dataset import KEYS, Dataset, Datasets
from beatnull.data.labeling import MIN_GROUPS
from beatnull.data.outcomes import MIN_SAMPLES, ContinuousOutcome
from beatnull.data.task import Task
from beatnull.estimators.training import standardise_columns
from beatnull.evaluation.performance import PERFORMANCE_COLUMNS
from beatnull.execution.workers import Workers
from beatnull.io.pairing import find_shared_samples, iter_shared_drugs, pair_genes
from beatnull.naming.roles import is_study_name
from beatnull.prediction.external_validation import evaluate_predictions
from beatnull.prediction.held_out import predict_out_of_fold
from beatnull.preprocessing.covariates import encode_group_codes

_MIN_SHARED_GENES = 10
_PANEL_COLUMNS = (
    "panel other_panel drug other_drug n_train n_left_out n_test n_genes "
    "correlation p_value r2 note"
).split()


def validate_across_studies(
    tasks: Sequence[Task], datasets: Datasets, workers: Workers, *, seed: int
) -> pd.DataFrame:
    """Where a column names the samples' studies, predict each study from the others."""
    splits, names, rows = [], [], []
    for task in tasks:
        samples = datasets[task.panel].samples
        for column in list(filter(is_study_name, samples.columns))[:1]:
            folds, studies = pd.factorize(
                samples[column].iloc[task.features.rows].fillna("unknown")
            )
            if len(studies) > 1 and len(folds) - np.bincount(folds).max() >= MIN_SAMPLES:
                splits.append((task, folds))
                names.append(studies)
    outputs = predict_out_of_fold("Leaving out studies", splits, workers, seed)
    for (task, folds), studies, (predictions, _) in zip(splits, names, outputs, strict=True):
        for code, study in enumerate(studies):
            test = np.flatnonzero(folds == code)
            if len(test) >= MIN_SAMPLES and np.ptp(task[test].outcome.targets, axis=0).any():
                models = {name: values[test] for name, values in predictions.models.items()}
                rows.append(evaluate_predictions(task[test], models, seed) | {"study": study})
    return pd.DataFrame(
        rows, columns=[*KEYS, "study", "n", "metric", *PERFORMANCE_COLUMNS, "p_value"]
    )


def validate_across_panels(panels: Datasets, seed: int, workers: Workers) -> pd.DataFrame:
    """Train on one panel and test on another, both ways round.

    Genes and responses are standardised within each panel, which removes differences of platform
    and assay, so R² measures ranks and spread and not absolute potency. Lines that may be in both
    panels are left out of training.
    """
    rows, overlaps = [], {}
    for first, second, first_drug, second_drug in iter_shared_drugs(panels):
        for (train, drug), (test, other_drug) in permutations(
            [(first, first_drug), (second, second_drug)]
        ):
            if (names := (train.name, test.name)) not in overlaps:
                genes = pair_genes(train.expression.columns, test.expression.columns)
                overlaps[names] = train.samples.index.isin(find_shared_samples(train, test)), genes
            is_shared, genes = overlaps[names]
            is_observed, is_test = (
                train.outcomes[drug].is_observed,
                test.outcomes[other_drug].is_observed,
            )
            parts = [
                (train, drug, is_observed & ~is_shared, list(genes)),
                (test, other_drug, is_test, list(genes.values())),
            ]
            sizes = parts[0][2].sum(), np.sum(is_observed & is_shared), is_test.sum(), len(genes)
            row = dict(zip(_PANEL_COLUMNS, (*names, drug, other_drug, *sizes), strict=False))
            if min(sizes[0], sizes[2]) < MIN_SAMPLES or len(genes) < _MIN_SHARED_GENES:
                rows.append(row | {"note": "Too few samples or shared genes."})
            else:
                rows.append(row | _transfer_model(parts, workers, seed))
    return pd.DataFrame(rows, columns=_PANEL_COLUMNS)


def _transfer_model(
    parts: Sequence[tuple[Dataset, str, np.ndarray, list[str]]], workers: Workers, seed: int
) -> dict[str, Any]:
    """Evaluate a model of the first of two datasets, each with its outcome, rows and genes."""
    tables = [
        standardise_columns(
            np.column_stack([dataset.outcomes[drug].values, dataset.expression[genes]])[rows]
        )
        for dataset, drug, rows, genes in parts
    ]
    train_groups, groups = (
        encode_group_codes(dataset.structure["group"][rows]) for dataset, _, rows, _ in parts
    )
    if not all(np.ptp(table[:, 0]) for table in tables):
        return {"note": "The response does not vary."}
    if min(train_groups.max(), groups.max()) + 1 < MIN_GROUPS:
        return {"note": "Too few independent samples."}
    table, folds = np.vstack(tables), np.repeat([-1, 0], [len(train_groups), len(groups)])
    all_groups = np.append(train_groups, groups + train_groups.max() + 1)
    task = Task.from_arrays("", table[:, 1:], ContinuousOutcome(table[:, 0]), all_groups)
    ((predictions, _),) = predict_out_of_fold(
        "Predicting another panel", [(task, folds)], workers, seed
    )
    test, predicted = task[np.flatnonzero(folds == 0)], predictions.models["predicted"][folds == 0]
    row = evaluate_predictions(test, {"predicted": predicted}, seed)
    correlation = (
        np.corrcoef(predicted[:, 0], test.outcome.values)[0, 1] if np.ptp(predicted) else 0.0
    )
    return {
        "correlation": correlation,
        "p_value": row["p_value"],
        "r2": row["performance"],
        "note": "",
    }
