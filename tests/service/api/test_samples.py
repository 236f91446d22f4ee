import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from shoal import limits


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return {"content": buffer.getvalue(), "headers": {"content-type": "application/x-npy"}}


def test_a_push_is_answered_in_columns(plain, push):
    push([0, 0])
    assert push([3, 4], [3, 4]) == {
        "first_seq": 1,
        "cluster": [1, 1],
        "label": [None, None],
        "distance": [5, 0],
        "novel": [True, False],
    }


def test_assign_learns_nothing(http, plain, push):
    assert http.post(f"{plain}/assign", json=[[1, 2]]).json()["cluster"] == [None]
    push([0, 0])
    before = http.get(plain).json()
    answer = http.post(f"{plain}/assign", json=[[300, 400]]).json()
    assert (answer["novel"], answer["distance"]) == ([True], [500])
    assert len(http.post(f"{plain}/assign", **npy(np.ones((50_000, 2)))).json()["novel"]) == 50_000
    assert http.get(plain).json() == before


def test_fields_go_by_name(http, plain, push):
    push({"a": 1, "b": 20, "site": "north", "time": 100})
    assert push({"b": 20, "a": 1}, {"b": 20})["cluster"] == [0, 0]
    assert push({"A": 1, "B": 20})["cluster"] == [0]
    state = http.get(plain).json()
    assert (state["features"], state["left_out"]) == (["a", "b"], {"site": "text"})
    assert state["samples_seen"] == 4


def test_declared_features_select(http, url, push):
    http.put(url, json={"features": ["b"]})
    push({"a": 1, "b": 2})
    assert http.get(url).json()["clusters"][0]["center"] == [2]


@pytest.mark.parametrize("number", ["NaN", "Infinity", "1e999", "1e200"])
def test_a_batch_with_an_impossible_number_changes_nothing(http, plain, push, number):
    push({"a": 1})
    before = http.get(plain).json()
    response = http.post(f"{plain}/samples", content=f'[{{"a": 1}}, {{"a": {number}}}]')
    assert (response.status_code, response.json()["row"], response.json()["field"]) == (422, 1, "a")
    assert http.get(plain).json() == before


def test_a_refused_first_push_makes_no_stream(http, url):
    assert http.post(f"{url}/samples", json=[[1], [1, 2]]).status_code == 422
    assert http.post(f"{url}/samples?memberships=true", json=[[1]]).status_code == 422
    assert http.get(url).status_code == 404


def test_the_zero_vector_has_no_cosine(http, url):
    http.put(url, json={"algorithm": "leader_follower", "metric": "cosine"})
    response = http.post(f"{url}/samples", json=[[1, 2], [0, 0]])
    assert (response.status_code, response.json()["row"]) == (422, 1)


def test_sample_times_drive_forgetting(http, url, push):
    http.put(url, json={"algorithm": "leader_follower", "half_life": "10s"})
    push(*[{"x": 0, "time": second} for second in (0, 0, 0, 10)])
    assert http.get(url).json()["clusters"][0]["weight"] == pytest.approx(2.5)


def test_answers_do_not_depend_on_how_samples_are_sent(http, url):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(3000, 3)) + 30 * rng.integers(3, size=(3000, 1))
    whole = http.post(f"{url}-a/samples", **npy(x)).json()
    pieces = [
        http.post(f"{url}-b/samples", json=piece.tolist()).json()
        for piece in np.split(x, [1, 2, 50, 777])
    ]
    for column in ("cluster", "distance", "novel"):
        assert [value for piece in pieces for value in piece[column]] == whole[column]


def test_a_key_returns_the_first_answer(http, plain, push):
    first = push(1, 5, headers={"Idempotency-Key": '"once"'})
    push(9)
    assert push(1, 5, headers={"Idempotency-Key": "once"}) == first
    other = http.post(f"{plain}/samples", json=[[2]], headers={"Idempotency-Key": "once"})
    assert other.status_code == 422
    assert http.get(plain).json()["samples_seen"] == 3


def test_a_refused_request_does_not_use_up_its_key(http, plain, push):
    push(1)
    key = {"Idempotency-Key": "k"}
    assert http.post(f"{plain}/samples", json=[[1, 2]], headers=key).status_code == 422
    assert push(2, headers=key)["first_seq"] == 1


def test_concurrent_pushes_are_numbered_without_gaps_and_refused_alone(http, plain, push):
    push(0)

    def send(number):
        row = [number, 0] if number % 5 == 0 else [number]
        key = {"Idempotency-Key": str(number)}
        return http.post(f"{plain}/samples", json=[row], headers=key)

    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(send, np.repeat(range(100), 2).tolist()))
    assert sum(response.status_code == 422 for response in responses) == 40
    seqs = [response.json()["first_seq"] for response in responses if response.is_success]
    assert seqs[::2] == seqs[1::2]
    assert sorted(seqs[::2]) == list(range(1, 81))


def test_bodies_rows_and_features_have_limits(http, url):
    def endless():
        yield from [b" " * 2**20] * (limits.MAX_BODY_BYTES // 2**20 + 1)

    assert http.post(f"{url}/samples", content=endless()).status_code == 413
    assert http.put(url, content=b" " * (limits.MAX_DOCUMENT_BYTES + 1)).status_code == 413
    for shape in (limits.MAX_ROWS + 1, 1), (1, limits.MAX_FEATURES + 1):
        assert http.post(f"{url}/samples", **npy(np.ones(shape))).status_code in (413, 422)
    assert http.get(url).status_code == 404
