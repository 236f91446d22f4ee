"""A stream's alarms that have ended."""

from collections.abc import Sequence
from typing import Any

import msgspec
import orjson

from shoal.store import upgrade
from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key


def add(number: int, shown: dict[str, Any], evidence: bytes) -> list[Write]:
    """The evidence is kept apart, since only accepting needs it and it may be large."""
    return [
        Write("HSET", Part.ALARMS, (number, orjson.dumps(shown))),
        Write("HSET", Part.ALARM_EVIDENCE, (number, evidence)),
    ]


def remove(numbers: Sequence[int]) -> list[Write]:
    parts = (Part.ALARMS, Part.ALARM_EVIDENCE) if numbers else ()
    return [Write("HDEL", part, tuple(numbers)) for part in parts]


async def read_all(redis: Redis, stream: str) -> list[dict[str, Any]]:
    values = await redis.execute_command("HVALS", key(stream, Part.ALARMS))
    return [upgrade.alarm(orjson.loads(value)) for value in values]


async def read_evidence(redis: Redis, stream: str, number: int) -> dict[str, Any] | None:
    found = await redis.execute_command("HGET", key(stream, Part.ALARM_EVIDENCE), number)
    return upgrade.evidence(msgspec.msgpack.decode(found)) if found else None
