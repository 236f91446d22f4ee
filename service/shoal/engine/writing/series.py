"""Learning from one series of an InfluxDB write: each point once, and no fault stops the rest."""

import math
import time
from collections.abc import Awaitable, Collection, Iterable
from functools import lru_cache, partial

import msgspec
import numpy as np
from msgspec.structs import replace

from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.writing import ingest
from shoal.engine.writing.features import Admitted, read_for
from shoal.engine.writing.ingest import Lesson, Push
from shoal.engine.writing.streams import Streams
from shoal.errors import Invalid, TooLarge
from shoal.formats import DEFAULT_OPTIONS
from shoal.formats.readers.points import digests
from shoal.formats.schema.fields import NOT_A_FEATURE
from shoal.formats.size import SEND_LESS
from shoal.formats.table import Table, listed
from shoal.formats.writes import Batch
from shoal.limits import MAX_VALUES
from shoal.store import points, upgrade
from shoal.store.connection import Redis
from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import BadSample
from shoal_algorithms.model import Model
from shoal_algorithms.settings import MAX_MAGNITUDE

_MOST_PARTS = 8
_ALL = slice(None)
_encode = msgspec.json.Encoder().encode


class Written(msgspec.Struct, array_like=True):
    taken: int = 0
    refused: int = 0
    reason: str = ""


decode_written = lru_cache(maxsize=64)(msgspec.json.Decoder(Written).decode)


def write_series(streams: Streams, batch: Batch) -> Awaitable[bytes]:
    """Returns a `Written` as JSON. It is queued at once, so that it needs no task."""
    return streams.append(batch.stream, partial(_start, streams.redis, batch), batch.table.nbytes)


def _start(redis: Redis, batch: Batch, transaction: Transaction) -> Lesson | Awaitable[Lesson]:
    stream = transaction.stream
    if batch.earliest_ms <= stream.stats.latest_point_ms:  # some may have come before
        return _look_back(redis, batch, transaction)
    return ingest.start(stream, len(batch.points), partial(_admit, transaction, batch, ()))


async def _look_back(redis: Redis, batch: Batch, transaction: Transaction) -> Lesson:
    seen = await points.read(redis, batch.stream, batch.earliest_ms)
    admitting = partial(_admit, transaction, batch, seen)
    return await ingest.started(transaction.stream, len(batch.points), admitting)


def _admit(transaction: Transaction, batch: Batch, seen: Collection[bytes]) -> Lesson:
    lesson, written = Lesson(transaction, [], answered=False), Written()
    stream, stats = transaction.stream, transaction.stream.stats
    for table, rows in _parts(stream, batch):
        if rows.start:
            ingest.learn_now(lesson)  # the part before
        own = batch.digests[rows]
        table, read, new, reason = _usable(stream, table)
        if refused := len(own) - len(new):
            written.refused, written.reason = written.refused + refused, reason
        if seen and read:
            others = digests(upgrade.point_contents(read.block.values), batch.points[rows])
            new = [row for row in new if own[row] not in seen and others[row] not in seen]
        if not new:
            continue
        if len(new) < len(own):
            table, read, own = table.take(np.array(new)), None, [own[row] for row in new]
        stats.latest_point_ms = latest_ms = max(stats.latest_point_ms, batch.latest_ms)
        transaction.writes += points.append(b"".join(own), latest_ms, stats.samples_seen)
        ingest.add(lesson, 0, Push(table, time.time(), read=read))
        written.taken += len(new)
    lesson.replies.append(_encode(written))
    return lesson


def _parts(stream: Stream, batch: Batch) -> Iterable[tuple[Table, slice]]:
    """Few fields in many points are a large block for a stream of many features."""
    table, count = batch.table, len(batch.points)
    step = MAX_VALUES // (len(stream.features) + len(table.names))
    if count <= step:
        return [(table, _ALL)]
    if count > _MOST_PARTS * step:
        raise TooLarge("The points are too many for a stream of so many features.", SEND_LESS)
    parts = (slice(at, at + step) for at in range(0, count, step))
    return ((table.take(np.arange(count)[rows]), rows) for rows in parts)


def _usable(stream: Stream, table: Table) -> tuple[Table, Admitted | None, list[int], str]:
    """The table as `_read` leaves it, the rows that the model takes, and why not the others."""
    try:
        table, read = _read(stream, table)
    except Invalid as error:
        return table, None, [], error.detail
    values, model = read.block.values, read.model
    if len(values) == 1 and not math.isnan(values.item(0)):
        rows = [0]
    elif NOT_A_FEATURE in read.block.left_out.values() and not read.schema.selected:
        rows = list(range(len(values)))  # a field that came late loses no sample
    else:
        rows = np.flatnonzero(~np.isnan(values).all(axis=1)).tolist()
    if rows and not model.admitted and (reason := _refusal(model, values[rows])):
        return table, read, [row for row in rows if not _refusal(model, values[[row]])], reason
    return table, read, rows, "a point has none of the stream's features"


def _read(stream: Stream, table: Table) -> tuple[Table, Admitted]:
    """A word or a number out of range costs its own reading, and not the point."""
    for _ in range(len(table.cells) + 2):
        try:
            return table, read_for(stream, table, DEFAULT_OPTIONS, stream.stats.samples_seen)
        except Invalid as error:
            if error.field is None:
                raise
            cause, faulty = error, error.field.casefold()
        cells = {
            name: [None if _is_faulty(c, name.casefold() == faulty) else c for c in listed(column)]
            for name, column in table.cells.items()
        }
        numbers = np.where(np.abs(table.numbers) > MAX_MAGNITUDE, np.nan, table.numbers)
        table = replace(table, numbers=numbers, cells=cells)
    raise cause


def _is_faulty(cell: object, among_numbers: bool) -> bool:
    return abs(cell) > MAX_MAGNITUDE if isinstance(cell, int | float) else among_numbers


def _refusal(model: Model, values: Floats) -> str:
    try:
        model.check(values)
    except BadSample as error:
        return error.reason
    return ""
