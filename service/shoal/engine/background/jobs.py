"""The life of a job: asked for, queued for a worker, and ended by a commit to its stream."""

import secrets
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

from shoal import limits
from shoal.engine.state.stream import Stream, Transaction
from shoal.engine.writing.streams import Streams
from shoal.errors import Conflict, NotFound, Overloaded
from shoal.store import job_queue, jobs
from shoal.store.connection import Redis
from shoal.store.job_queue import Ticket
from shoal.store.jobs import Job, Output, Status

REFIT = "refit"


class Work(NamedTuple):
    """What a job is given in its own process. `progress` takes a share from 0 to 1."""

    redis: Redis
    stream: Stream
    job: Job
    progress: Callable[[float], None]


class Outcome(NamedTuple):
    result: bytes
    """JSON."""
    summary: dict[str, Any] | None = None
    """A few figures, for lists of jobs."""
    more: dict[Output, bytes] | None = None


def new_job(kind: str, request: dict[str, Any], samples_seen: int | None, **more: Any) -> Job:
    return Job(
        id=secrets.token_hex(8),
        kind=kind,
        request=request,
        samples_seen=samples_seen,
        created=time.time(),
        **more,
    )


async def submit(
    streams: Streams,
    name: str,
    kind: str,
    request: dict[str, Any],
    time_limit: float | None = None,
) -> Job:
    async def apply(transaction: Transaction) -> bytes:
        job = new_job(kind, request, transaction.stream.stats.samples_seen, time_limit=time_limit)
        await add(streams.redis, transaction, job)
        return job.model_dump_json().encode()

    return Job.model_validate_json(await streams.change(name, apply))


async def add(redis: Redis, transaction: Transaction, job: Job) -> None:
    """Put a job in the transaction."""
    name = transaction.stream.name
    unfinished = sum(not other.finished for other in await jobs.read_all(redis, name))
    if unfinished >= limits.MAX_JOBS_PER_STREAM:
        raise Overloaded(
            f"this stream already has {unfinished} unfinished jobs",
            "Wait for one to end, or cancel one.",
        )
    if await job_queue.length(redis) >= limits.MAX_JOBS:
        raise Overloaded(
            f"{limits.MAX_JOBS:,} jobs are already waiting", "Wait, or run another `shoal worker`."
        )
    await job_queue.enter(redis, Ticket(name, job.id))
    transaction.writes.append(jobs.add(job))


async def find(streams: Streams, name: str, kind: str, job_id: str) -> Job:
    job = await jobs.read(streams.redis, name, job_id) if job_id.isalnum() else None
    if job is None or job.kind != kind:
        await streams.read(name)  # a missing stream is the better explanation
        raise NotFound(
            f"stream {name!r} has no {kind} {job_id!r}",
            f"Check the id. Only the last {limits.KEPT_JOBS} are kept, and fewer of large ones.",
        )
    return job


async def output_of(redis: Redis, name: str, job: Job, output: Output) -> bytes:
    if job.status != "done":
        remedy = "Start another." if job.finished else "Ask again when it is done."
        raise Conflict(f"{job.kind} {job.id} has no result: its status is {job.status}", remedy)
    stored = await jobs.read_output(redis, name, job.id, output)
    if stored is None:
        raise NotFound(f"{job.kind} {job.id} has no {output}", "Use a method that gives them.")
    return stored


async def cancel(streams: Streams, name: str, kind: str, job_id: str) -> Job:
    """A job that has ended stays as it is."""
    job = await find(streams, name, kind, job_id)
    return await end(streams, Ticket(name, job_id), "cancelled") or job


async def end(
    streams: Streams,
    ticket: Ticket,
    status: Status,
    sequel: Callable[[Redis, Transaction, Job], Awaitable[None]] | None = None,
    **details: Any,
) -> Job | None:
    """End a job unless it has ended. `sequel` may change the stream and the job in that commit."""

    async def apply(transaction: Transaction) -> bytes:
        every = await jobs.read_all(streams.redis, ticket.stream)
        job = next((each for each in every if each.id == ticket.job_id), None)
        if job is None or job.finished:
            return job.model_dump_json().encode() if job else b""
        job = job.model_copy(update={"status": status, **details})
        if job.kind == REFIT:
            transaction.record(REFIT, refit=job.id, status=status)
        if sequel:
            await sequel(streams.redis, transaction, job)
        job.finished = time.time()
        transaction.writes += jobs.save_ended(job)
        earlier = [each for each in every if each.finished and each.kind == job.kind]
        for other in _surplus(job, earlier):
            transaction.writes += jobs.forget(other)
        return job.model_dump_json().encode()

    ended = await streams.change(ticket.stream, apply)
    return Job.model_validate_json(ended) if ended else None


def _surplus(newest: Job, earlier: list[Job]) -> Iterator[Job]:
    """Those of `earlier`, which is newest first, that there is no longer room for."""
    live = jobs.adopted([newest, *earlier])[:2]  # a rollback needs both
    kept_bytes = newest.stored_bytes
    for count, job in enumerate((each for each in earlier if each.id not in live), start=2):
        kept_bytes += job.stored_bytes
        # The one before always stays, so that two large results can be compared.
        if count > limits.KEPT_JOBS or (count > 2 and kept_bytes > limits.KEPT_JOB_BYTES):
            yield job
