"""Which of a table's columns tell the time, and reading them as one."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, timedelta, timezone, tzinfo
from enum import Enum, auto
from functools import lru_cache
from itertools import islice

import numpy as np

from shoal.formats.blocks import Cells
from shoal.formats.options import MISSING_WORDS, ReadOptions
from shoal.formats.table.numbers import is_number
from shoal.formats.times import CLOCK, CTIME, MOMENT, TimeReader, is_time_field
from shoal_algorithms.arrays import Floats


class Tells(Enum):
    """What a column tells of the time, the most telling first."""

    MOMENT = auto()
    EPOCH = auto()
    DATE = auto()
    SERIAL = auto()  # a spreadsheet's days since 1899
    ELAPSED = auto()
    CLOCK = auto()


_WORDS = (
    "date ?time|time ?stamp|time|date|ts|epoch|unix ?time|millis|created at"
    "|zeit|uhrzeit|zeitstempel|datum|fecha|hora|heure"
)
_TIME_WORD = re.compile(rf"\b(?:{_WORDS})\b")
_TIME_NAME = re.compile(
    rf"(?:(?:unix|utc|local|elapsed) )?(?:{_WORDS})(?: (?:utc|[mµun]?s|secs?|seconds|min|h))?"
)
_UNIT_SECONDS = {
    "ms": 1e-3,
    "millis": 1e-3,
    "us": 1e-6,
    "µs": 1e-6,
    "ns": 1e-9,
    "min": 60,
    "h": 3600,
}
_COMPACT = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:T?(\d{4}|\d{6}(?:\.\d+)?)(Z?))?")
_OFFSET = re.compile(r"(?:GMT|UTC) ?([+-])(1[0-4]|0?\d):?([0-5]\d)?\b")
_DATE_PARTS = ("year", "month", "day")
_CLOCK_PARTS = ("hour", "minute", "second")
_SERIAL_OF_1970 = 25_569


@lru_cache(maxsize=4096)
def words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=4096)
def _has_time_word(name: str) -> bool:
    return bool(_TIME_WORD.search(words_of(name)))


def is_time_name(name: str) -> bool:
    return bool(_TIME_NAME.fullmatch(words_of(name)))


def written_time(name: str, cells: Cells) -> Tells | None:
    """What most of a column's first cells tell, if they are written as dates or times."""
    named = _has_time_word(name)
    if not named and (isinstance(cells, np.ndarray) or is_number(cells[0])):
        return None
    filled = (text for cell in cells if (text := str(cell).strip()).lower() not in MISSING_WORDS)
    shapes = [_shape(text, named, "dat" in words_of(name)) for text in islice(filled, 3)]
    return max(shapes, key=shapes.count, default=None)


def _shape(text: str, named: bool, named_date: bool) -> Tells | None:
    if named and (compact := _COMPACT.fullmatch(text)):
        return Tells.MOMENT if compact[4] else Tells.DATE
    dotted = named and not named_date and text.count(".") == 2  # 18.00.00
    if (":" in text or dotted) and CLOCK.fullmatch(text):
        return Tells.CLOCK
    if not (match := MOMENT.fullmatch(text)):
        return Tells.MOMENT if CTIME.fullmatch(text) else None
    if match[4]:
        return Tells.MOMENT
    # Not a version or a part number, such as 1.10.12.
    return Tells.DATE if named or "/" in text or 4 in (len(match[1]), len(match[3])) else None


def counted_time(name: str, values: Floats, options: ReadOptions) -> Tells | None:
    """What a column of numbers tells. A reading such as `cycle time` rises and falls."""
    certain = is_time_field(name, options)
    if not (certain or name in ("t", "0") or _has_time_word(name)):
        return None
    known = values[~np.isnan(values)]
    if not len(known):
        return None
    low, high, rising = known.min(), known.max(), bool((np.diff(known) >= 0).all())
    since_2000 = any(9.4e8 * per <= low and high < 4.1e9 * per for per in (1, 1e3, 1e6, 1e9))
    if since_2000 and (rising or name not in ("t", "0")):
        return Tells.EPOCH
    if not (certain or is_time_name(name)):
        return Tells.ELAPSED if name == "t" and rising and len(set(known[:20])) == 20 else None
    days = re.search("dat|created", words_of(name)) or (known != known.round(3)).any()
    if low > _SERIAL_OF_1970 and high < 3 * _SERIAL_OF_1970 and days:
        return Tells.SERIAL
    return Tells.ELAPSED if certain or rising else None


