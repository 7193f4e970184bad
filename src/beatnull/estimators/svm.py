"""Support vector machines with the scaling of R's e1071 and the tuning grids of Bayer 2013."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from beatnull.estimators.kernels.simd import pad_to_lanes
from beatnull.estimators.kernels.smo import solve_machines

COSTS = (4.0, 8.0, 16.0)
EPSILONS = (0.1, 0.2)
TOLERANCE = 1e-3


@dataclass(frozen=True)
class Machine:
    """A fitted machine: one row of weights for regression, or one per pair of classes."""

    weights: np.ndarray
    intercepts: np.ndarray
    tuned_value: float
    n_classes: int | None = None

    def decision_function(self, similarity: np.ndarray) -> np.ndarray:
        """Return decision values by sample and row; positive favours a pair's first class."""
        return similarity @ self.weights.T + self.intercepts

    def predict(self, similarity: np.ndarray) -> np.ndarray:
        """Return responses or class numbers, given the kernel to the training samples."""
        decisions = self.decision_function(similarity)
        return count_votes(decisions, self.n_classes) if self.n_classes else decisions[:, 0]


def fit_regressor(
    similarity: np.ndarray,
    y: np.ndarray,
    inner_folds: np.ndarray,
    *,
    epsilons: Sequence[float] = EPSILONS,
    cost: float = 1.0,
    tolerance: float = TOLERANCE,
) -> Machine:
    """Fit epsilon-regression, choosing epsilon by squared error over the inner folds."""
    centre, scale = y.mean(), y.std(ddof=1) or 1.0
    targets = (y - centre) / scale

    def fit_grid(grid: np.ndarray, train_masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bounds = cost * train_masks[:, np.newaxis]
        return _solve_batch(similarity, targets, -bounds, bounds, grid[:, None, None], tolerance)

    weights, intercepts, epsilon = _tune_and_fit(
        fit_grid,
        similarity,
        inner_folds,
        epsilons,
        lambda decisions: (decisions[..., 0] - targets) ** 2,
    )
    return Machine(weights * scale, intercepts * scale + centre, epsilon)


def fit_classifier(
    similarity: np.ndarray,
    y: np.ndarray,
    inner_folds: np.ndarray,
    *,
    n_classes: int,
    costs: Sequence[float] = COSTS,
    weigh_classes: bool = True,
    tolerance: float = TOLERANCE,
) -> Machine:
    """Fit one machine per pair of classes, choosing the cost by error over the inner folds.

    With ``weigh_classes``, a sample's cost is divided by the size of its class.
    """
    in_class = (y == np.arange(n_classes)[:, np.newaxis]).astype(float)
    signs = np.array([in_class[a] - in_class[b] for a, b in combinations(range(n_classes), 2)])

    def fit_grid(grid: np.ndarray, train_masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if weigh_classes:
            train_masks = train_masks / np.maximum(train_masks @ in_class.T @ in_class, 1)
        bounds = grid[:, None, None, None] * train_masks[:, np.newaxis] * signs
        lower, upper = np.minimum(bounds, 0), np.maximum(bounds, 0)
        return _solve_batch(similarity, signs, lower, upper, np.zeros(()), tolerance)

    solution = _tune_and_fit(
        fit_grid,
        similarity,
        inner_folds,
        costs,
        lambda decisions: count_votes(decisions, n_classes) != y,
    )
    return Machine(*solution, n_classes)


def _tune_and_fit(
    fit_grid: Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]],
    similarity: np.ndarray,
    inner_folds: np.ndarray,
    candidates: Sequence[float],
    compute_losses: Callable[[np.ndarray], np.ndarray],
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the weights, intercepts and value of the candidate with the lowest inner-fold loss.

    ``compute_losses`` takes out-of-fold decision values by candidate, sample and pair of classes.
    """
    grid, n_samples = np.array(candidates, float), len(inner_folds)
    if len(grid) > 1:
        train_masks = inner_folds != np.arange(inner_folds.max() + 1)[:, np.newaxis]
        weights, intercepts = fit_grid(grid, train_masks.astype(float))
        decisions = weights @ similarity + intercepts[..., np.newaxis]
        held_out = np.swapaxes(decisions[:, inner_folds, :, np.arange(n_samples)], 0, 1)
        grid = grid[[np.argmin(compute_losses(held_out).sum(axis=1))]]
    weights, intercepts = fit_grid(grid, np.ones((1, n_samples)))
    return weights[0, 0], intercepts[0, 0], grid[0]


def _solve_batch(
    similarity: np.ndarray,
    targets: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    epsilons: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve a batch of machines, laid out by grid value, fold and pair of classes."""
    n_samples = len(similarity)
    shape = np.broadcast_shapes(targets.shape, lower.shape, (*epsilons.shape, 1))
    targets, lower, upper = (
        pad_to_lanes(np.broadcast_to(array, shape).reshape(-1, n_samples))
        for array in (targets, lower, upper)
    )
    epsilons = np.broadcast_to(epsilons, shape[:-1]).flatten()
    weights, intercepts = solve_machines(
        pad_to_lanes(similarity), targets, lower, upper, epsilons, tolerance
    )
    return weights[:, :n_samples].reshape(shape), intercepts.reshape(shape[:-1])


def count_votes(decisions: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the class with the most one-versus-one votes."""
    first, second = np.transpose(list(combinations(range(n_classes), 2)))
    winners = np.asarray(np.where(decisions > 0, first, second))
    votes = (winners[..., np.newaxis] == np.arange(n_classes)).sum(axis=-2)
    return np.asarray(votes.argmax(axis=-1))
