"""Match the samples, drugs and genes of two datasets across spellings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations, permutations, product
from typing import NamedTuple

import pandas as pd

from beatnull.data.dataset import Dataset, Datasets
from beatnull.errors import format_name_list
from beatnull.io.identifiers import list_spellings, match_names
from beatnull.io.readers.symbols import normalize_gene_name

_SCREEN_NUMBER = re.compile(r"(?<=\w{3})(?:_\d+| #\d+| \(.*\))$")
_MIN_ID_DIGITS = 5  # of a number that names a line, and does not merely count


class SharedDrug(NamedTuple):
    """A drug of two panels, under its name in each."""

    panel: Dataset
    other_panel: Dataset
    drug: str
    other_drug: str


def iter_shared_drugs(panels: Datasets) -> Iterator[SharedDrug]:
    """Yield every drug that two datasets of continuous outcomes share."""
    for first, second in combinations(_select_continuous(panels), 2):
        for names in pair_drugs(first.outcomes, second.outcomes):
            yield SharedDrug(first, second, *names)


def pair_drugs(names: Iterable[str], other_names: Iterable[str]) -> list[tuple[str, str]]:
    """Pair drug names, ignoring case, punctuation and a screen number on one side.

    Examples
    --------
    >>> pair_drugs(["PD-03", "Irinotecan", "drug_1"], ["PD03", "Irinotecan_1088", "drug_2"])
    [('PD-03', 'PD03'), ('Irinotecan', 'Irinotecan_1088')]
    """
    whole, unnumbered = defaultdict(list), defaultdict(list)
    for name in other_names:
        whole[_normalize_drug_name(name)].append(name)
        unnumbered[_normalize_drug_name(_SCREEN_NUMBER.sub("", name))].append(name)
    pairs = []
    for name in names:
        key, stem = _normalize_drug_name(name), _normalize_drug_name(_SCREEN_NUMBER.sub("", name))
        partners = [name] if name in whole[key] else whole[key] or unnumbered[key] or whole[stem]
        pairs += [(name, partner) for partner in partners]
    return pairs


def pair_genes(names: Iterable[str], other_names: Iterable[str]) -> dict[str, str]:
    """Map each gene in ``names`` to its spelling in ``other_names``."""
    by_key = {normalize_gene_name(gene): gene for gene in other_names}
    return {
        gene: by_key[normalize_gene_name(gene)]
        for gene in names
        if normalize_gene_name(gene) in by_key
    }


def pair_samples(dataset: Dataset, other_dataset: Dataset) -> dict[str, str]:
    """Map sample ids of ``dataset`` to those of ``other_dataset``, through all id columns."""
    pairs: dict[str, str] = {}
    for names, other in product(list_sample_names(dataset), list_sample_names(other_dataset)):
        for name, match in match_names(names.index, other.index).items():
            if other[match] not in pairs.values():
                pairs.setdefault(names[name], other[match])
    return pairs


def find_shared_samples(dataset: Dataset, other_dataset: Dataset) -> pd.Index:
    """Return the samples of ``dataset`` that may be in ``other_dataset``, with their groups."""
    keys = {
        key
        for names in list_sample_names(other_dataset)
        for name in names.index
        for key in list_spellings(name)
    }
    found = [
        sample
        for names in list_sample_names(dataset)
        for name, sample in names.items()
        if not keys.isdisjoint(list_spellings(name))
    ]
    groups = dataset.structure["group"]
    return groups.index[groups.index.isin(found) | groups.isin(groups[found].dropna())]


def log_overlaps(panels: Datasets) -> None:
    """Append to each dataset's notes its overlap with every other dataset."""
    for dataset, other in permutations(_select_continuous(panels), 2):
        drugs = {drug for drug, _ in pair_drugs(dataset.outcomes, other.outcomes)}
        genes = pair_genes(dataset.expression.columns, other.expression.columns)
        dataset.notes.append(
            f"It shares {len(pair_samples(dataset, other)):,} samples, {len(drugs):,} drugs and "
            f"{len(genes):,} genes with {other.name}."
        )
        for kind, names, paired, limit in (
            ("Drugs", list(dataset.outcomes), drugs, 500),
            ("Genes", dataset.expression.columns, genes, 20),
        ):
            if alone := [name for name in names if name not in paired]:
                dataset.notes.append(
                    f"{kind} that {other.name} lacks ({len(alone):,}): "
                    f"{format_name_list(alone, limit)}."
                )


def _select_continuous(panels: Datasets) -> list[Dataset]:
    return [panel for panel in panels.values() if panel.has_measurements]


def _normalize_drug_name(name: str) -> str:
    return re.sub(r"^nsc(?=\d+$)", "", re.sub(r"[\W_]", "", name).casefold()) or name


def list_sample_names(panel: Dataset) -> list[pd.Series]:
    """Return the sample ids indexed by themselves, and by each alternative id column."""
    ids = panel.samples.index
    by_name = [pd.Series(ids, ids)]
    for _, column in panel.samples.items():
        names = column.dropna().astype("str").str.removesuffix(".0")
        is_name = names.str.contains(rf"[^\W\d]|^\d{{{_MIN_ID_DIGITS},}}$")
        if is_name.mean() > 0.5 and names.nunique() > max(0.9 * len(names), 1):
            by_name.append(pd.Series(names.index, names)[~names.duplicated().to_numpy()])
    return by_name
