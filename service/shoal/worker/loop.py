"""Taking jobs from the queue, one at a time, and seeing each to its end."""

import asyncio
import secrets
import signal
import time
from contextlib import suppress

from pydantic import SecretStr

from shoal import limits
from shoal.engine.background import jobs
from shoal.engine.writing.streams import Streams
from shoal.errors import NotFound, Unavailable
from shoal.logs import log
from shoal.settings import ServerSettings
from shoal.store import job_queue
from shoal.store import jobs as stored_jobs
from shoal.store.connection import RedisError, connect, located
from shoal.store.job_queue import Ticket
from shoal.store.jobs import ENDED, HELD_ELSEWHERE, Job, hold
from shoal.worker.kinds import KINDS
from shoal.worker.runner import Runner

_BEAT_SECONDS = 0.2
_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1.0
_UNRECORDED_SECONDS = 120.0  # longer than any commit takes


async def work(settings: ServerSettings) -> None:
    """Until SIGINT or SIGTERM. A job under way is then left for the next worker."""
    try:
        settings.redis_url = SecretStr(await located(settings.redis_address))
        async with connect(settings.redis_address) as redis:
            await job_queue.length(redis)
            await Worker(Streams(redis, settings), settings).run()
    except RedisError as error:
        raise Unavailable(
            f"Redis cannot be reached ({type(error).__name__})",
            "Give the --redis-url or the --data-dir of a running `shoal serve`.",
        ) from None


class Worker:
    def __init__(self, streams: Streams, settings: ServerSettings) -> None:
        self._streams, self._redis, self._runner = streams, streams.redis, Runner(settings)
        self._most_seconds = settings.job_seconds
        self._passed_over: dict[Ticket, tuple[float, float]] = {}
        """When each was first tried, and when it is next."""

    async def run(self) -> None:
        await self._runner.start()
        working = asyncio.create_task(self._work())
        for number in signal.SIGINT, signal.SIGTERM:
            asyncio.get_running_loop().add_signal_handler(number, working.cancel)
        log.info("waiting for jobs")
        try:
            with suppress(asyncio.CancelledError):
                await working
        finally:
            await self._runner.stop()

    async def _work(self) -> None:
        while True:
            with suppress(RedisError):
                tickets, now = await job_queue.tickets(self._redis), time.monotonic()
                known = self._passed_over
                self._passed_over = {each: known.get(each, (now, 0.0)) for each in tickets}
                for ticket, (first, due) in self._passed_over.items():
                    if due <= now and not await self._take(ticket, now - first):
                        # Soon at first, as the commit of a new job is about to land.
                        self._passed_over[ticket] = first, now + min(now - first, _RETRY_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)

    async def _take(self, ticket: Ticket, known_for: float) -> bool:
        """Whether the job has left the queue."""
        try:
            with suppress(NotFound):  # the stream was deleted
                job = await stored_jobs.read(self._redis, *ticket)
                if job is None and known_for < _UNRECORDED_SECONDS:
                    return False
                if job and not job.finished and not await self._attempt(ticket, job):
                    return False
            await job_queue.leave(self._redis, ticket)
        except Exception as error:
            fields = ticket._asdict() | {"error": repr(error)}
            foreseen = isinstance(error, RedisError | Unavailable)
            log.warning("a job was interrupted", exc_info=not foreseen, extra={"fields": fields})
            await asyncio.sleep(_RETRY_SECONDS)
            return False
        return True

    async def _attempt(self, ticket: Ticket, job: Job) -> bool:
        """Whether the job has ended."""
        await self._runner.get_ready()
        owner = secrets.token_hex(8)
        attempt = await hold(self._redis, *ticket, owner)
        if attempt in (ENDED, HELD_ELSEWHERE):
            return attempt == ENDED
        if attempt > limits.MAX_JOB_ATTEMPTS:
            error = f"each of {attempt - 1} attempts lost its worker or Redis; see the worker's log"
            await jobs.end(self._streams, ticket, "failed", error=error)
            return True

        seconds = min(self._most_seconds, job.time_limit or self._most_seconds)
        computing = asyncio.create_task(self._runner.run((*ticket, owner), seconds))
        beating = asyncio.create_task(self._beat(ticket, owner))
        try:
            await asyncio.wait([computing, beating], return_when="FIRST_COMPLETED")
            if beating.done():
                return beating.result() == ENDED
            outcome = computing.result()
            if outcome["status"] is None:
                return False
            sequel = KINDS[job.kind].sequel if outcome["status"] == "done" else None
            await jobs.end(self._streams, ticket, sequel=sequel, **outcome)
            fields = ticket._asdict() | {"status": outcome["status"], "error": outcome.get("error")}
            log.info("a job ended", extra={"fields": fields})
            return True
        finally:
            beating.cancel()
            computing.cancel()
            await asyncio.wait([computing, beating])
            await self._runner.revive()

    async def _beat(self, ticket: Ticket, owner: str) -> int:
        """Keep the job and report its progress. Returns once it has ended or is another's."""
        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            with suppress(RedisError):
                held = await hold(self._redis, *ticket, owner, self._runner.progress)
                if held in (ENDED, HELD_ELSEWHERE):
                    return held
