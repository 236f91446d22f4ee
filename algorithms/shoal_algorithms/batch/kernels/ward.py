"""Ward's hierarchy (1963), exact, by many nearest-neighbour chains (Murtagh, 1983) at once.

A merge never brings a cluster nearer to a third. So two clusters that are each other's nearest can
merge at once, in any order, and a cost found earlier is a lower bound ever after.
"""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.cores import Progress, during, unwatched
from shoal_algorithms.batch.kernels.kd_tree import build, widen_boxes
from shoal_algorithms.batch.kernels.linkage import linkage_of
from shoal_algorithms.batch.kernels.neighbours import Index, Queries
from shoal_algorithms.batch.kernels.rows import distinct, rescaled, rough_median
from shoal_algorithms.batch.kernels.screen import erase_point, sketch_point
from shoal_algorithms.compiling import kernel
from shoal_algorithms.errors import Refused

_REBUILD_AT = 0.75  # the share of a tree's clusters left when a new tree is built
_FIRST_SEARCH = 0.3  # its share of the time
_QUEUED = -1


class _Clusters(NamedTuple):
    """By slot of the tree. A cluster that has been merged into another weighs 0."""

    row: Ints
    """One of its rows."""
    weight: Floats
    height: Floats
    """The cost of the merge that made it."""
    changed: Ints
    """The round in which it last merged."""
    searched: Ints
    """The round in which it last searched for its nearest, or `_QUEUED`."""
    visited: Ints
    """The round in which a chain last passed through it."""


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
    x -= rough_median(x)  # centroids far from zero would lose digits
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
    clusters = _Clusters(np.arange(n), weights, np.zeros(n), *np.zeros((3, n), np.int64))
    nearest, cost = np.full(n, -1), np.zeros(n)
    merged = now = 0
    while merged < n - 1:
        tree, old = build(centres, np.flatnonzero(clusters.weight))
        known = (nearest >= 0) & (clusters.changed[nearest] < clusters.searched)
        slots, slot_of = np.arange(len(old)), np.empty(len(nearest), np.int64)
        slot_of[old] = slots
        nearest = np.where(known, slot_of[nearest], -1)[old]
        centres, cost = tree.points, cost[old]
        clusters = _Clusters._make(array[old] for array in clusters)

        index = Index.of(tree, slots, clusters.weight)
        queries = Queries(centres, index.tags, nearest, cost)
        queue = np.flatnonzero(nearest < 0)
        while n - merged > max(1, _REBUILD_AT * len(old)):
            done = 1 - (1 - _FIRST_SEARCH) * (1 - merged / n) ** 2
            index.search(queries, queue, during(progress, done if merged else 0, done))
            now += 1
            merged, count = _follow_chains(
                index, nearest, cost, clusters, queue, ends, costs, merged, now
            )
            queue = queue[:count]
            queue.sort()
    return ends, costs


@kernel
def _follow_chains(
    index: Index,
    nearest: Ints,
    cost: Floats,
    clusters: _Clusters,
    queue: Ints,
    ends: Ints,
    costs: Floats,
    merged: int,
    now: int,
) -> tuple[int, int]:
    """Go from each of `queue` to ever nearer neighbours, until a pair merges or one must search.

    Those that must search again replace `queue`. Returns the merges so far, and how many must.
    """
    centres, screen = index.tree.points, index.screen
    row, weight, height, changed, searched, visited = clusters
    for a in queue:
        searched[a] = now
    count = 0
    for a in queue:
        while weight[a] and searched[a] != _QUEUED and visited[a] != now:
            visited[a] = now
            b = nearest[a]
            if b >= 0 and changed[b] < searched[a]:
                if cost[b] < cost[a]:
                    a = b
                    continue
                # Rounding must not put a merge below one that it builds on.
                costs[merged] = max(cost[a], height[a], height[b])
                ends[merged, 0], ends[merged, 1] = row[a], row[b]
                if weight[a] < weight[b]:
                    a, b = b, a
                weight[a] += weight[b]
                share = weight[b] / weight[a]
                for f in range(centres.shape[1]):
                    centres[a, f] += share * (centres[b, f] - centres[a, f])
                    centres[b, f] = np.inf
                widen_boxes(index.tree, a)
                weight[b] = 0.0
                height[a] = cost[a] = costs[merged]
                index.tags.inverse_weight[a] = 1 / weight[a]
                if len(screen.sketches):
                    sketch_point(screen, centres, a, 1 / weight[a])
                    erase_point(screen, b)
                changed[a] = changed[b] = now
                merged += 1
            if searched[a] != _QUEUED:
                searched[a], queue[count] = _QUEUED, a
                count += 1
    kept = 0
    for a in queue[:count]:
        queue[kept] = a
        kept += int(weight[a] > 0)
    return merged, kept
