"""The final model: a mixed model of the feature blocks and the covariates, calibrated.

The mixed model is fitted to the outcome's targets by least squares. The outcome type then fits a
slope to the out-of-fold scores, which turns them into log odds or log hazards.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from beatnull.data.dataset import EXPRESSION
from beatnull.data.outcomes import Outcome
from beatnull.data.task import Task
from beatnull.estimators.mixed_model import MixedFit, MixedModel, create_terms
from beatnull.estimators.training import TrainingMatrix
from beatnull.estimators.variance_components import Term
from beatnull.prediction.signature_selection import choose_size, list_sizes, trace_path

_MIN_INNER_FOLDS = 10
_MAX_FOLD_SIZE = 200  # the cost of a fold is cubic in its size
_MIN_SLOPE = 1e-3  # a score with a negative slope is noise, but keeps its order


class FittedModel(NamedTuple):
    """A linear model of standardised features and encoded covariates, with a column per target.

    Attributes
    ----------
    out_of_fold : ndarray of shape (n_samples, n_targets)
        The linear predictor of the training samples, from inner folds.
    penalties : dict of float
        By block and covariate, the variance of the noise over that of the term's small effects.
    sparse_blocks : list of str
        The blocks in which a few features have large effects.
    selection_frequencies : ndarray of shape (n_features,), optional
        Of a small signature: the share of the inner folds that selected each feature.
    by_size : dict of ndarray
        Of a small signature: by size, the intercepts above the coefficients of each that was tried.
    """

    intercepts: np.ndarray
    coefficients: np.ndarray
    covariate_coefficients: np.ndarray
    out_of_fold: np.ndarray
    penalties: dict[str, float]
    sparse_blocks: list[str]
    selection_frequencies: np.ndarray | None = None
    by_size: dict[int, np.ndarray] | None = None

    def predict_linear(self, features: np.ndarray, design: np.ndarray) -> np.ndarray:
        """Return the linear predictor. A model of the features alone ignores ``design``."""
        covariates = design[:, : len(self.covariate_coefficients)] @ self.covariate_coefficients
        return self.intercepts + features @ self.coefficients + covariates


def fit_final_models(
    task: Task, training: TrainingMatrix, rng: np.random.Generator
) -> dict[str, FittedModel]:
    """Fit ``predicted`` and, with covariates, ``baseline`` and ``combined`` to ``task``."""
    blocks, covariates = task.features.blocks, task.design.covariates
    features, targets = training.standardised, task.outcome.targets
    design = covariates.select_design(targets)
    means, names = design.mean(axis=0), [*blocks, *covariates.names]
    terms = create_terms(
        [np.ascontiguousarray(features[:, span]) for span in blocks.values()],
        [design[:, span] - means[span] for _, span in covariates.spans],
    )
    model = MixedModel(terms, targets, task.design.groups)
    folds = task.assign_folds(count_inner_folds(task.design.n_groups), rng)
    n_features = features.shape[1]
    indices = [np.arange(n_features)[span] for span in blocks.values()]
    indices += [n_features + np.arange(len(means))[span] for _, span in covariates.spans]
    subsets = {"predicted": slice(len(blocks))}
    if design.size:
        subsets |= {"baseline": slice(len(blocks), None), "combined": slice(None)}
    models, fits = {}, {name: model.fit(folds, subset) for name, subset in subsets.items()}
    extras: dict[str, tuple] = {}
    if task.assay.max_genes is not None:
        fits["predicted"], extras["predicted"] = _fit_signature(task, training, fits, folds)
        if design.size:
            fits["combined"] = _stack_signature(task, fits, terms[len(blocks) :], folds)
    for name, subset in subsets.items():
        fit = calibrate_fit(fits[name], task.outcome)
        coefficients = np.zeros((n_features + len(means), targets.shape[1]))
        coefficients[np.concatenate(indices[subset])] = fit.coefficients
        weights = coefficients[n_features:]
        models[name] = FittedModel(
            fit.intercepts - means @ weights,
            coefficients[:n_features],
            weights[:0] if name == "predicted" else weights,
            fit.intercepts + fit.scores,
            *describe_terms(fit, names[subset]),
            *extras.get(name, ()),
        )
    return models


def _fit_signature(
    task: Task, training: TrainingMatrix, fits: dict[str, MixedFit], folds: np.ndarray
) -> tuple[MixedFit, tuple[np.ndarray, dict[int, np.ndarray]]]:
    """Reduce the full model to a small signature, which each inner fold selects anew.

    With covariates, it follows the mean of the features' effects without them and beside them.
    """
    features, full, max_genes = training.standardised, fits["predicted"], task.assay.max_genes or 0
    n_features, first = features.shape[1], task.features.blocks[EXPRESSION]
    levels, sizes = np.zeros(n_features), list_sizes(max_genes, n_features)
    levels[first] = training.scaling.inverse_sd[first] * task.assay.is_contrast
    references = np.mean(
        [
            np.concatenate([fit.fold_coefficients, [fit.coefficients]])[:, :n_features]
            for name, fit in fits.items()
            if name != "baseline"
        ],
        axis=0,
    )
    *inner, final = (
        trace_path(features[folds != fold], coefficients, levels, sizes)
        for fold, coefficients in enumerate(references)
    )
    scores = {size: np.zeros(full.scores.shape) for size in sizes}
    for (fold, path), size in product(enumerate(inner), sizes):
        test = folds == fold
        scores[size][test] = features[np.ix_(test, path.columns[:size])] @ path.weights[size]
    candidates = {
        size: full._replace(coefficients=final.expand_weights(size, n_features), scores=values)
        for size, values in scores.items()
    }
    chosen = sizes[-1] if max_genes else choose_size(scores, task.outcome.targets)
    counts = np.bincount(np.ravel([path.columns[:chosen] for path in inner]), minlength=n_features)
    by_size = {
        size: np.vstack([fit.intercepts, fit.coefficients])
        for size, candidate in candidates.items()
        for fit in [calibrate_fit(candidate, task.outcome)]
    }
    return candidates[chosen], (counts / len(inner), by_size)


def _stack_signature(
    task: Task, fits: dict[str, MixedFit], covariates: Sequence[Term], folds: np.ndarray
) -> MixedFit:
    """Fit the covariates beside the signature's out-of-fold scores (Tibshirani and Efron 2002)."""
    signature = fits["predicted"]
    terms = [Term(signature.scores - signature.scores.mean(axis=0)), *covariates]
    stacked = MixedModel(terms, task.outcome.targets, task.design.groups).fit(folds)
    slopes, weights = np.split(stacked.coefficients, [signature.scores.shape[1]])
    coefficients = np.vstack([signature.coefficients @ slopes, weights])
    return fits["combined"]._replace(coefficients=coefficients, scores=stacked.scores)


def count_inner_folds(n_groups: int) -> int:
    """Return the number of folds whose scores calibrate a model of ``n_groups`` groups."""
    return max(_MIN_INNER_FOLDS, n_groups // _MAX_FOLD_SIZE)


def calibrate_fit(fit: MixedFit, outcome: Outcome) -> MixedFit:
    """Return ``fit`` on the scale of the linear predictor of ``outcome``."""
    no_design = fit.scores[:, :0]
    intercepts, _, slope = outcome.fit_linear(no_design, fit.scores)
    if slope < (min_slope := min(1, _MIN_SLOPE / (fit.scores.std() or 1))):
        intercepts, slope = outcome.fit_linear(no_design, 0 * fit.scores).intercepts, min_slope
    return fit._replace(
        coefficients=slope * fit.coefficients, intercepts=intercepts, scores=slope * fit.scores
    )


def describe_terms(fit: MixedFit, names: Sequence[str]) -> tuple[dict[str, float], list[str]]:
    """Return the penalty of each of ``names``, and those that are sparse."""
    penalties = dict(zip(names, (1 / fit.ratios).tolist(), strict=True))
    return penalties, [name for name, flag in zip(names, fit.is_sparse, strict=True) if flag]
