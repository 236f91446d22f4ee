"""What `shoal serve` makes sure of before it listens."""

import asyncio

from pydantic import SecretStr

from shoal.errors import Invalid
from shoal.settings import ServerSettings, is_loopback
from shoal.store import api_keys, fitness
from shoal.store.connection import connect

_SHORTEST_ADMIN_KEY = 12
_MAKE_A_KEY = "Set one with `export SHOAL_ADMIN_KEY=$(openssl rand -hex 24)`, and start again."


def check_redis(settings: ServerSettings) -> None:
    """For an outside Redis. Adds what it finds there to the URL, for the workers."""
    url = settings.redis_address
    settings.redis_url = SecretStr(asyncio.run(fitness.checked(url, settings.accept_data_loss)))


def require_key(settings: ServerSettings) -> None:
    """For a server that other machines can reach. Redis must be answering."""
    if settings.admin_key is None:
        if not asyncio.run(_count_keys(settings)):
            way = "a proxy in SHOAL_ALLOWED_HOSTS" if is_loopback(settings.host) else settings.host
            raise Invalid(f"other machines can reach {way}, and there is no API key", _MAKE_A_KEY)
    elif len(settings.admin_key.get_secret_value()) < _SHORTEST_ADMIN_KEY:
        raise Invalid(
            f"SHOAL_ADMIN_KEY has under {_SHORTEST_ADMIN_KEY} characters, so it could be guessed",
            _MAKE_A_KEY,
        )


async def _count_keys(settings: ServerSettings) -> int:
    async with connect(settings.redis_address) as redis:
        return await api_keys.count(redis)
