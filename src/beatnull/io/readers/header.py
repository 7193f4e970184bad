"""Find the header rows of a grid, among title, comment and data rows."""

from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, chain, compress, count, takewhile

from beatnull.errors import InputError
from beatnull.io.readers.cells import DecimalMark, normalize_text, parse_number
from beatnull.io.readers.table import NOT_DETECTED, is_number_like

Row = tuple[int, list[str]]
"""A row's number in the file, and its cells."""

_MIN_NAMED_FRACTION = 0.7  # of the columns, which a header names
_COLUMNS_TO_INSPECT = 60
_MAX_HEADER_ROWS = 12


@dataclass(frozen=True)
class Header:
    """The column names, any extra header rows, and the first data rows."""

    names: list[str]
    extra_rows: list[list[str]]
    body: list[Row]


def find_header(source: str, preview: list[Row], *, is_optional: bool = False) -> Header:
    """Split ``preview`` into header and data. A header is required unless ``is_optional``."""
    preview = _drop_comments(preview)
    top = _find_header_row(source, preview)
    if _is_data_row(preview[top:], whole_numbers_too=is_optional):
        if top and len(preview[top - 1][1]) == len(preview[top][1]) - 1:
            top -= 1  # R's name for a single column, which looks like a title
        elif is_optional:
            return Header([f"column {n + 1}" for n in range(len(preview[top][1]))], [], preview)
        else:
            raise InputError(
                f"{source}, row {preview[top][0]}: these are values, not names. Add a header."
            )
    names, body = _normalize_row(preview[top]), preview[top + 1 :]
    if not body:
        raise InputError(f"{source}: there are no rows below the header. Save the file again.")
    if all(len(cells) == len(names) + 1 for _, cells in body) and any(
        cells[-1].strip() for _, cells in body
    ):
        names.insert(0, "")  # R writes no name above its row names
    extra_rows, body = _split_extra_headers(names, body)
    if (
        top
        and not extra_rows
        and _is_merged_header(above := _normalize_row(preview[top - 1], len(names)), names)
    ):
        extra_rows = [_fill_merged_cells(above)]
    return Header(names, extra_rows, body)


def _normalize_row(row: Row, width: int = 0) -> list[str]:
    cells = [" ".join(normalize_text(cell).split("\n")) for cell in row[1]]
    return (cells + [""] * width)[: width or None]


def _drop_comments(preview: list[Row]) -> list[Row]:
    """Drop leading rows that start with #, except a single full-width one, which is the header."""
    marked = list(takewhile(lambda row: row[1][0].startswith("#"), preview))
    width = len(preview[-1][1])
    full = [
        (line, cells)
        for line, cells in marked
        if len(cells) >= width and cells[-1] and not cells[0].startswith(("# ", "##"))
    ]
    if len(marked) == len(preview):  # the ids themselves start with #
        return preview
    return (full if len(full) == 1 else []) + preview[len(marked) :]


def _find_header_row(source: str, preview: list[Row]) -> int:
    """Return the index of the first row that fills most of the occupied columns."""
    occupied = [set(compress(count(), map(str.strip, cells))) for _, cells in preview]
    in_use = set().union(*occupied[len(occupied) // 2 :])
    # One stray cell makes no column.
    uses = Counter(chain.from_iterable(occupied))
    shared = {column for column in in_use if uses[column] > 1}
    in_use = shared if len(shared) > 1 else in_use | max(occupied, key=len)
    if len(in_use) < 2:
        raise InputError(
            f"{source}, row {preview[-1][0]}: there is only one column. "
            "Separate ids and values by commas, semicolons or tabs."
        )
    in_use.remove(min(in_use))  # the corner above the ids is often empty
    last_width = len(preview[-1][1])
    for top, (_, cells) in enumerate(preview):
        is_comment = cells[0].startswith(("# ", "##"))
        lacks_corner = len(cells) == last_width - 1 > 1 and len(occupied[top]) == len(cells)
        if not is_comment and (
            lacks_corner or len(occupied[top] & in_use) >= _MIN_NAMED_FRACTION * len(in_use)
        ):
            return top
    raise InputError(f"{source}: no row names the columns. Add a header above the values.")


def _parse_any_number(cell: str) -> float | None:
    number = parse_number(cell)
    return parse_number(cell, DecimalMark.COMMA) if number is None else number


def _is_word(cell: str) -> bool:
    is_value = is_number_like(cell.strip()) or NOT_DETECTED.fullmatch(cell.strip())
    return _parse_any_number(cell) is None and not is_value


def _is_data_row(rows: list[Row], *, whole_numbers_too: bool) -> bool:
    """Return whether the first row holds data. Ids in a header may be integers, not fractions."""
    first, *below = (cells for _, cells in rows)
    numbers = [_parse_any_number(cell) for cell in first[1:20] if cell]
    if None not in numbers and (
        whole_numbers_too or any(number % 1 > 0 for number in numbers if number)
    ):
        return True
    # A class recurs in its column, and the column's name does not.
    return len(first) == 2 and sum(cells[1:] == first[1:] for cells in below) > len(below) / 10 + 1


def _split_extra_headers(names: list[str], body: list[Row]) -> tuple[list[list[str]], list[Row]]:
    """Split off the leading rows that have strings above numeric columns."""
    # Rows that are indented to the values end with a row that names the columns to their left.
    indent = next(column for column, name in enumerate(names) if name)
    indented = (
        list(takewhile(lambda row: not any(row[1][:indent]), body[:-2])) if indent > 1 else []
    )
    stub = _normalize_row(body[len(indented)], len(names))
    if indented and all(map(_is_word, stub[:indent])) and not any(stub[indent + 1 :]):
        rows = [list(names), *(_normalize_row(row, len(names)) for row in indented)]
        names[: indent + 1] = stub[: indent + 1]
        return rows, body[len(indented) + 1 :]
    lower = [cells for _, cells in body[len(body) // 2 :][-20:] if len(cells) >= len(names)]
    numeric = [
        column
        for column in range(1, min(len(names), _COLUMNS_TO_INSPECT))
        if sum(bool(cells[column]) and not _is_word(cells[column]) for cells in lower)
        > _MIN_NAMED_FRACTION * len(lower)
    ]
    extra_rows: list[list[str]] = []
    for row in body[: min(_MAX_HEADER_ROWS, len(body) // 2)] if numeric else ():
        cells = _normalize_row(row, len(names))
        is_named = sum(_is_word(cells[column]) for column in numeric) > _MIN_NAMED_FRACTION * len(
            numeric
        )
        if is_named and (len(numeric) > 2 or not cells[0] or not names[0]):
            extra_rows.append(cells)
            continue
        if extra_rows and not any(cells[numeric[0] :]):
            # The last such row may name only the columns of ids.
            names[: numeric[0]] = cells[: numeric[0]]
            return extra_rows, body[len(extra_rows) + 1 :]
        break
    return extra_rows, body[len(extra_rows) :]


def _is_merged_header(above: list[str], names: list[str]) -> bool:
    """Return whether the row ``above`` has merged cells that distinguish repeated ``names``."""
    filled = list(filter(None, names))
    return len(set(filled)) < len(filled) and sum(map(bool, above[1:])) > 1


def _fill_merged_cells(cells: list[str]) -> list[str]:
    return list(accumulate(cells, lambda left, cell: str(cell or left)))
