"""One reading for many viewers, so that watching a busy stream costs it little."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Annotated, Any, NamedTuple, TypeVar, cast

from pydantic import Field

Result = TypeVar("Result")

_LONGEST_SECONDS = 5
_MOST_KEPT = 64

MaxAge = Annotated[
    float,
    Field(
        ge=0,
        le=_LONGEST_SECONDS,
        description="What was read for another viewer up to so many seconds ago will do.",
    ),
]


class _Reading(NamedTuple):
    began: float
    task: asyncio.Task[Any]


_readings: dict[Hashable, _Reading] = {}


async def shared(
    key: Hashable, max_age: float, read: Callable[[], Coroutine[Any, Any, Result]]
) -> Result:
    """What `read` gave under this key at most `max_age` seconds ago, or else gives now."""
    reading = _readings.get(key)
    if reading is None and (not max_age or len(_readings) >= _MOST_KEPT):
        return await read()
    if reading is None or time.monotonic() - reading.began >= max_age:
        reading = _readings[key] = _Reading(time.monotonic(), asyncio.create_task(read()))
        asyncio.get_running_loop().call_later(_LONGEST_SECONDS, _forget, key, reading.began)
    return cast(Result, await asyncio.shield(reading.task))


def _forget(key: Hashable, began: float) -> None:
    if key in _readings and _readings[key].began == began:
        del _readings[key]
