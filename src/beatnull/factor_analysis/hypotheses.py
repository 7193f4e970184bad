"""Plain answers to the five hypotheses of Bayer 2013."""

import numpy as np
import pandas as pd

from beatnull.factor_analysis.subsampling import compute_sample_size_gain
from beatnull.inference.significance import ALPHA

UNTESTABLE = "cannot be tested with this study"
_DISPLAY_NAMES = {"drug": "outcome"}
_FACTOR_BY_HYPOTHESIS = {"H1": "drug", "H2.1": "model", "H2.2": "labeling", "H3.1": "panel"}


def evaluate_hypotheses(
    factor_importance: pd.DataFrame, learning_curves: pd.DataFrame
) -> pd.DataFrame:
    """Return ``hypothesis, claim, answer, p_value, detail``.

    The answer is ``supported``, ``not shown`` or `UNTESTABLE`. A factor is judged by its
    calibrated ANOVA alone, since the better of two tests would pass too often.
    """
    by_factor = factor_importance.set_index("factor")
    rows = []
    for name, factor in _FACTOR_BY_HYPOTHESIS.items():
        evidence = _describe_factor(by_factor.loc[factor])
        rows.append(
            (name, f"Predictability depends on the {_DISPLAY_NAMES.get(factor, factor)}", *evidence)
        )
    rows.append(("H3.2", "More samples predict better", *_describe_sample_size(learning_curves)))
    table = pd.DataFrame(rows, columns=["hypothesis", "claim", "p_value", "detail"])
    answers = np.where(table["p_value"] <= ALPHA, "supported", "not shown")
    table.insert(2, "answer", np.where(table["p_value"].isna(), UNTESTABLE, answers))
    return table


def _describe_factor(importance: pd.Series) -> tuple[float, str]:
    factor = _DISPLAY_NAMES.get(importance.name, importance.name)
    if np.isnan(importance["anova_p_value"]):
        return np.nan, f"It takes more than one {factor}."
    # P-values cannot tell apart drugs that all beat their shuffles, and effect sizes can. But the
    # effect sizes of different models and labelings are not on one scale.
    prefix, measure = (
        ("effect", "effect sizes")
        if importance.name in ("drug", "panel")
        else ("anova", "p-values")
    )
    share = importance["effect_share" if prefix == "effect" else "variance_share"]
    p_value = importance[f"{prefix}_p_value"]
    detail = f"The {factor} accounts for {share:.0%} of the variation in the models' {measure}."
    return (
        p_value,
        detail
        if p_value <= ALPHA
        else f"{detail} Studies of shuffled outcomes often show as much.",
    )


def _describe_sample_size(curves: pd.DataFrame) -> tuple[float, str]:
    if curves.empty:
        return np.nan, "It takes a predictable drug with measured responses in 25 or more samples."
    gain, p_value = compute_sample_size_gain(curves)
    return p_value, (
        f"From the fewest samples ({curves['n'].min()}) to the most, R² changes by {gain:+.2f} "
        "more than on shuffled responses."
    )
