"""What time each sample has, how long its readings stood, and when there was silence.

A sample counts at its own time, and its readings stand until the next sample. A *leap* is a step
back, or a gap far longer than the recent ones. The sample after it tells what it was: if that one
carries on from before the leap, the leap was a stray timestamp. Otherwise time has really moved.

A few samples in a row whose times are over a year off are strays too, but only hindsight shows it.

A leap forward is a silence if the stream has a regular beat. A stream without one reports on
change, so its readings stand however long the gap. `hold` overrules both.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, inline, kernel, seldom
from shoal_algorithms.errors import Refused
from shoal_algorithms.native import Many, Native
from shoal_algorithms.settings import LONGEST_HOLD

Ticks = NDArray[Any]

NO_TIME = -math.inf
LEAP_GAPS, LEAP_SECONDS = 10.0, 5.0  # a leap is over so many usual gaps, and so long

_GAPS = 32  # that are remembered
_HABIT = 3  # gaps of a length that make it usual
_JITTER, _ON_BEAT = 1.5, 2 / 3  # under a beat, this share of gaps is within this factor of it
_STRETCHES = 8
_FEW = 8  # samples under a clock that was set wrong, and then set again
_LATEST_TIME = 2.5e11  # calendars end in the year 9999

TICK = np.dtype(
    [
        ("seq", "<i8"),
        ("former", "<f8"),  # the time of the sample before it
        ("time", "<f8"),  # its own, or without one that of the sample before it, or NO_TIME
        ("until", "<f8"),  # when the sample before it stopped standing; `time` if this follows on
        ("elapsed", "<f8"),  # seconds that have surely passed, once only, since the last tick
        ("silence", "<f8"),  # seconds of it that the sample before this one has proved to end
        ("leapt", "?"),  # the next sample will tell whether to believe this one
        ("amends", "?"),  # the sample before it was a stray, which belongs at the time before that
        ("late", "?"),  # it did not come in the order of time
    ],
    align=True,
)
STATE = np.dtype(
    [
        ("hold", "<f8"),  # or 0
        ("seq", "<i8"),  # of the next sample
        ("time", "<f8"),  # of the sample that came last
        ("before", "<f8"),  # while that sample's leap is in doubt the time before it, else NaN
        ("unseen", "<f8"),  # seconds of that leap in which no sample is known
        ("silent", "?"),  # and whether they would be a silence
        ("gaps", "<f4", (_GAPS,)),  # a ring
        ("steps", "<i8"),
        ("earliest", "<f8"),  # of all times that are not in doubt
        ("latest", "<f8"),
        ("set_at", "<i8"),  # the `steps` at the last leap that looked like a clock being set
        ("former_extent", "<f8", (2,)),  # `earliest` and `latest` before that
        ("ends", "<f8", (_STRETCHES,)),  # a ring of the times from which the clock stepped back
        ("returns", "<i8"),
    ]
)
_BLANK = np.zeros(1, STATE)
_BLANK["time"] = _BLANK["latest"] = _BLANK["ends"] = NO_TIME
_BLANK["before"], _BLANK["earliest"] = math.nan, math.inf
_BLANK["former_extent"] = math.inf, NO_TIME


class _Arrays(Native):
    states: Ticks


class Clock:
    def __init__(self, hold: float | None = None) -> None:
        """A reading stands for `hold` seconds at most. By default the stream's beat decides."""
        self.states = np.frombuffer(bytearray(_BLANK.tobytes()), STATE)
        self.state, self._arrays = self.states[0], _Arrays(self.states)
        self.hold = hold

    def read(self, times: Floats) -> Ticks:
        """A `TICK` for each of the next samples. NaN is a sample without a time or readings."""
        return read_all([self], times, np.array([0, len(times)]))

    @property
    def hold(self) -> float | None:
        return float(self.state["hold"]) or None

    @hold.setter
    def hold(self, seconds: float | None) -> None:
        self.state["hold"] = seconds or 0

    @property
    def seq(self) -> int:
        """Of the next sample."""
        return int(self.state["seq"])

    @seq.setter
    def seq(self, seq: int) -> None:
        self.state["seq"] = seq

    @property
    def time(self) -> float:
        """Of the sample that came last, or NO_TIME."""
        return float(self.state["time"])

    @property
    def extent(self) -> tuple[float, float]:
        """The earliest and the latest time, or NO_TIME."""
        time = self.time
        return min(float(self.state["earliest"]), time), max(self.latest, time)

    @property
    def latest(self) -> float:
        return float(self.state["latest"])

    @property
    def beat(self) -> float:
        """The seconds between samples, or 0 if they are not regular."""
        return _beat(self.states)

    @property
    def patience(self) -> float:
        """The seconds without a sample that would now be a silence."""
        return _patience(self.states)

    def expect(self, times: Floats) -> Self:
        """Take the beat from the first of the samples to come, which hindsight allows."""
        first = times[: 8 * _GAPS]
        gaps = np.abs(np.diff(first[np.isfinite(first)]))
        gaps = gaps[gaps > 0][:_GAPS]
        self.state["gaps"][: len(gaps)], self.state["steps"] = gaps, len(gaps)
        return self

    def load(self, saved: bytes) -> None:
        """Take the bytes of `states`."""
        self.states.view(np.uint8)[:] = np.frombuffer(saved, np.uint8)
        if min(self.state["steps"], self.state["returns"]) < 0:
            raise Refused("its clock is damaged")


