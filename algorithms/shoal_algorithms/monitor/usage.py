"""Time in each regime, summed from quarters of an hour into the periods of a calendar."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import Refused
from shoal_algorithms.monitor.stays import NO_TIME, QUARTER, Records
from shoal_algorithms.monitor.timeline import Resolve, todays_ids

TOTAL = np.dtype([("start", "<f8"), ("cluster", "<i8"), ("samples", "<i8"), ("seconds", "<f8")])

_DAY = 86_400
_UNITS = {"m": 60, "min": 60, "h": 3600, "d": _DAY, "w": 7 * _DAY}
_WORDS = {"hour": "1h", "day": "1d", "week": "1w"}
_MONDAY = 4 * _DAY  # the first after the epoch
_EARLIEST = -6e10  # calendars begin in the year 1


class Calendar:
    """Periods of one length on the clocks of one zone. Weeks begin on Monday."""

    def __init__(self, every: str = "1d", timezone: str = "UTC") -> None:
        match = re.fullmatch(r"(\d{1,4}) ?(m|min|h|d|w)", _WORDS.get(every, every))
        self._length = int(match[1]) * _UNITS[match[2]] if match else 0
        if not self._length or self._length % QUARTER:
            raise Refused("every must be a multiple of 15 minutes, such as 15m, 1h, 8h, 1d or 1w")
        try:
            self.zone: tzinfo = UTC if timezone in ("UTC", "Z") else ZoneInfo(timezone)
        except (KeyError, ValueError, OSError):
            raise Refused(
                f"there is no time zone {timezone!r}; give a name such as Europe/Oslo"
            ) from None

    def starts(self, times: Floats) -> Floats:
        """When the period that holds each of these rising times began."""
        offsets = self._offsets(times)
        local = (times + offsets - _MONDAY) // self._length * self._length + _MONDAY
        if self._length <= 3600:  # the hour that comes twice in autumn is two periods
            return local - offsets
        walls, which = np.unique(local, return_inverse=True)
        epoch = datetime(1970, 1, 1, tzinfo=self.zone)
        starts = [(epoch + timedelta(seconds=max(wall, _EARLIEST))).timestamp() for wall in walls]
        return np.array(starts, np.float64)[which]

    def _offsets(self, times: Floats) -> Floats:
        """The zone's offset at each time, by bisection: it holds for months on end."""
        if not len(times):
            return times
        first, last = (
            datetime.fromtimestamp(max(time, _EARLIEST), self.zone).utcoffset() or timedelta()
            for time in times[[0, -1]].tolist()
        )
        if first == last and times[-1] - times[0] <= 7 * _DAY:
            return np.full(len(times), first.total_seconds())
        return np.concatenate([self._offsets(half) for half in np.array_split(times, 2)])


def sum_usage(rows: Records, calendar: Calendar, resolve: Resolve) -> Records:
    """Rows of the usage log as rows of `TOTAL`, by period and then by today's cluster id."""
    times = rows["start"].copy()
    firsts = np.flatnonzero(np.append(True, times[1:] != times[:-1])[: len(times)])
    quarters = times[firsts]
    timed = quarters > NO_TIME
    quarters[timed] = calendar.starts(quarters[timed])
    starts, period = np.unique(quarters, return_inverse=True)
    clusters = todays_ids(rows, resolve)
    width = int(clusters.max(initial=0)) + 1
    keys = np.repeat(period * width, np.diff(firsts, append=len(rows))) + clusters
    if len(starts) * width <= 4 * len(rows):  # counting is quicker than sorting
        used = np.flatnonzero(np.bincount(keys))
        places = used
    else:
        used, keys = np.unique(keys, return_inverse=True)
        places = np.arange(len(used))
    totals = np.empty(len(used), TOTAL)
    totals["start"], totals["cluster"] = starts[used // width], used % width
    for name in ("samples", "seconds"):
        totals[name] = np.bincount(keys, rows[name])[places]
    return totals
