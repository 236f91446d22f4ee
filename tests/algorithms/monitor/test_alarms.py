import numpy as np
import pytest

from shoal_algorithms import Model
from shoal_algorithms.errors import Refused
from shoal_algorithms.monitor.fitting import fit_baseline
from shoal_algorithms.monitor.sampler import Sampler
from shoal_algorithms.online.traits import find_traits
from shoal_algorithms.signal.clock import Clock

N, FAULT = 3000, slice(1500, 2200)
TIMES = np.arange(N, dtype=float)


def machine():
    """Two regimes, two readings that follow one load, a coarse reading and a constant."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(N, 6))
    x[:, 0] += 30 * (np.arange(N) // 170 % 2)
    x[:, 3] = 2 * x[:, 2] + 0.1 * x[:, 3]
    x[:, 4], x[:, 5] = np.round(0.4 * x[:, 4]), 7
    return x + 100


def step(x):
    x[FAULT, 1] += 4


def ramp(x):
    x[FAULT, 1] += np.linspace(0, 8, 700)


def noise(x):
    x[FAULT, 1] = 100 + 5 * (x[FAULT, 1] - 100)


def never_together(x):
    x[FAULT, 3] = 200 - x[FAULT, 3]


def between_regimes(x):
    x[FAULT, 0] = x[FAULT, 1] + 15


def frozen(x):
    x[FAULT, 1] = x[1500, 1]


FAULTS = {
    step: ("abnormal", {1}, 10),
    ramp: ("abnormal", {1}, 300),
    noise: ("abnormal", {1}, 30),
    never_together: ("abnormal", {2, 3}, 15),
    between_regimes: ("abnormal", {0}, 5),
    frozen: ("stuck", {1}, 0),
}


def baseline_of(x):
    return fit_baseline(x, np.full(len(x), np.nan))


def watched(x, **settings):
    model = Model(baseline_after=1000, **{"algorithm": "kmeans"} | settings)
    return model, model.partial_fit(x, times=TIMES[: len(x)])


def test_a_healthy_machine_with_spikes_and_gaps_raises_nothing():
    x = machine()
    x[[400, 1700], 1] = 9999
    x[np.random.default_rng(1).random(x.shape) < 0.05] = np.nan
    model, answers = watched(x)
    assert model.alarms() == []
    assert np.isnan(answers.score[:1000]).all()
    assert np.flatnonzero(answers.score > 1).tolist()[0] == 1700
    assert model.monitor.judge.baseline.normal_ranges()[1, 1] < 110


def test_a_machine_that_cycles_through_its_regimes_at_every_sample_raises_nothing():
    centers = np.array([[20, 100, 900], [60, 100, 1500], [40, 300, 1200]])
    model, _ = watched(centers[np.arange(N) % 3] + np.random.default_rng(0).normal(size=(N, 3)))
    assert len(model.monitor.judge.baseline.center) == 3
    assert model.alarms() == []


def test_a_normal_range_is_one_that_the_machine_showed():
    x = np.random.default_rng(0).exponential(size=(N, 2)) - [0, 0.5]
    x[FAULT] += 20
    model, _ = watched(x)
    ranges = model.monitor.judge.baseline.normal_ranges()
    explained = {reading.feature: reading.normal for reading in model.alarms()[0].readings}
    assert ranges.tolist() == [list(explained[0]), list(explained[1])]
    assert (ranges[:, 0] == x[:1000].min(axis=0)).all()
    assert (ranges[:, 1] <= x[:1000].max(axis=0)).all()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_raises_one_alarm_that_names_it_and_can_be_accepted(fault):
    (kind, features, delay), x = FAULTS[fault], machine()
    fault(x)
    model, answers = watched(x)
    (alarm,) = model.alarms()
    assert alarm.kind == kind
    assert 1500 <= alarm.start_seq <= 1500 + delay
    assert 2199 <= alarm.end_seq < 2330
    noticed = alarm.start_seq + 20 * (kind == "stuck")  # it dates from when the reading froze
    assert np.flatnonzero(answers.alarm).tolist() == list(range(noticed, alarm.end_seq + 1))
    reading = alarm.readings[0]
    assert reading.feature in features
    assert (reading.normal[0] < reading.value < reading.normal[1]) == (kind == "stuck")

    assert model.accept(alarm.id).accepted
    assert not model.partial_fit(x, times=TIMES + N).alarm.any()
    x[:, 2] += 50
    assert model.partial_fit(x, times=TIMES + 2 * N).alarm[10:].all()


def alarms_after(x, baseline):
    model = Model(algorithm="kmeans", baseline_after=baseline)
    model.partial_fit(x)
    return model.alarms()


def test_creep_is_forgiven_where_the_baseline_showed_it_and_explains_no_alarm():
    x = np.random.default_rng(0).normal(size=(N, 2))
    x[:, 0] += TIMES / 500
    x[2800:, 1] += 2.2
    (alarm,) = alarms_after(x, 1000)
    assert alarm.start_seq > 2800
    assert [reading.feature for reading in alarm.readings] == [1]


def test_separate_faults_are_separate_alarms():
    x = np.random.default_rng(0).normal(size=(N, 2))
    x[1000:, 0] += 10 * (TIMES[1000:] % 150 >= 100)
    assert [alarm.start_seq // 50 * 50 for alarm in alarms_after(x, 1000)] == [*range(1000, N, 150)]


def test_a_larger_fault_scores_higher():
    x = np.random.default_rng(0).normal(size=(1100, 2))
    faults = np.multiply.outer([3, 6, 9, 12], np.outer(TIMES[:1100] >= 1000, [1, 0]))
    scores = [watched(x + fault)[1].score[-1] for fault in faults]
    assert (np.diff(scores) > 2).all()


def test_creep_in_one_regime_raises_no_alarm_on_entering_another():
    x = np.random.default_rng(0).normal(size=(N, 2))
    running = TIMES % 500 >= 100
    x[:, 0] += 100 * running
    x[:, 1] = np.where(running, x[:, 1] + np.minimum(TIMES / 700, 2.7), 0)
    assert alarms_after(x, 1000) == []


def test_an_alarm_ends_soon_after_a_restless_fault():
    x = np.random.default_rng(0).normal(size=(N, 2))
    x[FAULT, 0] += 6 * np.sin(TIMES[FAULT] / 30)
    x[FAULT.stop - 200 : FAULT.stop, 1] *= 10
    assert FAULT.stop <= alarms_after(x, 1000)[-1].end_seq < FAULT.stop + 80


def test_the_levels_of_a_coarse_reading_that_flickers_are_no_regimes():
    rng = np.random.default_rng(0)
    x = np.round(rng.normal(76.6, 0.4, (400, 1))) + 0.02 * rng.integers(3, size=(400, 1))
    assert len(baseline_of(x).center) == 1


def test_one_timestamp_from_the_future_does_not_date_later_alarms():
    x, times = machine(), TIMES.copy()
    step(x)
    times[1200] = 1e9
    model = Model(algorithm="kmeans", baseline_after=1000)
    model.partial_fit(x, times=times)
    alarm = model.alarms()[-1]
    assert (alarm.kind, alarm.start, alarm.end) == ("abnormal", alarm.start_seq, alarm.end_seq)


@pytest.mark.parametrize("stray", [1e9, -1e9])
def test_a_silence_that_ends_with_a_wrong_timestamp_is_found_and_dated(stray):
    times = TIMES + 500 * (TIMES >= 1200)
    times[1200] = stray
    model = Model(algorithm="kmeans", baseline_after=1000)
    model.partial_fit(machine(), times=times)
    (alarm,) = model.alarms()
    assert (alarm.kind, alarm.start, alarm.end) == ("silent", pytest.approx(1199, abs=1), 1701)


def test_accepting_an_alarm_that_is_on_ends_it():
    x = machine()
    step(x)
    model, _ = watched(x[:1800])
    assert model.alarms()[0].end_seq is None
    assert model.accept(1).end_seq == 1799
    assert not model.partial_fit(x[1800:], times=TIMES[1800:]).alarm.any()


def test_a_gap_in_the_times_is_a_silence_until_it_is_accepted():
    x = machine()
    model, _ = watched(x[:1200])
    model.partial_fit(x[1200:1300], times=TIMES[1200:1300] + 500)
    (alarm,) = model.alarms()
    assert (alarm.kind, alarm.start, alarm.end) == ("silent", 1199, 1700)
    model.accept(alarm.id)
    model.partial_fit(x[1300:1400], times=TIMES[1300:1400] + 1000)
    assert len(model.alarms()) == 1


def test_nothing_depends_on_the_learner_on_cuts_or_on_saving():
    x = machine()
    step(x)
    whole, answers = watched(x)
    assert watched(x, algorithm="leader_follower")[0].alarms() == whole.alarms()
    model, scores = Model(algorithm="kmeans", baseline_after="1000s"), []
    for rows in np.split(np.arange(N), [1, 999, 1000, 1001, 1503, 1504, 2000]):
        score = model.partial_fit(x[rows], times=TIMES[rows]).score
        scores += [np.nan] * len(rows) if score is None else score.tolist()
        model = Model.from_bytes(model.to_bytes())
    np.testing.assert_array_equal(scores, answers.score)
    assert model.monitor.to_bytes() == whole.monitor.to_bytes()


def test_predict_judges_a_single_sample_and_changes_nothing():
    x, model = machine(), Model(algorithm="kmeans")
    assert model.partial_fit(x).score is None
    with pytest.raises(Refused, match="at least 10"):
        model.set_baseline(x[:9])
    model.set_baseline(x)
    saved = model.to_bytes()
    assert not model.predict(x).alarm.any()
    assert model.predict(x[:1] + 20).alarm.tolist() == [True]
    assert model.to_bytes() == saved


def test_the_baseline_outlasts_a_change_of_features():
    x = machine()
    step(x)
    model, _ = watched(x[:1800])
    model.select_features([1, -1, 0])
    assert model.partial_fit(x[1800:2000, [1, 2, 0]], times=TIMES[1800:2000]).alarm.all()
    assert model.alarms()[0].readings[0].feature == 0


def test_a_long_baseline_is_thinned_and_keeps_its_regimes():
    sampler = Sampler(6, most_values=7000)
    for _ in range(5):
        sampler.add(machine(), Clock().read(np.full(N, np.nan)))
    assert 500 <= len(sampler.table) <= 1000
    assert len(sampler.fit().center) == 2


def test_traits_leave_out_constants_and_readings_that_a_cluster_lacks():
    centers = np.array([[0, 5, np.nan, 1], [10, 5, 3, 1.01]])
    spreads = np.array([[1, 0, np.nan, 1], [1, 0, 0, 1]])
    first, second = find_traits(centers, spreads, np.array([50.0, 50]))
    assert [(t.feature, t.value, t.elsewhere) for t in first + second] == [(0, 0, 10), (0, 10, 0)]


def test_only_samples_near_its_time_may_complete_an_awaited_baseline():
    model, hour = Model(baseline_after="1h"), 3600
    model.partial_fit(np.ones((600, 1)), times=np.arange(600.0))
    assert [model.monitor.may_fit(1, now) for now in (601, hour, 1e9)] == [False, True, True]


@pytest.mark.parametrize(("regimes", "width", "stay"), [(40, 32, 20), (20, 8, 20), (40, 8, 5)])
def test_a_fault_shows_among_many_regimes(regimes, width, stay):
    rng = np.random.default_rng(0)
    centers = 10 * rng.normal(size=(regimes, width))
    visited = rng.integers(regimes, size=10_000 // stay).repeat(stay)
    x = centers[visited] + rng.normal(size=(10_000, width))
    x[9000:9020, 0] += 8
    model = Model(algorithm="kmeans")
    model.set_baseline(x[:8000])
    alarm = model.partial_fit(x[8000:]).alarm
    assert alarm[1000:1020].any()
    assert alarm.mean() < 0.05
