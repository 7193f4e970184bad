"""Invented studies in the layouts of real exports, one per directory of tests/data/cases."""

import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import DATA, TINY

import beatnull
from beatnull import InputError
from beatnull.cli import main

CASES = DATA / "cases"
YES, NO = "predictable", "not_shown"


def screen(case, files, unit, **options):
    expression, response, *samples = (CASES / case / name for name in files.split())
    params = {"ingestion.controls": False, "n_jobs": 1}
    return beatnull.screen(
        expression, response, unit=unit, samples=next(iter(samples), None), params=params, **options
    )


def run_command(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


# fmt: off
STUDIES = [  # the files, the unit, the first outcome's samples, verdict and R² or AUC, and a note
    ("cbio_clinical_classes", "data_mrna.txt data_clinical_sample.txt", "class", 30, YES, 0.95, "'SAMPLE_ID'"),
    ("cbio_clinical_classes", "data_mrna.txt no_comment_rows.txt", "class", 30, YES, 0.95, "'SAMPLE_ID'"),
    ("cbio_comment_rows", "data_mrna.txt response.csv data_clinical_sample.txt", "pic50", 60, NO, -0.09, "30 independent groups"),
    ("cbio_comment_rows", "data_mrna.txt response.csv data_clinical_sample_id_first.txt", "pic50", 60, NO, -0.09, "'PATIENT_ID': the group"),
    ("class_called_null", "expr.csv resp.csv", "class", 40, YES, 0.75, "14 'het', 14 'null', 12 'WT'"),
    ("class_called_null", "expr.csv nd.csv", "class", 40, YES, 0.75, "14 'ND'"),
    ("class_called_null", "expr.csv plus_minus.csv", "class", 40, YES, 0.97, "17 '+', 23 '-'"),
    ("ctrp_column_names", "expression.csv ctrp_joined.tsv", "resistance", 30, YES, 0.4, "'cpd_name': the drug"),
    ("depmap_2025_expression", "OmicsExpression.csv response.csv", "pic50", 30, YES, 0.85, "'IsDefaultEntryForModel' does not mark (3)"),
    ("excel_encodings", "expr.csv cp1252.csv", "ic50_um", 40, YES, 0.8, "'IC50 (µM)'"),
    ("excel_encodings", "expr.csv utf16.txt", "ic50_um", 40, YES, 0.8, "'IC50 (µM)'"),
    ("featurecounts", "counts.txt resp.csv", "pic50", 12, YES, 0.52, "'Length': about the genes"),
    ("featurecounts_bam_names", "counts.txt response.csv", "pic50", 24, YES, 0.79, "counts per million"),
    ("fractional_counts", "expr.csv resp.csv", "class", 40, NO, 0.36, "counts per million"),
    ("gdsc_tissue_columns", "basalExp.txt fitted.csv Cell_Lines_Details.csv", "ln_ic50_um", 30, YES, 0.83, "30 of 30 samples have a tissue, 2 in all, from the column 'GDSC Tissue descriptor 1'"),
    ("geo_cr_in_characteristics", "series_matrix.txt series_matrix.txt", "class", 30, YES, 0.95, "16 'non-responder'"),
    ("geo_rnaseq_classes", "raw_counts.tsv series_matrix.txt", "class", 30, YES, 0.98, "'tissue': the tissue"),
    ("group_beats_patient", "expr.csv resp.csv samples.csv", "pic50", 60, NO, -0.16, "'group': not used"),
    ("grouped_pairs_called_independent", "expression.csv response.csv samples.csv", "pic50", 40, NO, -0.18, "20 independent groups of 2,"),
    ("ic50_extrapolated", "expression.csv ic50.csv", "ic50_um", 30, YES, 0.83, "row 4, column 'QL12' (3.2e+15)"),
    ("ic50_inf", "expression.csv ic50.csv", "ic50_um", 30, YES, 0.83, "row 4, column 'QL12' (inf)"),
    ("log2_proteomics", "expr.csv resp.csv", "pic50", 40, YES, 0.8, "left as it is"),
    ("long_conditions", "expr.csv resp.csv", "resistance", 40, YES, 0.8, "'Day': a condition"),
    ("long_conditions", "expr.csv numeric_drug_ids.csv", "ic50_um", 40, YES, 0.8, "'NSC': the drug"),
    ("mixed_units", "expr.csv resp.csv", "ic50_um", 40, YES, 0.8, "17 values state another unit"),
    ("not_available_is_a_class", "data_mrna.txt clinical.txt", "class", 33, NO, 0.67, "17 'NO', 16 'YES'"),
    ("passports_header_rows", "rnaseq_tpm.csv response.csv", "pic50", 40, YES, 0.77, "40 samples in columns, named by the header, and 60 genes"),
    ("r_dotted_names", "expression.csv response.csv", "pic50", 30, YES, 0.85, "30 samples have both"),
    ("r_row_numbers", "expr.csv resp.csv", "sensitivity", 40, YES, 0.8, "resp.csv: samples in rows, named by the column 'mouse'"),
    ("r_row_numbers", "expr.csv classes.csv", "class", 40, YES, 0.96, "23 'NR', 17 'R'"),
    ("r_write_table_one_drug", "expr.csv resp.txt", "pic50", 40, YES, 0.8, "'drugA': outcomes"),
    ("renamed_outcome_copy", "expr.csv resp.csv", "pic50", 40, NO, -0.11, "copies of an outcome (1): 'cisplatin'"),
    ("replicates_undeclared", "expr.csv resp.csv", "pic50", 60, NO, -0.16, "20 independent groups of 3,"),
    ("second_id_column", "gex.csv response.csv", "resistance", 30, YES, 0.85, "'drug_name': the drug"),
    ("sentinel_999", "expr.csv resp.csv", "sensitivity", 39, YES, 0.8, "row 5, column 'drugA' (-999)"),
    ("tissue_column_ignored", "expr.csv resp.csv samples.csv", "pic50", 60, None, 0.64, "'cancer type': the tissue"),
    ("two_header_rows", "expr.csv resp.xlsx", "ic50_um", 40, YES, 0.8, "'Cisplatin', 'Paclitaxel', 'Erlotinib': outcomes"),
    ("unequal_groups", "expr.csv resp.csv samples.csv", "class", 30, YES, 1.0, "groups of 1 to 2"),
    ("wide_01_classes", "expr.csv only_drugs.csv", "class", 40, NO, 0.35, "Classes of 'd39'"),
    ("wide_01_classes", "expr.csv resp.csv", "class", 40, NO, 0.35, "Classes of 'd39'"),
    ("workbook_two_sheets", "expr.csv book.xlsx", "pic50", 40, YES, 0.8, "sheet 'IC50'"),
    ("workbook_two_sheets", "book.xlsx book.xlsx", "pic50", 40, YES, 0.8, "sheet 'Expression': 40 samples"),
]
# fmt: on


@pytest.mark.parametrize(("case", "files", "unit", "n", "verdict", "performance", "note"), STUDIES)
def test_screen_of_case_equals_that_of_its_clean_form(
    case, files, unit, n, verdict, performance, note
):
    table = screen(case, files, unit)
    assert table["n"][0] == n
    # Below chance, the performance only tells how far the largest penalty shrinks.
    chance = 0.5 if unit == "class" else 0
    assert max(table["performance"][0], chance) == pytest.approx(
        max(performance, chance), abs=0.011
    )
    if verdict is None:
        assert table["p_within_tissue"][0] > 0.05
    else:
        assert table["verdict"][0] == verdict
    assert note in " ".join(table.attrs["notes"])


def test_screen_has_an_outcome_per_condition_and_numbered_drug():
    by_day = screen("long_conditions", "expr.csv resp.csv", "resistance")
    assert list(by_day["drug"]) == ["A (Day 1)", "A (Day 3)"]
    averaged = screen("long_conditions", "expr.csv resp.csv", "resistance", conditions="none")
    assert list(averaged["drug"]) == ["A"]
    by_number = screen("long_conditions", "expr.csv numeric_drug_ids.csv", "ic50_um")
    assert list(by_number["drug"]) == ["119875", "125973"]


def test_screen_keeps_extrapolated_drugs_and_groups_undeclared_replicates():
    extrapolated = screen("ic50_extrapolated", "expression.csv ic50.csv", "ic50_um")
    assert set(extrapolated["verdict"]) == {YES}
    assert set(screen("replicates_undeclared", "expr.csv resp.csv", "pic50")["verdict"]) == {NO}


def test_assess_finds_signal_with_unequal_group_sizes():
    files = (CASES / "unequal_groups" / f"{name}.csv" for name in ("expr", "resp", "samples"))
    study = beatnull.assess(
        next(files), next(files), samples=next(files), unit="class", params=TINY
    )
    assert list(study.verdicts["verdict"]) == [YES]


def test_screen_names_sample_on_another_scale():
    with pytest.raises(InputError, match="sample 'S01': the values are on another scale"):
        screen("one_sample_unlogged", "expr.csv resp.csv", "pic50")


def test_convert_does_not_overwrite_unnamed_file(tmp_path):
    directory = shutil.copytree(CASES / "convert_overwrites", tmp_path / "copy")
    convert = "convert", directory / "c.csv", "--out", directory / "x.csv"
    assert "--samples-out" in run_command(*convert).output
    assert (directory / "x.samples.csv").read_text().startswith("my hand-made table")
    assert not (directory / "x.csv").exists()
    (directory / "x.samples.csv").unlink()
    assert run_command(*convert).exit_code == run_command(*convert).exit_code == 0


def test_convert_reads_xena_and_empty_series_and_rejects_lfs_pointer(tmp_path):
    def convert(file):
        return run_command("convert", CASES / file, "--out", tmp_path / "out.csv").output

    assert "12 samples and 200 columns" in convert("xena_corner_sample/HiSeqV2")
    assert "30 samples" in convert("geo_rnaseq_classes/series_matrix.txt")
    assert "Git LFS pointer" in convert("lfs_pointer/Tumour_GSE9999999.csv")


def test_convert_requires_samples_in_if_orientation_is_ambiguous(tmp_path):
    values = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 30)))
    values.add_prefix("a").add_prefix("b", axis="rows").rename_axis("x").to_csv(tmp_path / "x.csv")
    convert = "convert", tmp_path / "x.csv", "--out", tmp_path / "out.csv"
    assert "--samples-in" in run_command(*convert).output
    assert "30 samples" in run_command(*convert, "--samples-in", "columns").output


