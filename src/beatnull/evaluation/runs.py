"""One cross-validation of the model and labeling pairs, on the observed or a permuted outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import islice
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from beatnull.data.permutations import draw_permutation_indices
from beatnull.data.task import Task, concatenate_tables
from beatnull.estimators.fold_models import N_INNER_FOLDS, Fold, Hyperparameters
from beatnull.estimators.registry import ModelSpec
from beatnull.evaluation.cross_validation import iter_splits

_SEQUENTIAL_FOLDS = 5
_MIN_SEQUENTIAL_TRAINING_GROUPS = 8
_SAMPLES_TIMES_REPEATS = 300  # above this, a further repeat hardly changes a score
_MAX_REPEATS = 10


class Scheme(StrEnum):
    """What a cross-validation predicts. The values seed its random numbers."""

    OBSERVED = "real"
    PERMUTED = "shuffled"
    PERMUTED_WITHIN_STRATA = "within_strata"
    SEQUENTIAL = "blocks"  # the observed outcome, each fold from those before it


class CrossValidationConfig(NamedTuple):
    """The settings that the result of a cross-validation depends on."""

    seed: int
    n_folds: int
    hyperparameters: Hyperparameters


class FoldResult(TypedDict):
    """One pair's predictions for the test samples of one fold."""

    samples: list[int]
    predicted: list
    effects: Sequence[tuple[int, float]]


@dataclass(frozen=True)
class CrossValidationRun:
    """Predicts every sample of a task from the other folds.

    ``index`` counts the repeats or the permutations. With the seed and the outcome's name, it
    determines all random numbers, so no result depends on the other outcomes or on the workers.

    Attributes
    ----------
    codes : ndarray, optional
        By scheme: the stored folds, or the strata to permute within.
    """

    task: Task
    config: CrossValidationConfig
    scheme: Scheme
    index: int
    codes: np.ndarray | None = None

    @property
    def n_folds(self) -> int:
        """The largest number of folds that this run can have."""
        return _SEQUENTIAL_FOLDS if self.scheme == Scheme.SEQUENTIAL else self.config.n_folds

    def draw_task(self) -> tuple[Task, np.random.Generator]:
        """Return the task with the labels to predict, and the generator in its state after that."""
        task, rng = self.task, self.task.create_rng(self.config.seed, self.scheme, self.index)
        if self.scheme not in (Scheme.PERMUTED, Scheme.PERMUTED_WITHIN_STRATA):
            return task, rng
        (indices,) = draw_permutation_indices(
            rng, 1, task.outcome.sort_key, strata=self.codes, groups=task.design.groups
        )
        return replace(task, labelings=task[indices].labelings), rng

    def iter_folds(self, span: range) -> Iterator[tuple[Task, np.ndarray, Fold]]:
        """Yield the training task, the test indices and the data of each fold in ``span``."""
        (task, rng), hyperparameters = self.draw_task(), self.config.hyperparameters
        # Stored folds are drawn too, so that the later random numbers do not depend on storage.
        folds = task.assign_folds(self.n_folds, rng)
        folds = self.codes if self.scheme == Scheme.OBSERVED and self.codes is not None else folds
        is_sequential = self.scheme == Scheme.SEQUENTIAL
        # That test ranks predictions and has a twentieth of the weight, so smaller forests do.
        hyperparameters = hyperparameters._replace(is_coarse=is_sequential)
        splits = iter_splits(folds, task.design.groups, is_sequential=is_sequential)
        for fold, (train, test) in enumerate(islice(splits, span.stop)):
            training_task = task[train]
            if is_sequential and training_task.design.n_groups < _MIN_SEQUENTIAL_TRAINING_GROUPS:
                continue
            inner_folds = training_task.assign_folds(
                hyperparameters.inner_folds or N_INNER_FOLDS, rng
            )
            seed = int(rng.integers(2**62))
            if fold in span:
                data = Fold(*task.features.split(train, test), inner_folds, hyperparameters, seed)
                yield training_task, test, data

    def predict(self, span: range, specs: Sequence[ModelSpec]) -> list[list[FoldResult]]:
        """Return the results by spec and fold. This is the unit of work of a study."""
        by_spec: list[list[FoldResult]] = [[] for _ in specs]
        for training_task, test, fold in self.iter_folds(span):
            for spec, results in zip(specs, by_spec, strict=True):
                outcome = training_task.labelings[spec.labeling]
                values, effects = spec.predict(fold, outcome.values, len(outcome.classes))
                results.append(
                    FoldResult(samples=test.tolist(), predicted=values.tolist(), effects=effects)
                )
        return by_spec


def draw_folds(
    tasks: Sequence[Task], *, n_folds: int, repeats: int | None, seed: int
) -> pd.DataFrame:
    """Return each sample's ``fold`` in each ``repeat`` of the observed cross-validation."""
    tables = []
    for task in tasks:
        default = np.clip(round(_SAMPLES_TIMES_REPEATS / task.design.n_groups), 1, _MAX_REPEATS)
        for index in range(repeats or default):
            folds = task.assign_folds(n_folds, task.create_rng(seed, Scheme.OBSERVED, index))
            tables.append(task.create_row(repeat=index + 1, sample=task.sample_ids, fold=folds))
    return concatenate_tables(tables, ["repeat", "sample", "fold"])
