"""The Broad Institute's GCT matrices and CLS class files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import pandas as pd

from beatnull.errors import InputError
from beatnull.io.readers import limits
from beatnull.io.readers.cells import normalize_annotation
from beatnull.io.readers.delimited import split_at_tabs
from beatnull.io.readers.grid import build_table
from beatnull.io.readers.table import Table, generate_sample_ids
from beatnull.naming.columns import GENE_SYMBOLS, find_columns

_CMAP_MISSING = re.compile(r"(?<=\t)-666(\.0*)?(?=[\t\n])")


def read_gct(source: str, lines: Iterator[str]) -> Table:
    """Read GCT 1.2 or 1.3."""
    sizes = re.findall(r"\d{1,12}", "".join(islice(lines, 1, 2)))
    if len(sizes) not in (2, 4):
        raise InputError(f"{source}, row 2: it must give the numbers of rows and columns.")
    n_genes, n_samples, n_gene_fields, n_sample_fields = [*map(int, sizes), 1, 0][:4]
    limits.check_shape(source, n_genes, n_samples)
    rows = split_at_tabs(
        enumerate((_CMAP_MISSING.sub("", line) for line in lines) if len(sizes) == 4 else lines, 3)
    )
    header = list(islice(rows, 1))
    fields = [cells for _, cells in islice(rows, n_sample_fields) if cells]
    table = build_table(source, chain(header, rows))
    first = n_gene_fields + 1
    ids = [name for name in table.header[first:] if name]
    if (len(table.lines), len(ids)) != (n_genes, n_samples):
        raise InputError(
            f"{source}, row 2: it announces {n_genes:,} genes by {n_samples:,} samples, but the "
            f"file has {len(table.lines):,} by {len(ids):,}. Download it again, or correct that."
        )
    # The other fields of GCT 1.3 can hold anything, so they must not pass for samples or symbols.
    symbols = find_columns(table.header[:first], f"{GENE_SYMBOLS}|description")
    for column in set(range(1, first)) - set(symbols):
        table.header[column] = "Description" if len(sizes) == 2 else "annotation"
    table.samples_in = "columns"
    if fields:
        annotations = {
            cells[0]: dict(zip(ids, map(normalize_annotation, cells[first:]), strict=False))
            for cells in fields
        }
        table.annotations = pd.DataFrame(annotations, dtype="str").fillna("")
    return table


def read_cls(source: str, lines: Iterator[str]) -> Table:
    """Read a categorical CLS file, whose classes follow the order of a matrix's samples."""
    rows = [line.lstrip("#").split() for line in lines if line.strip()]
    if rows[0] == ["numeric"]:
        raise InputError(
            f"{source}: this CLS file holds measurements. Save them as a table with sample ids."
        )
    if len(rows) < 3 or not re.fullmatch(r"\d{1,9}", "".join(rows[0][:1]), re.ASCII):
        raise InputError(
            f"{source}: a CLS file has three rows: the counts, the class names after #, and a "
            "class per sample. Save it again."
        )
    names, labels = rows[1], [label for row in rows[2:] for label in row]
    if rows[0][1] != str(len(names)):
        raise InputError(
            f"{source}, row 2: it has {len(names)} names, but row 1 announces {rows[0][1]}. "
            "Write each name without spaces."
        )
    seen = list(dict.fromkeys(labels))
    if len(labels) != int(rows[0][0]) or len(seen) > len(names):
        raise InputError(
            f"{source}, row 3: it has {len(labels)} samples in {len(seen)} classes, but the rows "
            f"above announce {rows[0][0]} in {len(names)}. Download it again, or correct them."
        )
    if not set(seen) <= set(names):
        numbers = [str(number) for number in range(len(names))]
        if set(seen) <= set(numbers) and seen != numbers[: len(seen)]:
            raise InputError(
                f"{source}, row 3: the first sample's {seen[0]} means {names[int(seen[0])]!r} to "
                f"GenePattern, while GSEA names the labels in their order ({', '.join(seen)}). "
                "Write the classes' names in this row, in place of the numbers."
            )
        naming = dict(zip(seen, names, strict=False))
        labels = [naming[label] for label in labels]
    samples = zip(generate_sample_ids(len(labels)), labels, strict=True)
    grid = [(2, ["samples", "type"]), *((3, list(sample)) for sample in samples)]
    return replace(build_table(source, grid), samples_in="rows", has_ids=False)
