"""Match sample ids between files without merging different samples."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_NCI_PREFIX = re.compile(r"(BR|CNS|CO|LC|LE|ME|OV|PR|RE)[:.]\s*(?=\w)")
_CCLE_SUFFIX = re.compile(
    r"(?<=\w)_(ADRENAL_CORTEX|AUTONOMIC_GANGLIA|BILIARY_TRACT|BONE|BREAST|CENTRAL_NERVOUS_SYSTEM"
    r"|CERVIX|ENDOMETRIUM|EYE|FIBROBLAST|HAEMATOPOIETIC_AND_LYMPHOID_TISSUE|KIDNEY|LARGE_INTESTINE"
    r"|LIVER|LUNG|OESOPHAGUS|OVARY|PANCREAS|PLACENTA|PLEURA|PROSTATE|SALIVARY_GLAND|SKIN"
    r"|SMALL_INTESTINE|SOFT_TISSUE|STOMACH|TESTIS|THYROID|UPPER_AERODIGESTIVE_TRACT|URINARY_TRACT)$"
)
_DECORATION = re.compile(
    r"\s*\(ACH-\d+\)$|[/_. -]ATCC$|[(_.]TB[).]?$|^(?:COSMIC|DATA)[_.](?=\d+$)|^X(?=\d)"
    r"|^NCI[-_. ]?(?=H\d)|^NIH[:_]?(?=OVCAR)"
)
_ACCESSION = re.compile(r"\((ACH-\d+)\)$|^(GSM\d+)[_.-]")
_NCI_TISSUES = {
    "BR": "breast",
    "CNS": "central nervous system",
    "CO": "colon",
    "LC": "lung",
    "LE": "leukaemia",
    "ME": "melanoma",
    "OV": "ovary",
    "PR": "prostate",
    "RE": "kidney",
}
_RENAMED = {"786O": "7860", "MCF7ADRR": "NCIADRRES", "U251MG": "U251"}
# Unrelated lines that only punctuation tells apart: KM-H2 and KMH-2, T.T and TT.
_HOMONYMS = {"KMH2", "TT"}


class _Name(NamedTuple):
    core: str
    tissue_tag: str
    numbers: tuple[str, ...]

    def is_compatible(self, other: _Name) -> bool:
        """Return whether the tissue tags and digit groups allow both names to be one sample."""
        tags = self.tissue_tag, other.tissue_tag
        if all(tags) and tags[0] != tags[1] and tags[0].startswith("_") == tags[1].startswith("_"):
            return False
        # 1-11 is not 11-1, but either may be written 111.
        shorter, longer = sorted([self.numbers, other.numbers], key=len)
        return shorter == longer or len(shorter) < len(longer)


def normalize_sample_id(name: str) -> str:
    """Return a name without case, punctuation, tissue tags and suppliers' additions.

    Examples
    --------
    >>> {normalize_sample_id(name) for name in ["BR:MDA-MB-231", "MDA_MB_231", "MDAMB231_BREAST"]}
    {'MDAMB231'}
    """
    return _parse_name(name).core


def list_spellings(name: str) -> set[str]:
    """Return keys, of which two names that match share at least one."""
    return {normalize_sample_id(name), _normalize_punctuation(name), _get_accession(name)} - {""}


def extract_tissue(name: str) -> str | None:
    """Return the tissue that an id carries.

    Examples
    --------
    >>> extract_tissue("BR:MCF7"), extract_tissue("MCF7_BREAST"), extract_tissue("MCF7")
    ('breast', 'breast', None)
    """
    tag = _parse_name(name).tissue_tag
    return _NCI_TISSUES.get(tag, tag.replace("_", " ").strip().lower()) or None


def match_prefixes(names: Iterable[str], targets: Iterable[str]) -> dict[str, str]:
    """Match ids that are paths, or that extend the other side's ids with more tokens.

    That is safe only as a convention of a whole file, so it matches most of a side or nothing.

    Examples
    --------
    >>> match_prefixes(["aligned/A1.bam", "P7-01A", "P7-06A"], ["A1", "P7"])
    {'aligned/A1.bam': 'A1', 'P7-01A': 'P7', 'P7-06A': 'P7'}
    """
    names, targets = list(names), list(targets)
    forward, backward = _map_prefixes(names, targets), _map_prefixes(targets, names)
    if len(set(backward.values())) == len(backward) > len(forward):
        forward = {name: target for target, name in backward.items()}
    n_matched = len(set(forward.values()))
    return (
        forward
        if n_matched > max(min(len(names), len(targets)) / 2, 1)
        or len(forward) > max(len(names) / 2, n_matched) > 2
        else {}
    )


def _map_prefixes(longer: list[str], shorter: list[str]) -> dict[str, str]:
    by_parts = defaultdict(list)
    for name in shorter:
        by_parts[_split_tokens(name)].append(name)
    # Only these lengths can match. An unclosed quote can give an id thousands of tokens.
    matches, sizes = {}, sorted(set(map(len, by_parts)) - {0}, reverse=True)
    for name in longer:
        *directories, file = map(_split_tokens, re.split(r"[/\\]", name))
        prefixes = [file, *(file[:size] for size in sizes if size < len(file))]
        if file and len(file[-1]) == 3 and file[-1][:2].isdigit():
            prefixes.insert(1, (*file[:-1], file[-1][:2]))  # TCGA's vial letter, as in 01A
        for prefix in (_split_tokens(name), *prefixes, *reversed(directories)):
            if prefix and len(by_parts.get(prefix, ())) == 1:
                matches[name] = by_parts[prefix][0]
                break
        else:
            # Instruments put dates and run names before an id too. A bare number could be those.
            windows = (
                file[start : start + size]
                for size in sizes
                for start in range(1, len(file) - size + 1)
            )
            inner = [
                found
                for window in windows
                if not "".join(window).isdigit()
                for found in by_parts.get(window, ())
            ]
            if len(inner) == 1:
                matches[name] = inner[0]
    return matches


def _split_tokens(name: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", name.upper()))


def match_names(names: Iterable[str], targets: Iterable[str]) -> dict[str, str]:
    """Map each name to the target that denotes the same sample.

    Equal spellings match first. Others match only if each is the only one on its side that could.
    """
    sides = [list(dict.fromkeys(filter(None, side))) for side in (names, targets)]
    matches = {name: name for name in set(sides[0]) & set(sides[1])}
    for key in (_get_tissue_key, _get_r_key, _get_core_key, _get_accession):
        candidates: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
        for side, side_names in enumerate(sides):
            for name in side_names:
                candidates[key(name)][side].append(name)
        taken = set(matches.values())
        for shared, (left, right) in candidates.items():
            if not shared or len(left) != 1 or len(right) != 1:
                continue
            fits = key in (_get_accession, _get_r_key) or _parse_name(left[0]).is_compatible(
                _parse_name(right[0])
            )
            if fits and left[0] not in matches and right[0] not in taken:
                matches[left[0]] = right[0]
    return matches


def _get_tissue_key(name: str) -> str:
    parsed = _parse_name(name)
    return f"{parsed.core} {parsed.tissue_tag}" if parsed.tissue_tag else ""


def _normalize_punctuation(name: str) -> str:
    return re.sub(r"^X(?=[\d.])", "", re.sub(r"\W", ".", name.upper()))


def _get_r_key(name: str) -> str:
    """Return the name as R's make.names would mangle it, without the leading X."""
    return (
        name
        if normalize_sample_id(name) in _HOMONYMS or name.endswith(("+", "-"))
        else _normalize_punctuation(name)
    )


def _get_core_key(name: str) -> str:
    core = normalize_sample_id(name)
    return name.upper() if core in _HOMONYMS else core


def _get_accession(name: str) -> str:
    found = _ACCESSION.search(name)
    return found[1] or found[2] if found else name


@lru_cache(1 << 18)
def _parse_name(name: str) -> _Name:
    letters = unicodedata.normalize("NFKD", name).upper()
    text = _DECORATION.sub("", re.sub("[\u0300-\u036f]", "", letters))  # without accents
    tag = _NCI_PREFIX.match(text) or _CCLE_SUFFIX.search(text)
    if tag:
        text = _DECORATION.sub("", text[: tag.start()] + text[tag.end() :])
    core = re.sub(r"[^\w+]|_", "", text)
    return _Name(
        _RENAMED.get(core, core),
        tag[0].rstrip(":. ") if tag else "",
        tuple(re.findall(r"\d+", text)),
    )