def time_parts(names: Sequence[str], has_date: bool) -> list[str]:
    """The columns that spell out year, month, day, hour and so on, where together they can."""
    found = {words_of(name): name for name in names}
    if not has_date and not all(part in found for part in _DATE_PARTS):
        return []
    clock = _CLOCK_PARTS if "hour" in found else ()
    return [found[part] for part in (*_DATE_PARTS, *clock) if part in found]


class Clock:
    """The most telling column, with the time of day beside it where that one is a date."""

    def __init__(self, tells: Mapping[str, Tells], parts: list[str], options: ReadOptions) -> None:
        ranked = sorted(tells, key=lambda name: (name != options.time_field, tells[name].value))
        self._parts = {words_of(name): name for name in parts}
        clocks = [name for name in ranked if tells[name] is Tells.CLOCK]
        if "year" in self._parts and (not ranked or tells[ranked[0]].value > Tells.SERIAL.value):
            self._main, self._tells = self._parts["year"], None
        else:
            self._main, self._tells = ranked[0], tells[ranked[0]]
        dated = self._tells in (None, Tells.DATE, Tells.MOMENT)
        self._time_of_day = clocks[0] if clocks and dated else None
        self.columns = {self._main, *parts, *filter(None, [self._time_of_day])}
        self.reader = TimeReader(self._main, options, _zone_in(" ".join(sorted(self.columns))))

    def read(self, cells: Mapping[str, Cells], numbers: Mapping[str, Floats]) -> Floats:
        if self._tells is Tells.EPOCH:
            return self.reader.read(numbers[self._main])
        if self._tells is Tells.ELAPSED:
            unit = words_of(self._main).rpartition(" ")[2]
            return self.reader.read(numbers[self._main] * _UNIT_SECONDS.get(unit, 1))
        if self._tells is Tells.SERIAL:
            since_1970 = self.reader.read((numbers[self._main] - _SERIAL_OF_1970) * 86_400)
            moments = (since_1970 * 1000).round().astype("M8[ms]").astype(str)
            return self.reader.read(moments.tolist())
        texts = _texts(cells[self._main])
        if self._tells is Tells.CLOCK:
            return self.reader.read([text and f"1970-01-01 {text}" for text in texts])
        if self._tells is None:
            texts = self._spelt(cells, _DATE_PARTS, "-")
        elif _COMPACT.fullmatch(next(filter(None, texts), "")):
            texts = [_COMPACT.sub(r"\1-\2-\3T\4\5", text).removesuffix("T") for text in texts]
        if self._time_of_day:
            return self.reader.read(_joined(texts, _texts(cells[self._time_of_day])))
        if "hour" in self._parts and self._tells is not Tells.MOMENT:
            return self.reader.read(_joined(texts, self._spelt(cells, _CLOCK_PARTS, ":")))
        return self.reader.read(texts)

    def _spelt(self, cells: Mapping[str, Cells], parts: Sequence[str], mark: str) -> list[str]:
        rows = len(cells[self._main])
        columns = [
            _texts(cells[self._parts[p]]) if p in self._parts else ["0"] * rows for p in parts
        ]
        return [
            mark.join(cell.removesuffix(".0").zfill(2) for cell in row) if all(row) else ""
            for row in zip(*columns, strict=True)
        ]


def _texts(cells: Cells) -> list[str]:
    return [cell.strip() for cell in map(str, cells)]


def _joined(dates: list[str], clocks: list[str]) -> list[str]:
    """A date that spreadsheets gave a midnight loses it. One with a time of its own keeps that."""
    bare = {date: re.sub(r"[ T]0?0:00(:00)?$", "", date) for date in set(dates)}
    return [
        f"{day} {clock}" if (day := bare[date]) and clock and ":" not in day else date
        for date, clock in zip(dates, clocks, strict=True)
    ]


def _zone_in(header: str) -> tzinfo:
    if not (match := _OFFSET.search(header)):
        return UTC
    return timezone(
        timedelta(hours=int(match[2]), minutes=int(match[3] or 0)) * int(match[1] + "1")
    )
