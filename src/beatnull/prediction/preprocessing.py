"""The preprocessing that was fitted in training, applied to the features of new samples."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel, PositiveFloat, model_validator

from beatnull.data.dataset import FeatureBlock
from beatnull.errors import InputError, format_name_list
from beatnull.estimators.training import standardise_columns
from beatnull.io.expression import average_replicates, number_probe_names
from beatnull.io.readers.symbols import normalize_gene_name
from beatnull.preprocessing.normalization import Transform, apply_transform, choose_transform

MIN_COHORT_SIZE = 20
MAX_DISTANCE = 3.0
"""Of a sample from the training means, in standard deviations. Training samples are near 1."""


class StandardisedFeatures(NamedTuple):
    """A model's features in training standard deviations, with NaN where a file lacks them.

    ``is_zero`` marks the values that the file has as 0, and ``notes`` apply to every sample.
    """

    scores: pd.DataFrame
    is_zero: np.ndarray
    notes: list[str]


class BlockPreprocessor(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """Finds a model's ``features`` in a block, transforms them and standardises them.

    ``probes`` names the column that stood for a feature in training, where it had several.
    ``input_schema`` is `FeatureBlock.schema` of the training file.
    """

    transform: Transform
    features: list[str]
    probes: dict[str, str] = {}
    means: list[float]
    sds: list[PositiveFloat]
    input_schema: dict[str, Any] = {}

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if not len(self.features) == len(self.means) == len(self.sds):
            counts = f"{len(self.features)}, {len(self.means)} and {len(self.sds)}"
            raise ValueError(f"features, means and sds have {counts} entries")
        return self

    def apply_to(
        self, block: FeatureBlock, source: str, *, harmonise: bool
    ) -> StandardisedFeatures:
        """Return a row per sample id. ``harmonise`` standardises within ``block`` instead."""
        (columns, notes), values = self._find_columns(block), block.values.to_numpy()

        def select_features(matrix: np.ndarray) -> np.ndarray:
            return np.where(columns >= 0, matrix[:, columns], np.nan)

        def standardise_rows(rows: np.ndarray, transform: Transform) -> np.ndarray:
            return (select_features(_take_logs(rows, transform)) - self.means) / self.sds

        if harmonise:
            scores = self.read_values(block, choose_transform(values, block.schema.get("scale")))
        else:
            matrix = standardise_rows(values, self.transform)
            # A sample that was logged already, or not yet, needs another transform.
            for row in np.flatnonzero(compute_distances(matrix) > MAX_DISTANCE / 2):
                transform = choose_transform(values[[row]])
                if transform == "log2_detected" != self.transform:  # zeros are not missing here
                    transform = "log2"
                other = standardise_rows(values[[row]], transform)
                if compute_distances(other)[0] < compute_distances(matrix[[row]])[0]:
                    matrix[row] = other[0]
            scores = average_replicates(pd.DataFrame(matrix, block.values.index, self.features))
        if harmonise and len(scores) < MIN_COHORT_SIZE:
            raise InputError(
                f"{source}: --harmonise takes {MIN_COHORT_SIZE} samples, not {len(scores)}."
            )
        if harmonise:
            scores[:] = standardise_columns(scores.to_numpy(), fill_value=np.nan)
        is_zero = pd.DataFrame(select_features(values) == 0, block.values.index)
        return StandardisedFeatures(
            scores, is_zero.groupby(level=0, sort=False).any().to_numpy(), notes
        )

    def read_values(self, block: FeatureBlock, transform: Transform) -> pd.DataFrame:
        """Return the features after ``transform``, with a row per sample id."""
        columns, _ = self._find_columns(block)
        values = np.where(
            columns >= 0, _take_logs(block.values.to_numpy(), transform)[:, columns], np.nan
        )
        return average_replicates(pd.DataFrame(values, block.values.index, self.features))

    def _find_columns(self, block: FeatureBlock) -> tuple[np.ndarray, list[str]]:
        """Return each feature's column, or -1: the probe of training, or else its first column."""
        by_probe = {
            name: index for index, name in enumerate(number_probe_names(block.values.columns))
        }
        by_key, repeated = dict[str, int](), set[str]()
        for names in (block.symbols, block.values.columns, *block.aliases):
            keys = pd.Index(map(normalize_gene_name, names))
            repeated |= set(keys[keys.duplicated()]) - by_key.keys()
            by_key = dict(zip(keys[::-1], range(len(keys) - 1, -1, -1), strict=True)) | by_key
        by_key.pop("", None)
        columns, ambiguous = [], []
        for feature in self.features:
            probe, key = self.probes.get(feature, ""), normalize_gene_name(feature)
            if probe and probe in by_probe:
                columns.append(by_probe[probe])
            else:
                columns.append(by_key.get(normalize_gene_name(probe), by_key.get(key, -1)))
                ambiguous += [feature] if key in repeated else []
        note = f"Of several columns for {format_name_list(ambiguous, 3)}, the first was used."
        return np.array(columns, int), [note] if ambiguous else []


def compute_distances(scores: np.ndarray | pd.DataFrame) -> np.ndarray:
    """Return each sample's robust standard deviation around the training means."""
    return pd.DataFrame(scores).abs().median(axis=1).to_numpy() / 0.6745


def _take_logs(values: np.ndarray, transform: Transform) -> np.ndarray:
    if transform == "log2":
        # Training had no zero. A zero is below the sample's other values, and is not missing.
        minima = np.fmin.reduce(np.where(values > 0, values, np.nan), axis=1, keepdims=True)
        values = np.where(values <= 0, np.fmin(minima / 2, 1), values)
    return apply_transform(values, transform)
