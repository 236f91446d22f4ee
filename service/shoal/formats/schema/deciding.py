"""Giving a role to each field that has none yet, or whose role its values may still change."""

import re
from itertools import takewhile
from typing import Any

import numpy as np
from msgspec.structs import replace

from shoal.formats.options import DEFAULT_OPTIONS
from shoal.formats.schema import fields, roles, time_fields
from shoal.formats.schema.columns import Columns, ignored_among
from shoal.formats.schema.fields import (
    COUNTER,
    DEVICES,
    EMPTY,
    FEATURE_ROLES,
    NOT_A_FEATURE,
    READING,
    TEXT,
    Field,
    fingerprint,
    left_out,
)
from shoal.formats.schema.numbers import TWO_COMMAS
from shoal.formats.size import check_name
from shoal.formats.table import distinct, is_numeric, listed
from shoal_algorithms.arrays import Floats
from shoal_algorithms.settings import MAX_MAGNITUDE

Roles = dict[str, Field]

_ANSWERS = {"cluster", "label", "distance", "novel"}
_FURTHER_ANSWERS = {"current_cluster", "current_label", "score", "alarm"}
_CODE = re.compile(r"0\d+")  # quoted to keep its zeros, so it is no number
_ONE_POLL = 0.02  # of the mean step: rows that are this close have one time
_PAIRS = 200  # of such rows, enough to tell devices by


def decide(columns: Columns, seen: int) -> Roles:
    """Each column's role, once `seen` samples have come before the table."""
    known = columns.schema.fields
    settled = {name: known[name] for name in columns.cells if name in columns.schema.settled}
    if len(settled) == len(columns.cells) and columns.options is DEFAULT_OPTIONS:
        return settled
    decider = _Decider(columns, seen)
    found = {name: decider.role(name, known.get(name)) for name in columns.cells}
    if any(field is not known.get(name) for name, field in found.items()):
        decider.revise_together(found)
    return found


