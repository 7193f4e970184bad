"""A set of Affymetrix scans as one table of log2 MAS5 signals."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from beatnull.errors import InputError
from beatnull.execution.progress import Progress
from beatnull.io.readers.cdf import read_cdf
from beatnull.io.readers.cel import read_cel
from beatnull.io.readers.frames import convert_frame
from beatnull.io.readers.mas5 import compute_mas5
from beatnull.io.readers.opening import get_file_stem, open_bytes, read_all_bytes
from beatnull.io.readers.table import Table


def read_chips(scans: Sequence[Path], cdf: Path | None) -> Table:
    """Summarise each CEL file with MAS5. The file stem is the sample id."""
    if cdf is None:
        raise InputError(f"{scans[0]}: CEL files need their chip's layout. Name it with --cdf.")
    layout = read_cdf(str(cdf), _read_contents(cdf))
    signals = []
    with Progress("Summarising chips", len(scans)) as progress:
        for path in scans:
            scan = read_cel(str(path), _read_contents(path))
            is_named = _normalize_chip_name(scan.chip_type) in _normalize_chip_name(
                layout.chip_type + cdf.name
            )
            if len(scan.intensities) != layout.n_columns * layout.n_rows or not is_named:
                raise InputError(
                    f"{path}: this {scan.chip_type} chip of {len(scan.intensities):,} cells is not "
                    f"the one that {cdf} describes. Pass its own CDF file, named after the chip."
                )
            signals.append(np.log2(compute_mas5(scan.intensities, layout)))
            progress.advance()
    ids = [get_file_stem(path) for path in scans]
    frame = pd.DataFrame(signals, pd.Index(ids, name="samples"), layout.probe_sets)
    note = f"{len(scans)} CEL files were summarised by MAS5, scaled to 100 and logged."
    return replace(convert_frame(str(scans[0].parent), frame), samples_in="rows", notes=[note])


def _read_contents(path: Path) -> bytes:
    with open_bytes(path) as stream:
        return read_all_bytes(str(path), stream)


def _normalize_chip_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
