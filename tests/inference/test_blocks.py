"""Several feature blocks: what each adds, and the model of all."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from designs import build_survival_table, draw_outcomes
from helpers import SCREEN, TINY, compute_chance_limit

import beatnull
from beatnull.cli import main
from beatnull.errors import InputError
from beatnull.tracking.model import _Predictor


def simulate_blocks(seed, n_samples=80, prefix="line"):
    """Return expression, proteins that only follow it, mutations, and a response to two of them."""
    rng, ids = np.random.default_rng(seed), [f"{prefix}{index}x" for index in range(n_samples)]
    factors = rng.normal(size=(n_samples, 3))
    loadings = np.random.default_rng(0).normal(size=(3, 90))
    values = 8 + factors @ loadings + rng.normal(size=(n_samples, 90))
    expression = pd.DataFrame(values[:, :60], ids).add_prefix("G")
    proteins = pd.DataFrame(values[:, 60:], ids).add_prefix("P")
    mutations = pd.DataFrame(rng.binomial(1, 0.3, (n_samples, 30)), ids).add_prefix("M")
    signal = expression.iloc[:, :10].mean(axis="columns")
    response = 2 * (signal - 8) + 2.5 * mutations["M3"] + 0.5 * rng.normal(size=n_samples)
    return expression, {"protein": proteins, "mutations": mutations}, response.to_frame("drug")


def screen_blocks(expression, response, blocks, unit="sensitivity", **options):
    verdicts = beatnull.screen(
        expression, response, unit=unit, blocks=blocks, params=SCREEN, **options
    )
    return verdicts, pd.DataFrame(verdicts.attrs["blocks"])


@pytest.fixture(scope="module")
def study():
    expression, blocks, response = simulate_blocks(1)
    params = TINY | {"modeling.models": ["elastic_net"]}
    return beatnull.assess(expression, response, unit="sensitivity", blocks=blocks, params=params)


def test_only_informative_blocks_add(study):
    blocks = study.blocks.query("panel == 'panel'").set_index("block")
    assert (blocks["q_added"] <= 0.05).to_dict() == {
        "expression": True,
        "protein": False,
        "mutations": True,
    }
    assert blocks.loc["mutations", "gain_low"] > 0.1
    assert "mutations:M3" in study.genes.query("stands_out")["gene"].tolist()
    assert "not shown to add: protein" in study.report


def test_predict_uses_every_block(study):
    expression, blocks, response = simulate_blocks(2, prefix="new")
    blocks["protein"] = blocks["protein"].iloc[:0:-1].T  # transposed, reversed and incomplete
    predictions = beatnull.predict(study.models[0], expression, blocks=blocks).set_index("sample")
    assert predictions["prediction"].corr(response["drug"]) > 0.85
    assert "lacks the block 'protein'" in predictions.loc["new0x", "note"]
    validation = beatnull.validate(study.models[0], expression, response, blocks=blocks)
    assert validation.loc[0, "verdict"] == "predictable"
    assert validation.loc[0, "performance"] > 0.7


def test_block_of_one_feature_refuses_no_ordinary_sample():
    expression, blocks, response = simulate_blocks(12, 400)
    blocks, params = {"one": blocks["protein"][["P0"]]}, TINY | {"modeling.models": ["elastic_net"]}
    study = beatnull.assess(
        expression[:80],
        response,
        unit="sensitivity",
        blocks=blocks,
        params=params,
        save_model="always",
    )
    predictions = beatnull.predict(study.models[0], expression[80:], blocks=blocks)
    assert not predictions["note"].str.contains("block 'one'").any()


def test_mlflow_model_reads_prefixed_columns(study):
    expression, blocks, _ = simulate_blocks(2, 5)
    joined = expression.join([table.add_prefix(f"{name}:") for name, table in blocks.items()])
    expected = beatnull.predict(study.models[0], expression, blocks=blocks)
    pd.testing.assert_frame_equal(_Predictor(study.models[0]).predict(joined), expected)


def test_predict_rejects_missing_or_rescaled_block(study):
    expression, blocks, _ = simulate_blocks(2, 10)
    with pytest.raises(InputError, match="takes --block protein=FILE --block mutations=FILE"):
        beatnull.predict(study.models[0], expression)
    with pytest.raises(InputError, match="block 'protein' are not on the scale"):
        beatnull.predict(
            study.models[0], expression, blocks=blocks | {"protein": -blocks["protein"]}
        )


@pytest.mark.parametrize("unit", ["sensitivity", "class", "survival"])
def test_correlated_block_adds_nothing(unit):
    expression, blocks, _ = simulate_blocks(3)
    rng = np.random.default_rng(4)
    means = (expression - expression.mean()) @ rng.normal(size=(60, 20))
    outcomes = draw_outcomes(rng, unit, (means / means.std()).to_numpy()).set_axis(means.index)
    outcomes, options = build_survival_table(outcomes) if unit == "survival" else (outcomes, {})
    _, table = screen_blocks(expression, outcomes, {"protein": blocks["protein"]}, unit, **options)
    protein = table.query("block == 'protein'")
    assert (protein["p_value"] <= 0.05).sum() >= 10
    assert (protein["p_added"] <= 0.05).sum() <= compute_chance_limit(20)


def test_missing_block_does_not_reveal_outcome():
    expression, blocks, _ = simulate_blocks(5)
    rng, is_measured = np.random.default_rng(6), np.arange(80) < 50
    outcomes = pd.DataFrame(rng.normal(size=(80, 20)) + 3 * is_measured[:, None], expression.index)
    verdicts, table = screen_blocks(
        expression, outcomes.add_prefix("y"), {"protein": blocks["protein"][is_measured]}
    )
    assert set(verdicts["adjusted_for"]) == {"blocks_measured"}
    assert "predictable" not in set(verdicts["verdict"])
    assert set(table.query("block == 'protein'")["n"]) == {50}


def test_copy_of_outcome_in_block_is_dropped():
    expression, blocks, _ = simulate_blocks(7)
    response = pd.DataFrame({"drug": np.random.default_rng(8).normal(size=80)}, expression.index)
    verdicts, _ = screen_blocks(expression, response, {"protein": blocks["protein"].join(response)})
    assert verdicts.loc[0, "verdict"] == "not_shown"


def test_flags_as_only_block_are_called_features():
    _, blocks, response = simulate_blocks(9)
    verdicts, _ = screen_blocks(blocks["mutations"], response, None)
    assert verdicts.loc[0, ["verdict", "features"]].tolist() == ["predictable", "features"]


def test_block_option_reads_files(tmp_path):
    expression, blocks, response = simulate_blocks(10)
    for name, table in {"expression": expression, "response": response, **blocks}.items():
        table.to_csv(tmp_path / f"{name}.csv")
    files = [str(tmp_path / f"{name}.csv") for name in ("expression", "response")]
    command = ["screen", *files, "--unit", "sensitivity", "--out", str(tmp_path / "out")]
    result = CliRunner().invoke(main, [*command, "--block", f"dna={tmp_path / 'mutations.csv'}"])
    assert "Worth measuring beside the other blocks: " in result.output
    assert set(pd.read_csv(tmp_path / "out/blocks.csv")["block"]) == {"expression", "dna"}
    assert (tmp_path / "out/images/block_gains.svg").exists()
    assert "NAME=FILE" in CliRunner().invoke(main, [*command, "--block", "dna"]).output


def test_block_without_shared_ids_is_rejected():
    expression, blocks, response = simulate_blocks(11)
    with pytest.raises(InputError, match="values for none of"):
        screen_blocks(expression, response, {"protein": blocks["protein"].add_prefix("k", axis=0)})
