"""How much each factor matters, judged against null studies.

On pure noise the drug leads every ranking, because it has the most levels and its pairs are
correlated. Only the comparison with null studies says whether a factor matters.
"""

import warnings

import numpy as np
import pandas as pd

from beatnull.factor_analysis.null_studies import FACTORS, Studies, calibrate_statistics
from beatnull.factor_analysis.trees import compute_forest_importances, encode_factors

_TREES_TO_REPORT = 500
_TREES_TO_TEST = 10, 50
_TREES_TIMES_ROWS = 50_000  # out-of-bag errors of many rows converge in few trees
_TINY = 1e-9


def compute_factor_importance(studies: Studies, effects: Studies, *, seed: int) -> pd.DataFrame:
    """Return the forest's importances (Table 4) and the ANOVA's shares, each with a p-value.

    The last two columns are the ANOVA of ``effects``. A factor that has one level gets
    missing values.
    """
    columns = [
        "permutation_importance",
        "node_purity",
        "p_value",
        "variance_share",
        "anova_p_value",
        "effect_share",
        "effect_p_value",
    ]
    table = pd.DataFrame(index=pd.Index(FACTORS, name="factor"), columns=columns, dtype=float)
    if studies.varying:
        table.loc[studies.varying] = np.column_stack(
            [
                *_fit_forest(studies, seed),
                *_run_anova(studies, is_standardised=False),
                *_run_anova(effects, is_standardised=True),
            ]
        )
    return table.reset_index()


def _fit_forest(studies: Studies, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def test_factors(names: list[str]) -> dict[str, float]:
        codes = encode_factors(studies.factors[names])
        n_trees = int(np.clip(_TREES_TIMES_ROWS // len(codes), *_TREES_TO_TEST))
        fits = [
            compute_forest_importances(codes, y, n_trees=n_trees, seed=seed)
            for y in (*studies.repeats, *studies.null)
        ]
        relative = np.array([rise / (error + _TINY) for rise, _, error in fits])
        return dict(
            zip(
                names,
                calibrate_statistics(*np.split(relative, [len(studies.repeats)])),
                strict=True,
            )
        )

    names = studies.varying
    p_values = test_factors(names)
    if "panel" in names and "drug" in names:
        # Permuting the panel also cuts drugs off from their own branches, so in one forest any
        # difference between drugs would count for the panel too.
        p_values["panel"] = test_factors([name for name in names if name != "drug"])["panel"]
    rise, purity, _ = compute_forest_importances(
        encode_factors(studies.factors[names]),
        studies.reported,
        n_trees=_TREES_TO_REPORT,
        seed=seed,
    )
    return rise, purity, np.array(list(p_values.values()))


def _run_anova(studies: Studies, *, is_standardised: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return each factor's type II share of the variance, and its calibrated p-value.

    With ``is_standardised``, the sums of squares are not divided by the residual one.
    """
    from statsmodels.regression.linear_model import OLS  # slow to import

    outcomes = np.vstack([studies.reported, studies.repeats, studies.null]).T

    def compute_sse(names: list[str]) -> np.ndarray:
        levels = [pd.get_dummies(studies.factors[name], dtype=float) for name in names]
        design = np.column_stack([np.ones(len(outcomes)), *levels])
        with warnings.catch_warnings():
            # Factors overlap, which leaves the coefficients open but not the fitted values.
            warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
            fitted = design @ OLS(outcomes, design).fit().params
        return np.square(outcomes - fitted).sum(axis=0)

    shares_drugs = studies.factors.groupby("drug")["panel"].nunique().max() > 1
    explained = []
    for name in studies.varying:
        # Where no drug is on two panels, the drugs would absorb any difference between them.
        left_out = {name} if name != "panel" or shares_drugs else {name, "drug"}
        others = [other for other in studies.varying if other not in left_out]
        explained.append(np.maximum(compute_sse(others) - compute_sse([*others, name]), 0))
    unit = 1 if is_standardised else compute_sse(studies.varying) + _TINY
    ratios = np.round(np.divide(explained, unit), 9).T
    repeats, null = np.split(ratios[1:], [len(studies.repeats)])
    return np.array(explained)[:, 0] / (compute_sse([])[0] + _TINY), calibrate_statistics(
        repeats, null
    )
