import pytest

from shoal.store.keys import Part, key
from shoal.store.snapshot import FORMAT
from tests.service.store.stored_format import FOLDER, ask, load


def assert_holds(answer, kept, place):
    """A later release may add fields, and round differently."""
    if isinstance(kept, dict):
        for field, value in kept.items():
            assert_holds(answer[field], value, f"{place}.{field}")
    elif isinstance(kept, list):
        for item, value in zip(answer, kept, strict=True):
            assert_holds(item, value, place)
    else:
        assert answer == (pytest.approx(kept) if isinstance(kept, float) else kept), place


@pytest.mark.parametrize("path", sorted(FOLDER.glob("format-*.msgpack.gz")), ids=lambda p: p.name)
def test_streams_in_every_released_format_open_and_go_on(service, http, path):
    for name, kept in load(path).items():
        with service.store(name) as store:
            for write in kept.writes:
                store.execute_command(*write)
        for method, route, body, answer in kept.calls:
            assert_holds(ask(http, name, method, route, body), answer, name + route)
        url = f"/v1/streams/{name}"
        assert http.post(f"{url}/samples", json=[[0, 0]]).json()["first_seq"] == 240
        http.post(f"{url}/rollback").raise_for_status()
        http.delete(url)


def test_a_newer_format_is_refused_and_left_alone(service, http, stream):
    url, head = f"/v1/streams/{stream}", key(stream, Part.HEAD)
    http.post(f"{url}/samples", json=[[1]]).raise_for_status()
    with service.store(stream) as store:
        store.hset(head, mapping={"format": FORMAT + 1, "token": "newer"})
        before = store.hgetall(head)
        for refused in (
            http.get(url),
            http.post(f"{url}/samples", json=[[1]]),
            http.get("/v1/streams", params={"prefix": stream}),
        ):
            assert (refused.status_code, refused.json()["remedy"]) == (409, "Upgrade Shoal.")
        assert store.hgetall(head) == before
    assert http.delete(url).status_code == 204
