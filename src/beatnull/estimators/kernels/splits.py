"""Find the best split of a tree node, 16 genes at a time.

Each sample of the node becomes one 32-bit key per gene::

    | 0 | rank of its expression | payload | bootstrap count (4 bits) |

Sorting the keys orders the samples by expression and carries along all that the scan needs. The
payload is the class, or the centred response as a fixed-point number (21 bits for 64 samples,
17 for 1,024). It only chooses the split: thresholds and leaf values come from the exact data.
"""

import math
from typing import NamedTuple

import numpy as np

from beatnull.estimators.kernels.compiled import count_trailing_zeros, draw_below, draw_next, step
from beatnull.estimators.kernels.simd import (
    LANES,
    Lanes,
    allocate_aligned,
    convert,
    fill,
    get_lane,
    load,
    maximum,
    pack_mask,
    reduce_max,
    store,
    where,
)
from beatnull.estimators.kernels.sorting import (
    RUN,
    get_network_capacity,
    merge_runs,
    plan_network,
    store_sorted_run,
)

COUNT_BITS = 4
MAX_COUNT = (1 << COUNT_BITS) - 1
_MAX_CACHED_NETWORKS = 64
_BLOCKS_BEFORE_FILTER = 4  # until then, a new best is too likely for `_can_improve` to pay
_MAX_UNLISTED_BLOCKS = 3
_MIN_SHORTLIST_SIZE = 6  # smaller nodes reach their ceiling within a few blocks
_LAST_KEY = (1 << 31) - 1


class SplitSearch(NamedTuple):
    """The genes of a forest, shuffled into blocks, and the buffers of the split search."""

    blocks: np.ndarray  # ranks by block, sample and lane
    genes: np.ndarray  # the gene in each block and lane, flat
    block_indices: np.ndarray
    lane_flags: np.ndarray  # 1, 2, 4, ...
    offsets: np.ndarray  # of the node's samples within a block
    payloads: np.ndarray
    keys: np.ndarray
    imbalances: np.ndarray
    networks: np.ndarray  # one row for each small number of runs, and one for the latest large one
    plans: np.ndarray  # each row's runs and entries
    class_counts: np.ndarray  # empty for regression
    stream: np.ndarray
    rank_shift: int
    n_candidates: int
    residuals: np.ndarray  # of the node's samples, times their counts
    shortlist: np.ndarray  # by lane, the block that the last block's gene is from; may be empty


class Node(NamedTuple):
    """The training samples that reach a node."""

    samples: np.ndarray  # distinct, sorted by y, and not all equal in it
    counts: np.ndarray  # the tree's bootstrap counts, by sample
    y: np.ndarray  # by sample
    n_draws: int
    mean: float
    max_count: int  # of any one sample


