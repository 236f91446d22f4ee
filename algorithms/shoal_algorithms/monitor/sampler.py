"""The samples for a baseline in bounded memory: all of them, or evenly spaced pieces."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.monitor.baseline import MIN_SAMPLES, Baseline, Source
from shoal_algorithms.monitor.fitting import fit_baseline
from shoal_algorithms.online.table import pick
from shoal_algorithms.signal.clock import NO_TIME, Ticks, known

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
    seconds: float = 0.0
    rows: bytearray = field(default_factory=bytearray)  # float64: the gap before it, and readings

    def add(
        self, x: Floats, ticks: Ticks, longest: float = math.inf, until: float = math.inf
    ) -> int:
        """Take x (n, d), oldest first, while under `until` seconds have passed. Says how many.

        Time is counted as the clock saw it pass. A gap of `longest` counts for little.
        """
        rows = np.empty((len(x), x.shape[1] + 1))
        rows[:, 1:] = x
        taken, self.seconds, self.start, self.end = _count_time(
            ticks, longest, until, self.seconds, self.start, self.end, rows
        )
        self._keep(rows[:taken])
        return taken

    def _keep(self, rows: Floats) -> None:
        """Those of every `stride`-th piece. When that is too many, every second piece goes."""
        first, self.count = self.count, self.count + len(rows)
        for piece in range(first // _PIECE, self.count // _PIECE + 1):
            if piece % self.stride == 0:
                at = piece * _PIECE - first
                self.rows += rows[max(at, 0) : at + _PIECE].tobytes()
        most = max(self.most_values // (self.n_features + 1), _FEWEST_ROWS)
        while len(self.table) > most:
            self.rows = bytearray(self.table[np.arange(len(self.table)) // _PIECE % 2 == 0])
            self.stride *= 2

    def add_until(
        self, x: Floats, ticks: Ticks, samples: float, seconds: float
    ) -> tuple[int, bool]:
        """Take x until there are so many samples or seconds. How many it took, and whether so."""
        wanted = int(min(max(samples - self.count, 0), len(x)))
        due = self.add(x[:wanted], ticks[:wanted], seconds, seconds)
        if due == len(x) and self.count < samples:
            return due, False
        # It is due, but waits for enough samples that have readings.
        while np.isfinite(self.table[:, 1:]).any(axis=1).sum() < MIN_SAMPLES:
            if due == len(x):
                return due, False
            self.add(x[due : due + 1], ticks[due : due + 1], seconds)
            due += 1
        return due, True

    def source(self, from_seq: int | None, to_seq: int | None) -> Source:
        return Source(self.count, known(self.start), known(self.end), from_seq, to_seq)

    def select_features(self, columns: Ints) -> Self:
        table = pick(self.table, np.append(0, np.where(columns < 0, -1, columns + 1)), np.nan)
        return replace(self, n_features=len(columns), rows=bytearray(table))

    @property
    def table(self) -> Floats:
        return np.frombuffer(self.rows).reshape(-1, self.n_features + 1)

    def fit(self) -> Baseline:
        return fit_baseline(self.table[:, 1:].copy(), self.table[:, 0].copy(), self.stride)


@kernel
def _count_time(
    ticks: Ticks,
    longest: float,
    until: float,
    seconds: float,
    start: float,
    end: float,
    rows: Floats,
) -> tuple[int, float, float, float]:
    """Write each sample's gap to its row. Returns how many came in time, and the new extent."""
    for i in range(len(ticks)):
        tick = ticks[i]
        # One gap, as after a test sample, must not use up all the time and leave too few samples.
        gap = tick["elapsed"] if tick["elapsed"] < longest else longest / MIN_SAMPLES
        if seconds + gap >= until:
            return i, seconds, start, end
        seconds += gap
        rows[i, 0] = gap if tick["time"] > NO_TIME else math.nan
        if tick["time"] > NO_TIME and not tick["leapt"]:
            end = tick["time"]
            start = min(start, end) if start > NO_TIME else end
    return len(ticks), seconds, start, end
