"""Convert a run's results into MLflow parameters and metrics."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from beatnull.config import Parameters, flatten_settings
from beatnull.data.dataset import CONTROL_PANEL, KEYS, Dataset, Datasets
from beatnull.execution.cache import compute_fingerprint
from beatnull.inference.significance import ALPHA
from beatnull.meta_learning import replication
from beatnull.reporting import answers
from beatnull.reporting.formatting import Row, group_records
from beatnull.tracking.recorder import Record, Run, escape_markdown

RECORDED = {
    "report",
    "plans",
    "models",
    "validation",
    "cohort",
    "blocks",
    "gene_sets",
    "thresholds",
    "forecast_validation",
    "panels",
    "scores",
    "p_values",
    "verdicts",
    "data_sets",
    "forecast",
    "regressor_scores",
}
"""The datasets that `describe_run` and the terminal read, where a run made them."""

_MAX_ROWS = 25  # of a screen's outcomes, of gene sets and of cut-offs
_MAX_STUDY_OUTCOMES = 1000
_MAX_DETAILED_OUTCOMES = 10  # with a run per pair and a logged model; each takes about a second
_COMPARED_SETTINGS = (
    "seed ingestion.most_variable_genes modeling.folds modeling.repeats modeling.trees "
    "null_model.permutations assay.max_genes assay.threshold"
).split()
_FORECAST_RECORDS = {  # by dataset: the level of its runs, and the columns that name them
    "forecast": ("forecast", ["dataset", "classifier", "n_samples"]),
    "forecast_validation": ("experiment", ["forecast_from"]),
    "regressor_scores": ("experiment", replication.KEYS),
}
_FILTER_ADVICE = (
    "Filter by tags.level = 'outcome' for each outcome's performance, or by tags.level = 'model' "
    "for each model's scores."
)


def collect_settings(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return, under dotted names, the parameters that results depend on."""
    return flatten_settings(
        Parameters.model_construct(**parameters).model_dump(
            exclude={"n_jobs", "scheduler", "cache", "tracking_uri"}
        )
    )


def describe_run(settings: dict[str, Any], results: Mapping[str, Any]) -> Run:
    """Describe a run by those of the `RECORDED` datasets that it has."""
    panels, data_sets = results.get("panels", {}), results.get("data_sets", [])
    names = [
        *(name for name in panels if name != CONTROL_PANEL),
        *(
            f"{name}, with saved models"
            for name in results.get("cohort", ())
            if "validation" in results
        ),
        *(data_set.name for data_set in data_sets),
    ]
    # The inputs are numbered, because MLflow allows few characters in a parameter's name.
    for number, panel in enumerate(panels.values(), start=1):
        settings[f"data.panel_{number}"] = panel.name
        settings[f"data.panel_{number}_fingerprint"] = _hash_dataset(panel)
    settings |= {
        f"data.set_{number}": f"{data_set.name} {compute_fingerprint(data_set.X, data_set.y)}"
        for number, data_set in enumerate(data_sets, start=1)
    }
    shared = {name.rpartition(".")[2]: settings[name] for name in _COMPARED_SETTINGS}
    metrics, parts, outcomes = dict[str, float](), list[Record](), list[dict[str, Any]]()
    notes = ["Open report.html under Artifacts."] if "report" in results else []
    if "verdicts" in results:
        outcomes = answers.answer_outcomes(
            results["verdicts"], results.get("plans"), results.get("models", ())
        )
        metrics["n_drugs"] = len(outcomes)
        metrics["n_predictable"] = sum(row["verdict"] == "predictable" for row in outcomes)
        notes.insert(0, escape_markdown(answers.summarize_answers(outcomes, "outcome")))
        parts += _build_verdict_records(outcomes, results, shared)
    if "validation" in results:
        rows = answers.answer_validation(results["validation"])
        keys = ["drug", "name", "verdict", "metric", "adjusted_for"]
        parts += [_build_outcome_record(f"{row['name']}, validated", row, keys, {}) for row in rows]
    if len(gene_sets := results.get("gene_sets", ())):
        metrics["n_gene_sets_found"] = int(gene_sets["q_value"].le(ALPHA).sum())
        results = {**results, "gene_sets": gene_sets.nsmallest(_MAX_ROWS, "p_value")}
    for name, (level, keys, row_count) in {
        "blocks": ("block", ["block"], 4 * _MAX_ROWS),
        "thresholds": ("threshold", [], _MAX_ROWS),
        "gene_sets": ("gene_set", ["gene_set"], _MAX_ROWS),
    }.items():
        if len(table := results.get(name, ())):
            table = _add_names(table.head(row_count), panels)
            parts += _build_records(table, level, ["name", *keys, "panel"], shared)
    if "scores" in results:
        parts += _build_model_records(results, outcomes, shared)
    for name, (level, keys) in _FORECAST_RECORDS.items():
        if (table := results.get(name)) is not None:
            is_scores = name == "regressor_scores"
            table = table.query("characteristics == 'paper'") if is_scores else table
            parts += _build_records(table, level, keys, {})
    title, description = f"study of {', '.join(names) or 'a corpus'}", [*notes, _FILTER_ADVICE]
    # MLflow lists the latest run first, and the outcomes belong at the top.
    return Run(Record(title, settings, metrics, "study", " ".join(description)), parts[::-1])


