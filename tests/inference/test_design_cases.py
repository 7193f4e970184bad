"""The designs of tests/data/cases, each of which once got a wrong verdict."""

import numpy as np
import pandas as pd
import pytest
from helpers import DATA, DEFAULT_PATH, assemble, simulate_study

import beatnull
from beatnull.errors import InputError
from beatnull.reporting.answers import compose_validation_answer

CASES = DATA / "cases"
PARAMS = {"n_jobs": 1, "ingestion.controls": False}


def screen_case(name, unit="class", **options):
    (expression,) = (CASES / name).glob("x.csv*")
    options = {"unit": unit, "params": PARAMS} | options
    return beatnull.screen(expression, CASES / name / "y.csv", **options)


@pytest.mark.parametrize(
    ("name", "variable", "source"),
    [
        ("batch_in_ids", "id_part_1", "sample_id"),
        ("rna_quality", "RIN", "column"),
        ("sequencing_depth", "library_size", "matrix"),
        ("unrecognised_batch", "SeqBatch", "column"),
    ],
)
def test_screen_names_the_confounder_and_its_options_work(name, variable, source):
    verdicts = screen_case(name, drugs=["dx"])
    (row,) = verdicts.itertuples()
    assert row.verdict == "not_beyond_covariates"
    assert variable in row.explained_by.split(", ")
    assert "--adjust" in row.note
    confounders = pd.DataFrame(verdicts.attrs["confounders"]).set_index("variable")
    assert confounders.loc[variable, "source"] == source
    assert confounders.loc[variable, "action"] in {"explains", "indistinguishable"}
    names = row.explained_by.split(", ")
    assert screen_case(name, drugs=["dx"], ignore=names)["verdict"][0] == "predictable"
    assert screen_case(name, drugs=["dx"], adjust="none")["verdict"][0] == "predictable"
    adjusted = screen_case(name, drugs=["dx"], adjust=variable).iloc[0]
    assert (adjusted["verdict"], adjusted["adjusted_for"]) == ("not_beyond_covariates", variable)


@pytest.mark.parametrize("option", ["ignore", "adjust"])
def test_screen_rejects_an_unknown_variable(option):
    with pytest.raises(InputError, match=f"--{option}.*'rim'"):
        screen_case("rna_quality", drugs=["dx"], **{option: "rim"})


def test_screen_takes_cages_for_groups():
    verdicts = screen_case("cage", drugs=["diet"])
    assert verdicts["verdict"][0] == "not_shown"
    assert "12 independent groups of 4" in " ".join(verdicts.attrs["notes"])


def test_screen_tests_beyond_a_covariate_only_where_it_is_known():
    (row,) = screen_case("covariate_gaps", drugs=["response"], adjust="er").itertuples()
    assert (row.verdict, row.n, row.n_added) == ("not_beyond_covariates", 160, 113)
    assert "113 samples without a gap" in row.note


def test_screen_groups_duplicates_across_studies():
    verdicts = screen_case("duplicates_across_studies", drugs=["dx"])
    assert verdicts["verdict"][0] == "not_shown"
    assert "form 70 independent groups" in " ".join(verdicts.attrs["notes"])


def test_screen_skips_four_lines_in_triplicate():
    verdicts = screen_case("few_lines_replicates", "pic50")
    assert set(verdicts["verdict"]) == {"skipped"}
    assert "only 4 groups" in verdicts["note"][0]


def test_find_groups_makes_no_group_of_a_shared_prefix():
    files = (CASES / "id_stem_one_big_group" / name for name in ("expression.csv", "classes.csv"))
    assert "54 samples form 39 independent groups of 1 to 2" in " ".join(
        assemble(*files, "class").notes
    )


def test_screen_decides_a_lone_hit_unless_the_permutations_are_capped():
    row = screen_case("lone_hit", "sensitivity").set_index("drug").loc["hit"]
    assert (row["verdict"], row["n_permutations"]) == ("predictable", 2000)
    capped = screen_case("lone_hit", "sensitivity", params=PARAMS | {"screening.permutations": 999})
    row = capped.set_index("drug").loc["hit"]
    assert (row["verdict"], row["limitation"]) == ("undecided", "permutation_cap")


@pytest.mark.parametrize(
    ("name", "options"),
    [("metastasis_site", {"drugs": ["relapse"]}), ("recurrence_site", {"unit": "survival"})],
)
def test_screen_neither_adjusts_for_a_consequence_nor_recommends_it(name, options):
    (row,) = screen_case(name, **options).itertuples()
    assert (row.verdict, row.adjusted_for, row.note) == ("predictable", "", "")


def test_screen_adjusts_for_each_numbered_hospital():
    samples = CASES / "numbered_hospital" / "s.csv"
    adjusted = screen_case("numbered_hospital", "sensitivity", samples=samples, adjust="hospital")
    audited = screen_case("numbered_hospital", "sensitivity", samples=samples)
    assert adjusted["verdict"][0] == audited["verdict"][0] == "not_beyond_covariates"


def test_validate_follows_the_rules_of_a_verdict():
    X, y, new_X, new_y = (
        pd.read_csv(CASES / "validate_confounded" / f"{name}.csv", index_col=0)
        for name in ("x", "y", "x2", "y2")
    )
    params = DEFAULT_PATH | {"modeling.models": "l1_logistic"}
    models = beatnull.assess(X, y, unit="class", params=params).models
    for name in ("batch", "SeqRun"):
        table = beatnull.validate(models, new_X, new_y.rename(columns={"batch": name}))
        (row,) = table.to_dict("records")
        assert (row["verdict"], row["limitation"]) == ("not_beyond_covariates", "confounded")
        assert f"cannot be told apart from {name}" in compose_validation_answer(row).signal
    assert table.attrs["confounders"]["action"] == ["indistinguishable"]
    plain, harmonised = (
        beatnull.validate(models, new_X, new_y, ignore="batch", harmonise=flag).iloc[0]
        for flag in (False, True)
    )
    assert plain["verdict"] == "predictable"
    assert plain[["coverage", "calibration_slope"]].notna().all()
    assert harmonised[["coverage", "calibration_slope"]].isna().all()


def test_validate_names_the_covariates_that_it_uses():
    X, responses = simulate_study(160)
    rng = np.random.default_rng(1)
    samples = pd.DataFrame({"age": rng.normal(60, 9, 160), "site": ["u", "v"] * 80}, X.index)
    y, params = responses[["planted"]], DEFAULT_PATH | {"modeling.models": "elastic_net"}
    options = {"samples": samples[["age"]][:80], "adjust": "age", "params": params}
    models = beatnull.assess(X[:80], y[:80], unit="pic50", **options).models
    table = beatnull.validate(models, X[80:], y[80:], samples=samples[80:])
    (row,) = table.to_dict("records")
    assert (row["verdict"], row["adjusted_for"], row["n_added"]) == ("predictable", "age, site", 80)
    notes = " ".join(table.attrs["notes"])
    assert "tested beyond site, age" in notes
    assert "not used" not in notes
    assert "one-sided" in compose_validation_answer(row).numbers
