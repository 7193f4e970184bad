"""What the report shows for each outcome type. No other reporting module branches on the type."""

from collections.abc import Callable
from typing import Any, NamedTuple

import pandas as pd

from beatnull.data.dataset import Dataset
from beatnull.data.outcomes import OUTCOME_TYPES
from beatnull.execution.cache import compute_fingerprint
from beatnull.execution.files import sanitize_filename
from beatnull.reporting import outcome_figures
from beatnull.reporting.plotting import Chart


class OutcomeView(NamedTuple):
    """The figures and terms of one outcome type.

    Attributes
    ----------
    figures : dict
        By file name suffix, functions of an outcome's predictions and its unit.
    count_labels : callable
        Returns an outcome's ``class_counts`` or ``event_count``, by that name.
    gene_association : str
        What a gene's direction refers to, unless it refers to a class.
    prediction_regions : str
        What a model's 90% prediction regions are called.
    """

    figures: dict[str, Callable[[pd.DataFrame, str], Chart]]
    count_labels: Callable[[Any], dict[str, Any]] = lambda outcome: {}
    gene_association: str = "in sensitive samples"
    prediction_regions: str = "intervals"


_VIEWS = {
    "continuous": OutcomeView({"predictions": outcome_figures.draw_predictions}),
    "categorical": OutcomeView(
        {
            "roc": outcome_figures.draw_roc_curves,
            "confusion": outcome_figures.draw_confusion_matrix,
            "calibration": outcome_figures.draw_class_calibration,
        },
        lambda outcome: {
            "class_counts": {
                outcome.classes[int(code)]: count
                for code, count in pd.Series(outcome.values).value_counts().sort_index().items()
            }
        },
        prediction_regions="sets of classes",
    ),
    "survival": OutcomeView(
        {
            "survival": outcome_figures.draw_kaplan_meier,
            "calibration": outcome_figures.draw_survival_calibration,
        },
        lambda outcome: {"event_count": outcome.event[outcome.is_observed].sum()},
        gene_association="with an early event",
    ),
}


def get_view(dataset: Dataset) -> OutcomeView:
    """Return the view of the type that the outcomes of ``dataset`` share."""
    return _VIEWS[OUTCOME_TYPES[dataset.unit].type_name]


def format_stem(panel: str, drug: str, name: str) -> str:
    """Return the file name prefix of an outcome's figures."""
    return f"{sanitize_filename(name)}-{compute_fingerprint(panel, drug)[:6]}"
