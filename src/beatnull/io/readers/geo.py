"""GEO series matrices, GDS SOFT files and platform tables."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count, islice

import numpy as np
import pandas as pd

from beatnull.errors import InputError
from beatnull.io.readers.cells import normalize_annotation
from beatnull.io.readers.delimited import split_at_tabs
from beatnull.io.readers.grid import build_table
from beatnull.io.readers.table import Table

_TABLE_START = re.compile(r"!(series_matrix|dataset|platform)_table_begin", re.IGNORECASE)
_TABLE_END = re.compile(r'"?!\w+_table_end', re.IGNORECASE)
_SAMPLE_FIELD = re.compile(
    r"!Sample_(title|source|description|characteristic)(?:s|_name)?(?:_ch[12])?"
)
_NEXT_KEY = re.compile(r";\s*(?=[A-Za-z][^;:]*:)")
_ACCESSION = re.compile(r"GSM\d+")


def read_geo(source: str, lines: Iterator[str]) -> Table:
    """Read the first table of a GEO file, with the sample annotations above it."""
    numbered = enumerate(lines, 1)
    metadata = []
    for number, line in numbered:
        if start := _TABLE_START.match(line.lstrip('"')):
            break
        if line.startswith(("^SAMPLE", "^SERIES")):
            raise InputError(
                f"{source}, row {number}: this SOFT file has a table for each sample. "
                "Download the series matrix instead, or for --platform the platform's own table."
            )
        metadata.append((number, line))
    else:
        raise InputError(f"{source}: the file ends before its table begins. Download it again.")
    kind = start[1].lower()
    rows = split_at_tabs(_iter_table_lines(source, numbered))
    first_rows = list(islice(rows, 2))
    if kind == "series_matrix" and len(first_rows) == 1:
        # As is usual for sequencing: the values are among the series' supplementary files.
        header = first_rows[0][1]
        table = Table(source, header, np.empty((0, len(header))), [[]], [])
    else:
        table = build_table(source, chain(first_rows, rows), ragged=kind != "series_matrix")
    if kind != "platform":
        ids = [name for name in table.header if _ACCESSION.fullmatch(name)]
        annotations = (
            _parse_subsets(metadata) if kind == "dataset" else _parse_characteristics(metadata, ids)
        )
        table.samples_in = "columns"
        table.annotations = pd.DataFrame(annotations, index=ids, dtype="str").fillna("")
    return table


def read_platform(source: str, lines: Iterator[str]) -> Table:
    """Read a platform's "full table", which has comments in place of SOFT's markers."""
    rows = split_at_tabs(item for item in enumerate(lines, 1) if not item[1].startswith("#"))
    return build_table(source, rows, ragged=True)


def _iter_table_lines(source: str, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    number = 0
    for number, line in lines:
        if _TABLE_END.match(line):
            return
        yield number, line
    raise InputError(f"{source}, row {number}: the file ends inside its table. Download it again.")


def _parse_characteristics(
    metadata: list[tuple[int, str]], ids: list[str]
) -> dict[str, dict[str, str]]:
    annotations: dict[str, dict[str, str]] = defaultdict(dict)
    spellings: dict[str, str] = {}
    for _, (key, *cells) in split_at_tabs(metadata):
        if not (field := _SAMPLE_FIELD.fullmatch(key)):
            continue
        for sample, cell in zip(ids, cells, strict=False):
            # Each cell names its own fields: a sample that lacks one shifts the rest up.
            is_keyed = field[1] == "characteristic" and ":" in cell
            for part in _NEXT_KEY.split(cell) if is_keyed else filter(str.strip, [cell]):
                name, value = (
                    map(str.strip, part.split(":", 1))
                    if is_keyed and ":" in part
                    else (field[1], part)
                )
                name = spellings.setdefault(name.casefold(), name) + (
                    "_ch2" if key.endswith("_ch2") else ""
                )
                annotations[_make_unique_name(name, sample, annotations)][sample] = (
                    normalize_annotation(value)
                )
    return annotations


def _make_unique_name(name: str, sample: str, annotations: dict[str, dict[str, str]]) -> str:
    """Return ``name``, with a numeric suffix if ``sample`` already has that field."""
    names = chain([name], (f"{name}_{number}" for number in count(2)))
    return next(free for free in names if sample not in annotations.get(free, ()))


def _parse_subsets(metadata: list[tuple[int, str]]) -> dict[str, dict[str, str]]:
    annotations: dict[str, dict[str, str]] = defaultdict(dict)
    for section in "".join(line for _, line in metadata).split("^SUBSET")[1:]:
        subset = dict(re.findall(r"!subset_(\w+)[ \t]*=[ \t]*(.*\S)", section))
        samples = _ACCESSION.findall(subset.get("sample_id", ""))
        annotations[subset.get("type", "subset")] |= dict.fromkeys(
            samples, subset.get("description", "")
        )
    return annotations
