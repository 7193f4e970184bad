"""A study's table of p-values, beside tables of the same shape in which nothing matters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from beatnull.data.dataset import CONTROL_PANEL
from beatnull.inference.comparison import Comparison
from beatnull.inference.significance import (
    compute_p_values,
    count_exceedances,
    select_median_repeat,
)

FACTORS = ["drug", "panel", "model", "labeling"]
_MAX_PERMUTATIONS = 200  # of one drug that null studies draw from
_LARGE_EFFECT = 5  # standard deviations of the shuffles


@dataclass(frozen=True)
class Studies:
    """P-values by study and row, for the rows of ``factors``.

    Attributes
    ----------
    reported : ndarray of shape (n_rows,)
        Those of each pair's median repeat.
    repeats : ndarray of shape (n_repeats, n_rows)
        Those of each repeat alone. A shuffle is one cross-validation, so only these, and not the
        steadier medians, are like the null studies when nothing matters.
    null : ndarray of shape (n_null_studies, n_rows)
        For each drug, one shuffle's p-values stand in for the real ones. They stay together
        because the pairs of a drug rise and fall together.
    """

    factors: pd.DataFrame
    reported: np.ndarray
    repeats: np.ndarray
    null: np.ndarray

    @property
    def varying(self) -> list[str]:
        """The factors with more than one level."""
        return [name for name in FACTORS if self.factors[name].nunique() > 1]


def build_studies(
    comparisons: Sequence[Comparison], *, n_null_studies: int, seed: int, as_effects: bool = False
) -> Studies:
    """Line up the real drugs. The controls differ by design, and would decide every test.

    With ``as_effects``, standard deviations above the shuffles take the place of the p-values.
    """
    drugs = [drug for drug in comparisons if drug.panel != CONTROL_PANEL]
    rng = np.random.default_rng(seed)
    rows = [(drug.drug, drug.panel, *pair.split("/")[:2]) for drug in drugs for pair in drug.pairs]
    if not drugs:
        return Studies(
            pd.DataFrame(rows, columns=FACTORS), np.zeros(0), np.zeros((1, 0)), np.zeros((1, 0))
        )
    n_repeats = min(len(drug.repeats) for drug in drugs)
    measure = _compute_effect_sizes if as_effects else compute_p_values
    null_values = map(_compute_null_effect_sizes if as_effects else _compute_null_p_values, drugs)
    null = [row[rng.integers(len(row), size=n_null_studies)] for row in null_values]
    return Studies(
        pd.DataFrame(rows, columns=FACTORS),
        np.concatenate([measure(select_median_repeat(drug.repeats), drug.null) for drug in drugs]),
        np.hstack([measure(drug.repeats[:n_repeats], drug.null) for drug in drugs]),
        np.hstack(null),
    )


def _compute_null_p_values(drug: Comparison) -> np.ndarray:
    losses = np.vstack([drug.repeats[:1], drug.null])
    return count_exceedances(losses, losses) / len(losses)


def _compute_null_effect_sizes(drug: Comparison) -> np.ndarray:
    """Measure each shuffle against the others, since the real outcome is not among them either."""
    centred, other_count = drug.null - drug.null.mean(axis=0), max(len(drug.null) - 1, 1)
    shuffles = centred[:_MAX_PERMUTATIONS]
    means = -shuffles / other_count
    total = np.square(centred).sum(axis=0)
    variances = (total - np.square(shuffles)) / other_count - np.square(means)
    # Where the other shuffles are all equal, the subtraction leaves only its rounding error.
    spreads = np.sqrt(np.where(variances > 1e-12 * total, variances, 0))
    return _standardise_gains(means - shuffles, spreads)


def _compute_effect_sizes(losses: np.ndarray, null: np.ndarray) -> np.ndarray:
    return _standardise_gains(null.mean(axis=0) - losses, null.std(axis=0))


def _standardise_gains(gains: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Return effect sizes, which unlike p-values go on growing once every shuffle is beaten.

    Large ones grow only as a logarithm. They then vary no more by chance than small ones do, and a
    model whose shuffles hardly differ, such as the elastic net, cannot drown the others.
    """
    deviations = gains / np.where(spreads > 1e-9, spreads, np.inf)
    return _LARGE_EFFECT * np.arcsinh(deviations / _LARGE_EFFECT)


def calibrate_statistics(repeats: np.ndarray, null: np.ndarray) -> np.ndarray:
    """Return, per column of statistics, how often a null study reaches the median repeat's."""
    return compute_p_values(select_median_repeat(-repeats), -null)
