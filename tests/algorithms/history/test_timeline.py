from dataclasses import replace
from datetime import datetime
from itertools import groupby
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from shoal_algorithms import Model
from shoal_algorithms.errors import Refused
from shoal_algorithms.history import timeline
from shoal_algorithms.history.timeline import Timeline, last_stays, update_all
from shoal_algorithms.signal.clock import Clock

T0 = 1_767_225_600.0  # 2026-01-01, 00:00 UTC


def table(levels, times):
    return np.array(levels, float)[:, None] * 10, T0 + np.array(times, float)


def fitted(levels, times, **settings):
    model = Model(algorithm="leader_follower", threshold=1, scaling="none", **settings)
    x, times = table(levels, times)
    model.partial_fit(x, times=times)
    return model


def followed(times, clusters, lags):
    """A history of these answers, and the changes that it announced."""
    line, x, bounds = Timeline(), np.zeros((len(lags), 1)), np.array([0, len(lags)])
    return line, update_all([line], x, Clock().read(times), clusters, lags, None, bounds).get(0, [])


def runs(line):
    return line.rows("episodes")[["cluster", "seq", "last_seq", "start", "end"]].tolist()


def stays(model):
    return [(e.cluster, e.start_seq, e.end_seq, e.start - T0, e.end - T0) for e in model.episodes()]


def present(line, time=None, resolve=int):
    return line.resolved(last_stays([line])[0] if time is None else line.stay_at(time), resolve)


def test_episodes_are_the_runs_of_the_answers_and_usage_is_their_sum():
    rng = np.random.default_rng(0)
    levels = np.repeat(np.r_[0, 1, 2, rng.integers(3, size=60)], rng.integers(3, 90, 63))
    times = np.cumsum(rng.uniform(25, 35, len(levels)))
    model = fitted(levels, times)
    runs = [(level, len(list(run))) for level, run in groupby(levels)]
    assert [(e.cluster, e.end_seq - e.start_seq + 1) for e in model.episodes()] == runs
    hours = model.usage("1h")
    for level in range(3):
        own = [row for row in hours if row.cluster == level]
        assert sum(row.samples for row in own) == np.sum(levels == level)
        held = np.diff(times)[levels[:-1] == level].sum()
        assert sum(row.seconds for row in own) == pytest.approx(held)
    assert sum(row.seconds for row in hours if row.start == T0 + 3600) == pytest.approx(3600)


def test_episodes_follow_merges_names_and_retirements():
    model = fitted([0, 0, 0, 1, 1, 2, 0], range(7))
    model.merge([0, 1])
    model.name(0, "idle")
    model.retire(2)
    assert stays(model) == [(0, 0, 4, 0, 4), (2, 5, 5, 5, 5), (0, 6, 6, 6, 6)]
    assert [(row.label, row.samples) for row in model.usage()] == [("idle", 6), (None, 1)]


def test_a_silence_ends_an_episode_and_counts_for_no_regime():
    model = fitted([0] * 10, [*range(5), *range(5000, 5005)])
    assert stays(model) == [(0, 0, 4, 0, 4), (0, 5, 9, 5000, 5004)]
    assert model.usage()[0].seconds == 8


def test_a_slower_pace_soon_stops_being_a_silence():
    model = fitted([0] * 150, [*range(50), *range(600, 60_600, 600)])
    assert model.episodes()[-1].start_seq < 54


def test_late_history_counts_at_its_own_time():
    model = fitted([0] * 5 + [1] * 5, [*range(7200, 7205), *range(5)])
    assert stays(model) == [(1, 5, 9, 0, 4), (0, 0, 4, 7200, 7204)]
    assert [(row.start - T0, row.seconds) for row in model.silence("1h")] == [
        (0, 3596),
        (3600, 3600),
    ]


def test_one_timestamp_from_the_future_does_not_stop_the_clock():
    assert stays(fitted([0] * 8, [0, 1, 2, 3, 1e9, 5, 6, 7])) == [(0, 0, 7, 0, 7)]


def test_a_change_noticed_late_starts_where_it_began():
    line, changes = followed(np.arange(600.0), np.repeat([0, 1], 300), 40 * (np.arange(600) == 300))
    assert changes == [(300, 260.0, 1, 0, 260)]
    assert runs(line) == [(0, 0, 259, 0, 259), (1, 260, 599, 260, 599)]
    assert line.rows("usage")["samples"].tolist() == [260, 340]


