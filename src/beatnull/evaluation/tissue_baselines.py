"""How much of a prediction is explained by the tissue of origin."""

import numpy as np

from beatnull.data.task import Task
from beatnull.evaluation.performance import score_ridge


def score_tissue_means(task: Task) -> float:
    """Return the R² of predicting each sample by the others of its tissue, where that applies."""
    if (tissues := task.design.tissues) is None or task.outcome.metric != "r2":
        return np.nan
    return score_ridge(task, np.eye(tissues.max() + 1)[tissues])
