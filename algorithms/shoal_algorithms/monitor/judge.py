"""Samples judged against a baseline: their scores, and where alarms start and end."""

from dataclasses import replace
from typing import Self

import msgspec
import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.monitor import scoring
from shoal_algorithms.monitor.alarms import Alarm, Change, Kind
from shoal_algorithms.monitor.baseline import Baseline, Source, pick
from shoal_algorithms.monitor.charts import Charts
from shoal_algorithms.monitor.timers import KINDS, Timers
from shoal_algorithms.signal.clock import Ticks, known
from shoal_algorithms.signal.readings import clean


class SavedJudge(msgspec.Struct):
    baseline: dict[str, bytes]
    source: Source
    accepted: list[Alarm]
    charts: list[bytes]
    timers: list[bytes]  # and then the totals


class Judge:
    """What is accepted is kept beside the baseline, which never changes."""

    def __init__(self, baseline: Baseline, source: Source) -> None:
        self.baseline, self.source = baseline, source
        self.charts, self.timers = Charts(baseline), Timers(baseline)
        self.accepted: list[Alarm] = []
        self.sensitivity, self._hold = 1.0, 0.0
        self._total = baseline.total > 0 if baseline.total.any() else None
        self._totals = np.full(len(baseline.total), np.nan)

    def configure(self, sensitivity: float, hold: float) -> None:
        self.sensitivity, self._hold = sensitivity, hold
        self.allow(self.accepted)

    def allow(self, accepted: list[Alarm]) -> None:
        """Take these alarms as normal, in the place of those before."""
        self.accepted = accepted
        self.charts.allow(cover for alarm in accepted for cover in alarm.covers)
        self.timers.allow(accepted, self._hold)

    @property
    def score(self) -> float:
        """Of the latest sample with readings, or NaN."""
        score = self.sensitivity * float(self.charts.state["score"])
        return max(score, float(self.timers.state["overrun"]))

    def judge(
        self, x: Floats, ticks: Ticks, verdicts: tuple[Floats, Bools], first_seq: int, before: float
    ) -> list[Change]:
        """Fill in the next samples' scores and alarms. The one before them had time `before`."""
        if self._total is not None:
            x = clean(x, self._total, self._totals)
        n, charts, timers, changes = len(x), self.charts, self.timers, []
        out, row = (np.empty(n, scoring.PLACE), *verdicts), -1
        while (row := charts.score(x, self.sensitivity, out, row + 1)) < n:
            seq = first_seq + row
            alarm = charts.explain(Alarm(0, "abnormal", seq, known(ticks["time"][row])))
            if not charts.state["abnormal"]:
                end = ticks["time"][row - 1] if row else before
                alarm = replace(alarm, end_seq=seq - 1, end=known(end))
            changes.append(Change(seq, alarm))
        row = -1
        while (row := timers.time(x, ticks, out, first_seq, row + 1)) < n:
            changes += [Change(first_seq + row, alarm) for alarm in timers.changes()]
        return changes

    def restarted(self) -> "Judge":
        """One for a run of its own, which starts where the machine now is."""
        fresh = Judge(self.baseline, self.source)
        fresh.accepted = self.accepted
        fresh.configure(self.sensitivity, self._hold)
        creep = slice(scoring.CREEP, scoring.SMOOTHED)
        fresh.charts.memory[creep] = self.charts.memory[creep]
        fresh.charts.state["home"] = self.charts.state["home"]
        return fresh

    def explain(self, alarm: Alarm) -> Alarm:
        """One that is on, up to the latest sample."""
        if alarm.kind == "abnormal":
            return self.charts.explain(alarm)
        return self.timers.explain(alarm) if alarm.kind in KINDS else alarm

    def reset(self, kind: Kind) -> None:
        """End the alarm of this kind."""
        if kind == "abnormal":
            self.charts.reset()
        else:
            self.timers.reset(kind)

    def select_features(self, columns: Ints) -> "Judge":
        """Keep these columns; -1 stands for a new one, which is not judged."""
        new = Judge(self.baseline.select_features(columns), self.source)
        new.charts.carry_over(self.charts, columns)
        new.timers.carry_over(self.timers, columns)
        new._totals = pick(self._totals, columns, np.nan)
        new.accepted = [alarm.select_features(columns) for alarm in self.accepted]
        new.configure(self.sensitivity, self._hold)
        return new

    def save(self) -> SavedJudge:
        timers = [array.tobytes() for array in (*self.timers.arrays, self._totals)]
        baseline, charts = self.baseline.save(), self.charts.save()
        return SavedJudge(baseline, self.source, self.accepted, charts, timers)

    @classmethod
    def load(cls, saved: SavedJudge, n_features: int) -> Self:
        judge = cls(Baseline.load(saved.baseline, n_features), saved.source)
        judge.charts.load(saved.charts)
        for array, part in zip((*judge.timers.arrays, judge._totals), saved.timers, strict=True):
            array[:] = np.frombuffer(part, array.dtype).reshape(array.shape)
        judge.accepted = saved.accepted
        return judge
