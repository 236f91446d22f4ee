"""A stream's jobs and what they made.

A job's record is added and ended by the stream's commits. In between, its `run` field says who
works on it; only `hold` changes that, so that progress never contends with pushes.
"""

import io
from collections.abc import Iterable, Mapping
from importlib.resources import files
from typing import Any, Literal, get_args

import numpy as np
import orjson
from pydantic import BaseModel

from shoal.store.connection import Redis
from shoal.store.keys import Part, Write, key
from shoal.store.version import FORMAT, check_format

Status = Literal["queued", "running", "done", "failed", "cancelled"]
Output = Literal["result", "labels", "memberships", "linkage", "exemplars"]

LEASE_SECONDS = 5
ENDED, HELD_ELSEWHERE = 0, -1

_HOLD = (files("shoal.store") / "hold.lua").read_text()


class Job(BaseModel):
    format: int = FORMAT
    id: str
    kind: str
    request: dict[str, Any]
    samples_seen: int | None
    """The stream's count when it was asked for; None to take the window as the job finds it."""
    time_limit: float | None = None
    scheduled: bool = False
    created: float
    started: float | None = None
    finished: float | None = None
    status: Status = "queued"
    progress: float = 0
    attempts: int = 0
    error: str | None = None
    summary: dict[str, Any] | None = None
    stored_bytes: int = 0
    adoption: dict[str, Any] | None = None
    not_adopted: str | None = None


async def read(redis: Redis, stream: str, job_id: str) -> Job | None:
    record, run = await redis.execute_command("HMGET", key(stream, Part.JOBS), job_id, _run(job_id))
    return _decode(stream, record, run) if record else None


async def read_all(redis: Redis, stream: str) -> list[Job]:
    """Newest first."""
    stored = await redis.execute_command("HGETALL", key(stream, Part.JOBS))
    jobs = [
        _decode(stream, record, stored.get(_run(field.decode()).encode()))
        for field, record in stored.items()
        if b":" not in field
    ]
    return sorted(jobs, key=lambda job: job.created, reverse=True)


def adopted(jobs: Iterable[Job]) -> list[str]:
    """The refits that were adopted and not rolled back, the live one first."""
    order = [
        (job.adoption["seq"], job.adoption.get("at", 0), job.id) for job in jobs if job.adoption
    ]
    return [job_id for *_, job_id in sorted(order, reverse=True)]


async def read_output(redis: Redis, stream: str, job_id: str, output: Output) -> bytes | None:
    stored: bytes | None = await redis.execute_command(
        "HGET", key(stream, Part.JOB_OUTPUTS), f"{job_id}:{output}"
    )
    return stored


def add(job: Job) -> Write:
    return Write("HSET", Part.JOBS, (job.id, job.model_dump_json(), _run(job.id), "{}"))


def save_ended(job: Job) -> list[Write]:
    writes = [
        Write("HSET", Part.JOBS, (job.id, job.model_dump_json())),
        Write("HDEL", Part.JOBS, (_run(job.id),)),
    ]
    return writes if job.status == "done" else [*writes, _drop_outputs(job)]


def forget(job: Job) -> list[Write]:
    return [Write("HDEL", Part.JOBS, (job.id,)), _drop_outputs(job)]


async def hold(
    redis: Redis,
    stream: str,
    job_id: str,
    owner: str,
    progress: float = 0,
    outputs: Mapping[Output, bytes] | None = None,
) -> int:
    """Take or keep the job for a lease. Returns the attempt's number, ENDED or HELD_ELSEWHERE."""
    keys = [key(stream, Part.JOBS), key(stream, Part.JOB_OUTPUTS)]
    arguments: list[Any] = [_run(job_id), owner, progress, LEASE_SECONDS]
    for output, content in (outputs or {}).items():
        arguments += f"{job_id}:{output}", content
    return int(await redis.register_script(_HOLD)(keys, arguments))


def pack(compress: bool = False, **arrays: Any) -> bytes:
    """Arrays as one .npz file, leaving out those that are None."""
    packed = io.BytesIO()
    save = np.savez_compressed if compress else np.savez
    save(packed, allow_pickle=False, **{n: a for n, a in arrays.items() if a is not None})
    return packed.getvalue()


def unpack(packed: bytes) -> dict[str, Any]:
    return dict(np.load(io.BytesIO(packed), allow_pickle=False))


def _run(job_id: str) -> str:
    return f"{job_id}:run"


def _drop_outputs(job: Job) -> Write:
    return Write("HDEL", Part.JOB_OUTPUTS, tuple(f"{job.id}:{name}" for name in get_args(Output)))


def _decode(stream: str, record: bytes, run: bytes | None) -> Job:
    fields = orjson.loads(record)
    check_format(stream, fields["format"])
    if held := orjson.loads(run or b"{}"):
        fields |= held | {"status": "running"}
    return Job.model_validate(fields)
