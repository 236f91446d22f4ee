"""A service with a disk of 48 MiB, which is mounted for it alone, and with few open files."""

import io
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest

from shoal.store import resources
from tests.servers import Service, wait_for

FILES = 256
OWN_MOUNTS = ("unshare", "--map-root-user", "--mount")


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    if not shutil.which("unshare") or subprocess.run([*OWN_MOUNTS, "true"]).returncode:
        pytest.skip("a mount namespace is needed")
    folder = tmp_path_factory.mktemp("small").resolve()
    (folder / "data").mkdir()
    script = f'mount -t tmpfs -o size=48m none "$0" && ulimit -n {FILES} && exec "$@"'
    program = (*OWN_MOUNTS, "sh", "-c", script, folder / "data", sys.executable, "-m", "shoal")
    variables = {"SHOAL_REFIT_WORKERS": "0"}
    with Service(folder, env=variables, program=program) as service:
        service.disk = Path(f"/proc/{service.process.pid}/root{service.data_dir}")
        yield service


@pytest.fixture
def http(small):
    with small.client() as client:
        yield client


def push(http, stream, rows=1000):
    body = io.BytesIO()
    np.save(body, np.random.default_rng(0).normal(size=(rows, 64)))
    http.put(f"/v1/streams/{stream}", json={"algorithm": "kmeans", "k": 1})
    headers = {"Content-Type": "application/x-npy"}
    return http.post(f"/v1/streams/{stream}/samples", content=body.getvalue(), headers=headers)


def status(http):
    return http.get("/readyz").json()["status"]


def test_deletes_work_on_a_disk_that_something_else_has_filled(small, http):
    """This comes first, while the log is too short for a rewrite of it to make room."""
    push(http, "kept", 10).raise_for_status()
    push(http, "spare").raise_for_status()
    wait_for((small.disk / "reserve").exists)
    small.process.send_signal(signal.SIGSTOP)  # or the reserve's room would be filled too
    with suppress(OSError):
        (small.disk / "other").write_bytes(bytes(48 * 2**20))
    try:
        for route in "events", "critiques", "refits", "alarms":  # each adds to the metrics' files
            http.get(f"/v1/streams/kept/{route}").raise_for_status()
    finally:
        small.process.send_signal(signal.SIGCONT)
    wait_for(lambda: status(http) == "full")
    small.children("redis")[0].kill()
    wait_for(lambda: http.delete("/v1/streams/spare").status_code == 204)
    assert push(http, "kept", 10).status_code == 503
    (small.disk / "other").unlink()
    wait_for(lambda: status(http) == "ok")
    assert push(http, "kept", 10).json()["first_seq"] == 10


def test_a_disk_that_fills_stops_writes_in_time_and_deleting_cures_it(small, http):
    store = small.children("redis")[0]

    def refusal():
        """One that lasts: at first, a rewrite of the log may make room again."""
        answer = push(http, "large")
        return answer.is_error and status(http) == "full" and answer

    refused = wait_for(refusal)
    assert refused.status_code == 503 and "disk" in refused.json()["detail"]
    assert http.get("/v1/streams/large/samples?last=1").status_code == 200
    assert http.delete("/v1/streams/large", headers={"Idempotency-Key": "k"}).status_code == 204
    wait_for(lambda: push(http, "next", 10).is_success)
    assert store.is_running()


def test_silent_connections_give_way_to_new_ones(small):
    with ExitStack() as silent:
        for _ in range(FILES + 50):
            silent.enter_context(socket.create_connection(("127.0.0.1", small.port)))
        with small.client() as http:
            wait_for(lambda: answers(http), 5)  # sooner than they would time out


def answers(http):
    with suppress(httpx.TransportError):
        return http.get("/healthz").is_success
    return False


def test_it_stays_ready_when_its_temporary_files_are_cleaned_away(small, http):
    shutil.rmtree(small.disk / "run")
    assert status(http) == "ok"
    wait_for(lambda: http.get("/metrics").is_success)


def test_redis_is_sized_by_the_machine_and_its_control_groups(service, tmp_path):
    if service.children("redis"):
        assert 0 < service.store("").info()["maxmemory"] < psutil.virtual_memory().total / 2
    files = {
        "proc/self/cgroup": "0::/pod/shoal\n4:memory:/old\n",
        "sys/fs/cgroup/pod/shoal/memory.max": "max\n",
        "sys/fs/cgroup/pod/memory.max": "1000\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert resources.cgroup_limits(tmp_path) == [1000, 2000]


def test_a_busy_worker_of_a_killed_service_does_not_keep_the_port(small):
    small.children("serving.web")[0].suspend()
    small.process.kill()
    small.process.wait()
    with small.start().client() as http:
        assert status(http) == "ok"
