import pytest

from tests.redis_servers import RedisServer


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def server(tmp_path):
    with RedisServer(tmp_path) as running:
        yield running
