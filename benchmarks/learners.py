"""Samples learned per second in process, beside scikit-learn, River and artlib.

Run `python -m benchmarks.learners`. Every model starts empty and is given the same batches.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from artlib.optimized.backends.cpp.FuzzyART import FuzzyART
from river import cluster
from sklearn.cluster import MiniBatchKMeans

from benchmarks.report import best_time, print_table
from shoal_algorithms import Model
from shoal_algorithms.arrays import Floats
from shoal_algorithms.warm_up import warm_up

BATCH = 1000
SAMPLES = {4: 500_000, 16: 300_000, 128: 100_000}  # in a stream, by its features
CLUSTERS = (8, 32, 256)
PATIENCE = 0.1  # seconds for which a River clusterer is timed


def blobs(d: int, k: int, n: int) -> Floats:
    """k round groups in the unit cube, each 0.01 wide."""
    rng = np.random.default_rng(d * k)
    centers = rng.uniform(0.1, 0.9, (k, d))
    return centers[rng.integers(k, size=n)] + rng.normal(0, 0.01, (n, d))


def rate(make: Callable[[], object], x: Floats, repeats: int = 2) -> float:
    def learn() -> None:
        model = make()
        for start in range(0, len(x), BATCH):
            model.partial_fit(x[start : start + BATCH])

    return len(x) / best_time(learn, repeats)


def river_rate(x: Floats, k: int) -> float:
    """That of the fastest clusterer that answers each sample, and holds about k clusters."""
    rows, rates = [dict(enumerate(row)) for row in x[:5000].tolist()], []
    for model in (
        cluster.KMeans(k, mu=0.5, sigma=0.2, seed=0),
        cluster.STREAMKMeans(max(100, k), k, mu=0.5, sigma=0.2, seed=0),
        cluster.DBSTREAM(clustering_threshold=0.03 * len(x[0]) ** 0.5),
    ):
        start, done = time.perf_counter(), 0
        # At least past the first chunk, before which STREAMKMeans only stores samples.
        while done < len(rows) and (time.perf_counter() - start < PATIENCE or done <= max(100, k)):
            model.predict_one(rows[done])
            model.learn_one(rows[done])
            done += 1
        elapsed = time.perf_counter() - start
        # Given many groups, DBSTREAM can drop each before its second sample, and then idles.
        if len(model.centers) >= k / 2:
            rates.append(done / elapsed)
    return max(rates)


def show(ours: float, *peers: float) -> str:
    return f"{ours / 1e3:,.0f} ({', '.join(f'{ours / peer:,.1f}x' for peer in peers)})"


def centre_rows() -> Iterator[list[object]]:
    cases = [(d, k, True) for d in SAMPLES for k in CLUSTERS]
    for d, k, grouped in [*cases, (16, 32, False), (128, 256, False)]:
        x = blobs(d, k, SAMPLES[d]) if grouped else np.random.default_rng(0).random((SAMPLES[d], d))
        batch, river = rate(partial(MiniBatchKMeans, k, random_state=0), x), river_rate(x, k)
        learners = {
            "leader_follower": {"threshold": 0.01 * (d**0.5 + 6), "scaling": "none"},
            "kmeans": {"k": k},
        }
        cells = [
            show(rate(partial(Model, algorithm=name, **settings), x), batch, river)
            if grouped or name == "kmeans"
            else ""
            for name, settings in learners.items()
        ]
        what = k if grouped else f"{k}, in uniform noise"
        yield [d, what, f"{batch / 1e3:,.0f}", f"{river / 1e3:,.1f}", *cells]


def other_rows() -> Iterator[list[object]]:
    for d in SAMPLES:
        for k in CLUSTERS:
            x = blobs(d, k, min(SAMPLES[d], max(20_000_000 // (d * k), 5000)))
            coded = np.hstack([x, 1 - x])
            peer = len(x) / best_time(lambda: FuzzyART(0.9, 1e-3, 1.0).fit(coded), 1)  # noqa: B023
            art = rate(partial(Model, algorithm="art", vigilance=0.9, bounds=(0, 1)), x, 2)
            others = [
                f"{rate(partial(Model, algorithm=name, k=k), x, 1) / 1e3:,.0f}"
                for name in ("competitive", "mixture")
            ]
            yield [d, k, f"{peer / 1e3:,.0f}", show(art, peer), *others]


def call_rows() -> Iterator[list[object]]:
    x = blobs(16, 32, 5000)
    for name in ("leader_follower", "kmeans", "art", "mixture", "auto"):
        model = Model(algorithm=name, **({"k": 32} if name in ("kmeans", "mixture") else {}))
        model.partial_fit(x)
        saved = model.to_bytes()
        calls = (
            partial(model.partial_fit, x[:1]),
            partial(model.predict, x[:1]),
            model.to_bytes,
            partial(Model.from_bytes, saved),
        )
        micros = [best_time(lambda: [call() for _ in range(100)], 5) * 1e4 for call in calls]  # noqa: B023
        yield [name, *(f"{each:.1f}" for each in micros), f"{len(saved) / 1024:.0f}"]


TABLES = {
    "centres": (
        ["Features", "Clusters", "scikit-learn", "River", "`leader_follower`", "`kmeans`"],
        centre_rows,
    ),
    "others": (
        ["Features", "Clusters", "artlib", "`art`", "`competitive`", "`mixture`"],
        other_rows,
    ),
    "calls": (
        [
            "Learner",
            "`partial_fit`, µs",
            "`predict`, µs",
            "`to_bytes`, µs",
            "`from_bytes`, µs",
            "KiB",
        ],
        call_rows,
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=list(TABLES), action="append", help="default: all")
    chosen = parser.parse_args().table or TABLES
    warm_up()
    print("Thousands of samples a second, with the ratio to each peer in brackets.")
    for header, rows in map(TABLES.get, chosen):
        print()
        print_table(header, rows())