@pytest.mark.parametrize("lag", [47, 48, 49, 3000, 9000])
@pytest.mark.parametrize("pace", [0.25, 2.0])
def test_a_change_noticed_very_late_is_as_if_it_had_been_noticed_at_once(lag, pace):
    times, lags = T0 + pace * np.arange(12_000), np.zeros(12_000, np.int64)
    prompt, _ = followed(times, np.repeat([0, 1], [10_000 - lag, 2000 + lag]), lags)
    lags[10_000] = lag
    late, changes = followed(times, np.repeat([0, 2, 0, 1], [9980, 5, 15, 2000]), lags)
    assert changes[-1] == (10_000, times[10_000 - lag], 1, 0, 10_000 - lag)
    assert present(late) == present(prompt)
    for log in timeline.MAX_ROWS:
        assert late.rows(log).tobytes() == prompt.rows(log).tobytes()


def test_a_change_is_not_dated_back_across_a_silence():
    times = np.arange(2001.0) + 5000 * (np.arange(2001) >= 700)
    line, _ = followed(times, np.repeat([0, 1], [2000, 1]), 1900 * (np.arange(2001) == 2000))
    assert runs(line) == [(0, 0, 699, 0, 699), (1, 700, 2000, 5700, 7000)]


def test_the_stay_at_a_time_goes_by_time_and_by_todays_ids():
    live, late = 5000 + np.arange(300.0), np.arange(100.0)
    clusters = np.repeat([0, 1, 2, 3], [100, 100, 100, 100])
    line, _ = followed(np.r_[live, late], clusters, np.zeros(400, np.int64))
    assert (present(line), present(line, 5299)) == ((3, 0), (2, 5200))
    assert present(line, 5299, lambda cluster: min(cluster, 1)) == (1, 5100)
    assert line.stay_at(3000)[0] == -1


def test_a_blip_that_is_taken_back_leaves_one_stay():
    lags = 2 * (np.arange(57) == 52)
    line, changes = followed(np.arange(57.0), np.repeat([0, 1, 0], [50, 2, 5]), lags)
    assert (changes, len(runs(line)), present(line)) == ([], 1, (0, 0))


def test_a_spike_or_a_sample_in_passing_breaks_no_stay_until_it_is_named():
    levels = np.repeat([0, 1, 0, 1, 2], [50, 1, 50, 2, 50])
    model = fitted(levels, range(0, 1530, 10))
    assert stays(model) == [(0, 0, 100, 0, 1000), (2, 101, 152, 1010, 1520)]
    model.name(1, "surge")
    model.retell(*table(levels, range(0, 1530, 10)))
    assert {row.label: row.starts for row in model.usage(by="label")}["surge"] == 2


def test_a_lone_sample_that_stands_for_long_is_a_stay():
    assert len(fitted(np.repeat([0, 1, 0], [50, 1, 50]), np.arange(101) * 900).episodes()) == 3


def test_a_shorter_stay_than_min_stay_counts_for_the_one_around_it():
    model = fitted(np.repeat([0, 1, 0, 1], [88, 5, 100, 20]), range(0, 2130, 10), totals=["0"])
    assert [e.start_seq for e in model.episodes(min_stay="60s")] == [0, 193]
    rows = model.usage("15m", min_stay="60s")
    assert [(row.cluster, row.samples, row.seconds, row.starts) for row in rows] == [
        (0, 90, 900, 1),
        (0, 90, 900, 0),
        (0, 13, 130, 0),
        (1, 20, 190, 1),
    ]
    assert sum(row.totals["0"] for row in rows) == pytest.approx(10 * 240 / 3600)


def test_a_slow_reading_fills_each_hour_once():
    model = fitted([1] * 20, np.arange(20) * 10_800 + 60, totals=["0"])
    assert {(row.seconds, row.totals["0"]) for row in model.usage("1h")[1:-1]} == {(3600, 10)}


