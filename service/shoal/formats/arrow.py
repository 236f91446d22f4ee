"""Long columns of text, cut and read all at once by Arrow. Import it late, as it is large.

What reads text gives None unless every cell is plainly written.
"""

import re
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from shoal_algorithms.arrays import Floats

pa.enable_signal_handlers(False)  # or each call would start a thread, and take over SIGTERM

_TO_FLOATS = pc.CastOptions(pa.float64())
_SHORT = 200


def columns_in(text: bytes, separator: str, rows: int, width: int) -> list[Any] | None:
    """Of CSV in which each line is one row with a cell for each column."""
    mark = separator.encode()
    edges = mark + b" ", b" " + mark, b" \n", b"\n "
    padded = b" " in text and (text.strip(b" ") != text or any(edge in text for edge in edges))
    if padded and b' "' in text:  # Arrow takes a quote only at the very start of a cell
        return None
    reading, converting = _as_text_columns(width)
    parsing = pa.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
    try:
        parsed = pa.csv.read_csv(pa.BufferReader(text + b"\n\n"), reading, parsing, converting)
    except pa.ArrowInvalid:
        return None
    if len(parsed) != rows + 1:  # with the empty line, which an open quote would swallow
        return None
    columns = [column.chunk(0)[:-1] for column in parsed.columns]
    if padded:
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
        columns = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
    return columns


@lru_cache(maxsize=64)
def _as_text_columns(width: int) -> tuple[Any, Any]:
    """Arrow's options for one block of cells that it leaves as text."""
    names = list(map(str, range(width)))
    kinds = dict.fromkeys(names, pa.string())
    return (
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**30),
        pa.csv.ConvertOptions(column_types=kinds, null_values=[""], strings_can_be_null=True),
    )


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


def seconds_in(cells: Any, is_local: bool) -> Floats | None:
    """Of ISO 8601, in UTC where it states no zone."""
    micros = _cast(cells, pc.CastOptions(pa.timestamp("us", None if is_local else "UTC")), "i8")
    return None if micros is None else micros / 1e6


def taken(cells: Any, rows: NDArray[np.intp]) -> Any:
    """With a gap for -1. `pa.array` would import pandas."""
    filled = pa.py_buffer(np.packbits(rows >= 0, bitorder="little"))
    places = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return cells.take(pa.Array.from_buffers(pa.int64(), len(rows), [filled, places]))


def is_filled(array: Any) -> NDArray[np.bool_]:
    """For an array that has gaps."""
    bits = np.unpackbits(np.frombuffer(array.buffers()[0], np.uint8), bitorder="little")
    return bits[array.offset :][: len(array)].view(np.bool_)


def _cast(cells: Any, options: Any, dtype: str) -> Floats | None:
    try:
        array = pc.call_function("cast", [cells], options)
    except ValueError:
        return None
    data = array.buffers()[1]  # `to_numpy` would import pandas
    values = np.frombuffer(data, dtype, len(array), 8 * array.offset).astype(np.float64, copy=False)
    return np.where(is_filled(array), values, np.nan) if array.null_count else values
