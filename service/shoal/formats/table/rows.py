"""Cutting a table's text into cells, and passing over the rows that are no samples."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress, repeat

import numpy as np
from numpy.typing import NDArray

from shoal.block import Block
from shoal.errors import Invalid, Malformed, ShoalError, TooLarge
from shoal.formats.blocks import check_shape, on_line
from shoal.formats.bodies import SEND_LESS, check_lines
from shoal.formats.options import ReadOptions
from shoal.formats.table.columns import READING, TEXT, Columns
from shoal.formats.table.layout import HEAD_LINES, Layout, Row, find_layout, rows_in
from shoal.formats.table.numbers import is_number
from shoal.limits import MAX_LINE_LENGTH, MAX_VALUES

_END = "\0end"  # a last line, which an open quote would swallow
_SUMMARY = re.compile(
    r"(?:grand )?(?:(totals?|sum|summe)|average|avg|mean|min(?:imum)?|max(?:imum)?|count|std):?",
    re.IGNORECASE,
)
_NOTE = re.compile(r"`{3}|\x1a|[^\W\d]{2}|^[-=*_]{3,}$")
_HABIT = 3  # rows that end early: fewer are cut off, and more are how the logger writes gaps


class Unfinished(Exception):
    """The piece can be read only together with the next one."""


class TableReader:
    """Reads one table, whole or in pieces of whole lines. A piece may be read again."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._table: tuple[Layout, Columns] | None = None
        self._short_rows_are_usual = False

    def read(
        self, text: str, start: int = 0, last: bool = True, live: bool = False
    ) -> Block | None:
        """The samples in a piece that comes after `start` lines, if it has any."""
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        check_lines(text.count("\n"))
        lines = text.removesuffix("\n").split("\n")
        if max(map(len, lines)) > MAX_LINE_LENGTH:
            raise TooLarge(f"A line is over {MAX_LINE_LENGTH:,} characters.", "Send fewer columns.")
        try:
            if self._table is None:
                self._table = self._find_table(lines, start, last)
            skip = max(0, self._table[0].first_line - start)
            return self._read(*self._table, lines[skip:], start + skip, last, live)
        except csv.Error as error:
            raise Malformed(
                f"The table cannot be read: {error}.", "Look for an open quote."
            ) from None

    def _find_table(self, lines: list[str], start: int, last: bool) -> tuple[Layout, Columns]:
        layout = find_layout(lines[:HEAD_LINES])
        if layout is None:
            if not last and len(lines) < HEAD_LINES:
                raise Unfinished
            raise Invalid("There is no row with a number.", "Send a header, then rows of readings.")
        columns = Columns(layout.names, layout.header is not None, self._options)
        return layout._replace(first_line=start + layout.first_line), columns

    def _read(
        self, layout: Layout, columns: Columns, lines: list[str], start: int, last: bool, live: bool
    ) -> Block | None:
        skipped: Counter[str] = Counter()
        cells, numbers, lengths = _cells(layout, lines, start, last, skipped)
        if others := _other_rows(layout, cells):
            skipped.update(filter(None, others.values()))
            kept = [row not in others for row in range(len(numbers))]
            cells = [list(compress(column, kept)) for column in cells]
            numbers = list(compress(numbers, kept))
        if not numbers:
            return None
        check_shape(len(numbers), len(cells))
        try:
            block = columns.block(cells, live)
        except ShoalError as error:
            raise (error if error.row is None else on_line(error, numbers[error.row])) from None
        self._check_short_rows(columns, numbers, lengths)
        if (events := _event_rows(columns, cells, block)).any():
            skipped["event without readings"] += int(events.sum())
            block = block.rows(np.flatnonzero(~events))
        block.skipped = dict(skipped)
        return block if len(block.values) else None

    def _check_short_rows(
        self, columns: Columns, numbers: Sequence[int], lengths: dict[int, int]
    ) -> None:
        if not lengths or self._short_rows_are_usual:
            return
        needed = max(at for at, name in enumerate(columns.names) if columns.roles[name] == READING)
        short = [row for row, line in enumerate(numbers) if lengths.get(line, needed + 1) <= needed]
        self._short_rows_are_usual = len(short) >= _HABIT
        if short and not self._short_rows_are_usual:
            line = numbers[short[0]]
            raise on_line(_ragged(lengths[line], len(columns.names), short[0]), line)


