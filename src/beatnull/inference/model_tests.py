"""What the fitted models add to the closed-form test, and how many refits that deserves.

An outcome's p-value is the minimum of its tests' p-values, each divided by a weight that is fixed
beforehand. That is valid, and stays so if a test is never run.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from beatnull.config import NullModel
from beatnull.data.dataset import CONTROL_PANEL, KEYS, TISSUE
from beatnull.data.task import Task, concatenate_tables
from beatnull.evaluation.runner import EFFECT_COLUMNS, Runner
from beatnull.inference.hypothesis import HypothesisType, build_testable_hypotheses
from beatnull.inference.refitting import CLOSED_FORM, RefitTest, run_refit_tests
from beatnull.inference.screening import FLOOR_COLUMNS
from beatnull.inference.sequential_test import SEQUENTIAL, run_sequential_tests
from beatnull.inference.significance import (
    ALPHA,
    adjust_p_values,
    convert_to_losses,
    count_joint_exceedances,
)

CLOSED_FORM_WEIGHT = 0.95
_REFIT_WEIGHT = 0.04  # on a small dataset; the sequential test has the rest
_MIN_GROUPS_FOR_SEQUENTIAL = 20
_MIN_GROUPS_WITHOUT_REFITS = 100
_DEFAULT_REFITS = 199
_MAX_REFITS = 999
_CHANCE, _COVARIATES = _TYPES = HypothesisType.CHANCE, HypothesisType.COVARIATES


def is_always_refitted(task: Task, settings: NullModel) -> bool:
    """Return whether the p-values of ``task`` come from refitting on every permutation."""
    return settings.permutations is not None or task.design.n_groups < _MIN_GROUPS_FOR_SEQUENTIAL


def plan_refit_tests(
    tasks: Sequence[Task], tests: pd.DataFrame, settings: NullModel
) -> Iterator[RefitTest]:
    """Yield the refit tests that were requested, and those that could change a verdict."""
    thresholds = {name: _find_open_thresholds(tests, name) for name in _TYPES}
    for task in tasks:
        for name, hypothesis in build_testable_hypotheses(task).items():
            # Models can be refitted only on permutations, and not on flipped signs.
            if hypothesis.adjustment.strata is None or not (
                name == _CHANCE or settings.within_tissue
            ):
                continue
            if is_always_refitted(task, settings):
                count = settings.permutations or _DEFAULT_REFITS
                yield RefitTest(task, name, count, settings.stop_after, has_closed_form=True)
            elif task.design.n_groups < _MIN_GROUPS_WITHOUT_REFITS and task.key in thresholds[name]:
                count = math.ceil(1 / (_REFIT_WEIGHT * thresholds[name][task.key]) - 1 - 1e-9)
                if count <= _MAX_REFITS:
                    yield RefitTest(task, name, count, stop_after=1, has_closed_form=False)


def run_model_tests(
    tasks: Sequence[Task],
    runner: Runner,
    scores: pd.DataFrame,
    tests: pd.DataFrame,
    settings: NullModel,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Test the models against permutations.

    Returns
    -------
    null_scores : DataFrame
        A row per panel, drug, ``null``, ``test`` and ``shuffle``, of which 0 is observed. Each pair
        has a column ``model/labeling/metric``: its score, or in the sequential test its z.
    null_gene_effects : DataFrame
        The genes that the penalised model selected in each refitted permutation.
    """
    tasks = [task for task in tasks if runner.get_specs(task)]
    tables = run_sequential_tests(
        [task for task in tasks if not is_always_refitted(task, settings)], runner, _TYPES
    )
    sign_flipped = [
        task
        for task in tasks
        if is_always_refitted(task, settings)
        and any(test.adjustment.strata is None for test in build_testable_hypotheses(task).values())
    ]
    tables += run_sequential_tests(sign_flipped, runner, [_COVARIATES])
    refits = list(plan_refit_tests(tasks, tests, settings))
    run_refit_tests(refits, runner, scores)
    return (
        concatenate_tables(
            [*tables, *(test.to_table() for test in refits)], ["null", "test", "shuffle"]
        ),
        pd.DataFrame([row for test in refits for row in test.effects], columns=EFFECT_COLUMNS),
    )


def apply_closed_form_weight(tests: pd.DataFrame) -> pd.DataFrame:
    """Return the p-values that stand if the models add nothing."""
    return tests.assign(
        **{name: np.minimum(tests[name] / CLOSED_FORM_WEIGHT, 1) for name in _TYPES}
    )


def combine_tests(
    tests: pd.DataFrame, null_scores: pd.DataFrame, tasks: Sequence[Task]
) -> pd.DataFrame:
    """Return the closed-form tests with the models' evidence in their p-values."""
    table = apply_closed_form_weight(tests).set_index(KEYS)
    is_small = {task.key: task.design.n_groups < _MIN_GROUPS_WITHOUT_REFITS for task in tasks}
    is_tiny = {task.key for task in tasks if task.design.n_groups < _MIN_GROUPS_FOR_SEQUENTIAL}
    for (panel, drug, name, test), rows in null_scores.groupby([*KEYS, "null", "test"], sort=False):
        key, values = (panel, drug), rows.iloc[:, len(KEYS) + 3 :].dropna(axis="columns")
        if test == SEQUENTIAL:  # with Bonferroni's correction over the pairs
            weight = 1 - CLOSED_FORM_WEIGHT - _REFIT_WEIGHT * is_small[key]
            p_value = ndtr(-values.iloc[0].max()) * values.shape[1] / weight
            table.loc[key, name] = min(table.loc[key, name], p_value)
            continue
        columns = sorted(values, key=lambda column: column == CLOSED_FORM)
        losses = convert_to_losses(values[columns].to_numpy(), columns)
        count = count_joint_exceedances(losses, has_closed_form=CLOSED_FORM in columns)
        p_value = (count + 1) / len(losses)
        if CLOSED_FORM not in columns:
            table.loc[key, name] = min(table.loc[key, name], p_value / _REFIT_WEIGHT)
            continue
        # Below the refits' floor, the closed form has the resolution. That is valid: a p-value
        # under the floor can only come from it, and one above the floor is unchanged.
        if count == 0 and key in is_tiny and table.loc[key, name] < p_value:
            continue
        table.loc[key, [name, *FLOOR_COLUMNS[name]]] = p_value, count == 0, False
        if name == _CHANCE:
            table.loc[key, "n_permutations"] = len(losses) - 1
    within_tissue = table[HypothesisType.TISSUE]
    is_same = (table["adjusted_for"] == TISSUE) & within_tissue.notna()
    table[HypothesisType.TISSUE] = within_tissue.mask(is_same, table[_COVARIATES])
    return table.reset_index()


def _find_open_thresholds(
    tests: pd.DataFrame, name: HypothesisType
) -> dict[tuple[str, str], float]:
    """Return, for each outcome that the closed form does not reject, the p-value that would."""
    p_values = (
        (tests[name] / CLOSED_FORM_WEIGHT).clip(upper=1).mask(tests["panel"] == CONTROL_PANEL)
    )
    is_rejected = adjust_p_values(p_values.to_numpy()) <= ALPHA
    keys = tests.loc[~is_rejected & p_values.notna(), KEYS].itertuples(index=False, name=None)
    return dict.fromkeys(keys, ALPHA * (is_rejected.sum() + 1) / max(p_values.count(), 1))
