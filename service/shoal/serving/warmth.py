"""How a server's web workers tell each other, and `shoal serve`, that their kernels are warm."""

import fcntl
import os
from collections.abc import Callable


class Warmth:
    """A byte for each worker, in an inherited file that has no name and so cannot be removed."""

    def __init__(self, file: int, workers: int) -> None:
        self.file, self._workers = file, workers

    def warm(self, work: Callable[[], None]) -> None:
        """One worker at a time, so that the first compiles and the others load its cache."""
        fcntl.lockf(self.file, fcntl.LOCK_EX)
        try:
            work()
        finally:
            fcntl.lockf(self.file, fcntl.LOCK_UN)

    def mark(self, worker: int) -> None:
        os.pwrite(self.file, b"w", worker)

    def all_warm(self) -> bool:
        return os.pread(self.file, self._workers, 0) == b"w" * self._workers
