"""Wiring of the interpretation pipeline."""

from kedro.pipeline import Pipeline

from beatnull.inference.block_comparison import compare_blocks
from beatnull.inference.gene_sets import run_gene_set_tests
from beatnull.inference.signatures import compare_with_random_genes
from beatnull.pipelines.interpretation import nodes
from beatnull.pipelines.wiring import create_node, create_stage


def create_pipeline(purpose: str = "study") -> Pipeline:
    """Return the nodes of a ``study``, or only those that a ``screen`` has too."""
    shared = [create_node(compare_blocks, "blocks"), create_node(run_gene_set_tests, "gene_sets")]
    if purpose == "screen":
        return create_stage("interpretation", shared)
    return create_stage(
        "interpretation",
        [
            create_node(nodes.measure_tissue, "tissue_baselines"),
            create_node(nodes.rank_genes, "genes"),
            create_node(compare_with_random_genes, "signature"),
            *shared,
        ],
    )
