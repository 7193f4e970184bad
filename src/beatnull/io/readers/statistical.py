"""The table formats of R, Stata, SPSS and SAS, and Matrix Market."""

import io
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.readers import limits
from beatnull.io.readers.frames import convert_frame, translate_library_errors
from beatnull.io.readers.opening import decode_stream, open_bytes
from beatnull.io.readers.table import Table, generate_sample_ids


def read_r_file(source: str, data: bytes) -> Table:
    """Read the data frames and matrices of an .rds or .rda file. Each becomes a sheet."""
    import rdata

    def convert_dates(days: Any, _: Any) -> Any:
        return pd.to_datetime(days, unit="D")

    with (
        translate_library_errors(source, "one of R's own files"),
        warnings.catch_warnings(action="ignore"),
    ):
        classes = {**rdata.conversion.DEFAULT_CLASS_MAP, "Date": convert_dates}
        parsed = rdata.parser.parse_data(
            data, extension=".rda" if data.startswith(b"RD") else ".rds"
        )
        value = rdata.conversion.convert(parsed, classes, default_encoding="utf_8")
        objects = value if isinstance(value, dict) else {None: value}
        tables = [
            replace(convert_frame(source, _convert_r_object(item)), sheet=name and str(name))
            for name, item in objects.items()
            if getattr(item, "ndim", 0) == 2
        ]
    if not tables:
        raise InputError(
            f"{source}: this is one of R's own files, but it holds no data frame or matrix. "
            "Save one with saveRDS, for example assay(x) or exprs(x)."
        )
    return replace(
        max(tables, key=lambda table: table.numbers.size), sheets=tables if tables[0].sheet else []
    )


def _convert_r_object(item: Any) -> pd.DataFrame:
    frame = item.to_pandas() if hasattr(item, "to_pandas") else pd.DataFrame(item)
    return frame.rename_axis(index=None, columns=None)


def read_statistical_table(source: str, data: bytes, *, reader: str, program: str) -> Table:
    """Read a file with the function ``reader`` of pyreadstat. Coded values become their labels."""
    import pyreadstat

    with translate_library_errors(source, f"a {program} file"):
        frame, metadata = getattr(pyreadstat, reader)(io.BytesIO(data))
        return convert_frame(
            source, pyreadstat.set_value_labels(frame, metadata, formats_as_category=False)
        )


def read_matrix_market(source: str, data: bytes) -> Table:
    """Read features by samples, named by the files ``features`` and ``barcodes`` beside it."""
    import scipy.io

    with translate_library_errors(source, "Matrix Market"):
        limits.check_shape(source, *scipy.io.mminfo(io.BytesIO(data))[:2])
        matrix = scipy.io.mmread(io.BytesIO(data), spmatrix=False)
    feature_count, sample_count = matrix.shape
    features = _read_names(Path(source), ("features", "genes"), feature_count)
    samples = _read_names(Path(source), ("barcodes", "samples"), sample_count)
    frame = pd.DataFrame(
        (matrix.toarray() if hasattr(matrix, "toarray") else matrix).T,
        pd.Index(samples or generate_sample_ids(sample_count), name="samples"),
        features or [f"row {number + 1}" for number in range(feature_count)],
    )
    return replace(convert_frame(source, frame), samples_in="rows", has_ids=bool(samples))


def _read_names(matrix: Path, stems: tuple[str, ...], count: int) -> list[str]:
    prefix = matrix.name.partition("matrix")[0]
    paths = [
        path
        for path in sorted(matrix.parent.iterdir())
        if path.name.startswith(tuple(f"{prefix}{stem}.tsv" for stem in stems))
    ]
    if not paths:
        return []
    with open_bytes(paths[0]) as stream:
        names = [line.split("\t")[0].strip() for line in decode_stream(stream) if line.strip()]
    if len(names) != count:
        raise InputError(
            f"{paths[0]}: it has {len(names):,} names ({format_name_list(names, 2)}), but the "
            f"Matrix Market file {matrix.name} has {count:,}. Use the files of one matrix."
        )
    return names
