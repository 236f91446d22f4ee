"""Alarms: when they start and end, which readings explain them, and accepting one as normal."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.monitor import chart
from shoal_algorithms.monitor.baseline import Baseline, Summary, pick
from shoal_algorithms.monitor.chart import (
    ALONE,
    COUNT,
    CREEP,
    GIVEN_OTHERS,
    LAST,
    MEAN,
    MOMENT_ROWS,
    RESIDUALS,
    RUN,
    SMOOTHED,
    VARIANCE,
)
from shoal_algorithms.monitor.stays import NO_TIME

Kind = Literal["abnormal", "stuck", "silent"]

MAX_READINGS = 5


@dataclass(frozen=True)
class Reading:
    feature: int  # its column
    value: float  # its mean during the alarm
    normal: tuple[float, float]  # in that regime and, where they tell, given the other readings


@dataclass(frozen=True)
class Alarm:
    id: int
    kind: Kind
    start_seq: int
    start: float | None
    end_seq: int | None = None  # its last sample; for a silence, the sample that ended it
    end: float | None = None
    peak: float = 1.0  # the highest score; for a silence or a frozen run, its length in limits
    readings: tuple[Reading, ...] = ()  # most telling first
    accepted: bool = False
    evidence: bytes = field(
        default=b"", repr=False
    )  # the moments of its samples in each regime, for accepting it

    def moments(self, n_features: int) -> Floats:
        return np.frombuffer(self.evidence).reshape(-1, MOMENT_ROWS, n_features)

    def select_features(self, n_features: int, columns: Ints) -> "Alarm":
        """As it would be with these of its `n_features` columns; -1 stands for a new one."""
        place = {old: new for new, old in enumerate(columns.tolist())}
        kept = (replace(r, feature=place[r.feature]) for r in self.readings if r.feature in place)
        evidence = pick(self.moments(n_features), columns, 0).tobytes()
        return replace(self, readings=tuple(kept), evidence=evidence)


class Chart:
    """A baseline, and how the latest samples compare with it."""

    def __init__(self, baseline: Baseline, clock: float = NO_TIME) -> None:
        self.baseline = baseline
        k, d = baseline.center.shape
        self.states = np.zeros(1, chart.STATE)
        self.state = self.states[0]
        self.state["clock"], self.state["score"] = clock, math.nan
        self.memory, self.moments = np.zeros((chart.MEMORY_ROWS, d)), np.zeros((k, MOMENT_ROWS, d))
        self._limits = (
            baseline.center,
            1 / baseline.limit,
            baseline.wander,
            baseline.weights,
            baseline.frozen_after,
            baseline.rest,
            baseline.silent_after,
        )

    def score(self, x: Floats, times: Floats, scores: Floats, alarms: Bools, start: int) -> int:
        """Fill in the answers from `start` up to a row that starts or ends an alarm; return it."""
        return chart.score_samples(
            self.states, self.memory, self.moments, *self._limits, x, times, scores, alarms, start
        )

    def explain(self, alarm: Alarm) -> Alarm:
        """An alarm that is on, with its peak, readings and evidence up to the latest sample."""
        if alarm.kind == "abnormal":
            moments = self.moments[self.moments[:, COUNT].any(axis=1)]
            readings = self._abnormal_readings(moments)
            peak = float(self.state["peak"])
            return replace(alarm, peak=peak, readings=readings, evidence=moments.tobytes())
        if alarm.kind == "silent":
            return alarm
        baseline, regime, last = self.baseline, self.state["regime"], self.memory[LAST]
        runs = self.memory[RUN]
        frozen = np.argsort(-runs, kind="stable")[: np.count_nonzero(runs > 1)].tolist()
        if not frozen:
            return alarm
        reach = np.maximum(baseline.limit[regime, ALONE], 3 * baseline.spread[regime])
        center = baseline.center[regime]
        readings = tuple(self._reading(j, last[j], center[j], reach[j]) for j in frozen)
        peak = max(alarm.peak, float(runs.max()))
        return replace(alarm, peak=peak, readings=readings)

    def _abnormal_readings(self, moments: Floats) -> tuple[Reading, ...]:
        """For the regime in which the alarm has spent most samples."""
        if not len(moments):
            return ()
        baseline = self.baseline
        samples = _summary(moments[moments[:, COUNT].max(axis=1).argmax()])
        regime = baseline.nearest(samples.mean)
        spread, limit = baseline.spread[regime], baseline.limit[regime]
        offsets = baseline.distances(samples.mean)[regime]
        # A reading that swings both ways has a normal mean, so its typical swing stands for it.
        swings = np.copysign(np.hypot(offsets, baseline.swings(regime, samples)), offsets)
        distances = np.where((np.abs(offsets) <= limit) & (np.abs(swings) > limit), swings, offsets)
        # Creep that was forgiven explains no alarm.
        crept = np.clip(self.memory[CREEP:SMOOTHED] * np.sign(distances), 0, baseline.wander)
        scores = np.abs(distances) / limit - crept
        scores[:, np.isnan(samples.mean)] = -1
        # A reading that is off by itself also spoils the prediction of its partners.
        charts = np.where(scores[ALONE] > 1, ALONE, scores.argmax(axis=0))
        best = np.take_along_axis(scores, charts[None], axis=0)[0]
        order = np.lexsort((-best, scores[ALONE] <= 1))
        readings = []
        for j in order[: min(max(np.count_nonzero(best > 1), 1), MAX_READINGS)].tolist():
            distance, reach = distances[charts[j], j], limit[charts[j], j]
            if charts[j] != GIVEN_OTHERS and abs(distance) > 3 * spread[j] > reach:
                reach = 3 * spread[j]  # the range of single readings, which is what people see
            center = samples.mean[j] - offsets[charts[j], j]
            readings.append(self._reading(j, center + distance, center, reach))
        return tuple(readings)

    def _reading(self, feature: int, value: float, center: float, reach: float) -> Reading:
        low, high, floor = center - reach, center + reach, self.baseline.floor[feature]
        if low < floor < high:  # what the other readings predict may lie wholly below it
            low = floor
        return Reading(feature, float(value), (float(low), float(high)))


def accepting(baseline: Baseline, alarm: Alarm, clock: float) -> Baseline:
    """The baseline with this alarm made normal. `clock` stands for the end of one that is on."""
    moments = alarm.moments(baseline.center.shape[1])
    if alarm.kind == "silent":
        gap = (clock if alarm.end is None else alarm.end) - (alarm.start or 0)
        return replace(baseline, silent_after=max(baseline.silent_after, 2 * gap))
    if alarm.kind == "stuck":
        frozen = [reading.feature for reading in alarm.readings]
        return baseline.allowing_frozen(frozen)
    for regime in moments:
        baseline = baseline.with_regime(_summary(regime))
    return baseline


def _summary(moments: Floats) -> Summary:
    counts = np.where(moments[COUNT] > 0, moments[COUNT], np.nan)
    mean, variance = np.where(moments[COUNT] > 0, moments[[MEAN, VARIANCE]], np.nan)
    return Summary(
        max(float(moments[COUNT].max()), 1),
        mean,
        variance,
        moments[RESIDUALS] / counts,
    )
