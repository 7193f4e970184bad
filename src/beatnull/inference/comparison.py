"""Each outcome's pairs beside the same pairs on its permutations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from beatnull.data.dataset import KEYS
from beatnull.inference.hypothesis import HypothesisType
from beatnull.inference.sequential_test import SEQUENTIAL
from beatnull.inference.significance import (
    compute_p_values,
    convert_to_losses,
    pivot_losses,
    select_median_repeat,
)


@dataclass(frozen=True)
class Comparison:
    """One outcome against chance. Arrays have a column per ``model/labeling/metric`` in ``pairs``.

    ``repeats`` and ``null`` hold the losses of cross-validations, or of the sequential test.
    ``scores`` are those of the median repeat of the cross-validation.
    """

    panel: str
    drug: str
    pairs: list[str]
    repeats: np.ndarray
    null: np.ndarray
    scores: np.ndarray
    test: str


def iter_comparisons(scores: pd.DataFrame, null_scores: pd.DataFrame) -> Iterator[Comparison]:
    """Align the two tables of scores, by the test that all pairs of an outcome have finished."""
    by_outcome = dict(list(null_scores[null_scores["null"] == HypothesisType.CHANCE].groupby(KEYS)))
    for key, observed in scores.groupby(KEYS, sort=False):
        if (table := by_outcome.get(key)) is None:
            continue
        table = table[table["test"] == (test := table["test"].iloc[0])]
        names = (observed["model"] + "/" + observed["labeling"] + "/" + observed["metric"]).unique()
        pairs = [name for name in names if name in table and table[name].notna().all()]
        repeats, values = pivot_losses(observed, pairs), table[pairs].to_numpy()
        medians = convert_to_losses(select_median_repeat(repeats), pairs)
        losses = -values if test == SEQUENTIAL else convert_to_losses(values, pairs)
        repeats = losses[:1] if test == SEQUENTIAL else repeats
        yield Comparison(key[0], key[1], pairs, repeats, losses[1:], medians, test)


def tabulate_p_values(scores: pd.DataFrame, null_scores: pd.DataFrame) -> pd.DataFrame:
    """Give each pair its median score and its p-value (Bayer 2013, Table S1)."""
    rows = []
    for comparison in iter_comparisons(scores, null_scores):
        p_values = compute_p_values(select_median_repeat(comparison.repeats), comparison.null)
        details = len(comparison.null), comparison.test
        for pair, *values in zip(comparison.pairs, comparison.scores, p_values, strict=True):
            model, labeling, metric = pair.split("/")
            rows.append(
                (comparison.panel, comparison.drug, labeling, model, metric, *values, *details)
            )
    columns = "labeling model metric score p_value n_permutations test".split()
    return pd.DataFrame(rows, columns=[*KEYS, *columns])
