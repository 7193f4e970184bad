"""The pipelines that ``kedro run --pipeline`` knows."""

from functools import cache
from importlib import import_module

from kedro.pipeline import Pipeline

_STUDY = (
    "ingestion",
    "labeling",
    "screening",
    "modeling",
    "null_model",
    "factor_analysis",
    "interpretation",
    "planning",
    "prediction",
    "assay",
)


@cache
def register_pipelines() -> dict[str, Pipeline]:
    """Register each stage with its ancestors, so that it can run in an empty workspace.

    ``assess``, ``screen``, ``forecast``, ``validate`` and ``learn`` are those of the commands.
    """
    stages = {name: _import_pipeline(name) for name in (*_STUDY, "meta_learning")}
    analyses = Pipeline(stages.values())
    everything = analyses + _import_pipeline("reporting", "study", "forecast", "experiments")
    return {
        "__default__": everything,
        **{
            name: analyses.to_nodes(*(node.name for node in stage.nodes))
            for name, stage in stages.items()
        },
        "reporting": everything,
        "assess": Pipeline(
            [*(stages[name] for name in _STUDY), _import_pipeline("reporting", "study")]
        ),
        "screen": analyses.to_outputs("tasks")
        + _import_pipeline("screening", "screen")
        + _import_pipeline("interpretation", "screen")
        + _import_pipeline("reporting", "screen"),
        "forecast": analyses.to_outputs("forecast", "likeness")
        + _import_pipeline("reporting", "forecast"),
        "validate": _import_pipeline("validation") + _import_pipeline("reporting", "validation"),
        "learn": analyses.to_outputs("forecast_validation"),
    }


def _import_pipeline(name: str, *arguments: str) -> Pipeline:
    return import_module(f"beatnull.pipelines.{name}.pipeline").create_pipeline(*arguments)
