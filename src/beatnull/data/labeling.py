"""Derive the labelings of every outcome, or give the reason why it cannot be analysed."""

import zlib
from itertools import groupby

import numpy as np
import pandas as pd

from beatnull.data.dataset import KEYS, Datasets
from beatnull.data.outcomes import MIN_CLASS_SIZE, MIN_SAMPLES, Labeling, Outcome
from beatnull.data.permutations import (
    MIN_PERMUTATIONS,
    count_distinct_permutations,
    encode_replicate_sets,
)
from beatnull.preprocessing.covariates import encode_group_codes

LABEL_COLUMNS = ["regression", "binary", "three_class", "many_classes", "time", "event"]
MIN_GROUPS = 5
_MAX_SURPLUS_SHARE = 0.1  # of the samples, beyond the size that all groups have
_SIZE_TREND_Z = 1.645  # a two-sided p of 0.1


def label_outcomes(datasets: Datasets) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Label every outcome of every dataset.

    Returns
    -------
    labels : DataFrame
        A row per panel, drug and analysed sample, with `LABEL_COLUMNS`.
    labelings : DataFrame
        A row per panel, drug and labeling: ``n``, the thresholds, a ``note`` if it is skipped, and
        a ``remark`` on the choice of samples.
    """
    labels, summaries = [], []
    for dataset in datasets.values():
        ids, groups = (
            dataset.samples.index.to_numpy(),
            encode_group_codes(dataset.structure["group"]),
        )
        for drug, outcome in dataset.outcomes.items():
            rows, labelings, remark = _label_outcome(outcome.drop_unused_classes(), groups)
            keys = {"panel": np.array(dataset.name, object), "drug": np.array(drug, object)}
            columns = {**keys, "sample": ids[rows], **dict.fromkeys(LABEL_COLUMNS, np.nan)}
            for name, (labelled, *details) in labelings.items():
                summaries.append((dataset.name, drug, name, len(rows), *details, remark))
                if labelled is not None:
                    values = np.atleast_2d(labelled.values.T)
                    columns |= zip(labelled.label_columns, values, strict=True)
            labels.append(np.broadcast_arrays(*columns.values()))
    # Plain arrays until here: a data frame for each of a library's drugs would take seconds.
    by_column = map(np.concatenate, zip(*labels, strict=True))
    return (
        pd.DataFrame(dict(zip([*KEYS, "sample", *LABEL_COLUMNS], by_column, strict=True))),
        pd.DataFrame(summaries, columns=[*KEYS, *"labeling n lower upper note remark".split()]),
    )


def summarize_labelings(labelings: pd.DataFrame, *, name_skipped: bool = True) -> pd.DataFrame:
    """Return, by panel and drug, ``n`` and a ``note`` on what cannot be analysed."""
    summaries = []
    for key, group in groupby(labelings.itertuples(), lambda row: (row.panel, row.drug)):
        rows = list(group)
        notes = [f"No {row.labeling} labeling: {row.note}." for row in rows if row.note]
        note = " ".join([*(notes if name_skipped else ()), rows[0].remark]).strip()
        is_skipped = len(notes) == len(rows)
        summaries.append((*key, rows[0].n, f"Skipped: {rows[0].note}." if is_skipped else note))
    return pd.DataFrame(summaries, columns=[*KEYS, "n", "note"]).set_index(KEYS)


def _label_outcome(
    outcome: Outcome, groups: np.ndarray
) -> tuple[np.ndarray, dict[str, Labeling], str]:
    """Return the analysed rows, their labelings, and a remark on how they were chosen."""
    rows, problem, remark = np.flatnonzero(outcome.is_observed), outcome.problem, ""
    outcome = outcome[rows]
    if not problem and groups.max() + 1 < len(groups) and len(rows) >= MIN_SAMPLES:
        groups = encode_group_codes(groups[rows])
        if not (problem := _find_group_problem(outcome, groups)):
            kept, outcome, remark = _balance_group_sizes(outcome, groups)
            rows = rows[kept]
    if problem:
        return rows, {outcome.labeling: Labeling(None, note=problem.removesuffix("."))}, ""
    return rows, outcome.derive_labelings(), remark


def _find_group_problem(outcome: Outcome, groups: np.ndarray) -> str:
    n_groups, y = groups.max() + 1, outcome.sort_key
    if n_groups < MIN_GROUPS:
        return f"the samples form only {n_groups} groups; {MIN_GROUPS} are needed"
    if problem := outcome.find_group_problem(groups):
        return problem
    is_varied = len(y) - np.unique_counts(y).counts.max() >= MIN_CLASS_SIZE
    if is_varied and (count := count_distinct_permutations(y, groups)) < MIN_PERMUTATIONS:
        return (
            f"its {n_groups} groups can be shuffled in only {count} ways, too few for any result "
            "to reach p = 0.05; it takes more independent groups"
        )
    return ""


def _balance_group_sizes(outcome: Outcome, groups: np.ndarray) -> tuple[np.ndarray, Outcome, str]:
    """Return the indices to keep, their outcome and a remark, for groups of unequal sizes.

    Permutation treats large and small groups alike. If size correlates with the outcome, the
    observed outcome differs from its permutations by the sizes alone, and averaging would only
    turn that into unequal noise. Every group then contributes the same number of samples.
    """
    kept, remarks = np.arange(len(outcome)), []
    if _has_unequal_sizes(groups) and (averaged := outcome.average_replicates(groups)):
        outcome = averaged
        remarks.append("Each group's responses were averaged, since groups differ in size.")
    sets = encode_replicate_sets(outcome.sort_key, groups)
    _, firsts, _, sizes = np.unique_all(sets)
    if len(sizes) >= 3 and _has_unequal_sizes(sets) and _has_size_trend(sizes, outcome[firsts]):
        order = np.random.default_rng(zlib.crc32(outcome.name.encode())).permutation(len(sets))
        kept = np.sort(order[pd.Series(sets[order]).groupby(sets[order]).cumcount() < sizes.min()])
        remarks.append(
            "The groups' sizes follow this outcome, which could pass for a signal, so "
            f"{sizes.min()} sample{'s' if sizes.min() > 1 else ''} of each group, drawn at random, "
            "were used."
        )
    return kept, outcome[kept], " ".join(remarks)


def _has_unequal_sizes(codes: np.ndarray) -> bool:
    sizes = np.bincount(codes)
    return bool(np.sum(sizes - sizes.min()) > _MAX_SURPLUS_SHARE * len(codes))


def _has_size_trend(sizes: np.ndarray, outcome: Outcome) -> bool:
    correlations = pd.DataFrame(np.column_stack([sizes, *outcome.list_trends()])).corr("spearman")
    return bool((correlations.iloc[0, 1:].abs() * np.sqrt(len(sizes) - 1) > _SIZE_TREND_Z).any())
