"""Times as devices and spreadsheets write them, to seconds since the epoch."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any

import numpy as np

from shoal.errors import Invalid
from shoal.formats.options import MISSING_WORDS
from shoal.formats.table import Ambiguous, Cells, is_arrow, is_numeric, listed
from shoal_algorithms.arrays import Floats

_YEAR_1800, _YEAR_1980, YEAR_2000, YEAR_2080 = -5.4e9, 3.15e8, 9.46e8, 3.48e9
# A count's unit, and the earliest time that it plausibly tells. Earlier ones count from another
# epoch, as Windows and .NET do, or from the device's start.
_COUNTS = ((1, _YEAR_1800), (10**3, _YEAR_1980), (10**6, YEAR_2000), (10**9, YEAR_2000))

_1970 = np.datetime64(0, "s")
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(\d{1,4}|[a-z]{3,9})[-/. ] ?(\d\d?|[a-z]{3,9})[-/., ] ?(\d{1,4})"
)
_CLOCK = r"(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:[.,]\d{1,9})?))? ?(?:([ap])\.?m\.?)?"
_ZONE = r" ?(z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?(?: ([a-z]{2,4}t))??"
CLOCK = re.compile(_CLOCK + _ZONE, re.IGNORECASE | re.ASCII)
MOMENT = re.compile(f"{_DATE}(?:[ t_,]{{1,3}}{_CLOCK}{_ZONE})?", re.IGNORECASE | re.ASCII)
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d(?::\d\d(?:\.\d+)?)?)?(?:Z|[+-][\d:]{2,5})?)?")
CTIME = re.compile(r"[A-Za-z]{3} (\w{3}) +(\d\d?) (\d\d:\d\d:\d\d(?: [A-Z]{3,4})?) (\d{4})")
COMPACT = re.compile(
    r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)(?:T?(\d\d)(\d\d)(\d\d(?:\.\d+)?)?(Z|[+-]\d{4})?)?"
)
UNSIGNED_ZONE = re.compile(rf"{_DATE}[ t]\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?\d\d:?\d\d", re.IGNORECASE)
_SHORT_DATE = re.compile(r"\D{0,12}(\d\d?)([-/. ]) ?(\d\d?)[-/., ] ?(\d{1,4})", re.ASCII)
_INTO_HOUR = {f"{second // 60:02}:{second % 60:02}": second for second in range(3600)}
# Hours east of UTC. CST, IST and BST each name several zones.
_ZONE_NAMES = (
    {"wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "sast": 2, "jst": 9, "kst": 9}
    | {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "hst": -10}
    | {"awst": 8, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
)
_REMEDY = (
    "Write it as 2024-05-17T09:30:00Z or as seconds since 1970, "
    "or leave the field out with the option `ignore`."
)


def epoch_seconds(count: float) -> float:
    """From seconds, milli-, micro- or nanoseconds, told apart by size. Infinite if implausible."""
    for per_second, earliest in _COUNTS:
        if earliest <= (seconds := count / per_second) < YEAR_2080:
            return seconds
    return math.nan if count != count else math.inf


def offset(sign: str, hours: str, minutes: str | None) -> tzinfo:
    return timezone(timedelta(hours=int(hours), minutes=int(minutes or 0)) * int(sign + "1"))


class TimeReader:
    """Reads one field's times, and finds the order of day and month if it is not given."""

    def __init__(self, field: str, order: Any = None, zone: tzinfo = UTC) -> None:
        self.field, self.order, self._zone = field, order, zone

    def read(self, cells: Cells, lenient: bool = False) -> Floats:
        """Seconds for each cell: NaN for a gap and, if `lenient`, for a word."""
        seconds = self._at_once(cells) if len(cells) > 1 else None
        if seconds is None:
            return np.array(self._one_by_one(listed(cells), lenient), np.float64)
        for row in np.flatnonzero((seconds < _YEAR_1800) | (seconds >= YEAR_2080))[:1].tolist():
            raise self._implausible(listed(cells)[row], row)
        return seconds

    def _at_once(self, cells: Cells) -> Floats | None:
        if is_numeric(cells):
            seconds = np.where(np.isnan(cells), np.nan, np.inf)
            for per_second, earliest in _COUNTS:
                fits = (cells >= earliest * per_second) & (cells < YEAR_2080 * per_second)
                np.divide(cells, per_second, out=seconds, where=fits)
            return seconds
        if isinstance(cells, np.ndarray):
            return np.asarray((cells.astype("M8[us]") - _1970) / np.timedelta64(1, "s"))
        if is_arrow(cells) and ISO.fullmatch(first := cells[0].as_py() or ""):
            from shoal.formats.arrow import seconds_in

            zoned = bool(re.search("[Z+-]", first[10:]))
            return seconds_in(cells, zoned) if zoned or self._zone is UTC else None
        return None

    def _one_by_one(self, cells: list[Any], lenient: bool) -> list[float]:
        seconds = []
        hours: dict[tuple[str, str], float] = {}  # so that an hour is parsed once
        for row, cell in enumerate(cells):
            into_hour = None
            if type(cell) is str:
                before, _, after = cell.partition(":")
                hour, into_hour = (before, after[5:]), _INTO_HOUR.get(after[:5])
                if into_hour is not None and hour in hours:
                    seconds.append(hours[hour] + into_hour)
                    continue
            try:
                found = self._seconds(cell, cells)
            except Invalid as error:
                error.row, error.field = row, self.field
                raise
            except (ValueError, OverflowError):
                if not lenient or any(map(str.isdigit, str(cell))):
                    detail = f"{str(cell)[:60]!r} is not a time."
                    raise Invalid(detail, _REMEDY, row=row, field=self.field) from None
                found = math.nan
            if found < _YEAR_1800 or found >= YEAR_2080:
                raise self._implausible(cell, row)
            seconds.append(found)
            if into_hour is not None:
                hours[hour] = found - into_hour
        return seconds

    def _implausible(self, cell: object, row: int) -> Invalid:
        detail = f"{str(cell)[:60]} in {self.field!r} is not a plausible time."
        return Invalid(detail, _REMEDY, row=row, field=self.field)

    def _seconds(self, cell: object, column: list[Any]) -> float:
        if type(cell) is int or type(cell) is float:
            return epoch_seconds(cell)
        if cell is None or (text := " ".join(str(cell).split())).lower() in MISSING_WORDS:
            return math.nan
        if ISO.fullmatch(text) and text[11:13] < "24":
            moment = datetime.fromisoformat(text)
            return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()
        if text[-1] == "]":  # Java names the zone after its offset
            text = re.sub(r"(?:(?<=[+-]\d\d:\d\d)|(?<=Z))\[[\w/+-]+\]$", "", text)
        if match := CTIME.fullmatch(text):
            text = match.expand(r"\2 \1 \4 \3")
        if match := MOMENT.fullmatch(text):
            return self._moment(match, column)
        if (match := COMPACT.fullmatch(text)) and "T" in text:
            return self._seconds(spelt_out(match), column)
        if UNSIGNED_ZONE.fullmatch(text):
            raise Invalid(f"The zone in {text!r} has lost its sign.", "Write +02:00 or -02:00.")
        return epoch_seconds(float(text.replace(",", ".")))

    def _moment(self, match: re.Match[str], column: list[Any]) -> float:
        first, second, third, hour, minute, seconds, half = match.groups()[:7]
        utc, sign, hours, minutes, zone_name = match.groups()[7:]
        zone = offset(sign, hours, minutes) if sign else UTC if utc else self._zone
        if zone_name and not sign and zone_name.lower() in _ZONE_NAMES:
            zone = timezone(timedelta(hours=_ZONE_NAMES[zone_name.lower()]))
        elif zone_name and zone is UTC:
            raise Ambiguous(f"The zone {zone_name} is not known.", "Set the option `timezone`.")
        order: str | None
        if first.isalpha():
            order = "mdy"
        elif len(first) == 4 or (self.order == "ymd" and len(third) <= 2):
            order = "ymd"
        elif second.isalpha() or (int(first) == int(second) and len(third) == 4):
            order = "dmy"
        elif (order := self.order or _order_shown(column)) is None:
            raise Ambiguous(
                f"The date in {match[0]!r} can be read in more than one order.",
                "Set the option `date_order` to dmy, mdy or ymd.",
            )
        else:
            self.order = order
        hour = int(hour or 0)
        if half and hour <= 12:
            hour = hour % 12 + (12 if half in "pP" else 0)
        start = _date((first, second, third), order).replace(minute=int(minute or 0), tzinfo=zone)
        start += timedelta(hours=hour)  # loggers end a day at 24:00, and stopwatches run on
        return start.timestamp() + (float(seconds.replace(",", ".")) if seconds else 0.0)


