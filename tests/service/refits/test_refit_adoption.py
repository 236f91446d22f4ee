from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons

from shoal_algorithms.settings import Algorithm
from tests.algorithms.batch.helpers import blobs, same_partition
from tests.service.refits.helpers import Refitting

PLAIN = {"algorithm": "leader_follower", "threshold": 1, "scaling": "none"}


def around(center, n=20):
    return center + np.linspace(-0.1, 0.1, n)


@pytest.mark.parametrize("algorithm", get_args(Algorithm))
@pytest.mark.parametrize("shape", [make_circles, make_moons])
def test_every_learner_keeps_an_adopted_shape(http, stream, algorithm, shape):
    options = {"factor": 0.4} if shape is make_circles else {}
    x, truth = shape(2000, noise=0.03, random_state=0, **options)
    pump = Refitting(http, stream, algorithm=algorithm)
    pump.push(x[:1000])
    job = pump.refit(method="mst", k=2, adopt=True)
    labels = pump.labels(job)["cluster"]
    assert same_partition(labels, truth[:1000])
    ids = np.array(job["adoption"]["ids"])[truth ^ truth[0]]
    assert np.mean(pump.assign(x[:1000]) == ids[:1000]) >= 0.95
    assert np.mean(pump.push(x[1000:]) == ids[1000:]) >= 0.95


def test_ids_and_labels_carry_over_and_a_new_group_is_born(http, stream):
    pump = Refitting(http, stream, **PLAIN | {"threshold": 3})
    idle, busy = pump.push([0, 10])
    pump.call("PATCH", f"/clusters/{busy}", {"label": "busy"})
    pump.call("PATCH", "", {"threshold": 50})
    pump.push([*around(0), *around(10), *around(-10, 5)])
    adoption = pump.refit(k=3, adopt=True)["adoption"]
    assert pump.assign([0, 10, -10]) == adoption["ids"]
    assert adoption["ids"][:2] == [idle, busy]
    assert adoption["ids"][2] > busy
    assert [cluster["label"] for cluster in pump.clusters()] == [None, "busy", None]


def test_samples_pushed_during_a_refit_are_in_the_adopted_model(http, stream):
    pump = Refitting(http, stream, **PLAIN)
    pump.push([*around(0), *around(10)])
    refit = pump.start(k=2, adopt=True)
    (newcomer,) = set(pump.push(around(50, 10)))
    assert pump.wait(refit)["result"]["rows"] == 40
    assert [cluster["count"] for cluster in pump.clusters()] == [20, 20, 10]
    assert pump.assign([50]) == [newcomer]


def test_a_refit_can_be_adopted_after_its_window_has_gone(http, stream):
    pump = Refitting(http, stream, **PLAIN | {"threshold": 50, "window_size": 40})
    pump.push([*around(0), *around(10)])
    job = pump.refit(k=2)
    pump.push(around(0, 45))
    adoption = pump.call("POST", f"/refits/{job['id']}/adopt")["adoption"]
    assert (adoption["replayed"], adoption["past_window"]) == (40, 5)
    assert pump.assign([0, 10]) == adoption["ids"]


def test_counts_are_whole_when_adoption_learns_from_a_sample(http, stream):
    pump = Refitting(http, stream)
    pump.push(blobs(30_000)[0])
    pump.refit(method="kmeans", k=3, adopt=True)
    assert [cluster["count"] for cluster in pump.clusters()] == [10_000] * 3


def test_rollback_restores_the_model_and_keeps_later_samples(http, stream):
    pump, twin = (Refitting(http, name, **PLAIN) for name in (stream, f"{stream}-twin"))
    assert pump.refused("POST", "/rollback")["status"] == 409
    for each in (pump, twin):
        each.push([*around(0), *around(3), *around(20)])
    job = pump.refit(k=2, adopt=True)
    assert len(pump.clusters()) == 2
    assert pump.call("POST", f"/refits/{job['id']}/adopt")["adoption"] == job["adoption"]
    for each in (pump, twin):
        each.push(around(3, 7))
    assert pump.call("POST", "/rollback")["replayed"] == 7

    def essentials(of):
        return [(each["id"], each["count"], each["center"]) for each in of.clusters()]

    assert essentials(pump) == essentials(twin)
    listed = pump.call("GET", "/refits")
    assert (listed["rollback"], listed["refits"][0]["adopted"]) == (None, False)
    assert pump.refused("POST", "/rollback")["status"] == 409


def test_noise_is_reported_and_never_adopted(http, stream):
    pump = Refitting(http, stream, **PLAIN)
    pump.push(np.arange(10) * 10)
    before = pump.clusters()
    job = pump.refit(method="dbscan", eps=1, min_samples=3, adopt=True)
    assert (job["result"]["noise"], job["adopted"]) == (10, False)
    assert "only noise" in job["not_adopted"]
    assert pump.refused("POST", f"/refits/{job['id']}/adopt")["status"] == 409
    assert pump.clusters() == before


def test_no_push_fails_or_is_lost_while_refits_are_adopted(http, stream):
    x, _ = blobs()
    pump = Refitting(http, stream, algorithm="kmeans", k=3)
    pump.push(x)
    with ThreadPoolExecutor() as pool:
        refitting = pool.submit(lambda: [pump.refit(k=3, adopt=True) for _ in range(3)])
        pushed = len(x)
        while not refitting.done():
            pushed += len(pump.push(x[:5]))
    assert all(job["adopted"] for job in refitting.result())
    assert sum(cluster["count"] for cluster in pump.clusters()) == pushed


def test_a_refit_is_judged_by_the_critiques_and_they_outlast_its_adoption(http, stream):
    pump = Refitting(http, stream, **PLAIN | {"threshold": 50})
    pump.push([*around(0), *around(10)])
    kinds = {0: "idle", 10: "idle", 20: "busy", 30: "busy"}
    pump.call("POST", "/critiques", {"critiques": [{"seq": n, "label": kinds[n]} for n in kinds]})
    job = pump.refit(k=2, adopt=True)
    assert (job["result"]["critiques"]["total"], job["result"]["critiques"]["refit"]) == (4, 4)
    assert job["result"]["changes"].items() <= job["adoption"].items()
    assert pump.call("POST", "/assign", [[0], [10]])["label"] == ["idle", "busy"]


def test_one_refit_is_live_and_a_rollback_must_name_it(http, stream):
    pump = Refitting(http, stream, **PLAIN)
    pump.push([*around(0), *around(3), *around(50)])
    for cluster, label in enumerate(["idle", "warm"]):
        pump.call("PATCH", f"/clusters/{cluster}", {"label": label})
    first, second = (pump.refit(method="kmeans", k=k) for k in (3, 2))
    changes = second["result"]["changes"]
    assert (changes["merges"], changes["names"]) == ([[0, [1]]], {"0": "idle", "1": "warm"})
    assert pump.call("GET", f"/refits/{second['id']}/changes") == changes

    def live():
        return [job["id"] for job in pump.call("GET", "/refits")["refits"] if job["adopted"]]

    for job in (first, second):
        pump.call("POST", f"/refits/{job['id']}/adopt")
    assert live() == [second["id"]]
    assert pump.call("POST", "/assign", [[0], [3]])["label"] == ["idle", "warm"]
    assert second["id"] in pump.refused("POST", "/rollback", {"refit": first["id"]})["detail"]
    assert pump.call("POST", "/rollback", {"refit": second["id"]})["refit"] == second["id"]
    assert live() == [first["id"]]
