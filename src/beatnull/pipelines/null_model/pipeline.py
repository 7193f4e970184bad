"""Wiring of the null_model pipeline."""

from kedro.pipeline import Pipeline

from beatnull.inference.comparison import tabulate_p_values
from beatnull.pipelines.null_model import nodes
from beatnull.pipelines.wiring import create_node, create_stage


def create_pipeline() -> Pipeline:
    """Return the nodes of this stage."""
    return create_stage(
        "null_model",
        [
            create_node(nodes.shuffle_responses, "null_scores null_gene_effects"),
            create_node(tabulate_p_values, "p_values"),
            create_node(nodes.assign_study_verdicts, "verdicts confounders"),
        ],
    )
