"""Named arrays that a kernel takes as one pointer.

Numba types and unpacks each array of a named tuple at every call, which costs several times as
much as learning a sample, and then hands all their parts to each helper, which is slow to compile.
A `Native` writes down once where its arrays are: for each, the address and then the shape.
"""

# mypy: disable-error-code="untyped-decorator"

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, Generic, Self, TypeVar, dataclass_transform

import msgspec
import numba
from llvmlite import ir
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from shoal_algorithms.compiling import kernel

_WORD = ir.IntType(64)


@dataclass_transform(frozen_default=True, eq_default=False)
class Native(msgspec.Struct, frozen=True, eq=False, dict=True):
    """Subclass it as one would `NamedTuple`. A kernel reads its fields, and returns none of them.

    Each field is a C-ordered array, with the same dtype and number of axes in every instance.
    """

    @cached_property
    def _numba_type_(self) -> "_NativeType":
        if (kind := type(self)) not in _TYPES:
            fields = zip(self.__struct_fields__, map(numba.typeof, self), strict=True)
            _TYPES[kind] = _NativeType(kind.__name__, dict(fields))
        return _TYPES[kind]

    @cached_property
    def address(self) -> int:
        """Valid for as long as this object lives. A copy or a replacement gets its own."""
        words = array("q", bytes(8 * self._numba_type_.words))
        blank = _Blank(words.buffer_info()[0], self._numba_type_)
        _describer(type(self))(blank, msgspec.structs.astuple(self))
        # If two threads get here at once, the second must not free the words of the first.
        return int(vars(self).setdefault("_words", words).buffer_info()[0])

    @classmethod
    def _make(cls, arrays: Iterable[NDArray[Any]]) -> Self:
        return cls(*arrays)

    def _replace(self, **arrays: NDArray[Any]) -> Self:
        return msgspec.structs.replace(self, **arrays)

    def _asdict(self) -> dict[str, NDArray[Any]]:
        return msgspec.structs.asdict(self)

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return iter(msgspec.structs.astuple(self))


Item = TypeVar("Item", bound=Native)


class Many(Generic[Item]):
    """One or more natives of one class, which a kernel can index, though not count."""

    __slots__ = "_addresses", "_items", "_numba_type_", "address"

    def __init__(self, items: Sequence[Item]) -> None:
        self._items, self._numba_type_ = list(items), items[0]._numba_type_.many
        self._addresses = array("q", [item.address for item in items])
        self.address = self._addresses.buffer_info()[0]

    def __getitem__(self, place: int) -> Item:
        return self._items[place]

    def __setitem__(self, place: int, item: Item) -> None:
        self._items[place], self._addresses[place] = item, item.address


# What Numba needs to know of them


class _NativeType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        super().__init__(name)
        self.fields = fields
        *starts, self.words = accumulate((1 + each.ndim for each in fields.values()), initial=0)
        self.starts = dict(zip(fields, starts, strict=True))

    @property
    def key(self) -> Any:
        return self.name, *self.fields.items()

    @property
    def many(self) -> Any:
        if self._code not in _MANY_TYPES:
            _MANY_TYPES[self._code] = _ManyType(self)
        return _MANY_TYPES[self._code]


class _ManyType(types.CPointer):  # type: ignore[misc]
    pass


class _Blank(msgspec.Struct):
    """The memory of a native that is yet to be described."""

    address: int
    _numba_type_: _NativeType


_TYPES: dict[type, _NativeType] = {}
_MANY_TYPES: dict[int, _ManyType] = {}

register_model(_NativeType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _WORD.as_pointer())
)
register_model(_ManyType)(models.PointerModel)


@unbox(_NativeType)
@unbox(_ManyType)
def _unbox(kind: Any, value: Any, c: Any) -> Any:
    address = c.pyapi.object_getattr_string(value, "address")
    with c.builder.if_then(c.builder.icmp_unsigned("==", address, address.type(None))):
        c.builder.ret(c.pyapi.get_null_object())  # with the exception that `address` raised
    pointer = c.builder.bitcast(c.pyapi.long_as_voidptr(address), c.context.get_value_type(kind))
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _NativeType

    def generic_resolve(self, kind: _NativeType, name: str) -> Any:
        return kind.fields.get(name)


@lower_getattr_generic(_NativeType)
def _read_field(context: Any, builder: Any, kind: _NativeType, words: Any, name: str) -> Any:
    field, parts = kind.fields[name], []
    for place in range(kind.starts[name], kind.starts[name] + 1 + field.ndim):
        parts.append(builder.load(builder.gep(words, [_WORD(place)])))
        # No store can change it, so loops need not load it again and may be vectorised.
        parts[-1].set_metadata("invariant.load", builder.module.add_metadata([]))
    data, *shape = parts
    itemsize = _WORD(context.get_abi_sizeof(context.get_data_type(field.dtype)))
    strides = list(accumulate(shape[:0:-1], builder.mul, initial=itemsize))[::-1]
    result = context.make_array(field)(context, builder)
    data = builder.inttoptr(data, result.data.type)
    populate_array(result, data, shape, strides, itemsize, meminfo=None)
    return result._getvalue()


@intrinsic
def _write_fields(_: Any, kind: _NativeType, given: Any) -> Any:
    if list(given) != list(kind.fields.values()) or any(each.layout != "C" for each in given):
        raise TypeError(f"the arrays of a {kind} must be C-ordered, and {kind.fields}")

    def lower(context: Any, builder: Any, _: Any, values: Any) -> None:
        for place, (field, start) in enumerate(zip(given, kind.starts.values(), strict=True)):
            each = context.make_array(field)(
                context, builder, builder.extract_value(values[1], place)
            )
            shape = [builder.extract_value(each.shape, axis) for axis in range(field.ndim)]
            for at, word in enumerate([builder.ptrtoint(each.data, _WORD), *shape], start):
                builder.store(word, builder.gep(values[0], [_WORD(at)]))

    return types.void(kind, given), lower


@cache
def _describer(kind: type) -> Callable[..., None]:
    """A kernel for each class, and so a file in the cache for each.

    Two processes that cache different versions of one kernel at once can mix them up for good.
    """

    def describe(blank: _Blank, arrays: tuple[Any, ...]) -> None:
        _write_fields(blank, arrays)

    describe.__qualname__ = f"describe.{kind.__module__}.{kind.__name__}"
    return kernel(describe)


# Calling a kernel by its address, so that the caller is compiled once for any number of them


def address_of(kernel: Any, signature: Any) -> int:
    """Of its machine code for this Numba signature, which is compiled if need be."""
    kernel.compile(signature)
    compiled = kernel.overloads[signature.args]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def call_at(_: Any, address: Any, *arguments: Any) -> Any:
    """Call the kernel at `address`, which returns an integer and takes only C-ordered arrays.

    Nothing else about the arguments is checked. A `Native` may be given by its address.
    """
    if any(isinstance(each, types.Array) and each.layout != "C" for each in arguments):
        raise TypeError(f"the arrays among {arguments} must be C-ordered")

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
