"""Infer the roles of the columns of a response table.

A wide table has a column per drug. A long one has a row per sample and drug. Either may repeat
its samples under several conditions, or as replicates.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from beatnull.config import NONE, Reading
from beatnull.errors import InputError, format_name_list
from beatnull.io.potency import parse_molar_exponent
from beatnull.io.readers.matrix import find_value_columns, is_row_number_column
from beatnull.io.readers.table import Table
from beatnull.naming import columns as known
from beatnull.naming.columns import find_columns, is_named
from beatnull.naming.labels import normalize_label

VALUE_NAMES = {
    "pic50": "pic50|pgi50|nloggi50|neg log gi50|nlog gi50",
    "ic50_molar": "ic50 m|ic50 molar|ic50|gi50|ec50",
    "ic50_um": "ic50 um|ic50|gi50|ec50",
    "ic50_nm": "ic50 nm|ic50|gi50|ec50",
    "ln_ic50_um": "ln ic50|ln ic50 um",
    "sensitivity": "sensitivity|actarea|activity area|aac( recomputed)?",
    "resistance": "resistance|auc|area under( the)? curve|average|viability",
    "class": "class|outcome",
}
DISPERSION_NAMES = r"([\w ]+ )?(sd|se|sem|std|stdev|stderr|stddev|ci|95 ci|error)( \d+)?|n|r2|rmse"
_ANY_UNIT = "response|value|score"
_CONDITIONS = (
    r"([\w ]+ )?(time|timepoint|duration|hours?|days?|weeks?|dose|conc|concentration|screen"
    r"|condition)( \w{1,5})?"
)
_MIN_SEPARATED_FRACTION = 0.9


@dataclass
class Layout:
    """Column indices by role. Columns without a role are not used."""

    ids: int
    values: list[int]
    drug: int | None = None
    drug_id: int | None = None
    conditions: list[int] = field(default_factory=list)
    replicates: list[int] = field(default_factory=list)
    unit: int | None = None
    annotations: list[int] = field(default_factory=list)


class _ColumnStatistics:
    """Statistics of each column relative to the sample ids."""

    def __init__(self, table: Table, ids: int) -> None:
        self.table, self.ids = table, ids
        self.samples = pd.Series(pd.factorize(pd.Series(table.text(ids)).replace("", None))[0])
        self.samples = self.samples[self.samples >= 0]
        self.has_repeats = self.samples.duplicated().any()
        self.others = [
            column
            for column, name in enumerate(table.header)
            if name and column != ids and not is_row_number_column(table, column)
        ]
        self._codes: dict[int, pd.Series] = {}

    def get_codes(self, column: int) -> pd.Series:
        if column not in self._codes:
            cells = pd.Series(self.table.numbers[:, column])
            if column in self.table.strings:
                text = pd.Series(self.table.text(column))
                cells = text.map({cell: normalize_label(cell) for cell in text.unique()})
            self._codes[column] = pd.Series(pd.factorize(cells)[0])[self.samples.index]
        return self._codes[column]

    def compute_separation(self, column: int, keys: list[int]) -> float:
        """Return the fraction of repeated (sample, ``keys``) groups in which ``column`` varies."""
        levels = self.get_codes(column).groupby([self.samples, *map(self.get_codes, keys)])
        is_repeated = levels.size() > 1
        return float((levels.nunique()[is_repeated] > 1).mean()) if is_repeated.any() else 0

    def is_designed(self, column: int) -> bool:
        """Return whether a column is crossed with the samples, as a design factor is."""
        codes = self.get_codes(column)
        if codes.max() > 2 * self.max_rows_per_sample:
            return False
        levels = codes.groupby(self.samples).nunique()
        is_shared = levels[levels > 1].mean() > 0.6 * (codes.max() + 1)
        return bool(is_shared and self.compute_separation(column, []) >= _MIN_SEPARATED_FRACTION)

    @cached_property
    def max_rows_per_sample(self) -> int:
        return int(self.samples.value_counts().max())

    def find_by_pattern(self, names: str) -> list[int]:
        return [
            column for column in find_columns(self.table.header, names) if column in self.others
        ]


def find_layout(
    table: Table,
    ids: int,
    unit: str | None,
    options: Reading,
    *,
    excluded: Collection[int | None] = (),
    outcomes: Collection[int] = (),
) -> Layout:
    """Assign roles to columns. For a wide table, ``values`` has every candidate outcome.

    The columns in ``excluded`` get no role, and ``outcomes`` are those that the user named.
    """
    columns = _ColumnStatistics(table, ids)
    columns.others = [column for column in columns.others if column not in excluded]
    find_value_columns(
        table,
        {ids, *(index for index in range(len(table.header)) if is_row_number_column(table, index))},
    )
    layout = Layout(ids, [], unit=_find_unit_column(columns))
    others = [column for column in columns.others if column != layout.unit]
    varying = [
        index
        for index in others
        if columns.has_repeats and columns.compute_separation(index, []) > 0
    ]
    constant = [column for column in others if column not in varying]
    if varying and outcomes and set(outcomes) <= set(constant) and options.drug_column is None:
        # The rows repeat a sample for another reason, such as its treatments.
        return Layout(ids, constant if unit == "class" else list(outcomes), annotations=constant)
    value = _find_named_value_column(columns, unit, options)

    keys = [column for column in varying if column != value and _is_key(columns, column)]
    measures = [
        column
        for column in others
        if column not in keys and (unit == "class" or _is_numeric_column(table, column))
    ]
    if keys and not set(measures) & set(varying):
        # Either the rows merely repeat, or the last of these is the measurement.
        last = keys[-1]
        is_value = len(keys) > 1 and (unit == "class" or last not in table.strings)
        measures, keys = ([last], keys[:-1]) if is_value else (measures, [])
    layout.replicates = [
        index for index in keys if _is_replicate_column(columns, index, measures, options)
    ]
    keys = [column for column in keys if column not in layout.replicates]
    layout.drug = _find_drug_column(columns, keys, measures, value, unit, options)
    if layout.drug is None:
        layout.values = measures if options.value is None or value is None else [value]
    else:
        measures = [
            index
            for index in measures
            if index != layout.drug and (index in varying or not varying)
        ]
        layout.values = [
            _require_single_value_column(table, measures, unit) if value is None else value
        ]
        layout.drug_id = next(
            (index for index in columns.find_by_pattern("drug id") if index != layout.drug), None
        )
    if not layout.values:
        raise InputError(
            f"{table.source}: no column holds {'classes' if unit == 'class' else 'numbers'}. Check "
            "that this is the right file; for an outcome of classes, use --unit class."
        )
    layout.conditions = _find_condition_columns(columns, keys, layout, options)
    used = {*varying, layout.drug, *(layout.values if layout.drug is not None else ())}
    layout.annotations = [column for column in others if column not in used]
    return layout


def _is_numeric_column(table: Table, column: int) -> bool:
    """Return whether a column is numeric, allowing for some invalid cells."""
    n_numbers = np.isfinite(table.numbers[:, column]).sum()
    return not table.is_text_column(column) or n_numbers > len(table.strings[column]) / 4


def _find_unit_column(columns: _ColumnStatistics) -> int | None:
    for column in filter(columns.table.is_text_column, columns.others):
        units = pd.Series(columns.table.text(column)).value_counts().drop("", errors="ignore")
        is_molar = [parse_molar_exponent(name) is not None for name in units.index]
        is_meant = "unit" in columns.table.header[column].lower() or set(units.index) - {"M", "F"}
        if is_meant and units[is_molar].sum() > units.sum() / 2:
            return column
    return None


def _find_named_value_column(
    columns: _ColumnStatistics, unit: str | None, options: Reading
) -> int | None:
    if options.value is not None and not columns.table.extra_headers:
        return columns.table.require_column(options.value, "--value")
    requested = "|".join(VALUE_NAMES.values()) if unit is None else VALUE_NAMES[unit]
    if unit == "pic50" and columns.find_by_pattern("concentration unit"):
        requested = f"average|{requested}"  # the NCI's current files
    return next(iter(columns.find_by_pattern(f"{requested}|{_ANY_UNIT}")), None)


def _is_key(columns: _ColumnStatistics, column: int) -> bool:
    name = columns.table.header[column]
    if is_named(name, f"{known.DRUG_IDS}|{known.REPLICATES}|{_CONDITIONS}") or known.is_id_name(
        name
    ):
        return True
    # A few repeated samples are a slip, and no design.
    could_be = columns.table.is_text_column(column) or columns.is_designed(column)
    return could_be and columns.samples.duplicated(keep=False).mean() > 0.2


def _is_replicate_column(
    columns: _ColumnStatistics, column: int, measures: list[int], options: Reading
) -> bool:
    """Return whether a column indexes replicates: by name, or by agreement between its levels."""
    table, name = columns.table, columns.table.header[column]
    if name.casefold() in map(str.casefold, [*options.conditions, options.drug_column or ""]):
        return False
    if is_named(name, known.REPLICATES):
        return True
    if is_named(name, f"{known.DRUG_IDS}|{_CONDITIONS}") or columns.get_codes(column).max() > 11:
        return False
    levels = set(table.text(column)) - {""}
    if all(re.fullmatch(r"(?i)(rep(licate)?|r)\W?_?\d+", level) for level in levels):
        return True
    if levels != {str(number + 1) for number in range(len(levels))} or not measures:
        return False
    values = pd.Series(table.numbers[:, measures[-1]])
    ranks = values.rank(pct=True)[columns.samples.index]
    by_level = ranks.groupby([columns.samples, columns.get_codes(column)]).mean().unstack().dropna()
    if len(by_level) < 5 or options.conditions:
        return bool(options.conditions)
    gaps = by_level.iloc[:, -1] - by_level.iloc[:, 0]
    if abs(gaps.mean()) > 3.5 * gaps.sem():
        return False
    if gaps.var() < by_level.var().mean():  # a correlation above 0.5
        return True
    raise InputError(
        f"{table.source}, column {name!r}: it may number replicates, or conditions such as days. "
        f"Pass --conditions {NONE} to average its rows, or name it to keep them apart."
    )


def _find_drug_column(
    columns: _ColumnStatistics,
    keys: list[int],
    measures: list[int],
    value: int | None,
    unit: str | None,
    options: Reading,
) -> int | None:
    table = columns.table
    if options.drug_column is not None:
        return (
            None
            if options.drug_column == NONE
            else columns.table.require_column(options.drug_column, "--drug-column")
        )
    is_one_measure = value is not None or sum(map(table.has_fractions, measures)) <= 1
    for column in columns.find_by_pattern(known.DRUG_IDS):
        # In a table with one row per sample, it says which drug each was given.
        is_given = (
            is_one_measure
            and unit != "class"
            and bool(set(measures) - {column})
            and column != value
        )
        if column in keys or (
            is_given and columns.get_codes(column).max() < len(columns.samples) / 2
        ):
            return column
    given = {name.casefold() for name in options.conditions}
    unnamed = [
        column
        for column in keys
        if not is_named(table.header[column], _CONDITIONS)
        and table.header[column].casefold() not in given
        and columns.compute_separation(column, []) >= _MIN_SEPARATED_FRACTION
        and columns.get_codes(column).max() < len(columns.samples) / 2
    ]
    if not (unnamed and is_one_measure):
        return None
    return max(
        unnamed, key=lambda column: (columns.get_codes(column).max(), column in table.strings)
    )


def _require_single_value_column(table: Table, measures: list[int], unit: str | None) -> int:
    measures = [
        column for column in measures if not is_named(table.header[column], DISPERSION_NAMES)
    ]
    measures = list(filter(table.has_fractions, measures)) or measures
    # A column of logarithms would pass for plausible concentrations.
    other_units = "|".join(VALUE_NAMES.values()) + (
        "|(log|ln).*" if str(unit).startswith("ic50") else ""
    )
    if len(measures) != 1 or is_named(table.header[measures[0]], other_units):
        raise InputError(
            f"{table.source}: no column is clearly a response in {unit or 'a known unit'}; it "
            f"could be {format_name_list(map(table.header.__getitem__, measures), 10) or 'none'}. "
            "Check --unit, or name the column with --value."
        )
    return measures[0]


def _find_condition_columns(
    columns: _ColumnStatistics, keys: list[int], layout: Layout, options: Reading
) -> list[int]:
    """Return the columns that distinguish the rows of one sample and drug."""
    if options.conditions:
        return [
            columns.table.require_column(name, "--conditions")
            for name in options.conditions
            if name != NONE
        ]
    drug = [column for column in (layout.drug, layout.drug_id) if column is not None]
    is_hinted = {column: is_named(columns.table.header[column], _CONDITIONS) for column in keys}
    conditions: list[int] = []
    for column in sorted(keys, key=lambda key: (not is_hinted[key], columns.get_codes(key).max())):
        share = columns.compute_separation(column, [*drug, *conditions])
        is_shared = (
            columns.get_codes(column).max() < len(columns.samples) / 4
        )  # no number for each row
        if (is_hinted[column] and share > 0) or (is_shared and share >= _MIN_SEPARATED_FRACTION):
            conditions.append(column)
    return conditions