def test_check_prints_the_ingestion_log():
    files = (CASES / "class_called_null" / name for name in ("expr.csv", "nd.csv"))
    printed = run_command("check", *files, "--unit", "class").output.splitlines()
    notes = screen("class_called_null", "expr.csv nd.csv", "class").attrs["notes"]
    assert printed[: len(notes)] == notes
    assert printed[len(notes)].split() == ["table", "column", "role", "type", "values", "gaps"]
    assert printed[-1] == "1 of 1 outcomes can be tested."


@pytest.mark.parametrize("file", ["new.csv", "one_gappy.csv"])
def test_predict_skips_only_the_outlying_or_incomplete_sample(tmp_path, file):
    directory = CASES / "predict_outlier"
    (tmp_path / file).write_text((directory / file).read_text().replace("-999.0", "-950.5"))
    predicted = beatnull.predict(directory / "model.json", tmp_path / file)
    assert list(predicted["prediction"].isna()) == [True] + [False] * 4
    assert predicted["note"][0].startswith("Not predicted")


def test_predict_reads_a_missing_value_code_as_training_does():
    directory = CASES / "predict_outlier"
    frame = pd.read_csv(directory / "new.csv", index_col=0)
    coded, masked = (
        beatnull.predict(directory / "model.json", table)
        for table in (frame, frame.replace(-999, np.nan))
    )
    pd.testing.assert_frame_equal(coded, masked)


def test_predict_is_independent_of_the_other_samples():
    directory = CASES / "predict_probe_choice"
    together, alone = (
        beatnull.predict(directory / "model.json", directory / file).set_index("sample").loc["S70"]
        for file in ("all.csv", "one.csv")
    )
    assert together["prediction"] == pytest.approx(alone["prediction"])
    assert alone["low"] < 4.64 < alone["high"]