def _cells(
    layout: Layout, lines: list[str], start: int, last: bool, skipped: Counter[str]
) -> tuple[list[Sequence[str]], Sequence[int], dict[int, int]]:
    """The cells by column, each row's line, and the length of each line that ends early."""
    separator, width = layout.separator, len(layout.names)
    text = separator.join(lines)
    counts = list(map(str.count, lines, repeat(separator)))
    if max(sum(counts), len(lines) * width) > 2 * MAX_VALUES:
        raise TooLarge(f"There are more than {MAX_VALUES:,} readings.", SEND_LESS)
    if separator != " " and '"' not in text and set(counts) == {width - 1}:
        flat = text.split(separator)  # what the csv module gives, in a third of its time
        return [flat[at::width] for at in range(width)], range(start, start + len(lines)), {}

    *found, (end_line, end) = rows_in([*lines, _END], separator)
    if end != [_END]:
        if not last:
            raise Unfinished
        raise on_line(Malformed("A quote is never closed.", "Close it."), start + end_line)
    rows: list[Row] = []
    numbers, lengths = [], {}
    for line, row in found:
        if len(row) != width:
            if not "".join(row).strip():
                continue
            if _is_note(row, separator):
                skipped["note"] += 1
                continue
            if "".join(row[width:]).strip():
                raise on_line(_ragged(len(row), width, len(rows)), start + line)
            lengths[start + line] = len(row)
            row = (row + [""] * width)[:width]
        rows.append(row)
        numbers.append(start + line)
    return list(zip(*rows, strict=True)) or [()] * width, numbers, lengths


def _is_note(row: Row, separator: str) -> bool:
    first = row[0].strip()
    alone = len(row) == 1 or separator == " "
    return first.startswith("#") or (
        alone and not first[:1].isdigit() and bool(_NOTE.search(first))
    )


def _ragged(length: int, width: int, row: int) -> Invalid:
    return Invalid(
        f"This row has {length} cells, and the table has {width} columns.",
        "Give every row a cell for each column, and quote any cell that holds the separator.",
        row=row,
    )


def _other_rows(layout: Layout, cells: list[Sequence[str]]) -> dict[int, str]:
    """Rows that are blank, a comment, the header once more, or a summary at the end."""
    others = {}
    header = layout.header or [_END]
    for row, first in enumerate(map(str.strip, cells[0])):
        if not first or first == header[0] or first[0] == "#":
            whole = [column[row].strip() for column in cells]
            if not any(whole):
                others[row] = ""
            elif whole[: len(header)] == header and not all(map(is_number, filter(None, whole))):
                others[row] = "repeated header"
            elif first.startswith(("# ", "##")):
                others[row] = "note"
    for row in (row for row in range(len(cells[0]) - 1, 0, -1) if row not in others):
        column = next(column for column in cells if column[row].strip())
        word, above = column[row].strip(), column[0].strip()
        among_values = above[:1].isdigit() or is_number(above)
        if summary := _SUMMARY.fullmatch(word):
            if not (among_values or (summary[1] and column.count(column[row]) == 1)):
                break
        elif not (among_values and _is_footer(word, [column[row] for column in cells])):
            break
        others[row] = "summary" if summary else "note"
    return others


def _is_footer(word: str, row: Row) -> bool:
    alone = len(row) > 2 and sum(bool(cell.strip()) for cell in row) == 1
    return word.startswith("```") or (alone and " " in word and not word[0].isdigit())


def _event_rows(columns: Columns, cells: list[Sequence[str]], block: Block) -> NDArray[np.bool_]:
    """Rows with no reading, and a word in a column that the samples leave empty."""
    events = np.zeros(len(block.values), np.bool_)
    for name, column in zip(columns.names, cells, strict=True):
        if columns.roles[name] == TEXT and not all(map(str.strip, column)):
            events |= np.array([bool(cell.strip()) for cell in column])
    return events & np.isnan(block.values).all(axis=1) if events.any() else events
