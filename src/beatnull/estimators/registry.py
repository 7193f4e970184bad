"""The pairs of a model and a labeling that a study can run."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

import joblib

from beatnull.errors import InputError
from beatnull.estimators import fold_models as models

_RMSE, _C_INDEX = {"regression": "rmse"}, {"survival": "c_index"}
_AUC = {"binary": "auc", "three_class": "hand_till_auc", "many_classes": "hand_till_auc"}
_CALLS = {"binary": "accuracy", "three_class": "f1", "many_classes": "f1"}
_PROCESS_ID = uuid.uuid4().hex


@dataclass(frozen=True)
class ModelSpec:
    """A model on one labeling, with the metric that is tested against the null.

    ``version`` identifies the code of a user's estimator.
    """

    model: str
    labeling: str
    metric: str
    predict: models.FoldModel = field(compare=False)
    version: str = ""

    @property
    def name(self) -> str:
        """The value of ``modeling.models`` that selects only this pair."""
        return f"{self.model}/{self.labeling}"

    @property
    def column(self) -> str:
        """Its column in the table of null scores."""
        return f"{self.name}/{self.metric}"


BUILT_IN_SPECS = [
    ModelSpec(model, labeling, metric, function)
    for model, function, metrics in (
        ("elastic_net", models.predict_penalised, _RMSE),
        ("elastic_net", models.predict_cox_elastic_net, _C_INDEX),
        ("l1_logistic", models.predict_penalised, {"binary": "auc"}),
        ("pca_forest", models.predict_pca_forest, _RMSE | _AUC),
        ("pca_svm", models.predict_pca_svm, _RMSE | _CALLS),
        ("svm", models.predict_svm, _RMSE | _CALLS),
        ("random_forest", models.predict_random_forest, _RMSE | _AUC),
        ("random_forest", models.predict_survival_forest, _C_INDEX),
        ("two_stage_forest", models.predict_two_stage_forest, _RMSE | _AUC),
        ("ridge", models.predict_cox_ridge, _C_INDEX),
    )
    for labeling, metric in metrics.items()
]
PAPER_SPECS = [spec for spec in BUILT_IN_SPECS if spec.labeling not in ("many_classes", "survival")]
"""The 17 pairs of Bayer 2013 (Table 1)."""


def select_specs(names: Sequence[str], estimators: Sequence[Any] = ()) -> list[ModelSpec]:
    """Return the built-in pairs that ``names`` select, followed by those of ``estimators``.

    A name is a model (``svm``), a pair (``svm/binary``) or ``all``. An estimator may also be the
    dotted name of its class, or a mapping with that name under ``class`` and its parameters.

    Examples
    --------
    >>> [spec.name for spec in select_specs(["l1_logistic", "svm/binary"])]
    ['l1_logistic/binary', 'svm/binary']
    """
    known = dict.fromkeys(spec.model for spec in BUILT_IN_SPECS)
    if unknown := set(names) - {"all", *known, *(spec.name for spec in BUILT_IN_SPECS)}:
        raise InputError(
            f"modeling.models: {min(unknown)!r} is not a model. Choose among all, "
            f"{', '.join(known)}, or name one pair, such as svm/binary."
        )
    specs = [spec for spec in BUILT_IN_SPECS if {"all", spec.model, spec.name} & set(names)]
    for number, estimator in enumerate(map(_build_estimator, estimators), start=1):
        name = type(estimator).__name__
        is_taken = any(spec.model == name for spec in specs)
        specs += _iter_estimator_specs(f"{name}_{number}" if is_taken else name, estimator)
    return specs


def _iter_estimator_specs(name: str, estimator: Any) -> Iterator[ModelSpec]:
    metrics = _RMSE | _C_INDEX
    if tags := estimator.__sklearn_tags__().classifier_tags:
        metrics = _AUC if hasattr(estimator, "predict_proba") else _CALLS
        metrics = metrics if tags.multi_class else {"binary": metrics["binary"]}
    # Code outside scikit-learn may change between runs, so its results are not reused.
    parts = [estimator, *estimator.get_params().values()]
    code = f"{_PROCESS_ID} {id(type(estimator))} {estimator.get_params()}"
    if all(getattr(part, "__module__", "sklearn").split(".")[0] == "sklearn" for part in parts):
        code = f"{version('scikit-learn')} {joblib.hash(estimator)}"
    predict = partial(models.predict_with_estimator, estimator)
    return (ModelSpec(name, *entry, predict, code) for entry in metrics.items())


def _build_estimator(entry: Any) -> Any:
    estimator_class, options = type(entry), None
    try:
        if isinstance(entry, str | Mapping):
            options = {"class": entry} if isinstance(entry, str) else dict(entry)
            estimator_class = resolve_name(str(options.pop("class", "")))
        if all(hasattr(estimator_class, name) for name in ("fit", "predict", "__sklearn_tags__")):
            return entry if options is None else estimator_class(**options)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise InputError(
            f"modeling.extra_models: {entry!r} cannot be created ({error}). "
            "Give a class's full name, such as sklearn.linear_model.Ridge."
        ) from error
    raise InputError(f"modeling.extra_models: {entry!r} is not a scikit-learn estimator.")
