import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
from example_files import LAYOUTS, SCANS, TEXT_FILES, VALUES
from helpers import SHARED, needs_shared, reference
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mutating import mutate_file, try_reading, write_seed_files
from numpy.testing import assert_allclose, assert_array_equal

from beatnull import InputError
from beatnull.io.conversion import convert_files
from beatnull.io.readers import limits, opening
from beatnull.io.readers.cdf import ChipLayout
from beatnull.io.readers.mas5 import compute_mas5, correct_background
from beatnull.io.readers.matrix import read_matrix
from beatnull.io.readers.reading import read_table
from beatnull.io.readers.writing import write_csv

CLEAN = TEXT_FILES["csv"]
reusing_tmp_path = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture
def convert(tmp_path):
    def convert(contents, **options):
        path = tmp_path / "file.txt"
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return convert_files([path], **options)[:2]

    return convert


@pytest.mark.parametrize("name", ["csv", "gct", "gct 1.3", "series matrix", "gds", "arff"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_convert_gives_equal_values_for_each_text_format(convert, name, pack):
    values, _ = convert(pack(TEXT_FILES[name].encode()))
    assert list(values.columns) == ["samples", "g1", "g2"]
    assert_array_equal(values.iloc[:, 1:], VALUES)


@pytest.mark.parametrize("name", ["series matrix", "gds"])
def test_convert_returns_geo_sample_characteristics(convert, name):
    assert list(convert(TEXT_FILES[name])[1]["state"]) == ["well", "ill", "ill"]


def test_convert_adds_type_column_from_cls_file(tmp_path):
    for name in ("gct", "cls"):
        (tmp_path / name).write_text(TEXT_FILES[name])
    values, *_ = convert_files([tmp_path / "gct", tmp_path / "cls"])
    assert list(values["type"]) == ["well", "ill", "ill"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My experiment,,\n\n# exported, 2020, by hand\n"
        + CLEAN
        + ",,\nValues are log2 of the mean\n",
        CLEAN.replace(",", ",,").replace("\n", ",\n\n"),
        "".join(f",{line}\n" for line in CLEAN.split()),
        CLEAN.replace(",", " , ").replace("NA", "-"),
        CLEAN.replace("sample,", "").replace(",", " "),
        CLEAN.replace("sample", ""),
        CLEAN + "Total,7.5,10.25\n",
        "g1,sample,g2\n1.5,GSM1,4\n2.5,GSM2,\n3.5,GSM3,6.25\n",
        "gene,Entrez gene id,Chromosome,Start,GSM1,GSM2,GSM3\n"
        "g1,7,1,100,1.5,2.5,3.5\ng2,8,X,200,4,na,6.25",
        ",sample,g1,g2\n0,GSM1,1.5,4\n1,GSM2,2.5,\n2,GSM3,3.5,6.25\n",
    ],
)
def test_convert_gives_equal_values_for_csv_dialects(convert, text):
    assert convert(text)[0].equals(convert(CLEAN)[0])


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "h5ad", "zip"])
def test_convert_gives_equal_values_for_binary_containers(tmp_path, suffix):
    frame = pd.DataFrame(VALUES, pd.Index(["007", "b", "c"], name="sample"), ["g1", "g2"])
    path = tmp_path / f"x.{suffix}"
    if suffix == "h5ad":
        with pd.option_context("future.infer_string", False):  # which anndata cannot write
            plain = frame.set_axis(frame.index.astype(object)).set_axis(["g1", "g2"], axis=1)
            pytest.importorskip("anndata").AnnData(plain).write_h5ad(path)
    elif suffix == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("inner/x.csv", frame.to_csv())
            archive.writestr("__MACOSX/._x.csv", "")
    else:
        (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path)
    values, *_ = convert_files([path])
    assert list(values["samples"]) == ["007", "b", "c"]
    assert_array_equal(values.iloc[:, 1:], VALUES)


NAMES = st.text("abcXYZéß0189 ,;'\"=+@-_/()", min_size=1, max_size=8).map(
    lambda entry: f"{entry.strip()}q".lstrip("'")
)
NUMBERS = st.floats(-1e6, 1e6) | st.just(np.nan)


@reusing_tmp_path
@given(
    st.data(),
    st.integers(2, 6),
    st.sampled_from([2, 5, 40]),
    st.sampled_from([",.", "\t.", ";,", "|.", "ours"]),
)
def test_read_table_round_trips_delimited_tables(tmp_path, data, n_rows, n_columns, dialect):
    ids = [
        " ".join(entry.split())
        for entry in data.draw(st.lists(NAMES, min_size=n_rows, max_size=n_rows))
    ]
    values = data.draw(arrays(float, (n_rows, n_columns), elements=NUMBERS))
    values[:, 0] = 0.25
    frame = pd.DataFrame(values, pd.Index(ids, name="sample")).add_prefix("gene")
    if dialect == "ours":
        write_csv(frame.reset_index(), tmp_path / "x.csv")
    else:
        frame.to_csv(tmp_path / "x.csv", sep=dialect[0], decimal=dialect[1])
    read = read_matrix(read_table(tmp_path / "x.csv"), "rows").values
    assert list(read.index) == ids
    assert_array_equal(read, values)


