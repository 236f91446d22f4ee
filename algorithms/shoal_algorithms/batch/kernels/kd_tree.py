"""A k-d tree (Bentley, 1975) with tight boxes, whose leaves hold whole SIMD vectors of points."""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, inline, kernel

TILE = 4  # points that a search measures at once
MAX_DEPTH = 160  # a split leaves at most 7/8 on one side
_LEAF = 32  # a multiple of every WIDTH
_LARGEST_LEAF = 4 * _LEAF
_WORTH_SPLITTING = 0.8  # of the variance two splits earlier
_PROBES = 32  # points that choose a node's split


class KdTree(NamedTuple):
    points: Floats
    """In the tree's order, where a place is called a slot; padded with infinity to whole tiles."""
    start: Ints
    """The first slot of each node."""
    stop: Ints
    child: Ints
    """The first child of each node, which the second follows; 0 in a leaf."""
    low: Floats
    """Shape (nodes, d): with `high`, the corners of each node's box."""
    high: Floats


def build(x: Floats, rows: Ints) -> tuple[KdTree, Ints]:
    """The tree over `x[rows]`, and which of x's rows is in each slot."""
    n, d = len(rows), x.shape[1]
    order = rows.copy()
    start, stop, child = np.zeros((3, 2 * -(-n // _LEAF) - 1), np.int64)
    nodes = _split(x, order, start, stop, child)
    points = np.empty((n + -n % TILE, d))
    x.take(order, axis=0, out=points[:n], mode="clip")
    points[n:] = np.inf
    tree = KdTree(points, start[:nodes], stop[:nodes], child[:nodes], *np.empty((2, nodes, d)))
    _fit_boxes(tree)
    return tree, order


@inline
def widen_boxes(tree: KdTree, slot: int) -> None:
    """Call after the point in a slot has moved."""
    node = 0
    while True:
        for f in range(tree.points.shape[1]):
            tree.low[node, f] = min(tree.low[node, f], tree.points[slot, f])
            tree.high[node, f] = max(tree.high[node, f], tree.points[slot, f])
        child = tree.child[node]
        if not child:
            break
        node = child + (slot >= tree.stop[child])


@kernel(allocates=True)
def _split(x: Floats, order: Ints, starts: Ints, stops: Ints, child: Ints) -> int:
    """Split on the feature that varies most, near its mean, which tends to lie between groups.

    Where splits hardly shrink a node, boxes will rule little out, so leaves stay large.
    Returns the number of nodes made.
    """
    d = x.shape[1]
    keys, sums, squares = np.empty(len(order)), np.empty(d), np.empty(d)
    parent_variance = np.full(len(child), np.inf)
    grandparent_variance = np.full(len(child), np.inf)
    stops[0] = len(order)
    made = 1
    for node in range(len(child)):
        start, stop = starts[node], stops[node]
        leaves = (stop - start + _LEAF - 1) // _LEAF
        if leaves <= 1:
            continue
        probes = min(stop - start, _PROBES + leaves // 4)
        origin = order[start]
        for f in range(d):
            sums[f] = squares[f] = 0.0
        for probe in range(probes):
            row = order[start + probe * (stop - start) // probes]
            for f in range(d):
                step = x[row, f] - x[origin, f]
                sums[f] += step
                squares[f] += step * step
        feature, widest, variance = 0, -1.0, 0.0
        for f in range(d):
            scatter = squares[f] - sums[f] * sums[f] / probes
            variance += scatter / probes
            if scatter > widest:
                feature, widest = f, scatter
        if (
            stop - start <= _LARGEST_LEAF
            and variance > _WORTH_SPLITTING * grandparent_variance[node]
        ):
            continue
        for at in range(start, stop):
            keys[at] = x[order[at], feature]
        mean = x[origin, feature] + sums[feature] / probes
        below = _partition(keys, order, start, stop, mean)
        fewest = (leaves + 7) // 8
        left = min(max((below - start + _LEAF // 2) // _LEAF, fewest), leaves - fewest)
        middle = start + left * _LEAF
        if middle < below:
            _select(keys, order, start, below, middle)
        else:
            _select(keys, order, below, stop, middle)
        child[node] = made
        starts[made], stops[made] = start, middle
        starts[made + 1], stops[made + 1] = middle, stop
        parent_variance[made] = parent_variance[made + 1] = variance
        grandparent_variance[made] = grandparent_variance[made + 1] = parent_variance[node]
        made += 2
    return made


@helper
def _partition(keys: Floats, order: Ints, start: int, stop: int, pivot: float) -> int:
    """Bring the keys under the pivot to the front, without a branch, and say where they end."""
    end = np.uint64(start)
    for at in range(np.uint64(start), np.uint64(stop)):
        key, row = keys[at], order[at]
        keys[at], order[at] = keys[end], order[end]
        keys[end], order[end] = key, row
        end += np.uint64(key < pivot)
    return np.int64(end)  # type: ignore[return-value]


@helper
def _select(keys: Floats, order: Ints, start: int, stop: int, middle: int) -> None:
    """Quickselect: no key before `middle` is above one after it."""
    draw = 1
    while start < middle < stop:
        draw = draw * 48271 % 2147483647  # Lehmer's generator
        pivot = keys[start + draw % (stop - start)]
        end = _partition(keys, order, start, stop, pivot)
        if end == start:
            start = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))
        elif end > middle:
            stop = end
        else:
            start = end


@kernel
def _fit_boxes(tree: KdTree) -> None:
    for node in range(len(tree.child) - 1, -1, -1):
        child = tree.child[node]
        lows, highs = (tree.low, tree.high) if child else (tree.points, tree.points)
        start, stop = (child, child + 2) if child else (tree.start[node], tree.stop[node])
        for f in range(tree.points.shape[1]):
            low, high = np.inf, -np.inf
            for at in range(start, stop):
                low, high = min(low, lows[at, f]), max(high, highs[at, f])
            tree.low[node, f], tree.high[node, f] = low, high
