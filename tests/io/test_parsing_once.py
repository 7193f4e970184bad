"""Text is decoded and parsed once, and every route to a dataset gives the same block."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import assemble, panel_files, simulate_study
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from beatnull.config import validate_parameters
from beatnull.io.loading import load_dataset
from beatnull.io.new_samples import ModelInputs, load_new_samples
from beatnull.io.readers.opening import decode_stream
from beatnull.io.readers.reading import load_table
from beatnull.io.readers.symbols import restore_repeated_names

EXPRESSION, RESPONSES = simulate_study()


@pytest.mark.parametrize(
    "text",
    [
        "# coding: cp1252\nsample,g\nKöln,1\n",
        '<meta charset="windows-1252">\nsample,g\nKöln,1\n',
        "s,g\n" + "Köln,1\n" * ((1 << 21) - 1) + "abcö,1\n",
    ],
    ids=["coding comment", "meta tag", "character across the sample's end"],
)
def test_decode_stream_never_misreads_utf8(text):
    assert decode_stream(io.BytesIO(text.encode())).read().count("Köln") == text.count("Köln")


@pytest.mark.parametrize(
    ("separator", "notation"), [(",", {}), (";", str.maketrans(",.", ".,"))], ids=["point", "comma"]
)
def test_covariate_with_thousands_separator_keeps_its_value(tmp_path, separator, notation):
    volumes = 1079 + 37 * np.arange(30)
    samples = pd.DataFrame({"volume": map("{:,}".format, volumes), "dose": "0.5"}, RESPONSES.index)
    samples.map(lambda cell: cell.translate(notation)).to_csv(tmp_path / "s.csv", sep=separator)
    dataset = assemble(EXPRESSION, RESPONSES, samples=tmp_path / "s.csv", adjust="volume")
    assert_array_equal(dataset.samples["volume"], volumes)
    new = load_new_samples(
        load_table("x", EXPRESSION),
        ModelInputs(numeric=["volume", "dose"]),
        samples=load_table("s", tmp_path / "s.csv"),
    )
    assert_array_equal(new.samples, np.column_stack([volumes, np.full(30, 0.5)]))


@pytest.fixture
def repeated_genes(tmp_path):
    names = {"G1": "AXL", "G2": "AXL", "G3": "AXL", "G4": "AC012345", "G5": "AC012345.1"}
    EXPRESSION.assign(G2=EXPRESSION["G2"] + 3).rename(columns=names).to_csv(tmp_path / "x.csv")
    return tmp_path / "x.csv"


def test_load_dataset_undoes_the_renaming_of_repeated_genes_by_pandas(repeated_genes):
    frame = pd.read_csv(repeated_genes, index_col=0)
    assert "AXL.2" in frame
    expected = assemble(repeated_genes, RESPONSES).blocks["expression"]
    assert expected.probes == {"AXL": "AXL #2"}
    for source in (frame, frame.T, frame.iloc[:, ::-1]):
        block = assemble(source, RESPONSES).blocks["expression"]
        assert_frame_equal(block.values, expected.values)
        assert block.probes == expected.probes
        assert "AC012345.1" in block.values


def test_restore_repeated_names_keeps_suffixes_that_are_no_sequence():
    names = ["NKX2", "NKX2.5", "AC012345.1", "AC012345.2", "H2A.1"]
    assert restore_repeated_names(names)[0] == names


def test_load_dataset_with_model_inputs_gives_the_block_of_load_new_samples(repeated_genes):
    inputs, settings = ModelInputs(["AXL"]), validate_parameters({}).ingestion
    expected = load_new_samples(load_table("x", repeated_genes), inputs).blocks["expression"]
    frame = pd.read_csv(repeated_genes, index_col=0)
    for dataset in (
        load_dataset("x", panel_files(repeated_genes, RESPONSES[:20]), settings, 0, inputs)[0],
        load_new_samples(load_table("x", frame), inputs),
    ):
        assert_frame_equal(dataset.expression, expected.values)
        assert dataset.blocks["expression"].symbols == expected.symbols


def test_survival_outcome_keeps_the_event_of_a_time_of_zero():
    clinical = pd.DataFrame({"time": np.arange(30) // 2, "event": [1, 0] * 15}, RESPONSES.index)
    outcome = assemble(EXPRESSION, clinical, "survival").outcomes["survival"]
    assert_array_equal(outcome.values, clinical)
