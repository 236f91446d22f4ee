"""Whether an outside Redis can keep what Shoal acknowledges."""

from contextlib import suppress
from typing import Any

from redis import exceptions

from shoal.errors import Unavailable
from shoal.logs import log
from shoal.store.cluster import Cluster
from shoal.store.commands import OLDEST_VERSION, Redis
from shoal.store.connection import connect, located

_ACCEPT = "To run on it anyway, set SHOAL_ACCEPT_DATA_LOSS=1."


async def checked(url: str, accept_data_loss: bool) -> str:
    """The URL, `located`. Raises if its Redis is out of reach or unfit."""
    try:
        url = await located(url)
        async with connect(url) as redis:
            primaries = await redis.primaries() if isinstance(redis, Cluster) else [redis]
            if not primaries:
                raise Unavailable("this Redis Cluster serves no slots", "Finish creating it.")
            for primary in primaries:
                info = await primary.info()
                _check_server(info)
                if not accept_data_loss:
                    await _check_safety(primary, info)
    except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
        raise Unavailable(
            f"Redis refused this user: {error}",
            "Check the user and password in the Redis URL. The user must be allowed INFO too.",
        ) from None
    except exceptions.RedisError as error:
        raise Unavailable(
            f"Redis cannot be reached: {error}",
            "Check that it runs, and the Redis URL's host, port and scheme (rediss:// for TLS).",
        ) from None
    return url


def _check_server(info: dict[str, Any]) -> None:
    version = str(info["redis_version"])
    if int(version.partition(".")[0]) < OLDEST_VERSION:
        raise Unavailable(f"this is Redis {version}", f"Use version {OLDEST_VERSION} or later.")
    if info["role"] != "master":
        raise Unavailable("this Redis is a replica", "Give the URL of its primary.")


async def _check_safety(primary: Redis, info: dict[str, Any]) -> None:
    if (policy := info["maxmemory_policy"]) != "noeviction":
        raise Unavailable(
            f"this Redis may evict Shoal's keys, as its maxmemory-policy is {policy}",
            f"Set that to noeviction. {_ACCEPT}",
        )
    if info["connected_slaves"]:
        return
    if not info["aof_enabled"]:
        raise Unavailable(
            "this Redis has neither persistence of every write nor a replica, so its crash would "
            "lose acknowledged samples",
            f"Set `appendonly yes` and `appendfsync always`, or add a replica. {_ACCEPT}",
        )
    with suppress(exceptions.ResponseError):  # hosted servers hide CONFIG
        if (await primary.config_get("appendfsync")).get("appendfsync") != "always":
            log.warning("without `appendfsync always`, a crash of Redis can lose its last writes")
