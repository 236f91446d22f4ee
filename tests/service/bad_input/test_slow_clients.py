"""Clients that stall, or ask for much at once, against a worker under a memory cap."""

import gzip
import io
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest

from shoal.limits import MAX_BODY_BYTES, MAX_HEAD_BYTES

NPY = {"Content-Type": "application/x-npy"}


def npy(rows):
    file = io.BytesIO()
    np.save(file, rows)
    return file.getvalue()


@pytest.fixture
def send(capped):
    """Sends the start of a request on a connection of its own, which stays open."""

    def send(line, *headers, body=b""):
        address = capped.base_url.host, capped.base_url.port
        connection = connections.enter_context(socket.create_connection(address, 30))
        head = [f"{line} HTTP/1.1", f"Authorization: {capped.headers['authorization']}", *headers]
        connection.sendall("\r\n".join([*head, "", ""]).encode() + body)
        return connection

    with ExitStack() as connections:
        yield send


@pytest.fixture(scope="module")
def wide(capped):
    """A stream whose one page is 20 MB."""
    url = "/v1/streams/wide"
    capped.put(url, json={"algorithm": "kmeans", "k": 1}).raise_for_status()
    rows = np.random.default_rng(0).normal(size=(10_000, 100))
    capped.post(f"{url}/samples", content=npy(rows), headers=NPY).raise_for_status()
    yield url
    capped.delete(url)


def test_readers_that_stall_are_dropped_to_make_room(capped, send, wide):
    page = f"{wide}/samples?limit=10000"
    readers = [send(f"GET {page}") for _ in range(16)]
    assert {reader.recv(12)[-3:] for reader in readers} <= {b"200", b"429"}
    assert len(capped.get(page).json()["samples"]) == 10_000
    taken = 0
    while chunk := readers[0].recv(2**20):
        taken += len(chunk)
    assert taken < 15e6


def test_bodies_count_as_what_they_inflate_to(capped, wide):
    body = gzip.compress(b"[[0" + b",0" * 99 + b"]" + b" " * (MAX_BODY_BYTES - 999) + b"]")

    def assign(_):
        headers = {"Content-Encoding": "gzip"}
        return capped.post(f"{wide}/assign", content=body, headers=headers).status_code

    with ThreadPoolExecutor(30) as pool:
        assert {200} <= set(pool.map(assign, range(30))) <= {200, 429}


@pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces the cap")
def test_json_that_finds_no_memory_is_to_be_sent_again_and_not_called_invalid():
    code = """
import psutil
from shoal.errors import Overloaded
from shoal.formats.readers.json import read_json, read_ndjson

body, process = b"[[0]" + b" " * 2**24 + b"]", psutil.Process()
process.rlimit(psutil.RLIMIT_DATA, [process.memory_info().data + 2**27] * 2)
for read in read_json, read_ndjson:
    try:
        read(body)
    except Overloaded as error:
        print(error.status)
"""
    assert subprocess.check_output([sys.executable, "-c", code]).split() == [b"429", b"429"]


def test_uploads_that_stall_under_one_key_leave_room_for_another(capped, send, stream):
    other = capped.post("/v1/keys", json={"roles": ["push"]}).json()["key"]
    for _ in range(8):
        length = f"Content-Length: {MAX_BODY_BYTES}"
        send(f"POST /v1/streams/{stream}/samples", length, body=bytes(MAX_BODY_BYTES - 1))
    headers = NPY | {"Authorization": f"Bearer {other}"}
    pushed = capped.post(
        f"/v1/streams/{stream}/samples", content=npy(np.ones((5000, 8))), headers=headers
    )
    assert pushed.status_code == 200


def test_headers_without_end_close_the_connection(capped):
    address = capped.base_url.host, capped.base_url.port
    with socket.create_connection(address, 5) as connection, suppress(ConnectionError):
        connection.sendall(b"GET /healthz HTTP/1.1\r\nA: " + b"a" * 16 * MAX_HEAD_BYTES)
        assert connection.recv(1) == b""
