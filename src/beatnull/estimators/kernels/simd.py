"""A vector of 16 numbers as a numba type.

Kernels use it like a scalar (``a * b + 1``, ``a < b``), and LLVM maps it to whatever the
processor has: one AVX-512 register, two AVX2 registers or four NEON ones. Automatic
vectorisation cannot keep sums in registers across the short loops of a small panel.

Nothing here checks bounds. Scalars take the type of the vector beside them.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

LANES = 16
_CACHE_LINE = 64

Lanes = Any
"""Annotates a vector in a kernel's signature."""


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Allocate an array that starts on a cache line, so that its vectors straddle none."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + _CACHE_LINE, np.uint8)
    start = -memory.__array_interface__["data"][0] % _CACHE_LINE
    return memory[start : start + n_bytes].view(dtype).reshape(shape)


def pad_to_lanes(array: np.ndarray, dtype: DTypeLike = np.float64) -> np.ndarray:
    """Copy an array, filling its last axis with zeros up to a whole number of vectors."""
    length = array.shape[-1]
    result = allocate_aligned((*array.shape[:-1], math.ceil(length / LANES) * LANES), dtype)
    result[..., :length] = array
    return result


class Vector(types.Type):
    """The numba type of `LANES` numbers of one dtype."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _broadcast_scalar(context: Any, builder: Any, value: Any, source: Any, vector: Vector) -> Any:
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    scalar = context.cast(builder, value, source, vector.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), LANES)(None))


def _get_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    pointer = context.get_value_type(Vector(array.dtype)).as_pointer()
    return builder.bitcast(builder.gep(data, [offset]), pointer)


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Read the numbers that start at a flat offset of a C-contiguous array."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pointer(context, builder, signature, arguments), align=1)

    return (Vector(array.dtype)(array, offset), emit_code) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector at a flat offset of a C-contiguous array of its dtype."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _get_pointer(context, builder, signature, arguments), align=1)

    is_compatible = array.layout == "C" and array.dtype == vector.dtype
    return (types.void(array, offset, vector), emit_code) if is_compatible else None


@intrinsic
def fill(typing: Any, value: Any, dtype: Any) -> Any:
    """Repeat a number in every lane. ``dtype`` is a NumPy type or an array that has it."""
    vector = Vector(dtype.dtype)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast_scalar(context, builder, arguments[0], value, vector)

    return vector(value, dtype), emit_code


@intrinsic
def convert(typing: Any, vector: Any, dtype: Any) -> Any:
    """Widen unsigned integers, or turn signed ones into floats."""
    result = Vector(dtype.dtype)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        cast = builder.sitofp if isinstance(result.dtype, types.Float) else builder.zext
        return cast(arguments[0], context.get_value_type(result))

    return result(vector, dtype), emit_code


@intrinsic
def where(typing: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Choose lane by lane, like `numpy.where`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        other = _broadcast_scalar(context, builder, arguments[2], otherwise, chosen)
        return builder.select(arguments[0], arguments[1], other)

    return chosen(mask, chosen, otherwise), emit_code


@intrinsic
def pack_mask(typing: Any, mask: Any) -> Any:
    """Pack a comparison's result into an integer, lane 0 in the lowest bit."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(mask), emit_code


@intrinsic
def get_lane(typing: Any, vector: Any, index: Any) -> Any:
    """Return one lane's number."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return vector.dtype(vector, index), emit_code


@intrinsic
def compute_sqrt(typing: Any, vector: Any) -> Any:
    """Return the square root of every lane."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector_type = arguments[0].type
        name = f"llvm.sqrt.v{LANES}f{vector.dtype.bitwidth}"
        root = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector_type, [vector_type]), name
        )
        return builder.call(root, arguments)

    return vector(vector), emit_code


type Instruction = Callable[[Any, Any, Any, bool], Any]


def _emit_arithmetic(name: str, builder: Any, left: Any, right: Any, is_float: bool) -> Any:
    """Emit the LLVM instruction ``name``, or its floating-point form with contraction allowed."""
    if is_float:
        return getattr(builder, f"f{name.replace('sdiv', 'div')}")(left, right, flags=["contract"])
    return getattr(builder, name)(left, right)


def _emit_comparison(symbol: str, builder: Any, left: Any, right: Any, is_float: bool) -> Any:
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(symbol, left, right)


def _emit_extremum(symbol: str, builder: Any, left: Any, right: Any, is_float: bool) -> Any:
    return builder.select(_emit_comparison(symbol, builder, left, right, is_float), left, right)


def _make_lanewise_intrinsic(emit: Instruction, *, returns_mask: bool = False) -> Any:
    @intrinsic
    def apply_lanewise(typing: Any, left: Any, right: Any) -> Any:
        vector = left if isinstance(left, Vector) else right

        def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            first = _broadcast_scalar(context, builder, arguments[0], left, vector)
            second = _broadcast_scalar(context, builder, arguments[1], right, vector)
            return emit(builder, first, second, isinstance(vector.dtype, types.Float))

        return (Vector(types.boolean) if returns_mask else vector)(left, right), emit_code

    return apply_lanewise


def _make_reduction_intrinsic(emit: Instruction) -> Any:
    @intrinsic
    def reduce_lanes(typing: Any, vector: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value, width = arguments[0], LANES
            while width > 1:
                width //= 2
                indices = ir.VectorType(ir.IntType(32), width)
                low = builder.shuffle_vector(value, value, indices(list(range(width))))
                high = builder.shuffle_vector(value, value, indices(list(range(width, 2 * width))))
                value = emit(builder, low, high, isinstance(vector.dtype, types.Float))
            return builder.extract_element(value, ir.IntType(32)(0))

        return vector.dtype(vector), emit_code

    return reduce_lanes


def _register_operator(python_operator: Any, apply_lanewise: Any) -> None:
    def apply_operator(left: Any, right: Any) -> Any:
        return apply_lanewise(left, right)

    @overload(python_operator)
    def select_implementation(left: Any, right: Any) -> Any:
        return apply_operator if isinstance(left, Vector) or isinstance(right, Vector) else None


minimum = _make_lanewise_intrinsic(partial(_emit_extremum, "<"))
maximum = _make_lanewise_intrinsic(partial(_emit_extremum, ">"))
reduce_sum = _make_reduction_intrinsic(partial(_emit_arithmetic, "add"))
reduce_min = _make_reduction_intrinsic(partial(_emit_extremum, "<"))
reduce_max = _make_reduction_intrinsic(partial(_emit_extremum, ">"))

for _operator, _name in {
    operator.add: "add",
    operator.iadd: "add",
    operator.sub: "sub",
    operator.mul: "mul",
    operator.truediv: "sdiv",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.lshift: "shl",
    operator.rshift: "ashr",
}.items():
    _register_operator(_operator, _make_lanewise_intrinsic(partial(_emit_arithmetic, _name)))
for _operator, _name in {operator.lt: "<", operator.gt: ">", operator.eq: "=="}.items():
    _register_operator(
        _operator, _make_lanewise_intrinsic(partial(_emit_comparison, _name), returns_mask=True)
    )
