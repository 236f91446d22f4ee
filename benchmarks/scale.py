"""Scale on one machine: a contended stream, many streams, many samples, fairness and overload.

python -m benchmarks.scale [PART]...
"""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import redis

from benchmarks.load import Bodies, as_json, as_npy, post
from benchmarks.pushes import blobs, described
from benchmarks.report import best_time, print_table
from shoal.store.keys import STREAM_INDEX, Part, key
from tests.servers import Service

FEATURES, CLUSTERS, SECONDS = 8, 6, 3


class Rig:
    """One web worker and its managed Redis."""

    def __init__(self, service: Service) -> None:
        self.service, self.http = service, service.client()
        self.store = redis.Redis.from_url(service.redis_url)
        (self.worker,) = service.children("serving.web")

    def url(self, stream: str) -> str:
        return f"{self.service.url}/v1/streams/{stream}/samples"

    def push(self, stream: str, bodies: Bodies, number: int = 0, **headers: str) -> httpx.Response:
        body = bodies.each[number % len(bodies.each)]
        headers["content-type"] = bodies.content_type
        return self.http.post(self.url(stream), content=body, headers=headers)

    def memory(self) -> tuple[int, int]:
        """Bytes in the worker and in Redis."""
        return self.worker.memory_info().rss, self.store.info("memory")["used_memory"]

    def processor_seconds(self) -> np.ndarray:
        """Of the worker and of Redis."""
        used = self.store.info("cpu")
        in_redis = used["used_cpu_sys"] + used["used_cpu_user"]
        return np.array([sum(self.worker.cpu_times()[:2]), in_redis])


@contextmanager
def serving(*arguments: str) -> Iterator[Service]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(Path(folder), *arguments, env={"SHOAL_REFIT_WORKERS": "0"}) as service,
    ):
        yield service


def batches(count: int, rows: int) -> np.ndarray:
    return blobs(count, rows, FEATURES, CLUSTERS)


def megabytes(*sizes: int) -> list[str]:
    return [f"{size / 1e6:,.0f} MB" for size in sizes]


def contention(rig: Rig) -> None:
    """A load for each worker, as workers that share a port may not share its connections."""

    def rate(urls: list[str], bodies: Bodies, connections: int) -> float:
        with ThreadPoolExecutor() as pool:
            loads = pool.map(lambda url: post(url, bodies, connections // 2, SECONDS), urls)
            return sum(load.requests_per_second for load in loads)

    def rows(second: Service) -> Iterator[list[object]]:
        rig.push("hot", as_npy(batches(1, 5000))).raise_for_status()
        own, other = rig.url("hot"), f"{second.url}/v1/streams/hot/samples"
        for size, connections in (1, 2), (1, 64), (1000, 8):
            bodies = as_json(batches(20_000 // size, size))
            one, two = (rate(urls, bodies, connections) for urls in ([own, own], [own, other]))
            yield [size, connections, f"{one:,.0f}/s", f"{two:,.0f}/s", f"{two / one:.0%}"]

    with serving("--redis-url", rig.service.redis_url) as second:
        print_table(["Samples a push", "Connections", "One worker", "Two", "Kept"], rows(second))


def streams(rig: Rig) -> None:
    """Copies of one stream that has seen 5,000 samples, without its window, pushed to in turn."""

    def copy(numbers: range) -> None:
        with rig.store.pipeline(transaction=False) as writes:
            for name in (f"s-{number}" for number in numbers):
                writes.zadd(STREAM_INDEX, {name: 0})
                for part in Part.HEAD, Part.MODEL:
                    writes.copy(key("s-0", part), key(name, part))
            writes.execute()

    def list_all() -> None:
        after = {}
        while name := rig.http.get("/v1/streams", params={"limit": 1000, **after}).json()["next"]:
            after = {"after": name}

    def rows() -> Iterator[list[object]]:
        rig.push("s-0", as_npy(batches(1, 5000))).raise_for_status()
        for count, size, seconds in (100, 1, 3), (100, 60, 3), (1000, 1, 4), (10_000, 1, 24):
            copy(range(1, count))
            bodies, before = as_json(batches(10_000 // size, size)), rig.processor_seconds()
            rate = post(rig.url("s-NUMBER"), bodies, 64, seconds, count).requests_per_second
            each = (rig.processor_seconds() - before) / (rate * seconds)
            listing = best_time(lambda: rig.http.get("/v1/streams")), best_time(list_all)
            yield [
                f"{count:,}",
                size,
                f"{rate:,.0f}/s",
                " + ".join(f"{spent * 1e6:,.0f}" for spent in each),
                *megabytes(*rig.memory()),
                " / ".join(f"{spent * 1000:.0f}" for spent in listing),
            ]

    print_table(
        ["Streams", "Samples a push", "Pushes", "CPU a push, worker + Redis, µs", "Worker", "Redis",
         "Listing 100 / all, ms"],
        rows(),
    )  # fmt: skip


def samples(rig: Rig) -> None:
    """Every push has an Idempotency-Key, since those are stored too."""

    def rows() -> Iterator[list[object]]:
        bodies = as_npy(batches(50, 10_000))
        for number in range(1, 2001):
            rig.push("long", bodies, number, **{"Idempotency-Key": str(number)}).raise_for_status()
            if number in (200, 500, 1000, 2000):
                yield [f"{number // 100} million", *megabytes(*rig.memory())]

    print_table(["Samples", "Worker", "Redis"], rows())


def fairness(rig: Rig) -> None:
    def rows() -> Iterator[list[object]]:
        light = as_json(batches(5000, 1))
        yield ["None", "", described(post(rig.url("light"), light, 1, SECONDS))]
        for size, connections in (1, 256), (1000, 16), (50_000, 4):
            heavy = as_json(batches(max(2, 20_000 // size), size))
            with ThreadPoolExecutor() as pool:
                flood = pool.submit(post, rig.url("heavy"), heavy, connections, SECONDS + 1)
                time.sleep(0.5)
                load = post(rig.url("light"), light, 1, SECONDS)
            flow = f"{flood.result().requests_per_second * size:,.0f}/s"
            yield [f"{connections} connections, {size:,} a push", flow, described(load)]

    print_table(["Heavy stream", "Its samples", "Light stream, p50 / p99"], rows())


def overload(rig: Rig) -> None:
    def rows() -> Iterator[list[object]]:
        bodies = as_npy(batches(1, 100_000))
        for clients in 4, 32, 96:
            with ThreadPoolExecutor(clients) as pool:
                pushes = [pool.submit(rig.push, "flooded", bodies) for _ in range(2 * clients)]
                peak = 0
                while not all(push.done() for push in pushes):
                    peak = max(peak, rig.worker.memory_info().rss)
                    time.sleep(0.02)
            statuses = Counter(push.result().status_code for push in pushes)
            assert statuses.keys() <= {200, 429}, statuses
            yield [clients, statuses[200], statuses[429], *megabytes(peak)]

    print_table(["Clients, 6.4 MB a push", "200", "429", "Worker at most"], rows())


PARTS: dict[str, Callable[[Rig], None]] = {
    part.__name__: part for part in (contention, streams, samples, fairness, overload)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    for part in parser.parse_args().parts or PARTS:
        with serving() as service:
            PARTS[part](Rig(service))
        print()


if __name__ == "__main__":
    main()