class _Decider:
    def __init__(self, columns: Columns, seen: int) -> None:
        self._columns, self._table, self._schema = columns, columns.table, columns.schema
        self._seen = seen
        self._kept = {name.strip().casefold() for name in columns.options.keep}
        self._is_open = seen < fields.EARLY_SAMPLES and not self._schema.selected
        """Whether a field may yet become a feature by itself."""

    def role(self, name: str, known: Field | None) -> Field:
        if name in self._columns.ignored:
            return known or left_out(fields.IGNORED)
        if known is None:
            return self._anew(name, self._seen + (self._table.starts or {}).get(name, 0))
        folded = name.casefold()
        if known.role in ("left out", "time") and folded in self._kept:
            return self._anew(name)
        if known.role != "left out":
            return known
        if known.reason == EMPTY or folded == (self._columns.options.time_field or "").casefold():
            return self._anew(name)
        return self._reconsidered(name, known)

    def _anew(self, name: str, named_at: int = 0) -> Field:
        """`named_at` is the number of samples that came before the field was first named."""
        check_name(name)
        declared, selected = self._schema.declared.get(name), name in self._schema.chosen
        wanted = selected or name.casefold() in self._kept
        field = Field(declared) if declared else self._by_value(name, wanted)
        if field.reason == EMPTY and not self._table.named:
            return READING  # a position is a feature, whatever it holds
        if field.role in FEATURE_ROLES and self._schema.selected and not selected:
            return left_out(NOT_A_FEATURE)
        is_late = named_at >= fields.EARLY_SAMPLES and not (declared or wanted)
        if is_late and (field.reason == EMPTY or field.role in FEATURE_ROLES):
            return left_out(NOT_A_FEATURE)
        return field

    def _by_value(self, name: str, wanted: bool = False) -> Field:
        """A field that is `wanted` is a feature. Any other is a time, a state, text or numbers."""
        table, head = self._table, self._columns.head(name)
        if wanted:
            return Field("state") if roles.are_states(head) else READING
        if not head:
            return left_out(EMPTY)
        if name in table.series:
            return self._as_text(name, fingerprint(head[0]))
        certain = self._is_the_time(name)
        form = time_fields.usual_form(name, head, table.typed and not certain, self._leads(name))
        if form:
            return Field("time", form=form) if table.times is None else left_out(TEXT)
        if roles.are_states(head):
            return Field("state")
        if not self._is_text(name, head[0]):
            return self._by_numbers(name, quoted=table.typed and type(head[0]) is str)
        if not table.typed and TWO_COMMAS.fullmatch(str(head[0])):
            return READING  # to be refused, with the cause
        if certain:
            return Field("time", form="moment")  # likewise
        return self._as_text(name, fingerprint(head[0]))

    def _is_the_time(self, name: str) -> bool:
        return self._table.times is None and time_fields.is_certain(name, self._schema.time_field)

    def _leads(self, name: str) -> bool:
        return not self._table.typed and name == self._table.names[0]

    def _is_text(self, name: str, first: Any) -> bool:
        """Whether most of its cells are words. In JSON, one bare number outweighs them."""
        words = len(self._columns.numbers(name).words)
        if self._table.typed and type(first) is str:
            if any(type(cell) in (int, float) for cell in distinct(self._columns.cells[name])):
                return False
            if _CODE.fullmatch(first):
                return True
        return words > 0 and words > len(self._columns.filled(name))

    def _by_numbers(self, name: str, quoted: bool) -> Field:
        table, reading = self._table, Field("reading", lenient=quoted)
        values = self._columns.filled(name).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        if not len(values):
            return left_out(EMPTY)
        leads, certain = self._leads(name) or not table.named, self._is_the_time(name)
        if form := time_fields.counted_form(name, values, certain, table.typed, leads):
            return Field("time", form=form) if table.times is None else reading
        field = roles.role_of_numbers(name, values, written=quoted or not table.typed)
        if field.role == "reading":
            return reading
        return self._reconsidered(name, field, from_row=1) if field.first else field

    def _as_text(self, name: str, first: str) -> Field:
        """A field of text remembers the fingerprint of its `first` value until it has another."""
        gaps = self._schema.gaps
        cells = (cell for cell in distinct(self._columns.cells[name]) if cell is not None)
        if all(fingerprint(cell) == first or str(cell).strip().lower() in gaps for cell in cells):
            return left_out(TEXT, first)
        return left_out(DEVICES if self._names_devices(name) else TEXT)

    def _names_devices(self, name: str) -> bool:
        return name in self._table.series or roles.names_devices(name)

    def _reconsidered(self, name: str, field: Field, from_row: int = 0) -> Field:
        """A field that is left out, as these further values show it."""
        cells = self._columns.cells[name]
        if field.doubtful and self._is_open:
            return roles.reconsidered(field, self._columns.filled(name))
        if field.reason == COUNTER and field.first:  # an id that comes again counts no rows
            again = field.first in map(fingerprint, distinct(cells[from_row:]))
            return left_out(DEVICES) if again else field
        if field.reason != TEXT or not (field.first or is_numeric(cells)):
            return field
        if field.first and all(fingerprint(cell) == field.first for cell in distinct(cells)):
            return field
        if not self._names_devices(name):  # after one word, numbers or times show a glitch
            found = self._by_value(name)
            if found.role == "time":
                return found
            if found.role == "reading":
                return replace(found, lenient=True) if self._is_open else left_out(NOT_A_FEATURE)
        return self._as_text(name, field.first) if field.first else field

    def revise_together(self, found: Roles) -> None:
        """Changes the roles that depend on the other fields."""
        schema = self._schema
        new = {name: field for name, field in found.items() if name not in schema.fields}
        told = {*self._columns.ignored, *schema.chosen, *schema.declared}
        free = [name for name in new if name not in told and name.casefold() not in self._kept]
        if self._table.times is None:
            found |= self._parts_of_time(found, free)
        if not self._table.typed:
            found |= dict.fromkeys(self._row_numbers(found, free), left_out(COUNTER))
        if new.keys() >= _ANSWERS and not schema.selected:  # a table that Shoal wrote
            answers = new.keys() & (_ANSWERS | _FURTHER_ANSWERS) - self._kept
            found |= dict.fromkeys(answers, left_out("answer"))
        clocks = sum(field.role == "time" for field in found.values())
        if clocks > 1 and "t" in new and new["t"].form == "elapsed":
            found["t"] = READING  # beside a time, it is a temperature
        if any(field.reason == DEVICES for field in new.values()):  # then `id` is a device's too
            found |= {n: left_out(DEVICES) for n, f in new.items() if f.first and f.reason != TEXT}
        if not schema.features and not any(f.role in FEATURE_ROLES for f in found.values()):
            is_alone = len(found) == 1
            found |= {n: READING for n, field in new.items() if _will_do(n, field, is_alone)}

    def _parts_of_time(self, found: Roles, free: list[str]) -> Roles:
        """The fields that are a part of the time only together with others."""
        head = self._columns.head
        dates = [name for name, field in found.items() if field.form in ("date", "compact")]
        others = [name for name in free if found[name].role != "time"]
        forms = dict.fromkeys(time_fields.calendar_parts(others, bool(dates)), "part")
        if forms or any(field.role == "time" for field in found.values()):
            days = min((len(set(head(name))) for name in dates), default=0) if free else 0
            for name in free:
                field = found[name]
                may_be = field.reason == TEXT or field.form in ("elapsed", "date")
                if may_be and (form := time_fields.form_beside_date(name, head(name), days)):
                    forms[name] = form
                may_be_hour = dates and not forms and field.role == "reading"
                if may_be_hour and time_fields.counts_hours(self._columns.numbers(name).values):
                    forms[name] = "hh"
        elif not self._table.typed:  # digits under a time's name are read as one, or refused
            named = (n for n in free if found[n].reason == TEXT and time_fields.is_time_name(n))
            forms = {name: "moment" for name in named if re.search(r"\d", str(head(name)[0]))}
        return {name: Field("time", form=form) for name, form in forms.items()}

    def _row_numbers(self, found: Roles, free: list[str]) -> list[str]:
        """Under any name or none, a file numbers its rows to the left of their time."""
        if sum(field.role == "reading" for field in found.values()) < 2:
            return []
        before = list(takewhile(lambda name: found[name].role != "time", found))
        if len(before) == len(found):  # there is no time
            before = [] if self._table.named else before[:1]
        readings = (name for name in before if name in free and found[name].role == "reading")
        return [name for name in readings if roles.counts_rows(self._columns.numbers(name).values)]