def allocate_search(
    ranks: np.ndarray, n_classes: int, n_candidates: int, stream: np.ndarray, *, is_exact: bool
) -> SplitSearch:
    """Allocate a search. `shuffle_genes` must run before the first node.

    Unless it ``is_exact``, a regression sorts only a shortlist of many candidates.
    """
    has_shortlist = not (is_exact or n_classes) and n_candidates > _MAX_UNLISTED_BLOCKS * LANES
    n_samples, n_genes = ranks.shape
    n_blocks, n_keys = math.ceil(n_genes / LANES), n_samples + RUN
    rank_bits = max(int(ranks.max()), n_samples).bit_length()
    return SplitSearch(
        blocks=allocate_aligned((n_blocks + 1, n_samples, LANES), np.uint16),
        genes=np.arange(n_genes),
        block_indices=np.arange(n_blocks),
        lane_flags=1 << np.arange(LANES, dtype=np.int32),
        offsets=np.zeros(n_keys, np.int32),
        payloads=np.zeros(n_keys, np.int32),
        keys=allocate_aligned((n_keys, LANES), np.int32),
        imbalances=allocate_aligned((n_keys, LANES), np.float32),
        networks=np.empty(
            (_MAX_CACHED_NETWORKS + 1, get_network_capacity(n_keys // RUN)), np.int32
        ),
        plans=np.zeros((_MAX_CACHED_NETWORKS + 1, 2), np.int64),
        class_counts=np.zeros(n_classes, np.int64),
        stream=stream,
        rank_shift=31 - rank_bits,
        n_candidates=n_candidates,
        residuals=np.zeros(n_keys, np.float32),
        shortlist=np.zeros(LANES * has_shortlist, np.int32),
    )


@step
def shuffle_genes(search: SplitSearch, ranks: np.ndarray) -> None:
    """Shuffle the genes into new blocks. Unused lanes are constant, so they never split."""
    genes, blocks = search.genes, search.blocks
    for slot in range(genes.size):
        draw_next(search.stream, genes, slot, genes.size)
    for sample in range(ranks.shape[0]):
        row = ranks[sample]
        for first in range(0, genes.size, LANES):
            lanes = blocks[np.uint64(first // LANES), sample]
            for position in range(min(LANES, genes.size - first)):
                lanes[np.uint64(position)] = row[np.uint64(genes[np.uint64(first + position)])]


@step
def _score_split(imbalance: Lanes, n_left: Lanes, n_draws: int) -> Lanes:
    return imbalance / (n_left * (np.float32(n_draws) - n_left))


@step
def _pack_sample(search: SplitSearch, node: Node, position: int, payload: int) -> None:
    sample = node.samples[position]
    search.offsets[position] = sample * LANES
    search.payloads[position] = payload << COUNT_BITS | np.int64(node.counts[sample])


@step
def _pack_responses(search: SplitSearch, node: Node) -> tuple[float, float]:
    """Return the best score that any split could reach, and a score's unit."""
    samples, counts, y, n_draws, mean, max_count = node
    extent = max(mean - y[samples[0]], y[samples[-1]] - mean) * max_count
    payload_bits = search.rank_shift - COUNT_BITS
    scale = ((1 << (payload_bits - 1)) - 2) / extent
    # Rounding the running sum keeps the total at zero, so a split ties with its mirror image.
    exact, rounded, n_left, ceiling = 0.0, 0, 0, np.float32(0)
    for position in range(samples.size):
        sample = samples[position]
        exact += counts[sample] * (y[sample] - mean) * scale
        payload = np.int64(np.rint(exact)) - rounded
        _pack_sample(search, node, position, payload & ((1 << payload_bits) - 1))
        rounded += payload
        n_left += counts[sample]
        # No gene can order the samples better than their response does.
        square = np.float32(rounded) * np.float32(rounded)
        score = _score_split(square, np.float32(n_left), n_draws)
        ceiling = score if score > ceiling and n_left < n_draws else ceiling
    return ceiling, n_draws / scale**2


@step
def _pack_classes(search: SplitSearch, node: Node) -> tuple[int, float, float]:
    """Return how many classes need a scan, the best possible score and a score's unit."""
    samples, counts, y, n_draws, _, _ = node
    class_counts = search.class_counts
    for label in range(class_counts.size):
        class_counts[label] = 0
    n_present, previous, n_in_class = 0, -1, 0
    for position in range(samples.size):
        label = np.int64(y[samples[position]])
        n_present += label != previous
        n_in_class = n_in_class * (label == previous) + counts[samples[position]]
        class_counts[np.uint64(label)], previous = n_in_class, label
        _pack_sample(search, node, position, label)
    if n_present > 2:
        return n_present, np.float32(np.inf), 1 / n_draws
    # The second of two classes mirrors the first.
    pure = np.float32(n_in_class * (n_draws - n_in_class))
    return 1, _score_split(pure * pure, np.float32(n_in_class), n_draws), 2 / n_draws


@step
def _get_network_row(search: SplitSearch, n_runs: int) -> int:
    row = min(n_runs, _MAX_CACHED_NETWORKS)
    if search.plans[row, 0] != n_runs:
        search.plans[row, 0] = n_runs
        search.plans[row, 1] = plan_network(n_runs, search.networks[row])
    return row


@step
def _load_key(search: SplitSearch, block_start: int, position: int) -> Lanes:
    index = np.uint64(position)
    ranks = convert(load(search.blocks, block_start + search.offsets[index]), np.int32)
    return (ranks << search.rank_shift) | search.payloads[index]


@step
def _sort_block(search: SplitSearch, block: int, n_runs: int, network: np.ndarray) -> None:
    start = block * search.blocks.shape[1] * LANES
    for run in range(n_runs):
        first = run * RUN
        a, b = _load_key(search, start, first), _load_key(search, start, first + 1)
        c, d = _load_key(search, start, first + 2), _load_key(search, start, first + 3)
        store_sorted_run(search.keys, run, a, b, c, d)
    merge_runs(search.keys, network)


@step
def _sum_class_imbalances(search: SplitSearch, size: int, n_draws: int, n_scans: int) -> None:
    """Sum, over classes, the squared excess of the class to the left of each cut."""
    payload_mask = (1 << search.rank_shift) - 1
    n_scanned = 0
    for label, n_in_class in enumerate(search.class_counts):
        if n_in_class == 0 or n_scanned == n_scans:
            continue
        excess = fill(0, np.int32)
        for offset in range(0, (size - 1) * LANES, LANES):
            key = load(search.keys, offset)
            in_class = (key & payload_mask) >> COUNT_BITS == label
            share = where(in_class, fill(n_draws - n_in_class, np.int32), -n_in_class)
            excess += share * (key & MAX_COUNT)
            square = convert(excess, np.float32) * convert(excess, np.float32)
            if n_scanned > 0:
                square += load(search.imbalances, offset)
            store(search.imbalances, offset, square)
        n_scanned += 1


@step
def _unpack_payload(search: SplitSearch, key: Lanes) -> Lanes:
    above = 32 - search.rank_shift
    return (key << above) >> (above + COUNT_BITS)


@step
def _can_improve(search: SplitSearch, size: int, n_draws: int, best: float) -> bool:
    """Rule out most blocks of a regression, at two thirds of the cost of scanning them."""
    # score > best, rearranged as left_sum² + best * (n_left - n/2)² > best * (n/2)²
    half, sqrt_best = np.float32(n_draws / 2), np.float32(np.sqrt(best))
    left_sum, n_left, largest_square = fill(0, np.int32), fill(0, np.int32), fill(0, np.float32)
    for offset in range(0, (size - 1) * LANES, LANES):
        key = load(search.keys, offset)
        n_left += key & MAX_COUNT
        left_sum += _unpack_payload(search, key)
        along = convert(n_left, np.float32) * sqrt_best - half * sqrt_best
        across = convert(left_sum, np.float32)
        largest_square = maximum(along * along + across * across, largest_square)
    return pack_mask(largest_square > best * half * half * (1 - 1e-5)) != 0


@step
def _scan_block(search: SplitSearch, size: int, n_draws: int) -> tuple[Lanes, Lanes]:
    """Return each lane's best score, and the last key to the left of that cut."""
    is_regression = search.class_counts.size == 0
    payload_mask = (1 << search.rank_shift) - 1
    left_sum, n_left = fill(0, np.int32), fill(0, np.int32)
    best, best_key = fill(0, np.float32), fill(0, np.int32)
    key = load(search.keys, 0)
    for offset in range(0, (size - 1) * LANES, LANES):
        next_key = load(search.keys, offset + LANES)
        n_left += key & MAX_COUNT
        if is_regression:
            left_sum += _unpack_payload(search, key)
            imbalance = convert(left_sum, np.float32) * convert(left_sum, np.float32)
        else:
            imbalance = load(search.imbalances, offset)
        score = _score_split(imbalance, convert(n_left, np.float32), n_draws)
        score = where(next_key > (key | payload_mask), score, 0)  # no cut between equal values
        best_key = where(score > best, key, best_key)
        best = maximum(score, best)
        key = next_key
    return best, best_key


@step
def _select_best_lane(
    search: SplitSearch, scores: Lanes, n_filled: int, n_remaining: int
) -> tuple[int, float]:
    """Return the best of ``n_remaining`` cyclically consecutive lanes, from a random start."""
    start = draw_below(search.stream, n_filled)
    window = ((1 << min(n_remaining, n_filled)) - 1) << start
    scores = where((load(search.lane_flags, 0) & (window | window >> n_filled)) > 0, scores, 0)
    best = reduce_max(scores)
    winners = pack_mask(scores == best) & ((1 << n_filled) - 1)
    first = start + count_trailing_zeros((winners | winners << n_filled) >> start)
    return first - n_filled * (first >= n_filled), best


@step
def _gather_shortlist(search: SplitSearch, node: Node) -> int:
    """Copy each lane's candidate of the highest rank correlation into a block, and return that.

    This is linear in the node's size, and costs a tenth of sorting the candidates.
    """
    size, stride = node.samples.size, search.blocks.shape[1] * LANES
    for position, sample in enumerate(node.samples):
        search.residuals[position] = node.counts[sample] * (node.y[sample] - node.mean)
    best, best_blocks = fill(-1, np.float32), fill(0, np.int32)
    for n_drawn in range((search.n_candidates + LANES - 1) // LANES):
        block = draw_next(search.stream, search.block_indices, n_drawn, search.block_indices.size)
        products = sums = squares = fill(0, np.float32)
        for position in range(np.uint64(size)):
            ranks = load(search.blocks, block * stride + search.offsets[position])
            values = convert(convert(ranks, np.int32), np.float32)
            products += values * search.residuals[position]
            sums += values
            squares += values * values
        # The second bound is the rounding error of a constant gene's variance.
        variances = maximum(squares - sums * sums * (1 / size), squares * 1e-4 + 0.1)
        scores = products * products / variances
        best_blocks = where(scores > best, fill(block, np.int32), best_blocks)
        best = maximum(scores, best)
    store(search.shortlist, 0, best_blocks)
    target = np.uint64(search.block_indices.size)
    for lane in range(np.uint64(LANES)):
        source = np.uint64(search.shortlist[lane])
        for sample in node.samples:
            search.blocks[target, sample, lane] = search.blocks[source, sample, lane]
    return np.int64(target)


@step
def find_best_split(search: SplitSearch, node: Node) -> tuple[int, int, float]:
    """Search a random set of genes for the split that most reduces impurity.

    Returns
    -------
    slot : int
        The gene's index in ``search.genes``, or -1 if no candidate splits the node.
    rank : int
        The highest rank that goes left.
    gain : float
        The drop in summed squared error, or in size-weighted Gini impurity.
    """
    size, n_draws, n_scans = node.samples.size, node.n_draws, np.int64(0)
    if search.class_counts.size == 0:
        ceiling, unit = _pack_responses(search, node)
    else:
        n_scans, ceiling, unit = _pack_classes(search, node)
    for spare in range(RUN - 1):
        search.payloads[size + spare] = _LAST_KEY
    n_runs = (size + RUN - 1) // RUN
    row = _get_network_row(search, n_runs)
    network = search.networks[row][: search.plans[row, 1]]

    best, slot, rank = np.float32(0), -1, 0
    if search.shortlist.size and size >= _MIN_SHORTLIST_SIZE:
        _sort_block(search, _gather_shortlist(search, node), n_runs, network)
        scores, cuts = _scan_block(search, size, n_draws)
        winner, best = _select_best_lane(search, scores, np.int64(LANES), np.int64(LANES))
        if best > 0:
            slot = search.shortlist[winner] * LANES + winner
            rank = get_lane(cuts, winner) >> search.rank_shift
        return slot, rank, best * unit
    n_remaining, n_drawn = search.n_candidates, np.int64(0)
    # Small nodes reach the ceiling within a block or two, and later genes could only tie.
    while n_remaining > 0 and best < ceiling:
        block = draw_next(search.stream, search.block_indices, n_drawn, search.block_indices.size)
        n_filled = min(LANES, search.genes.size - block * LANES)
        _sort_block(search, block, n_runs, network)
        if n_scans > 0:
            _sum_class_imbalances(search, size, n_draws, n_scans)
        is_filtered = n_scans == 0 and n_drawn >= _BLOCKS_BEFORE_FILTER
        if not is_filtered or _can_improve(search, size, n_draws, best):
            scores, cuts = _scan_block(search, size, n_draws)
            if pack_mask(scores > best):
                winner, score = _select_best_lane(search, scores, n_filled, n_remaining)
                if score > best:
                    best, slot = score, block * LANES + winner
                    rank = get_lane(cuts, winner) >> search.rank_shift
        n_remaining -= n_filled
        n_drawn += 1
    return slot, rank, best * unit
