"""An exact test of any model that needs no refitting on permutations.

Each fold is predicted from the folds before it, and its outcomes are permuted under the fixed
predictions. Under the null hypothesis, the folds' p-values are independent.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from beatnull.data.task import Task
from beatnull.estimators.ridge import residualize_columns
from beatnull.evaluation.runner import Runner, RunResult
from beatnull.evaluation.runs import Scheme
from beatnull.execution.progress import Progress
from beatnull.inference.hypothesis import Hypothesis, HypothesisType, build_hypotheses
from beatnull.inference.permutation import run_permutation_test
from beatnull.inference.significance import count_exceedances

SEQUENTIAL = "blocks"
"""The value of the column ``test`` for this test."""
N_PERMUTATIONS = 999


def run_sequential_tests(
    tasks: Sequence[Task], runner: Runner, types: Sequence[HypothesisType]
) -> list[pd.DataFrame]:
    """Return, per task and hypothesis, each pair's Stouffer z. ``shuffle`` 0 is the observed one.

    The rows of the permutations are kept only against chance, where they serve as null studies.
    """
    runs, tables = [runner.create_run(task, Scheme.SEQUENTIAL) for task in tasks], []
    with Progress("Predicting block by block", len(runs)) as progress:
        for task, results in zip(tasks, runner.execute_runs(runs, progress), strict=True):
            for name, hypothesis in build_hypotheses(task).items():
                if name in types and results[0].folds and hypothesis.has_sufficient_permutations():
                    rng = task.create_rng(runner.config.seed + 1, name)
                    z = _compute_stouffer_z(hypothesis, results, rng)
                    z = z if name == HypothesisType.CHANCE else z[:1]
                    row = task.create_row(null=name.value, test=SEQUENTIAL, shuffle=range(len(z)))
                    row |= zip((result.spec.column for result in results), z.T, strict=True)
                    tables.append(pd.DataFrame(row))
    return tables


def _compute_stouffer_z(
    hypothesis: Hypothesis, results: list[RunResult], rng: np.random.Generator
) -> np.ndarray:
    """Return z by draw and pair, with the observed outcome in the first row."""
    labelings, adjustment = results[0].task.labelings, hypothesis.adjustment
    parts = [replace(hypothesis, outcome=outcome).residuals for outcome in labelings.values()]
    column_labelings = np.repeat(list(labelings), [part.shape[1] for part in parts])
    residuals = np.hstack(parts)
    if adjustment.strata is None:  # fitting the covariates has shrunk them
        leverages = np.square(adjustment.basis).sum(axis=1, keepdims=True)
        residuals /= np.sqrt(np.maximum(1 - leverages, 0.05))
    z_scores = []
    for folds in zip(*(result.folds for result in results), strict=True):
        test = np.array(folds[0]["samples"])
        in_fold = hypothesis[test]
        weights = np.zeros((len(test), residuals.shape[1], len(results)))
        for index, (result, fold) in enumerate(zip(results, folds, strict=True)):
            predicted = labelings[result.spec.labeling].encode_predictions(
                np.array(fold["predicted"])
            )
            columns = column_labelings == result.spec.labeling
            weights[:, columns, index] = residualize_columns(in_fold.adjustment.basis, predicted)
        result_of_fold = run_permutation_test(
            in_fold,
            lambda values, weights=weights: np.tensordot(values, weights).round(9),  # type: ignore[misc]
            residuals[test],
            n_permutations=N_PERMUTATIONS,
            random_state=rng,
            batch_size=N_PERMUTATIONS,
        )
        products = np.vstack([result_of_fold.observed, result_of_fold.null])
        # Ties share their mid-rank, so a constant prediction is no evidence.
        balance = count_exceedances(-products, -products) - count_exceedances(products, products)
        z_scores.append(-ndtri((1 + balance / len(products)) / 2))
    return (np.sum(z_scores, axis=0) / np.sqrt(len(z_scores))).round(4)
