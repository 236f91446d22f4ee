"""Processes that are started again when they die."""

import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import redis

from shoal.logs import log
from shoal.settings import ServerSettings
from shoal.store import managed, resources

_STOP_SECONDS = 20
_LONGEST_PAUSE = 10.0
_SOCKET_SECONDS = 5.0  # in which a new Redis makes its socket


class Child:
    remedy = "See the messages above."
    """For one that stops before the service is ready."""

    def __init__(self, name: str, start: Callable[[], subprocess.Popen[bytes]]) -> None:
        self.name = name
        self._start = start
        self._pause = 0.0
        self._launch()

    def _launch(self) -> None:
        self.process = self._start()
        self._started = time.monotonic()
        self._restart_at: float | None = None

    def keep_alive(self) -> None:
        """One that dies young waits longer each time, so that a lasting fault does not spin."""
        now = time.monotonic()
        if self._restart_at is None and (code := self.process.poll()) is not None:
            failed_early = code >= 0 and now - self._started < _LONGEST_PAUSE
            self._pause = min(2 * self._pause + 0.25, _LONGEST_PAUSE) if failed_early else 0.0
            self._restart_at = now + self._pause
            log.warning("restarting", extra={"fields": {"child": self.name, "exit_code": code}})
            if self.process.stdin:
                self.process.stdin.close()
        if self._restart_at is not None and now >= self._restart_at:
            self._launch()


class ManagedRedis(Child):
    def __init__(self, settings: ServerSettings) -> None:
        data_dir = settings.data_dir.resolve()
        self.url, self.remedy = managed.socket_url(data_dir), f"See {data_dir / 'redis.log'}."
        memory = (settings.redis_memory_mb or 0) * 2**20
        memory = memory or resources.memory_limit(settings.workers + settings.refit_workers)
        self._data_dir, self._disk = data_dir, resources.DiskGuard(data_dir, self.url, memory)
        super().__init__("redis", partial(managed.start, data_dir, self._disk.options))

    def answers(self) -> bool:
        with suppress(redis.RedisError), redis.Redis.from_url(self.url, socket_timeout=1) as client:
            return bool(client.ping())
        return False

    def look_after(self) -> None:
        """Watch the disk, and start again if a cleaner of /tmp has removed the socket."""
        self._disk.check()
        has_started = time.monotonic() > self._started + _SOCKET_SECONDS
        if has_started and not managed.socket_path(self._data_dir).exists():
            self.process.terminate()


def stop(children: Sequence[Child]) -> None:
    for child in children:
        child.process.terminate()
    deadline = time.monotonic() + _STOP_SECONDS
    for child in children:
        try:
            child.process.wait(max(0.0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            child.process.kill()
            child.process.wait()
