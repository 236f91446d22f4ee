import asyncio
import inspect
import socket
import subprocess
import sys
import threading
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from shoal.client import AsyncClient, Client
from shoal.errors import Invalid, NotFound, Unavailable

PLAIN = {"algorithm": "leader_follower", "threshold": 1, "scaling": "none"}
X = np.array([[0, 0], [10, 10], [0.5, 0], [20, 20], [10, 10.5]])


@pytest.fixture
def client(service, stream):
    with Client(service.url) as client:
        client.create(stream, **PLAIN)
        yield client


def test_both_clients_have_the_same_methods():
    def methods(kind):
        return {n: inspect.signature(m).parameters for n, m in vars(kind).items() if n[0] != "_"}

    assert methods(Client) == methods(AsyncClient)


def test_it_loads_nothing_heavy():
    code = "import sys, shoal.client; print({'numba', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize(
    "samples",
    [
        X,
        np.asfortranarray(X, "f4"),
        X.tolist(),
        list(X),
        iter([{"a": a, "温度": b} for a, b in X]),
        pd.DataFrame(X),
        pd.DataFrame(X, columns=["a", "温度"]),
    ],
    ids=lambda samples: type(samples).__name__,
)
def test_every_kind_of_input_in_batches(client, stream, samples):
    answers = client.push(stream, samples, batch_size=2)
    assert (answers.seq, answers.cluster) == ([0, 1, 2, 3, 4], [0, 1, 0, 2, 1])
    assert client.assign(stream, [[20, 20.5]]).distance == [0.5]


def test_a_frames_times_gaps_and_text(client, stream):
    index = pd.date_range("2024-01-01 01:00", periods=2, freq="min", tz="Europe/Rome")
    columns = {"a": pd.array([1, None], "Int64"), "b": [-200, 2], "site": ["x", None], "y": [0, 1]}
    answers = client.push(stream, pd.DataFrame(columns, index), ignore=["y"], missing=[-200])
    assert answers.left_out == client.state(stream)["left_out"] == {"site": "text"}
    client.push(stream, {"time": datetime(2024, 1, 1, 0, 2, tzinfo=UTC), "a": np.int8(3)})
    stored = [(s["time"] - 1704067200, s["values"]) for s in client.window(stream)]
    assert stored == [(0, [1, None]), (60, [None, 2]), (120, [3, None])]


def test_errors_carry_place_and_remedy(client, stream):
    with pytest.raises(Invalid) as caught:
        client.push(stream, [{"a": 1}, {"a": 2}, {"a": 3}, {"a": "x"}], batch_size=2)
    error = caught.value
    assert (error.row, error.field) == (3, "a")
    assert error.remedy in str(error) and "first 2 samples were applied" in str(error)
    with pytest.raises(Invalid, match="infinite"):
        client.push(stream, {"a": float("inf")})
    with pytest.raises(Invalid):
        client.delete(f"{stream}/clusters/0")
    with pytest.raises(NotFound):
        client.state(f"{stream}-other")


def test_a_key_makes_a_whole_call_repeatable(client, stream):
    first, second = (client.push(stream, X, batch_size=2, idempotency_key="é") for _ in range(2))
    assert first == second and client.state(stream)["samples_seen"] == len(X)


def test_a_lost_reply_is_asked_for_again_and_counts_once(service, client, stream):
    def relay(listener):
        for passes_reply in False, True:
            near, _ = listener.accept()
            with near, socket.create_connection(("127.0.0.1", service.port)) as far:
                while not (sent := near.recv(2**16)).endswith(b"]]"):
                    far.sendall(sent)
                far.sendall(sent)
                reply = far.recv(2**16)
                while not reply.endswith(b"}"):
                    reply += far.recv(2**16)
                near.sendall(reply if passes_reply else b"")

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, args=[listener], daemon=True).start()
        address = f"127.0.0.1:{listener.getsockname()[1]}"
        with Client(address) as unlucky:
            assert unlucky.push(stream, [[1, 2]]).seq == [0]
        with Client(address, timeout=0.05, retries=0) as hasty, pytest.raises(Unavailable):
            hasty.state(stream)
    assert client.state(stream)["samples_seen"] == 1


def test_clusters_critiques_and_events(client, stream):
    client.push(stream, X)
    assert client.name_cluster(stream, 0, "idle")["label"] == "idle"
    assert client.merge_clusters(stream, [1, 2])["id"] == client.cluster(stream, 2)["cluster"]["id"]
    assert client.review(stream, 1)[0]["seq"] in range(5)
    client.critique(stream, [{"seq": 1, "label": "busy"}])
    assert [each["label"] for each in client.critiques(stream)] == ["busy"]
    assert client.change(stream, threshold=2)["settings"]["threshold"] == 2
    assert [each["name"] for each in client.streams(stream)] == [stream]

    earlier = client.events(stream)
    following = client.follow(stream, earlier[-2]["id"])
    assert next(following) == earlier[-1]
    client.retire_cluster(stream, 0)
    assert next(following)["kind"] == "retirement"
    following.close()


def test_the_async_client_waits_for_a_refit(service, stream):
    async def use():
        async with AsyncClient(service.url) as client:
            await asyncio.gather(*(client.push(stream, X + n / 100) for n in range(8)))
            job = await client.refit(stream, "kmeans", k=3)
            labels = await client.refit_labels(stream, job["id"])
            assert (job["status"], len(set(labels["cluster"]))) == ("done", 3)
            await client.adopt(stream, job["id"])
            assert (await client.rollback(stream))["refit"] == job["id"]
            return await anext(client.follow(stream))

    assert asyncio.run(use())["id"] == 1


def test_answers_become_a_frame(client, stream):
    frame = client.push(stream, [[0, 0], [None, None], [9, 9]]).to_frame(list("abc"))
    assert frame["cluster"].to_dict() == {"a": 0, "b": None, "c": 1}
    assert frame["seq"].tolist() == [0, 1, 2]
    assert "seq" not in client.assign(stream, X).to_frame()


def test_projections_and_the_servers_own_routes(client, stream):
    client.push(stream, X)
    assert client.map(stream, window={"last": 3})["samples"]["seq"] == [2, 3, 4]
    assert [each["feature"] for each in client.readings(stream, ["x1"])["readings"]] == ["x1"]
    job = client.project(stream, "classical_mds")
    assert job["result"]["stress"] < 1e-6
    assert client.projection_status(stream, job["id"]) == job
    assert client.cancel_projection(stream, job["id"])["status"] == "done"
    assert client.health() == client.ready() == {"status": "ok"}
    assert "admin" in client.access()["roles"]
    assert client.keys() == []
    assert "shoal_redis_up" in client.metrics()
