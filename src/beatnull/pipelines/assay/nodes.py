"""Nodes of the assay pipeline."""

import pandas as pd

from beatnull.config import Assay
from beatnull.data.dataset import Datasets
from beatnull.prediction.cutoffs import evaluate_cutoffs
from beatnull.prediction.model_artifact import ModelArtifact


def evaluate_thresholds(
    held_out: pd.DataFrame, panels: Datasets, models: list[ModelArtifact], assay: Assay
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measure the accuracy and the net benefit of cut-offs that were chosen inside the folds."""
    values = {(model.panel, model.drug): model.cutoff.value for model in models if model.cutoff}
    return evaluate_cutoffs(held_out, panels, values, assay.prevalence)
