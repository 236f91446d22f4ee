"""One stream's queue in one process: take what waits, apply it, commit, and only then answer."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from shoal.engine.ingest import Push, learn
from shoal.engine.offload import offload
from shoal.engine.stream import Stream, Transaction
from shoal.engine.stream_settings import StreamSettings
from shoal.errors import NotFound, ShoalError
from shoal.store import catalogue
from shoal.store.commits import Commits, Stale, new_token
from shoal.store.connection import Redis
from shoal.store.idempotency import IdempotencyKey, IdempotencyRecord
from shoal.store.snapshot import Snapshot, writes_between
from shoal_algorithms.errors import Refused

Operation = Callable[[Transaction], Awaitable[Any]]

_GROUP_BYTES = 4 * 2**20
_CONTENDED_SECONDS = 1.0
_LEASE_SECONDS, _LONGEST_LEASE_SECONDS = 1.0, 60.0


@dataclass(slots=True, eq=False)
class Request:
    work: Push | Operation
    receipt: IdempotencyKey | None
    create: StreamSettings | None
    """The settings with which to make the stream, if it is missing."""
    size: int
    answer: asyncio.Future[Any]

    def settle(self, outcome: Any) -> None:
        if self.answer.done():  # the caller was cancelled
            return
        if isinstance(outcome, Exception):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


@dataclass(frozen=True, slots=True)
class Storage:
    redis: Redis
    commits: Commits
    max_streams: int
    watchers: list[Callable[[Stream], None]] = field(default_factory=list)


def no_such_stream(name: str) -> NotFound:
    return NotFound(f"there is no stream {name!r}", "Push samples to it, or create it with PUT.")


class WriteQueue:
    def __init__(self, name: str, storage: Storage) -> None:
        self.name = name
        self.waiting: deque[Request] = deque()
        self.committed = Snapshot()
        """The last state seen in Redis. Each commit checks that it still holds."""
        self._storage = storage
        self._working: Stream | None = None
        self._readable: Stream | None = None
        self._contended_until = 0.0

    async def read(self) -> Stream:
        """The committed state: shared between readers, and never the one that is being changed."""
        known = self.committed
        current = await self._storage.commits.load(self.name, known)
        if self.committed is known:
            self.committed = current
        if not current.token:
            raise no_such_stream(self.name)
        if self._readable is None or self._readable.token != current.token:
            self._readable = Stream.restore(self.name, current)
        return self._readable

    async def drain(self) -> None:
        while self.waiting:
            group = self._next_group()
            try:
                await self._settle(group)
            except Exception as error:
                self.committed = Snapshot()
                for request in group:
                    request.settle(error)

    def _next_group(self) -> list[Request]:
        """An operation alone, or as many pushes as wait, with no key twice."""
        group: list[Request] = []
        keys: set[bytes] = set()
        size = 0
        while self.waiting and size < _GROUP_BYTES:
            request = self.waiting[0]
            alone = not isinstance(request.work, Push) or request.work.memberships
            if group and (alone or (request.receipt and request.receipt.key in keys)):
                break
            group.append(self.waiting.popleft())
            if alone:
                break
            if request.receipt:
                keys.add(request.receipt.key)
            size += request.size
        return group

    async def _settle(self, group: list[Request]) -> None:
        lease = _LEASE_SECONDS
        while group:
            contended = time.monotonic() < self._contended_until
            base = self.committed
            if contended or not base.token:
                load = self._storage.commits.load(self.name, base, lease if contended else 0)
                self.committed = base = await load
            started = time.monotonic()
            try:
                outcomes, repeats = await self._attempt(base, group)
            except Stale:
                # Take the turn before trying again, for longer than this attempt needed.
                now = time.monotonic()
                self._contended_until = now + _CONTENDED_SECONDS
                lease = min(max(lease, 2 * (now - started)), _LONGEST_LEASE_SECONDS)
                continue
            unanswered = []
            for request, outcome in zip(group, outcomes, strict=True):
                if not repeats:
                    request.settle(outcome)
                elif request.receipt and request.receipt.key in repeats:
                    request.settle(repeats[request.receipt.key].answer(request.receipt))
                else:
                    unanswered.append(request)
            group = unanswered

    async def _attempt(
        self, base: Snapshot, group: list[Request]
    ) -> tuple[list[Any], dict[bytes, IdempotencyRecord]]:
        """Apply and commit. Refusals go to Redis too, as they may rest on an outdated state."""
        stream, self._working = self._working, None  # trusted again only once it is committed
        transaction = None
        try:
            if stream is None or stream.token != base.token:
                stream = await self._open(base, group[0].create)
            transaction = Transaction(stream)
            outcomes = await self._apply(transaction, group)
        except (ShoalError, Refused) as error:
            transaction, outcomes = None, [error] * len(group)

        replies = [
            (request.receipt, None if isinstance(outcome, Exception) else outcome or b"")
            for request, outcome in zip(group, outcomes, strict=True)
            if request.receipt
        ]
        new, writes, window_age = base, [], None
        if transaction and not all(isinstance(outcome, Exception) for outcome in outcomes):
            changed = transaction.finish()
            writes = writes_between(base, changed) + transaction.writes
            window_age = transaction.stream.settings.window_age
            if writes or replies:
                transaction.stream.token = new_token()
                new = changed._replace(token=transaction.stream.token)

        redis, creating = self._storage.redis, bool(new.token and not base.token)
        if creating:
            await catalogue.enter(redis, self.name)
        repeats = await self._storage.commits.commit(
            self.name, base.token, new.token, writes, replies, window_age
        )
        if not repeats:
            self.committed = new
            self._working = transaction.stream if transaction and new.token else None
            if creating:
                await catalogue.confirm(redis, self.name)
            if self._working:
                for watcher in self._storage.watchers:
                    watcher(self._working)
        return outcomes, repeats

    async def _open(self, base: Snapshot, create: StreamSettings | None) -> Stream:
        if base.token:
            return Stream.restore(self.name, base)
        if create is None:
            raise no_such_stream(self.name)
        await catalogue.check_room(self._storage.redis, self.name, self._storage.max_streams)
        return Stream.new(self.name, create)

    async def _apply(self, transaction: Transaction, group: list[Request]) -> list[Any]:
        if not isinstance(operation := group[0].work, Push):
            return [await operation(transaction)]
        pushes = [request.work for request in group if isinstance(request.work, Push)]
        return await offload(
            sum(request.size for request in group), lambda: learn(transaction, pushes)
        )
