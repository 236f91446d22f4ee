"""The report: each regime's time, starts and totals by period, and the silence beside them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.history.calendar import Calendar
from shoal_algorithms.history.episodes import Stays, regime_keys
from shoal_algorithms.history.logs import QUARTER, Records
from shoal_algorithms.history.story import Today, distinct, resolved
from shoal_algorithms.signal.clock import NO_TIME

By = Literal["cluster", "label"]

MAX_QUARTERS = 2_500_000  # that held readings may be spread over in one report

_LISTED, _ALL_LISTED = 400, 100_000  # silent periods in a row that are each listed, and in all
_NOTHING = 1e-3  # seconds that are only an error of rounding


@dataclass(frozen=True)
class Asked:
    calendar: Calendar
    by: By = "cluster"
    min_stay: float = 0.0
    since: float = -np.inf
    until: float = np.inf

    def __post_init__(self) -> None:
        if self.by not in get_args(By):
            raise Refused("by must be cluster or label")

    @property
    def bounds(self) -> tuple[float, float]:
        """Widened to quarters of an hour."""
        since, until = np.floor(self.since / QUARTER), np.ceil(self.until / QUARTER)
        return float(since * QUARTER), float(until * QUARTER)


class Sums(NamedTuple):
    """Columns with an entry for a regime in a quarter of an hour, or in a period."""

    start: Floats
    cluster: Ints  # in a period, -1 for a label's row
    label: Ints  # places in `Today.labels`; in a period, 0 for a cluster's row
    samples: Floats
    seconds: Floats
    starts: Floats  # NaN where not known
    totals: Floats  # (n, number of totals), NaN where not all of it is known

    def take(self, chosen: slice | Ints) -> "Sums":
        return Sums._make(column[chosen] for column in self)


class Report(NamedTuple):
    sums: Sums  # by period, then by label or id
    silence: tuple[Floats, Floats]  # the starts of periods, and their seconds of it
    labels: list[str | None]  # that `sums` refers to
    names: Mapping[int, str]  # to show beside ids
    totals: tuple[str, ...]


def report(usage: Records, episodes: Records, today: Today, asked: Asked) -> Report:
    """From rows of the two logs."""
    since, until = asked.bounds
    rows = _by_quarter(usage, episodes, today, asked)
    if since > -np.inf or until < np.inf:
        rows = rows.take(np.flatnonzero((since <= rows.start) & (rows.start < until)))
    sums = _by_period(rows, len(today.labels), asked)
    if since == -np.inf and len(rows.start):  # the log may no longer reach back to the first sample
        since = float(rows.start.min())
    silence = _silence(sums, asked.calendar, max(today.earliest, since), min(today.latest, until))
    shown = today.names if asked.by == "cluster" else {}
    return Report(sums, silence, today.labels, shown, today.totals)


def _by_quarter(usage: Records, episodes: Records, today: Today, asked: Asked) -> Sums:
    """Usage and starts. A stay under `min_stay` is taken from its regime and added to another."""
    stays = Stays.of(episodes, today)
    lasting = stays.lasting(asked.min_stay, asked.by)
    parts = [_used(usage, episodes, today, asked), _started(lasting, asked.by)]
    if lasting is not stays:
        moved = np.flatnonzero(stays.keys(asked.by) != lasting.keys(asked.by))
        parts += _moved(stays, moved, -1, asked), _moved(lasting, moved, 1, asked)
    return Sums._make(map(np.concatenate, zip(*parts, strict=True)))


def _by_period(rows: Sums, n_labels: int, asked: Asked) -> Sums:
    quarters, quarter = _quarters(rows.start)
    ends, timed = np.full(len(quarters), np.inf), quarters > NO_TIME
    quarters[timed], ends[timed] = asked.calendar.periods(quarters[timed])
    starts, first, period = np.unique(quarters, return_index=True, return_inverse=True)
    sums = _summed(rows, starts, period[quarter], n_labels, asked.by)
    # Samples that were sent twice, too long ago to be counted anew, may overfill a period.
    period = np.searchsorted(starts, sums.start)
    filled = np.bincount(period, sums.seconds, len(starts)) / (ends[first] - starts)
    excess = filled.clip(1)[period]
    return sums._replace(seconds=sums.seconds / excess, totals=sums.totals / excess[:, None])


def _quarters(starts: Floats) -> tuple[Floats, Ints]:
    """The distinct ones, and each one's place among them."""
    firsts = np.flatnonzero(np.append(True, starts[1:] != starts[:-1])[: len(starts)])
    quarters, places = np.unique(starts[firsts], return_inverse=True)
    return quarters, np.repeat(places, np.diff(firsts, append=len(starts)))


def _used(usage: Records, episodes: Records, today: Today, asked: Asked) -> Sums:
    """The rows of usage, with one for each quarter through which a reading was held."""
    clusters = resolved(usage["cluster"], today.resolve)
    labels = today.places(clusters, usage["label"])
    # Where no episodes are kept, the starts are not known.
    starts = np.where(usage["seq"] < episodes["seq"].min(initial=2**62), np.nan, 0.0)
    samples, seconds = (usage[name].astype(np.float64) for name in ("samples", "seconds"))
    rows = Sums(usage["start"], clusters, labels, samples, seconds, starts, usage["totals"])
    if not (usage["quarters"] > 1).any():
        return rows
    counts = usage["quarters"].astype(np.int64)
    at, quarters = _each_quarter(rows.start, counts, asked)
    rows, counts = rows.take(at), counts[at]
    return rows._replace(
        start=quarters,
        samples=rows.samples * (quarters == rows.start),
        seconds=rows.seconds / counts,
        totals=rows.totals / counts[:, None],
    )


