"""Test every outcome in closed form: all of a screen, and the first step of a study."""

import math
from collections.abc import Callable, Sequence
from itertools import batched, groupby

import numpy as np
import pandas as pd

from beatnull.data.dataset import CONTROL_PANEL, KEYS, TISSUE
from beatnull.data.task import Task
from beatnull.evaluation.fast_model import FAST_MODEL_COLUMNS, score_fast_model
from beatnull.execution.progress import Progress
from beatnull.execution.workers import Workers, WorkUnit
from beatnull.inference.hypothesis import (
    Hypothesis,
    HypothesisType,
    build_hypotheses,
    get_complete_mask,
)
from beatnull.inference.permutation import (
    PermutationCache,
    PermutationResult,
    Statistic,
    run_permutation_test,
)
from beatnull.inference.score_test import BayesFactorStatistic
from beatnull.inference.significance import ALPHA, adjust_p_values

DEFAULT_PERMUTATIONS = 999
FLAG_COLUMNS = ["is_floor", "is_added_floor", "has_ties", "has_added_ties", "is_confounded"]
_TEST_COLUMNS = [
    *KEYS,
    "metric",
    "adjusted_for",
    *HypothesisType,
    "n_permutations",
    "n_added",
    "added_test",
    *FLAG_COLUMNS,
]
FLOOR_COLUMNS = {
    HypothesisType.CHANCE: ["is_floor", "has_ties"],
    HypothesisType.COVARIATES: ["is_added_floor", "has_added_ties"],
}
_EXCEEDANCES_TO_STOP = 50
_SINGLE_PRECISION_TOLERANCE = 1e-4
_MAX_CACHED_STATISTICS = 4
_VALUES_PER_UNIT = 8e6  # feature values, summed over outcomes: half a second of work
_MIN_OUTCOMES_PER_UNIT = 10  # they share the cost of a large dataset's spectrum
_MIN_VALUES_FOR_PROCESSES = 6 * _VALUES_PER_UNIT


class SharedTester:
    """Tests outcomes that have the same samples, and so share spectra and permutations."""

    def __init__(self, n_permutations: int, seed: int) -> None:
        self._n_permutations, self._permutations = n_permutations, PermutationCache(seed)
        self._statistics: dict[bytes, BayesFactorStatistic] = {}

    def test_task(self, task: Task, with_ridge: bool) -> dict[str, object]:
        """Return the row of ``task``: its p-values and flags, and optionally its performance."""
        hypotheses, names = build_hypotheses(task), task.design.covariates.names
        results: dict[HypothesisType, tuple[float, int, bool, bool]] = {}
        for name, hypothesis in hypotheses.items():
            if names == [TISSUE] and HypothesisType.TISSUE in results:
                results[name] = results[HypothesisType.TISSUE]
            elif name == HypothesisType.CHANCE or hypothesis.has_sufficient_permutations():
                result = self.test_hypothesis(hypothesis)
                results[name] = (
                    result.p_value,
                    len(result.null),
                    result.is_floor,
                    result.tie_count > 0,
                )
            else:
                results[name] = 1.0, 0, False, False
        added = results.get(HypothesisType.COVARIATES, (np.nan, None, False, False))
        is_complete = get_complete_mask(task.design.covariates)
        performance = {}
        if with_ridge:
            statistic = self._get_statistic(hypotheses[HypothesisType.CHANCE])
            performance = score_fast_model(task, statistic.unweighted_spectrum)
        return task.create_row(
            metric=task.outcome.metric,
            adjusted_for=", ".join(names),
            **{name.value: result[0] for name, result in results.items()},
            n_permutations=results[HypothesisType.CHANCE][1],
            is_floor=results[HypothesisType.CHANCE][2],
            has_ties=results[HypothesisType.CHANCE][3],
            is_added_floor=added[2],
            has_added_ties=added[3],
            n_added=int(is_complete.sum()) if names else None,
            added_test=_name_added_test(hypotheses),
            is_confounded=added[1] == 0,
            **performance,
        )

    def test_hypothesis(self, hypothesis: Hypothesis) -> PermutationResult:
        """Test ``hypothesis`` with the Bayes factor."""
        return _run_test(
            hypothesis,
            self._get_statistic(hypothesis),
            self._n_permutations,
            self._permutations,
            _EXCEEDANCES_TO_STOP,
        )

    def _get_statistic(self, hypothesis: Hypothesis) -> BayesFactorStatistic:
        if (key := hypothesis.adjustment.basis.tobytes()) not in self._statistics:
            if hypothesis.tested_features.values.size > _VALUES_PER_UNIT:
                # Each holds several copies of the genes, so only that without covariates stays.
                self._statistics = {
                    name: statistic
                    for name, statistic in self._statistics.items()
                    if statistic.spectrum.basis.shape[1] == 1
                }
            if len(self._statistics) >= _MAX_CACHED_STATISTICS:  # some covariates differ by outcome
                self._statistics.popitem()
            self._statistics[key] = BayesFactorStatistic(hypothesis)
        return self._statistics[key]


