from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import compute_chance_limit
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import false_discovery_control

from beatnull.data.controls import simulate_control_dataset
from beatnull.data.permutations import draw_permutation_indices
from beatnull.inference import verdicts
from beatnull.inference.significance import (
    adjust_p_values,
    compute_p_values,
    count_joint_exceedances,
    select_median_repeat,
)


def test_a_model_that_ties_every_shuffle_is_not_significant():
    assert compute_p_values(np.array([0.5]), np.full((99, 1), 0.5)) == 1
    assert count_joint_exceedances(np.full((100, 3), 0.5)) == 99


def test_of_two_middle_repeats_the_worse_counts():
    assert select_median_repeat(np.array([[1.0], [4], [2], [3]])) == 3


def test_a_missing_loss_gives_no_p_value():
    with pytest.raises(ValueError, match="NaN"):
        compute_p_values(np.array([np.nan]), np.zeros((9, 1)))


def test_the_combination_is_calibrated_for_correlated_pairs():
    rng = np.random.default_rng(0)
    losses = rng.normal(size=(2000, 40, 1)) + 0.6 * rng.normal(size=(2000, 40, 17))
    rejections = sum(count_joint_exceedances(table) <= 1 for table in losses)
    assert 70 < rejections <= compute_chance_limit(2000)


def assign_verdicts(p_values, p_added=np.nan, controls=()):
    keys = [
        *(("a", str(index)) for index in range(len(p_values))),
        *zip(["synthetic"] * 2, ["state1", "state0"][: len(controls)], strict=False),
    ]
    tests = pd.DataFrame(keys, columns=["panel", "drug"]).assign(
        p_value=[*p_values, *controls],
        p_added=p_added,
        p_within_tissue=np.nan,
        n_permutations=99,
        metric="r2",
        adjusted_for="age",
        is_confounded=False,
        has_ties=False,
        has_added_ties=False,
        is_floor=lambda table: table["p_value"] == 0.01,
        is_added_floor=lambda table: table["p_added"] == 0.01,
    )
    outcomes = pd.DataFrame(
        {"n": 50, "note": ""}, pd.MultiIndex.from_frame(tests[["panel", "drug"]])
    )
    controls = simulate_control_dataset(0)
    dataset = replace(controls, outcomes=dict.fromkeys(tests["drug"], controls.outcomes["state0"]))
    return verdicts.assign_verdicts(outcomes, dict.fromkeys(["a", "synthetic"], dataset), tests)


def test_predictable_takes_both_q_values():
    found = assign_verdicts([0.02, 0.02, 0.9], [0.001, 0.5, 0.001])["verdict"]
    assert list(found) == ["predictable", "not_beyond_covariates", "not_shown"]


def test_q_values_are_scipys():
    p_values = np.random.default_rng(0).random(50) ** 3
    assert adjust_p_values(np.append(p_values, np.nan))[:-1] == pytest.approx(
        false_discovery_control(p_values)
    )


def test_verdicts_follow_q_and_not_p():
    assert list(assign_verdicts([0.01, 0.04, 0.5, 0.9, 0.9, np.nan])["verdict"]) == [
        "predictable",
        *["not_shown"] * 4,
        "skipped",
    ]
    assert assign_verdicts([0.01] + [0.9] * 9)["verdict"][0] == "undecided"


def test_controls_stay_out_of_the_fdr_and_failures_are_named():
    table = assign_verdicts([0.04], controls=[0.5, 0.01])
    assert table["q_value"][0] == 0.04
    positive, negative = verdicts.describe_control_failures(table)
    assert "positive control was not found" in positive
    assert "one run of twenty" in negative


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 8)), min_size=2, max_size=30),
    st.booleans(),
)
def test_shuffles_keep_tissues_and_groups_whole(samples, is_grouped):
    tissues, groups = np.transpose(samples)
    groups = np.unique(groups, return_inverse=True)[1]
    (indices,) = draw_permutation_indices(
        np.random.default_rng(0),
        1,
        np.arange(len(samples)),
        strata=tissues,
        groups=groups if is_grouped else None,
    )
    assert sorted(indices) == list(range(len(samples)))
    assert (tissues[indices] == tissues).all()
    for group in set(groups) if is_grouped else ():
        assert len(set(groups[indices[groups == group]])) == 1


def test_pairs_are_shuffled_inside_as_well():
    rng, is_tumour = np.random.default_rng(0), np.arange(200) % 2
    (indices,) = draw_permutation_indices(rng, 1, is_tumour, groups=np.arange(200) // 2)
    assert 0.35 < np.mean(is_tumour[indices] == is_tumour) < 0.65
