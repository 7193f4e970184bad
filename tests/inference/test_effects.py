"""Each feature's adjusted effect, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm

from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, SurvivalOutcome
from beatnull.estimators.ridge import compute_orthonormal_basis
from beatnull.inference.effects import estimate_effects


@pytest.mark.parametrize("kind", ["linear", "grouped", "logistic", "cox"])
def test_estimate_effects_matches_statsmodels(kind):
    rng = np.random.default_rng(0)
    covariates = rng.normal(size=(120, 2))
    features = rng.normal(size=(120, 3)) + covariates[:, :1]
    y = features[:, 0] - covariates[:, 1] + 2 * rng.normal(size=120)
    times, events = np.exp(-y / 2).round(1) + 0.1, rng.random(120) < 0.7
    groups = np.arange(120) // 3 if kind == "grouped" else None
    outcome = {
        "logistic": CategoricalOutcome(1.0 * (y < 0), classes=["case", "control"]),
        "cox": SurvivalOutcome(np.column_stack([times, events])),
    }.get(kind, ContinuousOutcome(y))
    effects = estimate_effects(outcome, 0, features, compute_orthonormal_basis(covariates), groups)
    for feature, actual in zip(features.T, effects.T, strict=True):
        design = np.column_stack([feature, covariates, np.ones(120)])
        match kind:
            case "linear":
                fit = sm.OLS(y, design).fit()
            case "grouped":
                fit = sm.OLS(y, design).fit(
                    cov_type="cluster", cov_kwds={"groups": groups}, use_t=True
                )
            case "logistic":
                fit = sm.Logit(y >= 0, design).fit(disp=False)
            case _:
                fit = sm.PHReg(times, design[:, :-1], events).fit()
        expected = np.array([fit.params[0], *fit.conf_int()[0]])
        is_ratio = kind in ("logistic", "cox")
        assert (np.log(actual) if is_ratio else actual) == pytest.approx(expected, abs=2e-3)