@reusing_tmp_path
@given(
    arrays(float, st.tuples(st.integers(1, 5), st.sampled_from([2, 40])), elements=NUMBERS),
    st.sampled_from(["gct", "geo", "gds", "arff"]),
)
def test_convert_round_trips_other_text_formats(convert, values, kind):
    values[:, 0] = values[0] = 0.25
    frame = pd.DataFrame(values).rename(index="GSM{}".format, columns="p{}_at".format)
    by_gene = frame.T.rename_axis("ID_REF")
    described = by_gene.reset_index().assign(IDENTIFIER="na").set_index(["ID_REF", "IDENTIFIER"])
    attributes = "".join(f"@attribute {entry} numeric\n" for entry in frame)
    text = {
        "gct": f"#1.2\n{len(by_gene)}\t{len(frame)}\n" + described.to_csv(sep="\t"),
        "geo": "!Series_title\tx\n!series_matrix_table_begin\n"
        + by_gene.to_csv(sep="\t")
        + "!series_matrix_table_end",
        "gds": "^DATASET = x\n!dataset_table_begin\n"
        + described.to_csv(sep="\t", na_rep="null")
        + "!dataset_table_end",
        "arff": f"@relation x\n{attributes}@data\n"
        + frame.to_csv(index=False, header=False, na_rep="?"),
    }[kind]
    assert_array_equal(convert(text)[0].iloc[:, 1:], values)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("", "is empty"),
        ("sample,g1\n", "no rows below the header"),
        (CLEAN.replace("2.5", "high"), "row 3, column 'g1': 'high' is not a number"),
        (CLEAN[:-6], "row 4: it has 2 cells, but the header has 3"),
        (CLEAN.replace("2.5", "2,5"), "row 3: .* separator inside a value"),
        ("sample\tg1\na\t1,234\nb\t2,345\n", "may mark decimals or thousands"),
        ("sample;g1\na;850\nb;1.250\n", "may mark decimals or thousands"),
        (CLEAN.partition("\n")[2], "row 1: these are values"),
        (CLEAN.replace("GSM2", ""), "row 3.* has values but no name"),
        (b"sample,g1\n\x81\x8d,1\n", "cannot be read as text.*CSV UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short or damaged"),
        (TEXT_FILES["gct"].rsplit("g2", 1)[0], "announces 2 genes by 3 samples"),
        (TEXT_FILES["series matrix"].rsplit("!", 1)[0], "ends inside its table"),
        (TEXT_FILES["cls"][:-3], "it has 2 samples"),
        (b"PAR1 and nothing else", "cannot be read as Parquet"),
        (SCANS["text"], "--cdf"),
        ("#1.2\n900000\t900000\n", "The limits are"),
        ("id" + ",g" * 300_000, "The limits are"),
    ],
    ids=lambda entry: str(entry)[:20],
)
def test_convert_names_file_and_cause_of_invalid_input(convert, contents, message):
    with pytest.raises(InputError, match=f"file.txt.*{message}"):
        convert(contents)


def test_convert_rejects_file_over_decompressed_size_limit(convert, monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 10_000)
    with pytest.raises(InputError, match="unpacks to more than"):
        convert(gzip.compress(CLEAN.encode() + b"a,1,2\n" * 10_000))


def test_write_csv_escapes_formulas(tmp_path):
    write_csv(pd.DataFrame({"=drug": ["=1+1", "+a", "@b", "-c"], "x": -1}), tmp_path / "x.csv")
    assert (tmp_path / "x.csv").read_text() == "'=drug,x\n'=1+1,-1\n'+a,-1\n'@b,-1\n'-c,-1\n"


def test_compute_mas5_equals_r_affy():
    probes = reference("input_mas5_probes.csv")
    cells = {
        entry: (probes[f"{entry}_x"] - 1 + 64 * (probes[f"{entry}_y"] - 1)).to_numpy()
        for entry in ("pm", "mm")
    }
    layout = ChipLayout(
        "", 64, 64, [], pd.factorize(probes["probeset"])[0], cells["pm"], cells["mm"]
    )
    intensities, expected = np.zeros(64 * 64), reference("mas5_signal.csv")
    for kind, indices in cells.items():
        intensities[indices] = probes[f"{kind}_a1"]
    assert_allclose(
        correct_background(intensities, layout)[cells["pm"]],
        reference("mas5_background.csv")["pm_a1"],
    )
    assert_allclose(
        compute_mas5(intensities, layout, target=None), expected["unscaled_a1"], rtol=1e-8
    )
    assert_allclose(compute_mas5(intensities, layout), expected["target100_a1"], rtol=1e-8)


