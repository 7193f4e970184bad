"""Create Matplotlib figures in one style. `beatnull.reporting.export` turns them into files."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# The Okabe-Ito palette, which stays distinct under colour blindness and in greyscale. Its black is
# lightened, because kedro-viz has a dark background.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#707070", "#F0E442")
GREY = "#9a9a9a"
PALE_BLUE = "#dcecf7"
_MAX_LABEL_LENGTH = 48


class Chart(NamedTuple):
    """A figure, and the table of its plotted values. If ``values`` is empty, it is not exported."""

    figure: Figure
    values: pd.DataFrame


def get_colour(index: int) -> str:
    """Return the colour of the series with this index."""
    return COLOURS[index % len(COLOURS)]


def get_line_style(index: int) -> dict[str, Any]:
    """Return a colour and a dash pattern that together differ for every series."""
    cycle = index // len(COLOURS)
    return {"color": get_colour(index), "linestyle": (0, (2.5 / cycle, 1)) if cycle else "-"}


def format_label(text: object) -> str:
    """Truncate a user's name. A space precedes a leading underscore, which legends would skip."""
    label = f" {text}" if str(text).startswith("_") else str(text)
    is_short = len(label) <= _MAX_LABEL_LENGTH
    return label if is_short else f"{label[: _MAX_LABEL_LENGTH - 13]}…{label[-12:]}"


def create_chart(values: pd.DataFrame, *, width: int = 860, height: int = 330) -> Chart:
    """Return a chart without axes. ``width`` and ``height`` are in CSS pixels."""
    from matplotlib.figure import Figure

    return Chart(Figure((width / 96, height / 96), dpi=96, layout="constrained"), values)


def create_plot(
    values: pd.DataFrame, *, width: int = 380, height: int = 330, **properties: Any
) -> tuple[Chart, Axes]:
    """Return a chart and its only axes, which have the `Axes.set` ``properties``."""
    chart = create_chart(values, width=width, height=height)
    return chart, chart.figure.add_subplot(**properties)


def create_small_plot(values: pd.DataFrame, **properties: Any) -> tuple[Chart, Axes]:
    """Return a plot with numeric axes and fixed margins, which is drawn in half the time."""
    chart = create_chart(values, width=380, height=330)
    chart.figure.set_layout_engine(None)
    axes = chart.figure.add_axes((0.17, 0.14, 0.79, 0.77), **properties)
    axes.locator_params(nbins=5)
    axes.xaxis.set_label_coords(0.5, -0.1)
    axes.yaxis.set_label_coords(-0.16, 0.5)
    return chart, axes


def create_placeholder(reason: str) -> Chart:
    """Return a chart without values, which shows ``reason`` in kedro-viz and in notebooks."""
    chart, axes = create_plot(pd.DataFrame(), frame_on=False, xticks=[], yticks=[])
    axes.text(0.5, 0.5, reason, ha="center")
    return chart


def iter_facets(
    chart: Chart, by: Any, *, max_columns: int = 3, row_height: int = 250, **properties: Any
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Yield titled axes and the rows of ``chart.values`` for each group of ``by``.

    The figure's height is set to ``row_height`` pixels per row of axes.
    """
    groups = chart.values.groupby(by, sort=False)
    column_count = min(max_columns, len(groups))
    row_count = -(-len(groups) // column_count)
    chart.figure.set_figheight((row_height * row_count + 60) / chart.figure.dpi)
    for index, (title, rows) in enumerate(groups, start=1):
        position = row_count, column_count, index
        yield chart.figure.add_subplot(*position, title=format_label(title), **properties), rows


def set_categories(axis: Any, names: Iterable[object]) -> None:
    """Label the positions 0, 1, ... of ``axis``. Long labels on an x axis are rotated."""
    labels = [format_label(name) for name in names]
    is_crowded = axis.axis_name == "x" and len("".join(labels)) > 32
    rotation = {"rotation": 35, "ha": "right"} if is_crowded else {}
    axis.set_ticks(range(len(labels)), labels, **rotation)


def compute_offset(index: int, count: int) -> float:
    """Return the offset from a category's position of series ``index`` among ``count``."""
    return 0.8 * (index + 0.5) / count - 0.4


def draw_bars(
    axes: Axes, table: pd.DataFrame, colours: Mapping[str, str], *, horizontal: bool = False
) -> None:
    """Draw a group of bars per row of ``table``, with a bar for each column in ``colours``."""
    draw = axes.barh if horizontal else axes.bar
    for index, (name, colour) in enumerate(colours.items()):
        positions = np.arange(len(table)) + compute_offset(index, len(colours))
        draw(positions, table[name], 0.8 / len(colours), color=colour, label=name)
    set_categories(axes.yaxis if horizontal else axes.xaxis, table.index)


def draw_heatmap(
    axes: Axes, table: pd.DataFrame, colours: list[str], digits: int, **limits: Any
) -> None:
    """Draw ``table`` as labelled cells, with ``colours`` from ``vmin`` to ``vmax``."""
    from matplotlib.colors import LinearSegmentedColormap

    colormap = LinearSegmentedColormap.from_list("", colours)
    y_edges, x_edges = (np.arange(size + 1) - 0.5 for size in table.shape)
    axes.pcolormesh(x_edges, y_edges, table.to_numpy(float), cmap=colormap, **limits)
    for (row, column), value in np.ndenumerate(table):
        axes.text(column, row, f"{value:.{digits}f}", ha="center", va="center", fontsize=7.5)
    set_categories(axes.xaxis, table.columns)
    set_categories(axes.yaxis, table.index)
    axes.invert_yaxis()


def add_legend(chart: Chart) -> Chart:
    """Add one legend above all axes, with an entry per distinct label, and return ``chart``."""
    handles = {
        label: handle
        for axes in chart.figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    widest = 40 + 7 * max(map(len, handles), default=0)  # in pixels
    ncols = int(np.clip(chart.figure.bbox.width // widest, 1, 4))
    chart.figure.set_figheight(chart.figure.get_figheight() + 0.17 * ((len(handles) - 1) // ncols))
    chart.figure.legend(handles.values(), handles, loc="outside upper left", ncols=ncols)
    return chart
