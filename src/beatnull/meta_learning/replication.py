"""The experiments of Netzer 2022: its regressors on its characteristics."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import scipy

from beatnull.characteristics import get_group, list_characteristics
from beatnull.estimators.folds import assign_folds
from beatnull.evaluation.cross_validation import cross_validate
from beatnull.execution.workers import Workers
from beatnull.meta_learning.measurement import CLASSIFIERS
from beatnull.meta_learning.regressors import (
    fit_predict_bayesian,
    fit_predict_forest,
    fit_predict_linear,
    iter_forest_trials,
)

REAL = "real"
KEYS = ["source", "validation", "characteristics", "regressor", "classifier"]
PAPER_GROUPS = ("size", "t_test", "filter", "network", "clusters")
_FEATURE_SETS = {"paper": PAPER_GROUPS, "t_test": ("t_test",)}
_STUDY_FOLDS = 10

type Regressor = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def evaluate_regressors(
    table: pd.DataFrame, workers: Workers, *, n_trees: int, seed: int
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Predict each classifier's error with each regressor, in every simulation or in real data.

    A quarter of the data sets is held out, stratified by error, as in Netzer 2022. Real data sets
    are also predicted with whole studies left out, since one study's sets share samples.

    Returns
    -------
    predictions : DataFrame
        `KEYS`, ``dataset``, ``has_signal``, ``measured`` and ``predicted``.
    importances : DataFrame
        ``source, regressor, classifier, characteristic, importance`` from 0 to 100.
    """
    kind = "simulated" if "simulation" in table else REAL
    sources = (
        {REAL: table[table["kind"] == "whole"]}
        if kind == REAL
        else dict(list(table.groupby("simulation")))
    )
    cases = list(product(sources, CLASSIFIERS))
    work = [
        (*_extract_arrays(sources[source], classifier), n_trees, seed)
        for source, classifier in cases
    ]
    all_fits = workers.map_cached(f"Fitting regressors to {kind} data", _fit_regressors, work)
    predictions, importances = [], []
    for (source, classifier), fits in zip(cases, all_fits, strict=True):
        subset = sources[source]
        measurements = {
            "dataset": subset.get("dataset", subset.index),
            "has_signal": subset.get("has_signal", True),
            "measured": subset[f"error_{classifier}"],
        }
        for fit in fits:
            predicted, importance = fit.pop("predicted"), fit.pop("importance")
            labels = {"source": source, **fit, "classifier": classifier}
            predictions.append(
                pd.DataFrame(labels | measurements | {"predicted": predicted}).dropna()
            )
            if labels["validation"] == "holdout" and labels["characteristics"] == "paper":
                ranking = _rescale_importance(
                    pd.Series(importance, list_characteristics(PAPER_GROUPS, subset))
                )
                importances.append(ranking.assign(**labels))
    columns = ["source", "regressor", "classifier", "characteristic", "importance"]
    return (
        pd.concat(predictions, ignore_index=True).astype({"dataset": "str"}),
        pd.concat(importances, ignore_index=True)[columns],
    )


def _extract_arrays(table: pd.DataFrame, classifier: str) -> tuple[np.ndarray | None, ...]:
    """Return each set of features, the errors, and the studies of real data sets."""
    features = [
        table[list_characteristics(groups, table)].to_numpy() for groups in _FEATURE_SETS.values()
    ]
    studies = pd.factorize(table["study"])[0] if "study" in table else None
    return *features, table[f"error_{classifier}"].to_numpy(), studies


def _rescale_importance(importance: pd.Series) -> pd.DataFrame:
    known = importance.dropna()
    scaled = 100 * (known - known.min()) / (known.max() - known.min())
    return scaled.rename_axis("characteristic").reset_index(name="importance")


