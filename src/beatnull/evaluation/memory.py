"""Refuse a study that cannot fit in memory, before any of its work is done."""

from beatnull.data.dataset import Datasets
from beatnull.execution.resources import require_memory
from beatnull.execution.workers import WORKING_COPY_COUNT

_GRAM_MATRIX_COUNT = 4  # held while the principal axes are computed


def check_memory(datasets: Datasets) -> None:
    """Raise an `InputError` if one process cannot hold the copies that fitting a dataset takes."""
    for name, dataset in datasets.items():
        n_samples, n_genes = shape = dataset.expression.shape
        require_memory(
            8
            * (
                (WORKING_COPY_COUNT + 1) * n_samples * n_genes
                + _GRAM_MATRIX_COUNT * min(shape) ** 2
            ),
            f"{name}: a study of {n_samples:,} samples by {n_genes:,} genes",
            "Keep fewer genes with --params ingestion.most_variable_genes=N",
        )
