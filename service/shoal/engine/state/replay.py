"""Loading a stream: its checkpoint, and the window's tail learned once more."""

import time

import numpy as np

from shoal.engine.state.stream import Stream
from shoal.errors import Conflict
from shoal.logs import log
from shoal.store import window
from shoal.store.commits import Commits, Loaded
from shoal.store.snapshot import Snapshot
from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import Refused
from shoal_algorithms.model import Model

_COSTLY_SECONDS = 0.001  # about what a checkpoint takes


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
    if known and loaded.continues:
        stream.model = (known.copy() if known.read_only else known).model
        stream.tail_entries, stream.pace = known.tail_entries, known.pace
        stream.checkpoint_due = known.checkpoint_due
    elif stream.features:
        stream.model = _checkpoint(stream)
    if stream.model and (missing := stream.stats.samples_seen - stream.model.samples_seen):
        started = time.perf_counter()
        await stream.pace.run(missing, lambda: _learn_tail(stream, loaded))
        # A stream that does not stay in the cache would pay for its tail with every push.
        stream.checkpoint_due |= not known and time.perf_counter() - started > _COSTLY_SECONDS
        stream.tail_entries += len(loaded.entries)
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


def _learn_tail(stream: Stream, loaded: Loaded) -> None:
    """A commit that changes an id is a checkpoint, so learning a tail must change none.

    Another version of the learner might. It is then made to pass over the rest of the tail.
    """
    model = stream.require_model()
    first, count = model.samples_seen, stream.stats.samples_seen - model.samples_seen
    x = np.full((count, len(stream.features)), np.nan)
    times = np.full(count, stream.stats.last_arrival or np.nan)
    if loaded.entries:
        samples = window.unpack(stream.name, loaded.entries, len(stream.features))
        x[samples.seq - first], times[samples.seq - first] = samples.values, samples.times
    if not loaded.entries or len(samples) < count:
        log.error("the window lacks recent samples", extra={"fields": {"stream": stream.name}})

    saved = stream.stored.checkpoint.model if not loaded.continues else model.to_bytes(whole=True)
    while (changed_at := _first_change(model, x, times)) is not None and count:
        count = min(max(changed_at - first, 0), count - 1)
        x[count:] = np.nan
        stream.checkpoint_due = True
        stream.model = model = Model.from_bytes(saved)


def _first_change(model: Model, x: Floats, times: Floats) -> int | None:
    model.partial_fit(x, times=times)
    model.monitor.take_events()  # they were stored with their samples
    return min((event.seq for event in model.take_events()), default=None)
