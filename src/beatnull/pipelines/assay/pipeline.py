"""Wiring of the assay pipeline."""

from kedro.pipeline import Pipeline

from beatnull.pipelines.assay import nodes
from beatnull.pipelines.wiring import create_node, create_stage
from beatnull.prediction.signature_models import tabulate_coefficients


def create_pipeline() -> Pipeline:
    """Return the nodes of this stage."""
    return create_stage(
        "assay",
        [
            create_node(tabulate_coefficients, "coefficients"),
            create_node(nodes.evaluate_thresholds, "thresholds decision_curves"),
        ],
    )
