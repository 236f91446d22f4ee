"""The tables in a text. A table is a run of like rows, and the longest is the one that is read."""

import csv
from collections import Counter
from itertools import takewhile

from shoal.errors import Invalid, Malformed, TooLarge
from shoal.formats.bodies import as_text
from shoal.formats.options import ReadOptions
from shoal.formats.readers.csv import header as headers
from shoal.formats.readers.csv.cells import Layout, read_cells
from shoal.formats.readers.csv.found import Found, title_in
from shoal.formats.readers.csv.rows import (
    GAP,
    NUMBER,
    STATE,
    WORD,
    Kinds,
    Row,
    agrees,
    find_separator,
    is_like,
    is_stray,
    kind_of,
)
from shoal.formats.readers.csv.scanning import end_of_plain_rows, end_of_row
from shoal.formats.table import Table
from shoal.limits import MAX_LINE_LENGTH

_RUN = 5  # like rows that make a table. Fewer do only where the text has no more.
_HEAD_LINES = 500  # a title, notes and the header come within these
_HEAD_BYTES = 2**16  # of a longer text, enough to choose among its first tables
_LISTED = 8


class Tables:
    """Reads one table, from a whole text or from its pieces in turn."""

    def __init__(self, options: ReadOptions) -> None:
        self._wanted = options.table
        self._gaps = frozenset(w.strip().lower() for w in options.missing if kind_of(w) != NUMBER)
        self._separator = ","
        self._found: list[Found] = []
        self._chosen: Found | None = None
        self.has_begun = False
        self._may_begin = True
        self._parts: list[tuple[Found | None, bytes]] = []
        self._open: list[Row] = []  # rows that have no place yet
        self._run: list[Row] = []
        self._longest: list[Row] = []
        self.skipped: Counter[str] = Counter()

    def read(self, text: bytes, start: int) -> Table:
        """Any whole rows of what `cut` gave, which come after `start` lines."""
        table = read_cells(self._chosen.layout, text, start) if self._chosen else Table.of({}, 0)
        table.skipped = dict(+self.skipped)
        return table

    def cut(self, text: bytes, start: int, last: bool, live: bool = False) -> tuple[bytes, bytes]:
        """The text with all but the table's rows left blank, and a rest that needs more to tell.

        Where the text is `live`, no row waits for the next.
        """
        starts = range(0, len(text) - MAX_LINE_LENGTH, MAX_LINE_LENGTH // 8)
        if any(text.find(b"\n", at, at + MAX_LINE_LENGTH + 1) < 0 for at in starts):
            raise TooLarge(f"A line is over {MAX_LINE_LENGTH:,} characters.", "Send fewer columns.")
        if not self.has_begun:
            if not (last or live or len(text) > _HEAD_BYTES or text.count(b"\n") > 2 * _HEAD_LINES):
                return b"", text
            self._found, self.skipped = [], Counter()
        self._parts, self._open, self._run, self._longest = [], [], [], []
        try:
            if not self.has_begun:
                self._separator = find_separator(_head(text))
            end = self._scan(text if text.endswith(b"\n") else text + b"\n", start, last)
        except csv.Error as error:
            detail = f"The table cannot be read: {error}."
            raise Malformed(detail, "Look for an open quote.") from None
        is_greeting = not self._found and len(self._open) == 1 and STATE in self._open[0].kinds
        if last or (live and not is_greeting):  # such as `online`
            self._settle(last)
        if not self._found and not last:
            return b"", text
        self._choose(last)
        self.has_begun, self._may_begin = True, not live
        for table, part in self._parts:
            if table and table is not self._chosen:
                why = f"another table, from line {table.first.line + 1}"
                why = why if table in self._found[:_LISTED] else "further tables"
                self.skipped[why] += part.count(b"\n")
        kept = (p if t is self._chosen else b"\n" * p.count(b"\n") for t, p in self._parts)
        return b"".join(kept), b"".join(row.raw for row in self._open) + text[end:]

    def _scan(self, text: bytes, line: int, last: bool) -> int:
        """Looks at each row that is not plainly one more of a table. Returns how far it came."""
        at = 0
        while at < len(text):
            if (end := end_of_row(text, at, self._separator)) is None:
                if not last and len(text) - at < MAX_LINE_LENGTH:
                    break
                end = text.index(b"\n", at) + 1
            self._see(row := Row(text[at:end], line, self._separator, self._gaps))
            at, line = end, line + row.raw.count(b"\n")
            if self._found and not self._open and at < len(text):
                table = self._found[-1]
                end = end_of_plain_rows(text, at, table)
                self._parts.append((table, text[at:end]))
                rows = text.count(b"\n", at, end)
                at, line, table.rows = end, line + rows, table.rows + rows
        return at

    def _see(self, row: Row) -> None:
        self._open.append(row)
        table, run = self._found[-1] if self._found else None, self._run
        if not row.has_values:
            self._run = [] if row.has_words else run
        elif table and table.goes_on_with(row):
            self._place([row])
        else:
            alike = run and len(row.cells) == len(run[-1].cells)
            alike = alike and is_like(row, run[-1].kinds) and is_like(run[-1], row.kinds)
            self._run = [*run, row] if alike else [row]
            rivals = (self._longest, self._run) if alike else (self._run, self._longest)
            self._longest = max(rivals, key=_values_in)  # of lone rows, the last is no title
            if len(self._run) == _RUN:
                self._place(self._run)
        if len(self._open) > _HEAD_LINES:
            self._settle(False)
            if not self._found:
                raise _no_table()

    def _settle(self, last: bool) -> None:
        """Places the open rows, with no more to go by."""
        if not self._found and (run := self._longest):
            end = self._open.index(run[-1]) + 1
            self._open, later = self._open[:end], self._open[end:]
            self._place(run)
            for row in later:
                self._see(row)
        if self._found:
            self._give(self._open, self._found[-1], at_edge=last)
            self._open, self._run = [], []

    def _place(self, run: list[Row]) -> None:
        """The open rows end in this run, which goes on with the table or begins another."""
        rows, self._open, self._run = self._open, [], []
        table = self._found[-1] if self._found else None
        if table and (len(rows) == 1 or not self._may_begin):
            self._give(rows, table, at_edge=False)
            return
        kinds = list(map(max, zip(*(row.kinds for row in run), strict=True)))
        above = rows[: rows.index(run[0])]
        header = next((row for row in above if table and table.is_header(row)), None)
        inside = table is not None and table.has_shape_of(run[0])
        header = header or headers.find_header(above, kinds, self._separator, inside)
        if not (header or table) and run[1:] and headers.is_numbered_header(*run[:2]):
            header, *run = run
            above = rows[: rows.index(run[0])]
        if header:  # it may have come again since
            top, header = next(each for each in enumerate(above) if each[1].cells == header.cells)
        else:
            top = len(above) - len(list(takewhile(lambda r: _may_be_sample(r, kinds), above[::-1])))
        if table and not table.ends_before(above[:top], header, run[0]):
            edge = top if header and table.is_header(header) else 0
            self._give(rows[:edge], table, at_edge=True)
            self._give(rows[edge:], table, at_edge=False)
            return
        self._give(above[:top], table, at_edge=True)
        layout = self._layout(above, header, run, kinds)
        self._found.append(Found(layout, kinds, header, run[0], title_in(above[:top])))
        self._parts += [(None, header.raw)] if header else []
        self._begin(self._found[-1], rows[top + bool(header) :])

    def _layout(self, above: list[Row], header: Row | None, run: list[Row], kinds: Kinds) -> Layout:
        if header:
            as_text(header.raw)  # which refuses names in another encoding
            names = headers.column_names(header, above, run, kinds, self._separator)
        else:
            names = list(map(str, range(len(kinds) - (not any(row.cells[-1] for row in run)))))
        needed = max(at for at, kind in enumerate(kinds, 1) if kind >= STATE)
        return Layout(self._separator, names, bool(header), needed)

    def _begin(self, table: Found, rows: list[Row]) -> None:
        """With the rows under its header, of which the first may give units."""
        kinds = table.kinds
        lead = list(takewhile(lambda row: not (row.has_values and is_like(row, kinds)), rows))
        for row in lead:
            is_units = is_stray(row, kinds) or set(row.cells) - {""} == {"-"}
            is_units &= not row.has_values and len(row.cells) > len(kinds) / 2
            self._give([row], table, at_edge=True, why="units" if is_units else None)
        self._give(rows[len(lead) :], table, at_edge=False)

    def _give(
        self, rows: list[Row], table: Found | None, at_edge: bool, why: str | None = None
    ) -> None:
        """To the table, but for those that are no samples. A faulty sample is refused later."""
        set_off = False
        for row in rows:
            reason = why or (table.why_no_sample(row, at_edge, set_off) if table else "note")
            self._parts.append((None if reason else table, row.raw))
            if table and not reason:
                table.add(row)
            elif reason and (table or (row.label and not row.text.startswith("sep="))):
                self.skipped[reason] += 1 if row.label else row.raw.count(b"\n")
                set_off = at_edge

    def _choose(self, last: bool) -> None:
        found = self._found
        if not found or (last and _is_only_names(found[0]) and len(found) == 1):
            raise _no_table()
        listing = ", ".join(
            f"{number} from line {table.first.line + 1} ({table.rows:,} rows)"
            for number, table in enumerate(found[:_LISTED], 1)
        )
        remedy = "Choose one by its number, with the option `table`."
        if self._wanted:
            if self._wanted > len(found) and last:
                raise Invalid(f"There is no table {self._wanted}, only {listing}.", remedy)
            self._chosen = found[self._wanted - 1] if self._wanted <= len(found) else None
            return
        self._chosen = chosen = self._chosen or max(found, key=lambda table: table.weight)
        rivals = [t for t in found if t is not chosen and 2 * t.weight >= chosen.weight]
        if last and any(t.weight > chosen.weight or t.header or not chosen.header for t in rivals):
            raise Invalid(f"There are {len(found)} tables: {listing}.", remedy)


def _no_table() -> Invalid:
    return Invalid("There is no row with a number.", "Send a header, then rows of readings.")


def _is_only_names(table: Found) -> bool:
    """A header without rows, in which a name such as `on` has passed for a state."""
    is_lone = table.rows == 1 and not table.header
    return is_lone and max(table.kinds) == STATE and table.kinds.count(WORD) > 1


def _head(text: bytes) -> list[str]:
    end = text.find(b"\n", _HEAD_BYTES) + 1 or len(text)
    return text[:end].decode(errors="replace").rstrip("\n").split("\n")[: 2 * _HEAD_LINES]


def _values_in(run: list[Row]) -> int:
    return sum(len(row.kinds) - row.kinds.count(GAP) - row.kinds.count(WORD) for row in run)


def _may_be_sample(row: Row, kinds: list[int]) -> bool:
    is_like_them = not is_stray(row, kinds) or agrees(row, kinds)
    return len(row.cells) == len(kinds) and is_like_them and not row.is_comment
