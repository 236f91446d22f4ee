"""Which of a table's fields tell the time, and reading them as one."""

import re
from collections.abc import Callable, Collection
from datetime import UTC
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from shoal.errors import Invalid
from shoal.formats.schema import times
from shoal.formats.schema.fields import Schema
from shoal.formats.schema.times import CLOCK, COMPACT, CTIME, ISO, MOMENT, TimeReader
from shoal.formats.table import Cells, listed
from shoal_algorithms.arrays import Floats

# The most telling first. A serial is a spreadsheet's days since 1899; a part is `year` or `hour`.
FORMS = ("moment", "compact", "epoch", "date", "serial", "part", "elapsed", "clock")
COUNTED = ("epoch", "serial", "elapsed")

_WORDS = (
    "date ?time|time ?stamp|time|date|ts|epoch|unix ?time|millis|created at"
    "|zeit|uhrzeit|zeitstempel|datum|fecha|hora|heure"
)
_TIME_WORD = re.compile(rf"\b(?:{_WORDS})s?\b")
_EPOCH_WORD = re.compile(
    r"\b(?:at|seen|updated?|created|changed|modified|received|reported|when|unix|utc|stamp|clock"
    r"|measured|recorded|observed|sampled|logged|captured|sent|published|moment|posix)\b"
    r"|^(?:t|dt|tst|0)$"
)
_TIME_NAME = re.compile(
    rf"(?:(?:unix|utc|local|elapsed) )?(?:{_WORDS})(?: (?:utc|[mµun]?s|secs?|seconds|min|h))?"
    r"|x value|elapsed(?: (?:[mµun]?s|secs?|seconds))?"
)
_OTHER_EVENT = re.compile(r"\b(?:start|stop|end|boot|startup|expires?|next|\d+)\b")
_UNIT_SECONDS = dict(ms=1e-3, millis=1e-3, us=1e-6, µs=1e-6, ns=1e-9, min=60, h=3600)  # noqa: C408
_OFFSET = re.compile(r"(?:GMT|UTC)[ _]?([+-])(1[0-4]|0?\d)[:_]?([0-5]\d)?(?!\d)", re.IGNORECASE)
_UNSIGNED_OFFSET = re.compile(r"(?:gmt|utc) ?(?:0?[1-9]|1[0-4])(?: ?[0-5]\d)?\b")
_PARTS = ("year", "month", "day", "hour", "minute", "second")
_PART_OF = {name: part for part in _PARTS for name in (part, part + "s")}
_PART_OF |= {"yr": "year", "mon": "month", "hr": "hour", "min": "minute", "sec": "second"}
_NO_DURATION = 1e16
_SERIAL_OF_1970 = 25_569


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def is_certain(name: str, time_field: str | None = None) -> bool:
    return name.lower() in ("time", "timestamp", "ts", (time_field or "time").lower())


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(words_of(name)))


def written_form(name: str, text: str, typed: bool = True) -> str | None:
    """The form of a time that is written out. In JSON, only ISO 8601 counts under any name."""
    words = words_of(name)
    named = bool(_TIME_WORD.search(words))
    if named and COMPACT.fullmatch(text):
        return "compact"
    if typed and not (named or _EPOCH_WORD.search(words) or ISO.match(text)):
        return None
    dotted = named and "dat" not in words and text.count(".") == 2  # 18.00.00
    if (":" in text or dotted) and CLOCK.fullmatch(text):
        return "clock"
    if not (match := MOMENT.fullmatch(text)):
        spelt = (CTIME, ISO, times.UNSIGNED_ZONE)
        return "moment" if any(pattern.fullmatch(text) for pattern in spelt) else None
    if match[4]:
        return "moment"
    # Not a version or a part number, such as 1.10.12.
    return "date" if named or "/" in text or 4 in (len(match[1]), len(match[3])) else None


def counted_form(name: str, first: float, certain: bool, typed: bool = True) -> str | None:
    """The form of a time that is a number. A reading such as `cycle time` is none."""
    words = words_of(name)
    if certain or _TIME_WORD.search(words) or _EPOCH_WORD.search(words):
        if "dat" in words and COMPACT.fullmatch(f"{first:.0f}"):
            return "compact"
        if times.YEAR_2000 <= times.epoch_seconds(first) < times.YEAR_2080:
            return "epoch"
        if first > _NO_DURATION and _TIME_WORD.search(words):
            return "epoch"  # to be refused as implausible
    if not (certain or is_time_name(name.rpartition(".")[2]) or (name == "t" and first == 0)):
        return None
    if words == "elapsed" and typed and first and not certain:
        return None  # in a message it is the time since the last one, as zigbee2mqtt's is
    in_days = re.search("dat|created", words) or (not typed and first != round(first, 3))
    return "serial" if in_days and _SERIAL_OF_1970 < first < 3 * _SERIAL_OF_1970 else "elapsed"