@pytest.mark.parametrize("seed", range(8))
def test_retelling_any_part_of_an_unchanged_history_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    levels = np.repeat(rng.integers(3, size=40), rng.integers(3, 60, 40)).astype(float)
    levels[rng.random(len(levels)) < 0.02] = np.nan
    times = np.cumsum(np.where(rng.random(len(levels)) < 0.003, 9000, rng.choice([7, 200, 4000])))
    model = fitted(levels, times, totals=["0"], hold="3h" if seed % 2 else None)

    def told():
        rows = [(r.start, r.cluster, r.samples, r.seconds, r.starts) for r in model.usage("15m")]
        return rows, [e.start_seq for e in model.episodes()], model.silence("1h")

    before, energy = told(), [row.totals["0"] for row in model.usage("15m")]
    for first in np.sort(rng.integers(len(levels), size=5)):
        model.retell(*table(levels[first:], times[first:]))
        assert told() == before
        assert [row.totals["0"] for row in model.usage("15m")] == pytest.approx(energy, abs=1e-9)


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Oslo", (3, 29), 23),
        ("America/New_York", (11, 1), 25),
        ("Asia/Kathmandu", (5, 5), 24),
    ],
)
def test_days_are_those_of_the_zone(zone, day, hours):
    midnight = datetime(2026, *day, tzinfo=ZoneInfo(zone)).timestamp()
    model = fitted([0] * 600, midnight - T0 + np.arange(-200, 400) * 600)
    assert {row.start: row.seconds for row in model.usage("1d", zone)}[midnight] == hours * 3600
    assert {row.seconds for row in model.usage("1h", zone)[1:-1]} == {3600}
    weeks = [datetime.fromtimestamp(row.start, ZoneInfo(zone)) for row in model.usage("1w", zone)]
    assert {(week.weekday(), week.hour) for week in weeks} == {(0, 0)}


@pytest.mark.parametrize("asked", [("5m", "UTC"), ("0d", "UTC"), ("1d", "Oslo"), ("1d", "../x")])
def test_an_impossible_calendar_is_refused(asked):
    with pytest.raises(Refused):
        fitted([0], [0]).usage(*asked)


def test_a_stream_that_always_switches_stays_bounded_and_quiet(monkeypatch):
    monkeypatch.setitem(timeline.MAX_ROWS, "episodes", 1000)
    model = fitted(np.random.default_rng(0).integers(2, size=50_000), range(50_000))
    assert len(model.to_bytes(whole=True)) < 100_000
    assert model.episodes()[-1].end_seq == 49_999
    assert sum(row.samples for row in model.usage()) == 50_000
    assert len(model.monitor.take_events()) < 10


def test_only_a_stream_that_always_switches_saves_just_its_newest_episodes():
    restless = fitted(np.arange(16_000) % 2, range(16_000))
    assert len(restless.history.to_bytes(whole=False)) < 12 * 1024
    loaded, episodes = Model.from_bytes(restless.to_bytes()), restless.episodes()
    assert len(episodes) == 16_000
    assert loaded.episodes()[-100:] == episodes[-100:]
    assert loaded.usage("15m") == [replace(row, starts=None) for row in restless.usage("15m")]
    assert Model.from_bytes(restless.to_bytes(whole=True)).episodes() == episodes
    steady = fitted(np.arange(16_000) // 12 % 2, range(16_000))
    assert Model.from_bytes(steady.to_bytes()).episodes() == steady.episodes()


def test_samples_without_times_have_episodes_without_times():
    model = Model(algorithm="leader_follower", threshold=1, scaling="none")
    model.partial_fit([[0], [np.nan], [0], [10]])
    assert [(e.start_seq, e.end_seq, e.start) for e in model.episodes()] == [
        (0, 2, None),
        (3, 3, None),
    ]
    assert [(row.start, row.samples) for row in model.usage()] == [(None, 2), (None, 1)]


def test_sizes_and_usage_agree_once_a_new_k_is_retold():
    levels = np.tile(np.repeat([0, 10, 100], 50), 6) + np.random.default_rng(0).normal(0, 0.1, 900)
    x, times, model = levels[:, None], 60.0 * np.arange(900), Model()
    model.partial_fit(x, times=times)
    for k, sizes in (2, [300, 600]), (3, [300, 300, 300]):
        model.change(k=k)
        assert model.needs_retelling
        model.retell(x, times)
        counts = {cluster.id: cluster.count for cluster in model.clusters()}
        assert counts == {row.cluster: row.samples for row in model.usage()}
        assert sorted(counts.values()) == sizes
