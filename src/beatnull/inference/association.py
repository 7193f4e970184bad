"""The genes that are associated with an outcome, given its covariates and the number of genes."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from beatnull.data.dataset import KEYS, Datasets
from beatnull.data.task import Task, concatenate_tables
from beatnull.estimators.ridge import Spectrum
from beatnull.estimators.training import standardise_columns
from beatnull.execution.workers import Workers
from beatnull.inference.effects import EFFECT_TYPES, estimate_effects
from beatnull.inference.hypothesis import Hypothesis, HypothesisType, build_hypotheses
from beatnull.inference.permutation import run_permutation_test
from beatnull.inference.score_test import PartialCorrelations
from beatnull.inference.significance import ALPHA, compute_p_values

_BACKGROUND_HERITABILITY = 0.3
_EFFECT_COLUMNS = "effect", "effect_low", "effect_high"
_COLUMNS = (
    "gene direction share share_shuffled effect effect_low effect_high effect_type p_value "
    "stands_out correlation class partial_correlation"
).split()
_RANKED_COLUMNS = *"column target correlation partial_correlation p_value".split(), *_EFFECT_COLUMNS


def list_genes(
    tasks: Sequence[Task],
    datasets: Datasets,
    effects: pd.DataFrame,
    null_effects: pd.DataFrame,
    workers: Workers,
    *,
    seed: int,
) -> pd.DataFrame:
    """List all genes for each outcome, the strongest first.

    ``direction`` and ``correlation`` are unadjusted, as a plot shows them. ``effect`` is
    the difference, odds ratio or hazard ratio per standard deviation, beside the covariates.
    ``partial_correlation`` is that of a mixed model, which also discounts a gene that only follows
    a pattern of many, such as a lineage. It ranks the genes, and ``p_value`` compares it with the
    largest of any gene in each permutation (Westfall and Young 1993). ``share`` is the share of all
    folds in which the penalised model selected the gene.
    """
    names = {name: dataset.feature_names for name, dataset in datasets.items()}
    work = [(task, seed) for task in tasks]
    shares = {"share": _compute_shares(effects), "share_shuffled": _compute_shares(null_effects)}
    results, tables = workers.map_cached("Listing genes", _rank_genes, work), []
    for task, columns in zip(tasks, results, strict=True):
        table = pd.DataFrame(task.create_row(**columns))
        table["gene"] = names[task.panel][table["column"]]
        table["class"] = np.array(task.outcome.classes or [""], object)[table["target"]]
        table["direction"] = np.where(table["correlation"] > 0, "higher", "lower")
        table["effect_type"] = EFFECT_TYPES[task.outcome.type_name]
        table["stands_out"] = table["p_value"] <= ALPHA
        for name, by_task in shares.items():
            table[name] = (
                table["column"].map(by_task[task.key]).fillna(0) if task.key in by_task else np.nan
            )
        tables.append(table[[*KEYS, *_COLUMNS]])
    return concatenate_tables(tables, _COLUMNS)


def _compute_shares(effects: pd.DataFrame) -> dict[tuple[str, str], pd.Series]:
    return {
        key: (rows.groupby("column")["share"].sum() / rows["number"].max()).round(6)
        for key, rows in effects.groupby(KEYS)
    }


def _rank_genes(task: Task, seed: int) -> dict[str, list]:
    hypotheses = build_hypotheses(task)
    hypothesis = hypotheses.get(HypothesisType.COVARIATES, hypotheses[HypothesisType.CHANCE])
    if task.design.covariates.encoders and not hypothesis.has_sufficient_permutations():
        return {name: [] for name in _RANKED_COLUMNS}
    genes, basis = task.features.standardised, hypothesis.adjustment.basis
    first = int(len(task.outcome.classes) == 2)  # the first of two classes mirrors the second
    rng = task.create_rng(seed + 2, HypothesisType.COVARIATES)
    correlations, maxima = _correlate_genes(hypothesis, genes, hypothesis.residuals[:, first:], rng)
    order = np.argsort(-np.abs(correlations), axis=1, kind="stable")
    targets, columns = np.arange(len(order)).repeat(order.shape[1]), order.ravel()
    listed, groups = correlations[targets, columns], task.design.groups
    effects = np.hstack(
        [
            estimate_effects(task.outcome, first + target, genes, basis, groups)[:, row]
            for target, row in enumerate(order)
        ]
    )
    p_values = compute_p_values(1e-5 - np.abs(listed)[:, np.newaxis], -maxima[:, np.newaxis])
    plotted = standardise_columns(task.outcome.targets).T @ standardise_columns(genes)
    return {
        "column": columns.tolist(),
        "target": (targets + first).tolist(),
        "correlation": (plotted[first + targets, columns] / (len(task) - 1)).round(4).tolist(),
        "partial_correlation": listed.round(4).tolist(),
        **dict(zip(_EFFECT_COLUMNS, effects.round(5).tolist(), strict=True)),
        "p_value": p_values[:, 0].tolist(),
    }


def _correlate_genes(
    hypothesis: Hypothesis, genes: np.ndarray, residuals: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the partial correlations by target and gene, and the largest of each permutation."""
    spectrum = Spectrum(genes, hypothesis.adjustment.basis)
    model = PartialCorrelations(spectrum, spectrum.residuals, _BACKGROUND_HERITABILITY)
    maxima = run_permutation_test(
        hypothesis,
        lambda values: model.find_maximum(model.normalize_draws(values), len(values)),
        residuals,
        n_permutations=999,
        random_state=rng,
        batch_size=111,
    ).null
    return model.correlate_rows(model.normalize_draws(residuals[np.newaxis])).astype(float), maxima
