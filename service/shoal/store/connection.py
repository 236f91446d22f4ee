"""Reaching Redis, and what to say when that fails."""

from redis import exceptions
from redis.asyncio import BlockingConnectionPool
from redis.asyncio import Redis as Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from shoal.errors import Unavailable

RedisError = exceptions.RedisError

NO_REPLY = (exceptions.ConnectionError, exceptions.TimeoutError)


def connect(url: str) -> Redis:
    pool = BlockingConnectionPool.from_url(
        url,
        max_connections=64,
        timeout=5,
        socket_timeout=5,
        socket_connect_timeout=1,
        protocol=2,
        # Only the caller knows whether a command is safe to send again.
        retry=Retry(NoBackoff(), 0),
    )
    return Redis.from_pool(pool)


def as_unavailable(error: Exception) -> Unavailable:
    if isinstance(error, exceptions.OutOfMemoryError) or "OOM command" in str(error):
        return Unavailable(
            "Redis is full, so nothing was changed",
            "Delete a stream or raise Redis's maxmemory, then send the request again.",
        )
    return Unavailable(
        f"Redis is not available ({type(error).__name__}), so nothing was changed",
        "Send the request again in a moment.",
    )
