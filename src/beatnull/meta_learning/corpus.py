"""Directories of two-class data sets, and the forecaster's training table."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from beatnull.config import Ingestion, MetaLearning
from beatnull.errors import InputError, format_name_list
from beatnull.execution.workers import Workers
from beatnull.io.conversion import is_class_file
from beatnull.io.readers.cells import normalize_text
from beatnull.io.readers.opening import get_file_stem
from beatnull.io.readers.reading import read_table
from beatnull.io.readers.table import Table
from beatnull.io.readers.views import to_text_frame
from beatnull.meta_learning.measurement import MeasurementConfig
from beatnull.meta_learning.meta_table import ERRORS, FORMAT_VERSION, build_training_table
from beatnull.meta_learning.preparation import TwoClassFiles, prepare_dataset

INDEX = "index.csv"
MIN_STUDIES = 5


def read_data_sets(paths: Sequence[Path], samples: Table | None = None) -> dict[str, TwoClassFiles]:
    """Read data sets by name. A file of classes alone belongs to the matrix before it.

    A CLS file belongs to the matrix of its name. ``samples`` is the metadata of all data sets.
    """
    files: dict[str, TwoClassFiles] = {}
    for path in paths:
        table, name = read_table(path), normalize_text(get_file_stem(path))
        if is_class_file(table) or not len(table.lines):
            if not files:
                raise InputError(f"{path}: this file has only classes. Name its matrix before it.")
            last = next(reversed(files))
            files[last] = TwoClassFiles(files[last].expression, table, samples)
        elif name in files:
            raise InputError(
                f"{path}: another data set is also called {name!r}. Rename one of them."
            )
        else:
            class_path = path.with_name(f"{get_file_stem(path)}.cls")
            classes = read_table(class_path) if class_path.is_file() else None
            files[name] = TwoClassFiles(table, classes, samples)
    return files


class Corpus(NamedTuple):
    """The files of data sets, and the study of each by its name."""

    paths: list[Path]
    studies: dict[str, str]


def list_corpus(directory: Path) -> Corpus:
    """Return the data sets in ``directory``, with their studies from ``index.csv``, if any."""
    paths = sorted(
        path
        for path in directory.iterdir()
        if path.is_file()
        and get_file_stem(path) != path.name
        and path.name != INDEX
        and path.suffix != ".cls"
    )
    names = [normalize_text(get_file_stem(path)) for path in paths]
    studies = {}
    if (directory / INDEX).exists():
        metadata = to_text_frame(read_table(directory / INDEX), 0)
        studies = {name: study for name, study in metadata.get("study", {}).items() if study}
    if len(set(names)) < len(names):
        raise InputError(f"{directory}: two data sets have the same name. Rename one of them.")
    if len({studies.get(name, name) for name in names}) < MIN_STUDIES:
        raise InputError(
            f"{directory}: learning takes data sets from at least {MIN_STUDIES} studies, and there "
            f"are only {format_name_list(names) or 'none'}. Add more."
        )
    return Corpus(paths, studies)


def build_corpus_table(
    corpus: Corpus, settings: MetaLearning, ingestion: Ingestion, workers: Workers, seed: int
) -> pd.DataFrame:
    """Build the forecaster's training table from ``corpus``."""
    datasets = [
        prepare_dataset(name, files, settings, ingestion)
        for path in corpus.paths  # one at a time, since only a few of their genes are kept
        for name, files in read_data_sets([path]).items()
    ]
    config = MeasurementConfig(settings.repeats, settings.balancing)
    table = build_training_table(
        datasets, corpus.studies, config, workers, n_copies=settings.copies, seed=seed
    )
    return table.assign(settings=settings.preparation)


def read_training_table(path: Path) -> pd.DataFrame:
    """Read a table that ``beatnull learn`` wrote."""
    try:
        table = pd.read_csv(path, converters=dict.fromkeys(["dataset", "study", "settings"], str))
        required = table[["format_version", "dataset", "study", "kind", "settings", *ERRORS]]
        version = required.iloc[0, 0]
    except (OSError, EOFError, ValueError, LookupError) as error:
        raise InputError(
            f"{path}: this is not a table from beatnull learn. Build it again."
        ) from error
    if version != FORMAT_VERSION:
        raise InputError(f"{path}: a newer beatnull wrote this table. Upgrade to use it.")
    return table
