import numpy as np

from tests.servers import wait_for


def seqs(http, url, **params):
    return [each["seq"] for each in http.get(f"{url}/samples", params=params).json()["samples"]]


def test_the_window_holds_samples_with_the_answers_given(http, plain, push):
    push({"a": 0, "b": 0, "time": 50})
    http.patch(f"{plain}/clusters/0", json={"label": "idle"})
    push({"a": 0, "time": 60})
    window = http.get(f"{plain}/samples").json()
    assert (window["features"], window["samples"][0]["label"]) == (["a", "b"], None)
    assert window["samples"][1] == {
        "seq": 1,
        "time": 60,
        "values": [0, None],
        "cluster": 0,
        "label": "idle",
        "distance": 0,
        "novel": False,
        "current_cluster": 0,
        "current_label": "idle",
        "tags": None,
    }


def test_the_window_is_read_by_sequence_time_and_page(http, plain, push):
    for start, stop in (0, 1), (1, 2000), (2000, 2003):
        push(*[{"x": 0, "time": 1000 + second} for second in range(start, stop)])
    assert seqs(http, plain, from_seq=1998, to_seq=2001) == [1998, 1999, 2000, 2001]
    assert seqs(http, plain, last=2) == [2001, 2002]
    assert seqs(http, plain, since=1005, until="1970-01-01T00:16:47Z") == [5, 6, 7]
    paged, following = [], 0
    while following is not None:
        page = http.get(f"{plain}/samples", params={"from_seq": following}).json()
        paged += [each["seq"] for each in page["samples"]]
        following = page["next"]
    assert paged == list(range(2003))


def test_the_window_keeps_to_its_size(service, http, stream, url, push):
    http.put(url, json={"algorithm": "kmeans", "window_size": 1500})
    with service.store(stream) as store:
        sizes = []
        for block in np.random.default_rng(0).normal(size=(12, 500, 2)):
            push(*block.tolist())
            sizes.append(store.xlen(f"shoal:{{{stream}}}:window"))
    assert sizes[-1] == sizes[4]
    assert seqs(http, url, limit=5000) == list(range(4500, 6000))
    http.patch(url, json={"window_size": 3})
    assert seqs(http, url) == [5997, 5998, 5999]


def test_old_samples_leave_the_window(http, url, push):
    http.put(url, json={"window_age": 1})
    push(1, 2)
    wait_for(lambda: not seqs(http, url))
    assert http.get(url).json()["samples_seen"] == 2
