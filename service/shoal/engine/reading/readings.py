"""A span of a stream, ready to draw against time: its readings, and the stays in each regime."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from shoal.engine.offload import offload
from shoal.engine.reading.envelope import Envelope
from shoal.engine.reading.history import scan_window
from shoal.engine.reading.timeline import read_episodes
from shoal.engine.span import Span
from shoal.engine.state.stream import Stream
from shoal.errors import Invalid
from shoal.store.connection import Redis
from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.history.logs import Records
from shoal_algorithms.model import Model
from shoal_algorithms.signal.clock import NO_TIME

MAX_FEATURES = 16
MAX_REGIMES = 12


async def read(
    redis: Redis, stream: Stream, span: Span, features: Sequence[str], points: int
) -> dict[str, Any]:
    """Its size depends on `points`, and not on the length of the span."""
    if unknown := set(features) - set(stream.features):
        raise Invalid(
            f"the stream has no feature {min(unknown)!r}",
            "Read it for its features.",
            field="feature",
        )
    features = features or stream.features[:MAX_FEATURES]
    model = stream.require_model()
    if span.last:
        oldest = max(span.from_seq or 0, _stop(stream, span) - span.last)
        span = span._replace(from_seq=oldest, last=None)
    episodes, labels = await read_episodes(redis, stream, span)
    columns = [stream.features.index(name) for name in features]
    buckets = await _envelope(redis, stream, _narrowed(span, episodes), columns, points)
    return {
        **_extent(span, buckets, episodes),
        "samples": int(buckets.count.sum()),
        "seq": buckets.seq,
        "time": buckets.time,
        "novel": buckets.novel,
        "readings": [
            {"feature": name, "low": low, "high": high}
            for name, low, high in zip(features, buckets.low.T, buckets.high.T, strict=True)
        ],
        "episodes": len(episodes),
        "regimes": _regimes(model, episodes, labels, points),
    }


def _stop(stream: Stream, span: Span) -> int:
    seen = stream.stats.samples_seen
    return seen if span.to_seq is None else min(seen, span.to_seq + 1)


def _narrowed(span: Span, episodes: Records) -> Span:
    """The window is indexed by seq alone; the episodes say where in it a span of time lies."""
    if len(episodes) and span.since is not None and episodes["start"][0] < span.since:
        span = span._replace(from_seq=max(span.from_seq or 0, int(episodes["start_seq"][0])))
    if len(episodes) and span.to_seq is None and span.until is not None:
        span = span._replace(to_seq=int(episodes["end_seq"][-1]))
    return span


async def _envelope(
    redis: Redis, stream: Stream, span: Span, columns: list[int], points: int
) -> Envelope:
    none = np.empty(0, np.int64), np.empty(0), np.empty(0, bool), np.empty((0, len(columns)))
    buckets = Envelope.of(*none)
    earliest, latest = stream.require_model().clock.extent
    async for page in scan_window(redis, stream, span):
        values = page.rows["values"][:, columns]
        later = Envelope.of(
            page.seq, _unstrayed(page.times, earliest, latest), page.rows["novel"], values
        )
        buckets = await offload(values.nbytes, partial(buckets.extended, later, points))
    return buckets


def _unstrayed(times: Floats, earliest: float, latest: float) -> Floats:
    """A time that the clock did not believe is drawn at that of the sample before it."""
    believed = np.where((earliest <= times) & (times <= latest), np.arange(len(times)), 0)
    return (
        times[np.maximum.accumulate(believed)].clip(earliest, latest) if latest > NO_TIME else times
    )


def _extent(span: Span, buckets: Envelope, episodes: Records) -> dict[str, Any]:
    """From the first sample of the span to its last. Episodes reach further back than readings."""
    stored = len(buckets.seq) > 0
    if stored:
        start_seq, start = buckets.seq.min(), buckets.time[0]
        end_seq, end = buckets.end_seq.max(), buckets.end.max()
    elif len(episodes):
        start_seq, start = episodes["start_seq"][0], episodes["start"].min()
        end_seq, end = episodes["end_seq"][-1], episodes["end"].max()
    else:
        return {"start_seq": None, "end_seq": None, "start": None, "end": None, "timed": True}
    if len(episodes):
        first = episodes[0]
        if span.from_seq is None or first["start_seq"] >= span.from_seq:
            start = min(start, max(episodes["start"].min(), span.since or -np.inf))
        if span.since is None or first["start"] >= span.since:
            start_seq = min(start_seq, max(first["start_seq"], span.from_seq or 0))
    return {
        "start_seq": start_seq,
        "end_seq": end_seq,
        "start": start,
        "end": end,
        "timed": buckets.timed,
    }


def _regimes(
    model: Model, episodes: Records, labels: list[str | None], points: int
) -> list[dict[str, Any]]:
    """The longest regimes by id and label, then the other living ones as one, and the retired."""
    if not len(episodes):
        return []
    episodes = episodes[np.argsort(episodes["start"], kind="stable")]
    keys = episodes["cluster"] * len(labels) + episodes["label"]
    keys, which = np.unique(keys, return_inverse=True)
    ids, places = np.divmod(keys, len(labels))
    lengths = np.bincount(which, episodes["end_seq"] - episodes["start_seq"] + 1)
    living = model.registry.resolve_all(ids) >= 0
    worthy = np.flatnonzero(living | (places > 0))
    own = np.zeros(len(ids), bool)
    own[worthy[np.argsort(-lengths[worthy], kind="stable")[:MAX_REGIMES]]] = True
    lanes: list[tuple[str, Any, str | None, Any]] = []
    for i in np.flatnonzero(own):
        label = labels[places[i]]
        status = "living" if label == model.registry.names.get(ids[i]) else "labelled"
        lanes.append((status if living[i] else "retired", ids[i], label, which == i))
    lanes.append(("others", None, None, (living & ~own)[which]))
    lanes.append(("retired", None, None, (~living & ~own)[which]))
    resolution = [
        (episodes[end].max() - episodes[start].min()) / points
        for start, end in (("start_seq", "end_seq"), ("start", "end"))
    ]
    return [
        {"status": status, "cluster": cluster, "label": label}
        | _stays(episodes, np.flatnonzero(chosen), *resolution)
        for status, cluster, label, chosen in lanes
        if chosen.any()
    ]


def _stays(episodes: Records, rows: Ints, seqs: float, seconds: float) -> dict[str, Any]:
    """Episodes as columns. Those too close to be drawn apart are joined; none is left out."""
    start_seq, end_seq, start, end = (
        episodes[name][rows] for name in ("start_seq", "end_seq", "start", "end")
    )
    apart = (start_seq[1:] - end_seq[:-1] > seqs) | (start[1:] - end[:-1] > seconds)
    first, last = np.append(True, apart), np.append(apart, True)
    return {
        "start_seq": start_seq[first],
        "end_seq": end_seq[last],
        "start": start[first],
        "end": end[last],
    }
