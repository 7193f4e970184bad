"""Gene sets, and signatures that come with weights."""

import numpy as np
import pandas as pd
import pytest
from helpers import SCREEN, TINY, compute_chance_limit
from scipy.stats import pearsonr

import beatnull
from beatnull.errors import InputError
from beatnull.io.gene_lists import read_gene_sets, read_gene_weights
from beatnull.preprocessing.set_scores import build_membership, compute_set_scores

SETS = {f"set{index}": [f"G{10 * index + k}" for k in range(10)] for index in range(30)}


def simulate_expression(rng, n_samples=80):
    values = 8 + rng.normal(size=(n_samples, 300))
    values[:, :10] = 8 + 0.4 * (values[:, :10] - 8)  # the genes of set0 vary least
    return pd.DataFrame(values, [f"line{index}x" for index in range(n_samples)]).add_prefix("G")


def screen_sets(expression, outcomes):
    params = SCREEN | {"ingestion.most_variable_genes": 100}
    verdicts = beatnull.screen(
        expression, outcomes, unit="sensitivity", gene_sets=SETS, params=params
    )
    return pd.DataFrame(verdicts.attrs["gene_sets"])


def test_planted_set_is_found_among_least_variable_genes():
    rng = np.random.default_rng(0)
    expression = simulate_expression(rng)
    response = 0.5 * rng.normal(size=80) - expression[SETS["set0"]].sum(axis="columns")
    found = screen_sets(expression, response.to_frame("drug")).query("q_value <= 0.05")
    assert found["gene_set"].tolist() == ["set0"]
    row = found.iloc[0]
    assert row["effect_low"] < row["effect"] < row["effect_high"] < -0.5
    assert row["p_competitive"] < 0.01
    assert set(row["leading_genes"].split("; ")) <= set(SETS["set0"])
    scores = compute_set_scores(expression.to_numpy(), build_membership(SETS, expression.columns))
    assert row["effect"] == pytest.approx(pearsonr(scores[:, 0], response)[0], abs=1e-3)


def test_noise_gets_no_set():
    rng = np.random.default_rng(1)
    expression = simulate_expression(rng)
    outcomes = pd.DataFrame(rng.normal(size=(80, 60)), expression.index).add_prefix("y")
    table = screen_sets(expression, outcomes)
    assert table.query("q_value <= 0.05")["drug"].nunique() <= compute_chance_limit(60)


def test_competitive_test_holds_level_under_spread_signal():
    rng = np.random.default_rng(2)
    factor = rng.normal(size=(80, 1))
    expression = simulate_expression(rng) + factor * rng.normal(0.5, 1, 300)
    outcomes = pd.DataFrame(factor + 0.7 * rng.normal(size=(80, 20)), expression.index)
    table = screen_sets(expression, outcomes.add_prefix("y"))
    assert (table["p_value"] <= 0.05).mean() > 0.3
    assert (table["p_competitive"] <= 0.05).mean() <= 0.08


def test_set_score_is_independent_of_other_samples():
    expression = simulate_expression(np.random.default_rng(3))
    values, membership = expression.to_numpy(), build_membership(SETS, expression.columns)
    np.testing.assert_allclose(
        compute_set_scores(values[:1], membership), compute_set_scores(values, membership)[:1]
    )


def test_read_gene_sets_parses_gmt(tmp_path):
    (path := tmp_path / "sets.gmt").write_bytes(b"a\turl\tX\tY\t\r\n\r\nb\t\tZ\r\n")
    assert read_gene_sets(path) == {"a": ["X", "Y"], "b": ["Z"]}
    path.write_text("a,url,X,Y")
    with pytest.raises(InputError, match="set 1: it has no tabs"):
        read_gene_sets(path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gene,weight\nA,0.5\nB,-2", {"A": 0.5, "B": -2}),
        ("gene\tp\tcoefficient\nA\t0.01\t1\nB\t0.2\t-1e-1", {"A": 1, "B": -0.1}),
        ("A up\nB Down", {"A": 1, "B": -1}),
        ("A,+\nB,-", {"A": 1, "B": -1}),
        ("A\nB", {}),
        ("A,B\nC,D", {}),
        ("TP53,7157\nEGFR,1956", {}),
        ("gene,p\nA,0.01\nB,0.2", {}),
    ],
)
def test_read_gene_weights(tmp_path, text, expected):
    (path := tmp_path / "signature.txt").write_text(text)
    assert read_gene_weights(path) == expected


def test_weighted_signature_is_not_refitted():
    rng = np.random.default_rng(4)
    expression, weights = simulate_expression(rng), {"G20": 2, "G21": -1, "G22": 0.5, "ABSENT": 1}
    response = expression["G20"] + expression["G21"] / 4 + 0.3 * rng.normal(size=80)
    params = TINY | {"modeling.models": ["elastic_net"]}
    study = beatnull.assess(
        expression, response.to_frame("drug"), unit="sensitivity", genes=weights, params=params
    )
    predictions = beatnull.predict(study.models[0], expression)["prediction"]
    published = 2 * expression["G20"] - expression["G21"] + expression["G22"] / 2
    assert predictions.corr(published.reset_index(drop=True)) == pytest.approx(1)
    assert "of the signature's names:</b> ABSENT" in study.report
