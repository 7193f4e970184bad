"""The less common features of each format's specification."""

import numpy as np
import openpyxl
import pandas as pd
import pytest

from beatnull.errors import InputError
from beatnull.io.conversion import convert_files
from beatnull.io.new_samples import ModelInputs, load_new_samples
from beatnull.io.platforms import map_probes_to_symbols
from beatnull.io.readers.matrix import read_matrix
from beatnull.io.readers.reading import read_table


@pytest.fixture
def file(tmp_path):
    def write_lines(*lines):
        (tmp_path / "file").write_text("\n".join(lines).replace("|", "\t") + "\n")
        return tmp_path / "file"

    return write_lines


def test_read_arff_handles_weights_comments_escapes_and_separators(file):
    values, *_ = convert_files(
        [
            file(
                "@relation r",
                r"@attribute 'AFFX-5\'_at' numeric",
                "@attribute g2 REAL % a note",
                r"@attribute class {'Crohn\'s', ND}",
                "@data % rows",
                r"1.5, 2, 'Crohn\'s', {5}",
                "  % a note",
                '3.5|?|"ND",{2} % another',
            )
        ]
    )
    assert values.iloc[:, 1:].fillna(0).to_dict("list") == {
        "type": ["Crohn's", "ND"],
        "AFFX-5'_at": [1.5, 3.5],
        "g2": [2, 0],
    }


def test_read_gct_keeps_metadata_apart_from_symbols_and_classes(file):
    genes = [f'p{gene}|chr{gene % 9}|"G{gene}|1.5|2.5|3.5' for gene in range(30)]
    table = read_table(
        file("#1.3", "30|3|2|1", "id|arm|symbol|a|b|c", "type|na|na|x|NA|-666", *genes)
    )
    dataset = load_new_samples(table, ModelInputs())
    assert dataset.blocks["expression"].symbols[:2] == ["G0", "G1"]
    assert list(read_matrix(table, "columns").annotations["type"]) == ["x", "", ""]


def test_read_cls_keeps_classes_named_like_missing_values(file):
    assert read_table(file("4 2 1", "# ND -", "0 0 1 1")).get_labels(1) == ["ND", "ND", "-", "-"]


def test_read_geo_keeps_both_channels_and_repeated_fields(file):
    path = file(
        '!Sample_characteristics_ch1|"tissue: pool"|"tissue: NA"',
        '!Sample_characteristics_ch2|"tissue: tumour"|"tissue: normal"',
        '!Sample_characteristics_ch1|"female"|"male"',
        '!Sample_characteristics_ch1|"old"|"young"',
        "!series_matrix_table_begin",
        '"ID_REF"|"GSM1"|"GSM2"',
        '"p1"|1.5|2.5',
        "!series_matrix_table_end",
    )
    assert read_table(path).annotations.to_dict("list") == {
        "tissue": ["pool", ""],
        "tissue_ch2": ["tumour", "normal"],
        "characteristic": ["female", "male"],
        "characteristic_2": ["old", "young"],
    }


def test_read_platform_accepts_unbalanced_quotes_and_short_rows(file):
    rows = 'p1|"X1|NM_1 // TP53 // d', 'p2|X2"|NM_2 // MYC // d', "p3|X3|NM_3 // --- // d", "p4|X4"
    table = read_table(file("#ID = probe", "ID|title|gene_assignment", *rows))
    assert map_probes_to_symbols(table, ["p1", "p2", "p3", "p4"]) == ["TP53", "MYC", "", ""]


def test_convert_reads_only_molar_rows_of_nci_table(file):
    path = file(
        "NSC,CONCENTRATION_UNIT,CELL_NAME,AVERAGE", "740,M,A,-6.5", "740,u,A,1.5", "740,M,B,-7.5"
    )
    values, _, notes = convert_files([path], unit="pic50")
    assert list(values["740"]) == [6.5, 7.5]
    assert "1 rows in 'u', which is not molar, were left out." in notes


def test_convert_merges_drug_spellings_and_separates_conditions(file):
    rows = [
        f"{line},{drug},{time},{time}.5"
        for line in "AB"
        for drug, time in (("Abc", 24), ("ABC", 72))
    ]
    values, _, notes = convert_files([file("sample,drug,time (h),IC50", *rows, *rows)])
    assert list(values.columns) == ["samples", "Abc (time (h) 24)", "Abc (time (h) 72)"]
    assert "'time (h)': a condition" in " ".join(notes)


def test_read_workbook_skips_hidden_sheet(tmp_path):
    book = openpyxl.Workbook()
    for sheet, value in ((book.active, 1.5), (book.create_sheet(), 2.5)):
        sheet.append(["samples", "TP53"])
        sheet.append(["a", value])
    book.active, book.worksheets[0].sheet_state = 1, "hidden"
    book.save(tmp_path / "book.xlsx")
    assert convert_files([tmp_path / "book.xlsx"])[0]["TP53"].item() == 2.5


@pytest.mark.parametrize(
    ("ids", "index"),
    [
        ({"entrez": [7157, 4609]}, None),
        ({"name": [b"7157", b"4609"]}, None),
        ({"name": ["7157", "4609"], "kind": ["x", "y"]}, ["name", "kind"]),
    ],
)
def test_read_parquet_accepts_integer_bytes_and_multiindex_ids(tmp_path, ids, index):
    frame = pd.DataFrame({**ids, "a": np.ones(2)})
    (frame.set_index(index) if index else frame).to_parquet(tmp_path / "file")
    assert read_table(tmp_path / "file").text(0) == ["7157", "4609"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["4 2 1", "# wild type mutant", "0 0 1 1"], "without spaces"),
        (["#numeric", "#age", "1.5 2.5"], "holds measurements"),
        (["^SAMPLE = GSM1", "!sample_table_begin"], "series matrix instead"),
        (["@relation r", "@attribute g numeric", "@data", "1,2"], "2 values for 1 attributes"),
        (["sample,drug,log10 IC50", "a,d,1.5", "b,d,2.5"], "no column is clearly a response"),
    ],
)
def test_convert_rejects_unsupported_variants_with_cause(file, lines, message):
    with pytest.raises(InputError, match=message):
        convert_files([file(*lines)], unit="ic50_um")
