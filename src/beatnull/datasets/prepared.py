"""Assembled panels and prepared data sets on disk."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beatnull.data.dataset import Dataset, Datasets, FeatureBlock
from beatnull.data.outcomes import OUTCOME_TYPES
from beatnull.datasets.base import PathDataset
from beatnull.errors import InputError
from beatnull.execution.files import write_atomically, write_text
from beatnull.meta_learning.preparation import TwoClassDataset
from beatnull.migrations import migrate_panel

FORMAT_VERSION = 3

_MATRICES = "values", "background", "all_genes"


class PanelsDataset(PathDataset[Datasets]):
    """A directory with ``panels.json``, and each dataset's tables under its index.

    Matrices are NumPy files, because Parquet is slow with thousands of columns.
    """

    def load(self) -> Datasets:
        """Read the datasets."""
        index = json.loads((self._filepath / "panels.json").read_bytes())
        if (version := index["format_version"]) > FORMAT_VERSION:
            raise InputError(f"{self._filepath}: a newer beatnull wrote this dataset. Upgrade.")
        return {
            entry["name"]: _read_dataset(self._filepath / str(number), entry)
            if version == FORMAT_VERSION
            else migrate_panel(self._filepath / str(number), entry, version, _read_matrix)
            for number, entry in enumerate(index["panels"])
        }

    def save(self, data: Datasets) -> None:
        """Write the datasets."""
        entries = [
            _write_dataset(self._filepath / str(number), dataset)
            for number, dataset in enumerate(data.values())
        ]
        index = {"format_version": FORMAT_VERSION, "panels": entries}
        write_text(self._filepath / "panels.json", json.dumps(index))


def _write_dataset(directory: Path, dataset: Dataset) -> dict[str, Any]:
    """Write the tables of ``dataset``, and return its other fields."""
    for name in ("samples", "structure"):
        with write_atomically(directory / f"{name}.parquet") as temporary:
            getattr(dataset, name).to_parquet(temporary)
    for number, block in enumerate(dataset.blocks.values()):
        for name in _MATRICES:
            _write_matrix(getattr(block, name), directory / f"{number}_{name}.npy")
    with write_atomically(directory / "outcomes.npy") as temporary:
        np.save(temporary, [outcome.values for outcome in dataset.outcomes.values()])
    return _omit_fields(dataset, "samples", "structure") | {
        "blocks": {name: _omit_fields(block, *_MATRICES) for name, block in dataset.blocks.items()},
        "outcomes": [_omit_fields(outcome, "values") for outcome in dataset.outcomes.values()],
    }


def _read_dataset(directory: Path, entry: dict[str, Any]) -> Dataset:
    blocks = {
        name: FeatureBlock(
            **fields | {key: _read_matrix(directory / f"{number}_{key}.npy") for key in _MATRICES}
        )
        for number, (name, fields) in enumerate(entry["blocks"].items())
    }
    outcomes = {
        fields["name"]: OUTCOME_TYPES[fields["unit"]](values, **fields)
        for fields, values in zip(
            entry["outcomes"], np.load(directory / "outcomes.npy"), strict=True
        )
    }
    tables = {
        name: pd.read_parquet(directory / f"{name}.parquet") for name in ("samples", "structure")
    }
    return Dataset(**{**entry, **tables, "blocks": blocks, "outcomes": outcomes})


def _omit_fields(instance: object, *names: str) -> dict[str, Any]:
    return {name: value for name, value in vars(instance).items() if name not in names}


def _write_matrix(table: pd.DataFrame, path: Path) -> None:
    with write_atomically(path) as temporary:
        np.save(temporary, np.ascontiguousarray(table, float))
    write_text(
        path.with_suffix(".json"), json.dumps([[axis.name, axis.tolist()] for axis in table.axes])
    )


def _read_matrix(path: Path) -> pd.DataFrame:
    labels = json.loads(path.with_suffix(".json").read_bytes())
    rows, columns = (pd.Index(names, dtype="str", name=title) for title, names in labels)
    return pd.DataFrame(np.load(path), rows, columns, copy=False)


class DataSetsDataset(PathDataset[list[TwoClassDataset]]):
    """A directory with ``data_sets.json`` and a Parquet file per data set, genes in rows."""

    def load(self) -> list[TwoClassDataset]:
        """Read the data sets."""
        index = json.loads((self._filepath / "data_sets.json").read_bytes())
        data_sets = []
        for number, entry in enumerate(index["data_sets"]):
            X = np.array(pd.read_parquet(self._filepath / f"{number}.parquet").T, order="C")
            data_sets.append(TwoClassDataset(X=X, y=np.array(entry.pop("classes")), **entry))
        return data_sets

    def save(self, data: list[TwoClassDataset]) -> None:
        """Write the data sets."""
        for number, data_set in enumerate(data):
            with write_atomically(self._filepath / f"{number}.parquet") as temporary:
                pd.DataFrame(data_set.X.T).rename(columns=str).to_parquet(temporary)
        entries = [
            {
                "name": data_set.name,
                "classes": data_set.y.tolist(),
                "notes": data_set.notes,
                "routine_notes": data_set.routine_notes,
                "n_available": data_set.n_available,
            }
            for data_set in data
        ]
        index = {"format_version": 2, "data_sets": entries}
        write_text(self._filepath / "data_sets.json", json.dumps(index))
