"""Fit the final models of a study to all of its samples."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from beatnull.data.dataset import EXPRESSION, KEYS, Dataset, Datasets
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.data.task import Task
from beatnull.evaluation.metrics import METRICS
from beatnull.execution.cache import compute_fingerprint
from beatnull.execution.workers import Workers
from beatnull.prediction.covariate_checks import compute_valid_range
from beatnull.prediction.cutoffs import Cutoff
from beatnull.prediction.fitting import fit_final_models
from beatnull.prediction.model_artifact import CALIBRATIONS, ModelArtifact
from beatnull.prediction.reference_profile import ReferenceProfile
from beatnull.prediction.sample_overlap import describe_training_samples, hash_sample_names

_MIN_SUBSTITUTE_CORRELATION = 0.7


class _Inputs(NamedTuple):
    """The fields of each `BlockPreprocessor` that all outcomes of a dataset share.

    If the first column of a task is a signature's score, ``features`` has the genes in its place,
    and ``weights`` are theirs.
    """

    preprocessing: dict[str, dict[str, Any]]
    features: FeatureMatrix | None
    weights: np.ndarray


def train_models(
    tasks: Sequence[Task],
    datasets: Datasets,
    verdicts: pd.DataFrame,
    held_out: pd.DataFrame,
    workers: Workers,
    *,
    seed: int,
    keep_at_chance: bool = False,
) -> list[ModelArtifact]:
    """Fit a model to each task that performs above chance, or to all if ``keep_at_chance``."""
    rows, predictions = verdicts.set_index(KEYS), held_out[held_out["repeat"] == 1].groupby(KEYS)
    hashes = {name: hash_sample_names(datasets[name]) for name in {task.panel for task in tasks}}
    inputs, work = {name: _describe_inputs(datasets[name]) for name in hashes}, []
    tasks = [
        task
        for task in tasks
        if keep_at_chance
        or rows.loc[task.key, "performance"] > METRICS[task.outcome.metric].chance_level
    ]
    for task, reference in zip(tasks, _fit_references(tasks, datasets, workers), strict=True):
        results = rows.loc[task.key][["verdict", "performance", "gain"]].dropna().to_dict()
        ranges = _compute_covariate_ranges(task, datasets[task.panel])
        results |= {"reference": reference, "covariate_ranges": ranges}
        predicted = {
            name: column.to_numpy(float).reshape(len(task), -1)
            for name, column in predictions.get_group(task.key)[
                ["predicted", "baseline", "combined"]
            ].items()
        }
        names = [hashes[task.panel][sample] for sample in task.sample_ids]
        work.append((task, results, inputs[task.panel], predicted, names, seed))
    return [
        ModelArtifact(**fields)
        for fields in workers.map_cached("Fitting final models", _train_model, work)
    ]


def _describe_inputs(dataset: Dataset) -> _Inputs:
    blocks = dataset.blocks
    preprocessing = {
        name: {
            "transform": block.transform,
            "probes": {gene: block.probes[gene] for gene in block.values if gene in block.probes},
            "features": list(block.values),
            "input_schema": block.schema,
        }
        for name, block in blocks.items()
    }
    if not (weights := blocks[EXPRESSION].weights):
        return _Inputs(preprocessing, None, np.zeros(0))
    features = FeatureMatrix.from_blocks({name: blocks[name].values.to_numpy() for name in blocks})
    return _Inputs(preprocessing, features, np.array(list(weights.values())))


def _fit_references(tasks: Sequence[Task], datasets: Datasets, workers: Workers) -> list[Any]:
    """Return each task's `ReferenceProfile` as JSON. Tasks with the same samples share one."""
    calls, keys = {}, []
    for task in tasks:
        indicators = task.outcome.targets[:, : len(task.outcome.classes)]
        keys.append(compute_fingerprint(task.panel, task.features.rows, indicators))
        calls[keys[-1]] = datasets[task.panel].blocks[EXPRESSION], task.sample_ids, indicators
    profiles = dict(zip(calls, workers.map(ReferenceProfile.fit, [*calls.values()]), strict=True))
    return [profiles[key].model_dump() for key in keys]


