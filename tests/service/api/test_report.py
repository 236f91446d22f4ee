"""How long it ran, how often it started and what it used, whatever the samples' clock did."""

import csv
import gzip
import io
from collections import Counter
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from shoal.client import Client
from shoal.errors import Invalid

DATA = Path(__file__).parents[2] / "data"
PLAIN = {"algorithm": "leader_follower", "threshold": 3, "scaling": "none"}
MONDAY, DAY, HOUR, YEAR_2036 = 1_772_409_600, 86_400, 3600, 2_090_000_000  # from 2026-03-02


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url) as client:
        yield client


def days(*numbers, step=300):
    """A machine that takes 10 kW from 8:00 to 20:00, and otherwise 1."""
    times = [MONDAY + day * DAY + second for day in numbers for second in range(0, DAY, step)]
    return [{"time": time, "kw": 10 if 8 <= time % DAY / HOUR < 20 else 1} for time in times]


def hours(rows):
    """By day since Monday."""
    found = Counter()
    for row in rows:
        found[(row["start"] - MONDAY) / DAY] += row["seconds"] / HOUR
    return {day: round(total, 2) for day, total in found.items()}


def push_case(http, stream, path, **query):
    body, headers = gzip.decompress((DATA / path).read_bytes()), {"Content-Type": "text/csv"}
    url = f"/v1/streams/{stream}/samples"
    http.post(url, content=body, headers=headers, params=query).raise_for_status()


WEEK = dict.fromkeys(range(6), 24) | {6: 23.92}


@pytest.mark.parametrize(
    "first", [[{"kw": 1}], [{"time": YEAR_2036, "kw": 1}, {"time": YEAR_2036 + 60, "kw": 1}]]
)
def test_a_test_sample_does_not_move_the_history_that_follows(client, stream, first):
    client.push(stream, first)
    client.push(stream, days(*range(7)))
    assert hours(client.usage(stream, until=MONDAY + 7 * DAY)) == WEEK
    assert client.state(stream)["since"] == MONDAY + 6 * DAY + 20 * HOUR
    assert client.report(stream)["silence"] == []


def test_a_test_sample_does_not_use_up_the_time_for_a_baseline(client, stream):
    client.create(stream, baseline_after="3d")
    client.push(stream, days(-30)[:1] + days(*range(4)))
    assert client.baseline(stream)["end"] > MONDAY + 2 * DAY


@pytest.mark.parametrize(
    ("wrong", "count"), [(YEAR_2036, 1), (400_000_000, 1), (YEAR_2036, 2), (400_000_000, 5)]
)
def test_a_few_wrong_times_leave_no_trace(client, stream, wrong, count):
    samples = days(*range(7))
    for n, sample in enumerate(samples[1000 : 1000 + count]):
        sample["time"] = wrong + 300 * n
    client.push(stream, samples)
    report, state = client.report(stream), client.state(stream)
    assert (hours(report["usage"]), report["silence"]) == (WEEK, [])
    drawn, extent = client.readings(stream), (MONDAY, samples[-1]["time"])
    assert (state["first_time"], state["last_time"]) == (drawn["start"], drawn["end"]) == extent


@pytest.mark.parametrize("at", [0, 400, 1200])
def test_wrong_times_move_neither_a_baseline_nor_an_alarm(client, stream, at):
    samples, fault = days(*range(7)), 5 * 288 + 120
    for sample, noise in zip(
        samples, np.random.default_rng(0).normal(0, 0.1, 7 * 288), strict=True
    ):
        sample["kw"] += noise
    for sample in samples[fault : fault + 24]:
        sample["kw"] += 5
    samples[at]["time"], samples[at + 1]["time"] = YEAR_2036, YEAR_2036 + 300
    client.create(stream, baseline_after="3d")
    client.push(stream, samples)
    baseline, alarms = client.baseline(stream), client.alarms(stream)
    assert baseline["end"] == pytest.approx(MONDAY + 3 * DAY, abs=HOUR)
    assert [each["kind"] for each in alarms] == ["abnormal"]
    assert fault <= alarms[0]["start_seq"] < fault + 3
    assert alarms[0]["start"] == samples[alarms[0]["start_seq"]]["time"]


