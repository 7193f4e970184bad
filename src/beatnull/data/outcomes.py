"""The outcome types: continuous, categorical and survival.

Every difference between the types is a method here, so other modules do not branch on the type.
"""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import ClassVar, NamedTuple, Self, override

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from beatnull.estimators.likelihood import L2_PENALTY, fit_cox, fit_multinomial
from beatnull.estimators.ridge import compute_orthonormal_basis, residualize_columns
from beatnull.estimators.risk_sets import RiskSets

MIN_SAMPLES = 10
MIN_CLASS_SIZE = 4
MIN_EVENTS = 10
MAX_CLASSES = 50
DERIVED_CLASSES = {"binary": ["low", "high"], "three_class": ["low", "middle", "high"]}
"""The labelings into which Bayer 2013 cuts a continuous outcome, with their classes."""


class Labeling(NamedTuple):
    """One view of an outcome. ``outcome`` is None if it is unusable, and ``note`` gives the cause.

    ``lower`` and ``upper`` are the thresholds at which a continuous outcome was cut.
    """

    outcome: Outcome | None
    lower: float = np.nan
    upper: float = np.nan
    note: str = ""


class LinearFit(NamedTuple):
    """The linear predictor ``intercepts + design @ coefficients + slope * scores``."""

    intercepts: np.ndarray
    coefficients: np.ndarray
    slope: float


@dataclass(frozen=True, eq=False)
class Outcome(ABC):
    """The values of one outcome, with a row per sample. NaN marks a missing value.

    Attributes
    ----------
    name : str
        The value of the column ``drug`` in the result tables.
    display_name : str
        What the report calls an outcome that the files identify by a number.
    unit : str
        The unit of ``values``: ``pic50``, ``sensitivity``, ``class`` or ``survival``.
    source_unit : str
        The unit that the user declared, from which ``values`` were converted.
    source_columns : list of str
        The time and event columns of a survival outcome, as ``--time`` and ``--event`` name them.
    classes : list of str
        The class names of a categorical outcome, in the order of their codes.
    problem : str
        Why the outcome cannot be analysed, if that is known from the files.
    """

    type_name: ClassVar[str]
    metric: ClassVar[str]

    values: np.ndarray
    _: KW_ONLY
    name: str = ""
    display_name: str = ""
    unit: str = ""
    source_unit: str = ""
    source_columns: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    problem: str = ""

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, indices: np.ndarray) -> Self:
        return replace(self, values=self.values[indices])

    @property
    def is_observed(self) -> np.ndarray:
        """Whether each sample has a value."""
        return ~np.isnan(self.values.reshape(len(self), -1)).any(axis=1)

    @property
    def sort_key(self) -> np.ndarray:
        """One number per sample, equal for equal outcomes, by which folds are stratified."""
        return self.values

    @property
    def strata(self) -> np.ndarray:
        """Codes that every fold should hold in proportion."""
        return np.zeros(len(self))

    @property
    def label_columns(self) -> list[str]:
        """The columns that hold ``values`` in the table of labels."""
        return [self.labeling]

    @property
    @abstractmethod
    def labeling(self) -> str:
        """The value of the column ``labeling`` in the result tables."""

    @property
    @abstractmethod
    def targets(self) -> np.ndarray:
        """The columns that a least-squares model fits, of shape (n_samples, n_targets)."""

    @abstractmethod
    def derive_labelings(self) -> dict[str, Labeling]:
        """Return the labelings by name. The first is the outcome itself."""

    @abstractmethod
    def fit_linear(self, design: np.ndarray, scores: np.ndarray) -> LinearFit:
        """Fit unpenalised covariates together with out-of-fold ``scores`` for the targets."""

    @abstractmethod
    def compute_residuals(self, design: np.ndarray) -> np.ndarray:
        """Return the residuals of the targets under this type's regression model of ``design``."""

    @abstractmethod
    def convert_r2(self, r2: np.ndarray) -> np.ndarray:
        """Return the value of `metric` that corresponds to an R² of the targets."""

    @staticmethod
    def apply_inverse_link(linear: np.ndarray) -> np.ndarray:
        """Return predictions from a linear predictor of shape (n_samples, n_targets)."""
        return linear

    def encode_predictions(self, predicted: np.ndarray) -> np.ndarray:
        """Return an estimator's predictions in the shape of the targets."""
        return predicted[:, np.newaxis]

    def transform_residuals(
        self, residuals: np.ndarray, stratum_means: np.ndarray, basis: np.ndarray
    ) -> np.ndarray:
        """Return the uncorrelated columns that a permutation test permutes."""
        _, singular_values, directions = np.linalg.svd(residuals, full_matrices=False)
        rank = max(1, np.sum(singular_values > 1e-6 * singular_values[0]))
        return (residuals + stratum_means) @ directions[:rank].T

    def list_trends(self) -> list[np.ndarray]:
        """Return the summaries of the outcome that group size must not correlate with."""
        return [self.sort_key, np.abs(self.sort_key - np.median(self.sort_key))]

    def average_replicates(self, groups: np.ndarray) -> Self | None:
        """Return the group means if the values are noisy replicates that cannot be permuted."""
        return None

    def find_group_problem(self, groups: np.ndarray) -> str:
        """Return why the outcome cannot be separated from ``groups``, or an empty string."""
        return ""

    def drop_unused_classes(self) -> Self:
        """Return the outcome without the classes that no sample has."""
        return self

    def to_columns(self) -> dict[str, np.ndarray]:
        """Return the columns of a table of predictions, with a row per sample and target."""
        return {"class": np.full(len(self), ""), "observed": self.values}


