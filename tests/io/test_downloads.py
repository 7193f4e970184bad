"""Layouts from public sources and common tools."""

import gzip
import io
import tarfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from example_files import get_responses
from helpers import SHARED, assemble, needs_shared, notes, panel_files, simulate_study
from numpy.testing import assert_allclose

import beatnull
from beatnull import InputError
from beatnull.config import validate_parameters
from beatnull.execution.workers import Workers
from beatnull.factor_analysis.agreement import compare_panels
from beatnull.io.loading import load_datasets
from beatnull.io.readers.reading import read_table
from beatnull.prediction.transfer import validate_across_panels

EXPRESSION, RESPONSES = simulate_study()
IDS = EXPRESSION.index


def test_load_extracts_tissue_from_ids():
    for ids in (["BR:A{}", "ME:A{}"], ["A{}_BREAST", "A{}_SKIN"]):
        names = [ids[number % 2].format(number) for number in range(30)]
        panel = assemble(EXPRESSION.set_axis(names), RESPONSES.set_axis(names))
        assert panel.structure["tissue"].value_counts()["breast"] == 15


def test_load_links_tcga_samples_to_patients_and_excludes_normals():
    patients = [f"TCGA-AB-{1000 + number}" for number in range(28)]
    barcodes = [f"{name}-01A-11R" for name in patients] + [
        f"{patients[0]}-06A",
        f"{patients[1]}-11A",
    ]
    panel = assemble(EXPRESSION.set_axis(barcodes), RESPONSES[:28].set_axis(patients))
    assert len(get_responses(panel)) == 29
    assert get_responses(panel)["planted"].iloc[0] == get_responses(panel)["planted"].iloc[1]
    assert panel.structure["group"].count() == 2
    assert "as normal tissue, since the outcome is the patient's (1)" in notes(panel)


def test_load_links_through_r_names_and_sample_table():
    numbers = [str(number + 1) for number in range(30)]
    by_r = assemble(
        EXPRESSION.set_axis([f"X{name}" for name in numbers]), RESPONSES.set_axis(numbers)
    )
    assert_allclose(get_responses(by_r).loc[[f"X{name}" for name in numbers]], RESPONSES)
    names = [f"name {number}" for number in range(30)]
    samples = pd.DataFrame({"called": names}, IDS)
    assert_allclose(
        get_responses(assemble(EXPRESSION, RESPONSES.set_axis(names), samples=samples)), RESPONSES
    )


@pytest.mark.parametrize(
    ("column", "levels"), [("LOG_HI_CONCENTRATION", (-4, -5)), ("screen_id", ("HTS002", "MTS010"))]
)
def test_load_separates_conditions_and_averages_replicates(column, levels):
    parts = [
        pd.DataFrame({"drug": "A", column: level, "rep": rep, "pIC50": RESPONSES[name] + rep / 10})
        for level, name in zip(levels, RESPONSES, strict=True)
        for rep in (1, 3)
    ]
    responses = get_responses(assemble(EXPRESSION, pd.concat(parts)))
    assert list(responses) == [f"A ({column} {level})" for level in levels]
    assert_allclose(responses, RESPONSES + 0.2)


def test_load_classifies_numbered_column_by_agreement_of_values():
    def list_outcomes(second):
        both = pd.concat([RESPONSES["planted"], second]).to_frame("pIC50")
        return list(
            get_responses(assemble(EXPRESSION, both.assign(drug="A", k=[1] * 30 + [2] * 30)))
        )

    assert list_outcomes(RESPONSES["planted"] + (RESPONSES["noise"] - 6) / 10) == ["A"]
    assert list_outcomes(RESPONSES["planted"] + 1) == ["A (k 1)", "A (k 2)"]
    with pytest.raises(InputError, match="'k': it may number replicates, or conditions"):
        list_outcomes(RESPONSES["noise"])


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (
            ["Tumour", "tumour.", "\uff34umour", "normal", "normal"],
            {},
            {"Tumour": 18, "normal": 12},
        ),
        (["yes", "no", "ND", "yes", "no"], {}, {"yes": 12, "no": 12}),
        (["A", "B", "-", "Unknown", "A"], {}, {"A": 12, "B": 6}),
        (["ER+", "ER-", "c", "d", "e"], {"classes": ["ER+", "ER-+c"]}, {"ER+": 6, "ER-+c": 12}),
    ],
)
def test_load_merges_and_selects_classes_and_masks_missing_tokens(cells, options, expected):
    panel = assemble(EXPRESSION, pd.Series(cells * 6, IDS, name="dx"), "class", **options)
    named = get_responses(panel)["dx"].map(dict(enumerate(panel.outcomes["dx"].classes)))
    assert named.value_counts().to_dict() == expected


def test_load_excludes_outcome_copy_under_any_name_and_unit():
    copies = {"q": 10 ** (6 - RESPONSES["noise"]), "r": RESPONSES["planted"].round(2)}
    panel = assemble(EXPRESSION.assign(**copies), RESPONSES, drugs=["noise"])
    assert set(panel.expression) == set(EXPRESSION)


def test_load_masks_sentinels_and_rejects_infinities_in_expression():
    coded = EXPRESSION.copy()
    coded.iloc[2, 3] = -999
    assert "sample 'line-002', gene 'G3'" in notes(panel := assemble(coded, RESPONSES))
    assert np.isnan(panel.expression.loc["line-002", "G3"])
    with pytest.raises(InputError, match="row 3, column 'G3': '-inf' is not a number"):
        assemble(coded.replace(-999, -np.inf), RESPONSES)


