"""A search leaves alone what people and refits have decided."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks.shapes import blobs
from shoal_algorithms.model import Critique, Model

TWO = [(0, 0), (10, 0)]


def two_clusters(rng):
    model = Model(algorithm="density")
    model.partial_fit(blobs(rng, TWO, 600)[0])
    return model, model.predict(TWO).cluster.tolist()


def test_named_clusters_never_merge(rngs):
    for rng in rngs:
        model, (left, right) = two_clusters(rng)
        model.name(left, "low"), model.name(right, "high")
        model.partial_fit(rng.normal(rng.uniform(*TWO, (8000, 2))))
        assert model.predict(TWO).label == ["low", "high"]


def test_a_name_outlives_a_merge_with_a_larger_cluster(rngs):
    for rng in rngs:
        model, (left, right) = two_clusters(rng)
        model.name(left, "low")
        model.partial_fit(rng.normal(rng.triangular(0, 10, 10, (8000, 1)) * [1, 0]))
        assert model.resolve(right) == model.resolve(left)
        assert model.predict(TWO).label == ["low", "low"]


def test_a_merge_by_hand_is_never_undone_even_by_k(rngs):
    for rng in rngs:
        model = Model(algorithm="density", k=2)
        model.partial_fit(blobs(rng, TWO, 600)[0])
        survivor = model.merge(model.predict(TWO).cluster)
        assert np.mean(model.partial_fit(blobs(rng, TWO, 5000)[0]).cluster == survivor) > 0.995


@pytest.mark.parametrize("d", [2, 8])
def test_a_cluster_merged_by_hand_does_not_swallow_a_new_one(rngs, d):
    centers = np.outer([0, 12, 30, 60], np.ones(d))
    for rng in rngs:
        model = Model(algorithm="density")
        model.partial_fit(blobs(rng, centers[:3], 1500)[0])
        model.merge(model.predict(centers[[0, 2]]).cluster)
        model.partial_fit(blobs(rng, centers, 3000)[0])
        first, second, third, new = model.predict(centers).cluster
        assert first == third
        assert new not in (first, second)


def test_a_search_finds_a_rare_cluster_beside_one_merged_by_hand(rngs):
    centers = np.outer([0, 12, 30, 60], np.ones(2))
    for rng in rngs:
        model = Model(algorithm="density")
        model.partial_fit(blobs(rng, centers[:3], 1500)[0])
        model.merge(model.predict(centers[[0, 2]]).cluster)
        x = blobs(rng, centers[:3], 6000)[0]
        x[::10] = rng.normal(centers[3], 1, (600, 2))
        model.partial_fit(x)
        first, second, third, new = model.predict(centers).cluster
        assert first == third
        assert new not in (first, second)


def test_a_retired_cluster_does_not_come_back_from_memory(rngs):
    for rng in rngs:
        model, (left, right) = two_clusters(rng)
        model.retire(right)
        model.partial_fit(rng.normal(size=(3000, 2)))
        assert [c.id for c in model.clusters() if not c.provisional] == [left]
        assert model.predict(TWO).novel.tolist() == [False, True]


def test_an_adopted_border_lasts_where_there_is_no_valley_and_new_regimes_still_appear(rngs):
    for rng in rngs:
        x = rng.normal(size=(23_000, 2))
        model = Model(algorithm="density")
        model.partial_fit(x[:3000])
        model.adopt(x[:3000], (x[:3000, 0] > 0).astype(int))
        ids = model.partial_fit(x[3000:]).cluster
        assert adjusted_rand_score(x[-5000:, 0] > 0, ids[-5000:]) > 0.85
        assert sum(cluster.count for cluster in model.clusters()) > 0.995 * len(x)
        later = model.partial_fit(rng.normal(20, 1, (1000, 2))).cluster
        assert np.mean(later == later[-1]) > 0.97
        assert later[-1] not in ids


def test_a_search_finds_a_rare_cluster_beside_adopted_ones(rngs):
    """Its samples never come in a row, so none of them starts a cluster on arrival."""
    for rng in rngs:
        x, truth = blobs(rng, TWO, 5000)
        model = Model(algorithm="density")
        model.partial_fit(x[:1000])
        model.adopt(x[:1000], truth[:1000])
        x[1000::10] = rng.normal(30, 1, (400, 2))
        model.partial_fit(x[1000:])
        assert len(set(model.predict([*TWO, (30, 30)]).cluster)) == 3


def test_adopted_clusters_follow_drift(rngs):
    for rng in rngs:
        x, truth = blobs(rng, TWO, 12_000)
        x[2000:, 0] += np.linspace(0, 15, 10_000)
        model = Model(algorithm="density")
        model.partial_fit(x[:2000])
        model.adopt(x[:2000], truth[:2000])
        assert adjusted_rand_score(truth[2000:], model.partial_fit(x[2000:]).cluster) > 0.95


def test_a_gated_model_learns_only_what_is_approved(rngs):
    for rng in rngs[:3]:
        model, (left, right) = two_clusters(rng)
        model.change(critic="gated")
        before = model.prototypes()[0].copy()
        x = rng.normal([1.5, 0], 0.3, (2000, 2))
        assert set(model.partial_fit(x).cluster) == {left}
        np.testing.assert_array_equal(model.prototypes()[0], before)
        model.critique([Critique(x[-1], "right", seq=model.samples_seen - 1)])
        assert (model.prototypes()[0] != before).any()
        assert model.predict(TWO).cluster.tolist() == [left, right]


@pytest.mark.parametrize("recent", [0, 5, 600])
def test_taking_over_from_other_rows_keeps_ids_and_names(rngs, recent):
    for rng in rngs[:3]:
        model, ids = two_clusters(rng)
        model.name(ids[1], "high")
        learner = model.learner
        x, clusters = (each[len(each) - recent :] for each in learner.remembered())
        learner.state = learner.blank_state()
        learner.take_over(x, clusters)
        model = Model.from_bytes(model.to_bytes())
        x, truth = blobs(rng, TWO, 3000)
        assert np.mean(model.partial_fit(x).cluster == np.array(ids)[truth]) > 0.999
        assert model.predict(TWO).label == [None, "high"]


def test_under_a_gated_critic_clusters_that_come_and_go_leave_nothing_behind():
    rng = np.random.default_rng(0)
    model = Model(algorithm="density", critic="gated", max_clusters=8)
    model.partial_fit(rng.normal(size=(100, 8)))
    sizes = []
    for _ in range(4):
        model.partial_fit(rng.uniform(-1e3, 1e3, (3000, 8)))
        sizes.append(len(model.learner.state.anchors))
    assert model.next_id > 3000
    assert max(sizes) < 600
