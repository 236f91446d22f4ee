"""The streaq queue that hands jobs to workers, and the index of the jobs in it.

On a cluster a job's record and the queue live on different nodes, so they cannot change
atomically. A job is entered in the index before it is recorded and leaves once a worker is done
with it; workers queue again whatever lingers there, which does nothing if it is queued already.
"""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson
from redis.asyncio import SSLConnection
from redis.asyncio.connection import parse_url
from streaq import Worker

from shoal.store.cluster import Cluster
from shoal.store.connection import Redis
from shoal.store.jobs import LEASE_SECONDS
from shoal.store.keys import JOB_INDEX, JOB_QUEUE

TASK = "job"


class Ticket(NamedTuple):
    stream: str
    job_id: str

    @property
    def member(self) -> str:
        return f"{self.job_id} {self.stream}"


def open_queue(redis: Redis, url: str) -> Worker[None]:
    """A streaq worker that reaches the same Redis as `redis`, in the same way."""
    given: dict[str, Any] = dict(parse_url(url))
    options: dict[str, Any] = {"connect_timeout": 1, "stream_timeout": 2 * LEASE_SECONDS}
    options |= {name: given[name] for name in ("username", "password") if name in given}
    if given.get("connection_class") is SSLConnection:
        tls = {name: value for name, value in given.items() if name.startswith("ssl_")}
        options["ssl_context"] = SSLConnection(**tls).ssl_context.get()
    nodes = redis.addresses if isinstance(redis, Cluster) else []
    if not nodes:
        options |= {"db": given.get("db", 0), "decode_components": True}
    worker: Worker[None] = Worker(
        url if "path" in given else url.partition("?")[0],  # its options are redis-py's
        redis_kwargs=options,
        cluster_nodes=nodes,
        queue_name=JOB_QUEUE,
        concurrency=1,
        serializer=lambda message: orjson.dumps(message, default=str),
        deserializer=orjson.loads,
        idle_timeout=LEASE_SECONDS,
    )
    worker.prefetch = 1  # or a busy worker would keep a job from an idle one
    return worker


async def enqueue(redis: Redis, url: str, tickets: Iterable[Ticket]) -> None:
    async with open_queue(redis, url) as queue:
        for ticket in tickets:
            task = queue.enqueue_unsafe(TASK, *ticket)
            task.id = ticket.job_id
            await task


async def length(redis: Redis) -> int:
    return int(await redis.zcard(JOB_INDEX))


async def enter(redis: Redis, ticket: Ticket) -> None:
    await redis.durable.zadd(JOB_INDEX, {ticket.member: time.time()})


async def leave(redis: Redis, ticket: Ticket) -> None:
    await redis.zrem(JOB_INDEX, ticket.member)


async def lingering(redis: Redis, seconds: float) -> list[Ticket]:
    members = await redis.execute_command("ZRANGEBYSCORE", JOB_INDEX, 0, time.time() - seconds)
    return [Ticket(*reversed(member.decode().split(" ", 1))) for member in members]
