"""Coordinate descent for the penalised fits of one cross-validation, on their working sets.

The updates of one fit depend on each other, so those of different fits are interleaved, which
gives instruction-level parallelism.
"""

from typing import NamedTuple

import numpy as np

from beatnull.estimators.kernels.compiled import count_trailing_zeros, draw_below, step
from beatnull.estimators.kernels.simd import LANES, allocate_aligned, fill, load, reduce_sum, store

_MAX_SWEEPS = 100_000
_SWEEPS_PER_WEIGHTING = 100  # divides _MAX_SWEEPS, so the last step is checked too
_MAX_HALVINGS = 30
_MIN_MARGIN = -100.0  # below this the log loss is linear, and its exponential could overflow
_MAX_LOG_RISK = 60.0  # which single precision can still hold
_LOSS_TOLERANCE = 1e-6  # of a loss
_MIN_VARIANCE = 1e-5
_GENE_BLOCK_SIZE = 8

LEAST_SQUARES, LOGISTIC, COX = range(3)


class Problem(NamedTuple):
    """What all fits of one cross-validation share. Sample axes are padded to whole vectors."""

    by_gene: np.ndarray  # standardised expression, by gene and sample
    y: np.ndarray  # standardised responses, or 0 and 1
    sample_weights: np.ndarray  # by fit and sample: 1/n for its training samples, otherwise 0
    ridge_scales: np.ndarray  # by fit
    n_samples: int
    family: int
    l1_ratio: float
    tolerance: float
    is_last_tied: np.ndarray  # for Cox, whose samples are sorted by time and whose y are events


class Fits(NamedTuple):
    """The state of every fit. Arrays are by fit, then by sample or by slot of the working set."""

    n_slots: np.ndarray
    genes: np.ndarray
    means: np.ndarray  # of the gene, in the fit's own samples
    sds: np.ndarray  # its standard deviation there
    coefficients: np.ndarray
    previous: np.ndarray  # the coefficients one penalty earlier
    intercepts: np.ndarray
    predictors: np.ndarray  # the linear predictor of all samples, held-out ones too
    residuals: np.ndarray  # times the sample's share


class QuadraticModel(NamedTuple):
    """Each fit's weighted least-squares approximation, and its convergence state."""

    weights: np.ndarray  # by fit and sample
    terms: np.ndarray  # by fit, slot and the columns below
    order: np.ndarray  # by fit: the slots, shuffled
    largest_change: np.ndarray  # by fit, in its latest sweep
    is_converged: np.ndarray  # by fit: nothing has moved since it was last weighted
    start_intercepts: np.ndarray  # by fit, from when it was last weighted
    start_losses: np.ndarray
    stream: np.ndarray


_N_TERMS = 5
_MEAN, _CURVATURE, _STEP_SIZE, _THRESHOLD, _START = range(_N_TERMS)


def allocate_fits(problem: Problem) -> tuple[Fits, QuadraticModel]:
    """Allocate fits with empty working sets. Slots that stay unused take no memory."""
    n_fits, dtype = len(problem.sample_weights), problem.by_gene.dtype
    by_sample, by_slot = problem.sample_weights.shape, (n_fits, len(problem.by_gene))
    fits = Fits(
        n_slots=np.zeros(n_fits, np.int64),
        genes=np.empty(by_slot, np.int64),
        means=np.empty(by_slot, dtype),
        sds=np.empty(by_slot, dtype),
        coefficients=np.empty(by_slot, dtype),
        previous=np.empty(by_slot, dtype),
        intercepts=np.zeros(n_fits),
        predictors=allocate_aligned(by_sample, dtype),
        residuals=allocate_aligned(by_sample, dtype),
    )
    return fits, QuadraticModel(
        weights=allocate_aligned(by_sample, dtype),
        terms=np.empty((*by_slot, _N_TERMS), dtype),
        order=np.empty(by_slot, np.uint32),
        largest_change=np.zeros(n_fits, dtype),
        is_converged=np.zeros(n_fits, bool),
        start_intercepts=np.zeros(n_fits),
        start_losses=np.zeros(n_fits),
        stream=np.zeros(1, np.uint64),
    )


@step
def solve_fits(
    problem: Problem, fits: Fits, quadratic: QuadraticModel, unsolved: int, penalty: float
) -> None:
    """Minimise the penalised loss of each fit that has a bit in ``unsolved``."""
    n_fits, stale = fits.n_slots.size, 0
    for fit in range(n_fits):
        quadratic.start_losses[fit] = np.inf
    for n_sweeps in range(_MAX_SWEEPS + 1):
        if n_sweeps % _SWEEPS_PER_WEIGHTING == 0:
            stale |= unsolved
        for fit in range(n_fits):
            if (stale & unsolved) >> fit & 1:
                _accept_step(problem, fits, quadratic, fit, penalty)
                _update_quadratic_model(problem, fits, quadratic, fit, penalty)
            elif stale >> fit & 1:
                _update_predictors(problem, fits, fit)
        if not unsolved or n_sweeps == _MAX_SWEEPS:
            break
        _run_sweep(problem, fits, quadratic, unsolved)
        stale = 0
        for fit in range(n_fits):
            if not unsolved >> fit & 1:
                continue
            if quadratic.largest_change[fit] > problem.tolerance:
                quadratic.is_converged[fit] = False
                continue
            stale |= 1 << fit
            if quadratic.is_converged[fit] or problem.family == LEAST_SQUARES:
                unsolved ^= 1 << fit


