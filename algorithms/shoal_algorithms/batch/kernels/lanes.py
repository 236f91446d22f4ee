"""`Lanes`: a value of WIDTH floats that kernels compute on at once, with `+ - * /` and these.

The compiler will not vectorise a tree walk or keep a tile of sums in registers unaided. These are
plain LLVM vectors, so it maps them to whichever SIMD instructions the processor has. Lanes hold
float64, or float32 if read from such an array; the two do not mix.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
# A tile of eight sums must fit in the registers, and only AVX-512 has room for 16 lanes each.
WIDTH = 16 if "+avx512f" in _FEATURES else 8

Lanes = Any


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype = dtype


register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), WIDTH)
    )
)

_PLACE = types.Array, types.Integer


def _like_first(first: Any) -> Any:
    return _LanesType(getattr(first, "dtype", first))


def _operation(*takes: Any, gives: Any = _like_first, name: Any = None) -> Callable[[Any], Any]:
    """Let kernels call `emit(builder, ...)` without the builder. Arrays reach it as pointers."""

    def register(emit: Any) -> Any:
        def generic(self: Any, given: Any, keywords: Any) -> Any:
            fits = len(given) == len(takes) and all(map(isinstance, given, takes))
            return gives(given[0])(*given) if fits else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            return emit(builder, *operands)

        template = type("Template", (AbstractTemplate,), {"key": name or emit, "generic": generic})
        infer_global(name or emit, types.Function(template))
        lower_builtin(name or emit, *takes)(lower)
        return emit

    return register


def _call(builder: Any, intrinsic: str, *operands: Any) -> Any:
    kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, intrinsic), operands)


def _address(builder: Any, array: Any, at: Any) -> Any:
    vector = ir.VectorType(array.type.pointee, WIDTH)
    return builder.bitcast(builder.gep(array, [at]), vector.as_pointer())


for _name, _emit in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
):
    _operation(_LanesType, _LanesType, name=_name)(_emit)


@_operation(types.Float)
def spread(builder: Any, value: Any) -> Any:
    """One value in every lane."""
    empty = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@_operation(*_PLACE)
def spread_at(builder: Any, array: Any, at: Any) -> Any:
    """`array.flat[at]` in every lane. As in `load` and `store`, the array must be C-ordered."""
    return spread(builder, builder.load(builder.gep(array, [at])))


@_operation(*_PLACE)
def load(builder: Any, array: Any, at: Any) -> Any:
    """`array.flat[at : at + WIDTH]`, with no check of bounds."""
    return builder.load(_address(builder, array, at), align=4)


@_operation(*_PLACE, _LanesType, gives=lambda _: types.none)
def store(builder: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Rounds the lanes if the array is float32."""
    address = _address(builder, array, at)
    builder.store(builder.fptrunc(lanes, address.type.pointee), address, align=4)
    return cgutils.voidptr_t(None)


@_operation(*[_LanesType] * 3)
def add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{WIDTH}{a.type.element.intrinsic_name}", a, b, total)


@_operation(*[_LanesType] * 2)
def add_square(builder: Any, total: Any, a: Any) -> Any:
    return add_product(builder, total, a, a)


@_operation(*[_LanesType] * 4)
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_operation(*[_LanesType] * 4)
def if_equal(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), then, otherwise)


@_operation(*[_LanesType] * 2)
def lesser(builder: Any, a: Any, b: Any) -> Any:
    return if_less(builder, a, b, a, b)


@_operation(*[_LanesType] * 2)
def greater(builder: Any, a: Any, b: Any) -> Any:
    return if_less(builder, b, a, a, b)


@_operation(*[_LanesType] * 2, gives=lambda _: types.int64)
def where_less(builder: Any, a: Any, b: Any) -> Any:
    """An integer with a bit set for each lane in which a < b."""
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


@_operation(*[_LanesType] * 2, gives=lambda _: types.int64)
def count_less(builder: Any, a: Any, b: Any) -> Any:
    return _call(builder, "llvm.ctpop.i64", where_less(builder, a, b))
