"""Wiring of the labeling pipeline."""

from kedro.pipeline import Pipeline

from beatnull.pipelines.labeling import nodes
from beatnull.pipelines.wiring import create_node, create_stage


def create_pipeline() -> Pipeline:
    """Return the nodes of this stage."""
    return create_stage(
        "labeling",
        [
            create_node(nodes.label_responses, "tasks labelings"),
            create_node(nodes.assign_folds, "folds"),
        ],
    )
