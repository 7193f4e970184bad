"""The figures of one outcome, from its rows of ``held_out`` or ``cohort_predictions``."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from beatnull.evaluation.metrics import METRIC_NAMES
from beatnull.inference.effects import estimate_hazard_ratio
from beatnull.reporting.plotting import (
    COLOURS,
    GREY,
    Chart,
    add_legend,
    create_plot,
    create_small_plot,
    draw_heatmap,
    format_label,
    get_line_style,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNIT_LABELS = {"pic50": "pIC50 (−log10 molar)", "sensitivity": "sensitivity"}
_RISK_GROUPS = {"low risk": COLOURS[0], "middle risk": COLOURS[2], "high risk": COLOURS[5]}


def draw_outlook(sample_sizes: pd.DataFrame) -> Chart:
    """Draw the forecast performance against the sample size."""
    values = sample_sizes[["n_samples", "metric", "performance", "low", "high"]]
    label = f"{METRIC_NAMES[values['metric'].iloc[0]]} of the genes"
    chart, axes = create_small_plot(values, xlabel="independent samples", ylabel=label)
    plot_outlook(axes, values)
    axes.legend(loc="lower right")
    return chart


def plot_outlook(axes: Axes, sample_sizes: pd.DataFrame) -> None:
    """Plot the forecast with its interval. The first row is the measured performance."""
    sizes, performance = sample_sizes["n_samples"], sample_sizes["performance"]
    interval = sample_sizes["low"], sample_sizes["high"]
    axes.fill_between(
        sizes, *interval, color=COLOURS[0], alpha=0.15, linewidth=0, label="80% interval"
    )
    axes.plot(sizes, performance, color=COLOURS[0], label="forecast")
    axes.plot(sizes[:1], performance[:1], "o", color=COLOURS[1], markersize=7, label="measured")


def draw_predictions(predictions: pd.DataFrame, unit: str) -> Chart:
    """Draw the predicted against the observed values of the first repeat."""
    values, label = predictions.query("repeat == 1")[["observed", "predicted"]], _UNIT_LABELS[unit]
    chart, axes = create_small_plot(values, xlabel=f"measured {label}", ylabel=f"predicted {label}")
    limits = values["observed"].agg(["min", "max"])
    axes.plot(limits, limits, ":", color=GREY)
    axes.plot(values["observed"], values["predicted"], "o", color=COLOURS[0])
    return chart


def draw_roc_curves(predictions: pd.DataFrame, unit: str) -> Chart:
    """Draw the one-versus-rest ROC curve of each class, or of the second of two classes."""
    curves = {
        name: _average_roc_curves(rows)
        for name, rows in _drop_reference_class(predictions).groupby("class", sort=False)
    }
    chart, axes = _create_probability_plot(
        pd.concat(curves, names=["class"]).reset_index("class"),
        "false positives (1 − specificity)",
        "true positives (sensitivity)",
    )
    for index, (name, curve) in enumerate(curves.items()):
        axes.plot(*curve.to_numpy().T, **get_line_style(index), label=format_label(name))
    return add_legend(chart)


def _average_roc_curves(predictions: pd.DataFrame) -> pd.DataFrame:
    """Average the folds' curves vertically, weighted by their case-control pairs as the AUC is."""
    from sklearn.metrics import roc_curve

    by_fold = predictions.groupby(["repeat", "fold"])
    folds = [rows for _, rows in by_fold if rows["observed"].nunique() == 2] or [predictions]
    grid = np.linspace(0, 1, 101)
    # The offset selects the top of a vertical segment that lies on a grid point.
    rates = [
        np.interp(grid + 1e-9, *roc_curve(fold["observed"], fold["predicted"])[:2])
        for fold in folds
    ]
    weights = [fold["observed"].value_counts().prod() for fold in folds]
    mean_rates = np.average(rates, axis=0, weights=weights).round(3)
    return pd.DataFrame({"false_positive_rate": [0, *grid], "true_positive_rate": [0, *mean_rates]})


def draw_confusion_matrix(predictions: pd.DataFrame, unit: str) -> Chart:
    """Draw the sample counts of the first repeat by true class and predicted class."""
    from sklearn.metrics import confusion_matrix

    classes = pd.Index(predictions["class"].unique(), name="true class")
    columns = predictions.query("repeat == 1")[["observed", "predicted"]].to_numpy()
    true, predicted = columns.reshape(-1, len(classes), 2).argmax(axis=1).T
    title = "most probable class"
    if "threshold" in predictions and predictions["threshold"].notna().all():
        rows = predictions.query("repeat == 1")[1::2]
        predicted, title = 1 * (rows["risk"] >= rows["threshold"]), "class at the cut-off"
    counts = confusion_matrix(true, predicted, labels=range(len(classes)))
    table = pd.DataFrame(counts, classes, classes.rename(title))
    values = table.stack().reset_index(name="count")
    chart, axes = create_plot(values, xlabel=table.columns.name, ylabel=table.index.name)
    draw_heatmap(axes, table, ["white", COLOURS[4]], 0, vmin=0)
    return chart


