"""CSV, TSV and their relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from beatnull.errors import InputError
from beatnull.io.readers.cells import DecimalMark, parse_number
from beatnull.io.readers.grid import build_table
from beatnull.io.readers.header import Row
from beatnull.io.readers.table import Table

_DELIMITERS = "\t;|, "
_PREVIEW_LINES = 100
_PREVIEW_CHARACTERS = 1_000_000


def read_delimited(source: str, lines: Iterator[str], *, needs_header: bool = True) -> Table:
    """Read lines separated by tabs, semicolons, bars, commas or spaces."""
    preview = read_preview(lines)
    delimiter = infer_delimiter(preview)
    rows = _split_lines(source, chain(preview, lines), delimiter)
    return build_table(source, rows, semicolons=delimiter == ";", needs_header=needs_header)


def read_preview(lines: Iterator[str]) -> list[str]:
    """Consume and return the first lines."""
    preview: list[str] = []
    for line in lines:
        preview.append(line)
        if len(preview) >= _PREVIEW_LINES or sum(map(len, preview)) > _PREVIEW_CHARACTERS:
            break
    return preview


def infer_delimiter(preview: list[str]) -> str:
    """Return the delimiter that splits the lines of ``preview`` best."""
    filled = [line for line in preview if line.strip()]
    return max(_DELIMITERS, key=lambda candidate: _score_delimiter(filled, candidate))


def split_at_tabs(lines: Iterable[tuple[int, str]]) -> Iterator[Row]:
    """Split lines at tabs, for formats in which quotes have no meaning and may be unbalanced."""
    return ((number, line.replace('"', "").rstrip("\r\n").split("\t")) for number, line in lines)


def _split_lines(source: str, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        yield from ((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise InputError(
            f"{source}, row {reader.line_num}: {error}. Look for an unclosed quote above this row."
        ) from error


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[int, ...]:
    """Return a sort key: whether ``delimiter`` splits lines evenly, and into how many numbers."""
    widths = Counter(re.sub(r'"[^"]*"', "", line).count(delimiter) for line in lines[-20:])
    is_even = max(widths.values(), default=0) > 0.6 * widths.total()
    starts = (line[:2000].replace("\r", "") for line in lines)
    rows = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in starts]
    n_split = sum(len(cells) > 1 for cells in rows)
    n_numbers = sum(
        any(parse_number(cell, mark) is not None for mark in (DecimalMark.POINT, DecimalMark.COMMA))
        for cells in rows[-20:]
        for cell in cells[1:]
        if cell.strip()
    )
    splits_last_two = len(rows) > 1 and all(len(cells) > 1 for cells in rows[-2:])
    splits_most = n_split > len(rows) / 2 or splits_last_two
    # Spaces also occur inside names, so they count only when nothing else splits the lines.
    # Tabs never do.
    return splits_most, delimiter != " ", is_even, is_even and delimiter == "\t", n_numbers, n_split
