"""A task: one outcome of one dataset, as the arrays that tests and cross-validation need."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from beatnull.config import Assay
from beatnull.data.dataset import (
    CONTROL_PANEL,
    EXPRESSION,
    GENERAL_SENSITIVITY,
    KEYS,
    TISSUE,
    Dataset,
    Datasets,
)
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.labeling import LABEL_COLUMNS
from beatnull.data.outcomes import DERIVED_CLASSES, CategoricalOutcome, Outcome
from beatnull.estimators.folds import assign_folds
from beatnull.preprocessing.covariates import Covariates, encode_group_codes


@dataclass(frozen=True, eq=False)
class SampleDesign:
    """How the samples depend on each other, apart from their features.

    Attributes
    ----------
    groups : ndarray or None
        Group codes, if any group has several samples. A group stays on one side of every split,
        and is the unit that is permuted.
    tissues : ndarray or None
        Tissue codes, if permuting within tissues differs from both a free permutation and none.
        A sample of unknown tissue has a code of its own.
    """

    covariates: Covariates
    groups: np.ndarray | None = None
    tissues: np.ndarray | None = None

    @classmethod
    def from_groups(cls, n_samples: int, groups: np.ndarray | None = None) -> Self:
        """Return a design without covariates."""
        empty = np.zeros((n_samples, 0))
        return cls(Covariates((), empty, empty, np.zeros(n_samples, int)), groups)

    def __getitem__(self, indices: np.ndarray) -> SampleDesign:
        groups = None if self.groups is None else encode_group_codes(self.groups[indices])
        return SampleDesign(self.covariates[indices], groups)

    @property
    def n_groups(self) -> int:
        """The number of independent samples."""
        return len(self.covariates.design if self.groups is None else set(self.groups))


class AssayDesign(NamedTuple):
    """The final model's limit on features, and the rule for its cut-off.

    ``max_genes`` is None for no limit and 0 for one that is chosen inside the folds. With
    ``is_contrast``, a small signature's weights in the first block sum to zero.
    """

    max_genes: int | None = None
    is_contrast: bool = False
    threshold: str = "youden"


_FULL_MODEL = AssayDesign()


@dataclass(frozen=True, eq=False)
class Task:
    """The samples that have a value of one outcome.

    Attributes
    ----------
    labelings : dict of Outcome
        The usable labelings by name. The first is the outcome itself.
    folds : ndarray of shape (n_repeats, n_samples), optional
        The fold codes of the observed outcome's cross-validations.
    assay : AssayDesign
        What the final model is to be.
    """

    panel: str
    sample_ids: np.ndarray
    features: FeatureMatrix
    labelings: dict[str, Outcome]
    design: SampleDesign
    folds: np.ndarray | None = None
    assay: AssayDesign = _FULL_MODEL

    @classmethod
    def from_arrays(
        cls, panel: str, X: np.ndarray, outcome: Outcome, groups: np.ndarray | None = None
    ) -> Self:
        """Return a task without covariates, whose sample ids are the row indices."""
        features, design = FeatureMatrix.from_array(X), SampleDesign.from_groups(len(X), groups)
        return cls(panel, features.rows, features, {outcome.labeling: outcome}, design)

    def __len__(self) -> int:
        return len(self.sample_ids)

    def __getitem__(self, indices: np.ndarray) -> Task:
        labelings = {name: outcome[indices] for name, outcome in self.labelings.items()}
        ids = self.sample_ids[indices]
        features, design = self.features[indices], self.design[indices]
        return Task(self.panel, ids, features, labelings, design, assay=self.assay)

    @property
    def outcome(self) -> Outcome:
        """The outcome as the user gave it."""
        return next(iter(self.labelings.values()))

    @property
    def key(self) -> tuple[str, str]:
        """The values of `KEYS` that identify this task."""
        return self.panel, self.outcome.name

    @property
    def n_repeats(self) -> int:
        """The number of cross-validations of the observed outcome."""
        return 1 if self.folds is None else len(self.folds)

    def assign_folds(self, n_folds: int, rng: np.random.Generator) -> np.ndarray:
        """Return fold codes that keep groups whole, and are stratified for every labeling."""
        strata = np.sum([outcome.strata for outcome in self.labelings.values()], axis=0)
        y = self.outcome.sort_key
        return assign_folds(y, n_folds, rng, strata=strata, groups=self.design.groups)

    def create_rng(self, seed: int, purpose: str, *indices: int) -> np.random.Generator:
        """Return a generator that does not depend on the other outcomes of a study."""
        names = zlib.crc32(self.outcome.name.encode()), zlib.crc32(purpose.encode())
        return np.random.default_rng([seed, *names, *indices])

    def create_row(self, **values: Any) -> dict[str, Any]:
        """Return ``values`` after the two `KEYS` of this task."""
        return dict(zip(KEYS, self.key, strict=True)) | values


def build_tasks(datasets: Datasets, labels: pd.DataFrame) -> list[Task]:
    """Return a task for each outcome that has a usable labeling."""
    by_panel = labels.groupby("panel", sort=False)
    return [task for name, table in by_panel for task in _iter_tasks(datasets[name], table)]


def attach_folds(tasks: Sequence[Task], folds: pd.DataFrame) -> list[Task]:
    """Return the tasks with their rows of the table of folds."""
    codes = {key: column.to_numpy() for key, column in folds.groupby(KEYS)["fold"]}
    return [replace(task, folds=codes[task.key].reshape(-1, len(task))) for task in tasks]


def attach_assay(tasks: Sequence[Task], datasets: Datasets, settings: Assay) -> list[Task]:
    """Return the tasks with the `AssayDesign` that ``settings`` and their datasets ask for."""
    designs = {}
    for name, dataset in datasets.items():
        size = settings.max_genes or dataset.signature_size or None
        if name == CONTROL_PANEL or dataset.blocks[EXPRESSION].weights:
            size = None
        is_contrast = size not in (None, 1) and dataset.has_common_scale
        designs[name] = AssayDesign(
            0 if size == "auto" else size, is_contrast, settings.threshold or "youden"
        )
    return [replace(task, assay=designs[task.panel]) for task in tasks]


def concatenate_tables(tables: Sequence[Any], columns: Sequence[str]) -> pd.DataFrame:
    """Join data frames or mappings. Without any, the result has `KEYS` and ``columns``."""
    frames = list(map(pd.DataFrame, tables)) or [pd.DataFrame(columns=[*KEYS, *columns])]
    return pd.concat(frames, ignore_index=True)


def _iter_tasks(dataset: Dataset, labels: pd.DataFrame) -> Iterator[Task]:
    features = FeatureMatrix.from_blocks(
        {name: block.model_values.to_numpy() for name, block in dataset.blocks.items()}
    )
    tissue_codes, group_codes = (
        pd.factorize(dataset.structure[name])[0] for name in (TISSUE, "group")
    )
    ids, all_rows = labels["sample"].to_numpy(), dataset.samples.index.get_indexer(labels["sample"])
    columns = {name: labels[name].to_numpy(float) for name in LABEL_COLUMNS}
    covariates = None
    for drug, indices in labels.groupby("drug", sort=False).indices.items():
        outcome = dataset.outcomes[drug].drop_unused_classes()
        values = np.squeeze([columns[name][indices] for name in outcome.label_columns]).T
        if np.isnan(values).any():
            continue
        labelings = {outcome.labeling: replace(outcome, values=np.ascontiguousarray(values))}
        for name, classes in DERIVED_CLASSES.items():
            if not np.isnan(columns[name][indices[0]]):
                labelings.setdefault(
                    name, CategoricalOutcome(columns[name][indices], classes=classes)
                )
        if covariates is None or GENERAL_SENSITIVITY in dataset.covariates:
            covariates = Covariates.from_table(dataset.get_covariate_table(drug))
        rows = all_rows[indices]
        tissues, groups = (
            encode_group_codes(tissue_codes[rows]),
            encode_group_codes(group_codes[rows]),
        )
        design = SampleDesign(
            covariates[rows],
            groups if groups.max() + 1 < len(rows) else None,
            tissues if 1 < tissues.max() + 1 < len(rows) else None,
        )
        yield Task(dataset.name, ids[indices], features[rows], labelings, design)
