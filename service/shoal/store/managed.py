"""The private Redis that `shoal serve` runs when it is given no URL."""

import contextlib
import ctypes
import fcntl
import hashlib
import itertools
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from urllib.parse import quote

import redis

from shoal.errors import Unavailable
from shoal.store.commands import OLDEST_VERSION
from shoal.store.torn_tail import cut_torn_tail

_LONGEST_SOCKET_PATH = 100
_PR_SET_PDEATHSIG = 1

_OPTIONS = {
    "port": "0",
    "unixsocketperm": "600",
    "appendonly": "yes",
    "appendfsync": "always",
    "maxmemory-policy": "noeviction",
    "save": "",
    "rdbcompression": "no",  # samples hardly compress
    "auto-aof-rewrite-min-size": "256mb",
    "logfile": "redis.log",
    "loglevel": "warning",
}


def find_server() -> str:
    too_old = None
    paths = os.environ.get("PATH", ""), str(Path(sys.executable).parent)
    for name, path in itertools.product(("redis-server", "valkey-server"), paths):
        if found := shutil.which(name, path=path):
            version = re.search(rb" v=(\d+)", subprocess.check_output([found, "--version"]))
            if not version or int(version[1]) >= OLDEST_VERSION:
                return found
            too_old = found
    if too_old:
        raise Unavailable(
            f"{too_old} is older than Redis {OLDEST_VERSION}",
            "Install a newer one, such as conda-forge's redis-server, or pass --redis-url.",
        )
    install = "brew install redis" if sys.platform == "darwin" else "sudo apt install redis-server"
    if shutil.which("dnf"):
        install = "sudo dnf install valkey"
    raise Unavailable(
        "there is no redis-server or valkey-server on PATH",
        f"Install one with `{install}`, or pass --redis-url.",
    )


def socket_url(data_dir: Path) -> str:
    return f"unix://{quote(str(socket_path(data_dir)))}#managed"


def start(data_dir: Path, limits: Callable[[], dict[str, str]] = dict) -> subprocess.Popen[bytes]:
    """Start Redis on the folder, after stopping one that a killed service left running there."""
    options = _OPTIONS | limits() | {"dir": str(data_dir), "unixsocket": str(socket_path(data_dir))}
    arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
    with (data_dir / "redis.lock").open("w") as lock:
        _take_over(lock.fileno(), data_dir)
        server = find_server()
        cut_torn_tail(data_dir)
        # Redis inherits the lock and so holds it for exactly as long as it lives. Its own
        # session keeps Ctrl-C from it until the web workers have finished their commits.
        return subprocess.Popen(
            [server, *arguments],
            pass_fds=[lock.fileno()],
            start_new_session=True,
            umask=0o077,  # in a folder that existed already, others could read the samples
            preexec_fn=at_parents_death(signal.SIGTERM),
        )


def at_parents_death(number: int) -> Callable[[], object] | None:
    """A `preexec_fn` by which a child gets this signal when its parent dies, on Linux."""
    if sys.platform != "linux":
        return None
    return partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, number)


def _take_over(lock: int, data_dir: Path) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with (
            contextlib.suppress(redis.RedisError),
            redis.Redis.from_url(socket_url(data_dir), socket_timeout=5) as orphan,
        ):
            orphan.shutdown()
        time.sleep(0.05)
    raise Unavailable(f"an earlier Redis still holds {data_dir}", "Stop it, then start again.")


def socket_path(data_dir: Path) -> Path:
    path = data_dir / "redis.sock"
    if len(bytes(path)) <= _LONGEST_SOCKET_PATH:
        return path
    folder = Path(tempfile.gettempdir(), f"shoal-{hashlib.sha256(bytes(path)).hexdigest()[:16]}")
    folder.mkdir(mode=0o700, exist_ok=True)
    if folder.lstat().st_uid != os.getuid():
        raise Unavailable(f"{folder} belongs to another user", "Use a shorter --data-dir.")
    return folder / "redis.sock"
