"""Ward's hierarchy, exact, by many nearest-neighbour chains at once.

A merge never brings a cluster nearer to a third. So two clusters that are each other's nearest can
merge at once, in any order, and a cost found earlier is a floor ever after.
"""

import math

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.cores import Progress, during, unwatched
from shoal_algorithms.batch.kernels.kd_tree import KdTree, build, move
from shoal_algorithms.batch.kernels.linkage import linkage_of
from shoal_algorithms.batch.kernels.neighbours import LIGHTNESS, Askers, Index
from shoal_algorithms.batch.kernels.rows import distinct, rescaled, typical_row
from shoal_algorithms.batch.kernels.screen import erase_point, sketch_point
from shoal_algorithms.compiling import kernel
from shoal_algorithms.errors import Refused

_REBUILD_AT = 0.75  # the share of a tree's clusters left when a new tree is built
_FIRST_SEARCH = 0.3  # its share of the time
# A cluster's marks: one of its rows, and the round in which each of these last befell it.
_ROW, _CHANGED, _SEARCHED, _PASSED = range(4)
_WEIGHT, _HEIGHT = range(2)
_QUEUED = -1


def row_limit(d: int) -> int:
    """The most rows for which a tree takes under about a minute if no box rules out any."""
    return min(250_000, 1000 * math.isqrt(640_000 // d))


def ward_linkage(
    x: Floats, weights: Floats | None = None, progress: Progress = unwatched
) -> Floats:
    """SciPy's linkage matrix over the rows of x. A row of weight w counts as w equal rows.

    The last column counts rows, not weight. Where merges tie, either may come first.
    """
    x, factor = rescaled(x)
    if weights is not None and not (
        np.shape(weights) == (len(x),) and np.all((weights > 0) & np.isfinite(weights))
    ):
        raise Refused("weights must be one positive number per row")
    values = distinct(x)
    x -= typical_row(x)  # centroids far from zero would lose digits
    totals = np.bincount(values.which, weights).astype(np.float64)
    ends, costs = _merges(x[values.firsts], totals, progress)
    rising = np.argsort(costs, kind="stable")
    repeats = values.repeats()
    return linkage_of(
        np.concatenate((repeats, values.firsts[ends[rising]])),
        np.concatenate((np.zeros(len(repeats)), np.sqrt(2 * costs[rising]) / factor)),
    )


def _merges(centres: Floats, weights: Floats, progress: Progress) -> tuple[Ints, Floats]:
    """A row from each side of every merge, and the squared error that it adds."""
    n = len(centres)
    ends, costs = np.empty((n - 1, 2), np.int64), np.empty(n - 1)
    marks, sizes = np.zeros((n, 4), np.int64), np.column_stack((weights, np.zeros(n)))
    marks[:, _ROW] = np.arange(n)
    nearest, cost = np.full(n, -1), np.zeros(n)
    merged = now = 0
    while merged < n - 1:
        tree, old = build(centres, np.flatnonzero(sizes[:, _WEIGHT]))
        known = (nearest >= 0) & (marks[nearest, _CHANGED] < marks[:, _SEARCHED])
        slots, slot_of = np.arange(len(old)), np.empty(len(marks), np.int64)
        slot_of[old] = slots
        nearest = np.where(known, slot_of[nearest], -1)[old]
        centres, cost = tree.points, cost[old]
        marks, sizes = marks.take(old, axis=0), sizes.take(old, axis=0)

        index = Index.of(tree, slots, sizes[:, _WEIGHT])
        askers = Askers(centres, index.tags, nearest, cost)
        asking = np.flatnonzero(nearest < 0)
        while n - merged > max(1, _REBUILD_AT * len(old)):
            done = 1 - (1 - _FIRST_SEARCH) * (1 - merged / n) ** 2
            index.search(askers, asking, during(progress, done if merged else 0, done))
            now += 1
            merged, count = _follow_chains(
                index, nearest, cost, marks, sizes, asking, ends, costs, merged, now
            )
            asking = asking[:count]
            asking.sort()
    return ends, costs


@kernel(allocates=True)
def _follow_chains(
    index: Index,
    nearest: Ints,
    cost: Floats,
    marks: Ints,
    sizes: Floats,
    asking: Ints,
    ends: Ints,
    costs: Floats,
    merged: int,
    now: int,
) -> tuple[int, int]:
    """Go from each asker to ever nearer neighbours, until a pair merges or one must ask anew.

    Those that must ask replace `asking`. Returns the merges so far, and how many must ask.
    """
    centres, tags, screen = index.points, index.tags, index.screen
    for a in asking:
        marks[a, _SEARCHED] = now
    count = 0
    for a in asking:
        while sizes[a, _WEIGHT] and marks[a, _SEARCHED] != _QUEUED and marks[a, _PASSED] != now:
            marks[a, _PASSED] = now
            b = nearest[a]
            if b >= 0 and marks[b, _CHANGED] < marks[a, _SEARCHED]:
                if cost[b] < cost[a]:
                    a = b
                    continue
                # Rounding must not put a merge below one that it builds on.
                height = max(cost[a], sizes[a, _HEIGHT], sizes[b, _HEIGHT])
                ends[merged, 0], ends[merged, 1] = marks[a, _ROW], marks[b, _ROW]
                costs[merged] = height
                merged += 1
                if sizes[a, _WEIGHT] < sizes[b, _WEIGHT]:
                    a, b = b, a
                weight = sizes[a, _WEIGHT] + sizes[b, _WEIGHT]
                share = sizes[b, _WEIGHT] / weight
                for f in range(centres.shape[1]):
                    centres[a, f] += share * (centres[b, f] - centres[a, f])
                    centres[b, f] = np.inf
                move(KdTree(centres, index.nodes, index.boxes), a)
                sizes[a, _WEIGHT], sizes[b, _WEIGHT] = weight, 0.0
                sizes[a, _HEIGHT] = cost[a] = height
                tags[a, LIGHTNESS] = 1 / weight
                if len(screen.sketches):
                    sketch_point(screen, centres, a, 1 / weight)
                    erase_point(screen, b)
                marks[a, _CHANGED] = marks[b, _CHANGED] = now
            if marks[a, _SEARCHED] != _QUEUED:
                marks[a, _SEARCHED], asking[count] = _QUEUED, a
                count += 1
    kept = 0
    for a in asking[:count]:
        asking[kept] = a
        kept += int(sizes[a, _WEIGHT] > 0)
    return merged, kept
