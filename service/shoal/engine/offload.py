"""Keeping long computations off the event loop, and short ones on it."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

_THREAD_BYTES = 2**20  # below this, handing over to a thread costs more than it frees


def is_large(size: int) -> bool:
    return size >= _THREAD_BYTES


async def offload(size: int, work: Callable[[], Result]) -> Result:
    """`size` is the bytes that the work goes through."""
    return await asyncio.to_thread(work) if is_large(size) else work()