def read_all(clocks: Sequence[Clock], times: Floats, bounds: Ints) -> Ticks:
    """`read` for each of the clocks, of which the m-th has the times from `bounds[m]` on."""
    ticks = np.empty(len(times), TICK)
    _tick_all(Many([clock._arrays for clock in clocks]), bounds, times, ticks)
    return ticks


def known(time: float) -> float | None:
    return None if time == NO_TIME else float(time)


def in_hindsight(times: Floats, hold: float | None = None) -> tuple[Floats, Floats]:
    """Each sample's time and until when it stood, had these (n,) come in the order of time.

    A stray that lies far outside the others' times is put at the time of the sample before it.
    """
    clock = Clock(hold).expect(times)
    ticks = clock.read(times)
    times, is_stray = ticks["time"].copy(), np.append(ticks["amends"][1:], False)
    timed = np.flatnonzero(times > NO_TIME)
    jumps = timed[1:][np.abs(np.diff(times[timed])) > LONGEST_HOLD].tolist()
    for first, stop in pairwise(jumps):
        if stop - first < _FEW and abs(times[stop] - times[first - 1]) < LONGEST_HOLD:
            is_stray[first:stop] = True
    sure, reach = times[~is_stray], _reach(clock.states)
    wrong = is_stray & ((times < sure.min() - reach) | (times > sure.max() + reach))
    times = times[np.maximum.accumulate(np.where(wrong, 0, np.arange(len(times))))]
    order = np.argsort(times, kind="stable")
    ordered = times[order]
    until = ordered.copy()
    until[:-1] = Clock(hold).expect(ordered).read(ordered)["until"][1:]
    if not hold and ordered[0] > NO_TIME:
        # No reading stands across the time between two unrelated pushes, such as a test and a log.
        stood, neighbours = until[:-1] - ordered[:-1], np.abs(np.diff(order)) == 1
        longest = stood[neighbours].max(initial=0) or math.inf
        unrelated = np.flatnonzero(stood > LEAP_GAPS * longest)
        until[unrelated] = ordered[unrelated]
    until[order] = until.copy()
    return times, until


@kernel
def _tick_all(clocks: Many[_Arrays], bounds: Ints, times: Floats, ticks: Ticks) -> None:
    for m in range(len(bounds) - 1):
        for i in range(bounds[m], bounds[m + 1]):
            _tick(clocks[m].states, ticks[i], times[i])


@inline
def _tick(states: Ticks, tick: np.void, time: float) -> None:
    state = states[0]
    tick["seq"], tick["former"] = state["seq"], state["time"]
    tick["elapsed"] = tick["silence"] = 0.0
    tick["leapt"] = tick["amends"] = tick["late"] = False
    state["seq"] += 1
    if not abs(time) < _LATEST_TIME:
        tick["until"] = state["time"]
    elif state["time"] == NO_TIME:
        tick["until"] = NO_TIME
        state["time"] = state["earliest"] = state["latest"] = time
    else:
        if not math.isnan(state["before"]):
            _settle_leap(states, tick, time)
        _step(states, tick, time)
    tick["time"] = state["time"]


@inline
def _step(states: Ticks, tick: np.void, time: float) -> None:
    state = states[0]
    before, gap = state["time"], time - state["time"]
    state["time"] = time
    if gap < 0 or 0 < state["hold"] < gap or _is_long(states, gap):
        _leap(states, tick, before)
        return
    tick["until"], tick["late"] = time, tick["amends"] or time < state["latest"]
    tick["elapsed"] += gap
    state["latest"] = max(state["latest"], time)
    if gap > 0:
        _note_gap(state, gap)


