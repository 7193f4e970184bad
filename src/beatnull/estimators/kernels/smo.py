"""Sequential minimal optimisation for radial-kernel support vector machines.

Classification and regression are one problem here: choose signed weights within bounds, summing
to zero, that maximise ``targets @ w - epsilon * |w|.sum() - w @ K @ w / 2``. A sample is held
out by setting both its bounds to zero, so all inner folds share one kernel matrix.
Pairs are chosen by the second-order rule of Fan, Chen and Lin (2005), as in LIBSVM.
"""

import numpy as np

from beatnull.estimators.kernels.compiled import kernel, step
from beatnull.estimators.kernels.simd import (
    LANES,
    Lanes,
    fill,
    load,
    maximum,
    minimum,
    reduce_max,
    reduce_min,
    store,
    where,
)

_MAX_STEPS = 10_000_000
_MIN_CURVATURE = 1e-12


@kernel
def solve_machines(
    similarity: np.ndarray,
    targets: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    epsilons: np.ndarray,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Solve one machine per row of ``targets``, ``lower`` and ``upper``.

    Every array's last axis is padded to whole vectors. Returns the weights and the intercepts.
    """
    n_machines, width = targets.shape
    weights, intercepts = np.zeros((n_machines, width)), np.zeros(n_machines)
    up_offsets, down_offsets = np.zeros(width), np.zeros(width)
    positions = np.arange(np.float64(width))
    for machine in range(n_machines):
        intercepts[machine] = _solve_machine(
            similarity,
            (weights[machine], lower[machine], upper[machine], epsilons[machine]),
            targets[machine].copy(),
            up_offsets,
            down_offsets,
            positions,
            tolerance,
        )
    return weights, intercepts


type Machine = tuple[np.ndarray, np.ndarray, np.ndarray, float]
"""Weights, their lower and upper bounds, and epsilon."""


@step
def _set_gradient_offsets(
    machine: Machine, up_offsets: np.ndarray, down_offsets: np.ndarray, sample: int
) -> None:
    """Set the epsilon term of the gradient in both directions; infinite at an active bound."""
    weights, lower, upper, epsilon = machine
    weight = weights[sample]
    up_offsets[sample] = (
        -np.inf if weight >= upper[sample] else -epsilon if weight >= 0 else epsilon
    )
    down_offsets[sample] = (
        np.inf if weight <= lower[sample] else epsilon if weight <= 0 else -epsilon
    )


@step
def _find_argmax(values: Lanes, positions: Lanes) -> int:
    return np.int64(reduce_max(where(values == reduce_max(values), positions, 0)))


@step
def _solve_machine(
    similarity: np.ndarray,
    machine: Machine,
    gradient: np.ndarray,
    up_offsets: np.ndarray,
    down_offsets: np.ndarray,
    positions: np.ndarray,
    tolerance: float,
) -> float:
    """Optimise the weights of ``machine`` in place, and return the intercept."""
    weights, lower, upper, _ = machine
    width = weights.size
    for sample in range(width):
        _set_gradient_offsets(machine, up_offsets, down_offsets, sample)
    up, down, move, highest, lowest = 0, 0, 0.0, 0.0, 0.0
    for _ in range(_MAX_STEPS):
        maxima, max_positions = fill(-np.inf, gradient), fill(0, gradient)
        minima = fill(np.inf, gradient)
        for offset in range(0, width, LANES):
            to_up = load(similarity, up * width + offset)
            contrast = to_up - load(similarity, down * width + offset)
            slopes = load(gradient, offset) - contrast * move
            store(gradient, offset, slopes)
            rises = slopes + load(up_offsets, offset)
            max_positions = where(rises > maxima, load(positions, offset), max_positions)
            maxima = maximum(rises, maxima)
            minima = minimum(slopes + load(down_offsets, offset), minima)
        highest, lowest = reduce_max(maxima), reduce_min(minima)
        if highest - lowest < tolerance:
            break
        up = _find_argmax(maxima, max_positions)

        gains, gain_positions = fill(0, gradient), fill(0, gradient)
        for offset in range(0, width, LANES):
            gaps = maximum(highest - load(gradient, offset) - load(down_offsets, offset), 0)
            curvatures = maximum(1 - load(similarity, up * width + offset), _MIN_CURVATURE)
            gain = gaps * gaps / curvatures
            gain_positions = where(gain > gains, load(positions, offset), gain_positions)
            gains = maximum(gain, gains)
        down = _find_argmax(gains, gain_positions)

        # A weight stops at zero as well as at its bound, because the slope changes there.
        ceiling = 0.0 if weights[up] < 0 else upper[up]
        floor = 0.0 if weights[down] > 0 else lower[down]
        max_step_up, max_step_down = ceiling - weights[up], weights[down] - floor
        curvature = 2 * max(1 - similarity[up, down], _MIN_CURVATURE)
        move = min(
            (highest - gradient[down] - down_offsets[down]) / curvature, max_step_up, max_step_down
        )
        weights[up] = ceiling if max_step_up - move < 1e-14 else weights[up] + move
        weights[down] = floor if max_step_down - move < 1e-14 else weights[down] - move
        _set_gradient_offsets(machine, up_offsets, down_offsets, up)
        _set_gradient_offsets(machine, up_offsets, down_offsets, down)

    n_free, free_sum = 0, 0.0
    for sample in range(width):
        if weights[sample] != 0 and lower[sample] < weights[sample] < upper[sample]:
            n_free += 1
            free_sum += gradient[sample] + up_offsets[sample]
    if n_free:
        return free_sum / n_free
    # With a class absent, the other class is predicted everywhere.
    return (max(highest, -1e9) + min(lowest, 1e9)) / 2
