"""Wiring of the validation pipeline."""

from kedro.pipeline import Pipeline

from beatnull.pipelines.validation import nodes
from beatnull.pipelines.wiring import create_node, create_stage


def create_pipeline() -> Pipeline:
    """Return the nodes of this stage."""
    return create_stage(
        "validating",
        [
            create_node(nodes.read_cohort, "cohort"),
            create_node(nodes.evaluate_models, "validation cohort_predictions confounders"),
            create_node(nodes.evaluate_cohort_thresholds, "thresholds decision_curves"),
            create_node(nodes.recalibrate_models, "recalibrated_models"),
        ],
    )
