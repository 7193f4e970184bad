"""Read one file per sample, from a directory or a tar archive."""

import re
import tarfile
import tempfile
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.execution.progress import Progress
from beatnull.io.readers import limits
from beatnull.io.readers.chips import read_chips
from beatnull.io.readers.delimited import read_delimited
from beatnull.io.readers.matrix import find_annotation_columns, find_id_column, read_matrix
from beatnull.io.readers.opening import decode_stream, get_file_stem, open_bytes, read_lines
from beatnull.io.readers.quantities import choose_quantity
from beatnull.io.readers.table import Table, number_repeated_names
from beatnull.io.readers.views import assemble_table

# The last extension, with an alphabetic one before it, as in .genes.results.
_FILE_KIND = re.compile(r"(?i)(\.[a-z_]+)?\.[a-z]\w*(?=\.gz$)|(\.[a-z_]+)?\.\w+$|$")


def is_cel_file(path: Path) -> bool:
    """Return whether ``path`` has the extension of a CEL file."""
    return path.name.lower().endswith((".cel", ".cel.gz"))


def read_tar(path: Path, cdf: Path | None, quantity: str | None = None) -> Table:
    """Extract an archive into a temporary directory, and read that."""
    source = str(path)
    with open_bytes(path) as stream, tempfile.TemporaryDirectory() as directory:
        try:
            with tarfile.open(fileobj=stream) as archive:
                files = [member for member in archive if member.isfile()]
                limits.check_size(
                    source, sum(member.size for member in files), limits.MAX_UNPACKED_BYTES
                )
                for member in files:
                    parts = [part for part in member.name.split("/") if part.strip(".")]
                    archive.extract(member.replace(name="/".join(parts)), directory, filter="data")
            table = read_directory(source, Path(directory), cdf, quantity)
        except tarfile.TarError as error:
            raise InputError(f"{source}: it is damaged ({error}). Download it again.") from error
        except InputError as error:
            raise InputError(str(error).replace(directory, source)) from None
    return replace(table, read_quantity=table.read_quantity and partial(read_tar, path, cdf))


def read_directory(
    source: str, directory: Path, cdf: Path | None, quantity: str | None = None
) -> Table:
    """Read the CEL files of a directory, or else one table per sample or subdirectory.

    ``quantity`` is the column to read. By default it is chosen in the first file.
    """
    entries = _list_entries(directory)
    if len(entries) == 1 and entries[0].is_dir():
        return read_directory(source, entries[0], cdf, quantity)
    if scans := list(filter(is_cel_file, entries)):
        layouts = [path for path in entries if path.name.lower().endswith((".cdf", ".cdf.gz"))]
        return replace(
            read_chips(scans, cdf or (layouts[0] if len(layouts) == 1 else None)), source=source
        )
    files, skipped = _choose_sample_files(source, entries)
    first, values = _read_sample(next(iter(files.values())))
    chosen = quantity or choose_quantity(list(values.index), values.to_numpy().T)
    samples, name = [], chosen or values.index[0]
    with Progress("Reading samples", len(files)) as progress:
        for path in files.values():
            sample = _read_sample(path)[1]
            if len(sample) > 1 and name not in sample.index:
                raise InputError(
                    f"{path}: it lacks the column {name!r} of {first.title}. Remove it."
                )
            if sample.columns.isin(values.columns).mean() < 0.5:
                raise InputError(
                    f"{path}: its genes are not those of {first.title}. Put only the files of one "
                    "platform in a directory."
                )
            samples.append(sample.iloc[0] if len(sample) == 1 else sample.loc[name].copy())
            progress.advance()
    frame = pd.concat(samples, axis="columns", sort=False)
    ids, labels = find_id_column(first), list(first.labels)
    names = {
        labels[column]: pd.Series(first.text(column)[: values.shape[1]], values.columns).reindex(
            frame.index, fill_value=""
        )
        for column in (ids, *find_annotation_columns(first, "columns", ids))
    }
    names[labels[ids]] = names[labels[ids]].where(names[labels[ids]] != "", frame.index)
    fields = {label: list(cells) for label, cells in names.items()}
    notes = [f"Each of {len(files)} files gave one sample, from its {name!r}."]
    if skipped:
        notes.append(
            f"Left out, as files of another kind ({len(skipped):,}): "
            f"{format_name_list(skipped, 10)}."
        )
    return replace(
        assemble_table(source, {"samples": list(files)}, fields, frame.to_numpy().T),
        notes=notes,
        quantity=chosen,
        quantities=list(values.index),
        read_quantity=partial(read_directory, source, directory, cdf),
        is_per_sample=True,
    )


