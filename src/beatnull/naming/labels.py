"""Compare the spellings of class labels and covariate levels."""

import re
import unicodedata


def normalize_label(label: str) -> str:
    """Return a key that ignores case, width, spacing and trailing punctuation.

    Examples
    --------
    >>> {normalize_label(label) for label in ("Tumour", "tumour.", "TUMOUR ")}
    {'tumour'}
    """
    text = unicodedata.normalize("NFKC", label).casefold()
    text = re.sub(r"[\s_]+", " ", re.sub("[–—−]", "-", text)).strip()
    return re.sub(r"(?<=\d)\.0+$|(?<=\w)[.,;]$", "", text)
