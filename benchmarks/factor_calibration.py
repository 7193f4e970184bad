"""Run the factor tests on studies of noise against real expression, and on planted effects."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd
from common import create_tasks, load_example_dataset
from studies import SMALL_MODELS

from beatnull.config import validate_parameters
from beatnull.data.dataset import Dataset
from beatnull.data.outcomes import ContinuousOutcome
from beatnull.evaluation.runner import Runner, cross_validate_specs
from beatnull.execution.workers import Workers
from beatnull.factor_analysis.importance import compute_factor_importance
from beatnull.factor_analysis.null_studies import build_studies
from beatnull.inference.comparison import Comparison, iter_comparisons
from beatnull.inference.hypothesis import HypothesisType
from beatnull.inference.sequential_test import run_sequential_tests

DRUGS_PER_STUDY = 4
TESTS = ["p_value", "anova_p_value", "effect_p_value"]


def compare_with_null(dataset: Dataset, responses: np.ndarray) -> list[Comparison]:
    """Run the sequential test of the 17 pairs on each column of ``responses``."""
    outcomes = {
        f"response{index}": ContinuousOutcome(values, name=f"response{index}", unit=dataset.unit)
        for index, values in enumerate(responses.T)
    }
    tasks = create_tasks(replace(dataset, outcomes=outcomes))
    modeling = validate_parameters({"modeling": SMALL_MODELS}).modeling
    runner = Runner.from_settings(modeling, 0, Workers(n_jobs=1))
    null_scores = pd.concat(run_sequential_tests(tasks, runner, [HypothesisType.CHANCE]))
    return list(iter_comparisons(cross_validate_specs(tasks, runner)[0], null_scores))


def compute_factor_p_values(comparisons: list[Comparison], seed: int) -> pd.DataFrame:
    """Test the factors, with each half of ``comparisons`` assigned to a different panel."""
    comparisons = [
        replace(comparison, panel="b" if 2 * index < len(comparisons) else "a")
        for index, comparison in enumerate(comparisons)
    ]
    studies = (
        build_studies(comparisons, n_null_studies=99, seed=seed, as_effects=as_effects)
        for as_effects in (False, True)
    )
    return compute_factor_importance(*studies, seed=seed).set_index("factor")[TESTS]


def main() -> None:
    """Print the share of studies with p <= 0.05, and the p-values of the planted effects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=100)
    n_studies = parser.parse_args().studies
    panel, rng = load_example_dataset(100, ["123127"]), np.random.default_rng(0)
    X = ((panel.expression - panel.expression.mean()) / panel.expression.std()).to_numpy()
    noise = compare_with_null(panel, rng.normal(size=(len(X), n_studies * DRUGS_PER_STUDY)))
    tests = [
        compute_factor_p_values(noise[study::n_studies], study) <= 0.05
        for study in range(n_studies)
    ]
    print("Noise:", sum(tests) / n_studies, sep="\n")
    components, _, _ = np.linalg.svd(X, full_matrices=False)
    half_predictable = rng.normal(size=(len(X), 20))
    half_predictable[:, ::2] += 25 * components[:, :1]
    print(
        "Every other drug predictable:",
        compute_factor_p_values(compare_with_null(panel, half_predictable), 0),
        sep="\n",
    )
    # The PCA models use only the five leading components.
    residuals = X[:, :10] - components[:, :8] @ (components[:, :8].T @ X[:, :10])
    print(
        "Signal outside the leading components:",
        compute_factor_p_values(compare_with_null(panel, residuals), 0),
        sep="\n",
    )


if __name__ == "__main__":
    main()
