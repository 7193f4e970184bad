"""The tables of a plan: performance and power by size, and the size for each target."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from beatnull.config import Decisions
from beatnull.data.dataset import KEYS
from beatnull.data.task import Task
from beatnull.errors import InputError
from beatnull.evaluation.metrics import METRICS
from beatnull.execution.workers import Workers
from beatnull.planning.pilots import Pilot, PilotResult, create_pilots
from beatnull.planning.planner import MAX_STUDY_SIZE, Planner

SIZE_COLUMNS = [
    *KEYS,
    *"n_samples metric performance low high power power_low power_high power_added".split(),
    *"effect assurance effect_added assurance_added gain gain_low gain_high n_events".split(),
]
PLAN_COLUMNS = [*KEYS, *"question value n_samples n_low n_high effect assurance n_events".split()]
EFFECTS = {"small": 0.1, "moderate": 0.3, "large": 0.5}  # shares that endless samples would explain
_MULTIPLES = (1, 2, 3, 5, 10)
_DEFAULT_POWER = 0.8
_MIN_VALIDATION_SIZE = 30
_STEP_UP = {"r2": 0.1, "auc": 0.05, "c_index": 0.05}  # also the default precision of a validation

type Curves = dict[str, np.ndarray]
"""By question, an array of shape (n_sizes, 3): the forecast, and the ends of its 80% interval."""


def plan_study(
    tasks: Sequence[Task], verdicts: pd.DataFrame, settings: Decisions, workers: Workers
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Plan every task from its row of the verdicts."""
    rows = verdicts.set_index(KEYS).loc[[task.key for task in tasks]]
    results = list(map(PilotResult.from_verdict, rows.itertuples()))
    return plan_tasks(tasks, results, settings, workers)