def test_a_missing_day_is_silence_until_it_is_sent(client, stream):
    client.create(stream, totals=["kw"], **PLAIN)
    client.push(stream, days(0, 2, 3, 4, 5, 6))
    assert hours(client.report(stream)["silence"]) == {0: 0.08, 1: 24}
    client.push(stream, days(1))
    report = client.report(stream)
    assert (hours(report["usage"]), report["silence"]) == (WEEK, [])
    tuesday = client.usage(stream, since=MONDAY + DAY, until=MONDAY + 2 * DAY)
    assert [(row["starts"], row["totals"]) for row in tuesday] == [
        (1, {"kw": 12}),
        (1, {"kw": 120}),
    ]
    starts = [episode["start"] for episode in client.episodes(stream)]
    drawn = client.readings(stream, since=MONDAY + DAY, until=MONDAY + 2 * DAY - 1)
    assert (starts, drawn["timed"], drawn["samples"]) == (sorted(starts), True, 288)


@pytest.mark.parametrize("order", ["newest first", "shuffled", "twice"])
def test_the_order_of_arrival_does_not_change_the_hours(client, stream, order):
    samples = days(*range(7))
    shuffled = [samples[at] for at in np.random.default_rng(0).permutation(len(samples))]
    client.create(stream, **PLAIN)
    client.push(
        stream, {"newest first": samples[::-1], "shuffled": shuffled}.get(order, samples * 2)
    )
    rows = client.usage(stream)
    assert (hours(rows), sum(row["starts"] for row in rows)) == (WEEK, 15)


def test_the_night_that_clocks_go_back_has_25_hours(client, http, stream):
    push_case(http, stream, "reading/clocks-go-back.csv.gz", timezone="Europe/Berlin")
    midnight = datetime(2025, 10, 26, tzinfo=ZoneInfo("Europe/Berlin")).timestamp()
    report = client.report(stream, timezone="Europe/Berlin")
    day = sorted(row["seconds"] / HOUR for row in report["usage"] if row["start"] == midnight)
    assert (day, report["silence"]) == ([4, 21], [])


def test_a_switch_that_reports_on_change_holds_through_the_night(client, http, stream):
    push_case(http, stream, "plant/switch-on-change.csv.gz")
    on = max(client.state(stream)["clusters"], key=lambda cluster: cluster["center"][0])["id"]
    report = client.report(stream)
    assert hours(row for row in report["usage"] if row["cluster"] == on)[1] == 13
    assert not report["silence"]
    assert all(each["end"] > each["start"] for each in client.episodes(stream)[:-1])


def test_hold_turns_a_plugs_silence_into_standby(client, http, stream):
    push_case(http, stream, "plant/plug-on-change.csv.gz")
    assert hours(client.report(stream)["silence"])[1] == 22
    client.change(stream, hold="24h")
    report = client.report(stream, since=MONDAY + DAY, until=MONDAY + 2 * DAY)
    assert ([row["seconds"] / HOUR for row in report["usage"]], report["silence"]) == ([2, 22], [])


def test_a_north_wind_is_one_regime(client, http, stream):
    client.create(stream, angles=["wind_direction"])
    push_case(http, stream, "plant/north-wind.csv.gz")
    features = ["wind_speed", "wind_direction from 0", "wind_direction from 90"]
    assert (client.state(stream)["features"], len(client.episodes(stream))) == (features, 1)
    client.change(stream, angles=[])
    assert client.state(stream)["features"] == ["wind_speed", "wind_direction"]


def test_a_steady_wind_is_one_regime_wherever_it_blows(client, stream):
    client.create(stream, angles=["vane"], **PLAIN | {"threshold": 45})
    directions = [0, 90, 180, 270, 180, 0, 270, 90]
    degrees = (np.repeat(directions, 40) + np.random.default_rng(0).normal(0, 5, 320)) % 360
    client.push(stream, [{"vane": each} for each in degrees.tolist()])
    assert [each["cluster"] for each in client.episodes(stream)] == [0, 1, 2, 3, 2, 0, 3, 1]
    assert client.assign(stream, [{"vane": 359}, {"vane": 1}, {"vane": -179}]).cluster == [0, 0, 2]


def test_the_present_regime_is_the_latest_in_time(client, stream):
    def present():
        state = client.state(stream)
        return state["cluster"], (state["since"] - MONDAY) / HOUR

    client.create(stream, **PLAIN)
    monday, tuesday, wednesday = days(0), days(1), days(2)
    client.push(stream, monday + wednesday[:120])
    client.push(stream, tuesday)
    assert present() == (1, 56)
    client.push(stream, wednesday[120:130])
    assert present() == (1, 56)
    client.push(
        stream, [{"time": at * 10 + MONDAY - DAY, "kw": 1 + at % 2 * 9} for at in range(999)]
    )
    for window in 5000, 6000:  # each stores the model, whose older rows then leave it
        client.change(stream, window_size=window)
        assert present() == (1, 56)