@step
def _update_predictors(problem: Problem, fits: Fits, fit: int) -> None:
    by_gene, predictors, width = problem.by_gene, fits.predictors[fit], problem.y.size
    genes, coefficients, n_slots = fits.genes[fit], fits.coefficients[fit], fits.n_slots[fit]
    for offset in range(0, width, LANES):
        store(predictors, offset, fill(fits.intercepts[fit], by_gene))
    # A few genes at a time, so that their rows are still in cache for the next samples.
    for first in range(0, n_slots, _GENE_BLOCK_SIZE):
        for offset in range(0, width, LANES):
            terms = fill(0, by_gene)
            for slot in range(np.uint64(first), np.uint64(min(first + _GENE_BLOCK_SIZE, n_slots))):
                terms += load(by_gene, genes[slot] * width + offset) * coefficients[slot]
            store(predictors, offset, load(predictors, offset) + terms)


@step
def _compute_dot(problem: Problem, start: int, by_sample: np.ndarray) -> float:
    """Return the dot product of ``by_sample`` and the gene at flat offset ``start``."""
    even = odd = fill(0, by_sample)  # two accumulators shorten the dependency chain
    for offset in range(0, by_sample.size, LANES):
        even, odd = odd, even + load(problem.by_gene, start + offset) * load(by_sample, offset)
    return reduce_sum(even + odd)


@step
def _accept_step(
    problem: Problem, fits: Fits, quadratic: QuadraticModel, fit: int, penalty: float
) -> None:
    """Halve the last Newton step until the loss decreases, and update the sample weights.

    Newton's step can overshoot without end on a gene that only one outlier expresses.
    """
    for _ in range(_MAX_HALVINGS):
        _update_predictors(problem, fits, fit)
        if problem.family == COX:
            loss = _set_cox_weights(problem, fits, quadratic, fit)
        else:
            loss = _set_sample_weights(problem, fits, quadratic, fit)
        for slot in range(0 if problem.family == LEAST_SQUARES else fits.n_slots[fit]):
            size = fits.sds[fit, slot] * abs(fits.coefficients[fit, slot])
            loss += penalty * size * (problem.l1_ratio + (1 - problem.l1_ratio) * size / 2)
        if not loss > quadratic.start_losses[fit] + _LOSS_TOLERANCE:
            break
        fits.intercepts[fit] = (fits.intercepts[fit] + quadratic.start_intercepts[fit]) / 2
        for slot in range(fits.n_slots[fit]):
            start = quadratic.terms[fit, slot, _START]
            fits.coefficients[fit, slot] = (fits.coefficients[fit, slot] + start) / 2
    quadratic.start_intercepts[fit], quadratic.start_losses[fit] = fits.intercepts[fit], loss


@step
def _set_sample_weights(problem: Problem, fits: Fits, quadratic: QuadraticModel, fit: int) -> float:
    """Set the weights and residuals. Return the mean log loss, or 0 for least squares."""
    sample_weights, log_likelihood, likelihood, n_training = (
        problem.sample_weights[fit],
        0.0,
        1.0,
        0,
    )
    for sample in range(problem.n_samples):
        predictor = np.float64(fits.predictors[fit, sample])
        residual, variance = problem.y[sample] - predictor, 1.0
        n_training += sample_weights[sample] > 0
        if problem.family == LOGISTIC and sample_weights[sample] > 0:
            sign = 2 * problem.y[sample] - 1
            margin = max(sign * predictor, _MIN_MARGIN)
            probability = 1 / (1 + np.exp(-margin))  # the probability of the sample's own class
            residual, variance = (
                sign * (1 - probability),
                max(probability * (1 - probability), _MIN_VARIANCE),
            )
            log_likelihood += sign * predictor - margin
            likelihood *= probability
            if likelihood < 1e-100:  # a logarithm for every sample would be slow
                log_likelihood, likelihood = log_likelihood + np.log(likelihood), 1.0
        quadratic.weights[fit, sample] = sample_weights[sample] * variance
        fits.residuals[fit, sample] = sample_weights[sample] * residual
    return -(log_likelihood + np.log(likelihood)) / n_training


