"""Moving a whole stream out to an archive, and in from one."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from itertools import pairwise
from typing import Any, BinaryIO, NamedTuple

import msgspec
import numpy as np

from shoal import archive
from shoal.engine.history import Span, scan_window
from shoal.engine.stats import StreamStats
from shoal.engine.stream import Stream, Transaction
from shoal.engine.stream_settings import StreamSettings
from shoal.engine.streams import Streams
from shoal.errors import Conflict
from shoal.store import critiques, events, window
from shoal.store.critiques import Judged
from shoal.store.snapshot import Write
from shoal.store.staging import StagedWindow
from shoal_algorithms.model import Model

_MEMBER_BYTES = 4 * 2**20


class Held(NamedTuple):
    """A stream with its events and critiques, all as of one commit."""

    stream: Stream
    events: list[dict[str, Any]]
    judged: list[Judged]


async def hold(streams: Streams, name: str) -> Held:
    async def read(transaction: Transaction) -> Held:  # so that no commit comes between
        happened = await events.read(streams.redis, name, 0, 2 * events.KEPT_EVENTS)
        judged = [each async for page in critiques.scan(streams.redis, name) for each in page]
        return Held(transaction.stream.copy(read_only=True), happened, judged)

    return await streams.change(name, read)


async def export(streams: Streams, held: Held, span: Span, file: BinaryIO) -> AsyncIterator[None]:
    """Writes the archive, and yields after each part of it."""
    stream = held.stream
    contents = archive.Contents(
        name=stream.name,
        features=stream.features,
        left_out=stream.definition.left_out,
        settings=stream.settings.model_dump(mode="json"),
        vitals=msgspec.structs.asdict(stream.stats),
        anchors=stream.extras.get("anchors", b""),
        events=held.events,
    )
    writer = archive.Writer(file, contents, stream.model_bytes(), critiques.encode(held.judged))
    yield
    async for samples in scan_window(streams.redis, stream, span):
        gaps = np.flatnonzero(np.diff(samples.seq) != 1) + 1
        steps = range(0, len(samples), _MEMBER_BYTES // samples.rows.itemsize)
        for start, stop in pairwise(sorted({*steps, *gaps.tolist(), len(samples)})):
            run = samples[start:stop]
            writer.add_samples(int(run.seq[0]), run.rows, run.label.tolist())
        yield
    writer.close()
    yield


async def restore(streams: Streams, name: str, file: BinaryIO) -> None:
    """Make a stream from an archive. It appears whole, with one commit."""
    async with StagedWindow(streams.redis, name) as staged:
        with archive.reading(file) as source:
            imported, writes = await asyncio.to_thread(_unpack, name, source)
            parts = _window_parts(imported, source)
            while (entries := await asyncio.to_thread(next, parts, None)) is not None:
                await staged.add(entries)

        async def apply(transaction: Transaction) -> bytes:
            if transaction.stream.token:
                remedy = "Import under another name, or delete it."
                raise Conflict(f"stream {name!r} exists", remedy)
            transaction.stream = imported.copy()
            transaction.writes += writes + staged.takeover()
            return b"{}"

        await streams.change(name, apply, imported.settings)


def _unpack(name: str, source: archive.Reader) -> tuple[Stream, list[Write]]:
    """Redis cannot undo half a commit, so whatever could make a write fail is checked here."""
    contents = source.contents
    stream = Stream.new(name, StreamSettings(**contents.settings))
    stream.definition = stream.definition.replace(
        features=contents.features, left_out=contents.left_out
    )
    stream.model = model = Model.from_bytes(saved) if (saved := source.model()) else None
    stream.stats = stats = msgspec.convert(contents.vitals, StreamStats)
    stream.extras["anchors"] = contents.anchors
    width = len(stream.features)
    _require(
        (width, stats.samples_seen) == ((model.n_features, model.samples_seen) if model else (0, 0))
        and all(0 <= (number or 0) < 2**62 for number in msgspec.structs.astuple(stats))
        and len(contents.anchors) % (8 * (width + 2)) == 0,
        "its model and its counters disagree",
    )
    numbers = [0, *(event["id"] for event in contents.events), stats.events + 1]
    _require(all(type(b) is int and a < b for a, b in pairwise(numbers)), "events are out of order")
    judged = msgspec.json.decode(source.critiques(), type=list[Judged])
    _require(all(len(each.values) == width for each in judged), "a critique has other features")
    happened = events.append(contents.events) if contents.events else []
    return stream, happened + critiques.put(judged)


def _window_parts(stream: Stream, source: archive.Reader) -> Iterator[list[Write]]:
    end, now = 0, time.time()
    for seq, rows, labels in source.samples():
        _require(
            rows.dtype == window.row_type(len(stream.features))
            and rows.shape == (len(labels),)
            and end <= seq <= stream.stats.samples_seen - len(rows)
            and np.isfinite(rows["time"]).all(),
            "its stored samples do not fit it",
        )
        stream.require_model().check(rows["values"])
        end = seq + len(rows)
        yield window.append(seq, rows, labels, now)


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise ValueError(otherwise)
