"""From losses to p-values and q-values. A loss is a score with the sign that makes lower better."""

import numpy as np
import pandas as pd
import scipy

from beatnull.evaluation.metrics import LOWER_IS_BETTER

ALPHA = 0.05


def convert_to_losses(scores: np.ndarray, columns: list[str]) -> np.ndarray:
    """Convert scores in the columns ``model/labeling/metric`` to losses, or back."""
    signs = [1 if name.rpartition("/")[2] in LOWER_IS_BETTER else -1 for name in columns]
    return np.round(scores * np.array(signs), 12)  # rounding keeps ties tied


def pivot_losses(scores: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Return one outcome's losses by repeat and pair, from its rows of the table of scores."""
    table = scores.pivot(index="repeat", columns=["model", "labeling", "metric"], values="score")
    return convert_to_losses(
        table[[tuple(name.split("/")) for name in columns]].to_numpy(), columns
    )


def select_median_repeat(losses: np.ndarray) -> np.ndarray:
    """Return each column's median over the rows; of two middle values, the worse."""
    return np.sort(losses, axis=0)[len(losses) // 2]


def count_exceedances(losses: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Count, for each of ``losses``, the entries in its column of ``null`` that are no higher."""
    if np.isnan(losses).any() or np.isnan(null).any():
        raise ValueError("losses or null contains NaN; check for folds with a single class.")
    columns = enumerate(np.sort(null, axis=0).T)
    counts = [np.searchsorted(column, losses[..., index], "right") for index, column in columns]
    return np.stack(counts, axis=-1)


def compute_p_values(losses: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return the permutation p-value of each of ``losses``. Ties count against the model.

    Examples
    --------
    >>> compute_p_values(np.array([0.4, 0.3]), np.array([[0.3, 0.3], [0.6, 0.3], [0.7, 0.3]]))
    array([0.5, 1. ])
    """
    return (count_exceedances(losses, null) + 1) / (len(null) + 1)


def count_joint_exceedances(losses: np.ndarray, *, has_closed_form: bool = False) -> int:
    """Count the permutations whose pairs together do at least as well as the observed outcome.

    The first row of ``losses`` is observed. Every row gets a p-value per pair from its rank, and
    these are combined by Fisher's rule. Ranking the combinations calibrates them under any
    dependence between the pairs. With ``has_closed_form``, the last column is a test of its own:
    the better of the two ranks counts, and the other breaks ties.
    """
    ranks = count_exceedances(losses, losses)
    combined = (
        np.log(ranks[:, :-1] if has_closed_form else ranks).sum(axis=1, keepdims=True).round(9)
    )
    if has_closed_form:
        both = np.column_stack([count_exceedances(combined, combined), ranks[:, -1]])
        combined = both.min(axis=1) + both.max(axis=1) / (len(both) + 1)
    return int(np.count_nonzero(combined[1:] <= combined[0]))


def adjust_p_values(p_values: np.ndarray) -> np.ndarray:
    """Return Benjamini-Hochberg q-values. NaN is not a test."""
    q_values, is_test = np.array(p_values, float), ~np.isnan(p_values)
    if is_test.sum() > 1:
        # Rounding keeps a q of exactly 0.05 from landing just above it.
        q_values[is_test] = scipy.stats.false_discovery_control(q_values[is_test])
    return q_values.round(12)
