import json
import uuid
from pathlib import Path

import pytest

from tests.servers import Service


@pytest.fixture(scope="session")
def textbook():
    """Worked examples for chapter 10 of Duda, Hart and Stork, Pattern Classification."""
    return json.loads((Path(__file__).parent / "data" / "textbook.json").read_text())


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """One server for every test that leaves it running. Keep to streams of your own."""
    with Service(tmp_path_factory.mktemp("service")) as running:
        yield running


@pytest.fixture(scope="session")
def http(service):
    with service.client() as client:
        yield client


@pytest.fixture
def stream():
    """A name that no stream has yet."""
    return f"test-{uuid.uuid4().hex[:12]}"
