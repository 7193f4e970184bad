"""Convert files of any format to one table with samples in rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from beatnull.config import Reading, validate_parameters
from beatnull.errors import InputError
from beatnull.io.expression import get_gene_symbols, has_values
from beatnull.io.feature_inference import infer_fields, infer_layout
from beatnull.io.feature_tables import read_features, reshape_features
from beatnull.io.files import choose_expression_sheet
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.joining import read_positional_annotations
from beatnull.io.layout import find_layout
from beatnull.io.long_tables import infer_long_fields
from beatnull.io.readers.chips import read_chips
from beatnull.io.readers.directories import is_cel_file
from beatnull.io.readers.limits import MAX_NARROW_COLUMNS
from beatnull.io.readers.matrix import Matrix, find_id_column, require_axis
from beatnull.io.readers.reading import read_table
from beatnull.io.readers.symbols import restore_symbols
from beatnull.io.readers.table import Table
from beatnull.io.readers.views import to_text_frame
from beatnull.io.responses import read_cells, read_numbers
from beatnull.io.schema import FeatureSchema, read_schema
from beatnull.naming.columns import DRUG_IDS, SAMPLE_IDS, find_columns, is_class_name
from beatnull.preprocessing.feature_selection import collapse_probes
from beatnull.preprocessing.normalization import apply_transform, choose_transform


def convert_files(
    paths: Sequence[Path],
    *,
    platform: Path | None = None,
    cdf: Path | None = None,
    unit: str | None = None,
    schema: Any = None,
    **reading: Any,
) -> tuple[pd.DataFrame, pd.DataFrame | None, list[str]]:
    """Stack the files' samples, keeping the values as they are written.

    ``reading`` has the options of `Reading`.

    Returns
    -------
    values : DataFrame
        The id, then ``type`` if the files give each sample a class, then the measurements.
    annotations : DataFrame or None
        The other sample annotations.
    notes : list of str
        The ingestion log.
    """
    options, log = validate_parameters({"ingestion": reading}).ingestion, IngestionLog()
    declared = read_schema(schema).expression
    sheets = options.sheet or list(filter(None, [declared.sheet]))
    scans = [path for path in paths if is_cel_file(path)]
    tables = [read_chips(scans, cdf)] if scans else []
    tables += [
        choose_expression_sheet(read_table(path, cdf=cdf), sheets)
        for path in paths
        if path not in scans
    ]
    if (
        len(tables) == 1
        and not declared.layout
        and (text := _extract_text_table(tables[0], options)) is not None
    ):
        return _insert_id_column(text), None, tables[0].notes
    class_files = [table for table in tables if is_class_file(table)]
    matrices = [
        _convert_table(table, unit, declared, options, log)
        for table in tables
        if not is_class_file(table)
    ]
    matrix = _stack_matrices(matrices)
    for table in class_files:
        matrix.annotations["type"] = read_positional_annotations(table, matrix).iloc[:, 0].array
    values, annotations = matrix.values, matrix.annotations
    values = values.set_axis(restore_symbols(list(values.columns)), axis="columns")
    if platform is not None:
        numbers = values.to_numpy()
        log_values = apply_transform(numbers, choose_transform(numbers))
        values = collapse_probes(
            values, get_gene_symbols(matrix, read_table(platform), log), log_values
        )
    if annotations.shape[1] == 1 and is_class_name(annotations.columns[0]):
        values = pd.concat([annotations.set_axis(["type"], axis="columns"), values], axis="columns")
        annotations = annotations.iloc[:, :0]
    log.note(*(f"{table.title} was read." for table in tables if table.sheet))
    notes = [*log.lines(), *(note for table in tables for note in table.notes)]
    return (
        _insert_id_column(values),
        None if annotations.columns.empty else _insert_id_column(annotations),
        notes,
    )


def is_class_file(table: Table) -> bool:
    """Return whether a table has classes but no ids, as a CLS file does."""
    return not table.has_ids and table.annotations is None


def _extract_text_table(table: Table, options: Reading) -> pd.DataFrame | None:
    """Return the table as text if it holds only annotations, or else None."""
    if table.annotations is not None:
        return None if len(table.lines) else table.annotations
    n_text = sum(map(table.is_text_column, table.strings))
    is_text = n_text > len(table.header) / 2 + 0.5 or is_class_file(table)
    if (
        not is_text
        or _find_long_id_column(table, options) is not None
        or infer_long_fields(table, FeatureSchema(), None)
    ):
        return None
    annotations = to_text_frame(table, find_id_column(table))
    return annotations[(annotations != "").any(axis="columns")]


def _find_long_id_column(table: Table, options: Reading) -> int | None:
    """Return the sample id column if the table has a row per sample and drug, or else None."""
    drugs = [column for column, name in enumerate(table.header) if name == options.drug_column]
    drugs = drugs or find_columns(table.header, DRUG_IDS)
    if not (drugs and 3 <= len(table.header) <= MAX_NARROW_COLUMNS):
        return None
    if len(set(table.text(drugs[0]))) > len(table.lines) / 2:
        return None
    if options.id or (named := find_columns(table.header, SAMPLE_IDS)):
        return table.require_column(options.id[0], "--id") if options.id else named[0]
    raise InputError(
        f"{table.source}: it has a row per sample and drug, but nothing shows which column names "
        "the samples. Say so with --id."
    )


def _convert_table(
    table: Table, unit: str | None, declared: FeatureSchema, options: Reading, log: IngestionLog
) -> Matrix:
    if not declared.layout and (ids := _find_long_id_column(table, options)) is not None:
        return _pivot_responses(table, ids, unit, options, log)
    schema = declared.model_copy(deep=True)
    if options.id:
        schema.id, schema.samples_in = (
            list(table.labels)[table.require_column(options.id[0], "--id")],
            "rows",
        )
    schema.samples_in = options.samples_in or schema.samples_in
    reshaped = infer_layout(table, schema, None)
    schema.samples_in = require_axis(reshaped, schema.samples_in)
    schema.id = schema.id or (
        list(reshaped.labels)[find_id_column(reshaped)] if schema.samples_in == "rows" else "header"
    )
    infer_fields(table, reshaped, schema)
    reshaped = reshape_features(table, schema, log)
    matrix = read_features(reshaped, schema, IngestionLog(), as_written=True)
    # A footnote has no values, and none of the annotations that a sample would have.
    kept = has_values(matrix.values) | (matrix.annotations != "").any(axis="columns").to_numpy()
    return matrix.select_rows(kept | ~matrix.values.index.str.contains(r"^$|^#|\S+ \S+ \S+ \S+"))


def _pivot_responses(
    table: Table, ids: int, unit: str | None, options: Reading, log: IngestionLog
) -> Matrix:
    """Pivot a long table to a column per drug. Replicates become rows with the same id."""
    layout = find_layout(table, ids, unit, options)
    cells = read_cells(table, layout, log)
    for problem in read_numbers(table, cells, layout, unit, log)[0].values():
        raise InputError(problem)
    cells = cells.dropna().astype({"sample": str})
    cells["replicate"] = cells.groupby(["sample", "outcome"]).cumcount()
    pack_wide_string = cells.pivot(index=["sample", "replicate"], columns="outcome", values="value")
    pack_wide_string = (
        pack_wide_string.droplevel("replicate")
        .rename_axis(index=None)
        .set_axis(list(pack_wide_string), axis="columns")
    )
    return Matrix(table.source, pack_wide_string, pd.DataFrame(index=pack_wide_string.index))


def _stack_matrices(matrices: list[Matrix]) -> Matrix:
    first, *others = matrices
    if not others:
        return first
    genes = first.values.columns
    for other in others:
        if not other.values.columns.equals(genes):
            if genes.has_duplicates or sorted(other.values.columns) != sorted(genes):
                raise InputError(
                    f"{other.source}: its columns are not those of {first.source}. "
                    "Convert files of different platforms one by one."
                )
            other.values = other.values[genes]
    values = pd.concat([matrix.values for matrix in matrices])
    annotations = pd.concat([matrix.annotations for matrix in matrices]).fillna("")
    return replace(first, values=values, annotations=annotations)


def _insert_id_column(table: pd.DataFrame) -> pd.DataFrame:
    ids = pd.DataFrame({"samples": table.index})
    return pd.concat([ids, table.reset_index(drop=True)], axis="columns")
