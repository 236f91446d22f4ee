"""What one `shoal serve` has to itself: its data folder, a folder for this run, and its port."""

import errno
import fcntl
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from shoal.errors import Conflict, Unavailable
from shoal.store import resources

Claimed = TypeVar("Claimed")

# For a killed service to let go.
_FOLDER_SECONDS = 1.0
_PORT_SECONDS = 5.0
_SHARED_MEMORY = "/dev/shm"


@contextmanager
def data_folder(data_dir: Path) -> Iterator[Path]:
    """Lock the data folder, and give an empty folder in it for what lasts only for this run."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (data_dir / "serve.lock").open("w") as lock:
        try:
            _once_free(lambda: fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB), _FOLDER_SECONDS)
        except BlockingIOError:
            raise Conflict(
                f"another `shoal serve` is already using {data_dir}",
                "Stop it, or choose another --data-dir.",
            ) from None
        resources.release_reserve_if_needed(data_dir)
        run_dir = data_dir / "run"
        shutil.rmtree(run_dir, ignore_errors=True)
        run_dir.mkdir(exist_ok=True)
        yield run_dir


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """The workers' counters are files, which a cleaner of /tmp would take for stale ones."""
    place = _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="shoal-", dir=place) as folder:
        yield Path(folder)


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return _once_free(
            lambda: socket.create_server((host, port), family=family, backlog=4096), _PORT_SECONDS
        )
    except OSError as error:
        remedy = "Choose another --host or --port."
        raise Unavailable(f"cannot listen: {error.strerror}", remedy) from None


def _once_free(claim: Callable[[], Claimed], seconds: float) -> Claimed:
    deadline = time.monotonic() + seconds
    while True:
        try:
            return claim()
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EADDRINUSE) or time.monotonic() > deadline:
                raise
        time.sleep(0.05)
