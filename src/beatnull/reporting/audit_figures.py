"""The figure of the confounder audit: principal components against the outcome and its rivals."""

import numpy as np
import pandas as pd
import scipy

from beatnull.data.dataset import CONTROL_PANEL, KEYS, TISSUE, Datasets
from beatnull.data.outcomes import Outcome
from beatnull.estimators.training import standardise_columns
from beatnull.inference.verdicts import sort_verdicts
from beatnull.reporting.plotting import (
    COLOURS,
    GREY,
    Chart,
    create_chart,
    create_placeholder,
    format_label,
    get_colour,
    iter_facets,
)

_MAX_VARIABLES = 5
_MAX_SAMPLES = 600  # that are drawn; a dot per sample and facet makes the report large
_OTHER = "other or missing"


def draw_principal_components(
    panels: Datasets, verdicts: pd.DataFrame, confounders: pd.DataFrame
) -> Chart:
    """Draw the first two components, in a facet per variable that colours the samples.

    The outcome is the first that a variable explains, or else the first of the report.
    """
    rows = sort_verdicts(
        verdicts[(verdicts["panel"] != CONTROL_PANEL) & verdicts["p_value"].notna()]
    )
    if rows.empty:
        return create_placeholder("No outcome could be tested.")
    row = rows.iloc[np.argmax(rows["explained_by"] != "")]
    dataset = panels[row["panel"]]
    features = standardise_columns(dataset.expression.to_numpy()).astype(float)
    if min(features.shape) < 3:
        return create_placeholder("This takes three genes.")
    vectors, lengths, _ = scipy.sparse.linalg.svds(features, 2, rng=0)
    shares = lengths[::-1] ** 2 / np.square(features).sum()
    scores = pd.DataFrame((vectors * lengths)[:, ::-1].round(3), columns=["pc1", "pc2"])
    scores.insert(0, "sample", dataset.samples.index)
    audited = confounders[(confounders[KEYS] == row[KEYS]).all(axis="columns")]
    ranked = audited.sort_values(["p_added", "p_outcome"], ascending=[False, True])["variable"]
    columns = {**dataset.samples, TISSUE: dataset.structure[TISSUE]}
    names = [*ranked[: _MAX_VARIABLES - 2], *dataset.covariates, *ranked, *dataset.audit_candidates]
    variables = {name: columns[name] for name in names if name in columns}
    variables = {
        f"{row['name']} (outcome)": _convert_outcome(dataset.outcomes[row["drug"]]),
        **dict(list(variables.items())[:_MAX_VARIABLES]),
    }
    drawn = np.sort(np.random.default_rng(0).permutation(len(scores))[:_MAX_SAMPLES])
    values = pd.concat(
        scores.assign(variable=name, level=_assign_levels(column).to_numpy()).iloc[drawn]
        for name, column in variables.items()
    )
    chart = create_chart(values.reset_index(drop=True), width=100 + 260 * min(len(variables), 3))
    x, y = (f"PC{number} ({share:.0%})" for number, share in enumerate(shares, start=1))
    for axes, facet in iter_facets(
        chart, "variable", row_height=300, xticks=[], yticks=[], xlabel=x, ylabel=y
    ):
        by_level = facet.groupby("level")
        for index, level in enumerate(sorted(by_level.groups, key=lambda level: level == _OTHER)):
            points, colour = (
                by_level.get_group(level),
                GREY if level == _OTHER else get_colour(index),
            )
            axes.plot(points["pc1"], points["pc2"], "o", color=colour, label=format_label(level))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.1), ncols=2, fontsize=7)
    return chart


def _convert_outcome(outcome: Outcome) -> pd.Series:
    """Return the class names, or else the one target that a model fits."""
    if outcome.classes:
        return pd.Series(outcome.values).map(dict(enumerate(outcome.classes)))
    rows = np.flatnonzero(outcome.is_observed)
    return pd.Series(outcome[rows].targets[:, 0], rows).reindex(range(len(outcome)))


def _assign_levels(column: pd.Series) -> pd.Series:
    """Return a label per sample: its third of a number, or its level if that is a common one."""
    if pd.api.types.is_float_dtype(column):
        thirds = ["1 lowest third", "2 middle third", "3 highest third"]
        column = pd.cut(column.rank(pct=True), [0, 1 / 3, 2 / 3, 1], labels=thirds).astype("str")
    common = column.value_counts().index[: len(COLOURS) - 2]
    return column.where(column.isin(common), _OTHER)
