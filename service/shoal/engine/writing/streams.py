"""The way in to every stream: reads, pushes and changes, with bounds on memory and waiting."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Self, TypeVar, cast

from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.state.stream_settings import StreamSettings
from shoal.engine.writing.attempt import Describe, Operation, Request, no_such_stream
from shoal.engine.writing.ingest import Push
from shoal.engine.writing.waves import Waves
from shoal.settings import ServerSettings
from shoal.store import catalogue
from shoal.store.commits import Commits
from shoal.store.connection import Redis
from shoal.store.idempotency import Conditions
from shoal.store.notices import Notice

Result = TypeVar("Result")

_DEFAULTS = StreamSettings()
_FINISH_POLL_SECONDS = 0.01


class Streams:
    def __init__(self, redis: Redis, settings: ServerSettings) -> None:
        self.redis = redis
        self.redis_url = settings.redis_address
        self.conditions = Conditions()
        self._waves = Waves(Commits(redis), settings.max_streams, settings.cache_mb * 2**20)

    def under(self, conditions: Conditions) -> Self:
        """The same streams, for one request. It may change each of them once."""
        view = object.__new__(type(self))
        vars(view).update(vars(self), conditions=conditions)
        return view

    def watch(self, watcher: Callable[[Transaction], None]) -> None:
        """Call it after each of this process's commits. It must not block.

        The stream may by then be learning its next pushes, in another thread.
        """
        self._waves.shared.watchers.append(watcher)

    async def read(self, name: str) -> Stream:
        """The stream as last committed. It is shared, so leave it unchanged."""
        queue = self._waves.queue(name)
        try:
            return await queue.read()
        finally:
            self._waves.rest(queue)

    def push(self, name: str, push: Push) -> Awaitable[bytes]:
        """Learn from samples, making the stream if it is missing. Returns the reply as JSON."""
        return self._submit(name, push, _DEFAULTS, push.table.nbytes)

    def append(self, name: str, operation: Operation, size: int) -> Awaitable[bytes]:
        """As `change`, for one that touches the model only by a `Lesson` of `size` bytes."""
        return self._submit(name, operation, _DEFAULTS, size)

    async def change(
        self,
        name: str,
        operation: Callable[[Transaction], Awaitable[Result]],
        create: StreamSettings | None = None,
    ) -> Result:
        """Run `operation` on the current state and commit its transaction, whole or not at all.

        It runs again if another writer came first, so it must change nothing but that. It may
        read the store. To refuse, it raises. For a request it returns bytes or None, which is
        kept as the answer to a repeat.
        """
        return cast(Result, await self._submit(name, partial(_changing, operation), create, 0))

    async def configure(
        self, name: str, operation: Operation, describe: Describe, create: StreamSettings | None
    ) -> bytes:
        """As `change`, but the answer describes the outcome."""
        work = partial(_changing, operation)
        return cast(bytes, await self._submit(name, work, create, 0, describe))

    async def delete(self, name: str, last_notices: Sequence[Notice] = ()) -> None:
        self._waves.forget(name)
        if not await catalogue.remove(self.redis, name, self.conditions, last_notices):
            raise no_such_stream(name)

    async def finish(self) -> None:
        """Wait for the commits under way."""
        while self._waves.shared.unanswered:
            await asyncio.sleep(_FINISH_POLL_SECONDS)

    def _submit(
        self,
        name: str,
        work: Push | Operation,
        create: StreamSettings | None,
        size: int,
        describe: Describe | None = None,
    ) -> asyncio.Future[Any]:
        answer = asyncio.get_running_loop().create_future()
        request = Request(work, self.conditions, create, size, answer, describe)
        self._waves.add(name, request)
        return answer


async def _changing(operation: Operation, transaction: Transaction) -> Any:
    """The window does not record what an operation does to the model, so that is a checkpoint."""
    before = transaction.stream.model_bytes()
    answer = await operation(transaction)
    transaction.checkpoint = transaction.checkpoint or transaction.stream.model_bytes() != before
    return answer
