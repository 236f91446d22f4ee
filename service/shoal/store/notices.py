"""Notices of alarms, from their commit until each receiver has taken them.

A commit can write only its stream's keys, so a notice starts in the stream's outbox. From there it
is relayed to one queue for each receiver and stream. Those queues outlive the stream. With no
receiver, relaying only empties the outbox.
"""

import secrets
import time
from collections.abc import Collection
from typing import Any, NamedTuple

import orjson

from shoal.store import upgrade
from shoal.store.connection import Redis
from shoal.store.keys import NOTICES, Part, Write, key

KEPT_NOTICES = 10_000  # in an outbox or a queue
WEBHOOK = "webhook"  # the name of that receiver

_DAY = 86_400
_ABSENCE_SECONDS = 30 * _DAY  # for which a receiver that no server has is still queued for
_RELAYED_SECONDS = 3600  # for which a notice is known to have been relayed
_PAGE = 500  # notices that are relayed at once

_RECEIVERS = f"{NOTICES}:receivers"  # hash: name -> when a server last had it, to a day
_RELAYED = f"{NOTICES}:relayed"  # sorted set of ids, by the time

# Each script begins with a write that a full Redis allows, which lets the later ones through.
_ENQUEUE = """
local stream, now, forgotten, kept = unpack(ARGV, 1, 4)
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, forgotten)
for _, notice in ipairs(cjson.decode(ARGV[5])) do
  local id, stored = unpack(notice)
  if redis.call('ZADD', KEYS[1], 'NX', now, id) == 1 then
    for at = 2, #KEYS, 2 do
      local due, queue = KEYS[at], KEYS[at + 1]
      redis.call('RPUSH', queue, stored)
      redis.call('LTRIM', queue, -kept, -1)
      redis.call('ZADD', due, 'NX', now, stream)
    end
  end
end
"""
_CLEAR = """
redis.call('XDEL', KEYS[1], unpack(ARGV))
if redis.call('XLEN', KEYS[1]) == 0 then redis.call('DEL', KEYS[1]) end
"""
_LEASE = """
local due, pause, now, lease_end, most = KEYS[1], KEYS[2], unpack(ARGV)
if redis.call('EXISTS', pause) == 1 then return {} end
local streams = redis.call('ZRANGE', due, 0, now, 'BYSCORE', 'LIMIT', 0, most)
for _, stream in ipairs(streams) do
  redis.call('ZREM', due, stream)
  redis.call('ZADD', due, lease_end, stream)
end
return streams
"""
_RELEASE = """
local due, queue, stream, taken, next_attempt = KEYS[1], KEYS[2], unpack(ARGV)
redis.call('ZREM', due, stream)
if taken ~= '' then redis.call('LREM', queue, 1, taken) end
if redis.call('EXISTS', queue) == 1 then redis.call('ZADD', due, next_attempt, stream) end
"""


class Notice(NamedTuple):
    id: str
    """Random: after a failover, or in a copy of the stream, two events share a number."""
    event: dict[str, Any]

    @classmethod
    def of(cls, event: dict[str, Any]) -> "Notice":
        return cls(f"msg_{secrets.token_hex(12)}", event)

    @classmethod
    def read(cls, stored: bytes) -> "Notice":
        return cls(*orjson.loads(stored))

    @property
    def stored(self) -> bytes:
        return orjson.dumps(tuple(self))

    @property
    def age(self) -> float:
        return time.time() - float(self.event["recorded_at"])


def add(event: dict[str, Any]) -> Write:
    entry = "notice", Notice.of(event).stored
    return Write("XADD", Part.OUTBOX, ("MAXLEN", KEPT_NOTICES, "*", *entry))


async def not_relayed(redis: Redis, streams: list[str]) -> list[str]:
    counts = await redis.read_many([("XLEN", key(stream, Part.OUTBOX)) for stream in streams])
    return [stream for stream, count in zip(streams, counts, strict=True) if count]


