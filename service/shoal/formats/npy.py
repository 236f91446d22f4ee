"""NumPy's .npy: a 2-D array of numbers, or a record array whose fields have names."""

import io
import math
import warnings
from functools import lru_cache
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from shoal.block import Block
from shoal.errors import Invalid, Malformed
from shoal.formats.blocks import check_shape, checked_block
from shoal.formats.options import ReadOptions
from shoal.formats.records import block_from_columns

_MAX_HEADER_BYTES = 2**17
_REMEDY = "Send what numpy.save writes for a 2-D array of numbers."


def read_npy(body: bytes, options: ReadOptions) -> Block:
    return block_from_array(array_in(body), options)


def block_from_array(array: NDArray[Any], options: ReadOptions) -> Block:
    if array.dtype.names and array.ndim == 1:
        return _from_named_fields(array, array.dtype.names, options)
    if array.ndim != 2:
        raise Invalid(
            f"The array has shape {array.shape}, not (samples, features).",
            "Use reshape(1, -1) for one sample, or reshape(-1, 1) for one feature.",
        )
    if array.dtype.kind not in "fiub":
        raise Invalid(f"The array holds {array.dtype.name}, not real numbers.", _REMEDY)
    check_shape(*array.shape)
    with np.errstate(all="ignore"):  # what overflows becomes infinite, and is refused by row
        return checked_block(np.array(array, np.float64, order="C"), options)


def _from_named_fields(array: NDArray[Any], fields: tuple[str, ...], options: ReadOptions) -> Block:
    check_shape(len(array), len(fields))
    for name in fields:
        if array.dtype[name].shape and name not in options.ignore:
            raise Invalid("The field holds arrays.", "Give each reading a field.", field=name[:200])
    return block_from_columns({name: array[name] for name in fields}, len(array), options)


def array_in(body: bytes) -> NDArray[Any]:
    """A view of the body. numpy.load would allocate whatever shape the header claims."""
    length_end = 10 if body[6:7] == b"\x01" else 12
    start = length_end + int.from_bytes(body[8:length_end], "little")
    try:
        if not body.startswith(npy_format.MAGIC_PREFIX) or start > _MAX_HEADER_BYTES:
            raise ValueError("it does not start as one")
        shape, fortran_order, dtype = _header(body[:start])
        if dtype.hasobject:
            raise ValueError("it holds pickled objects")
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize != len(body) - start:
            raise ValueError("its length does not fit its shape")
        return np.ndarray(shape, dtype, body, start, order="F" if fortran_order else "C")
    except (ValueError, TypeError, SyntaxError, TokenError, RecursionError, MemoryError) as error:
        raise Malformed(f"The body is not a .npy file: {str(error)[:100]}.", _REMEDY) from None


@lru_cache(maxsize=64)  # a sender repeats its header, and parsing it costs more than the data
def _header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    file = io.BytesIO(header)
    major, _ = npy_format.read_magic(file)
    if major == 3:  # version 2 with UTF-8 names, for which NumPy has no public reader
        text = header[12:].decode().encode("ascii", "backslashreplace")
        file = io.BytesIO(len(text).to_bytes(4, "little") + text)
    read = npy_format.read_array_header_1_0 if major == 1 else npy_format.read_array_header_2_0
    with warnings.catch_warnings(action="ignore"):
        return read(file, max_header_size=_MAX_HEADER_BYTES)
