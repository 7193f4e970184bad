"""The sections of the report: the inputs, the template context and the figures of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from beatnull.data.dataset import CONTROL_PANEL, EXPRESSION, KEYS, Datasets
from beatnull.inference.verdicts import describe_control_failures
from beatnull.meta_learning.answers import summarise_forecast
from beatnull.meta_learning.replication import compare_forest_with_linear_model, count_top_t_tests
from beatnull.prediction.held_out import MAX_REPEATS
from beatnull.reporting import answers, forecast_figures, plan_wording, study_figures
from beatnull.reporting.formatting import group_records
from beatnull.reporting.outcome_views import format_stem, get_view
from beatnull.reporting.page import render_template
from beatnull.reporting.plotting import Chart
from beatnull.reporting.wording import OUTCOME_NOUNS

_MAX_ANSWERS = 5
_MIN_SHOWN_GENES = 5
_TRANSFORMS = {
    "none": "Enter the values as the training file has them.",
    "log2": "Enter log2 of each value.",
    "log2_detected": "Enter log2 of each value.",
    "log2_plus_1": "Enter log2(value + 1).",
    "log2_cpm": "Enter log2(counts per million + 1).",
    "ct": "Enter 40 minus each Ct value.",
}
_OUTCOME_TABLES = "p_values", "sample_sizes", "plans", "genes", "signature", "across_studies"


class Section(NamedTuple):
    """One section of the report.

    Attributes
    ----------
    name : str
        The name of its template.
    inputs : str
        The datasets and parameters that the template receives, separated by spaces.
    build_context : callable
        Takes the inputs by keyword, and returns further or replaced template variables.
    figures : tuple of callable
        Each ``draw_NAME`` gives the dataset ``NAME_figure``, from those that its parameters name.
    """

    name: str
    inputs: str
    build_context: Callable[..., dict[str, Any]]
    figures: tuple[Callable[..., Chart], ...] = ()

    def render_html(self, **inputs: Any) -> str:
        """Return the HTML of the section."""
        return render_template(self.name, **inputs | self.build_context(**inputs))


def _build_screen_context(
    verdicts: pd.DataFrame, panels: Datasets, **inputs: Any
) -> dict[str, Any]:
    is_control = verdicts["panel"] == CONTROL_PANEL
    datasets = [panel for name, panel in panels.items() if name != CONTROL_PANEL]
    rows = answers.answer_outcomes(verdicts, inputs.get("plans"), inputs.get("models", ()))
    noun = OUTCOME_NOUNS.get(datasets[0].unit, "outcome")
    return {
        "outcomes": rows,
        "noun": noun,
        "summary": answers.summarize_answers(rows, noun),
        "max_answers": _MAX_ANSWERS,
        "has_controls": is_control.any(),
        "problems": describe_control_failures(verdicts),
        "panels": datasets,
        "progress": inputs.get("progress", ""),
    }


def _build_study_context(panels: Datasets, **inputs: Any) -> dict[str, Any]:
    context = _build_screen_context(panels=panels, **inputs)
    inputs["genes"] = _select_shown_genes(inputs["genes"], panels)
    records = {name: group_records(inputs[name]) for name in _OUTCOME_TABLES}
    for row in context["outcomes"]:
        key, panel = (row["panel"], row["drug"]), panels[row["panel"]]
        row |= {name: by_outcome[key] for name, by_outcome in records.items()}
        row |= {
            "proposal": plan_wording.compose_proposal(row, row["plans"]) if row["plans"] else "",
            "stem": format_stem(*key, row["name"]),
            "view": get_view(panel),
            "requested_features": [
                name for block in panel.blocks.values() for name in block.requested_features
            ],
            "class_counts": {},
            **get_view(panel).count_labels(panel.outcomes[row["drug"]]),
        }
    folds, null_scores = (
        inputs[name][inputs[name]["panel"] != CONTROL_PANEL] for name in ("folds", "null_scores")
    )
    return context | {
        "genes": inputs["genes"],
        "transforms": _TRANSFORMS,
        "remarks": {name: panel.remark for name, panel in panels.items()},
        "folds": (folds.groupby(KEYS)["fold"].max() + 1).tolist(),
        "repeats": folds.groupby(KEYS)["repeat"].max().clip(upper=MAX_REPEATS).tolist(),
        "null_scores": null_scores.groupby("test")["shuffle"].max().to_dict(),
    }


def _select_shown_genes(genes: pd.DataFrame, panels: Datasets) -> pd.DataFrame:
    """Keep the genes that stand out or that the user named, and each outcome's strongest."""
    named = [
        name for panel in panels.values() for name in panel.blocks[EXPRESSION].requested_features
    ]
    is_strongest = genes.groupby([*KEYS, "class"]).cumcount() < _MIN_SHOWN_GENES
    return genes[genes["stands_out"].eq(True) | genes["gene"].isin(named) | is_strongest]


