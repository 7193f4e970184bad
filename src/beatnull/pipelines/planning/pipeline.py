"""Wiring of the planning pipeline."""

from kedro.pipeline import Pipeline

from beatnull.pipelines.planning import nodes
from beatnull.pipelines.wiring import create_node, create_stage


def create_pipeline() -> Pipeline:
    """Return the nodes of this stage."""
    return create_stage("planning", [create_node(nodes.plan_sample_sizes, "sample_sizes plans")])
