"""The overview figures of a study, which include Figures 2 to 8 of Bayer 2013."""

import numpy as np
import pandas as pd
import scipy

from beatnull.data.dataset import CONTROL_PANEL, KEYS, NEGATIVE_CONTROL, Datasets
from beatnull.evaluation.metrics import METRIC_NAMES
from beatnull.inference.verdicts import sort_verdicts
from beatnull.io.pairing import iter_shared_drugs
from beatnull.reporting.outcome_figures import plot_outlook
from beatnull.reporting.plotting import (
    COLOURS,
    GREY,
    PALE_BLUE,
    Chart,
    add_legend,
    compute_offset,
    create_chart,
    create_placeholder,
    create_plot,
    format_label,
    get_colour,
    iter_facets,
    set_categories,
)

_MAX_FACETS = 6
_PLURALS = {"drug": "outcomes"}


def draw_factor_tree(factor_tree: pd.DataFrame, verdicts: pd.DataFrame) -> Chart:
    """Draw the regression tree of the p-values from left to right (Bayer 2013, Figure 2)."""
    if len(factor_tree) < 2:
        return create_placeholder("No factor splits the p-values.")
    nodes, names = factor_tree.set_index("node"), verdicts.set_index("drug")["name"].to_dict()
    # Node k has the children 2k and 2k + 1, so binary strings sort the leaves from left to right.
    leaves = sorted((number for number in nodes.index if 2 * number not in nodes.index), key=bin)
    values = factor_tree[["node", "split", "n", "mean"]]
    chart, axes = create_plot(values, width=860, height=60 * len(leaves) + 60, frame_on=False)
    x_limits = -0.5, int(nodes.index.max()).bit_length() - 0.4
    axes.set(xticks=[], yticks=[], xlim=x_limits, ylim=(len(leaves) - 0.4, -0.6))

    def draw_subtree(number: int, factor: str, levels: list[str]) -> float:
        node, x = nodes.loc[number], number.bit_length() - 1
        if node["split"]:
            left = draw_subtree(2 * number, node["split"], list(node["left_levels"]))
            right = draw_subtree(2 * number + 1, node["split"], list(node["right_levels"]))
            axes.plot([x + 1, x, x, x + 1], [left, left, right, right], color=GREY)
        y = (left + right) / 2 if node["split"] else leaves.index(number)
        title = ", ".join(names.get(level, level) for level in levels) or "all"
        title = title if len(title) <= 22 else f"{len(levels)} {_PLURALS.get(factor, f'{factor}s')}"
        box = {"facecolor": PALE_BLUE if node["mean"] < 0.1 else "white", "edgecolor": GREY}
        text = f"{title}\np {node['mean']:.2f}, n {node['n']}"
        axes.text(x, y, text, ha="center", va="center", fontsize=7.5, bbox=box)
        return y

    draw_subtree(1, "", [])
    return chart


def draw_p_values_by_drug(p_values: pd.DataFrame, verdicts: pd.DataFrame) -> Chart:
    """Draw the p-values of each outcome (Bayer 2013, Figure 3)."""
    names = _qualify_names(_join_names(p_values, verdicts))
    return _draw_box_plots(p_values, names, "No outcome could be tested.")


def draw_shared_drugs_by_panel(p_values: pd.DataFrame) -> Chart:
    """Draw the p-values of the drugs that several panels share (Bayer 2013, Figure 4)."""
    is_shared = p_values.groupby("drug")["panel"].transform("nunique") > 1
    return _draw_box_plots(
        p_values, p_values["drug"][is_shared], "This takes a drug on two panels."
    )


def draw_p_values_by_panel(p_values: pd.DataFrame, verdicts: pd.DataFrame) -> Chart:
    """Draw the p-values of each panel and of each control (Bayer 2013, Figure 5)."""
    is_control = p_values["panel"] == CONTROL_PANEL
    names = p_values["panel"].mask(is_control, _join_names(p_values, verdicts)["name"])
    labels = names + names.map(names.value_counts().map(" ({})".format)).astype(str)
    return _draw_box_plots(p_values, labels, "No outcome could be tested.")


