"""Feature types, containers and gene names beyond a plain expression matrix."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from example_files import get_responses
from helpers import SHARED, assemble, needs_shared, notes, panel_files, simulate_study
from numpy.testing import assert_allclose, assert_array_equal

from beatnull import InputError
from beatnull.config import validate_parameters
from beatnull.io.conversion import convert_files
from beatnull.io.loading import load_dataset
from beatnull.io.readers import limits
from beatnull.io.readers.reading import load_table, read_table

EXPRESSION, RESPONSES = simulate_study()
GENES = list(EXPRESSION)


def load(expression, response=RESPONSES, unit="pic50", **sources):
    settings = validate_parameters({"ingestion.most_variable_genes": 0}).ingestion
    return load_dataset("test", panel_files(expression, response, unit, **sources), settings, 0)[0]


@pytest.mark.parametrize("dtype", [int, bool])
def test_load_keeps_common_flags_and_does_not_group_equal_profiles(dtype):
    flags = (EXPRESSION.rank() > 28).assign(TP53=np.arange(30) % 3 > 0)
    flags.iloc[1] = flags.iloc[2]
    dataset = load(flags.astype(dtype))
    assert_array_equal(dataset.expression["TP53"], flags["TP53"])
    assert dataset.structure["group"].isna().all()
    assert dataset.schema["expression"]["scale"] == "binary"


def test_load_turns_ct_values_into_expression_and_ignores_a_failed_replicate():
    cycles = (35 - EXPRESSION).round(3)
    wells = cycles.melt(ignore_index=False, var_name="Target", value_name="Cq")
    failed = wells[:40].assign(Cq="Undetermined")
    dataset = load(pd.concat([wells[1:], failed]).astype({"Cq": "str"}))
    expected = EXPRESSION + 5
    expected.iloc[0, 0] = 0
    assert_allclose(dataset.expression[GENES], expected)


@pytest.mark.parametrize("is_logged", [False, True])
def test_load_masks_zero_intensities(is_logged):
    logs = (EXPRESSION + 15).mask(EXPRESSION < 6.5)
    assert_allclose(load((logs if is_logged else 2**logs).fillna(0)).expression[GENES], logs)


def test_load_leaves_features_of_several_types_as_they_are():
    features = (EXPRESSION.iloc[:, :8] - 8).assign(
        burden=np.arange(30) * 700, flag=np.arange(30) % 2
    )
    assert_allclose(load(features).expression[features.columns], features)


@pytest.mark.parametrize("suffix", ["rds", "rda", "dta", "sav", "xpt"])
def test_load_reads_tables_of_statistical_programs(tmp_path, suffix):
    import pyreadstat
    import rdata

    path, frame = (
        tmp_path / f"x.{suffix}",
        RESPONSES.rename_axis("id").reset_index().astype({"id": object}),
    )
    if suffix in ("rds", "rda"):
        getattr(rdata, f"write_{suffix}")(path, frame if suffix == "rds" else {"clinical": frame})
    else:
        getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")(frame, path)
    assert_allclose(get_responses(load(EXPRESSION, path)), RESPONSES)
    path.write_bytes(path.read_bytes()[:150])
    with pytest.raises(InputError, match=rf"x\.{suffix}"):
        read_table(path)


def test_load_uses_the_value_labels_of_spss(tmp_path):
    import pyreadstat

    frame = pd.DataFrame({"id": list(RESPONSES.index), "state": [1.0, 2.0] * 15})
    pyreadstat.write_sav(
        frame, tmp_path / "x.sav", variable_value_labels={"state": {1: "ill", 2: "well"}}
    )
    assert load(EXPRESSION, tmp_path / "x.sav", "class").outcomes["state"].classes == [
        "ill",
        "well",
    ]


def test_load_reads_backed_sparse_anndata_with_its_symbols_and_layers(tmp_path):
    anndata, sparse = pytest.importorskip("anndata"), pytest.importorskip("scipy.sparse")
    var = pd.DataFrame({"feature_name": GENES}, [f"ENSG{number:011}" for number in range(60)])
    values = EXPRESSION.to_numpy()
    data = anndata.AnnData(
        sparse.csr_matrix(values), RESPONSES[[]], var, layers={"shifted": values + 1}
    )
    data.write_h5ad(tmp_path / "x.h5ad")
    for source in (anndata.read_h5ad(tmp_path / "x.h5ad", backed="r"), tmp_path / "x.h5ad"):
        dataset = load(source)
        assert_allclose(dataset.expression[GENES], EXPRESSION)
        assert "'X' was read, not 'shifted'" in notes(dataset)
        assert_allclose(
            load(source, schema={"expression": {"value": "shifted"}}).expression[GENES], values + 1
        )


def test_read_workbook_fills_merged_blocks_and_rejects_uncalculated_formulas(tmp_path):
    book = openpyxl.Workbook()
    for row in (
        ["sample", "site", "centre", "age"],
        ["a", "north", None, 1],
        ["b", None, None, 2],
        ["c", "x", "y", 3],
    ):
        book.active.append(row)
    book.active.merge_cells("B2:C3")
    book.save(tmp_path / "x.xlsx")
    assert read_table(tmp_path / "x.xlsx").text(2) == ["north", "north", "y"]
    book.active["D4"] = "=1+2"
    book.save(tmp_path / "x.xlsx")
    with pytest.raises(InputError, match="cell D4: its formula has no saved value"):
        read_table(tmp_path / "x.xlsx")


@pytest.mark.parametrize("is_transposed", [False, True])
def test_load_and_convert_restore_a_gene_that_became_a_date(tmp_path, is_transposed):
    frame = EXPRESSION.rename(columns={"G3": pd.Timestamp("2020-03-01")})
    (frame.T.rename_axis("gene") if is_transposed else frame).to_excel(tmp_path / "x.xlsx")
    assert "MARCH1" in load(tmp_path / "x.xlsx").expression
    assert "MARCH1" in convert_files([tmp_path / "x.xlsx"])[0]


def test_load_table_reads_a_missing_date_as_missing():
    frame = pd.DataFrame({"day": pd.to_datetime(["2020-01-02", None])}, ["a", "b"])
    assert load_table("samples", frame).text(1) == ["2020-01-02", ""]


def test_read_geo_splits_joined_characteristics_and_merges_spellings(tmp_path):
    (tmp_path / "x.txt").write_text(
        '!Sample_characteristics_ch1\t"age: 50; response: R"\t"age: 61; response: NR; late"\n'
        '!Sample_characteristics_ch1\t"Sex: F"\t"sex: M"\n'
        "!series_matrix_table_begin\nID_REF\tGSM1\tGSM2\n"
        "p1\t1.5\t2.5\n!series_matrix_table_end\n"
    )
    expected = {"age": ["50", "61"], "response": ["R", "NR; late"], "Sex": ["F", "M"]}
    assert read_table(tmp_path / "x.txt").annotations.to_dict("list") == expected


def test_read_gct_masks_the_missing_code_in_all_metadata(tmp_path):
    rows = [
        "#1.3",
        "2|2|1|1",
        "id|symbol|a|b",
        "dose|-666|-666.0|2",
        "p1|TP53|1.5|2.5",
        "p2|-666|3.5|4.5",
    ]
    (tmp_path / "x.gct").write_text("\n".join(rows).replace("|", "\t") + "\n")
    table = read_table(tmp_path / "x.gct")
    assert (table.text(1), list(table.annotations["dose"])) == (["TP53", ""], ["", "2"])


@pytest.mark.parametrize("id_name", ["entrezgene_id", "number"])
def test_convert_skips_a_constant_first_column_and_numeric_gene_ids(tmp_path, id_name):
    leading = pd.DataFrame(
        {"species": "human", "name": GENES, id_name: 7 * np.arange(60) + 100}, GENES
    )
    leading.join(EXPRESSION.T).to_csv(tmp_path / "x.csv", index=False)
    values = convert_files([tmp_path / "x.csv"], samples_in="columns")[0]
    assert (list(values["samples"]), list(values)[1:]) == (list(EXPRESSION.index), GENES)


def test_convert_pivots_a_long_table_of_features(tmp_path):
    EXPRESSION.rename_axis("SampleID").melt(
        ignore_index=False, var_name="Assay", value_name="NPX"
    ).to_csv(tmp_path / "x.csv")
    assert_allclose(convert_files([tmp_path / "x.csv"])[0][GENES], EXPRESSION)


def test_load_names_the_limits_on_samples_and_genes(monkeypatch):
    with pytest.raises(InputError, match="30,100 samples, and the limit is 30,000"):
        load(*simulate_study(30_100, 12))
    monkeypatch.setattr(limits, "MAX_GENES", 59)
    with pytest.raises(InputError, match="60 genes, and the limit is 59"):
        load(EXPRESSION.T)


def test_read_table_rejects_an_oversized_file_before_parsing_it(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_GENES", 1000)
    # The second row would raise another error if it were parsed.
    (tmp_path / "x.csv").write_text(
        "id" + ",s" * 40 + "\ng,1,2\n" + ("g" + ",1.5" * 40 + "\n") * 2000
    )
    with pytest.raises(InputError, match="The limits are"):
        read_table(tmp_path / "x.csv")


def test_load_takes_one_gene_set_and_records_its_missing_genes(tmp_path):
    (tmp_path / "sets.gmt").write_text("FIRST\tsee the paper\tG1\tG2\tABSENT\n")
    block = load(EXPRESSION, genes=tmp_path / "sets.gmt").blocks["expression"]
    assert (sorted(block.values), block.missing_features) == (["G1", "G2"], ["ABSENT"])
    (tmp_path / "sets.gmt").write_text("FIRST\tna\tG1\tG2\nSECOND\tna\tG3\n")
    with pytest.raises(InputError, match="holds 2 gene sets"):
        load(EXPRESSION, genes=tmp_path / "sets.gmt")


def test_load_finds_signature_genes_through_every_id_column():
    names = pd.DataFrame(
        {
            "gene_id": [f"ENSG{number:011}.3" for number in range(60)],
            "gene_name": GENES,
            "entrez_id": np.arange(60) + 500,
        },
        GENES,
    )
    table = names.join(EXPRESSION.T).reset_index(drop=True)
    assert sorted(load(table, genes=["G1", "ENSG00000000002", "503"]).expression) == [
        "G1",
        "G2",
        "G3",
    ]


def test_load_does_not_take_sequencing_dates_for_tissues():
    batches = np.arange(30) % 3
    expression = EXPRESSION + 4 * np.random.default_rng(0).normal(size=(3, 60))[batches]
    samples = pd.DataFrame(
        {"sequenced": [f"2020-0{batch + 1}-15" for batch in batches]}, EXPRESSION.index
    )
    assert (
        assemble(expression, RESPONSES, samples=samples, scale="log")
        .structure["tissue"]
        .isna()
        .all()
    )


def test_platform_maps_ids_and_previous_symbols_and_lists_ambiguous_aliases():
    nomenclature = pd.DataFrame(
        [
            ["N:1", "AAA", "SHARED", "", "ENSG01", "P00001", 11],
            ["N:2", "BBB", "SHARED|BBB2", "", "ENSG02", "P00002|P00012", 12],
            ["N:3", "CCC", "", "", "ENSG03", "P00003", 13],
            ["N:4", "DDD", "AAA", "OLD|OLDER", "ENSG04", "", 14],
            ["N:5", "EEE", "OLD", "", "ENSG05", "", 15],
        ],
        columns="hgnc_id symbol alias_symbol prev_symbol ensembl_id uniprot_ids entrez_id".split(),
    )
    expected = {
        "AAA": "AAA",
        "P00012-2;Q99999": "BBB",
        "13": "CCC",
        "Old": "DDD",
        "ENSG05.7": "EEE",
        "SHARED": "SHARED",
        "NEW": "NEW",
    }
    features = EXPRESSION.iloc[:, :7].set_axis(list(expected), axis="columns")
    dataset = load(features, platform=nomenclature)
    assert_allclose(dataset.expression[list(expected.values())], features)
    assert "as ambiguous (1): 'SHARED (AAA or BBB)'" in notes(dataset)


@needs_shared
def test_platform_of_hgnc_matches_more_qpcr_genes_to_the_array():
    qpcr, array = (
        load(
            SHARED / f"platforms/lung_{name}/expression.csv.gz",
            SHARED / f"platforms/lung_{name}/clinical.csv.gz",
            "survival",
            platform=SHARED / "genes/hgnc.csv.gz",
        ).expression
        for name in ("qpcr", "array")
    )
    assert qpcr.shape[1] == 158
    assert len(qpcr.columns.intersection(array.columns)) > 100


def test_load_prefers_a_complete_probe_to_a_brighter_sparse_one():
    sparse = pd.Series([12.0] + [np.nan] * 29, EXPRESSION.index, name="G0")
    assert_allclose(
        load(pd.concat([sparse, EXPRESSION], axis="columns")).expression["G0"], EXPRESSION["G0"]
    )
