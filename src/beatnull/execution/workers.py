"""Run work units on several cores or a Dask cluster, and cache their results."""

import gc
import json
import multiprocessing
import os
import threading
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from pickle import PickleBuffer
from typing import Any

import cloudpickle
import numpy as np
import psutil
from joblib import Parallel, delayed, effective_n_jobs
from pydantic import BaseModel
from threadpoolctl import ThreadpoolController

from beatnull.execution.cache import Cache, compute_fingerprint
from beatnull.execution.dask_workers import map_on_cluster, open_client
from beatnull.execution.progress import Progress
from beatnull.execution.resources import PROCESS_BYTES, get_free_memory, limit_cpu_count

WORKING_COPY_COUNT = 8  # of a matrix, while its models are fitted
_SIZE_SAMPLE_COUNT = 10
_REUSED_BLOCK_BYTES = 14_000_000
_POOL_LOCK = threading.RLock()  # the nodes of a ThreadRunner share one pool of processes


@dataclass(frozen=True)
class WorkUnit:
    """A unit of work, whose parts are computed together and cached separately.

    A function gets the ``arguments`` and then a list of the parts that are not in the cache. It
    returns JSON for each. Results are cached under the contents of the arguments and the part.
    """

    arguments: tuple[Any, ...]
    items: Sequence[Any]
    steps: float = 1  # of the progress bar

    @cached_property
    def parts(self) -> dict[str, Any]:
        """The ``items`` by their cache keys."""
        prefix = compute_fingerprint(self.arguments)
        return {compute_fingerprint(prefix, item): item for item in self.items}


class Workers(BaseModel, frozen=True):
    """The execution backend and the cache. Neither changes any result.

    Parameters
    ----------
    n_jobs : int
        Processes; -1 uses every core.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers then do the work instead.
    cache : Path, optional
        The file of finished work.
    """

    n_jobs: int
    scheduler: str | None = None
    cache: Path | None = None

    @property
    def count(self) -> int:
        """How many units of work may run at once."""
        if self.scheduler:
            with open_client(self.scheduler) as client:
                return max(1, sum(client.nthreads().values()))
        return self.n_jobs if self.n_jobs > 0 else limit_cpu_count(effective_n_jobs(self.n_jobs))

    def find_missing_keys(self, calls: Sequence[WorkUnit]) -> list[list[str]]:
        """Return, for each call, the keys that are not in the cache."""
        with Cache(self.cache) as cache:
            return [[key for key in call.parts if not cache.read_json(key)] for call in calls]

    def run(
        self, function: Callable[..., list[Any]], calls: Sequence[WorkUnit], progress: Progress
    ) -> Iterator[list[Any]]:
        """Yield the results of each call's parts, from the cache or else computed and stored."""
        plans = list(zip(calls, self.find_missing_keys(calls), strict=True))
        progress.skip(sum(call.steps for call, keys in plans if not keys))
        work = [
            (*call.arguments, [call.parts[key] for key in keys]) for call, keys in plans if keys
        ]
        if work:
            progress.show()
        with Cache(self.cache) as cache, closing(self.map(function, work)) as computed:
            for call, keys in plans:
                new = dict(zip(keys, next(computed) if keys else [], strict=True))
                cache.store_values(new)
                progress.advance(call.steps if keys else 0)
                yield [
                    new[key] if key in new else json.loads(cache.read_json(key) or b"")
                    for key in call.parts
                ]

    def map_cached(
        self,
        description: str,
        function: Callable[..., Any],
        arguments: Sequence[tuple[Any, ...]],
    ) -> list[Any]:
        """Return ``function(*item)`` for each item of ``arguments``, from the cache if possible."""
        calls = [WorkUnit((function,), [item]) for item in arguments]
        with Progress(description, len(calls)) as progress:
            return [result for (result,) in self.run(_apply_to_calls, calls, progress)]

    def map(self, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]) -> Generator[Any]:
        """Yield ``function(*call)`` in order, without caching."""
        calls = [(function, *call) for call in calls]
        if self.scheduler and calls:
            yield from map_on_cluster(self.scheduler, _run_single_threaded, calls)
            return
        with _POOL_LOCK:
            parallel = Parallel(
                _POOL.choose_size(calls, self.count),
                return_as="generator",
                mmap_mode="c",
                # Under ParallelRunner this is a child, which cannot end before its workers have.
                idle_worker_timeout=1 if multiprocessing.parent_process() else 300,
                initializer=_initialize_worker,
                initargs=(os.getpid(),),
            )
            results = parallel(delayed(_run_single_threaded)(*call) for call in calls)
            try:
                yield from islice(results, max(len(calls) - 1, 0))
                last = list(results)  # joblib restarts its processes unless it is read to the end
            finally:
                with warnings.catch_warnings(action="ignore"):  # that an error cancelled the rest
                    results.close()
        yield from last


class _Pool:
    """The number of worker processes. It grows with the work, and shrinks only for memory."""

    size = 1

    def choose_size(self, calls: Sequence[object], max_size: int) -> int:
        if min(len(calls), max_size) <= 1:
            return 1
        largest = max(map(_measure_largest_array, calls[:: 1 + len(calls) // _SIZE_SAMPLE_COUNT]))
        pool_bytes = self.size * PROCESS_BYTES if self.size > 1 else 0
        memory_bound = (get_free_memory() + pool_bytes) // (
            PROCESS_BYTES + WORKING_COPY_COUNT * largest
        )
        self.size = max(min(max(self.size, len(calls)), max_size, memory_bound), 1)
        return self.size


_POOL = _Pool()


def _measure_largest_array(call: object) -> int:
    """Return the size of the largest array in a call. Pickling finds them without a copy."""
    buffers: list[PickleBuffer] = []
    cloudpickle.dumps(call, protocol=5, buffer_callback=buffers.append)
    return max((memoryview(buffer).nbytes for buffer in buffers), default=0)


def _apply_to_calls(function: Callable[..., Any], calls: list[tuple[Any, ...]]) -> list[Any]:
    return [function(*call) for call in calls]


def _initialize_worker(parent: int) -> None:
    gc.set_threshold(200_000)  # the libraries' objects are no garbage, and slow to search
    _start_parent_monitor(parent)


def _start_parent_monitor(parent: int) -> None:
    """Exit this worker when the process ``parent`` ends. It would otherwise wait forever."""

    def wait_for_parent() -> None:
        with suppress(psutil.NoSuchProcess):  # on Windows, os.getppid() never changes
            run = psutil.Process(parent)
            while run.is_running() and run.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


@cache
def _get_thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _raise_mmap_threshold() -> None:
    """Free one large block, after which glibc reuses smaller ones and spares their page faults."""
    np.empty(_REUSED_BLOCK_BYTES, np.uint8)


def _run_single_threaded(function: Callable[..., Any], *arguments: Any) -> Any:
    _raise_mmap_threshold()
    # BLAS sums in another order on more threads, and results must not depend on n_jobs.
    with _get_thread_pools().limit(limits=1):
        return function(*arguments)
