"""Rewriting a stream's history from its window, so that all that is shown of the past agrees.

A push only leaves the history outdated. It is rewritten when someone next reads it, or in the
background if the window is about to drop what has changed. An adoption, a rollback and a change of
settings rewrite it in their own commit, so no ETag is given out that a mere read would change.
"""

import asyncio
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np

from shoal.engine.offload import offload
from shoal.engine.reading.history import scan_window
from shoal.engine.reading.timeline import read_from, read_story
from shoal.engine.span import Span
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.writing.streams import Streams
from shoal.errors import Overloaded, ShoalError, Unavailable
from shoal.store import keys, timeline
from shoal.store.connection import Redis, RedisError
from shoal.store.rows import Samples
from shoal_algorithms.history.logs import Records
from shoal_algorithms.history.rewriting import Past, recount
from shoal_algorithms.history.story import look_up
from shoal_algorithms.history.timeline import MAX_ROWS
from shoal_algorithms.model import Model
from shoal_algorithms.retelling import answer_again

Result = TypeVar("Result")

_MOST_SAMPLES = 2_000_000  # that are rewritten, of a larger window
_SAMPLE_BYTES = 256  # what answering a sample anew weighs, against encoding
_QUIET_SECONDS = 600  # between two rewrites of a stream that nobody asked for
_REREADS = 3
_ADOPT_AND_ROLL_BACK = 2  # edits

_under_way: dict[tuple[int, str], asyncio.Task[None]] = {}


class _Saved(NamedTuple):
    first: int
    edits: int | None  # of the history, unless it was outdated
    clusters: bytes


@dataclass
class Draft:
    """The window's samples as a stream answered them, and how that stream stood."""

    pages: list[Past]
    stop: int
    version: tuple[object, ...]
    redrawn: dict[int, int]


async def current(streams: Streams, name: str) -> Stream:
    """The stream, with a history that is up to date. While nothing can be written, as it is."""
    key = id(streams.redis), name
    if key in _under_way:  # it may have begun before this reader's own last change
        await asyncio.wait([_under_way[key]])
    stream = await streams.read(name)
    if stream.model is None or not stream.model.needs_retelling:
        return stream
    if key not in _under_way:
        _under_way[key] = asyncio.create_task(_retell(streams, stream))
        _under_way[key].add_done_callback(lambda _: _under_way.pop(key))
    await asyncio.shield(_under_way[key])
    return await streams.read(name)


async def reading(
    streams: Streams, name: str, read: Callable[[Stream], Awaitable[Result]]
) -> Result:
    """What `read` finds in the current history. It runs again if a rewrite came in between."""
    stream = await current(streams, name)
    for _ in range(_REREADS):
        result, before = await read(stream), _rewrites(stream)
        if _rewrites(stream := await streams.read(name)) == before:
            return result
    raise Overloaded("this stream's history kept changing while it was read", "Read it again.")


async def rewrite(redis: Redis, transaction: Transaction, saved: bytes = b"") -> None:
    """Within a change, if it is due. With what `save` gave, samples start from where they were."""
    if (model := transaction.stream.model) and model.needs_retelling:
        await _apply(redis, await _draft(redis, transaction.stream, saved), transaction)


async def save(redis: Redis, transaction: Transaction) -> bytes:
    """The cluster that each sample in the window has now."""
    stream, first = transaction.stream, _oldest(transaction.stream)
    model, seqs = stream.require_model(), np.arange(first, stream.stats.samples_seen)
    clusters = look_up(await read_story(redis, stream, first), seqs)[0]
    edits = None if model.needs_retelling else model.history.notes.edits
    return msgspec.msgpack.encode(_Saved(first, edits, zlib.compress(clusters.tobytes(), 1)))


