"""Times as devices and spreadsheets write them, to seconds since the epoch.

A written time is a time of day with its zone, and whatever stands around that is the date.
"""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import Any

import numpy as np
from dateutil.parser import parse

from shoal.errors import Invalid
from shoal.formats.options import MISSING_WORDS
from shoal.formats.schema import zones
from shoal.formats.table import Ambiguous, Cells, is_arrow, is_numeric, listed
from shoal_algorithms.arrays import Floats

_YEAR_1800, _YEAR_1980, YEAR_2000, YEAR_2080 = -5.4e9, 3.15e8, 9.46e8, 3.48e9
# A count's unit, and the earliest time that it plausibly tells. Earlier ones count from another
# epoch, as Windows and .NET do, or from the device's start.
_COUNTS = ((1, _YEAR_1800), (10**3, _YEAR_1980), (10**6, YEAR_2000), (10**9, YEAR_2000))
_1970, HOUR, DAY = datetime(1970, 1, 1), 3600, 86_400
_1970_UTC = _1970.replace(tzinfo=UTC)

Times = tuple[Floats, Any]
"""Seconds, and whether they are local: all of them, or each."""

CLOCK = re.compile(
    r"(?<!\d)(\d\d?):(\d\d?)(?::(\d\d?)(?:[.,:](\d{1,9}))?)? ?(?:([ap])\.? ?m\b\.?)?"
    rf" ?(?:(z|{zones.NAME}|(?-i:(?!SAT|OCT|SEPT)[A-Z]{{2,4}}T))\b)? ?(?:{zones.OFFSET})?"
    r"(?:(?<=[\dZ])(?: ?\[.*\]| \(.*\)| [a-z]{2,4}t)$)?",  # the zone once more, by name
    re.IGNORECASE | re.ASCII,
)
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d(?::\d\d(?:\.\d+)?)?)?(?:Z|[+-][\d:]{2,5})?)?")
COMPACT = re.compile(
    r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:[T_ :]?(\d\d):?(\d\d)?:?((?:\d\d)?(?:\D.*)?))?"
)
_UNTIL = re.compile(r" (?:-|\u2013|to) (?=\d)|/(?=\d{4}-)")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_WEEKDAY = r"(?:[^\W\d]{2,3}\.?,? |[a-z]{3,6}day,? )?"
# Wider than what can be read, so that a column of dates is never taken for text.
DATE_LIKE = re.compile(
    rf"(?:\d\d?:[\d:.]+(?: ?[ap]m)?,? )?{_WEEKDAY}(?:"
    r"\d{4}[-/.年] ?\d\d?[-/.月] ?\d\d?日?|\d\d?[-/.] ?\d\d?[-/.] ?(?:\d\d){1,2}"
    rf"|(?:\d{{1,4}}[-/. ]*{_MONTH}|{_MONTH}[-/. ]+\d\d?(?:[a-z]{{2}})?)[-/., ]+\d{{2,4}}"
    r"|\d\d?[a-z]{0,2}[-/. ]+[^\W\d]{3,9}[-/., ]+(?:19|20)\d\d"
    rf"|(?:\d\d?[-/.]\d\d?\.?|{_MONTH} \d\d?|\d+ \d\d? \d+)(?= \d\d?:)|\d{{8}}(?=[T_ :]\d\d:?\d\d)"
    r")\.?(?:(?:T|[ _,:-]{1,3}| \S{1,3} )\d\d?(?:[:.-]?\d\d?){0,2}(?:[.,:]\d+)?"  # a time, a zone
    r"(?: ?(?:[^\W\d][^\d\s;,|+-]*+|[+-][\d:]++|[\[(].*[\])])){0,4}(?: \d\d:?\d\d|\d{4})?)?"
    rf"(?:(?:{_UNTIL.pattern})[\w:./ ()+-]+)?",
    re.IGNORECASE,
)
_NUMERIC_DATE = re.compile(rf"{_WEEKDAY}(\d{{1,4}})(\D) ?(\d\d?)\D ?(\d{{1,4}})[.日]?", re.I)
_DOTTED_CLOCK = re.compile(r"(?<=\d[ T_])(\d\d?)([.-])(\d\d)(?:\2(\d\d))?(?!\d|[.-]\d{4})")
_INTO_HOUR = {f"{second // 60:02}:{second % 60:02}": second for second in range(3600)}
_INTO_HOUR |= {f"{minute:02}": 60 * minute for minute in range(60)}
_ENDS_IN_HOUR = re.compile(r"(?<![\d+-])\d\d?$")  # and not in a year or a zone's hours
_REMEDY = (
    "Write it as 2024-05-17T09:30:00Z or as seconds since 1970, "
    "or leave the field out with the option `ignore`."
)


def is_time_of_day(text: str) -> bool:
    """Or a span of them, which counts from its start."""
    return bool(CLOCK.fullmatch(_UNTIL.split(text, 1)[0]))


def epoch_seconds(count: float) -> float:
    """From seconds, milli-, micro- or nanoseconds, told apart by size. Infinite if implausible."""
    for per_second, earliest in _COUNTS:
        if earliest <= (seconds := count / per_second) < YEAR_2080:
            return seconds
    return math.nan if count != count else math.inf


