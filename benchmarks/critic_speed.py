"""What a critique and the review queue cost beside a push, over HTTP on a full default window.

python -m benchmarks.critic_speed
"""

import tempfile
import time
from collections.abc import Callable, Iterator

import httpx
import numpy as np

from benchmarks.load import as_npy
from benchmarks.report import print_table
from tests.servers import Service

WINDOW, CLUSTERS, TAUGHT = 100_000, 12, 3000


def median_ms(requests: int, send: Callable[[int], httpx.Response]) -> str:
    times = []
    for number in range(requests):
        start = time.perf_counter()
        send(number).raise_for_status()
        times.append(time.perf_counter() - start)
    return f"{np.median(times) * 1000:.1f}"


def measure(http: httpx.Client, features: int) -> Iterator[list[object]]:
    rng, path = np.random.default_rng(0), f"/v1/streams/d{features}"
    truth = rng.integers(CLUSTERS, size=WINDOW)
    x = 3 * rng.normal(size=(CLUSTERS, features))[truth] + rng.normal(size=(WINDOW, features))
    blocks = as_npy(x.reshape(-1, 1000, features))[1]

    def push_block(number: int) -> httpx.Response:
        npy = {"content-type": "application/x-npy"}
        return http.post(f"{path}/samples", content=blocks[number], headers=npy)

    def label(*seqs: int) -> httpx.Response:
        critiques = [{"seq": seq, "label": str(truth[seq])} for seq in seqs]
        return http.post(f"{path}/critiques", json={"critiques": critiques})

    def timings(first_seq: int) -> list[str]:
        return [
            median_ms(100, lambda n: http.post(f"{path}/samples", json=[x[n].tolist()])),
            median_ms(10, push_block),
            median_ms(7, lambda _: http.get(f"{path}/review", params={"limit": 20})),
            median_ms(100, lambda n: label(first_seq + 50 * n)),
        ]

    median_ms(len(blocks), push_block)
    yield [features, 0, *timings(50_000)]
    label(*range(60_000, 60_000 + TAUGHT)).raise_for_status()
    yield [features, f"{TAUGHT:,}", *timings(70_000)]


def main() -> None:
    header = ["Features", "Critiques before", "Push 1, ms", "Push 1,000", "Review", "Critique"]
    with (
        tempfile.TemporaryDirectory() as folder,
        Service(folder) as service,
        service.client() as http,
    ):
        print_table(header, (row for d in (4, 16, 128) for row in measure(http, d)))


if __name__ == "__main__":
    main()
