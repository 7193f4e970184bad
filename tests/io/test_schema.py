"""One study in every layout gives one dataset, and its schema reproduces that."""

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from helpers import SCREEN, assemble, notes, panel_files, simulate_study
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

import beatnull
from beatnull import InputError
from beatnull.cli import main
from beatnull.config import validate_parameters
from beatnull.io.loading import build_dataset, load_dataset
from beatnull.io.readers import limits
from beatnull.io.schema import read_schema
from beatnull.io.schema_output import format_schema

EXPRESSION, RESPONSES = simulate_study(16, 30)
SETTINGS = validate_parameters({}).ingestion
NAMES = pd.DataFrame(
    {
        "probe": [f"X{7000 + 3 * index}" for index in range(30)],
        "gene_symbol": EXPRESSION.columns,
        "panel": ["first panel", "second panel"] * 15,
    }
)


def load(expression, response=RESPONSES, unit="pic50", **sources):
    return load_dataset("test", panel_files(expression, response, unit, **sources), SETTINGS, 0)[0]


def generate_word(rng):
    return "".join(rng.choice(list("bdfgkmvwxz"), 6))


def make_saver(rng):
    """Return a function that writes frames in one random dialect, encoding and title."""
    separator, decimal = [(",", "."), ("\t", "."), (";", ","), ("\t", ","), ("|", ".")][
        rng.integers(5)
    ]
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    title = rng.choice(["", "", "Étude 7\n\n", "# exported by hand\n"])
    newline = rng.choice(["\n", "\r\n"])

    def save_frame(frame, path, **options):
        path.parent.mkdir(parents=True, exist_ok=True)
        text = frame.to_csv(sep=separator, decimal=decimal, **{"index": False} | options)
        path.write_text(title + text, encoding=encoding, newline=newline)
        return path

    return save_frame


def write_genes_in_rows(rng, names, save, path):
    values = EXPRESSION.T.reset_index(drop=True)
    if rng.random() < 0.5:
        template = rng.choice(["{quantity} {sample}", "{sample}_{quantity}", "{sample}.{quantity}"])
        quantities = {rng.choice(["Signal", "Abundance"]): values, "pvalue": (values % 1).round(3)}
        values = pd.DataFrame(
            {
                template.format(quantity=name, sample=sample): table[sample]
                for sample in values
                for name, table in quantities.items()
            }
        )
    is_last = names.shape[1] == 1 and rng.random() < 0.5
    return save(pd.concat([values, names] if is_last else [names, values], axis="columns"), path)


def write_genes_in_columns(rng, names, save, path):
    header = names[rng.permutation(names.columns)].T.set_axis(EXPRESSION.columns, axis="columns")
    return save(
        pd.concat([header.astype(object), EXPRESSION.astype(object)]),
        path,
        index=True,
        header=False,
    )


def write_long(rng, names, save, path):
    value = rng.choice(["NPX", "value", generate_word(rng)])
    rows = EXPRESSION.rename_axis(rng.choice(["sample", generate_word(rng)])).melt(
        ignore_index=False, var_name="gene_symbol", value_name=value
    )
    rows = (
        rows.reset_index()
        .merge(names)
        .assign(lot="A", lod=lambda table: table["gene_symbol"].str[1:].astype(int) / 10)
    )
    if rng.random() < 0.3:
        rows[generate_word(rng)] = rng.random(len(rows)).round(3)
    return save(rows[rng.permutation(rows.columns)].sample(frac=1, random_state=rng), path)


def write_per_sample(rng, names, save, path):
    template = rng.choice(["{}.txt", "{}/quant.txt", "{}.genes.results"])
    has_lengths, value = rng.random() < 0.5, rng.choice(["Signal", generate_word(rng)])
    for sample, values in EXPRESSION.iterrows():
        table = names.assign(
            **{value: values.to_numpy()}, **({"Length": np.arange(30) + 900} if has_lengths else {})
        )
        save(table.sample(frac=1, random_state=rng), path / template.format(sample))
    (path / "README").write_text("One table per sample.\n")
    return path


