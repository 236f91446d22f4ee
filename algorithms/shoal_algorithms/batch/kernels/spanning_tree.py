"""The exact Euclidean minimum spanning tree, by Boruvka's rounds over a k-d tree."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.cores import Progress, during, unwatched
from shoal_algorithms.batch.kernels.kd_tree import build
from shoal_algorithms.batch.kernels.linkage import root_of
from shoal_algorithms.batch.kernels.neighbours import GROUP, Askers, Index
from shoal_algorithms.batch.kernels.rows import distinct, rescaled
from shoal_algorithms.compiling import inline, kernel

_SCOUTS_FROM = 24  # points per node; the tree's leaves are large where boxes rule out little


class Tree(NamedTuple):
    ends: Ints
    """Shape (n - 1, 2): the rows that each edge joins. A repeated row hangs from its first copy."""
    lengths: Floats
    """In rising order."""


def row_limit(d: int) -> int:
    """The most rows for which a tree takes about half a minute if no box rules out any."""
    return min(250_000, 1000 * math.isqrt(640_000 // d))


def spanning_tree(x: Floats, progress: Progress = unwatched) -> Tree:
    """The tree over the rows of x, shape (n, d)."""
    x, factor = rescaled(x)
    values = distinct(x)
    tree, row_of = build(x, values.firsts)
    n = len(row_of)
    parent, sizes = np.arange(n), np.ones(n, np.int64)
    index = Index.of(tree, parent)
    askers = Askers(tree.points, index.tags, np.full(n, -1), np.zeros(n))
    ends, squares = np.empty((n - 1, 2), np.int64), np.empty(n - 1)
    asking, limits, closest = np.empty(n, np.int64), np.empty(n), np.empty(n, np.int64)
    # In many dimensions a component's best way out is mostly from its most central point, so
    # asking that one first spares most of the others.
    passes = (True, False) if n >= _SCOUTS_FROM * len(tree.nodes) else (False,)
    edges, left = 0, 1.0
    while edges < n - 1:
        for scouting in passes if edges else (False,):
            count = _choose_askers(*askers[1:], parent, sizes, closest, limits, asking, scouting)
            index.retag()
            step = during(progress, 1 - left, 1 - left * (1 if scouting else 0.5))
            index.search(askers, asking[:count], step, limits)
        edges = _join(*askers[1:], parent, sizes, closest, ends, squares, edges)
        left *= 0.5
    rising = np.argsort(squares)
    repeats = values.repeats()
    return Tree(
        np.concatenate((repeats, row_of[ends.take(rising, axis=0)])),
        np.concatenate((np.zeros(len(repeats)), np.sqrt(squares[rising]) / factor)),
    )


@inline
def _largest(sizes: Ints) -> int:
    """The largest component need not look for an edge, as the others will come to it."""
    largest = 0
    for root in range(len(sizes)):
        if sizes[root] > sizes[largest]:
            largest = root
    return largest


@kernel(allocates=True)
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


@kernel(allocates=True)
def _choose_askers(
    tags: Floats,
    nearest: Ints,
    cost: Floats,
    parent: Ints,
    sizes: Ints,
    scouts: Ints,
    limits: Floats,
    asking: Ints,
    scouting: bool,
) -> int:
    """List the points that might have a shorter way out than their component knows of.

    A neighbour that is still outside stays the nearest. One that is not leaves its cost as a floor.
    When `scouting`, only the point with the lowest floor in each component is listed.
    """
    n = len(parent)
    for slot in range(n):
        tags[slot, GROUP], limits[slot], scouts[slot] = root_of(parent, slot), np.inf, slot
    for slot in range(n):
        root = int(tags[slot, GROUP])
        if nearest[slot] >= 0 and tags[nearest[slot], GROUP] != root:
            limits[root] = min(limits[root], cost[slot])
        else:
            nearest[slot] = -1
        if scouting and cost[slot] < cost[scouts[root]]:
            scouts[root] = slot
    limits[_largest(sizes)] = 0.0
    count = 0
    for slot in range(n):
        root = int(tags[slot, GROUP])
        asking[count] = slot
        count += int(cost[slot] < limits[root] and (not scouting or slot == scouts[root]))
    return count
