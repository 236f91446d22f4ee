"""A baseline from past samples, tried on those that came after them."""

import copy
from typing import Self

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.monitor.alarms import Alarm
from shoal_algorithms.monitor.judge import Judge
from shoal_algorithms.monitor.monitor import MAX_ALARMS, Monitor
from shoal_algorithms.monitor.sampler import Sampler
from shoal_algorithms.signal.clock import Clock, Ticks


class Trial:
    """It touches no model, so it can run while the model goes on. Samples come oldest first."""

    def __init__(self, n_features: int, sensitivity: float, hold: float | None) -> None:
        self.clock, self._sampler = Clock(hold), Sampler(n_features)
        self.monitor = Monitor(n_features).configure(sensitivity, (), self.clock)

    def add_normal(self, x: Floats, times: Floats) -> None:
        self._sampler.add(x, self._ticks(x, times))

    def fit(self, from_seq: int | None, to_seq: int | None) -> Judge:
        """Make the baseline, of the samples that had these seqs."""
        sampler, self._sampler = self._sampler, Sampler(self.monitor.n_features)
        self.clock.seq = (to_seq or 0) + 1
        return self.monitor.begin(sampler.fit(), sampler.source(from_seq, to_seq))

    def borrow(self, judge: Judge) -> Judge:
        """Try a baseline that is in use, with what it has accepted."""
        last = judge.source.to_seq
        self.clock.seq = 0 if last is None else last + 1
        return self.monitor.begin(judge.baseline, judge.source, judge.accepted)

    def alarms(self) -> list[Alarm]:
        return self.monitor.alarms()[-MAX_ALARMS:]

    def judge(self, x: Floats, times: Floats, first_seq: int) -> None:
        self.clock.seq = first_seq
        self.monitor.update(x, self._ticks(x, times))

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.clock = Clock()
        twin.clock.load(self.clock.states.tobytes())
        twin.monitor = Monitor(self.monitor.n_features).load(self.monitor.to_bytes())
        twin.monitor.configure(self.monitor.sensitivity, (), twin.clock)
        return twin

    def _ticks(self, x: Floats, times: Floats) -> Ticks:
        return self.clock.read(np.where(np.isnan(x).all(axis=1), np.nan, times))