def assert_datasets_equal(actual, expected):
    assert_frame_equal(actual.expression, expected.expression, check_names=False)
    assert_frame_equal(actual.structure, expected.structure)
    assert list(actual.outcomes) == list(expected.outcomes)
    for name, outcome in expected.outcomes.items():
        assert_array_equal(actual.outcomes[name].values, outcome.values)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "write", [write_genes_in_rows, write_genes_in_columns, write_long, write_per_sample]
)
def test_load_gives_one_dataset_for_every_layout_and_from_its_schema(tmp_path, write, seed):
    rng = np.random.default_rng(seed)
    names = NAMES[[name for name in NAMES if name == "gene_symbol" or rng.random() < 0.6]]
    path = write(rng, names, make_saver(rng), tmp_path / "features")
    try:
        dataset = load(path)
    except InputError as error:
        if "may mark decimals or thousands" in str(
            error
        ):  # a file in which every value is as 7,654
            return
        # Otherwise only two quantities without a conventional name are in doubt.
        quantities = str(error).partition("it has the quantities ")[2].partition(" for each")[0]
        assert write is write_long, error  # noqa: PT017
        candidates = [
            load(path, schema={"expression": {"value": name.strip("'")}})
            for name in quantities.split(", ")
        ]
        dataset = max(candidates, key=lambda candidate: candidate.expression.max(axis=None))
    assert_datasets_equal(dataset, load(EXPRESSION))
    (tmp_path / "schema.yml").write_text(format_schema(dataset.schema), encoding="utf-8")
    files = panel_files(path, RESPONSES)
    for reloaded in (
        load(path, schema=tmp_path / "schema.yml"),
        build_dataset("test", files, read_schema(tmp_path / "schema.yml"), SETTINGS, 0)[0],
    ):
        assert_datasets_equal(reloaded, dataset)
        assert_frame_equal(reloaded.samples, dataset.samples)
        assert (reloaded.schema, reloaded.notes) == (dataset.schema, dataset.notes)


def test_schema_overrides_inference_and_options_override_the_schema():
    responses = RESPONSES.assign(dose=np.arange(16) + 0.5)
    schema = {
        "expression": {"scale": "linear", "columns": {"G1": {"role": "ignored"}}},
        "response": {"columns": {"dose": {"role": "annotation", "type": "category"}}},
    }
    dataset = load(EXPRESSION, responses, schema=schema)
    assert list(dataset.outcomes) == ["planted", "noise"]
    assert "G1" not in dataset.expression
    assert (dataset.blocks["expression"].transform, dataset.samples["dose"].dtype) == (
        "log2",
        "str",
    )
    lines = " ".join(
        beatnull.check(
            EXPRESSION,
            responses,
            unit="pic50",
            schema=schema,
            scale="log",
            numeric="dose",
            adjust="dose",
        )
    )
    assert "left as it is" in lines
    assert "'dose' is a number from 0.5 to 15.5" in lines