def test_load_names_logged_sample_among_linear_ones():
    linear = 2**EXPRESSION
    linear.iloc[4] = EXPRESSION.iloc[4]
    with pytest.raises(InputError, match="'line-004': the values are on another scale"):
        assemble(linear, RESPONSES)


def test_load_strips_entrez_ids_from_symbols():
    renamed = EXPRESSION.rename(columns=lambda gene: f"{gene} ({gene[1:]}7)")
    assert set(assemble(renamed, RESPONSES).expression) == set(EXPRESSION)


def test_load_reads_responses_and_tissues_of_anndata():
    obs = RESPONSES.assign(organ=["lung", "skin"] * 15)
    data = SimpleNamespace(X=EXPRESSION.to_numpy(), obs=obs, var_names=EXPRESSION.columns)
    panel = assemble(data, data)
    assert_allclose(get_responses(panel), RESPONSES)
    assert panel.structure["tissue"].nunique() == 2


def test_load_reads_tar_archive_with_a_file_per_sample(tmp_path):
    counts = (2**EXPRESSION).round().astype(int).set_axis([f"GSM{name}" for name in range(30)])
    with tarfile.open(tmp_path / "GSE1_RAW.tar", "w") as archive:
        for name, row in counts.iterrows():
            data = gzip.compress(row.to_csv(sep="\t", header=False).encode())
            member = tarfile.TarInfo(f"../{name}_liver.txt.gz")
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    responses = RESPONSES.set_axis(counts.index)
    unpacked = assemble(tmp_path / "GSE1_RAW.tar", responses).expression
    expected = assemble(counts, responses).expression
    assert_allclose(unpacked.rename(index=lambda name: name[:-6]).loc[expected.index], expected)


def test_load_requires_sheet_option_if_sheets_are_ambiguous(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        RESPONSES.to_excel(book, sheet_name="2023")
        (RESPONSES + 1).to_excel(book, sheet_name="2024")
    with pytest.raises(InputError, match=r"sheets '2023', '2024'. Name one with --sheet"):
        assemble(EXPRESSION, tmp_path / "book.xlsx")
    assert_allclose(
        get_responses(assemble(EXPRESSION, tmp_path / "book.xlsx", sheet="2024")), RESPONSES + 1
    )


def test_read_cls_rejects_ambiguous_class_numbers(tmp_path):
    (tmp_path / "x.cls").write_text("4 2 1\n# well ill\n1 1 0 0\n")
    with pytest.raises(InputError, match="GenePattern, while GSEA"):
        read_table(tmp_path / "x.cls")


def test_load_suggests_similar_drug_name():
    with pytest.raises(InputError, match="Did you mean 'Trametinib_1372'"):
        assemble(
            EXPRESSION, RESPONSES.rename(columns={"noise": "Trametinib_1372"}), drugs="Trametinib"
        )


def test_load_datasets_normalizes_panel_name_to_nfc():
    files = {"Zoe\u0308": panel_files(EXPRESSION, RESPONSES)}
    assert list(load_datasets(files, validate_parameters({}).ingestion, 0)) == ["Zo\u00eb"]


def test_load_datasets_pairs_through_alternative_ids_and_logs_the_rest():
    expression, responses = simulate_study(80)
    numbered = [f"COSMIC_{900000 + number}" for number in range(50)]
    first = panel_files(
        expression[:50].set_axis(numbered),
        responses[:50].set_axis(numbered).rename(columns={"planted": "Planted_1088"}),
        samples=pd.DataFrame({"name": expression.index[:50]}, numbered),
    )
    second = panel_files(expression[40:].rename(columns=str.lower), responses[40:][["planted"]])
    panels = load_datasets({"a": first, "b": second}, validate_parameters({}).ingestion, 0)
    assert list(
        validate_across_panels(panels, 0, Workers(n_jobs=1))[["n_left_out", "n_genes"]].iloc[0]
    ) == [10, 60]
    assert list(compare_panels(panels)[["n", "correlation"]].iloc[0]) == pytest.approx([10, 1])
    assert "Drugs that b lacks (1): 'noise'" in notes(panels["a"])


@needs_shared
def test_load_datasets_pairs_91_lines_of_gdsc2_and_ccle():
    files = {
        name: panel_files(
            *(SHARED / name / f"{part}.csv.gz" for part in ("expression", "response")),
            samples=SHARED / name / "cell_lines.csv",
        )
        for name in ("gdsc2", "ccle")
    }
    panels = load_datasets(
        files, validate_parameters({"ingestion.drugs": "Irinotecan"}).ingestion, 0
    )
    assert "It shares 91 samples, 1 drugs" in notes(panels["ccle"])
    assert list(validate_across_panels(panels, 0, Workers(n_jobs=1))["n_left_out"]) == [
        90,
        45,
    ]  # those with this drug


@needs_shared
def test_check_merges_two_geo_spellings_of_a_class():
    series = SHARED / "formats/geo/GSE55235_series_matrix.txt.gz"
    merged = "osteoarthritis+synovial tissue isolated from osteoarthritic joint"
    lines = beatnull.check(
        series, series, unit="class", drugs="disease state", classes=["healthy control", merged]
    )
    assert f"Classes of 'disease state': 10 'healthy control', 10 {merged!r}." in lines
