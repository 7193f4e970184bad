"""Nodes of the screening pipeline."""

from typing import Any

import pandas as pd

from beatnull.config import Screening
from beatnull.data.dataset import Datasets
from beatnull.data.labeling import summarize_labelings
from beatnull.data.task import Task
from beatnull.evaluation.fast_model import FAST_MODEL_COLUMNS
from beatnull.execution.workers import Workers
from beatnull.inference.audit import audit_verdicts
from beatnull.inference.model_tests import CLOSED_FORM_WEIGHT, apply_closed_form_weight
from beatnull.inference.screening import screen_outcomes
from beatnull.inference.significance import ALPHA
from beatnull.inference.verdicts import assign_verdicts, describe_strata


def test_outcomes(
    panels: Datasets,
    tasks: list[Task],
    labelings: pd.DataFrame,
    screening: Screening,
    seed: int,
    workers: Workers,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Test every outcome in closed form, and give the verdicts that stand without the models."""
    options: dict[str, Any] = {"permutations": screening.permutations, "seed": seed}
    tests = screen_outcomes(tasks, workers, alpha=ALPHA * CLOSED_FORM_WEIGHT, **options)
    outcomes = summarize_labelings(labelings)
    verdicts = assign_verdicts(outcomes, panels, apply_closed_form_weight(tests))
    verdicts, _ = audit_verdicts(verdicts, tasks, panels, workers, **options)
    return tests.drop(columns=FAST_MODEL_COLUMNS), verdicts


def screen_drugs(
    panels: Datasets,
    tasks: list[Task],
    labelings: pd.DataFrame,
    screening: Screening,
    seed: int,
    workers: Workers,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give every outcome a verdict and a performance in closed form, and audit the verdicts."""
    tests = screen_outcomes(tasks, workers, permutations=screening.permutations, seed=seed)
    outcomes = summarize_labelings(labelings, name_skipped=False)
    verdicts = assign_verdicts(outcomes, panels, tests, describe_strata(tasks))
    return audit_verdicts(
        verdicts, tasks, panels, workers, permutations=screening.permutations, seed=seed
    )
