"""What no request would notice: a stream that has gone silent.

Every web worker goes round the streams' stats. A push writes nothing for this.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from shoal.engine.state.stats import StreamStats, decode_stats
from shoal.engine.state.stream import Transaction
from shoal.engine.writing.streams import Streams
from shoal.errors import ShoalError
from shoal.logs import log
from shoal.settings import ServerSettings
from shoal.store import catalogue
from shoal.store.connection import RedisError

_ROUND_PAUSE, _PAGE_PAUSE = 1.0, 0.25  # seconds, for each worker that shares the work
_PAGE = 250  # streams; few, so that pushes get in between
_USUAL_ARRIVALS = 3  # a stream that is sent in batches may miss this many


@asynccontextmanager
async def watching(streams: Streams, settings: ServerSettings) -> AsyncIterator[None]:
    task = asyncio.create_task(_Watchdog(streams, settings.workers).run())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


class _Watchdog:
    def __init__(self, streams: Streams, workers: int) -> None:
        self._streams, self._workers = streams, workers
        self._listening_since = time.time()

    async def run(self) -> None:
        while True:
            try:
                await self._go_round()
            except (RedisError, ShoalError):
                self._listening_since = time.time()  # samples could not have been stored either
            except Exception:
                log.exception("the watchdog failed in a round")
            await asyncio.sleep(_ROUND_PAUSE * self._workers)

    async def _go_round(self) -> None:
        async for names in catalogue.scan(self._streams.redis, "", _PAGE):
            stored = await catalogue.stats(self._streams.redis, names)
            overdue = [name for name in stored if self._silence(decode_stats(stored[name]))]
            await asyncio.gather(*map(self._raise_silence, overdue))
            await asyncio.sleep(_PAGE_PAUSE * self._workers)

    def _silence(self, stats: StreamStats) -> float:
        """For how many seconds the stream has been silent, if that is too long."""
        if stats.silent_after is None or stats.last_arrival is None:
            return 0
        now = time.time()
        allowed = max(stats.silent_after, _USUAL_ARRIVALS * stats.arrival_gap / 1000)
        overdue = now - max(stats.last_arrival, self._listening_since) > allowed
        return now - stats.last_arrival if overdue else 0

    async def _raise_silence(self, name: str) -> None:
        async def apply(transaction: Transaction) -> None:
            if seconds := self._silence(transaction.stream.stats):
                transaction.stream.require_model().monitor.fall_silent(seconds)

        with suppress(ShoalError):  # deleted meanwhile, or too busy to be silent
            await self._streams.change(name, apply)
