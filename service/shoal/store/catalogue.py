"""The list of streams, and removing one.

On a cluster the index and a stream live on different nodes, so they cannot change atomically.
A name is entered before its stream is made and leaves after the stream is gone: the index may
name a stream that does not exist, which listing skips, but never misses one that does.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from importlib.resources import files

import orjson

from shoal.errors import Conflict
from shoal.store import upgrade
from shoal.store.connection import Redis, RedisError
from shoal.store.idempotency import KEPT_SECONDS, Conditions, IdempotencyRecord, changed_since
from shoal.store.keys import STREAM_INDEX, Part, key, keys, tombstone
from shoal.store.notices import Notice, relay
from shoal.store.snapshot import Snapshot, read_head

_DELETE = (files("shoal.store") / "delete.lua").read_text()
_ENTER = """
if redis.call('ZCARD', KEYS[1]) >= tonumber(ARGV[2])
  and not redis.call('ZSCORE', KEYS[1], ARGV[1]) then return 0 end
redis.call('ZADD', KEYS[1], 0, ARGV[1])
return 1
"""
_DELETED_PARTS = tuple(
    dict.fromkeys([Part.OUTBOX, Part.RECORDS, Part.OLD_RECORDS, Part.HEAD, *Part])
)
_LISTED_FIELDS = b"format", b"token", b"definition", b"stats", *upgrade.FORMER_FIELDS


async def enter(redis: Redis, stream: str, most: int) -> None:
    if not await redis.durable.register_script(_ENTER)([STREAM_INDEX], [stream, most]):
        raise Conflict(
            f"this server already holds its limit of {most:,} streams",
            "Delete a stream or raise SHOAL_MAX_STREAMS.",
        )


async def confirm(redis: Redis, stream: str) -> None:
    """Enter a new stream once more, in case a deletion of its namesake has just removed it."""
    with suppress(RedisError):  # the commit has landed, so its answer must go out
        await redis.durable.zadd(STREAM_INDEX, {stream: 0})


async def remove(
    redis: Redis, stream: str, conditions: Conditions, last_notices: Sequence[Notice]
) -> bool:
    """Delete every key of a stream, and say whether it existed."""
    given = conditions.key[:2] if conditions.key else (b"", b"")
    notices = orjson.dumps([notice.stored.decode() for notice in last_notices])
    outcome, *record = await redis.durable.register_script(_DELETE)(
        [tombstone(stream, given[0]), *keys(stream, (*_DELETED_PARTS, *upgrade.FORMER_PARTS))],
        [*given, KEPT_SECONDS, notices, *conditions.if_match],
    )
    if outcome == b"changed":
        raise changed_since()
    if record and conditions.key:
        IdempotencyRecord(*record).require_answer(conditions.key)
        if await redis.exists(key(stream, Part.HEAD)):  # a later stream of the same name
            return True
    await relay(redis, stream)  # first, as after a crash only the index leads to its outbox
    await redis.zrem(STREAM_INDEX, stream)
    if await redis.exists(key(stream, Part.HEAD)):  # made again meanwhile
        await redis.durable.zadd(STREAM_INDEX, {stream: 0})
    return bool(outcome != b"missing")


async def names(redis: Redis, prefix: str, after: str | None, limit: int) -> list[str]:
    command = "ZRANGEBYLEX", STREAM_INDEX, *_bounds(prefix, after), "LIMIT", 0, limit
    return [name.decode() for name in await redis.execute_command(*command)]


async def scan(redis: Redis, prefix: str, size: int = 5000) -> AsyncIterator[list[str]]:
    """Every name with this prefix, in order, a page at a time."""
    after = None
    while page := await names(redis, prefix, after, size):
        yield page
        if len(page) < size:
            return
        after = page[-1]


async def count(redis: Redis, prefix: str) -> int:
    return int(await redis.execute_command("ZLEXCOUNT", STREAM_INDEX, *_bounds(prefix, None)))


def _bounds(prefix: str, after: str | None) -> tuple[str, bytes]:
    low = f"({after}" if after and after >= prefix else f"[{prefix}"
    return low, b"(" + prefix.encode() + b"\xff"


async def heads(redis: Redis, names: list[str]) -> dict[str, Snapshot]:
    """Those of these streams that exist, without their models."""
    reads = [("HMGET", key(name, Part.HEAD), *_LISTED_FIELDS) for name in names]
    streams = {}
    for name, values in zip(names, await redis.read_many(reads), strict=True):
        if head := {field: v for field, v in zip(_LISTED_FIELDS, values, strict=True) if v}:
            streams[name] = read_head(name, head)
    return streams


async def stats(redis: Redis, names: list[str]) -> dict[str, bytes]:
    """The stats alone, which are read far sooner, of those of these streams that have any."""
    found = await redis.read_many([("HGET", key(name, Part.HEAD), "stats") for name in names])
    return {name: stored for name, stored in zip(names, found, strict=True) if stored}
