"""The speed of `auto`, regrouping included, beside River: `python -m benchmarks.auto_speed`."""

import time
from collections.abc import Iterator

import numpy as np

from benchmarks.learners import blobs, rate, river_rate, show
from benchmarks.report import print_table
from shoal_algorithms import Model
from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.auto import learner

HEADER = ["Features", "Clusters", "Stream", "River", "`auto`", "Longest regrouping, ms", "KiB"]


def longest_regrouping(x: Floats) -> tuple[float, int]:
    """In seconds, and the size of the model afterwards."""
    regroup, times = learner.regroup, []

    def timed(*args: object) -> object:
        start = time.perf_counter()
        memory = regroup(*args)
        times.append(time.perf_counter() - start)
        return memory

    learner.regroup = timed
    model = Model()
    model.partial_fit(x)
    learner.regroup = regroup
    return max(times), len(model.to_bytes())


def cases() -> Iterator[tuple[int, str, Floats]]:
    for d, k in ((4, 8), (16, 8), (16, 32), (16, 256), (128, 32), (128, 256)):
        yield k, "100,000 steady", blobs(d, k, 100_000)
    yield 32, "1,000,000 steady", blobs(16, 32, 1_000_000)
    yield 32, "10,000 steady", blobs(16, 32, 10_000)
    drift = np.linspace(0, 0.1, 100_000)[:, None]
    yield 32, "100,000 drifting", blobs(16, 32, 100_000) + drift
    yield 8, "10,000 steady", blobs(1024, 8, 10_000)


def rows() -> Iterator[list[object]]:
    for k, name, x in cases():
        ours, river = rate(Model, x, 2), river_rate(x, k)
        longest, size = longest_regrouping(x)
        figures = f"{river / 1e3:.1f}", show(ours, river), f"{longest * 1e3:.0f}", size // 1024
        yield [x.shape[1], k, name, *figures]


if __name__ == "__main__":
    Model().partial_fit(blobs(2, 4, 1000))
    print("Thousands of samples a second, with the ratio to River's fastest in brackets.\n")
    print_table(HEADER, rows())