def _each_quarter(firsts: Floats, counts: Ints, asked: Asked) -> tuple[Ints, Floats]:
    """For so many quarters from each of these on: the row and the start of those asked for."""
    since, until = asked.bounds
    starts, timed = np.maximum(firsts, since), firsts > NO_TIME
    ends = np.minimum(firsts + QUARTER * counts, until)
    spans = np.subtract(ends, starts, out=np.full(len(ends), QUARTER), where=timed)
    spans[firsts + QUARTER * counts < since] = 0
    counts = (spans.clip(0) / QUARTER).astype(np.int64)
    if counts.sum() > MAX_QUARTERS + len(counts):
        raise Refused("this report spans too long a time; narrow it with since and until")
    at = np.repeat(np.arange(len(counts)), counts)
    return at, starts[at] + QUARTER * (np.arange(len(at)) - (np.cumsum(counts) - counts)[at])


def _moved(stays: Stays, chosen: Ints, sign: int, asked: Asked) -> Sums:
    """What these rows add to usage, taking their samples to be evenly spaced."""
    rows = stays.rows[chosen]
    firsts = np.floor(rows["start"] / QUARTER) * QUARTER
    counts = np.ceil((rows["until"] - firsts) / QUARTER).clip(1).astype(np.int64)
    at, quarters = _each_quarter(firsts, counts, asked)
    rows, chosen = rows[at], chosen[at]
    start, whole = rows["start"], rows["until"] - rows["start"]
    step = (rows["end"] - start) / (rows["samples"] - 1).clip(1)
    low, high = (np.clip(edge, start, rows["until"]) for edge in (quarters, quarters + QUARTER))
    before, by_end = (  # how many of its samples came before the quarter, and before its end
        np.ceil((edge - start) / step.clip(_NOTHING)).clip(0, rows["samples"])
        for edge in (quarters, quarters + QUARTER)
    )
    share = np.divide(high - low, whole, out=np.ones(len(rows)), where=whole > 0)
    return Sums(
        start=quarters,
        cluster=stays.clusters[chosen],
        label=stays.labels[chosen],
        samples=sign * (by_end - before),
        seconds=sign * (high - low),
        starts=np.zeros(len(rows)),
        totals=sign * rows["totals"] * share[:, None],
    )


def _started(stays: Stays, by: By) -> Sums:
    firsts = stays.firsts(by)
    quarters = np.floor(stays.rows["start"][firsts] / QUARTER) * QUARTER
    none, one = np.zeros(len(firsts)), np.ones(len(firsts))
    totals = np.zeros((len(firsts), stays.rows["totals"].shape[1]))
    return Sums(quarters, stays.clusters[firsts], stays.labels[firsts], none, none, one, totals)


def _summed(rows: Sums, starts: Floats, period: Ints, n_labels: int, by: By) -> Sums:
    regimes, regime = distinct(regime_keys(rows.cluster, rows.label, n_labels, by))
    used, keys = distinct(period * len(regimes) + regime)
    columns = rows.samples, rows.seconds, rows.starts, *rows.totals.T
    sums = np.array([np.bincount(keys, column, len(used)) for column in columns], np.float64)
    (samples, seconds, started), totals = sums[:3], sums[3:].T
    period, regime = np.divmod(used, max(len(regimes), 1))
    cluster, label = np.divmod(regimes[regime], n_labels)
    summed = Sums(starts[period], cluster - 1, label, samples.clip(0), seconds, started, totals)
    return summed.take(np.flatnonzero((summed.samples > 0) | (summed.seconds > _NOTHING)))


def _silence(sums: Sums, calendar: Calendar, first: float, last: float) -> tuple[Floats, Floats]:
    """The time from `first` to `last` in which no reading stood, by period.

    A very long run of wholly silent periods is one entry.
    """
    if not NO_TIME < first < last:
        return np.empty(0), np.empty(0)
    timed = sums.take(np.flatnonzero(sums.start > NO_TIME))
    starts, ends = calendar.periods(np.union1d(timed.start, [first, last - _NOTHING]))
    gaps = np.flatnonzero(starts[1:] > ends[:-1])
    longest = calendar.length * min(_LISTED, _ALL_LISTED // max(len(gaps), 1))
    points = [  # in steps of half a period, since periods differ in length when clocks change
        np.arange(a, b, calendar.length / 2) if b - a <= longest else [a]
        for a, b in zip(ends[gaps].tolist(), starts[gaps + 1].tolist(), strict=True)
    ]
    starts = np.unique(calendar.periods(np.unique(np.concatenate([starts, *points])))[0])
    seconds = np.diff(np.append(starts, np.inf).clip(first, last))
    seconds -= np.bincount(np.searchsorted(starts, timed.start), timed.seconds, len(starts))
    return starts[seconds > _NOTHING], seconds[seconds > _NOTHING]
