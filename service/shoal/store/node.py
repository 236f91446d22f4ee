"""One Redis server."""

from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Any

from redis import asyncio as library
from redis import exceptions
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from shoal.store.commands import Command, Redis
from shoal.store.pipeline import Pipeline, packed
from shoal.store.watch import Watch

_REPLICA_MS = 1000
_DISK_MS = 3000  # under `appendfsync everysec`, a sync may be two seconds away
_REPLICATION = packed(("INFO", "replication"))
_MULTI, _EXEC = packed(("MULTI",)), packed(("EXEC",))
_READ_BYTES = 16 * 1024  # that Redis takes from a connection between two syncs
_OPTIONS: dict[str, Any] = {
    "max_connections": 64,
    "timeout": None,  # `Watch` has the only clock
    "socket_timeout": None,
    "socket_connect_timeout": None,
    "protocol": 2,
    "decode_responses": False,
    "retry": Retry(NoBackoff(), 0),
}


class Node(Redis):
    def __init__(
        self, options: dict[str, Any], lossy: bool, managed: bool = False, sharded: bool = False
    ) -> None:
        """A `managed` one syncs before it replies. A `lossy` one is not waited for to sync."""
        self._pool = library.BlockingConnectionPool(**options | _OPTIONS)
        self._client = library.Redis.from_pool(self._pool)
        self._watch = Watch(self._pool.make_connection())
        self._managed, self._lossy, self._sharded = managed, lossy, sharded
        self._writes = Pipeline(partial(self._watch.run, self._write))
        self._scripts = Pipeline(partial(self._watch.run, self._read))

    async def execute_command(self, *command: Any, **options: Any) -> Any:
        if command[0] == "EVALSHA":  # a fleet loads as many streams as it commits
            return await self._scripts.send(command)
        return await self._watch.run(partial(self._client.execute_command, **options), *command)

    def durably(self, *command: Any) -> Awaitable[Any]:
        return self._writes.send(command)

    async def read_many(self, commands: Sequence[Command]) -> list[Any]:
        replies = await self._watch.run(self._read, list(map(packed, commands)))
        if error := next((reply for reply in replies if isinstance(reply, Exception)), None):
            raise error
        parsers = (self._client.response_callbacks.get(command[0]) for command in commands)
        return [parse(r) if parse else r for parse, r in zip(parsers, replies, strict=True)]

    async def close(self) -> None:
        self._writes.close()
        self._scripts.close()
        await self._watch.close()
        await self._client.aclose()

    async def _read(self, commands: list[bytes]) -> list[Any]:
        connection = await self._pool.get_connection()
        try:
            return await _exchange(connection, commands)
        finally:
            await self._pool.release(connection)

    async def _write(self, commands: list[bytes]) -> list[Any]:
        connection = await self._pool.get_connection()
        try:
            together = len(commands) > 1 and sum(map(len, commands)) > _READ_BYTES
            exchange = _in_one_step if together and not self._sharded else _exchange
            if self._managed:
                return await exchange(connection, commands)
            *replies, replication = await exchange(connection, [*commands, _REPLICATION])
            if all(isinstance(reply, Exception) for reply in replies):
                return replies
            if isinstance(replication, Exception):
                raise replication
            online = replication.count(b"state=online")
            if online or b"role:master" not in replication:
                await _wait_for_replicas(connection, max(online, 1))
            elif not self._lossy:
                await _wait_for_disk(connection)
            return replies
        finally:
            await self._pool.release(connection)


async def _wait_for_replicas(connection: AbstractConnection, count: int) -> None:
    """For all, as any may be promoted. WAIT covers its own connection's writes and earlier ones."""
    (replicas,) = await _exchange(connection, [packed(("WAIT", count, _REPLICA_MS))])
    if isinstance(replicas, Exception) or replicas < count:  # an error: it is the primary no more
        raise exceptions.TimeoutError("a replica did not confirm the write")


async def _wait_for_disk(connection: AbstractConnection) -> None:
    """An error means Redis 7.0 or no append-only file, which the preflight check has judged."""
    (synced,) = await _exchange(connection, [packed(("WAITAOF", 1, 0, _DISK_MS))])
    if not isinstance(synced, Exception) and not synced[0]:
        raise exceptions.TimeoutError("the write did not reach the disk")


async def _in_one_step(connection: AbstractConnection, commands: list[bytes]) -> list[Any]:
    """As `_exchange`, with one sync however long the batch. Each command still fails alone."""
    begun, *queued, replies = await _exchange(connection, [_MULTI, *commands, _EXEC])
    if isinstance(begun, Exception):  # not allowed, so they were run one by one
        return queued
    if isinstance(replies, exceptions.ExecAbortError):  # as when Redis is full: none was run
        return await _exchange(connection, commands)
    return [replies] * len(commands) if isinstance(replies, Exception) else list(replies)


async def _exchange(connection: AbstractConnection, commands: list[bytes]) -> list[Any]:
    """For each packed command its reply, or the error with which Redis refused it."""
    await connection.send_packed_command(b"".join(commands))
    replies = []
    for _ in commands:
        try:
            replies.append(await connection.read_response())
        except exceptions.ResponseError as error:
            replies.append(error)
    return replies
