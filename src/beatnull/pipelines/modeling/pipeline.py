"""Wiring of the modeling pipeline."""

from kedro.pipeline import Pipeline

from beatnull.pipelines.modeling import nodes
from beatnull.pipelines.wiring import create_node, create_stage


def create_pipeline() -> Pipeline:
    """Return the nodes of this stage."""
    return create_stage(
        "modeling",
        [
            create_node(nodes.cross_validate_models, "scores predictions gene_effects"),
            create_node(nodes.score_final_models, "performance held_out signature_sizes"),
        ],
    )
