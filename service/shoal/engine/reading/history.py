"""Reading a stream's stored window."""

import math
import time
from collections.abc import AsyncIterator, Iterable

import numpy as np

from shoal.engine.span import Span as Span
from shoal.engine.state.stream import Stream
from shoal.store import window
from shoal.store.connection import Redis
from shoal.store.rows import Samples


async def scan_window(redis: Redis, stream: Stream, span: Span) -> AsyncIterator[Samples]:
    """The span's samples as of `stream`'s commit, oldest first, a few megabytes at a time."""
    stop = stream.stats.samples_seen
    if span.to_seq is not None:
        stop = min(stop, span.to_seq + 1)
    start = max(stream.window_start, span.from_seq or 0, stop - (span.last or stop))
    arrived_after = _oldest_arrival(stream)
    since = -math.inf if span.since is None else span.since
    until = math.inf if span.until is None else span.until
    n_features = len(stream.features)
    layouts = stream.definition.layouts
    async for samples in window.scan(
        redis, stream.name, n_features, start, stop, arrived_after, layouts
    ):
        if span.since is not None or span.until is not None:
            times = samples.times
            samples = samples[(since <= times) & (times <= until)]
        if len(samples):
            yield samples


async def read_window(
    redis: Redis, stream: Stream, span: Span, limit: int | None = None
) -> Samples:
    """The span's samples, or the oldest `limit` of them."""
    pieces, count = [], 0
    async for samples in scan_window(redis, stream, span):
        pieces.append(samples)
        count += len(samples)
        if limit is not None and count >= limit:
            break
    return Samples.join(pieces, len(stream.features))[:limit]


async def pick_samples(redis: Redis, stream: Stream, seqs: Iterable[int]) -> Samples:
    """Those of these samples that are still in the window, oldest first."""
    kept = range(stream.window_start, stream.stats.samples_seen)
    wanted = np.array(sorted({seq for seq in seqs if seq in kept}), np.int64)
    n_features = len(stream.features)
    return await window.pick(
        redis, stream.name, n_features, wanted, _oldest_arrival(stream), stream.definition.layouts
    )


def _oldest_arrival(stream: Stream) -> float:
    age = stream.settings.window_age
    return time.time() - age if age else 0
