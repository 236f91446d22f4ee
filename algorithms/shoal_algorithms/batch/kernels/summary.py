"""Stand in for a window past a method's row limit with the means of many small groups of rows."""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.centres import recentred
from shoal_algorithms.batch.kernels.cores import Progress, during, unwatched
from shoal_algorithms.batch.kernels.kd_tree import build
from shoal_algorithms.batch.kernels.neighbours import nearest_centres
from shoal_algorithms.batch.kernels.rows import distinct, rescaled

SUMMARY_SIZE = 20_000
_DRAWN_BY = (0.5, 0.75, 0.9, 1.0)  # the share of the seeds drawn by the end of each round


class Summary(NamedTuple):
    points: Floats
    weights: Floats
    """How many rows each point stands for."""
    members: Ints
    """Each row's point."""


def summarise(x: Floats, size: int, seed: int = 0, progress: Progress = unwatched) -> Summary:
    """At most `size` points; the different rows themselves if there are no more than that.

    Every row goes to its nearest seed. The first seeds are drawn evenly and later ones by squared
    distance from those so far, so a small group far from the rest gets seeds of its own.
    """
    scaled, factor = rescaled(x)
    values = distinct(scaled)
    if len(values.firsts) <= size:
        weights = np.bincount(values.which).astype(np.float64)
        return Summary(scaled[values.firsts] / factor, weights, values.which)
    progress(0.0)
    tree, row_of = build(scaled, values.firsts)
    near_together = tree.points[: len(row_of)]
    seeds, seed_of = _draw_seeds(near_together, size, np.random.default_rng(seed), progress)
    of_first = np.empty(len(scaled), np.int64)
    of_first[row_of] = seed_of
    members = of_first[values.firsts][values.which]
    means, weights = recentred(scaled, members, near_together[seeds])
    return Summary(means / factor, weights, members)


def _draw_seeds(
    x: Floats, size: int, rng: np.random.Generator, progress: Progress
) -> tuple[Ints, Ints]:
    """The rows drawn, and the place among them of each row's nearest."""
    n = len(x)
    seeds, seed_of = np.empty(0, np.int64), np.empty(n, np.int64)
    distances, chances = np.full(n, np.inf), np.ones(n)
    for share in _DRAWN_BY:
        count = min(int(np.ceil(share * size)) - len(seeds), int(np.count_nonzero(chances)))
        if not count:
            continue
        # The winners of an exponential race are a weighted draw without replacement.
        drawn = np.argpartition(-chances / rng.exponential(size=n), count)[:count]
        step = during(progress, len(seeds) / size, (len(seeds) + count) / size)
        nearest, distance = nearest_centres(x, x[drawn], step)
        nearest[drawn] = np.arange(count)  # even if its distance to another is too small to tell
        np.copyto(seed_of, len(seeds) + nearest, where=distance < distances)
        chances = distances = np.minimum(distances, distance)
        seeds = np.concatenate((seeds, drawn))
    return seeds, seed_of
