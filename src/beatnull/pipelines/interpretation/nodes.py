"""Nodes of the interpretation pipeline."""

import pandas as pd

from beatnull.data.dataset import Datasets
from beatnull.data.task import Task
from beatnull.execution.workers import Workers
from beatnull.inference.association import list_genes
from beatnull.inference.verdicts import select_significant_tasks, select_tested_tasks
from beatnull.prediction.tissue_transfer import compute_tissue_baselines


def measure_tissue(
    tasks: list[Task], verdicts: pd.DataFrame, seed: int, workers: Workers
) -> pd.DataFrame:
    """Predict by tissue alone, and with whole tissues left out."""
    return compute_tissue_baselines(select_tested_tasks(tasks, verdicts), workers, seed=seed)


def rank_genes(
    panels: Datasets,
    tasks: list[Task],
    verdicts: pd.DataFrame,
    gene_effects: pd.DataFrame,
    null_gene_effects: pd.DataFrame,
    seed: int,
    workers: Workers,
) -> pd.DataFrame:
    """List the genes that go with each outcome that has a signal, beyond its covariates."""
    return list_genes(
        select_significant_tasks(tasks, verdicts),
        panels,
        gene_effects,
        null_gene_effects,
        workers,
        seed=seed,
    )
