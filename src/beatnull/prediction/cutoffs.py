"""The cut-off that turns a model's risk into a call, and the tables that judge it."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from beatnull.data.dataset import CONTROL_PANEL, KEYS, Datasets
from beatnull.data.outcomes import Outcome, SurvivalOutcome
from beatnull.data.task import concatenate_tables
from beatnull.evaluation.accuracy import (
    DECISION_THRESHOLDS,
    MEASURES,
    Cases,
    compute_net_benefits,
    measure_accuracy,
)
from beatnull.inference.effects import estimate_hazard_ratio
from beatnull.prediction.conformal import Calibration
from beatnull.preprocessing.covariates import encode_group_codes

RISK_COLUMNS = {"predicted": "risk", "baseline": "risk_baseline", "combined": "risk_combined"}
"""The column of each predictor's risk in a table of predictions."""
_MODEL_NAMES = {"risk": "genes", "risk_baseline": "covariates", "risk_combined": "both"}
_INTERVALS = [name + end for name in (*MEASURES, "hazard_ratio") for end in ("", "_low", "_high")]
_COLUMNS = ["threshold", *_INTERVALS, "class", "time"]


class Cutoff(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A sample is called positive if its risk is at least ``value``.

    The risk is the probability of the second of two classes, or that of the event by ``time``.
    ``case_risks`` and ``control_risks`` are the training samples' out-of-fold risks.
    """

    value: float = 0.5
    time: float | None = None
    case_risks: list[float]
    control_risks: list[float]

    @classmethod
    def fit(
        cls,
        rule: str,
        outcome: Outcome,
        calibration: Calibration,
        linear: np.ndarray,
        time: float | None,
    ) -> Self | None:
        """Choose by ``rule`` from the out-of-fold ``linear``. Other outcomes have no cut-off."""
        if (risks := calibration.predict_risks(linear, time)) is None:
            return None
        cases = Cases(outcome.values == 1)
        if isinstance(outcome, SurvivalOutcome):
            cases = Cases(outcome.event, outcome.time, time or 0)
        case_risks, control_risks = (
            np.sort(risks[mask]).round(6).tolist() for mask in (cases.is_case, cases.is_control)
        )
        return cls(time=time, case_risks=case_risks, control_risks=control_risks).apply_rule(rule)

    def apply_rule(self, rule: str) -> Self:
        """Return the cut-off of ``youden``, ``sensitivity=S``, ``specificity=S`` or a number."""
        name, _, share = rule.partition("=")
        if name == "sensitivity" and self.case_risks:
            value: float = np.quantile(self.case_risks, 1 - float(share), method="weibull")
        elif name == "specificity" and self.control_risks:
            value = np.quantile(self.control_risks, float(share), method="weibull")
        elif share or name == "youden":
            # For calibrated risks, Youden's index peaks at their mean. That is far less noisy
            # than the peak of the empirical curve.
            value = np.mean([*self.case_risks, *self.control_risks] or [0.5])
        else:
            value = float(rule)
        return self.model_copy(update={"value": round(float(value), 6)})


def evaluate_cutoffs(
    predictions: pd.DataFrame,
    datasets: Datasets,
    values: dict[tuple[str, str], float],
    prevalence: float | None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the tables of ``thresholds.csv`` and of ``decision_curves.csv``.

    Each sample is called by its own ``threshold``, which was chosen without it. ``values`` are the
    cut-offs of the saved models; other outcomes show the median of the folds'.
    """
    rows, curves = [], []
    for (panel, drug), table in _iter_outcomes(predictions):
        key, first = {"panel": panel, "drug": drug}, table.iloc[0]
        ids = table["sample"]
        groups = encode_group_codes(datasets[panel].structure["group"].reindex(ids.unique()))[
            pd.factorize(ids)[0]
        ]
        is_called, cases = (table["risk"] >= table["threshold"]).to_numpy(), _get_cases(table)
        row = key | {
            "threshold": values.get((panel, drug), table["threshold"].median()),
            "class": first["class"],
            "time": cases.horizon,
        }
        row |= measure_accuracy(cases, is_called, groups.max() + 1, prevalence)
        rows.append(row | _compare_risk_groups(cases, is_called, groups))
        risks = {
            name: table[column].to_numpy(float)
            for column, name in _MODEL_NAMES.items()
            if column in table and table[column].notna().all()
        }
        for name, column in (
            risks | {"all": np.ones(len(ids)), "none": np.zeros(len(ids))}
        ).items():
            benefits = compute_net_benefits(cases, column, prevalence).round(6)
            curves.append(
                key | {"model": name, "threshold": DECISION_THRESHOLDS, "net_benefit": benefits}
            )
    return (
        pd.DataFrame(rows, columns=[*KEYS, *_COLUMNS]),
        concatenate_tables(curves, ["model", "threshold", "net_benefit"]),
    )


def _iter_outcomes(predictions: pd.DataFrame) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Yield the rows of each outcome that has risks: of two classes, those of the second."""
    if "risk" in predictions:
        rows = predictions[predictions["risk"].notna() & (predictions["panel"] != CONTROL_PANEL)]
        yield from rows.drop_duplicates([*KEYS, "repeat", "sample"], keep="last").groupby(KEYS)


def _get_cases(table: pd.DataFrame) -> Cases:
    if pd.isna(horizon := table["risk_time"].iloc[0]):
        return Cases(table["observed"].to_numpy() > 0)
    return Cases(table["event"].to_numpy() > 0, table["time"].to_numpy(float), horizon)


def _compare_risk_groups(
    cases: Cases, is_called: np.ndarray, groups: np.ndarray
) -> dict[str, float]:
    """Return the hazard ratio of the called samples, if there are times and both groups."""
    if cases.times is None or is_called.all() or not is_called.any():
        return {}
    ratios = estimate_hazard_ratio(cases.times, cases.events, is_called, groups)
    return dict(zip(_INTERVALS[-3:], ratios, strict=True))
