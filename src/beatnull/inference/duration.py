"""Tell users how long the models will take."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from beatnull.config import NullModel
from beatnull.data.task import Task
from beatnull.estimators.fold_models import Hyperparameters
from beatnull.estimators.registry import ModelSpec
from beatnull.evaluation.runner import Runner
from beatnull.evaluation.runs import CrossValidationRun, Scheme
from beatnull.execution.progress import console
from beatnull.execution.workers import Workers
from beatnull.inference.model_tests import plan_refit_tests

_MIN_ANNOUNCED_SECONDS = 60
_MAX_TIMED_SAMPLES = 1000
_EXTRA_RUNS = 1.5  # the sequential test, the final model and leaving out tissues


def print_duration_estimate(
    tasks: Sequence[Task], runner: Runner, tests: pd.DataFrame, settings: NullModel
) -> None:
    """Print the time that a long study will take, from timing one fold of each dataset."""
    pending = [
        task
        for task in tasks
        if any(
            runner.workers.find_missing_keys(
                runner.split_run(runner.create_run(task, Scheme.OBSERVED))
            )
        )
    ]
    per_sample = _measure_seconds_per_sample(pending, runner)
    seconds = {task.key: per_sample[task.panel] * len(task) for task in pending}
    bounds = np.full(2, sum((task.n_repeats + _EXTRA_RUNS) * seconds[task.key] for task in pending))
    for test in plan_refit_tests(pending, tests, settings):
        counts = (
            min(2 * test.stop_after or test.n_permutations, test.n_permutations),
            test.n_permutations,
        )
        bounds += seconds[test.task.key] * np.array(counts)
    if bounds[1] > _MIN_ANNOUNCED_SECONDS:
        count = runner.workers.count
        shortest, longest = map(format_duration, bounds / count)
        span = f"{shortest}, or up to {longest} if the shuffles cannot stop early"
        console.print(
            f"With {count} worker{'s' if count > 1 else ''}, the models will take about "
            f"{longest if shortest == longest else span}."
        )


def format_duration(seconds: float) -> str:
    """Round a duration to the precision of an estimate.

    Examples
    --------
    >>> [format_duration(seconds) for seconds in (20, 200, 9000, 400_000)]
    ['1 min', '3 min', '2.5 h', '4.6 days']
    """
    minutes, hours = seconds / 60, seconds / 3600
    if minutes < 90:
        return f"{max(minutes, 1):.0f} min"
    return f"{hours:.1f} h" if hours < 48 else f"{hours / 24:.1f} days"


def _compile_models(run: CrossValidationRun, specs: Sequence[ModelSpec], workers: Workers) -> None:
    """Compile the forests and the other models in separate workers, which then share the code."""
    families = [[spec for spec in specs if ("forest" in spec.model) == flag] for flag in (0, 1)]
    list(workers.map(_load_kernels, [(run, family) for family in families if family]))


def _load_kernels(run: CrossValidationRun, specs: Sequence[ModelSpec]) -> None:
    tiny = run.config._replace(hyperparameters=Hyperparameters(trees=1, penalties=2, inner_folds=2))
    replace(run, config=tiny).predict(range(1), specs)


def _measure_seconds_per_sample(tasks: Sequence[Task], runner: Runner) -> dict[str, float]:
    """Return, by panel, the cost per sample of a cross-validation of its largest task."""
    largest = {task.panel: task for task in sorted(tasks, key=len)}.values()
    timed = [
        task[np.arange(0, len(task), math.ceil(len(task) / _MAX_TIMED_SAMPLES))] for task in largest
    ]
    calls = [(runner.create_run(task, Scheme.OBSERVED), runner.get_specs(task)) for task in timed]
    if calls:
        _compile_models(*calls[0], runner.workers)
    return {
        task.panel: seconds * min(runner.config.n_folds, task.design.n_groups) / len(task)
        for task, seconds in zip(timed, runner.workers.map(_measure_fold, calls), strict=True)
    }


def _measure_fold(run: CrossValidationRun, specs: Sequence[ModelSpec]) -> float:
    _load_kernels(run, specs)
    start = time.perf_counter()
    run.predict(range(1), specs)
    return time.perf_counter() - start
