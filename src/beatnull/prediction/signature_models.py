"""What a saved small signature offers: its formula, and a recalibration to another platform."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from beatnull.data.dataset import EXPRESSION, KEYS, Dataset
from beatnull.errors import InputError
from beatnull.prediction.cutoffs import Cutoff
from beatnull.prediction.external_validation import select_new_samples
from beatnull.prediction.model_artifact import CALIBRATIONS, LinearPredictor, ModelArtifact
from beatnull.prediction.predicting import prepare_samples
from beatnull.prediction.sample_overlap import describe_training_samples, hash_sample_names
from beatnull.preprocessing.normalization import choose_transform

_COLUMNS = (
    "block gene class coefficient selection_frequency substitutes intercept transform".split()
)


def tabulate_coefficients(models: Sequence[ModelArtifact]) -> pd.DataFrame:
    """Return the formula of each small signature, in the units of the transformed features.

    The score is ``intercept`` plus the sum of each ``coefficient`` times its feature. For two
    classes it is the log odds of the second, and for survival the log relative hazard.
    """
    rows = []
    for model in models:
        if (signature := model.signature) is None:
            continue
        predictor, blocks = model.predictors["predicted"], model.blocks
        means, sds = (
            np.concatenate([getattr(block, name) for block in blocks.values()])
            for name in ("means", "sds")
        )
        slopes = np.array(predictor.coefficients) / sds
        table = np.column_stack([predictor.intercepts - slopes @ means, slopes])
        classes = model.classes or [""]
        if len(classes) == 2:
            table, classes = np.diff(table, axis=0), classes[1:]
        features = [(name, gene) for name, block in blocks.items() for gene in block.features]
        for name, (intercept, *weights) in zip(classes, table, strict=True):
            rows += [
                (
                    model.panel,
                    model.drug,
                    block,
                    gene,
                    name,
                    weight,
                    frequency,
                    "; ".join(others),
                    intercept,
                    blocks[block].transform,
                )
                for (block, gene), weight, frequency, others in zip(
                    features, weights, signature.frequencies, signature.substitutes, strict=True
                )
            ]
    return pd.DataFrame(rows, columns=[*KEYS, *_COLUMNS])


def recalibrate_model(model: ModelArtifact, dataset: Dataset, rule: str) -> ModelArtifact:
    """Refit the intercept, slope and cut-off of a contrast to a cohort. Its weights stay.

    The new model has neither covariates nor a performance: that takes a third cohort.
    """
    if not model.is_contrast or len(model.blocks) > 1:
        raise InputError(
            f"--recalibrate: the model of {model.drug!r} is no small signature of one block. Train "
            "one with --max-genes."
        )
    block, old = dataset.blocks[EXPRESSION], model.blocks[EXPRESSION]
    task, _ = select_new_samples(model, dataset, prepare_samples(model, dataset, harmonise=True))
    transform = choose_transform(block.values.to_numpy(), block.schema.get("scale"))
    values = old.read_values(block, transform).loc[task.sample_ids]
    if (is_constant := ~(values.std() > 0)).any():
        raise InputError(
            f"--recalibrate: {block.source} has no varying values of "
            f"{values.columns[is_constant][0]!r}."
        )
    scores = ((values - values.mean()) / values.std()).fillna(0).to_numpy()
    weights = model.predictors["predicted"].coefficients * (values.std() / old.sds).to_numpy()
    outcome, linear = task.outcome, scores @ weights.T
    scale = np.vdot(linear, outcome.targets) / (np.vdot(linear, linear) or 1)
    intercepts, _, slope = outcome.fit_linear(linear[:, :0], scale * linear)
    if (slope := slope * scale) <= 0:
        raise InputError(
            f"--recalibrate: the score of {model.drug!r} does not rise with the outcome here."
        )
    linear = intercepts + slope * linear
    calibration = CALIBRATIONS[outcome.type_name].fit(
        outcome, linear, outcome.apply_inverse_link(linear)
    )
    predictor = LinearPredictor(
        intercepts=intercepts.tolist(),
        coefficients=(slope * weights).tolist(),
        calibration=calibration.model_dump(),  # type: ignore[arg-type]
    )
    preprocessor = old.model_copy(
        update={
            "transform": transform,
            "means": values.mean().tolist(),
            "sds": values.std().tolist(),
            "input_schema": block.schema,
        }
    )
    hashes = hash_sample_names(dataset)
    cohort = describe_training_samples([hashes[name] for name in task.sample_ids], scores)
    return ModelArtifact.model_validate(
        dict(model)
        | {
            "panel": dataset.name,
            "unit": outcome.unit,
            "source_unit": outcome.source_unit,
            "source_columns": outcome.source_columns,
            "performance": None,
            "gain": None,
            "blocks": {EXPRESSION: preprocessor},
            "covariates": [],
            "covariate_ranges": {},
            "predictors": {"predicted": predictor},
            "cutoff": Cutoff.fit(
                rule, outcome, calibration, linear, calibration.choose_time(outcome)
            ),
            "training": [*model.training, *cohort],
        }
    )
