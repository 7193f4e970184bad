import numpy as np
import pandas as pd
import pytest
from example_files import get_responses
from helpers import ROOT, SHARED, TINY, assemble, needs_shared, notes, simulate_study
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import beatnull
from beatnull import InputError
from beatnull.io.identifiers import match_names, match_prefixes
from beatnull.preprocessing.normalization import detect_scale


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("BR:MDA-MB-231", "MDAMB231_BREAST"),
        ("mda_mb_231", "MDA-MB-231/ATCC"),
        ("LC:A549/ATCC", "A549"),
        ("LE:HL-60(TB)", "HL_60"),
        ("RE:786-0", "786-O"),
        ("H226", "NCIH226_LUNG (ACH-000367)"),
        ("ACH-000367", "NCIH226_LUNG (ACH-000367)"),
        ("COSMIC_906826", "906826"),
        ("GSM12_liver", "GSM12"),
        ("Zoe\u0308", "ZOË"),
    ],
)
def test_match_names_matches_spellings_of_one_line(first, second):
    assert match_names([first, "other"], [second, "another"]) == {first: second}


@pytest.mark.parametrize(
    ("names", "targets"),
    [
        (["KM-H2"], ["KMH-2"]),
        (["T.T"], ["TT"]),
        (["U251_SKIN"], ["U251_LUNG"]),
        (["PC3"], ["PC-3", "PC_3"]),
        (["1-11"], ["11-1"]),
        (["CD4+"], ["CD4-"]),
        (["SK-MEL-2"], ["SK-MEL-28"]),
    ],
)
def test_match_names_rejects_different_or_ambiguous_lines(names, targets):
    assert match_names(names, targets) == {}


def test_load_applies_aliases_and_logs_unmatched_samples():
    expression, responses = simulate_study()
    responses = responses.rename(index={"line-000": "first", "line-001": "stranger"})
    panel = assemble(
        expression, responses, aliases=pd.DataFrame({"alias": ["first"], "name": ["line-000"]})
    )
    assert get_responses(panel).loc["line-000", "planted"] == responses.loc["first", "planted"]
    assert "no expression (1): 'stranger'" in notes(panel)
    assert "no response (1): 'line-001'" in notes(panel)


def test_assess_gives_identical_p_values_for_transposed_and_resaved_files(tmp_path):
    expression, responses = simulate_study()
    expected = beatnull.assess(expression, responses, unit="pic50", params=TINY).p_values
    expression.T.rename(index={"G3": "2-Sep"}).to_excel(tmp_path / "e.xlsx", startrow=2)
    responses.rename(index=str.upper).T.to_csv(
        tmp_path / "r.csv", sep=";", decimal=",", encoding="utf-8-sig"
    )
    study = beatnull.assess(tmp_path / "e.xlsx", tmp_path / "r.csv", unit="pic50", params=TINY)
    assert_frame_equal(study.p_values, expected, check_exact=True)
    assert "SEPT2" in study.panels["panel"].expression


@pytest.mark.parametrize(
    ("unit", "value"),
    [
        ("pic50", 6),
        ("ic50_molar", 1e-6),
        ("ic50_um", 1),
        ("ic50_nm", 1000),
        ("ln_ic50_um", 0),
        ("sensitivity", 6),
        ("resistance", -6),
    ],
)
def test_load_converts_one_micromolar_to_six_in_every_unit(unit, value):
    expression, responses = simulate_study()
    assert_allclose(get_responses(assemble(expression, responses * 0 + value, unit)), 6)


@pytest.mark.parametrize(
    ("unit", "factor"),
    [("ic50_um", -1), ("ic50_nm", 0), ("pic50", 100), ("pic50", 1e-6), ("ic50_molar", 1)],
)
def test_load_rejects_values_implausible_for_the_unit(unit, factor):
    expression, responses = simulate_study()
    with pytest.raises(InputError, match=f"response, row 1, column 'planted'.*{unit}"):
        assemble(expression, responses * factor, unit)


