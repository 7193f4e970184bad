"""Parse one cell as a number, a missing value or a string."""

import math
import re
import unicodedata
from collections.abc import Iterable
from enum import Enum

_MISSING_WORDS = (
    "|na|n/a|n.a.|#n/a|<na>|nan|.|?|--|'--|missing|unknown|not available|not applicable"
    "|not reported|not evaluated|not determined|not tested|not done|#div/0!|#value!|#num!|#ref!"
    "|[not available]|[not applicable]|[not evaluated]|[unknown]|[discrepancy]|[pending]"
)


def _expand_cases(strings: str) -> frozenset[str]:
    cases = str.lower, str.upper, str.title, str.capitalize
    return frozenset(case(word) for word in strings.split("|") for case in cases)


MISSING_TOKENS = _expand_cases(_MISSING_WORDS)
"""Tokens that always denote a missing value."""
AMBIGUOUS_TOKENS = _expand_cases("null|nd|n.d.|nt|n.t.|-|–|—|−")
"""Tokens that are missing values among numbers, but may name a class, such as a null genotype."""

_PLAIN_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_PLAIN_COMMA = re.compile(r"[-+]?\d*,\d+([eE][-+]?\d+)?")
_GROUPED_BY_COMMAS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_GROUPED_BY_POINTS = re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
_GROUPED_BY_SPACES = re.compile(r"[-+]?[1-9]\d{0,2}([\s'’]\d{3})+([.,]\d+)?")


class DecimalMark(Enum):
    """The decimal separator of a file."""

    POINT = "."
    COMMA = ","
    UNCLEAR = "?"  # only values like 1,234 were seen: they stay strings, and raise an error


def normalize_text(cell: str) -> str:
    """Strip whitespace and a formula-escaping apostrophe, and normalise to NFC."""
    cell = cell.strip()
    if not cell.isascii():
        cell = " ".join(unicodedata.normalize("NFC", cell).strip("\ufeff\u200b").split())
    return cell[1:] if cell[:1] == "'" and is_formula_like(cell[1:]) else cell


def normalize_annotation(cell: str) -> str:
    """Normalise a text cell. A missing-value token becomes an empty string."""
    return "" if cell.strip() in MISSING_TOKENS else normalize_text(cell)


def is_formula_like(text: str) -> bool:
    """Return whether a spreadsheet would evaluate ``text`` as a formula."""
    return text.startswith(tuple("=+-@\t\r"))


def infer_decimal_mark(cells: Iterable[str], *, semicolons: bool = False) -> DecimalMark:
    """Infer the decimal separator from the cells that are unambiguous."""
    points = commas = doubtful_points = doubtful_commas = hundreds = 0
    for cell in cells:
        cell = cell.strip(" <>=≤≥")
        if "," in cell:
            if _GROUPED_BY_COMMAS.fullmatch(cell):
                points += "." in cell or cell.count(",") > 1
                doubtful_commas += 1
            else:
                commas += bool(_PLAIN_COMMA.fullmatch(cell) or _GROUPED_BY_POINTS.fullmatch(cell))
        elif _GROUPED_BY_POINTS.fullmatch(cell):
            doubtful_points += 1
        else:
            points += bool(_PLAIN_POINT.fullmatch(cell))
            hundreds += len(cell) == 3 and cell.isdigit()
    if points or commas:
        return DecimalMark.COMMA if commas > points else DecimalMark.POINT
    if not doubtful_commas:
        # Beside 850, a spreadsheet that separates by semicolons may mean 1.250 as thousands.
        is_doubtful = semicolons and doubtful_points and hundreds
        return DecimalMark.UNCLEAR if is_doubtful else DecimalMark.POINT
    return DecimalMark.COMMA if semicolons and not doubtful_points else DecimalMark.UNCLEAR


def parse_number(cell: str, mark: DecimalMark = DecimalMark.POINT) -> float | None:
    """Return the number in ``cell``, NaN if it is missing, or None if it is a string.

    Examples
    --------
    >>> parse_number("1.234,5", DecimalMark.COMMA), parse_number(" NA"), parse_number("high")
    (1234.5, nan, None)
    """
    cell = cell.strip()
    if cell in MISSING_TOKENS or cell in AMBIGUOUS_TOKENS:
        return math.nan
    cell = cell if cell.isascii() else unicodedata.normalize("NFKC", cell).replace("−", "-")
    if _GROUPED_BY_SPACES.fullmatch(cell):
        cell = re.sub(r"[\s'’]", "", cell)
    if mark is DecimalMark.COMMA:
        if "." in cell and not _GROUPED_BY_POINTS.fullmatch(cell):
            return None
        cell = cell.replace(".", "").replace(",", ".")
    elif mark is DecimalMark.POINT and _GROUPED_BY_COMMAS.fullmatch(cell):
        cell = cell.replace(",", "")
    elif mark is DecimalMark.UNCLEAR and _GROUPED_BY_POINTS.fullmatch(cell):
        return None
    try:
        number = float(cell)
    except ValueError:
        return None
    return None if math.isinf(number) or "_" in cell else number


def format_number(number: float, mark: DecimalMark) -> str:
    """Return text that `parse_number` reads as ``number`` under the same ``mark``."""
    return f"{number:.15g}".replace(".", "," if mark is DecimalMark.COMMA else ".")
