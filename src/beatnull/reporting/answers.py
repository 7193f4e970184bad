"""The answer for each outcome and for a whole study, from the tables of `answer_cases`.

A case's conditions are evaluated on the numbers as they are printed, so that no sentence
contradicts the number beside it.
"""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from beatnull.data.dataset import CONTROL_PANEL
from beatnull.evaluation.metrics import METRIC_NAMES, METRICS
from beatnull.inference.audit import describe_explanation, describe_recoding
from beatnull.inference.significance import ALPHA
from beatnull.inference.verdicts import Limitation, sort_verdicts
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.reporting.answer_cases import (
    STUDY_CASES,
    STUDY_PHRASES,
    USEFUL_STEPS,
    VALIDATION_CASES,
    VALIDATION_PHRASES,
    Answer,
    Finding,
)
from beatnull.reporting.formatting import (
    Row,
    format_equality,
    format_interval,
    format_number,
    group_records,
)
from beatnull.reporting.plan_wording import recommend_sample_size

# The performance from which a prediction is called weak, moderate and strong. AUC and the C-index
# are both shares of correctly ordered pairs.
_GRADES = {"r2": (0.05, 0.25, 0.5), **dict.fromkeys(["auc", "c_index"], (0.6, 0.7, 0.85))}
_GRADE_PHRASES = (
    "weak: it says little about one sample",
    "moderate: good for ranking samples, not for deciding about one",
    "strong",
)
_MIN_USEFUL_GAIN = 0.02
_MIN_OPEN_GAIN = 0.05  # an interval that reaches this has not ruled out a useful gain
_MAX_NAMED_OUTCOMES = 2


def compose_answer(row: Row, plans: Sequence[Row] | None = None, model_file: str = "") -> Answer:
    """Return the answer for one row of the verdicts.

    ``plans`` are the outcome's rows of ``plans.csv``, and None in a screen.
    """
    conditions = _evaluate_conditions(row) | {"has_model": model_file, "is_screen": plans is None}
    answer = _select_case(STUDY_CASES, conditions)
    if answer.finding == Finding.USEFUL:
        next_step, command = _select_case(USEFUL_STEPS, conditions)
        answer = answer._replace(next_step=next_step, command=command)
    return _fill_answer(
        answer,
        row,
        _describe_tests(row),
        model_file=model_file,
        option=f"--drugs {shlex.quote(row['drug'])}",
        reason=row["note"].removeprefix("Skipped: "),
        chance_size=recommend_sample_size(plans, row["n"], is_added=False),
        added_size=recommend_sample_size(plans, row["n"], is_added=True),
    )


def compose_validation_answer(row: Row) -> Answer:
    """Return the answer for one row of ``validation.csv``."""
    row = {**row, "performance_low": row["low"], "performance_high": row["high"]}
    slope, coverage = row["calibration_slope"], row["coverage"]
    conditions = _evaluate_conditions(row) | {
        "is_training_open": pd.notna(row["in_training"]) and row["high"] >= row["in_training"],
        "is_calibrated": (pd.notna(slope) or pd.notna(coverage))
        and not (slope < 0.7 or slope > 1.4 or coverage < 0.8),
    }
    trained = f"In training, the {METRIC_NAMES[row['metric']]} was "
    trained = f"{trained}{format_number(row['in_training'])}." * pd.notna(row["in_training"])
    answer = _select_case(VALIDATION_CASES, conditions)
    return _fill_answer(answer, row, f"{trained} {_describe_tests(row, 'one-sided ')}".strip())


def summarize_answers(rows: Sequence[Row], noun: str) -> str:
    """Return one sentence on all ``rows``, each of which has a ``name`` and an ``answer``."""
    if len(rows) == 1:
        return f"{rows[0]['answer'].reply}. {rows[0]['answer'].signal}"
    by_finding, parts = defaultdict(list), []
    for row in rows:
        by_finding[row["answer"].finding].append(row)
    for finding, phrase in (VALIDATION_PHRASES if noun == "model" else STUDY_PHRASES).items():
        if group := by_finding[finding]:
            rivals = list(dict.fromkeys(filter(None, map(_get_rivals, group))))
            fields = {
                "count": f"{len(group):,}",
                "has": "has" if len(group) == 1 else "have",
                "is": "is" if len(group) == 1 else "are",
                "rivals": " or ".join(rivals) if len(rivals) < 3 else "another variable",
                "beyond": f" beyond {_get_rivals(group[0])}" * all(map(_get_rivals, group)),
            }
            is_named = finding == Finding.USEFUL and len(group) <= _MAX_NAMED_OUTCOMES
            names = " and ".join(row["name"] for row in group)
            parts.append(phrase.format_map(fields | ({"count": names} if is_named else {})))
    if len(parts) > 1:
        parts[-1] = f"and {parts[-1]}"
    return f"Of {len(rows):,} {noun}s, {(', ' if len(parts) > 2 else ' ').join(parts)}."