def test_load_averages_long_responses_on_log_scale_and_counts_bounds():
    expression, _ = simulate_study()
    rows = [(line, "drug", ">10") for line in expression.index[1:]] + [
        ("line-000", "drug", value) for value in ("1", "0.01")
    ]
    panel = assemble(
        expression, pd.DataFrame(rows, columns=["Cell line", "Compound", "IC50 (µM)"]), "ic50_um"
    )
    assert list(get_responses(panel)["drug"][:2]) == [7, 5]
    assert "read as that bound: drug, 29" in notes(panel)
    assert "drug, 29 of 30 (97%)" in notes(panel)


def test_load_averages_repeated_samples_and_keeps_probe_with_largest_mean():
    expression, responses = simulate_study()
    repeated = pd.concat([expression, expression.iloc[:1] + 1])
    panel = assemble(pd.concat([repeated, repeated[["G5"]] + 2], axis="columns"), responses)
    assert panel.expression.shape == expression.shape
    assert panel.expression.loc["line-000", "G5"] == pytest.approx(
        expression.loc["line-000", "G5"] + 2.5
    )


def test_load_rejects_sample_with_two_classes():
    expression, _ = simulate_study()
    classes = pd.DataFrame({"state": ["a", "b"] * 15 + ["b"]}, [*expression.index, "line-000"])
    with pytest.raises(InputError, match="'line-000' appears with different classes"):
        assemble(expression, classes, "class")


def test_load_rejects_single_class():
    expression, _ = simulate_study()
    with pytest.raises(InputError, match=r"response, column 'state'.*'ill', but two classes"):
        assemble(expression, pd.DataFrame({"state": "ill"}, expression.index), "class")


def test_load_transforms_linear_values_and_counts_but_not_logs():
    expression, responses = simulate_study()
    assert_allclose(assemble(2**expression, responses).expression[expression.columns], expression)
    assert_allclose(assemble(expression, responses).expression[expression.columns], expression)
    assert_allclose(
        assemble(expression, responses, scale="linear").expression[expression.columns],
        np.log2(expression),
    )
    counts = (2**expression).round()
    deeper = counts.mul(np.arange(1, 31), axis="rows")
    assert_allclose(assemble(deeper, responses).expression, assemble(counts, responses).expression)
    assert detect_scale(counts.clip(lower=100).to_numpy()) == "linear"


def test_load_excludes_outcome_columns_from_features():
    expression, responses = simulate_study()
    assert "noise" not in assemble((2**expression).round().join(responses), responses).expression
    classes = pd.DataFrame({"state": ["R", "NR"] * 15}, expression.index)
    assert "code" not in assemble(expression.assign(code=[1, 0] * 15), classes, "class").expression
    both = expression.join(responses)
    with pytest.raises(InputError, match="a file of their own"):
        beatnull.screen(both, both, unit="pic50", drugs=["noise"])


def test_load_excludes_tallies_and_library_sizes_from_features():
    expression, responses = simulate_study()
    panel = assemble(
        expression.assign(reads=np.arange(30) + 1e7, __ambiguous=expression["G1"]), responses
    )
    assert_frame_equal(panel.expression, assemble(expression, responses).expression)


def test_load_joins_numeric_ids_by_value(tmp_path):
    expression, responses = (
        value.set_axis(pd.RangeIndex(900, 930, name="COSMIC_ID")) for value in simulate_study()
    )
    expression.reset_index().to_parquet(tmp_path / "e.parquet")
    responses[::-1].reset_index().to_csv(tmp_path / "r.csv")
    assert_allclose(get_responses(assemble(tmp_path / "e.parquet", tmp_path / "r.csv")), responses)


