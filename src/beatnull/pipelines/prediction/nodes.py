"""Nodes of the prediction pipeline."""

import pandas as pd

from beatnull.config import Assay, Decisions
from beatnull.data.dataset import Datasets
from beatnull.data.task import Task, attach_assay
from beatnull.execution.workers import Workers
from beatnull.inference.verdicts import select_significant_tasks, select_tested_tasks
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.training import train_models
from beatnull.prediction.transfer import validate_across_studies


def fit_final_models(
    panels: Datasets,
    tasks: list[Task],
    verdicts: pd.DataFrame,
    held_out: pd.DataFrame,
    decisions: Decisions,
    assay: Assay,
    seed: int,
    workers: Workers,
) -> list[ModelArtifact]:
    """Fit a model for new samples to each outcome that has a signal, or to every tested one."""
    is_always = decisions.save_model == "always"
    selected = (select_tested_tasks if is_always else select_significant_tasks)(tasks, verdicts)
    return train_models(
        attach_assay(selected, panels, assay),
        panels,
        verdicts,
        held_out,
        workers,
        seed=seed,
        keep_at_chance=is_always,
    )


def predict_across_studies(
    panels: Datasets,
    tasks: list[Task],
    verdicts: pd.DataFrame,
    assay: Assay,
    seed: int,
    workers: Workers,
) -> pd.DataFrame:
    """Predict each study of a panel from its other studies."""
    tasks = attach_assay(select_tested_tasks(tasks, verdicts), panels, assay)
    return validate_across_studies(tasks, panels, workers, seed=seed)
