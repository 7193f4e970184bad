"""Detect a file's format from its contents, and dispatch to its reader."""

import io
import re
from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from beatnull.errors import InputError
from beatnull.io.readers import frames
from beatnull.io.readers.arff import read_arff
from beatnull.io.readers.cdf import CDF_STARTS
from beatnull.io.readers.cel import CEL_STARTS
from beatnull.io.readers.chips import read_chips
from beatnull.io.readers.delimited import read_delimited
from beatnull.io.readers.directories import read_directory, read_tar
from beatnull.io.readers.gct import read_cls, read_gct
from beatnull.io.readers.geo import read_geo, read_platform
from beatnull.io.readers.large import read_large_table
from beatnull.io.readers.opening import (
    decode_stream,
    open_bytes,
    peek_bytes,
    read_all_bytes,
    read_lines,
)
from beatnull.io.readers.statistical import read_matrix_market, read_r_file, read_statistical_table
from beatnull.io.readers.table import Table

_BINARY_FORMATS: dict[bytes, Callable[[str, bytes], Table]] = {
    rb"PAR1": frames.read_parquet,
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": frames.read_workbook,
    rb"\x89HDF": frames.read_h5ad,
    rb"RD[ABX]\d\r?\n|[BX]\n[\0-\3]{4}|A\r?\n[23]\r?\n\d{6}": read_r_file,
    rb"%%MatrixMarket": read_matrix_market,
    rb"<stata_dta>|[n-s][\x01\x02]\x01": partial(
        read_statistical_table, reader="read_dta", program="Stata"
    ),
    rb"\$FL[23]@": partial(read_statistical_table, reader="read_sav", program="SPSS"),
    rb"\0{12}\xc2\xea\x81\x60": partial(
        read_statistical_table, reader="read_sas7bdat", program="SAS"
    ),
    rb"HEADER RECORD\*{7}LIB": partial(read_statistical_table, reader="read_xport", program="SAS"),
}
_TEXT_FORMATS = {
    re.compile(r'\s*"?(!Series_|!Sample_|!series_matrix|\^[A-Za-z]+ ?=)'): read_geo,
    re.compile(r"#ID ?="): read_platform,
    re.compile(r"#1\.[23]\s"): read_gct,
    re.compile(r"(?:[ \t]*(?:%[^\r\n]*)?[\r\n])*\s*@relation", re.IGNORECASE): read_arff,
    re.compile(r"\s*\d+[ \t]+\d+[ \t]+1\s+#|#numeric\s"): read_cls,
}
_NOT_DATA = {
    r"version https://git-lfs": "a Git LFS pointer, not the data. Fetch it with git lfs pull",
    r"(?i)\s*<(!doctype )?html": "a web page, not the data. Download the file that it links to",
}
_START_CHARACTERS = 65536
_TAR_MARK = slice(257, 262)


def load_table(name: str, source: Any, *, cdf: str | PathLike[str] | None = None) -> Table:
    """Return the table of a path, a data frame, a series, an array or an AnnData object."""
    if isinstance(source, str | PathLike):
        return read_table(
            Path(source), cdf=Path(cdf) if cdf else None, allow_columnar=name == "expression"
        )
    if hasattr(source, "obs") and hasattr(source, "var_names"):
        return frames.convert_anndata(name, source)
    try:
        frame = source if isinstance(source, pd.Series) else pd.DataFrame(source)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{name}: a {type(source).__name__} is no table. Give a data frame or a path."
        ) from error
    return frames.convert_frame(name, frame)


def read_table(path: Path, *, cdf: Path | None = None, allow_columnar: bool = False) -> Table:
    """Read a file of any supported format, or a directory or tar archive of sample files.

    Parameters
    ----------
    cdf : Path, optional
        The layout for CEL files. In a directory, its only CDF file is the default.
    allow_columnar : bool, default False
        Whether the caller accepts a `Table.columnar`.
    """
    source = str(path)
    if path.is_dir():
        return read_directory(source, path, cdf)
    with open_bytes(path) as stream:
        start = peek_bytes(stream, 512)
        if start.startswith(CEL_STARTS):
            return read_chips([path], cdf)
        if start.startswith(CDF_STARTS):
            raise InputError(
                f"{path}: this is a chip's layout. Pass it with --cdf, beside CEL files."
            )
        if start[_TAR_MARK] == b"ustar":
            return read_tar(path, cdf)
        for magic, read_binary in _BINARY_FORMATS.items():
            if re.match(magic, start):
                return read_binary(source, read_all_bytes(source, stream))
        for pattern, problem in _NOT_DATA.items():
            if re.match(pattern.encode(), start):
                raise InputError(f"{path}: this is {problem}.")
        with decode_stream(stream) as text:
            return _read_text(source, text, allow_columnar=allow_columnar)


def _read_text(source: str, text: io.TextIOWrapper, *, allow_columnar: bool) -> Table:
    start = text.read(_START_CHARACTERS).removeprefix("\ufeff")
    text.seek(0)
    read = next((reader for pattern, reader in _TEXT_FORMATS.items() if pattern.match(start)), None)
    if read in (read_geo, read_platform):
        text.reconfigure(errors="replace")  # GEO mixes encodings in free text; its ids are ASCII
    if read is None and len(start) >= _START_CHARACTERS - 1:
        if table := read_large_table(source, text, allow_columnar=allow_columnar):
            return table
        text.seek(0)
    return (read or read_delimited)(source, read_lines(source, text))
