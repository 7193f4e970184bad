"""Select the outcomes that a study assesses."""

from collections.abc import Sequence
from difflib import get_close_matches

import pandas as pd

from beatnull.errors import InputError, format_name_list
from beatnull.io.pairing import pair_drugs
from beatnull.io.readers.table import Table
from beatnull.preprocessing.representatives import select_representative_drugs


def choose_drugs(
    responses: pd.DataFrame, named: Sequence[str], n_representatives: int, seed: int
) -> tuple[list[str], list[str]]:
    """Return the ``named`` drugs of ``responses`` (all if none is named), and the medoids."""
    if not named and not n_representatives:
        return list(responses), []
    absent = [drug for drug in named if drug not in responses]
    respelt = [match for _, match in pair_drugs(absent, responses.columns)]
    medoids = (
        select_representative_drugs(responses, n_representatives, seed=seed)
        if n_representatives
        else []
    )
    return list(dict.fromkeys([*(drug for drug in named if drug in responses), *respelt])), medoids


def build_display_names(drugs: Sequence[str], table: Table | None) -> dict[str, str]:
    """Map each drug id to its name in ``table``: the column called name, or else the second."""
    if table is None:
        return {}
    column = next(
        (index for index, title in enumerate(table.header) if index and "name" in title.lower()),
        min(1, len(table.header) - 1),
    )
    names = dict(zip(table.text(0), table.text(column), strict=True))
    return {
        drug: f"{names[drug_id]} ({drug})"
        for drug, drug_id in pair_drugs(drugs, names)
        if names[drug_id]
    }


def check_drugs(available: Sequence[str], required: Sequence[str], sources: Sequence[str]) -> None:
    """Raise if a ``required`` outcome is not ``available``, and suggest similar names."""
    known = set(available)
    if absent := [drug for drug in required if drug not in known]:
        name = absent[0].casefold()
        by_case = {drug.casefold(): drug for drug in available}
        similar = [key for key in by_case if key.startswith(name)] or get_close_matches(
            name, by_case
        )
        hint = (
            f"Did you mean {format_name_list(by_case[key] for key in similar)}?"
            if similar
            else f"There are {format_name_list(available)}."
        )
        raise InputError(
            f"{', '.join(sources)}: there is no drug or outcome {format_name_list(absent)}. {hint} "
            "Spell the names in --drugs (ingestion.drugs) in that way."
        )
