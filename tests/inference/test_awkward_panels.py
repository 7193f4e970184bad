import numpy as np
import pandas as pd
import pytest
from helpers import SMALL

import beatnull

SKIPPED_SEEDS = {3, 6, 9, 11, 12, 14}
SETTINGS = SMALL | {"null_model.permutations": 19, "factor_analysis.subsamples": 2}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(15))
def test_tiny_gappy_and_grouped_panels_get_a_verdict_without_a_warning(seed):
    rng = np.random.default_rng(seed)
    n_samples, n_genes = rng.choice([10, 11, 13, 26]), rng.choice([1, 2, 7, 60])
    X = rng.normal(8, 1, (n_samples, n_genes)).round(rng.choice([0, 2]))
    X[3:][rng.random(X[3:].shape) < rng.choice([0, 0.3])] = np.nan
    order, noise = np.arange(n_samples), rng.normal(size=n_samples)
    unit, y = [
        ("sensitivity", noise),
        ("sensitivity", np.minimum(noise, 0)),
        ("sensitivity", np.sign(noise)),
        ("class", np.where(order < 4, "a", "b")),
        ("class", order % 3),
    ][seed % 5]
    samples = pd.DataFrame(
        {"tissue": rng.choice(["a", "b", "c", ""], n_samples), "group": order // rng.choice([1, 2])}
    )
    study = beatnull.assess(
        pd.DataFrame(X).add_prefix("g"), pd.Series(y), unit=unit, samples=samples, params=SETTINGS
    )
    assert seed % 3 or "<h1>" in study.report
    (verdict,) = study.verdicts.itertuples()
    # In these panels, gaps and ties leave too few samples or values.
    if verdict.verdict == "skipped":
        assert seed in SKIPPED_SEEDS, verdict.note
        assert verdict.note.startswith("Skipped")
    else:
        assert seed not in SKIPPED_SEEDS
        assert 0 < verdict.p_value <= 1
