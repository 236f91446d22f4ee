"""The periods of a report: hours, shifts, days or weeks on the clocks of one time zone."""

from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import Refused
from shoal_algorithms.history.logs import HOUR, QUARTER
from shoal_algorithms.settings import stay_seconds

_DAY = 86_400
_WORDS = {"hour": "1h", "day": "1d", "week": "1w"}
_MONDAY = 4 * _DAY  # the first after the epoch
_SHORTEST_SEASON = 21 * _DAY  # no zone changes its clocks and changes them back so soon
_EARLIEST, _LATEST = -6e10, 2.53e11  # calendars run from the year 1 to 9999


class Calendar:
    """Periods of one length on the clocks of one zone. Weeks begin on Monday."""

    def __init__(self, every: str = "1d", timezone: str = "UTC") -> None:
        try:
            self.length = stay_seconds(_WORDS.get(every, every))
        except Refused:
            self.length = 0
        if not self.length or self.length % QUARTER or self.length > _LATEST:
            raise Refused("every must be a multiple of 15 minutes, such as 15m, 1h, 8h, 1d or 1w")
        try:
            self.zone: tzinfo = UTC if timezone in ("UTC", "Z") else ZoneInfo(timezone)
        except (KeyError, ValueError, OSError):
            raise Refused(
                f"there is no time zone {timezone!r}; give a name such as Europe/Oslo"
            ) from None

    def periods(self, times: Floats) -> tuple[Floats, Floats]:
        """The start and the end of the period that holds each of these rising times."""
        offsets = self._offsets(times)
        local = (times + offsets - _MONDAY) // self.length * self.length + _MONDAY
        if self.length <= HOUR:  # the hour that comes twice in autumn is two periods
            return local - offsets, local - offsets + self.length
        walls = np.union1d(local, local + self.length)
        epoch = datetime(1970, 1, 1, tzinfo=self.zone)
        moments = [epoch + timedelta(seconds=wall) for wall in walls.clip(_EARLIEST, _LATEST)]
        edges = np.array([moment.timestamp() for moment in moments])
        at = np.searchsorted(walls, local)
        return edges[at], edges[at + 1]

    def _offsets(self, times: Floats) -> Floats:
        """The zone's offset at each time, by bisection: it holds for months on end."""
        if not len(times):
            return times
        first, last = (
            datetime.fromtimestamp(max(time, _EARLIEST), self.zone).utcoffset() or timedelta()
            for time in times[[0, -1]].tolist()
        )
        if first == last and times[-1] - times[0] <= _SHORTEST_SEASON:
            return np.full(len(times), first.total_seconds())
        return np.concatenate([self._offsets(half) for half in np.array_split(times, 2)])
