"""Export charts: Matplotlib writes SVG and PNG, and plotly converts the figure to its JSON."""

import html
import io
import json
import logging
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from beatnull.io.readers.writing import format_csv
from beatnull.reporting.plotting import Chart, format_label

_PRINT_DPI = 192
_MID_GREY = "#808080"  # legible on white, and on the dark background of kedro-viz
_PLOTLY_AXIS = {"automargin": True, "tickfont_size": 11, "title": {"font_size": 12, "standoff": 4}}
_PLOTLY_TITLE: dict[str, Any] = {"x": 0.5, "y": 1, "yanchor": "bottom", "showarrow": False}
_PLOTLY_TEXT: dict[str, Any] = {
    "showarrow": False,
    "bgcolor": "white",
    "font": {"color": "#1c1c1c", "size": 10},
}
_PLOTLY_LAYOUT = {
    "template": {},
    "width": None,
    "autosize": True,
    "barmode": "overlay",
    "font": {"color": _MID_GREY},
    "legend": {"orientation": "h", "x": 0, "y": 1, "yref": "container", "yanchor": "top"},
}
# Matplotlib takes a glyph from the first family that has it. These ship with Linux, macOS and
# Windows for Chinese, Japanese and Korean.
_CJK_FAMILIES = (
    "Noto Sans CJK JP|Noto Sans CJK SC|WenQuanYi Zen Hei|Droid Sans Fallback|Arial Unicode MS"
    "|Hiragino Sans|Microsoft YaHei|Yu Gothic|Malgun Gothic"
).split("|")
_STYLE_LOCK = threading.Lock()  # rcParams are global, and ThreadRunner runs nodes concurrently
_STYLE: Any = {
    "font.size": 8.5,
    "text.parse_math": False,  # a $ in a user's name does not start a formula
    "svg.fonttype": "none",
    "svg.hashsalt": "beatnull",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "lines.markeredgewidth": 0,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.handlelength": 1.2,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 0.9,
}


@contextmanager
def apply_style() -> Iterator[None]:
    """Set the report's rcParams in place of the user's. Draw and export within this context."""
    import matplotlib.style

    style = ["default", _STYLE, {"font.family": _list_font_families()}]
    with _STYLE_LOCK, matplotlib.style.context(style), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # missing glyphs, and labels that do not fit
        warnings.filterwarnings("ignore", "The converter attribute")  # read by plotly
        # A fallback font with other weights than those asked for is logged as a warning.
        logger = logging.getLogger("matplotlib.font_manager")
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        finally:
            logger.disabled = was_disabled


@cache
def _list_font_families() -> list[str]:
    from matplotlib.font_manager import get_font_names

    return ["DejaVu Sans", *filter(set(get_font_names()).__contains__, _CJK_FAMILIES), "sans-serif"]


def export_files(name: str, chart: Chart) -> dict[str, bytes]:
    """Return ``name``.svg, .png and .csv by file name, or nothing if ``chart`` has no values."""
    if chart.values.empty:
        return {}
    figure, svg, png = chart.figure, io.BytesIO(), io.BytesIO()
    dpi = min(_PRINT_DPI, 30_000 / figure.get_figheight())
    figure.savefig(png, format="png", dpi=dpi, pil_kwargs={"compress_level": 3})
    figure.set_layout_engine(None)  # reuses the layout that the PNG computed
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return {
        f"{name}.svg": re.sub(rb"\s*\n\s*", b" ", svg.getvalue()),
        f"{name}.png": png.getvalue(),
        f"{name}.csv": format_csv(chart.values).encode(),
    }


def render_files(
    name: str, title: str, draw: Callable[..., Chart], *arguments: Any
) -> dict[str, bytes]:
    """Return `export_files` of ``draw(*arguments)``, with any ``title`` above its first axes."""
    with apply_style():
        chart = draw(*arguments)
        if title:
            chart.figure.axes[0].set_title(format_label(title), y=1)
        return export_files(name, chart)


def render_figure(
    name: str, draw: Callable[..., Chart], datasets: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """Return the plotly JSON and the files of ``draw(**datasets)``."""
    with apply_style():
        files = export_files(name, chart := draw(**datasets))
        return convert_to_plotly(chart), files


def convert_to_plotly(chart: Chart) -> dict[str, Any]:
    """Return ``chart`` as plotly JSON that is legible on a light and on a dark background.

    This removes the text from the axes of ``chart``, so call `export_files` first.
    """
    from plotly.tools import mpl_to_plotly
    from plotly.utils import PlotlyJSONEncoder

    annotations = list(_pop_annotations(chart))
    figure = mpl_to_plotly(chart.figure).update_xaxes(_PLOTLY_AXIS).update_yaxes(_PLOTLY_AXIS)
    layout = figure.layout.to_plotly_json() | _PLOTLY_LAYOUT | {"annotations": annotations}
    layout["showlegend"] = bool(chart.figure.legends)
    traces = figure.to_dict()["data"]
    # The converter drops the labels of bars, and repeats a legend entry for every facet.
    bars = (group for axes in chart.figure.axes for group in axes.containers)
    names: set[str | None] = {""}
    for trace in traces:
        name = next(bars).get_label() if trace["type"] == "bar" else trace.get("name", "")
        trace |= {"name": name, "legendgroup": name, "showlegend": name not in names}
        names.add(name)
    # plotly.js interprets HTML tags and entities in all text.
    encoded = json.dumps({"data": traces, "layout": layout}, cls=PlotlyJSONEncoder)
    return json.loads(html.escape(encoded, quote=False).replace('"#000000"', f'"{_MID_GREY}"'))


def _pop_annotations(chart: Chart) -> Iterator[dict[str, Any]]:
    """Remove the titles and texts from the axes, and yield them as plotly annotations.

    The converter misplaces titles, drops backgrounds, and takes quadratic time in their number.
    """
    for number, axes in enumerate(chart.figure.axes, start=1):
        x, y = (f"{name}{number}" if number > 1 else name for name in "xy")
        if title := axes.get_title():
            yield _PLOTLY_TITLE | {"text": title, "xref": f"{x} domain", "yref": f"{y} domain"}
            axes.set_title("")
        for text in list(axes.texts):
            position = dict(zip("xy", text.get_position(), strict=True), xref=x, yref=y)
            yield _PLOTLY_TEXT | position | {"text": text.get_text().replace("\n", "; ")}
            text.remove()
