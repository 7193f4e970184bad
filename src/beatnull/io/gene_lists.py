"""Read and match the gene lists of --genes, --gene-sets, --keep-genes and --shared-with."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.readers.matrix import find_id_column
from beatnull.io.readers.opening import decode_stream, open_bytes, peek_bytes, read_lines
from beatnull.io.readers.reading import load_table
from beatnull.io.readers.symbols import normalize_gene_name

MIN_SET_SIZE = 5
_SIGNS = {"+": 1.0, "up": 1.0, "higher": 1.0, "-": -1.0, "down": -1.0, "lower": -1.0}
_WEIGHT_HEADER = re.compile(r"(?i).*(weight|coef|beta|sign\b|direction|regulat).*")


def read_gene_weights(source: Any) -> dict[str, float]:
    """Return the weights or signs of a signature by gene, or nothing if it is a plain list.

    They are in a column whose header says so, or in the second of two columns without a header.
    """
    if isinstance(source, Mapping | pd.Series):
        weights = pd.Series(source)
        return weights.rename(str).astype(float).to_dict() if weights.dtype.kind in "fi" else {}
    if not isinstance(source, str | PathLike):
        return {}
    rows = [re.split(r"\s*[,;\t]\s*| +", line.strip()) for line in _read_text_lines(source)]
    rows = [[cell.strip("\"'") for cell in row] for row in rows]
    if len(rows) < 2 or min(map(len, rows)) < 2:
        return {}
    column = next((i for i, name in enumerate(rows[0]) if i and _WEIGHT_HEADER.fullmatch(name)), 0)
    if not column and any(len(row) != 2 for row in rows):
        return {}
    cells = pd.Series({row[0]: (row + [""] * column)[column or 1] for row in rows[bool(column) :]})
    cells = cells.str.casefold().str.replace("−", "-")
    weights = pd.to_numeric(cells, errors="coerce").fillna(cells.map(_SIGNS))
    if np.isfinite(weights).all() and (column or weights.abs().max() < 100):  # else they are ids
        return weights.astype(float).to_dict()
    if column:
        gene = weights.index[~np.isfinite(weights)][0]
        raise InputError(
            f"{source}, gene {gene!r}: {cells[gene]!r} is no weight. Write a number with a decimal "
            "point, up or down."
        )
    return {}


def read_gene_sets(source: Any) -> dict[str, list[str]]:
    """Return the genes of each set of a GMT file, or of a mapping."""
    if isinstance(source, Mapping):
        return {str(name): list(map(str, genes)) for name, genes in source.items()}
    sets: dict[str, list[str]] = {}
    for number, line in enumerate(_read_text_lines(source), start=1):
        name, *fields = (field.strip(' "\r\n') for field in line.split("\t"))
        if not fields:
            raise InputError(
                f"{source}, set {number}: it has no tabs. A line of a GMT file has a name, a "
                "description and the genes, separated by tabs."
            )
        sets.setdefault(name, []).extend(filter(None, fields[1:]))
    if not sets:
        raise InputError(f"{source}: it holds no gene set. Give --gene-sets a GMT file.")
    return sets


def index_genes(fields: Sequence[Sequence[str]], columns: Iterable[int]) -> dict[str, int]:
    """Return the column of each normalised name that one of ``columns`` has in ``fields``."""
    listed = list(columns)[::-1]
    return {normalize_gene_name(field[i]): i for field in fields[::-1] for i in listed}


def match_gene_sets(
    sets: Mapping[str, Sequence[str]], columns: Mapping[str, int], log: IngestionLog
) -> dict[str, list[int]]:
    """Return the ``columns`` of each set that has at least `MIN_SET_SIZE` of them."""
    found = {
        gene: columns.get(normalize_gene_name(gene), -1) for gene in set().union(*sets.values())
    }
    members = {name: sorted(set(map(found.__getitem__, sets[name])) - {-1}) for name in sets}
    usable = {name: indices for name, indices in members.items() if len(indices) >= MIN_SET_SIZE}
    if not usable:
        raise InputError(
            f"--gene-sets: no set has {MIN_SET_SIZE} genes of the expression. The sets have "
            f"{format_name_list(sorted(found))}. Use the same gene names; --platform turns probes "
            "into symbols."
        )
    log.note_routine(
        f"{len(usable):,} of {len(sets):,} gene sets have {MIN_SET_SIZE} measured genes or more."
    )
    return usable


def _read_text_lines(source: str | PathLike[str]) -> list[str]:
    """Return the lines that are not blank. A workbook has none."""
    with open_bytes(Path(source)) as stream:
        if peek_bytes(stream).startswith((b"PK", b"\xd0\xcf")):
            return []
        return list(filter(str.strip, read_lines(str(source), decode_stream(stream))))


def read_signature(source: Any) -> list[str]:
    """Return every name in a list, a GMT file of one set or a small table, gene or not."""
    if not isinstance(source, str | PathLike):
        return list(map(str, source))
    if not (lines := _read_text_lines(source)):
        return read_table_labels(source)
    if ".gmt" in map(str.lower, Path(source).suffixes):
        if len(lines) != 1:
            raise InputError(
                f"{source}: it holds {len(lines):,} gene sets "
                f"({format_name_list((line.split()[0] for line in lines), 3)}), and --genes takes "
                "one signature. Keep one line of it."
            )
        lines = ["\t".join(lines[0].split("\t")[2:])]  # after the set's name and description
    names = re.findall(r"""[^\s,;"']+""", "".join(lines))
    return [name for name in names if not re.fullmatch(r"[-+]?\d*\.\d+(e[-+]?\d+)?", name)]


def read_table_labels(source: Any) -> list[str]:
    """Return the column names and row ids of a table."""
    table = load_table("genes", source)
    return [*table.header, *table.text(find_id_column(table))]


def find_genes(symbols: Sequence[str], names: Iterable[str]) -> np.ndarray:
    """Return whether each symbol is in ``names``, after normalising both."""
    keys = set(map(normalize_gene_name, names))
    return np.array(
        [bool(keys) and normalize_gene_name(symbol) in keys for symbol in symbols], bool
    )


def require_genes(
    fields: Sequence[Sequence[str]], names: Sequence[str], option: str, log: IngestionLog
) -> tuple[np.ndarray, list[str]]:
    """Return whether any of each gene's ``fields`` is in ``names``, and the unmatched names."""
    is_named = np.any([find_genes(field, names) for field in fields], axis=0)
    if names and not is_named.any():
        raise InputError(
            f"{option}: none of {format_name_list(names)} is a gene of the expression, which has "
            f"{format_name_list(fields[0])}. Use the same gene names; --platform turns probes "
            "into symbols."
        )
    if not names or option == "--shared-with":
        return is_named, []
    matched = [field[index] for field in fields for index in np.flatnonzero(is_named).tolist()]
    absent = list(dict.fromkeys(compress(names, ~find_genes(names, matched))))
    log.record_exclusion(f"as names in {option} that the expression lacks", absent)
    return is_named, absent
