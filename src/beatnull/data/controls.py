"""The synthetic panel of Bayer 2013, whose two outcomes are the controls of a study."""

import numpy as np
import pandas as pd

from beatnull.data.dataset import (
    CONTROL_PANEL,
    EXPRESSION,
    NEGATIVE_CONTROL,
    POSITIVE_CONTROL,
    Dataset,
    FeatureBlock,
)
from beatnull.data.outcomes import ContinuousOutcome


def simulate_control_dataset(seed: int, *, n_samples: int = 100, n_genes: int = 1000) -> Dataset:
    """Mix five latent states into noisy genes.

    The first state is the positive control, and a permutation of it is the negative control.
    """
    rng = np.random.default_rng(seed)
    states = rng.standard_normal((n_samples, 5))
    expression = states @ rng.standard_normal((5, n_genes))
    expression += rng.standard_normal(expression.shape)
    ids = pd.Index([f"sample{index:04}" for index in range(n_samples)], name="sample")
    genes = [f"gene{index:04}" for index in range(n_genes)]
    controls = [
        (POSITIVE_CONTROL, "simulated signal", states[:, 0]),
        (NEGATIVE_CONTROL, "simulated noise", rng.permutation(states[:, 0])),
    ]
    return Dataset(
        CONTROL_PANEL,
        {EXPRESSION: FeatureBlock(pd.DataFrame(expression, ids, genes))},
        {
            name: ContinuousOutcome(values, name=name, display_name=title, unit="sensitivity")
            for name, title, values in controls
        },
        samples=pd.DataFrame(index=ids),
        structure=pd.DataFrame(index=ids, columns=["tissue", "group"], dtype="str"),
        notes=[f"{n_samples} samples and {n_genes:,} genes were simulated from five states."],
    )
