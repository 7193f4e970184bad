"""Base classes of the scikit-learn estimators, which wrap the code of the permutation loop.

Only the ``sklearn_*`` modules import scikit-learn, which is slow to import.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self, override

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.utils import Tags, check_random_state, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from beatnull.estimators.concordance import compute_harrell_c
from beatnull.estimators.folds import assign_folds
from beatnull.estimators.risk_sets import RiskSets
from beatnull.estimators.training import TrainingMatrix, to_kernel_matrix


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator, ABC):
    """Validates the input, and passes plain arrays to `_fit_model` and `_predict_values`."""

    random_state: int | np.random.RandomState | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on ``X`` of shape (n_samples, n_genes), which must have no missing values."""
        X, y = self._validate_training_data(X, y)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        self._fit_model(TrainingMatrix(X), y, seed)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a response, or for survival a risk score, per sample."""
        check_is_fitted(self)
        return self._predict_values(to_kernel_matrix(validate_data(self, X, reset=False)))

    @property
    def _n_classes(self) -> int:
        return len(getattr(self, "classes_", ()))

    def _validate_training_data(self, X: Any, y: Any) -> tuple[np.ndarray, Any]:
        X, y = validate_data(self, X, y, ensure_min_samples=2, y_numeric=not is_classifier(self))
        if is_classifier(self):
            check_classification_targets(y)
            self.classes_, y = np.unique(y, return_inverse=True)
            if self._n_classes < 2:
                raise ValueError("y has only 1 class; at least 2 are needed.")
        return X, np.array(y, float)

    @abstractmethod
    def _fit_model(self, training: TrainingMatrix, y: Any, seed: int) -> None:
        """Set the fitted attributes. ``y`` holds responses or class codes, or is a `RiskSets`."""

    @abstractmethod
    def _predict_values(self, X: np.ndarray) -> np.ndarray:
        """Return responses, risk scores, or class scores of shape (n_samples, n_classes)."""


class ProbabilisticClassifier(ClassifierMixin, Estimator):
    """An estimator whose `_predict_values` returns class probabilities."""

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return probabilities of shape (n_samples, n_classes)."""
        return super().predict(X)

    @override
    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class per sample."""
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]


class SurvivalEstimator(Estimator):
    """An estimator of risk scores: a higher score means an earlier event.

    ``y`` is two columns of time and event, or scikit-survival's structured array.
    """

    def score(self, X: Any, y: Any) -> float:
        """Return Harrell's C."""
        return compute_harrell_c(_to_risk_sets(y), self.predict(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @override
    def _validate_training_data(self, X: Any, y: Any) -> tuple[np.ndarray, RiskSets]:
        X, risk_sets = validate_data(self, X, ensure_min_samples=2), _to_risk_sets(y)
        if len(risk_sets.times) != len(X):
            raise ValueError(f"X has {len(X)} samples, but y has {len(risk_sets.times)}.")
        return X, risk_sets


@dataclass(kw_only=True, repr=False, eq=False)
class TunedEstimator(Estimator):
    """An iterative solver with tolerance ``tol`` that is tuned on the inner folds ``cv``."""

    cv: Any = 10
    tol: float

    @override
    def fit(self, X: Any, y: Any) -> Self:
        check_scalar(self.tol, "tol", Real, min_val=0, include_boundaries="neither")
        return super().fit(X, y)

    def _assign_inner_folds(self, y: np.ndarray | RiskSets, seed: int) -> np.ndarray:
        """Return fold codes from ``cv``: a fold count, a splitter, its splits or fold labels."""
        cv = self.cv
        y, strata = (
            (y.times, y.events) if isinstance(y, RiskSets) else (y, y * bool(self._n_classes))
        )
        if cv is None or isinstance(cv, Integral):
            n_folds = check_scalar(5 if cv is None else cv, "cv", Integral, min_val=2)
            return assign_folds(y, n_folds, np.random.default_rng(seed), strata=strata)
        splits = list(cv.split(np.empty((len(y), 0)), y) if hasattr(cv, "split") else cv)
        if len(splits) == len(y) and np.isscalar(splits[0]):
            return np.unique(splits, return_inverse=True)[1]
        tests = [np.arange(len(y))[split[1]] for split in splits if not np.isscalar(split)]
        if len(tests) < 2 or not np.array_equal(np.sort(np.concatenate(tests)), np.arange(len(y))):
            raise ValueError("cv must test every sample exactly once, as KFold does.")
        return np.repeat(np.arange(len(tests)), list(map(len, tests)))[
            np.argsort(np.concatenate(tests))
        ]


def _to_risk_sets(y: Any) -> RiskSets:
    y = np.asarray(y)
    if y.dtype.names:
        events, times = (y[name] for name in y.dtype.names)
        y = np.column_stack([times, events])
    y = y.astype(float)
    if (
        y.ndim != 2
        or y.shape[1] != 2
        or not (np.isin(y[:, 1], (0, 1)).all() and y[:, 0].min() >= 0)
    ):
        raise ValueError("y must have two columns: times from 0, and events as 0 or 1.")
    if not y[:, 1].any():
        raise ValueError("y has no event.")
    return RiskSets(*y.T)
