"""The cache of finished work, keyed by a hash of its data, settings, seed and code."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import joblib
import numpy as np

from beatnull.errors import InputError
from beatnull.execution.files import get_sqlite_remedy


def compute_fingerprint(*parts: object) -> str:
    """Hash arrays, containers and dataclasses by their contents, and other values by ``repr``.

    Dataclass fields with ``compare=False`` are skipped.
    """
    digest, stack = hashlib.sha256(), list(reversed(parts))
    while stack:
        match part := stack.pop():
            case np.ndarray() if part.dtype != object:
                digest.update(f"{part.dtype.str}{part.shape}".encode())
                digest.update(np.ascontiguousarray(part).data)
            case np.ndarray():
                stack.append(repr(part.tolist()))
            case list() if set(map(type, part)) <= {str, float, int}:
                digest.update(f"<{part!r}>".encode())
            case list() | tuple():
                stack += *part, len(part)
            case dict():
                stack.append(list(part.items()))
            case _ if hasattr(part, "iloc"):  # the repr of a data frame is abridged
                stack.append(joblib.hash(part))
            case _ if is_dataclass(part):
                stack += (getattr(part, field.name) for field in fields(part) if field.compare)
            case FunctionType():
                stack.append(f"{part.__module__}.{part.__qualname__}")
            case _:
                digest.update(f"<{part!r}>".encode())
    return digest.hexdigest()[:32]


@cache
def get_code_version(package: str = "") -> str:
    """Hash beatnull's source, or one package of it, and NumPy's version."""
    files = sorted((Path(__file__).parents[1] / package).rglob("*.py"))
    return compute_fingerprint(np.__version__, *(file.read_bytes() for file in files))


class Cache(AbstractContextManager["Cache"]):
    """JSON values of this version of the code, in one SQLite file or else in memory."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        if path is not None:
            if path.is_dir():
                raise InputError(f"{path}: this is a directory. Name a file for the cache.")
            path.parent.mkdir(parents=True, exist_ok=True)
        self._database = sqlite3.connect(
            path or ":memory:", timeout=60, isolation_level=None, check_same_thread=False
        )
        self._execute_sql(
            "PRAGMA synchronous = OFF"
        )  # a torn entry fails its checksum and is redone
        self._execute_sql(
            "CREATE TABLE IF NOT EXISTS results (key TEXT PRIMARY KEY, value BLOB, checksum INT)"
        )

    def __exit__(self, *error: object) -> None:
        self._database.close()

    def read_json(self, key: str) -> bytes | None:
        """Return the JSON text of ``key``, or None if it is missing or fails its checksum."""
        name = compute_fingerprint(get_code_version(), key)
        query = "SELECT CAST(value AS BLOB), checksum FROM results WHERE key = ?"
        for data, checksum in self._execute_sql(query, name):
            if data is not None and zlib.crc32(name.encode() + data) == checksum:
                return data
        return None

    def store_values(self, values: Mapping[str, Any]) -> None:
        """Store ``values`` by key in one transaction."""
        bindings: list[object] = []
        for key, value in values.items():
            name, data = compute_fingerprint(get_code_version(), key), json.dumps(value).encode()
            bindings += name, data, zlib.crc32(name.encode() + data)
        if bindings:
            self._execute_sql(
                f"REPLACE INTO results VALUES {','.join(['(?,?,?)'] * len(values))}", *bindings
            )

    def _execute_sql(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            remedy = get_sqlite_remedy(error, "Delete it, and the work will be redone.")
            raise InputError(
                f"{self._path}: the cache cannot be used ({error}). {remedy}"
            ) from error
