"""Reading each column as its role says: as readings, tags or the time, or not at all."""

import re
from typing import Any

import numpy as np
from msgspec.structs import replace

from shoal.errors import Invalid
from shoal.formats.schema.clock import clock_for
from shoal.formats.schema.columns import Columns
from shoal.formats.schema.deciding import decide, device_fields
from shoal.formats.schema.fields import DEVICES, EARLY_SAMPLES, TEXT, Field, left_out
from shoal.formats.schema.numbers import TWO_COMMAS, Numbers, read_states, split_unit
from shoal.formats.size import MAX_FIELDS
from shoal.formats.table import is_numeric, listed
from shoal.limits import MAX_NAME_LENGTH, MAX_STATES, MAX_TAG_LENGTH
from shoal_algorithms.arrays import Floats

_WHOLE = re.compile(r"-?[1-9]\d{0,17}|0")
_MOST_LEFT_OUT = MAX_FIELDS // 8  # ever new names must not make a schema grow for ever


class Parsed:
    """What the columns hold, and what the schema has to learn from them."""

    def __init__(self, columns: Columns, seen: int) -> None:
        self._columns, self._seen = columns, seen
        self._clocks: dict[str, str] = {}
        self.readings: dict[str, Floats] = {}
        self.tags: dict[str, list[Any]] = {}
        self.left_out: dict[str, str] = {}
        self.times = columns.table.times
        self.decided: dict[str, Field] = {}
        """The fields that are new, or have changed."""
        self.learned: dict[str, Any] = {}
        """The other changes to the schema."""

        known = columns.schema.fields
        for name, field in decide(columns, seen).items():
            if name not in columns.ignored:
                field = self._take(name, field)
            if field != known.get(name) and (name in known or self._has_room(field)):
                self.decided[name] = field
        if self._clocks:
            self._take_times()

    def find_devices(self) -> None:
        if self.times is not None and len(self.times) > 1:
            has_devices = DEVICES in self.left_out.values()
            for name in device_fields(self._columns, self.decided, self.times, has_devices):
                self.decided[name], self.left_out[name] = left_out(DEVICES), DEVICES
                self.readings.pop(name, None)

    def _has_room(self, field: Field) -> bool:
        schema = self._columns.schema
        spare = len(schema.fields) + len(self.decided) - len(schema.features)
        return field.role != "left out" or spare < _MOST_LEFT_OUT

    def _take(self, name: str, field: Field) -> Field:
        """Returns the field as its cells leave it."""
        match field.role:
            case "time":
                self._clocks[name] = field.form
            case "left out":
                self.left_out[name] = field.reason
            case "tag":
                self.tags[name] = self._tags(name)
            case "category":
                return self._take_category(name, field)
            case _:
                return self._take_reading(name, field)
        return field

    def _take_times(self) -> None:
        schema, used = self._columns.schema, set[str]()
        if self.times is None:
            clock = clock_for(schema.time_field, schema.timezone, *self._clocks.items())
            (self.times, self.learned), used = clock.read(self._columns), clock.fields
        self.left_out |= {name: "time" for name in self._clocks if name not in used}

    def _take_reading(self, name: str, field: Field) -> Field:
        columns, cells = self._columns, self._columns.cells[name]
        is_state = field.role == "state" and not is_numeric(cells)
        read = read_states(cells, columns.schema.gaps) if is_state else columns.numbers(name)
        if read.words:
            if is_state and self._may_turn_to_text(name, read.words[0]):
                return self._take(name, left_out(TEXT))
            if not (is_state or field.lenient):
                raise _not_a_number(name, listed(cells), read)
            self.left_out[name] = "text among its readings"
        self.readings[name] = read.values
        unit = read.unit or (columns.table.units or {}).get(name, ("", ""))[1]
        return replace(field, unit=unit) if unit and not field.unit else field

    def _may_turn_to_text(self, name: str, row: int) -> bool:
        """At a third state, as after `off` and `heat`. The only feature stays, and a chosen one."""
        schema = self._columns.schema
        is_early = self._seen + row < EARLY_SAMPLES
        return is_early and schema.features != (name,) and name not in schema.chosen

    def _take_category(self, name: str, field: Field) -> Field:
        """A feature for each value, which is 1 or 0 from when that value first occurs."""
        cells, gaps = listed(self._columns.cells[name]), self._columns.schema.gaps
        spelt = {cell: "" if cell is None else str(cell).strip() for cell in dict.fromkeys(cells)}
        found = [text for text in spelt.values() if text.lower() not in gaps]
        values = tuple(dict.fromkeys([*field.values, *found]))
        longest = len(name) + max(map(len, values), default=0)
        if len(values) > MAX_STATES or longest >= MAX_NAME_LENGTH:
            detail = (
                f"A state has at most {MAX_STATES} values, each short enough to name a feature."
            )
            raise Invalid(detail, "Make it a tag instead.", field=name)
        code_of = {value: code for code, value in enumerate(values)}
        codes = np.array([code_of.get(spelt[cell], -1) for cell in cells])
        newest = np.maximum.accumulate(np.maximum(codes, len(field.values) - 1))
        for value, code in code_of.items():
            known = (codes >= 0) & (newest >= code)
            self.readings[f"{name}={value}"] = np.where(known, codes == code, np.nan)
        return replace(field, values=values)

    def _tags(self, name: str) -> list[Any]:
        cells = listed(self._columns.cells[name])
        for row, cell in enumerate(cells):
            if type(cell) is str and len(cell) > MAX_TAG_LENGTH:
                detail = f"A tag is over {MAX_TAG_LENGTH:,} characters."
                raise Invalid(detail, "Shorten it.", row=row, field=name)
        if self._columns.table.typed:
            return cells
        return [int(c) if type(c) is str and _WHOLE.fullmatch(c) else c for c in cells]


def _not_a_number(name: str, cells: list[Any], read: Numbers) -> Invalid:
    word = str(cells[read.words[0]]).strip()[:60]
    detail = f"{word!r} is not a number."
    if read.unit and (unit := split_unit(word)[1]) not in ("", read.unit):
        detail = f"{word!r} is in {unit}, and the field is in {read.unit}."
    elif TWO_COMMAS.fullmatch(word):
        detail = f"In {word!r} a comma marks both thousands and decimals."
    remedy = (
        "Mend it, declare it with the option `missing`, "
        "or leave the field out with the option `ignore`."
    )
    return Invalid(detail, remedy, row=read.words[0], field=name)
