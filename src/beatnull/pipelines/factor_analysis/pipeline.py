"""Wiring of the factor_analysis pipeline."""

from kedro.pipeline import Pipeline

from beatnull.factor_analysis.agreement import compare_panels
from beatnull.factor_analysis.hypotheses import evaluate_hypotheses
from beatnull.pipelines.factor_analysis import nodes
from beatnull.pipelines.wiring import create_node, create_stage


def create_pipeline() -> Pipeline:
    """Return the nodes of this stage."""
    return create_stage(
        "factor_analysis",
        [
            create_node(nodes.grow_factor_tree, "factor_tree"),
            create_node(nodes.rank_factors, "factor_importance"),
            create_node(compare_panels, "panel_agreement"),
            create_node(nodes.subsample_panels, "learning_curves"),
            create_node(evaluate_hypotheses, "hypotheses"),
        ],
    )
