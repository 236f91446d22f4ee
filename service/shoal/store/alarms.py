"""A stream's alarms that have ended, and the notices that its webhook has not yet taken."""

import secrets
from typing import Any

import orjson

from shoal.store.connection import Redis
from shoal.store.keys import Part, key
from shoal.store.snapshot import Write

KEPT_NOTICES = 10_000


def add(number: int, shown: dict[str, Any], evidence: bytes, kept: int) -> list[Write]:
    """The evidence is kept apart, since only accepting needs it and it may be large."""
    writes: list[Write] = []
    for part, value in (Part.ALARMS, orjson.dumps(shown)), (Part.ALARM_EVIDENCE, evidence):
        writes += Write("HSET", part, (number, value)), Write("HDEL", part, (number - kept,))
    return writes


async def read_all(redis: Redis, stream: str) -> list[dict[str, Any]]:
    values = await redis.execute_command("HVALS", key(stream, Part.ALARMS))
    return list(map(orjson.loads, values))


async def read_evidence(redis: Redis, stream: str, number: int) -> bytes | None:
    found: bytes | None = await redis.execute_command(
        "HGET", key(stream, Part.ALARM_EVIDENCE), number
    )
    return found


def add_notice(event: dict[str, Any]) -> Write:
    """Its id is random: after a failover, or in a copy of the stream, two events share a number."""
    fields = "id", f"msg_{secrets.token_hex(12)}", "event", orjson.dumps(event)
    return Write("XADD", Part.OUTBOX, ("MAXLEN", KEPT_NOTICES, "*", *fields))


async def count_notices(redis: Redis, streams: list[str]) -> list[int]:
    return await redis.read_many([("XLEN", key(stream, Part.OUTBOX)) for stream in streams])


async def oldest_notice(redis: Redis, stream: str) -> tuple[bytes, str, dict[str, Any]] | None:
    """Its place in the outbox, its id and its event."""
    found = await redis.execute_command("XRANGE", key(stream, Part.OUTBOX), "-", "+", "COUNT", 1)
    for place, fields in found:
        return place, fields[b"id"].decode(), orjson.loads(fields[b"event"])
    return None


async def remove_notice(redis: Redis, stream: str, place: bytes) -> None:
    await redis.xdel(key(stream, Part.OUTBOX), place)


async def remove_notices(redis: Redis, stream: str) -> None:
    await redis.unlink(key(stream, Part.OUTBOX))


async def lease_outbox(redis: Redis, stream: str, seconds: float, renew: bool = False) -> bool:
    """Keep other processes from sending this stream's notices. 0 seconds gives the lease up."""
    lease = key(stream, Part.OUTBOX_LEASE)
    if renew:
        return bool(await redis.pexpire(lease, int(seconds * 1000)))
    return bool(await redis.set(lease, b"", px=int(seconds * 1000), nx=True))
