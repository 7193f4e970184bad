"""Random forests as scikit-learn estimators."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import override

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_scalar

from beatnull.estimators.forest import Forest, grow_forest, predict_forest
from beatnull.estimators.importance import compute_permutation_importance, grow_second_stage
from beatnull.estimators.risk_sets import RiskSets
from beatnull.estimators.sklearn_base import Estimator, ProbabilisticClassifier, SurvivalEstimator
from beatnull.estimators.training import TrainingMatrix, to_kernel_matrix


def _count_candidates(max_features: float | str | None, n_genes: int) -> int | None:
    """Read ``max_features`` as scikit-learn does, but leave None to R's default."""
    if max_features is None:
        return None
    if max_features in ("sqrt", "log2"):
        return max(1, int(np.sqrt(n_genes) if max_features == "sqrt" else np.log2(n_genes)))
    if isinstance(max_features, Integral):
        return min(check_scalar(max_features, "max_features", Integral, min_val=1), n_genes)
    fraction = check_scalar(
        max_features, "max_features", Real, min_val=0, max_val=1, include_boundaries="right"
    )
    return max(1, int(fraction * n_genes))


@dataclass(kw_only=True, repr=False, eq=False)
class _BaseForest(Estimator):
    n_estimators: int = 500
    max_features: float | str | None = None

    def _grow_forest(self, training: TrainingMatrix, y: np.ndarray, seed: int) -> Forest:
        self.genes_ = np.arange(self.n_features_in_)
        return grow_forest(
            training,
            y,
            n_classes=self._n_classes,
            n_trees=check_scalar(self.n_estimators, "n_estimators", Integral, min_val=1),
            seed=seed,
            n_candidates=_count_candidates(self.max_features, self.n_features_in_),
        )

    @override
    def _predict_values(self, X: np.ndarray) -> np.ndarray:
        return predict_forest(self.forest_, to_kernel_matrix(X[:, self.genes_]))


@dataclass(kw_only=True, repr=False, eq=False)
class _TwoStageForest(_BaseForest):
    n_selected: int | None = None
    oob_importances: bool = False

    @override
    def _fit_model(self, training: TrainingMatrix, y: np.ndarray, seed: int) -> None:
        X, self.forest_ = training.X, self._grow_forest(training, y, seed)
        if self.n_selected is not None:
            mtry = _count_candidates(self.max_features, min(self.n_selected, len(self.genes_)))
            self.genes_, self.forest_ = grow_second_stage(
                self.forest_, training, y, n_genes=self.n_selected, seed=seed, n_candidates=mtry
            )
            X = to_kernel_matrix(X[:, self.genes_])
        self.feature_importances_ = self._scatter_to_genes(self.forest_.impurity_importance)
        if self.oob_importances:
            self.oob_prediction_ = predict_forest(self.forest_, X, out_of_bag=True)
            raw, scaled = compute_permutation_importance(self.forest_, X, y, seed=seed + 3)
            self.permutation_importances_ = self._scatter_to_genes(raw)
            self.scaled_permutation_importances_ = self._scatter_to_genes(scaled)

    def _scatter_to_genes(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.genes_, values, self.n_features_in_)


class WideForestRegressor(RegressorMixin, _TwoStageForest):
    """A regression forest with the rules of R's randomForest, built for many genes.

    Parameters
    ----------
    n_estimators : int, default 500
    max_features : int, float, "sqrt" or "log2", optional
        Genes tried at each split, as in scikit-learn. By default a third of them, as in R.
    n_selected : int, optional
        Grow a second forest on this many of the most important genes (Bayer 2013 uses 300).
    oob_importances : bool, default False
        Also compute the three out-of-bag attributes.
    random_state : int or RandomState, optional

    Attributes
    ----------
    genes_ : ndarray
        The columns that the final forest uses.
    feature_importances_ : ndarray of shape (n_genes,)
        The mean drop in impurity per tree, not normalised.
    oob_prediction_, permutation_importances_, scaled_permutation_importances_ : ndarray
        The last is what R prints as %IncMSE or MeanDecreaseAccuracy.
    """


class WideForestClassifier(ProbabilisticClassifier, _TwoStageForest):
    """A classification forest whose probabilities are shares of votes.

    Its parameters and attributes are those of `WideForestRegressor`, except that the default
    ``max_features`` is the square root of the number of genes.
    """


@dataclass(kw_only=True, repr=False, eq=False)
class WideForestSurvival(SurvivalEstimator, _BaseForest):
    """A regression forest on log-rank scores. See `WideForestRegressor` for the parameters."""

    max_features: float | str | None = "sqrt"

    @override
    def _fit_model(self, training: TrainingMatrix, y: RiskSets, seed: int) -> None:
        self.forest_ = self._grow_forest(training, y.compute_martingale_residuals(), seed)
