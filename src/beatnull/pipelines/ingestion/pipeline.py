"""Wiring of the ingestion pipeline."""

from kedro.pipeline import Pipeline

from beatnull.pipelines.ingestion import nodes
from beatnull.pipelines.wiring import create_node, create_stage


def create_pipeline() -> Pipeline:
    """Return the nodes of this stage."""
    return create_stage("ingestion", [create_node(nodes.assemble_panels, "panels schemas")])
