"""Learning from one stream's share of a batch of messages: each once, and each refused alone."""

import hashlib
import math
import time
from collections import deque
from collections.abc import Awaitable
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from shoal.engine.offload import offload
from shoal.engine.state.stream import Transaction
from shoal.engine.writing import features, ingest
from shoal.engine.writing.features import Admitted
from shoal.engine.writing.ingest import Lesson, Push
from shoal.engine.writing.streams import Streams
from shoal.errors import Forbidden, Invalid, ShoalError, TooLarge
from shoal.formats import ReadOptions
from shoal.formats.messages import Opened, Refusal
from shoal.formats.readers.points import DIGEST_BYTES
from shoal.formats.size import SEND_LESS
from shoal.limits import MAX_VALUES
from shoal.store import points
from shoal_algorithms.errors import Refused

_MOST_VALUES = 4 * MAX_VALUES  # few fields in many messages are large in a stream of many features
_BYTES_A_READ = 4096  # of a large body take as long as reading one small message


class Receipt(msgspec.Struct):
    """`samples` were learned. `repeats` counts the messages that had come before."""

    samples: int = 0
    repeats: int = 0
    refused: list[Refusal] = []


class Sender(NamedTuple):
    options: ReadOptions
    is_admin: bool


class _Readable(NamedTuple):
    opened: Opened
    read: Admitted
    digest: bytes
    """Of its body and its times. Empty if it has no times, as it then counts whenever it comes."""
    times_ms: list[int]


def write_messages(
    streams: Streams, name: str, messages: list[Opened], sender: Sender
) -> Awaitable[bytes]:
    """Returns a `Receipt` as JSON."""

    def apply(transaction: Transaction) -> Awaitable[Lesson]:
        return _Intake(streams, transaction, sender).take(deque(messages))

    return streams.append(name, apply, sum(each.table.nbytes for each in messages))


class _Intake:
    def __init__(self, streams: Streams, transaction: Transaction, sender: Sender) -> None:
        self._redis, self._transaction, self._sender = streams.redis, transaction, sender
        self._stream, self._receipt = transaction.stream, Receipt()
        self._known: set[bytes] = set()
        self._room = _MOST_VALUES

    async def take(self, waiting: deque[Opened]) -> Lesson:
        """The last run is left to its wave."""
        lesson = Lesson(self._transaction, [])
        while waiting:
            ingest.learn_now(lesson)
            rows = sum(len(each.table) for each in waiting)
            run = await offload(_BYTES_A_READ * rows, lambda: self._read_run(waiting))
            new = await self._new_among(run)
            self._receipt.repeats += len(run) - len(new)
            rows = sum(len(each.opened.table) for each in new)
            lesson = await ingest.started(self._stream, rows, partial(self._admit, new))
        lesson.replies = [msgspec.json.encode(self._receipt)]
        return lesson

    def _read_run(self, waiting: deque[Opened]) -> list[_Readable]:
        """Up to the first message that changes the schema, by which the rest must be read."""
        run: list[_Readable] = []
        seen = self._stream.stats.samples_seen
        while waiting and (not run or run[-1].read.schema is self._stream.schema):
            opened = waiting.popleft()
            try:
                run.append(self._read(opened, seen))
            except (ShoalError, Refused) as error:
                self._refuse(opened, error)
                continue
            seen += len(opened.table)
            self._room -= run[-1].read.block.values.size
            if self._room < 0:
                raise TooLarge("The messages are too many for so many features.", SEND_LESS)
        return run

    def _read(self, opened: Opened, seen: int) -> _Readable:
        _, message, table = opened
        read = features.read_for(self._stream, table, self._sender.options, seen)
        block = read.block
        if np.isnan(block.values).all():
            listing = ", ".join(f"{name!r} ({why})" for name, why in block.left_out.items())
            raise Invalid(
                "No feature of the stream has a reading." + (listing and f" Left out: {listing}."),
                "To add one, PATCH the setting `features`.",
            )
        features.check(read.model, block, table)
        if block.times is None or np.isnan(block.times).all():
            if message.time is None:
                return _Readable(opened, read, b"", [])
            block.times = np.full(len(block.values), message.time)
        digest = hashlib.sha256(block.times.tobytes() + message.body.encode()).digest()
        times_ms = [max(0, int(t * 1000)) for t in block.times.tolist() if not math.isnan(t)]
        return _Readable(opened, read, digest[:DIGEST_BYTES], times_ms)

    async def _new_among(self, run: list[_Readable]) -> list[_Readable]:
        """Messages that come in order need no look at the store."""
        earliest = min((ms for each in run for ms in each.times_ms), default=None)
        if earliest is not None and earliest <= self._stream.stats.latest_point_ms:
            self._known |= await points.read(self._redis, self._stream.name, earliest)
        new = []
        for each in run:
            if not (each.digest and each.digest in self._known):
                new.append(each)
                self._known.add(each.digest)
        return new

    def _admit(self, run: list[_Readable]) -> Lesson:
        stats, now, (options, is_admin) = self._stream.stats, time.time(), self._sender
        first_seq, digests = stats.samples_seen, b""
        pushes = [
            Push(opened.table, now, options=options, read=read, by_admin=is_admin)
            for opened, read, *_ in run
        ]
        lesson = ingest.admit(self._transaction, pushes, answered=False)
        for each, outcome in zip(run, lesson.replies, strict=True):
            if isinstance(outcome, Forbidden):  # the options are at fault, and not the message
                raise outcome
            if isinstance(outcome, Exception):
                self._refuse(each.opened, outcome)
            elif each.digest:
                digests += each.digest
                stats.latest_point_ms = max(stats.latest_point_ms, *each.times_ms)
        self._transaction.writes += points.append(digests, stats.latest_point_ms, first_seq)
        self._receipt.samples += stats.samples_seen + lesson.rows - first_seq
        return lesson

    def _refuse(self, opened: Opened, error: Exception) -> None:
        known = error if isinstance(error, ShoalError) else Invalid(str(error))
        self._receipt.refused.append(Refusal.of(opened.place, known))
