"""How a server's web workers tell each other, and `shoal serve`, that their kernels are warm."""

import fcntl
from collections.abc import Callable
from pathlib import Path


class Warmth:
    def __init__(self, folder: Path, workers: int) -> None:
        self._marks = [folder / f"warm-{number}" for number in range(workers)]
        self._lock = folder / "warming.lock"

    def warm(self, work: Callable[[], None]) -> None:
        """One worker at a time, so that the first compiles and the others load its cache."""
        with self._lock.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            work()

    def mark(self, worker: int) -> None:
        self._marks[worker].touch()

    def all_warm(self) -> bool:
        return all(mark.exists() for mark in self._marks)