def screen_outcomes(
    tasks: Sequence[Task],
    workers: Workers,
    *,
    permutations: int | None,
    seed: int,
    with_ridge: bool = True,
    alpha: float = ALPHA,
) -> pd.DataFrame:
    """Return a row per task with its p-values and, ``with_ridge``, its performance.

    ``permutations`` is a cap. Without one, the tests that no permutation has exceeded continue
    until Benjamini-Hochberg at ``alpha`` decides them.
    """
    arguments = permutations or DEFAULT_PERMUTATIONS, seed, with_ridge
    rows = map_task_batches("Testing", _test_batch, arguments, tasks, workers)
    columns = [*_TEST_COLUMNS, *(FAST_MODEL_COLUMNS if with_ridge else ())]
    table = pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(HypothesisType, float))
    if permutations is None:
        for name in FLOOR_COLUMNS:
            _extend_floor_tests(table, name, tasks, workers, seed, alpha)
        within_tissue = table[HypothesisType.TISSUE]
        is_same = (table["adjusted_for"] == TISSUE) & within_tissue.notna()
        table[HypothesisType.TISSUE] = within_tissue.mask(is_same, table[HypothesisType.COVARIATES])
    return table


def map_task_batches[Result](
    description: str,
    function: Callable[..., list[Result]],
    arguments: tuple[object, ...],
    tasks: Sequence[Task],
    workers: Workers,
) -> list[Result]:
    """Join the results of ``function(*arguments, batch)``. Batches are sorted by samples."""
    units = []
    for _, group in groupby(tasks, lambda task: task.panel):
        ordered = sorted(group, key=get_sample_key)
        size = max(_MIN_OUTCOMES_PER_UNIT, int(_VALUES_PER_UNIT / ordered[0].features.values.size))
        units += [
            WorkUnit(arguments, batch, len(batch)) for batch in batched(ordered, size, strict=False)
        ]
    if sum(task.features.values.size for task in tasks) < _MIN_VALUES_FOR_PROCESSES:
        workers = workers.model_copy(update={"n_jobs": 1})
    with Progress(description, len(tasks)) as progress:
        return [row for batch in workers.run(function, units, progress) for row in batch]


def get_sample_key(task: Task) -> bytes:
    """Return a key that is equal for tasks of one dataset with the same samples."""
    return task.features.rows.tobytes()


def _name_added_test(hypotheses: dict[HypothesisType, Hypothesis]) -> str:
    if (hypothesis := hypotheses.get(HypothesisType.COVARIATES)) is None:
        return ""
    return "sign_flips" if hypothesis.adjustment.strata is None else "within_strata"


def _extend_floor_tests(
    table: pd.DataFrame,
    name: HypothesisType,
    tasks: Sequence[Task],
    workers: Workers,
    seed: int,
    alpha: float,
) -> None:
    """Continue the tests in column ``name`` that have no exceedance and are not yet rejected.

    Each runs to its first exceedance, whose index t gives the exact p-value 1 / t (Besag and
    Clifford 1991). After n permutations without one, 1 / (n + 1) is an upper bound of that p-value.
    So stopping once all of them are rejected rejects the same outcomes as never stopping would.
    """
    by_key, n_drawn = {task.key: task for task in tasks}, DEFAULT_PERMUTATIONS
    is_counted = (table["panel"] != CONTROL_PANEL) & table[name].notna()
    pending = table.index[is_counted & (table[name] == 1 / (n_drawn + 1))]
    while len(pending):
        q_values = adjust_p_values(table[name].where(is_counted).to_numpy())
        if q_values[pending].max() <= alpha:
            return
        target = math.ceil(is_counted.sum() / (alpha * len(pending)))
        arguments = name, n_drawn, max(target - n_drawn, n_drawn // 4), seed
        selected = [by_key[panel, drug] for panel, drug in table.loc[pending, KEYS].to_numpy()]
        results = map_task_batches("Shuffling further", _extend_batch, arguments, selected, workers)
        indices = dict(zip((task.key for task in selected), pending, strict=True))
        for panel, drug, count, is_exceeded, is_floor in results:
            index = indices[panel, drug]
            table.loc[index, name] = 1 / (n_drawn + count + (not is_exceeded))
            table.loc[index, FLOOR_COLUMNS[name]] = is_floor, is_exceeded
            if name == HypothesisType.CHANCE:
                table.loc[index, "n_permutations"] = n_drawn + count
            if is_exceeded:
                pending = pending.drop(index)
        n_drawn += arguments[2]


def _extend_batch(
    name: HypothesisType, offset: int, count: int, seed: int, tasks: list[Task]
) -> list[tuple[str, str, int, bool, bool]]:
    rows = []
    for task in tasks:
        hypothesis, permutations = build_hypotheses(task)[name], PermutationCache(seed, offset)
        result = _run_test(hypothesis, BayesFactorStatistic(hypothesis), count, permutations, 1)
        is_floor = result.exceedance_count == result.tie_count
        rows.append((*task.key, len(result.null), result.exceedance_count > 0, is_floor))
    return rows


def _run_test(
    hypothesis: Hypothesis,
    statistic: Statistic,
    n_permutations: int,
    permutations: PermutationCache,
    stop_after: int,
) -> PermutationResult:
    return run_permutation_test(
        hypothesis,
        statistic,
        hypothesis.tested_values,
        n_permutations=n_permutations,
        random_state=permutations,
        stop_after=stop_after,
        tolerance=_SINGLE_PRECISION_TOLERANCE,
    )


def _test_batch(
    n_permutations: int, seed: int, with_ridge: bool, tasks: list[Task]
) -> list[dict[str, object]]:
    rows = []
    for _, group in groupby(tasks, get_sample_key):
        tester = SharedTester(n_permutations, seed)
        rows += [tester.test_task(task, with_ridge) for task in group]
    return rows
