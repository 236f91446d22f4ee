"""Creating a stream and changing its settings."""

from typing import Any

from shoal.engine.stream import Transaction
from shoal.engine.stream_settings import StreamSettings
from shoal.engine.streams import Streams
from shoal.engine.write_queue import Describe
from shoal.errors import Conflict
from shoal.store import window
from shoal.store.keys import Part
from shoal.store.snapshot import Write
from shoal_algorithms.settings import LIVE_SETTINGS as LIVE_LEARNER_SETTINGS


async def create(
    streams: Streams, name: str, settings: StreamSettings, describe: Describe
) -> bytes:
    """A stream that exists must have these same settings."""

    async def compare(transaction: Transaction) -> None:
        if differing := transaction.stream.settings.differences(settings):
            raise Conflict(
                f"stream {name!r} exists with other settings: {', '.join(differing)}",
                "Change it with PATCH, delete it first, or choose another name.",
                field=differing[0],
            )

    return await streams.configure(name, compare, describe, settings)


async def change_settings(
    streams: Streams, name: str, changes: dict[str, Any], describe: Describe
) -> bytes:
    async def apply(transaction: Transaction) -> None:
        stream = transaction.stream
        settings = stream.settings.changed(changes)
        if not (differing := stream.settings.differences(settings)):
            return
        if stream.model:
            learner_settings = LIVE_LEARNER_SETTINGS.intersection(differing)
            stream.model.change(**{name: getattr(settings, name) for name in learner_settings})
        stream.definition = stream.definition.replace(settings=settings)
        transaction.writes += window.trim(stream.window_start), Write("PERSIST", Part.WINDOW)

    return await streams.configure(name, apply, describe, None)
