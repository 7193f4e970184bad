"""The figure of the forecasts, and Figures 2 to 6 and 8 to 10 of Netzer 2022."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from beatnull.meta_learning.measurement import CLASSIFIERS
from beatnull.meta_learning.replication import REAL
from beatnull.reporting.plotting import (
    COLOURS,
    GREY,
    Chart,
    add_legend,
    compute_offset,
    create_chart,
    create_placeholder,
    create_plot,
    draw_bars,
    draw_heatmap,
    iter_facets,
    set_categories,
)

_REGRESSORS = {"lm": "linear model", "rf": "random forest", "bayesglm": "Bayesian GLM"}
_CLASSIFIER_COLOURS = dict(zip(map(str.upper, CLASSIFIERS), COLOURS, strict=False))
_MAX_DATA_SETS = 12


def draw_forecast_errors(forecast: pd.DataFrame) -> Chart:
    """Draw each data set's forecast errors and intervals at each sample size."""
    shown = forecast[forecast["dataset"].isin(forecast["dataset"].unique()[:_MAX_DATA_SETS])]
    columns = ["dataset", "classifier", "n_samples", "error", "low", "high", "measured_error"]
    chart = create_chart(_rename_models(shown.filter(columns)))
    for axes, facet in iter_facets(chart, "dataset", xlabel="samples", ylabel="balanced error"):
        for index, (name, colour) in enumerate(_CLASSIFIER_COLOURS.items()):
            rows = facet[facet["classifier"] == name].sort_values("n_samples")
            x = np.arange(len(rows)) + compute_offset(index, len(CLASSIFIERS))
            axes.vlines(x, rows["low"], rows["high"], colour, linewidth=1)
            axes.plot(x, rows["error"], "o", color=colour, markersize=6, label=name)
            if "measured_error" in rows:
                axes.plot(x, rows["measured_error"], "x", c=COLOURS[6], mew=1, label="measured")
        set_categories(axes.xaxis, rows["n_samples"])
        axes.set_ylim(bottom=0)
    return add_legend(chart)


def draw_simulated_regressors(regressor_scores: pd.DataFrame) -> Chart:
    """Draw the regressors' scores in each simulation (Netzer 2022, Figure 2)."""
    scores = _select_simulated(regressor_scores)
    return _draw_scores(scores, "regressor", "source", max_columns=1, row_height=190)


def draw_real_regressors(regressor_scores: pd.DataFrame) -> Chart:
    """Draw the regressors' scores on real data sets (Netzer 2022, Figure 3)."""
    scores = _rename_models(regressor_scores).query(
        "source == @REAL and characteristics == 'paper'"
    )
    return _draw_scores(scores, scores["validation"].str.replace("_", " "), "regressor")


def _draw_scores(scores: pd.DataFrame, by: Any, category: str, **layout: int) -> Chart:
    """Draw a facet per group of ``by``, with a bar per ``category`` and classifier."""
    chart = create_chart(scores)
    for axes, rows in iter_facets(chart, by, ylabel="squared correlation", ylim=(0, 1), **layout):
        table = rows.pivot(index=category, columns="classifier", values="squared_correlation")
        draw_bars(axes, table.loc[rows[category].unique()], _CLASSIFIER_COLOURS)
    return add_legend(chart)


def draw_simulated_ranking(characteristic_importance: pd.DataFrame) -> Chart:
    """Draw the top characteristics in the first simulation (Netzer 2022, Figure 4)."""
    return _draw_ranking(characteristic_importance, characteristic_importance["source"].iloc[0])


def draw_real_ranking(characteristic_importance: pd.DataFrame) -> Chart:
    """Draw the top characteristics of real data sets (Netzer 2022, Figure 6)."""
    return _draw_ranking(characteristic_importance, REAL)


def _draw_ranking(importance: pd.DataFrame, source: str) -> Chart:
    """Draw the forest's 15 most important characteristics for each classifier."""
    chart = create_chart(
        _rename_models(importance.query("source == @source and regressor == 'rf'"))
        .groupby("classifier", sort=False)[importance.columns]
        .apply(lambda rows: rows.nlargest(15, "importance"))
        .reset_index(drop=True)
    )
    for axes, rows in iter_facets(chart, "classifier", max_columns=2, row_height=330):
        colours = {"importance": _CLASSIFIER_COLOURS[rows["classifier"].iloc[0]]}
        draw_bars(axes, rows.set_index("characteristic")[::-1], colours, horizontal=True)
        axes.set_xlabel("importance")
    return chart