@step
def _set_cox_weights(problem: Problem, fits: Fits, quadratic: QuadraticModel, fit: int) -> float:
    """Set Cox's weights and residuals, and return the negative partial log-likelihood."""
    sample_weights, predictors, n_samples = (
        problem.sample_weights[fit],
        fits.predictors[fit],
        problem.n_samples,
    )
    risks, steps = quadratic.weights[fit], fits.residuals[fit]  # until they are overwritten below
    at_risk, n_events, loss = 0.0, 0.0, 0.0
    for sample in range(n_samples - 1, -1, -1):
        predictor = min(np.float64(predictors[sample]), _MAX_LOG_RISK)
        risks[sample] = sample_weights[sample] * np.exp(predictor)
        at_risk += risks[sample]
        n_events += sample_weights[sample] * problem.y[sample]
        loss -= sample_weights[sample] * problem.y[sample] * predictor
        steps[sample] = 0
        if n_events > 0 and (sample == 0 or problem.is_last_tied[sample - 1]):
            steps[sample] = n_events / at_risk  # of the hazard, at the first of the tied samples
            loss += n_events * np.log(at_risk)
            n_events = 0.0
    hazard = 0.0
    for sample in range(n_samples):
        hazard += steps[sample]
        expected = risks[sample] * hazard
        # The expected events bound the curvature from above, so a step does not overshoot.
        quadratic.weights[fit, sample] = max(expected, sample_weights[sample] * _MIN_VARIANCE)
        fits.residuals[fit, sample] = sample_weights[sample] * problem.y[sample] - expected
    return loss


@step
def _update_quadratic_model(
    problem: Problem, fits: Fits, quadratic: QuadraticModel, fit: int, penalty: float
) -> None:
    """Expand the loss around the current fit, and fit the intercept."""
    weights, residuals, width = quadratic.weights[fit], fits.residuals[fit], problem.y.size
    weight_sum, residual_sum = 0.0, 0.0
    for sample in range(problem.n_samples):
        weight_sum += weights[sample]
        residual_sum += residuals[sample]
    shift = residual_sum / weight_sum
    fits.intercepts[fit] += shift
    for sample in range(problem.n_samples):
        residuals[sample] -= shift * weights[sample]
    quadratic.is_converged[fit] = weight_sum * shift * shift <= problem.tolerance

    # Centring each gene under these weights keeps the intercept optimal through all its updates.
    ridge = penalty * (1 - problem.l1_ratio) * problem.ridge_scales[fit]
    for slot in range(fits.n_slots[fit]):
        start, sd = fits.genes[fit, slot] * width, fits.sds[fit, slot]
        mean, curvature = fits.means[fit, slot], sd * sd
        if problem.family != LEAST_SQUARES:
            mean, squares = _compute_dot(problem, start, weights) / weight_sum, fill(0, weights)
            for offset in range(0, width, LANES):
                centred = load(problem.by_gene, start + offset) - mean
                squares += load(weights, offset) * centred * centred
            curvature = reduce_sum(squares)
        terms = quadratic.terms[fit, slot]
        terms[_MEAN], terms[_CURVATURE] = mean, curvature
        terms[_STEP_SIZE] = 1 / (curvature + ridge * sd * sd)
        terms[_THRESHOLD] = penalty * problem.l1_ratio * sd
        terms[_START] = fits.coefficients[fit, slot]
        quadratic.order[fit, slot] = slot


@step
def _run_sweep(problem: Problem, fits: Fits, quadratic: QuadraticModel, unsolved: int) -> None:
    """Update every coefficient of these fits once."""
    max_slots = 0
    for fit in range(fits.n_slots.size):
        if unsolved >> fit & 1:
            quadratic.largest_change[fit] = 0
            max_slots = max(max_slots, fits.n_slots[fit])
            # A fixed order converges many times slower on correlated genes.
            order = quadratic.order[fit]
            for position in range(1, fits.n_slots[fit]):
                other = np.uint64(draw_below(quadratic.stream, position + 1))
                order[np.uint64(position)], order[other] = order[other], order[np.uint64(position)]
    for position in range(max_slots):
        pending = unsolved
        while pending:
            fit = np.uint64(count_trailing_zeros(pending))
            if position < fits.n_slots[fit]:
                _update_coefficient(
                    problem, fits, quadratic, fit, quadratic.order[fit, np.uint64(position)]
                )
            pending &= pending - 1


@step
def _update_coefficient(
    problem: Problem, fits: Fits, quadratic: QuadraticModel, fit: int, slot: int
) -> None:
    """Apply one soft-thresholded coordinate update."""
    by_gene, residuals, width = problem.by_gene, fits.residuals[fit], problem.y.size
    start, terms = fits.genes[fit, slot] * width, quadratic.terms[fit, slot]
    old, threshold, mean = fits.coefficients[fit, slot], terms[_THRESHOLD], terms[_MEAN]
    gradient = _compute_dot(problem, start, residuals) + terms[_CURVATURE] * old
    new = (gradient - max(-threshold, min(threshold, gradient))) * terms[_STEP_SIZE]
    change, weights = new - old, quadratic.weights[fit]
    for offset in range(0, width, LANES):
        direction = (load(by_gene, start + offset) - mean) * load(weights, offset)
        store(residuals, offset, load(residuals, offset) - direction * change)
    fits.coefficients[fit, slot] = new
    fits.intercepts[fit] -= change * mean
    gain = terms[_CURVATURE] * change * change  # glmnet's measure of a change
    quadratic.largest_change[fit] = max(quadratic.largest_change[fit], gain)