class ContinuousOutcome(Outcome):
    """A measurement, such as a drug's potency. Higher means more sensitive."""

    type_name = "continuous"
    metric = "r2"
    labeling = "regression"

    @property
    def targets(self) -> np.ndarray:
        return self.values[:, np.newaxis]

    @override
    def derive_labelings(self) -> dict[str, Labeling]:
        """Add the cuts at the median, and at the 0.33 and 0.66 quantiles (Bayer 2013).

        The minimum and maximum are excluded from the quantiles, since they are often the limits
        of the dose range.

        Examples
        --------
        >>> ContinuousOutcome(np.arange(14.0)).derive_labelings()["binary"].upper
        6.5
        """
        values, names = self.values, [self.labeling, *DERIVED_CLASSES]
        if len(values) < MIN_SAMPLES:
            note = f"only {len(values)} samples have a value; {MIN_SAMPLES} are needed"
            return dict.fromkeys(names, Labeling(None, note=note))
        mode_count = np.unique_counts(values).counts.max()
        if len(values) - mode_count < MIN_CLASS_SIZE:
            note = f"{mode_count} of the {len(values)} values are the same"
            return dict.fromkeys(names, Labeling(None, note=note))
        interior = values[(values > values.min()) & (values < values.max())]
        if interior.size == 0:
            skipped = Labeling(None, note="every value is the minimum or the maximum")
            return dict.fromkeys(names, skipped) | {self.labeling: Labeling(self)}
        lower, median, upper = np.quantile(interior, [0.33, 0.5, 0.66]).tolist()
        codes = 1.0 * (values > median), 1.0 * (values >= lower) + (values > upper)
        binary, three_class = (
            CategoricalOutcome(class_codes, classes=classes)
            for class_codes, classes in zip(codes, DERIVED_CLASSES.values(), strict=True)
        )
        return {
            self.labeling: Labeling(self),
            binary.labeling: binary.check_class_sizes(median, median),
            three_class.labeling: three_class.check_class_sizes(lower, upper),
        }

    @override
    def fit_linear(self, design: np.ndarray, scores: np.ndarray) -> LinearFit:
        # The scores are in the outcome's unit and already shrunken, so their slope is 1.
        centred = design - design.mean(axis=0)
        hessian = centred.T @ centred + L2_PENALTY * np.eye(design.shape[1])
        coefficients = np.linalg.solve(hessian, centred.T @ self.targets)
        return LinearFit(self.values.mean() - design.mean(axis=0) @ coefficients, coefficients, 1.0)

    @override
    def compute_residuals(self, design: np.ndarray) -> np.ndarray:
        return residualize_columns(compute_orthonormal_basis(design), self.targets)

    @override
    def convert_r2(self, r2: np.ndarray) -> np.ndarray:
        return r2

    @override
    def transform_residuals(
        self, residuals: np.ndarray, stratum_means: np.ndarray, basis: np.ndarray
    ) -> np.ndarray:
        """Average the residuals with their normal scores, which limits the weight of outliers."""
        _, _, inverse, counts = np.unique_all(residuals[:, 0].round(9))
        midranks = np.cumsum(counts) - (counts - 1) / 2
        scores = ndtri(midranks / (len(self) + 1))[inverse, np.newaxis]
        scale = residuals.std() or 1
        blend = (residuals / scale + scores / (scores.std() or 1)) / 2
        return residualize_columns(basis, blend) + stratum_means / scale

    @override
    def average_replicates(self, groups: np.ndarray) -> Self | None:
        # Groups with several values exchange them only with groups of the same size.
        sizes = np.bincount(groups)
        means = np.bincount(groups, self.values) / sizes
        within_variance = np.square(self.values - means[groups]).sum() / (len(self) - len(sizes))
        is_noise = 1e-18 < within_variance < 0.75 * self.values.var()
        has_few_partners = len(sizes) < 4 * len(set(sizes))
        averaged = replace(self, values=means.round(10)[groups])
        return averaged if is_noise and has_few_partners else None


