"""Moving a whole stream out to an archive, and in from one."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from itertools import chain, count, pairwise
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from shoal import archive
from shoal.engine.reading.history import Span, scan_window
from shoal.engine.state import kernels, replay
from shoal.engine.state.stats import StreamStats
from shoal.engine.state.stream import Definition, Stream, Transaction
from shoal.engine.state.stream_settings import StreamSettings
from shoal.engine.writing.attempt import Describe, no_such_stream
from shoal.engine.writing.streams import Streams
from shoal.errors import Conflict
from shoal.store import dump, job_queue, jobs, window
from shoal.store.commits import Commits, new_token
from shoal.store.connection import Redis
from shoal.store.frozen import Frozen, freeze
from shoal.store.keys import Part, Write
from shoal.store.rows import row_type
from shoal.store.staging import Staging
from shoal_algorithms.model import Model

_MEMBER_BYTES = 4 * 2**20

_OWN_MEMBERS = {Part.HEAD, Part.MODEL, Part.WINDOW}
_LEFT_BEHIND = {
    *(Part.HANDOVERS, Part.LOCK, Part.WAITER),  # these are about the writers of one Redis
    Part.OUTBOX,  # the original sends these
    Part.REVIEWS,  # leases, which soon expire
}
_CARRIED = [part for part in Part if part not in _OWN_MEMBERS | _LEFT_BEHIND]


class Held(NamedTuple):
    """A stream as of one commit. `stream.name` is that of its copy."""

    name: str
    stream: Stream
    frozen: Frozen


@asynccontextmanager
async def hold(redis: Redis, name: str) -> AsyncIterator[Held]:
    async with freeze(redis, name) as frozen:
        stream = await replay.current(Commits(redis), frozen.name, None, read_only=True)
        if stream is None:
            raise no_such_stream(name)
        yield Held(name, stream, frozen)


async def export(held: Held, span: Span, file: BinaryIO) -> AsyncIterator[None]:
    """Writes the archive, and yields between its parts."""
    stream, redis = held.stream, held.frozen.redis
    contents = archive.Contents(
        name=held.name,
        features=stream.features,
        definition=stream.definition.model_dump(mode="json"),
        stats=msgspec.to_builtins(msgspec.structs.asdict(stream.stats)),
        extras=stream.extras,
        lifetimes=await dump.lifetimes(redis, held.name, _CARRIED),
    )
    writer = archive.Writer(file, contents, stream.model_bytes())
    yield
    async for samples in scan_window(redis, stream, span):
        gaps = np.flatnonzero(np.diff(samples.seq) != 1) + 1
        steps = range(0, len(samples), _MEMBER_BYTES // samples.rows.itemsize)
        for start, stop in pairwise(sorted({*steps, *gaps.tolist(), len(samples)})):
            run = samples[start:stop]
            writer.add_samples(int(run.seq[0]), run.rows, run.label.tolist(), run.tags.tolist())
        yield
    numbers = count()
    async for part, page in dump.pages(redis, stream.name, _CARRIED):
        writer.add_page(part, next(numbers), page)
        yield
    writer.close()


async def restore(streams: Streams, name: str, file: BinaryIO, describe: Describe) -> bytes:
    """Make a stream from an archive. It appears whole, with one commit."""
    redis = streams.redis
    async with Staging(redis, name) as staging:
        with archive.reading(file) as source:
            imported = await asyncio.to_thread(_unpack, name, source)
            await kernels.ready(imported.settings.algorithm)
            parts = chain(_window_parts(imported, source), _other_parts(imported, source))
            while (writes := await asyncio.to_thread(next, parts, None)) is not None:
                await staging.add(writes)

        async def apply(transaction: Transaction) -> None:
            if transaction.stream.token:
                remedy = "Import under another name, or delete it."
                raise Conflict(f"stream {name!r} exists", remedy)
            transaction.stream = imported.copy()
            transaction.writes += await staging.takeover(source.contents.lifetimes)

        answer = await streams.configure(name, apply, describe, StreamSettings())
    for job in await jobs.read_all(redis, name):
        if not job.finished:
            await job_queue.enter(redis, job_queue.Ticket(name, job.id))
    return answer


def _unpack(name: str, source: archive.Reader) -> Stream:
    contents = source.contents
    counters, extras = contents.stats, contents.extras
    definition = Definition.model_validate(contents.definition | {"uid": new_token().decode()})
    # Samples are exported in the present features, so earlier ones hold only for critiques.
    definition = definition.replace(
        layouts=[each._replace(until_seq=0) for each in definition.layouts]
    )
    model = Model.from_bytes(saved) if (saved := source.model()) else None
    defaults = msgspec.structs.asdict(StreamStats())
    listed = [counters.get(field, default) for field, default in defaults.items()]
    stats, width = msgspec.convert(listed, StreamStats), len(definition.features)
    numbers = [each for each in msgspec.structs.astuple(stats) if type(each) is int]
    _require(
        (width, stats.samples_seen) == ((model.n_features, model.samples_seen) if model else (0, 0))
        and contents.features == definition.features
        and all(0 <= number < 2**62 for number in numbers)
        and len(extras.get("anchors", b"")) % (8 * (width + 2)) == 0,
        "its model and its counters disagree",
    )
    return Stream(name, definition, model, stats, extras)


def _other_parts(stream: Stream, source: archive.Reader) -> Iterator[list[Write]]:
    for part, packed in source.pages():
        _require(part in _CARRIED, f"a stream has no {part}")
        page = msgspec.msgpack.decode(packed, type=dump.Page)
        if part == Part.EVENTS:  # or Redis would refuse the next event, halfway through its commit
            last = int(page.rows[-1][0].partition(b"-")[0])
            _require(last <= stream.stats.events, "events are out of order")
        yield page.writes(Part(part))


def _window_parts(stream: Stream, source: archive.Reader) -> Iterator[list[Write]]:
    end, now = 0, time.time()
    for seq, rows, labels, tags in source.samples():
        _require(
            rows.dtype == row_type(len(stream.features))
            and rows.shape == (len(labels),)
            and len(tags) in (0, len(rows))
            and end <= seq <= stream.stats.samples_seen - len(rows)
            and np.isfinite(rows["time"]).all(),
            "its stored samples do not fit it",
        )
        stream.require_model().check(rows["values"])
        end = seq + len(rows)
        yield window.append(seq, rows.tobytes(), labels, now, tags)


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
