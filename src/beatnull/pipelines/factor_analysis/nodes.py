"""Nodes of the factor_analysis pipeline."""

import pandas as pd

from beatnull.config import FactorAnalysis, Modeling
from beatnull.data.task import Task
from beatnull.evaluation.runner import Runner
from beatnull.execution.workers import Workers
from beatnull.factor_analysis.importance import compute_factor_importance
from beatnull.factor_analysis.null_studies import FACTORS, build_studies
from beatnull.factor_analysis.subsampling import compute_learning_curves
from beatnull.factor_analysis.trees import fit_regression_tree
from beatnull.inference.comparison import iter_comparisons
from beatnull.inference.verdicts import select_significant_tasks


def grow_factor_tree(p_values: pd.DataFrame) -> pd.DataFrame:
    """Partition all p-values, the controls' too, by drug, panel, model and labeling."""
    if p_values.empty:
        return pd.DataFrame({"node": []})
    return fit_regression_tree(p_values[FACTORS], p_values["p_value"].to_numpy())


def rank_factors(
    scores: pd.DataFrame, null_scores: pd.DataFrame, factor_analysis: FactorAnalysis, seed: int
) -> pd.DataFrame:
    """Measure each factor's importance, and test it against null studies."""
    comparisons = list(iter_comparisons(scores, null_scores))
    studies = (
        build_studies(
            comparisons, n_null_studies=factor_analysis.null_studies, seed=seed, as_effects=flag
        )
        for flag in (False, True)
    )
    return compute_factor_importance(*studies, seed=seed)


def subsample_panels(
    tasks: list[Task],
    verdicts: pd.DataFrame,
    modeling: Modeling,
    factor_analysis: FactorAnalysis,
    seed: int,
    workers: Workers,
) -> pd.DataFrame:
    """Measure the error on ever fewer samples."""
    tasks, runner = (
        select_significant_tasks(tasks, verdicts),
        Runner.from_settings(modeling, seed, workers),
    )
    return compute_learning_curves(tasks, runner, n_subsamples=factor_analysis.subsamples)
