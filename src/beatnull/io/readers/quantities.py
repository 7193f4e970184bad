"""Choose the measurement among several quantities per sample, such as a count and its p-value."""

import re
from collections.abc import Sequence

import numpy as np

# In order of preference: normalised assay values, then raw counts, whose depth can be corrected.
_QUANTITIES = (
    "npx",
    "(max ?)?lfq",
    "c[tqp]",
    "expected counts?|unstranded|num ?reads|est counts|raw( read)? counts?",
    "(read )?counts?",
    "tpm",
    "[fr]pkm",
    "normali[sz]ed|corrected",
    "quantity|abundances?|intensity|signal|area|expression|concentration|beta|rfu|mfi|ibaq",
    "value|measurement|result",
)
_AUXILIARY = re.compile(
    r"\b([pq] ?val(ue)?s?|fdr|pep|score|conf|lo[dq]|[lu]loq|threshold|baseline|length|status|flag"
    r"|sd|se|std\w*|cv|error|peptides?|spectral|ms ms|psms?|coverage|detection|freq\w*|ratio)\b"
)


def rank_quantity(name: str) -> tuple[int, int] | None:
    """Return a sort key if ``name`` denotes a measurement, and None otherwise.

    Examples
    --------
    >>> rank_quantity("LFQ intensity") < rank_quantity("Intensity"), rank_quantity("Ct SD")
    (True, None)
    """
    text = _split_words(name)
    ranks = (rank for rank, words in enumerate(_QUANTITIES) if re.search(rf"\b({words})\b", text))
    rank = None if _AUXILIARY.search(text) else next(ranks, None)
    return None if rank is None else (rank, len(text.split()))


def choose_quantity(names: Sequence[str], values: np.ndarray | None = None) -> str | None:
    """Return the measurement among ``names``, or None if that is ambiguous.

    ``values`` has a column per name. A column that is the sum of the others is their total.
    """
    candidates = [name for name in names if not _AUXILIARY.search(_split_words(name))] or names
    ranked = sorted((rank, name) for name in candidates if (rank := rank_quantity(name)))
    if len(candidates) == 1:
        return candidates[0]
    if ranked:
        return ranked[0][1] if len(ranked) == 1 or ranked[0][0] != ranked[1][0] else None
    if values is not None and len(names) > 2:
        errors = np.nanmedian(np.abs(2 * values - np.nansum(values, axis=1, keepdims=True)), axis=0)
        if errors.min() <= 0.05 * np.nanmedian(values[:, errors.argmin()]):
            return names[int(errors.argmin())]
    return None


def _split_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)
    return re.sub(r"[\W_]+", " ", spaced).strip().lower()
