"""Pushes over HTTP beside the baseline, both with a write to disk before each answer.

python -m benchmarks.pushes fleet | hot | real FOLDER... | workers

Each figure is the median of several runs, in which the two sides take turns.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

import numpy as np
import redis

from benchmarks import baseline
from benchmarks.load import Bodies, Load, as_json, as_npy, post
from benchmarks.report import print_table
from benchmarks.streams import load_streams
from tests.servers import Service

Row = list[object]

HEADER = ["Work", "Baseline", "Shoal", "Ratio", "Its range"]
FLEET, FLEET_FEATURES, FLEET_HISTORY = 1000, 8, 600


def blobs(batches: int, rows: int, features: int, clusters: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(clusters, features)) * 10
    members = rng.integers(clusters, size=(batches, rows))
    return centers[members] + rng.normal(size=(batches, rows, features))


def described(load: Load) -> str:
    return f"{load.requests_per_second:,.0f}/s, {load.p50_ms:.1f} / {load.p99_ms:.1f} ms"


@contextmanager
def serving(*arguments: str, **variables: str) -> Iterator[Service]:
    """With no refit worker, as one that is starting would take a core."""
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(folder, *arguments, env={"SHOAL_REFIT_WORKERS": "0"} | variables) as service,
    ):
        yield service


def one_by_one(urls: Sequence[str], bodies: Bodies, keyed: bool = False) -> float:
    """Requests a second, on one connection. Each body is sent once, to the URLs in turn."""
    line = HTTPConnection(urlsplit(urls[0]).netloc)
    targets = [url.split("/", 3)[3] for url in urls]
    started = time.perf_counter()
    for body, target in zip(bodies.each, itertools.cycle(targets)):
        key = {"Idempotency-Key": str(time.time_ns())} if keyed else {}
        line.request("POST", f"/{target}", body, {"Content-Type": bodies.content_type} | key)
        with line.getresponse() as response:
            if (reply := response.read()) and response.status != 200:
                raise RuntimeError(reply)
            if skipped := response.getheader("Shoal-Skipped-Reason"):
                raise RuntimeError(skipped)
    line.close()
    return len(bodies.each) / (time.perf_counter() - started)


def in_turns(runs: int, *sides: Callable[[], float]) -> np.ndarray:
    """Each side's rate in each run, (sides, runs)."""
    return np.array([[side() for side in sides] for _ in range(runs)]).T


def compared(work: str, before: np.ndarray, rates: np.ndarray) -> Row:
    ratios = rates / before
    medians = (f"{median(side):,.0f}/s" for side in (before, rates))
    return [work, *medians, f"{median(ratios):.2f}x", f"{min(ratios):.2f} to {max(ratios):.2f}"]


