"""Keeping long computations off the event loop, and short ones on it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

_THREAD_BYTES = 256 * 1024  # below this, handing over to a thread costs more than it frees


async def offload(size: int, work: Callable[[], Result]) -> Result:
    """`size` is the bytes that the work goes through."""
    return work() if size < _THREAD_BYTES else await asyncio.to_thread(work)
