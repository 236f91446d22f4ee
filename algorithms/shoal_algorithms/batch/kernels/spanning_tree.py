"""The exact Euclidean minimum spanning tree, by Boruvka's rounds over a k-d tree."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.cores import Progress, during, unwatched
from shoal_algorithms.batch.kernels.kd_tree import build
from shoal_algorithms.batch.kernels.linkage import root_of
from shoal_algorithms.batch.kernels.neighbours import GROUP, Askers, Search
from shoal_algorithms.batch.kernels.rows import distinct, rescaled
from shoal_algorithms.compiling import kernel


class Tree(NamedTuple):
    ends: Ints
    """Shape (n - 1, 2): the rows that each edge joins. A repeated row hangs from its first copy."""
    lengths: Floats
    """In rising order."""


def row_limit(d: int) -> int:
    """The most rows for which a tree takes under half a minute, even if no box rules out any."""
    return min(250_000, 1000 * math.isqrt(640_000 // d))


def spanning_tree(x: Floats, progress: Progress = unwatched) -> Tree:
    """The tree over the rows of x, shape (n, d)."""
    x, factor = rescaled(x)
    values = distinct(x)
    tree, row_of = build(x, values.firsts)
    n = len(row_of)
    parent, sizes = np.arange(n), np.ones(n, np.int64)
    search = Search(tree, parent)
    askers = Askers(tree.points, search.tags, np.full(n, -1), np.zeros(n))
    ends, squares = np.empty((n - 1, 2), np.int64), np.empty(n - 1)
    asking, limits, closest = np.arange(n), np.full(n, np.inf), np.empty(n, np.int64)
    edges, count, left = 0, n, 1.0
    while edges < n - 1:
        search.run(askers, asking[:count], during(progress, 1 - left, 1 - 0.6 * left), limits)
        edges = _join(*askers[1:], parent, sizes, closest, ends, squares, edges)
        count = _choose_askers(*askers[1:], parent, sizes, limits, asking)
        search.retag()
        left *= 0.6
    rising = np.argsort(squares)
    repeats = values.repeats()
    return Tree(
        np.concatenate((repeats, row_of[ends.take(rising, axis=0)])),
        np.concatenate((np.zeros(len(repeats)), np.sqrt(squares[rising]) / factor)),
    )


@kernel(inline="always")
def _largest(sizes: Ints) -> int:
    """The largest component need not look for an edge, as the others will come to it."""
    largest = 0
    for root in range(len(sizes)):
        if sizes[root] > sizes[largest]:
            largest = root
    return largest


@kernel()
def _join(
    tags: Floats,
    nearest: Ints,
    cost: Floats,
    parent: Ints,
    sizes: Ints,
    closest: Ints,
    ends: Ints,
    squares: Floats,
    edges: int,
) -> int:
    """Add each component's shortest way out. A cycle among them is of equal edges; any may go."""
    n = len(parent)
    for slot in range(n):
        closest[slot] = -1
    for slot in range(n):
        root = int(tags[slot, GROUP])
        if nearest[slot] >= 0 and (closest[root] < 0 or cost[slot] < cost[closest[root]]):
            closest[root] = slot
    closest[_largest(sizes)] = -1
    for slot in closest:
        if slot < 0:
            continue
        a, b = root_of(parent, slot), root_of(parent, nearest[slot])
        if a != b:
            if sizes[a] < sizes[b]:
                a, b = b, a
            parent[b] = a
            sizes[a] += sizes[b]
            ends[edges, 0], ends[edges, 1], squares[edges] = slot, nearest[slot], cost[slot]
            edges += 1
    return edges


@kernel()
def _choose_askers(
    tags: Floats,
    nearest: Ints,
    cost: Floats,
    parent: Ints,
    sizes: Ints,
    limits: Floats,
    asking: Ints,
) -> int:
    """List the points that might have a shorter way out than their component knows of.

    A neighbour that is still outside stays the nearest. One that is not leaves its cost as a floor.
    """
    n = len(parent)
    for slot in range(n):
        tags[slot, GROUP], limits[slot] = root_of(parent, slot), np.inf
    for slot in range(n):
        if nearest[slot] >= 0 and tags[nearest[slot], GROUP] != tags[slot, GROUP]:
            root = int(tags[slot, GROUP])
            limits[root] = min(limits[root], cost[slot])
        else:
            nearest[slot] = -1
    limits[_largest(sizes)] = 0.0
    count = 0
    for slot in range(n):
        asking[count] = slot
        count += int(cost[slot] < limits[int(tags[slot, GROUP])])
    return count
