"""One Redis server."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import hiredis
from redis import asyncio as library
from redis import exceptions
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from shoal.store.commands import Command, Redis
from shoal.store.watch import Watch

_REPLICA_MS = 1000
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
    def __init__(self, options: dict[str, Any], may_have_replicas: bool = True) -> None:
        self._pool = library.BlockingConnectionPool(**options | _OPTIONS)
        self._client = library.Redis.from_pool(self._pool)
        self._watch = Watch(self._pool.make_connection())
        self._may_have_replicas = may_have_replicas

    async def execute_command(self, *command: Any, **options: Any) -> Any:
        return await self._watch.run(partial(self._client.execute_command, **options), *command)

    async def durably(self, *command: Any) -> Any:
        return await self._watch.run(self._write, command)

    async def read_many(self, commands: Sequence[Command]) -> list[Any]:
        replies = await self._watch.run(self._read, commands)
        parsers = (self._client.response_callbacks.get(command[0]) for command in commands)
        return [parse(r) if parse else r for parse, r in zip(parsers, replies, strict=True)]

    async def close(self) -> None:
        await self._watch.close()
        await self._client.aclose()

    async def _read(self, commands: Sequence[Command]) -> list[Any]:
        connection = await self._pool.get_connection()
        try:
            return await _exchange(connection, commands)
        finally:
            await self._pool.release(connection)

    async def _write(self, command: Command) -> Any:
        connection = await self._pool.get_connection()
        try:
            if not self._may_have_replicas:
                return (await _exchange(connection, [command]))[0]
            reply, replication = await _exchange(connection, [command, ("INFO", "replication")])
            if b"state=online" in replication or b"role:master" not in replication:
                await _wait_for_replica(connection)
            return reply
        finally:
            await self._pool.release(connection)


async def _wait_for_replica(connection: AbstractConnection) -> None:
    """WAIT covers what was written up to its own connection's last write."""
    try:
        (replicas,) = await _exchange(connection, [("WAIT", 1, _REPLICA_MS)])
    except exceptions.ResponseError:  # it is no longer the primary
        replicas = 0
    if not replicas:
        raise exceptions.TimeoutError("no replica confirmed the write")


async def _exchange(connection: AbstractConnection, commands: Sequence[Command]) -> list[Any]:
    await connection.send_packed_command(b"".join(map(hiredis.pack_command, commands)))
    try:
        return [await connection.read_response() for _ in commands]
    except exceptions.ResponseError:
        if len(commands) > 1:  # replies may be left unread
            await connection.disconnect(nowait=True)
        raise
