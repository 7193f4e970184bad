"""Carry forecast errors to other numbers of samples, with the planner of every study."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from beatnull.config import Decisions
from beatnull.data.outcomes import CategoricalOutcome
from beatnull.data.task import Task
from beatnull.execution.workers import Workers
from beatnull.meta_learning.preparation import TwoClassDataset
from beatnull.planning.pilots import PilotResult
from beatnull.planning.sample_sizes import plan_tasks

_MIN_ERROR = 0.002
_CHANCE = 0.5


def plan_growth(
    forecasts: pd.DataFrame,
    data_sets: Sequence[TwoClassDataset],
    settings: Decisions,
    workers: Workers,
    *,
    level: float,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Add a row per further size and classifier to the forecasts, and answer the targets.

    The planner follows the mean of the classifiers. Each keeps its distance from that mean, on the
    scale on which two normal classes lie apart.
    """
    by_name: Mapping[str, pd.DataFrame] = dict(list(forecasts.groupby("dataset")))
    tables, answers = [], []
    for data_set in data_sets:
        now = by_name[data_set.name]
        error, high = now["error"].mean(), now["high"].mean()
        found = PilotResult(
            _convert_to_auc(error), _convert_to_auc(error) - _convert_to_auc(high), high < _CHANCE
        )
        requested = sorted({*settings.n_samples, data_set.n_available} - {0, len(data_set.y)})
        options = settings.model_copy(update={"n_samples": requested})
        outcome = CategoricalOutcome(
            data_set.y.astype(float), name=data_set.name, classes=["0", "1"]
        )
        task = Task.from_arrays(data_set.name, data_set.X, outcome)
        sizes, plans = plan_tasks([task], [found], options, workers)
        others = sizes[sizes["n_samples"].isin(requested)]
        tables += [
            now,
            *(
                _extrapolate_errors(now, found.performance, row, level)
                for row in others.to_dict("records")
            ),
        ]
        answers.append(
            plans.drop(columns=["panel", "n_events"]).rename(columns={"drug": "dataset"})
        )
    return pd.concat(tables, ignore_index=True).round(4), pd.concat(answers, ignore_index=True)


def _extrapolate_errors(
    now: pd.DataFrame, auc: float, planned: Mapping[str, float], level: float
) -> pd.DataFrame:
    def shift_errors(later: float) -> np.ndarray:
        gained = (ndtri(np.clip(later, _MIN_ERROR, 1 - 1e-6)) - ndtri(auc)) / np.sqrt(2)
        moved = ndtr(ndtri(np.maximum(now["error"], _MIN_ERROR)) - gained)
        return np.minimum(moved, now["error"]) if gained >= 0 else moved

    errors, widening = shift_errors(planned["performance"]), ndtri((1 + level) / 2) / ndtri(0.9)
    half_width = (now["high"] - now["low"]) / 2
    below, above = (
        np.hypot(half_width, widening * (shift_errors(planned[bound]) - errors))
        for bound in ("high", "low")
    )
    limits = {"low": np.maximum(errors - below, 0), "high": np.minimum(errors + above, 1)}
    is_far = not 1 / 2 <= planned["n_samples"] / now["n_samples"].iloc[0] <= 8
    far = (
        " This size is far from the data set's own, so the forecast is an extrapolation."
        if is_far
        else ""
    )
    cleared = dict.fromkeys(now.columns.intersection(["paper_error", "measured_error"]), np.nan)
    return now.assign(
        n_samples=planned["n_samples"],
        error=errors,
        **limits,
        **cleared,
        note=(now["note"] + far).str.strip(),
    )


def _convert_to_auc(error: float) -> float:
    return float(ndtr(-np.sqrt(2) * ndtri(np.clip(error, _MIN_ERROR, 1 - _MIN_ERROR))))
