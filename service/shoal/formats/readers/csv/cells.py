"""A table's rows, cut into columns of text: by Arrow, or by the csv module if short or uneven."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from shoal.errors import Invalid, Malformed, ShoalError
from shoal.formats.size import check_lines, check_shape
from shoal.formats.table import Table, on_line

pa.enable_signal_handlers(False)  # or each call would start a thread, and take over SIGTERM

_SHORT = 4000  # bytes, which the csv module has read before Arrow's thread has started
_HABIT = 3  # rows that end early: fewer are cut off, and more are how the logger writes gaps


@dataclass
class Layout:
    separator: str
    names: list[str]
    named: bool
    needed: int
    """The cells up to the last value. A row that lacks only those after it lacks no reading."""
    short_rows: int = 0


def read_cells(layout: Layout, text: bytes, start: int) -> Table:
    """From rows and empty lines, which come after `start` lines."""
    rows = text.lstrip(b"\n")
    start += len(text) - len(rows)
    rows = rows.rstrip(b"\n")
    if layout.separator == " ":
        rows = re.sub(rb"(?m)^ +| +$|(?<= ) +", b"", rows.replace(b"\t", b" "))
    columns = _even_columns(layout, rows) if len(rows) > _SHORT else None
    lines: Sequence[int]
    if columns:
        lines = range(start, start + len(columns[0]))
    else:
        columns, lines = _uneven_columns(layout, rows, start)
    cells = dict(zip(layout.names, columns, strict=True))
    table = Table(tuple(cells), (), np.empty((len(lines), 0)), cells, layout.named, typed=False)
    table.lines, table.is_log = lines, True
    if all(column.null_count for column in columns):
        filled = reduce(pc.or_, (column.is_valid() for column in columns))
        table = table.take(np.array(pc.indices_nonzero(filled).to_pylist(), np.intp))
    check_shape(max(len(table), 1), len(cells))
    return table


def _even_columns(layout: Layout, text: bytes) -> list[Any] | None:
    """None unless each line is one row with a cell for each column."""
    separator, codes = layout.separator.encode(), np.frombuffer(text, np.uint8)
    count, cuts = (int(np.count_nonzero(codes == ord(mark))) for mark in (b"\n", separator))
    check_lines(count, max(count * len(layout.names), cuts))
    edges = separator + b" ", b" " + separator, b" \n", b"\n "
    padded = b" " in text and (text.strip(b" ") != text or any(edge in text for edge in edges))
    if padded and b' "' in text:  # Arrow takes a quote only at the very start of a cell
        return None
    reading, converting = _as_text_columns(len(layout.names))
    parsing = pa.csv.ParseOptions(delimiter=layout.separator, ignore_empty_lines=False)
    try:
        parsed = pa.csv.read_csv(pa.BufferReader(text + b"\n\n"), reading, parsing, converting)
    except pa.ArrowInvalid:
        return None
    if len(parsed) != count + 2:  # with the empty line, which an open quote would swallow
        return None
    columns = [column.chunk(0)[:-1] for column in parsed.columns]
    if padded:
        columns = [pc.utf8_trim_whitespace(column) for column in columns]
        columns = [pc.if_else(pc.equal(column, ""), None, column) for column in columns]
    return columns


def _uneven_columns(layout: Layout, text: bytes, start: int) -> tuple[list[Any], list[int]]:
    """The cells by column, and each row's line. A row may end early or in spare separators."""
    source = io.StringIO(f"{text.decode()}\n\n")
    reader = csv.reader(source, delimiter=layout.separator, skipinitialspace=True)
    rows, lines, width = [], [start], len(layout.names)
    try:
        for row in reader:
            rows.append(row)
            lines.append(start + reader.line_num)
    except csv.Error:  # a cell of endless length
        rows.append(["open"])
    if rows.pop():
        raise on_line(Malformed("A quote is never closed.", "Close it."), lines[len(rows)])
    short = [at for at, row in enumerate(rows) if 0 < len(row) < layout.needed]
    long = [at for at, row in enumerate(rows) if "".join(row[width:]).strip()]
    layout.short_rows = max(layout.short_rows, len(short))
    if faulty := long or (short if layout.short_rows < _HABIT else []):
        raise _ragged(len(rows[faulty[0]]), width, faulty[0], lines[faulty[0]])
    check_lines(len(rows), len(rows) * width)
    columns = zip(*((row + [""] * width)[:width] for row in rows), strict=True)
    cells = pa.array([cell.strip() or None for column in columns for cell in column], pa.string())
    return [cells.slice(at * len(rows), len(rows)) for at in range(width)], lines[: len(rows)]


@lru_cache(maxsize=64)
def _as_text_columns(width: int) -> tuple[Any, Any]:
    """Arrow's options for one block of cells that it leaves as text."""
    names = list(map(str, range(width)))
    kinds = dict.fromkeys(names, pa.string())
    return (
        pa.csv.ReadOptions(column_names=names, use_threads=False, block_size=2**30),
        pa.csv.ConvertOptions(column_types=kinds, null_values=[""], strings_can_be_null=True),
    )


def _ragged(cells: int, width: int, row: int, line: int) -> ShoalError:
    detail = f"This row has {cells} cells, and the table has {width} columns."
    remedy = "Give every row a cell for each column, and quote any cell that holds the separator."
    return on_line(Invalid(detail, remedy, row=row), line)
