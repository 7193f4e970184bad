"""Derived tables: transposed, made of sample annotations, or as a data frame of text."""

from dataclasses import dataclass, replace
from typing import override

import numpy as np
import pandas as pd

from beatnull.io.readers.cells import DecimalMark
from beatnull.io.readers.frames import convert_frame
from beatnull.io.readers.table import Table


@dataclass(eq=False)
class _TransposedTable(Table):
    """A table whose ``lines`` count rows, and whose columns were the file's ``source_lines``."""

    source_lines: tuple[int, ...] = ()

    @override
    def format_position(self, row: int, column: int) -> str:
        return f"{self.source}, row {self.source_lines[column]}, column {self.spelling[0][row]!r}"


def transpose_table(table: Table, columns: list[int], ids: list[str], names: list[str]) -> Table:
    """Return ``columns`` as rows named ``ids``, and the rows as columns named ``names``."""
    frame = pd.DataFrame(table.numbers[:, columns].T, pd.Index(ids, name="sample"), names)
    result = replace(convert_frame(table.source, frame, table.decimal_mark), sheet=table.sheet)
    for new_row, column in enumerate(columns):
        cells = table.strings.get(column, {}) | table.ambiguous_cells.get(column, {})
        for row, cell in cells.items():
            result.parse_cells(row + 1, [(new_row, cell)])
    return _TransposedTable(**vars(result), source_lines=(0, *table.lines))


def build_annotation_table(table: Table, annotations: pd.DataFrame) -> Table:
    """Return the sample ``annotations`` of ``table`` as a table with samples in rows."""
    frame = annotations.rename_axis("sample").reset_index(allow_duplicates=True)
    result = convert_frame(table.source, frame, table.decimal_mark)
    return replace(result, samples_in="rows", has_ids=table.has_ids, sheet=table.sheet)


def to_text_frame(table: Table, ids: int, columns: list[int] | None = None) -> pd.DataFrame:
    """Return ``columns``, by default all named ones, as text by id. Missing cells are empty."""
    if columns is None:
        columns = [column for column, name in enumerate(table.header) if name and column != ids]
    text = pd.DataFrame(
        {column: table.get_labels(column) for column in columns}, table.text(ids), dtype="str"
    )
    text.columns = pd.Index([table.header[column] for column in columns], dtype="str")
    return text[text.index != ""]


def select_columns(table: Table, columns: list[int]) -> Table:
    """Return the table with only ``columns``, which must be in ascending order."""
    strings, ambiguous = (
        {index: cells[column] for index, column in enumerate(columns) if column in cells}
        for cells in (table.strings, table.ambiguous_cells)
    )
    header, *extra_headers = (
        [row[column] for column in columns] for row in table.header_rows.values()
    )
    return replace(
        table,
        header=header,
        extra_headers=extra_headers,
        numbers=table.numbers[:, columns],
        spelling=[table.spelling[column] for column in columns if column < len(table.spelling)],
        strings=strings,
        ambiguous_cells=ambiguous,
    )


def assemble_table(
    source: str,
    sample_fields: dict[str, list[str]],
    feature_fields: dict[str, list[str]],
    values: np.ndarray,
    mark: DecimalMark = DecimalMark.POINT,
) -> Table:
    """Return a wide table of ``values``, which has a row per sample and a column per feature.

    Each of ``sample_fields`` becomes a leading column, and each of ``feature_fields`` a header row.
    """
    padding = [""] * (len(sample_fields) - 1)
    rows = [[label, *padding, *names] for label, names in feature_fields.items()]
    table = Table(
        source,
        [*sample_fields, *next(iter(feature_fields.values()))],
        np.hstack([np.empty((len(values), len(sample_fields))), values]),
        list(sample_fields.values()),
        range(1, len(values) + 1),
        mark,
        samples_in="rows",
        extra_headers=rows,
    )
    for column, cells in enumerate(table.spelling):
        table.parse_cells(column, enumerate(cells))
    return table
