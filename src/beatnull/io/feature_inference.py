"""Infer the schema of a table of features. Entries that are set already are kept."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from beatnull.io.cleaning import find_non_features, is_tally
from beatnull.io.feature_tables import find_quantities, read_features, reshape_features
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.long_tables import IdScorer, infer_long_fields, require_quantity
from beatnull.io.readers import limits
from beatnull.io.readers.matrix import (
    Matrix,
    find_annotation_columns,
    find_id_column,
    infer_sample_axis,
    is_row_number_column,
)
from beatnull.io.readers.quantities import choose_quantity
from beatnull.io.readers.table import NO_AMPLIFICATION, NOT_DETECTED, Table
from beatnull.io.schema import FeatureSchema
from beatnull.io.sentinels import find_sentinels
from beatnull.naming.columns import (
    FEATURE_NAMES,
    GENE_SYMBOLS,
    find_columns,
    is_id_name,
    is_named,
)
from beatnull.preprocessing.normalization import MAX_CYCLES, MAX_LOG_VALUE, detect_scale

_FLAGS = {"true": 1, "false": 0, "yes": 1, "no": 0}
_SYMBOL_FIELDS = rf"{GENE_SYMBOLS}|(\w+ )?genes|assay|target name|description"
_CT_NAMES = r"(\w+ )?c[tq]( \w+)?"


def infer_layout(table: Table, schema: FeatureSchema, score_ids: IdScorer | None) -> Table:
    """Infer the layout, the quantity and the string codes, and return the reshaped table.

    ``score_ids`` rates ids by the other files. It is None if there are none.
    """
    if table.quantities:
        schema.value = require_quantity(table, table.quantities, schema.value or table.quantity)
    if schema.layout in (None, "long") and infer_long_fields(table, schema, score_ids):
        schema.layout, schema.samples_in = "long", "rows"
    elif (
        schema.value is None
        and not _has_samples_in_rows(table, schema, score_ids)
        and (quantities := find_quantities(table))
    ):
        schema.value = require_quantity(table, list(quantities), choose_quantity(list(quantities)))
    schema.layout = schema.layout or ("per_sample" if table.is_per_sample else "wide")
    if table.columnar is not None and schema.layout != "long":
        limits.check_counts(table.source, 0, len(table.columnar))
    _infer_codes(table, schema)
    return reshape_features(table, schema, IngestionLog())


def _has_samples_in_rows(table: Table, schema: FeatureSchema, score_ids: IdScorer | None) -> bool:
    if axis := schema.samples_in or table.samples_in:
        return axis == "rows" or table.annotations is not None
    if len(table.header) > limits.MAX_SAMPLES or not find_quantities(table):
        return True
    if score_ids is None:
        return infer_sample_axis(table) == "rows" and not is_named(table.header[0], FEATURE_NAMES)
    columns = {find_id_column(table), *filter(table.is_text_column, table.strings)}
    return any(score_ids(table.factorize_column(column)[1]) > 0.3 for column in columns)


def _infer_codes(table: Table, schema: FeatureSchema) -> None:
    """Infer the meaning of strings among the measurements, and whether those are Ct values."""
    is_long = schema.layout == "long"
    columns = [table.get_index(str(schema.value))] if is_long else range(len(table.header))
    cells = {
        column: set(table.strings[column].values()) for column in columns if column in table.strings
    }
    flags = [found for found in cells.values() if all(cell.lower() in _FLAGS for cell in found)]
    tokens = sorted(
        {
            cell
            for column, found in cells.items()
            if not table.is_text_column(column)
            for cell in found
            if NOT_DETECTED.fullmatch(cell)
        }
    )
    is_hinted = any(map(NO_AMPLIFICATION.fullmatch, tokens)) or is_named(
        schema.value or "", _CT_NAMES
    )
    if schema.scale is None and is_hinted and has_cycle_range(table.numbers[:, columns]):
        schema.scale = "ct"
    if schema.codes is None:
        schema.codes = dict.fromkeys(tokens if schema.scale == "ct" else (), MAX_CYCLES)
        if len(flags) > len(columns) / 2:
            schema.codes |= {cell: _FLAGS[cell.lower()] for cell in sorted(set().union(*flags))}
    if schema.missing is None and (
        missing := [token for token in tokens if token not in schema.codes]
    ):
        schema.missing = missing


def has_cycle_range(values: np.ndarray) -> bool:
    """Return whether the median of ``values`` is a typical Ct value."""
    known = values[np.isfinite(values)]
    return bool(known.size and 15 < np.median(known) <= MAX_CYCLES)


def has_sample_ids(table: Table) -> bool:
    """Return whether a table with samples in rows has a column that can be their ids."""
    column = find_id_column(table)
    numbers = table.numbers[:, column]
    if table.samples_in or is_id_name(table.header[column]) or is_row_number_column(table, column):
        return True
    if not np.isfinite(numbers).any():
        return (
            len(set(table.text(column))) > min(len(numbers) / 5, 10) or column not in table.strings
        )
    is_distinct = len(np.unique(numbers)) > len(numbers) / 2 and not table.has_fractions(column)
    return is_distinct and bool(np.all(np.diff(numbers) >= 0) or table.has_fractions(column + 1))


def infer_fields(
    source: Table, table: Table, schema: FeatureSchema, declared: Sequence[str] = ()
) -> Table:
    """Infer the name fields and the annotation columns, and return the table reshaped by them.

    ``table`` is ``source`` as `infer_layout` reshaped it. ``declared`` columns are no features.
    """
    in_rows, labels = schema.samples_in != "columns", list(table.labels)
    key = schema.id if in_rows else next(iter(schema.names or ()), None)
    ids = find_id_column(table) if key is None else table.get_index(key)
    described = find_annotation_columns(table, "rows" if in_rows else "columns", ids)
    if in_rows:
        measured = sorted(set(range(len(labels))) - {ids, *described})
        fields = {
            label: [row[column] for column in measured]
            for label, row in table.header_rows.items()
            if label != "header" or schema.layout == "wide"
        }
    else:
        described = sorted({*described, *_find_other_quantities(table, ids, described)})
        columns = [ids, *(column for column in described if _is_name_column(table, column))]
        fields = {labels[column]: table.text(column) for column in columns}
    if schema.names is None:
        counts = {label: len(set(cells) - {""}) for label, cells in fields.items()}
        first = next(
            label
            for label in fields
            if not in_rows or table.samples_in or counts[label] >= 0.9 * max(counts.values())
        )
        others = (
            label
            for label in fields
            if label not in (first, "header") and fields[label] != fields[first]
        )
        schema.names = [first, *(label for label in others if _are_names(fields[label]))]
        if in_rows and first != "header" and schema.layout == "wide":
            table = reshape_features(source, schema, IngestionLog())
            labels = list(table.labels)
            schema.id = labels[ids]
    if schema.symbol is None:
        candidates = [schema.names[index] for index in find_columns(schema.names, _SYMBOL_FIELDS)]
        symbols = (
            label
            for label in candidates
            if not all(map(str.isdigit, filter(None, fields.get(label, ()))))
        )
        schema.symbol = next(symbols, "")
    for column in described if schema.layout == "wide" else ():
        if in_rows or labels[column] not in schema.names:
            is_annotation = in_rows and any(table.get_labels(column))
            schema.assign_default_role(labels[column], "annotation" if is_annotation else "ignored")
    keys = set(map(str.casefold, declared))
    for name in (labels if in_rows else table.text(ids)) if keys else ():
        if name.casefold() in keys and name != schema.id:
            schema.assign_default_role(name, "annotation")
    return table


def _is_name_column(table: Table, column: int) -> bool:
    return table.is_text_column(column) or is_named(table.header[column], "(entrez|ncbi).*")


def _are_names(cells: list[str]) -> bool:
    """Return whether ``cells`` are identifiers, and not descriptions, categories or numbers."""
    filled = [cell.replace(" /// ", "") for cell in cells if cell]
    word_count = sum(not re.search(r" |^\d*\.\d+$", cell) for cell in filled)
    return word_count > 0.9 * len(filled) and len(set(filled)) > len(cells) / 20 + 1


def _find_other_quantities(table: Table, ids: int, described: list[int]) -> list[int]:
    """Return the columns that are empty or lack the samples' quantity, or hold integer ids."""
    columns = [
        column for column in range(len(table.header)) if column != ids and column not in described
    ]
    if table.quantities and table.extra_headers:
        return [column for column in columns if not table.extra_headers[0][column]]
    leading = [column for column in columns[:4] if not table.has_fractions(column)]
    is_fractional = len(columns) > len(leading) + 1 and all(
        map(table.has_fractions, columns[4:12] or columns[-2:])
    )
    return [
        column
        for column in leading
        if is_fractional
        and Counter(table.text(column)).most_common(1)[0][1] <= max(len(table.lines) / 5, 1)
        and np.fmax.reduce(table.numbers[:, column]) > MAX_LOG_VALUE
    ]


