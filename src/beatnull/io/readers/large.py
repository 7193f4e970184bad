"""Large delimited files: check their size before parsing, and read long ones with Arrow."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import IO, cast, override

import numpy as np

from beatnull.io.readers import limits
from beatnull.io.readers.cells import AMBIGUOUS_TOKENS, MISSING_TOKENS, DecimalMark
from beatnull.io.readers.delimited import infer_delimiter, read_delimited, read_preview
from beatnull.io.readers.opening import read_lines
from beatnull.io.readers.table import NOT_DETECTED, Table
from beatnull.naming.columns import is_id_name

_CHUNK_BYTES = 1 << 22
_MAX_COLUMNAR_COLUMNS = 100


def read_large_table(source: str, text: io.TextIOWrapper, *, allow_columnar: bool) -> Table | None:
    """Raise if a file exceeds the limits, and return it as a columnar table if it must be long."""
    preview = read_preview(read_lines(source, text))
    delimiter = infer_delimiter(preview)
    # Quoted delimiters and title rows must not count, so this is a lower bound.
    width = min((line.count(delimiter) + 1 for line in preview[-3:] if '"' not in line), default=1)
    may_be_long = allow_columnar and width <= _MAX_COLUMNAR_COLUMNS
    stream = cast(IO[bytes], text.buffer)
    row_count = _count_rows(source, stream, 1 if may_be_long else width)
    if not may_be_long or row_count <= limits.MAX_GENES:
        return None
    head = read_delimited(source, iter(preview))
    if head.decimal_mark is DecimalMark.UNCLEAR or head.extra_headers or delimiter == " ":
        return None

    import pyarrow as pa
    from pyarrow import csv

    names = list(map(str, range(len(head.header))))
    types = {
        name: pa.float64() if _is_numeric(head, column) else pa.dictionary(pa.int32(), pa.string())
        for column, name in enumerate(names)
    }
    stream.seek(0)
    # The row reader accepts more, such as footnotes, and its errors name the cell.
    with suppress(pa.ArrowInvalid):
        frame = csv.read_csv(
            _UnclosedStream(stream),
            csv.ReadOptions(
                column_names=names,
                skip_rows=head.lines[0] - 1,
                encoding=text.encoding,
                block_size=_CHUNK_BYTES,
                use_threads=False,
            ),
            csv.ParseOptions(delimiter=delimiter),
            csv.ConvertOptions(
                column_types=types,
                null_values=sorted(MISSING_TOKENS | AMBIGUOUS_TOKENS),
                decimal_point=head.decimal_mark.value,
            ),
        ).to_pandas(split_blocks=True, self_destruct=True)
        return replace(head, columnar=frame.set_axis(range(len(names)), axis="columns"))
    return None


class _UnclosedStream(io.RawIOBase):
    """A view of a stream that Arrow may close without closing the stream."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.read = stream.read  # type: ignore[method-assign]

    @override
    def readable(self) -> bool:
        return True


def _is_numeric(head: Table, column: int) -> bool:
    strings = head.strings.get(column, {}).values()
    has_numbers = np.isfinite(head.numbers[:, column]).any()
    return bool(
        has_numbers
        and all(map(NOT_DETECTED.fullmatch, strings))
        and not is_id_name(head.header[column])
    )


def _count_rows(source: str, stream: IO[bytes], width: int) -> int:
    """Return a lower bound of the number of data rows, and raise as soon as a limit is passed."""
    stream.seek(0)
    row_count, byte_count = -200, 0  # title and header rows do not count
    while chunk := stream.read(_CHUNK_BYTES):
        row_count += int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
        byte_count += len(chunk)
        limits.check_size(source, byte_count, limits.MAX_UNPACKED_BYTES)
        limits.check_shape(source, max(row_count, 1), width)
    return row_count
