"""The cells of a file, before its rows and columns have roles."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import islice
from pathlib import PurePath
from typing import Literal

import numpy as np
import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.readers.cells import (
    AMBIGUOUS_TOKENS,
    MISSING_TOKENS,
    DecimalMark,
    format_number,
    normalize_text,
    parse_number,
)

Axis = Literal["rows", "columns"]

NO_AMPLIFICATION = re.compile(r"(?i)undet(ermined|\.)?|no ?(c[tqp]|amp\w*)")
NOT_DETECTED = re.compile(
    rf"(?i){NO_AMPLIFICATION.pattern[4:]}|(not |un)detect(ed|able)|filtered|bdl|blq|oor ?<?"
    r"|(< ?|below )?(l?lo[dq]|detection.*)"
)
_NUMBER_LIKE = re.compile(r"[<>≤≥= ]*[-+]?([\d.,]+([eE][-+]?\d+)?( ?[mµμunp]M)?|[Ii]nf)")


@dataclass(eq=False)
class Table:
    """A header and the cells below it.

    Attributes
    ----------
    source : str
        The file, as messages name it.
    numbers : ndarray of shape (n_rows, n_columns)
        NaN where a cell is missing or holds a string.
    strings : dict
        The cells that are neither numbers nor missing, by column and then by row.
    spelling : list of list of str
        The leading columns as written, because an id such as 007 is not the number 7.
    lines : sequence of int
        The line number of each row.
    samples_in : {"rows", "columns"}, optional
        Set if the format settles it.
    annotations : DataFrame, optional
        What the format says about each sample besides its values, as text.
    has_ids : bool
        False if the format has no sample ids, so that only the order tells samples apart.
    extra_headers : list of list of str
        Further rows that name the columns, such as the measure below each drug's name.
    ambiguous_cells : dict
        Like ``strings``, for cells such as ND that are missing among numbers but may be a class.
    sheet : str, optional
        The table's name in a workbook.
    sheets : list of Table
        All of that workbook's tables.
    quantity, quantities, read_quantity
        For a source with several matrices, such as AnnData's layers: the one that the table holds
        (None if the choice was arbitrary), all of them, and the function that reads another.
    is_per_sample : bool
        Whether each row came from a file of its own.
    pivots : dict
        The wide forms of a long table that were computed, by the schema entries that define them.
    columnar : DataFrame, optional
        The cells of a table that is too long to be anything but a long table. ``numbers`` and
        ``spelling`` then hold only its first rows.
    """

    source: str
    header: list[str]
    numbers: np.ndarray
    spelling: list[list[str]]
    lines: Sequence[int]
    decimal_mark: DecimalMark = DecimalMark.POINT
    strings: dict[int, dict[int, str]] = field(default_factory=dict)
    samples_in: Axis | None = None
    annotations: pd.DataFrame | None = None
    has_ids: bool = True
    extra_headers: list[list[str]] = field(default_factory=list)
    ambiguous_cells: dict[int, dict[int, str]] = field(default_factory=dict)
    sheet: str | None = None
    sheets: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    quantity: str | None = None
    quantities: list[str] = field(default_factory=list)
    read_quantity: Callable[[str], Table] | None = None
    columnar: pd.DataFrame | None = None
    is_per_sample: bool = False
    pivots: dict[str, Table] = field(default_factory=dict)

    @cached_property
    def labels(self) -> dict[str, int]:
        """The index of each column by a unique label: its name, ``name #2`` or ``column 3``."""
        names = (name or f"column {index}" for index, name in enumerate(self.header, 1))
        return {label: index for index, label in enumerate(number_repeated_names(names))}

    @property
    def header_rows(self) -> dict[str, list[str]]:
        """Each header row by a unique label: ``header`` for the first, or else its first cell."""
        names = ["header", *(next(filter(None, row), "header") for row in self.extra_headers)]
        return dict(
            zip(number_repeated_names(names), [self.header, *self.extra_headers], strict=True)
        )

    def get_index(self, label: str) -> int:
        """Return the index of the column that the schema calls ``label``."""
        return (
            self.labels[label] if label in self.labels else self.require_column(label, "--schema")
        )

    def get_header_row(self, label: str) -> list[str]:
        """Return the header row that the schema calls ``label``."""
        if label not in (rows := self.header_rows):
            raise InputError(
                f"{self.source}: there is no header row {label!r}. It has "
                f"{format_name_list(rows, 30)}. Correct --schema."
            )
        return rows[label]

    def factorize_column(self, column: int) -> tuple[np.ndarray, list[str]]:
        """Return each row's code, which is -1 for a missing value, and the distinct cells."""
        cells = pd.Series(self.text(column)) if self.columnar is None else self.columnar[column]
        codes, levels = (
            (cells.cat.codes.to_numpy(), cells.cat.categories)
            if cells.dtype == "category"
            else pd.factorize(cells)
        )
        texts = pd.Series([normalize_text(str(level)) for level in levels], dtype="str")
        texts = texts.str.removesuffix(".0") if cells.dtype.kind == "f" else texts
        merged, distinct = pd.factorize(texts.mask(texts.isin(MISSING_TOKENS | AMBIGUOUS_TOKENS)))
        return np.append(merged, -1).astype(np.int32)[codes], list(distinct)

    def get_numbers(self, column: int) -> np.ndarray | None:
        """Return the numbers of a column, or None if it holds text."""
        if self.columnar is None:
            return None if self.is_text_column(column) else self.numbers[:, column]
        return self.columnar[column].to_numpy() if self.columnar[column].dtype.kind == "f" else None

    @property
    def title(self) -> str:
        """The file name without its directory, and the sheet name."""
        name = PurePath(self.source).name
        return name if self.sheet is None else f"{name}, sheet {self.sheet!r}"

    def text(self, column: int) -> list[str]:
        """Return a column as text. Missing and ambiguous tokens become empty strings."""
        return ["" if cell in AMBIGUOUS_TOKENS else cell for cell in self.get_labels(column)]

    def get_labels(self, column: int) -> list[str]:
        """Return a column as text in the file's notation. Ambiguous tokens may name a class."""
        if column < len(self.spelling):
            return ["" if cell in MISSING_TOKENS else cell for cell in self.spelling[column]]
        strings = self.strings.get(column, {}) | self.ambiguous_cells.get(column, {})
        return [
            strings.get(row, "") if number != number else format_number(number, self.decimal_mark)
            for row, number in enumerate(self.numbers[:, column].tolist())
        ]

    def parse_cells(self, column: int, cells: Iterable[tuple[int, str]]) -> None:
        """Store text ``cells``, given by row, as numbers, strings or ambiguous tokens."""
        parse = cache(partial(parse_number, mark=self.decimal_mark))
        for row, cell in cells:
            number = parse(cell)
            self.numbers[row, column] = np.nan if number is None else number
            if number is None:
                self.strings.setdefault(column, {})[row] = normalize_text(cell)
            elif number != number and cell.strip() in AMBIGUOUS_TOKENS:
                self.ambiguous_cells.setdefault(column, {})[row] = cell.strip()

    def require_column(self, name: str, option: str) -> int:
        """Return the index of the column that ``option`` names, ignoring case."""
        keys = [title.casefold() for title in self.header]
        if name.casefold() not in keys:
            raise InputError(
                f"{self.source}: there is no column {name!r}. It has "
                f"{format_name_list(self.header, 30)}. Correct {option}."
            )
        return keys.index(name.casefold())

    def require_row_names(self, column: int, numbers: np.ndarray) -> None:
        """Raise if a row has finite ``numbers``, but no name in ``column``."""
        for row in np.flatnonzero(np.array(self.text(column)) == "").tolist():
            if np.isfinite(numbers[row]).any():
                raise self.make_cell_error(
                    row, column, "the row has values but no name. Name or remove it."
                )

    def has_fractions(self, column: int) -> bool:
        """Return whether over 20% of a column's numbers are not integers."""
        numbers = self.numbers[:, column]
        return bool((np.nan_to_num(numbers) % 1 != 0).sum() > 0.2 * np.isfinite(numbers).sum())

    def is_text_column(self, column: int) -> bool:
        """Return whether a column has more strings than numbers; ``>10`` counts as neither."""
        strings = self.strings.get(column, {})
        is_numeric = all(
            is_number_like(cell) or NOT_DETECTED.fullmatch(cell)
            for cell in islice(strings.values(), 3)
        )
        return not is_numeric and len(strings) > np.isfinite(self.numbers[:, column]).sum()

    def format_position(self, row: int, column: int) -> str:
        """Return the file, row and column of a cell, for messages."""
        sheet = "" if self.sheet is None else f", sheet {self.sheet!r}"
        return f"{self.source}{sheet}, row {self.lines[row]}, column {self.header[column]!r}"

    def make_cell_error(self, row: int, column: int, problem: str) -> InputError:
        """Return an `InputError` that starts with the position of a cell."""
        return InputError(f"{self.format_position(row, column)}: {problem}")


def is_number_like(cell: str) -> bool:
    """Return whether a string is a bound, a concentration or an infinity, such as ``>10``."""
    return bool(_NUMBER_LIKE.fullmatch(cell))


def generate_sample_ids(n_samples: int) -> list[str]:
    """Return zero-padded ids for a format that has none."""
    return [f"sample{number:0{len(str(n_samples))}}" for number in range(1, n_samples + 1)]


def number_repeated_names(names: Iterable[str]) -> list[str]:
    """Make names unique: the second occurrence becomes ``name #2``."""
    counts, unique = dict[str, int](), []
    for name in names:
        counts[name] = counts.get(name, 0) + 1
        unique.append(name if counts[name] == 1 else f"{name} #{counts[name]}")
    return unique
