"""Nodes of the modeling pipeline."""

import pandas as pd

from beatnull.config import Assay, Modeling, NullModel
from beatnull.data.dataset import Datasets
from beatnull.data.task import Task, attach_assay, attach_folds
from beatnull.evaluation.runner import Runner, cross_validate_specs
from beatnull.execution.workers import Workers
from beatnull.inference.duration import print_duration_estimate
from beatnull.prediction.held_out import cross_validate_final_models


def cross_validate_models(
    tasks: list[Task],
    folds: pd.DataFrame,
    first_tests: pd.DataFrame,
    modeling: Modeling,
    null_model: NullModel,
    seed: int,
    workers: Workers,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Score every pair on every outcome by repeated cross-validation, after estimating the time."""
    tasks, runner = attach_folds(tasks, folds), Runner.from_settings(modeling, seed, workers)
    print_duration_estimate(tasks, runner, first_tests, null_model)
    return cross_validate_specs(tasks, runner)


def score_final_models(
    tasks: list[Task],
    folds: pd.DataFrame,
    panels: Datasets,
    assay: Assay,
    seed: int,
    workers: Workers,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Predict held-out samples from the genes, from the covariates, and from both."""
    tasks = attach_assay(attach_folds(tasks, folds), panels, assay)
    return cross_validate_final_models(tasks, workers, seed=seed)