def _will_do(name: str, field: Field, is_alone: bool) -> bool:
    """As a reading, where a stream would else have none."""
    if is_alone and (name == "t" or field.reason == COUNTER):
        return True
    if field.reason == EMPTY:
        return not time_fields.is_time_name(name)
    return field.doubtful and field.reason == DEVICES


def device_fields(columns: Columns, new: Roles, times: Floats, has_devices: bool) -> list[str]:
    """The new fields that tell devices apart under any name, as rows of one time show."""
    order = np.argsort(times, kind="stable")
    steps = np.diff(times[order])
    together = np.flatnonzero(steps <= _ONE_POLL * np.nansum(steps) / len(times))[:_PAIRS]
    if len(together) < min(len(times) / 4, _PAIRS):
        return []
    pairs = list(zip(order[together], order[together + 1], strict=True))

    def mostly_differs(name: str) -> bool:
        texts = listed(columns.cells[name])
        differing = sum(all((texts[a], texts[b])) and texts[a] != texts[b] for a, b in pairs)
        return 2 * differing > len(pairs)

    texts = left_out(TEXT), left_out(fields.IDENTIFIER)
    found = [name for name, field in new.items() if field in texts and mostly_differs(name)]
    # Once the devices are told apart, a number that goes with them is a reading.
    schema, features = columns.schema, sum(f.role in FEATURE_ROLES for f in new.values())
    if found or has_devices or schema.selected or schema.features or features < 2:
        return found
    kept = ignored_among(new, columns.options.keep)
    numbered = (name for name, field in new.items() if field == READING and name not in kept)
    return [n for n in numbered if roles.take_turns(columns.numbers(n).values, times)][:1]
