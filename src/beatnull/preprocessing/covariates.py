"""Encode covariates as the columns of a linear model."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
import pandas as pd
import scipy
from pydantic import BaseModel
from scipy.special import chdtrc

from beatnull.estimators.ridge import compute_orthonormal_basis, residualize_columns
from beatnull.naming.labels import normalize_label
from beatnull.naming.roles import is_batch_name

TISSUE = "tissue"
_SAMPLES_PER_KNOT = 50
_MAX_KNOTS_FOR_TESTS = 7
_MAX_KNOTS_FOR_MODELS = 4
_CURVATURE_ALPHA = 0.05
_ROMAN_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4"}


def encode_group_codes(values: np.ndarray | pd.Series) -> np.ndarray:
    """Return codes from 0 without gaps. Each missing value gets a code of its own."""
    codes = values if isinstance(values, np.ndarray) else pd.factorize(values)[0]
    return np.unique_inverse(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[1]


class CovariateEncoder(BaseModel, frozen=True):
    """Encodes one covariate: a category by its ``levels``, or a number by a natural cubic spline.

    All columns are centred, so a level that training did not have counts as average. Numbers, and
    levels with ``ranks`` such as T1 to T4, start with a column for the linear trend.

    Attributes
    ----------
    knot_values : list of list of float
        The nonlinear basis functions at each of the ``knots``.
    """

    name: str
    levels: list[str] = []
    ranks: dict[str, float] = {}
    knots: list[float] = []
    knot_values: list[list[float]] = []
    means: list[float] = []
    scales: list[float] = []

    @classmethod
    def fit(cls, name: str, values: pd.Series, max_knots: int = _MAX_KNOTS_FOR_MODELS) -> Self:
        """Learn the encoding of a numeric or a categorical column."""
        if pd.api.types.is_float_dtype(values):
            n_knots = min(values.count() // _SAMPLES_PER_KNOT + 3, max_knots)
            knots = np.unique(values.quantile(np.linspace(0.05, 0.95, n_knots)))
            cardinal = np.eye(len(knots))[:, 1:-1]  # the trend spans the two outer functions
            encoder = cls(name=name, knots=knots.tolist(), knot_values=cardinal.tolist())
        else:
            levels = sorted(set(_normalize_levels(values)))
            ranks = {} if is_batch_name(name) or name == TISSUE else _parse_ranks(levels)
            encoder = cls(name=name, levels=levels, ranks=ranks)
        columns = pd.DataFrame(encoder._expand_values(values))
        scales = columns.std().replace(0, 1) if encoder.knots else np.ones(columns.shape[1])
        return encoder.model_copy(
            update={"means": columns.mean().tolist(), "scales": scales.tolist()}
        )

    def transform(self, values: pd.Series) -> np.ndarray:
        """Return the centred columns, of shape (n_samples, n_columns)."""
        columns = np.nan_to_num((self._expand_values(values) - self.means) / self.scales)
        return columns if self.knots else columns * self.is_known(values)[:, np.newaxis]

    def is_known(self, values: pd.Series) -> np.ndarray:
        """Return whether each value is a number, or a level that training had."""
        is_known = values.notna() if self.knots else _normalize_levels(values).isin(self.levels)
        return is_known.to_numpy()

    def _expand_values(self, values: pd.Series) -> np.ndarray:
        if not self.knots:
            levels = _normalize_levels(values)
            dummies = pd.get_dummies(levels).reindex(columns=self.levels, fill_value=False)
            trend = [levels.map(self.ranks).to_numpy(float)] if self.ranks else []
            return np.column_stack([*trend, dummies]).astype(float)
        x, nonlinear = values.to_numpy(float), np.zeros((len(values), 0))
        if len(self.knots) > 2:
            spline = scipy.interpolate.CubicSpline(self.knots, self.knot_values, bc_type="natural")
            inner = np.clip(x, self.knots[0], self.knots[-1])  # it is linear outside the knots
            nonlinear = spline(inner) + spline(inner, 1) * (x - inner)[:, np.newaxis]
        return np.column_stack([x, nonlinear, np.isnan(x)])


def encode_covariates(encoders: Sequence[CovariateEncoder], table: pd.DataFrame) -> np.ndarray:
    """Return the columns of all ``encoders``. A covariate that ``table`` lacks is average."""
    parts = [
        encoder.transform(table[encoder.name])
        if encoder.name in table
        else np.zeros((len(table), len(encoder.means)))
        for encoder in encoders
    ]
    return np.column_stack([np.zeros((len(table), 0)), *parts])


@dataclass(frozen=True)
class Covariates:
    """The encoded covariates of an outcome, with a row per sample.

    Attributes
    ----------
    design : ndarray
        The columns of ``encoders``, for models.
    flexible_design : ndarray
        The same with more knots, for tests, in which a gene could stand in for missing curvature.
    stratum_codes : ndarray
        Equal for samples that agree in every categorical covariate. A missing level equals none.
    is_complete : ndarray or None
        Whether each sample has a value of every covariate. None means that all have.
    """

    encoders: tuple[CovariateEncoder, ...]
    design: np.ndarray
    flexible_design: np.ndarray
    stratum_codes: np.ndarray
    is_complete: np.ndarray | None = None

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Self:
        """Encode every column of ``table``."""
        encoders, flexible = (
            tuple(CovariateEncoder.fit(name, values, max_knots) for name, values in table.items())
            for max_knots in (_MAX_KNOTS_FOR_MODELS, _MAX_KNOTS_FOR_TESTS)
        )
        codes = np.zeros(len(table), int)
        for name in (encoder.name for encoder in encoders if encoder.levels):
            levels = _normalize_levels(table[name]).where(table[name].notna())
            codes = encode_group_codes(codes * len(table) + encode_group_codes(levels))
        designs = encode_covariates(encoders, table), encode_covariates(flexible, table)
        return cls(encoders, *designs, codes, table.notna().all(axis="columns").to_numpy())

    def __getitem__(self, indices: np.ndarray) -> Self:
        return replace(
            self,
            design=self.design[indices],
            flexible_design=self.flexible_design[indices],
            stratum_codes=encode_group_codes(self.stratum_codes[indices]),
            is_complete=None if self.is_complete is None else self.is_complete[indices],
        )

    @property
    def names(self) -> list[str]:
        """The names of the covariates."""
        return [encoder.name for encoder in self.encoders]

    @property
    def spans(self) -> list[tuple[CovariateEncoder, slice]]:
        """Each encoder with its columns in ``design``."""
        bounds = pairwise(accumulate((len(encoder.means) for encoder in self.encoders), initial=0))
        return [
            (encoder, slice(*pair)) for encoder, pair in zip(self.encoders, bounds, strict=True)
        ]

    def select_design(self, targets: np.ndarray) -> np.ndarray:
        """Return ``design`` with zeros for the nonlinear terms that ``targets`` do not support.

        Unnecessary terms would worsen the baseline, and so inflate the gain.
        """
        nonlinear = [
            slice(span.start + 1, span.stop)
            for encoder, span in self.spans
            if encoder.knots or encoder.ranks
        ]
        linear = self.design.copy()
        for span in nonlinear:
            linear[:, span] = 0
        selected = linear.copy()
        for span in nonlinear:
            if compute_pillai_p_value(targets, self.design[:, span], linear) <= _CURVATURE_ALPHA:
                selected[:, span] = self.design[:, span]
        return selected


def compute_pillai_p_value(
    targets: np.ndarray, columns: np.ndarray, design: np.ndarray, n_independent: int | None = None
) -> float:
    """Test whether ``columns`` explain ``targets`` after adjustment for ``design``."""
    basis = compute_orthonormal_basis(design)
    left, right = (
        compute_orthonormal_basis(residualize_columns(basis, matrix).round(9))
        for matrix in (targets, columns)
    )
    trace = np.square(left.T @ right).sum() - 1  # both bases have the intercept
    degrees_of_freedom = (left.shape[1] - 1) * (right.shape[1] - 1)
    statistic = ((n_independent or len(targets)) - basis.shape[1]) * trace
    return float(chdtrc(degrees_of_freedom, statistic)) if degrees_of_freedom else 1.0


def _parse_ranks(levels: list[str]) -> dict[str, float]:
    """Return the numbers of three or more levels that differ only in a number, as grades do."""
    named = list(filter(None, levels))
    pattern = r"(\D*?)(\d+|i{1,3}|iv)[a-d]?"
    matches = {level: match for level in named if (match := re.fullmatch(pattern, level))}
    if len(matches) < max(len(named), 3) or len({match[1] for match in matches.values()}) > 1:
        return {}
    return {
        level: float(_ROMAN_NUMERALS.get(match[2], match[2])) for level, match in matches.items()
    }


def _normalize_levels(values: pd.Series) -> pd.Series:
    """Return one spelling per level, and the empty string for a missing value."""
    labels = values.astype("str").fillna("")
    return labels.map({label: normalize_label(label) for label in labels.unique()})
