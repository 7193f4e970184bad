"""Join the input tables on their sample ids, as the schema says."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from beatnull.errors import InputError
from beatnull.io.files import PanelFiles
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.links import (
    IdList,
    get_id_list,
    make_link_error,
    match_ids,
)
from beatnull.io.readers.matrix import (
    Matrix,
    drop_summary_rows,
    find_annotation_columns,
    find_id_column,
)
from beatnull.io.readers.table import Table
from beatnull.io.readers.views import build_annotation_table, to_text_frame, transpose_table
from beatnull.io.schema import LinkSchema, Schema, TableSchema
from beatnull.naming import columns as known
from beatnull.units import MEASURED_UNITS


@dataclass(frozen=True)
class LinkedTable:
    """A table with samples in rows. ``names`` maps each expression id to its id in the table."""

    table: Table
    ids: int
    names: dict[str, str]

    def align_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """Reindex ``table`` by expression id. A patient's row is repeated for each sample."""
        pairs = pd.Series(list(self.names), list(self.names.values()), dtype="str")
        positions = pd.Series(np.arange(len(table)), table.index.astype("str"))
        both = pairs.rename("sample").to_frame().join(positions.rename("row"), how="inner")
        return table.iloc[both["row"]].set_axis(both["sample"].to_numpy())


@dataclass(frozen=True)
class JoinedFiles:
    """The feature matrix, with the response and sample tables linked to it."""

    matrix: Matrix
    response: LinkedTable
    samples: LinkedTable | None


def join_files(
    files: PanelFiles, table: Table, matrix: Matrix, schema: Schema, log: IngestionLog
) -> JoinedFiles:
    """Link the response and the sample table to ``matrix``, which was read from ``table``."""
    axis, linked = schema.expression.samples_in, dict[str, LinkedTable]()
    ids = get_id_list(table, axis, schema.expression.id).ids
    is_bridged = schema.response.link is not None and schema.response.link.table == "samples"
    for role in ("samples", "response") if is_bridged else ("response", "samples"):
        entry: TableSchema = getattr(schema, role)
        link = entry.link or LinkSchema()
        if (source := getattr(files, role)) is None:
            continue
        if link.match == "order":
            linked[role] = _link_by_position(files, matrix, entry)
            continue
        if link.table == "expression":
            keys = get_id_list(table, axis, link.field or schema.expression.id).ids
        elif link.table in linked:
            other = linked[link.table]
            column = other.ids if link.field is None else other.table.get_index(link.field)
            cells = dict(zip(other.table.text(other.ids), other.table.text(column), strict=True))
            keys = [
                cells.get(other.names.get(sample, ""), "") if sample in other.names else ""
                for sample in ids
            ]
        else:
            raise InputError(
                f"--schema: {role}.link needs the {link.table} table. Give it, or remove the entry."
            )
        table_ids = get_id_list(get_annotation_table(source), entry.samples_in, entry.id)
        partners = match_ids(keys, table_ids.ids, files.aliases, link.match)
        names = {
            sample: partners[key]
            for sample, key in zip(ids, keys, strict=True)
            if sample and key in partners
        }
        if not names:
            raise make_link_error(table, table_ids.table)
        is_measured = role == "response" and files.unit in MEASURED_UNITS
        linked[role] = _build_linked_table(table_ids, names, log, is_measured=is_measured)
        if is_bridged and role == "response":
            log.note_routine(
                f"{source.title} is linked through the sample table's column {link.field!r}."
            )
    return JoinedFiles(matrix, linked["response"], linked.get("samples"))


def get_annotation_table(table: Table) -> Table:
    """Return the sample annotations of a format that also holds expression."""
    if table.annotations is None:
        return table
    if table.annotations.columns.empty:
        raise InputError(f"{table.source}: it says nothing about its samples. Give another file.")
    return build_annotation_table(table, table.annotations)


def _link_by_position(files: PanelFiles, matrix: Matrix, entry: TableSchema) -> LinkedTable:
    """Link outcomes that are in the expression file, or in a file whose rows are in its order."""
    ids, table = matrix.values.index, files.response
    if table is not files.expression:
        annotations = read_positional_annotations(
            table, matrix, table.get_index(entry.id) if entry.id else 0
        )
    elif files.unit in MEASURED_UNITS and table.annotations is None:
        raise InputError(
            f"{table.source}: nothing tells its responses from its genes, so one response "
            "could be used to predict another. Put the responses in a file of their own."
        )
    else:
        annotations = matrix.annotations
    if annotations.columns.empty:
        raise InputError(
            f"{table.source}: no column holds classes. Add one beside the sample ids, name "
            "it if it holds numbers, or give a CLS file."
        )
    table = build_annotation_table(table, annotations.set_axis(ids))
    return LinkedTable(table, 0, {name: name for name in ids if name})


def read_positional_annotations(table: Table, matrix: Matrix, ids: int = 0) -> pd.DataFrame:
    """Return the annotations of a file without ids, which has a row per sample of ``matrix``."""
    annotations = to_text_frame(table, ids) if table.annotations is None else table.annotations
    if len(annotations) != len(matrix.values):
        raise InputError(
            f"{table.source}: it has {len(annotations)} samples and no ids, but "
            f"{matrix.source} has {len(matrix.values)}. Use the class file of this matrix."
        )
    return annotations


def _build_linked_table(
    ids: IdList, names: dict[str, str], log: IngestionLog, *, is_measured: bool
) -> LinkedTable:
    log.read(ids.table.title, f"samples in {ids.axis}, named by {ids.description}.")
    if ids.axis == "rows":
        return LinkedTable(drop_summary_rows(ids.table, ids.index), ids.index, names)
    return LinkedTable(
        transpose_sample_columns(
            ids.table, ids.ids, set(names.values()), log, is_measured=is_measured
        ),
        0,
        names,
    )


def transpose_sample_columns(
    table: Table, ids: list[str], matched: set[str], log: IngestionLog, *, is_measured: bool
) -> Table:
    """Transpose a table with samples in columns. Conditions make repeated row names unique."""
    named_by = find_id_column(table)
    table = drop_summary_rows(table, named_by)
    row_annotations = [
        column
        for column in find_annotation_columns(table, "columns", named_by)
        if ids[column] not in matched and (is_measured or column not in table.strings)
    ]
    first_sample = min(column for column, name in enumerate(ids) if name in matched)
    names = pd.Series(table.text(named_by))
    for column in sorted({*row_annotations, *range(named_by + 1, first_sample)}):
        title, cells = table.header[column], pd.Series(table.text(column))
        differs = cells.groupby(names).transform("nunique") > 1
        if table.has_fractions(column) and column not in row_annotations:
            continue  # a sample without expression
        if differs.any() and not known.is_named(title, known.REPLICATES):
            names = names.mask(differs, names + f" ({title} " + cells + ")")
            log.assign_role(table.title, [title], "a condition, which makes separate outcomes")
        elif column in row_annotations or differs.any():
            log.assign_role(table.title, [title], "about the rows, and not used")
        else:
            continue
        row_annotations.append(column)
    table.require_row_names(named_by, table.numbers)
    kept = [
        index
        for index, name in enumerate(ids)
        if name and index != named_by and index not in row_annotations
    ]
    return transpose_table(table, kept, [ids[column] for column in kept], list(names))
