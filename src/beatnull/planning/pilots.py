"""Turn what a study has found into a planner per outcome and hypothesis."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from beatnull.data.task import Task
from beatnull.estimators.ridge import Spectrum, residualize_columns
from beatnull.evaluation.metrics import METRICS
from beatnull.execution.workers import Workers
from beatnull.inference.hypothesis import Hypothesis, HypothesisType, build_testable_hypotheses
from beatnull.inference.significance import ALPHA
from beatnull.planning.learning import Axes, compute_log_likelihoods, is_short_list
from beatnull.planning.planner import Planner, estimate_library_prior

_MIN_ADDED_PROBABILITY = 0.5


class PilotResult(NamedTuple):
    """What a study has found for an outcome. The half-widths are those of 95% intervals."""

    performance: float
    half_width: float
    has_signal: bool
    baseline: float = np.nan
    gain: float = np.nan
    gain_half_width: float = np.nan
    has_added_signal: bool = False

    @classmethod
    def from_verdict(cls, row: Any) -> Self:
        """Read a row of the verdicts."""
        return cls(
            row.performance,
            row.performance - row.performance_low,
            bool(row.q_value <= ALPHA),
            row.baseline,
            row.gain,
            row.gain - row.gain_low,
            bool(row.q_added <= ALPHA),
        )


class Pilot(NamedTuple):
    """An outcome's result, with its planners against chance and beyond any covariates."""

    result: PilotResult
    chance: Planner
    added: Planner | None = None

    def choose_effects(self, stated: float | None = None) -> tuple[float, float]:
        """Return the performance and the gain that the powers are conditional on.

        ``stated`` replaces that of the open question. An effect that the pilot gives no reason to
        assume is NaN, so that noise is promised nothing.
        """
        result, chance, added = self
        effects = [np.nan, np.nan]
        if result.has_signal:
            effects[0] = chance.estimate_effect()
            if added and (
                result.has_added_signal or added.signal_probability >= _MIN_ADDED_PROBABILITY
            ):
                effects[1] = added.estimate_effect()
        if stated is not None:
            effects[added is not None] = stated
        return effects[0], effects[1]


def create_pilots(
    tasks: Sequence[Task], results: Sequence[PilotResult], workers: Workers
) -> list[Pilot]:
    """Return a pilot per task. The outcomes of one panel inform each other's priors."""
    evidence = workers.map_cached("Weighing scenarios", _weigh_task, [(task,) for task in tasks])
    libraries, pilots = defaultdict(list), []
    for task, by_hypothesis in zip(tasks, evidence, strict=True):
        for name, fields in by_hypothesis.items():
            libraries[task.panel, name, task.outcome.metric].append(fields["log_likelihoods"])
    priors = {key: estimate_library_prior(library, key[-1]) for key, library in libraries.items()}
    for task, by_hypothesis, result in zip(tasks, evidence, results, strict=True):
        planners = []
        for name, fields in by_hypothesis.items():
            is_added = name == HypothesisType.COVARIATES
            if is_added and np.isnan(result.gain):
                continue
            arguments = fields | {
                "axes": Axes(*map(np.array, fields["axes"])),
                "log_likelihoods": np.array(fields["log_likelihoods"]),
                "prior": priors[task.panel, name, task.outcome.metric],
                "measured": result.gain if is_added else result.performance,
                "baseline": result.baseline if is_added else None,
            }
            if is_added and fields["training_fit"] is not None:
                arguments["training_fit"] -= result.baseline
            planners.append(Planner(task.outcome, task.design.n_groups, **arguments))
        pilots.append(Pilot(result, *planners))
    return pilots


def _weigh_task(task: Task) -> dict[str, dict[str, Any]]:
    """Return, by hypothesis, the fields of a `Planner` that the data give. A group counts once."""
    if (groups := task.design.groups) is not None:
        order = np.random.default_rng(0).permutation(len(task))
        task = task[np.sort(order[np.unique(groups[order], return_index=True)[1]])]
    return {
        name.value: _weigh_hypothesis(hypothesis)
        for name, hypothesis in build_testable_hypotheses(task).items()
    }


def _weigh_hypothesis(hypothesis: Hypothesis) -> dict[str, Any]:
    basis, outcome = hypothesis.adjustment.basis, hypothesis.outcome
    spectrum = Spectrum(hypothesis.tested_features.standardised, basis)
    residuals = residualize_columns(basis, hypothesis.tested_values)
    likelihoods = compute_log_likelihoods(spectrum, residuals if residuals.any() else basis[:, :1])
    is_untested = np.square(basis).sum(axis=1) > 1 - 1e-6  # the adjustment fits it exactly
    training_fit = None
    if is_short_list(spectrum):
        columns = np.hstack([basis, spectrum.vectors])
        fitted = columns @ (columns.T @ outcome.targets)
        training_fit = METRICS[outcome.metric].score(outcome, fitted)
    return {
        "axes": [part.tolist() for part in Axes.from_spectrum(spectrum)],
        "log_likelihoods": likelihoods.tolist(),
        "n_adjusted": int(basis.shape[1] - 1 - is_untested.sum()),
        "untested_share": float(is_untested.mean()),
        "training_fit": training_fit,
    }
