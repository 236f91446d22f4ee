import asyncio
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest
import redis
from pydantic import SecretStr

from shoal.api.access import Role
from shoal.api.app import create_app
from shoal.engine.keyring import Grant, Keyring
from shoal.errors import Conflict, Unauthenticated
from shoal.settings import ServerSettings
from shoal.store.connection import connect
from tests.redis_servers import RedisServer
from tests.servers import Service, wait_for

ROUTES = create_app(ServerSettings(redis_url=SecretStr("unix:///unused")), bool).routes
GUARDED = [route for route in ROUTES if getattr(route, "rule", None) and route.rule.role]
OPEN = re.compile(r"/(healthz?|ping|readyz?|openapi\.json|docs|favicon\.\w+|static)?")


def shoal(*arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("SHOAL_")}
    command = [sys.executable, "-m", "shoal", *map(str, arguments)]
    return subprocess.run(
        command, env=environment | variables, capture_output=True, text=True, timeout=60
    )


def bearer(key):
    return {"Authorization": f"Bearer {key['key']}"}


def call(http, route, headers, stream="nowhere"):
    path = re.sub(r"{.*?}", "0", route.path.replace("{stream}", stream))
    return http.request(min(route.methods), path, headers=headers).status_code


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    """A server that starts open and is closed by its first key."""
    folder = tmp_path_factory.mktemp("keyed")
    variables = {"SHOAL_LOG_LEVEL": "debug", "SHOAL_REFIT_WORKERS": "0"}
    with (
        Service(folder, env=variables | {"SHOAL_MAX_STREAMS": "20"}) as service,
        service.client() as http,
    ):
        assert http.get("/v1/streams", headers={"Authorization": "Token any"}).status_code == 200
        assert http.post("/v1/keys", json={"roles": ["push"]}).status_code == 409
        service.admin = http.post("/v1/keys", json={"roles": ["admin"]}).json()
        assert http.get("/v1/streams").status_code == 401
        yield service


@pytest.fixture(scope="module")
def http(keyed):
    with keyed.client() as client:
        yield client


@pytest.fixture
def make(keyed, http):
    def make(*roles, **rest):
        response = http.post("/v1/keys", json={"roles": roles, **rest}, headers=bearer(keyed.admin))
        assert response.status_code == 201, response.text
        return response.json()

    return make


def test_every_route_has_a_rule_or_is_known_to_hold_no_data():
    assert [r.path for r in ROUTES if r not in GUARDED and not OPEN.fullmatch(r.path)] == []


def test_only_an_admin_changes_how_a_stream_is_read(http, keyed, make):
    url, sensor, admin = "/v1/streams/read-so", bearer(make("push")), bearer(keyed.admin)

    def push(query, key, count=1):
        samples = [{"flow": 0, "temp": -200, "uptime": 5}] * count
        return http.post(f"{url}/samples?{query}", json=samples, headers=key)

    def latest():
        return http.get(f"{url}/samples?last=1", headers=admin).json()["samples"][0]["values"]

    assert push("missing=-200", sensor, 1000).status_code == 200
    assert push("missing=-200&ignore=temp", sensor).status_code == 200
    before = http.get(url, headers=admin).json()
    stored = "missing=0", "timezone=Asia/Tokyo", "date_order=mdy", "decimal=comma", "tags=a"
    for query in *stored, "keep=uptime", "name_field=site&value_field=flow":
        assert push(query, sensor).status_code == 403, query
    assert http.get(url, headers=admin).json() == before

    assert push("missing=0&tags=uptime", admin).status_code == 200
    assert latest() == [None, -200]
    undone = http.patch(url, json={"missing": [-200], "tags": []}, headers=admin).json()
    assert (undone["schema"]["missing"], undone["schema"].get("declared")) == (["-200"], None)
    push("ignore=uptime", sensor)
    assert latest() == [0, None]
    assert "missing" not in http.patch(url, json={"missing": None}, headers=admin).json()["schema"]
    assert http.patch(url, json={"timezone": "Mars"}, headers=admin).json()["field"] == "timezone"
    events = http.get(f"{url}/events", headers=admin).json()["events"]
    changes = [event["changes"]["missing"] for event in events if event["kind"] == "schema"]
    assert [change["after"] for change in changes] == [["0"], ["-200"], []]
    assert changes[0]["before"] == ["-200"]
    http.delete(url, headers=admin)


