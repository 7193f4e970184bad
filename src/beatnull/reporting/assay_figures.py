"""The figures of an assay: performance against the number of genes, and decision curves."""

import pandas as pd

from beatnull.data.dataset import KEYS
from beatnull.reporting.plotting import COLOURS, GREY, Chart, add_legend, create_chart, iter_facets

_MAX_OUTCOMES = 6
_STYLES = {
    "genes": (COLOURS[0], "-"),
    "covariates": (COLOURS[1], "-"),
    "both": (COLOURS[2], "-"),
    "all": (GREY, "--"),
    "none": (GREY, ":"),
}


def draw_signature_sizes(signature_sizes: pd.DataFrame) -> Chart:
    """Draw the held-out performance of signatures of each size, with its interval."""
    chart = _create_faceted_chart(signature_sizes)
    for axes, rows in iter_facets(chart, "drug", xlabel="genes", ylabel="held-out performance"):
        sizes, interval = rows["gene_count"], (rows["performance_low"], rows["performance_high"])
        axes.fill_between(sizes, *interval, color=COLOURS[0], alpha=0.15, linewidth=0)
        axes.plot(sizes, rows["performance"], "o-", color=COLOURS[0])
    return chart


def draw_decision_curves(decision_curves: pd.DataFrame) -> Chart:
    """Draw the net benefit of each model, beside treating all and treating none."""
    chart = _create_faceted_chart(decision_curves)
    for axes, rows in iter_facets(
        chart, "drug", xlabel="risk at which to act", ylabel="net benefit"
    ):
        for name, curve in rows.groupby("model", sort=False):
            colour, style = _STYLES[name]
            axes.plot(curve["threshold"], curve["net_benefit"], style, color=colour, label=name)
        top = max(rows["net_benefit"].max(), 0.01)
        axes.set_ylim(-0.15 * top, 1.1 * top)
    return add_legend(chart)


def _create_faceted_chart(table: pd.DataFrame) -> Chart:
    numbers = table.groupby(KEYS, sort=False).ngroup()
    return create_chart(table[numbers < _MAX_OUTCOMES], width=160 + 240 * min(numbers.max() + 1, 3))
