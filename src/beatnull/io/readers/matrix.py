"""Extract a numeric matrix, with samples in rows, from a `Table`."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.readers.cells import DecimalMark, parse_number
from beatnull.io.readers.limits import MAX_NARROW_COLUMNS
from beatnull.io.readers.table import Axis, Table
from beatnull.naming import columns as known
from beatnull.naming.columns import find_columns, is_named

_CENSORED = re.compile(r"(?:[<>]=?|[≤≥])(.+)")
_MIN_RATIO = 5  # times as many, or as large


@dataclass
class Matrix:
    """Numbers with samples in rows. Ids and column names may repeat.

    Attributes
    ----------
    annotations : DataFrame
        Text about the samples, in the same rows.
    symbols : list of str, optional
        Each column's gene symbol, if the file gives them beside its probe ids.
    aliases : list of list of str
        The file's other names for the features: one list per field, with an entry per column.
    """

    source: str
    values: pd.DataFrame
    annotations: pd.DataFrame
    symbols: list[str] | None = None
    aliases: list[list[str]] = field(default_factory=list)

    def select_rows(self, mask: np.ndarray) -> Matrix:
        """Return the samples in ``mask``, without a copy if those are all."""
        if mask.all():
            return self
        return replace(self, values=self.values[mask], annotations=self.annotations[mask])

    def select_columns(self, columns: np.ndarray) -> Matrix:
        """Return the features at the indices ``columns``, without a copy if those are all."""
        symbols, *aliases = (
            names and [names[column] for column in columns]
            for names in (self.symbols or [], *self.aliases)
        )
        values = self.values.take(columns, axis=1)
        return replace(self, values=values, symbols=symbols or None, aliases=aliases)


def find_id_column(table: Table) -> int:
    """Return the first column, unless it holds row numbers, measurements or few distinct values."""
    leading = range(min(len(table.header) - 1, MAX_NARROW_COLUMNS))
    first = next((column for column in leading if any(table.text(column))), 0)
    is_row_number, name = is_row_number_column(table, first), table.header[first]
    if is_row_number and known.is_id_name(table.header[first + 1]):
        return first + 1
    text_columns = sorted(filter(table.is_text_column, table.strings))
    distinct_count = len(set(table.text(first)))
    is_doubtful = (
        not known.is_id_name(name)
        and not is_named(name, known.FEATURE_NAMES)
        and (
            distinct_count <= max(len(table.lines) / 10, len(table.lines) > 1)
            or (bool(name) and text_columns == [len(table.header) - 1])
        )
    )
    if is_row_number or is_doubtful or table.has_fractions(first):
        for column in text_columns:
            if table.header[column] and len(set(table.text(column))) > max(
                len(table.lines) / 2, is_doubtful * 0.9 * distinct_count
            ):
                return column
    return first


_UNNAMED = ("", "Unnamed: 0", "index", "#", "No", "No.", "...1")


def is_row_number_column(table: Table, column: int) -> bool:
    """Return whether a column holds row numbers added by R, pandas or a spreadsheet."""
    numbers = table.numbers[:, column]
    rises = (np.diff(numbers) > 0).all() and (numbers < 100 * len(numbers)).all()
    return table.header[column] in _UNNAMED and bool(rises)


def list_sample_ids(table: Table, axis: Axis) -> list[str]:
    """Return the sample ids under the assumption that samples lie along ``axis``."""
    ids = find_id_column(table)
    if axis == "rows":
        return table.text(ids)
    others = {ids, *find_annotation_columns(table, axis, ids)}
    return [name for column, name in enumerate(table.header) if name and column not in others]


def infer_sample_axis(table: Table) -> Axis | None:
    """Return the sample axis by the first criterion that discriminates, or None."""
    if table.samples_in:
        return table.samples_in
    ids = find_id_column(table)
    corner, across, down = table.header[ids], table.header, table.text(ids)
    about_features = "|".join([known.GENE_IDS, known.GENE_SYMBOLS, "nsc|drug|drug name|compound"])
    spread_down, spread_across = _compute_median_spreads(table)
    signs = [  # for rows, and for columns
        (known.has_gene_names(across), known.has_gene_names(down)),
        (known.has_sample_accessions(down), known.has_sample_accessions(across)),
        (
            bool(find_columns(across[:MAX_NARROW_COLUMNS], known.SAMPLE_ANNOTATIONS)),
            is_named(corner, about_features),
        ),
        (
            len(across) > max(999, _MIN_RATIO * len(down)),
            len(down) > max(999, _MIN_RATIO * len(across)),
        ),
        (spread_across > _MIN_RATIO * spread_down, spread_down > _MIN_RATIO * spread_across),
        (known.is_id_name(corner), False),
    ]
    return next(("rows" if rows else "columns" for rows, columns in signs if rows != columns), None)


def require_axis(table: Table, given: Axis | None) -> Axis:
    """Return the given or inferred sample axis, and raise if there is neither."""
    if axis := given or infer_sample_axis(table):
        return axis
    n_rows, n_columns = table.numbers.shape
    raise InputError(
        f"{table.source}: nothing shows whether its {n_rows:,} rows or its {n_columns - 1:,} "
        "columns are the samples. Say so with --samples-in rows or --samples-in columns."
    )


def _compute_median_spreads(table: Table) -> tuple[float, float]:
    """Return the standard deviations of the row medians and of the column medians."""
    corner = table.numbers[
        :300, MAX_NARROW_COLUMNS if len(table.header) > 3 * MAX_NARROW_COLUMNS else 1 :
    ][:, :300]
    corner = np.arcsinh(corner[:, np.isfinite(corner).all(axis=0)])
    if min(corner.shape) < 10:
        return 0, 0
    return np.median(corner, axis=1).std(), np.median(corner, axis=0).std()


def read_matrix(
    table: Table,
    axis: Axis,
    *,
    ids: int | None = None,
    described: list[int] | None = None,
    allow_censored: bool = False,
) -> Matrix:
    """Separate the measurements from the ids and annotations, with samples in rows.

    ``ids`` is the column that names the rows, and ``described`` are the other columns that hold
    no measurements. Each is inferred if it is None.
    """
    if not len(table.lines):
        raise InputError(
            f"{table.source}: the series matrix has no values, as is usual for sequencing. Give "
            "the counts from the series' supplementary files as the expression."
        )
    ids = find_id_column(table) if ids is None else ids
    table = drop_summary_rows(table, ids)
    described = find_annotation_columns(table, axis, ids) if described is None else described
    measured = find_value_columns(table, {ids, *described})
    numbers = _read_numbers(table, measured, allow_censored)
    labels, names = table.text(ids), [table.header[column] for column in measured]
    if axis == "rows":
        table.require_row_names(ids, numbers)
        values, unique = pd.DataFrame(numbers, labels, names, copy=False), list(table.labels)
        texts = {
            unique[column]: table.get_labels(column) for column in described if table.header[column]
        }
    else:
        labels = [
            label or (f"row {line}" if np.isfinite(row).any() else "")
            for label, line, row in zip(labels, table.lines, numbers, strict=True)
        ]
        values = pd.DataFrame(numbers.T, names, labels, copy=False)
        texts = {
            next(filter(None, row[: measured[0]]), f"header {number}"): [
                row[column] for column in measured
            ]
            for number, row in enumerate(table.extra_headers, start=2)
        }
    annotations = pd.DataFrame(texts, values.index, dtype="str")
    if (given := table.annotations) is not None:
        annotations = given[~given.index.duplicated()].reindex(values.index, fill_value="")
    return Matrix(table.source, values, annotations)


def _read_numbers(table: Table, columns: list[int], allow_censored: bool) -> np.ndarray:
    """Return the numbers of ``columns``, as a view if they are contiguous."""
    if columns[-1] - columns[0] + 1 == len(columns):
        numbers = table.numbers[:, columns[0] : columns[-1] + 1]
    else:
        numbers = np.take(table.numbers, columns, axis=1)
    for index, column in enumerate(columns):
        for row, strings in table.strings.get(column, {}).items():
            bound = parse_bound(strings, table.decimal_mark) if allow_censored else None
            if bound is None:
                raise table.make_cell_error(
                    row, column, describe_parse_error(strings, table.decimal_mark)
                )
            numbers = numbers if numbers.base is None else numbers.copy()
            numbers[row, index] = bound
    return numbers


def parse_bound(strings: str, mark: DecimalMark) -> float | None:
    """Parse ``>10`` as 10 and ``Inf`` as infinity. Return None for other strings."""
    if re.fullmatch(r"[-+]?inf(inity)?", strings, re.IGNORECASE):
        return float(strings)
    bound = _CENSORED.fullmatch(strings)
    number = parse_number(bound[1], mark) if bound else None
    return number if number is not None and np.isfinite(number) else None


def describe_parse_error(strings: str, mark: DecimalMark) -> str:
    """Return the error message for a string in a numeric column."""
    remedy = "Correct it, or leave the cell empty if the value is missing."
    if mark is DecimalMark.UNCLEAR and strings[-4:-3] in (",", "."):
        remedy = (
            "Its separator may mark decimals or thousands; save it without thousands, or as xlsx."
        )
    return f"{strings[:40]!r} is not a number. {remedy}"


def drop_summary_rows(table: Table, ids: int) -> Table:
    """Drop trailing rows of totals or means."""
    labels, size = table.text(ids), len(table.lines)
    while size > 1 and find_columns(labels[size - 1 : size], known.SUMMARIES):
        size -= 1
    if size == len(labels):
        return table
    note = f"{table.title}: the closing rows {format_name_list(labels[size:])} are no data."
    table.notes.extend({note} - set(table.notes))
    strings = {
        column: {row: cell for row, cell in cells.items() if row < size}
        for column, cells in table.strings.items()
    }
    spelling = [column[:size] for column in table.spelling]
    return replace(
        table,
        numbers=table.numbers[:size],
        strings=strings,
        spelling=spelling,
        lines=table.lines[:size],
    )


def find_annotation_columns(table: Table, axis: Axis, ids: int) -> list[int]:
    """Return the columns that annotate the rows and hold no measurements."""
    gene_annotation_names = "|".join(
        [known.GENE_ANNOTATIONS, known.GENE_SYMBOLS, known.GENE_IDS, "nsc|drug id"]
    )
    named = find_columns(
        table.header, known.SAMPLE_ANNOTATIONS if axis == "rows" else gene_annotation_names
    )
    # Upper-case names such as AGE or GI may be genes or samples, unless they lead the table.
    columns = {column for column in named if column < 16 or not table.header[column].isupper()}
    if table.annotations is not None and axis == "rows":
        declared = set(table.annotations.columns)
        columns |= {column for column, name in enumerate(table.header) if name in declared}
    columns.update(filter(table.is_text_column, table.strings))
    if axis == "rows" and not table.samples_in:
        # A column that most of the rows of feature names leave empty is no feature.
        rows = [row for row in table.extra_headers if len(set(row)) > len(row) / 4]
        for column, cells in enumerate(zip(*rows, strict=True)):
            if cells.count("") > max(len(rows) / 2, 1):
                columns.add(column)
    if len(table.header) > 2:
        columns.update(find_columns(table.header, known.SUMMARIES))
    columns.update(column for column in range(ids) if table.header[column] in _UNNAMED)
    return sorted(columns - {ids})


def find_value_columns(table: Table, others: set[int]) -> list[int]:
    """Return the named columns that are not in ``others``. Raise on unnamed values."""
    columns = [column for column in range(len(table.header)) if column not in others]
    for column in (column for column in columns if not table.header[column]):
        for row in np.flatnonzero(np.isfinite(table.numbers[:, column])).tolist():
            raise InputError(
                f"{table.source}, row {table.lines[row]}, column {column + 1}: the column "
                "has values but no name. Name or remove it."
            )
    if named := [column for column in columns if table.header[column]]:
        return named
    raise InputError(
        f"{table.source}: no column holds numbers. Check that this is the right file; "
        "for an outcome of classes, use --unit class."
    )
