"""The performance that a screen reports, from the fast form of the final model."""

import numpy as np

from beatnull.data.dataset import TISSUE
from beatnull.data.task import Task
from beatnull.estimators.mixed_model import MixedModel, create_terms
from beatnull.estimators.model_averaging import cross_validate_average
from beatnull.estimators.ridge import Spectrum
from beatnull.estimators.variance_components import compute_prior_scales
from beatnull.evaluation.performance import (
    PERFORMANCE_COLUMNS,
    Predictions,
    assign_closed_form_folds,
    round_predictions,
    summarize_performance,
)
from beatnull.evaluation.tissue_baselines import score_tissue_means

FAST_MODEL_COLUMNS = [*PERFORMANCE_COLUMNS, "r2_tissue_mean"]


def score_fast_model(task: Task, spectrum: Spectrum) -> dict[str, float]:
    """Return `FAST_MODEL_COLUMNS`, given the ``spectrum`` of all features."""
    predictions = cross_validate_fast_model(task, spectrum)
    row = summarize_performance(task.outcome, [predictions], task.design.groups)
    is_tissue = task.design.covariates.names == [TISSUE] and task.outcome.metric == "r2"
    return row | {"r2_tissue_mean": row["baseline"] if is_tissue else score_tissue_means(task)}


def cross_validate_fast_model(task: Task, spectrum: Spectrum) -> Predictions:
    """Return out-of-fold predictions, given the ``spectrum`` of all features.

    The shares of several blocks in the features' variance, and of several covariates in theirs,
    are learnt once from all samples. Everything else is learnt within each fold.
    """
    covariates, targets = task.design.covariates, task.outcome.targets
    features, spans = spectrum.residuals, task.features.blocks.values()
    blocks = [features[:, span] for span in spans]
    log_priors = np.full(features.shape[1], -np.inf)
    for span, block in zip(spans, blocks, strict=True):
        log_priors[span] = -np.log(len(blocks) * block.shape[1])
    if len(blocks) > 1:
        spectrum = Spectrum(_weight_terms(task, blocks), spectrum.basis)
    design = covariates.select_design(targets)
    parts = [design[:, span] - design[:, span].mean(axis=0) for _, span in covariates.spans]
    folds = assign_closed_form_folds(task)
    models = cross_validate_average(
        spectrum,
        features,
        log_priors,
        _weight_terms(task, parts) if parts else design,
        targets,
        folds,
        information=task.design.n_groups / len(task),
        covariate_scale=compute_prior_scales(create_terms([features], parts))[1:].sum() or 1,
    )
    rounded = {name: round_predictions(values, targets) for name, values in models.items()}
    return Predictions(rounded, np.arange(len(task)) if folds is None else folds)


def _weight_terms(task: Task, parts: list[np.ndarray]) -> np.ndarray:
    """Join centred ``parts``, scaled to their learnt shares of a total variance of 1."""
    terms, shares = create_terms([], parts), np.ones(1)
    if len(terms) > 1:
        ratios = MixedModel(terms, task.outcome.targets, task.design.groups).fit_ratios()
        shares = ratios / ratios.sum()
    return np.hstack(
        [
            term.columns * np.sqrt(share * term.unit_variance)
            for term, share in zip(terms, shares, strict=True)
        ]
    )
