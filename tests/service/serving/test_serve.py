from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from shoal.serving import demo
from shoal_algorithms.model import Model
from tests.servers import Service, wait_for


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    folder, no_refits = tmp_path_factory.mktemp("two"), {"SHOAL_REFIT_WORKERS": "0"}
    with Service(folder, "--workers", "2", "--demo", env=no_refits) as service:
        yield service


def at_once(service, path, bodies):
    def send(body):
        with service.client() as http:  # a connection each, so both workers get some
            return http.post(path, json=body).raise_for_status().json()

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(send, bodies))


def test_two_workers_make_one_cluster_of_one_point(two_workers):
    with two_workers.client() as http:
        for attempt in range(5):
            url = f"/v1/streams/pair-{attempt}"
            answers = at_once(two_workers, f"{url}/samples", [[[5, 5]]] * 2)
            assert answers[0]["cluster"] == answers[1]["cluster"]
            assert [each["count"] for each in http.get(url).json()["clusters"]] == [2]


def test_two_workers_answer_as_one_model_would(two_workers):
    rng = np.random.default_rng(0)
    blocks = rng.normal(size=(150, 4, 2)) + 25 * rng.integers(3, size=(150, 4, 1))
    answers = at_once(two_workers, "/v1/streams/shared/samples", blocks.tolist())
    order = np.argsort([answer["first_seq"] for answer in answers])
    assert [answers[at]["first_seq"] for at in order] == list(range(0, 600, 4))
    expected = Model().partial_fit(blocks[order].reshape(-1, 2)).cluster
    assert [c for at in order for c in answers[at]["cluster"]] == expected.tolist()


def test_metrics_count_the_requests_of_every_worker(two_workers):
    def metrics():
        with two_workers.client() as http:
            families = text_string_to_metric_families(http.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}

    before = metrics().get(("shoal_samples_total",), 0)
    at_once(two_workers, "/v1/streams/counted/samples", [[[1], [2]]] * 40)
    after = wait_for(lambda: (m := metrics()).get(("shoal_stream_samples_seen", "counted")) and m)
    assert after["shoal_samples_total",] - before == 80
    assert after["shoal_requests_total", "push_samples", "200"] >= 40


def test_the_demo_is_fed_and_has_a_baseline(two_workers):
    with two_workers.client() as http:
        path = f"/v1/streams/{demo.STREAM}"
        wait_for(lambda: http.get(path).json().get("samples_seen", 0) > demo.HISTORY)
        assert http.get(f"{path}/baseline").json()["samples"] == demo.HISTORY


def test_the_demos_fault_alone_raises_an_alarm_and_is_a_regime_of_its_own():
    model, seq = Model(baseline_after=demo.HISTORY), demo.HISTORY + np.arange(3000)
    model.partial_fit(demo.readings(np.arange(demo.HISTORY)), times=demo.history_times(1e9))
    answers = model.partial_fit(demo.readings(seq), times=1e9 + 1 + np.arange(len(seq)))
    regimes = demo.regimes(seq)
    onsets = seq[1:][np.diff(regimes == 4) & (regimes[1:] == 4)]
    starts = [alarm.start_seq for alarm in model.alarms()]
    np.testing.assert_allclose(starts, onsets, atol=5)
    usual = [np.bincount(answers.cluster[regimes == each]).argmax() for each in range(5)]
    assert sorted(usual) == [cluster.id for cluster in model.clusters()] == list(range(5))
    assert np.mean(answers.cluster == np.array(usual)[regimes]) > 0.99


def test_a_killed_service_goes_on_as_if_nothing_had_happened(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 2)).round(3) * [1, 100]
    with Service(tmp_path) as service, service.client() as http:
        straight = http.post("/v1/streams/a/samples", json=x.tolist()).json()
        http.post("/v1/streams/b/samples", json=x[:20].tolist()).raise_for_status()
        service.kill()
        service.start()
        resumed = http.post("/v1/streams/b/samples", json=x[20:].tolist()).json()
        for column in ("cluster", "distance", "novel"):
            assert resumed[column] == straight[column][20:]
        a, b = (http.get(f"/v1/streams/{name}").json()["clusters"] for name in "ab")
        assert [each["center"] for each in a] == [each["center"] for each in b]

        children = service.children()
        service.process.kill()
        wait_for(lambda: not any(map(lives, children)))


def lives(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
