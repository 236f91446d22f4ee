"""Ordinary machines come out as a person would draw them, with no settings."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

from benchmarks.shapes import wander
from shoal_algorithms import Model
from shoal_algorithms.batch.methods import METHODS
from shoal_algorithms.batch.refit import refit
from shoal_algorithms.errors import Refused


def cycles(rng, count, *lengths):
    """The states 0, 1, ... in turn, each for about its length."""
    stays = rng.integers(
        np.multiply(lengths, 0.7), np.multiply(lengths, 1.3), (count, len(lengths))
    )
    return np.tile(np.arange(len(lengths)), count).repeat(stays.ravel())


def today(model, x, arrived):
    return model.revisit(x, range(len(x)), arrived).cluster


def washer(rng):
    truth = cycles(rng, 6, 500, 300, 200)
    watts = rng.normal(np.array([0.3, 500, 1.9])[truth], np.array([0.03, 25, 0.05])[truth])
    return watts[:, None], truth


def test_a_fridge_spends_no_ids_on_inrush_spikes_or_its_lamp(rngs):
    for rng in rngs[:4]:
        on = cycles(rng, 100, 230, 90)
        starts = np.flatnonzero(np.diff(on) > 0) + 1
        watts = (
            on * rng.normal(85, 1.5, len(on))
            + lfilter([25], [1, -0.9], np.isin(np.arange(len(on)), starts)) * on
        )
        watts[starts[::7]] = 900
        for opened in rng.integers(len(on) - 5, size=60):
            watts[opened : opened + 4] += 12
        model = Model()
        ids = model.partial_fit(np.round(watts)[:, None]).cluster
        assert adjusted_rand_score(on, ids) > 0.98
        assert model.next_id <= 8


def test_a_quiet_night_is_apart_from_a_day_that_varies_widely(rngs):
    for rng in rngs[:4]:
        day = cycles(rng, 60, 56, 40)
        load = np.clip(75 + 30 * wander(rng, len(day), 1, 0.7)[:, 0], 25, None)
        ids = (
            Model().partial_fit(np.where(day, load, rng.normal(3, 0.4, len(day)))[:, None]).cluster
        )
        assert adjusted_rand_score(day[500:], ids[500:]) > 0.95


def test_a_soft_start_with_a_lagging_temperature_is_two_regimes(rngs):
    for rng in rngs:
        on = cycles(rng, 8, 300, 300)
        speed = 100 * lfilter(np.ones(12) / 12, [1], on) + rng.normal(size=len(on))
        model = Model()
        model.partial_fit(np.c_[speed, 20 + 30 * lfilter([0.02], [1, -0.98], on)])
        assert model.n_clusters == 2
        assert model.next_id <= 8


def test_a_coarse_gauge_beside_a_wandering_temperature_is_one_regime(rngs):
    for rng in rngs:
        n = 6000
        gauge = 3 + np.round(rng.normal(0.4, 0.35, n)) / 2
        x = np.c_[gauge, np.round(40 + 2 * wander(rng, n, 1, 0.999)[:, 0], 1)]
        assert np.count_nonzero(np.diff(Model().partial_fit(x).cluster)) <= 10


def test_a_temperature_that_warmed_up_is_no_counter():
    hot = np.r_[np.zeros(600, int), np.repeat([1, 0] * 4, 150)]
    degrees = np.where(hot, 95.0, 60.0)
    degrees[:300] = np.round(np.linspace(20, 60, 300))
    answers = Model().partial_fit(degrees[:, None])
    assert answers.novel[600]
    assert adjusted_rand_score(hot[620:], answers.cluster[620:]) == 1


def test_a_running_total_tells_by_its_rise(rngs):
    for rng in rngs[:4]:
        on = cycles(rng, 8, 200, 200)
        meter = 5e6 + np.cumsum(np.where(on, 9, 1) + rng.normal(0, 0.1, len(on)))
        meter[1500] = 0  # one bad poll
        ids = Model().partial_fit(meter[:, None]).cluster
        assert adjusted_rand_score(on[400:], ids[400:]) > 0.98


def test_k_gives_a_finer_or_a_coarser_picture_at_once(rngs):
    for rng in rngs[:4]:
        x, truth = washer(rng)
        model = Model()
        ids = model.partial_fit(x).cluster
        model.name(ids[np.flatnonzero(truth == 1)[-1]], "washing")
        assert model.n_clusters == 2
        model.change(k=3)
        assert adjusted_rand_score(truth, today(model, x, ids)) > 0.99
        x, truth = washer(rng)
        answers = model.partial_fit(x)
        assert adjusted_rand_score(truth, answers.cluster) > 0.99
        assert np.mean(np.equal(answers.label, "washing") == (truth == 1)) > 0.99
        model.change(k=2)
        assert sorted(str(cluster.label) for cluster in model.clusters()) == ["None", "washing"]


def test_k_cuts_a_continuum_into_ranges(rngs):
    for rng in rngs[:4]:
        wind = 8 + 3 * wander(rng, 12_000, 1, 0.99)[:, 0]
        power = np.clip(3.6 * wind**3, 0, 3600) * rng.normal(1, 0.01, len(wind))
        model = Model(k=4)
        ids = model.partial_fit(power[:, None]).cluster[-2000:]
        assert sum(not cluster.provisional for cluster in model.clusters()) == 4
        centers = {cluster.id: cluster.center[0] for cluster in model.clusters()}
        assert (
            np.corrcoef([centers[model.resolve(each)] for each in ids], power[-2000:])[0, 1] > 0.9
        )
        assert model.predict([[20_000.0]]).novel[0]


def test_only_a_learner_that_finds_k_lets_it_change():
    model = Model(algorithm="kmeans", k=2)
    with pytest.raises(Refused, match="k cannot change under kmeans"):
        model.change(k=3)
    assert model.settings.k == 2


def test_a_waveform_is_found_with_no_context(rngs):
    for rng in rngs[:4]:
        truth = np.repeat([0, 1, 0], 4000)
        x = np.sin(np.cumsum(np.where(truth, 0.3, 0.1))) + rng.normal(0, 0.05, len(truth))
        model = Model()
        assert adjusted_rand_score(truth, model.partial_fit(x[:, None]).cluster) > 0.8
        assert adjusted_rand_score(truth, refit(x[:, None], METHODS["auto"](), model).labels) > 0.9


def test_a_rare_regime_outlives_a_long_absence(rngs):
    rng, model = rngs[0], Model()
    truth = np.repeat([0, 1, 0, 1], [500, 60, 60_000, 60])
    ids = model.partial_fit(rng.normal(30 * truth)[:, None]).cluster
    assert set(ids[-60:]) == {ids[559]} != {ids[0]}
    assert len(model.to_bytes()) < 100_000


def test_one_sample_that_stands_all_night_is_no_spike(rngs):
    standby = np.arange(1, 2001) % 500 == 0
    x = np.where(standby, 1, rngs[0].normal(500, 20, len(standby)))[:, None]
    model = Model()
    ids = model.partial_fit(x, times=np.cumsum(np.where(np.roll(standby, 1), 80_000, 10))).cluster
    assert adjusted_rand_score(standby, today(model, x, ids)) == 1


def test_a_field_that_seldom_comes_does_no_harm(rngs):
    rng = rngs[0]
    on = cycles(rng, 10, 150, 150)
    x = np.c_[rng.normal(30 * on), np.where(np.arange(len(on)) % 30, np.nan, rng.normal(5 * on))]
    assert adjusted_rand_score(on, Model().partial_fit(x).cluster) > 0.98


@pytest.mark.parametrize(("features", "regimes", "stay"), [(32, 40, 8), (32, 20, 20), (4, 12, 20)])
def test_many_plain_regimes_with_short_stays_are_never_merged(rngs, features, regimes, stay):
    rng = rngs[0]
    truth = rng.integers(regimes, size=300).repeat(stay)
    model = Model()
    ids = model.partial_fit(rng.normal(10 * rng.normal(size=(regimes, features))[truth])).cluster
    assert adjusted_rand_score(truth[len(ids) // 2 :], ids[len(ids) // 2 :]) > 0.98
    assert model.next_id == model.n_clusters == regimes


def test_off_keeps_its_id_through_rare_and_busy_runs(rngs):
    for rng in rngs[:4]:
        runs = [np.r_[np.zeros(2500), rng.choice([210, 2500], 12).repeat(8)] for _ in range(6)]
        watts = np.concatenate(runs)
        ids = Model().partial_fit((watts * rng.normal(1, 0.01, len(watts)))[:, None]).cluster
        assert np.bincount(ids[watts == 0]).max() > 0.95 * np.count_nonzero(watts == 0)


@pytest.mark.parametrize("idle", [100, 400, 1600])
def test_the_clusters_of_an_idle_start_become_one_once_the_machine_runs(rngs, idle):
    """Its noisy standby has two levels in no order, which `density` parts."""
    for rng in rngs[:4]:
        on = np.r_[np.zeros(idle, int), 1 - cycles(rng, 24, 130, 130)]
        standby = rng.choice([2.0, 2.2], len(on)) + rng.normal(0, 0.01, len(on))
        watts = (standby + on * rng.normal(1000, 30, len(on)))[:, None]
        model = Model()
        model.partial_fit(watts[:idle])
        assert len(model.clusters()) == 2
        ids = model.partial_fit(watts[idle:]).cluster
        assert len(model.clusters()) == 2
        assert adjusted_rand_score(on[-1000:], ids[-1000:]) > 0.98


def test_mixed_clusters_outlast_a_burst_of_one(rngs):
    for rng in rngs[:4]:
        truth = rng.integers(5, size=6000)
        truth[2600:3200] = 0
        x = rng.normal(0, 3, (5, 8))[truth] + rng.normal(size=(len(truth), 8))
        assert adjusted_rand_score(truth[3200:], Model().partial_fit(x).cluster[3200:]) > 0.95


def test_mixed_clusters_outlast_a_sensor_s_error_value(rngs):
    for rng in rngs[:4]:
        truth = rng.integers(3, size=8000)
        x = rng.normal(10 * truth)[:, None]
        x[2000:2300] = 9999
        assert adjusted_rand_score(truth[2300:], Model().partial_fit(x).cluster[2300:]) > 0.95
