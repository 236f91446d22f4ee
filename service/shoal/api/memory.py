"""The memory that a worker's requests hold in bodies and replies, shared fairly among keys.

A key may hold as much as is left free (the dynamic threshold of Choudhury and Hahne, 1998), so no
key can take it all. When memory is short, transfers whose clients have stalled are dropped.
"""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from shoal import limits
from shoal.errors import Overloaded

SMALL = 2**16  # what a request may hold uncounted, as connections are bounded

_STALLED_SECONDS = 2.0  # without `SMALL` bytes of progress
_POLL_SECONDS = 0.02

_shares: dict["Share", None] = {}  # oldest first


class Share:
    """What one request holds."""

    owner = ""
    _size = 0
    _transfer: asyncio.Timeout | None = None
    _progress_at = 0.0
    _progress = 0

    async def hold(self, size: int) -> None:
        """Hold at least `size` bytes, waiting a while for them."""
        if size <= max(self._size, SMALL):
            return
        deadline = time.monotonic() + limits.MAX_MEMORY_WAIT_SECONDS
        while not self.fits(size):
            if time.monotonic() > deadline:
                raise no_memory()
            self._progress_at = time.monotonic()  # this wait is not its client's doing
            await asyncio.sleep(_POLL_SECONDS)
        self.resize(size)

    def fits(self, size: int) -> bool:
        """Whether it may grow to `size`. If not, stalled transfers are dropped to make room."""
        if size <= max(self._size, SMALL):
            return True
        growth = min(size, limits.MAX_HELD_BYTES // 2) - self._size
        held: Counter[str] = Counter()
        for share in _shares:
            held[share.owner] += share._size
        free = limits.MAX_HELD_BYTES - held.total() - growth
        # A key's oldest request may always finish, or half-read bodies would wait for each other.
        first = next((share for share in _shares if share.owner == self.owner), self) is self
        if free >= (0 if first else held[self.owner] + growth):
            return True
        for share in _shares:
            if held[share.owner] >= held[self.owner] or free < 0:  # spare a key that holds less
                share._drop_if_stalled()
        return False

    def resize(self, size: int) -> None:
        if size > SMALL:
            self._size, _shares[self] = min(size, limits.MAX_HELD_BYTES // 2), None
        elif self._size:
            self._size = 0
            del _shares[self]

    @asynccontextmanager
    async def transfer(self, seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
        """Raises TimeoutError after `seconds`, or sooner if it stalls while memory is short."""
        self._progress_at = time.monotonic()
        try:
            async with asyncio.timeout(seconds) as self._transfer:
                yield self._transfer
        finally:
            self._transfer = None

    def moved(self, size: int) -> None:
        self._progress += size
        if self._progress >= SMALL:
            self._progress, self._progress_at = 0, time.monotonic()

    def _drop_if_stalled(self) -> None:
        stalled = time.monotonic() > self._progress_at + _STALLED_SECONDS
        if stalled and self._transfer and not self._transfer.expired():
            self._transfer.reschedule(0)


def no_memory() -> Overloaded:
    return Overloaded(
        "too many large bodies and replies are under way, so this request was not applied",
        "Send it again in a moment.",
    )
