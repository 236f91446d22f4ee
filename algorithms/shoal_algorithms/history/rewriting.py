"""Counting the latest samples anew, once the model has redrawn its past or some have come late."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.history import stays
from shoal_algorithms.history.logs import HOUR, QUARTER
from shoal_algorithms.history.story import look_up
from shoal_algorithms.history.timeline import Timeline, follow_all
from shoal_algorithms.signal.clock import NO_TIME, TICK, in_hindsight


class Past(NamedTuple):
    """Samples as they are answered today, with an entry for each in every column."""

    seqs: Ints
    times: Floats
    values: Floats  # (n, totals), the readings that are added up
    clusters: Ints  # -1 for a sample without readings
    labels: NDArray[np.object_]  # None where it goes by its cluster's name
    firm: Bools  # it is not to be taken for a blip

    @classmethod
    def join(cls, pages: Sequence["Past"], stop: int) -> "Past | None":
        """Those that follow one another up to the one before seq `stop`, if any."""
        if not pages:
            return None
        past = cls._make(map(np.concatenate, zip(*pages, strict=True)))
        linked = np.flatnonzero(past.seqs == np.arange(stop - len(past.seqs), stop))
        return cls._make(column[linked[0] :] for column in past) if len(linked) else None


def recount(history: Timeline, past: Past, hold: float | None, names: Mapping[int, str]) -> None:
    """Count the latest samples anew. The history must hold all rows that they are in."""
    count, notes, state = len(past.seqs), history.notes, history.state
    # A sample without readings takes no part: the one before it stands on.
    if not len(rows := np.flatnonzero(past.clusters >= 0)):
        return
    times, until = in_hindsight(past.times[rows], hold)
    readings = np.zeros(past.values.shape)
    readings[rows] = history.totals.read_anew(past.values[rows], times)
    _cut(history, past.seqs[rows], times, until, readings[rows])
    if not past.seqs[0]:
        notes.sizes = {}
    notes.brief = _brief(past.clusters[rows], names)
    # One more tick, of no sample, says how long the last one stood.
    clusters, ticks = np.append(past.clusters, -1), np.zeros(count + 1, TICK)
    ticks["until"] = NO_TIME
    ticks["time"][rows], ticks["until"][np.append(rows[1:], count)] = times, until
    marks = history.marks(past.clusters, past.labels.tolist())
    marks["firm"] |= past.firm
    state["seq"], state["switches"], state["announced"] = past.seqs[0], 0, -1
    lags, bounds = np.zeros(count + 1, np.int64), np.array([0, count + 1])
    follow_all([history], readings, ticks, clusters, lags, marks, bounds)
    state["seq"] -= 1


def _brief(clusters: Ints, names: Mapping[int, str]) -> list[int]:
    """Someone who names a cluster of spikes wants to see them."""
    firsts = np.flatnonzero(np.diff(clusters, prepend=-1))
    lasting = clusters[firsts[np.diff(firsts, append=len(clusters)) >= stays.STEADY]]
    return sorted(names.keys() & set(np.setdiff1d(clusters[firsts], lasting).tolist()))


def _cut(history: Timeline, seqs: Ints, times: Floats, until: Floats, readings: Floats) -> None:
    """Take these samples, which are the latest that had readings, out of the logs."""
    history.count(0, 0)
    episodes, usage = history.held("episodes"), history.held("usage")
    clusters, codes, _ = look_up(episodes, seqs)
    seconds = np.subtract(until, times, out=np.zeros(len(times)), where=until > times)
    amounts = readings * np.where(history.totals.hourly, seconds[:, None] / HOUR, 1.0)
    # Rows that began with these samples go. One that began earlier loses its share of them.
    episodes = episodes[: np.searchsorted(episodes["seq"], seqs[0])]
    usage = usage[: np.searchsorted(usage["seq"], seqs[0])]
    if len(episodes) and episodes[-1]["last_seq"] >= seqs[0]:
        row = episodes[-1]
        own = np.searchsorted(seqs, row["last_seq"], "right")
        row["samples"] -= own
        row["totals"] -= amounts[:own].sum(axis=0)
        row["until"] = np.clip(times[0], row["start"], row["until"])
        row["end"] = max(row["until"] - seconds[0], row["start"])
        row["last_seq"] = seqs[0] - 1
    for at in np.flatnonzero(usage["last_seq"] >= seqs[0]).tolist():
        row = usage[at]
        part = slice(np.searchsorted(seqs, row["last_seq"], "right"))
        its = np.flatnonzero((clusters[part] == row["cluster"]) & (codes[part] == row["label"]))
        _take_out(row, times[its], until[its], amounts[its])
        row["last_seq"] = seqs[0] - 1
    history.hold("episodes", episodes)
    history.hold("usage", usage)


def _take_out(row: np.void, times: Floats, until: Floats, amounts: Floats) -> None:
    """Subtract from a row of usage what these samples had of its quarters of an hour."""
    start, end = row["start"], row["start"] + QUARTER * row["quarters"]
    inside = (times == start) | ((start < times) & (times < end))
    row["samples"] = max(row["samples"] - np.count_nonzero(inside), 0)
    share = inside.astype(np.float64)
    if (stood := until > times).any():
        seconds = np.clip(until[stood], start, end) - np.clip(times[stood], start, end)
        share[stood] = seconds / (until[stood] - times[stood])
        row["seconds"] = max(row["seconds"] - seconds.sum(), 0)
    row["totals"] -= share @ amounts
