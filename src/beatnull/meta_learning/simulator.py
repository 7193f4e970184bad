"""A port of simData from R's optBiomarker, and the simulations S1 to S9."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
from scipy.linalg import block_diag, toeplitz

_BASE_EXPRESSION = 5
_MAX_ATTEMPTS = 1000


@dataclass(frozen=True)
class Scenario:
    """Parameters of a simulated data set. The comments give simData's names."""

    n_samples: int = 100  # nTrain; half are in each class
    n_genes: int = 50  # nBiom
    n_replicates: int = 3  # nRep
    technical_sd: float = 1  # sdW
    biological_sd: float = 1  # sdB
    effect_sd: float = 0.1  # sigma
    has_signal: bool = True  # diffExpr
    min_fold_change: float = 2  # foldMin
    decay: float | None = None  # gamma: None for independent genes, 0 for equal correlations
    min_block_size: int = 3  # bsMin


def simulate_dataset(scenario: Scenario, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return log2 expression and classes: 0 for healthy, 1 for diseased."""
    sd = np.sqrt(scenario.biological_sd**2 + scenario.technical_sd**2 / scenario.n_replicates)
    X = rng.normal(0, sd, (scenario.n_samples, scenario.n_genes))
    if scenario.decay is not None:
        unit = X / np.sqrt(np.square(X).sum(axis=0) / (len(X) - 1))
        X = unit @ _draw_correlation_root(scenario, scenario.decay, rng) * X.std(axis=0, ddof=1)
    y = (np.arange(scenario.n_samples) >= scenario.n_samples // 2).astype(int)
    if scenario.has_signal:
        lower_bound = np.log2(scenario.min_fold_change) / scenario.effect_sd
        effects = scipy.stats.truncnorm.rvs(
            lower_bound, np.inf, scale=scenario.effect_sd, size=scenario.n_genes, random_state=rng
        )
        X[y == 1] += np.sort(effects) * rng.choice([-1, 1], scenario.n_genes)
        X[y == 0] += rng.normal(0, scenario.effect_sd, scenario.n_genes)
    return X + _BASE_EXPRESSION, y


def build_block_correlation(
    n_genes: int, n_blocks: int, highest: float, lowest: float, decay: float
) -> np.ndarray:
    """Return correlations that fall from ``highest`` to ``lowest`` with the lag inside blocks."""
    sizes = [n_genes // n_blocks] * n_blocks
    sizes[0] += n_genes % n_blocks
    by_lag = [highest - np.linspace(0, 1, size - 1) ** decay * (highest - lowest) for size in sizes]
    return block_diag(*(toeplitz([1, *block]) for block in by_lag))


def _draw_correlation_root(
    scenario: Scenario, decay: float, rng: np.random.Generator
) -> np.ndarray:
    max_blocks = max(1, scenario.n_genes // scenario.min_block_size)
    n_blocks = 1 if scenario.n_genes < 5 else rng.integers(1, max_blocks + 1)
    for _ in range(_MAX_ATTEMPTS):
        highest, lowest = rng.uniform(0.6, 0.8), rng.uniform(0.2, 0.4)
        correlation = build_block_correlation(
            scenario.n_genes, int(n_blocks), highest, lowest, decay
        )
        if decay == 0:
            correlation = np.where(np.eye(scenario.n_genes), 1, (highest + lowest) / 2)
        if np.linalg.eigvalsh(correlation)[0] > 1e-9:
            return np.linalg.cholesky(correlation).T
    raise ValueError(f"No valid correlation matrix has a decay of {decay}; use a smaller one.")


_BASE_SCENARIO = Scenario(n_genes=30, technical_sd=3, biological_sd=3)
_REFERENCE = (
    _BASE_SCENARIO,
    replace(_BASE_SCENARIO, decay=1),
    replace(_BASE_SCENARIO, min_fold_change=1, has_signal=False),
)


def _make_variant(**changes: Any) -> tuple[Scenario, ...]:
    return tuple(replace(scenario, **changes) for scenario in _REFERENCE)


SIMULATIONS = {
    "S1": _REFERENCE,
    "S2": _make_variant(n_samples=50),
    "S3": _make_variant(n_samples=200),
    "S4": _make_variant(min_fold_change=3),
    "S5": _make_variant(min_fold_change=1.5),
    "S6": _make_variant(n_genes=60),
    "S7": _make_variant(decay=1),
    "S8": _make_variant(biological_sd=2),
    "S9": _make_variant(biological_sd=4, min_fold_change=1.5),
}
"""The simulations of Netzer 2022, each a cycle of three scenarios.

The paper's tables of parameters were not available, so these values are approximations.
"""
