"""What each feature block predicts alone, and what it adds to the covariates and other blocks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from beatnull.data.dataset import KEYS
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.task import SampleDesign, Task
from beatnull.estimators.ridge import Spectrum, compute_orthonormal_basis, residualize_columns
from beatnull.evaluation.fast_model import cross_validate_fast_model
from beatnull.evaluation.performance import Predictions, summarize_performance
from beatnull.execution.workers import Workers
from beatnull.inference.hypothesis import Adjustment, Hypothesis, HypothesisType, build_hypotheses
from beatnull.inference.permutation import run_permutation_test
from beatnull.inference.score_test import BayesFactorStatistic, PartialCorrelations
from beatnull.inference.screening import DEFAULT_PERMUTATIONS
from beatnull.inference.significance import ALPHA, adjust_p_values
from beatnull.inference.whitening import fit_whitening

COLUMNS = "block n performance p_value gain gain_low gain_high p_added q_added".split()
# The whitening is estimated, which makes the raw p-values about a tenth too small on average.
_SAFETY_FACTOR = 1.25
_EXCEEDANCES_TO_STOP = 20
_MAX_FIXED_FEATURES = 5


def compare_blocks(tasks: Sequence[Task], seed: int, workers: Workers) -> pd.DataFrame:
    """Measure each feature block alone, and what it adds to the covariates and all other blocks.

    A block is judged on the samples that have it. ``q_added`` controls the false discovery rate
    over all outcomes and blocks.
    """
    tasks = [task for task in tasks if len(task.features.blocks) > 1]
    # A single finding among all tests must be able to survive their adjustment.
    test_count = sum(len(task.features.blocks) for task in tasks)
    n_permutations = max(DEFAULT_PERMUTATIONS, math.ceil(_SAFETY_FACTOR * test_count / ALPHA))
    work = [(task, n_permutations, seed) for task in tasks]
    rows = chain(*workers.map_cached("Comparing blocks", _evaluate_blocks, work))
    table = pd.DataFrame(rows, columns=[*KEYS, *COLUMNS])
    return table.assign(q_added=adjust_p_values(table["p_added"].to_numpy(float)))


def compute_added_p_value(
    task: Task, block: str, rng: np.random.Generator, n_permutations: int = DEFAULT_PERMUTATIONS
) -> float:
    """Test ``block``, which every sample of ``task`` has, beyond the covariates and other blocks.

    The outcome and the block are whitened by a mixed model of the other blocks, whose few large
    effects are fixed. The signs of the whitened residuals are then flipped by group.
    """
    features, targets = task.features.standardised, task.outcome.targets
    others = [features[:, span] for name, span in task.features.blocks.items() if name != block]
    covariates = Adjustment.from_covariates(task.design.covariates).design
    design, rivals = np.column_stack([covariates, task.features.availability]), np.hstack(others)
    whitening = fit_whitening(others, task.design, targets)
    for _ in range(2):
        large = rivals[
            :, _select_large_effects(*map(whitening.transform, (design, targets, rivals)))
        ]
        if not large.size:
            break
        # Variances that had to account for large effects would over-whiten what remains.
        fixed = whitening.transform(np.hstack([large, design]))
        effects = np.linalg.lstsq(fixed, whitening.transform(targets))[0]
        whitening = fit_whitening(others, task.design, targets - large @ effects[: large.shape[1]])
    design, targets = map(whitening.transform, (np.hstack([design, large]), targets))
    tested = FeatureMatrix.from_array(whitening.transform(features[:, task.features.blocks[block]]))
    hypothesis = Hypothesis(task.outcome, tested, Adjustment(design), task.design)
    if not hypothesis.has_sufficient_permutations():
        return 1.0
    basis = hypothesis.adjustment.basis
    residuals = residualize_columns(basis, targets)
    values = task.outcome.transform_residuals(residuals, 0 * residuals, basis)
    p_value = _run_test(hypothesis, BayesFactorStatistic(hypothesis), values, rng, n_permutations)
    return min(_SAFETY_FACTOR * p_value, 1.0)


def _select_large_effects(design: np.ndarray, targets: np.ndarray, rivals: np.ndarray) -> list[int]:
    """Return the columns of ``rivals`` whose effect is too large for the mixed model to absorb."""
    selected: list[int] = []
    for _ in range(_MAX_FIXED_FEATURES):
        spectrum = Spectrum(
            design[:, :1], compute_orthonormal_basis(np.hstack([design, rivals[:, selected]]))
        )
        model = PartialCorrelations(spectrum, rivals)
        squares = np.square(model.correlate_rows(model.normalize_draws(targets[np.newaxis]))).max(
            axis=0
        )
        if squares.max() * spectrum.degrees_of_freedom < 2 * np.log(rivals.shape[1]) + 2:
            break
        selected.append(int(squares.argmax()))
    return selected


def _run_test(
    hypothesis: Hypothesis,
    statistic: BayesFactorStatistic,
    values: np.ndarray,
    rng: np.random.Generator,
    n_permutations: int,
) -> float:
    return run_permutation_test(
        hypothesis,
        statistic,
        values,
        n_permutations=n_permutations,
        random_state=rng,
        stop_after=_EXCEEDANCES_TO_STOP,
        tolerance=1e-4,
    ).p_value


def _evaluate_blocks(task: Task, n_permutations: int, seed: int) -> list[dict[str, object]]:
    rows, full_models = [], dict[bytes, Predictions]()  # blocks with the same samples share one
    for block, is_measured in zip(task.features.blocks, task.features.availability.T, strict=True):
        subset = task[np.flatnonzero(is_measured)]
        rows.append(row := task.create_row(block=block, n=len(subset)))
        if next(iter(subset.outcome.derive_labelings().values())).outcome is not None:
            if (key := is_measured.tobytes()) not in full_models:
                full_models[key] = predict_fast(subset)
            rng = task.create_rng(seed, f"block {block}")
            row |= _evaluate_block(subset, block, full_models[key], rng, n_permutations)
    return rows


def _evaluate_block(
    task: Task, block: str, full: Predictions, rng: np.random.Generator, n_permutations: int
) -> dict[str, float]:
    alone = replace(
        task,
        features=task.features.select_blocks([block]),
        design=SampleDesign.from_groups(len(task), task.design.groups),
    )
    chance = build_hypotheses(alone)[HypothesisType.CHANCE]
    statistic = BayesFactorStatistic(chance)
    others = task.features.select_blocks(name for name in task.features.blocks if name != block)
    name = "combined" if task.design.covariates.encoders else "predicted"
    models = {
        "predicted": cross_validate_fast_model(alone, statistic.unweighted_spectrum).models[
            "predicted"
        ],
        "baseline": predict_fast(replace(task, features=others)).models[name],
        "combined": full.models[name],
    }
    return summarize_performance(
        task.outcome, [full._replace(models=models)], task.design.groups
    ) | {
        "p_value": _run_test(chance, statistic, chance.tested_values, rng, n_permutations),
        "p_added": compute_added_p_value(task, block, rng, n_permutations),
    }


def predict_fast(task: Task) -> Predictions:
    """Return the out-of-fold predictions of the fast model of all blocks of ``task``."""
    basis = compute_orthonormal_basis(np.zeros((len(task), 0)))
    return cross_validate_fast_model(task, Spectrum(task.features.standardised, basis))
