"""JSON that is only rows of numbers, straight into an array.

Most of the time that orjson takes for such a batch goes into a Python object for each number.
simdjson makes none, but has no wheel for Python 3.14, where the batch is read like any other.
"""

import re
import sys
from functools import cache
from typing import Any

import numpy as np

from shoal.formats.readers.records import positions
from shoal.formats.size import check_shape
from shoal.formats.table import Table

_START = re.compile(rb'\s*(\{\s*"samples"\s*:\s*)?\[\s*\[\s*-?\d')
# Bytes. A parser reserves some 14 times its text and holds that while other threads run, which
# for the longest bodies would leave them none.
_LONGEST = 2**21


@cache
def _parser() -> Any:
    """Kept, as fresh memory takes as long as parsing. In use, it raises RuntimeError for others."""
    import simdjson

    return simdjson.Parser()


def read_matrix(body: bytes) -> Table | None:
    """None for any other JSON, valid or not, for a very long one, and for rows with a null."""
    if sys.version_info >= (3, 14) or len(body) > _LONGEST:
        return None
    if not (start := _START.match(body)) or b"n" in body:
        return None
    try:
        document = _parser().parse(body)
        rows = document["samples"] if start[1] else document
        (width,) = set(map(len, rows))
        numbers = np.frombuffer(rows.as_buffer(of_type="d"))
    except (ValueError, TypeError, RuntimeError, MemoryError):
        return None
    lists = np.count_nonzero(np.frombuffer(body, np.uint8) == ord("["))
    if lists != len(rows) + 1 or (start[1] and len(document) > 1):  # more than the rows
        return None
    check_shape(len(rows), width)
    return Table(positions(width), positions(width), numbers.reshape(-1, width), named=False)
