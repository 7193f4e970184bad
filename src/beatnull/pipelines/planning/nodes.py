"""Nodes of the planning pipeline."""

import pandas as pd

from beatnull.config import Decisions
from beatnull.data.task import Task
from beatnull.execution.workers import Workers
from beatnull.inference.verdicts import select_tested_tasks
from beatnull.planning.sample_sizes import plan_study


def plan_sample_sizes(
    tasks: list[Task], verdicts: pd.DataFrame, decisions: Decisions, workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Forecast performance and power for larger studies, and the size that each target takes."""
    return plan_study(select_tested_tasks(tasks, verdicts), verdicts, decisions, workers)
