"""SIMD for kernels: a `Vector` holds WIDTH floats, and takes `+ - * /` and the functions here.

Numba vectorises only long inner loops, not a tree walk or a tile of sums. These are plain LLVM
vectors, which map to whichever instructions the processor has. A vector holds float64, or float32
if it was made from that type; the two do not mix. Each function is written as the code that it
emits, and kernels call it without `builder`.
"""

import inspect
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.extending import lower_builtin, models, register_model, type_callable

Vector = Any


def _processor_features() -> str:
    chosen = getattr(config, "CPU_FEATURES", None)
    return str(binding.get_host_cpu_features().flatten() if chosen is None else chosen)


# A tile of eight sums must fit in the registers, and only AVX-512 has room for 16 lanes each.
WIDTH = 16 if "+avx512f" in _processor_features() else 8


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Vector({dtype})")
        self.dtype = dtype


register_model(_VectorType)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), WIDTH)
    )
)

_ELEMENT = types.Array, types.Integer


def _operation(*takes: Any, gives: Any = None, name: Any = None) -> Callable[[Any], Any]:
    """Register `emit(builder, ...)` with Numba. Arrays reach it as pointers.

    The result is of type `gives`, or else a vector of the first argument's floats.
    """

    def register(emit: Any) -> Any:
        def result_type(*given: Any) -> Any:
            if not all(map(isinstance, given, takes)):
                return None
            return gives or _VectorType(getattr(given[0], "dtype", given[0]))

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            result = emit(builder, *operands)
            return context.get_dummy_value() if result is None else result

        parameters = list(inspect.signature(emit).parameters.values())[1 : 1 + len(takes)]
        result_type.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        type_callable(name or emit)(lambda _: result_type)
        lower_builtin(name or emit, *takes)(lower)
        return emit

    return register


def _call(builder: Any, intrinsic: str, *operands: Any) -> Any:
    kind = ir.FunctionType(operands[0].type, [operand.type for operand in operands])
    return builder.call(builder.module.declare_intrinsic(intrinsic, (), kind), operands)


def _address(builder: Any, array: Any, at: Any) -> Any:
    vector = ir.VectorType(array.type.pointee, WIDTH)
    return builder.bitcast(builder.gep(array, [at]), vector.as_pointer())


for _name, _emit in (
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
):
    _operation(_VectorType, _VectorType, name=_name)(_emit)


@_operation(types.Float)
def broadcast(builder: Any, value: Any) -> Any:
    """One value in every lane."""
    empty = ir.VectorType(value.type, WIDTH)(ir.Undefined)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@_operation(*_ELEMENT)
def broadcast_at(builder: Any, array: Any, at: Any) -> Any:
    """`array.flat[at]` in every lane. As in `load` and `store`, the array must be C-ordered."""
    return broadcast(builder, builder.load(builder.gep(array, [at])))


@_operation(*_ELEMENT)
def load(builder: Any, array: Any, at: Any) -> Any:
    """`array.flat[at : at + WIDTH]`, with no check of bounds."""
    return builder.load(_address(builder, array, at), align=4)


@_operation(*_ELEMENT, _VectorType, gives=types.none)
def store(builder: Any, array: Any, at: Any, vector: Any) -> None:
    """The reverse of `load`. Rounds the vector if the array is float32."""
    address = _address(builder, array, at)
    builder.store(builder.fptrunc(vector, address.type.pointee), address, align=4)


@_operation(*[_VectorType] * 3)
def add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """total + a * b, fused where the processor can."""
    return _call(builder, f"llvm.fmuladd.v{WIDTH}{a.type.element.intrinsic_name}", a, b, total)


@_operation(*[_VectorType] * 2)
def add_square(builder: Any, total: Any, a: Any) -> Any:
    return add_product(builder, total, a, a)


@_operation(*[_VectorType] * 4)
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_operation(*[_VectorType] * 4)
def if_equal(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("==", a, b), then, otherwise)


@_operation(*[_VectorType] * 2)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return if_less(builder, a, b, a, b)


@_operation(*[_VectorType] * 2)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return if_less(builder, b, a, a, b)


@_operation(*[_VectorType] * 2, gives=types.int64)
def mask_less(builder: Any, a: Any, b: Any) -> Any:
    """An integer with a bit set for each lane in which a < b, which a NaN never is."""
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


@_operation(*[_VectorType] * 2, gives=types.int64)
def count_less(builder: Any, a: Any, b: Any) -> Any:
    return _call(builder, "llvm.ctpop.i64", mask_less(builder, a, b))


@_operation(types.Integer, gives=types.int64)
def first_lane(builder: Any, mask: Any) -> Any:
    """The lowest bit that is set in a mask."""
    return builder.cttz(mask, ir.IntType(1)(0))
