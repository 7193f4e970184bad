"""A final model as an MLflow model. It holds the JSON file and no pickle."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from beatnull.io.readers.frames import convert_frame
from beatnull.prediction.model_artifact import ModelArtifact
from beatnull.prediction.predicting import predict_samples

COVARIATE_PREFIX = "samples"


class _Predictor:
    def __init__(self, model: ModelArtifact) -> None:
        self._model = model

    def predict(
        self, model_input: pd.DataFrame, params: dict[str, Any] | None = None
    ) -> pd.DataFrame:
        """Predict each row, with the keyword arguments of `predict_samples` in ``params``.

        The columns of a further block are named ``block:feature``, and covariates ``samples:name``.
        """
        names, parts = model_input.columns.astype("str"), {}
        is_expression = np.ones(len(names), bool)
        for part in dict.fromkeys([*list(self._model.blocks)[1:], COVARIATE_PREFIX]):
            is_member = names.str.startswith(prefix := f"{part}:")
            is_expression &= ~is_member
            if is_member.any():
                columns = names[is_member].str.removeprefix(prefix)
                parts[part] = model_input.loc[:, is_member].set_axis(columns, axis="columns")
        expression = convert_frame("expression", model_input.loc[:, is_expression])
        ids = pd.Index(expression.text(0), name="sample")
        tables = {part: convert_frame(part, frame.set_axis(ids)) for part, frame in parts.items()}
        samples = (
            None if COVARIATE_PREFIX in self._model.blocks else tables.pop(COVARIATE_PREFIX, None)
        )
        result = predict_samples(
            self._model, expression, blocks=tables, samples=samples, **params or {}
        )
        # A missing value of a nullable type becomes null in JSON, where NaN would be invalid.
        gaps = result.columns[result.isna().any()]
        return result.astype(
            {name: "Float64" if result[name].dtype == float else "string" for name in gaps}
        )


def _load_pyfunc(path: str) -> _Predictor:
    """Open a model. MLflow calls this by name, and logged models name this module."""
    return _Predictor(ModelArtifact.read(Path(path)))
