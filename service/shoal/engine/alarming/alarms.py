"""A stream's baseline and its alarms."""

import asyncio
import math
import time
from typing import Any

import msgspec
import numpy as np
import orjson

from shoal.engine.reading.history import scan_window
from shoal.engine.span import Span
from shoal.engine.state.monitoring import Evidence, show_alarm
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.writing.streams import Streams
from shoal.errors import Conflict, NotFound
from shoal.store import alarms
from shoal.store.connection import Redis
from shoal_algorithms.monitor.monitor import MAX_ALARMS, source_of
from shoal_algorithms.monitor.sampler import Sampler

Json = dict[str, Any]


def show_baseline(stream: Stream) -> Json | None:
    monitor = stream.model.monitor if stream.model else None
    if not (monitor and monitor.chart and monitor.source):
        return None
    baseline = monitor.chart.baseline
    ranges = zip(stream.features, baseline.normal_ranges().tolist(), strict=True)
    return vars(monitor.source) | {
        "accepted": len(monitor.source.accepted),
        "regimes": len(baseline.center),
        "silent_after": baseline.silent_after,
        "readings": [{"feature": f, "normal": None if math.isnan(r[0]) else r} for f, r in ranges],
    }


def no_baseline(stream: Stream) -> NotFound:
    after = stream.settings.baseline_after
    waiting = f", or wait for baseline_after ({after})" if after else ""
    return NotFound(f"stream {stream.name!r} has no baseline", f"Set one with PUT{waiting}.")


async def set_baseline(streams: Streams, name: str, span: Span) -> bytes:
    """Fit first and commit afterwards, so that pushes do not wait for the fit."""
    stream = await streams.read(name)
    stream.require_model()
    sampler, first, last = Sampler(len(stream.features)), None, None
    async for samples in scan_window(streams.redis, stream, span):
        sampler.add(samples.values, samples.times)
        first, last = int(samples.seq[0]) if first is None else first, int(samples.seq[-1])
    baseline = await asyncio.to_thread(sampler.fit)

    async def apply(transaction: Transaction) -> bytes:
        now = transaction.stream
        if (now.definition.uid, now.features) != (stream.definition.uid, stream.features):
            raise Conflict(f"stream {name!r} changed while it was read", "Send the request again.")
        now.require_model().monitor.set_baseline(baseline, source_of(sampler, first, last))
        return orjson.dumps(show_baseline(now))

    return await streams.change(name, apply)


async def remove_baseline(streams: Streams, name: str) -> None:
    async def apply(transaction: Transaction) -> None:
        if show_baseline(transaction.stream) is None:
            raise no_baseline(transaction.stream)
        transaction.stream.require_model().monitor.set_baseline(None)

    await streams.change(name, apply)


def open_alarms(stream: Stream) -> list[Json]:
    found = stream.model.monitor.open_alarms() if stream.model else []
    return [show_alarm(alarm, stream.features) for alarm in found]


async def read_alarms(redis: Redis, stream: Stream, span: Span) -> list[Json]:
    """Those that start within the span's seqs and overlap its times. Its `last` counts alarms."""
    if stream.model is None or not (monitor := stream.model.monitor).raised:
        return []
    held = [show_alarm(alarm, stream.features) for alarm in monitor.alarms()]
    # One that has just ended is in both, and the stored one is newer.
    by_id = {alarm["id"]: alarm for alarm in (*held, *await alarms.read_all(redis, stream.name))}
    accepted = set(monitor.source.accepted if monitor.source else ())
    found = [
        alarm | {"accepted": alarm["id"] in accepted}
        for alarm in sorted(by_id.values(), key=lambda alarm: (alarm["start_seq"], alarm["id"]))
        if (span.from_seq is None or alarm["start_seq"] >= span.from_seq)
        and (span.to_seq is None or alarm["start_seq"] <= span.to_seq)
        and (span.since is None or alarm["end"] is None or alarm["end"] >= span.since)
        and (span.until is None or (alarm["start"] or 0) <= span.until)
    ]
    return found[-(span.last or 0) :]


async def accept(streams: Streams, name: str, number: int) -> bytes:
    async def apply(transaction: Transaction) -> bytes:
        stream = transaction.stream
        monitor = stream.require_model().monitor
        alarm = next((each for each in monitor.alarms() if each.id == number), None)
        if alarm is None and (stored := await alarms.read_evidence(streams.redis, name, number)):
            evidence = msgspec.msgpack.decode(stored, type=Evidence)
            then = {feature: column for column, feature in enumerate(evidence.features)}
            columns = np.array([then.get(feature, -1) for feature in stream.features])
            alarm = evidence.alarm.select_features(len(then), columns)
        if alarm is None:
            remedy = f"List the stream's alarms; the latest {MAX_ALARMS:,} are kept."
            raise NotFound(f"there is no alarm {number}", remedy)
        if monitor.chart is None:
            raise Conflict(f"stream {name!r} has no baseline to join", "Set one with PUT.")
        quiet = time.time() - (stream.stats.last_arrival or time.time())
        return orjson.dumps(show_alarm(monitor.accept(alarm, quiet), stream.features))

    return await streams.change(name, apply)
