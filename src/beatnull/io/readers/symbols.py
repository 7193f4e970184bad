"""Normalise gene symbols, and restore those that spreadsheets or pandas changed."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import count, takewhile

import numpy as np

_FAMILIES = {"mar": "MARCH", "sep": "SEPT", "oct": "OCT", "dec": "DEC", "nov": "NOV", "apr": "APR"}
_MONTHS = {"03": "mar", "09": "sep", "10": "oct", "12": "dec", "11": "nov", "04": "apr"}
_WITH_ID = re.compile(r"(\w[\w.@-]*)(?: \((?:\d+|ENSG\d+)\)|\|\d+|\.\.\d+\.)")
_DOTTED_NAME = re.compile(r"[A-Za-z.]+\d{0,3}\.\d")
_DATES = (
    re.compile(r"(?P<day>\d\d?)[-. ]+(?P<month>[A-Za-z]{3})(?:-\d\d)?"),
    re.compile(r"(?P<month>[A-Z][a-z]{2})-(?P<day>\d\d)"),
    re.compile(r"20\d\d-(?P<month>\d\d)-(?P<day>\d\d)(?: 00:00:00)?"),
)


def restore_symbols(names: list[str]) -> list[str]:
    """Restore the gene symbols that a spreadsheet converted to dates.

    Examples
    --------
    >>> restore_symbols(["2-Sep", "TP53", "1-Mar", "1-Mar"])
    ['SEPT2', 'TP53', 'MARC1', 'MARCH1']
    """
    restored = [_restore_symbol(name) for name in names]
    dates = Counter(new for old, new in zip(names, restored, strict=True) if old != new)
    # Two genes each become 1 March and 2 March. In a sorted list, MARC comes first.
    for symbol in ("MARCH1", "MARCH2"):
        if dates[symbol] == 2:
            restored[restored.index(symbol)] = symbol.replace("H", "")
    return restored


def strip_gene_id(name: str) -> str:
    """Drop the Entrez id that DepMap and TCGA append to a symbol.

    Examples
    --------
    >>> strip_gene_id("TSPAN6 (7105)"), strip_gene_id("A1BG|1"), strip_gene_id("?|100130426")
    ('TSPAN6', 'A1BG', '?|100130426')
    """
    found = _WITH_ID.fullmatch(name)
    return found[1] if found else name


def normalize_gene_name(name: str) -> str:
    """Return a key that ignores case, R's name mangling and Ensembl versions."""
    symbol = re.sub(r"^(ENS[A-Z]*\d+)\.\d+$", r"\1", strip_gene_id(name).upper())
    return re.sub(r"^X(?=\d)", "", symbol.replace(".", "-").replace("_", "-"))


def _restore_symbol(name: str) -> str:
    for pattern in _DATES:
        if date := pattern.fullmatch(name):
            month = _MONTHS.get(date["month"], date["month"].lower())
            if month in _FAMILIES:
                return f"{_FAMILIES[month]}{int(date['day'])}"
    return name


def restore_repeated_names(names: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Undo the renaming of repeats by pandas and R, as in ``AXL``, ``AXL.1``, ``AXL.2``.

    A suffix is removed only if the name and all lower suffixes occur too, and the name is no
    sequence accession, whose suffix is its version.

    Returns
    -------
    names : list of str
    order : ndarray
        The permutation that puts the repeats of each name in the order of their suffixes.

    Examples
    --------
    >>> restore_repeated_names(["AXL", "AC012345.1", "AXL.1", "NKX2.5"])[0]
    ['AXL', 'AC012345.1', 'AXL', 'NKX2.5']
    """
    positions = {name: index for index, name in enumerate(names)}
    restored, order = list(names), np.arange(len(names))
    # R writes IL-5 as IL.5 and Ubiquitin+1 as Ubiquitin.1, so there a suffix is part of a name.
    dotted_count = sum(
        bool(_DOTTED_NAME.fullmatch(name)) and name[:-2] not in positions
        for name in names
        if name[-2:-1] == "."
    )
    has_r_names = dotted_count > max(len(names) / 50, 2) and "-" not in "".join(names)
    for name in names if len(positions) == len(names) and not has_r_names else ():
        if f"{name}.1" in positions and not re.fullmatch(r"[A-Z]{1,2}\d{5,6}", name):
            repeats = takewhile(positions.__contains__, (f"{name}.{n}" for n in count(1)))
            indices = [positions[repeat] for repeat in (name, *repeats)]
            order[sorted(indices)] = indices
            for index in indices:
                restored[index] = name
    return restored, order