def _build_verdict_records(
    outcomes: list[dict[str, Any]], results: Mapping[str, Any], shared: dict[str, Any]
) -> list[Record]:
    """Return a record per outcome, which has each pair's score as ``model/labeling/metric``."""
    pairs = group_records(results.get("p_values", pd.DataFrame()))
    keys, records = [*KEYS, "name", "verdict", "metric", "adjusted_for"], []
    has_several_panels = len({row["panel"] for row in outcomes}) > 1
    for index, row in enumerate(outcomes[: _MAX_STUDY_OUTCOMES if pairs else _MAX_ROWS]):
        key = row["panel"], row["drug"]
        scores = {
            "{model}/{labeling}/{metric}".format_map(pair): pair["score"] for pair in pairs[key]
        }
        name = f"{row['name']} in {row['panel']}" if has_several_panels else row["name"]
        model_file = row["model_file"] if index < _MAX_DETAILED_OUTCOMES else ""
        record = _build_outcome_record(name, row | scores, keys, shared)
        records.append(record._replace(model_file=model_file))
    return records


def _build_outcome_record(name: str, row: Row, keys: list[str], shared: dict[str, Any]) -> Record:
    answer = row["answer"]
    description = escape_markdown(f"{answer.reply}. {answer.signal} {answer.numbers}")
    return _build_record(row, "outcome", keys, shared)._replace(name=name, description=description)


def _add_names(table: pd.DataFrame, panels: Datasets) -> pd.DataFrame:
    names = {
        (panel.name, drug): outcome.display_name
        for panel in panels.values()
        for drug, outcome in panel.outcomes.items()
    }
    keys = table[KEYS].itertuples(index=False, name=None)
    return table.assign(name=[names.get(key) or key[1] for key in keys])


def _hash_dataset(panel: Dataset) -> str:
    return compute_fingerprint(
        *(block.values.to_numpy() for block in panel.blocks.values()),
        *(outcome.values for outcome in panel.outcomes.values()),
        [list(block.values.columns) for block in panel.blocks.values()],
        list(panel.outcomes),
        panel.structure.to_csv(),
    )


def _build_model_records(
    results: Mapping[str, Any], outcomes: list[dict[str, Any]], shared: dict[str, Any]
) -> list[Record]:
    """Return a record per pair for the first ``outcomes``, and for the controls."""
    scores, keys = results["scores"], [*KEYS, "model", "labeling"]
    first = pd.DataFrame(outcomes or scores, columns=KEYS).drop_duplicates()
    is_first = pd.MultiIndex.from_frame(scores[KEYS]).isin(
        pd.MultiIndex.from_frame(first.head(_MAX_DETAILED_OUTCOMES))
    )
    scores = scores[is_first | (scores["panel"] == CONTROL_PANEL)]
    metrics = scores.groupby([*keys, "metric"], sort=False)["score"].mean().unstack("metric")
    if "p_values" in results:
        metrics = metrics.join(results["p_values"].set_index(keys)[["p_value", "n_permutations"]])
    table = _add_names(metrics.reset_index(), results["panels"])
    return _build_records(table, "model", ["name", "model", "labeling", "panel"], shared)


def _build_records(
    table: pd.DataFrame, level: str, keys: list[str], shared: dict[str, Any]
) -> list[Record]:
    return [_build_record(row, level, keys, shared) for row in table.to_dict("records")]


def _build_record(row: Row, level: str, keys: list[str], shared: dict[str, Any]) -> Record:
    """Return a record that is named by ``keys``, with the other numbers of ``row`` as metrics."""
    parameters = {name: row[name] for name in (*keys, *KEYS) if name in row and pd.notna(row[name])}
    metrics = {
        name: value
        for name, value in row.items()
        if name not in parameters and type(value) in (int, float) and pd.notna(value)
    }
    return Record(" / ".join(str(row[key]) for key in keys), parameters | shared, metrics, level)
