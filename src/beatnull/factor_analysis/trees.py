"""Regression trees on categorical factors: rpart's single tree, and a forest's importances.

A split may send any subset of a factor's levels left. The best subset is found by ordering the
levels by their mean in the node; one-hot columns could only split off one level at a time.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from beatnull.estimators.kernels.compiled import (
    create_random_stream,
    draw_below,
    draw_next,
    kernel,
    step,
)

_LEAF = -1
_COMPLEXITY = 0.01


class _Rules(NamedTuple):
    min_split_size: int
    min_leaf_size: int
    tries_one_factor: bool


_RPART = _Rules(20, 7, False)
_RANDOM_FOREST = _Rules(6, 1, True)  # mtry is 1 for up to five factors


class _Tree(NamedTuple):
    """Arrays by node. A node's children are adjacent."""

    factor: np.ndarray
    left_child: np.ndarray
    goes_left: np.ndarray  # by node and level
    spans: np.ndarray
    mean: np.ndarray
    gain: np.ndarray


def encode_factors(factors: pd.DataFrame) -> np.ndarray:
    """Replace the levels of each column by their indices in sorted order."""
    return np.column_stack([pd.factorize(factors[name], sort=True)[0] for name in factors])


def fit_regression_tree(factors: pd.DataFrame, y: np.ndarray) -> pd.DataFrame:
    """Grow and prune a tree with rpart's defaults.

    Returns
    -------
    DataFrame
        A row per ``node``, whose children are twice its number and that plus one: ``n``,
        ``mean``, ``sse``, the factor of its ``split``, and its ``left_levels`` and
        ``right_levels``.
    """
    codes, y, rows = encode_factors(factors), np.array(y, float), np.arange(len(y))
    tree = _allocate_tree(codes)
    _grow_tree(tree, codes, y, rows, _RPART, create_random_stream(0))
    split_penalty = _COMPLEXITY * len(y) * y.var()

    def prune_subtree(index: int, number: int) -> tuple[list[dict[str, object]], float]:
        """Return the pruned subtree's nodes, and its gain minus the split penalties."""
        members = rows[slice(*tree.spans[index])]
        node = {
            "node": number,
            "n": len(members),
            "mean": tree.mean[index],
            "sse": len(members) * y[members].var(),
            "split": "",
            "left_levels": [],
            "right_levels": [],
        }
        if tree.factor[index] == _LEAF or number >= 2**30:
            return [node], 0
        left, left_gain = prune_subtree(tree.left_child[index], 2 * number)
        right, right_gain = prune_subtree(tree.left_child[index] + 1, 2 * number + 1)
        net_gain = tree.gain[index] - split_penalty + left_gain + right_gain
        if net_gain <= 0:
            return [node], 0
        levels = factors.iloc[members, tree.factor[index]]
        is_left = tree.goes_left[index, codes[members, tree.factor[index]]]
        sides = {
            "left_levels": sorted(set(levels[is_left])),
            "right_levels": sorted(set(levels[~is_left])),
        }
        return [node | {"split": levels.name} | sides, *left, *right], net_gain

    return pd.DataFrame(prune_subtree(0, 1)[0])


def compute_forest_importances(
    codes: np.ndarray, y: np.ndarray, *, n_trees: int, seed: int
) -> tuple[np.ndarray, np.ndarray, float]:
    """Grow a forest with randomForest's defaults.

    Returns
    -------
    permutation_importance, node_purity : ndarray of shape (n_factors,)
        The rise in out-of-bag squared error when a factor is permuted, and the squared error
        that its splits remove, each per tree.
    error : float
        The out-of-bag squared error of a tree.
    """
    return _grow_forest(
        codes, np.array(y, float), n_trees, _RANDOM_FOREST, create_random_stream(seed)
    )


@kernel
def _allocate_tree(codes: np.ndarray) -> _Tree:
    size = 2 * len(codes)
    return _Tree(
        np.zeros(size, np.int64),
        np.zeros(size, np.int64),
        np.zeros((size, codes.max() + 1), np.bool_),
        np.zeros((size, 2), np.int64),
        np.zeros(size),
        np.zeros(size),
    )