def draw_class_calibration(predictions: pd.DataFrame, unit: str) -> Chart:
    """Draw the observed frequency in five equal-width bins of predicted probability."""
    from sklearn.calibration import calibration_curve

    rows = _drop_reference_class(predictions).query("repeat == 1")
    observed, predicted = calibration_curve(
        rows["observed"], rows["predicted"], n_bins=5, strategy="uniform"
    )
    subject = format_label(rows["class"].iloc[0]) if rows["class"].nunique() == 1 else "a class"
    values = pd.DataFrame({"predicted": predicted, "observed": observed})
    return _draw_calibration(values, f"predicted probability of {subject}", "share observed")


def draw_survival_calibration(predictions: pd.DataFrame, unit: str) -> Chart:
    """Draw each risk group's Kaplan-Meier estimate at the horizon against its mean prediction."""
    horizon = predictions["horizon"].iloc[0]
    points = [
        (rows["surviving"].mean(), _estimate_survival(rows).asof(horizon))
        for rows in _split_risk_groups(predictions).values()
    ]
    return _draw_calibration(
        pd.DataFrame(points, columns=["predicted", "observed"]),
        f"predicted share without the event at time {horizon:g}",
        "share observed (Kaplan–Meier)",
    )


def draw_kaplan_meier(predictions: pd.DataFrame, unit: str) -> Chart:
    """Draw the Kaplan-Meier curve of each risk group, above its numbers at risk."""
    groups = _split_risk_groups(predictions)
    curves = {name: _estimate_survival(rows) for name, rows in groups.items()}
    values = pd.concat(curves, names=["group", "time"]).reset_index(name="surviving")
    max_time = values["time"].max()
    ticks = np.arange(0, max_time, float(f"{max_time / 5:.1g}") or 1)
    chart, axes = create_plot(values, width=420, height=380, xticks=ticks, yticks=np.r_[0:1:6j])
    axes.set(xlabel=f"time, in the unit of the file{_format_hazard_ratio(groups)}")
    axes.set(xlim=(-0.06 * max_time, 1.03 * max_time))
    axes.set(ylabel="share without the event", ylim=(-0.35, 1.03))
    axes.text(max_time / 2, -0.09, "number at risk", ha="center")
    for index, (name, rows) in enumerate(groups.items()):
        axes.step(curves[name].index, curves[name], where="post", c=_RISK_GROUPS[name], label=name)
        censored = np.unique(rows["time"][rows["event"] == 0])
        levels = curves[name].groupby(level=0).last().asof(censored)
        axes.plot(censored, levels, "|", c=_RISK_GROUPS[name], markeredgewidth=0.8, markersize=6)
        for tick in ticks:
            count = str((rows["time"] >= tick).sum())
            axes.text(tick, -0.17 - 0.07 * index, count, ha="center", c=_RISK_GROUPS[name])
    return add_legend(chart)


def _format_hazard_ratio(groups: dict[str, pd.DataFrame]) -> str:
    """Return a line on the highest against the lowest risk group, if both have events."""
    ends = [groups[name] for name in ("low risk", "high risk") if name in groups]
    if len(ends) < 2 or not all(rows["event"].any() for rows in ends):
        return ""
    rows, is_high = pd.concat(ends), np.repeat([False, True], list(map(len, ends)))
    has_groups = "group" in rows and rows["group"].duplicated().any()
    codes = pd.factorize(rows["group"])[0] if has_groups else None
    ratio, low, high = estimate_hazard_ratio(rows["time"], rows["event"], is_high, codes)
    return f"\nhazard ratio, high to low: {ratio:.3g} (95% interval {low:.3g} to {high:.3g})"


def _estimate_survival(rows: pd.DataFrame) -> pd.Series:
    """Return the Kaplan-Meier estimate, indexed by time from 0 to the end of follow-up."""
    from statsmodels.duration.survfunc import SurvfuncRight

    estimate = SurvfuncRight(rows["time"], rows["event"])
    probabilities = [1.0, *estimate.surv_prob]
    times = [0, *estimate.surv_times, rows["time"].max()]
    return pd.Series([*probabilities, probabilities[-1]], times)


def _split_risk_groups(predictions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split the first repeat into tertiles of risk within folds, whose scales differ."""
    rows = predictions.query("repeat == 1")
    risks = rows.groupby("fold")["predicted"]
    tertiles = (3 * (risks.rank(method="first") - 0.5) / risks.transform("size")).astype(int)
    return {list(_RISK_GROUPS)[tertile]: group for tertile, group in rows.groupby(tertiles)}


def _drop_reference_class(predictions: pd.DataFrame) -> pd.DataFrame:
    """Drop the first of two classes, whose probabilities mirror those of the second."""
    classes = predictions["class"].unique()
    return predictions[predictions["class"] == classes[1]] if len(classes) == 2 else predictions


def _draw_calibration(values: pd.DataFrame, x_label: str, y_label: str) -> Chart:
    chart, axes = _create_probability_plot(values, x_label, y_label)
    axes.plot(values["predicted"], values["observed"], "o-", color=COLOURS[0])
    return chart


def _create_probability_plot(
    values: pd.DataFrame, x_label: str, y_label: str
) -> tuple[Chart, Axes]:
    limits = -0.02, 1.02
    chart, axes = create_plot(values, xlabel=x_label, ylabel=y_label, xlim=limits, ylim=limits)
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    return chart, axes
