"""Times as devices and spreadsheets write them, to seconds since the epoch."""

import math
import re
from bisect import bisect
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from shoal.errors import Invalid
from shoal.formats.blocks import Ambiguous, Cells
from shoal.formats.options import MISSING_WORDS, ReadOptions
from shoal_algorithms.arrays import Floats

TIME_NAMES = frozenset({"time", "timestamp", "ts"})

LAST_SECOND = 10**11  # the year 5138: a larger number counts milli-, micro- or nanoseconds
_PER_SECOND = (1, 10**3, 10**6, 10**9)
_UNIT_ENDS = [LAST_SECOND * per_second for per_second in _PER_SECOND]
_EPOCH = np.datetime64(0, "us")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(\d{1,4}|[a-z]{3,9})[-/. ] ?(\d\d?|[a-z]{3,9})[-/., ] ?(\d{1,4})"
)
_CLOCK = r"(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:[.,]\d{1,9})?))? ?(?:([ap])\.?m\.?)?"
_ZONE = r" ?(z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?(?: ([a-z]{2,4}t))??"
# Hours east of UTC. CST, IST and BST each name several zones.
_ZONE_NAMES = (
    {"wet": 0, "west": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "sast": 2, "jst": 9, "kst": 9}
    | {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "hst": -10}
    | {"awst": 8, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
)
_SHORT_DATE = re.compile(r"\D{0,12}(\d\d?)([-/. ]) ?(\d\d?)[-/., ] ?(\d{1,4})", re.ASCII)
CTIME = re.compile(r"[A-Za-z]{3} (\w{3}) +(\d\d?) (\d\d:\d\d:\d\d(?: [A-Z]{3,4})?) (\d{4})")
_INTO_HOUR = {f"{second // 60:02}:{second % 60:02}": second for second in range(3600)}
CLOCK = re.compile(_CLOCK + _ZONE, re.IGNORECASE | re.ASCII)
MOMENT = re.compile(f"{_DATE}(?:[ t_,]{{1,3}}{_CLOCK}{_ZONE})?", re.IGNORECASE | re.ASCII)


def is_time_field(name: str, options: ReadOptions) -> bool:
    return name.lower() in TIME_NAMES or name == options.time_field


def epoch_seconds(number: float) -> float:
    """Seconds from a count of seconds, milli-, micro- or nanoseconds, told apart by size."""
    return number / _PER_SECOND[bisect(_UNIT_ENDS, abs(number))]


class TimeReader:
    """Reads one field's times. The order of day and month, once known, holds for later calls."""

    def __init__(self, field: str, options: ReadOptions, zone: tzinfo = UTC) -> None:
        self.field = field
        self.order: str | None = options.date_order
        self._zone = ZoneInfo(options.timezone) if options.timezone else zone

    def read(self, cells: Cells) -> Floats:
        """Seconds for each cell, NaN for an empty one."""
        if isinstance(cells, np.ndarray):
            if cells.dtype.kind == "M":
                return np.asarray((cells.astype("M8[us]") - _EPOCH) / np.timedelta64(1, "s"))
            if cells.dtype.kind in "fi":
                with np.errstate(all="ignore"):
                    numbers = cells.astype(np.float64)
                if not (np.abs(numbers) >= LAST_SECOND).any():
                    return numbers
            return self.read(cells.tolist())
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
                try:
                    seconds.append(self._seconds(cell))
                except _OrderUnknown:
                    self._settle_order(cells, row)
                    seconds.append(self._seconds(cell))
                if into_hour is not None:
                    hours[hour] = seconds[-1] - into_hour
            except _ZoneUnknown as name:
                detail, remedy = f"The zone {name} is not known.", "Set the option `timezone`."
                raise Ambiguous(detail, remedy, row=row, field=self.field) from None
            except (ValueError, OverflowError, IndexError):
                raise Invalid(
                    f"{str(cell)[:60]!r} is not a time.",
                    "Write it as 2024-05-17T09:30:00Z or as seconds since 1970, "
                    "or leave the field out with the option `ignore`.",
                    row=row,
                    field=self.field,
                ) from None
        return np.array(seconds)

    def _settle_order(self, cells: Sequence[object], row: int) -> None:
        self.order = _order_shown(cells)
        if self.order is None:
            raise Ambiguous(
                f"In {cells[row]!r} either the day or the month could come first.",
                "Set the option `date_order` to dmy or mdy.",
                row=row,
                field=self.field,
            )

    def _seconds(self, cell: object) -> float:
        if type(cell) is int or type(cell) is float:
            return epoch_seconds(cell) if cell == cell else math.nan
        if cell is None:
            return math.nan
        if not isinstance(cell, str | date):
            raise ValueError(cell)
        text = str(cell).strip()
        if text[4:5] == "-" or text[8:9] == "T":
            with suppress(ValueError):
                moment = datetime.fromisoformat(text)
                return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()
        if match := MOMENT.fullmatch(text):
            return self._moment(match)
        if text.lower() in MISSING_WORDS:
            return math.nan
        if match := CTIME.fullmatch(text):
            return self._seconds(match.expand(r"\2 \1 \4 \3"))
        if text != (spaced := " ".join(text.split())):
            return self._seconds(spaced)
        return epoch_seconds(float(text.replace(",", ".")))

    def _moment(self, match: re.Match[str]) -> float:
        first, second, third, hour, minute, seconds, half = match.groups()[:7]
        utc, sign, hours, minutes, zone_name = match.groups()[7:]
        zone = UTC if utc else self._zone
        if sign:
            zone = timezone(
                timedelta(hours=int(hours), minutes=int(minutes or 0)) * int(sign + "1")
            )
        elif zone_name and zone_name.lower() in _ZONE_NAMES:
            zone = timezone(timedelta(hours=_ZONE_NAMES[zone_name.lower()]))
        elif zone_name and zone is UTC:
            raise _ZoneUnknown(zone_name)
        hour = int(hour or 0)
        if half and hour <= 12:
            hour = hour % 12 + (12 if half in "pP" else 0)
        year, month, day = self._date(first, second, third)
        start = datetime(year, month, day, hour % 24, int(minute or 0), tzinfo=zone)
        if hour >= 24:  # loggers end a day at 24:00, and stopwatches run on
            start += timedelta(days=hour // 24)
        return start.timestamp() + (float(seconds.replace(",", ".")) if seconds else 0.0)

    def _date(self, first: str, second: str, third: str) -> tuple[int, int, int]:
        if first.isalpha():
            year, month, day = third, first, second
        elif len(first) == 4 or (self.order == "ymd" and len(third) <= 2):
            year, month, day = first, second, third
        elif second.isalpha() or self.order == "dmy" or int(first) == int(second):
            year, month, day = third, second, first
        elif self.order == "mdy":
            year, month, day = third, first, second
        elif self.order is None:
            raise _OrderUnknown
        else:
            raise ValueError("the year does not come first")
        century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
        number = _MONTHS.index(month[:3].lower()) + 1 if month.isalpha() else int(month)
        return century + int(year), number, int(day)


def _order_shown(cells: Iterable[object]) -> str | None:
    """The order of day, month and year, if these dates read only one way."""
    texts = {cell.partition(":")[0] for cell in cells if isinstance(cell, str)}
    dates = [match.groups() for text in texts if (match := _SHORT_DATE.match(text))]
    firsts, seconds, thirds = ({int(date[part]) for date in dates} for part in (0, 2, 3))
    if max(seconds, default=0) > 12:
        return "mdy"
    if max(firsts, default=0) > 12:
        # With years of two digits, 24/05/17 is told by the day's changing and not the year's.
        year_first = max(firsts) > 31 or (len(firsts) == 1 and len(thirds) > 1)
        return "ymd" if year_first and max(thirds) <= 31 else "dmy"
    # Nobody writes the month first with dots.
    return "dmy" if any(date[1] == "." for date in dates) else None


class _ZoneUnknown(Exception):
    pass


class _OrderUnknown(Exception):
    pass
