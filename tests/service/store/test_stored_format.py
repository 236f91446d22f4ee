import pytest

from shoal.store.keys import Part, key
from shoal.store.version import FORMAT
from tests.service.store.stored_format import FOLDER, ask, load, shifts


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


def make(service, name, kept):
    with service.store(name) as store:
        for write in kept.writes:
            store.execute_command(*write)


def assert_answers(http, name, kept):
    for method, route, body, answer in kept.calls:
        assert_holds(ask(http, name, method, route, body), answer, name + route)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("format-*.msgpack.gz")), ids=lambda p: p.name)
def test_streams_in_every_released_format_open_and_go_on(service, http, path):
    for name, kept in load(path).items():
        make(service, name, kept)
        assert_answers(http, name, kept)
        url = f"/v1/streams/{name}"
        assert http.post(f"{url}/samples", json=[[0, 0]]).json()["first_seq"] == 240
        with service.store(name) as store:
            assert int(store.hget(key(name, Part.HEAD), "format")) == FORMAT
            http.post(f"{url}/rollback").raise_for_status()
            http.delete(url)
            assert not store.keys(key(name, "*"))


@pytest.mark.parametrize("source", ["redis", "export"])
@pytest.mark.parametrize("path", sorted(FOLDER.glob("history-*.msgpack.gz")), ids=lambda p: p.name)
def test_history_alarms_and_baselines_open_and_go_on(service, http, path, source):
    ((name, kept),) = load(path).items()
    url = f"/v1/streams/{name}"
    if source == "redis":
        make(service, name, kept)
    else:
        http.post(f"{url}/import", content=kept.export).raise_for_status()
    assert_answers(http, name, kept)

    before = {route: answer for _, route, _, answer in kept.calls}
    seen, episodes = before[""]["samples_seen"], before["/episodes?limit=1000"]["episodes"]
    normal = http.post(f"{url}/samples", json=shifts(seen, 420)).json()
    assert not any(normal["alarm"]) and "running" in normal["label"]
    assert set(normal["cluster"]) <= {cluster["id"] for cluster in before[""]["clusters"]}
    later = http.get(f"{url}/episodes?limit=1000").json()["episodes"]
    assert_holds(later[: len(episodes) - 1], episodes[:-1], "episodes")
    # History has now been rewritten from the window, which begins among the earlier release's rows.
    usage, state = http.get(f"{url}/usage").json(), http.get(url).json()
    counted = [
        sum(row["samples"] for row in usage["usage"]),
        sum(c["count"] for c in state["clusters"]),
    ]
    assert counted == [seen + 420] * 2
    seconds = sum(row["seconds"] for row in usage["usage"] + usage["silence"])
    assert seconds == pytest.approx(state["last_time"] - state["first_time"])
    assert sum(row["seconds"] for row in usage["usage"]) == pytest.approx(
        sum(e["seconds"] for e in later)
    )

    assert http.post(f"{url}/alarms/2/accept").json()["accepted"]
    faulty = [sample | {"kw": sample["kw"] + 30} for sample in shifts(seen + 420, 40)]
    assert http.post(f"{url}/samples", json=faulty).json()["alarm"][-1]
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
