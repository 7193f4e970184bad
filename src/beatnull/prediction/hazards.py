"""From risks to the probability of being free of the event at a given time."""

from typing import Any, Literal, Self, override

import numpy as np

from beatnull.data.outcomes import SurvivalOutcome
from beatnull.estimators.concordance import compute_integrated_brier, compute_uno_c
from beatnull.prediction.conformal import Calibration

_N_STEPS = 100
_MAX_TIME_RATIO = 4  # months and weeks, the closest common units, differ by 4.3


class SurvivalCalibration(Calibration, frozen=True):
    """Breslow's baseline ``cumulative_hazard``, as a step function of ``times``.

    ``horizons`` are the times at which survival is predicted by default.
    """

    outcome_type: Literal["survival"] = "survival"
    times: list[float]
    cumulative_hazard: list[float]
    horizons: list[float]

    @classmethod
    @override
    def fit(cls, outcome: SurvivalOutcome, linear: np.ndarray, predicted: np.ndarray) -> Self:
        times = np.unique(
            np.quantile(outcome.time[outcome.event], np.linspace(0, 1, _N_STEPS), method="lower")
        )
        order, hazards = (
            outcome.risk_sets.order,
            outcome.risk_sets.compute_cumulative_hazard(linear[:, 0]),
        )
        steps = hazards[order][np.searchsorted(outcome.time[order], times)]
        return cls(
            times=times.tolist(),
            cumulative_hazard=steps.tolist(),
            horizons=_choose_horizons(outcome),
        )

    def predict_survival(self, linear: np.ndarray, times: Any) -> np.ndarray:
        """Return survival probabilities of shape (n_samples, n_times)."""
        hazards = np.append(0, self.cumulative_hazard)[np.searchsorted(self.times, times, "right")]
        return np.exp(-np.exp(linear) * hazards)

    @override
    def tabulate_predictions(
        self, linear: np.ndarray, *, level: float, times: list[float], extra_sd: np.ndarray
    ) -> dict[str, np.ndarray]:
        times = times or self.horizons
        survival = self.predict_survival(linear, times)
        survival[:, np.greater(times, self.times[-1])] = np.nan  # training had no later event
        names = (f"surviving_at_{time:g}" for time in times)
        columns = {"prediction": linear[:, 0], **dict(zip(names, survival.T, strict=True))}
        if outside := [time for time in times if not self.times[0] <= time <= self.times[-1]]:
            note = (
                f"The events of training lie from {self.times[0]:g} to {self.times[-1]:g}, and "
                f"{outside[0]:g} does not: check the unit of --times."
            )
            columns["note"] = np.full(len(linear), note if times is not self.horizons else "")
        return columns

    @override
    def describe_unit_mismatch(self, outcome: Any) -> str:
        expected, observed = np.median(self.times), np.median(outcome.time[outcome.event])
        if expected / _MAX_TIME_RATIO <= observed <= expected * _MAX_TIME_RATIO:
            return ""
        return (
            f"The times seem to be in another unit: the median event is at {observed:.4g} here, "
            f"and was at {expected:.4g} in training. The C-index is unaffected, but survival "
            "probabilities are left out. Convert the times to get them."
        )

    @override
    def measure_calibration(self, outcome: Any, linear: np.ndarray) -> dict[str, float]:
        slope = outcome.fit_linear(linear[:, :0], linear).slope if np.ptp(linear) else np.nan
        return {"uno_c": compute_uno_c(outcome.risk_sets, linear[:, 0]), "calibration_slope": slope}

    @staticmethod
    @override
    def choose_time(outcome: Any) -> float:
        return min(_choose_horizons(outcome)[-1], float(outcome.time[outcome.event].max()))

    @override
    def predict_risks(self, linear: np.ndarray, time: float | None) -> np.ndarray:
        return 1 - self.predict_survival(linear, [time])[:, 0]

    @override
    def predict_curves(self, linear: np.ndarray, outcome: Any) -> np.ndarray:
        return self.predict_survival(
            linear, [_choose_horizons(outcome)[-1], *_choose_scoring_times(outcome)]
        )

    @staticmethod
    @override
    def summarize_curves(
        curves: np.ndarray, outcome: Any
    ) -> tuple[dict[str, float], dict[str, Any]]:
        score = compute_integrated_brier(
            outcome.risk_sets, curves[:, 1:], _choose_scoring_times(outcome)
        )
        return {"integrated_brier": score}, {
            "horizon": _choose_horizons(outcome)[-1],
            "surviving": curves[:, 0],
        }


def _choose_horizons(outcome: SurvivalOutcome) -> list[float]:
    """Return round times near the quartiles of the events."""
    quartiles = np.quantile(outcome.time[outcome.event], [0.25, 0.5, 0.75])
    return sorted({float(f"{time:.1g}") for time in quartiles})


def _choose_scoring_times(outcome: SurvivalOutcome) -> np.ndarray:
    """Return the times over which the Brier score is integrated: the central 80% of the events."""
    first, last = np.quantile(outcome.time[outcome.event], [0.1, 0.9])
    return np.linspace(first, last, 20)
