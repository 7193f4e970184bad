"""Open a possibly compressed file as bytes or as lines."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import chardet

from beatnull.errors import InputError, format_name_list
from beatnull.io.readers import limits

_EXTENSIONS = set(
    ".gz .zip .csv .tsv .txt .tab .xls .xlsx .ods .parquet .pq .gct .cls .arff .soft .h5ad .cel "
    ".cdf .tar .xz .bz2 .rds .rda .rdata .dta .sav .zsav .sas7bdat .xpt .mtx".split()
)


_ENCODING_SAMPLE_BYTES = 1 << 24
_CODECS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"\xfd7zXZ": lzma, rb"BZh\d1AY&": bz2}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml"}


def get_file_stem(path: Path) -> str:
    """Return the file name without known extensions.

    Examples
    --------
    >>> get_file_stem(Path("data/Brain_v1.2.csv.gz"))
    'Brain_v1.2'
    """
    while path.suffix.lower() in _EXTENSIONS:
        path = path.with_suffix("")
    return path.name


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a decompressed stream. Errors while reading it are raised as `InputError`."""
    try:
        with ExitStack() as stack:
            stream: IO[bytes] = stack.enter_context(path.open("rb"))
            if peek_bytes(stream).startswith(b"PK\x03\x04"):
                stream = _open_single_member(path, stream, stack)
            for magic, codec in _CODECS.items():
                if re.match(magic, peek_bytes(stream)):
                    stream = stack.enter_context(codec.open(stream))
            yield stream
    except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path}: the archive is cut short or damaged ({error}). Download or save it again."
        ) from error
    except UnicodeDecodeError as error:
        context = error.object[max(0, error.start - 20) : error.start + 20]
        raise InputError(
            f"{path}: it cannot be read as text, near {context.decode('ascii', 'replace')!r}. "
            'Save it as "CSV UTF-8" or as an Excel workbook.'
        ) from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Check the path.") from error


def peek_bytes(stream: IO[bytes], n_bytes: int = 8) -> bytes:
    """Return the first bytes, and rewind."""
    start = stream.read(n_bytes)
    stream.seek(0)
    return start


def read_all_bytes(source: str, stream: IO[bytes]) -> bytes:
    """Read a stream into memory, up to `limits.MAX_BINARY_BYTES`."""
    data = stream.read(limits.MAX_BINARY_BYTES + 1)
    limits.check_size(source, len(data), limits.MAX_BINARY_BYTES)
    return data


def decode_stream(stream: IO[bytes]) -> io.TextIOWrapper:
    """Decode UTF-8, or the Windows-1252 or UTF-16 that Excel saves. Lines keep their endings."""
    detected = chardet.detect(
        peek_bytes(stream, _ENCODING_SAMPLE_BYTES),
        max_bytes=_ENCODING_SAMPLE_BYTES,
        include_encodings=["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"],
        no_match_encoding="utf-8",
    )
    return io.TextIOWrapper(stream, detected["encoding"] or "utf-8", newline="")


def read_lines(source: str, text: IO[str]) -> Iterator[str]:
    """Yield lines with their line endings normalised to LF."""
    n_characters, start = 0, ""
    for number, line in enumerate(iter(lambda: text.readline(limits.MAX_LINE_CHARACTERS), ""), 1):
        n_characters += len(line)
        line = start + line if number > 1 else line.removeprefix("\ufeff")
        if len(line) >= limits.MAX_LINE_CHARACTERS or number > limits.MAX_LONG_ROWS + 200:
            raise InputError(
                f"{source}, line {number:,}: the limits are {limits.MAX_LONG_ROWS:,} lines of "
                f"{limits.MAX_LINE_CHARACTERS:,} characters. Check that this is the right file."
            )
        limits.check_size(source, n_characters, limits.MAX_UNPACKED_BYTES)
        # A carriage return inside quotes was pasted into a cell, and does not end the line.
        start = f"{line[:-1]} " if line.endswith("\r") and line.count('"') % 2 else ""
        if not start:
            yield line.rstrip("\r\n") + "\n"
    if start:
        yield start


def _open_single_member(path: Path, stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    archive = stack.enter_context(zipfile.ZipFile(stream))
    n_bytes = sum(member.file_size for member in archive.infolist())
    if _WORKBOOK_MEMBERS & set(archive.namelist()):
        limits.check_size(str(path), n_bytes, limits.MAX_BINARY_BYTES)
        stream.seek(0)
        return stream
    limits.check_size(str(path), n_bytes, limits.MAX_UNPACKED_BYTES)
    # macOS adds hidden files, and CellMiner a page that describes the download.
    names = [
        name
        for name in archive.namelist()
        if not name.startswith("__MACOSX") and Path(name).suffix.lower() in _EXTENSIONS
    ]
    if len(names) != 1:
        raise InputError(
            f"{path}: the archive holds {len(names)} tables ({format_name_list(names) or 'none'}), "
            "not one. Unpack it and name the file you mean."
        )
    try:
        return stack.enter_context(archive.open(names[0]))
    except (RuntimeError, NotImplementedError) as error:
        raise InputError(f"{path}: {error}. Unpack it and name the file inside.") from error
