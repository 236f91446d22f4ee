"""Whole refits over HTTP: beside the bare peer, on a million rows, and while pushes go on.

python -m benchmarks.refit_jobs [peers] [million] [pushes]
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from typing import Any

from benchmarks.load import as_json, post
from benchmarks.refit_kernels import ITERATIONS, KINDS, RACES, K, make_rows
from benchmarks.report import best_time, print_table
from shoal.client import Client
from shoal_algorithms.arrays import Floats
from tests.servers import Service

STREAM = "refit-benchmark"

Rows = Iterator[list[object]]


class Bench:
    def __init__(self, service: Service, options: argparse.Namespace) -> None:
        self.service, self.options, self.client = service, options, Client(service.url)
        self.client.push(STREAM, make_rows("cloud", 100, 2))
        self.client.refit(STREAM, "ward")  # waits for the worker to start

    def fill(self, x: Floats, **settings: Any) -> None:
        self.client.delete(STREAM)
        self.client.create(STREAM, **settings)
        self.client.push(STREAM, x)

    def peers(self) -> Rows:
        """From the request until the report and every label have been read."""
        for d, kind in product(self.options.features, self.options.kinds):
            x = make_rows(kind, self.options.rows, d, self.options.seed)
            self.fill(x, scaling="none")
            for method in self.options.methods or RACES:
                ours = best_time(partial(self._labels, method))
                peer = best_time(partial(RACES[method].peer, x), repeats=1)
                yield [method, kind, d, f"{ours:.2f}", f"{peer:.2f}", f"{peer / ours:.1f}x"]

    def _labels(self, method: str) -> None:
        same_work = {"max_iter": ITERATIONS, "tol": 0} if method == "em" else {}
        job = self.client.refit(STREAM, method, k=K, **same_work)
        self.client.refit_labels(STREAM, job["id"])

    def million(self) -> Rows:
        """With k left to the refit, and adopted."""
        for kind in self.options.kinds:
            self.fill(make_rows(kind, 1_000_000, 16, self.options.seed), window_size=1_000_000)
            (process,) = self.service.children("job_process")
            for method in self.options.methods or RACES:
                start, peak = time.perf_counter(), 0
                with ThreadPoolExecutor() as pool:
                    job = pool.submit(self.client.refit, STREAM, method, adopt=True)
                    while not job.done():
                        peak = max(peak, process.memory_info().rss)
                        time.sleep(0.01)
                result, seconds = job.result()["result"], time.perf_counter() - start
                reduction = result["reduction"]
                ran_on = "{kind} of {rows:,}".format(**reduction) if reduction else "all"
                yield [method, kind, result["k"], ran_on, f"{seconds:.1f}", f"{peak / 1e9:.2f}"]

    def pushes(self) -> Rows:
        """Single samples to the stream that is being refitted, one refit after another."""
        x = make_rows("separated", 100_000, 16, self.options.seed)
        url, bodies = f"{self.service.url}/v1/streams/{STREAM}/samples", as_json(x[:20_000, None])
        self.fill(x)
        for connections, meanwhile in product((1, 64), ("nothing", "refits", "adopted refits")):
            with ThreadPoolExecutor() as pool:
                pushing, refits = (
                    pool.submit(post, url, bodies, connections, self.options.seconds),
                    0,
                )
                while meanwhile != "nothing" and not pushing.done():
                    self.client.refit(STREAM, "ward", k=K, adopt=meanwhile != "refits")
                    refits += 1
            rate, *latencies = pushing.result()  # raises if any push failed
            yield [connections, meanwhile, refits, f"{rate:,.0f}", *(f"{t:.1f}" for t in latencies)]


HEADERS = {
    "peers": ["Method", "Data", "Features", "Whole job, s", "Bare peer, s", "Ratio"],
    "million": ["Method", "Data", "k", "Ran on", "Seconds", "Peak GB"],
    "pushes": ["Connections", "Meanwhile", "Refits", "Pushes/s", "p50, ms", "p99, ms"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(HEADERS), help=", ".join(HEADERS))
    parser.add_argument("--methods", nargs="+", help="em, ward and mst by default")
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=["separated", "overlapping"])
    parser.add_argument("--features", nargs="+", type=int, default=[16, 64])
    parser.add_argument("--rows", type=int, default=40_000)
    parser.add_argument("--seconds", type=int, default=10, help="of each run of pushes")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Best performing initialization did not converge")
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service:
        bench = Bench(service, options)
        for table in options.tables:
            print_table(HEADERS[table], getattr(bench, table)())
            print()


if __name__ == "__main__":
    main()
