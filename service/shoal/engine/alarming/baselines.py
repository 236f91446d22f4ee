"""A stream's baseline: setting it, trying it, and showing what it takes as normal."""

import asyncio
import math
from typing import Any

import orjson

from shoal.engine.reading.history import scan_window
from shoal.engine.span import Span
from shoal.engine.state.monitoring import show_alarm
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.writing.streams import Streams
from shoal.errors import Conflict, NotFound
from shoal.store import alarms
from shoal.store.connection import Redis
from shoal_algorithms.arrays import Floats
from shoal_algorithms.monitor.baseline import Baseline
from shoal_algorithms.monitor.judge import Judge
from shoal_algorithms.monitor.trial import Trial

Json = dict[str, Any]

_NAMED = 5  # readings in a warning


def show_baseline(stream: Stream) -> Json | None:
    judge = stream.model.monitor.judge if stream.model else None
    return _shown(judge, stream) if judge else None


def _shown(judge: Judge, stream: Stream) -> Json:
    def by_feature(ranges: Floats) -> list[Json]:
        pairs = zip(features, ranges.tolist(), strict=True)
        return [{"feature": name, "normal": None if math.isnan(r[0]) else r} for name, r in pairs]

    baseline, features, model = judge.baseline, stream.features, stream.require_model()
    sizes = baseline.regime_sizes().tolist()
    middles = baseline.center[list(map(baseline.main_point, range(len(sizes))))]
    middles[:, baseline.total > 0] = math.nan
    now = model.revisit(middles, [model.samples_seen] * len(sizes), [-1] * len(sizes))
    clusters = [None if cluster < 0 else cluster for cluster in now.cluster.tolist()]
    warnings = _warnings(baseline, features)
    return vars(judge.source) | {
        "accepted": sum(alarm.id > 0 for alarm in judge.accepted),
        "regimes": baseline.n_regimes,
        "silent_after": judge.silent_after,
        "readings": by_feature(baseline.normal_ranges()),
        "totals": [name for name, total in zip(features, baseline.total, strict=True) if total],
        "by_regime": [
            {"cluster": clusters[regime], "label": now.label[regime], "samples": size or None}
            | {"readings": by_feature(baseline.normal_ranges(regime))}
            for regime, size in enumerate(sizes)
        ],
        "thin": bool(warnings),
        "warnings": warnings,
    }


def _warnings(baseline: Baseline, features: tuple[str, ...]) -> list[str]:
    sizes, thin, warnings = baseline.regime_sizes(), baseline.thin_regimes(), []
    if len(thin) == len(sizes):
        warnings.append(f"{sizes.sum()} samples are too few to judge by; give a longer span.")
    else:
        warnings += [f"Regime {r} has only {sizes[r]} samples, too few to judge by." for r in thin]
    if drifting := [name for name, drifts in zip(features, baseline.drifts, strict=True) if drifts]:
        more = f" and {len(drifting) - _NAMED} more" if len(drifting) > _NAMED else ""
        warnings.append(
            f"The span is too short to show how far {', '.join(drifting[:_NAMED])}{more} may "
            "drift, so only a large change there raises an alarm."
        )
    return warnings


def no_baseline(stream: Stream) -> NotFound:
    after = stream.settings.baseline_after
    waiting = f", or wait for baseline_after ({after})" if after else ""
    return NotFound(f"stream {stream.name!r} has no baseline", f"Set one with PUT{waiting}.")


async def try_baseline(streams: Streams, name: str, span: Span, sensitivity: float | None) -> Json:
    """With the alarms that it would have raised. No span means the present baseline, if any."""
    stream = await streams.read(name)
    model = stream.require_model()
    trial = Trial(
        len(stream.features), sensitivity or stream.settings.sensitivity, model.clock.hold
    )
    if span == Span() and (judge := model.monitor.judge):
        judge = trial.borrow(judge)
    else:
        judge = await _fit(streams.redis, stream, span, trial)
    await _judge(streams.redis, stream, trial)
    found = [show_alarm(alarm, stream.features) for alarm in trial.alarms()]
    return _shown(judge, stream) | {"alarms": found}


async def set_baseline(streams: Streams, name: str, span: Span) -> bytes:
    """Fit and judge first and commit afterwards, so that pushes wait for neither."""
    stream = await streams.read(name)
    hold = stream.require_model().clock.hold
    trial = Trial(len(stream.features), stream.settings.sensitivity, hold)
    await _fit(streams.redis, stream, span, trial)
    await _judge(streams.redis, stream, trial)

    async def apply(transaction: Transaction) -> bytes:
        now, finished = transaction.stream, trial.copy()
        if (now.definition.uid, now.features) != (stream.definition.uid, stream.features):
            raise Conflict(f"stream {name!r} changed while it was read", "Send the request again.")
        await _judge(streams.redis, now, finished)
        monitor = now.require_model().monitor
        monitor.take_over(finished.monitor)
        stored = await alarms.read_all(streams.redis, name)
        outdated = [a["id"] for a in stored if monitor.supersedes(a["kind"], a["start_seq"])]
        transaction.writes += alarms.remove(outdated)
        return orjson.dumps(show_baseline(now))

    return await streams.change(name, apply)


async def _fit(redis: Redis, stream: Stream, span: Span, trial: Trial) -> Judge:
    first, last = None, None
    async for samples in scan_window(redis, stream, span):
        trial.add_normal(samples.values, samples.times)
        first, last = int(samples.seq[0]) if first is None else first, int(samples.seq[-1])
    return await asyncio.to_thread(trial.fit, first, last)


async def _judge(redis: Redis, stream: Stream, trial: Trial) -> None:
    """The stored samples that the trial has not seen yet."""
    async for samples in scan_window(redis, stream, Span(from_seq=trial.clock.seq)):
        await asyncio.to_thread(trial.judge, samples.values, samples.times, int(samples.seq[0]))


async def remove_baseline(streams: Streams, name: str) -> None:
    async def apply(transaction: Transaction) -> None:
        if not ((model := transaction.stream.model) and model.monitor.judge):
            raise no_baseline(transaction.stream)
        model.monitor.remove_baseline()

    await streams.change(name, apply)
