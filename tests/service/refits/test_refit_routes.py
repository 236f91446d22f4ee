import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.cluster.hierarchy import linkage

from shoal import limits
from shoal.store.keys import Part, key
from shoal_algorithms.batch.methods import METHODS
from tests.algorithms.batch.helpers import blobs, same_partition
from tests.servers import wait_for
from tests.service.refits.helpers import Refitting

X, TRUTH = blobs(150)


@pytest.fixture
def pump(http, stream):
    pump = Refitting(http, stream, scaling="none")
    pump.push(X)
    return pump


def test_a_refit_reports_and_leaves_the_model_alone(pump):
    before = pump.clusters()
    response = pump.http.post(f"{pump.path}/refits", json={"method": "ward", "k": 3})
    assert (response.status_code, response.json()["status"]) == (202, "queued")
    job = pump.wait(response.json()["id"])
    assert (job["status"], job["progress"], job["adopted"]) == ("done", 1, False)
    assert [cluster["size"] for cluster in job["result"]["clusters"]] == [50, 50, 50]
    labels = pump.labels(job)
    assert labels["seq"] == list(range(150))
    assert same_partition(labels["cluster"], TRUTH)
    tree = pump.call("GET", f"/refits/{job['id']}/linkage")["linkage"]
    np.testing.assert_allclose(tree, linkage(X, "ward"))
    assert pump.clusters() == before
    assert pump.call("GET", "/refits")["refits"][0]["summary"]["k"] == 3
    assert pump.call("GET", "/events")["events"][-1]["refit"] == job["id"]


def test_every_method_runs_and_only_recent_refits_are_kept(pump, service):
    methods = [*METHODS, *["kmeans"] * limits.KEPT_JOBS][: limits.KEPT_JOBS + 1]
    jobs = [pump.refit(method=method, k=3) for method in methods]
    assert {job["result"]["k"] for job in jobs} == {3}
    kept = [job["id"] for job in pump.call("GET", "/refits")["refits"]]
    assert kept == [job["id"] for job in jobs[:0:-1]]
    assert pump.refused("GET", f"/refits/{jobs[0]['id']}")["status"] == 404
    with service.store(pump.name) as store:
        outputs = store.hkeys(key(pump.name, Part.JOB_OUTPUTS))
        assert {field.decode().split(":")[0] for field in outputs} == set(kept)
        pump.call("DELETE")
        assert store.keys(f"*{pump.name}*") == []


def test_soft_memberships(pump):
    labels = pump.labels(pump.refit(method="em", k=3), memberships=True)
    assert np.argmax(labels["memberships"], axis=1).tolist() == labels["cluster"]


@pytest.mark.parametrize(
    ("window", "seq"),
    [
        ({"last": 4}, [16, 17, 18, 19]),
        ({"from_seq": 4, "to_seq": 7}, [4, 6, 7]),
        ({"since": "1970-01-01T00:01:40Z", "until": 120}, [10, 11, 12]),
    ],
)
def test_windows_leave_out_samples_with_no_reading(http, stream, window, seq):
    pump = Refitting(http, stream)
    pump.call("POST", "/samples", [{"ts": 10 * i, "a": None if i == 5 else i} for i in range(20)])
    assert pump.labels(pump.refit(k=2, window=window))["seq"] == seq


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"method": "wart"}, "must be one of auto, em, ward"),
        ({"method": "ward", "eps": 1}, "eps: there is no such field"),
        ({"window": {"latest": 5}}, "latest: there is no such field"),
        ({"k": 0}, "k: "),
        ({"k": 151}, "at least 151 samples and the window has 150"),
        ({"window": {"last": 1}}, "at least 2 samples"),
        ({"window": {"until": 5}}, "the window has 0"),
        ({"method": "kmeans", "centers": [[1, 2, 3]]}, "needs 2 values"),
        ({"method": "mst", "k": 2, "length": 1}, "give one of them"),
    ],
)
def test_a_bad_request_is_refused_before_it_is_queued(pump, body, said):
    problem = pump.refused("POST", "/refits", body)
    assert problem["status"] == 422
    assert said in problem["detail"]
    assert pump.call("GET", "/refits")["refits"] == []


def test_an_empty_stream_states_the_minimum_and_a_missing_one_is_404(http, stream):
    assert http.post(f"/v1/streams/{stream}/refits", json={}).status_code == 404
    assert http.get(f"/v1/streams/{stream}/refits").status_code == 404
    assert "at least 2 samples" in Refitting(http, stream).refused("POST", "/refits", {})["detail"]


def test_a_repeated_key_starts_one_refit(pump):
    keyed = {"headers": {"Idempotency-Key": "once"}}
    first, again = (pump.call("POST", "/refits", {"k": 2}, **keyed) for _ in range(2))
    assert first == again
    assert len(pump.call("GET", "/refits")["refits"]) == 1


def test_a_stream_schedules_its_own_refits(http, stream):
    request = {"method": "kmeans", "k": 3, "adopt": True}
    pump = Refitting(http, stream, algorithm="leader_follower", refit_every=60, refit=request)

    def refits():
        return pump.call("GET", "/refits")["refits"]

    pump.push(X[:59])
    pump.push(X[59:100])
    job = pump.wait(wait_for(refits)[0]["id"])
    assert (job["scheduled"], job["adopted"], job["result"]["rows"]) == (True, True, 100)
    assert len(pump.clusters()) == 3
    pump.push(X[100:120])
    assert pump.wait(wait_for(lambda: refits()[:-1])[0]["id"])["result"]["rows"] == 120
    pump.call("PATCH", "", {"refit_every": None})
    pump.push(X)
    pump.push(X)
    assert len(refits()) == 2


def test_a_schedule_that_could_never_run_is_refused(http, stream):
    settings = {"algorithm": "kmeans", "metric": "manhattan", "refit_every": 100}
    response = http.put(f"/v1/streams/{stream}", json=settings)
    assert response.status_code == 422
    assert "auto cannot use the manhattan metric" in response.json()["detail"]


def test_the_command_reports_adopts_and_rolls_back(pump, service):
    def shoal(*words):
        command = [sys.executable, "-m", "shoal", "refit", pump.name, "--url", service.url, *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    report = shoal("--method", "em", "--set", "covariance=tied", "-k", "3", "--last", "90")
    assert "em found 3 clusters in 90 samples" in report
    assert json.loads(shoal(*report.split()[-3:], "--json"))["adopted"]
    assert "Undid refit" in shoal("--rollback")
