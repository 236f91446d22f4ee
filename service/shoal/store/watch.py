"""Telling a frozen server from a long transfer, which no fixed timeout can."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from redis import exceptions
from redis.asyncio.connection import AbstractConnection

Result = TypeVar("Result")

_TICK_SECONDS = 0.25
_SILENT_TICKS = 8  # counted, not timed, so that a stall of this process is not blamed on Redis
_LONGEST_CALL_SECONDS = 30


class Watch:
    """Pings a server while calls wait for it. For as long as it is silent, calls fail at once."""

    def __init__(self, line: AbstractConnection) -> None:
        self._line = line
        self._calls: set[asyncio.Timeout] = set()
        self._silent = False
        self._watching: asyncio.Task[None] | None = None

    async def run(self, call: Callable[..., Awaitable[Result]], *arguments: Any) -> Result:
        if self._watching is None:
            self._watching = asyncio.create_task(self._watch())
        if not self._silent:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LONGEST_CALL_SECONDS) as limit:
                    self._calls.add(limit)
                    try:
                        return await call(*arguments)
                    finally:
                        self._calls.discard(limit)
        raise exceptions.TimeoutError("Redis does not answer")

    async def close(self) -> None:
        if self._watching:
            self._watching.cancel()
        await self._line.disconnect(nowait=True)

    async def _watch(self) -> None:
        await asyncio.sleep(_TICK_SECONDS)
        while self._calls or self._silent:
            self._silent = not await self._hears()
            if self._silent:
                for limit in self._calls:
                    if not limit.expired():
                        limit.reschedule(0)
            else:
                await asyncio.sleep(_TICK_SECONDS)
        self._watching = None

    async def _hears(self) -> bool:
        ping = asyncio.create_task(self._ping())
        try:
            for _ in range(_SILENT_TICKS):
                if (await asyncio.wait([ping], timeout=_TICK_SECONDS))[0]:
                    return True
            return False
        finally:
            ping.cancel()
            await asyncio.wait([ping])

    async def _ping(self) -> None:
        with suppress(exceptions.RedisError):  # a refusal is quick, so calls may meet it themselves
            await self._line.send_command("PING")
            await self._line.read_response()
