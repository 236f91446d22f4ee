"""`auto` on a machine's readings in time order."""

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

from benchmarks.shapes import around, wander
from shoal_algorithms import Model

FOUR = [(0, 0, 0), (14, 2, 0), (3, 15, 9), (16, 17, -9)]


def learn(x, **settings):
    model = Model(**settings)
    return model, model.partial_fit(x).cluster


def established(model):
    return [cluster.id for cluster in model.clusters() if not cluster.provisional]


def most_common(ids):
    return np.bincount(ids).argmax()


def stays(order, length):
    return np.repeat(order, length)


def but_first_two(truth, parts=1):
    """Each sample, but the first two of a new regime: until its third it may be a spike."""
    firsts = np.sort(np.unique(truth, return_index=True)[1])[1:]
    keep = np.ones(len(truth), bool)
    keep[np.r_[firsts, firsts + 1]] = False
    return keep.repeat(parts)


def agreement(truth, ids, parts=1):
    keep = but_first_two(truth, parts)
    return adjusted_rand_score(truth.repeat(parts)[keep], ids[keep])


def test_an_early_step_gets_a_new_id_and_the_first_keeps_its_meaning(rngs):
    for rng in rngs:
        x = np.round(rng.normal(stays([668, 574], [12, 80]), stays([7, 13], [12, 80])))[:, None]
        model, ids = learn(x)
        assert np.mean(ids[24:] != ids[0]) == 1
        assert model.predict([[668]]).cluster[0] == ids[0]
        assert len(established(model)) == 2


def test_a_plug_is_off_or_on(rngs):
    for rng in rngs:
        on = stays([0, 1] * 10, 30)
        power = np.round(rng.normal(91, 3, len(on))) * on
        volts = np.round(rng.normal(230, 1.5, len(on)))
        x = np.c_[power, np.round(power / 0.8), 0.8 * on, volts, np.round(power / volts, 3)]
        model, ids = learn(x)
        assert agreement(on, ids) == 1
        assert model.n_clusters == 2


def test_regimes_that_differ_only_in_spread_are_told_apart(rngs):
    for rng in rngs:
        x = rng.normal(stays([0, 0, 1], 100), stays([0.1, 0.005, 0.05], 100))[:, None]
        model, ids = learn(x)
        assert len({most_common(ids[at + 50 : at + 100]) for at in (0, 100, 200)}) == 3
        assert len(established(model)) == 3


def test_a_jump_is_novel_at_once_and_a_return_has_the_old_id_at_once(rngs):
    for rng in rngs:
        x, truth = around(rng, FOUR, stays([0, 1, 0, 2, 1, 3, 0, 2, 3], 150))
        answers = Model().partial_fit(x)
        assert agreement(truth, answers.cluster) == 1
        assert answers.novel[[150, 450, 750]].all()
        assert not answers.novel[[300, 600, 900]].any()


def test_noiseless_states_are_regimes(rngs):
    for rng in rngs:
        x, truth = around(
            rng, [(0, 0), (1, 0), (1, 50)], stays(rng.permutation([0, 1, 2] * 4), 100), 0
        )
        assert agreement(truth, learn(x)[1]) == 1


def test_a_small_step_is_noticed_late_and_its_episode_starts_where_it_did(rngs):
    for rng in rngs:
        x, _ = around(rng, [(0, 0, 0), (3, 0, 0)], stays([0, 1], 600))
        model, ids = learn(x)
        assert np.count_nonzero(np.diff(ids)) == 1
        assert ids[640] != ids[0]
        assert abs(model.episodes()[1].start_seq - 600) <= 8


@pytest.mark.parametrize("context", [256, "2.56s"])
def test_a_waveform_is_a_regime_in_its_context(rngs, context):
    for rng in rngs:
        truth = stays([0, 1, 0], 4000)
        x = np.sin(np.cumsum(np.where(truth, 0.3, 0.1))) + rng.normal(0, 0.05, len(truth))
        ids = Model(context=context).partial_fit(x[:, None], times=np.arange(len(x)) / 100).cluster
        assert adjusted_rand_score(truth, ids) > 0.8
        assert ids[-1] == ids[1000]


def test_a_wandering_temperature_and_coarse_steps_make_no_regimes(rngs):
    for rng in rngs:
        n = 3000
        pressure = np.round(rng.normal(0, 0.7, n)) * 0.328
        warming = lfilter([0.002], [1, -0.998], np.full(n, 10.0)) + wander(rng, n, 1, 0.995)[:, 0]
        _, ids = learn(np.c_[pressure, warming + rng.normal(0, 0.05, n), rng.normal(size=(n, 3))])
        assert np.count_nonzero(np.diff(ids)) <= 4


