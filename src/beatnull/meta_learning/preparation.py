"""Load a file as a two-class data set of independent samples."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from beatnull.config import NONE, Ingestion, MetaLearning
from beatnull.data.dataset import Dataset
from beatnull.errors import InputError, format_name_list
from beatnull.io.files import PanelFiles
from beatnull.io.loading import load_dataset
from beatnull.io.readers.table import Table
from beatnull.io.schema import Schema
from beatnull.naming.columns import is_class_name

_MIN_CLASS_SIZE = 5
_MIN_GENES = 3
_MAX_MINORITY_SIZE = 250  # characteristics compare every two samples
_MAX_CLASS_SIZE = 750


@dataclass(frozen=True)
class TwoClassFiles:
    """A table of expression with its classes, which another file may supply."""

    expression: Table
    classes: Table | None = None
    samples: Table | None = None
    schema: Schema | None = None


@dataclass(frozen=True)
class TwoClassDataset:
    """Log expression, possibly with NaN, and class codes 0 and 1. The first sample is class 0."""

    name: str
    X: np.ndarray
    y: np.ndarray
    notes: list[str]
    n_available: int = 0  # the sample count before subsampling
    routine_notes: list[str] = field(default_factory=list)  # as in `Dataset`


def prepare_dataset(
    name: str, files: TwoClassFiles, settings: MetaLearning, ingestion: Ingestion
) -> TwoClassDataset:
    """Load ``files`` with a categorical outcome, and keep one sample per group."""
    source = (files.classes or files.expression).source
    tables = PanelFiles(
        files.expression,
        files.classes or files.expression,
        "class",
        files.samples,
        schema=files.schema,
    )
    overrides = {
        "most_variable_genes": settings.most_variable_genes,
        "classes": settings.classes or ingestion.classes,
        "scale": settings.scale or ingestion.scale,
        "drugs": [settings.outcome] if settings.outcome else [],
        "drugs_if_present": [],
        "representatives": 0,
        "adjust": [NONE],
    }
    dataset, outcomes = load_dataset(name, tables, ingestion.model_copy(update=overrides), seed=0)
    outcome = _select_class_column(source, dataset, outcomes)
    if len(dataset.outcomes) > 1:  # reload, with the other columns as sample metadata
        return prepare_dataset(
            name, files, settings.model_copy(update={"outcome": outcome}), ingestion
        )
    if dataset.expression.shape[1] < _MIN_GENES:
        raise InputError(f"{source}: fewer than {_MIN_GENES} genes vary. Check the file.")
    target = dataset.outcomes[outcome]
    all_classes = pd.Series(target.values, dataset.samples.index).dropna().astype(int)
    classes = _select_one_per_group(all_classes, dataset.structure["group"])
    counts = classes.map(dict(enumerate(target.classes))).value_counts().sort_index()
    found = [f"{count} {label!r}" for label, count in counts.head(8).items()]
    if len(counts) != 2 or counts.min() < _MIN_CLASS_SIZE:
        remedy = "Name two with --classes." if len(counts) > 2 else "Check the column."
        raise InputError(
            target.problem
            if counts.empty and target.problem
            else f"{source}, column {outcome!r}: a forecast takes two classes with at least "
            f"{_MIN_CLASS_SIZE} independent samples each, and there are "
            f"{', '.join(found)}. {remedy}"
        )
    notes = list(dataset.notes)
    if excluded := list(all_classes.index.difference(classes.index)):
        names = format_name_list(excluded, len(excluded))
        notes.append(f"Left out, so that each group gives one sample: {names}.")
    notes.append(f"The forecast is for {' against '.join(found)}.")
    n_available, classes = len(classes), _subsample_classes(classes)
    if len(classes) < n_available:
        notes.append(
            f"{len(classes):,} of them were drawn at random and characterised. The rows for "
            f"{n_available:,} samples are planned from those."
        )
    X = np.array(dataset.expression.loc[classes.index], order="C")
    y = (classes != classes.iloc[0]).to_numpy(int)
    return TwoClassDataset(dataset.name, X, y, notes, n_available, dataset.routine_notes)


def _subsample_classes(classes: pd.Series) -> pd.Series:
    """Subsample both classes by one fraction, then cap each at `_MAX_CLASS_SIZE`."""
    counts = classes.value_counts()
    share = min(_MAX_MINORITY_SIZE / counts.min(), 1)
    draw_order = classes.sample(frac=1, random_state=0).groupby(classes).cumcount()[classes.index]
    return classes[draw_order < classes.map(np.minimum(counts * share, _MAX_CLASS_SIZE))]


def _select_class_column(source: str, dataset: Dataset, available: list[str]) -> str:
    names = list(dataset.outcomes)
    candidates = names if len(names) == 1 else list(filter(is_class_name, names))
    if len(candidates) != 1:
        raise InputError(
            f"{source}: it is not clear which column holds the classes. "
            f"Name one of {format_name_list(available, 10)} with --outcome."
        )
    return candidates[0]


def _select_one_per_group(classes: pd.Series, groups: pd.Series) -> pd.Series:
    """Keep one sample per group. A mixed group contributes to the currently smaller class."""
    groups = groups[classes.index]
    kept = list(groups.index[groups.isna()])
    counts = np.zeros(classes.max() + 1 if len(classes) else 0)
    np.add.at(counts, classes[kept], 1)
    for _, members in classes.groupby(groups):
        kept.append(members.index[counts[members].argmin()])
        counts[classes[kept[-1]]] += 1
    return classes[classes.index.isin(kept)]
