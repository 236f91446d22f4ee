"""A stream's events, numbered from 1. One entry holds a commit's events, under the last number."""

from typing import Any

import orjson

from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key

KEPT_EVENTS = 10_000
_ENTRY_EVENTS = 100


def append(events: list[dict[str, Any]]) -> list[Write]:
    kept = events[-KEPT_EVENTS:]
    chunks = (kept[at : at + _ENTRY_EVENTS] for at in range(0, len(kept), _ENTRY_EVENTS))
    writes = [
        Write("XADD", Part.EVENTS, (f"{chunk[-1]['id']}-0", "e", orjson.dumps(chunk)))
        for chunk in chunks
    ]
    if kept[-1]["id"] > KEPT_EVENTS:
        writes.append(Write("XTRIM", Part.EVENTS, ("MINID", kept[-1]["id"] - KEPT_EVENTS + 1)))
    return writes


async def read(redis: Redis, stream: str, after: int, limit: int) -> list[dict[str, Any]]:
    entries = await redis.execute_command(
        "XRANGE", key(stream, Part.EVENTS), after + 1, "+", "COUNT", limit
    )
    found: list[dict[str, Any]] = []
    for _, fields in entries:
        found += (event for event in orjson.loads(fields[b"e"]) if event["id"] > after)
        if len(found) >= limit:
            break
    return found[:limit]
