"""What turns a linear predictor into intervals or sets of classes, and checks their calibration."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any, Literal, Self, override

import numpy as np
from pydantic import BaseModel
from scipy.special import ndtri, softmax

from beatnull.data.outcomes import Outcome
from beatnull.errors import InputError
from beatnull.estimators.likelihood import fit_multinomial
from beatnull.evaluation.metrics import METRICS

DEFAULT_LEVEL = 0.9


class Calibration(BaseModel, ABC, frozen=True, extra="forbid", allow_inf_nan=False):
    """The part of a predictor that depends on the outcome type.

    ``linear`` is always the linear predictor, of shape (n_samples, n_targets).
    """

    @classmethod
    @abstractmethod
    def fit(cls, outcome: Any, linear: np.ndarray, predicted: np.ndarray) -> Self:
        """Learn from the inner out-of-fold ``linear`` and the outer out-of-fold ``predicted``."""

    @abstractmethod
    def tabulate_predictions(
        self, linear: np.ndarray, *, level: float, times: list[float], extra_sd: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the columns of ``predict``. ``extra_sd`` is the error from missing features."""

    @abstractmethod
    def measure_calibration(self, outcome: Any, linear: np.ndarray) -> dict[str, float]:
        """Return the calibration slope and the other measures of ``validation.csv``."""

    @property
    def tolerance(self) -> float:
        """The half-width of the usual interval, or its equivalent in log odds or log hazard."""
        return 2.0

    def rescale_outcome(self, outcome: Outcome, mean: float, performance: float) -> Outcome:
        """Return ``outcome`` with the mean and variance of training, if it has a scale."""
        return outcome

    def describe_unit_mismatch(self, outcome: Any) -> str:
        """Return why a cohort's ``outcome`` seems to be in another unit than training, or ""."""
        return ""

    @staticmethod
    def choose_time(outcome: Any) -> float | None:
        """Return the time by which a risk is stated, if the outcome has times."""
        return None

    def predict_risks(self, linear: np.ndarray, time: float | None) -> np.ndarray | None:
        """Return each sample's probability of being a case, if the outcome has cases."""
        return None

    def predict_curves(self, linear: np.ndarray, outcome: Any) -> np.ndarray:
        """Return the survival probabilities that `summarize_curves` takes, if there are any."""
        return linear[:, :0]

    @staticmethod
    def summarize_curves(
        curves: np.ndarray, outcome: Any
    ) -> tuple[dict[str, float], dict[str, Any]]:
        """Return the metrics of ``curves``, and their columns in a table of predictions."""
        return {}, {}


class _ConformalCalibration(Calibration, frozen=True):
    """``errors`` are the training samples' out-of-fold nonconformity scores, in rising order."""

    errors: list[float]

    def get_radius(self, level: float) -> float:
        """Return the nonconformity score that new samples stay within at ``level``."""
        rank, count = int(np.ceil((len(self.errors) + 1) * level - 1e-9)), len(self.errors)
        if level < 0.5 or rank > count:
            raise InputError(
                f"level: a model of {count} samples gives intervals from 0.5 to "
                f"{count / (count + 1):.3f}, not {level}."
            )
        return max(self.errors[rank - 1], 1e-12)

    @property
    def default_radius(self) -> float:
        """The radius at `DEFAULT_LEVEL`, or at the highest level that the samples support."""
        return self.get_radius(min(DEFAULT_LEVEL, len(self.errors) / (len(self.errors) + 1)))


class ContinuousCalibration(_ConformalCalibration, frozen=True):
    """Conformal intervals from absolute errors."""

    outcome_type: Literal["continuous"] = "continuous"

    @classmethod
    @override
    def fit(cls, outcome: Outcome, linear: np.ndarray, predicted: np.ndarray) -> Self:
        return cls(errors=sorted(np.abs(predicted[:, 0] - outcome.values)))

    @property
    def tolerance(self) -> float:
        return self.default_radius

    @override
    def tabulate_predictions(
        self, linear: np.ndarray, *, level: float, times: list[float], extra_sd: np.ndarray
    ) -> dict[str, np.ndarray]:
        values, radius = linear[:, 0], self.get_radius(level)
        margins = np.hypot(radius, ndtri((1 + level) / 2) * extra_sd)
        notes = [
            f"It lacks some genes, so its interval is {factor - 1:.0%} wider."
            if factor > 1.01
            else ""
            for factor in margins / radius
        ]
        return {
            "prediction": values,
            "low": values - margins,
            "high": values + margins,
            "note": np.array(notes),
        }

    @override
    def measure_calibration(self, outcome: Outcome, linear: np.ndarray) -> dict[str, float]:
        y, values = outcome.values, linear[:, 0]
        measures = {"coverage": float(np.mean(np.abs(values - y) <= self.default_radius))}
        if np.ptp(values):
            measures["correlation"] = correlation = np.corrcoef(values, y)[0, 1]
            measures["calibration_slope"] = correlation * y.std() / values.std()
        return measures

    @override
    def rescale_outcome(self, outcome: Outcome, mean: float, performance: float) -> Outcome:
        y, sd = outcome.values, np.sqrt(np.mean(np.square(self.errors)) / (1 - performance))
        return replace(outcome, values=mean + (y - y.mean()) / y.std() * sd)


class CategoricalCalibration(_ConformalCalibration, frozen=True):
    """Conformal sets of ``classes``, from 1 minus the probability of a sample's own class.

    Without ``has_probabilities``, the scores only rank the classes, and are not reported.
    """

    outcome_type: Literal["categorical"] = "categorical"
    classes: list[str]
    has_probabilities: bool = True

    @classmethod
    @override
    def fit(cls, outcome: Outcome, linear: np.ndarray, predicted: np.ndarray) -> Self:
        return cls(errors=sorted(1 - predicted[outcome.targets > 0]), classes=outcome.classes)

    @override
    def tabulate_predictions(
        self, linear: np.ndarray, *, level: float, times: list[float], extra_sd: np.ndarray
    ) -> dict[str, np.ndarray]:
        classes, sets = (
            np.array(self.classes, object),
            self._find_sets(linear, self.get_radius(level)),
        )
        probabilities = zip(self.classes, softmax(linear, axis=1).T, strict=True)
        return {
            "prediction": classes[linear.argmax(axis=1)],
            "plausible": np.array(["; ".join(classes[members]) for members in sets], object),
        } | {
            f"probability_{name}": column
            for name, column in probabilities
            if self.has_probabilities
        }

    @override
    def measure_calibration(self, outcome: Outcome, linear: np.ndarray) -> dict[str, float]:
        targets, scale = outcome.targets, (linear - linear.mean(axis=0)).std()
        measures = {
            "coverage": float(self._find_sets(linear, self.default_radius)[targets > 0].mean())
        }
        # Where the classes do not overlap, every steeper slope fits better.
        if scale and not np.isclose(METRICS["auc"].score(outcome, softmax(linear, axis=1)), 1):
            _, slope = fit_multinomial(np.ones((len(linear), 1)), linear / scale, targets)
            measures["calibration_slope"] = slope / scale
        return measures

    @override
    def predict_risks(self, linear: np.ndarray, time: float | None) -> np.ndarray | None:
        return softmax(linear, axis=1)[:, 1] if len(self.classes) == 2 else None

    @staticmethod
    def _find_sets(linear: np.ndarray, radius: float) -> np.ndarray:
        scores = 1 - softmax(linear, axis=1)
        return scores <= np.maximum(radius, scores.min(axis=1, keepdims=True))
