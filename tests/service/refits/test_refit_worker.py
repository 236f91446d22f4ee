"""Stopping jobs and losing workers, on a service of their own."""

import numpy as np
import pytest
import redis

from shoal import limits
from shoal.store.keys import JOB_INDEX
from tests.servers import Service, wait_for
from tests.service.refits.helpers import ENDLESS, Refitting


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    with Service(tmp_path_factory.mktemp("worker"), env={"SHOAL_JOB_MEMORY_MB": "800"}) as service:
        yield service


@pytest.fixture
def pump(own, stream):
    with own.client() as http:
        yield Refitting(http, stream)


def test_a_job_outlives_its_worker_until_it_is_cancelled(own, pump):
    refit = pump.start_endless()
    waiting = [pump.start(k=2) for _ in range(limits.MAX_JOBS_PER_STREAM - 1)]
    assert pump.refused("POST", "/refits", {})["status"] == 429
    assert pump.refused("GET", f"/refits/{refit}/labels")["status"] == 409
    for queued in waiting:
        assert pump.call("DELETE", f"/refits/{queued}")["status"] == "cancelled"

    (worker,), (computing,) = own.children("shoal worker"), own.children("job_process")
    worker.kill()
    with redis.Redis.from_url(own.redis_url) as store:
        wait_for(lambda: pump.call("GET", f"/refits/{refit}")["attempts"] == 2)
        assert not computing.is_running() or computing.status() == "zombie"

        assert pump.call("DELETE", f"/refits/{refit}")["status"] == "cancelled"
        assert pump.refit(k=2)["result"]["k"] == 2
        wait_for(lambda: not store.exists(JOB_INDEX))


def test_deleting_a_stream_stops_its_job_and_leaves_no_key(own, pump):
    pump.start_endless()
    pump.call("DELETE")
    with redis.Redis.from_url(own.redis_url) as store:
        wait_for(lambda: not store.exists(JOB_INDEX))
        assert store.keys(f"*{pump.name}*") == []


def test_a_job_past_a_limit_fails_with_the_reason(pump):
    pump.push(np.random.default_rng(0).normal(size=(10_000, 2)))
    slow = pump.wait(pump.start(**ENDLESS, time_limit=0.1))
    assert slow["status"] == "failed"
    assert "time limit of 0.1 s" in slow["error"]
    assert "limit of 800 MiB" in pump.wait(pump.start(method="average", k=2))["error"]


def test_a_killed_job_fails_with_the_reason(own, pump):
    refit = pump.start_endless()
    own.children("job_process")[0].kill()
    assert "was killed" in pump.wait(refit)["error"]
