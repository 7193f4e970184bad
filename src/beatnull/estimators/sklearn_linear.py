"""Penalised linear, logistic and Cox regression as scikit-learn estimators."""

from dataclasses import dataclass
from typing import Any, override

import numpy as np
from scipy.special import expit
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from beatnull.estimators import cox, linear
from beatnull.estimators.risk_sets import RiskSets
from beatnull.estimators.sklearn_base import (
    ProbabilisticClassifier,
    SurvivalEstimator,
    TunedEstimator,
)
from beatnull.estimators.training import TrainingMatrix


@dataclass(kw_only=True, repr=False, eq=False)
class _PenalisedModel(TunedEstimator):
    n_penalties: int = 100
    tol: float = linear.TOLERANCE
    l1_ratio = 1.0  # a parameter only in the subclasses that annotate it

    @override
    def _fit_model(self, training: TrainingMatrix, y: Any, seed: int) -> None:
        self.path_: Any = linear.fit_path(
            training,
            y,
            is_logistic=self._n_classes > 0,
            l1_ratio=self.l1_ratio,
            **self._get_path_options(y, seed),
        )
        self.penalty_ = self.path_.penalties[self.path_.chosen]
        self.coef_, self.intercept_ = self.path_.get_coefficients(self.path_.chosen)

    def _get_path_options(self, y: np.ndarray | RiskSets, seed: int) -> dict[str, Any]:
        if not 0 < self.l1_ratio <= 1:
            raise ValueError(f"l1_ratio must be in (0, 1], got {self.l1_ratio}.")
        folds = self._assign_inner_folds(y, seed)
        return {"inner_folds": folds, "n_penalties": self.n_penalties, "tolerance": self.tol}

    @override
    def _predict_values(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_ + getattr(self, "intercept_", 0)  # a Cox model has no intercept


@dataclass(kw_only=True, repr=False, eq=False)
class ElasticNetPathCV(RegressorMixin, _PenalisedModel):
    """An elastic net at ``lambda.1se``, as R's cv.glmnet chooses it.

    Parameters
    ----------
    l1_ratio : float, default 0.5
        glmnet's alpha, in (0, 1].
    n_penalties : int, default 100
    cv : int, splitter, iterable of splits or array of shape (n_samples,), default 10
        The inner folds: their number, scikit-learn's splits, or each sample's fold. At most 15.
    tol : float, default 1e-7
        glmnet's thresh.
    random_state : int or RandomState, optional

    Attributes
    ----------
    coef_, intercept_, penalty_
        The chosen model, on the original scale.
    path_ : PenalisedPath
        All penalties, with their models and cross-validated losses.
    """

    l1_ratio: float = 0.5


class LogisticLassoCV(ProbabilisticClassifier, _PenalisedModel):
    """L1 logistic regression of two classes, with the parameters of `ElasticNetPathCV`."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @override
    def _fit_model(self, training: TrainingMatrix, y: np.ndarray, seed: int) -> None:
        if self._n_classes > 2:
            raise ValueError(
                f"Only binary classification is supported; y has {self._n_classes} classes."
            )
        super()._fit_model(training, y, seed)

    @override
    def _predict_values(self, X: np.ndarray) -> np.ndarray:
        return expit(np.outer(super()._predict_values(X), [-1, 1]))


@dataclass(kw_only=True, repr=False, eq=False)
class CoxRidgeCV(SurvivalEstimator, _PenalisedModel):
    """Ridge Cox regression at ``lambda.min``, as R's cv.glmnet chooses it.

    Its parameters are those of `ElasticNetPathCV`. It learns ``coef_``, ``penalty_`` and ``path_``.
    """

    tol: float = 1e-9

    @override
    def _fit_model(self, training: TrainingMatrix, y: RiskSets, seed: int) -> None:
        self.path_ = cox.fit_ridge_path(training, y, **self._get_path_options(y, seed))
        best = self.path_.cv_loss.argmin()
        self.penalty_, self.coef_ = self.path_.penalties[best], self.path_.coefficients[:, best]


@dataclass(kw_only=True, repr=False, eq=False)
class CoxElasticNetCV(SurvivalEstimator, _PenalisedModel):
    """Elastic-net Cox regression at ``lambda.min``, as R's cv.glmnet chooses it.

    Its parameters are those of `ElasticNetPathCV`. With ``whole_path=False``, the path ends once
    the cross-validated loss has risen past its minimum.
    """

    l1_ratio: float = 0.5
    whole_path: bool = False

    @override
    def _fit_model(self, training: TrainingMatrix, y: RiskSets, seed: int) -> None:
        self.path_ = linear.fit_cox_path(
            training,
            y,
            l1_ratio=self.l1_ratio,
            whole_path=self.whole_path,
            **self._get_path_options(y, seed),
        )
        best = int(self.path_.cv_loss.argmin())
        self.penalty_, self.coef_ = self.path_.penalties[best], self.path_.get_coefficients(best)[0]