def test_schema_keeps_yaml_lookalikes_as_text(tmp_path):
    (tmp_path / "schema.yml").write_text(
        "samples: {columns: {007: {missing: [no, 010, 2020-01-01]}}}"
    )
    assert read_schema(tmp_path / "schema.yml").samples.columns["007"].missing == [
        "no",
        "010",
        "2020-01-01",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("expression: [", "not valid YAML"),
        ("expression: {layout: tall}", "entry expression.layout"),
        ("expresion: {}", "entry expresion"),
        ("expression: {id: patient}", "there is no column 'patient'"),
        ("expression: {value: TPM}", "it has the quantities"),
    ],
)
def test_load_names_the_error_in_a_schema(tmp_path, text, message):
    (tmp_path / "schema.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        load(EXPRESSION, schema=tmp_path / "schema.yml")


def test_write_schema_does_not_replace_another_file(tmp_path):
    (tmp_path / "data.csv").write_text("a,b\n")
    with pytest.raises(InputError, match="would replace this file"):
        beatnull.check(EXPRESSION, RESPONSES, unit="pic50", write_schema=tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "a,b\n"


def test_screen_stores_the_schema_that_it_used(tmp_path):
    EXPRESSION.to_csv(tmp_path / "x.csv")
    RESPONSES.to_csv(tmp_path / "y.csv")
    (tmp_path / "schema.yml").write_text("expression: {scale: linear}")
    arguments = [
        "screen",
        tmp_path / "x.csv",
        tmp_path / "y.csv",
        "--unit",
        "pic50",
        "--schema",
        tmp_path / "schema.yml",
    ]
    arguments += ["--out", tmp_path / "out", "--params", "n_jobs=1,ingestion.controls=false"]
    assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
    stored = yaml.safe_load(next((tmp_path / "out").glob("schemas/*.yml")).read_text())
    assert (stored["expression"]["scale"], stored["expression"]["id"]) == ("linear", "cell_line")


@pytest.mark.parametrize("footnote", ["", "End of the table\n"], ids=["arrow", "row reader"])
def test_load_reads_a_large_long_table_as_a_small_one(tmp_path, monkeypatch, footnote):
    expression, responses = simulate_study(100, 60)
    rows = expression.melt(ignore_index=False, var_name="gene")
    (tmp_path / "x.csv").write_text(
        "Title\n" + rows.to_csv(sep=";", decimal=",") + footnote, encoding="utf-16"
    )
    monkeypatch.setattr(limits, "MAX_GENES", 1000)
    assert (panel_files(tmp_path / "x.csv", responses).expression.columnar is None) == bool(
        footnote
    )
    assert_datasets_equal(load(tmp_path / "x.csv", responses), load(expression, responses))


def test_load_stops_if_features_collapse_into_a_few_names():
    with pytest.raises(InputError, match="30 features would collapse into 2 genes"):
        load(EXPRESSION.set_axis(["A", "B"] * 15, axis="columns"))


def test_load_stops_if_each_sample_occurs_many_times():
    rows = EXPRESSION.melt(ignore_index=False)[["value"]].assign(
        other=np.random.default_rng(0).random(480)
    )
    with pytest.raises(InputError, match=r"each sample occurs about 30 times.*long table"):
        load(rows)
    assert load(rows, schema={"expression": {"layout": "wide"}}).expression.shape == (16, 2)


def test_load_stops_if_the_ids_are_fractions():
    ids = pd.Index((EXPRESSION["G0"] + 1e-4).map("{:.4f}".format))
    with pytest.raises(InputError, match="its sample ids would be fractions"):
        load(EXPRESSION.set_axis(ids), RESPONSES.set_axis(ids))


@pytest.mark.parametrize(
    ("name", "cells", "is_number"),
    [
        ("hospital", np.arange(120) % 12 + 1, False),
        ("clinic", np.arange(120) % 50 + 1, False),
        ("clinic", 100 + 17 * (np.arange(120) % 9), False),
        ("age", 40 + np.arange(120) % 30, True),
        ("ldh", 100 + 3 * np.arange(120), True),
        ("stage", [f"{1 + number % 4}{'ab'[number % 3 > 0]}" for number in range(120)], False),
        ("bmi", np.arange(120) / 10 + 18, True),
    ],
)
def test_load_types_integers_that_may_be_codes_as_categories(name, cells, is_number):
    expression, responses = simulate_study(120)
    dataset = assemble(
        expression, responses, samples=pd.DataFrame({name: cells}, responses.index), adjust=name
    )
    assert (dataset.samples[name].dtype == float) == is_number
    assert f"{name!r} is a {'number' if is_number else 'category'}" in notes(dataset)


def test_load_parses_units_and_names_the_values_that_are_no_numbers():
    cells = [
        "63y",
        "64 years",
        "70 yrs",
        ">89",
        "6 months",
        "999",
        "elderly",
        *map(str, range(40, 49)),
    ]
    dataset = assemble(
        EXPRESSION,
        RESPONSES,
        samples=pd.DataFrame({"age": cells}, RESPONSES.index),
        adjust="age",
        numeric="age",
    )
    assert_array_equal(dataset.samples["age"][:7], [63, 64, 70, 89, np.nan, np.nan, np.nan])
    assert "'6 months', '999', 'elderly' cannot be such a value" in notes(dataset)


def test_load_rejects_a_covariate_whose_separator_is_ambiguous(tmp_path):
    pd.DataFrame({"volume": [f"1,{100 + number}" for number in range(16)]}, RESPONSES.index).to_csv(
        tmp_path / "s.tsv", sep="\t"
    )
    with pytest.raises(InputError, match=r"column 'volume'.*decimals or thousands"):
        assemble(EXPRESSION, RESPONSES, samples=tmp_path / "s.tsv", adjust="volume")


def test_model_stores_its_input_schema_and_predict_reads_the_same_quantity():
    expression, responses = simulate_study()
    rows = expression.rename_axis("sample").melt(
        ignore_index=False, var_name="gene", value_name="TPM"
    )
    rows["count"] = np.random.default_rng(0).poisson(200, len(rows))
    schema = {"expression": {"value": "TPM"}}
    study = beatnull.assess(
        rows,
        responses,
        unit="pic50",
        drugs=["planted"],
        genes=["G0", "G1", "G2", "ABSENT"],
        schema=schema,
        quick=True,
        params=SCREEN,
    )
    assert study.models[0].blocks["expression"].input_schema["value"] == "TPM"
    assert "lack 1 of the signature's names:</b> ABSENT" in study.report
    expected = beatnull.predict(study.models[0], expression)
    assert_frame_equal(beatnull.predict(study.models[0], rows), expected)
    renamed = rows.rename(columns={"TPM": "other"})
    assert_frame_equal(
        beatnull.predict(study.models[0], renamed, schema={"expression": {"value": "other"}}),
        expected,
    )


def test_forecast_follows_a_schema():
    with pytest.raises(InputError, match="there is no column 'patient'"):
        beatnull.forecast(
            EXPRESSION.assign(type=["a", "b"] * 8), schema={"expression": {"id": "patient"}}
        )
