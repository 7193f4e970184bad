"""Variable importance of random forests, and the two-stage forest."""

import numpy as np

from beatnull.estimators.forest import LEAF, NO_CLASSES, Forest, find_leaf, grow_forest
from beatnull.estimators.kernels.compiled import (
    create_random_stream,
    draw_below,
    draw_next,
    kernel,
    step,
)
from beatnull.estimators.training import TrainingMatrix, to_kernel_matrix


def compute_permutation_importance(
    forest: Forest, X: np.ndarray, y: np.ndarray, *, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Measure how much out-of-bag error rises when each gene is permuted.

    Returns
    -------
    raw : ndarray of shape (n_genes,)
        The mean rise over trees, in squared error or in error rate.
    scaled : ndarray of shape (n_genes,)
        The same over its standard error, which R prints as %IncMSE.
    """
    n_trees = len(forest.gene)
    sums, squares = _sum_loss_increases(
        forest, X, np.array(y, np.float64), create_random_stream(seed)
    )
    raw = sums / n_trees
    error = np.sqrt(np.maximum(squares / n_trees - raw**2, 0) / n_trees)
    return raw, np.divide(raw, error, out=np.zeros_like(raw), where=error > 0)


def grow_second_stage(
    first: Forest,
    training: TrainingMatrix,
    y: np.ndarray,
    *,
    n_genes: int,
    seed: int,
    n_candidates: int | None = None,
    only_for: np.ndarray | None = None,
    max_leaf_size: int = 0,
) -> tuple[np.ndarray, Forest]:
    """Return the ``n_genes`` most important genes of ``first``, and a forest grown on them.

    As in Bayer 2013, importance is MeanDecreaseGini for classes, and otherwise %IncMSE. With a
    ``max_leaf_size``, it is the impurity importance for regression too, which costs nothing.
    """
    importance = first.impurity_importance
    if first.n_classes == NO_CLASSES and not max_leaf_size:
        _, importance = compute_permutation_importance(first, training.X, y, seed=seed + 20)
    genes = np.argsort(-importance, kind="stable")[:n_genes]
    return genes, grow_forest(
        TrainingMatrix(training.X[:, genes], training.ranks[:, genes]),
        y,
        n_classes=first.n_classes,
        n_trees=len(first.gene),
        seed=seed + 30 + first.n_classes,
        n_candidates=n_candidates,
        only_for=None if only_for is None else to_kernel_matrix(only_for[:, genes]),
        max_leaf_size=max_leaf_size,
    )


@step
def _compute_loss(forest: Forest, predicted: float, actual: float) -> float:
    return np.float64(predicted != actual) if forest.n_classes else (predicted - actual) ** 2


@kernel
def _sum_loss_increases(
    forest: Forest, X: np.ndarray, y: np.ndarray, stream: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    n_samples, n_genes = X.shape
    sums, squares, increases = np.zeros(n_genes), np.zeros(n_genes), np.zeros(n_genes)
    shifts, last_visit = np.zeros(n_genes, np.int64), np.zeros(n_genes, np.int64)
    oob_samples = np.zeros(n_samples, np.int64)
    visit = 0
    for tree in range(len(forest.gene)):
        n_oob = 0
        for sample in range(n_samples):
            oob_samples[n_oob] = sample
            n_oob += forest.counts[tree, sample] == 0
        if n_oob == 0:
            continue
        # One shuffle, rotated by a random step per gene, gives each gene its permutation.
        for position in range(n_oob):
            draw_next(stream, oob_samples, position, n_oob)
        for gene in forest.gene[tree]:
            if gene != LEAF:
                shifts[gene] = draw_below(stream, n_oob)
        for position in range(n_oob):
            sample, node = oob_samples[position], np.int64(0)
            leaf = find_leaf(forest, tree, node, X, sample, np.int64(LEAF), sample)
            baseline = _compute_loss(forest, forest.value[tree, leaf], y[sample])
            visit += 1
            # A prediction changes only if the permuted value selects the other child.
            while forest.gene[tree, node] != LEAF:
                gene = np.int64(forest.gene[tree, node])
                shifted = position + shifts[gene]
                permuted_sample = oob_samples[np.uint64(shifted - n_oob * (shifted >= n_oob))]
                left, threshold = forest.left_child[tree, node], forest.value[tree, node]
                node = left + (X[sample, gene] > threshold)
                permuted_node = left + (X[permuted_sample, gene] > threshold)
                if (permuted_node != node) & (last_visit[gene] != visit):
                    last_visit[gene] = visit
                    leaf = find_leaf(forest, tree, permuted_node, X, sample, gene, permuted_sample)
                    loss = _compute_loss(forest, forest.value[tree, leaf], y[sample])
                    increases[gene] += (loss - baseline) / n_oob
        for gene in forest.gene[tree]:
            if gene != LEAF:
                sums[gene] += increases[gene]
                squares[gene] += increases[gene] ** 2
                increases[gene] = 0
    return sums, squares
