import numpy as np
import pandas as pd
import pytest
from designs import simulate_grouped_expression, simulate_triplicates, simulate_unequal_groups
from helpers import (
    SHARED,
    TINY,
    assemble,
    compute_chance_limit,
    compute_p_value,
    create_tasks,
    needs_shared,
    simulate_study,
)

import beatnull
from beatnull.evaluation.cross_validation import iter_splits
from beatnull.prediction.tissue_transfer import _assign_tissue_folds

SCREEN = {"n_jobs": 1, "ingestion.controls": False, "screening.permutations": 99}


@pytest.mark.parametrize("ids_tell", [True, False])
@pytest.mark.parametrize(("noise", "jitter"), [(0.3, 0), (1, 0), (0.3, 0.3), (1, 0.3)])
def test_undeclared_triplicates_do_not_make_noise_predictable(ids_tell, noise, jitter):
    data = simulate_triplicates(
        np.random.default_rng(0), 200, ids_tell=ids_tell, noise=noise, jitter=jitter
    )
    table = beatnull.screen(*data, unit="sensitivity", params=SCREEN)
    assert (table["p_value"] <= 0.05).sum() <= compute_chance_limit(200)


@pytest.mark.parametrize("size_follows", [False, True])
@pytest.mark.parametrize("measured", [False, True])
def test_groups_of_2_to_40_show_a_strong_effect_and_no_noise(size_follows, measured):
    rng, unit = np.random.default_rng(0), "sensitivity" if measured else "class"

    def count_rejections(effect, n_studies):
        design = {"effect": effect, "size_follows": size_follows, "measured": measured}
        studies = (simulate_unequal_groups(rng, **design) for _ in range(n_studies))
        return sum(compute_p_value(X, y, unit, samples=groups) <= 0.05 for X, y, groups in studies)

    assert count_rejections(3, 4) == 4
    assert count_rejections(0, 15) <= compute_chance_limit(15)


@pytest.mark.parametrize("name", ["mouse", "case_id", "Patient Identifier", "PatientID", "kennel"])
def test_a_column_of_individuals_is_the_group_whatever_it_is_called(name):
    expression, groups = simulate_grouped_expression(
        np.random.default_rng(0), [2, 3] * 10, noise=1.3
    )
    samples = pd.DataFrame({name: groups, "ward": np.arange(50) % 10}, expression.index)
    panel = assemble(
        expression, expression[["g0"]].sample(frac=1).set_axis(samples.index), samples=samples
    )
    assert pd.crosstab(panel.structure["group"], samples[name]).gt(0).sum(axis=None) == 20
    assert f"{name!r}: the group" in " ".join(panel.notes)


def test_options_override_the_groups_and_tissues_that_were_found():
    expression, responses = simulate_triplicates(np.random.default_rng(0), 1, ids_tell=True)
    samples = pd.DataFrame({"a": np.arange(60) % 10, "organ": np.arange(60) % 2}, expression.index)
    found = assemble(expression, responses, "sensitivity", samples=samples).structure
    assert list(found.nunique()) == [2, 20]
    given = assemble(
        expression, responses, "sensitivity", samples=samples, group="a", tissue="none"
    )
    assert list(given.structure.nunique()) == [0, 10]
    assert (
        assemble(expression, responses, "sensitivity", group="none").structure["group"].isna().all()
    )


def test_a_design_with_too_few_shuffles_says_so():
    expression, groups = simulate_grouped_expression(np.random.default_rng(0), [5] * 6)
    classes = pd.Series(groups % 2, expression.index, name="sick")
    expression.iloc[:, :50] += 5 * classes.to_numpy()[:, np.newaxis]
    (row,) = beatnull.screen(expression, classes, unit="class", params=SCREEN).itertuples()
    assert row.verdict == "skipped"
    assert "6 groups can be shuffled in only 20 ways" in row.note


def test_a_group_that_spans_tissues_is_never_on_both_sides_when_one_is_left_out():
    expression, responses = simulate_study(60)
    samples = pd.DataFrame(
        {"tissue": np.arange(60) % 5, "patient": np.arange(60) // 2}, expression.index
    )
    task = create_tasks(assemble(expression, responses, samples=samples))[0]
    splits = iter_splits(_assign_tissue_folds(task, 0), task.design.groups)
    assert [(len(test), len(train)) for train, test in splits] == [(12, 36)] * 5


def test_a_forecast_does_not_take_replicates_of_noise_for_signal():
    expression, groups = simulate_grouped_expression(
        np.random.default_rng(0), [3] * 40, n_genes=300
    )
    table = beatnull.forecast(
        expression, groups % 2, verify=True, params=TINY | {"meta_learning.repeats": 2}
    )
    assert set(table["n_samples"]) == {40}
    assert table[["error", "measured_error"]].mean().min() > 0.35
    assert "each group gives one sample" in " ".join(table.attrs["notes"])


def test_find_groups_keeps_alike_donors_apart_and_says_so():
    expression, groups = simulate_grouped_expression(
        np.random.default_rng(0), [6, 3, 3, 3, 3, 3], noise=0.2
    )
    donors = pd.DataFrame({"donor": np.arange(21) // 3}, expression.index).map("d{}".format)
    outcome = pd.DataFrame({"y": np.arange(21.0) // 3}, expression.index)
    dataset = assemble(expression, outcome, "sensitivity", samples=donors)
    assert dataset.structure["group"].nunique() == 7 > groups.max() + 1
    assert "Not grouped, since 'donor' tells them apart" in " ".join(dataset.notes)


@pytest.mark.parametrize("sizes", [[6, 6], [4, 4, 4], [3] * 4, [2] * 6])
def test_find_groups_detects_replicates_of_a_few_lines(sizes):
    rng = np.random.default_rng(0)
    expression, _ = simulate_grouped_expression(rng, sizes, noise=0.37)
    outcome = pd.DataFrame({"y": rng.normal(size=12)}, expression.index)
    groups = assemble(expression, outcome, "sensitivity").structure["group"]
    assert list(groups.value_counts()) == sizes


@pytest.mark.parametrize("offset", [0.7, 2])
def test_find_groups_detects_duplicates_across_an_unlabelled_offset(offset):
    rng, patients = np.random.default_rng(0), np.arange(100) % 70
    X = rng.normal(size=(70, 200))[patients] + 0.5 * rng.normal(size=(100, 200))
    X[70:] += offset * rng.normal(size=200)
    outcome = pd.DataFrame({"y": rng.normal(size=100)})
    groups = assemble(pd.DataFrame(X).add_prefix("g"), outcome, "sensitivity").structure["group"]
    assert list(groups.value_counts()) == [2] * 30


@needs_shared
@pytest.mark.parametrize(("name", "n_grouped"), [("nci60", 4), ("gdsc2", 0), ("ccle", 0)])
def test_real_panels_gain_only_the_groups_of_lines_with_one_origin(name, n_grouped):
    files = (SHARED / name / f"{part}.csv.gz" for part in ("expression", "response"))
    grouped = assemble(*files, samples=SHARED / name / "cell_lines.csv").structure["group"].dropna()
    assert len(grouped) == n_grouped
    assert set(grouped.index) <= {"MDA_MB_435", "MDA_N", "NCI_ADR_RES", "OVCAR_8"}
