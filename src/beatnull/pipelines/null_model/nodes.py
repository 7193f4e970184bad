"""Nodes of the null_model pipeline."""

import pandas as pd

from beatnull.config import Modeling, NullModel, Screening
from beatnull.data.dataset import Datasets
from beatnull.data.labeling import summarize_labelings
from beatnull.data.task import Task
from beatnull.evaluation.runner import Runner
from beatnull.execution.workers import Workers
from beatnull.inference.audit import audit_verdicts
from beatnull.inference.model_tests import combine_tests, run_model_tests
from beatnull.inference.verdicts import assign_verdicts, describe_strata


def shuffle_responses(
    tasks: list[Task],
    scores: pd.DataFrame,
    first_tests: pd.DataFrame,
    modeling: Modeling,
    null_model: NullModel,
    seed: int,
    workers: Workers,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Test the models against permutations, refitting them only where that is needed."""
    runner = Runner.from_settings(modeling, seed, workers)
    return run_model_tests(tasks, runner, scores, first_tests, null_model)


def assign_study_verdicts(
    panels: Datasets,
    tasks: list[Task],
    labelings: pd.DataFrame,
    first_tests: pd.DataFrame,
    null_scores: pd.DataFrame,
    performance: pd.DataFrame,
    screening: Screening,
    seed: int,
    workers: Workers,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add the models' evidence, control the false discovery rate, and audit the verdicts."""
    findings = combine_tests(first_tests, null_scores, tasks), performance, describe_strata(tasks)
    verdicts = assign_verdicts(summarize_labelings(labelings), panels, *findings)
    return audit_verdicts(
        verdicts, tasks, panels, workers, permutations=screening.permutations, seed=seed
    )
