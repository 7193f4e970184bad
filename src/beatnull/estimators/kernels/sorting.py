"""Sort 16 genes at once with a sorting network.

A network makes the same comparisons whatever the data, so each gene can have a lane of a vector.
Its wires here are sorted runs of four, merged in registers, which saves most of the stores.
"""

import numpy as np

from beatnull.estimators.kernels.compiled import step
from beatnull.estimators.kernels.simd import LANES, Lanes, load, maximum, minimum, store

RUN = 4


def get_network_capacity(n_runs: int) -> int:
    """Return an upper limit on the entries that `plan_network` writes."""
    depth = n_runs.bit_length()
    return n_runs * depth * (depth + 1) + 2


@step
def plan_network(n_runs: int, network: np.ndarray) -> int:
    """Write Batcher's merge exchange as pairs of offsets, and return the entries written."""
    top = 1
    while 2 * top < n_runs:
        top *= 2
    n_entries = 0
    stride = top
    while stride > 0:
        span, parity, distance = top, 0, stride
        while True:
            for run in range(n_runs - distance):
                network[n_entries] = run * RUN * LANES
                network[n_entries + 1] = (run + distance) * RUN * LANES
                n_entries += 2 * (run & stride == parity)
            if span == stride:
                break
            distance, span, parity = span - stride, span // 2, stride
        stride //= 2
    return n_entries


@step
def _sort_pair(first: Lanes, second: Lanes) -> tuple[Lanes, Lanes]:
    return minimum(first, second), maximum(first, second)


@step
def _load_run(keys: np.ndarray, offset: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return (
        load(keys, offset),
        load(keys, offset + LANES),
        load(keys, offset + 2 * LANES),
        load(keys, offset + 3 * LANES),
    )


@step
def _store_run(keys: np.ndarray, offset: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    store(keys, offset, a)
    store(keys, offset + LANES, b)
    store(keys, offset + 2 * LANES, c)
    store(keys, offset + 3 * LANES, d)


@step
def store_sorted_run(keys: np.ndarray, run: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> None:
    """Sort four vectors lane by lane and store them as one run of ``keys``."""
    a, b = _sort_pair(a, b)
    c, d = _sort_pair(c, d)
    a, c = _sort_pair(a, c)
    b, d = _sort_pair(b, d)
    b, c = _sort_pair(b, c)
    _store_run(keys, run * RUN * LANES, a, b, c, d)


@step
def merge_runs(keys: np.ndarray, network: np.ndarray) -> None:
    """Merge the sorted runs of ``keys``, which leaves every lane in ascending order."""
    for entry in range(0, network.size, 2):
        low, high = network[np.uint64(entry)], network[np.uint64(entry + 1)]
        a, b, c, d = _load_run(keys, low)
        e, f, g, h = _load_run(keys, high)
        a, e = _sort_pair(a, e)
        b, f = _sort_pair(b, f)
        c, g = _sort_pair(c, g)
        d, h = _sort_pair(d, h)
        c, e = _sort_pair(c, e)
        d, f = _sort_pair(d, f)
        b, c = _sort_pair(b, c)
        d, e = _sort_pair(d, e)
        f, g = _sort_pair(f, g)
        _store_run(keys, low, a, b, c, d)
        _store_run(keys, high, e, f, g, h)
