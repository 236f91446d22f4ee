"""EM, Ward and the spanning tree beside the fastest peer for each, on several kinds of data.

python -m benchmarks.refit_kernels [--streams FOLDER] [--methods em ward mst] [--kinds cloud ...]
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import fastcluster
import numpy as np
import quitefastmst
from sklearn.mixture import GaussianMixture

from benchmarks.report import print_table
from benchmarks.streams import load_streams
from shoal_algorithms.arrays import Floats
from shoal_algorithms.batch.kernels.mixture import fit_mixture
from shoal_algorithms.batch.kernels.spanning_tree import spanning_tree
from shoal_algorithms.batch.kernels.ward import ward_linkage
from shoal_algorithms.batch.kernels.warm_up import warm_up

K = 10
ITERATIONS = 20
KINDS = ("separated", "overlapping", "cloud", "uniform", "duplicates", "heavy-tailed")


def make_rows(kind: str, n: int, d: int, seed: int = 0) -> Floats:
    rng = np.random.default_rng(seed)
    if kind == "uniform":
        return rng.random((n, d))
    if kind == "duplicates":
        return make_rows("overlapping", n // 10, d, seed)[rng.integers(n // 10, size=n)]
    if kind == "heavy-tailed":  # Student's t with 5 degrees of freedom
        return rng.normal(size=(n, d)) / np.sqrt(rng.chisquare(5, (n, 1)) / 5)
    apart = {"separated": 6, "overlapping": 2.5 / d**0.5, "cloud": 0}[kind]
    return rng.normal(size=(n, d)) + apart * rng.normal(size=(K, d))[rng.integers(K, size=n)]


def our_em(x: Floats) -> float:
    return fit_mixture(x, K, max_iter=ITERATIONS, tol=0).log_likelihood / len(x)


def peer_em(x: Floats) -> float:
    return GaussianMixture(K, max_iter=ITERATIONS, tol=0, random_state=0).fit(x).lower_bound_


class Race(NamedTuple):
    """Both sides give a figure that shows whether they found the same thing."""

    rows: int
    ours: Callable[[Floats], float]
    peer: Callable[[Floats], float]


RACES = {
    "em": Race(100_000, our_em, peer_em),
    "ward": Race(
        20_000,
        lambda x: ward_linkage(x)[:, 2].sum(),
        lambda x: fastcluster.linkage_vector(x, "ward")[:, 2].sum(),
    ),
    "mst": Race(
        20_000,
        lambda x: spanning_tree(x).lengths.sum(),
        lambda x: quitefastmst.mst_euclid(x)[0].sum(),
    ),
}


def timed(work: Callable[[], float]) -> tuple[float, float]:
    """The best of five runs, or of as many as start within half a second; and the result."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 0.5:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def inputs(rows: int, options: Any) -> Iterator[tuple[str, Floats]]:
    for d in options.features:
        for kind in options.kinds:
            yield kind, make_rows(kind, rows, d, options.seed)
    for stream in load_streams(options.streams) if options.streams else ():
        if len(stream.x) >= options.least_rows:
            x = stream.x[:rows]
            yield stream.name, (x - x.mean(axis=0)) / np.where(x.std(axis=0), x.std(axis=0), 1)


def measure(options: Any) -> Iterator[list[object]]:
    for method in options.methods:
        race = RACES[method]
        for name, x in inputs(options.rows or race.rows, options):
            ours, our_result = timed(partial(race.ours, x))
            peer, peer_result = timed(partial(race.peer, x))
            figures = f"{ours:.3f}", f"{peer:.3f}", f"{peer / ours:.1f}x"
            yield [method, name, *x.shape, *figures, f"{our_result:.9g}", f"{peer_result:.9g}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--kinds", nargs="*", choices=KINDS, default=KINDS)
    parser.add_argument("--features", nargs="+", type=int, default=[4, 16, 64])
    parser.add_argument("--rows", type=int, help="100,000 for EM and 20,000 for trees by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--streams", type=Path, help="a folder of labelled CSV files to add")
    parser.add_argument("--least-rows", type=int, default=0, help="leave out shorter streams")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Best performing initialization did not converge")
    warm_up()
    header = ["Method", "Data", "Rows", "Features", "Shoal, s", "Peer, s", "Ratio"]
    print_table([*header, "Shoal's result", "Peer's result"], measure(options))


if __name__ == "__main__":
    main()
