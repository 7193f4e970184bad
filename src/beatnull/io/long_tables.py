"""Feature tables with a row per sample and feature: find their key columns, and pivot them."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from beatnull.errors import InputError, format_name_list
from beatnull.io.readers import limits
from beatnull.io.readers.matrix import describe_parse_error
from beatnull.io.readers.quantities import choose_quantity
from beatnull.io.readers.table import Table
from beatnull.io.readers.views import assemble_table
from beatnull.io.schema import FeatureSchema
from beatnull.naming.columns import FEATURE_NAMES, REPLICATES, is_id_name, is_named
from beatnull.preprocessing.normalization import MAX_CYCLES

type IdScorer = Callable[[list[str]], float]
"""Returns the fraction of some distinct ids that are known as samples."""

_MAX_COLUMNS = 100
_MIN_FILLED_FRACTION = 0.3
_MAX_REPLICATES = 20


def infer_long_fields(table: Table, schema: FeatureSchema, score_ids: IdScorer | None) -> bool:
    """Return whether ``table`` is long. If so, complete the fields and roles of ``schema``.

    A table is long if a repeated column of samples is crossed with a column of features.
    """
    if schema.layout != "long" and (len(table.header) > _MAX_COLUMNS or table.samples_in):
        return False
    factorize, labels = cache(table.factorize_column), list(table.labels)
    numeric = {
        column: values
        for column in range(len(labels))
        if (values := table.get_numbers(column)) is not None
    }
    keys = [
        column
        for column, name in enumerate(table.header)
        if (column not in numeric or is_id_name(name) or is_named(name, FEATURE_NAMES))
        and 2 <= len(factorize(column)[1]) <= len(factorize(column)[0]) / 2
    ]
    sample = (
        table.get_index(schema.id)
        if schema.id in table.labels
        else _find_sample_column(table, keys, factorize, score_ids)
    )
    crossed = (
        []
        if sample is None
        else [column for column in keys if _is_crossed(factorize(sample), factorize(column))]
    )
    if schema.names and schema.layout == "long":
        crossed = [table.get_index(schema.names[0])]
    if sample is None or not crossed:
        if schema.layout == "long":
            raise InputError(
                f"{table.source}: no two columns of this long table name its samples and features. "
                "Give expression.id and expression.names in --schema."
            )
        return False
    level_counts = {column: len(factorize(column)[1]) for column in crossed}
    named = [column for column in crossed if is_named(table.header[column], FEATURE_NAMES)]
    anchor_count = max(level_counts[column] for column in named or crossed)
    # An id is finer than a symbol that a few features share.
    feature = max(
        (column for column in crossed if level_counts[column] <= 1.25 * anchor_count),
        key=level_counts.__getitem__,
    )
    samples, features = factorize(sample)[0], factorize(feature)[0]
    varying = [
        labels[column]
        for column, values in numeric.items()
        if not (_is_determined(values, samples) or _is_determined(values, features))
        and not is_named(labels[column], f"{REPLICATES}|index|column 1")
    ]
    is_design = is_named(labels[feature], REPLICATES) or level_counts[feature] <= len(varying)
    if schema.layout != "long" and (not varying or (is_design and not named)):
        return False
    schema.id = labels[sample]
    schema.names = schema.names or [labels[feature]] + [
        labels[column]
        for column in crossed
        if column != feature
        and level_counts[column] > level_counts[feature] / 2
        and _is_determined(factorize(column)[0], features)
    ]
    if schema.value is None and len(varying) == 1:
        schema.value = varying[0]
    elif schema.value is None:
        # A quantity of a finer unit than the feature, such as a peptide, differs between its rows.
        pairs = (
            samples.astype(np.int64) * (level_counts[feature] + 1)
            + features
            + level_counts[feature]
            + 2
        )
        unique = [label for label in varying if _is_determined(numeric[table.labels[label]], pairs)]
        schema.value = require_quantity(
            table, varying, choose_quantity(varying) or choose_quantity(unique)
        )
    for column, label in enumerate(labels):
        if label not in (schema.id, schema.value, *schema.names):
            is_constant = _is_determined(
                numeric[column] if column in numeric else factorize(column)[0], samples
            )
            schema.assign_default_role(label, "annotation" if is_constant else "ignored")
    return True


def require_quantity(table: Table, quantities: list[str], chosen: str | None) -> str:
    """Return ``chosen``, and raise an error that lists ``quantities`` if it is none of them."""
    if chosen is None or chosen not in quantities:
        raise InputError(
            f"{table.source}: it has the quantities {format_name_list(quantities, 12) or 'none'} "
            "for each sample and feature. Choose one with --schema, in a file that says "
            "'expression: {value: NAME}'."
        )
    return chosen


def _find_sample_column(
    table: Table,
    keys: list[int],
    factorize: Callable[[int], tuple[np.ndarray, list[str]]],
    score_ids: IdScorer | None,
) -> int | None:
    candidates = [column for column in keys if len(factorize(column)[1]) <= limits.MAX_SAMPLES]
    if len(keys) < 2:
        return None
    if score_ids is None:
        named = [column for column in candidates if is_id_name(table.header[column])]
        candidates = [
            column for column in named if not is_named(table.header[column], FEATURE_NAMES)
        ]
        return min(
            candidates,
            key=lambda column: not table.header[column].lower().startswith("sample"),
            default=None,
        )
    scores = {}
    for column in sorted(candidates, key=lambda column: not is_id_name(table.header[column])):
        scores[column] = score_ids(factorize(column)[1])
        if scores[column] == 1:
            break
    return max(filter(scores.__getitem__, scores), key=scores.__getitem__, default=None)


def _is_crossed(
    samples: tuple[np.ndarray, list[str]], features: tuple[np.ndarray, list[str]]
) -> bool:
    """Return whether a sample has several of the features, and many of all possible pairs occur."""
    shape = len(samples[1]) + 1, len(features[1]) + 1
    min_pair_count = max(_MIN_FILLED_FRACTION * (shape[1] - 1), 1.5) * (shape[0] - 1)
    if min_pair_count > len(samples[0]):
        return False
    is_filled = np.zeros(shape, bool)
    is_filled[samples[0], features[0]] = True
    return bool(is_filled[:-1, :-1].sum() >= min_pair_count)


def _is_determined(values: np.ndarray, codes: np.ndarray) -> bool:
    """Return whether rows with equal ``codes`` have equal ``values``."""
    by_code = np.zeros(codes.max() + 2, values.dtype)
    # The first rows of a large table usually hold a counterexample.
    for size in sorted({min(len(codes), 100_000), len(codes)}):
        is_known = (codes[:size] >= 0) & (values[:size] == values[:size])
        known_codes, known_values = codes[:size][is_known], values[:size][is_known]
        by_code[known_codes] = known_values
        if (by_code[known_codes] != known_values).any():
            return False
    return True


def pivot_long_table(table: Table, schema: FeatureSchema) -> Table:
    """Return a long table with a row per sample. Repeated measurements are averaged."""
    annotations = [label for label in schema.list_columns("annotation") if label in table.labels]
    # Inference and loading both need the result, which takes seconds for millions of rows.
    key = repr(
        (
            schema.id,
            schema.names,
            schema.value,
            schema.scale == "ct",
            schema.codes,
            schema.missing or [],
            annotations,
        )
    )
    if key not in table.pivots:
        table.pivots[key] = _compute_pivot(table, schema, annotations)
    return table.pivots[key]


def _compute_pivot(table: Table, schema: FeatureSchema, annotations: list[str]) -> Table:
    names, notes = schema.names or [], list(table.notes)
    sample_column, feature_column, value_column = (
        table.get_index(label or "") for label in (schema.id, names[0], schema.value)
    )
    (samples, ids), (features, feature_ids) = map(
        table.factorize_column, (sample_column, feature_column)
    )
    limits.check_shape(table.source, len(ids), len(feature_ids))
    values = table.get_numbers(value_column)
    for row, cell in table.strings.get(value_column, {}).items():
        raise table.make_cell_error(
            row, value_column, describe_parse_error(cell, table.decimal_mark)
        )
    is_used = (samples >= 0) & (features >= 0) & np.isfinite(values := np.asarray(values))
    if unnamed_count := np.isfinite(values).sum() - is_used.sum():
        notes.append(
            f"{table.title}: {unnamed_count:,} rows without a sample or a feature were left out."
        )
    cells = samples.astype(np.int64) * len(feature_ids) + features
    if not is_used.all():
        cells, values = cells[is_used], values[is_used]
    size = len(ids) * len(feature_ids)
    counts = np.bincount(cells, minlength=size)
    if counts.max() > 1:
        if np.median(counts[counts > 0]) > _MAX_REPLICATES and not _is_determined(values, cells):
            raise InputError(
                f"{table.source}: in this long table, each {schema.id!r} has about "
                f"{np.median(counts[counts > 0]):,.0f} values for each {names[0]!r}. Name the "
                "column of the features as expression.names in --schema."
            )
        notes.append(
            f"{table.title}: {np.sum(counts > 1):,} repeated values of a sample and feature were "
            "averaged."
        )
    # A failed well must not pull the mean of the wells that amplified towards the last cycle.
    weights = np.where(values >= MAX_CYCLES, 1e-300, 1.0) if schema.scale == "ct" else None
    totals = counts if weights is None else np.bincount(cells, weights, size)
    sums = np.bincount(cells, values if weights is None else values * weights, size)
    means = np.divide(sums, totals, out=np.full(size, np.nan), where=counts > 0)

    def collect_cells(label: str, codes: np.ndarray, count: int) -> list[str]:
        cell_codes, levels = table.factorize_column(table.get_index(label))
        by_code = np.full(count + 1, -1)
        by_code[codes] = cell_codes
        return [levels[code] if code >= 0 else "" for code in by_code[:-1]]

    wide = assemble_table(
        table.source,
        {str(schema.id): ids}
        | {label: collect_cells(label, samples, len(ids)) for label in annotations},
        {names[0]: feature_ids}
        | {label: collect_cells(label, features, len(feature_ids)) for label in names[1:]},
        means.reshape(len(ids), -1),
        table.decimal_mark,
    )
    return replace(wide, notes=notes, sheet=table.sheet)
