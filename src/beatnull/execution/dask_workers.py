"""Run work units on a Dask cluster, whose workers need no shared disk."""

import io
import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import cloudpickle
import numpy as np

from beatnull.errors import InputError
from beatnull.execution.cache import compute_fingerprint, get_code_version
from beatnull.execution.progress import console

_MAX_INLINE_BYTES = 20_000
_MAX_PENDING_CALLS = 2000
_CONNECT_TIMEOUT_SECONDS = 15


def open_client(address: str) -> closing[Any]:
    """Return a client of a scheduler that has a worker. Closing it frees all that it submitted."""
    try:
        from distributed import Client

        client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except ImportError as error:
        raise InputError(
            "scheduler: using Dask needs the extra: install beatnull[dask]."
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"scheduler: no Dask scheduler answers at {address}. Check the address."
        ) from error
    if not client.nthreads():
        console.print(f"Waiting for a worker to join {address}.")
        client.wait_for_workers(1)
    return closing(client)


def map_on_cluster(
    address: str, function: Callable[..., Any], calls: Sequence[tuple[Any, ...]]
) -> Iterator[Any]:
    """Yield ``function(*call)`` in order.

    Each large array is submitted once, as a task of its own, so the scheduler can restore it when
    a worker is lost. joblib's Dask backend scatters arrays, and fails if their only copy is lost.
    """
    keys: dict[int, str] = {}  # `calls` keeps the arrays alive, so their ids stay unique
    arrays: dict[str, Any] = {}
    pending: deque[Any] = deque()

    class Pickler(cloudpickle.Pickler):
        dependencies: dict[str, Any]

        def persistent_id(self, value: object) -> str | None:
            if not (isinstance(value, np.ndarray) and value.nbytes > _MAX_INLINE_BYTES):
                return None
            key = keys.get(id(value)) or keys.setdefault(id(value), compute_fingerprint(value))
            if key not in arrays:
                with warnings.catch_warnings(action="ignore"):  # Dask recommends scatter
                    arrays[key] = client.submit(np.array, value, key=f"array-{key}")
            self.dependencies[key] = arrays[key]
            return key

    with open_client(address) as client:
        try:
            for count, call in enumerate(calls, 1):
                pickler = Pickler(buffer := io.BytesIO())
                pickler.dependencies = {}
                pickler.dump((function, call))
                task = get_code_version(), buffer.getvalue(), pickler.dependencies
                pending.append(client.submit(_run_pickled_call, *task, pure=False))
                max_pending = _MAX_PENDING_CALLS if count < len(calls) else 0
                while pending and (len(pending) > max_pending or pending[0].done()):
                    yield pending.popleft().result()
        except ImportError as error:
            raise InputError(
                f"scheduler: a worker of {address} cannot run this ({error}). Install the "
                "same beatnull on every machine; nothing that it computed was kept."
            ) from error


def _run_pickled_call(version: str, payload: bytes, arrays: dict[str, np.ndarray]) -> Any:
    if version != get_code_version():  # checked per call, since workers may join at any time
        raise ImportError("it has another beatnull or NumPy")
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    unpickler.persistent_load = arrays.__getitem__  # type: ignore[method-assign]
    function, call = unpickler.load()
    return function(*call)
