import numpy as np
import pandas as pd
import pytest
from helpers import TINY, compute_chance_limit, reference, simulate_study
from scipy.stats import pearsonr

import beatnull
from beatnull.data.dataset import Dataset
from beatnull.data.outcomes import ContinuousOutcome
from beatnull.estimators.registry import PAPER_SPECS
from beatnull.factor_analysis.agreement import compare_panels
from beatnull.factor_analysis.importance import compute_factor_importance
from beatnull.factor_analysis.null_studies import build_studies
from beatnull.factor_analysis.trees import fit_regression_tree
from beatnull.inference.comparison import Comparison
from beatnull.preprocessing.representatives import (
    distances,
    run_clara,
    run_pam,
    select_representative_drugs,
)


def test_the_tree_is_rparts():
    table = reference("input_factor_table.csv")
    tree = fit_regression_tree(table.drop(columns="p_value"), table["p_value"]).set_index("node")
    expected = reference("rpart.json")["nodes"]
    assert sorted(tree.index) == sorted(node["node"] for node in expected)
    for node in expected:
        row = tree.loc[node["node"]]
        assert [row["n"], row["mean"], row["sse"]] == pytest.approx(
            [node["n"], node["mean"], node["sse"]], abs=1e-8
        )
        if row["split"]:
            assert row["split"] == node["split"]
            assert row["left_levels"] == sorted(np.atleast_1d(node["left_levels"]))


@pytest.mark.parametrize("suffix", ["", "_missing"])
def test_the_medoids_are_pams(suffix):
    points = reference(f"input_medoids{suffix}.csv").to_numpy()
    for expected in reference("pam_clara.json")[f"pam{suffix}"]:
        medoids = run_pam(distances(points, points), expected["k"])
        assert list(medoids + 1) == expected["medoid_rows"]
        assert distances(points, points[medoids]).min(axis=1).mean() == pytest.approx(
            expected["objective"]
        )


def test_clara_is_as_good_as_rs():
    points = reference("input_medoids.csv").to_numpy()
    expected = reference("pam_clara.json")["clara"]
    runs = [
        run_clara(points, 6, n_subsamples=5, subsample_size=52, seed=seed) for seed in range(30)
    ]
    objective = np.mean([distances(points, points[item]).min(axis=1).mean() for item in runs])
    assert objective == pytest.approx(expected["objective_mean"], abs=expected["objective_sd"])


def test_representatives_come_from_the_largest_clusters_of_well_measured_drugs():
    rng = np.random.default_rng(0)
    sizes = [20, 10] + [1] * 28
    profiles = np.repeat(rng.normal(size=(40, 30)), sizes, axis=1) + rng.normal(0, 0.05, (40, 58))
    responses = pd.DataFrame(
        profiles, columns=[f"{c}-{n}" for c, size in enumerate(sizes) for n in range(size)]
    )
    responses = responses.join(pd.DataFrame(profiles[:, [40] * 25].round()).add_prefix("coarse"))
    assert [name.split("-")[0] for name in select_representative_drugs(responses, 2, seed=0)] == [
        "0",
        "1",
    ]


def simulate_factors(seed, *, drug_effect=0.0, model_effect=0.0, everywhere=0.0):
    """Simulate losses that are correlated as real ones are: by outcome, and by pair within it."""
    rng, comparisons = np.random.default_rng(seed), []
    for number in range(14):
        outcomes = 0.8 * rng.normal(size=(50, 1)) + 0.5 * rng.normal(size=(50, 17))
        real = outcomes[0] - everywhere - drug_effect * (number % 2)
        real -= model_effect * np.array([pair.model == "svm" for pair in PAPER_SPECS])
        repeats = real + 0.3 * rng.normal(size=(5, 17))
        null = outcomes[1:] + 0.3 * rng.normal(size=(49, 17))
        comparisons.append(
            Comparison(
                "ab"[number < 7],
                str(number % 10),
                [item.name for item in PAPER_SPECS],
                repeats,
                null,
                real,
                "refitted",
            )
        )
    studies = (
        build_studies(comparisons, n_null_studies=39, seed=seed, as_effects=item)
        for item in (False, True)
    )
    return compute_factor_importance(*studies, seed=seed).set_index("factor")


def test_on_noise_the_drug_leads_but_no_factor_is_significant_beyond_chance():
    tables = [simulate_factors(seed) for seed in range(100)]
    assert np.mean([item["node_purity"].idxmax() == "drug" for item in tables]) > 0.9
    rejections = sum(
        item[["p_value", "anova_p_value", "effect_p_value"]] <= 0.05 for item in tables
    )
    assert rejections.max(axis=None) <= compute_chance_limit(100)


@pytest.mark.parametrize(
    ("factor", "effect"), [("drug", {"drug_effect": 4}), ("model", {"model_effect": 1.2})]
)
def test_planted_effects_are_found(factor, effect):
    found = sum(
        simulate_factors(seed, **effect).loc[factor, ["p_value", "anova_p_value"]] <= 0.05
        for seed in range(10)
    )
    assert found.min() >= 8


def test_effect_sizes_tell_apart_drugs_whose_p_values_are_all_at_the_floor():
    row = simulate_factors(0, drug_effect=6, everywhere=5).loc["drug"]
    assert row["effect_p_value"] <= 0.05 < row["anova_p_value"]


def test_equally_strong_drugs_are_not_told_apart():
    found = [
        simulate_factors(seed, everywhere=2).loc["drug", "effect_p_value"] for seed in range(20)
    ]
    assert np.sum(np.array(found) <= 0.05) <= compute_chance_limit(20)


def test_a_drug_effect_is_not_credited_to_the_panel():
    tables = [simulate_factors(seed, drug_effect=4).loc["panel"] for seed in range(10)]
    assert sum(item[["p_value", "anova_p_value"]] <= 0.05 for item in tables).max() <= 2


def test_panels_are_compared_on_the_lines_they_share():
    values = np.random.default_rng(0).normal(size=(2, 6))
    names = [[f"BR:MCF-{item}" for item in range(6)], [f"MCF{item}_BREAST" for item in range(2, 8)]]
    panels = {
        name: Dataset(
            name,
            {},
            {
                "drug": ContinuousOutcome(row, unit="pic50"),
                name: ContinuousOutcome(0 * row, unit="pic50"),
            },
            pd.DataFrame(index=ids),
            pd.DataFrame(index=ids),
        )
        for name, row, ids in zip("ab", values, names, strict=True)
    }
    (row,) = compare_panels(panels).itertuples()
    assert (row.n, row.correlation, row.p_value) == pytest.approx(
        (4, *pearsonr(values[0, 2:], values[1, :4]))
    )


def test_hypotheses_that_a_study_cannot_test_are_said_to_be_so():
    study = beatnull.assess(*simulate_study(60), unit="pic50", drugs=["planted"], params=TINY)
    answers = study.hypotheses.set_index("hypothesis")["answer"]
    assert answers["H1"] == answers["H3.1"] == "cannot be tested with this study"
    assert answers["H3.2"] == "supported"
