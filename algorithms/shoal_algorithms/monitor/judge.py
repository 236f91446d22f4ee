"""Samples judged against a baseline: their scores, and where alarms start and end."""

import math
from collections.abc import Iterator
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.errors import Refused
from shoal_algorithms.monitor import explaining
from shoal_algorithms.monitor.alarms import Alarm, Change, Kind, switched
from shoal_algorithms.monitor.baseline import GIVEN_OTHERS, Baseline, Source
from shoal_algorithms.monitor.charts import (
    EXCURSION,
    Charts,
    accepting,
    chart_sample,
    new_charts,
    reset,
)
from shoal_algorithms.monitor.timers import (
    KINDS,
    Timers,
    allow,
    new_timers,
    switch_off,
    time_sample,
)
from shoal_algorithms.signal.clock import NO_TIME, Ticks, known
from shoal_algorithms.signal.readings import clean


class SavedJudge(msgspec.Struct):
    baseline: dict[str, bytes]
    source: Source
    accepted: list[Alarm]
    arrays: list[bytes]
    excursions: tuple[bytes, bytes]  # the places of those in use, and they


class Judge:
    """What is accepted is kept beside the baseline, which never changes."""

    def __init__(self, baseline: Baseline, source: Source) -> None:
        """It is ready once it has been configured."""
        self.baseline, self.source = baseline, source
        self.charts, self.timers = new_charts(baseline), new_timers(baseline)
        self.charted, self.timed = self.charts.states[0], self.timers.states[0]
        self.accepted: list[Alarm] = []
        self._hold = 0.0
        self._is_total = baseline.total > 0 if baseline.total.any() else None
        self._totals = np.full(len(baseline.total), np.nan)

    def configure(self, sensitivity: float, hold: float) -> Self:
        self.charted["sensitivity"], self._hold = sensitivity, hold
        self.allow(self.accepted)
        return self

    def allow(self, accepted: list[Alarm]) -> None:
        """Take these alarms as normal, in the place of those before."""
        self.accepted = accepted
        if accepted or len(self.charts.accepted):
            covers = (cover for alarm in accepted for cover in alarm.covers)
            self.charts = accepting(self.charts, self.baseline, covers)
        allow(self.timers, self.baseline, accepted, self._hold)

    @property
    def score(self) -> float:
        """Of the latest sample with readings, or NaN."""
        charted = self.charted
        return float(max(charted["sensitivity"] * charted["score"], self.timed["overrun"]))

    @property
    def silent_after(self) -> float:
        return float(self.timed["silent_after"])

    def follow_on(self, seq: int, time: float) -> None:
        """Take this as the latest sample, if there has been none with readings."""
        if not self.timed["run"]:
            self.timed["seqs"], self.timed["times"] = seq, time

    def judge(self, x: Floats, ticks: Ticks, scores: Floats, alarms: Bools) -> list[Change]:
        """Fill in the next samples' scores and alarms."""
        if self._is_total is not None:
            x = clean(x, self._is_total, self._totals)
        changes, row, was_abnormal = [], -1, self.charted["abnormal"]
        given = self.charts, self.timers, x, ticks, scores, alarms
        while (row := judge_samples(*given, row + 1)) < len(x):
            seq = int(ticks[row]["seq"])
            if self.charted["abnormal"] != was_abnormal:
                was_abnormal = not was_abnormal
                changes.append((seq, self.explain(switched("abnormal", was_abnormal, ticks[row]))))
            changes += [(seq, alarm) for alarm in self._timed_alarms()]
        return changes

    def _timed_alarms(self) -> Iterator[Alarm]:
        """Those that the latest sample starts or ends."""
        state = self.timed
        seqs, times = state["seqs"].tolist(), state["times"].tolist()
        if (ago := int(state["silence"])) >= 0:
            start, end = times[ago + 1], times[ago]
            peak = (end - start) / self.silent_after if start > NO_TIME else 1.0
            yield Alarm(0, "silent", seqs[ago + 1], known(start), seqs[ago], known(end), peak)
        for kind, overrun in zip(KINDS, state["overruns"], strict=True):
            if overrun and not state[kind]:
                state[kind], seq, time = True, seqs[0], times[0]
                if kind != "stay":  # a sensor's alarm dates from when the sensor failed
                    timers = self.timers.by_kind[KINDS[kind][0]]
                    seq, time = min(timers[["since_seq", "since"]][timers["peak"] > 0].tolist())
                yield self.explain(Alarm(0, kind, seq, known(time)))
            elif state[kind] and not overrun:
                yield self.explain(Alarm(0, kind, 0, None, seqs[0] - 1, known(times[1])))
                switch_off(self.timers, kind)

    def fall_silent(self, seconds: float) -> Alarm:
        """The alarm for so long a wait, which the next sample ends."""
        self.timed["silent"] = True
        seq, time = max(int(self.timed["seqs"][0]), 0), known(self.timed["times"][0])
        return Alarm(0, "silent", seq, time, peak=seconds / self.silent_after)

    def explain(self, alarm: Alarm) -> Alarm:
        """One that is on, up to the latest sample."""
        if alarm.kind == "abnormal":
            return explaining.by_charts(alarm, self.baseline, self.charts)
        if alarm.kind in KINDS:
            return explaining.by_timers(alarm, self.baseline, self.timers)
        return alarm

    def reset(self, kind: Kind) -> None:
        """End the alarm of this kind, which is accepted."""
        if kind == "abnormal":
            reset(self.charts)
            return
        switch_off(self.timers, kind)
        if kind == "stuck":
            self.timers.frozen["lasted"] = 0
        if not any(self.timed[each] for each in KINDS):
            self.timed["overrun"] = 0

    # Copies

    def restarted(self) -> "Judge":
        """One for a run of its own, which starts where the machine now is."""
        fresh = Judge(self.baseline, self.source)
        fresh.accepted, fresh.charted["current"] = self.accepted, self.charted["current"]
        fresh.charts.creep[:] = self.charts.creep
        return fresh.configure(self.charted["sensitivity"], self._hold)

    def select_features(self, columns: Ints) -> "Judge":
        """Keep these columns; -1 stands for a new one, which is not judged."""
        new, kept = Judge(self.baseline.select_features(columns), self.source), columns >= 0
        for own, old in zip(new._of_machine(), self._of_machine(), strict=True):
            own[:] = old
        for own, old in zip(new._by_feature(), self._by_feature(), strict=True):
            own[..., kept] = old[..., columns[kept]]
        charts = new.charts
        charts.excursions[..., kept] = self.charts.excursions[..., columns[kept]]
        if not len(charts.weights):  # the regressions have gone
            for each in charts.distance, charts.excess, charts.moving_range, charts.tripped:
                each[GIVEN_OTHERS] = 0
            charts.excursions[:, GIVEN_OTHERS] = 0
        new.accepted = [alarm.select_features(columns) for alarm in self.accepted]
        return new.configure(self.charted["sensitivity"], self._hold)

    def _of_machine(self) -> list[NDArray[Any]]:
        """These, the arrays `_by_feature` and the excursions are all of its state."""
        return [self.charts.states, self.timers.states, self.timers.stay, self.timers.absence]

    def _by_feature(self) -> list[NDArray[Any]]:
        timers = self.timers
        own = timers.trends, timers.frozen_at, timers.frozen, timers.missing, timers.turn
        return [self.charts.memory, self._totals, *own]

    def save(self) -> SavedJudge:
        arrays = [array.tobytes() for array in self._of_machine() + self._by_feature()]
        places = np.flatnonzero(self.charts.excursions["count"])
        excursions = places.tobytes(), self.charts.excursions.take(places).tobytes()
        return SavedJudge(self.baseline.save(), self.source, self.accepted, arrays, excursions)

    @classmethod
    def load(cls, saved: SavedJudge, n_features: int) -> Self:
        judge = cls(Baseline.load(saved.baseline, n_features), saved.source)
        arrays = judge._of_machine() + judge._by_feature()
        for array, part in zip(arrays, saved.arrays, strict=True):
            np.ndarray(array.nbytes, np.uint8, array).data[:] = part
        places, seen = saved.excursions
        judge.charts.excursions.put(np.frombuffer(places, np.int64), np.frombuffer(seen, EXCURSION))
        judge.accepted = saved.accepted
        if not 0 <= judge.charted["current"] < len(judge.baseline.center):
            raise Refused("its charts are damaged")
        return judge


@kernel
def judge_samples(
    charts: Charts,
    timers: Timers,
    x: Floats,
    ticks: Ticks,
    scores: Floats,
    alarms: Bools,
    start: int,
) -> int:
    """From row `start` on. Returns the first row that starts or ends an alarm, or len(x)."""
    charted, timed = charts.states[0], timers.states[0]
    for i in range(start, len(x)):
        was_abnormal, changed, scores[i] = charted["abnormal"], False, math.nan
        point, astray = chart_sample(charts, x[i])
        if point >= 0:
            changed = time_sample(timers, x[i], ticks[i], point, astray)
            scores[i] = max(charted["sensitivity"] * charted["score"], timed["overrun"])
        alarms[i] = charted["abnormal"] or timed["overrun"] > 0
        if changed or charted["abnormal"] != was_abnormal:
            return i
    return len(x)