def test_no_guarded_route_answers_without_a_valid_key(http):
    for headers in {}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff"}:
        assert {call(http, route, headers) for route in GUARDED} == {401}
    assert http.get("/v1/streams").headers["www-authenticate"] == "Bearer"
    assert http.get("/readyz").status_code == 200


@pytest.mark.parametrize(
    ("roles", "powers"),
    [
        (["push"], {"push"}),
        (["read"], {"read"}),
        (["label"], {"label", "read"}),
        (["push", "read"], {"push", "read"}),
        (["admin"], set(Role)),
    ],
)
def test_a_key_opens_the_routes_of_its_roles_and_no_others(http, make, roles, powers):
    headers = bearer(make(*roles))
    for route in GUARDED:
        status = call(http, route, headers)
        assert (status in (401, 403)) == (route.rule.role not in powers), route.path


def test_read_may_call_no_post_that_changes_a_model_or_its_samples():
    reading = [route for route in GUARDED if route.rule.role == Role.READ]
    posts = {route.name for route in reading if route.methods - {"GET", "HEAD"}}
    assert posts <= {"assign_samples", "draw_map"}


def test_a_prefix_bounds_every_route_and_the_listing(keyed, http, make):
    for name in "a.1", "a.2", "ab", "b.1":
        http.put(f"/v1/streams/{name}", headers=bearer(keyed.admin)).raise_for_status()
    headers = bearer(make("admin", prefix="a."))
    for route in GUARDED:
        assert route.rule.checks_prefix or call(http, route, headers, "b.1") == 403, route.path

    def listed(**query):
        page = http.get("/v1/streams", params=query, headers=headers).json()
        return [stream["name"] for stream in page["streams"]]

    assert listed() == listed(prefix="a") == listed(after="0") == ["a.1", "a.2"]
    assert listed(name=["a.2", "b.1", "a.1"]) == ["a.2", "a.1"]
    assert http.get("/v1/streams/a.1", auth=("any", headers["Authorization"][7:])).is_success
    assert listed(prefix="a.2") == ["a.2"]
    assert listed(after="a.2") == listed(after="b") == []
    assert http.get("/v1/streams?prefix=b", headers=headers).status_code == 403
    assert http.post("/v1/streams/a.3/samples", json=[[1]], headers=headers).status_code == 200


def test_revoking_takes_effect_at_once_and_ends_an_event_stream(keyed, http, make):
    key = make("admin", prefix="followed")
    http.put("/v1/streams/followed", headers={"Authorization": f"Token {key['key']}"})
    following = bearer(key) | {"Accept": "text/event-stream"}
    with http.stream("GET", "/v1/streams/followed/events", headers=following) as events:
        assert events.status_code == 200
        http.delete(f"/v1/keys/{key['id']}", headers=bearer(keyed.admin)).raise_for_status()
        assert http.get("/v1/streams/followed", headers=bearer(key)).status_code == 401
        events.read()


def test_the_commands_manage_keys_but_keep_the_last_admin(keyed, http):
    admin = bearer(keyed.admin)
    variables = {"SHOAL_URL": keyed.url, "SHOAL_KEY": keyed.admin["key"]}
    secret = shoal("keys", "create", "--role", "Read", "--name", "wall", **variables).stdout.strip()
    assert http.get("/v1/streams", headers=bearer({"key": secret})).status_code == 200
    key_id, *_, name = shoal("keys", "list", **variables).stdout.splitlines()[-1].split()
    assert name == "wall"
    assert shoal("keys", "revoke", key_id, **variables).returncode == 0
    assert http.get("/v1/streams", headers=bearer({"key": secret})).status_code == 401
    for key in http.get("/v1/keys", headers=admin).json()["keys"][::-1]:
        if key["roles"] == ["admin"] and not key["prefix"]:
            status = http.delete(f"/v1/keys/{key['id']}", headers=admin).status_code
            assert status == (409 if key["id"] == keyed.admin["id"] else 204)


def test_a_secret_reaches_neither_redis_nor_a_log_nor_a_listing(keyed, http, make):
    secret, admin = make("read")["key"], bearer(keyed.admin)
    http.delete(f"/v1/keys/{secret}?key={secret}", headers=admin)
    http.get(f"/v1/streams/{secret}", headers=admin | {"X-Request-ID": "the-last"})
    wait_for(lambda: "the-last" in keyed.log.read_text())
    with redis.Redis.from_url(keyed.redis_url) as store:
        stored = repr(store.hgetall("shoal:api-keys"))
    for text in stored, keyed.log.read_text(), http.get("/v1/keys", headers=admin).text:
        assert secret[6:] not in text and keyed.admin["key"][6:] not in text


