"""Atomic writes, safe file names and remedies for SQLite errors."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from beatnull.errors import InputError


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` if the block succeeds."""
    temporary = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"{path}: it cannot be written ({error.strerror or error}). "
            "Check the path, its permissions and the free space."
        ) from error


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically."""
    with write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8", newline="")


def sanitize_filename(name: str) -> str:
    """Return at most 40 letters, digits and underscores of ``name``, for use in a file name."""
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:40] or "drug"


def get_sqlite_remedy(error: sqlite3.Error, if_damaged: str) -> str:
    """Return the remedy for ``error``; ``if_damaged`` is the remedy for a corrupt file."""
    remedies = {
        "CORRUPT|NOTADB|ERROR": f"The file is damaged. {if_damaged}",
        "BUSY|LOCKED": "Close the program that holds this file, and run again.",
        ".*LOCK$|PROTOCOL|NOLFS": (
            "This file system has no working locks. Choose a folder on a local disk."
        ),
        "READONLY|CANTOPEN|PERM": "Check its permissions, and run again.",
        ".*": "Check the disk's free space and run again; finished work is kept.",
    }
    name = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
    return next(remedy for pattern, remedy in remedies.items() if re.match(pattern, name))
