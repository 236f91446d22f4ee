"""An alarm: what it says, and what accepting it would make normal."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from shoal_algorithms.arrays import Ints
from shoal_algorithms.online.table import pick
from shoal_algorithms.signal.clock import known

Kind = Literal["rule", "abnormal", "stuck", "missing", "stay", "silent"]  # the most urgent first

MAX_READINGS = 5


@dataclass(frozen=True)
class Reading:
    feature: int  # its column
    value: float | None  # its mean while it was at fault; None if it is missing
    normal: tuple[float | None, float | None]  # in that regime, or given the other readings
    noisy: bool = False  # its fault is that it swings more than it did


@dataclass(frozen=True)
class Stay:
    """What has lasted too long."""

    regime: int | None  # of the baseline; None if a reading has stopped rising and falling
    away: bool  # from that regime, and not in it
    lasted: float
    longest: float  # in the baseline
    unit: Literal["seconds", "samples"]


@dataclass(frozen=True)
class Cover:
    """What an alarm saw at one operating point, by feature."""

    center: tuple[float, ...]  # of that point, by which another baseline finds its own
    # A feature, a chart, a side, and the farthest value or residual.
    excursions: tuple[tuple[int, int, int, float], ...] = ()
    # A feature (-1 for the point's regime), a timer, and how long it lasted.
    timers: tuple[tuple[int, int, float], ...] = ()


@dataclass(frozen=True)
class Alarm:
    id: int
    kind: Kind
    start_seq: int
    start: float | None
    end_seq: int | None = None  # its last sample; for a silence, the sample that ended it
    end: float | None = None
    peak: float = 1.0  # the highest score; for what lasts too long, its length in limits
    readings: tuple[Reading, ...] = ()  # most telling first
    more_readings: int = 0  # that are at fault too
    stay: Stay | None = None
    rule: dict[str, str | int | float] | None = None
    accepted: bool = False
    covers: tuple[Cover, ...] = field(default=(), repr=False)

    @property
    def key(self) -> str:
        """Only one alarm with each is on at a time."""
        return str(self.rule or self.kind)

    def with_readings(self, readings: list[Reading]) -> Self:
        more = max(len(readings) - MAX_READINGS, 0)
        return replace(self, readings=tuple(readings[:MAX_READINGS]), more_readings=more)

    def select_features(self, columns: Ints) -> Self:
        """As it would be with these of its columns; -1 stands for a new one."""
        place = {old: new for new, old in enumerate(columns.tolist())} | {-1: -1}
        kept = (replace(r, feature=place[r.feature]) for r in self.readings if r.feature in place)
        covers = (
            Cover(
                tuple(pick(np.array(cover.center), columns, np.nan).tolist()),
                tuple((place[j], c, s, far) for j, c, s, far in cover.excursions if j in place),
                tuple((place[j], timer, lasted) for j, timer, lasted in cover.timers if j in place),
            )
            for cover in self.covers
        )
        return replace(self, readings=tuple(kept), covers=tuple(covers))


# At this seq an alarm starts, or one ends if it has an `end_seq`. It has no id yet.
Change = tuple[int, Alarm]


def switched(kind: Kind, is_on: bool, tick: np.void) -> Alarm:
    """An alarm that starts with this sample, or else has ended with the one before."""
    seq, time = int(tick["seq"]), known(tick["time"])
    ending = () if is_on else (seq - 1, known(tick["former"]))
    return Alarm(0, kind, seq, time, *ending)
