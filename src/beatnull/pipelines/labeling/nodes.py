"""Nodes of the labeling pipeline."""

import pandas as pd

from beatnull.config import Modeling
from beatnull.data.dataset import Datasets
from beatnull.data.labeling import label_outcomes
from beatnull.data.task import Task
from beatnull.evaluation.runs import draw_folds


def label_responses(panels: Datasets) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Apply the thresholds of Bayer 2013, and note why a labeling is skipped."""
    return label_outcomes(panels)


def assign_folds(tasks: list[Task], modeling: Modeling, seed: int) -> pd.DataFrame:
    """Split each outcome's samples for every repeat of its cross-validation."""
    return draw_folds(tasks, n_folds=modeling.folds, repeats=modeling.repeats, seed=seed)
