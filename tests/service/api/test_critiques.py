"""Critiques, their list and the review queue, over HTTP."""

import numpy as np
import pytest

PLAIN = {"algorithm": "leader_follower", "threshold": 1, "scaling": "none"}


class Labeller:
    def __init__(self, http, stream):
        self.http, self.path = http, f"/v1/streams/{stream}"

    def create(self, **settings):
        assert self.http.put(self.path, json=settings).status_code == 201

    def push(self, samples, route="samples"):
        reply = self.http.post(f"{self.path}/{route}", json=samples)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def assign(self, samples):
        return self.push(samples, "assign")

    def send(self, *critiques, **headers):
        body = {"critiques": list(critiques)}
        return self.http.post(f"{self.path}/critiques", json=body, headers=headers)

    def say(self, *critiques):
        reply = self.send(*critiques)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def get(self, route="", **query):
        reply = self.http.get(self.path + route, params=query)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def etag(self):
        return self.http.get(self.path).headers["etag"]


@pytest.fixture
def labeller(http, stream):
    return Labeller(http, stream)


def three_blobs(n):
    """Sample i is of blob i % 3."""
    centers = np.array([[0, 0], [30, 0], [0, 30]])
    return (centers[np.arange(n) % 3] + np.random.default_rng(0).normal(size=(n, 2))).tolist()


def test_samples_marked_wrong_get_another_id(labeller):
    labeller.create(**PLAIN)
    assert set(labeller.push([[0.0]] * 20 + [[0.8]] * 20)["cluster"]) == {0}
    reply = labeller.say(*({"seq": seq, "verdict": "wrong"} for seq in range(20, 40)))
    assert reply["changed"] == 20
    assert reply["results"][0] == {
        "seq": 20,
        "effect": "moved",
        "answered": 0,
        "cluster": 1,
        "label": None,
    }
    assert [(event["kind"], event["cluster"]) for event in reply["events"]] == [("split", 1)]
    assert labeller.push([[0.0], [0.8]] * 50)["cluster"] == [0, 1] * 50
    first, second = labeller.get()["clusters"]
    assert (first["count"], second["count"]) == (70, 70)
    assert first["center"] + second["center"] == pytest.approx([0, 0.8])


def test_the_later_verdict_stands_and_a_repeat_changes_nothing(labeller):
    labeller.create(**PLAIN)
    labeller.push([[0.0]] * 20 + [[0.8]])
    labeller.say({"seq": 20, "verdict": "right"})
    assert labeller.get()["clusters"][0]["approval"] == 1
    labeller.say({"seq": 20, "verdict": "Wrong"})
    assert labeller.get()["clusters"][0]["approval"] == 0
    before = labeller.etag()
    reply = labeller.say({"seq": 20, "verdict": "wrong"})
    assert (reply["changed"], reply["results"][0]["effect"]) == (0, "unchanged")
    assert labeller.etag() == before
    assert [each["verdict"] for each in labeller.get("/critiques")["critiques"]] == ["wrong"]
    assert labeller.assign([[0.0], [0.8]])["cluster"] == [0, 1]


def test_labels_name_clusters_and_bring_them_together(labeller):
    labeller.create(**PLAIN | {"threshold": 10})
    labeller.push(three_blobs(600))
    reply = labeller.say({"seq": 597, "label": "idle"}, {"seq": 598, "label": "idle"})
    assert [result["effect"] for result in reply["results"]] == ["named", "merged"]
    answers = labeller.push(three_blobs(30))
    assert answers["label"] == ["idle", "idle", None] * 10
    assert answers["cluster"][0] == answers["cluster"][1] != answers["cluster"][2]


