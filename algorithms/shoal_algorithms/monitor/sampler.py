"""The samples for a baseline in bounded memory: all of them, or evenly spaced pieces."""

from dataclasses import dataclass, field

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.monitor.baseline import Baseline, fit_baseline
from shoal_algorithms.monitor.stays import NO_TIME

MOST_VALUES = 2**22

_PIECE = 32  # samples in a row, so that a piece still shows how neighbours are related
_FEWEST_ROWS = 16 * _PIECE


@dataclass
class Sampler:
    n_features: int
    most_values: int = MOST_VALUES
    count: int = 0
    stride: int = 1  # one piece in this many is kept
    start: float = NO_TIME
    end: float = NO_TIME
    rows: bytearray = field(default_factory=bytearray)  # float64: the gap before it, and readings

    def add(self, x: Floats, times: Floats) -> None:
        """Take x (n, d), oldest first, with its times (n,), NaN where unknown."""
        clock = np.fmax.accumulate(np.append(self.end, times))
        known = np.where(clock > NO_TIME, clock, np.nan)
        if self.start == NO_TIME < clock[-1]:
            self.start = float(np.nanmin(known))
        self.end = float(clock[-1])
        wanted = np.arange(self.count, self.count + len(x)) // _PIECE % self.stride == 0
        self.rows += np.column_stack([np.diff(known), x])[wanted].tobytes()
        self.count += len(x)
        most = max(self.most_values // (self.n_features + 1), _FEWEST_ROWS)
        while len(self.table) > most:
            self.rows = bytearray(self.table[np.arange(len(self.table)) // _PIECE % 2 == 0])
            self.stride *= 2

    @property
    def table(self) -> Floats:
        return np.frombuffer(self.rows).reshape(-1, self.n_features + 1)

    def fit(self) -> Baseline:
        return fit_baseline(self.table[:, 1:].copy(), self.table[:, 0].copy(), self.stride)
