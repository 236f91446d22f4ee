"""Group commit: what all callers send shares a round trip, and so Redis's sync to disk."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Generic, TypeVar

from shoal.logs import log

Item = TypeVar("Item")
Deliver = Callable[[Any], None]
"""Takes an item's reply, or the exception in its place."""

_BATCH_ITEMS, _BATCH_BYTES = 256, 4 * 2**20  # which bound how long a batch holds up Redis


class Pipeline(Generic[Item]):
    """There is no timer: whatever is sent during one round trip forms the next."""

    def __init__(self, exchange: Callable[[list[Item]], Awaitable[list[Any]]]) -> None:
        """`exchange` returns a reply or an exception for each item."""
        self._exchange = exchange
        self._waiting: deque[tuple[Item, int, Deliver]] = deque()
        self._sending: asyncio.Task[None] | None = None

    def send(self, item: Item, size: int, deliver: Deliver) -> None:
        self._waiting.append((item, size, deliver))
        if self._sending is None:
            self._sending = asyncio.create_task(self._send_all())

    def close(self) -> None:
        if self._sending:
            self._sending.cancel()

    async def _send_all(self) -> None:
        try:
            while self._waiting:
                await self._send_batch()
        finally:
            self._sending = None

    async def _send_batch(self) -> None:
        items: list[Item] = []
        receivers, total = [], 0
        while self._waiting and len(items) < _BATCH_ITEMS and total < _BATCH_BYTES:
            item, size, deliver = self._waiting.popleft()
            items.append(item)
            receivers.append(deliver)
            total += size
        try:
            replies = await self._exchange(items)
        except Exception as error:
            replies = [error] * len(items)
        for deliver, reply in zip(receivers, replies, strict=True):
            try:
                deliver(reply)
            except Exception:  # or the others would wait for ever
                log.exception("a reply of Redis could not be delivered")


def settle(future: asyncio.Future[Any], outcome: Any) -> None:
    if future.done():  # its caller was cancelled
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)