class TimeReader:
    """Reads one field's times, and finds the order of day and month if it is not given."""

    def __init__(self, field: str, order: Any = None, zone: tzinfo = UTC) -> None:
        self.field, self.order, self._zone = field, order, zone
        self.recent: zones.Recent | None = None
        self.has_dates = False
        """Among dates, a small number is a stray, and no count of seconds."""

    def read(self, cells: Cells, lenient: bool = False) -> Floats:
        """Seconds for each cell: NaN for a gap and, if `lenient`, for a word."""
        seconds, is_local = _at_once(cells) or self._one_by_one(listed(cells), lenient)
        if self._zone is not UTC and (local := ~np.isnan(seconds) & is_local).any():
            seconds[local], self.recent = zones.to_utc(seconds[local], self._zone, self.recent)
        return seconds

    def _one_by_one(self, cells: list[Any], lenient: bool) -> Times:
        """Cells that differ only in their minutes and seconds are parsed once."""
        hours: dict[tuple[str, str], tuple[float, bool]] = {}
        seconds, local = [], []
        for row, cell in enumerate(cells):
            before, _, after = cell.partition(":") if type(cell) is str else ("", "", "")
            end = 5 if after[2:3] == ":" else 2
            hour, into_hour = (before, after[end:]), _INTO_HOUR.get(after[:end])
            if into_hour is None or (start := hours.get(hour)) is None:
                found, is_local = self._checked(cells, row, lenient)
                start = found - (into_hour or 0), is_local
                if into_hour is not None and _ENDS_IN_HOUR.search(before[-3:]):
                    hours[hour] = start
            seconds.append(start[0] + (into_hour or 0))
            local.append(start[1])
        return np.array(seconds, np.float64), local

    def _checked(self, cells: list[Any], row: int, lenient: bool) -> tuple[float, bool]:
        cell = cells[row]
        try:
            seconds, is_local = self._seconds(cell, cells)
        except Invalid as error:
            error.row, error.field = row, self.field
            raise
        except (ValueError, OverflowError):
            if lenient and not any(map(str.isdigit, str(cell)[:100])):
                return math.nan, False
            detail = f"{str(cell)[:60]!r} in {self.field!r} is not a time."
            raise Invalid(detail, _REMEDY, row=row, field=self.field) from None
        if seconds < _YEAR_1800 or seconds >= YEAR_2080:
            detail = f"{str(cell)[:60]} in {self.field!r} is not a plausible time."
            raise Invalid(detail, _REMEDY, row=row, field=self.field)
        return seconds, is_local

    def _seconds(self, cell: Any, column: list[Any]) -> tuple[float, bool]:
        """The time, and whether it is local as it states no zone."""
        if type(cell) is int or type(cell) is float:
            return epoch_seconds(cell), False
        if cell is None or (text := " ".join(str(cell)[:100].split())).lower() in MISSING_WORDS:
            return math.nan, False
        if ISO.fullmatch(text) and text[11:13] < "24":
            moment = datetime.fromisoformat(text)
            epoch = _1970_UTC if moment.tzinfo else _1970
            return (moment - epoch).total_seconds(), epoch is _1970
        date, clock = _split(text)
        if clock:
            seconds = _time_of_day(clock) + self._day(date, column)
            offset = self._offset(clock)
            return seconds - (offset or 0), offset is None
        with suppress(ValueError):  # a count that is written as text
            seconds = epoch_seconds(float(date.replace(",", ".")))
            if seconds > _YEAR_1980 or not self.has_dates:
                return seconds, False
        return self._day(date, column), True

    def _offset(self, clock: re.Match[str]) -> int | None:
        """The seconds by which the zone that it states is ahead of UTC."""
        name, sign, hours, minutes = clock.groups("")[5:]
        if sign:
            return zones.offset_seconds(sign, hours, minutes)
        if name.lower() in zones.HOURS:
            return HOUR * zones.HOURS[name.lower()]
        if name and self._zone is UTC:
            raise zones.unknown(name, self.field)
        return None

    def _day(self, date: str, column: list[Any]) -> float:
        if (seconds := _midnight(date, self.order)) is None:
            self.order = _order_shown(column)
            seconds = _midnight(date, self.order)
        if seconds is None:
            raise Ambiguous(
                f"The date {date!r} can be read in more than one order.",
                "Set the option `date_order` to dmy, mdy or ymd.",
            )
        return seconds


def _at_once(cells: Cells) -> Times | None:
    """Of counts in one unit, or ISO 8601 in one style. None unless all are so, and plausible."""
    if is_numeric(cells):
        return _from_counts(cells)
    if len(cells) < 2:
        return None
    found: Times | None = None
    if isinstance(cells, np.ndarray):
        found = (cells.astype("M8[us]") - np.datetime64(_1970)) / np.timedelta64(1, "s"), False
    elif ISO.fullmatch(first := str(cells[0])):
        found = _from_arrow(cells, first) if is_arrow(cells) else _from_iso(cells)
    return None if found and ((found[0] < _YEAR_1800) | (found[0] >= YEAR_2080)).any() else found


