"""How each model of Bayer 2013, or a user's estimator, predicts the test samples of a fold.

Every model takes the fold, the training labels and the number of classes (0 if there are none).
Survival labels have two columns: time and event.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from beatnull.errors import InputError
from beatnull.estimators import svm
from beatnull.estimators.cox import fit_ridge_path
from beatnull.estimators.forest import Forest, grow_forest, predict_forest
from beatnull.estimators.importance import grow_second_stage
from beatnull.estimators.linear import fit_cox_path, fit_path
from beatnull.estimators.risk_sets import RiskSets
from beatnull.estimators.training import TrainingMatrix, to_kernel_matrix

N_COMPONENTS = 5
N_SECOND_STAGE_GENES = 300
_MAX_KERNEL_SIZE = 1000
# The defaults. docs/performance.md compares their scores with those of the paper's settings.
N_INNER_FOLDS = 10
_N_PENALTIES, _PATH_TOLERANCE = 40, 1e-5
_N_TREES = 200  # on a few features, half of them suffice
_SAMPLES_PER_LEAF_DRAW = 35
_LEAF_SIZE_BOUNDS = 3, 64
_MIN_SAMPLES_FOR_TWO_FOLDS = 100  # to tune an SVM; fewer samples get five folds


class Hyperparameters(NamedTuple):
    """The numbers of trees per forest, of penalties per path, and of inner folds.

    Each that is None stands for the cheapest setting that scores as that of Bayer 2013 does.
    ``is_coarse`` halves that number of trees.
    """

    trees: int | None
    penalties: int | None
    inner_folds: int | None
    is_coarse: bool = False


@dataclass
class Fold:
    """Training and test samples. What several models need is computed once, on first use."""

    training: TrainingMatrix
    test: np.ndarray
    inner_folds: np.ndarray
    hyperparameters: Hyperparameters
    seed: int
    forests: dict[bytes, Forest] = field(default_factory=dict, init=False)  # by their labels

    @cached_property
    def components(self) -> Fold:
        """The same fold in the first principal components of its training samples."""
        training, test = self.training.project_on_components(self.test, N_COMPONENTS)
        return replace(
            self,
            training=TrainingMatrix(training),
            test=to_kernel_matrix(test),
            seed=self.seed + 10,
        )

    @cached_property
    def kernels(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """By part of at most 1,000 training samples: its indices, its kernel and the test's to it.

        A kernel matrix is quadratic in its samples. Averaging the models of disjoint parts is
        linear, and loses little (Zhang, Duchi and Wainwright 2013).
        """
        size, kernels = len(self.inner_folds), []
        order = (
            np.random.default_rng(self.seed).permutation(size)
            if size > _MAX_KERNEL_SIZE
            else np.arange(size)
        )
        for rows in np.array_split(order, math.ceil(size / _MAX_KERNEL_SIZE)):
            part = self.training if len(rows) == size else TrainingMatrix(self.training.X[rows])
            matrices = np.vstack([part.radial_kernel, part.radial_kernel_to(self.test)])
            matrices = matrices if len(rows) == size else matrices.astype(np.float32)
            kernels.append((rows, matrices[: len(rows)], matrices[len(rows) :]))
        return kernels

    @property
    def path_options(self) -> dict[str, Any]:
        """The length and the tolerance of a penalised path."""
        if count := self.hyperparameters.penalties:
            return {"n_penalties": count}
        return {"n_penalties": _N_PENALTIES, "tolerance": _PATH_TOLERANCE}

    @property
    def svm_folds(self) -> np.ndarray:
        """The inner folds of an SVM, which by default are merged: its grids are small."""
        if self.hyperparameters.inner_folds:
            return self.inner_folds
        return self.inner_folds % (5 if len(self.inner_folds) < _MIN_SAMPLES_FOR_TWO_FOLDS else 2)

    def choose_forest_size(self) -> tuple[int, int]:
        """Return the number of trees, and the ``max_leaf_size`` of `grow_forest`."""
        if self.hyperparameters.trees:
            return self.hyperparameters.trees, 0
        halvings = self.hyperparameters.is_coarse + (self.test.shape[1] <= N_COMPONENTS)
        leaf_size = np.clip(len(self.inner_folds) // _SAMPLES_PER_LEAF_DRAW, *_LEAF_SIZE_BOUNDS)
        return _N_TREES >> halvings, int(leaf_size)


class Prediction(NamedTuple):
    """A value or a row per test sample, and the genes that a penalised model selected."""

    values: np.ndarray
    effects: tuple[tuple[int, float], ...] = ()  # column, and coefficient per standard deviation


type FoldModel = Callable[[Fold, np.ndarray, int], Prediction]


def predict_random_forest(fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict responses or vote shares."""
    return Prediction(predict_forest(_get_full_forest(fold, y, n_classes), fold.test))