@kernel
def _find_best_subset(
    levels: np.ndarray,
    y: np.ndarray,
    members: np.ndarray,
    min_leaf_size: int,
    mean: float,
    n_levels: int,
) -> tuple[float, np.ndarray]:
    """Return the best split's gain, and the levels that it sends left."""
    counts, sums = np.zeros(n_levels), np.zeros(n_levels)
    for row in members:
        counts[levels[row]] += 1
        sums[levels[row]] += y[row] - mean
    order, n_present = np.zeros(n_levels, np.int64), 0
    for level in range(n_levels):
        if counts[level]:
            # Insertion by mean: most nodes have few levels, and this compiles quickly.
            position, level_mean = n_present, sums[level] / counts[level]
            while position and sums[order[position - 1]] > level_mean * counts[order[position - 1]]:
                order[position] = order[position - 1]
                position -= 1
            order[position] = level
            n_present += 1
    best, n_chosen, n_left, left_sum = 1e-12, 0, 0.0, 0.0
    for position in range(n_present - 1):
        n_left += counts[order[position]]
        left_sum += sums[order[position]]
        n_right = members.size - n_left
        gain = left_sum**2 * members.size / (n_left * n_right)
        if gain > best and min(n_left, n_right) >= min_leaf_size:
            best, n_chosen = gain, position + 1
    return best, order[:n_chosen]


@step
def _partition_rows(rows: np.ndarray, levels: np.ndarray, goes_left: np.ndarray) -> int:
    """Move the left child's rows to the front, and return their number."""
    n_left = 0
    for position in range(rows.size):
        if goes_left[levels[rows[position]]]:
            rows[n_left], rows[position] = rows[position], rows[n_left]
            n_left += 1
    return n_left


@step
def _predict_row(
    tree: _Tree, codes: np.ndarray, row: int, permuted: int, permuted_sample: int
) -> float:
    """Predict a row, reading the factor ``permuted`` from ``permuted_sample``."""
    node = 0
    while tree.factor[node] != _LEAF:
        factor = tree.factor[node]
        level = codes[permuted_sample if factor == permuted else row, factor]
        node = tree.left_child[node] + (not tree.goes_left[node, level])
    return tree.mean[node]


@kernel
def _grow_tree(
    tree: _Tree,
    codes: np.ndarray,
    y: np.ndarray,
    rows: np.ndarray,
    rules: _Rules,
    stream: np.ndarray,
) -> int:
    """Grow a tree on ``rows``, which end up sorted by leaf, and return its number of nodes."""
    n_factors, n_levels = codes.shape[1], tree.goes_left.shape[1]
    tree.spans[0, 0], tree.spans[0, 1] = 0, rows.size
    node, n_nodes = 0, 1
    while node < n_nodes:
        start, stop = tree.spans[node, 0], tree.spans[node, 1]
        members, mean = rows[start:stop], 0.0
        for row in members:
            mean += y[row] / members.size
        tree.mean[node], tree.factor[node], tree.gain[node] = mean, _LEAF, 0
        drawn = draw_below(stream, n_factors)
        for factor in range(n_factors if members.size >= rules.min_split_size else 0):
            if rules.tries_one_factor and factor != drawn:
                continue
            gain, left = _find_best_subset(
                codes[:, factor], y, members, rules.min_leaf_size, mean, n_levels
            )
            if left.size and gain > tree.gain[node]:
                tree.factor[node], tree.gain[node] = factor, gain
                tree.goes_left[node, :] = False
                for level in left:
                    tree.goes_left[node, level] = True
        if tree.factor[node] != _LEAF:
            cut = start + _partition_rows(
                members, codes[:, tree.factor[node]], tree.goes_left[node]
            )
            tree.left_child[node] = n_nodes
            tree.spans[n_nodes, 0], tree.spans[n_nodes, 1] = start, cut
            tree.spans[n_nodes + 1, 0], tree.spans[n_nodes + 1, 1] = cut, stop
            n_nodes += 2
        node += 1
    return n_nodes


@kernel
def _grow_forest(
    codes: np.ndarray, y: np.ndarray, n_trees: int, rules: _Rules, stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    n_rows, n_factors = codes.shape
    tree, rows, donors = (
        _allocate_tree(codes),
        np.zeros(n_rows, np.int64),
        np.zeros(n_rows, np.int64),
    )
    errors, purity = np.zeros(n_factors + 1), np.zeros(n_factors)  # the last permutes nothing
    for _ in range(n_trees):
        is_drawn = np.zeros(n_rows, np.bool_)
        for position in range(n_rows):
            rows[position] = draw_below(stream, n_rows)
            is_drawn[rows[position]] = True
        for node in range(_grow_tree(tree, codes, y, rows, rules, stream)):
            purity[tree.factor[node]] += tree.gain[node] / n_trees
        n_out = 0
        for row in range(n_rows):
            rows[n_out] = donors[n_out] = row
            n_out += not is_drawn[row]
        for permuted in range(n_factors + 1):
            for position in range(n_out):
                row, permuted_sample = rows[position], draw_next(stream, donors, position, n_out)
                predicted = _predict_row(tree, codes, row, permuted, permuted_sample)
                errors[permuted] += (predicted - y[row]) ** 2 / n_out / n_trees
    return errors[:-1] - errors[-1], purity, errors[-1]