class Race:
    def __init__(self, service: Service, options: argparse.Namespace) -> None:
        self.service, self.options, self.http = service, options, service.client()

    def url(self, stream: object) -> str:
        return f"{self.service.url}/v1/streams/{stream}/samples"

    def fresh(self, history: np.ndarray | None = None) -> str:
        """The URL of a new stream that has seen `history`."""
        self.http.delete("/v1/streams/hot")
        if history is not None:
            one_by_one([self.url("hot")], as_npy(history[None]))
        return self.url("hot")

    def rate(self, url: str, bodies: Bodies, connections: int, streams: int = 1) -> float:
        return post(url, bodies, connections, self.options.seconds, streams).requests_per_second

    def fleet(self) -> None:
        """Streams with 6 regimes, which have each seen 600 samples."""
        x = blobs(FLEET, FLEET_HISTORY + 40, FLEET_FEATURES, 6)
        urls = [self.url(f"sensor-{number}") for number in range(FLEET)]
        one_by_one(urls, as_npy(x[:, :FLEET_HISTORY]))
        later = x[:, FLEET_HISTORY:].swapaxes(0, 1)
        singles, clock = as_json(later.reshape(-1, 1, FLEET_FEATURES)), itertools.count(10**9)
        fields = ",".join(f"x{column}={{:.5f}}" for column in range(FLEET_FEATURES))

        def influx() -> float:
            writes = [
                "\n".join(f"sensor-{n} {fields.format(*row)} {at}" for n, row in enumerate(rows))
                for rows, at in zip(later[:10].tolist(), clock, strict=False)
            ]
            url = f"{self.service.url}/api/v2/write?precision=s"
            return FLEET * one_by_one([url], Bodies("text/plain", [w.encode() for w in writes]))

        with baseline.running() as peer:
            before, single, points = in_turns(
                self.options.runs,
                lambda: self.rate(peer.fresh(), singles, 64),
                lambda: self.rate(self.url("sensor-NUMBER"), singles, 64, FLEET),
                influx,
            )
        print_table(
            HEADER,
            [
                compared("1,000 streams, a sample a request, 64 connections", before, single),
                compared("The same, by InfluxDB writes of 1,000 series", before, points),
            ],
        )
        print()
        print_table(["Append-only file for a sample of 8 features", "Bytes"], self._logged())

    def _logged(self) -> Iterator[Row]:
        x = blobs(1, FLEET_HISTORY + 2048, FLEET_FEATURES, 6)[0]
        singles = as_json(x[FLEET_HISTORY:, None])
        with redis.Redis.from_url(self.service.redis_url) as store:
            store.config_set("auto-aof-rewrite-percentage", 0)
            for keyed in False, True:
                url = self.fresh(x[:FLEET_HISTORY])
                before = store.info("persistence")["aof_current_size"]
                one_by_one([url], singles, keyed)
                written = store.info("persistence")["aof_current_size"] - before
                way = "With an `Idempotency-Key`" if keyed else "With no key"
                yield [f"{way}, checkpoints included", round(written / len(singles.each))]

    def hot(self) -> None:
        """One stream of 32 round clusters. Rates are of samples."""
        x = blobs(51, 1000, self.options.features, 32)
        history, batches = x[0], x[1:]
        json, npy = as_json(batches), as_npy(batches)
        singles = as_json(batches.reshape(-1, 1, x.shape[2])[:20_000])
        with baseline.running() as peer:
            before, by_json, by_npy, one_before, one = in_turns(
                self.options.runs,
                lambda: 1000 * self.rate(peer.fresh(), json, 4),
                lambda: 1000 * self.rate(self.fresh(history), json, 4),
                lambda: 1000 * self.rate(self.fresh(history), npy, 4),
                lambda: self.rate(peer.fresh(), singles, 64),
                lambda: self.rate(self.fresh(history), singles, 64),
            )
        print_table(
            HEADER,
            [
                compared("JSON batches of 1,000, 4 connections", before, by_json),
                compared("`.npy` batches of 1,000, 4 connections", before, by_npy),
                compared("Single samples, 64 connections", one_before, one),
            ],
        )

    def real(self) -> None:
        """Each stream from its first sample, in JSON batches of 1,000 on one connection."""
        ratios = []

        def rate(fresh: Callable[[], str], bodies: Bodies, rows: int) -> float:
            return one_by_one([fresh()], bodies) * rows / len(bodies.each)

        def rows(peer: baseline.Baseline) -> Iterator[Row]:
            for stream in itertools.chain(*map(load_streams, self.options.folders)):
                x = np.nan_to_num(stream.x[: self.options.rows])  # the baseline takes no gaps
                bodies = as_json([x[at : at + 1000] for at in range(0, len(x), 1000)])
                sides = (partial(rate, fresh, bodies, len(x)) for fresh in (peer.fresh, self.fresh))
                before, rates = in_turns(self.options.runs, *sides)
                ratios.append(median(rates / before))
                yield compared(f"{stream.name}, {len(x):,} by {x.shape[1]}", before, rates)
            yield ["Median", "", "", f"{median(ratios):.2f}x", ""]

        with baseline.running() as peer:
            print_table(HEADER, rows(peer))

    def workers(self) -> None:
        """Two instances on one Redis and one stream, each with half of the connections."""

        def rate(urls: list[str], bodies: Bodies, connections: int) -> float:
            with ThreadPoolExecutor() as pool:
                return sum(pool.map(lambda url: self.rate(url, bodies, connections // 2), urls))

        def rows(other: str) -> Iterator[Row]:
            for size, connections in (1, 2), (1, 64), (1000, 2), (1000, 8):
                x = blobs(20_000 // size, size, 8, 6)
                own, bodies = self.fresh(x.reshape(-1, 8)[:5000]), as_json(x)
                sides = (partial(rate, [own, url], bodies, connections) for url in (own, other))
                work = f"{size:,} a push, {connections} connections"
                yield compared(work, *in_turns(self.options.runs, *sides))

        with serving("--redis-url", self.service.redis_url) as second:
            other = f"{second.url}/v1/streams/hot/samples"
            print_table(["Work", "One worker", "Two", *HEADER[3:]], rows(other))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["fleet", "hot", "real", "workers"])
    parser.add_argument("folders", nargs="*", type=Path, help="of labelled streams, for `real`")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2, help="of a run")
    parser.add_argument("--features", type=int, default=16, help="for `hot`")
    parser.add_argument("--rows", type=int, default=20_000, help="the most of a `real` stream")
    options = parser.parse_args()
    with serving() as service:
        getattr(Race(service, options), options.part)()


if __name__ == "__main__":
    main()
