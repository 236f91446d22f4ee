"""A baseline's timers as the latest samples have left them, and what has lasted too long."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.monitor import timing
from shoal_algorithms.monitor.alarms import Alarm, Cover, Kind, Reading, Stay
from shoal_algorithms.monitor.baseline import ALONE, Baseline, pick
from shoal_algorithms.monitor.scoring import Records
from shoal_algorithms.monitor.timing import (
    ABSENCE,
    FROZEN,
    LASTED,
    LIMIT,
    MISSING,
    PEAK,
    SINCE,
    SINCE_SEQ,
    STAY,
    TURN,
    VALUE,
)
from shoal_algorithms.signal.clock import NO_TIME, Ticks, known

KINDS: dict[Kind, list[int]] = {
    "stuck": [FROZEN],
    "missing": [MISSING],
    "stay": [STAY, ABSENCE, TURN],  # the most telling first
}

_ACCEPTED = 2.0  # times a stay or a silence that was accepted, which is allowed from then on


class Timers:
    def __init__(self, baseline: Baseline, measuring: bool = False) -> None:
        self.baseline = baseline
        k, d = baseline.center.shape
        width = max(d, baseline.n_regimes)
        self.states = np.zeros(1, timing.STATE)
        self.state = self.states[0]
        self.state["regime"], self.state["times"] = -1, NO_TIME
        self.timers = np.zeros((timing.TIMERS, timing.TIMER_ROWS, width))
        self.memory, self.frozen_at = np.zeros((timing.MEMORY_ROWS, d)), np.zeros((k, d))
        self.memory[: timing.LEVEL] = math.nan
        self.durations = np.zeros((timing.TIMERS * measuring, timing.DURATION_ROWS, width))
        self.allow([])

    def time(
        self,
        x: Floats,
        ticks: Ticks,
        out: tuple[Records, Floats, Bools],
        first_seq: int,
        start: int,
    ) -> int:
        """Add to scores and alarms up to a row that changes an alarm; return it."""
        state = self.states, self.timers, self.memory, self.frozen_at, self.durations
        given = *state, *self._limits, x, ticks, *out
        return timing.time_samples(*given, first_seq, start)

    def allow(self, alarms: Iterable[Alarm], hold: float = 0) -> None:
        """Take these as normal, in the place of those before. No silence is shorter than `hold`."""
        baseline, limits = self.baseline, self.timers[:, LIMIT]
        d, r = baseline.center.shape[1], baseline.n_regimes
        limits[FROZEN] = 1  # it counts in shares of the limit of each point that it is at
        limits[MISSING, :d], limits[TURN, :d] = baseline.missing_after, baseline.turns[1]
        limits[STAY, :r], limits[ABSENCE, :r] = baseline.stays[1], baseline.absences[1]
        frozen_after = baseline.frozen_after.copy()
        self.silent_after = max(baseline.silent_after, hold)
        for alarm in alarms:
            if alarm.kind == "silent":
                gap = (alarm.end or 0) - (alarm.start or 0)
                self.silent_after = max(self.silent_after, _ACCEPTED * gap)
            for cover in alarm.covers:
                regime = int(baseline.regime[baseline.nearest(np.array(cover.center))])
                for j, timer, lasted in cover.timers:
                    if timer == FROZEN:
                        frozen_after[baseline.regime == regime, j] = math.inf
                    else:
                        place = timer, regime if j < 0 else j
                        limits[place] = max(limits[place], _ACCEPTED * lasted)
        swing = baseline.swing if np.isfinite(baseline.swing).any() else baseline.swing[:0]
        self._limits = (
            *(baseline.regime, r, frozen_after, baseline.rest, baseline.digit, swing),
            *(baseline.normal_ranges(), baseline.pace, baseline.silent_after, self.silent_after),
        )

    def follow_on(self, seq: int, time: float) -> None:
        """Take this as the latest sample, if there has been none with readings."""
        if self.state["regime"] < 0 and not self.state["run"]:
            self.state["seqs"], self.state["times"] = seq, time

    def fall_silent(self, seconds: float) -> Alarm:
        """The alarm for so long a wait, which the next sample ends."""
        self.state["silent"] = True
        seq, time = max(int(self.state["seqs"][0]), 0), known(self.state["times"][0])
        return Alarm(0, "silent", seq, time, peak=seconds / self.silent_after)

    def changes(self) -> Iterator[Alarm]:
        """The alarms that the latest sample starts or ends."""
        state = self.state
        seqs, times = state["seqs"].tolist(), state["times"].tolist()
        if (ago := int(state["silence"])) >= 0:
            start, end = times[ago + 1], times[ago]
            peak = (end - start) / self.silent_after if start > NO_TIME else 1.0
            yield Alarm(0, "silent", seqs[ago + 1], known(start), seqs[ago], known(end), peak)
        for kind, overrun in zip(KINDS, state["overruns"], strict=True):
            if overrun and not state[kind]:
                state[kind] = True
                yield self._begin(kind)
            elif state[kind] and not overrun:
                yield self.explain(Alarm(0, kind, 0, None, seqs[0] - 1, known(times[1])))
                self._forget(kind)

    def _begin(self, kind: Kind) -> Alarm:
        """A sensor's alarm dates from when the sensor failed."""
        seq, time = self.state["seqs"][0], self.state["times"][0]
        if kind != "stay":
            timers = self.timers[KINDS[kind][0]]
            first = np.where(timers[PEAK] > 0, timers[SINCE_SEQ], math.inf).argmin()
            seq, time = timers[[SINCE_SEQ, SINCE], first]
        return self.explain(Alarm(0, kind, int(seq), known(time)))

    def explain(self, alarm: Alarm) -> Alarm:
        """With its peak, readings and covers up to the latest sample."""
        over = [
            (timer, int(j))
            for timer in KINDS[alarm.kind]
            for j in np.argsort(-self.timers[timer, PEAK], kind="stable")
            if self.timers[timer, PEAK, j]
        ]
        if not over:
            return alarm
        covers = tuple(cover for timer, j in over for cover in self._covers(timer, j))
        peak = max(float(self.timers[timer, PEAK, j]) for timer, j in over)
        alarm = replace(alarm, peak=peak, covers=covers)
        if alarm.kind == "stay":
            alarm, over = replace(alarm, stay=self._stay(*over[0])), over[:1]
        return alarm.with_readings([self._reading(timer, j) for timer, j in over])

    def _lasted(self, timer: int, j: int) -> float:
        return float(self.timers[timer, PEAK, j] * self.timers[timer, LIMIT, j])

    def _stay(self, timer: int, j: int) -> Stay:
        baseline = self.baseline
        usual = {STAY: baseline.stays, ABSENCE: baseline.absences, TURN: baseline.turns}[timer]
        return Stay(
            regime=None if timer == TURN else j,
            away=timer == ABSENCE,
            lasted=self._lasted(timer, j),
            longest=float(usual[0, j]),
            unit="seconds" if baseline.pace else "samples",
        )

    def _reading(self, timer: int, j: int) -> Reading:
        """A regime's timer is told by the reading that sets the regime apart."""
        value, regime = self.timers[timer, VALUE, j], None
        if timer in (STAY, ABSENCE):
            regime, j = j, self._telling_feature(j)
            value = self.baseline.center[self._main_point(regime), j]
        elif timer == FROZEN:
            regime = int(self.baseline.regime[self.frozen_at[:, j].argmax()])
        low, high = self.baseline.normal_ranges(regime)[j].tolist()
        return Reading(j, None if timer == MISSING else float(value), (low, high))

    def _main_point(self, regime: int) -> int:
        return int(np.where(self.baseline.regime == regime, self.baseline.size, -1).argmax())

    def _telling_feature(self, regime: int) -> int:
        baseline, point = self.baseline, self._main_point(regime)
        distances = np.abs(baseline.center - baseline.center[point]) / baseline.limit[:, ALONE]
        return int((baseline.size @ np.log1p(distances)).argmax())

    def _covers(self, timer: int, j: int) -> list[Cover]:
        points = np.flatnonzero(self.frozen_at[:, j]).tolist() if timer == FROZEN else [0]
        lasted = math.inf if timer == MISSING else self._lasted(timer, j)
        if timer in (STAY, ABSENCE):
            points, j = [self._main_point(j)], -1
        centers = self.baseline.center[points].tolist()
        return [Cover(tuple(center), timers=((j, timer, lasted),)) for center in centers]

    def _forget(self, kind: Kind) -> None:
        self.state[kind] = False
        self.timers[KINDS.get(kind, []), PEAK] = 0
        if kind == "stuck":
            self.frozen_at[:] = 0

    def reset(self, kind: Kind) -> None:
        """End the alarm, which is accepted."""
        self._forget(kind)
        if kind == "stuck":
            self.timers[FROZEN, LASTED] = 0
        if not any(self.state[each] for each in KINDS):
            self.state["overrun"] = 0

    def carry_over(self, old: "Timers", columns: Ints) -> None:
        d, r = len(columns), self.baseline.n_regimes
        self.states[:] = old.states
        self.timers[:STAY, :, :d] = pick(old.timers[:STAY], columns, 0)
        self.timers[STAY:, :, :r] = old.timers[STAY:, :, :r]
        self.memory, self.frozen_at = pick(old.memory, columns, 0), pick(old.frozen_at, columns, 0)

    @property
    def arrays(self) -> tuple[Records | Floats, ...]:
        """Its state."""
        return self.states, self.timers, self.memory, self.frozen_at