def test_critiqued_samples_outlive_the_window(labeller):
    labeller.create(**PLAIN, window_size=10)
    labeller.push([{"temp": float(i), "rh": None if i == 3 else 1} for i in range(10)])
    labeller.say({"seq": 3, "label": 7, "labeller": "a"})
    labeller.push([[0, 1]] * 50)
    labeller.say({"seq": 3, "verdict": "right", "labeller": "b"})
    listed = labeller.get("/critiques")["critiques"]
    assert [(c["seq"], c["values"], c["label"], c["labeller"]) for c in listed] == [
        (3, [3, None], "7", "a"),
        (3, [3, None], None, "b"),
    ]
    expired = labeller.send({"seq": 4, "verdict": "right"})
    assert expired.status_code == 410
    assert "values" in expired.json()["remedy"]
    by_name = labeller.say({"values": {"rh": 1, "temp": 9}, "label": "hot"})
    assert by_name["results"][0]["label"] == "hot"
    assert labeller.say({"values": [9, 1], "label": "hot"})["changed"] == 0


def test_the_list_is_paged(labeller):
    labeller.push(three_blobs(3000))
    labeller.say(*({"seq": seq, "verdict": "right"} for seq in range(2990, 0, -130)))
    seqs, query = [], {"limit": 5}
    while query.get("after", "") is not None:
        page = labeller.get("/critiques", **query)
        seqs += [each["seq"] for each in page["critiques"]]
        query["after"] = page["next"]
    assert seqs == sorted(range(2990, 0, -130))


@pytest.mark.parametrize(
    ("bad", "status"),
    [
        ({"seq": 99, "verdict": "right"}, 404),
        ({"seq": -1, "verdict": "right"}, 422),
        ({"seq": 1}, 422),
        ({"verdict": "right"}, 422),
        ({"seq": 1, "verdict": "maybe"}, 422),
        ({"seq": 1, "label": " "}, 422),
        ({"values": [1, 2, 3], "label": "a"}, 422),
        ({"values": [1e200, 2], "label": "a"}, 422),
        ({"values": [None, None], "label": "a"}, 422),
    ],
)
def test_one_bad_critique_refuses_them_all(labeller, bad, status):
    labeller.push(three_blobs(9))
    before = labeller.etag()
    reply = labeller.send({"seq": 0, "label": "fine"}, bad)
    assert (reply.status_code, reply.json()["row"]) == (status, 1)
    assert labeller.etag() == before
    assert labeller.say({"seq": 1, "verdict": "right"})["results"][0]["label"] is None


def test_a_retry_gets_the_first_answer(labeller):
    labeller.push(three_blobs(9))
    key = {"Idempotency-Key": "k"}
    first = labeller.send({"seq": 0, "label": "a"}, **key).json()
    labeller.say({"seq": 0, "label": "b"})
    assert labeller.send({"seq": 0, "label": "a"}, **key).json() == first
    assert labeller.get("/critiques")["critiques"][0]["label"] == "b"


def test_the_queue_is_varied_and_never_repeats(labeller):
    labeller.create()
    assert labeller.get("/review")["samples"] == []
    x = three_blobs(3000)
    labeller.push(x)
    before, judged = labeller.etag(), set()
    offered = labeller.get("/review", limit=4)["samples"]  # one place is kept for a novelty
    assert {sample["seq"] % 3 for sample in offered} == {0, 1, 2}
    assert all(sample["values"] == x[sample["seq"]] for sample in offered)
    assert labeller.etag() == before
    for _ in range(3):
        seqs = {sample["seq"] for sample in labeller.get("/review", limit=20)["samples"]}
        assert len(seqs - judged) == 20
        judged |= seqs
        labeller.say(*({"seq": seq, "label": "abc"[seq % 3]} for seq in seqs))


def test_the_queue_finds_a_rare_cluster_deep_in_the_window(labeller):
    labeller.create(**PLAIN | {"threshold": 10})
    labeller.push([*three_blobs(3000), [200, 200], *three_blobs(9000)])
    labeller.say(*({"seq": seq, "label": "abc"[seq % 3]} for seq in range(30)))
    offered = labeller.get("/review", limit=4)["samples"]  # one place is kept for a novelty
    assert (3000, "novel") in [(sample["seq"], sample["reason"]) for sample in offered]
