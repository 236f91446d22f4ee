import numpy as np
import pytest


def test_creating_again_needs_the_same_settings(http, url):
    assert http.put(url, json={"algorithm": "kmeans", "k": 2}).status_code == 201
    assert http.put(url, json={"algorithm": "kmeans", "k": 2}).status_code == 200
    conflict = http.put(url, json={"algorithm": "kmeans", "k": 3})
    assert (conflict.status_code, conflict.json()["field"]) == (409, "k")


def test_a_stream_needs_no_settings(http, url):
    state = http.put(url).json()
    assert (state["settings"]["algorithm"], state["samples_seen"], state["clusters"]) == (
        "auto",
        0,
        [],
    )


def test_settings_may_come_as_curl_sends_them(http, url):
    form = {"content-type": "application/x-www-form-urlencoded"}
    response = http.put(url, content=b'{"window_size": 7}', headers=form)
    assert response.json()["settings"]["window_size"] == 7


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ({"algorithm": "art", "vigilance": -0.1}, "vigilance"),
        ({"algorithm": "art", "vigilance": 1.5}, "vigilance"),
        ({"treshold": 1}, "treshold"),
        ({"algorithm": "art", "metric": "cosine"}, "metric"),
        ({"features": ["a", "a"]}, "twice"),
        ({"features": ["a", "b"], "scaling": [1]}, "scaling"),
        ({"half_life": "soon"}, "half_life"),
    ],
)
def test_senseless_settings_are_refused_by_name(http, url, settings, word):
    response = http.put(url, json=settings)
    assert response.status_code == 422
    assert response.headers["content-type"] == "application/problem+json"
    assert word in response.json()["detail"]
    assert http.get(url).status_code == 404


def test_only_live_settings_change(http, plain, push):
    assert push(0, 3)["cluster"] == [0, 1]
    assert http.patch(plain, json={"threshold": 10}).json()["settings"]["threshold"] == 10
    assert push(8)["cluster"] == [1]
    assert http.patch(plain, json={"algorithm": "kmeans", "threshold": None}).status_code == 409
    assert http.patch(plain, json={"threshold": -1}).status_code == 422
    assert http.get(plain).json()["settings"]["threshold"] == 10


def test_the_etag_changes_only_with_the_stream(http, plain, push):
    push(1)
    unchanged = {"If-None-Match": http.get(plain).headers["etag"]}
    http.post(f"{plain}/assign", json=[[5]])
    http.post(f"{plain}/samples", json=[[1, 2]])
    assert http.get(plain, headers=unchanged).status_code == 304
    push(1)
    assert http.get(plain, headers=unchanged).status_code == 200


def test_listing_pages_by_name(http, stream):
    names = [f"{stream}.{number}" for number in range(5)]
    for name in reversed(names):
        http.post(f"/v1/streams/{name}/samples", json=[[1.0]])
    first = http.get("/v1/streams", params={"prefix": stream, "limit": 3}).json()
    rest = http.get("/v1/streams", params={"prefix": stream, "after": first["next"]}).json()
    assert [each["name"] for each in first["streams"] + rest["streams"]] == names
    assert rest["next"] is None
    assert (rest["streams"][0]["samples_seen"], rest["streams"][0]["clusters"]) == (1, 1)


def test_deleting_leaves_no_key(service, http, stream, plain, push):
    push(1, 5, headers={"Idempotency-Key": "k"})
    assert http.delete(plain).status_code == 204
    assert http.get(plain).status_code == http.delete(plain).status_code == 404
    with service.store(stream) as store:
        assert store.keys(f"*{stream}*") == []
    assert push([1, 2], headers={"Idempotency-Key": "k"})["first_seq"] == 0


@pytest.mark.parametrize("name", ["a{b}", "a b", "-a", "a%0A", "x" * 201])
def test_a_name_that_is_unfit_for_a_key_is_refused(http, name):
    assert http.put(f"/v1/streams/{name}").status_code == 422
    assert http.post(f"/v1/streams/{name}/samples", json=[[1]]).status_code == 422


def test_drift_and_novelty_show_in_the_state(http, url, push):
    http.put(url, json={"algorithm": "kmeans", "k": 1, "half_life": 100, "scaling": "none"})
    noise = np.random.default_rng(0).normal(size=(40, 100))
    for block in noise[:20]:
        push(*block.tolist())
    steady = http.get(url).json()
    for step, block in enumerate(noise[20:]):
        push(*(block + step / 2).tolist())
    assert steady["drift"] < 0.3 < 1 < http.get(url).json()["drift"]
    push(*(1e3 * 2.0 ** np.arange(20)).tolist())
    assert steady["novel_rate"] < 0.02 < http.get(url).json()["novel_rate"]