def test_a_change_of_k_is_told_at_once_and_reading_keeps_its_etag(client, http, stream):
    levels = np.tile(np.repeat([0, 10, 100], 50), 6) + np.random.default_rng(0).normal(0, 0.1, 900)
    client.push(stream, [{"time": MONDAY + 60 * at, "kw": kw} for at, kw in enumerate(levels)])
    path = f"/v1/streams/{stream}"
    version = http.get(path).headers["ETag"]
    for k, sizes in (2, [300, 600]), (3, [300, 300, 300]):
        changed = http.patch(path, json={"k": k}, headers={"If-Match": version}).raise_for_status()
        version = changed.headers["ETag"]
        counts = {cluster["id"]: cluster["count"] for cluster in changed.json()["clusters"]}
        assert sorted(counts.values()) == sizes
        assert counts == {row["cluster"]: row["samples"] for row in client.usage(stream)}
        assert counts == Counter(sample["current_cluster"] for sample in client.window(stream))
    assert http.get(path).headers["ETag"] == version


def test_totals_set_late_are_filled_in_as_far_as_the_window_reaches(client, stream):
    client.create(stream, window_size=3 * 288 + 100, **PLAIN)
    client.push(stream, days(*range(7)))
    with pytest.raises(Invalid, match="no feature"):
        client.change(stream, totals=["kwh"])
    client.change(stream, totals=["kw"])
    running = [row["totals"]["kw"] for row in client.usage(stream) if row["cluster"] == 1]
    assert running == [None] * 4 + [120] * 3
    assert hours(client.usage(stream)) == WEEK


@pytest.mark.parametrize("timed", [True, False])
def test_the_total_of_a_meter_is_its_rise(client, stream, timed):
    samples = days(0, 2)
    meter = 40_000 + np.cumsum([sample.pop("kw") / 12 for sample in samples])
    client.create(stream, rates=["kwh"], totals=["kwh"])
    for part in slice(100), slice(100, None):
        pairs = zip(samples[part], meter[part].tolist(), strict=True)
        client.push(stream, [(sample if timed else {}) | {"kwh": kwh} for sample, kwh in pairs])
    assert sum(row["totals"]["kwh"] for row in client.usage(stream)) == pytest.approx(np.ptp(meter))


def test_a_label_has_one_row_and_a_span_its_own(client, http, stream):
    client.create(stream, totals=["kw"], **PLAIN)
    samples = days(0)
    for sample in samples[168:240]:
        sample["kw"] = 20
    client.push(stream, samples + days(2))
    for cluster in 1, 2:
        client.name_cluster(stream, cluster, "running")
    span = {"from_seq": 12, "to_seq": 35, "label": "cleaning", "scope": "span"}
    client.critique(stream, [span])
    rows = client.usage(stream, by="label", until=MONDAY + DAY)
    assert [(r["label"], r["cluster"], r["starts"], r["totals"]["kw"]) for r in rows] == [
        ("cleaning", None, 1, 2),
        ("running", None, 1, 180),
        (None, 0, 3, pytest.approx(10 - 1 / 12)),
    ]
    assert [each["label"] for each in client.episodes(stream)[:3]] == [None, "cleaning", None]
    assert ("labelled", "cleaning") in [
        (r["status"], r["label"]) for r in client.readings(stream)["regimes"]
    ]
    assert "cleaning" not in [
        row["label"] for row in client.usage(stream, by="label", min_stay="3h")
    ]

    table = list(
        csv.DictReader(io.StringIO(http.get(f"/v1/streams/{stream}/usage.csv?by=label").text))
    )
    assert (table[1]["hours"], table[1]["total_kw"]) == ("12", "180")
    assert sum(float(row["seconds"]) + float(row["silence"] or 0) for row in table) == 3 * DAY - 300


@pytest.mark.parametrize("query", [{"by": "day"}, {"min_stay": "60"}, {"min_stay": "-1s"}])
def test_an_unreadable_question_is_refused(client, stream, query):
    client.push(stream, days(0))
    with pytest.raises(Invalid, match=next(iter(query))):
        client.usage(stream, **query)
