"""A table's columns as numbers. Each is parsed once, with the decimal mark that the table shows."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from shoal.formats.options import ReadOptions
from shoal.formats.schema.fields import EMPTY, READING, Schema
from shoal.formats.schema.numbers import (
    Mark,
    Numbers,
    marks_of,
    plain_numbers,
    proven_mark,
    read_numbers,
)
from shoal.formats.schema.time_fields import COUNTED
from shoal.formats.table import (
    Ambiguous,
    Cells,
    Table,
    distinct,
    each_of,
    is_arrow,
    is_numeric,
    listed,
)
from shoal_algorithms.arrays import Floats

_HEAD = 20  # cells, by which a column's kind is told
_LONG_HEAD = 1000  # and its decimal mark, where that is in doubt


class Columns:
    """`cells` are those of the table's columns that need more than copying."""

    def __init__(
        self, table: Table, cells: dict[str, Cells], schema: Schema, options: ReadOptions
    ) -> None:
        self.table, self.cells, self.schema, self.options = table, cells, schema, options
        self.ignored = ignored_among(cells, options.ignore)
        self.decimal = schema.decimal
        """The stream's mark, or the first that a table has proved."""
        self._read: dict[str, Numbers] = {}
        self._with_mark: dict[Mark, dict[str, Floats | None]] = {}

    def head(self, name: str) -> list[Any]:
        """The first cells that are no gaps."""
        gaps = self.schema.gaps
        cells = (cell for cell in each_of(self.cells[name]) if cell is not None)
        filled = (c for c in cells if type(c) is not str or c[:100].strip().lower() not in gaps)
        return list(islice(filled, _HEAD))

    def numbers(self, name: str) -> Numbers:
        if name not in self._read:
            self._read[name] = self._parsed(name)
        return self._read[name]

    def filled(self, name: str) -> Floats:
        values = self.numbers(name).values
        return values[~np.isnan(values)]

    def _parsed(self, name: str) -> Numbers:
        cells = self.cells[name]
        if is_numeric(cells) or (type(cells) is list and str not in map(type, cells)):
            return Numbers(np.asarray(cells, np.float64), [])
        mark = self._mark(name)
        if (plain := self._plain(mark).get(name)) is not None:
            return Numbers(plain, [])
        unit = self.schema.fields.get(name, READING).unit
        return read_numbers(cells, mark, self.schema.gaps, unit)

    def _plain(self, mark: Mark) -> dict[str, Floats | None]:
        """The columns of text that may hold numbers: read at once, or None if any cell is odd."""
        if mark not in self._with_mark:
            found = self._with_mark[mark] = {
                name: plain_numbers(cells, mark) if type(cells) is list else None
                for name, cells in self.cells.items()
                if self._may_count(name)
            }
            if names := [name for name in found if is_arrow(self.cells[name])]:
                from shoal.formats.arrow import floats_in

                columns, gaps = [self.cells[name] for name in names], self.schema.gaps
                found |= zip(names, floats_in(columns, mark == "comma", gaps), strict=True)
        return self._with_mark[mark]

    def _may_count(self, name: str) -> bool:
        if is_numeric(self.cells[name]) or name in self.ignored:
            return False
        field = self.schema.fields.get(name, READING)
        return field.role in ("reading", "rate") or field.form in COUNTED or field.reason == EMPTY

    def _mark(self, name: str) -> Mark:
        """The one that the column proves, else that of the table, else that of the stream."""
        cells, typed = self.cells[name], self.table.typed
        if self.options.decimal:
            return self.options.decimal
        if typed and not any("," in str(cell) for cell in distinct(cells)):
            return "point"
        proven, usual = self._proofs
        if name in proven:
            return proven[name]
        if usual != "point" and not typed and self._plain("point").get(name) is None:
            _refuse_doubtful(name, cells, usual)
        return usual or "point"

    @cached_property
    def _proofs(self) -> tuple[dict[str, Mark], Mark | None]:
        """The marks that columns prove, and the one for the others unless those disagree."""

        def proven_in(names: Iterable[str], rows: int | None) -> dict[str, Mark]:
            marks = ((name, proven_mark(each_of(self.cells[name][:rows]))) for name in names)
            return {name: mark for name, mark in marks if mark}

        plain = self._plain("point")
        odd = [name for name, values in plain.items() if values is None]
        proven = proven_in(odd, _LONG_HEAD if self.decimal else None)
        if odd or self.decimal != "point":  # beside decimal commas, a plain 1.234 is in thousands
            has_commas = "comma" in (self.decimal, *proven.values())
            proven |= proven_in(plain.keys() - odd, _LONG_HEAD if has_commas else _HEAD)
        marks = set(proven.values())
        if len(marks) != 1:
            return proven, None if marks else self.decimal
        usual = marks.pop()
        if not self.table.typed:
            self.decimal = self.decimal or usual
        return proven, usual


def ignored_among(names: Iterable[str], ignore: Sequence[str]) -> set[str]:
    """In any letter case, and with all that is nested in them."""
    if not ignore:
        return set()
    prefixes = tuple(f"{name.strip().casefold()}." for name in ignore)
    return {name for name in names if f"{name.casefold()}.".startswith(prefixes)}


def _refuse_doubtful(name: str, cells: Cells, usual: Mark | None) -> None:
    """A cell such as 1,234, unless it fits the decimal commas of the other columns."""
    texts = [str(cell) for cell in listed(cells[: _LONG_HEAD if usual else None])]
    # Beside 980, it is unlikely that 1,015 is about one.
    if usual and not any(len(text) == 3 and text.isdecimal() for text in texts):
        return
    for row, text in enumerate(texts):
        if "," in text and len(marks_of(text)) > 1:
            detail = f"In {text!r} the comma could mark decimals or thousands."
            remedy = "Set the option `decimal` to comma or point."
            raise Ambiguous(detail, remedy, row=row, field=name)
