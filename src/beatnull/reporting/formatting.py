"""Format numbers for sentences and tables."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd

Row = Mapping[str, Any]


def group_records(table: pd.DataFrame) -> defaultdict[tuple[str, str], list[Any]]:
    """Return the rows of ``table`` as dictionaries, by panel and drug."""
    groups = defaultdict(list)
    for row in table.to_dict("records"):
        groups[row["panel"], row["drug"]].append(row)
    return groups


def format_number(value: float, digits: int = 2) -> str:
    """Format ``value`` with ``digits`` decimals, or return a dash for NaN."""
    return "–" if pd.isna(value) else f"{value:z,.{digits}f}".replace("-", "−")


def format_p_value(value: float) -> str:
    """Format a p-value, with values below 0.001 as an upper bound."""
    if 0.05 < value < 0.051:  # rounding must not turn it into a significant one
        return "0.051"
    return "< 0.001" if value < 0.001 else format_number(value, 3 if value < 0.1 else 2)


def format_equality(name: str, p_value: float) -> str:
    """Format ``name = p_value``, or ``name < 0.001``."""
    return f"{name} {'= ' if p_value >= 0.001 else ''}{format_p_value(p_value)}"


def format_interval(row: Row, prefix: str = "") -> str:
    """Format the columns ``low`` and ``high``, after ``prefix``."""
    return f"{format_number(row[f'{prefix}low'])} to {format_number(row[f'{prefix}high'])}"
