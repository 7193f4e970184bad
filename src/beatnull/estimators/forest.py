"""Random forests for wide data, with the rules of R's randomForest."""

from typing import NamedTuple

import numpy as np

from beatnull.estimators.kernels.compiled import (
    count_trailing_zeros,
    create_random_stream,
    draw_below,
    kernel,
    step,
)
from beatnull.estimators.kernels.simd import LANES
from beatnull.estimators.kernels.splits import (
    MAX_COUNT,
    Node,
    SplitSearch,
    allocate_search,
    find_best_split,
    shuffle_genes,
)
from beatnull.estimators.training import TrainingMatrix

LEAF = -1
NO_CLASSES = 0  # of a regression forest
_MIN_NODES_TO_TRIM = 1_000_000  # above this many allocated nodes, the unused ones are freed
_MAX_SEARCHED_SAMPLES = 1000
_LEAF_SIZE_UNIT = 16  # leaves of k times this size get a kth of the nodes of a full tree
_MAX_TRACKED_SAMPLES = 62  # the bits of one integer


class Forest(NamedTuple):
    """Grown trees, as arrays by tree and node. A node's children are adjacent."""

    gene: np.ndarray  # LEAF for leaves
    value: np.ndarray  # a split's threshold, or a leaf's mean response or class
    left_child: np.ndarray
    counts: np.ndarray  # bootstrap counts, by tree and training sample
    impurity_importance: np.ndarray  # by gene: IncNodePurity, or MeanDecreaseGini
    n_classes: int
    class_shares: np.ndarray  # by tree, leaf and class; empty if each tree casts one vote
    max_leaf_size: int  # in draws, so duplicates count


class _NodeQueue(NamedTuple):
    """The nodes of the tree being grown."""

    samples: np.ndarray  # each node owns a span
    buffer: np.ndarray
    spans: np.ndarray  # by node: start, stop and the number of draws
    y_sums: np.ndarray
    test_masks: np.ndarray  # by node: a bit for each new sample that reaches it


class _LeftChild(NamedTuple):
    """The left side of a split, and the two samples nearest the cut."""

    size: int
    n_draws: int
    y_sum: float
    last: int
    first_right: int