def answer_outcomes(
    verdicts: pd.DataFrame, plans: pd.DataFrame | None = None, models: Iterable[ModelArtifact] = ()
) -> list[dict[str, Any]]:
    """Return the user's outcomes with their ``answer`` and ``model_file``, the best first."""
    by_outcome = None if plans is None else group_records(plans)
    files = {(model.panel, model.drug): model.file_name for model in models}
    rows = sort_verdicts(verdicts[verdicts["panel"] != CONTROL_PANEL]).to_dict("records")
    for row in rows:
        key = row["panel"], row["drug"]
        outcome_plans = None if by_outcome is None else by_outcome[key]
        row["model_file"] = files.get(key, "")
        row["answer"] = compose_answer(row, outcome_plans, row["model_file"])
    return _sort_by_finding(rows)


def answer_validation(validation: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the rows of ``validation.csv`` with a ``name`` and an ``answer``, the best first."""
    rows = validation.assign(name=validation["drug"]).to_dict("records")
    return _sort_by_finding([row | {"answer": compose_validation_answer(row)} for row in rows])


def _sort_by_finding(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: list(Finding).index(row["answer"].finding))


def _select_case[Case](cases: Mapping[str, Case], conditions: Mapping[str, object]) -> Case:
    return next(case for names, case in cases.items() if all(map(conditions.get, names.split())))


def _evaluate_conditions(row: Row) -> dict[str, object]:
    if row["verdict"] == "skipped":
        return {"skipped": True}
    names = "performance performance_low performance_high gain gain_low gain_high"
    value, low, high, gain, gain_low, gain_high = (round(row[name], 2) for name in names.split())
    weak, moderate, _ = _GRADES[row["metric"]]
    return {
        row["verdict"]: True,
        "has_few_permutations": row["limitation"] == Limitation.FEW_PERMUTATIONS,
        "is_confounded": row["limitation"] == Limitation.CONFOUNDED,
        "is_explained": row["explained_by"],
        "has_covariates": pd.notna(gain),
        "is_useful": value >= weak,
        "is_clear": low > METRICS[row["metric"]].chance_level,
        "is_open": not high < moderate,
        "is_gain_useful": gain >= _MIN_USEFUL_GAIN and round(row["baseline"] + gain, 2) >= weak,
        "is_gain_clear": gain_low > 0,
        "is_gain_open": not gain_high < _MIN_OPEN_GAIN,
    }


def _get_rivals(row: Row) -> str:
    """Return the variables that explain the outcome or, without any, the covariates."""
    names = row["explained_by"] or row["adjusted_for"]
    return " and ".join(names.rsplit(", ", 1)) if pd.notna(names) else ""


def _name_covariates(row: Row) -> str:
    names = row["adjusted_for"].split(", ")
    return " and ".join(names) if len(names) <= 2 else f"the {len(names)} covariates"


def _fill_answer(answer: Answer, row: Row, evidence: str, **fields: object) -> Answer:
    rivals = _get_rivals(row)
    fields |= {
        "n": f"{row['n']:,}",
        "features": row.get("features", "genes"),
        "rivals": rivals,
        "beyond": f", beyond {rivals}" if rivals else "",
    }
    reply, signal, next_step, command = (text.format_map(fields).strip() for text in answer[1:5])
    answer = Answer(answer.finding, reply, signal[:1].upper() + signal[1:], next_step, command)
    if row["verdict"] == "skipped":
        return answer
    caveats = [
        row["explained_by"] and describe_explanation(row["explained_by"], row["limitation"]),
        row["determined_by"] and describe_recoding(row["determined_by"]),
    ]
    is_graded = answer.finding == Finding.USEFUL
    return answer._replace(
        numbers=" ".join(filter(None, [_describe_performance(row, is_graded), evidence])),
        caveat=" ".join(filter(None, caveats)),
    )


def _describe_tests(row: Row, sides: str = "") -> str:
    if pd.isna(row["q_value"]):
        return ""
    name = "p" if row["q_value"] == round(row["p_value"], 12) else "q"
    sentence = f"Against chance, {sides}{format_equality(name, row['q_value'])}"
    if pd.notna(row["q_added"]) and row["q_value"] <= ALPHA:
        name = "p" if row["q_added"] == round(row["p_added"], 12) else "q"
        sentence += f"; beyond {_name_covariates(row)}, {format_equality(name, row['q_added'])}"
    return f"{sentence}."


def _describe_performance(row: Row, is_graded: bool) -> str:
    if pd.isna(value := round(row["performance"], 2)):
        return ""
    metric, features = METRIC_NAMES[row["metric"]], row.get("features", "genes")
    if value <= METRICS[row["metric"]].chance_level:
        meaning = "do no better than guessing"
    elif METRICS[row["metric"]].is_pairwise:
        meaning = f"put {value:.0%} of pairs in the right order, where guessing gets 50%"
    else:
        meaning = f"predict {value:.0%} of the variation"
    grade = sum(value >= threshold for threshold in _GRADES[row["metric"]])
    sentence = (
        f"In samples that the model had not seen, the {features} {meaning} ({metric} "
        f"{format_number(value)}; 95% interval {format_interval(row, 'performance_')})."
    )
    sentence += f" That is {_GRADE_PHRASES[grade - 1]}." if is_graded and grade else ""
    if pd.isna(row["gain"]):
        return sentence
    return (
        f"{sentence} From {_name_covariates(row)} alone, the {metric} is "
        f"{format_number(row['baseline'])}; adding the {features} changes it by "
        f"{'+' * (round(row['gain'], 2) > 0)}{format_number(row['gain'])} "
        f"({format_interval(row, 'gain_')})."
    )
