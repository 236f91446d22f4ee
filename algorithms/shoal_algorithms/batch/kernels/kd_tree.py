"""A k-d tree with tight boxes, whose leaves hold whole packets of `WIDTH` points."""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import inline, kernel

TILE = 4  # points that a search measures at once
MAX_DEPTH = 160  # a split leaves at most 7/8 on one side
START, STOP, CHILD = range(3)
_LEAF = 32  # a multiple of every WIDTH
_LARGEST_LEAF = 4 * _LEAF
_WORTH_SPLITTING = 0.8  # of the variance two splits earlier
_PROBES = 32  # points that choose a node's split


class KdTree(NamedTuple):
    points: Floats
    """In the tree's order, where a place is called a slot; padded with infinity to whole tiles."""
    nodes: Ints
    """START and STOP slot, and first CHILD, which the second follows; 0 in a leaf."""
    boxes: Floats
    """Shape (nodes, 2, d): the low and the high corner."""


def build(x: Floats, rows: Ints) -> tuple[KdTree, Ints]:
    """The tree over `x[rows]`, and which of x's rows is in each slot."""
    n, d = len(rows), x.shape[1]
    order = rows.copy()
    nodes = np.zeros((2 * -(-n // _LEAF) - 1, 3), np.int64)
    nodes = nodes[: _split(x, order, nodes)]
    tree = KdTree(np.empty((n + -n % TILE, d)), nodes, np.empty((len(nodes), 2, d)))
    x.take(order, axis=0, out=tree.points[:n], mode="clip")
    tree.points[n:] = np.inf
    _fit_boxes(*tree)
    return tree, order


@inline
def move(tree: KdTree, slot: int) -> None:
    """Widen the boxes over a slot whose point has changed."""
    points, nodes, boxes = tree
    node = 0
    while True:
        for f in range(points.shape[1]):
            boxes[node, 0, f] = min(boxes[node, 0, f], points[slot, f])
            boxes[node, 1, f] = max(boxes[node, 1, f], points[slot, f])
        child = nodes[node, CHILD]
        if not child:
            break
        node = child + (slot >= nodes[child, STOP])


@kernel(allocates=True)
def _split(x: Floats, order: Ints, nodes: Ints) -> int:
    """Split on the feature that varies most, near its mean, which tends to lie between groups.

    Where splits hardly shrink a node, boxes will rule little out, so leaves stay large.
    Returns the number of nodes made.
    """
    d = x.shape[1]
    keys, moments, above = np.empty(len(order)), np.empty((2, d)), np.empty((len(nodes), 2))
    above[0, 0] = above[0, 1] = np.inf  # the variance of a node's parent and grandparent
    nodes[0, STOP] = len(order)
    made = 1
    for node in range(len(nodes)):
        start, stop = nodes[node, START], nodes[node, STOP]
        leaves = (stop - start + _LEAF - 1) // _LEAF
        if leaves <= 1:
            continue
        probes = min(stop - start, _PROBES + leaves // 4)
        origin = order[start]
        for f in range(d):
            moments[0, f] = moments[1, f] = 0.0
        for probe in range(probes):
            row = order[start + probe * (stop - start) // probes]
            for f in range(d):
                step = x[row, f] - x[origin, f]
                moments[0, f] += step
                moments[1, f] += step * step
        feature, widest, variance = 0, -1.0, 0.0
        for f in range(d):
            scatter = moments[1, f] - moments[0, f] * moments[0, f] / probes
            variance += scatter / probes
            if scatter > widest:
                feature, widest = f, scatter
        if stop - start <= _LARGEST_LEAF and variance > _WORTH_SPLITTING * above[node, 1]:
            continue
        for at in range(start, stop):
            keys[at] = x[order[at], feature]
        mean = x[origin, feature] + moments[0, feature] / probes
        below = _partition(keys, order, start, stop, mean)
        fewest = (leaves + 7) // 8
        left = min(max((below - start + _LEAF // 2) // _LEAF, fewest), leaves - fewest)
        middle = start + left * _LEAF
        if middle < below:
            _select(keys, order, start, below, middle)
        else:
            _select(keys, order, below, stop, middle)
        nodes[node, CHILD] = made
        nodes[made, START], nodes[made, STOP] = start, middle
        nodes[made + 1, START], nodes[made + 1, STOP] = middle, stop
        above[made, 0] = above[made + 1, 0] = variance
        above[made, 1] = above[made + 1, 1] = above[node, 0]
        made += 2
    return made


@kernel(allocates=True)
def _partition(keys: Floats, order: Ints, start: int, stop: int, pivot: float) -> int:
    """Bring the keys under the pivot to the front, without a branch, and say where they end."""
    end = np.uint64(start)
    for at in range(np.uint64(start), np.uint64(stop)):
        key, row = keys[at], order[at]
        keys[at], order[at] = keys[end], order[end]
        keys[end], order[end] = key, row
        end += np.uint64(key < pivot)
    return np.int64(end)  # type: ignore[return-value]


@kernel(allocates=True)
def _select(keys: Floats, order: Ints, start: int, stop: int, middle: int) -> None:
    """Quickselect: no key before `middle` is above one after it."""
    draw = 1
    while start < middle < stop:
        draw = draw * 48271 % 2147483647
        pivot = keys[start + draw % (stop - start)]
        end = _partition(keys, order, start, stop, pivot)
        if end == start:
            start = _partition(keys, order, start, stop, np.nextafter(pivot, np.inf))
        elif end > middle:
            stop = end
        else:
            start = end


@kernel(allocates=True)
def _fit_boxes(points: Floats, nodes: Ints, boxes: Floats) -> None:
    d = points.shape[1]
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, CHILD]
        if child:
            for f in range(d):
                boxes[node, 0, f] = min(boxes[child, 0, f], boxes[child + 1, 0, f])
                boxes[node, 1, f] = max(boxes[child, 1, f], boxes[child + 1, 1, f])
            continue
        for f in range(d):
            low, high = np.inf, -np.inf
            for slot in range(nodes[node, START], nodes[node, STOP]):
                low, high = min(low, points[slot, f]), max(high, points[slot, f])
            boxes[node, 0, f], boxes[node, 1, f] = low, high
