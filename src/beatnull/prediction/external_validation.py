"""Evaluate predictions on samples from outside the training study."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from beatnull.data.dataset import EXPRESSION, TISSUE, Dataset
from beatnull.data.outcomes import MIN_SAMPLES
from beatnull.data.task import Task
from beatnull.errors import InputError, format_name_list
from beatnull.estimators.ridge import Spectrum, compute_orthonormal_basis, residualize_columns
from beatnull.evaluation.performance import Predictions, cross_validate_ridge, summarize_performance
from beatnull.inference.audit import apply_audit, decide_actions
from beatnull.inference.confounding import OutcomeAudit, encode_candidates
from beatnull.inference.hypothesis import (
    Adjustment,
    Hypothesis,
    HypothesisType,
    build_hypotheses,
    get_complete_mask,
)
from beatnull.inference.permutation import PermutationResult, run_permutation_test
from beatnull.inference.screening import FLAG_COLUMNS
from beatnull.inference.verdicts import decide_verdicts, describe_gaps
from beatnull.prediction.domain_checks import MissingFeaturesError, ScaleMismatchError
from beatnull.prediction.held_out import tabulate_predictions
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.predicting import PreparedSamples, prepare_samples
from beatnull.prediction.preprocessing import MIN_COHORT_SIZE
from beatnull.prediction.sample_overlap import find_training_samples
from beatnull.preprocessing.covariates import Covariates, encode_group_codes

VALIDATION_COLUMNS = (
    "drug n verdict metric performance low high p_value q_value baseline gain gain_low gain_high "
    "n_added p_added q_added coverage calibration_slope correlation uno_c integrated_brier "
    "in_training adjusted_for explained_by determined_by limitation n_left_out note"
).split()
_MIN_USABLE_SHARE = 0.8
_CALIBRATION_COLUMNS = "coverage", "calibration_slope", "integrated_brier"
_N_PERMUTATIONS = 9999


def evaluate_predictions(task: Task, models: dict[str, np.ndarray], seed: int) -> dict[str, Any]:
    """Return the performance of fixed predictions for ``task``, and their one-sided p-value."""
    outcome, hypothesis = task.outcome, build_hypotheses(task)[HypothesisType.CHANCE]
    result = _test_predictions(hypothesis, predicted=models["predicted"], seed=seed)
    performance = summarize_performance(outcome, [Predictions(models)], task.design.groups)
    return task.create_row(
        n=len(task), metric=outcome.metric, p_value=result.p_value, **performance
    )


def validate_models(
    models: Sequence[ModelArtifact], dataset: Dataset, *, harmonise: bool = False, seed: int = 0
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the tables of ``validation.csv``, of the predictions and of ``confounders.csv``.

    A model's ``verdict`` follows the rules of a study's: it must beat chance and the covariates
    after the correction across models, and survive the audit of this cohort's variables.
    """
    rows, predictions = zip(
        *(evaluate_model(model, dataset, harmonise=harmonise, seed=seed) for model in models),
        strict=True,
    )
    columns = dict.fromkeys(["panel", *VALIDATION_COLUMNS, *FLAG_COLUMNS])
    table = decide_verdicts(pd.DataFrame(rows, columns=list(columns)))
    audits = [
        audit_row
        for row, verdict in zip(rows, table["verdict"], strict=True)
        if verdict == "predictable"
        for audit_row in row["audit"].list_rows()
    ]
    confounders = decide_actions(table, audits)
    table = apply_audit(table, confounders)[VALIDATION_COLUMNS].astype({"n_added": "Int64"})
    return table, pd.concat(predictions, ignore_index=True), confounders


