"""Parse a column of class labels."""

import re
from collections.abc import Sequence

import pandas as pd

from beatnull.data.outcomes import MIN_CLASS_SIZE
from beatnull.errors import InputError, format_name_list
from beatnull.io.ingestion_log import IngestionLog
from beatnull.io.readers.cells import AMBIGUOUS_TOKENS
from beatnull.naming.labels import normalize_label

_BINARY_PAIRS = [
    set(pair.split("/"))
    for pair in (
        "yes/no y/n true/false 0/1 +/- positive/negative pos/neg r/nr r/s sensitive/resistant "
        "male/female m/f dead/alive deceased/living tumor/normal tumour/normal case/control "
        "high/low pcr/rd"
    ).split()
]


def read_classes(labels: pd.Series, requested: Sequence[str], log: IngestionLog) -> pd.Series:
    """Return the class of each label under its most frequent spelling, or NaN.

    ``requested`` selects classes, and merges those that are joined by ``+``.
    """
    keys = labels.map({label: normalize_label(label) for label in labels.unique()})
    counts = labels.value_counts()
    commonest_first = sorted(counts.index, key=lambda label: (-counts[label], len(label), label))
    names = {normalize_label(label): label for label in reversed(commonest_first) if label}
    for key, name in names.items():
        if others := [
            label for label in commonest_first if label != name and normalize_label(label) == key
        ]:
            log.note(f"In {labels.name!r}, {format_name_list(others)} is taken for {name!r}.")
    if chosen := select_classes(requested, names):
        unwanted = [name for key, name in names.items() if key not in chosen]
        log.record_exclusion(
            f"as classes of {labels.name!r} that --classes does not name", unwanted
        )
        return keys.map(chosen)
    for key, name in list(names.items()):
        if name in AMBIGUOUS_TOKENS:
            is_class = _is_class_token(key, set(names) - {key}, (keys == key).sum())
            meaning = "a class" if is_class else "a missing value"
            log.note(
                f"In {labels.name!r}, {name!r} is taken for {meaning}; --classes decides otherwise."
            )
            if not is_class:
                del names[key]
    return keys.map(names)


def select_classes(requested: Sequence[str], names: dict[str, str]) -> dict[str, str]:
    """Map each requested class key to its merged name. The result is empty if one is absent."""
    chosen: dict[str, str] = {}
    for entry in requested:
        if not (keys := _split_merged_classes(entry, names)):
            return {}
        chosen |= dict.fromkeys(keys, "+".join(names[key] for key in keys))
    return chosen


def _split_merged_classes(entry: str, names: dict[str, str]) -> list[str]:
    """Split ``entry`` at the plus signs that are not part of a class name such as ER+."""
    if normalize_label(entry) in names:
        return [normalize_label(entry)]
    for sign in re.finditer(r"\+", entry):
        first = normalize_label(entry[: sign.start()])
        if first in names and (rest := _split_merged_classes(entry[sign.end() :], names)):
            return [first, *rest]
    return []


def _is_class_token(key: str, others: set[str], count: int) -> bool:
    """Return whether an ambiguous token such as ND names a class, given the ``others``."""
    if key == "-":
        return any(set(other) == {"+"} for other in others)
    negated = {re.sub(r"^(non|not|no)[- ]?", "", other) for other in others}
    are_complete = others in _BINARY_PAIRS or (len(others) == 2 and len(negated) == 1)
    are_numbers = len(others) > 1 and all(other.isdigit() for other in others)
    return count >= MIN_CLASS_SIZE and not (are_complete or are_numbers)


def encode_classes(source: str, classes: pd.Series) -> tuple[pd.Series, list[str]]:
    """Return the class code of each sample, and the class names in code order."""
    classes = classes.dropna()
    if conflicts := find_conflicting_ids(classes):
        raise InputError(
            f"{source}, column {classes.name!r}: {format_name_list(conflicts)} appears with "
            "different classes. Give different samples different ids."
        )
    names = sorted(classes.unique(), key=str.casefold)
    return classes.groupby(level=0).first().map(names.index).astype(float), names


def find_conflicting_ids(values: pd.Series) -> list[str]:
    """Return the ids that appear with more than one value."""
    counts = values[values.index.duplicated(keep=False)].groupby(level=0).nunique()
    return list(counts.index[counts > 1])