def _build_validation_context(
    validation: pd.DataFrame, cohort: Datasets, **_: Any
) -> dict[str, Any]:
    (panel,) = cohort.values()
    rows = answers.answer_validation(validation)
    return {
        "panels": [panel],
        "view": get_view(panel),
        "outcomes": [
            row | {"stem": format_stem(panel.name, row["drug"], row["drug"])} for row in rows
        ],
        "summary": answers.summarize_answers(rows, "model"),
    }


def _build_forecast_context(
    forecast: pd.DataFrame, forecast_plans: pd.DataFrame, images: dict[str, bytes], **_: Any
) -> dict[str, Any]:
    return {
        "summaries": {name: summarise_forecast(rows) for name, rows in forecast.groupby("dataset")},
        "proposals": {
            name: plan_wording.describe_targets(rows.to_dict("records"), "AUC")
            for name, rows in forecast_plans.groupby("dataset")
        },
        "is_only_section": "simulated_regressors.svg" not in images,
    }


def _build_experiments_context(
    characteristic_importance: pd.DataFrame, regressor_scores: pd.DataFrame, **_: Any
) -> dict[str, Any]:
    return {
        "n_t_tests": count_top_t_tests(characteristic_importance),
        "forest_p_value": compare_forest_with_linear_model(regressor_scores),
    }


SECTIONS = {
    section.name: section
    for section in (
        Section(
            "screen",
            "verdicts confounders blocks gene_sets images panels ingestion seed",
            _build_screen_context,
        ),
        Section(
            "study",
            f"verdicts confounders panels images models {' '.join(_OUTCOME_TABLES)} hypotheses "
            "coefficients thresholds assay blocks gene_sets factor_importance panel_agreement "
            "across_panels folds null_scores ingestion seed modeling",
            _build_study_context,
            (
                study_figures.draw_larger_panels,
                study_figures.draw_factor_tree,
                study_figures.draw_p_values_by_drug,
                study_figures.draw_shared_drugs_by_panel,
                study_figures.draw_p_values_by_panel,
                study_figures.draw_class_thresholds,
                study_figures.draw_response_densities,
                study_figures.draw_error_by_sample_size,
            ),
        ),
        Section(
            "validation",
            "images validation confounders thresholds assay cohort seed",
            _build_validation_context,
        ),
        Section(
            "forecast",
            "images forecast forecast_plans likeness data_sets meta_learning seed",
            _build_forecast_context,
            (forecast_figures.draw_forecast_errors,),
        ),
        Section(
            "experiments",
            "images forecast_validation regressor_scores characteristic_importance meta_learning",
            _build_experiments_context,
            (
                forecast_figures.draw_simulated_regressors,
                forecast_figures.draw_real_regressors,
                forecast_figures.draw_simulated_ranking,
                forecast_figures.draw_ranking_agreement,
                forecast_figures.draw_real_ranking,
                forecast_figures.draw_held_out_errors,
                forecast_figures.draw_meta_data_set,
                forecast_figures.draw_regressor_densities,
            ),
        ),
    )
}
