"""Infer the schema of a dataset's files. Options outrank a declared schema, and that inference."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from beatnull.config import Reading
from beatnull.data.dataset import NON_EXPRESSION_SCALES
from beatnull.errors import InputError, format_name_list
from beatnull.io.cleaning import is_tally
from beatnull.io.column_types import infer_column_type
from beatnull.io.feature_inference import infer_fields, infer_layout, infer_value_codes
from beatnull.io.feature_tables import reshape_features
from beatnull.io.files import PanelFiles, infer_sheets, select_sheets
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.invariants import check_plausible_matrix
from beatnull.io.joining import join_files
from beatnull.io.link_inference import (
    build_id_scorer,
    check_id_option,
    infer_response_link,
    infer_samples_link,
)
from beatnull.io.readers.matrix import Matrix
from beatnull.io.readers.table import Table
from beatnull.io.readers.views import to_text_frame
from beatnull.io.response_inference import infer_response_roles
from beatnull.io.responses import list_annotation_columns, merge_header_rows
from beatnull.io.schema import ROW_NUMBER, FeatureSchema, Schema, TableSchema, read_schema
from beatnull.io.survival_inference import list_survival_columns
from beatnull.naming.columns import is_named
from beatnull.preprocessing.normalization import check_common_scale, detect_scale


def infer_schema(
    files: PanelFiles, options: Reading, drugs: Sequence[str] = (), *, for_training: bool = True
) -> Schema:
    """Return the complete schema of ``files``, or raise if their reading is in doubt.

    ``drugs`` are outcomes whatever they are called. Unless ``for_training``, every numeric column
    of the feature table stays a feature, because a model selects its own.
    """
    schema, log = apply_options(read_schema(files.schema), files, options), IngestionLog()
    options = options.model_copy(update=schema.model_dump(include={"group", "tissue", "adjust"}))
    infer_sheets(files, schema, options, drugs)
    files, features = select_sheets(files, schema, log), schema.expression
    check_id_option(files, options)
    declared = features.model_copy(deep=True)
    table = infer_layout(files.expression, features, build_id_scorer(files, schema, options))
    infer_response_link(files, table, schema, options)
    non_features = []
    if files.response is files.expression:
        non_features = [*drugs, *options.adjust, *options.numeric, *options.categorical]
        non_features += (
            list_survival_columns(table.header, options) if files.unit == "survival" else []
        )
    table, matrix = complete_features(
        files.expression, table, features, declared, non_features, for_training=for_training
    )
    if not (schema.response.link and schema.response.link.table == "samples") and files.samples:
        response = join_files(replace(files, samples=None), table, matrix, schema, log).response
        infer_samples_link(files, table, response.names, schema, options)
    joined = join_files(files, table, matrix, schema, log)
    infer_scale(matrix.select_rows(matrix.values.index.isin(joined.response.names)), features)

    response_table = merge_header_rows(
        joined.response.table, files.unit, schema.response.value, log
    )
    infer_response_roles(
        response_table, joined.response.ids, files.unit, drugs, schema.response, options
    )
    files.response.notes.extend(set(response_table.notes) - set(files.response.notes))
    columns = list_annotation_columns(response_table, files.unit, schema.response)
    sources: list[tuple[Table, pd.DataFrame, TableSchema]] = [
        (table, matrix.annotations, features),
        (
            response_table,
            to_text_frame(response_table, joined.response.ids, columns),
            schema.response,
        ),
    ]
    if samples := joined.samples:
        sources.append((samples.table, to_text_frame(samples.table, samples.ids), schema.samples))
    titles = {
        title.casefold() for source in sources for title in infer_column_types(*source, options)
    }
    for option, names in ("--numeric", options.numeric), ("--categorical", options.categorical):
        if for_training and (unknown := [name for name in names if name.casefold() not in titles]):
            raise InputError(
                f"{option}: no file has the column {format_name_list(unknown)}. Correct the name."
            )
    return schema


def apply_options(schema: Schema, files: PanelFiles, options: Reading) -> Schema:
    """Return ``schema`` with the entries that ``options`` override."""
    if both := set(map(str.casefold, options.numeric)) & set(
        map(str.casefold, options.categorical)
    ):
        raise InputError(
            f"{format_name_list(both)} is in --numeric and in --categorical. Choose one."
        )
    features = schema.expression
    if options.samples_in and features.samples_in not in (None, options.samples_in):
        features = schema.expression = FeatureSchema(sheet=features.sheet, scale=features.scale)
    features.samples_in, features.scale = (
        options.samples_in or features.samples_in,
        options.scale or features.scale,
    )
    schema.response.value = options.value or schema.response.value
    for name in ("classes", "group", "tissue", "adjust"):
        setattr(schema, name, getattr(options, name) or getattr(schema, name))
    keys = set(map(str.casefold, options.id))
    for role in ("expression", "response", "samples"):
        table, entry = getattr(files, role), getattr(schema, role)
        for name in (*table.header, *table.header_rows) if table and keys and entry.id else ():
            if name.casefold() in keys and name != entry.id:
                entry.id, schema.response.link, schema.samples.link = name, None, None
                entry.columns.pop(name, None)
    if files.samples is None:
        schema.samples = TableSchema()
    return schema


def complete_features(
    source: Table,
    table: Table,
    schema: FeatureSchema,
    declared: FeatureSchema,
    non_features: Sequence[str] = (),
    *,
    for_training: bool,
) -> tuple[Table, Matrix]:
    """Infer the rest of ``schema`` once its ids are known, and return the table and its matrix."""
    if schema.id == ROW_NUMBER != declared.id:
        table = reshape_features(source, schema, IngestionLog())
    table = infer_fields(source, table, schema, non_features)
    matrix = infer_value_codes(
        table, schema, has_codes=declared.missing is not None, for_training=for_training
    )
    check_plausible_matrix(matrix, schema, declared)
    return table, matrix


def infer_scale(matrix: Matrix, schema: FeatureSchema) -> None:
    """Set the scale unless it is declared, and raise if some samples are on another."""
    if schema.scale is None:
        values = matrix.values.loc[:, ~is_tally(matrix.values.columns)]
        schema.scale = detect_scale(values.to_numpy())
        if schema.scale == "linear" and is_named(
            schema.value or "", "(est|expected|raw) counts?|numreads"
        ):
            schema.scale = "counts"  # estimated counts need not be integers
        if schema.scale not in NON_EXPRESSION_SCALES:
            check_common_scale(matrix.source, values)


def infer_column_types(
    table: Table, text: pd.DataFrame, schema: TableSchema, options: Reading
) -> list[str]:
    """Complete the entries of the annotation columns ``text``, and return their names."""
    declared = {
        name.casefold(): name in options.numeric
        for name in (*options.categorical, *options.numeric)
    }
    for title, cells in text.items():
        schema.assign_default_role(title, "annotation")
        column = schema.columns[title]
        if title.casefold() in declared:
            column_type = "number" if declared[title.casefold()] else "category"
            if column_type != column.type:
                column = schema.columns[title] = column.model_copy(
                    update={"type": column_type, "missing": None if column.type else column.missing}
                )
        if column.role == "outcome":
            column.type, column.missing = column.type or "category", column.missing or []
        if column.role != "ignored":
            infer_column_type(title, cells.tolist(), table.decimal_mark, column)
    return list(text.columns)