def spelt_out(compact: re.Match[str]) -> str:
    year, month, day, hour, minute, seconds, zone = compact.groups("")
    return f"{year}-{month}-{day}" + (hour and f"T{hour}:{minute}:{seconds or '00'}{zone}")


@lru_cache(maxsize=4096)
def _date(parts: tuple[str, ...], order: str) -> datetime:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    layout = f"{'%Y' if len(year) == 4 else '%y'} {'%b' if month.isalpha() else '%m'} %d"
    return datetime.strptime(f"{year} {month[:3]} {day}", layout)


def _order_shown(cells: Iterable[object]) -> str | None:
    """The order of day, month and year, if these dates read only one way."""
    texts = {cell.partition(":")[0] for cell in cells if isinstance(cell, str)}
    found = [match.groups() for text in texts if (match := _SHORT_DATE.match(text))]
    dates = {(first, second, third) for first, _, second, third in found}
    spans = {}
    for order in "dmy", "mdy", "ymd":
        with suppress(ValueError):
            days = [_date(parts, order) for parts in dates]
            spans[order] = max(days) - min(days)
    if "dmy" in spans and found[0][1] == ".":  # nobody writes the month first with dots
        return "dmy"
    if not spans:
        raise ValueError("no order fits")
    if len(spans) == 1:
        return next(iter(spans))
    if {"dmy", "mdy"} <= spans.keys():
        return None
    # With years of two digits, 24/05/17 is told by the day's changing and not the year's.
    near, far = sorted(spans, key=spans.__getitem__)
    return near if spans[far] - spans[near] > timedelta(days=300) else None
