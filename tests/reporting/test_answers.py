"""Each sentence of an answer, against the numbers that are printed beside it."""

import math
import re

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from beatnull.inference.screening import FLAG_COLUMNS
from beatnull.inference.verdicts import decide_verdicts
from beatnull.reporting import answers

NUMBER = r"([+−]?\d+\.\d+)"
INTERVAL = rf"{NUMBER} to {NUMBER}"
CHANCE_LEVELS = {"r2": 0.0, "auc": 0.5, "c_index": 0.5}


def create_row(metric="r2", performance=0.3, margin=0.1, baseline=None, gain=0.0, **columns):
    gain, baseline = (math.nan, math.nan) if baseline is None else (gain, baseline)
    row = {
        "panel": "panel",
        "drug": "d{1}",
        "name": "d{1}",
        "n": 59,
        "note": "",
        "metric": metric,
        "adjusted_for": "" if math.isnan(gain) else "tissue",
        "performance": performance,
        "performance_low": performance - margin,
        "performance_high": min(performance + margin, 1),
        "baseline": baseline,
        "gain": gain,
        "gain_low": gain - margin / 2,
        "gain_high": gain + margin / 2,
        "p_value": 0.001,
        "p_added": 0.001,
    } | columns
    row["p_added"] = math.nan if math.isnan(gain) else row["p_added"]
    table = decide_verdicts(pd.DataFrame([dict.fromkeys(FLAG_COLUMNS, False) | row]))
    return table.to_dict("records")[0]


@st.composite
def draw_rows(draw):
    metric = draw(st.sampled_from(list(CHANCE_LEVELS)))
    scores = st.integers(-200, 490).map(lambda value: CHANCE_LEVELS[metric] + value / 1000)
    p_values = st.sampled_from([0.0004, 0.01, 0.05, 0.0504, 0.07, 0.6])
    row = create_row(
        metric,
        draw(scores),
        draw(st.integers(1, 400)) / 1000,
        draw(st.none() | scores),
        draw(st.integers(-100, 300)) / 1000,
        p_value=draw(p_values),
        p_added=draw(p_values),
        is_floor=draw(st.booleans()) and draw(st.booleans()),
        has_ties=draw(st.booleans()),
    )
    if row["verdict"] == "predictable" and draw(st.integers(0, 5)) == 5:
        limitation = draw(st.sampled_from(["", "confounded"]))
        row |= {
            "verdict": "not_beyond_covariates",
            "explained_by": "plate",
            "limitation": limitation,
        }
    return row


def read_numbers(pattern, text):
    match = re.search(pattern, text)
    return [float(part.replace("−", "-")) for part in match.groups()] if match else None


def assert_consistent(answer, row):
    """Check every claim of ``answer`` against the numbers in its own text."""
    text, chance = " ".join(answer[1:]), CHANCE_LEVELS[row["metric"]]
    value, low, high = read_numbers(rf"{NUMBER}; 95% interval {INTERVAL}", text)
    gain, gain_low, gain_high = read_numbers(rf"by {NUMBER} \({INTERVAL}", text) or [math.nan] * 3
    (p_value,) = read_numbers(rf"Against chance, [\w -]+ [=<] {NUMBER}", text)
    (p_added,) = read_numbers(rf"; beyond tissue, \w [=<] {NUMBER}", text) or [0]
    assert value == pytest.approx(row["performance"], abs=0.0051)
    claims = {
        "^Yes": p_value <= 0.05 and p_added <= 0.05 and not row["explained_by"],
        "predict the outcome better than chance|^Yes.*signal holds": value > chance,
        "are linked to the outcome|is detectable|predictions (beat|follow)": p_value <= 0.05,
        "[Nn]o link|did not beat chance|against chance did not confirm": p_value > 0.05,
        "[Nn]o link": low <= chance,
        "seems to predict it": low > chance,
        "weak at best": high < {0: 0.25, 0.5: 0.7}[chance],
        "too few to rule out a useful one": high >= chance + 0.1,
        "(linked to the outcome|detectable) beyond tissue|samples, beyond tissue": p_added <= 0.05,
        "genes improve on|seem to improve on": gain_low > 0,
        "leave open how much": gain > 0 >= gain_low,
        "stricter test of that did not|tissue may be all|little or nothing": p_added > 0.05,
        "leave a useful gain open": gain_low <= 0 < gain_high,
        "add little or nothing": gain_low <= 0 and gain_high < 0.05,
        "no useful gain": gain < 0.02 or row["baseline"] + gain < chance + 0.1,
        "too faint for|too poorly": value < chance + 0.1,
        "no better than guessing": value <= chance,
        "% of the variation|% of pairs": value > chance and f" {value:.0%} of" in text,
        "That is strong": value >= chance + 0.35,
    }
    assert [claim for claim, holds in claims.items() if re.search(claim, text) and not holds] == []
    assert answer.next_step
    assert not re.search(r"nan|None|\{[a-z]|  ", " ".join(filter(None, answer[1:])))