@seldom
def _leap(states: Ticks, tick: np.void, before: float) -> None:
    state = states[0]
    time, known = state["time"], before
    for end in state["ends"]:  # after late history, the clock returns to where it had been
        if end <= time:
            known = max(known, end)
    state["before"], state["unseen"] = before, max(time - known, 0.0)
    state["silent"] = state["unseen"] > _patience(states)
    tick["leapt"], tick["late"] = True, tick["amends"] or time < state["latest"] or known > before
    if time < before or known > before:
        tick["until"] = before
    else:
        tick["until"] = before + state["hold"] if state["silent"] else time


@seldom
def _settle_leap(states: Ticks, tick: np.void, time: float) -> None:
    """Decide by the `time` of the sample after a leap whether the leap was real."""
    state = states[0]
    before, leap, reach = state["before"], state["time"], _reach(states)
    state["before"] = math.nan
    falls_back = before < leap and time < leap - min(reach, (leap - before) / 2)
    resumes = leap < before <= time <= before + min(reach, (time - leap) / 2)
    if falls_back or resumes:
        state["time"], tick["amends"] = before, True
        return
    stands_out = 0 < LEAP_GAPS * (time - leap) < abs(leap - before)
    if stands_out and state["steps"] == 0 and state["returns"] == 0:
        # A lone first sample, far from the log that follows, was a test. The stream starts here.
        state["earliest"] = state["latest"] = leap
        return
    if stands_out and abs(leap - before) > LONGEST_HOLD:
        _note_setting(state)
    state["earliest"], state["latest"] = min(state["earliest"], leap), max(state["latest"], leap)
    # A first leap of over a year is a clock being set, in which no time has passed.
    unseen = state["unseen"]
    if unseen <= LONGEST_HOLD or _count_between(state["gaps"], LONGEST_HOLD / 2, math.inf):
        tick["elapsed"], tick["silence"] = unseen, unseen * state["silent"]
    if leap < before:
        state["ends"][state["returns"] % _STRETCHES] = before
        state["returns"] += 1
    elif unseen:
        _note_gap(state, unseen)


@inline
def _note_setting(state: np.void) -> None:
    """The clock was set. If its last setting held for only a few samples, their times are void."""
    former = state["former_extent"]
    if state["steps"] - state["set_at"] < _FEW:
        state["earliest"], state["latest"] = former[0], former[1]
    former[0], former[1], state["set_at"] = state["earliest"], state["latest"], state["steps"]


@inline
def _note_gap(state: np.void, gap: float) -> None:
    state["gaps"][state["steps"] % _GAPS] = gap
    state["steps"] += 1


@inline
def _is_long(states: Ticks, gap: float) -> bool:
    """Whether a gap is beyond `_reach`, which is slower to find."""
    if gap <= LEAP_SECONDS:
        return False
    state, alike = states[0], 0
    for i in range(_GAPS):
        alike += gap <= LEAP_GAPS * state["gaps"][i]
    return bool(alike < _HABIT and gap > _reach(states)) or gap > LONGEST_HOLD


@kernel
def _reach(states: Ticks) -> float:
    """The longest gap that is no leap: ten times the longest that is usual."""
    gaps = states[0]["gaps"][: min(states[0]["steps"], _GAPS)]
    if not len(gaps):
        return LONGEST_HOLD
    usual = _nth_longest(gaps, min(_HABIT, (len(gaps) + 1) // 2))
    return min(max(LEAP_GAPS * usual, LEAP_SECONDS), LONGEST_HOLD)


@kernel
def _beat(states: Ticks) -> float:
    gaps = states[0]["gaps"][: min(states[0]["steps"], _GAPS)]
    median = _nth_longest(gaps, len(gaps) // 2 + 1)
    near = _count_between(gaps, median / _JITTER, median * _JITTER)
    return median if near >= max(_HABIT, _ON_BEAT * len(gaps)) else 0.0


@kernel
def _patience(states: Ticks) -> float:
    if states[0]["hold"]:
        return float(states[0]["hold"])
    return _reach(states) if _beat(states) else LONGEST_HOLD


@helper
def _nth_longest(gaps: Floats, n: int) -> float:
    found, too_long = 0.0, math.inf
    for gap in gaps:
        if found < gap < too_long:
            if _count_between(gaps, gap, math.inf) >= n:
                found = gap
            else:
                too_long = gap
    return found


@helper
def _count_between(gaps: Floats, low: float, high: float) -> int:
    count = 0
    for gap in gaps:
        count += low <= gap <= high
    return count
