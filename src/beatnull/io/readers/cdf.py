"""Affymetrix chip layouts (CDF), as text or binary."""

import re
from dataclasses import dataclass

import numpy as np

from beatnull.errors import InputError
from beatnull.io.readers.binary import Cursor

_TEXT, _BINARY = CDF_STARTS = b"[CDF]", b"\x43\0\0\0\x01\0\0\0"
_CELL = np.dtype(
    [("atom", "<i4"), ("x", "<u2"), ("y", "<u2"), ("at", "<i4"), ("probe", "S1"), ("target", "S1")]
)
_TEXT_BLOCK = re.compile(rb"\[Unit\d+_Block\d+\]\s+Name=([^\r\n]*)")
# X, Y, six fields, PBASE, TBASE and ATOM
_TEXT_CELL = re.compile(
    rb"\nCell\d+=(\d{1,4})\t(\d{1,4})\t(?:[^\t\n]*\t){6}(\w)\t(\w)\t(\d{1,9})\t"
)

_Blocks = list[tuple[bytes, np.ndarray]]


@dataclass(frozen=True)
class ChipLayout:
    """The cell indices of a chip's probe pairs. Each array has one entry per pair."""

    chip_type: str
    n_columns: int
    n_rows: int
    probe_sets: list[str]
    probe_set: np.ndarray  # ascending
    match_cell: np.ndarray
    mismatch_cell: np.ndarray


def read_cdf(source: str, data: bytes) -> ChipLayout:
    """Read the layout of an expression chip that has perfect-match and mismatch probes."""
    if data.startswith(_TEXT):
        chip_type, n_columns, n_rows, blocks = _read_text(source, data)
    elif data.startswith(_BINARY):
        chip_type, n_columns, n_rows, blocks = _read_binary(Cursor(source, data, "<"))
    else:
        raise InputError(f"{source}: it is not the CDF file of an expression chip. Check --cdf.")
    sizes = [len(cells) for _, cells in blocks]
    if not sizes or min(sizes) == 0:
        raise InputError(f"{source}: a probe set has no probes. Download the file again.")
    cells = np.concatenate([cells for _, cells in blocks])
    probe_set = np.repeat(np.arange(len(blocks)), sizes)
    is_mismatch = np.char.upper(cells["probe"]) == np.char.upper(cells["target"])
    order = np.lexsort((cells["atom"], probe_set))
    matches, mismatches = order[~is_mismatch[order]], order[is_mismatch[order]]
    if not np.array_equal(probe_set[matches], probe_set[mismatches]):
        raise InputError(
            f"{source}: not every probe has a mismatch partner, so MAS5 does not apply. "
            "Summarise the chips with RMA and pass that table."
        )
    if cells["x"].max() >= n_columns or cells["y"].max() >= n_rows:
        raise InputError(f"{source}: a probe lies outside the chip. Download the file again.")
    index = cells["x"] + cells["y"].astype(int) * n_columns
    names = [name.decode("latin-1") for name, _ in blocks]
    return ChipLayout(
        chip_type, n_columns, n_rows, names, probe_set[matches], index[matches], index[mismatches]
    )


def _read_text(source: str, data: bytes) -> tuple[str, int, int, _Blocks]:
    header, *parts = _TEXT_BLOCK.split(data)
    about_chip = header.partition(b"[QC")[0].partition(b"[Unit")[0]
    chip = dict(re.findall(rb"\n(\w+)=([^\r\n]*)", about_chip))
    sizes = [chip.get(key, b"")[:9] for key in (b"Cols", b"Rows", b"NumberOfUnits")]
    blocks = []
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        found = _TEXT_CELL.findall(text)
        if not re.search(rb"NumCells=%d\s" % len(found), text):
            break
        cells = [
            (int(atom), int(x), int(y), 0, probe, target) for x, y, probe, target, atom in found
        ]
        blocks.append((name.strip(), np.array(cells, _CELL)))
    if not all(size.isdigit() for size in sizes) or len(blocks) < int(sizes[2]):
        raise InputError(
            f"{source}, after {len(blocks):,} probe sets: the file is cut short or damaged. "
            "Download it again."
        )
    return chip.get(b"Name", b"").decode("latin-1"), int(sizes[0]), int(sizes[1]), blocks


def _read_binary(cursor: Cursor) -> tuple[str, int, int, _Blocks]:
    _, _, n_columns, n_rows, n_units, n_control_units = cursor.read_fields("iiHHii")
    cursor.read_string()  # the reference sequence
    cursor.read_bytes(64 * n_units)  # the units' names, which their blocks repeat
    cursor.read_bytes(4 * n_control_units)
    blocks = []
    for start in cursor.read_array("<i4", n_units).tolist():
        # Units lie in order, which also keeps a damaged index from reading one many times.
        cursor.read_bytes(start - cursor.position)
        _, _, _, n_blocks, _, _, _ = cursor.read_fields("HBiiiiB")
        for _ in range(n_blocks):
            _, n_cells, *_, name = cursor.read_fields("iiBBii64s")
            blocks.append((name.partition(b"\0")[0], cursor.read_array(_CELL, n_cells)))
    return "", n_columns, n_rows, blocks
