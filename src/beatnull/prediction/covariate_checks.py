"""Match the covariates of new samples with the levels and the ranges of training."""

import re
from collections.abc import Sequence

import pandas as pd

from beatnull.naming.labels import normalize_label
from beatnull.preprocessing.covariates import CovariateEncoder

_RANGE_MARGIN = 0.5  # of the training range, on each side
_SYNONYMS = {
    spelling: spellings[0]
    for spellings in map(
        str.split,
        (
            "female f woman",
            "male m man",
            "positive pos p +",
            "negative neg -",
            "yes y true",
            "no false",
            "1 i",
            "2 ii",
            "3 iii",
            "4 iv",
        ),
    )
    for spelling in spellings
}
_AMBIGUOUS_SPELLINGS = {"n": ("negative", "no")}
_RANKED_LEVEL = re.compile(r"(?:stage|grade|who|[cp]?[tnmg])?[ -]?(\d+|iv|i{1,3})([a-d]\d?)?")


def compute_valid_range(values: pd.Series) -> tuple[float, float]:
    """Return the interval in which a numeric covariate is taken to have the unit of ``values``."""
    low, high = float(values.min()), float(values.max())
    margin = _RANGE_MARGIN * (high - low)
    # A smaller unit moves positive values towards 0, which only a margin on the log scale excludes.
    log_limit = low * (low / high) ** _RANGE_MARGIN if low > 0 else low - margin
    return max(low - margin, log_limit), high + margin


def match_levels(encoder: CovariateEncoder, values: pd.Series) -> pd.Series:
    """Return ``values`` in the spelling of training, where exactly one level matches.

    Examples
    --------
    >>> encoder = CovariateEncoder(name="stage", levels=["i", "ii", "iii"])
    >>> match_levels(encoder, pd.Series(["Stage II", "3", "IIIb", "IV"])).tolist()
    ['ii', 'iii', 'iii', 'IV']
    """
    labels = values.astype("str")
    matches = {
        label: _find_level(label, encoder.levels, encoder.name)
        for label in labels.dropna().unique()
    }
    return labels.map(matches).astype("str")


def _find_level(label: str, levels: Sequence[str], name: str) -> str:
    if normalize_label(label) in levels:
        return label
    for key in _list_keys(label, name):
        matches = [level for level in levels if key in _list_keys(level, name, is_exact=True)]
        if len(matches) == 1:
            return matches[0]
    return label


def _list_keys(label: str, name: str, *, is_exact: bool = False) -> list[str]:
    """Return the canonical spellings of ``label`` and, unless ``is_exact``, of its main stage."""
    text = normalize_label(label)
    text = text.removeprefix(normalize_label(name)).strip(" :=") or text
    if match := _RANKED_LEVEL.fullmatch(text):
        rank = _SYNONYMS.get(match[1], match[1])
        return [rank + (match[2] or ""), *([] if is_exact else [rank])]
    return list(_AMBIGUOUS_SPELLINGS.get(text, [_SYNONYMS.get(text, text)]))
