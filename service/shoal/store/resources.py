"""Keeping the managed Redis within the machine's memory and disk.

Redis exits when it cannot append to its log, and is killed when memory runs out. At `maxmemory`
it refuses writes but still reads and deletes, so that setting stands for both limits.
"""

import os
import resource
import shutil
import time
from contextlib import suppress
from itertools import chain
from pathlib import Path

import psutil
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from shoal.logs import log
from shoal.store.capacity import DISK_FULL

_MIB = 2**20
_PROCESS_BYTES = 384 * _MIB  # a web or refit worker at rest
_LEAST_MEMORY = 32 * _MIB
_MARGIN = 256 * _MIB  # of the disk, for what is written between two checks
_RESERVE_FILE = "reserve"
_REWRITE_SECONDS = 0.5


def memory_limit(workers: int) -> int:
    """Half of what the workers leave, as a rewrite of the log may copy all of Redis's pages."""
    machine = min([psutil.virtual_memory().total, *cgroup_limits()])
    ceilings = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    room = min([machine - workers * _PROCESS_BYTES, *(most for most in ceilings if most > 0)])
    return max(room // 2, _LEAST_MEMORY)


def cgroup_limits(root: Path = Path("/")) -> list[int]:
    """The memory limits of this process's control group and those above it, in v2 or v1."""
    found = []
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = Path(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for level in group, *group.parents:
                with suppress(OSError, ValueError):  # no such controller, or "max"
                    text = (root / "sys/fs/cgroup" / controllers / level / name).read_text()
                    found.append(int(text))
    return found


def release_reserve_if_needed(data_dir: Path) -> None:
    disk = shutil.disk_usage(data_dir)
    if disk.free < _reserve_bytes(disk.total):
        (data_dir / _RESERVE_FILE).unlink(missing_ok=True)


def _reserve_bytes(disk_bytes: int) -> int:
    return min(8 * _MIB, disk_bytes // 16)


class DiskGuard:
    """Stops writes while the disk could not take a rewrite of the log, which is what frees it.

    A reserve file is given up when something else fills the disk, so that deletes can be logged.
    """

    def __init__(self, data_dir: Path, url: str, memory: int) -> None:
        self._folder, self._memory = data_dir, memory
        self._redis = redis.Redis.from_url(url, socket_timeout=0.5, retry=Retry(NoBackoff(), 0))
        self._full = self._told_full = False
        self._rewrite_at = 0.0

    def options(self) -> dict[str, str]:
        """For a Redis that is about to start."""
        self._measure(0)
        self._told_full = self._full
        return self._settings()

    def check(self) -> None:
        with suppress(redis.RedisError, OSError):
            roomy = shutil.disk_usage(self._folder).free > 2 * self._memory + _MARGIN
            if roomy and not (self._full or self._told_full):
                self._measure(0)  # whatever Redis holds will fit
                return
            info = self._redis.info("memory", "persistence")
            busy = info["aof_rewrite_in_progress"] or info["loading"]
            data = info["used_memory_dataset"]
            tight = self._measure(0 if busy and not self._full else data)
            if self._full != self._told_full:
                self._redis.execute_command("CONFIG SET", *chain(*self._settings().items()))
                self._told_full = self._full
            if tight and not busy:
                self._compact(data, info["aof_current_size"], info["aof_base_size"])

    def _measure(self, data_bytes: int) -> bool:
        """Whether the disk is full or soon will be."""
        disk = shutil.disk_usage(self._folder)
        margin, reserve = min(_MARGIN, disk.total // 4), _reserve_bytes(disk.total)
        spare = disk.free - data_bytes - margin
        full = spare < (margin // 8 if self._full else 0)
        if full != self._full:
            message = "the disk is nearly full: writes are refused" if full else "the disk has room"
            log.warning(message, extra={"fields": {"free_bytes": disk.free}})
        self._full = full
        release_reserve_if_needed(self._folder)
        if spare > reserve and not (file := self._folder / _RESERVE_FILE).exists():
            with suppress(OSError):
                file.write_bytes(os.urandom(reserve))  # zeros could be compressed away
        return spare < margin

    def _compact(self, data_bytes: int, log_bytes: int, base_bytes: int) -> None:
        """Rewrite the log if that may free something, and the new one will fit."""
        stale = log_bytes > (base_bytes if self._full else 2 * max(base_bytes, data_bytes))
        fits = data_bytes + _MIB < shutil.disk_usage(self._folder).free
        if stale and fits and time.monotonic() > self._rewrite_at:
            self._rewrite_at = time.monotonic() + _REWRITE_SECONDS
            self._redis.bgrewriteaof()

    def _settings(self) -> dict[str, str]:
        return {
            "maxmemory": str(DISK_FULL if self._full else self._memory),
            "auto-aof-rewrite-percentage": "0" if self._full else "100",
        }
