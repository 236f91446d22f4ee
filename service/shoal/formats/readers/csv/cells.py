"""A table's rows, cut into columns of text: by Arrow, or by the csv module if short or uneven."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shoal.errors import Invalid, Malformed, ShoalError
from shoal.formats.size import check_lines, check_shape
from shoal.formats.table import Cells, Table, on_line, take

_SHORT = 4000  # bytes, which the csv module has read before Arrow's thread has started
_HABIT = 3  # rows that end early: fewer are cut off, and more are how the logger writes gaps

_Columns = tuple[list[Cells], Sequence[int]]
"""The cells by column, and each row's line. Blank rows are left out."""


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
    even = _even_columns(layout, rows, start) if len(rows) > _SHORT else None
    columns, lines = even or _uneven_columns(layout, rows, start)
    check_shape(max(len(lines), 1), len(columns))
    cells = dict(zip(layout.names, columns, strict=True))
    table = Table(tuple(cells), (), np.empty((len(lines), 0)), cells, layout.named, typed=False)
    table.lines, table.is_log = lines, True
    return table


def _even_columns(layout: Layout, text: bytes, start: int) -> _Columns | None:
    from shoal.formats.arrow import columns_in, is_filled

    codes, width = np.frombuffer(text, np.uint8), len(layout.names)
    ends, cuts = (int(np.count_nonzero(codes == ord(mark))) for mark in ("\n", layout.separator))
    check_lines(ends, max(ends * width, cuts))
    if not (columns := columns_in(text, layout.separator, ends + 1, width)):
        return None
    if not all(column.null_count for column in columns):
        return columns, range(start, start + ends + 1)
    rows = np.flatnonzero(np.any(list(map(is_filled, columns)), axis=0))
    return [take(column, rows) for column in columns], (start + rows).tolist()


def _uneven_columns(layout: Layout, text: bytes, start: int) -> _Columns:
    """A row may end early or in spare separators."""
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
    filled = [at for at, row in enumerate(rows) if "".join(row).strip()]
    whole = ((rows[at] + [""] * width)[:width] for at in filled)
    columns = [[cell.strip() or None for cell in column] for column in zip(*whole, strict=True)]
    return columns or [[]] * width, [lines[at] for at in filled]


def _ragged(cells: int, width: int, row: int, line: int) -> ShoalError:
    detail = f"This row has {cells} cells, and the table has {width} columns."
    remedy = "Give every row a cell for each column, and quote any cell that holds the separator."
    return on_line(Invalid(detail, remedy, row=row), line)
