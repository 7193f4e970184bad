"""Support vector machines as scikit-learn estimators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, override

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from beatnull.estimators import svm
from beatnull.estimators.sklearn_base import TunedEstimator
from beatnull.estimators.training import TrainingMatrix


@dataclass(kw_only=True, repr=False, eq=False)
class _BaseSVM(TunedEstimator):
    tol: float = svm.TOLERANCE

    @override
    def _predict_values(self, X: np.ndarray) -> np.ndarray:
        return self.machine_.predict(self.training_.radial_kernel_to(X))


@dataclass(kw_only=True, repr=False, eq=False)
class TunedSVR(RegressorMixin, _BaseSVM):
    """Radial-kernel epsilon-regression on standardised data, as in R's e1071.

    Parameters
    ----------
    epsilons : sequence of float, default (0.1, 0.2)
        The grid that the inner folds choose from.
    cost : float, default 1
    cv : default 10
        As for `ElasticNetPathCV`.
    tol : float, default 1e-3
    random_state : int or RandomState, optional
    """

    epsilons: Sequence[float] = svm.EPSILONS
    cost: float = 1.0

    @override
    def _fit_model(self, training: TrainingMatrix, y: np.ndarray, seed: int) -> None:
        self.training_ = training
        self.machine_ = svm.fit_regressor(
            training.radial_kernel,
            y,
            self._assign_inner_folds(y, seed),
            epsilons=self.epsilons,
            cost=self.cost,
            tolerance=self.tol,
        )


@dataclass(kw_only=True, repr=False, eq=False)
class TunedSVC(ClassifierMixin, _BaseSVM):
    """Radial-kernel classification on standardised data, one class against one, as in e1071.

    Parameters
    ----------
    costs : sequence of float, default (4, 8, 16)
        The grid that the inner folds choose from.
    weigh_classes : bool, default True
        Divide each sample's cost by the size of its class.
    cv, tol, random_state
        As for `TunedSVR`.
    """

    costs: Sequence[float] = svm.COSTS
    weigh_classes: bool = True

    @override
    def _fit_model(self, training: TrainingMatrix, y: np.ndarray, seed: int) -> None:
        self.training_ = training
        self.machine_ = svm.fit_classifier(
            training.radial_kernel,
            y,
            self._assign_inner_folds(y, seed),
            n_classes=self._n_classes,
            costs=self.costs,
            weigh_classes=self.weigh_classes,
            tolerance=self.tol,
        )

    @override
    def predict(self, X: Any) -> np.ndarray:
        """Return the class with the most votes per sample."""
        codes = super().predict(X)
        return self.classes_[codes]
