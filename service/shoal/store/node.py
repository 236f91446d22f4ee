"""One Redis server."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from socket import SO_SNDBUF, SOL_SOCKET
from typing import Any

import hiredis
from redis import asyncio as library
from redis import exceptions
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from shoal.store import durability
from shoal.store.commands import Command, Redis
from shoal.store.pipeline import Pipeline, settle
from shoal.store.watch import Watch

packed: Callable[[Command], bytes] = hiredis.pack_command

_STATUS = packed(durability.STATUS)
_SEND_BYTES = 4 * 2**20
_OPTIONS: dict[str, Any] = {
    "max_connections": 64,
    "timeout": None,  # `Watch` has the only clock
    "socket_timeout": None,
    "socket_connect_timeout": None,
    "protocol": 2,
    "decode_responses": False,
    "retry": Retry(NoBackoff(), 0),
}


class _LocalConnection(library.UnixDomainSocketConnection):
    """Its socket takes a large commit whole, so Redis need not wait for a busy loop to go on."""

    async def _connect(self) -> None:
        await super()._connect()  # type: ignore[no-untyped-call]
        assert self._writer is not None
        with suppress(OSError):  # Linux lowers it to its own limit, and others refuse it
            self._writer.get_extra_info("socket").setsockopt(SOL_SOCKET, SO_SNDBUF, _SEND_BYTES)


class Node(Redis):
    def __init__(self, options: dict[str, Any], lossy: bool, managed: bool = False) -> None:
        """A `managed` one syncs before it replies. A `lossy` one is not waited for to sync."""
        if "path" in options:
            options = options | {"connection_class": _LocalConnection}
        self._pool = library.BlockingConnectionPool(**options | _OPTIONS)
        self._client = library.Redis.from_pool(self._pool)
        self._watch = Watch(self._pool.make_connection())
        self._managed, self._lossy = managed, lossy
        self._durable = True  # as of the last write
        self._writes = Pipeline(partial(self._watch.run, self._write))
        self._scripts = Pipeline(partial(self._watch.run, self._read))

    async def execute_command(self, *command: Any, **options: Any) -> Any:
        if command[0] == "EVALSHA":  # a fleet loads as many streams as it commits
            return await _send(self._scripts, command)
        try:
            return await self._watch.run(partial(self._client.execute_command, **options), *command)
        except exceptions.ReadOnlyError:
            raise await self._demoted() from None

    def durably(self, *command: Any) -> Awaitable[Any]:
        return _send(self._writes, command)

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
            replies = await _exchange(connection, commands)
        finally:
            await self._pool.release(connection)
        if any(isinstance(reply, exceptions.ReadOnlyError) for reply in replies):
            raise await self._demoted()
        return replies

    async def _write(self, commands: list[bytes]) -> list[Any]:
        connection = await self._pool.get_connection()
        try:
            if self._managed:
                return await _exchange(connection, commands)
            if not self._durable:  # or each write that is refused would still be applied
                await self._confirm(connection, await _ask(connection, durability.STATUS))
            *replies, status = await _exchange(connection, [*commands, _STATUS])
            if not all(map(_is_refusal, replies)):
                await self._confirm(connection, status)
            return replies
        finally:
            await self._pool.release(connection)

    async def _confirm(self, connection: AbstractConnection, status: bytes | Exception) -> None:
        if isinstance(status, Exception):
            raise status
        if b"role:master" not in status:
            self._durable = True
            raise await self._demoted()
        try:
            await durability.confirm(partial(_ask, connection), status, self._lossy)
        except durability.NotDurable:
            self._durable = False
            raise
        self._durable = True

    async def _demoted(self) -> exceptions.ConnectionError:
        """After a failover, a name or a proxy leads only new connections to the new primary."""
        await self._pool.disconnect()
        return exceptions.ConnectionError("this Redis is no longer the primary")


def _send(pipeline: Pipeline[bytes], command: Command) -> asyncio.Future[Any]:
    reply, message = asyncio.get_running_loop().create_future(), packed(command)
    pipeline.send(message, len(message), partial(settle, reply))
    return reply


def _is_refusal(reply: Any) -> bool:
    return isinstance(reply, Exception) and not isinstance(reply, exceptions.ReadOnlyError)


async def _ask(connection: AbstractConnection, command: Command) -> Any:
    return (await _exchange(connection, [packed(command)]))[0]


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
