"""Kedro datasets for the user's input files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from kedro.io import DatasetError

from beatnull.config import Reading
from beatnull.datasets.base import PathDataset
from beatnull.errors import InputError, format_name_list
from beatnull.io.files import PanelFiles, read_panel_files
from beatnull.io.readers.reading import read_table
from beatnull.io.readers.table import Table
from beatnull.io.schema import read_schema
from beatnull.meta_learning.corpus import Corpus, list_corpus, read_data_sets, read_training_table
from beatnull.meta_learning.preparation import TwoClassFiles
from beatnull.options import FILE_ROLES
from beatnull.prediction.missing_models import require_models
from beatnull.prediction.model_artifact import ModelArtifact

_REQUIRED = {"expression", "response", "unit"}
_OPTIONS = set(Reading.model_fields)


class Input[Data](PathDataset[Data]):
    """Files that are read and never written."""

    def save(self, data: Data) -> None:
        """Refuse, because inputs are never overwritten."""
        raise DatasetError(f"{self._filepath} is an input and cannot be saved.")

    def get_state(self) -> list[object]:
        """Return the options, and the size and modification time of each file."""
        files = [file for path in self._list_paths() for file in (path, *sorted(path.rglob("*")))]
        stats = [file.stat() for file in files if file.is_file()]
        return [self._describe(), *((stat.st_size, stat.st_mtime_ns) for stat in stats)]

    def _describe(self) -> dict[str, Any]:
        return {"filepath": ", ".join(map(str, self._list_paths()))}

    def _list_paths(self) -> list[Path]:
        return [self._filepath]


class TableDataset(Input[Table]):
    """A file in any format that beatnull reads, or a directory of CEL files with their ``cdf``."""

    def __init__(self, *, cdf: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._cdf = Path(cdf) if cdf else None

    def load(self) -> Table:
        """Read the file."""
        return read_table(self._filepath, cdf=self._cdf)


class PanelFilesDataset(Input[dict[str, PanelFiles]]):
    """The files of one or more panels, with paths relative to ``filepath``.

    Each entry of ``panels`` has ``expression``, ``response`` and ``unit``, and may have
    ``samples``, ``platform``, ``aliases``, ``cdf``, ``drug_names``, ``genes``, ``gene_sets``,
    ``schema`` and ``shared_with``; ``blocks``, with a path by name; the default ``drugs``; and the
    options of `Reading`.
    """

    def __init__(self, *, panels: dict[str, dict[str, Any]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._panels = panels

    def load(self) -> dict[str, PanelFiles]:
        """Read every panel's tables."""
        return {str(name): self._read_panel(name, entry) for name, entry in self._panels.items()}

    def _list_paths(self) -> list[Path]:
        return [
            self._filepath / path
            for entry in self._panels.values()
            for role, value in entry.items()
            if role in FILE_ROLES
            for path in (value.values() if isinstance(value, dict) else [value])
        ]

    def _describe(self) -> dict[str, Any]:
        return super()._describe() | {"panels": self._panels}

    def _read_panel(self, name: str, entry: dict[str, Any]) -> PanelFiles:
        allowed = (FILE_ROLES - _REQUIRED) | _OPTIONS | {"drugs"}
        if invalid_keys := (_REQUIRED - set(entry)) | (set(entry) - _REQUIRED - allowed):
            raise InputError(
                f"Catalog, panel {name!r}: {format_name_list(sorted(invalid_keys))} is missing or "
                f"unknown. A panel needs {format_name_list(sorted(_REQUIRED))}, and may have "
                f"{format_name_list(sorted(allowed), 30)}."
            )
        if not isinstance(blocks := entry.get("blocks", {}), dict):
            raise InputError(f"Catalog, panel {name!r}: write blocks as NAME: FILE, one per line.")
        paths = {key: self._filepath / entry[key] for key in FILE_ROLES & set(entry) - {"blocks"}}
        blocks = {key: self._filepath / path for key, path in blocks.items()}
        files = read_panel_files(entry["unit"], blocks=blocks, **paths)
        options = {key: value for key, value in entry.items() if key in _OPTIONS}
        return replace(files, options=options, drugs=list(map(str, entry.get("drugs", ()))))


class DataSetFilesDataset(Input[dict[str, TwoClassFiles]]):
    """Two-class data sets, by their names. The ``files`` are relative to ``filepath``."""

    def __init__(
        self,
        *,
        files: list[str],
        samples: str | None = None,
        schema: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._files, self._samples, self._schema = files, samples, schema

    def load(self) -> dict[str, TwoClassFiles]:
        """Read every data set."""
        samples = read_table(self._filepath / self._samples) if self._samples else None
        schema = read_schema(self._filepath / self._schema if self._schema else None)
        files = read_data_sets([self._filepath / file for file in self._files], samples)
        return {name: replace(entry, schema=schema) for name, entry in files.items()}

    def _list_paths(self) -> list[Path]:
        return [
            self._filepath / file for file in (*self._files, self._samples, self._schema) if file
        ]


class CorpusDataset(Input[Corpus]):
    """A directory of two-class data sets for the forecaster to learn from. It need not exist."""

    def load(self) -> Corpus:
        """List the data sets, which are too many to hold at once."""
        return list_corpus(self._filepath) if self._filepath.exists() else Corpus([], {})


class SavedModelsDataset(Input[list[ModelArtifact]]):
    """One final model, or a directory of them."""

    def load(self) -> list[ModelArtifact]:
        """Read the models."""
        return require_models(self._filepath)


class TrainingTableDataset(Input[pd.DataFrame]):
    """Characteristics and measured errors of known data sets, from ``beatnull learn``."""

    def load(self) -> pd.DataFrame:
        """Read the table."""
        return read_training_table(self._filepath)
