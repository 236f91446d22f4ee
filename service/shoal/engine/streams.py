"""The way in to every stream: reads, pushes and changes, with bounds on memory and waiting."""

import asyncio
import copy
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable
from typing import Any, Self, TypeVar, cast

from shoal import limits
from shoal.engine.ingest import Push
from shoal.engine.stream import Stream, Transaction
from shoal.engine.stream_settings import StreamSettings
from shoal.engine.write_queue import Operation, Request, Storage, WriteQueue, no_such_stream
from shoal.errors import Overloaded
from shoal.settings import ServerSettings
from shoal.store import catalogue
from shoal.store.commits import Commits
from shoal.store.connection import Redis
from shoal.store.idempotency import IdempotencyKey

Result = TypeVar("Result")

_DEFAULTS = StreamSettings()
_COPIES_OF_MODEL = 3  # as committed, as being changed, as being read
_LANE_BYTES = 24 * 1024


class Streams:
    def __init__(self, redis: Redis, settings: ServerSettings) -> None:
        self.redis = redis
        self.redis_url = settings.redis_url.get_secret_value() if settings.redis_url else ""
        self._storage = Storage(redis, Commits(redis), settings.max_streams)
        self._cache_bytes = settings.cache_mb * 2**20
        self._idle: OrderedDict[str, tuple[WriteQueue, int]] = (
            OrderedDict()
        )  # least recently used first
        self._idle_bytes = 0
        self._busy: dict[str, tuple[WriteQueue, asyncio.Task[None]]] = {}
        self._waiting_bytes_of: Counter[str] = Counter()
        self._waiting = self._waiting_bytes = 0
        self._root = self
        self._key: IdempotencyKey | None = None

    def under(self, key: IdempotencyKey | None) -> Self:
        """The same streams, for a request with this key."""
        view = copy.copy(self)
        view._key = key
        return view

    def watch(self, watcher: Callable[[Stream], None]) -> None:
        """Call it with the new state after each of this process's commits. It must not block."""
        self._storage.watchers.append(watcher)

    async def read(self, name: str) -> Stream:
        """The stream as last committed. It is shared, so leave it unchanged."""
        queue = self._queue(name)
        try:
            return await queue.read()
        finally:
            self._root._rest(queue)

    async def push(self, name: str, push: Push) -> bytes:
        """Learn from samples, making the stream if it is missing. Returns the reply as JSON."""
        size = push.block.values.nbytes
        return cast(bytes, await self._root._submit(name, push, self._key, _DEFAULTS, size))

    async def change(
        self,
        name: str,
        operation: Callable[[Transaction], Awaitable[Result]],
        create: StreamSettings | None = None,
    ) -> Result:
        """Run `operation` on the current state and commit its transaction, whole or not at all.

        It runs again if another writer came first, so it must change nothing but that. It
        may read the store. To refuse, it raises. With a receipt it returns bytes, which are kept
        as the answer to a repeat.
        """
        return cast(Result, await self._root._submit(name, operation, self._key, create, 0))

    async def delete(self, name: str) -> None:
        self._root._wake(name)
        if not await catalogue.remove(self.redis, name):
            raise no_such_stream(name)

    async def finish(self) -> None:
        """Wait for the commits under way."""
        await asyncio.gather(*(task for _, task in self._busy.values()))

    async def _submit(
        self,
        name: str,
        work: Push | Operation,
        receipt: IdempotencyKey | None,
        create: StreamSettings | None,
        size: int,
    ) -> Any:
        queue = self._queue(name)
        if (
            len(queue.waiting) >= limits.MAX_WAITING_PER_STREAM
            or self._waiting_bytes_of[name] >= limits.MAX_WAITING_BYTES_PER_STREAM
            or self._waiting >= limits.MAX_WAITING
            or self._waiting_bytes >= limits.MAX_WAITING_BYTES
        ):
            raise Overloaded(
                "too many requests are waiting, so this one was not applied",
                "Send it again in a moment, or send fewer and larger batches.",
            )
        answer = asyncio.get_running_loop().create_future()
        queue.waiting.append(Request(work, receipt, create, size, answer))
        if name not in self._busy:
            self._wake(name)
            self._busy[name] = queue, asyncio.create_task(self._drain(queue))
        self._count(name, 1, size)
        try:
            return await answer
        finally:
            self._count(name, -1, -size)

    def _count(self, name: str, requests: int, size: int) -> None:
        self._waiting += requests
        self._waiting_bytes += size
        self._waiting_bytes_of[name] += size
        if not self._waiting_bytes_of[name]:
            del self._waiting_bytes_of[name]

    async def _drain(self, queue: WriteQueue) -> None:
        try:
            await queue.drain()
        finally:
            del self._busy[queue.name]
            self._rest(queue)

    def _queue(self, name: str) -> WriteQueue:
        held = self._busy.get(name) or self._idle.get(name)
        return held[0] if held else WriteQueue(name, self._storage)

    def _wake(self, name: str) -> None:
        if name in self._idle:
            self._idle_bytes -= self._idle.pop(name)[1]

    def _rest(self, queue: WriteQueue) -> None:
        """Cache an idle queue, and drop the least recently used ones to stay in budget."""
        if queue.name in self._busy:
            return
        self._wake(queue.name)
        if queue.committed.token:
            size = _LANE_BYTES + _COPIES_OF_MODEL * len(queue.committed.model)
            self._idle[queue.name] = queue, size
            self._idle_bytes += size
        while self._idle_bytes > self._cache_bytes and len(self._idle) > 1:
            self._wake(next(iter(self._idle)))