def _from_counts(counts: Floats) -> Times | None:
    if len(counts) < 2:
        low = high = counts.item() if len(counts) else 0  # NumPy takes microseconds to tell
    else:
        low, high = np.fmin.reduce(counts), np.fmax.reduce(counts)
    for per_second, earliest in _COUNTS:
        if not (low < earliest * per_second or high >= YEAR_2080 * per_second):
            return counts / float(per_second), False
    return None


def _from_iso(texts: list[Any]) -> Times | None:
    try:
        moments = list(map(datetime.fromisoformat, texts))
        epoch = _1970_UTC if moments[0].tzinfo else _1970
        return np.array([(moment - epoch).total_seconds() for moment in moments]), epoch is _1970
    except (ValueError, TypeError):  # a gap, another spelling, or a zone in only some
        return None


def _from_arrow(cells: Cells, first: str) -> Times | None:
    from shoal.formats.arrow import seconds_in

    is_local = not re.search("[Z+-]", first[10:])
    return None if (seconds := seconds_in(cells, is_local)) is None else (seconds, is_local)


def _time_of_day(clock: re.Match[str]) -> float:
    """Loggers end a day at 24:00 and stopwatches run on, so any hour will do."""
    hour, minute, second, fraction, half = clock.groups("")[:5]
    if int(minute) >= 60:
        raise ValueError("no such minute")
    hours = int(hour)
    if half and hours <= 12:
        hours = hours % 12 + (12 if half.lower() == "p" else 0)
    return HOUR * hours + 60 * int(minute) + float(f"{second or 0}.{fraction}")


def _split(text: str) -> tuple[str, re.Match[str] | None]:
    """The date and the time of day. A span of time counts from its start."""
    if until := _UNTIL.search(text):
        start = text[: until.start()]
        text = start if ":" in start or ":" not in text else text
    if compact := COMPACT.fullmatch(text):
        year, month, day, hour, minute, rest = compact.groups("")
        text = f"{year}-{month}-{day} {hour or 0}:{minute or 0}"
        text += f":{rest}" if rest[:1].isdigit() else rest
    elif ":" not in text:
        text = _DOTTED_CLOCK.sub(lambda m: f"{m[1]}:{m[3]}:{m[4] or '00'}", text)
    if not (clock := CLOCK.search(text)):
        return text.strip(), None
    before = text[: clock.start()].rstrip("Tt").rstrip(" _,:-")
    after = text[clock.end() :].strip(" ,")
    if after and _NUMERIC_DATE.fullmatch(before) and re.fullmatch(r"\d\d:?\d\d", after):
        raise Invalid(f"The zone in {text!r} has lost its sign.", "Write +02:00 or -02:00.")
    return f"{before} {after}" if before and after else before or after, clock


@lru_cache(maxsize=4096)
def _midnight(date: str, order: str | None) -> float | None:
    """None if it takes an order to tell."""
    date = re.sub(r"^\d{4}-\d\d$", r"\g<0>-01", date)  # a month counts from its first day
    if numeric := _NUMERIC_DATE.fullmatch(date):
        day = _numeric_date(numeric[1], numeric[3], numeric[4], order)
    elif re.search(_MONTH, date, re.IGNORECASE) and re.search(r"\d", date):
        # A date without a year is then refused as implausible.
        day = parse(date, default=datetime(1, 1, 1), yearfirst=order == "ymd", ignoretz=True)
    else:
        raise ValueError("no date")
    return None if day is None else (day - _1970).total_seconds()


def _numeric_date(first: str, second: str, third: str, order: str | None) -> datetime | None:
    """Strictly in that order, where dateutil would try another if this one does not fit."""
    if len(first) == 4:
        order = "ymd"
    elif len(third) == 4 and int(first) == int(second):
        order = "dmy"  # which is as good as mdy
    if order is None:
        return None
    has_century = len(first if order == "ymd" else third) == 4
    layout = " ".join(f"%{letter}" for letter in order).replace("y", "Y" if has_century else "y")
    return datetime.strptime(f"{first} {second} {third}", layout)


def _order_shown(cells: Iterable[object]) -> str | None:
    """The order of day, month and year, if these dates read only one way."""
    texts = {cell[:100].partition(":")[0]: cell[:100] for cell in cells if isinstance(cell, str)}
    found = (_NUMERIC_DATE.fullmatch(_split(" ".join(text.split()))[0]) for text in texts.values())
    dates = {match[0]: match[2] for match in found if match}
    spans = {}
    for order in "dmy", "mdy", "ymd":
        with suppress(ValueError):
            days = [_midnight(date, order) or 0 for date in dates]
            spans[order] = max(days) - min(days)
    if not spans:
        raise ValueError("no order fits")
    if "dmy" in spans and "." in dates.values():  # nobody writes the month first with dots
        return "dmy"
    if {"dmy", "mdy"} <= spans.keys():
        return None
    # With years of two digits, 24/05/17 is told by the day's changing and not the year's.
    near, *far = sorted(spans, key=spans.__getitem__)
    return near if not far or spans[far[0]] - spans[near] > 300 * DAY else None
