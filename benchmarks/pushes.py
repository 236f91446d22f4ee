"""Pushes over HTTP beside River behind FastAPI, both with a write to disk before each answer.

python -m benchmarks.pushes PATH/baseline_service.py
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import httpx
import numpy as np
import redis

from benchmarks.load import Bodies, Load, as_json, as_npy, post
from benchmarks.report import print_table
from shoal.store import managed
from shoal.store.keys import Part, key
from tests.servers import Service

NO_REFITS = {"SHOAL_REFIT_WORKERS": "0"}  # one that is starting would take a core


def blobs(batches: int, rows: int, features: int, clusters: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(clusters, features)) * 10
    members = rng.integers(clusters, size=(batches, rows))
    return centers[members] + rng.normal(size=(batches, rows, features))


@contextmanager
def baseline(source: Path) -> Iterator[str]:
    """The URL of a fresh baseline, on a Redis that is set up as Shoal's is."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        store = managed.start(Path(folder))
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", f"{source.stem}:app", "--app-dir", source.parent,
             "--port", str(port), "--no-access-log", "--log-level", "critical"],
            env=os.environ | {"REDIS_URL": managed.socket_url(Path(folder))},
        )  # fmt: skip
        try:
            url = f"http://127.0.0.1:{port}"
            with httpx.Client(transport=httpx.HTTPTransport(retries=6)) as patient:
                patient.post(f"{url}/empty").raise_for_status()
            yield f"{url}/samples"
        finally:
            for process in server, store:
                process.kill()
                process.wait()


class Race:
    def __init__(self, service: Service, options: argparse.Namespace) -> None:
        self.service, self.options = service, options
        self.http = service.client()

    def shoal(
        self, history: np.ndarray, bodies: Bodies, connections: int, streams: int = 1
    ) -> Load:
        """The load on new streams that have each seen `history`."""
        paths = [f"/v1/streams/race-{number}" for number in range(streams)]
        npy = as_npy(history[None])
        for path in paths:
            self.http.put(path, json={"algorithm": self.options.algorithm}).raise_for_status()
            headers = {"content-type": npy.content_type}
            self.http.post(f"{path}/samples", content=npy.each[0], headers=headers)
        url = f"{self.service.url}/v1/streams/race-NUMBER/samples"
        load = post(url, bodies, connections, self.options.seconds, streams)
        self.bytes_a_sample = self.window_bytes(paths[0])
        for path in paths:
            self.http.delete(path)
        return load

    def window_bytes(self, path: str) -> float:
        state = self.http.get(path).json()
        with redis.Redis.from_url(self.service.redis_url) as store:
            used = store.memory_usage(key(state["name"], Part.WINDOW), samples=0)
        return used / min(state["samples_seen"], state["settings"]["window_size"])

    def row(self, features: int, clusters: int) -> list[object]:
        batches = blobs(51, 1000, features, clusters)
        history, batches = batches[0], batches[1:]
        singles = as_json(batches.reshape(-1, 1, features)[:20_000])
        seconds, connections = self.options.seconds, self.options.connections
        with baseline(self.options.baseline) as url:
            one_before = post(url, singles, 64, seconds)
            # For longer, to count enough of its slow requests.
            before = post(url, as_json(batches), connections, 2 * seconds).requests_per_second
        json = self.shoal(history, as_json(batches), connections).requests_per_second
        npy = self.shoal(history, as_npy(batches), connections).requests_per_second
        window = self.bytes_a_sample / (8 * features)
        one = self.shoal(history, singles, 64)
        return [
            features,
            clusters,
            f"{before:.1f}k",
            f"{json:.0f}k ({json / before:.0f}x)",
            f"{npy:.0f}k ({npy / before:.0f}x)",
            described(one_before),
            f"{described(one)} ({one.requests_per_second / one_before.requests_per_second:.1f}x)",
            f"{window:.2f}x",
        ]

    def single_pushes(self) -> Iterator[list[object]]:
        samples = blobs(20_200, 1, 16, 32)
        history, singles = samples[:200, 0], as_json(samples[200:])
        for connections, streams in (1, 1), (64, 1), (64, 1000):
            load = self.shoal(history, singles, connections, streams)
            window = f"{self.bytes_a_sample / (8 * 16):.2f}x" if streams == 1 else ""
            yield [connections, streams, described(load), window]


def described(load: Load) -> str:
    return f"{load.requests_per_second:,.0f}/s, {load.p50_ms:.1f} / {load.p99_ms:.1f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("--features", type=int, nargs="*", default=[4, 16, 128])
    parser.add_argument("--clusters", type=int, nargs="+", default=[4, 32])
    parser.add_argument("--algorithm", default="auto")
    parser.add_argument("--connections", type=int, default=4, help="for batches")
    parser.add_argument("--seconds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Service(folder, env=NO_REFITS) as service:
        race = Race(service, options)
        print_table(
            ["Features", "Clusters", "Batches: baseline, samples/s", "JSON", "`.npy`",
             "One sample: baseline, p50 / p99", "Shoal", "Window / raw bytes"],
            (race.row(*case) for case in product(options.features, options.clusters)),
        )  # fmt: skip
        print()
        print_table(
            ["Connections", "Streams", "One sample, p50 / p99", "Window / raw bytes"],
            race.single_pushes(),
        )


if __name__ == "__main__":
    main()