def _draw_box_plots(p_values: pd.DataFrame, names: pd.Series, placeholder: str) -> Chart:
    """Draw a box per name and panel, sorted by median, and the range of the negative control.

    Rows of ``p_values`` that are not in the index of ``names`` are omitted.
    """
    if names.empty:
        return create_placeholder(placeholder)
    values = p_values[["panel", "model", "labeling", "p_value"]].assign(name=names).loc[names.index]
    centres = values.groupby("name")["p_value"].agg(["median", "mean"])
    order = centres.sort_values(["median", "mean"]).index
    is_grouped = values.groupby("name")["panel"].nunique().max() > 1
    height = 100 + len(order) * (50 if is_grouped else 26 if len(order) <= 30 else 14)
    chart, axes = create_plot(values, width=860, height=height, ylim=(len(order) - 0.5, -0.5))
    axes.set(xlabel="p-value of each model and labeling", xlim=(-0.02, 1.02))
    set_categories(axes.yaxis, order)
    for index, (panel, rows) in enumerate(by_panel := values.groupby("panel", sort=False)):
        summary = rows.groupby("name")["p_value"].quantile(np.linspace(0, 1, 5)).unstack()
        y = order.get_indexer(summary.index) + is_grouped * compute_offset(index, len(by_panel))
        colour = GREY if panel == CONTROL_PANEL else get_colour(index)
        axes.hlines(y, summary[0], summary[1], colour, linewidth=1)
        axes.hlines(y, summary[0.25], summary[0.75], colour, linewidth=5, alpha=0.5)
        axes.plot(summary[0.5], y, "o", color=colour, label=format_label(panel))
    noise = p_values[(p_values["panel"] == CONTROL_PANEL) & (p_values["drug"] == NEGATIVE_CONTROL)]
    for limit in noise["p_value"].agg(["min", "max"]).dropna():
        axes.plot([limit, limit], axes.get_ylim(), ":", color=COLOURS[5], linewidth=1)
    return add_legend(chart)


def draw_class_thresholds(
    panels: Datasets, labelings: pd.DataFrame, verdicts: pd.DataFrame
) -> Chart:
    """Draw the sorted responses with the thresholds of their labelings (Bayer 2013, Figure 6)."""
    if (responses := _select_responses(panels, verdicts)).empty:
        return create_placeholder("This takes measured responses.")
    chart, label = create_chart(responses), "response (higher is more sensitive)"
    for axes, facet in iter_facets(chart, "name", xlabel="percentile", ylabel=label):
        for (panel, _), rows in facet.groupby(KEYS):
            colour, percentiles = (
                get_colour(list(panels).index(panel)),
                np.r_[0 : 100 : len(rows) * 1j],
            )
            axes.plot(percentiles, rows["response"], "o", c=colour, label=format_label(panel))
            for row in labelings.merge(rows[KEYS].head(1)).dropna().itertuples():
                style = "-" if row.labeling == "binary" else ":"
                axes.plot([0, 100], [[row.lower, row.upper]] * 2, style, c=colour, linewidth=0.75)
    return add_legend(chart)


def draw_response_densities(panels: Datasets, verdicts: pd.DataFrame) -> Chart:
    """Draw the density of each drug's responses in each panel (Bayer 2013, Figure 7)."""
    if (responses := _select_responses(panels, verdicts)).empty:
        return create_placeholder("This takes measured responses.")
    densities = responses.groupby(["name", "panel"], sort=False)["response"].apply(
        _estimate_density
    )
    chart = create_chart(densities.reset_index(["name", "panel"]))
    for axes, facet in iter_facets(chart, "name", xlabel="response", ylabel="density"):
        for panel, rows in facet.groupby("panel"):
            colour = get_colour(list(panels).index(panel))
            axes.plot(rows["response"], rows["density"], c=colour, label=format_label(panel))
    return add_legend(chart)


