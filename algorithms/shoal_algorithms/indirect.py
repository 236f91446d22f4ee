"""Calling a kernel by its address, so that the caller is compiled once for any number of them."""

# mypy: disable-error-code="untyped-decorator"

from typing import Any

from numba import types
from numba.extending import intrinsic


def address_of(kernel: Any, signature: Any) -> int:
    """Of its machine code for this Numba signature, which is compiled if need be."""
    kernel.compile(signature)
    compiled = kernel.overloads[signature.args]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call_at(_: Any, address: Any, *arguments: Any) -> Any:
    """Call the kernel at `address`, which returns an integer. Nothing checks the arguments.

    A `Native` may be given by its address.
    """

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(types.int64, arguments)
        function = builder.inttoptr(values[0], kind.as_pointer())
        given = [builder.extract_value(values[1], place) for place in range(len(arguments))]
        status, result = convention.call_function(builder, function, types.int64, arguments, given)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(address, types.StarArgTuple(arguments)), lower
