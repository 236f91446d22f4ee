"""Reading the fields that tell the time as one: a date, with its time of day and its zone."""

import re
from datetime import UTC
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from shoal.formats.schema import zones
from shoal.formats.schema.columns import Columns
from shoal.formats.schema.time_fields import (
    COUNTED,
    DIGITS,
    FORMS,
    OF_DAY,
    PARTS,
    SERIAL_OF_1970,
    is_certain,
    part_of,
    suggests_time,
    words_of,
)
from shoal.formats.schema.times import DAY, HOUR, TimeReader
from shoal.formats.table import Cells, texts_of
from shoal_algorithms.arrays import Floats

_DATED = ("part", "date", "moment", "compact")
_OTHER_EVENT = re.compile(r"\b(?:start|stop|end|boot|startup|expires?|next|\d+)\b")
_UNIT_SECONDS = dict(ms=1e-3, millis=1e-3, us=1e-6, µs=1e-6, ns=1e-9, min=60, h=3600)  # noqa: C408
_ENDS_IN_CLOCK = re.compile(r"[ T]\d\d?:[\d:.]+(?: ?[AP]M)?$")


class Clock:
    """The most telling field, with the time of day and the zone that stand beside it."""

    def __init__(self, time_field: str | None, zone: str | None, *fields: tuple[str, str]) -> None:
        self._forms = forms = dict(fields)
        self._parts = {part_of(name): name for name, form in forms.items() if form == "part"}
        whole = [name for name, form in forms.items() if form != "part"]
        ranked = sorted(whole, key=lambda name: _rank(name, forms[name], time_field))
        if "year" in self._parts and (not ranked or forms[ranked[0]] in ("elapsed", *OF_DAY)):
            ranked.insert(0, self._parts["year"])
        self._main = main = (ranked or list(forms))[0]
        beside = ranked if forms[main] in (*_DATED, "serial") else []
        self._time_of_day = next((name for name in beside if forms[name] in OF_DAY), None)
        self._own_zone = next((name for name in beside if forms[name] == "zone"), None)
        # Senders to one stream may each use another of the names that always mean the time.
        self._spares = [n for n in ranked[1:] if is_certain(n) and forms[n] not in OF_DAY]
        used = main, self._time_of_day, self._own_zone, *self._spares, *self._parts.values()
        self.fields = set(filter(None, used))
        header = f"{main} {self._time_of_day or ''}"
        self._zone = ZoneInfo(zone) if zone else zones.zone_in(header, main) or UTC
        self._certain = is_certain(main, time_field)
        self._unit = _UNIT_SECONDS.get(words_of(main).rpartition(" ")[2], 1)

    def read(self, columns: Columns) -> tuple[Floats, dict[str, Any]]:
        """The seconds, and the changes to the schema by which later times are read."""
        schema, table, form = columns.schema, columns.table, self._forms[self._main]
        reader = TimeReader(self._main, schema.date_order, self._zone)
        reader.recent, reader.has_dates = schema.recent_times, form in _DATED
        seconds = reader.read(self._cells(columns), lenient=table.typed and not self._certain)
        for name in self._spares:
            if (gaps := np.isnan(seconds)).any():
                spare = TimeReader(name, reader.order, self._zone)
                seconds[gaps] = spare.read(self._column(columns, name))[gaps]
        hour = schema.last_hour
        if form == "clock" and not schema.name_field:  # a long table may start over for each name
            hour = _count_days(seconds, None if table.starts_file else hour)
        found = {"date_order": reader.order, "recent_times": reader.recent, "last_hour": hour}
        return seconds, {name: new for name, new in found.items() if new != getattr(schema, name)}

    def _column(self, columns: Columns, name: str) -> Cells:
        cells = columns.cells[name]
        if self._forms[name] in COUNTED and not isinstance(cells, np.ndarray):
            read = columns.numbers(name)
            return cells if read.words else read.values
        return cells

    def _cells(self, columns: Columns) -> Cells:
        """A whole time for each row."""
        cells, form = self._column(columns, self._main), self._forms[self._main]
        if form == "elapsed" and isinstance(cells, np.ndarray):
            return cells * self._unit
        if form == "clock":
            return [f"1970-01-01 {t}" if t[:1].isdigit() else t for t in texts_of(cells)]
        if form == "serial" and isinstance(cells, np.ndarray):
            seconds = TimeReader(self._main).read((cells - SERIAL_OF_1970) * DAY)
            moments = (seconds * 1000).round().astype("M8[ms]").astype(str).tolist()
            cells = [text.removesuffix(".000") for text in moments]
        elif form == "part":
            cells = self._spelt(columns, PARTS[:3], "-")
        elif form == "compact":
            cells = texts_of(cells)
        if clocks := self._times_of_day(columns):
            cells = _joined(texts_of(cells), clocks)
        if self._own_zone:
            pairs = zip(texts_of(cells), texts_of(columns.cells[self._own_zone]), strict=True)
            cells = [f"{t} {zone}" if _ENDS_IN_CLOCK.search(t) else t for t, zone in pairs]
        return cells

    def _times_of_day(self, columns: Columns) -> list[str] | None:
        if name := self._time_of_day:
            texts, form = texts_of(columns.cells[name]), self._forms[name]
            if form == "clock":
                return texts
            return [text and DIGITS.sub(_with_colons, text.zfill(len(form))) for text in texts]
        if "hour" in self._parts and self._forms[self._main] in ("part", "date", "compact"):
            return self._spelt(columns, PARTS[3:], ":")
        return None

    def _spelt(self, columns: Columns, parts: tuple[str, ...], mark: str) -> list[str]:
        zeros, names = ["0"] * len(columns.table), map(self._parts.get, parts)
        texts = [texts_of(columns.cells[name]) if name else zeros for name in names]
        return [
            mark.join(cell.removesuffix(".0").zfill(2) for cell in row) if all(row) else ""
            for row in zip(*texts, strict=True)
        ]


