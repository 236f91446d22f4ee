"""The monitor of format 2.

Its baseline had charts for each regime, and an accepted alarm had become one more regime. It goes
on judging by those limits. It knows no stays or missing readings until it is set again.
"""

import math
from typing import Any

import msgspec
import numpy as np

from shoal_algorithms.monitor.alarms import Alarm
from shoal_algorithms.monitor.baseline import ALONE, CURVE, Baseline, Source
from shoal_algorithms.monitor.judge import Judge
from shoal_algorithms.monitor.monitor import SavedMonitor
from shoal_algorithms.monitor.sampler import Sampler
from shoal_algorithms.upgrade import alarms

Record = dict[str, Any]

_STATE = np.dtype(
    [
        *((name, "?") for name in ("abnormal", "stuck", "silent")),
        *((name, "<i8") for name in ("home", "over")),
        *((name, "<f8") for name in ("calm", "calm_needed", "wary")),
        ("cause", "<i8", (2,)),
        *((name, "<f8") for name in ("score", "peak", "clock", "former_clock", "gap")),
        ("blanks", "<i8"),
    ],
    align=True,
)
_LAST, _RUN, _FORMER = 0, 1, 2  # rows of its memory
_DEVIATIONS = 3.0  # that single readings reach


def from_format2(saved: Record, d: int) -> bytes:
    """What `Monitor.load` takes. `saved` has the `seq` and the `clock` added."""
    judge = _judge(saved, d) if saved["baseline"] else None
    begun, ended = (
        [msgspec.convert(alarms.from_format2(each, d), Alarm) for each in saved[part]]
        for part in ("open", "ended")
    )
    monitor = SavedMonitor(
        _sampler(saved["sampler"]),
        judge.save() if judge else None,
        [],
        begun,
        ended,
        saved["raised"],
        saved["raised"],
    )
    return msgspec.msgpack.encode(monitor)


def _baseline(parts: list[bytes], d: int) -> Baseline:
    center, spread, limit, wander, weights, frozen, rest, floor, silent = (
        np.frombuffer(part).copy() for part in parts
    )
    k = len(center) // d
    center, limit, weights = center.reshape(k, d), limit.reshape(k, 2, d), weights.reshape(-1, d, d)
    reach = np.maximum(limit[:, ALONE], _DEVIATIONS * spread.reshape(k, d))
    reach[np.isinf(reach)] = np.nan
    return Baseline(
        regime=np.arange(k, dtype=np.float64),
        size=np.zeros(k),
        passing=np.full(k, math.inf),
        center=center,
        low=np.maximum(center - reach, floor),
        high=center + reach,
        limit=limit,
        max_creep=wander.reshape(2, d),
        weights=-weights * (1 - np.eye(d)),  # they gave the residual, and not the prediction
        curves=np.zeros((0, CURVE, d)),
        calmest=np.zeros((0, d)),
        total=np.zeros(d),
        digit=np.zeros(d),
        drifts=np.zeros(d),
        frozen_after=frozen.reshape(k, d),
        rest=rest,
        missing_after=np.full(d, math.inf),
        swing=np.full(d, math.inf),
        turns=np.full((2, d), math.inf),
        stays=np.full((2, k), math.inf),
        absences=np.full((2, k), math.inf),
        pace=0.0,
        silent_after=silent.item(),
    )


def _judge(saved: Record, d: int) -> Judge:
    judge = Judge(_baseline(saved["baseline"], d), msgspec.convert(saved["source"], Source))
    judge.accepted = [
        Alarm(n, "abnormal", 0, None, accepted=True) for n in saved["source"]["accepted"]
    ]
    states, memory, _ = saved["chart"]
    old, memory = np.frombuffer(states, _STATE)[0], np.frombuffer(memory).reshape(-1, d)
    charts, frozen = judge.charts, judge.timers.frozen
    judge.charted["current"] = old["home"]
    for name in "abnormal", "over", "score", "peak":
        judge.charted[name] = old[name]
    rows = charts.former, charts.distance, charts.creep, charts.smoothed, charts.excess
    for own, each in zip(
        (*rows, charts.moving_range), memory[_FORMER:].reshape(-1, 2, d), strict=True
    ):
        own[:] = each
    charts.tripped[:] = old["abnormal"]
    judge.follow_on(saved["seq"] - 1 - old["blanks"], saved["clock"])
    judge.timed["stuck"], judge.timed["silent"] = old["stuck"], old["silent"]
    judge.timers.trends["last"], frozen["lasted"] = memory[_LAST], memory[_RUN]
    frozen["since_seq"], frozen["since"] = saved["seq"] - 1, saved["clock"]
    return judge


def _sampler(old: dict[str, Any] | None) -> Sampler | None:
    if old is None:
        return None
    sampler = msgspec.convert(old, Sampler)
    sampler.seconds = sampler.end - sampler.start if sampler.end > sampler.start else 0.0
    return sampler
