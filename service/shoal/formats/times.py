"""Times as devices and spreadsheets write them, to seconds since the epoch."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from shoal.errors import Invalid
from shoal.formats.blocks import MISSING_WORDS, Floats
from shoal.formats.options import ReadOptions

TIME_NAMES = frozenset({"time", "timestamp", "ts"})

_LAST_SECOND = 1e11  # the year 5138: a larger number counts milli-, micro- or nanoseconds
_EPOCH = np.datetime64(0, "us")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = (
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(\d{1,4}|[a-z]{3,9})[-/. ] ?(\d\d?|[a-z]{3,9})[-/., ] ?(\d{1,4})"
)
_CLOCK = r"(\d\d?)[:.](\d\d)(?:[:.](\d\d(?:[.,]\d{1,9})?))? ?(?:([ap])\.?m\.?)?"
_ZONE = r" ?(z|utc|gmt)? ?(?:([+-])(\d\d?):?(\d\d)?)?(?: [a-z]{3,4})??"
CLOCK = re.compile(_CLOCK + _ZONE, re.IGNORECASE | re.ASCII)
MOMENT = re.compile(f"{_DATE}(?:[ t_,]{{1,3}}{_CLOCK}{_ZONE})?", re.IGNORECASE | re.ASCII)


def is_time_field(name: str, options: ReadOptions) -> bool:
    return name.lower() in TIME_NAMES or name == options.time_field


def epoch_seconds(number: float) -> float:
    """Seconds from a count of seconds, milli-, micro- or nanoseconds, told apart by size."""
    for per_second in (1, 10**3, 10**6, 10**9):
        if abs(number) < _LAST_SECOND * per_second:
            return number / per_second
    raise ValueError("out of range")


class TimeReader:
    """Reads one field's times. The order of day and month, once known, holds for later calls."""

    def __init__(self, field: str, options: ReadOptions, zone: tzinfo = UTC) -> None:
        self.field = field
        self.order: str | None = options.date_order
        self._zone = ZoneInfo(options.timezone) if options.timezone else zone

    def read(self, cells: Sequence[object] | NDArray[Any]) -> Floats:
        """Seconds for each cell, NaN for an empty one."""
        if isinstance(cells, np.ndarray):
            if cells.dtype.kind == "M":
                return (cells.astype("M8[us]") - _EPOCH) / np.timedelta64(1, "s")
            if cells.dtype.kind in "fi" and not (np.abs(cells) >= _LAST_SECOND).any():
                return cells.astype(np.float64)
            return self.read(cells.tolist())
        seconds = []
        for row, cell in enumerate(cells):
            try:
                try:
                    seconds.append(self._seconds(cell))
                except _OrderUnknown:
                    self._settle_order(cells, row)
                    seconds.append(self._seconds(cell))
            except (ValueError, OverflowError):
                raise Invalid(
                    f"{str(cell)[:60]!r} is not a time.",
                    "Write it as 2024-05-17T09:30:00Z or as seconds since 1970, "
                    "or leave the field out with the option `ignore`.",
                    row=row,
                    field=self.field,
                ) from None
        return np.array(seconds)

    def learn_order(self, cells: Iterable[object]) -> bool:
        """Look for a date that reads only one way, and say whether the order is now known."""
        for cell in cells if self.order is None else ():
            match = MOMENT.fullmatch(cell.strip()) if isinstance(cell, str) else None
            if match and len(match[1]) <= 2 and match[2].isdigit():
                # Nobody writes the month first with dots.
                if int(match[1]) > 12 or f"{match[1]}.{match[2]}." in match[0]:
                    self.order = "dmy"
                elif int(match[2]) > 12:
                    self.order = "mdy"
                if self.order:
                    break
        return self.order is not None

    def _settle_order(self, cells: Sequence[object], row: int) -> None:
        if not self.learn_order(cells):
            raise AmbiguousDate(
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
        return epoch_seconds(float(text.replace(",", ".")))

    def _moment(self, match: re.Match[str]) -> float:
        first, second, third, hour, minute, seconds, half, utc, sign, hours, minutes = (
            match.groups()
        )
        zone = UTC if utc else self._zone
        if sign:
            zone = timezone(
                timedelta(hours=int(hours), minutes=int(minutes or 0)) * int(sign + "1")
            )
        hour = int(hour or 0)
        if half and hour <= 12:
            hour = hour % 12 + (12 if half in "pP" else 0)
        year, month, day = self._date(first, second, third)
        start = datetime(year, month, day, hour, int(minute or 0), tzinfo=zone)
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


class AmbiguousDate(Invalid):
    """No date so far shows whether the day or the month comes first; a later one may."""


class _OrderUnknown(Exception):
    pass