clock_for = lru_cache(maxsize=256)(Clock)


def _rank(name: str, form: str, time_field: str | None) -> tuple[int, ...]:
    """The lowest is likeliest to be the sample's own time."""
    return (
        name.lower() != (time_field or "").lower(),
        form in (*OF_DAY, "zone") or (form == "elapsed" and not is_certain(name)),
        bool(_OTHER_EVENT.search(words_of(name))),
        name.count("."),
        not (is_certain(name) or form == "serial"),
        not suggests_time(name),
        FORMS.index(form),
    )


def _count_days(seconds: Floats, last_hour: int | None) -> int | None:
    """Adds a day at each midnight to times of day, and returns the hour that they reach.

    A step back by over half a day is into the next day. One from the day's first hour to its last
    is into the day before, as for a late sample or a file with its newest row first.
    """
    rows = np.flatnonzero(seconds <= DAY)  # beyond 24:00 it is a stopwatch, which runs on
    if not len(rows):
        return last_hour
    hours = seconds[rows] // HOUR
    day, hour = (0, hours[0]) if last_hour is None else divmod(last_hour, 24)
    steps = np.diff(hours, prepend=hour)
    days = day + np.cumsum(steps < -12) - np.cumsum(steps >= 23)
    seconds[rows] += days * DAY
    return int(24 * days[-1] + hours[-1])


def _with_colons(digits: re.Match[str]) -> str:
    return ":".join(digits.groups("00"))


def _joined(dates: list[str], clocks: list[str]) -> list[str]:
    """A date holds until the next. It loses a spreadsheet's midnight, but keeps any other time."""
    bare = {date: re.sub(r"[ T]0?0:00(:00)?$", "", date) for date in set(dates)}
    joined, day = [], ""
    for date, clock in zip(dates, clocks, strict=True):
        day = bare[date] or day
        joined.append(f"{day} {clock}" if day and clock and ":" not in day else date)
    return joined
