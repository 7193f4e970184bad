"""The null hypothesis that every permutation test takes."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.outcomes import Outcome
from beatnull.data.permutations import (
    MIN_PERMUTATIONS,
    count_distinct_permutations,
    draw_permutation_indices,
)
from beatnull.data.task import SampleDesign, Task
from beatnull.estimators.ridge import compute_orthonormal_basis, residualize_columns
from beatnull.preprocessing.covariates import Covariates, encode_group_codes

_MIN_STRATUM_SIZE = 4  # on average, to permute within the strata of several covariates
_SAMPLES_PER_COLUMN = 5
_MAX_COLUMNS = 200
_MIN_DEGREES_OF_FREEDOM = 5
_MAX_NUMBERED_LEVELS = 20
_MIN_NUMBERED_LEVEL_SIZE = 10  # on average, for a number with more levels than that


class HypothesisType(StrEnum):
    """What the features are tested against. The value is the column of the p-value."""

    CHANCE = "p_value"
    TISSUE = "p_within_tissue"
    COVARIATES = "p_added"


class Permutations(NamedTuple):
    """By draw and sample: the index of the residual that it takes, or else the sign of its own."""

    indices: np.ndarray | None = None
    signs: np.ndarray | None = None

    def apply_to(self, residuals: np.ndarray) -> np.ndarray:
        """Return the residuals by draw, sample and column."""
        if self.indices is not None:
            return residuals.take(self.indices, axis=0)
        return np.asarray(self.signs)[..., np.newaxis] * residuals


@dataclass(frozen=True, eq=False)
class Adjustment:
    """What a test conditions on: the codes of ``strata``, or else the columns of a ``design``.

    Permutation within strata is exact. With a design, the residuals of its model get random signs.
    That keeps each sample's variance, which may depend on the covariates, as it does for classes.

    Features recover a covariate's missing values, so a sample with a gap must not be tested. It has
    a stratum of its own, or else is marked in ``is_incomplete``. Its residual is 0 either way.
    """

    design: np.ndarray
    strata: np.ndarray | None = None
    is_incomplete: np.ndarray | None = None

    @classmethod
    def from_strata(cls, strata: np.ndarray) -> Adjustment:
        """Condition on stratum codes from 0. All zeros condition on nothing."""
        return cls(np.eye(strata.max() + 1)[strata], strata)

    @classmethod
    def from_covariates(cls, covariates: Covariates) -> Adjustment:
        """Condition on strata if all covariates are categories, and otherwise on their design."""
        encoders, codes = covariates.encoders, covariates.stratum_codes
        is_complete = get_complete_mask(covariates)
        n_samples, levels = is_complete.sum(), np.unique(codes[is_complete])
        if all(encoder.levels for encoder in encoders) and (
            len(encoders) <= 1 or n_samples >= _MIN_STRATUM_SIZE * len(levels)
        ):
            return cls.from_strata(codes)
        trends = [
            covariates.design[:, span.start] for encoder, span in covariates.spans if encoder.knots
        ]
        numbered = (encode_numbered_levels(trend, is_complete) for trend in trends)
        design = np.column_stack([covariates.flexible_design, *numbered])
        # With enough samples, the categories may interact with each other and with the trends.
        for trend in (np.ones(len(codes)), *trends):
            if design.shape[1] + len(levels) <= min(n_samples / _SAMPLES_PER_COLUMN, _MAX_COLUMNS):
                indicators = codes[:, np.newaxis] == levels
                design = np.column_stack([design, indicators * trend[:, np.newaxis]])
        return cls(design, is_incomplete=None if is_complete.all() else ~is_complete)

    def __getitem__(self, indices: np.ndarray) -> Adjustment:
        if self.strata is not None:
            return self.from_strata(encode_group_codes(self.strata[indices]))
        is_incomplete = None if self.is_incomplete is None else self.is_incomplete[indices]
        return Adjustment(self.design[indices], is_incomplete=is_incomplete)

    @cached_property
    def basis(self) -> np.ndarray:
        """Orthonormal columns that span everything that is conditioned on."""
        if self.strata is not None:
            return self.design / np.sqrt(np.bincount(self.strata))
        if self.is_incomplete is None:
            return compute_orthonormal_basis(self.design)
        indicators = np.arange(len(self.design))[:, np.newaxis] == np.flatnonzero(
            self.is_incomplete
        )
        return compute_orthonormal_basis(np.column_stack([self.design, indicators]))

    @property
    def has_several_strata(self) -> bool:
        """Whether outcomes are permuted within more than one stratum."""
        return self.strata is not None and bool(self.strata.any())


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """``outcome`` is independent of ``tested_features``, given ``adjustment``."""

    outcome: Outcome
    tested_features: FeatureMatrix
    adjustment: Adjustment
    sample_design: SampleDesign

    def __getitem__(self, indices: np.ndarray) -> Hypothesis:
        return Hypothesis(*(part[indices] for part in vars(self).values()))

    @property
    def residuals(self) -> np.ndarray:
        """The residuals of the outcome's targets after the adjustment."""
        outcome, adjustment = self.outcome, self.adjustment
        if adjustment.strata is not None:
            return residualize_columns(adjustment.basis, outcome.targets)
        residuals, rows = np.zeros_like(outcome.targets), np.arange(len(outcome))
        if adjustment.is_incomplete is not None:
            rows = rows[~adjustment.is_incomplete]
        if len(rows):
            residuals[rows] = outcome[rows].compute_residuals(adjustment.design[rows])
        return residualize_columns(adjustment.basis, residuals)

    @property
    def tested_values(self) -> np.ndarray:
        """The transformed residuals around the means of any strata, which the test permutes."""
        residuals = self.residuals
        means = self.adjustment.has_several_strata * (self.outcome.targets - residuals)
        return self.outcome.transform_residuals(residuals, means, self.adjustment.basis)

    def has_sufficient_permutations(self) -> bool:
        """Return whether the adjustment leaves enough variation for any result to reach 0.05."""
        y, groups, basis = self.outcome.sort_key, self.sample_design.groups, self.adjustment.basis
        targets = self.outcome.targets
        varies = np.abs(residualize_columns(basis, targets)).max(axis=1) > 1e-6 * np.ptp(targets)
        n_units = varies.sum() if groups is None else len(set(groups[varies]))
        if (strata := self.adjustment.strata) is None:
            return min(n_units - 1, len(y) - basis.shape[1]) > _MIN_DEGREES_OF_FREEDOM
        # That many distinct values always suffice, and counting is slow.
        if min(n_units, len(set(y[varies]))) > 12:
            return True
        return n_units > 0 and count_distinct_permutations(y, groups, strata) >= MIN_PERMUTATIONS

    def draw_permutations(self, rng: np.random.Generator, count: int) -> Permutations:
        """Draw ``count`` rearrangements that are equally likely under this hypothesis."""
        y, strata, groups = self.outcome.sort_key, self.adjustment.strata, self.sample_design.groups
        if strata is not None:
            return Permutations(
                draw_permutation_indices(rng, count, y, strata=strata, groups=groups)
            )
        units = np.arange(len(y)) if groups is None else groups
        return Permutations(
            signs=(2.0 * rng.integers(2, size=(count, units.max() + 1)) - 1)[:, units]
        )


