"""Wiring of the screening pipeline."""

from kedro.pipeline import Pipeline

from beatnull.pipelines.screening import nodes
from beatnull.pipelines.wiring import create_node, create_stage


def create_pipeline(purpose: str = "study") -> Pipeline:
    """Return the first tests of a ``study``, or the verdicts of a ``screen``."""
    if purpose == "screen":
        return create_stage("screening", [create_node(nodes.screen_drugs, "verdicts confounders")])
    node = create_node(nodes.test_outcomes, "first_tests provisional_verdicts")
    return create_stage("screening", [node])
