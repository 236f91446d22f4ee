"""Keys that are written bit by bit beside their stream, for one commit to take over.

As arguments of that commit, a large window would hold up Redis for seconds.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, cast

import msgspec
from redis.exceptions import ResponseError

from shoal.errors import Unavailable
from shoal.store.commits import new_token
from shoal.store.connection import Redis, RedisError, is_full
from shoal.store.keys import Part, Write, key, keys

_KEPT_SECONDS = 600  # after the last write, should this process die

# Runs each write (length, command, key index, arguments), and counts the keys that exist.
_ADD = """
local at, found = 2, 0
while at <= #ARGV do
  local last = at + 2 + ARGV[at]
  local reply = redis.pcall(ARGV[at + 1], KEYS[tonumber(ARGV[at + 2])], unpack(ARGV, at + 3, last))
  if type(reply) == 'table' and reply.err then
    for _, key in ipairs(KEYS) do redis.call('UNLINK', key) end
    return reply
  end
  at = last + 1
end
for _, key in ipairs(KEYS) do found = found + redis.call('EXPIRE', key, ARGV[1]) end
return found
"""


class Staging:
    def __init__(self, redis: Redis, stream: str) -> None:
        self._redis, self._stream = redis, stream
        self._prefix = f"staged-{new_token().decode()}-"
        self._staged: dict[Part, Part] = {}
        self._add = redis.durable.register_script(_ADD)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._staged:
            with suppress(RedisError):
                await self._redis.unlink(*keys(self._stream, self._staged.values()))

    async def add(self, writes: Sequence[Write]) -> None:
        """Raises ValueError for one that Redis finds malformed."""
        arguments: list[Any] = [_KEPT_SECONDS]
        index = {part: at for at, part in enumerate(self._staged, 1)}
        for command, part, values in map(msgspec.structs.astuple, writes):
            if part not in index:
                self._staged[part] = cast(Part, self._prefix + part)
                index[part] = len(self._staged)
            arguments += len(values), command, index[part], *values
        if not self._staged:
            return
        try:
            found = await self._add(keys(self._stream, self._staged.values()), arguments)
        except ResponseError as error:
            if type(error) is not ResponseError or is_full(error) or "MISCONF" in str(error):
                raise
            raise ValueError(error) from None
        if found < len(self._staged):
            raise Unavailable("Redis lost a part of the import", "Send it again.")

    async def takeover(self, lifetimes: Mapping[str, int]) -> list[Write]:
        """`lifetimes` gives the milliseconds of those parts that are to expire."""
        await self.add([])  # RENAME must not fail
        writes = []
        for part, staged in self._staged.items():
            left = lifetimes.get(part, 0)
            writes.append(Write("RENAME", staged, (key(self._stream, part),)))
            writes.append(Write("PEXPIRE", part, (left,)) if left > 0 else Write("PERSIST", part))
        return writes
