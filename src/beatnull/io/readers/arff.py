"""Weka's ARFF, in its dense form."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import pandas as pd

from beatnull.errors import InputError
from beatnull.io.readers.cells import normalize_text
from beatnull.io.readers.grid import build_table
from beatnull.io.readers.header import Row
from beatnull.io.readers.table import Table, generate_sample_ids

# As in Weka: either quote with backslash escapes, a comment, a brace, or a bare word.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,%{}]+""")
_NUMERIC = ("numeric", "real", "integer")


def read_arff(source: str, lines: Iterator[str]) -> Table:
    """Read numeric attributes as features, and the others as sample annotations."""
    rows = _tokenize_lines(lines)
    names: list[str] = []
    annotations: dict[int, dict[int, str]] = {}  # by column and line
    for _, (keyword, *rest) in rows:
        if keyword.lower() == "@data":
            break
        if keyword.lower() == "@attribute" and len(rest) > 1:
            if rest[1].lower() not in _NUMERIC:
                annotations[len(names)] = {}
            names.append(normalize_text(_strip_quotes(rest[0])))

    def iter_data_rows() -> Iterator[Row]:
        for number, tokens in rows:
            cells = _get_values(source, number, tokens, len(names))
            for column, iter_texts in annotations.items():
                iter_texts[number] = (
                    "" if cells[column] == "?" else normalize_text(_strip_quotes(cells[column]))
                )
            yield number, ["sample", *map(_strip_quotes, cells)]

    table = build_table(source, chain([(0, ["samples", *names])], iter_data_rows()))
    ids = table.spelling[0] = generate_sample_ids(len(table.lines))
    by_name = {
        names[column]: [iter_texts[line] for line in table.lines]
        for column, iter_texts in annotations.items()
    }
    frame = pd.DataFrame(by_name, index=ids, dtype="str")
    return replace(table, annotations=frame, samples_in="rows", has_ids=False)


def _tokenize_lines(lines: Iterator[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if tokens := [token for token in _TOKEN.findall(line) if token[0] != "%"]:
            yield number, tokens


def _get_values(source: str, number: int, tokens: list[str], n_attributes: int) -> list[str]:
    if tokens[0] == "{":
        raise InputError(f"{source}, row {number}: this is sparse ARFF. Save it as dense ARFF.")
    values = tokens[:-3] if tokens[-1] == "}" else tokens  # a sample's weight, which is not used
    if len(values) != n_attributes:
        raise InputError(
            f"{source}, row {number}: it has {len(values):,} values for {n_attributes:,} "
            "attributes. Quote any value with a space, or download the file again."
        )
    return values


def _strip_quotes(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1]) if token[0] in "'\"" else token
