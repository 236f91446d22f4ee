"""What each column of a table is: a reading, the time, or something to leave out."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from shoal.block import Block
from shoal.errors import Invalid
from shoal.formats.blocks import Ambiguous, Cells, check_names, checked_block
from shoal.formats.options import ReadOptions
from shoal.formats.table.clock import Clock, Tells, counted_time, time_parts, words_of, written_time
from shoal.formats.table.numbers import Mark, is_number, proven_mark, read_numbers
from shoal.formats.times import is_time_field
from shoal_algorithms.arrays import Floats

READING, TIME, IGNORED = "reading", "time", "ignored"
TEXT, EMPTY, COUNTER = "text", "empty", "row counter"

_COUNTED = "row|record|entry|line|sample|scan|frame|packet|reading|measurement"
_COUNTER_NAME = re.compile(
    rf"#|id|idx|index|seq|row|record|(?:{_COUNTED}|seq|sequence) ?(?:id|no|nr|num|number|index|#)"
    r"|column 1|unnamed 0|index level 0"
)
_MAYBE_COUNTER_NAME = re.compile(rf"{_COUNTED}|[in]|no|nr|num|number|count|counter|step|column \d+")
_COUNTER_ROWS = 20  # under any other name, a reading could rise by one a few times
_WRITTEN = (Tells.MOMENT, Tells.DATE, Tells.CLOCK)


class Columns:
    """Turns a table's cells into blocks. What one piece showed holds for the later ones.

    While `live`, an empty column with a name is a reading that has yet to arrive.
    """

    def __init__(self, names: Sequence[str], named: bool, options: ReadOptions) -> None:
        check_names(names)
        self.names, self._named = names, named
        self._options = options.model_copy(
            update={"ignore": (), "time_field": _spelt(options.time_field, names)}
        )
        self._kept = {_spelt(name, names) for name in options.keep}
        self.roles = {
            spelt: IGNORED for n in options.ignore if (spelt := _spelt(n, names)) in names
        }
        self._tells: dict[str, Tells] = {}
        self._clock: Clock | None = None
        self._mark = options.decimal

    def block(self, columns: Sequence[Cells], live: bool = False) -> Block:
        cells = dict(zip(self.names, columns, strict=True))
        undecided = [name for name in self.names if self.roles.get(name, EMPTY) == EMPTY]
        for name in undecided:
            if name not in self._kept and (tells := written_time(name, cells[name])):
                self.roles[name], self._tells[name] = TIME, tells
        numbers = self._numbers(cells)
        if undecided:
            self._decide(undecided, numbers, live)
        times = self._clock.read(cells, numbers) if self._clock else None

        readings = [name for name in self.names if self.roles[name] == READING]
        values = np.empty((len(columns[0]), len(readings)))
        for column, name in enumerate(readings):
            values[:, column] = numbers[name]
        told = self._clock.columns if self._clock else ()
        left_out = {
            name: role
            for name in self.names
            if (role := self.roles[name]) not in (READING, IGNORED) and name not in told
        }
        block = checked_block(values, self._options, readings, times, left_out, cells)
        block.names = block.names if self._named else None
        return block

    def _numbers(self, cells: Mapping[str, Cells]) -> dict[str, Floats]:
        """Reads each column that holds numbers or may, and finds those that hold text."""
        wanted = [
            name
            for name in self.names
            if self.roles.get(name, EMPTY) in (READING, EMPTY)
            or self._tells.get(name, Tells.MOMENT) not in _WRITTEN
        ]
        numbers = {name: c for name in wanted if isinstance(c := cells[name], np.ndarray)}
        texts = {name: c for name in wanted if not isinstance(c := cells[name], np.ndarray)}
        for name, mark in self._marks(texts).items():
            values, words = read_numbers(texts[name], mark, self._options.gaps)
            if not words:
                numbers[name] = values
            elif self.roles.get(name, EMPTY) == EMPTY and self._is_text(name, values, words):
                self.roles[name] = TEXT
            elif is_time_field(name, self._options) and name not in self._tells:
                self.roles[name], self._tells[name] = TIME, Tells.MOMENT  # to be refused as one
            else:
                raise Invalid(
                    f"{texts[name][words[0]].strip()[:60]!r} is not a number.",
                    "Mend it, declare it with the option `missing`, "
                    "or leave the column out with the option `ignore`.",
                    row=words[0],
                    field=name,
                )
        return numbers

    def _is_text(self, name: str, values: Floats, words: list[int]) -> bool:
        if name in self._kept or is_time_field(name, self._options):
            return False
        return len(words) > int(np.count_nonzero(~np.isnan(values)))

    def _marks(self, texts: Mapping[str, Sequence[str]]) -> dict[str, Mark]:
        """Each column's decimal mark: the one that it shows, else the one that the others show."""
        if self._options.decimal:
            return dict.fromkeys(texts, self._options.decimal)
        with_commas = [name for name, cells in texts.items() if "," in "".join(cells)]
        if not with_commas and self._mark != "comma":
            return dict.fromkeys(texts, "point")
        shown = {name: proven_mark(cells) for name, cells in texts.items()}
        marks = [mark for mark in shown.values() if mark]
        self._mark = self._mark or max(marks, key=marks.count, default=None)
        for name in () if self._mark else with_commas:
            for row, cell in enumerate(texts[name]):
                if "," in cell and is_number(cell.strip()):
                    raise Ambiguous(
                        f"In {cell.strip()!r} the comma could mark decimals or thousands.",
                        "Set the option `decimal` to comma or point.",
                        row=row,
                        field=name,
                    )
        return {name: mark or self._mark or "point" for name, mark in shown.items()}

    def _decide(self, undecided: list[str], numbers: Mapping[str, Floats], live: bool) -> None:
        for name in filter(numbers.__contains__, undecided):
            values = numbers[name]
            if name in self._kept:
                self.roles[name] = READING
            elif values[0] != values[0] and np.isnan(values).all():
                awaited = live and not re.fullmatch(r"column \d+", name)
                self.roles[name] = READING if awaited or not self._named else EMPTY
                if is_time_field(name, self._options):
                    self.roles[name] = EMPTY
            elif tells := counted_time(name, values, self._options):
                self.roles[name], self._tells[name] = TIME, tells
            else:
                self.roles[name] = COUNTER if _is_counter(name, values) else READING
        if self._clock is None:
            free = [n for n in undecided if n not in self._kept and self.roles[n] != EMPTY]
            parts = time_parts(free, Tells.DATE in self._tells.values())
            self.roles |= dict.fromkeys(parts, TIME)
            if self._tells or parts:
                self._clock = Clock(self._tells, parts, self._options)
        if READING not in self.roles.values():  # a ramp is all that there is to cluster
            ramps = [n for n in undecided if self.roles[n] == COUNTER and not _is_counter_name(n)]
            self.roles |= dict.fromkeys(ramps, READING)


def _is_counter_name(name: str) -> bool:
    return bool(_COUNTER_NAME.fullmatch(words_of(name)))


def _is_counter(name: str, values: Floats) -> bool:
    if not values[0].is_integer() or not np.isfinite(values[~np.isnan(values)]).all():
        return False
    if _is_counter_name(name):
        steps = np.diff(values)
        one_way = (steps > 0).all() or (steps < 0).all() or np.mean(steps == 1) > 0.8
        return bool(one_way and not (values % 1).any())
    least = 3 if _MAYBE_COUNTER_NAME.fullmatch(words_of(name)) else _COUNTER_ROWS
    return (
        len(values) >= least and values[1] - values[0] == 1 and bool((np.diff(values) == 1).all())
    )


def _spelt(name: str | None, names: Collection[str]) -> str | None:
    """A name from an option as the header spells it, whatever its letter case."""
    if name is None or name in names:
        return name
    return next((known for known in names if known.casefold() == name.strip().casefold()), name)
