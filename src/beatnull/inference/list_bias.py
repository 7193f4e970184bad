"""Find a ``--genes`` list that may have been chosen on the samples that are to judge it."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from beatnull.config import Ingestion, apply_panel_options
from beatnull.data.dataset import EXPRESSION, Dataset, Datasets
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.labeling import label_outcomes
from beatnull.data.task import Task, build_tasks
from beatnull.errors import format_name_list
from beatnull.estimators.ridge import residualize_columns
from beatnull.evaluation.metrics import METRIC_NAMES
from beatnull.evaluation.performance import score_ridge
from beatnull.inference.hypothesis import build_hypotheses
from beatnull.inference.significance import ALPHA
from beatnull.io.files import PanelFiles
from beatnull.io.loading import load_dataset, load_datasets

_MAX_POOL_SIZE = 2000  # a list may be the top of the most variable genes only
_MAX_TOP_SHARE = 0.25
_MAX_GENES = 60_000


def load_guarded_datasets(
    files: Mapping[str, PanelFiles], settings: Ingestion, seed: int
) -> Datasets:
    """Load datasets. Where a gene list tops its samples' genes, load that dataset without it."""
    datasets = load_datasets(files, settings, seed)
    for (name, dataset), tables in zip(datasets.items(), files.values(), strict=True):
        if tables.genes and (tasks := _find_top_ranked(dataset)):
            size, task = dataset.expression.shape[1], tasks[0]
            score = score_ridge(task, np.zeros((len(task), 0)), task.features.standardised)
            remark = (
                f"The {size} genes of --genes rank at the very top of these samples' genes for "
                f"{format_name_list(task.outcome.name for task in tasks)}, so they may have been "
                f"chosen on them. As given, they reach {METRIC_NAMES[task.outcome.metric]} "
                f"{score:.2f} for {task.outcome.name!r}, which would then be too high. The verdict "
                f"is therefore that of all genes, and assess selects {size} inside the folds."
            )
            options = apply_panel_options(settings, tables.options)
            full, _ = load_dataset(name, replace(tables, genes=(), gene_weights={}), options, seed)
            datasets[name] = replace(
                full,
                notes=[*full.notes, remark],
                signature_size=size,
                remark=f"{full.remark} {remark}".strip(),
            )
    return datasets


def _find_top_ranked(dataset: Dataset) -> list[Task]:
    """Return the tasks for which few other genes are as strong as the list's median gene."""
    block, datasets = dataset.blocks[EXPRESSION], {dataset.name: dataset}
    size, pool_size = block.values.shape[1], block.background.shape[1]
    if pool_size < 2 * size:
        return []
    share = min(size / min(pool_size, _MAX_POOL_SIZE), _MAX_TOP_SHARE + size / pool_size / 2)
    matrix = FeatureMatrix.from_array(np.hstack([block.values, block.background]))

    def is_top_ranked(task: Task) -> bool:
        for hypothesis in build_hypotheses(task).values():
            genes = residualize_columns(
                hypothesis.adjustment.basis, matrix[task.features.rows].standardised
            )
            strengths = np.square(genes.T @ hypothesis.residuals).sum(axis=1) / np.maximum(
                np.square(genes).sum(axis=0), 1e-9
            )
            median = np.median(strengths[:size])
            z_squared = len(task) * median / max(np.square(hypothesis.residuals).sum(), 1e-12)
            # Given weights stay if the genes are stronger than any that selection finds in noise.
            is_exempt = block.weights and z_squared > 2 * np.log(_MAX_GENES / ALPHA)
            if np.mean(strengths[size:] > median) <= share and not is_exempt:
                return True
        return False

    return list(filter(is_top_ranked, build_tasks(datasets, label_outcomes(datasets)[0])))
