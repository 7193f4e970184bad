"""Map feature ids to gene symbols through a platform table or a nomenclature table."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from beatnull.errors import InputError, format_name_list
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.readers.limits import MAX_NARROW_COLUMNS
from beatnull.io.readers.symbols import normalize_gene_name, restore_symbols
from beatnull.io.readers.table import Table
from beatnull.naming.columns import GENE_SYMBOLS, find_columns

_SEPARATORS = re.compile(r"\s*(?:///|[|;,])\s*")
_OUTDATED_NAMES = r"prev\w*( symbols?)?|alias\w*( symbols?)?|(\w+ )?synonyms?"


def map_probes_to_symbols(
    platform: Table,
    probes: list[str],
    aliases: Sequence[list[str]] = (),
    log: IngestionLog | None = None,
) -> list[str]:
    """Return the symbol of each probe, which ``aliases`` may know by other ids.

    A probe without a symbol gets an empty string. In a table with one row per gene, such as
    HGNC's, it keeps its name, and previous symbols and synonyms count where they are unambiguous.
    """
    columns = find_columns(platform.header, GENE_SYMBOLS + "|ilmn gene|gene assignment")
    if not columns:
        raise InputError(
            f"{platform.source}: no column holds gene symbols; they are "
            f"{format_name_list(platform.header)}. Name the right one 'Gene Symbol'."
        )
    cells = platform.text(columns[0])
    symbols = restore_symbols(
        [(cell.split(" // ")[1] if " // " in cell else cell).strip("- ") for cell in cells]
    )
    outdated = find_columns(platform.header, _OUTDATED_NAMES)
    if is_nomenclature := bool(outdated) and len(set(symbols)) > 0.95 * len(symbols):
        mapped = _map_gene_names(
            platform, symbols, outdated, [probes, *aliases], log or IngestionLog()
        )
    else:
        candidates = map(platform.text, range(min(len(platform.header), MAX_NARROW_COLUMNS)))
        pairs = product(candidates, [probes, *aliases])
        ids, names = max(pairs, key=lambda pair: len(set(pair[0]).intersection(pair[1]) - {""}))
        by_id = dict(zip(ids, symbols, strict=True)) | {"": ""}
        mapped = [by_id.get(name, "") for name in names]
    if not any(mapped):
        raise InputError(
            f"{platform.source}: it has no symbol for probes such as "
            f"{format_name_list(probes, 3)}. Use the platform table of these arrays."
        )
    return (
        [symbol or probe for symbol, probe in zip(mapped, probes, strict=True)]
        if is_nomenclature
        else mapped
    )


def _map_gene_names(
    platform: Table,
    symbols: list[str],
    outdated: list[int],
    fields: list[list[str]],
    log: IngestionLog,
) -> list[str]:
    """Try the current symbols, then the id columns, and then each column of outdated names."""
    id_columns = find_columns(
        platform.header, r"[\w ]*(ids?|accessions?|ensembl|entrez|uniprot)[\w ]*"
    )
    # Bare numbers are Entrez ids: other databases number their genes too.
    numbered = find_columns(platform.header, r"[\w ]*(entrez|ncbi)[\w ]*|gene ?id")
    id_columns = [*numbered, *(column for column in id_columns if platform.is_text_column(column))]
    tiers = [
        [symbols],
        list(map(platform.text, id_columns)),
        *([platform.text(column)] for column in outdated),
    ]
    keys = [[_list_keys(name) for name in names] for names in fields]
    requested = {key for field in keys for names in field for key in names}
    mapped, ambiguous = [""] * len(fields[0]), dict[int, set[str]]()
    for tier, columns in enumerate(tiers):
        lookup, taken = defaultdict(set), set(mapped)
        for cells in columns:
            for cell, symbol in zip(cells, symbols, strict=True):
                for key in requested.intersection(_list_keys(cell)):
                    lookup[key].add(symbol)
        for index in (
            index for index, symbol in enumerate(mapped) if not symbol and index not in ambiguous
        ):
            matches = (
                {symbol for key in field[index] for symbol in lookup.get(key, ())} for field in keys
            )
            found = next(filter(None, matches), set())
            # An outdated name of a gene that the file has under its own name is in doubt too.
            if len(found) > 1 or (tier > 1 and found & taken):
                ambiguous[index] = found
            elif found:
                mapped[index] = found.pop()
    renamed = sum(symbol not in ("", name) for symbol, name in zip(mapped, fields[0], strict=True))
    log.note(
        f"{platform.title} gave {renamed:,} genes their current symbol; {mapped.count(''):,} keep "
        "the name that they had."
    )
    if listed := [
        f"{fields[0][index]} ({' or '.join(sorted(found))})"
        for index, found in sorted(ambiguous.items())
    ]:
        log.note(f"Not renamed, as ambiguous ({len(listed):,}): {format_name_list(listed, 100)}.")
    return mapped


def _list_keys(cell: str) -> list[str]:
    """Return the normalised names in a cell, without isoform suffixes of UniProt accessions."""
    names = filter(None, _SEPARATORS.split(cell))
    return [normalize_gene_name(re.sub(r"^([OPQ]\d\w{3}\d)-\d+$", r"\1", name)) for name in names]