def grow_forest(
    training: TrainingMatrix,
    y: np.ndarray,
    *,
    n_classes: int = NO_CLASSES,
    n_trees: int,
    seed: int,
    n_candidates: int | None = None,
    only_for: np.ndarray | None = None,
    max_leaf_size: int = 0,
) -> Forest:
    """Grow a forest on bootstrap samples.

    Parameters
    ----------
    y : ndarray of shape (n_samples,)
        Responses, or class numbers from 0.
    n_candidates : int, optional
        Genes tried at each node (mtry): by default a third of them for regression, and the
        square root of their number for classification.
    only_for : ndarray of shape (n_new, n_genes), optional
        The only samples that will be predicted. Nodes that none of them reaches may not be
        split, so the forest is invalid for other samples and for importances.
    max_leaf_size : int, default 0
        If above 0, the fast form of the forest. Nodes of at most this many draws are not split,
        and give their class shares, which is the vote that further splits would give on average.
        A regression searches a shortlist of the candidates, and a node of over 1,000 samples a
        systematic sample of those.
    """
    X, ranks, n_genes = training.X, training.ranks, training.X.shape[1]
    default = int(np.sqrt(n_genes)) if n_classes else n_genes // 3
    if max_leaf_size and default > LANES:  # a block costs the same however few of its lanes count
        default = round(default / LANES) * LANES
    n_candidates = min(n_genes, max(1, default if n_candidates is None else n_candidates))
    y = np.array(y, dtype=np.float64)
    # Large leaves need far fewer nodes. A tree that uses up its nodes stops at its deepest level.
    shape = (n_trees, max(2 * len(y) // max(max_leaf_size // _LEAF_SIZE_UNIT, 1), 3))
    forest = Forest(
        np.full(shape, LEAF, np.int32),
        np.zeros(shape),
        np.zeros(shape, np.int32),
        np.zeros((n_trees, len(y)), np.uint8),
        np.zeros(n_genes),
        n_classes,
        np.zeros((*shape, n_classes if max_leaf_size else 0), np.float32),
        max(max_leaf_size, 1 if n_classes else 5),
    )
    stream = create_random_stream(seed)
    search = allocate_search(ranks, n_classes, n_candidates, stream, is_exact=not max_leaf_size)
    # Genes that share a block tend to be candidates together, so they are reshuffled at an
    # interval that costs a few percent. A tree's fixed cost equals about 64 more candidates.
    cost = n_candidates // (4 if search.shortlist.size else 1) + 64
    trees_per_shuffle = 1 + 10 * n_genes // cost
    X_test = X[:0] if only_for is None or len(only_for) > _MAX_TRACKED_SAMPLES else only_for
    _grow_trees(
        forest,
        search,
        X,
        ranks,
        y,
        X_test,
        np.argsort(y, kind="stable"),
        trees_per_shuffle,
        _MAX_SEARCHED_SAMPLES if max_leaf_size else len(y),
    )
    if forest.gene.size < _MIN_NODES_TO_TRIM:
        return forest
    used = np.s_[:, : forest.left_child.max() + 2]
    by_node = "gene", "value", "left_child", "class_shares"
    return forest._replace(**{name: getattr(forest, name)[used].copy() for name in by_node})


def predict_forest(forest: Forest, X: np.ndarray, *, out_of_bag: bool = False) -> np.ndarray:
    """Return mean responses (n_samples,) or vote shares (n_samples, n_classes).

    With ``out_of_bag``, ``X`` is the training data and a tree skips the samples it drew.
    """
    sums, n_voters = _collect_votes(forest, X, out_of_bag)
    with np.errstate(invalid="ignore"):
        means: np.ndarray = sums / n_voters[:, np.newaxis]
    return means if forest.n_classes else means[:, 0]


@kernel
def _grow_trees(
    forest: Forest,
    search: SplitSearch,
    X: np.ndarray,
    ranks: np.ndarray,
    y: np.ndarray,
    X_test: np.ndarray,
    by_response: np.ndarray,
    trees_per_shuffle: int,
    max_searched: int,
) -> None:
    n_trees, n_samples = forest.counts.shape
    queue = _NodeQueue(
        np.zeros(n_samples + 1, np.uint32),
        np.zeros(n_samples + 1, np.uint32),
        np.zeros((2 * n_samples, 3), np.int64),
        np.zeros(2 * n_samples),
        np.zeros(2 * n_samples, np.int64),
    )
    queue.test_masks[0] = (1 << len(X_test)) - 1
    for tree in range(n_trees):
        if tree % trees_per_shuffle == 0:
            shuffle_genes(search, ranks)
        counts = forest.counts[tree]
        for _ in range(n_samples):
            sample = np.uint64(draw_below(search.stream, n_samples))
            counts[sample] = min(counts[sample] + 1, MAX_COUNT)  # binds once in 10**13
        n_distinct, n_draws, max_count, y_sum = 0, 0, 0, 0.0
        for sample in by_response:
            queue.samples[n_distinct] = sample
            n_distinct += counts[sample] > 0
            n_draws += counts[sample]
            max_count = max(max_count, counts[sample])
            y_sum += counts[sample] * y[sample]
        _push_node(queue, np.int64(0), np.int64(0), n_distinct, n_draws, y_sum)
        _grow_tree(forest, tree, search, queue, X, y, X_test, max_count, max_searched)


@step
def _push_node(
    queue: _NodeQueue, index: int, start: int, stop: int, n_draws: int, y_sum: float
) -> None:
    queue.spans[index, 0], queue.spans[index, 1], queue.spans[index, 2] = start, stop, n_draws
    queue.y_sums[index] = y_sum


@step
def _grow_tree(
    forest: Forest,
    tree: int,
    search: SplitSearch,
    queue: _NodeQueue,
    X: np.ndarray,
    y: np.ndarray,
    X_test: np.ndarray,
    max_count: int,
    max_searched: int,
) -> None:
    index, n_nodes = 0, np.int64(1)
    while index < n_nodes:
        start, stop, n_draws = queue.spans[index, 0], queue.spans[index, 1], queue.spans[index, 2]
        members, y_sum = queue.samples[start:stop], queue.y_sums[index]
        node = Node(members, forest.counts[tree], y, n_draws, y_sum / n_draws, max_count)
        is_mixed = y[members[0]] != y[members[-1]]
        slot, rank, gain = -1, 0, 0.0
        is_reached = (queue.test_masks[index] != 0) | (len(X_test) == 0)
        is_splittable = (n_draws > forest.max_leaf_size) | (index == 0)
        if is_reached & is_mixed & is_splittable & (n_nodes + 2 <= forest.gene.shape[1]):
            searched = node
            if members.size > max_searched:
                searched = _subsample_node(search, node, queue.buffer[:max_searched])
            slot, rank, gain = find_best_split(search, searched)
            gain *= n_draws / searched.n_draws
        if slot >= 0:
            gene = search.genes[slot]
            left = _partition_samples(search, node, slot, rank, queue.buffer)
            low, high = X[left.last, gene], X[left.first_right, gene]
            middle, cut = low / 2 + high / 2, start + left.size
            forest.gene[tree, index], forest.left_child[tree, index] = gene, n_nodes
            forest.value[tree, index] = middle if middle < high else low
            forest.impurity_importance[gene] += gain / forest.gene.shape[0]
            _push_node(queue, n_nodes, start, cut, left.n_draws, left.y_sum)
            _push_node(queue, n_nodes + 1, cut, stop, n_draws - left.n_draws, y_sum - left.y_sum)
            going_right = _mask_above_threshold(
                X_test, queue.test_masks[index], gene, forest.value[tree, index]
            )
            queue.test_masks[n_nodes] = queue.test_masks[index] ^ going_right
            queue.test_masks[n_nodes + 1] = going_right
            n_nodes += 2
        elif forest.class_shares.size:
            for sample in members:
                share = node.counts[sample] / n_draws
                forest.class_shares[tree, index, np.uint64(y[sample])] += share
        elif is_reached & is_mixed & (forest.n_classes > 0):
            forest.value[tree, index] = _select_majority_class(search)
        else:
            forest.value[tree, index] = node.mean if is_mixed else y[members[0]]
        index += 1


@step
def _subsample_node(search: SplitSearch, node: Node, samples: np.ndarray) -> Node:
    """Fill ``samples`` from equal spans of the node's, and with both ends, so that they differ."""
    size, n_draws, y_sum = node.samples.size, 0, 0.0
    for position in range(samples.size):
        start, stop = position * size // samples.size, (position + 1) * size // samples.size
        samples[position] = node.samples[start + draw_below(search.stream, stop - start)]
    samples[0], samples[-1] = node.samples[0], node.samples[-1]
    for sample in samples:
        n_draws += node.counts[sample]
        y_sum += node.counts[sample] * node.y[sample]
    return Node(samples, node.counts, node.y, n_draws, y_sum / n_draws, node.max_count)


@step
def _mask_above_threshold(X: np.ndarray, samples: int, gene: int, threshold: float) -> int:
    """Return those bits of ``samples`` whose rows exceed the threshold."""
    above = 0
    while samples:
        sample = count_trailing_zeros(samples)
        above |= np.int64(X[np.uint64(sample), np.uint64(gene)] > threshold) << sample
        samples &= samples - 1
    return above


@step
def _partition_samples(
    search: SplitSearch, node: Node, slot: int, cut: int, buffer: np.ndarray
) -> _LeftChild:
    """Move the left child's samples to the front, keeping both sides in order."""
    ranks, members = search.blocks[slot // LANES], node.samples
    size, n_draws, y_sum = 0, 0, 0.0
    last, first_right = np.uint64(0), ~np.uint64(0)
    for position in range(members.size):
        # Branch-free, because these branches would be mispredicted half the time. Ranks up to the
        # cut wrap around to the top, so the two extremes are the samples on either side of it.
        sample = members[np.uint64(position)]
        rank_offset = np.int64(ranks[sample, np.uint64(slot % LANES)]) - cut - 1
        tagged = np.uint64(rank_offset << 32 | np.int64(sample))
        last, first_right = max(last, tagged), min(first_right, tagged)
        members[np.uint64(size)] = buffer[np.uint64(position - size)] = sample
        goes_left = rank_offset >> 63  # all ones or all zeros
        size -= goes_left
        count = goes_left & np.int64(node.counts[sample])
        n_draws += count
        y_sum += count * node.y[sample]
    for position in range(members.size - size):
        members[np.uint64(size + position)] = buffer[np.uint64(position)]
    return _LeftChild(size, n_draws, y_sum, np.uint32(last), np.uint32(first_right))


@step
def _select_majority_class(search: SplitSearch) -> int:
    """Return the most frequent class of the last searched node, breaking ties at random."""
    winner, max_class_count, n_tied = 0, 0, 0
    for label, count in enumerate(search.class_counts):
        if count > max_class_count:
            max_class_count, n_tied = count, 0
        if count == max_class_count:
            n_tied += 1
            if draw_below(search.stream, n_tied) == 0:
                winner = label
    return winner


@step
def find_leaf(
    forest: Forest,
    tree: int,
    node: int,
    X: np.ndarray,
    sample: int,
    permuted_gene: int,
    permuted_sample: int,
) -> int:
    """Return the leaf below ``node``, reading ``permuted_gene`` from ``permuted_sample``."""
    index = np.uint64(node)  # unsigned indices need no check for counting from the end
    while forest.gene[tree, index] != LEAF:
        gene = forest.gene[tree, index]
        value = X[np.uint64(permuted_sample if gene == permuted_gene else sample), np.uint64(gene)]
        index = np.uint64(forest.left_child[tree, index] + (value > forest.value[tree, index]))
    return index


@kernel
def _collect_votes(
    forest: Forest, X: np.ndarray, out_of_bag: bool
) -> tuple[np.ndarray, np.ndarray]:
    sums = np.zeros((len(X), max(1, forest.n_classes)))
    n_voters = np.zeros(len(X))
    for tree in range(len(forest.gene)):
        for sample in range(len(X)):
            if out_of_bag and forest.counts[tree, sample]:
                continue
            leaf = find_leaf(forest, tree, np.int64(0), X, sample, np.int64(LEAF), sample)
            n_voters[sample] += 1
            if forest.class_shares.size:
                for label in range(forest.n_classes):
                    sums[sample, label] += forest.class_shares[tree, leaf, label]
            elif forest.n_classes:
                sums[sample, np.int64(forest.value[tree, leaf])] += 1
            else:
                sums[sample, 0] += forest.value[tree, leaf]
    return sums, n_voters