def evaluate_model(
    model: ModelArtifact, dataset: Dataset, *, harmonise: bool = False, seed: int = 0
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the row of ``validation.csv`` and the predictions of ``model`` for ``dataset``.

    ``dataset`` has blocks for prediction, and an outcome under the model's name. The row lacks
    what `validate_models` decides across models, and has the pending `OutcomeAudit` as ``audit``.
    """
    prepared, is_harmonised = _prepare_cohort(model, dataset, harmonise)
    task, notes = select_new_samples(model, dataset, prepared)
    predictor, outcome = model.predictors["predicted"], task.outcome
    if is_harmonised:
        notes.append("The genes were standardised within this cohort, to bridge the platforms.")
    if is_harmonised or outcome.unit != model.unit:
        outcome = predictor.calibration.rescale_outcome(
            outcome, predictor.intercepts[0], model.performance or 0
        )
    if is_rescaled := outcome is not task.outcome:
        task = replace(task, labelings={outcome.labeling: outcome})
        notes.append(
            "So were the responses: R² is about their order and spread, not their level."
            if is_harmonised
            else "The responses were put on the model's scale."
        )
    samples = dataset.samples.assign(**{TISSUE: dataset.structure[TISSUE]}).loc[task.sample_ids]
    covariates = _select_known_covariates(model, samples, notes)
    linear = model.predict_linear(prepared.scores.loc[task.sample_ids], covariates)
    names = list(covariates)
    models = {
        name: outcome.apply_inverse_link(linear[name])
        for name in (linear if names else ["predicted"])
    }
    row = evaluate_predictions(task, models, seed)
    if not outcome.source_unit and not outcome.classes and row["p_value"] > 0.99:
        raise InputError(
            f"{dataset.blocks[EXPRESSION].source}: the outcomes run against the predictions of "
            f"{model.drug!r}, and this model does not record the unit of its training file. "
            "Give the unit with --unit."
        )
    # The test conditions on all that this cohort knows, including what the model has no term for.
    known = [encoder.name for encoder in model.covariates if encoder.name in samples]
    adjusted = [
        name
        for name in dict.fromkeys([*known, *dataset.covariates])
        if name in samples and samples[name].nunique() > 1
    ]
    encoded = Covariates.from_table(samples[adjusted])
    if not set(map(str.casefold, adjusted)) <= set(map(str.casefold, names)):
        row |= _refit_baseline(task, encoded.design, linear["predicted"])
        notes.append(
            f"The baseline of {format_name_list(adjusted)} was cross-validated within this cohort."
        )
    adjusted_task = replace(task, design=replace(task.design, covariates=encoded))
    test_signal = partial(_test_predictions, predicted=models["predicted"], seed=seed)
    sources = {
        name: source for name, source in dataset.audit_candidates.items() if name not in adjusted
    }
    row |= {
        "audit": OutcomeAudit(
            adjusted_task, encode_candidates(samples, sources), test_signal, seed
        ),
        "adjusted_for": ", ".join(adjusted or names) or None,
        "is_floor": row["p_value"] == 1 / (_N_PERMUTATIONS + 1),
    }
    if adjusted:
        adjustment = Adjustment.from_covariates(encoded)
        hypothesis = Hypothesis(outcome, task.features, adjustment, task.design)
        is_testable = hypothesis.has_sufficient_permutations()
        row["p_added"] = test_signal(hypothesis).p_value if is_testable else 1.0
        row |= {"is_confounded": not is_testable, "n_added": get_complete_mask(encoded).sum()}
        notes += filter(None, [describe_gaps(row)])
    curves = predictor.calibration.predict_curves(linear["predicted"], outcome)
    metrics, columns = predictor.calibration.summarize_curves(curves, outcome)
    metrics |= predictor.calibration.measure_calibration(outcome, linear["predicted"])
    if is_harmonised or is_rescaled:
        # Standardising imposes the level and the spread of training, which these would measure.
        metrics = {name: metrics[name] for name in metrics if name not in _CALIBRATION_COLUMNS}
        columns = {}
        notes.append("Calibration and coverage cannot be judged after that, and are not given.")
    elif unit_mismatch := predictor.calibration.describe_unit_mismatch(outcome):
        notes.append(unit_mismatch)
        metrics, columns = {}, {}
    if model.cutoff and not predictor.calibration.describe_unit_mismatch(outcome):
        columns |= model.predict_risks({name: linear[name] for name in models})
        columns |= {"threshold": model.cutoff.value, "risk_time": model.cutoff.time or np.nan}
    row |= metrics | {
        "low": row["performance_low"],
        "high": row["performance_high"],
        "in_training": model.performance,
        "n_left_out": dataset.outcomes[model.drug].is_observed.sum() - len(task),
        "note": " ".join(notes),
    }
    return row, tabulate_predictions(
        task, Predictions({"predicted": models["predicted"]}), **columns
    )


def _test_predictions(
    hypothesis: Hypothesis, *, predicted: np.ndarray, seed: int
) -> PermutationResult:
    """Test, one-sided, whether fixed predictions agree with the outcome beyond the adjustment."""
    weights = residualize_columns(hypothesis.adjustment.basis, predicted)
    return run_permutation_test(
        hypothesis,
        lambda values: np.tensordot(values, weights),
        hypothesis.residuals,
        n_permutations=_N_PERMUTATIONS,
        random_state=np.random.default_rng(seed),
        batch_size=101,
    )


def _prepare_cohort(
    model: ModelArtifact, dataset: Dataset, harmonise: bool
) -> tuple[PreparedSamples, bool]:
    """Take the features as they are, or harmonise them if they are on another scale."""
    try:
        if not harmonise:
            with suppress(ScaleMismatchError):
                prepared = prepare_samples(model, dataset, harmonise=False)
                is_usable = (prepared.refusals == "").mean() >= _MIN_USABLE_SHARE
                if (is_usable and not prepared.cohort_shift) or len(
                    prepared.scores
                ) < MIN_COHORT_SIZE:
                    return prepared, False
        return prepare_samples(model, dataset, harmonise=True), True
    except MissingFeaturesError as error:
        raise InputError(
            f"{error} To train on the genes that both cohorts have, run the same beatnull assess "
            f'again with --shared-with "{dataset.blocks[EXPRESSION].source}".'
        ) from error


def select_new_samples(
    model: ModelArtifact, dataset: Dataset, prepared: PreparedSamples
) -> tuple[Task, list[str]]:
    """Return the samples that have an outcome, were not in training and can be predicted."""
    outcome = dataset.outcomes[model.drug]
    observed = dataset.samples.index[outcome.is_observed]
    seen = find_training_samples(model, dataset, prepared.scores.reindex(observed))
    refused = observed[prepared.refusals.reindex(observed) != ""].difference(seen)
    ids = observed.drop([*seen, *refused])
    outcome = outcome[dataset.samples.index.get_indexer(ids)]
    if len(ids) < MIN_SAMPLES or not np.ptp(outcome.targets, axis=0).any():
        raise InputError(
            f"{dataset.blocks[EXPRESSION].source}: {len(ids)} samples with "
            f"{len(set(outcome.sort_key))} different outcomes are left for {model.drug!r}, "
            f"after {len(seen)} that were in training and "
            f"{len(refused)} that cannot be predicted. It takes {MIN_SAMPLES} new ones that differ."
        )
    reasons = {
        "since the model was trained on them": seen,
        "as too unlike the training samples": refused,
    }
    notes = [
        f"Left out, {why} ({len(names)}): {format_name_list(names)}."
        for why, names in reasons.items()
        if len(names)
    ]
    if not model.training:
        notes.append(
            "This model is too old to know its training samples: make sure that none is here."
        )
    groups = encode_group_codes(dataset.structure.loc[ids, "group"])
    task = Task.from_arrays(
        dataset.name,
        prepared.scores.loc[ids].to_numpy(),
        outcome,
        groups if groups.max() + 1 < len(ids) else None,
    )
    return replace(task, sample_ids=ids.to_numpy()), notes


def _select_known_covariates(
    model: ModelArtifact, samples: pd.DataFrame, notes: list[str]
) -> pd.DataFrame:
    """Return the model's covariates whose values mostly occurred in training."""
    covariates = model.select_covariates(samples)
    unknown = [
        encoder.name
        for encoder in model.covariates
        if encoder.name not in covariates
        or encoder.is_known(covariates[encoder.name]).mean() < _MIN_USABLE_SHARE
    ]
    if unknown and not covariates.columns.empty:
        notes.append(
            f"{format_name_list(unknown)} is missing or has other values here, "
            "and counts as average."
        )
    return covariates[[encoder.name for encoder in model.covariates if encoder.name not in unknown]]


def _refit_baseline(task: Task, design: np.ndarray, linear: np.ndarray) -> dict[str, float]:
    """Cross-validate the cohort's own covariates, without and with the model's linear predictor."""
    baseline, combined = (
        cross_validate_ridge(
            task, Spectrum(np.zeros((len(task), 1)), compute_orthonormal_basis(columns))
        )
        for columns in (design, np.hstack([design, linear]))
    )
    models = baseline.models | {"combined": combined.models["baseline"]}
    return summarize_performance(
        task.outcome, [baseline._replace(models=models)], task.design.groups
    )
