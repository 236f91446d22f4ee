"""`density` finds the clusters that a person would draw, from raw readings and no settings."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks.shapes import SHAPES, around, blobs, fifty
from shoal_algorithms import Model
from shoal_algorithms.online.density.search import find_clusters

THREE = [(0, 0, 0), (10, 0, 5), (0, 10, 5)]


def learn(x, **settings):
    model = Model(algorithm="density", **settings)
    return model, model.partial_fit(x).cluster


def established(model):
    return [cluster for cluster in model.clusters() if not cluster.provisional]


def late_score(truth, ids):
    return adjusted_rand_score(truth[len(ids) // 2 :], ids[len(ids) // 2 :])


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(lambda rng: rng.normal(size=(4000, 1)), id="1 feature"),
        pytest.param(lambda rng: rng.normal(size=(4000, 2)), id="2 features"),
        pytest.param(lambda rng: rng.normal(size=(4000, 16)), id="16 features"),
        pytest.param(lambda rng: rng.normal(size=(2000, 200)), id="200 features"),
        pytest.param(lambda rng: rng.normal(size=(4000, 6)) @ rng.random((6, 6)), id="correlated"),
        pytest.param(lambda rng: rng.random((4000, 2)), id="square"),
        pytest.param(lambda rng: rng.gamma(3, size=(4000, 3)), id="skewed"),
        pytest.param(lambda rng: np.round(rng.normal(0, 0.7, (4000, 3))), id="quantised"),
        pytest.param(lambda rng: np.full((1000, 3), 7.0), id="constant"),
    ],
)
def test_one_body_is_one_cluster(rngs, body):
    for rng in rngs:
        model, ids = learn(body(rng))
        assert len(established(model)) == 1
        assert np.bincount(ids[200:]).max() > 0.98 * len(ids[200:])


@pytest.mark.parametrize("shape", [name for name in SHAPES if name != "shifts"])
def test_shapes_are_found(rngs, shape):
    for rng in rngs:
        x, truth = SHAPES[shape](rng)
        model, ids = learn(x)
        assert late_score(truth, ids) > 0.85
        assert len(established(model)) == truth.max() + 1


def test_two_telling_features_are_found_among_noise(rngs):
    for rng in rngs:
        x, truth = blobs(rng, 8 * np.eye(3, 20, -1), 4000)
        assert late_score(truth, learn(x)[1]) > 0.95


def test_units_and_offsets_change_nothing(rngs):
    for rng in rngs:
        x, _ = blobs(rng, THREE, 2000)
        x[:1000, 2] = 0
        converted = x * [1e-9, 1.8, 1e12] + [1e-3, -2e7, 32]
        np.testing.assert_array_equal(learn(converted)[1], learn(x)[1])


def test_spikes_and_constant_features_are_shrugged_off(rngs):
    for rng in rngs:
        x, truth = blobs(rng, THREE, 4000)
        x = np.column_stack([x, np.full(len(x), 230.0)])
        spiked = np.append(rng.choice(len(x), 12), 2)
        x[spiked, rng.integers(4, size=13)] = rng.choice([65535, -999, 1e20], 13)
        model, ids = learn(x)
        assert adjusted_rand_score(truth[400:], ids[400:]) > 0.97
        assert np.all(np.array([cluster.spread for cluster in established(model)]) < 1.5)
        assert len(established(model)) == 3


def test_coarse_readings_keep_their_regimes(rngs):
    for rng in rngs:
        x, truth = blobs(rng, THREE, 4000)
        model, ids = learn(np.round(x / 1.5))
        assert late_score(truth, ids) > 0.97
        assert len(established(model)) == 3


def test_a_stuck_sensor_washes_nothing_away(rngs):
    for rng in rngs:
        x, truth = blobs(rng, THREE, 3000)
        model, before = learn(x[:2000])
        stuck = model.partial_fit(np.tile(x[1999], (50_000, 1))).cluster
        after = model.partial_fit(x[2000:]).cluster
        assert set(stuck) == {before[-1]}
        assert adjusted_rand_score(truth[1000:], np.append(before[1000:], after)) > 0.99


def test_missing_readings_make_no_clusters(rngs):
    for rng in rngs:
        x, truth = blobs(rng, 10 * np.repeat(np.eye(3), 2, axis=1), 3000)
        x[rng.random(x.shape) < 0.1] = np.nan
        model, ids = learn(x)
        assert late_score(truth, ids) > 0.9
        assert len(established(model)) == 3


def test_k_parts_what_overlaps_and_joins_what_is_too_many(rngs):
    for rng in rngs:
        x, truth = blobs(rng, [(0, 0, 0), (2, 2, 0)], 4000)
        assert late_score(truth, learn(x, k=2)[1]) > 0.6
        x, truth = blobs(rng, [(0, 0), (7, 7), (60, 60), (67, 67)], 3000)
        assert late_score(truth // 2, learn(x, k=2)[1]) > 0.99


def test_k_does_not_cut_a_large_cluster_to_make_up_for_a_rare_one(rngs):
    for rng in rngs:
        x, truth = SHAPES["unequal"](rng)
        assert late_score(truth, learn(x, k=3)[1]) > 0.95


def test_the_cap_holds_by_joining_neighbours(rngs):
    for rng in rngs:
        x, truth = fifty(rng)
        model, _ = learn(x, max_clusters=10)
        assert model.n_clusters == len(model.clusters()) == 10
        ids = model.predict(x).cluster
        assert (
            np.mean([np.bincount(ids[truth == t]).max() / np.sum(truth == t) for t in range(50)])
            > 0.95
        )


def test_twelve_levels_visited_in_turn_are_twelve_clusters(rngs):
    for rng in rngs:
        x, truth = around(rng, 100 * np.arange(12)[:, None], np.arange(600) % 12)
        model, ids = learn(x)
        assert late_score(truth, ids) == 1
        assert model.n_clusters == 12


def test_steady_whole_numbers_are_one_cluster(rngs):
    for rng in rngs:
        model, ids = learn(rng.normal([21.4, 55], [0.4, 0.8], (600, 2)).round())
        assert model.n_clusters == len(set(ids)) == 1


def test_groups_that_touch_are_parted(rngs):
    for rng in rngs:
        x, truth = blobs(rng, [(0, 0), (4, 0)], 3000)
        assert late_score(truth, learn(x)[1]) > 0.85


def test_shuffled_samples_are_each_answered_alone(rngs):
    for rng in rngs:
        x, _ = blobs(rng, [(0, 0), (4, 0)], 2000)
        model, _ = learn(x)
        ids = model.predict(x).cluster
        np.testing.assert_array_equal(model.predict(x[::-1]).cluster, ids[::-1])


def test_the_model_of_eight_features_is_small(rngs):
    for rng in rngs:
        x, _ = blobs(rng, rng.normal(0, 6, (8, 8)), 20_000)
        assert len(learn(x)[0].to_bytes()) < 40_000


def test_long_groups_in_uniform_noise_are_told_apart_within_a_few_hundred_samples(rngs):
    for rng in rngs:
        x, truth = SHAPES["cigars"](rng, 1000)
        noise = rng.random(len(x)) < 0.08
        x[noise] = rng.uniform(x.min(axis=0), x.max(axis=0), (noise.sum(), 2))
        assert late_score(truth[~noise], learn(x)[1][~noise]) > 0.9


def test_plain_noise_spends_one_id_and_a_tiny_model(rngs):
    for rng in rngs:
        model, _ = learn(rng.normal(size=(20, 8)))
        assert len(model.to_bytes()) < 12_000
        model.partial_fit(rng.normal(size=(5000, 8)))
        assert model.next_id == 1


def test_levels_of_one_reading_are_found_beside_noise(rngs):
    for rng in rngs:
        x, truth = blobs(rng, [(7 * level, 0, 0) for level in range(4)], 4000)
        assert late_score(truth, learn(x)[1]) > 0.97


def test_exact_states_are_not_taken_for_rounding(rngs):
    for rng in rngs:
        x, truth = around(rng, [(0, 0), (10, 10), (0, 10)], rng.integers(3, size=600), noise=0)
        assert late_score(truth, learn(x)[1]) == 1


def test_a_counter_hides_nothing(rngs):
    for rng in rngs:
        x, truth = blobs(rng, THREE, 4000)
        assert late_score(truth, learn(np.c_[x, np.arange(4000)])[1]) > 0.97


def test_fields_that_come_one_to_a_message_are_joined(rngs):
    for rng in rngs:
        x, truth = blobs(rng, THREE, 1000)
        messages = np.full((x.size, 3), np.nan)
        messages[np.arange(x.size), np.arange(x.size) % 3] = x.ravel()
        model, ids = learn(messages)
        assert late_score(truth, ids[2::3]) > 0.99
        assert len(established(model)) == 3


def test_k_can_be_changed_later(rngs):
    for rng in rngs:
        x, _ = blobs(rng, [(0, 0), (7, 7), (60, 60), (67, 67)], 2000)
        model, _ = learn(x)
        for k in (2, 6, None):
            model.change(k=k)
            assert len(established(model)) == (k or 4)
            assert model.predict([[200, -90]]).novel[0]


def test_the_offline_step_finds_rings_and_takes_k(rngs):
    for rng in rngs[:3]:
        x, truth = SHAPES["rings"](rng)
        assert adjusted_rand_score(truth, find_clusters(x)) > 0.99
        assert set(find_clusters(rng.normal(size=(500, 3)), k=4)) == {0, 1, 2, 3}


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_the_offline_step_takes_a_few_rows(n):
    assert find_clusters(np.ones((n, 2))).tolist() == [0] * n
    assert find_clusters(np.arange(2.0 * n).reshape(n, 2), k=8).min() == 0


def test_unscaled_readings_may_be_large(rngs):
    for rng in rngs[:3]:
        x, truth = blobs(rng, THREE, 1000)
        assert late_score(truth, learn(1e6 * x, scaling="none")[1]) > 0.99


@pytest.mark.parametrize("counter", [1.7e9 + np.arange(4000) // 3, np.arange(4000) % 256])
def test_a_clock_or_a_counter_that_restarts_hides_nothing(rngs, counter):
    for rng in rngs[:3]:
        x, truth = blobs(rng, THREE, 4000)
        assert late_score(truth, learn(np.c_[x, counter])[1]) > 0.97
