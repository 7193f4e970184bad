"""Measure the balanced error of the four classifiers of Netzer 2022."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from beatnull.config import Balancing
from beatnull.data.feature_matrix import FeatureMatrix
from beatnull.estimators import svm
from beatnull.estimators.classic import predict_knn_votes, predict_lda_posteriors
from beatnull.estimators.folds import assign_folds
from beatnull.estimators.forest import grow_forest, predict_forest
from beatnull.estimators.training import TrainingMatrix
from beatnull.evaluation.cross_validation import cross_validate

CLASSIFIERS = ("rf", "svm", "lda", "knn")
_N_FOLDS = 10


@dataclass(frozen=True)
class MeasurementConfig:
    """The repeat count, class balancing and forest size of the cross-validation."""

    repeats: int
    balancing: Balancing
    trees: int = 500


def measure_errors(
    X: np.ndarray, y: np.ndarray, config: MeasurementConfig, rng: np.random.Generator
) -> dict[str, float]:
    """Return each classifier's balanced error over repeated stratified 10-fold cross-validation.

    Classes are balanced inside each training fold. Balancing first, as Netzer 2022 does, leaks
    test samples into training and scores pure noise at about 0.3.
    """
    expression, error_counts = FeatureMatrix.from_array(X), np.zeros((len(CLASSIFIERS), len(y)))

    def fit_predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        if config.balancing == "undersample":
            size = int(np.bincount(y[train]).min())
            train = train[draw_from_classes(y[train], (size, size), rng)]
        training, X_test = expression.split(train, test)
        classes = y[train]
        if config.balancing == "rose":
            training, classes = sample_rose(training.X, classes, rng)
        return _predict_classes(training, classes, X_test, config.trees, rng).T

    for _ in range(config.repeats):
        error_counts += y != cross_validate(fit_predict, assign_folds(y, _N_FOLDS, rng, strata=y)).T
    errors = error_counts @ (0.5 / np.bincount(y)[y]) / config.repeats
    return dict(zip(CLASSIFIERS, errors.tolist(), strict=True))


def sample_rose(
    X: np.ndarray, y: np.ndarray, rng: np.random.Generator
) -> tuple[TrainingMatrix, np.ndarray]:
    """Return a class-balanced smoothed bootstrap sample of size ``len(y)`` (Menardi 2014)."""
    n_first = np.clip(rng.binomial(len(y), 0.5), 2, len(y) - 2)
    counts, parts = (n_first, len(y) - n_first), []
    for label, count in enumerate(counts):
        members, n_genes = X[y == label], X.shape[1]
        width = (4 / ((n_genes + 2) * len(members))) ** (1 / (n_genes + 4))
        noise = rng.standard_normal((count, n_genes)) * width * members.std(axis=0, ddof=1)
        parts.append(rng.choice(members, count) + noise)
    return TrainingMatrix(np.vstack(parts)), np.repeat([0, 1], counts)


def draw_from_classes(y: np.ndarray, counts: Iterable[int], rng: np.random.Generator) -> np.ndarray:
    """Return the indices of ``counts[label]`` random samples of each class."""
    members = (rng.permutation(np.flatnonzero(y == label)) for label in (0, 1))
    return np.concatenate([indices[:count] for indices, count in zip(members, counts, strict=True)])


def _predict_classes(
    training: TrainingMatrix,
    y: np.ndarray,
    X_test: np.ndarray,
    n_trees: int,
    rng: np.random.Generator,
) -> np.ndarray:
    seed = int(rng.integers(2**62))
    forest = grow_forest(training, y, n_classes=2, n_trees=n_trees, seed=seed, only_for=X_test)
    machine = svm.fit_classifier(
        training.radial_kernel, y, y, n_classes=2, costs=[1], weigh_classes=False
    )
    margins = [
        predict_forest(forest, X_test)[:, 1] - 0.5,
        -machine.decision_function(training.radial_kernel_to(X_test))[:, 0],
        predict_lda_posteriors(training.X, y, X_test)[:, 1] - 0.5,
        predict_knn_votes(training.X, y, X_test)[:, 1] - 0.5,
    ]
    tie_breakers = rng.random((len(margins), len(X_test))) < 0.5
    return np.where(np.equal(margins, 0), tie_breakers, np.greater(margins, 0))
