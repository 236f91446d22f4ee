"""Arrow's reading of a column of text, all at once. None unless every cell is plainly written."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shoal_algorithms.arrays import Floats

_TO_FLOATS = pc.CastOptions(pa.float64())
_SHORT = 200


def floats_in(columns: list[Any], decimal_comma: bool, gaps: frozenset[str]) -> list[Floats | None]:
    """Short columns are read as one, since each call of Arrow costs as much as 200 cells."""
    if len(columns) > 1 and len(columns[0]) < _SHORT:
        (joined,) = floats_in([pa.concat_arrays(columns)], decimal_comma, gaps)
        if joined is not None:
            return list(joined.reshape(len(columns), -1))
    return [_floats(cells, decimal_comma, gaps) for cells in columns]


def _floats(cells: Any, decimal_comma: bool, gaps: frozenset[str]) -> Floats | None:
    # A cast that fails is slow, so a first cell that cannot be read spares it.
    if len(cells) and re.search(":" if decimal_comma else "[,:]", cells[0].as_py() or ""):
        return None
    if decimal_comma:
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")
    if (values := _cast(cells, _TO_FLOATS, "f8")) is None:
        is_gap = pc.is_in(pc.ascii_lower(cells), pa.array(gaps))
        values = _cast(pc.if_else(is_gap, None, cells), _TO_FLOATS, "f8")
    return values


def seconds_in(cells: Any, is_local: bool) -> Floats:
    """Of ISO 8601, in UTC where it states no zone."""
    micros = _cast(cells, pc.CastOptions(pa.timestamp("us", None if is_local else "UTC")), "i8")
    if micros is None:
        raise ValueError("not all are written so")
    return micros / 1e6


def _cast(cells: Any, options: Any, dtype: str) -> Floats | None:
    try:
        array = pc.call_function("cast", [cells], options)
    except ValueError:
        return None
    valid, data = array.buffers()  # `to_numpy` would import pandas
    values = np.frombuffer(data, dtype, len(array), 8 * array.offset).astype(np.float64, copy=False)
    if not array.null_count:
        return values
    filled = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
    return np.where(filled[array.offset :][: len(array)], values, np.nan)
