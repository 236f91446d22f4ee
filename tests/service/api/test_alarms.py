import numpy as np
import pytest

from shoal.client import Client
from shoal.errors import Invalid
from shoal.store.keys import Part, key
from tests.service.api.test_monitor import PLAIN, readings


@pytest.fixture(scope="module")
def client(service):
    with Client(service.url) as client:
        yield client


def history(client, stream):
    """A slight fault, a large one, and one that is still on."""
    client.create(stream, **PLAIN)
    shake = np.zeros(1000)
    shake[500:600], shake[700:750], shake[950:] = 0.8, 20, 20
    client.push(stream, readings(0, 1000, shake=shake))


def spans(alarms):
    return [(each["start_seq"], each["end_seq"]) for each in alarms]


def test_a_dry_run_shows_what_setting_the_baseline_then_raises(client, http, service, url, stream):
    history(client, stream)
    before = http.get(url).headers["etag"]
    tried = client.try_baseline(stream, to_seq=399)
    keen = client.try_baseline(stream, 2, to_seq=399)
    assert http.get(url).headers["etag"] == before
    assert [start for start, _ in spans(tried["alarms"])] == [702, 952]
    assert any(start < 600 and (end or 0) > 500 for start, end in spans(keen["alarms"]))
    assert http.put(f"{url}/baseline", json={"sensitivity": 2}).status_code == 422

    for _ in range(2):
        assert not client.set_baseline(stream, to_seq=399)["thin"]
        assert spans(client.alarms(stream)) == spans(tried["alarms"])
    assert spans(client.try_baseline(stream, 2)["alarms"]) == spans(keen["alarms"])
    assert client.push(stream, readings(1000, 1, shake=20)).alarm == [True]


def test_an_acceptance_is_taken_back(client, stream):
    history(client, stream)
    client.set_baseline(stream, to_seq=399)
    assert client.accept_alarm(stream, 1)["accepted"]
    assert not client.assign(stream, {"temp": 0, "shake": 20}).alarm[0]
    assert not client.take_back_alarm(stream, 1)["accepted"]
    assert client.assign(stream, {"temp": 0, "shake": 20}).alarm[0]
    assert client.baseline(stream)["accepted"] == 0


def test_a_baseline_reports_its_regimes_and_says_when_it_is_thin(client, stream):
    client.push(stream, readings(0, 600, np.arange(600) // 100 % 2 * 100.0))
    client.name_cluster(stream, hot := client.state(stream)["cluster"], "hot")
    regimes = client.set_baseline(stream)["by_regime"]
    assert (regimes[0]["label"], regimes[1]["label"], regimes[1]["cluster"]) == (None, "hot", hot)
    temps = [each["readings"][0]["normal"] for each in regimes]
    assert np.round(temps, -1).tolist() == [[0, 0], [100, 100]]
    assert "40 samples are too few" in client.set_baseline(stream, last=40)["warnings"][0]


def test_rules_raise_alarms_with_no_baseline_and_only_the_latest_are_kept(
    client, http, service, url, stream
):
    hot = {"feature": "temp", "above": 50.0}
    late = {"feature": "flow", "below": 1.0, "for": "1m"}
    assert client.create(stream, rules=[hot, late], **PLAIN)["settings"]["rules"] == [hot, late]
    levels = np.arange(2400) % 2 * 100.0
    for first, count in (0, 1000), (1000, 2400):
        answers = client.push(stream, readings(first, count, levels[:count]))
    assert answers.alarm == (levels > 50).tolist()
    assert client.state(stream)["idle_rules"] == [late]
    alarms = client.alarms(stream)
    assert (len(alarms), alarms[-1]["id"], alarms[-1]["rule"]) == (1000, 1700, hot)
    with service.store(stream) as store:
        assert store.hlen(key(stream, Part.ALARMS)) == 999  # and one that is on
    assert client.streams(stream)[0]["alarm_kind"] == "rule"
    with pytest.raises(Invalid, match="no feature"):
        client.request("PATCH", url, {"rules": [{"feature": "tmp", "above": 1}]})
    assert http.patch(url, json={"rules": []}).json()["alarms"] == []


def test_a_copy_learns_its_own_normal(client, stream):
    client.create(stream, baseline_after=200, **PLAIN)
    client.push(stream, readings(0, 300))
    client.name_cluster(stream, 0, "idle")
    copy = f"{stream}-copy"
    assert client.create(copy, copy_of=stream, baseline_after=100)["baseline"] is None
    answers = client.push(copy, readings(0, 300, shake=4))
    assert answers.label[0] == "idle" and not any(answers.alarm)
    assert client.baseline(copy)["samples"] == 100
