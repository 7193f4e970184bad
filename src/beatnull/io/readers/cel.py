"""Affymetrix CEL files: text (version 3), binary (version 4) and Command Console."""

import io
import re
from dataclasses import dataclass

import numpy as np

from beatnull.errors import InputError
from beatnull.io.readers.binary import Cursor

_TEXT, _BINARY, _COMMAND_CONSOLE = b"[CEL]", b"\x40\0\0\0\x04\0\0\0", b"\x3b\x01\0\0"
CEL_STARTS = (_TEXT, _BINARY, _COMMAND_CONSOLE)


@dataclass(frozen=True)
class Scan:
    """One chip's intensities, by cell index ``x + y * n_columns``."""

    intensities: np.ndarray
    chip_type: str  # empty if the header does not say


def read_cel(source: str, data: bytes) -> Scan:
    """Read a CEL file of any version."""
    if data.startswith(_TEXT):
        intensities = _read_text(source, data)
    elif data.startswith(_BINARY):
        intensities = _read_binary(Cursor(source, data, "<"))
    elif data.startswith(_COMMAND_CONSOLE):
        intensities = _read_command_console(source, Cursor(source, data, ">"))
    else:
        raise InputError(f"{source}: it does not begin like a CEL file. Download it again.")
    if not (np.isfinite(intensities).all() and (intensities >= 0).all()):
        raise InputError(f"{source}: some intensities are negative or missing. Download it again.")
    # Every version carries the scanner's header; Command Console stores it as UTF-16.
    chip = re.search(rb"[\x14 ]([\w.-]{1,64})\.1sq", data[:65536].replace(b"\0", b""))
    return Scan(intensities.astype(float), chip[1].decode() if chip else "")


def _read_text(source: str, data: bytes) -> np.ndarray:
    damaged = InputError(
        f"{source}, [INTENSITY]: the section is incomplete. Download the file again."
    )
    width = re.search(rb"\nCols=(\d{1,5})", data)
    section = re.search(rb"\[INTENSITY\]\s+NumberCells=(\d{1,9})\s+CellHeader=.*\n", data)
    if not (width and section):
        raise damaged
    body = data[section.end() :].partition(b"[")[0]
    try:
        x, y, means = np.loadtxt(io.BytesIO(body.strip() or b"none"), usecols=(0, 1, 2), ndmin=2).T
    except ValueError as error:
        raise damaged from error
    with np.errstate(all="ignore"):
        cells = x + y * int(width[1])
    order = np.argsort(cells, kind="stable")
    if len(cells) != int(section[1]) or (cells[order] != np.arange(len(cells))).any():
        raise damaged
    return np.asarray(means[order])


def _read_binary(cursor: Cursor) -> np.ndarray:
    *_, n_cells = cursor.read_fields("5i")
    for _ in ("header", "algorithm", "parameters"):
        cursor.read_string()
    cursor.read_fields("iIIi")  # the margin and the counts of outliers, masks and subgrids
    return cursor.read_array([("mean", "<f4"), ("sd", "<f4"), ("pixels", "<i2")], n_cells)["mean"]


def _read_command_console(source: str, cursor: Cursor) -> np.ndarray:
    *_, cursor.position = cursor.read_fields("BBiI")  # to the first group
    _, cursor.position = cursor.read_fields("II")  # to its first data set
    first_value, _ = cursor.read_fields("II")
    if cursor.read_string(2) != "Intensity".encode("utf-16-be"):
        raise InputError(
            f"{source}: this Command Console file holds no intensities. Use the CEL file."
        )
    for _ in range(cursor.read_fields("i")[0]):
        (
            cursor.read_string(2),
            cursor.read_string(),
            cursor.read_string(2),
        )  # a parameter's name, value and type
    for _ in range(cursor.read_fields("I")[0]):
        cursor.read_string(2), cursor.read_fields("Bi")  # a column's name, type and size
    (n_cells,) = cursor.read_fields("I")
    cursor.position = first_value
    return cursor.read_array(">f4", n_cells)
