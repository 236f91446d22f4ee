import numpy as np
import pytest

from tests.servers import wait_for

ROWS = (10 * np.eye(3)[np.arange(300) % 3] + np.random.default_rng(0).random((300, 3)) / 4).tolist()


@pytest.fixture
def draw(http, plain):
    return lambda **body: http.post(f"{plain}/map", json=body).raise_for_status().json()


def test_the_map_places_samples_by_its_axes_and_changes_nothing(http, plain, push, draw):
    answers = push(*ROWS)
    version = http.get(plain).headers["etag"]
    plane = draw()
    samples, axes = plane["samples"], plane["axes"]
    placed = (np.array(ROWS) - axes["origin"]) @ np.array(axes["weights"]).T
    assert np.allclose(placed.T, [samples["x"], samples["y"]], atol=1e-4)
    assert samples["cluster"] == samples["answered"] == answers["cluster"]
    assert sorted(plane["prototypes"]["cluster"]) == [0, 1, 2]
    assert http.get(plain).headers["etag"] == version == f'"{plane["version"]}"'


def test_thinning_keeps_every_cluster_the_novel_and_what_it_kept_before(push, draw):
    push(*ROWS[:150], [50, 50, 50], *ROWS[150:])
    first = draw(limit=100)
    assert (first["spanned"], len(first["samples"]["seq"])) == (301, 100)
    assert 150 in first["samples"]["seq"]
    assert np.bincount(first["samples"]["cluster"])[:3].min() > 25
    push(*ROWS[:6])
    assert len(set(draw(limit=100)["samples"]["seq"]) - set(first["samples"]["seq"])) <= 6


def test_old_answers_follow_a_merge(http, plain, push, draw):
    push(*ROWS)
    http.post(f"{plain}/clusters/merge", json={"clusters": [0, 2]})
    assert set(draw()["samples"]["answered"]) == {0, 1}


def test_only_a_viewer_who_asks_for_it_gets_a_shared_reading(instances, http, plain, push, draw):
    if len(instances) > 1:
        pytest.skip("each instance shares readings of its own")

    def counts(**age):
        return draw(**age)["spanned"], http.get(plain, params=age).json()["samples_seen"]

    push(*ROWS)
    counts(max_age=5)
    push(*ROWS[:5])
    assert counts(max_age=5) == (300, 300)
    assert counts() == counts(max_age=5) == (305, 305)


def test_a_slow_projection_is_a_job_and_no_refit(http, plain, push):
    push(*ROWS)
    started = http.post(f"{plain}/projections", json={"method": "mds", "limit": 50})
    assert started.status_code == 202
    path = f"{plain}/{started.headers['location']}"
    wait_for(lambda: http.get(path).json()["status"] not in ("queued", "running"), 180)
    plane = http.get(path).json()["result"]
    assert (plane["method"], len(plane["samples"]["x"])) == ("mds", 50)
    assert plane["stress"] < 0.05
    assert http.delete(path).json()["status"] == "done"
    assert http.get(f"{plain}/refits").json()["refits"] == []


def test_refusals(http, plain, push):
    for route in "map", "projections":
        assert http.post(f"{plain}/{route}").status_code == 409
        assert http.post(f"{plain}-missing/{route}").status_code == 404
    push(*ROWS[:3])
    for route, body, status, cause in [
        ("map", {"axes": {"origin": [0], "weights": [[1], [1]]}}, 422, "3 values"),
        ("map", {"axes": {"origin": [0], "weights": [[1, 2], [1]]}}, 422, "as many"),
        ("map", {"window": {"from_seq": 9}}, 409, "no stored samples"),
        ("projections", {"method": "tsne"}, 422, "'som'"),
        ("projections", {"limit": 10**6}, 422, "limit"),
    ]:
        response = http.post(f"{plain}/{route}", json=body)
        assert response.status_code == status
        assert cause in response.json()["detail"]
