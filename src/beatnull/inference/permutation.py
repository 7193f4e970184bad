"""The permutation test."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beatnull.data.permutations import encode_replicate_sets
from beatnull.inference.hypothesis import Hypothesis, Permutations

_FIRST_BATCH_SIZE = 100
_MAX_TIE_SHARE = 0.1
_MAX_CACHED_INDICES = 1_000_000

type Statistic = Callable[[np.ndarray], np.ndarray]
"""Maps values by draw, sample and column to a number, or a row, per draw. Higher is more signal."""


class PermutationResult(NamedTuple):
    """A statistic of the observed values, and of each permutation that counts."""

    observed: np.ndarray
    null: np.ndarray
    exceedance_count: int
    p_value: float
    tie_count: int = 0

    @property
    def is_floor(self) -> bool:
        """Whether no permutation did better. A small design repeats the observed one."""
        is_rare = self.tie_count <= _MAX_TIE_SHARE * len(self.null)
        return self.exceedance_count == self.tie_count and is_rare


class PermutationCache:
    """The permutations of one set of samples under one seed, which its outcomes share.

    A test that has used some permutations continues with new ones from that ``offset``.
    """

    def __init__(self, seed: int, offset: int = 0) -> None:
        self._seed, self._offset = seed, offset
        self._batches = dict[tuple[object, ...], Permutations]()
        self._latest: tuple[Hypothesis | None, np.ndarray | None] = None, None

    def get_batch(self, hypothesis: Hypothesis, start: int, count: int) -> Permutations:
        """Return ``count`` permutations from index ``start`` on."""
        y, groups = hypothesis.outcome.sort_key, hypothesis.sample_design.groups
        if self._latest[0] is not hypothesis:  # a test asks for several batches
            self._latest = hypothesis, None if groups is None else encode_replicate_sets(y, groups)
        sets = self._latest[1]
        codes = (
            None if part is None else part.tobytes()
            for part in (hypothesis.adjustment.strata, sets)
        )
        if (batch := self._batches.get(key := (*codes, start, count))) is None:
            rng = np.random.default_rng([self._seed, self._offset + start])
            batch = hypothesis.draw_permutations(rng, count)
            if (start + count) * len(y) <= _MAX_CACHED_INDICES:
                self._batches[key] = batch
        return batch


def run_permutation_test(
    hypothesis: Hypothesis,
    statistic: Statistic,
    values: np.ndarray,
    *,
    n_permutations: int,
    random_state: np.random.Generator | PermutationCache,
    batch_size: int = 300,
    stop_after: int = 0,
    tolerance: float = 1e-9,
) -> PermutationResult:
    """Compare ``statistic`` of ``values`` with its distribution under ``hypothesis``.

    Parameters
    ----------
    values : ndarray of shape (n_samples, n_columns)
        The form of the outcome that is permuted.
    stop_after : int, default 0
        Stop at this many exceedances (Besag and Clifford 1991); 0 never stops.
    tolerance : float
        The relative difference within which two statistics tie. Ties count as exceedances.
    """
    observed, batches = statistic(values[np.newaxis])[0], []
    margin, n_drawn, exceedances = tolerance * (1 + abs(observed)), 0, list[int]()
    while n_drawn < n_permutations and not 0 < stop_after <= len(exceedances):
        size = _FIRST_BATCH_SIZE if stop_after and not n_drawn else batch_size
        count = min(size, n_permutations - n_drawn)
        if isinstance(random_state, PermutationCache):
            permutations = random_state.get_batch(hypothesis, n_drawn, count)
        else:
            permutations = hypothesis.draw_permutations(random_state, count)
        batches.append(statistic(permutations.apply_to(values)))
        exceedances += (n_drawn + 1 + np.nonzero(batches[-1] >= observed - margin)[0]).tolist()
        n_drawn += count
    null, count = np.concatenate(batches), len(exceedances)
    p_value = (count + 1) / (n_drawn + 1)
    if 0 < stop_after <= count:
        null, count = null[: exceedances[stop_after - 1]], stop_after
        p_value = count / len(null)
    tie_count = count - int(np.count_nonzero(null > observed + margin))
    return PermutationResult(observed, null, count, p_value, tie_count)
