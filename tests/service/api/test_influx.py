import hashlib
import math
import struct

import pytest
from influxdb_client import HealthService, InfluxDBClient, Point
from influxdb_client.client.write_api import SYNCHRONOUS

from shoal.api.influx import router
from shoal.api.problems import problem_response
from shoal.errors import Overloaded, TimedOut
from shoal.store.keys import Part, key

START = 1_700_000_000


@pytest.fixture
def write(http, stream):
    def write(*lines, path="/api/v2/write?precision=s"):
        response = http.post(path, content="\n".join(lines).replace("M", stream))
        assert response.status_code == 204, response.text
        return response.headers

    return write


@pytest.fixture
def stored(http, url):
    return lambda tags="": [s["values"] for s in http.get(f"{url}{tags}/samples").json()["samples"]]


@pytest.mark.parametrize("enable_gzip", [False, True])
def test_influxdatas_own_client(service, http, stream, url, stored, enable_gzip):
    points = [
        Point(stream).tag("site", site).field("temp", 20.5 + n).field("rpm", n).field("s", "a b")
        for n, site in enumerate(["north", "south", "north"])
    ]
    with InfluxDBClient(service.url, "any", org="any", enable_gzip=enable_gzip) as influx:
        assert influx.ping() and influx.version() and influx.ready().status == "ready"
        assert HealthService(influx.api_client).get_health().status == "pass"
        timed = [point.time((START + n) * 1000, "ms") for n, point in enumerate(points)]
        influx.write_api(SYNCHRONOUS).write("any", record=timed)
    assert (stored(",site=north"), stored(",site=south")) == ([[0, 20.5], [2, 22.5]], [[1, 21.5]])
    assert http.get(f"{url},site=south/samples").json()["samples"][0]["time"] == START + 1
    assert http.get(f"{url},site=south").json()["left_out"] == {"s": "text"}


def test_a_resent_batch_counts_once_even_when_it_has_grown(write, stored):
    batch = [f"M a=1 {START}", f"M a=1 {START}", f"M a=2 {START + 1}"]
    write(*batch)
    write(*batch)
    write(*batch, f"M a=3 {START + 1}", f"M a=1 {START + 2}", path="/write?db=x&precision=s")
    write(f"M a=4 {START - 500}", batch[2])
    assert stored() == [[1], [1], [2], [3], [1], [4]]


def test_a_point_is_known_by_what_was_sent_whatever_the_features_become(http, url, write, stored):
    http.put(url, json={"states": ["mode"], "tags": ["job"]})
    batch = [f'M a=1,mode="{mode}" {START + n}' for n, mode in enumerate("xyz")]
    write(*batch[:2])
    write(*batch)  # with a state that adds a feature
    assert len(stored()) == 3
    write(f'M a=1,mode="x",job="other" {START}')
    assert len(stored()) == 4


def test_a_point_that_format_1_remembered_counts_once(service, stream, write, stored):
    write(f"M a=1,b=2 {START + 1}")
    digest = hashlib.sha256(struct.pack("<2d", 3, math.nan) + b"%d#1" % START).digest()[:8]
    with service.store(stream) as store:
        store.xadd(key(stream, Part.POINTS), {"d": digest}, f"{START + 1}000-2")
    write(f"M a=3 {START}")
    assert stored() == [[1, 2]]


def test_points_without_a_time_are_all_new(write, stored):
    write("M a=1")
    write("M a=1")
    assert stored() == [[1], [1]]


def test_no_fault_stalls_the_rest(http, url, write, stored):
    http.put(url, json={"algorithm": "leader_follower", "metric": "cosine"})
    headers = write("M a=1,b=2", "M oops", "M a=1e99", 'M a="x"', "M a=0,b=0", 'M,t=1 s="x"')
    assert headers["Shoal-Skipped"] == "5" and "Line 2" in headers["Shoal-Skipped-Reason"]
    assert "Shoal-Skipped" not in write("M a=3.4e38,b=4", 'M a=5,b="x"')
    assert stored() == [[1, 2], [None, 4], [5, None]]


def test_a_late_field_loses_no_point(http, url, write, stored):
    first = f"M temp=1 {START}"
    write(first)
    write(first, f"M Temp=99,ts=5 {START + 1}")
    assert stored() == [[1, None], [99, 5]]
    write(*["M temp=1"] * 998)
    assert "Shoal-Skipped" not in write("M temp=2,rh=40", "M rh=41")
    state = http.get(url).json()
    assert (state["samples_seen"], state["left_out"]) == (1002, {"rh": "not a feature"})


def test_telegrafs_json_batched_or_not(write, stored):
    metric = '{"name": "M", "tags": {"host": "a"}, "fields": {"a": %d}, "timestamp": 170000000%d}'
    batch = f'{{"metrics": [{metric % (1, 1)}, {metric % (1, 1)}, 7]}}'
    assert write(batch)["Shoal-Skipped"] == write(batch)["Shoal-Skipped"] == "1"
    write(metric % (2, 2), "{broken", metric % (3, 3))
    assert stored(",host=a") == [[1], [1], [2], [3]]


def test_what_the_clients_of_versions_1_and_3_send(http, url, write):
    for made in (
        http.post("/query", data={"q": 'CREATE DATABASE "telegraf"'}),
        http.post("/query", params={"q": 'CREATE DATABASE "a b"', "db": "x"}),
    ):
        assert made.json() == {"results": [{"statement_id": 0}]}
    assert "no queries" in http.get("/query", params={"q": "SELECT 1"}).json()["error"]
    assert http.head("/ping").headers["x-influxdb-version"]
    write(f"M a=1 {START}000", path="/api/v3/write_lp?db=x&precision=millisecond&no_sync=true")
    assert http.get(f"{url}/samples").json()["samples"][0]["time"] == START
    write(f"M a=1 {START + 1}000000000", path="/write?db=x&precision=&rp=&consistency=")
    assert http.get(f"{url}/samples").json()["samples"][1]["time"] == START + 1


def test_a_key_that_is_reused_for_other_points_is_an_error(http, stream, stored):
    statuses = [
        http.post("/api/v2/write", content=line, headers={"Idempotency-Key": "k"}).status_code
        for line in (f"{stream} a=1", f"{stream} a=1", f"{stream} a=2")
    ]
    assert (statuses, stored()) == ([204, 204, 422], [[1]])


@pytest.mark.parametrize("error", [Overloaded("busy"), TimedOut("stalled")])
def test_what_may_pass_gets_a_status_that_every_telegraf_output_retries(error):
    for route in router.routes:
        response = problem_response({"route": route, "request_id": ""}, error)
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")


@pytest.mark.parametrize("after", [100, "100s"])
def test_a_baseline_comes_by_itself_from_points(http, url, write, after):
    http.put(url, json={"baseline_after": after}).raise_for_status()
    lines = [f"M a={n * 7 % 10 + 500 * (n >= 130)} {START + n}" for n in range(160)]
    write(*lines[:90])
    assert http.get(url).json()["baseline"] is None
    for at in range(90, 160, 5):
        write(*lines[at : at + 5], f"M-other a=1 {START + at}")
    assert http.get(url).json()["baseline"]
    (alarm,) = http.get(f"{url}/alarms").json()["alarms"]
    assert 130 <= alarm["start_seq"] < 135
