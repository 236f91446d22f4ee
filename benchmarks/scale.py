"""Scale on one machine: many streams, many samples, fairness and overload.

python -m benchmarks.scale [PART]...
"""

import argparse
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import redis

from benchmarks.load import Bodies, as_json, as_npy, post
from benchmarks.pushes import blobs, described, one_by_one, serving
from benchmarks.report import print_table
from shoal.store.keys import STREAM_INDEX, Part, key
from tests.servers import Service

FEATURES, CLUSTERS, SECONDS = 8, 6, 3
SENSORS, DAY = 1000, 1440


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


def batches(count: int, rows: int) -> np.ndarray:
    return blobs(count, rows, FEATURES, CLUSTERS)


def megabytes(*sizes: int) -> list[str]:
    return [f"{size / 1e6:,.0f} MB" for size in sizes]


def streams(rig: Rig) -> None:
    """What a sensor costs that keeps a day of readings, one a minute, and the sizing from that.

    The streams are copies of ten that got a day or more, a sample at a time. They are pushed to
    in turn, by a worker that caches them all and by one that caches none.
    """
    costs = {}

    def raise_sensor(number: int) -> None:
        rig.http.put(f"/v1/streams/s-{number}", json={"window_size": DAY}).raise_for_status()
        one_by_one([rig.url(f"s-{number}")], as_json(batches(DAY + 100 * number, 1)))

    def copy(numbers: range) -> None:
        for number in numbers:
            with rig.store.pipeline(transaction=False) as writes:
                writes.zadd(STREAM_INDEX, {f"s-{number}": 0})
                for part in Part:
                    writes.copy(key(f"s-{number % 10}", part), key(f"s-{number}", part))
                writes.execute()

    def rows(uncached: Rig) -> Iterator[list[object]]:
        for name, server, size in ("Yes", rig, 1), ("No", uncached, 1), ("No", uncached, 60):
            bodies, url = as_json(batches(10_000 // size, size)), server.url("s-NUMBER")
            if server is rig:
                one_by_one(
                    [rig.url(f"s-{n}") for n in range(SENSORS)], as_json(batches(SENSORS, 1))
                )
            before = server.processor_seconds()
            rate = post(url, bodies, 64, 2 * SECONDS, SENSORS).requests_per_second
            each = costs[name, size] = (server.processor_seconds() - before) / (rate * 2 * SECONDS)
            yield [name, size, f"{rate:,.0f}/s", *(f"{spent * 1e6:,.0f} µs" for spent in each)]

    def sizing(sensor_bytes: float, cached_bytes: float) -> Iterator[list[object]]:
        for sensors in 10**3, 10**4, 10**5, 10**6:
            loads = [sensors / 60 * costs[way, 1] for way in ("Yes", "No")]
            loads.append(sensors / 3600 * costs["No", 60])
            cores = [", ".join(f"{math.ceil(2 * busy)}" for busy in load) for load in loads]
            memory = (f"{sensors * size / 1e9:,.1f} GB" for size in (sensor_bytes, cached_bytes))
            yield [f"{sensors:,}", *memory, *cores]

    with ThreadPoolExecutor(10) as pool:
        list(pool.map(raise_sensor, range(10)))
    empty = rig.memory()
    copy(range(10, SENSORS))
    sensor_bytes = (rig.memory()[1] - empty[1]) / (SENSORS - 10)
    with serving("--redis-url", rig.service.redis_url, SHOAL_CACHE_MB="1") as second:
        second.redis_url = rig.service.redis_url
        header = ["Cached", "Samples a push", "Pushes", "CPU a push: worker", "Redis"]
        print_table(header, rows(Rig(second)))
    print("\nWorkers and Redis primaries, each with one core that is kept half idle:\n")
    print_table(
        ["Sensors", "Redis", "Workers' caches", "A push a minute, cached", "Not cached",
         "A push an hour, not cached"],
        sizing(sensor_bytes, (rig.memory()[0] - empty[0]) / SENSORS),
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
    part.__name__: part for part in (streams, samples, fairness, overload)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    for part in parser.parse_args().parts or PARTS:
        with serving(SHOAL_CACHE_MB="1024") as service:
            PARTS[part](Rig(service))
        print()


if __name__ == "__main__":
    main()
