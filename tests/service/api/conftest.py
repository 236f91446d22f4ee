import pytest

PLAIN = {"algorithm": "leader_follower", "threshold": 1, "scaling": "none"}


@pytest.fixture
def url(stream):
    return f"/v1/streams/{stream}"


@pytest.fixture
def plain(http, url):
    """The path of a new stream whose answers can be worked out by hand."""
    assert http.put(url, json=PLAIN).status_code == 201
    return url


@pytest.fixture
def push(http, url):
    def push(*samples, **options):
        rows = [[s] if isinstance(s, int | float) else s for s in samples]
        response = http.post(f"{url}/samples", json={"samples": rows}, **options)
        assert response.status_code == 200, response.text
        return response.json()

    return push