class Catcher:
    """Rewrites an outdated history before the window drops the samples that it takes."""

    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._lately: dict[str, asyncio.Task[None]] = {}

    def check(self, committed: Transaction) -> None:
        stream = committed.stream
        half_full = 2 * stream.stats.samples_seen > stream.definition.window_capacity
        if not half_full or stream.name in self._lately or (model := stream.model) is None:
            return
        if model.history.is_outdated(model.registry.redrawn):
            self._lately[stream.name] = asyncio.create_task(self._catch(stream))

    async def _catch(self, stream: Stream) -> None:
        name, outdated = stream.name, stream.stats.samples_seen
        await asyncio.sleep(1)
        with suppress(ShoalError, RedisError):
            # A hot stream's window has by now dropped all that was outdated.
            if (await self._streams.read(name)).window_start < outdated:
                await current(self._streams, name)
        asyncio.get_running_loop().call_later(_QUIET_SECONDS, self._lately.pop, name)


async def _retell(streams: Streams, stream: Stream) -> None:
    """Answering is the long part, so pushes go on meanwhile."""
    draft = await _draft(streams.redis, stream.copy())
    with suppress(Unavailable, Overloaded, RedisError):
        await streams.change(stream.name, partial(_apply, streams.redis, draft))


async def _draft(redis: Redis, stream: Stream, saved: bytes = b"") -> Draft:
    model, first = stream.require_model(), _oldest(stream)
    story, pages = await read_story(redis, stream, first), []
    answer = partial(_again, model, story, saved)
    if len(story):
        span = Span(from_seq=max(first, int(story["seq"][0])))
        async for page in scan_window(redis, stream, span):
            pages.append(await offload(_SAMPLE_BYTES * len(page), partial(answer, page)))
    return Draft(pages, stream.stats.samples_seen, _version(stream), dict(model.registry.redrawn))


async def _apply(redis: Redis, draft: Draft, transaction: Transaction) -> None:
    stream = transaction.stream
    if stream.model is None or _version(stream) != draft.version:
        return
    model, pages, seen = stream.model, draft.pages.copy(), stream.stats.samples_seen
    if seen > draft.stop:
        story = await read_story(redis, stream, draft.stop)
        async for page in scan_window(redis, stream, Span(from_seq=draft.stop)):
            pages.append(_again(model, story, b"", page))
    if past := Past.join(pages, seen):
        for part in MAX_ROWS:
            rows, ids = await read_from(redis, stream, part, int(past.seqs[0]))
            model.history.reopen(part, rows)
            transaction.writes += timeline.remove(keys.Part(part), ids)
        work = partial(recount, model.history, past, model.clock.hold, model.registry.names)
        await offload(_SAMPLE_BYTES * len(past.seqs), work)
    model.history.mark_told(draft.redrawn)
    transaction.checkpoint = True


def _again(model: Model, story: Records, saved: bytes, samples: Samples) -> Past:
    told, stands = look_up(story, samples.seq)[0], np.zeros(len(samples), np.bool_)
    if saved:
        first, edits, packed = msgspec.msgpack.decode(saved, type=_Saved)
        clusters = np.append(np.frombuffer(zlib.decompress(packed), np.int64), -1)
        then = clusters.take(samples.seq - first, mode="clip")
        stands = (samples.seq >= first) & (then >= 0)
        told[stands] = then[stands]
        # Any edit but the adoption and its rollback may have moved samples.
        stands &= edits == model.history.notes.edits - _ADOPT_AND_ROLL_BACK
    told[samples.rows["cluster"] < 0] = -1
    x, times = samples.values, samples.times
    return answer_again(model.critic, model.history, x, times, samples.seq, told, stands)


def _oldest(stream: Stream) -> int:
    return max(stream.window_start, stream.stats.samples_seen - _MOST_SAMPLES)


def _rewrites(stream: Stream) -> int:
    return stream.model.history.notes.rewrites if stream.model else 0


def _version(stream: Stream) -> tuple[object, ...]:
    return stream.definition.uid, _rewrites(stream), stream.require_model().history.notes.edits