def test_load_infers_drug_column_and_skips_only_the_invalid_drug():
    expression, responses = simulate_study()
    long = responses.melt(var_name="what", value_name="pIC50", ignore_index=False)
    assert_allclose(get_responses(assemble(expression, long)), responses)
    mistyped = responses.assign(noise=["inactive"] * 18 + ["5"] * 12)
    verdicts = beatnull.screen(expression, mistyped, unit="pic50")
    assert list(verdicts["verdict"][:2]) == ["predictable", "skipped"]
    assert "row 1, column 'noise': 'inactive' is not a number" in verdicts["note"][1]
    with pytest.raises(InputError, match="column 'noise': 'inactive' is not a number"):
        assemble(expression, mistyped, drugs=["noise"])
    assert (
        list(get_responses(assemble(expression, responses.assign(**{"Drug A": 4.0}))))[-1]
        == "Drug A"
    )


def test_load_finds_groups_from_replicates_and_merged_cells(tmp_path):
    expression, responses = simulate_study()
    replicates = expression.iloc[:5].to_numpy().repeat(6, axis=0) + expression / 100
    assert assemble(replicates, responses).structure["group"].nunique() == 5
    samples = pd.DataFrame({"donor": np.arange(30) // 2, "sample": expression.index, "tissue": "a"})
    samples.set_index(["donor", "sample"]).to_excel(tmp_path / "s.xlsx", merge_cells=True)
    assert set(
        assemble(expression, responses, samples=tmp_path / "s.xlsx")
        .structure["group"]
        .value_counts()
    ) == {2}


def test_load_groups_and_logs_duplicates_and_related_lines():
    directory = ROOT / "data/01_raw/nci60"
    expression = pd.read_csv(directory / "expression.csv.gz", index_col=0)
    expression.loc["again"] = expression.iloc[0] + np.random.default_rng(0).normal(
        0, 0.1, expression.shape[1]
    )
    panel = assemble(expression, pd.DataFrame({"drug": 5.0}, expression.index))
    groups = panel.structure["group"]
    assert set(groups.dropna().index) == {"again", "BR:MCF7", "ME:MDA-MB-435", "ME:MDA-N"}
    assert "ME:MDA-MB-435 = ME:MDA-N" in notes(panel)


def test_load_reports_swapped_files_and_disjoint_ids():
    expression, responses = simulate_study()
    with pytest.raises(InputError, match="look swapped"):
        assemble(responses, expression)
    with pytest.raises(InputError, match=r"share no sample id.*'line-000'.*'other-000'.*--aliases"):
        assemble(expression, responses.rename(index=lambda name: name.replace("line", "other")))


@needs_shared
def test_load_matches_nci60_without_aliases():
    panel = assemble(
        SHARED / "nci60/expression.csv.gz", SHARED / "nci60/response.csv.gz", drugs=["180973"]
    )
    assert "no expression (1): 'CNS:SF-539'" in notes(panel)
    assert len(panel.expression) == 59


@needs_shared
def test_bundled_profiles_correlate_best_with_the_matching_line():
    bundled = pd.read_csv(ROOT / "data/01_raw/nci60/expression.csv.gz", index_col=0)
    reference_profiles = pd.read_csv(SHARED / "nci60/expression.csv.gz", index_col=0).dropna(
        how="all"
    )
    genes = bundled.var().nlargest(2000).index.intersection(reference_profiles.columns)
    similarity = (bundled[genes] - bundled[genes].mean()) @ (
        reference_profiles[genes] - reference_profiles[genes].mean()
    ).fillna(0).T
    matches = match_names(bundled.index, reference_profiles.index)
    assert len(matches) == 58
    assert (similarity.idxmax(axis="columns")[list(matches)] == pd.Series(matches)).sum() >= 56


def test_match_prefixes_finds_an_id_among_very_many_tokens():
    name = ",".join([*map(str, range(30_000)), "line_a", "end"])
    matches = match_prefixes([name, "run_line_b_x"], ["line_a", "line_b"])
    assert matches == {name: "line_a", "run_line_b_x": "line_b"}
