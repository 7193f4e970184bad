"""Nodes of the validation pipeline."""

import pandas as pd

from beatnull.config import Assay, Ingestion, Validating
from beatnull.data.dataset import Dataset, Datasets
from beatnull.errors import InputError
from beatnull.io.files import PanelFiles
from beatnull.prediction.cohort import load_cohort
from beatnull.prediction.cutoffs import evaluate_cutoffs
from beatnull.prediction.external_validation import validate_models
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.signature_models import recalibrate_model


def read_cohort(
    cohort_files: dict[str, PanelFiles], saved_models: list[ModelArtifact], ingestion: Ingestion
) -> Datasets:
    """Match the second cohort's samples, and find each model's outcome in it."""
    if len(cohort_files) != 1 or not saved_models:
        raise InputError(
            "A validation takes one panel in cohort_files, and at least one model in saved_models."
        )
    return {
        name: load_cohort(name, files, saved_models, ingestion)
        for name, files in cohort_files.items()
    }


def evaluate_models(
    cohort: Datasets,
    saved_models: list[ModelArtifact],
    validating: Validating,
    assay: Assay,
    seed: int,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Predict the samples that the models have not seen, and compare with their outcomes."""
    (dataset,) = cohort.values()
    models = _select_models(saved_models, dataset, assay)
    return validate_models(models, dataset, harmonise=validating.harmonise, seed=seed)


def evaluate_cohort_thresholds(
    cohort_predictions: pd.DataFrame, cohort: Datasets, assay: Assay
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Measure the accuracy and the net benefit of the cut-offs that training chose."""
    return evaluate_cutoffs(cohort_predictions, cohort, {}, assay.prevalence)


def recalibrate_models(
    cohort: Datasets, saved_models: list[ModelArtifact], assay: Assay
) -> list[ModelArtifact]:
    """Refit each small signature's intercept and slope to this cohort, if that was asked for."""
    (dataset,) = cohort.values()
    models = _select_models(saved_models, dataset, assay) if assay.recalibrate else []
    return [recalibrate_model(model, dataset, assay.threshold or "youden") for model in models]


def _select_models(
    models: list[ModelArtifact], dataset: Dataset, assay: Assay
) -> list[ModelArtifact]:
    """Return the models of the cohort's outcomes, with any other cut-off that was asked for."""
    return [
        model.model_copy(update={"cutoff": model.cutoff.apply_rule(assay.threshold)})
        if model.cutoff and assay.threshold
        else model
        for model in models
        if model.drug in dataset.outcomes
    ]
