"""A saved model: its fitted preprocessing and linear predictors, stored as plain JSON."""

import json
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, model_validator

from beatnull.data.dataset import EXPRESSION
from beatnull.data.outcomes import OUTCOME_TYPES, Outcome
from beatnull.errors import InputError
from beatnull.execution.cache import compute_fingerprint
from beatnull.execution.files import sanitize_filename
from beatnull.io.new_samples import ModelInputs
from beatnull.prediction.conformal import Calibration, CategoricalCalibration, ContinuousCalibration
from beatnull.prediction.covariate_checks import match_levels
from beatnull.prediction.cutoffs import RISK_COLUMNS, Cutoff
from beatnull.prediction.hazards import SurvivalCalibration
from beatnull.prediction.model_migration import FORMAT_VERSION, migrate_model
from beatnull.prediction.preprocessing import BlockPreprocessor
from beatnull.prediction.reference_profile import ReferenceProfile
from beatnull.preprocessing.covariates import CovariateEncoder, encode_covariates

CALIBRATIONS: dict[str, type[Calibration]] = {
    "continuous": ContinuousCalibration,
    "categorical": CategoricalCalibration,
    "survival": SurvivalCalibration,
}
"""By `Outcome.type_name`."""


class LinearPredictor(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Weights of the standardised features and the encoded covariates, with a row per target."""

    intercepts: list[float]
    coefficients: list[list[float]]
    covariate_coefficients: list[list[float]] = []
    penalties: dict[str, float] = {}  # as in `FittedModel`; formats 1 and 3 have none
    sparse_blocks: list[str] = []
    calibration: ContinuousCalibration | CategoricalCalibration | SurvivalCalibration = Field(
        discriminator="outcome_type"
    )


class TrainingSample(BaseModel, frozen=True):
    """Identifies a sample: hashes of its names, and which features are above their means."""

    names: list[str]
    pattern: str


class Signature(BaseModel, frozen=True, extra="forbid"):
    """Of a model of a few features: by feature, how often it was selected and what resembles it.

    With ``is_contrast``, a sample's overall level in the first block does not change its score.
    """

    is_contrast: bool
    frequencies: list[float]
    substitutes: list[list[str]]


class ModelArtifact(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Everything that is needed to predict one outcome in new samples.

    Attributes
    ----------
    unit, source_unit, source_columns, classes
        As in `Outcome`. ``source_unit`` is empty if it is unknown.
    performance : float
        The cross-validated metric, as in the study's verdicts.
    reference : ReferenceProfile
        Reference genes of the first block, which show whether a sample is on its scale.
    covariate_ranges : dict
        The lowest and the highest valid value of each numeric covariate.
    predictors : dict of LinearPredictor
        ``predicted`` for the features alone, and with covariates ``baseline`` and ``combined``.
    """

    format_version: Literal[4] = FORMAT_VERSION
    beatnull_version: str = Field(default_factory=lambda: version("beatnull"))
    panel: str
    drug: str
    unit: Literal["pic50", "sensitivity", "class", "survival"]
    source_unit: str = ""
    source_columns: list[str] = []
    classes: list[str] = []
    verdict: str = "predictable"
    performance: float | None = None
    gain: float | None = None
    blocks: dict[str, BlockPreprocessor]
    reference: ReferenceProfile
    covariates: list[CovariateEncoder] = []
    covariate_ranges: dict[str, tuple[float, float]] = {}
    predictors: dict[str, LinearPredictor]
    training: list[TrainingSample] = []
    signature: Signature | None = None
    cutoff: Cutoff | None = None

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        expected = max(1, len(self.classes)), sum(map(len, self._list_features()))
        for name in {"predicted", *self.predictors}:
            predictor = self.predictors[name]
            if (shape := np.shape(predictor.coefficients)) != expected or len(
                predictor.intercepts
            ) != shape[0]:
                raise ValueError(
                    f"{name} has coefficients of shape {shape}, but classes and genes give "
                    f"{expected}"
                )
        return self

    @property
    def genes(self) -> list[str]:
        """The features of the first block."""
        return self.blocks[EXPRESSION].features

    @property
    def is_contrast(self) -> bool:
        """Whether it is a small signature that ignores a sample's overall level."""
        return self.signature is not None and self.signature.is_contrast

    def compute_weights(self, block: str) -> np.ndarray:
        """Return the norm of each coefficient of the features of ``block``."""
        weights = np.linalg.norm(self.predictors["predicted"].coefficients, axis=0)
        ends = np.cumsum(list(map(len, self._list_features())))
        return np.split(weights, ends)[list(self.blocks).index(block)]

    def check_blocks(self, names: Collection[str]) -> None:
        """Raise unless ``names`` are the model's further blocks. A signature may use only some."""
        expected = list(self.blocks)[1:]
        if set(expected) - set(names) or (set(names) - set(expected) and not self.signature):
            options = " ".join(f"--block {name}=FILE" for name in expected)
            raise InputError(
                f"--block: the model of {self.drug!r} takes {options or 'no further block'}."
            )

    def _list_features(self) -> list[list[str]]:
        return [block.features for block in self.blocks.values()]

    @property
    def n_training(self) -> int:
        """The size of training. Format 1 has no ``training``, but an error per sample."""
        return len(self.training or getattr(self.predictors["predicted"].calibration, "errors", ()))

    @property
    def outcome_type(self) -> type[Outcome]:
        """The class of its outcome."""
        return OUTCOME_TYPES[self.unit]

    @property
    def inputs(self) -> ModelInputs:
        """What a reader must find in the files of new samples."""
        return ModelInputs(
            [*self.genes, *self.blocks[EXPRESSION].probes.values()],
            numeric=[encoder.name for encoder in self.covariates if encoder.knots],
            categorical=[encoder.name for encoder in self.covariates if encoder.levels],
        )

    @property
    def file_name(self) -> str:
        """A name that shows the outcome, and that no outcome's name can turn into another path."""
        return (
            f"{sanitize_filename(self.drug)}-{compute_fingerprint(self.panel, self.drug)[:6]}.json"
        )

    def select_covariates(
        self, samples: pd.DataFrame, *, mask_invalid: bool = True
    ) -> pd.DataFrame:
        """Return the covariates in ``samples``, with the model's names and spellings.

        With ``mask_invalid``, a number outside its valid range becomes missing.
        """
        names = {encoder.name.casefold(): encoder.name for encoder in self.covariates}
        columns = {
            names[name.casefold()]: samples[name] for name in samples if name.casefold() in names
        }
        for encoder in self.covariates:
            if (values := columns.get(encoder.name)) is None:
                continue
            if encoder.levels:
                columns[encoder.name] = match_levels(encoder, values)
            elif mask_invalid and (limits := self.covariate_ranges.get(encoder.name)):
                columns[encoder.name] = values.where(values.between(*limits))
        return pd.DataFrame(columns, samples.index)

    def predict_linear(
        self, scores: pd.DataFrame, covariates: pd.DataFrame
    ) -> dict[str, np.ndarray]:
        """Return each predictor's output before the link. What is missing counts as average."""
        features, design = (
            scores.fillna(0).to_numpy(),
            encode_covariates(self.covariates, covariates),
        )
        return {
            name: predictor.intercepts
            + features @ np.transpose(predictor.coefficients)
            + (
                design @ np.transpose(predictor.covariate_coefficients)
                if predictor.covariate_coefficients
                else 0
            )
            for name, predictor in self.predictors.items()
        }

    def predict_risks(self, linear: dict[str, np.ndarray]) -> dict[str, Any]:
        """Return the risk that ``cutoff`` applies to, by its column in a table of predictions."""
        time = self.cutoff.time if self.cutoff else None
        return {
            RISK_COLUMNS[name]: self.predictors[name].calibration.predict_risks(values, time)
            for name, values in linear.items()
        }

    @classmethod
    def read(cls, path: Path) -> Self:
        """Load a model of any released format. Nothing in the file is executed."""
        try:
            contents = json.loads(path.read_bytes())
            if contents.get("format_version", 1) <= FORMAT_VERSION:
                return cls.model_validate(migrate_model(contents))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path}: this is not a beatnull model, or it is damaged. Give first a file from "
                "the models folder of a study, then the expression."
            ) from error
        raise InputError(f"{path}: a newer beatnull saved this model. Upgrade to use it.")


def read_models(path: Path) -> list[ModelArtifact]:
    """Load one model, or all in a directory."""
    return list(map(ModelArtifact.read, sorted(path.glob("*.json")) if path.is_dir() else [path]))