class CategoricalOutcome(Outcome):
    """Classes, such as diagnoses. ``values`` are indices into ``classes``."""

    type_name = "categorical"
    metric = "auc"

    @property
    def labeling(self) -> str:
        return {2: "binary", 3: "three_class"}.get(len(self.classes), "many_classes")

    @property
    def strata(self) -> np.ndarray:
        return self.values

    @property
    def targets(self) -> np.ndarray:
        return self.encode_predictions(self.values)

    @override
    def derive_labelings(self) -> dict[str, Labeling]:
        if len(self) < MIN_SAMPLES:
            note = f"only {len(self)} samples have a class; {MIN_SAMPLES} are needed"
        elif not 2 <= len(self.classes) <= MAX_CLASSES:
            note = f"it has {len(self.classes)} classes, not 2 to {MAX_CLASSES}"
        else:
            return {self.labeling: self.check_class_sizes()}
        return {self.labeling: Labeling(None, note=note)}

    def check_class_sizes(self, lower: float = np.nan, upper: float = np.nan) -> Labeling:
        """Return a labeling that is usable only if every class has `MIN_CLASS_SIZE` samples."""
        smallest = int(self.targets.sum(axis=0).min())
        if smallest < MIN_CLASS_SIZE:
            note = f"the smallest class has {smallest} samples; {MIN_CLASS_SIZE} are needed"
            return Labeling(None, lower, upper, note)
        return Labeling(self, lower, upper)

    @override
    def fit_linear(self, design: np.ndarray, scores: np.ndarray) -> LinearFit:
        # Platt scaling with Jeffreys' prior: n samples support a probability of (n + ½) / (n + 1).
        targets, scale = self.targets, scores.std()
        smoothing = 0.5 / (targets @ targets.sum(axis=0) + 1)[:, np.newaxis] if scale else 0
        smoothed = targets * (1 - smoothing) + (1 - targets) * smoothing / (len(self.classes) - 1)
        with_intercept = np.column_stack([np.ones(len(self)), design])
        fitted, slope = fit_multinomial(with_intercept, scores / (scale or 1), smoothed)
        return LinearFit(fitted[0], fitted[1:], slope / (scale or 1))

    @override
    def compute_residuals(self, design: np.ndarray) -> np.ndarray:
        intercepts, coefficients, _ = self.fit_linear(design, np.zeros_like(self.targets))
        return self.targets - self.apply_inverse_link(intercepts + design @ coefficients)

    @override
    def convert_r2(self, r2: np.ndarray) -> np.ndarray:
        # Binormal model: the class means are `separation` standard deviations apart.
        separation = np.sqrt(r2 / (1 - r2) / self.targets.var(axis=0).mean())
        return ndtr(separation / np.sqrt(2))

    @staticmethod
    @override
    def apply_inverse_link(linear: np.ndarray) -> np.ndarray:
        return softmax(linear, axis=1)

    @override
    def encode_predictions(self, predicted: np.ndarray) -> np.ndarray:
        is_probability = predicted.ndim == 2
        return predicted if is_probability else np.eye(len(self.classes))[predicted.astype(int)]

    @override
    def list_trends(self) -> list[np.ndarray]:
        return list(self.targets.T)

    @override
    def find_group_problem(self, groups: np.ndarray) -> str:
        by_class = (groups[self.values == code] for code in range(len(self.classes)))
        if any(len(codes) >= MIN_CLASS_SIZE and np.ptp(codes) == 0 for codes in by_class):
            return "all samples of one class are in one group, so the class cannot be told from it"
        return ""

    @override
    def drop_unused_classes(self) -> Self:
        used = np.unique(self.values[self.is_observed])
        codes = np.where(self.is_observed, np.searchsorted(used, self.values), np.nan)
        return replace(self, values=codes, classes=[self.classes[int(code)] for code in used])

    @override
    def to_columns(self) -> dict[str, np.ndarray]:
        classes = np.tile(np.array(self.classes, object), len(self))
        return {"class": classes, "observed": self.targets.ravel()}


