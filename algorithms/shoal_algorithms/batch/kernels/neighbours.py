"""The exact nearest-neighbour search under Ward, the spanning tree and the summary.

Askers walk a k-d tree in packets, one to a lane, as rays do in a ray tracer. With few features
the boxes rule out nearly everything; with many, the walk turns into a tiled scan that keeps the
processor's arithmetic units full. Distances are sums of squared differences, so offsets cost no
digits.
"""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.batch.kernels.cores import Progress, in_parts, unwatched
from shoal_algorithms.batch.kernels.kd_tree import (
    CHILD,
    MAX_DEPTH,
    START,
    STOP,
    TILE,
    KdTree,
    build,
)
from shoal_algorithms.batch.kernels.rows import checked
from shoal_algorithms.batch.kernels.screen import Screen, aim, passing, screen_of, sketch_packet
from shoal_algorithms.compiling import inline, kernel
from shoal_algorithms.errors import Refused
from shoal_algorithms.simd import (
    WIDTH,
    Vector,
    add_square,
    broadcast,
    broadcast_at,
    count_less,
    if_equal,
    if_less,
    load,
    mask_less,
    maximum,
    minimum,
    store,
)

GROUP, LIGHTNESS = range(2)
MIXED = -1.0
_BEST, _FOUND = 2, 3
_TILE_BITS = 2**TILE - 1
_NO_LIMITS = np.empty(0)


class Askers(NamedTuple):
    points: Floats
    tags: Floats
    """Each point's GROUP, in which it takes no neighbour, and LIGHTNESS, 1 / weight."""
    nearest: Ints
    """Written by a search: the slot found, or -1."""
    cost: Floats
    """Written by a search: squared distance over the two lightnesses' sum."""


