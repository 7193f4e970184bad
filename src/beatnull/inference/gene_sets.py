"""Test gene sets: each against chance given the covariates, and each against all other genes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import scipy
from scipy.special import ndtri, softmax

from beatnull.data.dataset import EXPRESSION, Datasets, FeatureBlock
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.task import Task, concatenate_tables
from beatnull.estimators.ridge import Spectrum, residualize_columns
from beatnull.execution.workers import Workers
from beatnull.inference.hypothesis import Adjustment, Hypothesis, HypothesisType, build_hypotheses
from beatnull.inference.permutation import run_permutation_test
from beatnull.inference.significance import adjust_p_values
from beatnull.inference.whitening import Whitening
from beatnull.preprocessing.set_scores import build_membership, compute_set_scores

COLUMNS = (
    "gene_set gene_count effect effect_low effect_high p_value q_value p_competitive "
    "leading_genes class"
).split()
_N_PERMUTATIONS = 999
_MAX_LEADING_GENES = 8
# The models of signal that is spread over all genes.
_HERITABILITIES, _EXPONENTS = map(np.ravel, np.meshgrid(np.linspace(0.05, 0.95, 10), [1, 1.5, 2]))


@dataclass(frozen=True)
class GeneSets:
    """All measured ``genes``, their ``scores`` by set, and the gene columns of each set."""

    genes: FeatureMatrix
    scores: FeatureMatrix
    indices: np.ndarray
    starts: np.ndarray

    @classmethod
    def from_block(cls, block: FeatureBlock) -> GeneSets:
        """Score the gene sets of ``block`` on all of its measured genes."""
        values = block.all_genes.to_numpy()
        membership = build_membership(block.gene_sets, block.all_genes.columns)
        scores = FeatureMatrix.from_array(compute_set_scores(values, membership))
        return cls(FeatureMatrix.from_array(values), scores, membership.indices, membership.indptr)


def run_gene_set_tests(
    tasks: Sequence[Task], panels: Datasets, seed: int, workers: Workers
) -> pd.DataFrame:
    """Test each gene set, if any were given, for each outcome.

    ``effect`` is the partial correlation of the set's score with the outcome, given the covariates;
    with several classes, with the one in ``class``. ``q_value`` controls the false discovery rate
    over an outcome's sets. ``p_competitive`` tests the set beyond a mixed model of all genes.
    """
    blocks = {name: dataset.blocks[EXPRESSION] for name, dataset in panels.items()}
    sets = {name: GeneSets.from_block(block) for name, block in blocks.items() if block.gene_sets}
    tasks, tables = [task for task in tasks if task.panel in sets], []
    work = [(task, sets[task.panel], seed) for task in tasks]
    results = workers.map_cached("Testing gene sets", compute_set_statistics, work)
    for task, columns in zip(tasks, results, strict=True):
        if columns:
            block = blocks[task.panel]
            names = block.all_genes.columns.to_numpy()
            table = pd.DataFrame(task.create_row(gene_set=list(block.gene_sets), **columns))
            table["leading_genes"] = ["; ".join(names[row]) for row in table["leading_genes"]]
            table = table.iloc[np.lexsort((-table["effect"].abs(), table["p_value"]))]
            tables.append(table[["panel", "drug", *COLUMNS]])
    return concatenate_tables(tables, COLUMNS)


def compute_set_statistics(task: Task, sets: GeneSets, seed: int) -> dict[str, list]:
    """Return `COLUMNS` by set, or nothing if the covariates leave too little of the outcome."""
    hypotheses = build_hypotheses(task)
    hypothesis = hypotheses.get(HypothesisType.COVARIATES, hypotheses[HypothesisType.CHANCE])
    if not hypothesis.has_sufficient_permutations():
        return {}
    rows, basis = hypothesis.tested_features.rows, hypothesis.adjustment.basis
    rng, classes = task.create_rng(seed, "gene_sets"), task.outcome.classes or [""]
    first = int(len(classes) == 2)  # the first of two classes mirrors the second
    residuals = _normalize_columns(hypothesis.residuals[:, first:])
    scores = _normalize_columns(residualize_columns(basis, sets.scores[rows].standardised))
    p_values = _compute_pooled_p_values(hypothesis, residuals, scores, rng)

    targets = np.abs(scores.T @ residuals).argmax(axis=1)
    effects, low, high = _estimate_correlations(scores, residuals[:, targets], hypothesis)
    spectrum = Spectrum(sets.genes[rows].standardised, basis)
    by_gene = _normalize_columns(spectrum.residuals).T @ residuals
    leading = []
    for members, target, effect in zip(
        np.split(sets.indices, sets.starts[1:-1]), targets, effects, strict=True
    ):
        support = np.sign(effect) * by_gene[members, target]
        order = np.argsort(-support, kind="stable")[:_MAX_LEADING_GENES]
        leading.append(members[order[support[order] > 0]].tolist())
    columns = {
        "gene_count": np.diff(sets.starts),
        "effect": effects.round(4),
        "effect_low": low.round(4),
        "effect_high": high.round(4),
        "p_value": p_values,
        "q_value": adjust_p_values(p_values),
        "p_competitive": _test_beyond_all_genes(hypothesis, residuals, spectrum, sets, rng),
        "class": np.array(classes)[targets + first],
    }
    return {name: values.tolist() for name, values in columns.items()} | {"leading_genes": leading}


def _test_beyond_all_genes(
    hypothesis: Hypothesis,
    residuals: np.ndarray,
    spectrum: Spectrum,
    sets: GeneSets,
    rng: np.random.Generator,
) -> np.ndarray:
    """Test each set's summed z-scores after whitening by a mixed model of all genes.

    Under that model every gene has a random effect, so a set that is only as predictive as
    its genes' correlations imply is null.
    """
    weights = softmax(
        spectrum.compute_log_likelihoods(residuals.T, _HERITABILITIES, _EXPONENTS).sum(axis=0)
    )
    shapes = spectrum.values[:, np.newaxis] ** _EXPONENTS
    signal = shapes / shapes.sum(axis=0) @ (weights * _HERITABILITIES) * spectrum.degrees_of_freedom
    whitening = Whitening(spectrum.vectors, signal / (weights @ (1 - _HERITABILITIES)))
    shape = spectrum.residuals.shape[1], len(sets.starts) - 1
    membership = scipy.sparse.csc_array(
        (np.ones(len(sets.indices)), sets.indices, sets.starts), shape
    )
    outcome, sums = map(whitening.transform, (residuals, spectrum.residuals @ membership))
    flipped = replace(hypothesis, adjustment=Adjustment(spectrum.basis))
    return _compute_pooled_p_values(flipped, outcome, _normalize_columns(sums), rng)


def _compute_pooled_p_values(
    hypothesis: Hypothesis, values: np.ndarray, columns: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return a p-value for the correlation of ``values`` with each of the unit ``columns``.

    Each statistic is divided by its own null mean, and is then compared with the null statistics
    of all columns, which resolves the small p-values that thousands of sets need.
    """
    basis = hypothesis.adjustment.basis

    def sum_squared_correlations(draws: np.ndarray) -> np.ndarray:
        flat = np.moveaxis(draws, 1, 0).reshape(draws.shape[1], -1)
        correlations = _normalize_columns(residualize_columns(basis, flat)).T @ columns
        return np.square(correlations).reshape(len(draws), draws.shape[2], -1).sum(axis=1)

    result = run_permutation_test(
        hypothesis,
        sum_squared_correlations,
        values,
        n_permutations=_N_PERMUTATIONS,
        random_state=rng,
        batch_size=111,
    )
    means = np.maximum(result.null.mean(axis=0), 1e-12)
    pooled = np.sort((result.null / means)[:, means > 1e-12], axis=None)
    exceedance_counts = len(pooled) - np.searchsorted(pooled, result.observed / means * (1 - 1e-9))
    return (exceedance_counts + 1) / (len(pooled) + 1)


def _estimate_correlations(
    left: np.ndarray, right: np.ndarray, hypothesis: Hypothesis
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the correlations of paired unit columns, with 95% intervals that respect groups."""
    correlations = np.clip(np.vecdot(left.T, right.T), -0.9999, 0.9999)
    influence = left * right - correlations * (left**2 + right**2) / 2
    if (groups := hypothesis.sample_design.groups) is not None:
        influence = pd.DataFrame(influence).groupby(groups).sum().to_numpy()
    inflation = len(left) / max(len(left) - hypothesis.adjustment.basis.shape[1] - 2, 1)
    errors = np.sqrt(inflation * np.square(influence).sum(axis=0)) / (1 - correlations**2)
    centres, margins = np.arctanh(correlations), ndtri(0.975) * errors
    return correlations, np.tanh(centres - margins), np.tanh(centres + margins)


def _normalize_columns(matrix: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(norms > 1e-9, norms, np.inf)
