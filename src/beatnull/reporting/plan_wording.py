"""Format sample size plans as sentences."""

import math
from collections.abc import Sequence

import pandas as pd

from beatnull.evaluation.metrics import METRIC_NAMES
from beatnull.reporting.formatting import Row, format_interval, format_number

_ASSUMPTIONS = (
    "This assumes that new samples are independent, come from the same population and are "
    "measured in the same way, and that the outcome is close to linear in the genes."
)


def compose_proposal(row: Row, plans: Sequence[Row]) -> str:
    """Return a paragraph on the pilot's performance and the required sample sizes."""
    metric, covariates = METRIC_NAMES[row["metric"]], row["adjusted_for"]
    sentences = [
        f"In a pilot of {row['n']} samples, the {row.get('features', 'genes')} reached a "
        f"cross-validated {metric} of "
        f"{format_number(row['performance'])} "
        f"(95% interval {format_interval(row, 'performance_')})."
    ]
    if pd.notna(row["gain"]):
        sentences.append(
            f"Their gain over {covariates} was {format_number(row['gain'])} "
            f"({format_interval(row, 'gain_')})."
        )
    measured = {"power": row["performance"], "power_added": row["gain"]}
    plans = [{**plan, "measured": measured.get(plan["question"], math.nan)} for plan in plans]
    return " ".join([*sentences, describe_targets(plans, metric, covariates)])


def describe_targets(plans: Sequence[Row], metric: str, covariates: str = "") -> str:
    """Describe each row of ``plans``, and without a signal the ceiling."""
    by_question = {plan["question"]: plan for plan in plans}
    ceiling, precision = by_question.pop("ceiling"), by_question.pop("precision", None)
    detections = [by_question.pop(name) for name in list(by_question) if name.startswith("detect_")]
    sentences = []
    if precision is None:
        sentences.append(
            "No signal was found, so no performance is promised. The pilot makes it unlikely that "
            f"any number of samples would take the {metric} above "
            f"{format_number(ceiling['value'])}."
        )
    if detections:
        sentences.append(_describe_detection(detections, metric, covariates))
    for name, plan in by_question.items():
        describe = _describe_power_target if name.startswith("power") else _describe_value_target
        sentences.append(describe(plan, metric, covariates))
    if precision is not None:
        sentences.append(
            f"A validation cohort of about {_format_size(precision)} would measure the {metric} "
            f"to within ±{precision['value']:g} (95% interval)."
        )
    return " ".join([*sentences, _ASSUMPTIONS])


def recommend_sample_size(plans: Sequence[Row] | None, n_samples: int, *, is_added: bool) -> str:
    """Name the size of a study that would settle one test, from an outcome's ``plans``."""
    if plans is None:
        return "beatnull assess says how many samples would settle it."
    suffix, subject = ("_added", "gain") if is_added else ("", "signal")
    larger = {plan["question"]: plan for plan in plans if plan["n_samples"] > n_samples}
    goals = {f"power{suffix}": f"a {subject} of the estimated size"} | {
        f"detect_{size}{suffix}": f"a {size} {subject}" for size in ("moderate", "small")
    }
    return next(
        (
            f"It would take about {_format_size(larger[question])} to show {goal}."
            for question, goal in goals.items()
            if question in larger
        ),
        "The report has the chances of larger studies.",
    )


def _describe_detection(plans: list[Row], metric: str, covariates: str) -> str:
    is_added = plans[0]["question"].endswith("_added")
    sizes = ", ".join(
        f"{_format_size(plan)} for a {plan['question'].split('_')[1]} one "
        f"({'gain' if is_added else metric} {format_number(plan['value'])} at best)"
        for plan in plans
    )
    condition = (
        f"The pilot gives no reason to assume a gain over {covariates}. Should there be one"
        if is_added
        else "Should there be a signal"
    )
    return f"{condition}, a power of 0.8 takes about {sizes}."


def _describe_power_target(plan: Row, metric: str, covariates: str) -> str:
    is_added, effect = plan["question"] == "power_added", plan.get("effect", float("nan"))
    test = f"beyond {covariates}" if is_added else "against chance"
    digits = 3 if effect < 0.05 else 2
    sentence = (
        f"If the true {'gain' if is_added else metric} at the pilot's size is "
        f"{format_number(effect, digits)}, a power of {plan['value']:g} {test} "
        f"{_describe_size(plan)}."
    )
    if round(effect, 2) > round(plan.get("measured", effect), 2):
        sentence += (
            f" That effect is above the measured {format_number(plan['measured'])}, which is one "
            "noisy estimate of it; a smaller effect takes more samples."
        )
    if pd.isna(plan.get("assurance")):
        return sentence
    return (
        f"{sentence} Over all that the pilot leaves open, a study of that size succeeds with a "
        f"chance of {_format_chance(plan['assurance'])} (the assurance)."
    )


def _describe_value_target(plan: Row, metric: str, covariates: str) -> str:
    goals = {
        "error": f"An error of {plan['value']:g}",
        "gain": f"A gain of {plan['value']:g} over {covariates}",
        "c_index": f"A {metric} of {plan['value']:g}",
    }
    goal = goals.get(plan["question"], f"An {metric} of {plan['value']:g}")
    return f"{goal} {_describe_size(plan)}."


def _describe_size(plan: Row) -> str:
    if pd.isna(plan["n_samples"]):
        return "is probably out of reach with any number of samples"
    if plan["n_low"] == plan["n_high"]:
        return f"takes no more than {_format_size(plan)}"
    upper = "beyond reach" if pd.isna(plan["n_high"]) else f"{plan['n_high']:,.0f}"
    return f"takes about {_format_size(plan)} (80% interval {plan['n_low']:,.0f} to {upper})"


def _format_size(row: Row) -> str:
    events = f" with {row['n_events']:,.0f} events" if pd.notna(row.get("n_events")) else ""
    return f"{row['n_samples']:,.0f} samples{events}"


def _format_chance(probability: float) -> str:
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"
