"""Forecasts as tables and sentences for users."""

import numpy as np
import pandas as pd

from beatnull.execution.workers import Workers
from beatnull.meta_learning.forecaster import SEPARATION_GROUPS, Forecaster, fit_forecaster
from beatnull.meta_learning.measurement import CLASSIFIERS
from beatnull.meta_learning.meta_table import ERRORS
from beatnull.meta_learning.replication import PAPER_GROUPS

_CHOICES = {
    "t-test characteristics": ("t_test",),
    "the paper's characteristics": PAPER_GROUPS,
    "our characteristics": SEPARATION_GROUPS,
}


def build_forecast_table(
    forecaster: Forecaster,
    characteristics: pd.DataFrame,
    paper_errors: np.ndarray,
    *,
    level: float,
    settings: str,
) -> pd.DataFrame:
    """Return a row per data set and classifier, at the current sample size.

    ``among_best`` is false for a classifier whose forecast is clearly above the lowest one.
    """
    errors, low, high = forecaster.forecast(characteristics, level=level)
    gaps = forecaster.compute_min_difference(characteristics, errors, level=level)[:, np.newaxis]
    rows = zip(characteristics.iterrows(), forecaster.is_unfamiliar(characteristics), strict=True)
    notes = [
        _format_extrapolation_note(forecaster.table, row, is_unfamiliar, settings)
        for (_, row), is_unfamiliar in rows
    ]
    columns = {
        "dataset": characteristics["dataset"].to_numpy().repeat(len(CLASSIFIERS)),
        "classifier": CLASSIFIERS * len(errors),
        "n_samples": characteristics["n_samples"].to_numpy(int).repeat(len(CLASSIFIERS)),
        "error": errors.ravel(),
        "low": low.ravel(),
        "high": high.ravel(),
        "among_best": (errors <= errors.min(axis=1, keepdims=True) + gaps).ravel(),
        "paper_error": paper_errors.ravel(),
        "note": np.repeat(notes, len(CLASSIFIERS)),
    }
    return pd.DataFrame(columns)


def add_measured_errors(forecasts: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Return ``forecasts`` with the column ``measured_error``."""
    values = measured.set_index("dataset").loc[forecasts["dataset"].unique(), ERRORS].to_numpy()
    return forecasts.drop(columns="note").assign(
        measured_error=values.ravel(), note=forecasts["note"]
    )


def summarise_forecast(forecasts: pd.DataFrame) -> str:
    """Return a text that ranks the classifiers of one data set at its current sample size."""
    ranked = forecasts.head(len(CLASSIFIERS)).sort_values("error")
    names = ranked["classifier"].str.upper()
    best, rest = ", ".join(names[ranked["among_best"]]), ", ".join(names[~ranked["among_best"]])
    ranking = "The four classifiers are indistinguishable."
    if rest:
        tie = " (indistinguishable)" if ranked["among_best"].sum() > 1 else ""
        ranking = f"Best: {best}{tie}; then {rest}."
    if ranked["error"].mean() > 0.4:
        ranking = "These errors are close to the 0.5 of guessing, so no classifier is preferred."
    return f"{ranking} {ranked['note'].iloc[0]}".strip()


def compare_forecasters(table: pd.DataFrame, workers: Workers) -> pd.DataFrame:
    """Return each classifier's RMSE on the whole data sets, with their studies left out."""
    originals = table[table["kind"] == "whole"]
    measured = originals[ERRORS].to_numpy()
    of_other_studies = originals["study"].to_numpy() != originals[["study"]].to_numpy()
    work = [(table, groups) for groups in _CHOICES.values()]
    predictions = [of_other_studies @ measured / of_other_studies.sum(axis=1, keepdims=True)]
    predictions += workers.map_cached("Validating the forecaster", _predict_held_out, work)
    errors = np.sqrt(np.square(predictions - measured).mean(axis=1))
    rmse = pd.DataFrame(
        errors, pd.Index(["the mean", *_CHOICES], name="forecast_from"), CLASSIFIERS
    )
    return rmse.assign(mean=rmse.mean(axis="columns")).round(4).reset_index()


def _predict_held_out(table: pd.DataFrame, groups: tuple[str, ...]) -> list[list[float]]:
    forecaster = Forecaster(fit_forecaster(table, groups))
    return forecaster.held_out[forecaster.is_whole].tolist()


def _format_extrapolation_note(
    known: pd.DataFrame, row: pd.Series, is_unfamiliar: bool, settings: str
) -> str:
    reasons = ["its classes are arranged in an unusual way"] if is_unfamiliar else []
    for name in ("samples", "genes"):
        low, high = known[f"n_{name}"].min(), known[f"n_{name}"].max()
        if not low / 2 <= row[f"n_{name}"] <= high * 2:
            usual = f"{low:,.0f} to {high:,.0f}" if high > low else f"{low:,.0f}"
            reasons.append(f"it has {row[f'n_{name}']:,.0f} {name}, against {usual}")
    if settings not in set(known["settings"]):
        reasons.append(f"those were prepared with {known['settings'].iloc[0]}")
    if not reasons:
        return ""
    return (
        f"This data set is unlike those the forecaster learnt from: {'; '.join(reasons)}. "
        "Rely on measured errors (--verify)."
    )
