import numpy as np
import psutil
import pytest

from tests.servers import Service

HEADROOM = 768 * 2**20


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    """A client of a server whose web worker fails if it asks for much more memory."""
    variables = {"SHOAL_ADMIN_KEY": "key-of-the-capped-server", "SHOAL_REFIT_WORKERS": "0"}
    headers = {"Authorization": f"Bearer {variables['SHOAL_ADMIN_KEY']}"}
    with (
        Service(tmp_path_factory.mktemp("capped"), env=variables) as service,
        service.client(headers=headers) as http,
    ):
        (worker,) = service.children("serving.web")
        if psutil.LINUX:
            worker.rlimit(psutil.RLIMIT_DATA, [worker.memory_info().data + HEADROOM] * 2)
        yield http
        assert service.children("serving.web") == [worker], "the worker died"


@pytest.fixture
def fill(capped):
    """Makes a stream anew, with samples, a named cluster and a queued refit."""

    def fill(stream):
        url = f"/v1/streams/{stream}"
        x = np.random.default_rng(0).normal(size=(60, 2)) + np.arange(60)[:, None] % 3 * 20
        capped.delete(url)
        capped.post(f"{url}/samples", json=x.tolist()).raise_for_status()
        capped.post(f"{url}/critiques", json={"critiques": [{"seq": 59, "label": "idle"}]})
        return capped.post(f"{url}/refits").raise_for_status().json()["id"]

    return fill
