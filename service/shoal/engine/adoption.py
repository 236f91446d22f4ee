"""Making a refit the live model, and going back. Each is one commit, between two pushes."""

import asyncio
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from shoal.engine import jobs
from shoal.engine.history import read_window
from shoal.engine.span import Span
from shoal.engine.stream import Transaction
from shoal.engine.streams import Streams
from shoal.errors import Conflict
from shoal.store import jobs as stored_jobs
from shoal.store import undo
from shoal.store.connection import Redis
from shoal.store.jobs import Job, unpack
from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.validity.partition import sample_by_cluster, sizes_of

_EXEMPLAR_BYTES = 2 * 2**20
_EXEMPLARS = 2000, 20_000


class Exemplars(NamedTuple):
    """What adoption learns from, kept with the refit since the window moves on."""

    x: Floats
    labels: Ints
    sizes: Ints
    samples_seen: int

    @classmethod
    def of(cls, x: Floats, labels: Ints, samples_seen: int) -> Self:
        count = int(np.clip(_EXEMPLAR_BYTES // x[0].nbytes, *_EXEMPLARS))
        rows = sample_by_cluster(labels, count, np.random.default_rng(0))
        return cls(x[rows], labels[rows], sizes_of(labels), samples_seen)


async def adopt(streams: Streams, name: str, job_id: str) -> Job:
    async def apply(transaction: Transaction) -> bytes:
        job = await jobs.find(streams, name, jobs.REFIT, job_id)
        # A repeat must not replace the model that a rollback returns to.
        if await undo.adopted_refit(streams.redis, name) != job.id:
            await _adopt(streams.redis, transaction, job)
            transaction.writes += stored_jobs.save_ended(job)
        return job.model_dump_json().encode()

    return Job.model_validate_json(await streams.change(name, apply))


async def adopt_if_asked(redis: Redis, transaction: Transaction, job: Job) -> None:
    """In the commit that ends the job. A result that cannot be adopted is still a result."""
    if job.request.get("adopt"):
        try:
            await _adopt(redis, transaction, job)
        except Conflict as error:
            job.not_adopted = error.detail


async def roll_back(streams: Streams, name: str) -> bytes:
    async def apply(transaction: Transaction) -> bytes:
        saved = await undo.read(streams.redis, name)
        if saved is None:
            raise Conflict(
                "there is no adoption to roll back",
                "Only the last adoption can be undone, once. Any kept refit can be adopted.",
            )
        later, times, counts = await _arrivals(streams.redis, transaction, saved.samples_seen)
        await asyncio.to_thread(
            transaction.stream.require_model().roll_back, saved.model, later, times
        )
        transaction.writes.append(undo.CLEAR)
        if job := await stored_jobs.read(streams.redis, name, saved.refit):
            job.adoption = None
            transaction.writes += stored_jobs.save_ended(job)
        transaction.record("rollback", refit=saved.refit)
        return orjson.dumps({"refit": saved.refit, **counts})

    return await streams.change(name, apply)


async def _adopt(redis: Redis, transaction: Transaction, job: Job) -> None:
    stream, model = transaction.stream, transaction.stream.require_model()
    kept = Exemplars(**unpack(await jobs.output_of(redis, stream.name, job, "exemplars")))
    if not len(kept.sizes):
        raise Conflict(
            "this refit found only noise, so it cannot be adopted",
            "Refit with a larger eps, a smaller min_samples or another method.",
        )
    later, times, counts = await _arrivals(redis, transaction, int(kept.samples_seen))
    before = undo.Undo(job.id, stream.stats.samples_seen, model.to_bytes())
    try:
        adoption = await asyncio.to_thread(
            model.adopt, kept.x, kept.labels, later, times, kept.sizes
        )
    except Refused as error:
        raise Conflict(f"this refit cannot be adopted: {error}") from None
    job.adoption = vars(adoption) | {"ids": adoption.ids.tolist()} | counts
    job.not_adopted = None
    transaction.writes.append(undo.save(before))
    transaction.record("adoption", refit=job.id)


async def _arrivals(
    redis: Redis, transaction: Transaction, since: int
) -> tuple[Floats, Floats, dict[str, Any]]:
    """The readings and times of the samples from seq `since` on, and counts for the report."""
    later = await read_window(redis, transaction.stream, Span(from_seq=since))
    seen = transaction.stream.stats.samples_seen
    counts = {"seq": seen, "replayed": len(later), "past_window": seen - since - len(later)}
    return later.values, later.times, counts
