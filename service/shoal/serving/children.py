"""Processes that are started again when they die."""

import subprocess
import time
from collections.abc import Callable, Sequence

from shoal.logs import log

_STOP_SECONDS = 20
_LONGEST_PAUSE = 10.0


class Child:
    def __init__(self, name: str, start: Callable[[], subprocess.Popen[bytes]]) -> None:
        self.name = name
        self._start = start
        self._pause = 0.0
        self._launch()

    def _launch(self) -> None:
        self.process = self._start()
        self._started = time.monotonic()
        self._restart_at: float | None = None

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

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
