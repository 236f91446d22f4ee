"""The list of streams, and removing one.

On a cluster the index and a stream live on different nodes, so they cannot change atomically.
A name is entered before its stream is made and leaves after the stream is gone: the index may
name a stream that does not exist, which listing skips, but never misses one that does.
"""

from contextlib import suppress

from shoal.errors import Conflict
from shoal.store.connection import Redis, RedisError
from shoal.store.keys import STREAM_INDEX, Part, key
from shoal.store.snapshot import Snapshot, check_format


async def check_room(redis: Redis, stream: str, most: int) -> None:
    full = await redis.zcard(STREAM_INDEX) >= most
    if full and await redis.zscore(STREAM_INDEX, stream) is None:
        raise Conflict(
            f"this server already holds its limit of {most:,} streams",
            "Delete a stream or raise SHOAL_MAX_STREAMS.",
        )


async def enter(redis: Redis, stream: str) -> None:
    await redis.durable.zadd(STREAM_INDEX, {stream: 0})


async def confirm(redis: Redis, stream: str) -> None:
    """Enter a new stream once more, in case a deletion of its namesake has just removed it."""
    with suppress(RedisError):  # the commit has landed, so its answer must go out
        await enter(redis, stream)


async def remove(redis: Redis, stream: str) -> bool:
    """Delete every key of a stream, and say whether it existed."""
    removed = await redis.durable.unlink(*(key(stream, part) for part in Part))
    await redis.zrem(STREAM_INDEX, stream)
    if await redis.exists(key(stream, Part.HEAD)):  # made again meanwhile
        await enter(redis, stream)
    return bool(removed)


async def page(
    redis: Redis, prefix: str, after: str | None, limit: int
) -> tuple[dict[str, Snapshot], str | None]:
    """Streams by name, without their models, and the name that the next page comes after."""
    low = f"({after}" if after and after >= prefix else f"[{prefix}"
    high = b"(" + prefix.encode() + b"\xff"
    found = await redis.execute_command(
        "ZRANGEBYLEX", STREAM_INDEX, low, high, "LIMIT", 0, limit + 1
    )
    names = [name.decode() for name in found[:limit]]
    fields = "format", "token", "definition", "vitals"
    heads = await redis.read_many([("HMGET", key(name, Part.HEAD), *fields) for name in names])
    streams = {}
    for name, (version, *head) in zip(names, heads, strict=True):
        if version:
            check_format(name, version)
            streams[name] = Snapshot(*head)
    return streams, names[-1] if len(found) > limit else None
