"""The input tables of a dataset, and the selection of workbook sheets."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from beatnull.config import Reading
from beatnull.errors import InputError, format_name_list
from beatnull.io.gene_lists import (
    read_gene_sets,
    read_gene_weights,
    read_signature,
    read_table_labels,
)
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.links import find_link, list_id_candidates
from beatnull.io.readers.reading import load_table
from beatnull.io.readers.table import Table
from beatnull.io.schema import Schema, read_schema
from beatnull.units import MEASURED_UNITS


@dataclass(frozen=True)
class PanelFiles:
    """The input tables of one dataset.

    ``options`` are those of `Reading` that hold for this panel alone, and ``drugs`` the ones to
    assess unless others are named. ``genes`` is a signature, and ``shared_with`` has the genes of
    another cohort. ``schema`` has the entries that the user declared. ``gene_weights`` are the
    signature's, if it has any, and ``blocks`` are the tables of further feature blocks.
    """

    expression: Table
    response: Table
    unit: str
    samples: Table | None = None
    platform: Table | None = None
    aliases: Table | None = None
    drug_names: Table | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    drugs: Sequence[str] = ()
    genes: Sequence[str] = ()
    shared_with: Sequence[str] = ()
    schema: Schema | None = None
    gene_weights: Mapping[str, float] = field(default_factory=dict)
    gene_sets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    blocks: Mapping[str, Table] = field(default_factory=dict)


def read_panel_files(
    unit: str,
    cdf: Any = None,
    genes: Any = None,
    shared_with: Any = None,
    schema: Any = None,
    gene_sets: Any = None,
    blocks: Mapping[str, Any] | None = None,
    **sources: Any,
) -> PanelFiles:
    """Read the source of each role. A source that has several roles is read once."""
    declared = read_schema(schema)
    read: dict[object, Table] = {}
    tables = {}
    for role in ("expression", "response", "samples", "platform", "aliases", "drug_names"):
        if (source := sources.get(role)) is not None:
            key = Path(source).resolve() if isinstance(source, str | PathLike) else id(source)
            tables[role] = read[key] = read.get(key) or load_table(role, source, cdf=cdf)
    weights = {} if genes is None else read_gene_weights(genes)
    signature = list(weights) or (() if genes is None else read_signature(genes))
    shared = () if shared_with is None else read_table_labels(shared_with)
    return PanelFiles(
        unit=unit,
        genes=signature,
        shared_with=shared,
        schema=declared,
        gene_weights=weights,
        gene_sets={} if gene_sets is None else read_gene_sets(gene_sets),
        blocks=read_block_tables(blocks),
        **tables,  # type: ignore[arg-type]
    )


def read_block_tables(sources: Mapping[str, Any] | None) -> dict[str, Table]:
    """Read the source of each further feature block."""
    return {str(name): load_table(str(name), source) for name, source in (sources or {}).items()}


def infer_sheets(files: PanelFiles, schema: Schema, options: Reading, drugs: Sequence[str]) -> None:
    """Set each table's sheet: the one in ``options.sheet``, or the only candidate."""
    titles = {
        sheet.sheet
        for book in (files.expression, files.response, files.samples)
        if book
        for sheet in book.sheets
    }
    if unknown := [name for name in options.sheet if name not in titles]:
        raise InputError(
            f"{files.response.source}: there is no sheet {format_name_list(unknown)} with a table. "
            f"The sheets are {format_name_list(sorted(map(str, titles)), 20) or 'none'}; "
            "correct --sheet."
        )
    if not options.sheet:
        files = select_sheets(files, schema, IngestionLog())
    is_shared = files.expression.source == files.response.source
    expression = choose_expression_sheet(files.expression, options.sheet, is_shared=is_shared)
    response = _choose_linked_sheet(files.response, [expression], files, options, drugs)
    samples = files.samples and _choose_linked_sheet(
        files.samples, [expression, response], files, options
    )
    schema.expression.sheet, schema.response.sheet = expression.sheet, response.sheet
    schema.samples.sheet = samples.sheet if samples else None


