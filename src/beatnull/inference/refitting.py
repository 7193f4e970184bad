"""Repeat the whole cross-validation on permuted outcomes, until that can change no verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np
import pandas as pd

from beatnull.data.dataset import KEYS
from beatnull.data.outcomes import Outcome
from beatnull.data.task import Task
from beatnull.evaluation.runner import Runner, RunResult, list_gene_effects
from beatnull.evaluation.runs import CrossValidationRun, Scheme
from beatnull.execution.progress import Progress
from beatnull.inference.hypothesis import HypothesisType, build_hypotheses
from beatnull.inference.score_test import BayesFactorStatistic
from beatnull.inference.significance import (
    convert_to_losses,
    count_joint_exceedances,
    pivot_losses,
    select_median_repeat,
)

CLOSED_FORM = "evidence"
"""The column of the closed-form statistic in the table of null scores."""


@dataclass
class RefitTest:
    """One hypothesis of one task, with the scores so far. The first row is the observed one.

    It ends after ``n_permutations``, or at ``stop_after`` exceedances unless that is 0 (Besag and
    Clifford 1991). Stopping because p has become small would inflate the false-positive rate.
    With ``has_closed_form``, the closed-form statistic is ranked among the same permutations.
    """

    task: Task
    hypothesis_type: HypothesisType
    n_permutations: int
    stop_after: int
    has_closed_form: bool
    columns: list[str] = field(default_factory=list)
    scores: list[list[float]] = field(default_factory=list)
    effects: list[tuple[object, ...]] = field(default_factory=list)

    def add_observed(self, runner: Runner, scores: pd.DataFrame) -> None:
        """Take the observed outcome's median repeat from its rows of the table of scores."""
        columns = [spec.column for spec in runner.get_specs(self.task)]
        observed = convert_to_losses(select_median_repeat(pivot_losses(scores, columns)), columns)
        self.columns = [*columns, CLOSED_FORM] if self.has_closed_form else columns
        self._append_rows([list(observed)], [self.task.outcome])

    def plan_runs(self, runner: Runner) -> list[CrossValidationRun]:
        """Return the permutations up to the next look, which depends only on the data."""
        n_done, losses = (
            len(self.scores) - 1,
            convert_to_losses(np.array(self.scores), self.columns),
        )
        if (
            0
            < self.stop_after
            <= count_joint_exceedances(losses, has_closed_form=self.has_closed_form)
        ):
            return []
        look = max(2 * self.stop_after, n_done * 3 // 2) if self.stop_after else self.n_permutations
        is_free = self.hypothesis_type == HypothesisType.CHANCE
        scheme = Scheme.PERMUTED if is_free else Scheme.PERMUTED_WITHIN_STRATA
        indices = range(n_done, min(look, self.n_permutations))
        return [runner.create_run(self.task, scheme, index) for index in indices]

    def add_results(self, permutations: list[list[RunResult]]) -> None:
        """Take the results of the latest runs."""
        if self.hypothesis_type == HypothesisType.CHANCE:
            for number, results in enumerate(permutations, start=len(self.scores)):
                self.effects += list_gene_effects(number, results)
        self._append_rows(
            [[result.scores[result.spec.metric] for result in results] for results in permutations],
            [results[0].task.outcome for results in permutations],
        )

    def to_table(self) -> pd.DataFrame:
        """Return a row per permutation, after that of the observed outcome."""
        numbers = range(len(self.scores))
        row = self.task.create_row(
            null=self.hypothesis_type.value, test="refitted", shuffle=numbers
        )
        return pd.DataFrame(row).join(pd.DataFrame(self.scores, columns=self.columns))

    def _append_rows(self, rows: list[list[float]], outcomes: list[Outcome]) -> None:
        if self.has_closed_form and rows:
            hypothesis = build_hypotheses(self.task)[self.hypothesis_type]
            statistic = BayesFactorStatistic(hypothesis)
            for row, outcome in zip(rows, outcomes, strict=True):
                values = replace(hypothesis, outcome=outcome).tested_values
                row.append(round(float(statistic(values[np.newaxis])[0]), 3))
        self.scores += rows


def run_refit_tests(tests: Sequence[RefitTest], runner: Runner, scores: pd.DataFrame) -> None:
    """Run every test to its end, with the permutations of all tests in shared batches."""
    by_outcome, running = scores.groupby(KEYS), list(tests)
    for test in tests:
        test.add_observed(runner, by_outcome.get_group(test.task.key))
    with Progress("Shuffling", sum(test.n_permutations for test in tests)) as progress:
        while running:
            batches = [test.plan_runs(runner) for test in running]
            results = runner.execute_runs([run for batch in batches for run in batch], progress)
            for test, batch in zip(running, batches, strict=True):
                test.add_results(list(islice(results, len(batch))))
                progress.skip(0 if batch else test.n_permutations + 1 - len(test.scores))
            running = [test for test, batch in zip(running, batches, strict=True) if batch]
