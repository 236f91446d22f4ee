"""The process that computes. It reads one job a line, and answers with lines of JSON.

An empty line stops the job at its next report of progress.
"""

import asyncio
import gc
import os
import queue
import sys
import threading
from collections.abc import Callable
from typing import Any

import orjson

from shoal.engine.background.jobs import Work
from shoal.engine.writing.streams import Streams
from shoal.errors import NotFound, ShoalError
from shoal.logs import log, start_logging
from shoal.settings import ServerSettings
from shoal.store import jobs
from shoal.store.connection import RedisError, connect
from shoal.worker.kinds import KINDS
from shoal_algorithms import warm_up as online
from shoal_algorithms.batch import refit as batch
from shoal_algorithms.errors import Refused

_NICENESS = 5  # pushes on the same machine come first
_PROGRESS_STEP = 0.005

_stop = threading.Event()


class _Stopped(Exception):
    pass


def main() -> None:
    settings = ServerSettings()
    start_logging(settings.log_level)
    answers = os.dup(1)
    os.dup2(2, 1)  # whatever a library prints must not pass for an answer

    def say(**message: Any) -> None:
        os.write(answers, orjson.dumps(message) + b"\n")

    orders: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=[orders], daemon=True).start()
    batch.warm_up()
    online.warm_default()
    os.nice(_NICENESS)
    gc.collect()
    gc.freeze()
    say(ready=True)
    while True:
        say(**_attempt(settings, orjson.loads(orders.get()), say))
        gc.collect()  # what one job left behind must not count against the next one's memory


def _listen(orders: queue.SimpleQueue[bytes]) -> None:
    for line in sys.stdin.buffer:
        if line.isspace():
            _stop.set()
        else:
            _stop.clear()
            orders.put(line)
    os._exit(0)  # the worker is gone


def _attempt(
    settings: ServerSettings, order: list[str], say: Callable[..., None]
) -> dict[str, Any]:
    """How the job is to end; with no status, it is to be tried again."""
    reported = 0.0

    def progress(done: float) -> None:
        nonlocal reported
        if _stop.is_set():
            raise _Stopped
        if done >= reported + _PROGRESS_STEP:
            reported = float(done)
            say(progress=round(reported, 3))

    name, job_id, owner = order
    try:
        details = asyncio.run(_run(settings, name, job_id, owner, progress))
    except (_Stopped, RedisError):
        return {"status": None}
    except ShoalError as error:
        return {"status": "failed", "error": ". ".join(filter(None, [error.detail, error.remedy]))}
    except Refused as error:
        return {"status": "failed", "error": str(error)}
    except MemoryError:
        return {"status": "failed", "error": "the worker ran out of memory; use a smaller window"}
    except Exception:
        log.exception("a job failed", extra={"fields": {"stream": name, "job": job_id}})
        return {"status": "failed", "error": "the worker failed on this job; see its log"}
    return {"status": "done", "progress": 1, **details} if details else {"status": None}


async def _run(
    settings: ServerSettings, name: str, job_id: str, owner: str, progress: Callable[[float], None]
) -> dict[str, Any] | None:
    """Store the job's outputs and return what its record is to say, unless it was taken away."""
    async with connect(settings.redis_address) as redis:
        stream = await Streams(redis, settings).read(name)
        job = await jobs.read(redis, name, job_id)
        if job is None:
            raise NotFound("the stream was replaced")
        outcome = await KINDS[job.kind].run(Work(redis, stream, job, progress))
        outputs: dict[jobs.Output, bytes] = {**(outcome.more or {}), "result": outcome.result}
        if await jobs.hold(redis, name, job_id, owner, outputs=outputs) <= jobs.ENDED:
            return None
    return {"summary": outcome.summary, "stored_bytes": sum(map(len, outputs.values()))}


if __name__ == "__main__":
    main()