def time_parts(names: Collection[str], has_date: bool) -> list[str]:
    """The fields that spell out year, month, day, hour and so on, where together they can."""
    found = {_PART_OF.get(words_of(name)): name for name in names}
    if not has_date and not all(part in found for part in _PARTS[:3]):
        return []
    return [found[part] for part in _PARTS[: 6 if "hour" in found else 3] if part in found]


class Clock:
    """The most telling field, with the time of day beside it where that one is a date."""

    def __init__(self, forms: dict[str, str], time_field: str | None, zone: str | None) -> None:
        def rank(name: str) -> tuple[Any, ...]:
            words = words_of(name)
            chosen = name.lower() == (time_field or "").lower()
            weak = forms[name] == "clock" or (forms[name] == "elapsed" and not is_certain(name))
            unnamed = not (_TIME_WORD.search(words) or _EPOCH_WORD.search(words))
            aside = bool(_OTHER_EVENT.search(words)), name.count("."), not is_certain(name)
            return not chosen, weak, *aside, unnamed, FORMS.index(forms[name])

        self._parts = {_PART_OF[words_of(n)]: n for n, form in forms.items() if form == "part"}
        ranked = sorted((name for name, form in forms.items() if form != "part"), key=rank)
        if "year" in self._parts and (not ranked or forms[ranked[0]] in ("elapsed", "clock")):
            ranked.insert(0, self._parts["year"])
        self.main = (ranked or list(forms))[0]
        self._form = forms[self.main]
        dated = self._form in ("part", "date", "moment", "compact")
        self._time_of_day = next((n for n in ranked if dated and forms[n] == "clock"), None)
        # Senders to one stream may each use another of the names that always mean the time.
        self._spares = [n for n in ranked[1:] if is_certain(n) and forms[n] != "clock"]
        self.fields = {self.main, self._time_of_day, *self._parts.values(), *self._spares}
        stated = _OFFSET.search(f"{self.main} {self._time_of_day}")
        if not (zone or stated) and _UNSIGNED_OFFSET.search(words_of(self.main)):
            detail = f"The zone in {self.main!r} has lost its sign."
            raise Invalid(detail, "Set the option `timezone`.", field=self.main)
        self._zone = ZoneInfo(zone) if zone else times.offset(*stated.groups()) if stated else UTC
        self._certain = is_certain(self.main, time_field)

    def read(
        self, column: Callable[[str], Cells], schema: Schema, typed: bool
    ) -> tuple[Floats, Any]:
        """The seconds, and the order of day and month as far as it is known."""
        reader = TimeReader(self.main, schema.date_order, self._zone)
        seconds = reader.read(self._cells(column), lenient=typed and not self._certain)
        for name in self._spares if self._spares and np.isnan(seconds).any() else ():
            spare = TimeReader(name, reader.order, self._zone).read(column(name))
            seconds = np.where(np.isnan(seconds), spare, seconds)
        return seconds, reader.order

    def _cells(self, column: Callable[[str], Cells]) -> Cells:
        cells = column(self.main)
        if self._form == "elapsed" and isinstance(cells, np.ndarray):
            return cells * _UNIT_SECONDS.get(words_of(self.main).rpartition(" ")[2], 1)
        if self._form == "serial" and isinstance(cells, np.ndarray):
            seconds = TimeReader(self.main).read((cells - _SERIAL_OF_1970) * 86_400)
            return (seconds * 1000).round().astype("M8[ms]").astype(str).tolist()
        if self._form == "clock":
            return [f"1970-01-01 {t}" if CLOCK.fullmatch(t) else t for t in _texts(cells)]
        if self._form == "part":
            cells = self._spelt(column, _PARTS[:3], "-")
        elif self._form == "compact":
            cells = [
                times.spelt_out(m) if (m := COMPACT.fullmatch(t)) else t for t in _texts(cells)
            ]
        if self._time_of_day:
            return _joined(_texts(cells), _texts(column(self._time_of_day)))
        if "hour" in self._parts and self._form in ("part", "date", "compact"):
            return _joined(_texts(cells), self._spelt(column, _PARTS[3:], ":"))
        return cells

    def _spelt(
        self, column: Callable[[str], Cells], parts: tuple[str, ...], mark: str
    ) -> list[str]:
        zeros = ["0"] * len(column(self.main))
        columns = [_texts(column(self._parts[p])) if p in self._parts else zeros for p in parts]
        return [
            mark.join(cell.removesuffix(".0").zfill(2) for cell in row) if all(row) else ""
            for row in zip(*columns, strict=True)
        ]


def _texts(cells: Cells) -> list[str]:
    return ["" if cell is None else str(cell).strip() for cell in listed(cells)]


def _joined(dates: list[str], clocks: list[str]) -> list[str]:
    """A date that spreadsheets gave a midnight loses it. One with a time of its own keeps that."""
    bare = {date: re.sub(r"[ T]0?0:00(:00)?$", "", date) for date in set(dates)}
    return [
        f"{day} {clock}" if (day := bare[date]) and clock and ":" not in day else date
        for date, clock in zip(dates, clocks, strict=True)
    ]