def plan_tasks(
    tasks: Sequence[Task],
    measurements: Sequence[PilotResult],
    settings: Decisions,
    workers: Workers,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the outlook by size, and the answers to the questions of a proposal.

    Sizes count independent samples. ``power`` is the chance that a new study reaches p <= 0.05 if
    ``effect`` is true, and ``assurance`` is that chance over all scenarios. The columns that end in
    ``_added`` are for the test beyond the covariates. An answer without ``n_samples`` is out of
    reach; one without ``n_high`` may be.
    """
    pilots = create_pilots(tasks, measurements, workers)
    work = [(task.key, pilot, settings) for task, pilot in zip(tasks, pilots, strict=True)]
    results = workers.map_cached("Planning sample sizes", _plan_outcome, work)
    return (
        pd.DataFrame([row for sizes, _ in results for row in sizes], columns=SIZE_COLUMNS),
        pd.DataFrame([row for _, answers in results for row in answers], columns=PLAN_COLUMNS),
    )


def tabulate_outlook(pilot: Pilot, sizes: np.ndarray, effects: tuple[float, float]) -> pd.DataFrame:
    """Return the numeric `SIZE_COLUMNS` at ``sizes``, which must rise."""
    curves = _compute_curves(pilot, sizes, effects)
    table = pd.DataFrame({"n_samples": sizes, "effect": effects[0], "effect_added": effects[1]})
    names = {
        pilot.chance.outcome.metric: ["performance", "low", "high"],
        "power": ["power", "power_low", "power_high"],
        "gain": ["gain", "gain_low", "gain_high"],
        "power_added": ["power_added"],
    }
    for question, curve in curves.items():
        table[names[question]] = curve[:, : len(names[question])]
    table["assurance"] = _compute_assurance(pilot, sizes, "power")
    if pilot.added:
        table["assurance_added"] = _compute_assurance(pilot, sizes, "power_added")
    probabilities = table.filter(regex="^(power|assurance)").columns
    return table.round(dict.fromkeys(probabilities, 4))


def _plan_outcome(
    key: tuple[str, str], pilot: Pilot, settings: Decisions
) -> list[list[dict[str, Any]]]:
    outcome, n_pilot = pilot.chance.outcome, pilot.chance.n_samples
    targets = {str(name): value for name, value in settings.targets.items()}
    stated, chance_level = targets.pop("effect", None), METRICS[outcome.metric].chance_level
    if stated is not None and not pilot.added and stated <= chance_level:
        raise InputError(
            f"--target effect={stated:g}: {key[1]!r} has no covariates to add to, so the effect is "
            f"its {outcome.metric}. Give one above {chance_level:g}."
        )
    effects = pilot.choose_effects(stated)
    shown = np.unique([n_pilot, *(settings.n_samples or n_pilot * np.array(_MULTIPLES))])
    outlook = tabulate_outlook(pilot, shown, effects).assign(metric=outcome.metric)
    sizes = np.union1d(shown, np.geomspace(n_pilot, MAX_STUDY_SIZE, 30).round())
    answers = pd.DataFrame(_iter_answers(pilot, targets, sizes, effects, stated is not None))
    event_share = np.mean(outcome.to_columns().get("event", np.nan))
    return [
        table.assign(
            **dict(zip(KEYS, key, strict=True)),
            n_events=np.ceil(table["n_samples"] * event_share - 1e-6),
        ).to_dict("records")
        for table in (outlook, answers)
    ]


def _compute_curves(pilot: Pilot, sizes: np.ndarray, effects: tuple[float, float]) -> Curves:
    result, chance, added = pilot
    curves = {chance.outcome.metric: _predict_values(chance, sizes, result.half_width)}
    if not np.isnan(effects[0]):
        curves["power"] = chance.compute_power(sizes, effects[0])
    if added:
        curves["gain"] = _predict_values(added, sizes, result.gain_half_width)
    if added and not np.isnan(effects[1]):
        curves["power_added"] = added.compute_power(sizes, effects[1])
    return curves


def _predict_values(planner: Planner, sizes: np.ndarray, half_width: float) -> np.ndarray:
    """Return the planner's forecast, with the measured interval at the pilot's size."""
    values = planner.predict_performance(sizes)
    margins = half_width * ndtri([0.1, 0.9]) / ndtri(0.975)
    values[sizes == planner.n_samples, 1:] = np.minimum(planner.measured + margins, 1)
    return values


def _compute_assurance(pilot: Pilot, sizes: np.ndarray, question: str) -> np.ndarray:
    planner = pilot.added if pilot.added and question == "power_added" else pilot.chance
    return planner.compute_assurance(sizes)


def _iter_answers(
    pilot: Pilot,
    targets: Mapping[str, float],
    sizes: np.ndarray,
    effects: tuple[float, float],
    is_effect_stated: bool,
) -> Iterator[dict[str, Any]]:
    """Yield the rows of ``plans``. Without a signal, only a stated effect gets a target."""
    result, chance, added = pilot
    metric, n_pilot = chance.outcome.metric, chance.n_samples
    yield {"question": "ceiling", "value": chance.compute_ceiling(), "n_samples": np.nan}
    curves, step = _compute_curves(pilot, sizes, effects), _STEP_UP[metric]
    open_question = "power_added" if added else "power"
    is_planned = open_question in curves and (result.has_signal or is_effect_stated)
    if not is_planned:
        planner = added if added and result.has_signal else chance
        for name, share in EFFECTS.items():
            value, size = planner.find_detection_size(share)
            question = f"detect_{name}{'_added' if planner is added else ''}"
            yield {"question": question, "value": value, "n_samples": _round_size(size, n_pilot)}
    requested = {open_question: targets.get(open_question, _DEFAULT_POWER)} if is_planned else {}
    if result.has_signal:
        requested |= {metric: np.ceil(result.performance / step + 0.5) * step} | dict(targets)
    for name, target in requested.items():
        curve, level = curves.get(name), target
        if name == "error" and metric == "auc":  # as for two normal classes of equal spread
            curve, level = curves[metric], ndtr(-np.sqrt(2) * ndtri(target))
        if curve is None or level >= 1:
            continue
        answer = {"question": name, "value": round(target, 6)} | {
            column: _round_size(_interpolate_size(sizes, curve[:, index], level), n_pilot)
            for column, index in (("n_samples", 0), ("n_low", 2), ("n_high", 1))
        }
        if name.startswith("power"):
            (assurance,) = _compute_assurance(pilot, np.array([answer["n_samples"]]), name)
            answer |= {"effect": effects[name == "power_added"], "assurance": round(assurance, 4)}
        yield answer
    if result.has_signal:
        precision = targets.get("precision", step)
        size = max(n_pilot * (result.half_width / precision) ** 2, _MIN_VALIDATION_SIZE)
        yield {"question": "precision", "value": precision, "n_samples": _round_size(size, n_pilot)}


def _interpolate_size(sizes: np.ndarray, curve: np.ndarray, level: float) -> float:
    rising = np.maximum.accumulate(curve)
    if not (reached := np.flatnonzero(rising >= level)).size:
        return np.nan
    around = slice(max(reached[0] - 1, 0), reached[0] + 1)
    return float(np.exp(np.interp(level, rising[around], np.log(sizes[around]))))


def _round_size(n_samples: float, n_pilot: int) -> float:
    """Keep two digits, which is all that a forecast can tell."""
    if np.isnan(n_samples):
        return np.nan
    if np.isclose(n_samples, n_pilot):
        return float(n_pilot)
    unit = 10 ** max(np.floor(np.log10(n_samples)) - 1, 0)
    return float(np.ceil(n_samples / unit - 1e-6) * unit)