class SurvivalOutcome(Outcome):
    """Right-censored times. ``values`` has two columns: the time, and 1 if it ended in the event.

    Predictions are log relative hazards, so higher means sooner.
    """

    type_name = "survival"
    metric = "c_index"
    labeling = "survival"

    @property
    def time(self) -> np.ndarray:
        """The time of the event, or of the end of follow-up."""
        return self.values[:, 0]

    @property
    def event(self) -> np.ndarray:
        """Whether the event was observed."""
        return self.values[:, 1] > 0

    @property
    def risk_sets(self) -> RiskSets:
        """The samples at risk at each time."""
        return RiskSets(self.time, self.event)

    @property
    def sort_key(self) -> np.ndarray:
        """Dense ranks: censored samples by decreasing time, then events by increasing time."""
        ranks = np.unique_inverse(self.time).inverse_indices + 1.0
        return np.where(self.event, ranks, -ranks)

    @property
    def strata(self) -> np.ndarray:
        return self.values[:, 1]

    @property
    def label_columns(self) -> list[str]:
        return ["time", "event"]

    @property
    def targets(self) -> np.ndarray:
        return self.risk_sets.compute_martingale_residuals()[:, np.newaxis]

    @override
    def derive_labelings(self) -> dict[str, Labeling]:
        note = ""
        if self.event.sum() < MIN_EVENTS:
            note = f"it has only {self.event.sum()} events; {MIN_EVENTS} are needed"
        elif (
            self.time.max() == self.time[self.event].min()
            and self.event[self.time == self.time.max()].all()
        ):
            note = "no event is known to come before another time"
        return {self.labeling: Labeling(None if note else self, note=note)}

    @override
    def fit_linear(self, design: np.ndarray, scores: np.ndarray) -> LinearFit:
        scale = scores.std() or 1
        *coefficients, slope = fit_cox(np.column_stack([design, scores / scale]), self.risk_sets)
        return LinearFit(np.zeros(1), np.reshape(coefficients, (-1, 1)), slope / scale)

    @override
    def compute_residuals(self, design: np.ndarray) -> np.ndarray:
        linear = design @ fit_cox(design, self.risk_sets)
        return self.risk_sets.compute_martingale_residuals(linear)[:, np.newaxis]

    @override
    def convert_r2(self, r2: np.ndarray) -> np.ndarray:
        # Normal log hazards with this standard deviation, and exponential event times.
        log_hazard_sd = np.sqrt(r2 / (1 - r2) / self.event.mean())
        return 0.5 + np.arctan(log_hazard_sd / (np.pi / np.sqrt(6))) / np.pi

    @override
    def to_columns(self) -> dict[str, np.ndarray]:
        # In the documented column `observed`, a censored time is negative.
        observed = np.maximum(self.time, 1e-12) * np.where(self.event, 1, -1)
        columns = {"observed": observed, "time": self.time, "event": self.values[:, 1]}
        return {"class": np.full(len(self), "")} | columns


OUTCOME_TYPES: dict[str, type[Outcome]] = {
    "pic50": ContinuousOutcome,
    "sensitivity": ContinuousOutcome,
    "class": CategoricalOutcome,
    "survival": SurvivalOutcome,
}
"""The outcome type of each unit that `Outcome.unit` can have."""
