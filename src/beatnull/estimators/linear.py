"""Elastic net, logistic and Cox paths with inner cross-validation, as R's cv.glmnet fits them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from beatnull.estimators.cox import compute_held_out_deviance, compute_penalty_grid
from beatnull.estimators.kernels.compiled import kernel, step
from beatnull.estimators.kernels.descent import (
    COX,
    LEAST_SQUARES,
    LOGISTIC,
    Fits,
    Problem,
    QuadraticModel,
    allocate_fits,
    solve_fits,
)
from beatnull.estimators.kernels.simd import LANES, pad_to_lanes
from beatnull.estimators.kernels.working_sets import (
    ScreeningState,
    create_screening_state,
    expand_working_set,
    shrink_working_set,
)
from beatnull.estimators.risk_sets import RiskSets
from beatnull.estimators.training import TrainingMatrix

MAX_INNER_FOLDS = LANES - 1  # the fit on all samples takes the last lane
TOLERANCE = 1e-7
_SINGLE_PRECISION_LIMIT = 1e-9
_PROBABILITY_FLOOR = 1e-5
_EARLY_STOPPING_FRACTION = 0.1  # fraction of the penalties that must follow the minimum of the loss


class _Path(NamedTuple):
    """The full fit and every inner fit's linear predictors, by penalty."""

    n_genes: np.ndarray
    genes: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    predictors: np.ndarray  # by penalty, inner fit and sample


class _Target(NamedTuple):
    """The response and its family-specific terms. Arrays are in input order."""

    family: int
    y: np.ndarray
    residuals: np.ndarray  # of the intercept-only model
    order: np.ndarray  # the sample order that the kernels require
    is_last_tied: np.ndarray  # in that order
    compute_fold_losses: Callable[
        [np.ndarray], np.ndarray
    ]  # sums by penalty and fold, from predictors
    centre: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class PenalisedPath:
    """Linear models from the largest penalty down, on the original scale of genes and response.

    Attributes
    ----------
    penalties, cv_loss, cv_error : ndarray of shape (n_penalties,)
        glmnet's lambda, cvm and cvsd.
    chosen : int
        The index of ``lambda.1se``: the largest penalty within one standard error of the best.
    """

    penalties: np.ndarray
    cv_loss: np.ndarray
    cv_error: np.ndarray
    chosen: int
    held_out: np.ndarray  # by penalty and sample
    _path: _Path
    _gene_means: np.ndarray
    _coefficient_units: np.ndarray

    def get_coefficients(self, index: int) -> tuple[np.ndarray, float]:
        """Return the coefficients and the intercept at one penalty."""
        used = slice(self._path.n_genes[index])
        coefficients = np.zeros(len(self._gene_means))
        coefficients[self._path.genes[index, used]] = self._path.coefficients[index, used]
        coefficients *= self._coefficient_units
        return coefficients, float(self._path.intercepts[index] - coefficients @ self._gene_means)


def fit_path(
    training: TrainingMatrix,
    y: np.ndarray,
    inner_folds: np.ndarray,
    *,
    is_logistic: bool,
    l1_ratio: float,
    n_penalties: int = 100,
    tolerance: float = TOLERANCE,
    whole_path: bool = True,
) -> PenalisedPath:
    """Fit a path on all samples and on each inner training set.

    Parameters
    ----------
    y : ndarray of shape (n_samples,)
        Responses, or 0 and 1.
    inner_folds : ndarray of shape (n_samples,)
        Fold numbers from 0: at least two folds and at most `MAX_INNER_FOLDS`.
    l1_ratio : float
        glmnet's alpha, above 0.
    tolerance : float
        glmnet's thresh. Tighter than 1e-9, the work is done in double precision.
    whole_path : bool
        If False, stop early once the cross-validated loss has risen past its minimum. The
        smallest penalties are the slowest to fit, and are rarely selected.
    """
    centre, scale = (0.0, 1.0) if is_logistic else (y.mean(), y.std() or 1.0)
    scaled, sample_indices = (y - centre) / scale, np.arange(len(y))
    in_fold = inner_folds == np.arange(inner_folds.max() + 1)[:, np.newaxis]

    def compute_fold_losses(predictors: np.ndarray) -> np.ndarray:
        held_out = predictors[:, inner_folds, sample_indices]
        if not is_logistic:
            return np.square(held_out - scaled) @ in_fold.T * scale**2
        likelihood = expit(np.where(scaled == 1, held_out, -held_out))
        clipped = np.clip(likelihood, _PROBABILITY_FLOOR, 1 - _PROBABILITY_FLOOR)
        return -2 * np.log(clipped) @ in_fold.T

    family = LOGISTIC if is_logistic else LEAST_SQUARES
    target = _Target(
        family,
        scaled,
        scaled - scaled.mean(),
        sample_indices,
        np.ones(len(y), bool),
        compute_fold_losses,
        centre,
        scale,
    )
    return _fit_path(training, target, inner_folds, l1_ratio, n_penalties, tolerance, whole_path)