def infer_value_codes(
    table: Table, schema: FeatureSchema, *, has_codes: bool, for_training: bool
) -> Matrix:
    """Infer the numeric missing-value codes, unless ``has_codes``, and return the matrix.

    ``for_training`` also finds the numeric columns that are no features. A model names its own.
    """
    matrix = read_features(table, schema, IngestionLog())
    values, previous = matrix.values.to_numpy(), schema.model_copy(deep=True)
    if for_training and schema.scale != "mixed":
        is_other = find_non_features(values) & ~is_tally(matrix.values.columns)
        if is_other.any() and detect_scale(values) != "mixed":
            for name in matrix.values.columns[is_other]:
                schema.assign_default_role(name, "annotation")
    if not has_codes:
        codes = [] if schema.scale == "ct" else list(map(str, find_sentinels(values)))
        # Log intensities lie far above 0, which programs write for a value that they lack.
        is_log = (
            np.fmin.reduce(values, axis=None) == 0
            and 0 < np.fmax.reduce(values, axis=None) <= MAX_LOG_VALUE
        )
        if is_log and np.min(values, where=values > 0, initial=np.inf) > 10:
            codes.append("0")
        schema.missing = list(dict.fromkeys([*(schema.missing or ()), *codes]))
    is_unchanged = (schema.columns, schema.missing or []) == (
        previous.columns,
        previous.missing or [],
    )
    return matrix if is_unchanged else read_features(table, schema, IngestionLog())