def _estimate_density(values: pd.Series) -> pd.DataFrame:
    grid = np.linspace(values.min() - values.std(ddof=0), values.max() + values.std(ddof=0), 100)
    return pd.DataFrame({"response": grid, "density": scipy.stats.gaussian_kde(values)(grid)})


def _select_responses(panels: Datasets, verdicts: pd.DataFrame) -> pd.DataFrame:
    """Return the sorted responses to the best shared drugs or, if none is shared, the best."""
    measured = [panel.name for panel in panels.values() if panel.has_measurements]
    is_tested = verdicts["panel"].isin(measured) & (verdicts["verdict"] != "skipped")
    rows = sort_verdicts(verdicts[is_tested])[[*KEYS, "name"]]
    is_shared = rows["drug"].isin([shared.drug for shared in iter_shared_drugs(panels)])
    rows = rows[is_shared] if is_shared.any() else rows
    rows = rows[rows["drug"].isin(rows["drug"].unique()[:_MAX_FACETS])]
    values = [np.sort(panels[row.panel].outcomes[row.drug].values) for row in rows.itertuples()]
    return rows.assign(response=values).explode("response").dropna().astype({"response": float})


def draw_error_by_sample_size(learning_curves: pd.DataFrame, verdicts: pd.DataFrame) -> Chart:
    """Draw each subsample's RMSE, with the median and quartiles (Bayer 2013, Figure 8)."""
    if learning_curves.empty:
        return create_placeholder("This takes a predictable drug in 25 or more samples.")
    values = _join_names(learning_curves[[*KEYS, "model", "outcome", "n", "rmse"]], verdicts)
    titles = values["name"] + ", " + values["model"].str.replace("_", " ")
    chart, titles = create_chart(values), _qualify_names(values.assign(name=titles))
    for axes, rows in iter_facets(chart, titles, max_columns=2, xlabel="samples", ylabel="RMSE"):
        real, shuffled = rows[rows["outcome"] == "real"], rows[rows["outcome"] != "real"]
        axes.plot(shuffled["n"], shuffled["rmse"], "o", color=GREY, label="shuffled")
        axes.plot(real["n"], real["rmse"], "o", color=COLOURS[0], label="real")
        for level, style in {0.25: ":", 0.5: "-", 0.75: ":"}.items():
            axes.plot(real.groupby("n")["rmse"].quantile(level), style, color=COLOURS[0])
    return add_legend(chart)


def draw_larger_panels(sample_sizes: pd.DataFrame, verdicts: pd.DataFrame) -> Chart:
    """Draw the forecast performance against the sample size, for the best outcomes."""
    best = sort_verdicts(verdicts[verdicts["q_value"].notna()]).head(_MAX_FACETS)
    if best.empty:
        return create_placeholder("No outcome could be tested.")
    columns = [*KEYS, "n_samples", "metric", "performance", "low", "high"]
    chart = create_chart(best[[*KEYS, "name"]].merge(sample_sizes[columns]))
    for axes, rows in iter_facets(
        chart, _qualify_names(chart.values), xlabel="independent samples"
    ):
        plot_outlook(axes, rows)
        axes.set_ylabel(METRIC_NAMES[rows["metric"].iloc[0]])
    return add_legend(chart)


def _join_names(table: pd.DataFrame, verdicts: pd.DataFrame) -> pd.DataFrame:
    return table.join(verdicts.set_index(KEYS)["name"], on=KEYS)


def _qualify_names(table: pd.DataFrame) -> pd.Series:
    """Return the column ``name``, with the panel appended if the user's panels are several."""
    has_several_panels = len(set(table["panel"]) - {CONTROL_PANEL}) > 1
    return table["name"] + " (" + table["panel"] + ")" if has_several_panels else table["name"]
