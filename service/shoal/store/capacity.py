"""How much memory and disk Redis has left."""

import shutil
from contextlib import suppress
from typing import NamedTuple

from shoal.errors import Unavailable
from shoal.settings import ServerSettings
from shoal.store.cluster import Cluster
from shoal.store.connection import Redis

DISK_FULL = 1  # the `maxmemory` by which the managed Redis is told to refuse writes


class Capacity(NamedTuple):
    """In bytes, and None where there is no limit or it is not known."""

    memory_used: int
    memory_limit: int | None
    disk_free: int | None = None
    disk_total: int | None = None
    disk_full: bool = False

    @property
    def memory_free(self) -> float:
        if self.disk_full:
            return 0
        return self.memory_limit - self.memory_used if self.memory_limit else float("inf")

    @property
    def full(self) -> str | None:
        """Why writes are refused, if they are."""
        if self.disk_full:
            return f"the data folder's disk is nearly full ({_mib(self.disk_free or 0)} free)"
        if self.memory_limit and self.memory_free < self.memory_limit / 100:
            return f"Redis is full: it has reached its memory limit of {_mib(self.memory_limit)}"
        return None

    def refusal(self) -> Unavailable:
        cure = (
            "free some of the disk"
            if self.disk_full
            else "raise SHOAL_REDIS_MEMORY_MB (an outside Redis's maxmemory)"
        )
        return Unavailable(
            f"{self.full or 'Redis is full'}, so nothing was changed",
            f"Delete a stream or {cure}, then send the request again.",
        )


async def read(redis: Redis, settings: ServerSettings) -> Capacity:
    """Of a cluster, that of the primary with the least room."""
    primaries: list[Redis] = [*await redis.primaries()] if isinstance(redis, Cluster) else []
    found = []
    for primary in primaries or [redis]:
        info = await primary.info("memory")
        used = info.get("used_memory", 0) - info.get("mem_not_counted_for_evict", 0)
        found.append(Capacity(used, info.get("maxmemory") or None))
    least = min(found, key=lambda each: (each.memory_free, -each.memory_used))
    if settings.redis_address.endswith("#managed"):
        if least.memory_limit == DISK_FULL:
            least = least._replace(memory_limit=None, disk_full=True)
        with suppress(OSError):
            disk = shutil.disk_usage(settings.data_dir)
            least = least._replace(disk_free=disk.free, disk_total=disk.total)
    return least


def _mib(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB"
