"""Invented studies in the layouts that assays and clinics export, from tests/data/cases."""

import shlex

import pandas as pd
import pytest
from click.testing import CliRunner
from helpers import DATA, SCREEN

import beatnull
from beatnull.cli import main

CASES = DATA / "cases"
SURVIVAL = "expression.csv clinical.csv --unit survival"
GDC = "expression.csv clinical.tsv --unit survival"
ALL_EVENTS = "16 events in 40 samples, with times from 86.000 to 1989.000"


def list_count_notes(sample_count, gene_count):
    return [f"{sample_count} samples have both", f"All {gene_count} genes were kept"]


EXPORTS = [
    (
        "adtte_two_endpoints",
        f"{SURVIVAL} --time AVAL --event CNSR=0 --drugs OS",
        ["'OS' has 16 events in 40"],
    ),
    ("adtte_two_endpoints", SURVIVAL, ["'OS' has 16 events in 40", "2 of 2 outcomes"]),
    ("cnsr_flipped", f"{SURVIVAL} --time AVAL --event CNSR", [ALL_EVENTS]),
    ("cnsr_flipped", f"{SURVIVAL} --time AVAL --event CNSR=0", [ALL_EVENTS]),
    (
        "covariate_sentinel",
        "x.csv y.csv --unit sensitivity --samples s.csv --adjust age",
        [
            "15 values such as '64y' were read as numbers",
            "'999' cannot be such a value",
            "a number from 27 to 85",
        ],
    ),
    ("dates_for_times", f"{SURVIVAL} --time last_seen --event status", [ALL_EVENTS]),
    ("dates_for_times", SURVIVAL, [ALL_EVENTS]),
    (
        "dates_for_times",
        "expression.csv compact_dates.csv --unit survival --time last_seen --event status",
        [ALL_EVENTS],
    ),
    ("formats_not_named", "expression.csv classes.rda --unit class", list_count_notes(12, 30)),
    ("formats_not_named", "expression.csv classes.dta --unit class", list_count_notes(12, 30)),
    (
        "formats_not_named",
        "matrix.mtx classes.csv --unit class",
        [*list_count_notes(12, 30), "has no sample ids"],
    ),
    (
        "gdc_treatment_rows",
        "expression.csv clinical.tsv --unit class --drugs demographic.vital_status",
        ["24 'Alive', 16 'Dead'"],
    ),
    ("gdc_two_time_columns", GDC, [ALL_EVENTS]),
    ("gdc_two_time_columns", f"{GDC} --time days_to_death --event vital_status", [ALL_EVENTS]),
    (
        "gdc_two_time_columns",
        f"{GDC} --time days_to_last_follow_up --event vital_status",
        [ALL_EVENTS],
    ),
    ("gene_column_last", "x.csv y.csv --unit pic50", list_count_notes(12, 30)),
    (
        "lfq_zeros_as_counts",
        "lfq.csv classes.csv --unit class",
        ["104 intensities are zeros", "104 missing values"],
    ),
    (
        "maxquant_protein_groups",
        "proteinGroups.txt classes.csv --unit class",
        [*list_count_notes(12, 30), "'LFQ intensity' was read"],
    ),
    (
        "maxquant_protein_groups",
        "proteinGroups.txt classes_full_names.csv --unit class",
        list_count_notes(12, 30),
    ),
    (
        "olink_long_averaged",
        "npx.csv classes.csv --unit class",
        [*list_count_notes(12, 30), "'NPX': the values"],
    ),
    (
        "olink_wide_panel_row",
        "npx.csv classes.csv --unit class",
        [*list_count_notes(12, 30), "named by 'Assay'"],
    ),
    (
        "one_table_without_ids",
        "study.csv study.csv --unit class --drugs diagnosis",
        list_count_notes(12, 30),
    ),
    (
        "one_table_without_ids",
        "no_gaps.csv no_gaps.csv --unit class --drugs diagnosis",
        list_count_notes(12, 30),
    ),
    (
        "qpcr_undetermined",
        "ct.csv classes.csv --unit class",
        [*list_count_notes(12, 12), "'Undetermined' were read as 40", "40 - Ct"],
    ),
    (
        "qpcr_undetermined",
        "ct_mostly.csv classes.csv --unit class",
        [*list_count_notes(12, 12), "8 cells with 'Undetermined'"],
    ),
    (
        "sample_subfolders",
        "salmon classes.csv --unit class",
        [*list_count_notes(12, 30), "from its 'NumReads'"],
    ),
    (
        "sample_table_loses_to_prefix",
        f"{SURVIVAL} --samples samples.csv",
        ["17 events in 40 samples", "39 independent groups"],
    ),
    (
        "star_reads_per_gene",
        "counts classes.csv --unit class",
        [*list_count_notes(12, 30), "from its 'column 2'"],
    ),
    ("status_no_data", SURVIVAL, ["15 events in 35 samples", "'No data' is unknown"]),
    (
        "xena_normals_in_survival",
        "expression.csv survival.tsv --unit survival",
        [ALL_EVENTS, "normal tissue, since the outcome is the patient's (6)"],
    ),
]


def run_check(arguments, *extra):
    result = CliRunner().invoke(
        main, ["check", *shlex.split(arguments), *map(str, extra)], catch_exceptions=False
    )
    assert result.exit_code == 0, result.output
    return result.output


@pytest.mark.parametrize(("case", "arguments", "expected"), EXPORTS)
def test_check_reads_export_and_repeats_that_from_its_schema(
    monkeypatch, tmp_path, case, arguments, expected
):
    monkeypatch.chdir(CASES / case)
    output = run_check(arguments, "--write-schema", tmp_path / "schema.yml")
    for text in expected:
        assert text in output
    assert "not in the sample table" not in output
    repeated = run_check(arguments.partition(" --time")[0], "--schema", tmp_path / "schema.yml")
    for text in expected[:1]:
        assert text in repeated


def test_screen_adjusts_for_numbered_hospitals_as_a_category():
    expression, response, samples = (
        CASES / "numbered_hospital" / name for name in ("x.csv", "y.csv", "s.csv")
    )
    options = {"samples": samples, "unit": "sensitivity", "adjust": "hospital", "params": SCREEN}
    assert list(beatnull.screen(expression, response, **options)["verdict"]) == [
        "not_beyond_covariates"
    ]
    lines = beatnull.check(expression, response, numeric="hospital", **options)
    assert (
        "The covariate 'hospital' is a number from 1 to 12; --categorical decides otherwise."
        in lines
    )


def test_predict_matches_genes_through_the_ids_beside_their_symbols():
    directory = CASES / "predict_ids_beside_symbols"
    study = beatnull.assess(
        directory / "train.csv",
        directory / "train_clinical.csv",
        unit="survival",
        quick=True,
        params=SCREEN,
    )
    named, plain = (
        beatnull.predict(study.models[0], directory / name)
        for name in ("with_names.csv", "ids_only.csv")
    )
    pd.testing.assert_frame_equal(named, plain)
    assert "It has 40 of the model's 40 genes." in named.attrs["notes"]
