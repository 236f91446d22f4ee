"""The exact Euclidean minimum spanning tree, by Boruvka's algorithm (1926) over a k-d tree.

In each round every component takes its shortest edge to another. A point searches again only if
a lower bound on its distance could beat the best edge that its component already knows.
"""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.cores import Progress, during, unwatched
from shoal_algorithms.batch.kernels.kd_tree import build
from shoal_algorithms.batch.kernels.linkage import root_of
from shoal_algorithms.batch.kernels.neighbours import Index, Queries
from shoal_algorithms.batch.kernels.rows import distinct, rescaled
from shoal_algorithms.compiling import kernel

_LARGE_LEAVES = 24  # points per node; leaves are large where boxes rule out little


class Tree(NamedTuple):
    ends: Ints
    """Shape (n - 1, 2): the rows that each edge joins. A repeated row hangs from its first copy."""
    lengths: Floats
    """In rising order."""


class _Components(NamedTuple):
    """Numbered afresh in each round. A point's group is its component."""

    size: Ints
    limit: Floats
    """The squared length of the shortest edge out that is known."""
    slot: Ints
    """Scratch: one chosen point of each."""


def row_limit(d: int) -> int:
    """The most rows for which a tree takes about half a minute if no box rules out any."""
    return min(250_000, 1000 * math.isqrt(640_000 // d))


def spanning_tree(x: Floats, progress: Progress = unwatched) -> Tree:
    """The tree over the rows of x, shape (n, d)."""
    x, factor = rescaled(x)
    values = distinct(x)
    tree, row_of = build(x, values.firsts)
    n = len(row_of)
    index = Index.of(tree, np.arange(n))
    queries = Queries(tree.points, index.tags, np.full(n, -1), np.zeros(n))
    components = _Components(np.ones(n, np.int64), np.empty(n), np.empty(n, np.int64))
    ends, squares, rows = np.empty((n - 1, 2), np.int64), np.empty(n - 1), np.empty(n, np.int64)
    # In many dimensions a component's shortest edge is mostly from its most central point, so
    # searching from that one first spares most of the others.
    passes = (True, False) if n >= _LARGE_LEAVES * len(tree.child) else (False,)
    edges, left = 0, 1.0
    while edges < n - 1:
        for one_each in passes if edges else (False,):
            count = _choose_queries(queries, components, rows, one_each)
            step = during(progress, 1 - left, 1 - left * (1 if one_each else 0.5))
            index.search(queries, rows[:count], step, components.limit)
        edges += _join(queries, components, ends[edges:], squares[edges:])
        components = _Components._make(array[: n - edges] for array in components)
        index.retag()
        left *= 0.5
    rising = np.argsort(squares)
    repeats = values.repeats()
    return Tree(
        np.concatenate((repeats, row_of[ends.take(rising, axis=0)])),
        np.concatenate((np.zeros(len(repeats)), np.sqrt(squares[rising]) / factor)),
    )


@kernel
def _choose_queries(queries: Queries, components: _Components, rows: Ints, one_each: bool) -> int:
    """List in `rows` the points that might have a shorter edge than their component knows of.

    A neighbour that is still outside stays the nearest. One that is not leaves its cost as a lower
    bound. With `one_each`, only the point with the lowest bound in each component is listed.
    """
    group, nearest, cost = queries.tags.group, queries.nearest, queries.cost
    size, limit, lowest = components
    for component in range(len(size)):
        limit[component], lowest[component] = np.inf, -1
    for slot in range(len(cost)):
        own = np.uint64(group[slot])
        outside = (nearest[slot] >= 0) & (group[nearest[slot]] != group[slot])
        limit[own] = min(limit[own], cost[slot] if outside else np.inf)
        nearest[slot] |= np.int64(outside) - 1
        if one_each and (lowest[own] < 0 or cost[slot] < cost[lowest[own]]):
            lowest[own] = slot
    limit[np.argmax(size)] = 0.0  # the largest need not search, as the others will come to it
    count = 0
    for slot in range(len(cost)):
        own = np.uint64(group[slot])
        rows[count] = slot
        count += int((cost[slot] < limit[own]) & (not one_each or slot == lowest[own]))
    return count


@kernel(allocates=True)
def _join(queries: Queries, components: _Components, ends: Ints, squares: Floats) -> int:
    """Add each component's shortest edge and renumber the components; return the edges added.

    A cycle among those edges is of equal ones, so any of them may be left out.
    """
    group, nearest, cost = queries.tags.group, queries.nearest, queries.cost
    size, least, source = components
    parent, number = np.empty(len(size), np.int64), np.empty(len(size), np.int64)
    for component in range(len(size)):
        least[component], source[component], parent[component] = np.inf, -1, component
    for slot in range(len(cost)):
        own = np.uint64(group[slot])
        if (cost[slot] < least[own]) & (nearest[slot] >= 0):
            least[own], source[own] = cost[slot], slot
    source[np.argmax(size)] = -1
    edges = 0
    for component in range(len(size)):
        slot = source[component]
        if slot < 0:
            continue
        a, b = root_of(parent, component), root_of(parent, int(group[nearest[slot]]))
        if a != b:
            parent[max(a, b)] = min(a, b)
            ends[edges, 0], ends[edges, 1], squares[edges] = slot, nearest[slot], cost[slot]
            edges += 1
    count = 0
    for component in range(len(size)):  # a parent comes before its children
        points, size[component] = size[component], 0
        number[component] = count
        number[component] = number[parent[component]]
        size[number[component]] += points
        count += int(parent[component] == component)
    for slot in range(len(cost)):
        group[slot] = number[np.uint64(group[slot])]
    return edges