class Index(NamedTuple):
    """A tree whose points have tags, as askers do."""

    points: Floats
    nodes: Ints
    boxes: Floats
    tags: Floats
    node_tags: Floats
    weighted: bool
    """If not, cost is plain squared distance."""
    screen: Screen

    @classmethod
    def of(cls, tree: KdTree, groups: Ints, weights: Floats | None = None) -> "Index":
        n = len(groups)
        lightness = np.full(n, 0.5) if weights is None else 1 / weights
        tags = np.ones((len(tree.points), 2))
        tags[:n, GROUP], tags[:n, LIGHTNESS] = groups, lightness
        node_tags = np.empty((len(tree.nodes), 2))
        screen = screen_of(tree.points, tree.boxes[0], lightness)
        index = cls(*tree, tags, node_tags, weights is not None, screen)
        index.retag()
        return index

    def retag(self) -> None:
        """Call after changing groups. Points may grow heavier without it."""
        _tag_nodes(self.nodes, self.tags, self.node_tags)

    def search(
        self, askers: Askers, rows: Ints, progress: Progress, limits: Floats = _NO_LIMITS
    ) -> None:
        """Find the nearest point for each of `rows`: fastest if those close together are adjacent.

        With `limits`, one per group, only the least cost in each group matters, and only if under
        its limit. An asker's cost is then a floor on entry, and still one if it finds nothing.
        """
        d = askers.points.shape[1]

        def work(part: slice) -> None:
            _search(self, askers, rows[part], limits.copy())

        in_parts(work, len(rows), 32 * min(max(256 // d, 1), 16), progress)


def nearest_centres(
    x: Floats, centres: Floats, progress: Progress = unwatched
) -> tuple[Ints, Floats]:
    """Each row's nearest centre, and the squared distance to it."""
    x, centres = np.require(x, np.float64, ("C", "W", "A")), checked(centres)[0]
    if x.shape[1:] != centres.shape[1:]:
        raise Refused(f"rows of shape {x.shape} do not fit centres of {centres.shape[1]} features")
    n = len(x)
    tree, order = build(centres, np.arange(len(centres)))
    askers = Askers(x, np.full((n, 2), 0.5), np.empty(n, np.int64), np.empty(n))
    Index.of(tree, order).search(askers, np.arange(n), progress)
    return order[askers.nearest], askers.cost


@kernel(allocates=True)
def _tag_nodes(nodes: Ints, tags: Floats, node_tags: Floats) -> None:
    """A node has the group that all its points share, or MIXED, and their greatest lightness."""
    for node in range(len(nodes) - 1, -1, -1):
        child = nodes[node, CHILD]
        below = node_tags if child else tags
        start, stop = (child, child + 2) if child else (nodes[node, START], nodes[node, STOP])
        group, lightness = below[start, GROUP], 0.0
        for at in range(start, stop):
            group = group if below[at, GROUP] == group else MIXED
            lightness = max(lightness, below[at, LIGHTNESS])
        node_tags[node, GROUP], node_tags[node, LIGHTNESS] = group, lightness


@inline
def _outside(value: Vector, boxes: Floats, low: int, d: int) -> Vector:
    return value - minimum(maximum(value, broadcast_at(boxes, low)), broadcast_at(boxes, low + d))


@inline
def _cost(
    squared: Vector, group: Vector, lightness: Vector, tags: Floats, at: int, weighted: bool
) -> Vector:
    if weighted:
        squared = squared / (lightness + broadcast_at(tags, 2 * at + LIGHTNESS))
    return if_equal(group, broadcast_at(tags, 2 * at + GROUP), broadcast(np.inf), squared)


@kernel(allocates=True)
def _search(index: Index, askers: Askers, rows: Ints, limits: Floats) -> None:
    points, tags, nearest, cost = askers
    d = points.shape[1]
    packet, state = np.zeros((d, WIDTH)), np.zeros((4, WIDTH))
    sketch = np.empty((d + 3, WIDTH), np.float32)
    stack, gaps = np.empty(MAX_DEPTH, np.int64), np.empty((MAX_DEPTH, WIDTH))
    row_of = np.empty(WIDTH, np.int64)
    taken = 0
    while taken < len(rows):
        store(state, _BEST * WIDTH, broadcast(0.0))  # an empty lane then wants nothing
        lanes = 0
        while lanes < WIDTH and taken < len(rows):
            row = rows[taken]
            taken += 1
            limit = np.inf
            if len(limits):
                limit = limits[int(tags[row, GROUP])]
                if cost[row] >= limit:
                    continue
            for f in range(d):
                packet[f, lanes] = points[row, f]
            state[GROUP, lanes] = tags[row, GROUP]
            state[LIGHTNESS, lanes] = tags[row, LIGHTNESS]
            state[_BEST, lanes], row_of[lanes] = limit, row
            lanes += 1

        _walk(index, packet, lanes, state, sketch, stack, gaps)
        for lane in range(lanes):
            row = row_of[lane]
            nearest[row], cost[row] = int(state[_FOUND, lane]), state[_BEST, lane]
            if len(limits):
                group = int(state[GROUP, lane])
                limits[group] = min(limits[group], cost[row])


@kernel(allocates=True)
def _walk(
    index: Index,
    packet: Floats,
    lanes: int,
    state: Floats,
    sketch: Singles,
    stack: Ints,
    gaps: Floats,
) -> None:
    """Take one packet through the tree, into every node where some lane could do better."""
    points, nodes, boxes, tags, node_tags, weighted, screen = index
    d = points.shape[1]
    group, lightness = load(state, GROUP * WIDTH), load(state, LIGHTNESS * WIDTH)
    best, found = load(state, _BEST * WIDTH), broadcast(-1.0)
    zero = broadcast(0.0)
    sketches = screen.sketches
    half_square = sketch_packet(screen, packet, sketch)
    aim(screen, sketch, half_square, best, lightness)
    stack[0], depth = 0, 1
    store(gaps, 0, zero)
    while depth:
        depth -= 1
        if not mask_less(load(gaps, depth * WIDTH), best):
            continue
        node = stack[depth]
        child = nodes[node, CHILD]
        if child:
            left = right = zero
            for f in range(d):
                value = load(packet, f * WIDTH)
                left = add_square(left, _outside(value, boxes, 2 * d * child + f, d))
                right = add_square(right, _outside(value, boxes, 2 * d * (child + 1) + f, d))
            left = minimum(_cost(left, group, lightness, node_tags, child, weighted), best)
            right = minimum(_cost(right, group, lightness, node_tags, child + 1, weighted), best)
            # The child that more lanes are nearer to goes on top.
            left_on_top = int(count_less(left, right) >= count_less(right, left))
            stack[depth + left_on_top], stack[depth + 1 - left_on_top] = child, child + 1
            store(gaps, (depth + left_on_top) * WIDTH, left)
            store(gaps, (depth + 1 - left_on_top) * WIDTH, right)
            depth += 2
            continue
        passed = -1
        for slot in range(nodes[node, START], nodes[node, STOP], TILE):
            if len(sketches) and not slot % WIDTH:
                passed = passing(sketches, slot // WIDTH, sketch, lanes)
            if not passed & (_TILE_BITS << slot % WIDTH):
                continue
            a = b = c = e = zero
            for f in range(d):
                value = load(packet, f * WIDTH)
                a = add_square(a, value - broadcast_at(points, slot * d + f))
                b = add_square(b, value - broadcast_at(points, (slot + 1) * d + f))
                c = add_square(c, value - broadcast_at(points, (slot + 2) * d + f))
                e = add_square(e, value - broadcast_at(points, (slot + 3) * d + f))
            a = _cost(a, group, lightness, tags, slot, weighted)
            b = _cost(b, group, lightness, tags, slot + 1, weighted)
            c = _cost(c, group, lightness, tags, slot + 2, weighted)
            e = _cost(e, group, lightness, tags, slot + 3, weighted)
            first, second = minimum(a, b), minimum(c, e)
            place = if_less(
                second,
                first,
                if_less(e, c, broadcast(3.0), broadcast(2.0)),
                if_less(b, a, broadcast(1.0), zero),
            )
            least = minimum(first, second)
            found = if_less(least, best, place + broadcast(float(slot)), found)
            best = minimum(least, best)
            if len(sketches):
                aim(screen, sketch, half_square, best, lightness)
    store(state, _BEST * WIDTH, best)
    store(state, _FOUND * WIDTH, found)