def test_convert_gives_equal_signal_for_all_cel_and_cdf_versions(convert, tmp_path):
    results = []
    for layout in LAYOUTS.values():
        (tmp_path / "Tiny.cdf").write_bytes(layout)
        results += [convert(scan, cdf=tmp_path / "Tiny.cdf")[0] for scan in SCANS.values()]
    assert list(results[0].columns) == ["samples", "set0_at", "set1_at", "set2_at", "set3_at"]
    assert all(entry.equals(results[0]) for entry in results)
    with pytest.raises(InputError, match="this Other chip"):
        convert(SCANS["text"].replace(b"Tiny", b"Other"), cdf=tmp_path / "Tiny.cdf")


def test_readers_raise_only_input_error_on_mutated_files(tmp_path):
    rng, ends = np.random.default_rng(0), set()
    for seed in write_seed_files(tmp_path) * 12:
        with mutate_file(seed, rng):
            ends.add(try_reading(seed))
    assert ends == {"read", "refused"}


@needs_shared
@pytest.mark.parametrize(
    ("name", "shape", "sample", "column", "value"),
    [
        ("geo/GSE55235_series_matrix.txt.gz", (30, 1000), "GSM1332202", "1053_at", 68.6),
        ("geo/GSE55457_series_matrix.txt", (33, 1000), "GSM1337304", "1007_s_at", 455.2),
        ("geo/GPL96.txt.gz", (1000, 15), "1007_s_at", "Gene Symbol", "DDR1"),
        ("cellminer/Protein__Lysate_Array_log2.xls", (60, 162), "BR:HS 578T", "JAK1_26", 1.767),
        ("cellminer/Protein__Lysate_Array_log2.txt", (60, 162), "BR:HS 578T", "JAK1_26", 1.767),
        (
            "cellminer/CELLMINER_CELL_LINE_METADATA.xls",
            (60, 14),
            "BR:MCF7",
            "tissue of origin a",
            "Breast",
        ),
        ("cellminer/AOD_IOA_GI50.csv", (71, 6), "NCI-H522", "119875", 5.043),
        ("gct/Leukemia_hgu95av2.gct", (48, 800), "ALL_2", "AFFX-MurIL2_at", -231),
        ("arff/02_SRBCT.arff", (12, 2309), "sample02", "a2_25725", 0.1805),
        ("gdsc/IC50_v17.csv", (75, 265), "1287381", "Drug_1_IC50", np.nan),
        (
            "depmap/CCLE_DepMap_18q3_RNAseq_RPKM_20180718.gct",
            (1156, 15),
            "2313287_STOMACH (ACH-000948)",
            "ENSG00000227232.4",
            10.14155,
        ),
        (
            "depmap/CCLE_NP24.2009_Drug_data_2015.02.24.csv",
            (482, 22),
            "OPM2_HAEMATOPOIETIC_AND_LYMPHOID_TISSUE",
            "Panobinostat",
            0.0025,
        ),
    ],
)
def test_convert_reads_distributed_files(name, shape, sample, column, value):
    values = convert_files([SHARED / "formats" / name])[0].set_index("samples")
    assert values.shape == shape
    assert values.loc[sample, column] == pytest.approx(value, nan_ok=True)


@needs_shared
def test_read_table_of_real_chip_equals_r_affy():
    directory = SHARED / "formats/affymetrix"
    expected = (
        pd.read_csv(directory / "Test3-1-121502.affy_mas5.csv", index_col=0)["signal_sc500"] / 5
    )
    values = read_matrix(read_table(directory), "rows").values[expected.index]
    assert_allclose(2 ** values.loc["Test3-1-121502"], expected, rtol=1e-6)
    # Command Console stores the same scan in single precision.
    assert_allclose(2 ** values.loc["Test3-1-121502.calvin"], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("蒋蛾掺付蒋蛾掺付", "utf-8"), ("蒋蛾掺付", "utf-16"), ("Köln", "cp1252")],
)
def test_decode_stream_detects_utf8_utf16_and_cp1252(name, encoding):
    text = "id,time,status\n" + f"P0x,10.4,{name}\nP1x,87.0,1:DECEASED\nP2x,25.2,1:DECEASED\n" * 9
    assert opening.decode_stream(io.BytesIO(text.encode(encoding))).read() == text
