"""Compare a signature with random gene sets, most of which predict cancer outcome (Venet 2011)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from beatnull.data.dataset import EXPRESSION, KEYS, Datasets
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.task import Task
from beatnull.evaluation.performance import score_ridge
from beatnull.execution.workers import Workers

_N_RANDOM_SETS = 199
_COLUMNS = "n_genes metric signature random_median random_high p_random p_random_added".split()


def compare_with_random_genes(
    tasks: Sequence[Task], panels: Datasets, seed: int, workers: Workers
) -> pd.DataFrame:
    """Compare a signature, if one was given, with random sets of as many genes.

    The measure is the cross-validated performance of ridge regression. For ``p_random_added``,
    every model has the covariates too.
    """
    pools = {
        name: FeatureMatrix.from_array(block.background.to_numpy())
        for name, dataset in panels.items()
        if (block := dataset.blocks[EXPRESSION]).background.shape[1] > block.values.shape[1]
    }
    sizes = {name: panels[name].expression.shape[1] for name in pools}
    work = [
        (task, pools[task.panel][task.features.rows], sizes[task.panel], seed)
        for task in tasks
        if task.panel in pools
    ]
    rows = workers.map_cached("Trying random genes", _compare_signature, work)
    return pd.DataFrame(rows, columns=[*KEYS, *_COLUMNS])


def _compare_signature(
    task: Task, pool: FeatureMatrix, n_genes: int, seed: int
) -> dict[str, object]:
    rng, background = np.random.default_rng(seed), pool.standardised
    signature = task.features.standardised[:, task.features.blocks[EXPRESSION]]
    sets = [rng.choice(pool.shape[1], n_genes, replace=False) for _ in range(_N_RANDOM_SETS)]

    def score_sets(design: np.ndarray) -> np.ndarray:
        random = (score_ridge(task, design, background[:, columns]) for columns in sets)
        return np.array([score_ridge(task, design, signature), *random])

    covariates = task.design.covariates
    alone = score_sets(covariates.design[:, :0])
    row = task.create_row(n_genes=n_genes, metric=task.outcome.metric, signature=alone[0])
    row |= zip(("random_median", "random_high"), np.quantile(alone[1:], [0.5, 0.95]), strict=True)
    if covariates.encoders:
        adjusted = score_sets(covariates.select_design(task.outcome.targets))
        row["p_random_added"] = np.mean(adjusted >= adjusted[0])
    return row | {"p_random": np.mean(alone >= alone[0])}
