"""Explain why a directory holds no model."""

from pathlib import Path

import pandas as pd

from beatnull.data.dataset import CONTROL_PANEL
from beatnull.errors import InputError, format_name_list
from beatnull.prediction.model_artifact import ModelArtifact, read_models

SAVE_MODEL_ADVICE = (
    "To validate an outcome without a signal, run beatnull assess again with --save-model always."
)
_REASONS = {
    "not_shown": "no signal was shown for {}",
    "undecided": "the permutations did not decide {}",
    "skipped": "{} could not be tested",
}
_DEFAULT_REASON = "the final model of {} predicted no better than guessing"


def require_models(path: Path) -> list[ModelArtifact]:
    """Load the models in a file, in a directory, or in the output directory of a study.

    Raises
    ------
    InputError
        If there is none, with the reason from the study's verdicts.
    """
    directory = path / "models" if (path / "verdicts.csv").is_file() else path
    if directory.exists() and (models := read_models(directory)):
        return models
    if directory.name != "models" or not (file := directory.with_name("verdicts.csv")).is_file():
        raise InputError(f"{path}: there is no model here. Name a study's models folder.")
    verdicts = pd.read_csv(file, dtype=str, keep_default_na=False)
    verdicts = verdicts[verdicts["panel"] != CONTROL_PANEL]
    templates = verdicts["verdict"].map(lambda verdict: _REASONS.get(verdict, _DEFAULT_REASON))
    reasons = "; ".join(
        str(template).format(format_name_list(names))
        for template, names in verdicts["drug"].groupby(templates)
    )
    raise InputError(f"{path}: the study saved no model, because {reasons}. {SAVE_MODEL_ADVICE}")
