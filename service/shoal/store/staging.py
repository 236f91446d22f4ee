"""A window that is written bit by bit beside its stream, for one commit to take over.

As arguments of that commit, a large window would hold up Redis for seconds.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Self, cast

from shoal.store.commits import new_token
from shoal.store.connection import Redis, RedisError
from shoal.store.keys import Part, key
from shoal.store.snapshot import Write

_KEPT_SECONDS = 3600  # after its last write, should this process die
_ADD = """
for at = 2, #ARGV, 5 do redis.call('XADD', KEYS[1], unpack(ARGV, at, at + 4)) end
redis.call('EXPIRE', KEYS[1], ARGV[1])
"""


class StagedWindow:
    def __init__(self, redis: Redis, stream: str) -> None:
        self._redis, self._stream = redis, stream
        self._part = cast(Part, f"staged-{new_token().decode()}")
        self._add = redis.durable.register_script(_ADD)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with suppress(RedisError):
            await self._redis.unlink(key(self._stream, self._part))

    async def add(self, entries: Sequence[Write]) -> None:
        """`entries` are what `window.append` gives."""
        arguments = [argument for entry in entries for argument in entry.arguments]
        await self._add([key(self._stream, self._part)], [_KEPT_SECONDS, *arguments])

    def takeover(self) -> list[Write]:
        """COPY, as RENAME fails where there was nothing to stage."""
        copy = Write("COPY", self._part, (key(self._stream, Part.WINDOW), "REPLACE"))
        return [copy, Write("PERSIST", Part.WINDOW)]
