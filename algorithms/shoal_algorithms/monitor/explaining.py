"""What an alarm says: its peak, the readings at fault, and what accepting it would cover."""

import math
from dataclasses import replace

import numpy as np

from shoal_algorithms.monitor.alarms import Alarm, Cover, Reading, Stay
from shoal_algorithms.monitor.baseline import ALONE, GIVEN_OTHERS, LONGEST, Baseline
from shoal_algorithms.monitor.charts import ABOVE, CLIP, Charts
from shoal_algorithms.monitor.timers import ABSENCE, FROZEN, KINDS, MISSING, STAY, TURN, Timers
from shoal_algorithms.online.table import Records

_MINOR = 0.1  # a reading that was off for under this share of the worst one's time is not listed
_SPIKE = 2.0  # times the next farthest distance, past which the farthest is not accepted
_DOUBTFUL, _OFF, _CULPRIT = range(3)  # how surely a reading is at fault


def by_charts(alarm: Alarm, baseline: Baseline, charts: Charts) -> Alarm:
    seen, counts = charts.excursions, charts.excursions["count"]
    if not counts.any():  # its readings are no features any more
        return alarm
    samples = counts.sum(axis=(0, 2))
    # A reading that is off by itself also spoils the prediction of its partners.
    chart = ALONE if samples[ALONE].max() > _MINOR * samples.max() else GIVEN_OTHERS
    weights = np.where(counts > 0, seen["distance"], 0)[:, chart].sum(axis=(0, 1))
    at_fault = np.flatnonzero(samples[chart] > _MINOR * samples[chart].max())
    order = at_fault[np.argsort(-weights[at_fault], kind="stable")].tolist()
    points = np.flatnonzero(counts.any(axis=(1, 2, 3))).tolist()
    covers = tuple(_cover(baseline, seen, point) for point in points)
    alarm = replace(alarm, peak=float(charts.states[0]["peak"]), covers=covers)
    findings = [_finding(baseline, seen, chart, j) for j in order]
    best = max(certainty for _, certainty in findings)
    readings = [reading for reading, certainty in findings if certainty == best]
    return alarm.with_readings(readings[:1] if best == _DOUBTFUL else readings)


def _finding(baseline: Baseline, excursions: Records, chart: int, j: int) -> tuple[Reading, int]:
    """The reading where it was off the longest, and how surely it is the one at fault."""
    point, side = divmod(int(excursions["count"][:, chart, :, j].argmax()), 2)
    seen, limit = excursions[point, chart, side, j], baseline.limit[point, chart, j]
    value, distance = seen["value"] / seen["count"], seen["distance"] / seen["count"]
    noisy = bool(2 * seen["noisy"] > seen["count"])
    alike = baseline.regime == baseline.regime[point]
    low, high = np.nanmin(baseline.low[alike, j]), np.nanmax(baseline.high[alike, j])
    # Far outside its own range, it needs no other reading to explain a broken relation.
    is_culprit = chart == GIVEN_OTHERS and max(low - value, value - high) > high - low
    if low <= value <= high or (chart == GIVEN_OTHERS and not is_culprit):
        # The range of single readings does not show the fault, but that of their mean does.
        expected = value - (distance if side == ABOVE else -distance) * limit
        reach = limit * (1 if distance > 1 else distance / 2)  # less, if `sensitivity` is high
        expected = np.clip(expected, low, high)
        low, high = max(expected - reach, low), min(expected + reach, high)
    reading = Reading(j, float(value), (float(low), float(high)), noisy)
    if is_culprit:
        return reading, _CULPRIT
    # Another reading's fault may have kept the samples from the point that this one suits.
    others = alike & (np.arange(len(alike)) != point) & (chart == ALONE)
    suits = np.abs(value - baseline.center[others, j]) < baseline.limit[others, ALONE, j]
    looks_normal = low <= value <= high or suits.any()
    return reading, _DOUBTFUL if looks_normal and not noisy else _OFF


def _cover(baseline: Baseline, excursions: Records, point: int) -> Cover:
    center, covered = baseline.center[point], []
    for chart, side, j in np.argwhere(excursions["count"][point]).tolist():
        seen = excursions[point, chart, side, j]
        far = min(seen["farthest"], _SPIKE * max(seen["second"], CLIP))
        far *= baseline.limit[point, chart, j] * (1 if side == ABOVE else -1)
        covered.append((j, chart, side, float(center[j] + far if chart == ALONE else far)))
    return Cover(tuple(center.tolist()), tuple(covered))


def by_timers(alarm: Alarm, baseline: Baseline, timers: Timers) -> Alarm:
    over = [
        (kind, int(j), timer)
        for kind in KINDS[alarm.kind]
        for j in np.argsort(-timers.by_kind[kind]["peak"], kind="stable")
        if (timer := timers.by_kind[kind][j])["peak"]
    ]
    if not over:
        return alarm
    covers = tuple(cover for each in over for cover in _timed_covers(baseline, timers, *each))
    alarm = replace(alarm, peak=max(float(timer["peak"]) for *_, timer in over), covers=covers)
    if alarm.kind == "stay":
        alarm, over = replace(alarm, stay=_stay(baseline, *over[0])), over[:1]
    return alarm.with_readings([_timed_reading(baseline, timers, *each) for each in over])


def _stay(baseline: Baseline, kind: int, j: int, timer: np.void) -> Stay:
    usual = {STAY: baseline.stays, ABSENCE: baseline.absences, TURN: baseline.turns}[kind]
    return Stay(
        regime=None if kind == TURN else j,
        away=kind == ABSENCE,
        lasted=float(timer["peak"] * timer["limit"]),
        longest=float(usual[LONGEST, j]),
        unit="seconds" if baseline.pace else "samples",
    )


def _timed_reading(
    baseline: Baseline, timers: Timers, kind: int, j: int, timer: np.void
) -> Reading:
    """A regime's timer is told by the reading that sets the regime apart."""
    value, regime = timer["value"], None
    if kind in (STAY, ABSENCE):
        regime, center = j, baseline.center[baseline.main_point(j)]
        distances = np.abs(baseline.center - center) / baseline.limit[:, ALONE]
        j = int((baseline.size @ np.log1p(distances)).argmax())
        value = center[j]
    elif kind == FROZEN:
        regime = int(baseline.regime[timers.frozen_at[:, j].argmax()])
    low, high = baseline.normal_ranges(regime)[j].tolist()
    return Reading(j, None if kind == MISSING else float(value), (low, high))


def _timed_covers(
    baseline: Baseline, timers: Timers, kind: int, j: int, timer: np.void
) -> list[Cover]:
    """Regimes are given by points, which another baseline can find among its own."""
    if kind == FROZEN:
        points = np.flatnonzero(timers.frozen_at[:, j]).tolist()
    elif kind in (STAY, ABSENCE):
        points, j = [baseline.main_point(j)], -1
    else:
        points = [0]  # any will do, as the timer is a reading's in all regimes
    lasted = math.inf if kind == MISSING else float(timer["peak"] * timer["limit"])
    centers = baseline.center[points].tolist()
    return [Cover(tuple(center), timers=((j, kind, lasted),)) for center in centers]
