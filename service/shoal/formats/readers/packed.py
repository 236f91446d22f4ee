"""A table as it is, in MessagePack: how `shoal push` and the Python client send one."""

import msgspec
import numpy as np

from shoal.block import FileMark
from shoal.errors import Malformed
from shoal.formats.readers.records import positions
from shoal.formats.schema.times import TimeReader
from shoal.formats.size import check_shape
from shoal.formats.table import Cells, Table, listed

MEDIA_TYPE = "application/vnd.shoal.table"

_DETAILS = ("named", "typed", "starts", "units", "series", "mark", "is_log", "starts_file")
_SECONDS = ("times", "offsets")
_COLUMN = msgspec.msgpack.Decoder(list[str | int | float | bool | None])


class _Head(msgspec.Struct):
    rows: int
    names: tuple[str, ...]
    numbers: memoryview
    cells: dict[str, msgspec.Raw]
    """Decoded only once the shape has proved to be within the limits."""
    moments: dict[str, memoryview]
    times: memoryview | None
    named: bool
    typed: bool
    starts: dict[str, int] | None
    units: dict[str, tuple[str, str]] | None
    series: tuple[str, ...]
    mark: FileMark | None
    is_log: bool = False
    starts_file: bool = False
    offsets: memoryview | None = None


def pack(table: Table) -> bytes:
    encode = msgspec.msgpack.encode
    arrays = {n: c for n, c in table.cells.items() if isinstance(c, np.ndarray)}
    moments = {name: cells.astype("M8[us]").view("i8").data for name, cells in arrays.items()}
    cells = {n: msgspec.Raw(encode(listed(c))) for n, c in table.cells.items() if n not in moments}
    numbers = np.ascontiguousarray(table.numbers).ravel().data
    details = {name: getattr(table, name) for name in _DETAILS}
    for name in _SECONDS:
        seconds = getattr(table, name)
        details[name] = None if seconds is None else np.ascontiguousarray(seconds).data
    return encode(_Head(len(table), table.names, numbers, cells, moments, **details))


def read_packed(body: bytes) -> Table:
    try:
        head = msgspec.msgpack.decode(body, type=_Head)
        check_shape(rows := max(head.rows, 0), len(names := head.names))
        cells: dict[str, Cells] = {name: _COLUMN.decode(raw) for name, raw in head.cells.items()}
        cells |= {name: np.frombuffer(raw, "M8[us]") for name, raw in head.moments.items()}
        numeric = tuple(name for name in names if name not in cells)
        numbers = np.frombuffer(head.numbers).reshape(rows, len(numeric)).copy()
        given = ((name, getattr(head, name)) for name in _SECONDS)
        seconds = {name: np.frombuffer(raw).reshape(rows) for name, raw in given if raw is not None}
        if len(numeric) + len(cells) != len(set(names)) or {*map(len, cells.values())} - {rows}:
            raise ValueError("its columns do not fit its names and rows")
        if not head.named and names != positions(len(names)):
            raise ValueError("columns without names go by number")
        if head.units and head.units.keys() != set(names):
            raise ValueError("its units do not fit its names")
    except (ValueError, RecursionError) as error:
        raise Malformed(f"This is not a packed table: {error}.", "Use Shoal's client.") from None
    details = {name: getattr(head, name) for name in _DETAILS}
    details |= {name: TimeReader("time").read(each) for name, each in seconds.items()}
    return Table(names, numeric, numbers, cells, **details)
