"""Nodes of the reporting pipeline. Rendered files are passed on as bytes by file name."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Sequence
from inspect import signature
from typing import Any

import pandas as pd

from beatnull.data.dataset import CONTROL_PANEL, KEYS, Dataset, Datasets
from beatnull.execution.progress import Progress
from beatnull.execution.workers import Workers
from beatnull.preprocessing.covariates import encode_group_codes
from beatnull.reporting import assay_figures
from beatnull.reporting.audit_figures import draw_principal_components
from beatnull.reporting.block_figures import draw_block_gains, draw_set_effects
from beatnull.reporting.export import render_figure, render_files
from beatnull.reporting.outcome_figures import draw_outlook
from beatnull.reporting.outcome_views import format_stem, get_view
from beatnull.reporting.page import render_template
from beatnull.reporting.plotting import Chart

_MIN_PARALLEL_FIGURES = 4


def draw_overview_figures(
    figures: Sequence[Callable[..., Chart]], workers: Workers, **datasets: Any
) -> list[Any]:
    """Draw the overview figures. Returns each as plotly JSON, and last the files of all."""
    calls = [
        (get_figure_name(draw), draw, {name: datasets[name] for name in signature(draw).parameters})
        for draw in figures
    ]
    previews, files = zip(*_map_calls(render_figure, calls, workers), strict=True)
    return [*previews, write_images(*files)]


def get_figure_name(draw: Callable[..., Chart]) -> str:
    """Return NAME of the function ``draw_NAME``."""
    return draw.__name__.removeprefix("draw_")


def draw_outcome_figures(
    held_out: pd.DataFrame,
    sample_sizes: pd.DataFrame,
    verdicts: pd.DataFrame,
    panels: Datasets,
    workers: Workers,
) -> dict[str, bytes]:
    """Render the predictions and the sample size forecast of every tested outcome."""
    names, outlooks = verdicts.set_index(KEYS)["name"], sample_sizes.groupby(KEYS)
    calls = list[tuple[Any, ...]]()
    for (panel, drug), rows in held_out[held_out["panel"] != CONTROL_PANEL].groupby(KEYS):
        stem = format_stem(panel, drug, name := names[panel, drug])
        calls += _iter_calls(stem, name, rows, panels[panel])
        outlook = outlooks.get_group((panel, drug))
        calls.append((f"{stem}-more_samples", name, draw_outlook, outlook))
    return write_images(*_map_calls(render_files, calls, workers))


def draw_audit_figures(
    panels: Datasets, verdicts: pd.DataFrame, confounders: pd.DataFrame
) -> dict[str, bytes]:
    """Render the leading principal components against an outcome and the audited variables."""
    return render_files(
        "principal_components", "", draw_principal_components, panels, verdicts, confounders
    )


def draw_block_figures(blocks: pd.DataFrame, gene_sets: pd.DataFrame) -> dict[str, bytes]:
    """Render the gains of the feature blocks and the effects of the gene sets, if there are any."""
    figures = (
        ("block_gains", draw_block_gains, blocks),
        ("set_effects", draw_set_effects, gene_sets),
    )
    return write_images(
        *(render_files(name, "", draw, table) for name, draw, table in figures if len(table))
    )


def draw_assay_figures(**tables: pd.DataFrame) -> dict[str, bytes]:
    """Render the decision curves and the signatures' sizes, where there are any."""
    return write_images(
        *(
            render_files(name, "", getattr(assay_figures, f"draw_{name}"), table)
            for name, table in tables.items()
            if len(table)
        )
    )


def draw_cohort_figures(
    cohort_predictions: pd.DataFrame, cohort: Datasets, workers: Workers
) -> dict[str, bytes]:
    """Render the predictions of every model in a validation cohort."""
    calls = [
        call
        for (panel, drug), rows in cohort_predictions.groupby(KEYS)
        for call in _iter_calls(format_stem(panel, drug, drug), drug, rows, cohort[panel])
    ]
    return write_images(*_map_calls(render_files, calls, workers))


def write_images(*files: dict[str, bytes]) -> dict[str, bytes]:
    """Merge the files of all figures."""
    return dict(ChainMap(*files))


def write_report(*sections: str) -> str:
    """Join the HTML of the sections into one page that needs no network."""
    return render_template("page", sections=sections)


def _iter_calls(
    stem: str, title: str, predictions: pd.DataFrame, dataset: Dataset
) -> Iterator[tuple[Any, ...]]:
    """Yield the arguments of `render_files` for each figure of an outcome's predictions."""
    groups = dataset.structure["group"].reindex(predictions["sample"])
    predictions = predictions.assign(group=encode_group_codes(groups))
    for suffix, draw in get_view(dataset).figures.items():
        yield f"{stem}-{suffix}", title, draw, predictions, dataset.unit


def _map_calls[Result](
    render: Callable[..., Result], calls: list[tuple[Any, ...]], workers: Workers
) -> Iterator[Result]:
    if len(calls) < _MIN_PARALLEL_FIGURES:
        workers = workers.model_copy(update={"n_jobs": 1})
    with Progress("Drawing figures", len(calls)) as progress:
        for result in workers.map(render, calls):
            yield result
            progress.advance()
