"""How well the final model predicts tissues that it was not trained on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from beatnull.data.dataset import KEYS
from beatnull.data.labeling import MIN_GROUPS
from beatnull.data.task import SampleDesign, Task
from beatnull.evaluation.metrics import compute_scores
from beatnull.evaluation.tissue_baselines import score_tissue_means
from beatnull.execution.workers import Workers
from beatnull.prediction.held_out import predict_out_of_fold

_MIN_TISSUES = 3
_MAX_FOLDS = 5


def compute_tissue_baselines(tasks: Sequence[Task], workers: Workers, *, seed: int) -> pd.DataFrame:
    """Return two R² for each continuous outcome with known tissues.

    ``r2_tissue_mean`` uses no expression. ``r2_leave_tissue_out`` predicts each tissue by the
    final model of the features, trained without it, with the tissues in five folds.
    """
    rows = {task.key: task.create_row(r2_tissue_mean=score_tissue_means(task)) for task in tasks}
    splits = [
        (replace(task, design=SampleDesign.from_groups(len(task), task.design.groups)), folds)
        for task in tasks
        if (folds := _assign_tissue_folds(task, seed)) is not None
    ]
    outputs = predict_out_of_fold("Leaving out tissues", splits, workers, seed)
    for (task, _), (predictions, _) in zip(splits, outputs, strict=True):
        scores = compute_scores(task.outcome, predictions.models["predicted"][:, 0])
        rows[task.key]["r2_leave_tissue_out"] = scores["r2"]
    table = pd.DataFrame(rows.values(), columns=[*KEYS, "r2_tissue_mean", "r2_leave_tissue_out"])
    return table.dropna(subset="r2_tissue_mean")


def _assign_tissue_folds(task: Task, seed: int) -> np.ndarray | None:
    """Return folds of whole tissues, if enough groups remain to train on without each."""
    tissues, groups = task.design.tissues, task.design.groups
    if tissues is None or tissues.max() + 1 < _MIN_TISSUES or task.outcome.metric != "r2":
        return None
    by_tissue = replace(task, design=replace(task.design, groups=tissues))
    folds = by_tissue.assign_folds(_MAX_FOLDS, task.create_rng(seed, "unseen_tissue", 0))
    by_fold = pd.Series(range(len(task)) if groups is None else groups).groupby(folds)
    return folds if task.design.n_groups - by_fold.nunique().max() >= MIN_GROUPS else None