def test_slow_sensors_that_hold_their_value_are_only_noisy(rngs):
    for rng in rngs:
        x, truth = around(rng, 12 * np.eye(2, 30), stays([0, 1, 0], 300))
        for j in range(10, 30):
            x[:, j] = x[np.arange(len(x)) // (2 + j % 9) * (2 + j % 9), j]
        assert adjusted_rand_score(truth[100:], learn(x)[1][100:]) > 0.85


@pytest.mark.parametrize(
    "clock",
    [
        pytest.param(lambda t, rng: 500 + 2 * t, id="uptime"),
        pytest.param(lambda t, rng: 2 * (t % 700), id="uptime with restarts"),
        pytest.param(lambda t, rng: t % 60, id="second of the minute"),
        pytest.param(lambda t, rng: np.cumsum(rng.exponential(size=len(t))), id="total"),
    ],
)
@pytest.mark.parametrize("order", ["stays", "shuffled"])
def test_a_counter_or_a_clock_makes_no_clusters(rngs, clock, order):
    for rng in rngs:
        truth = stays([0, 1, 2, 0, 1, 0], 250)
        x, truth = around(rng, FOUR, truth if order == "stays" else rng.permutation(truth))
        model, ids = learn(np.c_[x, clock(np.arange(len(x)), rng)])
        assert adjusted_rand_score(truth[100:], ids[100:]) > 0.98
        assert len(established(model)) == 3


@pytest.mark.parametrize("order", ["stays", "shuffled"])
def test_ids_last_through_a_reading_that_is_long_missing(rngs, order):
    for rng in rngs:
        truth = stays([0, 1, 2] * 104, 333)
        x, truth = around(rng, FOUR, truth if order == "stays" else rng.permutation(truth))
        x[2000:102_000, 2] = np.nan
        ids = learn(x)[1]
        known = np.r_[500:2000, 102_000 : len(x)]
        assert adjusted_rand_score(truth[known], ids[known]) > 0.99


def test_fields_that_come_in_separate_messages_give_the_same_regimes(rngs):
    for rng in rngs:
        x, truth = around(rng, FOUR, stays([0, 1, 0, 2, 1, 3, 0], 150))
        messages = np.full((x.size, 3), np.nan)
        messages[np.arange(x.size), np.arange(x.size) % 3] = x.ravel()
        model, ids = learn(messages)
        assert agreement(truth, ids, parts=3) > 0.98
        assert len(established(model)) == 4


def test_slow_drift_keeps_its_id_and_a_half_life_takes_the_centre_along(rngs):
    for rng in rngs:
        path = np.linspace([0, 0, 0], [40, -20, 0], 10_000)
        model, ids = learn(rng.normal(path), half_life=200)
        (only,) = model.clusters()
        assert np.mean(ids == only.id) > 0.97
        assert np.abs(only.center - path[-1]).max() < 2


def test_assign_takes_its_rows_as_a_run_and_changes_nothing(rngs):
    for rng in rngs:
        noise = stays([1, 0.2, 1, 0.2], 400)[:, None]
        model, ids = learn(rng.normal(size=(1600, 2)) * noise)
        saved, loud, quiet = model.to_bytes(), most_common(ids[:400]), most_common(ids[400:800])
        run = model.predict(rng.normal(size=(400, 2)) * stays([1, 0.2], 200)[:, None]).cluster
        assert set(run[50:200]) == {loud}
        assert set(run[250:]) == {quiet} != {loud}
        assert model.to_bytes() == saved


def test_the_steps_of_a_setpoint_are_no_counter():
    truth = stays(list(range(10)) * 2, 200)
    ids = learn(100 + 10.0 * truth[:, None])[1]
    assert adjusted_rand_score(truth[2000:], ids[2000:]) == 1
    assert np.array_equal(ids[100:2000:200], ids[2100::200])


def test_a_spike_in_the_first_sample_does_no_harm(rngs):
    for rng in rngs:
        x, truth = around(rng, FOUR, stays([0, 1, 2, 0], 150))
        x[0] = 1e30
        assert agreement(truth[20:], learn(x)[1][20:]) > 0.99


def test_a_stray_after_the_present_regime_was_retired_harms_no_other(rngs):
    for waited, rng in enumerate(rngs):
        model, ids = learn(around(rng, FOUR, stays([0, 1], [160, 160 + waited]))[0])
        model.name(ids[0], "idle")
        model.retire(ids[-1])
        model.partial_fit(around(rng, FOUR, stays([2, 0], 40))[0])
        assert Model.from_bytes(model.to_bytes()).predict([FOUR[0]]).label == ["idle"]


def test_regimes_that_begin_to_interleave_keep_their_ids(rngs):
    for rng in rngs:
        truth = np.r_[stays([0, 1, 2], 300), rng.integers(3, size=1500)]
        assert adjusted_rand_score(truth, learn(around(rng, FOUR, truth)[0])[1]) > 0.99


@pytest.mark.parametrize("levels", [[2, 4], [0, 1], [32, 32.02, 32.98, 33]], ids=str)
def test_an_idle_gauge_that_flickers_does_not_make_auto_leave_regimes(rngs, levels):
    for rng in rngs[:4]:
        watts = np.r_[rng.choice(levels, 1000), rng.normal(200, 3, 300), rng.choice(levels, 300)]
        assert np.array_equal(
            learn(watts[:, None])[1], learn(watts[:, None], algorithm="regimes")[1]
        )


def test_a_plug_that_flickers_between_2_and_4_watts_is_one_regime(rngs):
    for rng in rngs[:4]:
        assert set(learn(rng.choice([2.0, 4.0], (2000, 1)))[1][100:]) == {0}
