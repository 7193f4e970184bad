"""Numba compilation decorators, and the kernels' random number generator."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from beatnull.execution.cache import get_code_version

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that may allocate arrays, and cache its machine code."""
    # numba notices edits only to a kernel's own file, not to the steps that it inlines. It names
    # its cache after the function, so a name that carries the source's hash is never stale.
    function.__qualname__ += f"_{get_code_version('estimators')[:8]}"
    return numba.njit(cache=True, **_OPTIONS)(function)


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an inner step that only kernels call and that allocates nothing.

    Leaving out reference counts saves more than most steps cost.
    """
    return numba.njit(
        **_OPTIONS, _nrt=False, forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True
    )(function)


@intrinsic
def count_trailing_zeros(typing: Any, bits: Any) -> Any:
    """Return the index of an integer's lowest set bit."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return bits(bits), emit_code


def create_random_stream(seed: int) -> np.ndarray:
    """Return the state that `draw_below` advances."""
    return np.random.SeedSequence(seed).generate_state(1, np.uint64)


@step
def draw_below(stream: np.ndarray, limit: int) -> int:
    """Draw an integer in ``[0, limit)`` with SplitMix64."""
    stream[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = stream[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(((bits >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))


@step
def draw_next(stream: np.ndarray, indices: np.ndarray, n_drawn: int, size: int) -> int:
    """Draw from ``indices[n_drawn:size]`` and swap the result to position ``n_drawn``."""
    position = n_drawn + draw_below(stream, size - n_drawn)
    indices[position], indices[n_drawn] = indices[n_drawn], indices[position]
    return indices[n_drawn]
