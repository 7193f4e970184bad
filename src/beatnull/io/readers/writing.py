"""Write CSV files in which spreadsheets evaluate no text as a formula."""

import csv
import filecmp
import gzip
import io
import tempfile
from pathlib import Path
from typing import TextIO

import numpy as np
import pandas as pd

from beatnull.execution.files import write_atomically
from beatnull.io.readers.cells import is_formula_like

_CELLS_PER_CHUNK = 1_000_000


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table without its index. Text that looks like a formula gets an apostrophe."""
    with write_atomically(path) as temporary, temporary.open("wb") as file:
        packed = gzip.GzipFile("", "wb", fileobj=file, mtime=0) if path.suffix == ".gz" else file
        with io.TextIOWrapper(packed, encoding="utf-8", newline="") as text:
            _write_rows(table, text)


def format_csv(table: pd.DataFrame) -> str:
    """Return what `write_csv` would write."""
    _write_rows(table, text := io.StringIO())
    return text.getvalue()


def _write_rows(table: pd.DataFrame, text: TextIO) -> None:
    text_columns = [index for index, dtype in enumerate(table.dtypes) if dtype.kind == "O"]
    writer = csv.writer(text, lineterminator="\n")  # three times as fast as pandas on a wide table
    writer.writerow(map(_escape_formula, table.columns))
    n_rows = 1 + _CELLS_PER_CHUNK // table.shape[1]
    for start in range(0, len(table), n_rows):
        cells = table.iloc[start : start + n_rows].to_numpy(object, copy=True, na_value=None)
        cells[:, text_columns] = np.frompyfunc(_escape_formula, 1, 1)(cells[:, text_columns])
        writer.writerows(cells.tolist())


def contains_table(path: Path, table: pd.DataFrame) -> bool:
    """Return whether ``path`` already holds exactly what `write_csv` would write."""
    with tempfile.TemporaryDirectory() as directory:
        write_csv(table, Path(directory) / path.name)
        return filecmp.cmp(Path(directory) / path.name, path, shallow=False)


def _escape_formula(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and is_formula_like(cell) else cell
