"""The sample-size experiment of Bayer 2013 (Figure 8), on repeated subsamples."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from beatnull.data.task import Task
from beatnull.estimators.registry import select_specs
from beatnull.evaluation.runner import Runner
from beatnull.evaluation.runs import CrossValidationRun, Scheme
from beatnull.execution.progress import Progress

_MODELS = ["random_forest/regression", "pca_forest/regression"]
_N_DRUGS = 2
_MIN_SIZE = 20
_MAX_SIZE = 400
_MAX_SIZE_COUNT = 9
_SMALL_SUBSAMPLES, _SMALL_FOLDS = 10, 3
_COLUMNS = ["panel", "drug", "outcome", "subsample", "n", "model", "rmse", "r2"]


def list_subsample_sizes(n_samples: int) -> list[int]:
    """Step down by five, or by more in a large panel, until fewer than 20 would be left.

    Examples
    --------
    >>> list_subsample_sizes(36)
    [36, 31, 26, 21]
    """
    step = max(5, math.ceil((n_samples - _MIN_SIZE) / (_MAX_SIZE_COUNT - 1)))
    return list(range(n_samples, _MIN_SIZE - 1, -step))


def compute_learning_curves(
    tasks: Sequence[Task], runner: Runner, *, n_subsamples: int | None
) -> pd.DataFrame:
    """Cross-validate two forests on ever fewer samples of the first two tasks large enough.

    It starts from at most 400. Shuffled outcomes are run at the two end sizes, since even on noise
    the error falls a little with more samples. Without ``n_subsamples``, a small form of the
    experiment runs, with fewer sizes and folds.
    """
    n_folds = runner.config.n_folds if n_subsamples else min(runner.config.n_folds, _SMALL_FOLDS)
    config, rows = runner.config._replace(n_folds=n_folds), []
    runner = replace(runner, specs=select_specs(_MODELS), config=config)
    chosen = [
        task
        for task in tasks
        if runner.get_specs(task) and len(list_subsample_sizes(len(task))) > 1
    ]
    runs = [
        run
        for task in chosen[:_N_DRUGS]
        for index in range(n_subsamples or _SMALL_SUBSAMPLES)
        for run in _plan_runs(task, index, runner, is_small=n_subsamples is None)
    ]
    with Progress("Subsampling", len(runs)) as progress:
        for run, results in zip(runs, runner.execute_runs(runs, progress), strict=True):
            keys = *run.task.key, run.scheme.value, run.index, len(run.task)
            rows += [
                (*keys, result.spec.model, result.scores["rmse"], result.scores["r2"])
                for result in results
            ]
    return pd.DataFrame(rows, columns=_COLUMNS)


def compute_sample_size_gain(curves: pd.DataFrame) -> tuple[float, float]:
    """Return the gain in R² from fewest to most samples beyond that of shuffles, and its p-value.

    The subsamples are the independent draws, so the test speaks of these samples only.
    """
    sizes = curves.groupby(["panel", "drug"])["n"]

    def average_r2(scheme: Scheme, end: str) -> pd.Series:
        chosen = curves[(curves["outcome"] == scheme) & (curves["n"] == sizes.transform(end))]
        return chosen.groupby("subsample")["r2"].mean()

    real = average_r2(Scheme.OBSERVED, "max") - average_r2(Scheme.OBSERVED, "min")
    shuffled = average_r2(Scheme.PERMUTED, "max") - average_r2(Scheme.PERMUTED, "min")
    gains = (real - shuffled).dropna()
    return float(gains.mean()), float(
        scipy.stats.ttest_1samp(gains, 0, alternative="greater").pvalue
    )


def _plan_runs(
    task: Task, index: int, runner: Runner, *, is_small: bool
) -> Iterator[CrossValidationRun]:
    order = np.random.default_rng([runner.config.seed, index]).permutation(len(task))
    sizes = list_subsample_sizes(min(len(order), _MAX_SIZE))
    if is_small:
        sizes = sorted({sizes[0], sizes[len(sizes) // 2], sizes[len(sizes) * 3 // 4], sizes[-1]})
    for size in sizes:
        subsample = replace(task, labelings={task.outcome.labeling: task.outcome})[
            np.sort(order[:size])
        ]
        if np.ptp(subsample.outcome.values) > 0:
            yield runner.create_run(subsample, Scheme.OBSERVED, index)
            if size in (sizes[0], sizes[-1]):
                yield runner.create_run(subsample, Scheme.PERMUTED, index)
