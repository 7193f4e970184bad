"""Build a `Table` from rows of text cells."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

import numpy as np

from beatnull.errors import InputError
from beatnull.io.readers import limits
from beatnull.io.readers.cells import (
    AMBIGUOUS_TOKENS,
    MISSING_TOKENS,
    DecimalMark,
    infer_decimal_mark,
    normalize_text,
    parse_number,
)
from beatnull.io.readers.header import Row, find_header
from beatnull.io.readers.table import Table

_PREVIEW_ROWS = 200
_PREVIEW_CELLS = 100_000
_MIN_PREVIEW_ROWS = 40  # so that values follow the longest header
_AS_NAN = dict.fromkeys(MISSING_TOKENS, "nan")


def build_table(
    source: str,
    rows: Iterable[Row],
    *,
    semicolons: bool = False,
    ragged: bool = False,
    needs_header: bool = True,
) -> Table:
    """Find the header below any title rows, and parse the rows below it.

    With ``ragged``, rows may be shorter than the header. Otherwise that is an error.
    """
    filled = (row for row in rows if any(map(str.strip, row[1])))
    header = find_header(source, _read_preview(source, filled), is_optional=not needs_header)
    sample = (cell for _, cells in header.body for cell in cells[1:2000])
    mark, width = infer_decimal_mark(sample, semicolons=semicolons), len(header.names)
    leading_count = _count_leading_columns(header.names, header.body, mark)
    # One flat buffer keeps a large table in memory only once.
    buffer, lines, text_count = array("d"), array("q"), 0
    spelling: list[list[str]] = [[] for _ in range(leading_count)]
    unparsed: dict[int, dict[int, str]] = defaultdict(dict)
    for row, (line, cells) in enumerate(chain(header.body, filled)):
        if len(cells) != width:
            cells = _pad_row(f"{source}, row {line}", cells, header.names, ragged=ragged)
        for column, cell in zip(spelling, cells, strict=False):
            column.append(normalize_text(cell))
        numbers = _parse_numeric_row(cells[leading_count:], mark)
        for index in np.flatnonzero(np.isinf(numbers)).tolist() if len(numbers) else ():
            unparsed[leading_count + index][row] = cells[leading_count + index]
            text_count += 1
        limits.check_shape(source, row, width, text_count)
        buffer.frombytes(bytes(8 * leading_count) + numbers.tobytes())
        lines.append(line)
    numbers = np.frombuffer(buffer).reshape(-1, width)
    table = Table(
        source, header.names, numbers, spelling, lines, mark, extra_headers=header.extra_rows
    )
    for index, column_cells in chain(
        enumerate(map(enumerate, spelling)),
        ((key, cells.items()) for key, cells in unparsed.items()),
    ):
        table.parse_cells(index, column_cells)
    return table


def _read_preview(source: str, rows: Iterator[Row]) -> list[Row]:
    preview: list[Row] = []
    n_cells = 0
    for row in rows:
        limits.check_shape(source, 1, len(row[1]))
        preview.append(row)
        n_cells += sum(map(bool, row[1]))
        if len(preview) >= _PREVIEW_ROWS or (
            n_cells > _PREVIEW_CELLS and len(preview) >= _MIN_PREVIEW_ROWS
        ):
            break
    if not preview:
        raise InputError(f"{source}: the file is empty. Download or save it again.")
    return preview


def _count_leading_columns(header: list[str], body: list[Row], mark: DecimalMark) -> int:
    """Count the leading columns whose original text is stored."""
    if len(header) <= limits.MAX_NARROW_COLUMNS:
        return len(header)
    text_columns = [
        column
        for _, cells in body
        for column, cell in enumerate(cells[: limits.MAX_NARROW_COLUMNS])
        if parse_number(cell, mark) is None
    ]
    first_named = next(column for column, name in enumerate(header) if name)
    return min(max([first_named + 1, *text_columns]) + 1, len(header))


def _pad_row(position: str, cells: list[str], header: list[str], *, ragged: bool) -> list[str]:
    """Pad or trim a row to the header's width, and raise if that would hide damage."""
    named_count = max(column for column, name in enumerate(header) if name) + 1
    is_footnote = len(cells) == 1 or cells[0].startswith("#")
    is_short = len(cells) < named_count and not (is_footnote or ragged)
    if is_short or any(map(str.strip, cells[len(header) :])):
        cause = "was cut short" if is_short else "has a separator inside a value without quotes"
        raise InputError(
            f"{position}: it has {len(cells):,} cells, but the header has "
            f"{named_count:,}. The file probably {cause}; download or save it again."
        )
    return (cells[: 1 if is_footnote else None] + [""] * len(header))[: len(header)]


def _parse_numeric_row(cells: list[str], mark: DecimalMark) -> np.ndarray:
    """Parse a row, in one NumPy call if possible. Infinity marks strings and ambiguous tokens."""
    joined = "\0".join(cells) if mark is DecimalMark.COMMA else ""
    if mark is not DecimalMark.UNCLEAR and "." not in joined and joined.count("\0") < len(cells):
        plain = joined.replace(",", ".").split("\0") if joined else cells
        with suppress(ValueError):
            return np.array(plain, float)
        with suppress(ValueError):
            return np.array(list(map(_AS_NAN.get, plain, plain, strict=True)), float)
    numbers = (
        None if cell.strip() in AMBIGUOUS_TOKENS else parse_number(cell, mark) for cell in cells
    )
    return np.array([np.inf if number is None else number for number in numbers], float)
