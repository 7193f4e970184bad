"""The words for outcomes, audit findings and models, and the sentence on feature blocks."""

from collections import Counter
from collections.abc import Sequence

from beatnull.inference.significance import ALPHA
from beatnull.reporting.formatting import Row

OUTCOME_NOUNS = {"pic50": "drug", "sensitivity": "response"}
ACTION_WORDS = {
    "unrelated_to_outcome": "It is not linked to the outcome.",
    "unrelated_to_genes": "The genes follow it only through the outcome.",
    "signal_beyond_it": "The signal holds beyond it.",
    "explains": "No signal was shown beyond it.",
    "indistinguishable": "It gives the outcome, and was taken for a batch.",
    "taken_for_subtype": "It gives the outcome, and was taken for a subtype or a recoding.",
    "undecided": "There were too few shuffles to decide.",
}
MODEL_WORDS = {
    "elastic_net": "the elastic net",
    "l1_logistic": "lasso logistic regression",
    "pca_forest": "a forest on principal components",
    "pca_svm": "a support vector machine on principal components",
    "svm": "a support vector machine",
    "random_forest": "a random forest",
    "two_stage_forest": "a two-stage forest",
    "ridge": "ridge Cox regression",
}


def describe_blocks(rows: Sequence[Row]) -> str:
    """Say in one sentence which blocks are worth measuring, from the rows of ``blocks.csv``."""
    counts = Counter(row["block"] for row in rows if row["q_added"] <= ALPHA)
    others = [name for name in dict.fromkeys(row["block"] for row in rows) if name not in counts]
    if not counts:
        return "No block was shown to add to the others, so these samples justify one at most."
    n_outcomes = len(rows) // (len(counts) + len(others))
    names = [
        f"{name} (for {count} of {n_outcomes} outcomes)" if n_outcomes > 1 else name
        for name, count in counts.most_common()
    ]
    rest = f"; not shown to add: {', '.join(others)}" if others else ""
    return f"Worth measuring beside the other blocks: {', '.join(names)}{rest}."
