"""Requests that change a stream, and one attempt to apply a group of them."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.state.stream_settings import StreamSettings
from shoal.engine.writing import ingest
from shoal.engine.writing.ingest import Lesson, Push
from shoal.errors import NotFound
from shoal.store import window
from shoal.store.commits import Commit, Commits
from shoal.store.connection import Redis
from shoal.store.idempotency import Conditions
from shoal.store.keys import Write
from shoal.store.snapshot import Snapshot

Operation = Callable[[Transaction], Any]
"""It returns its answer, or a `Lesson`, or a coroutine that returns either."""
Describe = Callable[[Stream, bool], bytes]
"""An answer from the stream as a commit leaves it, and whether that commit makes it."""

_MISSING = Snapshot()


class Request(msgspec.Struct, eq=False):
    work: Push | Operation
    conditions: Conditions
    create: StreamSettings | None
    """The settings with which to make the stream, if it is missing."""
    size: int
    """The bytes of its samples."""
    answer: asyncio.Future[Any]
    describe: Describe | None = None

    @property
    def rows(self) -> int:
        return len(self.work.table) if isinstance(self.work, Push) else 0

    @property
    def joins_others(self) -> bool:
        work = self.work
        return isinstance(work, Push) and not (work.memberships or self.conditions.if_match)


def no_such_stream(name: str) -> NotFound:
    return NotFound(f"there is no stream {name!r}", "Push samples to it, or create it with PUT.")


class Attempt(msgspec.Struct):
    """An operation alone, or several pushes, from their start to their commit."""

    group: list[Request]
    stream: Stream | None
    """As the commit leaves it. None if there is none, or if it may since have been spoilt."""
    base: Snapshot = _MISSING
    transaction: Transaction | None = None
    """None once it is refused."""
    outcomes: list[Any] = []
    commit: Commit | None = None
    void: bool = False
    """The commit that it builds on has failed, and its requests wait again."""
    started: float = 0
    seconds: float = 0

    def start(self, name: str, commits: Commits) -> Any:
        """Returns what an `Operation` does, which is then for `finish`."""
        first, self.started = self.group[0], time.monotonic()
        if self.stream:
            self.base = self.stream.stored
        if first.conditions.if_match:
            first.conditions.check(self.base.token)
        if self.stream is None:
            if first.create is None:
                raise no_such_stream(name)
            self.stream = Stream.new(name, first.create)
        self.transaction = transaction = Transaction(self.stream, commits.next_token())
        if first.size and self.stream.needs_packing:
            return self._pack_and_run(commits.redis, transaction)
        return self._run(transaction)

    def _run(self, transaction: Transaction) -> Any:
        if not isinstance(work := self.group[0].work, Push):
            return work(transaction)
        pushes: list[Any] = [request.work for request in self.group]
        rows = sum([len(push.table.numbers) for push in pushes])
        return ingest.start(transaction.stream, rows, partial(ingest.admit, transaction, pushes))

    async def _pack_and_run(self, redis: Redis, transaction: Transaction) -> Any:
        """Before anything is appended, as only the window's newest entries can be replaced."""
        stream, stats = transaction.stream, transaction.stream.stats
        loose = range(stats.samples_seen - stats.loose_rows, stats.samples_seen)
        if packed := await window.pack(redis, stream.name, len(stream.features), loose):
            transaction.writes += packed.writes
            stats.page_rows = packed.page_rows
        stats.loose_rows = 0
        result = self._run(transaction)
        return await result if asyncio.iscoroutine(result) else result

    def finish(self, result: Any) -> None:
        """Make the commit."""
        assert self.transaction is not None
        stream, describe = self.transaction.stream, self.group[0].describe
        if isinstance(result, Lesson):
            self.outcomes = ingest.learn_now(result).replies
            accepted = False
            if stream.stats.samples_seen or self.base.token:  # no stream is made for no samples
                for outcome in self.outcomes:
                    accepted |= not isinstance(outcome, Exception)
        else:
            self.outcomes, accepted = [result], True
        keyed = False
        for request in self.group:
            keyed |= request.conditions.key is not None
        writes = self.transaction.finish(self.base, keyed) if accepted else []
        if describe:
            self.outcomes = [describe(stream, not self.base.token)]
        self.stream = stream if stream.stored.token else None
        self._seal(stream.stored, writes, stream.definition.settings.window_age)

    def refuse(self, error: Exception) -> None:
        """Refusals go to Redis too, as they may rest on an outdated state."""
        self.stream = self.transaction = None
        self.outcomes = [error] * len(self.group)
        self._seal(self.base, [], None)

    def _seal(self, new: Snapshot, writes: list[Write], window_age: float | None) -> None:
        self.commit = Commit(self.base, new, writes, window_age)
        for place, request in enumerate(self.group):
            if key := request.conditions.key:
                outcome = self.outcomes[place]
                reply = None if isinstance(outcome, Exception) else outcome or b""
                self.commit.replies.append((key, reply))
        self.seconds = time.monotonic() - self.started