async def relay(redis: Redis, stream: str) -> None:
    """Empty the stream's outbox into the receivers' queues. Several may do so at once."""
    outbox = key(stream, Part.OUTBOX)
    while entries := await redis.execute_command("XRANGE", outbox, "-", "+", "COUNT", _PAGE):
        if former := upgrade.notices(entries):
            await enrol(redis, [WEBHOOK])
            await _enqueue(redis, stream, [Notice(*each) for each in former], [WEBHOOK])
        notices = [Notice.read(fields[b"notice"]) for _, fields in entries if b"notice" in fields]
        await _enqueue(redis, stream, notices, await receivers(redis))
        await redis.register_script(_CLEAR)([outbox], [place for place, _ in entries])


async def _enqueue(redis: Redis, stream: str, notices: list[Notice], to: Collection[str]) -> None:
    if notices and to:
        keys = [each for name in to for each in Queues(redis, name).keys(stream)]
        now, listed = time.time(), orjson.dumps([(n.id, n.stored.decode()) for n in notices])
        await redis.durable.register_script(_ENQUEUE)(
            [_RELAYED, *keys], [stream, now, now - _RELAYED_SECONDS, KEPT_NOTICES, listed]
        )


async def receivers(redis: Redis) -> dict[str, float]:
    """Those of every server that shares this Redis, running or not."""
    found = await redis.execute_command("HGETALL", _RECEIVERS)
    return {name.decode(): float(last_had) for name, last_had in found.items()}


async def enrol(redis: Redis, names: list[str]) -> None:
    """Note that a server has these receivers, and forget those that none has had for long."""
    known, now = await receivers(redis), time.time()
    for name in names:
        if now - known.pop(name, 0) > _DAY:
            await redis.durable.hset(_RECEIVERS, name, str(now))
    for name, last_had in known.items():
        if now - last_had > _ABSENCE_SECONDS:
            await Queues(redis, name).discard()
            await redis.hdel(_RECEIVERS, name)


class Queues:
    """One receiver's queues. A sender leases a stream's, so that its notices go in order."""

    def __init__(self, redis: Redis, receiver: str) -> None:
        self._redis, self._prefix = redis, f"{NOTICES}:to:{receiver}"
        self.due = f"{self._prefix}:due"  # sorted set of streams, by their next attempt
        self._pause = f"{self._prefix}:pause"  # string that expires: nothing is sent meanwhile

    def keys(self, stream: str) -> list[str]:
        return [self.due, self._queue(stream)]

    def _queue(self, stream: str) -> str:
        return f"{self._prefix}:from:{stream}"  # list of notices, oldest first

    async def lease(self, most: int, seconds: float) -> list[str]:
        """The streams that have been due the longest."""
        now, script = time.time(), self._redis.register_script(_LEASE)
        streams = await script([self.due, self._pause], [now, now + seconds, most])
        return [stream.decode() for stream in streams]

    async def oldest(self, stream: str) -> Notice | None:
        found = await self._redis.execute_command("LRANGE", self._queue(stream), 0, 0)
        return Notice.read(found[0]) if found else None

    async def release(self, stream: str, taken: Notice | None, wait: float) -> None:
        arguments = stream, taken.stored if taken else b"", time.time() + wait
        await self._redis.register_script(_RELEASE)(self.keys(stream), arguments)

    async def pause(self, seconds: float) -> None:
        await self._redis.set(self._pause, b"", px=int(seconds * 1000) + 1)

    async def resume(self) -> None:
        await self._redis.unlink(self._pause)

    async def count(self) -> int:
        return sum(await self._redis.read_many([("LLEN", each) for each in await self._all()]))

    async def discard(self) -> None:
        await self._redis.unlink(self.due, *await self._all())

    async def _all(self) -> list[str]:
        streams = await self._redis.execute_command("ZRANGE", self.due, 0, -1)
        return [self._queue(stream.decode()) for stream in streams]
