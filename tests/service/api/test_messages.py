"""Messages for many streams in one request."""

import pytest


@pytest.fixture
def send(http, stream):
    def send(*messages):
        body = {"messages": [{"stream": stream} | message for message in messages]}
        return http.post("/v1/messages", json=body).raise_for_status().json()

    return send


def test_a_refused_message_stops_no_other_and_makes_no_stream(http, url, stream, send):
    receipt = send(
        {"body": '{"a": 1}', "time": 1.7e9},
        {"body": '{"a": 1}', "stream": "no/name"},
        {"body": '{"note": "x"}', "stream": f"{stream}-2"},
        {"body": "{", "stream": f"{stream}-2"},
        {"body": '{"a": "x"}'},
        {"body": "é", "base64": True},
        {"body": '{"b": 2, "time": 1600000000}', "time": 1.7e9},
    )
    assert (receipt["samples"], [r["message"] for r in receipt["refused"]]) == (2, [1, 2, 3, 4, 5])
    samples = http.get(f"{url}/samples").json()["samples"]
    assert [(s["values"], s["time"]) for s in samples] == [([1, None], 1.7e9), ([None, 2], 1.6e9)]
    assert http.get(f"{url}-2").status_code == 404


def test_a_message_with_a_time_counts_once_and_any_other_always(send):
    own, plain = {"body": '{"a": 1, "time": 1700000000}'}, {"body": '{"a": 1}'}
    given = plain | {"time": 1.8e9}
    assert send(own, own, given, given, plain, plain) == {"samples": 4, "repeats": 2, "refused": []}
    assert send(own | {"time": 1.8e9}, given)["repeats"] == 2
    assert send(plain, given | {"time": 1.8e9 + 1e-6})["samples"] == 2


def test_a_request_that_is_no_batch_or_too_large_is_refused_whole(http, url, stream):
    def status(messages):
        return http.post("/v1/messages", json={"messages": messages}).status_code

    assert status([{"stream": stream}]) == status([{"stream": stream, "body": ""}] * 10_001) == 422
    assert status([{"stream": stream, "body": "a\n" + "1\n" * 60_000}] * 2) == 413
    assert http.get(url).status_code == 404


@pytest.mark.parametrize("after", [100, "100s"])
def test_a_baseline_comes_by_itself_from_messages(http, url, send, after):
    http.put(url, json={"baseline_after": after}).raise_for_status()
    values = [n * 7 % 10 + 500 * (n >= 130) for n in range(160)]
    messages = [{"body": f'{{"a": {a}}}', "time": 1.7e9 + n} for n, a in enumerate(values)]
    send(*messages[:90])
    assert http.get(url).json()["baseline"] is None
    for at in range(90, 160, 5):
        send(*messages[at : at + 5])
    assert http.get(url).json()["baseline"]
    (alarm,) = http.get(f"{url}/alarms").json()["alarms"]
    assert 130 <= alarm["start_seq"] < 135
