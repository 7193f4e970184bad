"""Gradient screening: select the working set of genes of each penalised fit.

A gene belongs in a fit when its gradient reaches the penalty. The fits of a cross-validation
take one vector lane each, so a single pass over a gene checks it for all of them. By the
Cauchy-Schwarz inequality, a gene far below the penalty cannot reach it until the residuals have
moved by a known distance, and it is not checked before then.
"""

from typing import NamedTuple

import numpy as np

from beatnull.estimators.kernels.compiled import count_trailing_zeros, kernel, step
from beatnull.estimators.kernels.descent import Fits, Problem
from beatnull.estimators.kernels.simd import (
    LANES,
    Lanes,
    allocate_aligned,
    compute_sqrt,
    fill,
    load,
    maximum,
    pack_mask,
    pad_to_lanes,
    reduce_max,
    store,
    where,
)

# Genes this close to the penalty are added early, which usually saves a solve at the next one.
_INCLUSION_THRESHOLD = 0.92
_MIN_VARIANCE = 1e-9


class ScreeningState(NamedTuple):
    """Gradient bounds of the genes outside the working sets.

    Two-dimensional arrays have one lane per fit.
    """

    means: np.ndarray  # by gene
    inverse_sds: np.ndarray  # by gene; 0 where the gene is constant
    duals: np.ndarray  # by sample: the residuals over the lasso penalty
    slacks: np.ndarray  # by gene: the dual distance after which it must be checked again
    members: np.ndarray  # by gene: a bit for each fit that works on it
    pending_genes: np.ndarray  # buffer for the indices of the genes to check


def create_screening_state(problem: Problem) -> ScreeningState:
    """Return an initial state, in which every gene has yet to be checked."""
    (n_genes, width), dtype = problem.by_gene.shape, problem.by_gene.dtype
    screening = ScreeningState(
        means=allocate_aligned((n_genes, LANES), dtype),
        inverse_sds=allocate_aligned((n_genes, LANES), dtype),
        duals=allocate_aligned((width, LANES), dtype),
        slacks=allocate_aligned((n_genes + LANES,), dtype),
        members=np.zeros(n_genes, np.int64),
        pending_genes=np.zeros(n_genes, np.uint32),
    )
    screening.slacks[n_genes:] = np.inf
    _compute_gene_moments(problem, pad_to_lanes(problem.sample_weights.T, dtype), screening)
    return screening


@kernel
def _compute_gene_moments(
    problem: Problem, sample_weights: np.ndarray, screening: ScreeningState
) -> None:
    """Compute each gene's mean and SD in each fit's training samples, as glmnet does."""
    by_gene = problem.by_gene
    for gene in range(len(by_gene)):
        mean, variance = _compute_products(problem, gene, sample_weights), fill(0, by_gene)
        for sample in range(problem.n_samples):
            centred = by_gene[gene, np.uint64(sample)] - mean
            variance += centred * centred * load(sample_weights, sample * LANES)
        inverse = where(variance > _MIN_VARIANCE, 1 / compute_sqrt(variance), 0)
        store(screening.means, gene * LANES, mean)
        store(screening.inverse_sds, gene * LANES, inverse)


@step
def _compute_products(problem: Problem, gene: int, by_sample: np.ndarray) -> Lanes:
    values = problem.by_gene[gene]
    a = b = c = d = fill(0, values)  # four accumulators shorten the dependency chain
    for first in range(0, problem.n_samples, 4):
        a += load(by_sample, first * LANES) * values[np.uint64(first)]
        b += load(by_sample, (first + 1) * LANES) * values[np.uint64(first + 1)]
        c += load(by_sample, (first + 2) * LANES) * values[np.uint64(first + 2)]
        d += load(by_sample, (first + 3) * LANES) * values[np.uint64(first + 3)]
    return (a + b) + (c + d)


@step
def _update_duals(problem: Problem, fits: Fits, screening: ScreeningState, penalty: float) -> float:
    """Update the duals, and return an upper bound on the change of any gene's gradient."""
    max_distance, scale = 0.0, 1 / (penalty * problem.l1_ratio)
    for fit in range(len(problem.sample_weights)):
        distance = 0.0
        for sample in range(problem.n_samples):
            dual = fits.residuals[fit, sample] * scale
            distance += (dual - screening.duals[sample, fit]) ** 2
            screening.duals[sample, fit] = dual
        max_distance = max(max_distance, distance)
    return np.sqrt(max_distance * problem.n_samples)


@step
def expand_working_set(
    problem: Problem, fits: Fits, screening: ScreeningState, penalty: float
) -> int:
    """Extend the working sets. Return a bit mask of the fits that violated the KKT conditions."""
    moved, n_pending = _update_duals(problem, fits, screening, penalty), 0
    for offset in range(0, screening.pending_genes.size, LANES):
        slacks = load(screening.slacks, offset) - moved
        store(screening.slacks, offset, slacks)
        expired = pack_mask(slacks < 0)
        while expired:
            screening.pending_genes[n_pending] = offset + count_trailing_zeros(expired)
            n_pending += 1
            expired &= expired - 1

    unsolved, violation = 0, 1 + np.sqrt(problem.tolerance)
    for position in range(n_pending):
        gene = np.int64(screening.pending_genes[position])
        gradients = _compute_products(problem, gene, screening.duals)
        kkt_ratios = maximum(gradients, 0 - gradients) * load(screening.inverse_sds, gene * LANES)
        screening.slacks[gene] = 1 - reduce_max(kkt_ratios)
        added_fits = pack_mask(kkt_ratios > _INCLUSION_THRESHOLD) & ~screening.members[gene]
        unsolved |= added_fits & pack_mask(kkt_ratios > violation)
        screening.members[gene] |= added_fits
        while added_fits:
            fit = count_trailing_zeros(added_fits)
            slot = fits.n_slots[fit]
            fits.genes[fit, slot] = gene
            fits.means[fit, slot] = screening.means[gene, fit]
            fits.sds[fit, slot] = 1 / screening.inverse_sds[gene, fit]
            fits.coefficients[fit, slot] = fits.previous[fit, slot] = 0
            fits.n_slots[fit] += 1
            added_fits &= added_fits - 1
    return unsolved


@step
def shrink_working_set(fits: Fits, screening: ScreeningState) -> None:
    """Drop the genes with a zero coefficient from the working sets."""
    for fit in range(fits.n_slots.size):
        n_kept = 0
        for slot in range(fits.n_slots[fit]):
            if fits.coefficients[fit, slot] == 0:
                screening.members[fits.genes[fit, slot]] &= ~(1 << fit)
                continue
            fits.genes[fit, n_kept] = fits.genes[fit, slot]
            fits.means[fit, n_kept] = fits.means[fit, slot]
            fits.sds[fit, n_kept] = fits.sds[fit, slot]
            fits.coefficients[fit, n_kept] = fits.coefficients[fit, slot]
            fits.previous[fit, n_kept] = fits.previous[fit, slot]
            n_kept += 1
        fits.n_slots[fit] = n_kept
