"""Read fields from a binary file without trusting the lengths it states."""

import struct
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from beatnull.errors import InputError


class Cursor:
    """A position in a file's bytes. ``order`` is ``<`` or ``>``, as in `struct`."""

    def __init__(self, source: str, data: bytes, order: str) -> None:
        self._source, self._data, self._order = source, memoryview(data), order
        self.position = 0

    def read_bytes(self, n_bytes: int) -> memoryview:
        """Return the next bytes."""
        if n_bytes < 0 or not 0 <= self.position <= len(self._data) - n_bytes:
            raise InputError(
                f"{self._source}, byte {self.position:,}: the file is cut short or damaged. "
                "Download it again."
            )
        self.position += n_bytes
        return self._data[self.position - n_bytes : self.position]

    def read_fields(self, layout: str) -> tuple[Any, ...]:
        """Return the next fields, given in `struct`'s notation."""
        layout = self._order + layout
        return struct.unpack(layout, self.read_bytes(struct.calcsize(layout)))

    def read_string(self, bytes_per_character: int = 1) -> bytes:
        """Return a string that follows its 32-bit length."""
        return bytes(self.read_bytes(self.read_fields("i")[0] * bytes_per_character))

    def read_array(self, dtype: DTypeLike, count: int) -> np.ndarray:
        """Return the next ``count`` records."""
        return np.frombuffer(self.read_bytes(np.dtype(dtype).itemsize * count), dtype)