def fit_cox_path(
    training: TrainingMatrix,
    risk_sets: RiskSets,
    inner_folds: np.ndarray,
    *,
    l1_ratio: float,
    n_penalties: int = 100,
    tolerance: float = TOLERANCE,
    whole_path: bool = True,
) -> PenalisedPath:
    """Fit a Cox path, with the arguments of `fit_path`. Its intercepts only centre the risks."""
    train_masks = inner_folds[:, np.newaxis] != np.arange(inner_folds.max() + 1)

    def compute_fold_losses(predictors: np.ndarray) -> np.ndarray:
        by_fit = predictors.reshape(-1, len(train_masks)).T.astype(float)
        losses = compute_held_out_deviance(by_fit, risk_sets, np.tile(train_masks, len(predictors)))
        return losses.reshape(len(predictors), -1)

    is_last_tied = np.append(np.diff(risk_sets.times[risk_sets.order]) > 0, True)
    target = _Target(
        COX,
        risk_sets.events,
        risk_sets.compute_martingale_residuals(),
        risk_sets.order,
        is_last_tied,
        compute_fold_losses,
    )
    return _fit_path(training, target, inner_folds, l1_ratio, n_penalties, tolerance, whole_path)


def _fit_path(
    training: TrainingMatrix,
    target: _Target,
    inner_folds: np.ndarray,
    l1_ratio: float,
    n_penalties: int,
    tolerance: float,
    whole_path: bool,
) -> PenalisedPath:
    n_samples, n_genes = training.X.shape
    sizes = np.bincount(inner_folds)
    if not 2 <= len(sizes) <= MAX_INNER_FOLDS:
        raise ValueError(
            f"The number of inner folds must be 2 to {MAX_INNER_FOLDS}, got {len(sizes)}."
        )
    is_single = tolerance >= _SINGLE_PRECISION_LIMIT
    genes = training.compact_standardised if is_single else training.standardised
    max_gradient = float(np.abs(target.residuals.astype(genes.dtype) @ genes).max())
    largest = max(max_gradient / np.sqrt(n_samples * (n_samples - 1)) / l1_ratio, 1e-6)
    penalties = compute_penalty_grid(largest, training, n_penalties)
    problem = _build_problem(genes, target, inner_folds, l1_ratio, tolerance)
    path = _Path(
        n_genes=np.zeros(n_penalties, np.int64),
        genes=np.empty((n_penalties, n_genes), np.int32),
        coefficients=np.empty((n_penalties, n_genes), problem.by_gene.dtype),
        intercepts=np.zeros(n_penalties),
        predictors=np.zeros((n_penalties, len(sizes), n_samples), problem.by_gene.dtype),
    )
    state, deviances = (
        (*allocate_fits(problem), create_screening_state(problem)),
        np.zeros(n_penalties),
    )
    inverse_order, losses = np.argsort(target.order), np.zeros((0, len(sizes)))
    # Early stopping is checked after each segment of the path.
    segment_length = n_penalties if whole_path else int(np.clip(n_penalties // 8, 2, 5))
    for start in range(0, n_penalties, segment_length):
        stop = min(start + segment_length, n_penalties)
        length = _fit_path_segment(problem, *state, penalties, start, stop, deviances, path)
        if length > start:
            losses = np.vstack(
                [
                    losses,
                    target.compute_fold_losses(path.predictors[start:length][..., inverse_order]),
                ]
            )
        cv_loss, cv_error = _summarise_folds(losses, sizes)
        best = int(np.argmin(cv_loss))
        should_stop = (
            length - 1 - best >= _EARLY_STOPPING_FRACTION * n_penalties
            and cv_loss[-1] > cv_loss[best] + cv_error[best] / 2
        )
        if length < stop or should_stop:
            break
    held_out = path.predictors[:length, inner_folds, inverse_order] * target.scale + target.centre
    intercepts = path.intercepts * (target.family != COX) * target.scale + target.centre
    return PenalisedPath(
        penalties[:length] * target.scale,
        cv_loss,
        cv_error,
        int(np.argmax(cv_loss <= cv_loss[best] + cv_error[best])),
        held_out,
        path._replace(intercepts=intercepts),
        training.scaling.mean,
        training.scaling.inverse_sd * target.scale,
    )


def _build_problem(
    genes: np.ndarray,
    target: _Target,
    inner_folds: np.ndarray,
    l1_ratio: float,
    tolerance: float,
) -> Problem:
    y = target.y[target.order]
    train_masks = inner_folds[target.order] != np.arange(inner_folds.max() + 2)[:, np.newaxis]
    sample_weights = train_masks / train_masks.sum(axis=1, keepdims=True)
    sds = np.sqrt(np.sum(sample_weights * (y - (sample_weights @ y)[:, np.newaxis]) ** 2, axis=1))
    dtype = np.float32 if tolerance >= _SINGLE_PRECISION_LIMIT else np.float64
    return Problem(
        pad_to_lanes((genes[target.order] if target.family == COX else genes).T, dtype),
        pad_to_lanes(y),
        pad_to_lanes(sample_weights),
        1 / np.maximum(sds, 1e-6)
        if target.family == LEAST_SQUARES
        else np.ones(len(sample_weights)),
        len(y),
        target.family,
        float(l1_ratio),
        float(tolerance),
        target.is_last_tied,
    )


def _summarise_folds(losses: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    fold_means, mean = losses / sizes, losses.sum(axis=1) / sizes.sum()
    variance = np.square(fold_means - mean[:, np.newaxis]) @ sizes / sizes.sum()
    return mean, np.sqrt(variance / (len(sizes) - 1))


@kernel
def _fit_path_segment(
    problem: Problem,
    fits: Fits,
    quadratic: QuadraticModel,
    screening: ScreeningState,
    penalties: np.ndarray,
    start: int,
    stop: int,
    deviances: np.ndarray,
    path: _Path,
) -> int:
    """Fit penalties ``start:stop`` until the deviance saturates. Return the path's length."""
    for index in range(start, stop):
        if index >= 5:
            explained = 1 - deviances[index - 1] / deviances[0]
            before = 1 - deviances[index - 2] / deviances[0]
            min_gain = 1e-5 * explained if problem.family == LEAST_SQUARES else 1e-5
            if explained > 0.999 or explained - before < min_gain:
                return index
        # The first step starts from zero coefficients, so it is not extrapolated.
        momentum = penalties[index] / penalties[index - 1] if index > 1 else 0.0
        _solve_next_penalty(problem, fits, quadratic, screening, penalties[index], momentum)
        _record_solution(fits, path, index)
        deviances[index] = _compute_deviance(problem, fits.predictors[-1])
    return stop


@step
def _solve_next_penalty(
    problem: Problem,
    fits: Fits,
    quadratic: QuadraticModel,
    screening: ScreeningState,
    penalty: float,
    momentum: float,
) -> None:
    """Solve every fit at ``penalty``, from a warm start extrapolated by ``momentum``."""
    n_fits = fits.n_slots.size
    for fit in range(n_fits):
        for slot in range(fits.n_slots[fit]):
            current = fits.coefficients[fit, slot]
            guess = current + momentum * (current - fits.previous[fit, slot])
            fits.coefficients[fit, slot] = guess if guess * current > 0 else 0
            fits.previous[fit, slot] = current
    unsolved, is_first_pass = (1 << n_fits) - 1, True
    while unsolved:
        solve_fits(problem, fits, quadratic, unsolved, penalty)
        if is_first_pass:
            shrink_working_set(fits, screening)
        unsolved, is_first_pass = expand_working_set(problem, fits, screening, penalty), False


@step
def _record_solution(fits: Fits, path: _Path, index: int) -> None:
    full = fits.n_slots.size - 1
    path.n_genes[index], path.intercepts[index] = fits.n_slots[full], fits.intercepts[full]
    for slot in range(fits.n_slots[full]):
        path.genes[index, slot] = fits.genes[full, slot]
        path.coefficients[index, slot] = fits.coefficients[full, slot]
    for fit in range(full):
        for sample in range(path.predictors.shape[2]):
            path.predictors[index, fit, sample] = fits.predictors[fit, sample]


@step
def _compute_deviance(problem: Problem, predictors: np.ndarray) -> float:
    deviance, at_risk = 0.0, 0.0
    for sample in range(problem.n_samples - 1, -1, -1):
        predictor, y = np.float64(predictors[sample]), problem.y[sample]
        if problem.family == COX:  # ties matter too little to decide where a path ends
            at_risk += np.exp(predictor)
            deviance += y * (np.log(at_risk) - predictor)
        elif problem.family == LOGISTIC:
            deviance += np.logaddexp(0.0, predictor) - y * predictor
        else:
            deviance += (y - predictor) ** 2
    return deviance
