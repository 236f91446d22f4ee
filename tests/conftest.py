import gc
import itertools
import json
import uuid
from pathlib import Path

import pytest
import redis

from tests.redis_servers import RedisCluster
from tests.servers import Service


def pytest_configure():
    gc.set_threshold(50_000)  # with so many libraries loaded, each full collection is slow


def pytest_collection_finish():
    gc.freeze()


def pytest_addoption(parser):
    parser.addoption("--cluster", action="store_true", help="two instances on a Redis Cluster")
    parser.addoption("--firefox", action="store_true", help="the browser tests in Firefox")


@pytest.fixture(scope="session")
def textbook():
    """Worked examples for chapter 10 of Duda, Hart and Stork, Pattern Classification."""
    return json.loads((Path(__file__).parent / "data" / "textbook.json").read_text())


@pytest.fixture(scope="session")
def instances(tmp_path_factory, request):
    folder = tmp_path_factory.mktemp("service")
    if not request.config.getoption("cluster"):
        with Service(folder) as only:
            yield [only]
        return
    with (
        RedisCluster(folder) as cluster,
        Service(folder / "first", "--redis-url", cluster.url) as first,
        Service(folder / "second", "--redis-url", cluster.url) as second,
    ):
        first.store = lambda stream: redis.Redis.from_url(cluster.owner(stream).url)
        yield [first, second]


@pytest.fixture(scope="session")
def service(instances):
    """One server for every test that leaves it running. Keep to streams of your own.

    No stream outlasts its test's module, since the examples of the docs start with none.
    """
    return instances[0]


@pytest.fixture(scope="session")
def http(service, instances):
    ports = itertools.cycle(instance.port for instance in instances)

    def take_turns(request):
        if request.url.port == service.port:
            request.url = request.url.copy_with(port=next(ports))

    with service.client(event_hooks={"request": [take_turns]}) as client:
        yield client


@pytest.fixture
def stream():
    """A name that no stream has yet."""
    return f"test-{uuid.uuid4().hex[:12]}"
