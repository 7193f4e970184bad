"""Forecast the four errors of a new data set from its characteristics."""

import numpy as np
import pandas as pd

from beatnull.characteristics import list_characteristics
from beatnull.meta_learning.kernel_regression import (
    KernelFit,
    compute_squared_distances,
    fit_kernel_regression,
)
from beatnull.meta_learning.meta_table import ERRORS

SEPARATION_GROUPS = ("ours",)
# A residual is scaled by √(error * (1 - error) + floor) / size^exponent: a binomial SD that
# the floor keeps positive, and that falls more slowly than 1/√n because studies differ.
_VARIANCE_AT_NO_ERROR = 0.02
_SIZE_EXPONENT = 1 / 3
_FEATURE = "feature_"
_WEIGHTS, _HELD_OUT = ([f"{part}_{name}" for name in ERRORS] for part in ("weight", "held_out"))


def fit_forecaster(
    table: pd.DataFrame, groups: tuple[str, ...] = SEPARATION_GROUPS
) -> pd.DataFrame:
    """Return the columns of ``table`` that a `Forecaster` needs, with the fit appended.

    ``groups`` are those of the characteristics to use, besides the sizes of the classes.
    """
    names = [
        name for name in list_characteristics(groups, table) if table[name].notna().mean() > 0.5
    ]
    metadata_columns = [
        "dataset",
        "study",
        "kind",
        "settings",
        *ERRORS,
        *list_characteristics(["size"], table),
    ]
    known = (
        table[metadata_columns]
        .join(table[names].add_prefix(_FEATURE))
        .reset_index(drop=True)
        .copy()
    )
    # Small sets and copies, which get fewer repeats, have noisier errors.
    noise = np.where(known["kind"] == "whole", 10, 20) / known["n_smaller_class"].to_numpy()
    fit = fit_kernel_regression(
        _standardise_features(known, known),
        known[ERRORS].to_numpy(),
        noise,
        pd.factorize(known["study"])[0],
    )
    known["decay"], known[_WEIGHTS], known[_HELD_OUT] = fit.decay, fit.weights, fit.held_out
    return known


class Forecaster:
    """Forecasts from the table of `fit_forecaster`.

    Its intervals are conformal: quantiles of the leave-one-study-out residuals, scaled by the
    expected SD of an error rate at the given sample size.
    """

    def __init__(self, table: pd.DataFrame) -> None:
        self.table, self._known = table, _standardise_features(table, table)
        self.is_whole = (table["kind"] == "whole").to_numpy()
        self._fit = KernelFit(
            table["decay"].iloc[0], table[_WEIGHTS].to_numpy(), table[_HELD_OUT].to_numpy()
        )
        self.held_out = np.clip(self._fit.held_out, 0, 1)
        residuals = (table[ERRORS].to_numpy() - self.held_out) / _estimate_error_sd(
            table, self.held_out
        )
        self._scaled_residuals = residuals[self.is_whole]

    def forecast(
        self, query: pd.DataFrame, *, level: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return errors and their lower and upper limits, each by data set and classifier."""
        errors = np.clip(self._fit.predict(self._known, self._standardise_query(query)), 0, 1)
        widths = np.quantile(
            np.abs(self._scaled_residuals), level, method="higher"
        ) * _estimate_error_sd(query, errors)
        return errors, np.maximum(errors - widths, 0), np.minimum(errors + widths, 1)

    def compute_min_difference(
        self, query: pd.DataFrame, errors: np.ndarray, *, level: float = 0.9
    ) -> np.ndarray:
        """Return, per data set, the smallest significant difference between two forecasts."""
        first, second = np.triu_indices(len(ERRORS), 1)
        factor = np.quantile(
            np.abs(self._scaled_residuals[:, first] - self._scaled_residuals[:, second]), level
        )
        return factor * _estimate_error_sd(query, errors).mean(axis=1)

    def compute_distances(self, query: pd.DataFrame) -> np.ndarray:
        """Return the squared distance from each row of ``query`` to each training row."""
        return compute_squared_distances(self._standardise_query(query), self._known)

    def is_unfamiliar(self, query: pd.DataFrame) -> np.ndarray:
        """Flag rows whose nearest-neighbour distance exceeds the training 99.5th percentile."""
        pairwise = compute_squared_distances(self._known, self._known)
        studies = pd.factorize(self.table["study"])[0]
        pairwise[studies == studies[:, np.newaxis]] = np.inf
        return self.compute_distances(query).min(axis=1) > np.quantile(pairwise.min(axis=1), 0.995)

    def _standardise_query(self, query: pd.DataFrame) -> np.ndarray:
        return _standardise_features(
            pd.concat([query, query.add_prefix(_FEATURE)], axis="columns"), self.table
        )


def _standardise_features(rows: pd.DataFrame, known: pd.DataFrame) -> np.ndarray:
    """Return the features of ``rows`` as z-scores against ``known``, clipped at 6."""

    def transform_features(table: pd.DataFrame) -> np.ndarray:
        smaller, larger = table["n_smaller_class"], table["n_larger_class"]
        # arcsinh compresses counts and heavy tails, and barely changes proportions.
        compressed = np.arcsinh(table[known.filter(like=_FEATURE).columns].to_numpy(float))
        return np.column_stack([compressed, smaller**-0.5, np.log(larger / smaller)])

    reference = transform_features(known)
    scores = (transform_features(rows) - np.nanmean(reference, axis=0)) / (
        np.nanstd(reference, axis=0) + 1e-12
    )
    return np.clip(np.nan_to_num(scores), -6, 6)


def _estimate_error_sd(table: pd.DataFrame, errors: np.ndarray) -> np.ndarray:
    spread = np.sqrt(errors * (1 - errors) + _VARIANCE_AT_NO_ERROR)
    return spread / table[["n_smaller_class"]].to_numpy() ** _SIZE_EXPONENT
