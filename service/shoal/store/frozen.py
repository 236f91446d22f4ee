"""A stream's keys as of one commit, for as long as an export takes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from shoal.errors import Conflict
from shoal.store.commits import new_token
from shoal.store.connection import Redis, RedisError
from shoal.store.keys import Part, keys

_KEPT_SECONDS = 600  # after its last use, should this process die
_MOST_BYTES = 2**30  # of copies for one process

# KEYS are the stream's and then the copy's, each with the head first.
_COPY = """
local count, size = #KEYS / 2, 0
for at = 1, count do size = size + (tonumber(redis.pcall('MEMORY', 'USAGE', KEYS[at])) or 0) end
local info, token = redis.call('INFO', 'memory'), redis.call('HGET', KEYS[1], 'token')
local used, most = info:match('used_memory:(%d+)') or 0, info:match('\\nmaxmemory:(%d+)') or '0'
if size > tonumber(ARGV[2]) or (most ~= '0' and used + size > 0.9 * most) then return {token} end
redis.set_repl(redis.REPL_NONE) -- a copy is not worth a write to disk
for at = 1, count do
  if redis.call('COPY', KEYS[at], KEYS[count + at]) == 1 then
    redis.call('EXPIRE', KEYS[count + at], ARGV[1])
  end
end
return {token, size}
"""
_KEEP = """
redis.set_repl(redis.REPL_NONE)
for at = 1, ARGV[1] and #KEYS or 0 do redis.call('EXPIRE', KEYS[at], ARGV[1]) end
return redis.call('HGET', KEYS[1], 'token')
"""
_PARTS = tuple(dict.fromkeys([Part.HEAD, *Part]))

_copied: dict[str, int] = {}


class Frozen(NamedTuple):
    redis: Redis
    name: str
    """Under which the store's functions read it."""
    token: bytes | None

    async def check(self) -> None:
        """Raises unless all that was read so far is of that one commit."""
        lease = [_KEPT_SECONDS] if self.name in _copied else []
        if await self.redis.register_script(_KEEP)(keys(self.name, _PARTS), lease) != self.token:
            raise Conflict(
                "the stream changed during its export, and Redis could keep no copy of it",
                "Export it again, with its writers paused or more memory for Redis.",
            )


@asynccontextmanager
async def freeze(redis: Redis, stream: str) -> AsyncIterator[Frozen]:
    """A copy within Redis. Where that has no room, the stream itself, which must then rest."""
    alias = f"{stream}}}:copy-{{{new_token().decode()}"  # its keys keep the stream's hash tag
    copies, room = keys(alias, _PARTS), _MOST_BYTES - sum(_copied.values())
    try:
        token, *size = await redis.register_script(_COPY)(
            [*keys(stream, _PARTS), *copies], [_KEPT_SECONDS, room if _copied else 2**52]
        )
        if size:
            _copied[alias] = size[0]
        yield Frozen(redis, alias if size else stream, token)
    finally:
        if _copied.pop(alias, None) is not None:
            with suppress(RedisError):
                await redis.unlink(*copies)