def _list_entries(directory: Path) -> list[Path]:
    return [
        path
        for path in sorted(directory.iterdir())
        if not path.name.startswith((".", "GPL", "__MACOSX"))
    ]


def _choose_sample_files(source: str, entries: list[Path]) -> tuple[dict[str, Path], list[str]]:
    """Return the file of each sample id, and the names of the files that are not used."""
    subdirectories, kinds = list(filter(Path.is_dir, entries)), defaultdict(list)
    is_nested = len(subdirectories) > len(entries) / 2
    paths = (
        [path for entry in subdirectories for path in _list_entries(entry)]
        if is_nested
        else entries
    )
    for path in filter(Path.is_file, paths):
        kinds[next(_FILE_KIND.finditer(path.name))[0].lower()].append(path)
    # Kinds whose files have the same features hold samples of one study.
    groups: dict[tuple[object, ...], list[Path]] = defaultdict(list)
    errors = []
    for kind, files in sorted(kinds.items(), key=lambda item: -len(item[1])):
        try:
            values = _read_sample(files[0])[1]
            groups[(kind if is_nested else len(values), *sorted(values.columns))] += files
        except InputError as error:
            errors.append((len(files), error))
    largest = max(map(len, groups.values()), default=0)
    candidates = [sorted(files) for files in groups.values() if len(files) > max(largest / 2, 1)]
    if errors and errors[0][0] > max(2 * largest, 1):
        raise errors[0][1]
    candidates = [files for files in candidates if "gene" in files[0].name.lower()] or candidates
    if len(candidates) != 1:
        examples = format_name_list(files[0].name for files in candidates)
        raise InputError(
            f"{source}: each sample has several tables, such as {examples}. Keep one kind."
            if candidates
            else f"{source}: neither it nor its subdirectories hold a table per sample. "
            "Name a single file instead."
        )
    files = candidates[0]
    ids = [path.parent.name if is_nested else get_file_stem(path) for path in files]
    if len(set(ids)) < len(ids):
        repeated = next(path for path, name in zip(files, ids, strict=True) if ids.count(name) > 1)
        raise InputError(f"{repeated}: its sample has another table of this kind. Keep one.")
    suffixes = (ids[0][dot.start() :] for dot in re.finditer(r"\.", ids[0]))
    suffix = next((text for text in suffixes if all(name.endswith(text) for name in ids)), "")
    skipped = sorted(
        {path.name for path in paths if path.is_file()} - {path.name for path in files}
    )
    return {name.removesuffix(suffix): path for name, path in zip(ids, files, strict=True)}, skipped


def _read_sample(path: Path) -> tuple[Table, pd.DataFrame]:
    """Return a sample's table, and its numbers with a row per quantity and unique feature names."""
    with open_bytes(path) as stream, decode_stream(stream) as text:
        table = read_delimited(str(path), read_lines(str(path), text), needs_header=False)
    values = read_matrix(table, "columns").values
    is_filled = np.isfinite(values.to_numpy())
    end = values.shape[1] - is_filled.any(axis=0)[::-1].argmax()  # footnotes have no values
    values = values.iloc[is_filled.any(axis=1), :end]
    if values.empty:
        raise InputError(f"{path}: no column holds numbers. Remove it from the directory.")
    return table, values.set_axis(number_repeated_names(values.columns), axis="columns")
