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

from shoal.errors import Invalid, Malformed
from shoal.formats.bodies import as_text
from shoal.formats.readers.records import positions, table_from_columns
from shoal.formats.size import check_shape
from shoal.formats.table import EXACT_BELOW, Cells, Table
from shoal_algorithms.arrays import Floats

_MAX_HEADER_BYTES = 2**17
_REMEDY = "Send what numpy.save writes for a 2-D array of numbers."


def read_npy(body: bytes) -> Table:
    return table_from_array(array_in(body))


def table_from_array(array: NDArray[Any]) -> Table:
    if array.dtype.names and array.ndim == 1:
        check_shape(len(array), sum(math.prod(array.dtype[n].shape) for n in array.dtype.names))
        return table_from_columns({n: cells_of(array[n]) for n in array.dtype.names}, len(array))
    if array.ndim != 2:
        raise Invalid(
            f"The array has shape {array.shape}, not (samples, features).",
            "Use reshape(1, -1) for one sample, or reshape(-1, 1) for one feature.",
        )
    if array.dtype.kind not in "fiub":
        raise Invalid(f"The array holds {array.dtype.name}, not real numbers.", _REMEDY)
    check_shape(*array.shape)
    names = positions(array.shape[1])
    return Table(names, names, _as_floats(array), named=False)


@np.errstate(all="ignore")  # what overflows becomes infinite, and is refused by row
def _as_floats(array: NDArray[Any]) -> Floats:
    return np.array(array, np.float64, order="C")


def cells_of(array: NDArray[Any]) -> Cells:
    """Numbers and times stay an array, unless floats would lose digits. All else is text."""
    if array.ndim > 1:
        return dict(enumerate(map(cells_of, array.reshape(len(array), -1).T)))
    kind = array.dtype.kind
    if kind in "iu" and len(array) and max(int(array.max()), -int(array.min())) >= EXACT_BELOW:
        return array.tolist()
    if kind in "fiubM":
        return array
    if kind != "U":
        return [f"({array.dtype.name})"] * len(array)
    as_text(array.astype(array.dtype.newbyteorder("<")).tobytes(), "utf-32-le")  # NumPy checks none
    return array.tolist()


def array_in(body: bytes) -> NDArray[Any]:
    """A view of the body. numpy.load would allocate whatever shape the header claims."""
    length_end = 10 if body[6:7] == b"\x01" else 12
    start = length_end + int.from_bytes(body[8:length_end], "little")
    try:
        if not body.startswith(npy_format.MAGIC_PREFIX) or start > _MAX_HEADER_BYTES:
            raise ValueError("it does not start as one")
        shape, fortran_order, dtype = _header(body[:start])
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
        shape, fortran_order, dtype = read(file, max_header_size=_MAX_HEADER_BYTES)
    "".join(dtype.names or ()).encode()  # refuses half a surrogate pair
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")
    return shape, fortran_order, dtype
