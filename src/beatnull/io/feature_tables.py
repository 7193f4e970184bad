"""Read a table of features as its schema says."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from beatnull.errors import format_name_list
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.links import get_id_list
from beatnull.io.long_tables import pivot_long_table, require_quantity
from beatnull.io.readers.cells import format_number, parse_number
from beatnull.io.readers.matrix import Matrix, drop_summary_rows, read_matrix
from beatnull.io.readers.quantities import rank_quantity
from beatnull.io.readers.symbols import restore_repeated_names
from beatnull.io.readers.table import Table, generate_sample_ids
from beatnull.io.readers.views import select_columns
from beatnull.io.schema import ROW_NUMBER, FeatureSchema

_MIN_SAMPLES_PER_QUANTITY = 4
_SEPARATOR = re.compile(r"[\s_.:]+")


def reshape_features(table: Table, schema: FeatureSchema, log: IngestionLog) -> Table:
    """Return a wide table with one quantity, in which the first header row names the columns."""
    if table.read_quantity and schema.value not in (None, table.quantity):
        table = table.read_quantity(require_quantity(table, table.quantities, schema.value))
    if len(table.quantities) > 1:
        others = format_name_list([name for name in table.quantities if name != schema.value], 10)
        log.note(
            f"{table.title}: {schema.value!r} was read, not {others}; expression.value in --schema "
            "picks another."
        )
    table = _recode_strings(table, schema, log)
    if schema.layout == "long":
        log.assign_role(
            table.title,
            [str(schema.value)],
            "the values; expression.value in --schema picks others",
        )
        log.assign_role(table.title, schema.list_columns("ignored"), "not used")
        return pivot_long_table(table, schema)
    if schema.value and not table.quantities:
        table = _select_quantity(table, schema.value, log)
    if (
        schema.samples_in == "rows"
        and schema.names
        and schema.names[0] != "header"
        and schema.layout == "wide"
    ):
        table = _promote_header_row(table, schema.names[0])
    return _insert_row_numbers(table) if schema.id == ROW_NUMBER else table


def read_features(
    table: Table, schema: FeatureSchema, log: IngestionLog, *, as_written: bool = False
) -> Matrix:
    """Return the measurements of a table from `reshape_features`.

    ``as_written`` reads bounds such as ``>10`` as numbers, and restores no repeated names.
    """
    axis, names = schema.samples_in or "rows", schema.names or ["header"]
    ids = get_id_list(table, axis, schema.id)
    excluded = [
        label for label in schema.list_columns("annotation", "ignored") if label in table.labels
    ]
    described = {table.labels[label] for label in excluded}
    if axis == "rows":
        id_column = ids.index
        measured = [
            column
            for column, name in enumerate(table.header)
            if name and column != id_column and column not in described
        ]
        rows = list(map(table.get_header_row, names))
        fields = {
            label: [row[column] for column in measured]
            for label, row in zip(names, rows, strict=True)
        }
    else:
        id_column, *others = map(table.get_index, names)
        table = drop_summary_rows(table, id_column)
        fields = {label: table.text(table.get_index(label)) for label in names}
        described |= set(others)
        if ids.index:
            rows = [row for row in table.header_rows.values() if row is not ids.ids]
            header = [
                old if column == id_column or column in described else new or old
                for column, (new, old) in enumerate(zip(ids.ids, table.header, strict=True))
            ]
            table = replace(table, header=header, extra_headers=rows)
        titles = (table.header[column] for column in sorted(described - {id_column}))
        log.assign_role(table.title, titles, "about the genes")
    matrix = read_matrix(
        table,
        axis,
        ids=id_column,
        described=sorted(described - {id_column}),
        allow_censored=as_written,
    )
    ignored = matrix.annotations.columns.intersection(schema.list_columns("ignored"))
    log.assign_role(table.title, ignored, "not used")
    matrix.annotations = matrix.annotations.drop(columns=ignored)
    matrix.symbols = fields.get(schema.symbol or "")
    matrix.aliases = [fields[label] for label in names[1:]]
    matrix = _mask_codes(_move_rows_to_annotations(matrix, table, schema, log), schema, log)
    layout = "samples of a long table" if schema.layout == "long" else f"samples in {axis}"
    sample_count, feature_count = matrix.values.shape
    log.read(
        table.title,
        f"{sample_count:,} {layout}, named by {ids.description}, and {feature_count:,} genes.",
    )
    if names[0] != "header" and axis == "rows" and schema.layout != "per_sample":
        log.note_routine(f"{table.title}: the genes are named by {schema.symbol or names[0]!r}.")
    if as_written:
        return matrix
    restored, order = restore_repeated_names(matrix.values.columns.tolist())
    return replace(matrix, values=matrix.values.set_axis(restored, axis=1)).select_columns(order)


def _split_column_names(header: list[str]) -> dict[str, dict[int, str]]:
    """Return, for each prefix or suffix, the rest of each column name that has it."""
    stems: dict[str, dict[int, str]] = defaultdict(dict)
    for column, name in enumerate(header):
        for separator in _SEPARATOR.finditer(name):
            before, after = name[: separator.start()], name[separator.end() :]
            stems[before][column], stems[after][column] = after, before
    return stems


def find_quantities(table: Table) -> dict[str, dict[int, str]]:
    """Return each quantity of a table that has samples in columns, with its sample by column.

    A quantity is a repeated cell of a header row, or a prefix or suffix of the column names.
    """
    rows = list(table.header_rows.values())
    for row in rows if len(rows) > 1 else ():
        repeated = [
            name
            for name, count in Counter(row[1:]).items()
            if name and count >= _MIN_SAMPLES_PER_QUANTITY
        ]
        if len(repeated) > 1 and any(map(rank_quantity, repeated)):
            ids = rows[1] if row is rows[0] else rows[0]
            return {
                name: {
                    column: ids[column]
                    for column, cell in enumerate(row)
                    if cell == name and column
                }
                for name in repeated
            }
    affixes = {
        affix: stems
        for affix, stems in _split_column_names(table.header).items()
        if len(set(stems.values())) >= _MIN_SAMPLES_PER_QUANTITY
    }
    # Of the affixes of the same columns, the longest is the quantity's full name.
    by_columns = {tuple(affixes[affix]): affix for affix in sorted(affixes, key=len)}
    quantities = {affix: affixes[affix] for affix in by_columns.values()}
    anchors = sorted(filter(rank_quantity, quantities), key=lambda name: rank_quantity(name) or ())
    if not anchors:
        return {}
    samples = set(quantities[anchors[0]].values())
    return {
        name: columns
        for name, stems in affixes.items()
        if len(columns := {column: stem for column, stem in stems.items() if stem in samples})
        >= 0.8 * len(samples)
    }


def _select_quantity(table: Table, quantity: str, log: IngestionLog) -> Table:
    quantities = find_quantities(table)
    samples = quantities[require_quantity(table, list(quantities), quantity)]
    dropped = {column for columns in quantities.values() for column in columns} - set(samples)
    if others := [name for name in quantities if name != quantity]:
        log.note(
            f"{table.title}: of each sample's columns, {quantity!r} was read, not "
            f"{format_name_list(others, 10)}; expression.value in --schema picks another."
        )
    columns = [column for column in range(len(table.header)) if column not in dropped]
    header = [samples.get(column, table.header[column]) for column in columns]
    full_names = [
        "full name",
        *(table.header[column] if column in samples else "" for column in columns[1:]),
    ]
    extra_headers = [] if table.extra_headers else [full_names]
    selected = select_columns(table, columns)
    return replace(
        selected,
        header=header,
        extra_headers=extra_headers,
        samples_in="columns",
        quantities=[quantity],
    )


def _recode_strings(table: Table, schema: FeatureSchema, log: IngestionLog) -> Table:
    """Replace the strings in ``codes`` and ``missing``, in the columns that have no others."""
    codes = dict.fromkeys(schema.missing or (), np.nan) | (schema.codes or {})
    kept = {table.labels.get(label) for label in schema.list_columns("annotation", "ignored")}
    columns = [
        column
        for column, cells in table.strings.items()
        if codes
        and column not in kept
        and not (table.is_text_column(column) and set(cells.values()) - codes.keys())
    ]
    if not columns:
        return table
    numbers, strings, counts = table.numbers.copy(), dict(table.strings), Counter[str]()
    for column in columns:
        cells = strings.pop(column)
        numbers[list(cells), column] = [codes.get(cell, np.nan) for cell in cells.values()]
        counts.update(filter(codes.__contains__, cells.values()))
        if invalid := {row: cell for row, cell in cells.items() if cell not in codes}:
            strings[column] = invalid
    for cell, count in counts.items():
        meaning = "missing values" if np.isnan(codes[cell]) else f"{codes[cell]:g}"
        log.note(f"{table.title}: {count:,} cells with {cell!r} were read as {meaning}.")
    return replace(table, numbers=numbers, strings=strings)


def _promote_header_row(table: Table, label: str) -> Table:
    """Name the columns by the header row ``label``, where it has a name for them."""
    row = table.get_header_row(label)
    return replace(table, header=[new or old for new, old in zip(row, table.header, strict=True)])


def _insert_row_numbers(table: Table) -> Table:
    shifted = select_columns(table, [0, *range(len(table.header))])
    shifted.header[0], shifted.numbers[:, 0] = ROW_NUMBER, np.nan
    shifted.spelling[0] = generate_sample_ids(len(table.lines))
    shifted.strings[0] = dict(enumerate(shifted.spelling[0]))
    return replace(shifted, samples_in="rows")


def _move_rows_to_annotations(
    matrix: Matrix, table: Table, schema: FeatureSchema, log: IngestionLog
) -> Matrix:
    """Move the rows that the schema calls annotations, in a table with samples in columns."""
    if schema.samples_in != "columns":
        return matrix
    is_moved = matrix.values.columns.isin(
        [label for label in schema.list_columns("annotation") if label not in table.labels]
    )
    text = matrix.values.loc[:, is_moved].map(format_number, "ignore", mark=table.decimal_mark)
    annotations = pd.concat([matrix.annotations, text.astype("str").fillna("")], axis="columns")
    is_ignored = matrix.values.columns.isin(
        [label for label in schema.list_columns("ignored") if label not in table.labels]
    )
    log.record_exclusion("of the genes, as the schema says", matrix.values.columns[is_ignored])
    return replace(matrix, annotations=annotations).select_columns(
        np.flatnonzero(~is_moved & ~is_ignored)
    )


def _mask_codes(matrix: Matrix, schema: FeatureSchema, log: IngestionLog) -> Matrix:
    for code in schema.missing or ():
        if (number := parse_number(code)) is not None and (
            is_code := matrix.values.to_numpy() == number
        ).any():
            row, column = np.argwhere(is_code)[0]
            log.note(
                f"{is_code.sum():,} expression values of {code} were taken as missing, the first "
                f"in sample {matrix.values.index[row]!r}, gene {matrix.values.columns[column]!r}."
            )
            matrix = replace(matrix, values=matrix.values.mask(is_code))
    if schema.scale == "intensity":
        log.note(f"{np.sum(matrix.values.to_numpy() == 0):,} intensities are zeros.")
    return matrix
