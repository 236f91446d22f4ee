"""The unfinished jobs of all streams, oldest first. Who works on one is up to `jobs.hold`.

On a cluster a job's record and this queue live on different nodes, so they cannot change
atomically. A job is entered before it is recorded, and leaves once a worker has seen it ended.
"""

import time
from typing import NamedTuple

from shoal.store.connection import Redis
from shoal.store.keys import JOB_INDEX


class Ticket(NamedTuple):
    stream: str
    job_id: str

    @property
    def member(self) -> str:
        return f"{self.job_id} {self.stream}"


async def length(redis: Redis) -> int:
    return int(await redis.zcard(JOB_INDEX))


async def enter(redis: Redis, ticket: Ticket) -> None:
    await redis.durably("ZADD", JOB_INDEX, "NX", time.time(), ticket.member)


async def leave(redis: Redis, ticket: Ticket) -> None:
    await redis.zrem(JOB_INDEX, ticket.member)


async def tickets(redis: Redis) -> list[Ticket]:
    members = await redis.execute_command("ZRANGE", JOB_INDEX, 0, -1)
    return [Ticket(*reversed(member.decode().split(" ", 1))) for member in members]
