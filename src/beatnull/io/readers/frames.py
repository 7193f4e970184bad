"""Tables that a library reads for us: data frames, Parquet, h5ad and workbooks."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.readers import limits
from beatnull.io.readers.cells import DecimalMark, normalize_text
from beatnull.io.readers.grid import build_table
from beatnull.io.readers.table import Table
from beatnull.naming.columns import (
    GENE_IDS,
    SAMPLE_ANNOTATIONS,
    is_id_name,
    is_named,
)

# An empty value of the type "str" is a formula's result.
_UNCALCULATED_CELL = re.compile(
    rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
)


def convert_frame(
    source: str, frame: pd.DataFrame | pd.Series, mark: DecimalMark = DecimalMark.POINT
) -> Table:
    """Convert a data frame. Ids come from its index, or its first column if that is a range."""
    if isinstance(frame, pd.Series):
        frame = frame.to_frame("response" if frame.name is None else frame.name)
    if frame.empty:
        raise InputError(f"{source}: the table is empty. Pass one with rows and columns.")
    limits.check_shape(source, *frame.shape)
    if frame.index.nlevels > 1:
        frame = frame.reset_index(level=list(range(1, frame.index.nlevels)), allow_duplicates=True)
    if frame.index.name is None and frame.index.dtype.kind == "i" and _has_leading_ids(frame):
        frame = frame.set_index(frame.columns[0])
    header, *extra_headers = (
        [normalize_text(_format_cell(name)) for name in (frame.index.name, *level)]
        for level in map(frame.columns.get_level_values, range(frame.columns.nlevels))
    )
    is_numeric = np.array([dtype.kind in "fiu" for dtype in frame.dtypes])
    numbers = np.full((len(frame), len(header)), np.nan)
    numbers[:, 1:][:, is_numeric] = frame.loc[:, is_numeric].to_numpy(float, na_value=np.nan)
    numbers[:, 0] = frame.index if frame.index.dtype.kind in "iu" else np.nan
    spelling = [[normalize_text(_format_cell(label)) for label in frame.index]]
    lines = range(1, len(frame) + 1)
    table = Table(source, header, numbers, spelling, lines, mark, extra_headers=extra_headers)
    for column in np.flatnonzero(~is_numeric | np.isinf(numbers[:, 1:]).any(axis=0)).tolist():
        table.parse_cells(column + 1, enumerate(map(_format_cell, frame.iloc[:, column])))
    return table


def _has_leading_ids(frame: pd.DataFrame) -> bool:
    name, cells = str(frame.columns[0]), frame.iloc[:, 0]
    is_text = cells.dtype.kind not in "fiu" and not is_named(name, SAMPLE_ANNOTATIONS)
    has_id_name = is_id_name(name) or is_named(name, f"{GENE_IDS}|entrez.*")
    return frame.shape[1] > 1 and (has_id_name or (is_text and cells.nunique() > len(frame) / 2))


def convert_anndata(source: str, data: Any, layer: str = "X") -> Table:
    """Convert ``X`` or a layer of an AnnData object, with ``obs`` and the names in ``var``."""
    layers = [name for name in getattr(data, "layers", ()) if name]
    if (values := data.X if layer == "X" else data.layers[layer]) is None:
        if len(layers) != 1:
            raise InputError(f"{source}: its matrix X is empty. Copy a layer to X.")
        return convert_anndata(source, data, layers[0])
    limits.check_shape(source, len(data.obs), len(data.var_names))
    values = values.to_memory() if hasattr(values, "to_memory") else values
    dense = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    table = convert_frame(
        source, pd.DataFrame(dense, data.obs.index.rename("samples"), data.var_names)
    )
    return replace(
        table,
        samples_in="rows",
        annotations=data.obs.astype(object)
        .map(_format_cell)
        .astype("str")
        .set_axis(table.spelling[0]),
        extra_headers=[
            [str(name), *map(_format_cell, cells)]
            for name, cells in getattr(data, "var", {}).items()
            if cells.dtype.kind == "O"
        ],
        quantity=layer,
        quantities=["X", *layers],
        read_quantity=partial(convert_anndata, source, data),
    )


def read_parquet(source: str, data: bytes) -> Table:
    """Read a Parquet file."""
    from pyarrow import parquet

    with translate_library_errors(source, "Parquet"):
        file = parquet.ParquetFile(io.BytesIO(data))
        limits.check_shape(source, file.metadata.num_rows, file.metadata.num_columns)
        return convert_frame(source, file.read().to_pandas())


def read_h5ad(source: str, data: bytes, layer: str = "X") -> Table:
    """Read ``X`` or a layer of an AnnData file."""
    try:
        import h5py
        from anndata.io import read_elem
    except ImportError as error:
        raise InputError(
            f"{source}: reading h5ad needs the extra: install beatnull[h5ad]."
        ) from error

    with translate_library_errors(source, "h5ad"), h5py.File(io.BytesIO(data)) as store:
        obs, var = (cast(pd.DataFrame, read_elem(store[key])) for key in ("obs", "var"))
        limits.check_shape(source, len(obs), len(var))
        names = list(store.get("layers", ()))
        is_needed = "X" not in store and len(names) == 1
        parts = SimpleNamespace(
            X=read_elem(store["X"]) if "X" in store and layer == "X" else None,
            layers={
                name: read_elem(store["layers"][name]) if name == layer or is_needed else None
                for name in names
            },
            obs=obs,
            var=var,
            var_names=var.index,
        )
        return replace(
            convert_anndata(source, parts, layer), read_quantity=partial(read_h5ad, source, data)
        )


def read_workbook(source: str, data: bytes) -> Table:
    """Return the largest visible sheet. Its ``sheets`` are all that hold a table."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with translate_library_errors(source, "a workbook"):
        _check_formula_values(source, data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [
            book.get_sheet_by_name(about.name, load_merged_cells=True)
            for about in book.sheets_metadata
            if about.visible == SheetVisibleEnum.Visible
        ]
        largest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    main, tables, unread = _read_sheet(source, largest), [], []
    for sheet in sheets:
        try:
            tables.append(main if sheet is largest else _read_sheet(source, sheet))
        except InputError:  # a cover, or a page of notes
            unread += [sheet.name] if sheet.height else []
    for table in tables:
        table.notes += (
            [f"{table.title}: no table was found in {format_name_list(unread)}."] if unread else []
        )
    return replace(main, sheets=tables)


def _read_sheet(source: str, sheet: Any) -> Table:
    limits.check_shape(source, sheet.height, sheet.width)
    cells = sheet.to_python(skip_empty_area=False) if sheet.height else []
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        # A cell that is merged over several rows, such as a group's name, holds for all its cells.
        # One that spans the sheet is a title.
        is_inside = top < min(bottom, len(cells)) and right < len(cells[0])
        for row in (
            cells[top : bottom + 1]
            if is_inside and any(cells[top][:left] + cells[top][right + 1 :])
            else ()
        ):
            row[left : right + 1] = [cells[top][left]] * (right + 1 - left)
    rows = ([_format_cell(cell) for cell in row] for row in cells)
    return replace(build_table(source, enumerate(rows, 1)), sheet=sheet.name)


def _format_cell(cell: Any) -> str:
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return ""
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, datetime.date):
        return cell.isoformat()[:10]
    return cell.decode() if isinstance(cell, bytes) else str(cell)


@contextmanager
def translate_library_errors(source: str, kind: str) -> Iterator[None]:
    """Raise any error of the library that reads the format ``kind`` as an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each of these libraries has its own family of errors
        raise InputError(
            f"{source}: it cannot be read as {kind} ({error}). Download or save it again."
        ) from error


def _check_formula_values(source: str, data: bytes) -> None:
    """Raise if a program wrote formulas without their values, which would read as empty cells."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            xml = archive.read(name)
            if b"</f>" in xml and (cell := _UNCALCULATED_CELL.search(xml)):
                raise InputError(
                    f"{source}, cell {cell[1].decode()}: its formula has no saved value. Open the "
                    "workbook in a spreadsheet program and save it, which calculates the formulas."
                )
