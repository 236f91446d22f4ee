"""Loading a stream: its checkpoint, and the window's tail learned once more."""

from typing import Any, NamedTuple

import numpy as np

from shoal.engine.state import kernels
from shoal.engine.state.stream import Stream
from shoal.errors import Conflict
from shoal.logs import log
from shoal.store import events, window
from shoal.store.commits import Commits, Loaded
from shoal.store.connection import Redis
from shoal.store.snapshot import Snapshot
from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.model import Model

# A stream that does not stay in the cache pays for its tail with every push. At these lengths, all
# that it has paid since its checkpoint is about what a new one costs.
_COLD_TAIL_ENTRIES, _COLD_TAIL_ROWS = 16, 256


async def current(
    commits: Commits, name: str, known: Stream | None, lease: float = 0, read_only: bool = False
) -> Stream | None:
    """The stream as Redis holds it, if it does. Only what `known` lacks is read and learned.

    `known` is used up, unless it is read-only.
    """
    if known:
        return await _current(commits, name, known, lease, read_only)
    async with commits.whole_loads:
        return await _current(commits, name, None, lease, read_only)


async def _current(
    commits: Commits, name: str, known: Stream | None, lease: float, read_only: bool
) -> Stream | None:
    if known:
        seq = known.stats.samples_seen
        last_entry = window.entry_id(seq, known.stats.last_arrival or 0)
        loaded = await commits.load(name, known.stored, seq, last_entry, lease)
    else:
        loaded = await commits.load(name, Snapshot(), 0, "", lease)
    if loaded is None:
        return known.copy() if known and known.read_only and not read_only else known
    if not loaded.snapshot.token:
        return None

    stream = Stream.restore(name, loaded.snapshot)
    await kernels.ready(stream.settings.algorithm)
    if known and loaded.continues:
        stream.model = (known.copy() if known.read_only else known).model
        stream.tail_entries, stream.pace = known.tail_entries, known.pace
        stream.checkpoint_due = known.checkpoint_due
    elif stream.features:
        stream.model = _checkpoint(stream)
    if stream.model and (rows := stream.stats.samples_seen - stream.model.samples_seen):
        await _learn_tail(commits.redis, stream, loaded)
        stream.tail_entries += (entries := len(loaded.entries) // 2)
        if not known and (entries >= _COLD_TAIL_ENTRIES or rows >= _COLD_TAIL_ROWS):
            stream.checkpoint_due = True
    stream.read_only = read_only
    return stream


def _checkpoint(stream: Stream) -> Model:
    saved = stream.stored.checkpoint.model
    try:
        return Model.from_bytes(saved)
    except Refused as error:
        loss = f"is damaged in Redis ({error})" if saved else "is gone from Redis"
        raise Conflict(
            f"the model of stream {stream.name!r} {loss}, and its cluster ids with it",
            "Delete the stream, then import its last export or start it anew.",
        ) from None


class _Tail(NamedTuple):
    x: Floats
    times: Floats
    clusters: Ints
    """As they were answered."""


async def _learn_tail(redis: Redis, stream: Stream, loaded: Loaded) -> None:
    model, tail = stream.require_model(), _read_tail(stream, loaded)
    saved = model.to_bytes(whole=True) if loaded.continues else stream.stored.checkpoint.model
    count = len(tail.x)
    if stream.stored.upgraded or not await stream.pace.run(count, lambda: _repeats(model, tail)):
        # The tail has at most one event for each of its rows.
        latest = await events.read(redis, stream.name, max(stream.stats.events - count, 0), count)
        stream.model = await stream.pace.run(count, lambda: _as_answered(saved, tail, latest))
        stream.checkpoint_due = True
    monitor = stream.require_model().monitor
    # Changes of regime were stored with their samples. Whatever else happened is news.
    monitor.events.extend([event for event in monitor.take_events() if event.kind != "regime"])


def _read_tail(stream: Stream, loaded: Loaded) -> _Tail:
    count = stream.stats.samples_seen - stream.require_model().samples_seen
    rows = window.rows_in(loaded.entries, len(stream.features))[-count:]
    if len(rows) < count:
        log.error("the window lacks recent samples", extra={"fields": {"stream": stream.name}})
        blank = np.nan, stream.stats.last_arrival or np.nan, -1, np.nan, False
        rows = np.append(np.array([blank] * (count - len(rows)), rows.dtype), rows)
    return _Tail(rows["values"].copy(), rows["time"].copy(), rows["cluster"].copy())


def _repeats(model: Model, tail: _Tail) -> bool:
    """Learns the tail. A commit that changes an id is a checkpoint, so this must change none."""
    answers = model.partial_fit(tail.x, times=tail.times)
    return not model.take_events() and answers.cluster.tolist() == tail.clusters.tolist()


def _as_answered(saved: bytes, tail: _Tail, latest_events: list[dict[str, Any]]) -> Model:
    """For a tail that another version answered: it is learned up to where an id would change."""
    model = Model.from_bytes(saved)
    first, learned = model.samples_seen, len(tail.x)
    lags = np.zeros(learned, np.int64)
    for event in latest_events:
        if event["kind"] == "regime" and 0 <= event["seq"] - first < learned:
            lags[event["seq"] - first] = event["seq"] - event["start_seq"]
    while True:
        model.replay(*tail, lags, learned)
        if not (model.registry.events and learned):
            return model
        learned = min(max(model.registry.events[0].seq - first, 0), learned - 1)
        model = Model.from_bytes(saved)
