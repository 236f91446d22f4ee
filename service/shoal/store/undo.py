"""The model from before a stream's last adoption."""

from typing import NamedTuple

from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key

CLEAR = Write("DEL", Part.UNDO)


class Undo(NamedTuple):
    refit: str
    samples_seen: int
    model: bytes
    story: bytes
    """The clusters that the window's samples had, if that was kept."""


def save(undo: Undo) -> Write:
    fields = ("refit", undo.refit, "samples_seen", undo.samples_seen, "model", undo.model)
    return Write("HSET", Part.UNDO, (*fields, "story", undo.story))


async def read(redis: Redis, stream: str) -> Undo | None:
    command = "HMGET", key(stream, Part.UNDO), *Undo._fields
    refit, seen, model, story = await redis.execute_command(*command)
    return Undo(refit.decode(), int(seen), model, story or b"") if refit else None


async def adopted_refit(redis: Redis, stream: str) -> str | None:
    refit = await redis.execute_command("HGET", key(stream, Part.UNDO), "refit")
    return refit.decode() if refit else None
