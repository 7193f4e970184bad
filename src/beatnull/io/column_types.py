"""Infer whether an annotation column holds numbers or categories, and parse it by that type."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from beatnull.errors import format_name_list
from beatnull.io.readers.cells import AMBIGUOUS_TOKENS, DecimalMark, parse_number
from beatnull.io.schema import ColumnSchema
from beatnull.io.sentinels import find_sentinels
from beatnull.naming.columns import is_named
from beatnull.naming.roles import is_batch_name

_MAX_ORDINAL_LEVELS = 5
_MAX_CODE_LEVELS = 60
_MAX_LISTED_LEVELS = 20
_WITH_UNIT = re.compile(r"[<>=≤≥ ]*([-+]?[\d.,]+)\+? ?([^\W\d_]{1,7}\.?|%)")
_QUANTITY_NAMES = (
    r"(\w+ )*(age|years?|months?|weeks?|days?|hours?|time|duration|size|weight|height|bmi|dose"
    r"|score|count|percent\w*|pct|level|volume|diameter|pressure|mm|cm|kg|mg|n|number of)( \w+)*"
)


def infer_column_type(name: str, cells: list[str], mark: DecimalMark, column: ColumnSchema) -> None:
    """Complete the type, unit and missing-value codes of ``column``, and describe its values."""
    counts = Counter(cells)
    for token in ("", *(column.missing or ()), *(() if "+" in counts else AMBIGUOUS_TOKENS)):
        counts.pop(token, None)
    units = Counter(found[2] for cell in counts.elements() if (found := _WITH_UNIT.fullmatch(cell)))
    # Suffixes that differ, as in the stages 1a and 1b, are part of a level.
    has_one_unit = len({unit[0].lower() for unit in units}) == 1 or is_named(name, _QUANTITY_NAMES)
    unit = column.unit or (units.most_common(1)[0][0] if units and has_one_unit else None)
    numbers = pd.Series({cell: parse_quantity(cell, mark, unit) for cell in counts}, dtype=float)
    sentinels = (
        find_sentinels(numbers.to_numpy())
        if numbers.nunique() > 2 and column.missing is None
        else np.zeros(0)
    )
    is_valid = numbers.notna() & ~numbers.isin(sentinels)
    is_numeric = sum(counts[cell] for cell in numbers.dropna().index) > 0.8 * counts.total()
    if column.type is None:
        is_number = is_numeric and not _may_be_codes(
            name, numbers[is_valid].unique(), counts.total(), has_unit=bool(unit)
        )
        column.type = "number" if is_number else "category"
    if column.missing is None and (column.type == "number" or is_numeric):
        is_missing = ~is_valid if column.type == "number" else numbers.isin(sentinels)
        column.missing = sorted(numbers.index[is_missing]) or None
    levels = sorted(
        counts.keys() - set(column.missing or ()),
        key=lambda cell: (np.nan_to_num(numbers[cell]), cell),
    )
    column.gaps = len(cells) - sum(counts[cell] for cell in levels)
    if column.type == "number":
        column.unit, column.levels = unit, None
        column.range = (
            [float(numbers[is_valid].min()), float(numbers[is_valid].max())]
            if is_valid.any()
            else None
        )
    else:
        column.levels, column.range = levels if len(levels) <= _MAX_LISTED_LEVELS else None, None


def _may_be_codes(name: str, distinct: np.ndarray, count: int, *, has_unit: bool) -> bool:
    """Return whether numbers may label categories. Adjusting for those is safe for a trend too."""
    if len(distinct) <= _MAX_ORDINAL_LEVELS or is_batch_name(name):
        return True
    if has_unit or (distinct % 1 > 0).any() or is_named(name, _QUANTITY_NAMES):
        return False
    is_numbering = 0 <= distinct.min() <= 1 and distinct.max() <= 1.25 * len(distinct)
    return bool(
        len(distinct) <= (0.6 * count if is_numbering else min(count / 3, _MAX_CODE_LEVELS))
    )


def parse_quantity(cell: str, mark: DecimalMark, unit: str | None) -> float | None:
    """Parse a number that may be a bound or have ``unit``, of which any abbreviation counts.

    Examples
    --------
    >>> [parse_quantity(cell, DecimalMark.POINT, "years") for cell in ("63y", ">89", "6 months")]
    [63.0, 89.0, None]
    """
    if unit and (found := _WITH_UNIT.fullmatch(cell)):
        short, full = sorted((text.lower().rstrip(".") for text in (found[2], unit)), key=len)
        letters = iter(full)
        is_same = short[0] == full[0] and all(letter in letters for letter in short)
        return parse_number(found[1], mark) if is_same else None
    return parse_number(cell.lstrip("<>=≤≥ ").removesuffix("+"), mark)


def describe_values(values: pd.Series) -> str:
    """Return the range of a numeric column, or the levels of a categorical one."""
    if pd.api.types.is_float_dtype(values):
        return f"a number from {values.min():g} to {values.max():g}"
    levels = sorted(values.dropna().unique(), key=lambda level: (len(level), level))
    return f"a category with the levels {format_name_list(levels, 12)}"
