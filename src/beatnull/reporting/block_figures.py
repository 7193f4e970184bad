"""The figures of feature blocks and of gene sets."""

import pandas as pd

from beatnull.data.dataset import KEYS
from beatnull.inference.significance import ALPHA
from beatnull.reporting.plotting import (
    COLOURS,
    GREY,
    Chart,
    create_chart,
    create_placeholder,
    iter_facets,
    set_categories,
)

_MAX_OUTCOMES = 4
_MAX_ROWS = 12


def draw_block_gains(blocks: pd.DataFrame) -> Chart:
    """Draw what each block adds to the covariates and all other blocks, with its interval."""
    if (rows := blocks.dropna(subset="gain")).empty:
        return create_placeholder("No block has enough samples.")
    return _draw_intervals(rows, "block", "gain", "q_added", "Gain over the other blocks")


def draw_set_effects(gene_sets: pd.DataFrame) -> Chart:
    """Draw the effects of the most significant gene sets, with their intervals."""
    return _draw_intervals(gene_sets, "gene_set", "effect", "q_value", "Partial correlation")


def _draw_intervals(table: pd.DataFrame, label: str, value: str, q: str, title: str) -> Chart:
    """Draw a facet for each of the outcomes with the smallest ``q``. Significant rows are blue."""
    ranked = table.sort_values(q, kind="stable")
    rows = ranked[ranked.groupby(KEYS, sort=False).ngroup() < _MAX_OUTCOMES].groupby(KEYS)
    columns = [value, f"{value}_low", f"{value}_high"]
    chart = create_chart(rows.head(_MAX_ROWS)[[*KEYS, label, *columns, q]])
    height = 70 + 20 * min(rows.size().max(), _MAX_ROWS)
    for axes, facet in iter_facets(chart, "drug", max_columns=1, row_height=height, xlabel=title):
        axes.plot([0, 0], [-0.5, len(facet) - 0.5], ":", color=GREY)
        for index, (centre, low, high, q_value) in enumerate(facet[[*columns, q]].to_numpy()):
            colour = COLOURS[0] if q_value <= ALPHA else GREY
            axes.plot([low, high], [index, index], color=colour)
            axes.plot([centre], [index], "o", color=colour)
        set_categories(axes.yaxis, facet[label])
        axes.invert_yaxis()
    return chart