def test_a_revoked_key_stays_out_while_redis_is_frozen(keyed, http, make):
    key = make("read")
    assert http.get("/metrics", headers=bearer(key)).status_code == 200
    http.delete(f"/v1/keys/{key['id']}", headers=bearer(keyed.admin)).raise_for_status()
    (store,) = keyed.children("redis")
    store.suspend()
    try:
        assert http.get("/metrics", headers=bearer(key)).status_code == 503
    finally:
        store.resume()
    wait_for(lambda: http.get("/readyz").is_success)


def test_neither_two_revocations_at_once_nor_an_emptied_redis_open_the_server(tmp_path):
    async def check(store):
        settings, admin = ServerSettings(data_dir=tmp_path / "data"), Grant(roles=["admin"])
        workers = [Keyring(store, settings) for _ in range(2)]
        keys = [await workers[0].create(admin) for _ in workers]
        revoking = (worker.revoke(key.id) for worker, key in zip(workers, keys, strict=True))
        outcomes = await asyncio.gather(*revoking, return_exceptions=True)
        assert {type(each) for each in outcomes} == {Conflict, type(None)}
        await store.flushall()
        for worker in *workers, Keyring(store, settings):
            with pytest.raises(Unauthenticated, match="had keys"):
                await worker.grant_for("")

    async def run(url):
        async with connect(url) as store:
            await check(store)

    with RedisServer(tmp_path) as server:
        asyncio.run(run(server.url))


def test_requests_that_come_together_renew_a_grant_only_once(tmp_path, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("shoal.engine.keyring.time", clock)

    async def look_ups(server):
        async with connect(server.url) as store:
            keyring = Keyring(store, ServerSettings(data_dir=tmp_path))
            await keyring.grant_for("")
            clock.monotonic = lambda: 0.4
            await asyncio.gather(*(keyring.grant_for("") for _ in range(20)))
        return server.client.info("commandstats")["cmdstat_hlen"]["calls"]

    with RedisServer(tmp_path) as server:
        assert asyncio.run(look_ups(server)) == 2


def test_openapi_states_each_routes_role(http):
    document = http.get("/openapi.json").json()
    assert document["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
    push = document["paths"]["/v1/streams/{stream}/samples"]["post"]
    assert push["security"] == [{"key": ["push"]}]
    assert "security" not in document["paths"]["/healthz"]["get"]


@pytest.mark.parametrize(
    "variables",
    [
        {"SHOAL_HOST": "0.0.0.0"},
        {"SHOAL_HOST": "0.0.0.0", "SHOAL_ADMIN_KEY": "guessable"},
        {"SHOAL_ALLOWED_HOSTS": "shoal.example.org"},
    ],
)
def test_serving_other_machines_without_a_good_key_is_refused(tmp_path, variables):
    ended = shoal("serve", "--port", 0, "--data-dir", tmp_path, **variables)
    assert ended.returncode == 1
    assert "export SHOAL_ADMIN_KEY=" in ended.stderr and "guessable" not in ended.stderr


def test_an_influx_write_is_held_to_its_keys_prefix(http, make):
    token = {"Authorization": f"Token {make('push', prefix='plant')['key']}"}
    reader = bearer(make("read"))
    assert http.post("/write", content="other a=1", headers=token).status_code == 403
    mixed = http.post("/api/v2/write", content="plant a=1\nother a=1", headers=token)
    assert mixed.status_code == 422 and "partial write" in mixed.json()["message"]
    assert http.get("/v1/streams/other", headers=reader).status_code == 404
    as_password = {"u": "any", "p": token["Authorization"][6:]}
    assert http.post("/write", content="plant a=1", params=as_password).status_code == 204
    assert http.get("/v1/streams/plant", headers=reader).json()["samples_seen"] == 2
    assert http.get("/metrics", params=as_password).status_code == 401


def test_an_influx_write_past_the_limit_of_streams_says_what_it_left_out(keyed, http):
    lines = "\n".join(f"many,n={number} a=1" for number in range(21))
    refused = http.post("/write", content=lines, headers=bearer(keyed.admin))
    assert refused.status_code == 400 and "SHOAL_MAX_STREAMS" in refused.json()["error"]
    made = http.get("/v1/streams?prefix=many", headers=bearer(keyed.admin)).json()["streams"]
    assert f"{21 - len(made)} points in" in refused.json()["error"]
    for stream in made:
        http.delete(f"/v1/streams/{stream['name']}", headers=bearer(keyed.admin))