def get_complete_mask(covariates: Covariates) -> np.ndarray:
    """Return whether each sample has a value of every covariate."""
    is_complete = covariates.is_complete
    return np.ones(len(covariates.design), bool) if is_complete is None else is_complete


def encode_numbered_levels(values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Return an indicator per value of a number that repeats like a code, or else no column.

    Hospitals 1 to 12 have no order, and no spline follows their effects.
    """
    levels = np.unique(values[is_known])
    min_size = (
        _MIN_STRATUM_SIZE if len(levels) <= _MAX_NUMBERED_LEVELS else _MIN_NUMBERED_LEVEL_SIZE
    )
    if is_known.sum() < min_size * len(levels) or len(levels) > _MAX_COLUMNS:
        levels = levels[:0]
    return 1.0 * (values[:, np.newaxis] == levels)


def build_hypotheses(task: Task) -> dict[HypothesisType, Hypothesis]:
    """Return the hypotheses that apply to ``task``, in the order of `HypothesisType`."""
    design = task.design
    adjustments = {HypothesisType.CHANCE: Adjustment.from_strata(np.zeros(len(task), int))}
    if design.tissues is not None:
        adjustments[HypothesisType.TISSUE] = Adjustment.from_strata(design.tissues)
    if design.covariates.encoders:
        adjustments[HypothesisType.COVARIATES] = Adjustment.from_covariates(design.covariates)
    return {
        name: Hypothesis(task.outcome, task.features, adjustment, design)
        for name, adjustment in adjustments.items()
    }


def build_testable_hypotheses(task: Task) -> dict[HypothesisType, Hypothesis]:
    """Return the hypothesis of chance, and that of the covariates if it can be rejected."""
    return {
        name: hypothesis
        for name, hypothesis in build_hypotheses(task).items()
        if name == HypothesisType.CHANCE
        or (name == HypothesisType.COVARIATES and hypothesis.has_sufficient_permutations())
    }
