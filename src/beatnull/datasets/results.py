"""Kedro datasets for result files, which are staged and then published together."""

import json
from pathlib import Path
from typing import Any

import pandas as pd
from kedro_datasets.pandas import CSVDataset
from kedro_datasets.plotly import JSONDataset
from kedro_datasets.text import TextDataset

from beatnull.datasets.base import PathDataset
from beatnull.execution.files import write_text
from beatnull.execution.publishing import get_staging_directory
from beatnull.io.readers.cells import normalize_text
from beatnull.io.readers.writing import write_csv
from beatnull.prediction.model_artifact import ModelArtifact, read_models

_TEXT_COLUMNS = (
    "panel other_panel drug other_drug name dataset study sample gene class metric "
    "adjusted_for explained_by determined_by limitation variable block gene_set leading_genes "
    "substitutes added_test note"
).split()


class Result:
    """A mixin that saves to the staging directory, and loads from it while a run lasts."""

    _filepath: Any

    @property
    def path(self) -> Path:
        """The path of the published result."""
        return Path(self._filepath)

    @property
    def output_directory(self) -> Path:
        """The output directory that holds the result and its manifest."""
        return self.path.parent

    def _get_save_path(self) -> Any:
        return get_staging_directory(self.output_directory) / self.path.relative_to(
            self.output_directory
        )

    def _get_load_path(self) -> Any:
        return self._get_save_path() if self._get_save_path().exists() else self.path

    def _exists(self) -> bool:
        return self._get_load_path().exists()


class ResultTableDataset(Result, CSVDataset):
    """A CSV file that is safe to open in a spreadsheet, and in which drug 007 stays 007."""

    def load(self) -> pd.DataFrame:
        """Read the table exactly as it was saved."""
        columns = pd.read_csv(self._get_load_path(), nrows=0).columns
        return pd.read_csv(
            self._get_load_path(),
            converters=dict.fromkeys(_TEXT_COLUMNS, normalize_text),
            keep_default_na=False,
            na_values={name: [""] for name in columns if name not in _TEXT_COLUMNS},
            **self._load_args,
        )

    def save(self, data: pd.DataFrame) -> None:
        """Stage the table."""
        write_csv(data, self._get_save_path())


class ReportDataset(Result, TextDataset):
    """A page of HTML."""

    DEFAULT_FS_ARGS = {  # noqa: RUF012
        "open_args_load": {"mode": "r", "encoding": "utf-8"},
        "open_args_save": {"mode": "w", "encoding": "utf-8"},
    }


class FigureDataset(Result, JSONDataset):
    """A plotly figure as a plain dictionary, in the file ``NAME.json`` of a directory."""

    def __init__(self, *, filepath: str, name: str, **options: Any) -> None:
        super().__init__(filepath=f"{filepath}/{name}.json", **options)

    @property
    def output_directory(self) -> Path:
        return self.path.parents[1]

    def load(self) -> dict[str, Any]:
        """Read the figure; `plotly.io.show` displays it."""
        return self.preview()

    def save(self, data: dict[str, Any]) -> None:
        """Stage the figure."""
        write_text(self._get_save_path(), json.dumps(data))


class ImagesDataset(Result, PathDataset):
    """A directory of files, as bytes by their names."""

    def load(self) -> dict[str, bytes]:
        """Read the files."""
        return {path.name: path.read_bytes() for path in self._get_load_path().glob("*")}

    def save(self, data: dict[str, bytes]) -> None:
        """Stage the files."""
        self._get_save_path().mkdir(parents=True, exist_ok=True)
        for name, contents in data.items():
            (self._get_save_path() / name).write_bytes(contents)


class ModelsDataset(Result, PathDataset):
    """A directory with one JSON file per final model."""

    def load(self) -> list[ModelArtifact]:
        """Read the models."""
        return read_models(self._get_load_path()) if self._exists() else []

    def save(self, data: list[ModelArtifact]) -> None:
        """Stage the models."""
        self._get_save_path().mkdir(parents=True, exist_ok=True)
        for model in data:
            write_text(self._get_save_path() / model.file_name, model.model_dump_json())
