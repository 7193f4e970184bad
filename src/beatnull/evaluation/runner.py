"""Run many cross-validations on the workers, and score them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from beatnull.config import Modeling
from beatnull.data.dataset import KEYS
from beatnull.data.outcomes import ContinuousOutcome
from beatnull.data.task import SampleDesign, Task, concatenate_tables
from beatnull.estimators.fold_models import Hyperparameters
from beatnull.estimators.registry import ModelSpec, select_specs
from beatnull.evaluation.cross_validation import pool_predictions
from beatnull.evaluation.metrics import compute_scores
from beatnull.evaluation.runs import CrossValidationConfig, CrossValidationRun, FoldResult, Scheme
from beatnull.execution.progress import Progress
from beatnull.execution.workers import Workers, WorkUnit

EFFECT_COLUMNS = [*KEYS, "number", "column", "share", "effect"]
_SELECTORS = ("elastic_net", "l1_logistic")
# Feature values times trees times folds: about 20 s of work, the most that a crash can lose.
_MAX_UNIT_COST = 1e10
_MIN_COST_IN_TREES = 500  # of the models that are not forests


class RunResult(NamedTuple):
    """One pair's results in one cross-validation. ``task`` has the labels that were predicted."""

    spec: ModelSpec
    task: Task
    folds: list[FoldResult]

    @property
    def predicted(self) -> np.ndarray:
        """The out-of-fold predictions, in the order of the samples."""
        parts = ((fold["samples"], fold["predicted"]) for fold in self.folds)
        return pool_predictions(parts, len(self.task))

    @property
    def scores(self) -> dict[str, float]:
        """Every metric of the pooled predictions."""
        return compute_scores(self.task.labelings[self.spec.labeling], self.predicted)


@dataclass(frozen=True)
class Runner:
    """Cross-validates ``specs`` under one configuration."""

    specs: list[ModelSpec]
    config: CrossValidationConfig
    workers: Workers

    @classmethod
    def from_settings(cls, modeling: Modeling, seed: int, workers: Workers) -> Self:
        """Return a runner that follows the ``modeling`` parameters."""
        hyperparameters = Hyperparameters(modeling.trees, modeling.penalties, modeling.inner_folds)
        specs = select_specs(modeling.models, modeling.extra_models)
        return cls(specs, CrossValidationConfig(seed, modeling.folds, hyperparameters), workers)

    def get_specs(self, task: Task) -> list[ModelSpec]:
        """Return the pairs whose labeling ``task`` has."""
        return [spec for spec in self.specs if spec.labeling in task.labelings]

    def create_run(self, task: Task, scheme: Scheme, index: int = 0) -> CrossValidationRun:
        """Return a run that holds only what its results depend on, so that they can be reused."""
        is_stratified = scheme == Scheme.PERMUTED_WITHIN_STRATA
        codes = task.design.covariates.stratum_codes if is_stratified else None
        if scheme == Scheme.OBSERVED and task.folds is not None:
            codes = task.folds[index]
        design = SampleDesign.from_groups(len(task), task.design.groups)
        task = replace(task, design=design, folds=None)
        return CrossValidationRun(task, self.config, scheme, index, codes)

    def split_run(self, run: CrossValidationRun) -> list[WorkUnit]:
        """Divide ``run`` into units of work: on a large dataset, of a few folds each."""
        n_trees = max(self.config.hyperparameters.trees or 0, _MIN_COST_IN_TREES)
        size = int(
            np.clip(_MAX_UNIT_COST / np.prod(run.task.features.shape) / n_trees, 1, run.n_folds)
        )
        spans = [range(start, start + size) for start in range(0, run.n_folds, size)]
        specs = self.get_specs(run.task)
        return [WorkUnit((run, span), specs, 1 / len(spans)) for span in spans]

    def execute_runs(
        self, runs: Sequence[CrossValidationRun], progress: Progress
    ) -> Iterator[list[RunResult]]:
        """Yield each run's results, in the order of its pairs."""
        units = [self.split_run(run) for run in runs]
        outputs = self.workers.run(CrossValidationRun.predict, list(chain(*units)), progress)
        for run, n_units in zip(runs, map(len, units), strict=True):
            task, by_spec = run.draw_task()[0], zip(*islice(outputs, n_units), strict=True)
            yield [
                RunResult(spec, task, list(chain(*parts)))
                for spec, parts in zip(self.get_specs(task), by_spec, strict=True)
            ]


def cross_validate_specs(
    tasks: Sequence[Task], runner: Runner
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Cross-validate every pair on every observed outcome, once for each of its sets of folds.

    Returns
    -------
    scores : DataFrame
        A row per panel, drug, labeling, model, metric and repeat.
    predictions : DataFrame
        A row per panel, drug and sample: the mean out-of-fold prediction of the regression models,
        and its squared error, each averaged over the repeats.
    gene_effects : DataFrame
        The genes that the penalised model selected in each repeat.
    """
    runs = [
        runner.create_run(task, Scheme.OBSERVED, index)
        for task in tasks
        for index in range(task.n_repeats)
    ]
    scores, predictions, effects = [], [], []
    with Progress("Cross-validating", len(runs)) as progress:
        outputs = runner.execute_runs(runs, progress)
        for task in tasks:
            by_repeat = list(islice(outputs, task.n_repeats))
            scores += [
                (*task.key, result.spec.labeling, result.spec.model, metric, repeat, score)
                for by_spec in zip(*by_repeat, strict=True)
                for repeat, result in enumerate(by_spec, start=1)
                for metric, score in result.scores.items()
            ]
            for repeat, results in enumerate(by_repeat, start=1):
                effects += list_gene_effects(repeat, results)
            if (means := np.array([average_regressions(results) for results in by_repeat])).size:
                y = task.outcome.values
                row = task.create_row(sample=task.sample_ids, measured=y, predicted=means.mean(0))
                predictions.append(row | {"squared_error": np.square(means - y).mean(axis=0)})
    return (
        pd.DataFrame(scores, columns=[*KEYS, "labeling", "model", "metric", "repeat", "score"]),
        concatenate_tables(predictions, ["sample", "measured", "predicted", "squared_error"]),
        pd.DataFrame(effects, columns=EFFECT_COLUMNS),
    )


def average_regressions(results: Sequence[RunResult]) -> np.ndarray:
    """Return the mean prediction of the regression models, or an empty array if none ran."""
    predicted = [
        result.predicted for result in results if result.spec.labeling == ContinuousOutcome.labeling
    ]
    return np.mean(predicted, axis=0) if predicted else np.zeros(0)


def list_gene_effects(number: int, results: Sequence[RunResult]) -> list[tuple[object, ...]]:
    """Return rows of `EFFECT_COLUMNS` for the genes that a run's first penalised model selected."""
    by_gene = defaultdict(list)
    selector = next((result for result in results if result.spec.model in _SELECTORS), None)
    if selector is None:
        return []
    for gene, effect in chain.from_iterable(fold["effects"] for fold in selector.folds):
        by_gene[gene].append(effect)
    n_folds = len(selector.folds)
    return [
        (*selector.task.key, number, gene, len(effects) / n_folds, round(sum(effects) / n_folds, 6))
        for gene, effects in sorted(by_gene.items())
    ]
