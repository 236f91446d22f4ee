"""A worker's hold on its job process, which stays warm between jobs and can be killed."""

import asyncio
import os
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import Any

import orjson
import psutil

from shoal import launch
from shoal.errors import Unavailable
from shoal.settings import ServerSettings

_WATCH_SECONDS = 0.05
_STOP_SECONDS = 1.0


class Runner:
    _process: Process

    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._warm = False
        self.progress = 0.0

    async def start(self) -> None:
        self._warm = False
        self._process = await asyncio.create_subprocess_exec(
            *launch.command("shoal.worker.job_process"),
            stdin=PIPE,
            stdout=PIPE,
            env=os.environ | self._settings.environment(),
            process_group=0,  # Ctrl-C is for the worker, which then stops it
        )

    async def stop(self) -> None:
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()

    async def revive(self) -> None:
        if self._process.returncode is not None:
            await self.start()

    async def get_ready(self) -> None:
        await self.revive()
        if not self._warm:
            if await self._hear() is None:
                raise Unavailable("the job process stopped as it started", "See the log.")
            self._warm = True
        self.progress = 0.0

    async def run(self, order: tuple[str, ...], seconds: float) -> dict[str, Any]:
        """How the job is to end. Cancelling this, like passing a limit, stops the computing."""
        assert self._process.stdin is not None
        self._process.stdin.write(orjson.dumps(order) + b"\n")
        outcome = asyncio.create_task(self._outcome())
        watching = asyncio.create_task(self._until_too_large())
        try:
            await asyncio.wait([outcome, watching], timeout=seconds, return_when="FIRST_COMPLETED")
            if outcome.done():
                return outcome.result()
            limit = f"its time limit of {seconds:g} s; use a smaller window, or give k"
            if watching.done():
                most = self._settings.job_memory_mb
                limit = f"SHOAL_JOB_MEMORY_MB, the limit of {most:,} MiB; use a smaller window"
            return {"status": "failed", "error": f"it passed {limit}"}
        finally:
            if not outcome.done() and not watching.done():
                self._process.stdin.write(b"\n")  # asking saves warming up a new process
                await asyncio.wait([outcome], timeout=_STOP_SECONDS)
            watching.cancel()
            if not outcome.done():
                await self.stop()
                await outcome

    async def _outcome(self) -> dict[str, Any]:
        while message := await self._hear():
            if "status" in message:
                return message
            self.progress = message["progress"]
        error = f"its process was killed (exit code {self._process.returncode})"
        return {"status": "failed", "error": f"{error}, perhaps for want of memory"}

    async def _hear(self) -> dict[str, Any] | None:
        """The next message, or None once the process has ended."""
        assert self._process.stdout is not None
        if line := await self._process.stdout.readline():
            return dict(orjson.loads(line))
        await self._process.wait()
        return None

    async def _until_too_large(self) -> None:
        most = self._settings.job_memory_mb * 2**20
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(psutil.Error):
                if psutil.Process(self._process.pid).memory_info().rss > most:
                    return
