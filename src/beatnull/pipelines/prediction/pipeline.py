"""Wiring of the prediction pipeline."""

from kedro.pipeline import Pipeline

from beatnull.pipelines.prediction import nodes
from beatnull.pipelines.wiring import create_node, create_stage
from beatnull.prediction.transfer import validate_across_panels


def create_pipeline() -> Pipeline:
    """Return the nodes of this stage."""
    return create_stage(
        "prediction",
        [
            create_node(nodes.fit_final_models, "models"),
            create_node(validate_across_panels, "across_panels"),
            create_node(nodes.predict_across_studies, "across_studies"),
        ],
    )