def draw_ranking_agreement(rank_agreement: pd.DataFrame) -> Chart:
    """Draw the correlations between the simulations' rankings (Netzer 2022, Figure 5)."""
    if rank_agreement["simulation"].nunique() < 2:
        return create_placeholder("This takes two simulations.")
    chart = create_chart(_rename_models(rank_agreement))
    for axes, rows in iter_facets(chart, "regressor", row_height=330):
        table = rows.pivot_table("correlation", "other_simulation", "simulation", dropna=False)
        draw_heatmap(axes, table, [COLOURS[1], "white", COLOURS[4]], 2, vmin=-1, vmax=1)
    return chart


def draw_held_out_errors(real_predictions: pd.DataFrame) -> Chart:
    """Draw the measured and predicted errors of held-out data sets (Netzer 2022, Figure 8)."""
    series = {"paper": "from all characteristics", "t_test": "from t-tests alone"}
    colours = {"measured": COLOURS[6], series["paper"]: COLOURS[0], series["t_test"]: COLOURS[4]}
    chart = create_chart(
        real_predictions.query("validation == 'holdout' and regressor == 'rf'")
        .query("classifier in ('rf', 'svm')")
        .pipe(_rename_models)
        .pivot_table("predicted", ["classifier", "measured", "dataset"], "characteristics")
        .rename(columns=series)
        .reset_index()[["classifier", "dataset", *colours]]
    )
    height = 80 + 24 * chart.values["dataset"].nunique()
    for axes, rows in iter_facets(chart, "classifier", max_columns=1, row_height=height):
        draw_bars(axes, rows.set_index("dataset"), colours, horizontal=True)
        axes.set_xlabel("balanced error")
    return add_legend(chart)


def draw_meta_data_set(simulated_table: pd.DataFrame) -> Chart:
    """Draw the first rows of the regressors' training table (Netzer 2022, Figure 9)."""
    columns = ["k2_c_index", "k2_calinski_harabasz", "k2_davies_bouldin", "k2_dunn", "error_svm"]
    table = simulated_table[columns].head(8).set_axis([f"data set {row}" for row in range(1, 9)])
    chart, axes = create_plot(table, width=860, height=300, xlabel="cluster indices, and the error")
    draw_heatmap(axes, table, ["white", "white"], 3)
    return chart


def draw_regressor_densities(regressor_scores: pd.DataFrame) -> Chart:
    """Draw the density and median of two regressors' scores (Netzer 2022, Figure 10)."""
    colours = {_REGRESSORS["lm"]: GREY, _REGRESSORS["rf"]: COLOURS[0]}
    values = _select_simulated(regressor_scores).loc[lambda rows: rows["regressor"].isin(colours)]
    chart, axes = create_plot(values, width=860, xlabel="squared correlation", ylabel="density")
    grid = np.linspace(0, 1, 101)
    for name, scores in values.groupby("regressor")["squared_correlation"]:
        if scores.nunique() > 1:
            density = scipy.stats.gaussian_kde(scores.dropna())(grid)
            axes.plot(grid, density, color=colours[name], label=name)
            axes.plot([scores.median()] * 2, [0, density.max()], ":", color=colours[name])
    return add_legend(chart)


def _select_simulated(regressor_scores: pd.DataFrame) -> pd.DataFrame:
    """Return the scores of the simulations under the design of Netzer 2022."""
    design = "validation == 'holdout' and characteristics == 'paper'"
    return _rename_models(regressor_scores).query(f"source != @REAL and {design}")


def _rename_models(table: pd.DataFrame) -> pd.DataFrame:
    """Replace the identifiers of regressors and classifiers by their display names."""
    classifiers = {name: name.upper() for name in CLASSIFIERS}
    return table.replace({"regressor": _REGRESSORS, "classifier": classifiers})