def select_sheets(files: PanelFiles, schema: Schema, log: IngestionLog) -> PanelFiles:
    """Replace each workbook by the sheet that ``schema`` names, and log the other sheets."""
    books = {
        role: book
        for role in ("expression", "response", "samples")
        if (book := getattr(files, role))
    }
    tables = {role: get_sheet(book, getattr(schema, role).sheet) for role, book in books.items()}
    for book in books.values():
        used = {table.sheet for table in tables.values() if table.source == book.source}
        unused = [str(sheet.sheet) for sheet in book.sheets if sheet.sheet not in used]
        log.record_exclusion("as sheets that were not needed; --sheet picks another", unused)
    return replace(files, **tables)  # type: ignore[arg-type]


def get_sheet(book: Table, name: str | None) -> Table:
    """Return the sheet ``name`` of a workbook. Any other table is returned as it is."""
    sheets = {sheet.sheet: sheet for sheet in book.sheets}
    if sheets and name is not None and name not in sheets:
        raise InputError(
            f"{book.source}: there is no sheet {name!r}, only {format_name_list(sheets, 20)}. "
            "Correct --schema."
        )
    return sheets.get(name, book)


def choose_expression_sheet(book: Table, named: Sequence[str], *, is_shared: bool = False) -> Table:
    """Select the sheet with the most numbers. ``is_shared`` if it also holds the responses."""
    chosen = [sheet for sheet in book.sheets if sheet.sheet in named]
    sheets = chosen if len(chosen) > is_shared else book.sheets
    if len(sheets) < 2:
        return (sheets or [book])[0]
    sizes = {sheet: np.isfinite(sheet.numbers).sum() for sheet in sheets}
    large = [sheet for sheet in sheets if sizes[sheet] >= max(sizes.values()) / 2]
    named_large = [sheet for sheet in large if sheet in chosen]
    return _require_single_sheet(book, named_large or large, "expression")


def _choose_linked_sheet(
    book: Table, taken: list[Table], files: PanelFiles, options: Reading, drugs: Sequence[str] = ()
) -> Table:
    if len(book.sheets) < 2:
        return (book.sheets or [book])[0]
    is_response = len(taken) == 1
    free = [sheet for sheet in book.sheets if not any(_is_copy(sheet, other) for other in taken)]
    sheets = [sheet for sheet in free if sheet.sheet in options.sheet]
    if not sheets:
        sheets = [sheet for sheet in free if _has_shared_ids(taken[0], sheet, files.aliases)]
        if is_response and files.unit in MEASURED_UNITS:
            sheets = [
                sheet for sheet in sheets if any(map(sheet.has_fractions, range(len(sheet.header))))
            ] or sheets
        sheets = [
            sheet for sheet in sheets if set(drugs) & {*sheet.header, *sheet.text(0)}
        ] or sheets
    return _require_single_sheet(
        book, sheets or free or book.sheets, "responses" if is_response else "samples"
    )


def _is_copy(sheet: Table, other: Table) -> bool:
    return sheet.header == other.header and np.array_equal(
        sheet.numbers, other.numbers, equal_nan=True
    )


def _has_shared_ids(expression: Table, sheet: Table, aliases: Table | None) -> bool:
    with suppress(InputError):
        return (
            find_link(list_id_candidates(expression), list_id_candidates(sheet), aliases)
            is not None
        )
    return True  # in more ways than one


def _require_single_sheet(book: Table, sheets: list[Table], role: str) -> Table:
    if len(sheets) > 1:
        raise InputError(
            f"{book.source}: the {role} could be in the sheets "
            f"{format_name_list((sheet.sheet for sheet in sheets), 10)}. Name one with --sheet."
        )
    return sheets[0]
