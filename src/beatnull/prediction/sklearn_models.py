"""The final model as scikit-learn estimators."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self, override

import numpy as np
from scipy.special import softmax
from sklearn.base import RegressorMixin
from sklearn.utils import check_consistent_length, check_random_state

from beatnull.data.outcomes import CategoricalOutcome, ContinuousOutcome, Outcome, SurvivalOutcome
from beatnull.estimators.folds import assign_folds
from beatnull.estimators.mixed_model import MixedModel, create_terms
from beatnull.estimators.risk_sets import RiskSets
from beatnull.estimators.sklearn_base import Estimator, ProbabilisticClassifier, SurvivalEstimator
from beatnull.estimators.training import TrainingMatrix
from beatnull.prediction.fitting import calibrate_fit, count_inner_folds, describe_terms


@dataclass(kw_only=True, repr=False, eq=False)
class _MixedEstimator(Estimator):
    """A linear model that learns a penalty for each feature block and each covariate.

    Parameters
    ----------
    blocks : mapping of str to slice or list of int, optional
        The columns of each feature block. They are standardised, and a few of them may get large
        effects. The columns that no block or covariate lists form the block ``features``.
    covariates : mapping of str to slice or list of int, optional
        The columns of each covariate, such as the indicators of a category's levels.
    random_state : int, optional
        Seeds the inner folds, whose scores calibrate log odds and log hazards.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_classes, n_features)
    intercept_ : float or ndarray of shape (n_classes,)
        On the scale of ``X``.
    penalties_ : dict of float
        By block and covariate, the variance of the noise over that of the term's small effects.
    sparse_blocks_ : list of str
        The blocks in which a few features have large effects.
    """

    blocks: Mapping[str, Any] | None = None
    covariates: Mapping[str, Any] | None = None

    @override
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit on ``X`` without missing values. Samples with equal ``groups`` are dependent."""
        X, y = self._validate_training_data(X, y)
        check_consistent_length(X, groups)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        codes = None if groups is None else np.unique_inverse(groups).inverse_indices
        self._fit_model(TrainingMatrix(X), y, seed, codes)
        return self

    @override
    def _fit_model(
        self, training: TrainingMatrix, y: Any, seed: int, groups: np.ndarray | None = None
    ) -> None:
        outcome, scaling = self._create_outcome(y), training.scaling
        blocks, covariates = self._resolve_columns(len(scaling.mean))
        terms = create_terms(
            [training.standardised[:, indices] for indices in blocks.values()],
            [training.X[:, indices] - scaling.mean[indices] for indices in covariates.values()],
        )
        folds = assign_folds(
            outcome.sort_key,
            count_inner_folds(len(outcome) if groups is None else groups.max() + 1),
            np.random.default_rng(seed),
            strata=outcome.strata,
            groups=groups,
        )
        fit = calibrate_fit(MixedModel(terms, outcome.targets, groups).fit(folds), outcome)
        order = np.argsort(np.concatenate([*blocks.values(), *covariates.values()]))
        coefficients = fit.coefficients[order].T
        for indices in blocks.values():
            coefficients[:, indices] *= scaling.inverse_sd[indices]
        self.coef_ = coefficients if self._n_classes else coefficients[0]
        intercepts = fit.intercepts - coefficients @ scaling.mean
        self.intercept_ = intercepts if self._n_classes else float(intercepts[0])
        self.penalties_, self.sparse_blocks_ = describe_terms(fit, [*blocks, *covariates])

    @override
    def _predict_values(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T + self.intercept_

    def _resolve_columns(self, n_columns: int) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the column indices of the blocks and of the covariates."""
        blocks, covariates = (
            {name: np.arange(n_columns)[columns].ravel() for name, columns in (terms or {}).items()}
            for terms in (self.blocks, self.covariates)
        )
        listed = np.concatenate([np.arange(0), *blocks.values(), *covariates.values()])
        counts = np.bincount(listed, minlength=n_columns)
        if counts.max() > 1:
            raise ValueError(f"blocks and covariates list column {counts.argmax()} more than once.")
        unlisted = {} if counts.all() else {"features": np.flatnonzero(counts == 0)}
        terms = [*blocks.items(), *unlisted.items(), *covariates.items()]
        if len(dict(terms)) < len(terms) or not all(len(indices) for _, indices in terms):
            sizes = ", ".join(f"{name} has {len(indices)}" for name, indices in terms)
            raise ValueError(f"Blocks and covariates need distinct names and columns: {sizes}.")
        return blocks | unlisted, covariates

    @abstractmethod
    def _create_outcome(self, y: Any) -> Outcome:
        """Wrap the validated ``y``."""


class MixedModelRegressor(RegressorMixin, _MixedEstimator):
    """The final model of a measurement, with ``blocks`` and ``covariates`` as named columns."""

    @override
    def _create_outcome(self, y: np.ndarray) -> Outcome:
        return ContinuousOutcome(y)


class MixedModelClassifier(ProbabilisticClassifier, _MixedEstimator):
    """The final model of two or more classes, with calibrated probabilities."""

    @override
    def _create_outcome(self, y: np.ndarray) -> Outcome:
        return CategoricalOutcome(y, classes=list(map(str, self.classes_)))

    @override
    def _predict_values(self, X: np.ndarray) -> np.ndarray:
        return softmax(super()._predict_values(X), axis=1)


class MixedModelSurvival(SurvivalEstimator, _MixedEstimator):
    """The final model of censored times. It predicts log relative hazards."""

    @override
    def _create_outcome(self, y: RiskSets) -> Outcome:
        return SurvivalOutcome(np.column_stack([y.times, y.events]))
