"""Starting a stream's own refit each time its count passes a multiple of `refit_every`."""

import asyncio

from shoal.engine.background import jobs
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.writing.streams import Streams
from shoal.errors import Overloaded, ShoalError
from shoal.logs import log
from shoal.store import jobs as stored_jobs
from shoal.store.connection import RedisError


class RefitSchedule:
    def __init__(self, streams: Streams) -> None:
        self._streams = streams
        self._waiting: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()

    def check(self, committed: Transaction) -> None:
        """What is due stays due until its job is committed."""
        stream = committed.stream
        if _is_due(stream) and stream.name not in self._waiting:
            self._waiting.add(stream.name)
            task = asyncio.create_task(self._start(stream.name))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def _start(self, name: str) -> None:
        try:
            await self._streams.change(name, self._add_job)
        except (ShoalError, RedisError) as error:
            self._waiting.discard(name)
            _not_started(name, error)

    async def _add_job(self, transaction: Transaction) -> None:
        stream, redis = transaction.stream, self._streams.redis
        self._waiting.discard(stream.name)
        if not _is_due(stream):
            return
        stream.stats.last_scheduled = stream.stats.samples_seen
        others = await stored_jobs.read_all(redis, stream.name)
        if any(job.scheduled and job.status == "queued" for job in others):
            return  # that one will take the window as it finds it
        request = stream.settings.refit
        job = jobs.new_job(
            jobs.REFIT,
            request.model_dump(mode="json", exclude_none=True) if request else {},
            samples_seen=None,
            scheduled=True,
            time_limit=request and request.time_limit,
        )
        try:
            await jobs.add(redis, transaction, job)
        except Overloaded as error:
            _not_started(stream.name, error)


def _is_due(stream: Stream) -> bool:
    every, stats = stream.settings.refit_every, stream.stats
    return every is not None and stats.samples_seen // every > stats.last_scheduled // every


def _not_started(name: str, error: Exception) -> None:
    fields = {"stream": name, "error": str(error)}
    log.warning("a scheduled refit was not started", extra={"fields": fields})
