"""Sixteen 32-bit floats as one value inside a kernel, in whatever vector registers there are.

Numba vectorises only long inner loops, and the search is made of short ones. Offsets count
floats from the start of a C-contiguous array, and are not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

LANES = 16

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_LANES = type("Lanes", (types.Type,), {})("Lanes")
register_model(type(_LANES))(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), _VECTOR.as_pointer())


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _zeros(typing: Any) -> Any:
    return _LANES(), lambda *_: _VECTOR(None)


def _load(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args), align=4, typ=_VECTOR)

    return _LANES(array, types.intp), emit


def _store(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=4)

    return types.void(array, types.intp, lanes), emit


def _add(typing: Any, first: Any, second: Any) -> Any:
    return _LANES(first, second), lambda _, builder, __, args: builder.fadd(*args)


def _add_squared_gap(typing: Any, total: Any, lanes: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        gap = builder.fsub(args[1], _repeated(builder, args[2]))
        flags = ["contract"]
        return builder.fadd(args[0], builder.fmul(gap, gap, flags=flags), flags=flags)

    return _LANES(total, lanes, types.float32), emit


def _not_over(typing: Any, lanes: Any, limit: Any) -> Any:
    """One bit per lane, set where the lane is at most `limit`, or either is NaN."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        passed = builder.fcmp_unordered("<=", args[0], _repeated(builder, args[1]))
        return builder.zext(builder.bitcast(passed, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(lanes, types.float32), emit


zeros, load, store, add, add_squared_gap, not_over = map(
    intrinsic, (_zeros, _load, _store, _add, _add_squared_gap, _not_over)
)