@settings(max_examples=400)
@given(draw_rows(), st.sampled_from([None, []]), st.sampled_from([None, "model.json"]))
def test_compose_answer_never_contradicts_its_numbers(row, plans, model_file):
    assert_consistent(answers.compose_answer(row, plans, model_file), row)


@settings(max_examples=150)
@given(draw_rows(), st.sampled_from([0.3, 1.0, math.nan]), st.sampled_from([0.4, 0.8, None]))
def test_compose_validation_answer_never_contradicts_its_numbers(row, slope, trained):
    row |= {"low": row["performance_low"], "high": row["performance_high"]}
    row |= {"calibration_slope": slope, "coverage": math.nan, "in_training": trained}
    answer = answers.compose_validation_answer(row)
    assert_consistent(answer, row)
    assert "Apply the model" not in answer.next_step or slope == 1


@pytest.mark.parametrize(
    ("columns", "reply"),
    [
        ({"baseline": 0, "gain": 0.23, "margin": 0.44, "p_added": 0.1}, "Promising, but not"),
        ({"baseline": 0.3, "gain": -0.03, "margin": 0.1, "p_added": 0.1}, "Not beyond tissue"),
        ({"baseline": 0.3, "gain": 0.0}, "Only faintly"),
        ({"performance": -0.03}, "Only faintly"),
        ({"performance": 0.0, "margin": 0.3, "p_value": 0.4}, "Not with these samples"),
        ({"performance": 0.0, "margin": 0.05, "p_value": 0.4}, "No."),
    ],
)
def test_compose_answer_tells_a_link_a_gain_and_too_few_samples_apart(columns, reply):
    assert f"{answers.compose_answer(create_row(**columns)).reply}.".startswith(reply)


def test_compose_answer_grades_auc_and_c_index_alike():
    auc, c_index = (answers.compose_answer(create_row(name, 0.74)) for name in ("auc", "c_index"))
    assert "That is moderate" in auc.numbers
    assert "That is moderate" in c_index.numbers


def test_compose_answer_recommends_the_size_for_the_open_question():
    plans = [{"question": "power", "n_samples": 70}, {"question": "power_added", "n_samples": 240}]
    row = create_row(baseline=0.1, gain=0.05, margin=0.3, p_added=0.2)
    assert "about 240 samples" in answers.compose_answer(row, plans).next_step


def test_answer_outcomes_ranks_a_precise_gain_above_a_lucky_one():
    rows = [
        create_row(baseline=0.1, gain=0.4, margin=0.78, drug="20 lines", name="small"),
        create_row(baseline=0.1, gain=0.2, margin=0.1, drug="400 lines", name="large"),
        create_row(p_value=0.5, drug="noise"),
        create_row(baseline=0.3, p_added=0.5, drug="lineage"),
    ]
    outcomes = answers.answer_outcomes(pd.DataFrame(rows))
    assert answers.summarize_answers(outcomes, "drug") == (
        "Of 4 drugs, large and small can be predicted beyond tissue, 1 has a signal that tissue "
        "may explain, and 1 showed no signal."
    )