def score_regressors(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return RMSE, R² and the "R²" of Netzer 2022, a squared correlation that ignores bias.

    ``r2_with_signal`` leaves out the simulated sets without signal: telling them from the rest
    is most of what the other figures measure.
    """
    rows = []
    for keys, subset in predictions.groupby(KEYS, sort=False):
        errors = (subset["measured"] - subset["predicted"]) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            r2 = [
                1 - errors[kept].mean() / np.float64(subset["measured"][kept].var(ddof=0))
                for kept in (errors.notna(), subset["has_signal"])
            ]
            correlation = (
                subset["measured"].corr(subset["predicted"]) if len(subset) > 2 else np.nan
            )
        rows.append((*keys, len(subset), np.sqrt(errors.mean()), *r2, correlation**2))
    return pd.DataFrame(
        rows, columns=[*KEYS, "n", "rmse", "r2", "r2_with_signal", "squared_correlation"]
    )


def compute_rank_agreement(importances: pd.DataFrame) -> pd.DataFrame:
    """Return Spearman's correlation of the characteristics' importances between simulations."""
    rows = []
    for regressor, subset in importances[importances["source"] != REAL].groupby("regressor"):
        by_source = subset.groupby(["characteristic", "source"])["importance"].mean().unstack()
        correlations = by_source.corr("spearman").rename_axis(columns="other").stack()
        rows += [(regressor, *sources, value) for sources, value in correlations.items()]
    return pd.DataFrame(
        rows, columns=["regressor", "simulation", "other_simulation", "correlation"]
    )


def evaluate_forest_tuning(simulated: pd.DataFrame, *, n_trees: int, seed: int) -> pd.DataFrame:
    """Return the forest's out-of-bag fit at each mtry, in the first simulation.

    This is Table 6 of Netzer 2022. ``r2_sd`` is the SD of R² between tenths of the data sets.
    """
    subset = simulated[simulated["simulation"] == simulated["simulation"].iloc[0]]
    _, X = _impute_features(
        subset[list_characteristics(PAPER_GROUPS, subset)].to_numpy(), np.ones(len(subset), bool)
    )
    rows = []
    for classifier in CLASSIFIERS:
        y = subset[f"error_{classifier}"].to_numpy()
        folds = assign_folds(y, _STUDY_FOLDS, np.random.default_rng(seed))
        for trial in iter_forest_trials(X, y, n_trees=n_trees, seed=seed):
            by_fold = pd.Series(np.square(trial.predicted - y)).groupby(folds).mean()
            rows.append(
                (
                    classifier,
                    trial.mtry,
                    np.sqrt(trial.mse),
                    1 - trial.mse / y.var(),
                    by_fold.std() / y.var(),
                )
            )
    return pd.DataFrame(rows, columns=["classifier", "mtry", "rmse", "r2", "r2_sd"])


def count_top_t_tests(importances: pd.DataFrame) -> dict[str, int]:
    """Count t-test characteristics in the forest's top ten on real data (Netzer 2022, Table 9)."""
    ranked = importances.query("source == @REAL and regressor == 'rf'").sort_values("importance")
    top = ranked.groupby("classifier").tail(10)
    is_t_test = top["characteristic"].map(get_group) == "t_test"
    return {name: int(is_t_test[top["classifier"] == name].sum()) for name in CLASSIFIERS}


def compare_forest_with_linear_model(scores: pd.DataFrame) -> float:
    """Return the paired Wilcoxon p-value over the simulations (Netzer 2022, Figure 10)."""
    design = scores.query("source != @REAL and characteristics == 'paper'")
    fits = design.pivot(index=["source", "classifier"], columns="regressor")["squared_correlation"]
    gains = (fits["rf"] - fits["lm"]).dropna()
    return float(scipy.stats.wilcoxon(gains).pvalue) if gains.any() else np.nan


def _fit_regressors(
    paper: np.ndarray,
    t_test: np.ndarray,
    y: np.ndarray,
    studies: np.ndarray | None,
    n_trees: int,
    seed: int,
) -> list[dict[str, Any]]:
    """Return each regressor's out-of-fold predictions of ``y``, by validation and feature set."""
    rng = np.random.default_rng(seed)
    folds = {"holdout": np.where(assign_folds(y, 4, rng) == 0, 0, -1)}
    if studies is not None:
        folds["leave_study_out"] = assign_folds(y, _STUDY_FOLDS, rng, groups=studies)
    regressors: dict[str, Regressor] = {
        "lm": fit_predict_linear,
        "rf": partial(fit_predict_forest, n_trees=n_trees, seed=seed),
        "bayesglm": fit_predict_bayesian,
    }
    features = dict(zip(_FEATURE_SETS, (paper, t_test), strict=True))
    return [
        {"validation": validation, "characteristics": feature_set, "regressor": name}
        | _cross_validate_regressor(regressors[name], features[feature_set], y, folds[validation])
        for validation, feature_set, name in product(folds, features, regressors)
    ]


def _cross_validate_regressor(
    regressor: Regressor, X: np.ndarray, y: np.ndarray, folds: np.ndarray
) -> dict[str, list[float]]:
    """Return the out-of-fold predictions, and the importances of the last fold."""
    importance = np.full(X.shape[1], np.nan)

    def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        usable, filled = _impute_features(X, train)
        predicted, importance[usable] = regressor(filled[train], y[train], filled[test])
        return predicted

    predicted = cross_validate(fit_predict, folds)
    return {"predicted": predicted.tolist(), "importance": importance.tolist()}


def _impute_features(X: np.ndarray, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the columns that vary and are mostly defined, and them median-imputed."""
    usable = np.isfinite(X[train]).mean(axis=0) > 0.5
    usable[usable] = np.nanmax(X[train][:, usable], axis=0) > np.nanmin(X[train][:, usable], axis=0)
    X = X[:, usable]
    return usable, np.where(np.isfinite(X), X, np.nanmedian(X[train], axis=0))