def _compute_covariate_ranges(task: Task, dataset: Dataset) -> dict[str, tuple[float, float]]:
    covariates = dataset.get_covariate_table(task.outcome.name).loc[task.sample_ids]
    return {
        encoder.name: compute_valid_range(covariates[encoder.name])
        for encoder in task.design.covariates.encoders
        if encoder.knots
    }


def _train_model(
    task: Task,
    results: dict[str, Any],
    inputs: _Inputs,
    predicted: dict[str, np.ndarray],
    names: list[list[str]],
    seed: int,
) -> dict[str, Any]:
    training, outcome = task.features.impute_all(), task.outcome
    models = fit_final_models(task, training, np.random.default_rng(seed))
    coefficients, spans = {name: models[name].coefficients for name in models}, task.features.blocks
    if inputs.features is not None:
        inverse_sd, spans = training.scaling.inverse_sd[0], inputs.features.blocks
        training = inputs.features[task.features.rows].impute_all()
        gene_scales = training.scaling.inverse_sd[spans[EXPRESSION]]
        loadings = inputs.weights * inverse_sd / np.where(gene_scales > 0, gene_scales, np.inf)
        for name, values in coefficients.items():
            coefficients[name] = np.vstack([np.outer(loadings, values[0]), values[1:]])
    scaling, calibration = training.scaling, CALIBRATIONS[outcome.type_name]
    is_used, signature = scaling.inverse_sd > 0, None
    if (frequencies := models["predicted"].selection_frequencies) is not None:
        is_used &= np.abs(coefficients["predicted"]).max(axis=1) > 1e-12
        features = [name for block in inputs.preprocessing.values() for name in block["features"]]
        signature = {
            "is_contrast": task.assay.is_contrast and bool(is_used[spans[EXPRESSION]].sum() > 1),
            "frequencies": frequencies[is_used].tolist(),
            "substitutes": _find_substitutes(training.standardised, is_used, features),
        }
    blocks = {
        name: fields
        | {
            "features": list(compress(fields["features"], is_kept := is_used[spans[name]])),
            "means": scaling.mean[spans[name]][is_kept].tolist(),
            "sds": (1 / scaling.inverse_sd[spans[name]][is_kept]).tolist(),
        }
        for name, fields in inputs.preprocessing.items()
    }
    calibrations = {
        name: calibration.fit(outcome, model.out_of_fold, predicted[name])
        for name, model in models.items()
    }
    time, inner = calibration.choose_time(outcome), models["predicted"].out_of_fold
    cutoff = Cutoff.fit(task.assay.threshold, outcome, calibrations["predicted"], inner, time)
    linear_sd = float(np.sqrt(models["predicted"].out_of_fold.var(axis=0).mean()))
    return task.create_row(
        **results | {"reference": results["reference"] | {"linear_sd": linear_sd}},
        **{
            name: getattr(outcome, name)
            for name in ("unit", "source_unit", "source_columns", "classes")
        },
        blocks={
            name: block for name, block in blocks.items() if block["features"] or name == EXPRESSION
        },
        covariates=[encoder.model_dump() for encoder in task.design.covariates.encoders],
        predictors={
            name: {
                "penalties": model.penalties,
                "sparse_blocks": model.sparse_blocks,
                "intercepts": model.intercepts.tolist(),
                "coefficients": coefficients[name][is_used].T.tolist(),
                "covariate_coefficients": model.covariate_coefficients.T.tolist()
                if name != "predicted"
                else [],
                "calibration": calibrations[name].model_dump(),
            }
            for name, model in models.items()
        },
        training=describe_training_samples(names, training.standardised[:, is_used]),
        signature=signature,
        cutoff=cutoff and cutoff.model_dump(),
    )


def _find_substitutes(
    features: np.ndarray, is_selected: np.ndarray, names: list[str]
) -> list[list[str]]:
    """Return, for each selected feature, the others that correlate most closely with it."""
    correlations = np.abs(features[:, is_selected].T @ features) / len(features) * ~is_selected
    return [
        [
            names[column]
            for column in np.argsort(-row)[:3]
            if row[column] >= _MIN_SUBSTITUTE_CORRELATION
        ]
        for row in correlations
    ]