def predict_two_stage_forest(fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict with a second forest on the most important genes of the first."""
    first = _get_full_forest(fold, y, n_classes)
    genes, second = grow_second_stage(
        first,
        fold.training,
        y,
        n_genes=N_SECOND_STAGE_GENES,
        seed=fold.seed,
        only_for=fold.test,
        max_leaf_size=fold.choose_forest_size()[1],
    )
    return Prediction(predict_forest(second, to_kernel_matrix(fold.test[:, genes])))


def predict_pca_forest(fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict with a forest on the principal components."""
    fold = fold.components
    forest = _grow_forest(fold, y, n_classes, only_for=fold.test)
    return Prediction(predict_forest(forest, fold.test))


def predict_survival_forest(fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict risks with a regression forest on log-rank scores."""
    scores = RiskSets(*y.T).compute_martingale_residuals()
    n_candidates = int(np.sqrt(fold.test.shape[1]))
    forest = _grow_forest(fold, scores, n_classes, n_candidates=n_candidates, only_for=fold.test)
    return Prediction(predict_forest(forest, fold.test))


def predict_svm(fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict responses or class codes."""
    outputs = []
    for rows, kernel, test_kernel in fold.kernels:
        data = kernel, y[rows], fold.svm_folds[rows]
        if n_classes:
            decisions = svm.fit_classifier(*data, n_classes=n_classes).decision_function(
                test_kernel
            )
            # Without the clip at the margin, a part that lacks a class outvotes all others.
            outputs.append(np.clip(decisions, -1, 1))
        else:
            outputs.append(svm.fit_regressor(*data).predict(test_kernel))
    mean = np.mean(outputs, axis=0)
    return Prediction(svm.count_votes(mean, n_classes) if n_classes else mean)


def predict_pca_svm(fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict with a support vector machine on the principal components."""
    return predict_svm(fold.components, y, n_classes)


def predict_penalised(fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict responses with the elastic net, or two classes with L1 logistic regression."""
    path = fit_path(
        fold.training,
        y,
        fold.inner_folds,
        is_logistic=bool(n_classes),
        l1_ratio=1.0 if n_classes else 0.5,
        whole_path=False,
        **fold.path_options,
    )
    linear, effects = _apply_coefficients(fold, *path.get_coefficients(path.chosen))
    return Prediction(expit(np.outer(linear, [-1, 1])) if n_classes else linear, effects)


def predict_cox_ridge(fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict risks. The path is smooth, so a quarter of the penalties suffices."""
    n_penalties = max(2, (fold.hyperparameters.penalties or 100) // 4)
    path = fit_ridge_path(fold.training, RiskSets(*y.T), fold.inner_folds, n_penalties=n_penalties)
    coefficients = path.coefficients[:, path.cv_loss.argmin()]
    return Prediction((fold.test - fold.training.scaling.mean) @ coefficients)


def predict_cox_elastic_net(fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict risks at the minimum loss, since one standard error above it often has no gene."""
    path = fit_cox_path(
        fold.training,
        RiskSets(*y.T),
        fold.inner_folds,
        l1_ratio=0.5,
        whole_path=False,
        **fold.path_options,
    )
    return _apply_coefficients(fold, *path.get_coefficients(int(path.cv_loss.argmin())))


def predict_with_estimator(estimator: Any, fold: Fold, y: np.ndarray, n_classes: int) -> Prediction:
    """Predict with a scikit-learn estimator, by ``predict_proba`` where it has that."""
    from sklearn.base import clone, is_regressor  # slow to import

    model = clone(estimator)
    for name, value in model.get_params().items():
        if name.endswith("random_state") and value is None:
            model.set_params(**{name: fold.seed % 2**32})
    if y.ndim == 2 and is_regressor(model):
        y = RiskSets(*y.T).compute_martingale_residuals()
    elif y.ndim == 2:  # scikit-survival's layout
        y = np.rec.fromarrays(y.T[::-1], dtype=[("event", bool), ("time", float)])
    try:
        # The other models read the same arrays, so the estimator gets copies.
        model.fit(fold.training.X.copy(), y.astype(int) if n_classes else y.copy())
    except (ValueError, TypeError) as error:
        raise InputError(f"modeling.extra_models: {model} cannot be fitted: {error}") from error
    if n_classes and hasattr(model, "predict_proba"):  # training may have lacked a class
        return Prediction(model.predict_proba(fold.test.copy()) @ np.eye(n_classes)[model.classes_])
    return Prediction(np.ravel(model.predict(fold.test.copy())))


def _grow_forest(fold: Fold, y: np.ndarray, n_classes: int, **options: Any) -> Forest:
    seed = fold.seed + n_classes
    n_trees, options["max_leaf_size"] = fold.choose_forest_size()
    return grow_forest(fold.training, y, n_classes=n_classes, n_trees=n_trees, seed=seed, **options)


def _get_full_forest(fold: Fold, y: np.ndarray, n_classes: int) -> Forest:
    if (key := y.tobytes() + bytes(n_classes)) not in fold.forests:
        fold.forests[key] = _grow_forest(fold, y, n_classes)
    return fold.forests[key]


def _apply_coefficients(fold: Fold, coefficients: np.ndarray, intercept: float) -> Prediction:
    genes = np.flatnonzero(coefficients)
    per_sd = fold.training.scaling.standardise_coefficients(coefficients)[genes]
    effects = tuple(zip(genes.tolist(), per_sd.tolist(), strict=True))
    return Prediction(fold.test @ coefficients + intercept, effects)
