"""The exact nearest-neighbour search under Ward, the spanning tree and the summary.

Queries walk a k-d tree in packets, one to a SIMD lane, as in packet ray tracing. With few features
the boxes rule out nearly everything; with many, the walk turns into a tiled scan. Distances are
sums of squared differences, so large offsets cost no digits.

Every point has a group, in which it takes no neighbour, and a weight. The cost of a pair is its
squared distance over the sum of its inverse weights, which is Ward's criterion. Without weights
it is the squared distance.
"""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.batch.kernels.cores import Progress, in_parts, unwatched
from shoal_algorithms.batch.kernels.kd_tree import MAX_DEPTH, TILE, KdTree, build
from shoal_algorithms.batch.kernels.rows import checked
from shoal_algorithms.batch.kernels.screen import (
    Screen,
    candidates,
    screen_of,
    set_bounds,
    sketch_packet,
)
from shoal_algorithms.compiling import helper, inline, kernel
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

_MIXED = -1.0  # the group of a node whose points have several
_NO_GROUP = -2.0
_TILE_BITS = 2**TILE - 1
_NO_LIMITS = np.empty(0)


class Tags(NamedTuple):
    """For each point, query or node. Groups are floats so that vectors can compare them."""

    group: Floats
    inverse_weight: Floats


class Queries(NamedTuple):
    points: Floats
    tags: Tags
    nearest: Ints
    """Written by a search: the slot found, or -1."""
    cost: Floats
    """Written by a search."""


class Index(NamedTuple):
    tree: KdTree
    tags: Tags
    node_tags: Tags
    weighted: bool
    screen: Screen

    @classmethod
    def of(cls, tree: KdTree, groups: Ints, weights: Floats | None = None) -> "Index":
        n, nodes = len(groups), len(tree.child)
        tags = Tags(np.ones(len(tree.points)), np.ones(len(tree.points)))
        tags.group[:n], tags.inverse_weight[:n] = groups, 0.5 if weights is None else 1 / weights
        screen = screen_of(tree, tags.inverse_weight[:n])
        index = cls(tree, tags, Tags(np.empty(nodes), np.empty(nodes)), weights is not None, screen)
        index.retag()
        return index

    def retag(self) -> None:
        """Call after changing groups. Points may grow heavier without it."""
        _tag_nodes(self.tree, self.tags, self.node_tags)

    def search(
        self, queries: Queries, rows: Ints, progress: Progress, limits: Floats = _NO_LIMITS
    ) -> None:
        """Find the nearest point for each of `rows`: fastest if those close together are adjacent.

        With `limits`, one per group, only the least cost in each group matters, and only if under
        its limit. A query's cost is then a lower bound on entry, and still one if it finds nothing.
        """
        d = queries.points.shape[1]

        def work(part: slice) -> None:
            _search(self, queries, rows[part], limits.copy())

        # A part must be long enough to outweigh the cost of calling it.
        in_parts(work, len(rows), 32 * min(max(256 // d, 1), 64), progress)


class _Packet(NamedTuple):
    """WIDTH queries, one to a lane, and the scratch of their walk."""

    points: Floats  # (d, WIDTH)
    tags: Tags
    cost: Floats
    nearest: Floats
    sketch: Singles
    stack: Ints  # nodes yet to visit
    stack_costs: Floats  # (MAX_DEPTH, WIDTH), the least cost that each of them could offer


def nearest_centres(
    x: Floats, centres: Floats, progress: Progress = unwatched
) -> tuple[Ints, Floats]:
    """Each row's nearest centre, and the squared distance to it."""
    x, centres = np.require(x, np.float64, ("C", "W", "A")), checked(centres)[0]
    if x.shape[1:] != centres.shape[1:]:
        raise Refused(f"rows of shape {x.shape} do not fit centres of {centres.shape[1]} features")
    n = len(x)
    tree, order = build(centres, np.arange(len(centres)))
    tags = Tags(np.full(n, _NO_GROUP), np.full(n, 0.5))
    queries = Queries(x, tags, np.empty(n, np.int64), np.empty(n))
    Index.of(tree, order).search(queries, np.arange(n), progress)
    return order[queries.nearest], queries.cost


@kernel
def _tag_nodes(tree: KdTree, tags: Tags, node_tags: Tags) -> None:
    """A node has the group that all its points share, and their greatest inverse weight."""
    for node in range(len(tree.child) - 1, -1, -1):
        child = tree.child[node]
        below = node_tags if child else tags
        start, stop = (child, child + 2) if child else (tree.start[node], tree.stop[node])
        group, mixed, inverse_weight = below.group[start], False, 0.0
        for at in range(np.uint64(start), np.uint64(stop)):
            mixed |= below.group[at] != group
            inverse_weight = max(inverse_weight, below.inverse_weight[at])
        node_tags.group[node] = _MIXED if mixed else group
        node_tags.inverse_weight[node] = inverse_weight


@kernel(allocates=True)
def _search(index: Index, queries: Queries, rows: Ints, limits: Floats) -> None:
    points, tags, nearest, cost = queries
    d = points.shape[1]
    packet = _Packet(
        np.zeros((d, WIDTH)),
        Tags(np.zeros(WIDTH), np.zeros(WIDTH)),
        np.zeros(WIDTH),
        np.zeros(WIDTH),
        np.empty((d + 3, WIDTH), np.float32),
        np.empty(MAX_DEPTH, np.int64),
        np.empty((MAX_DEPTH, WIDTH)),
    )
    row_of = np.empty(WIDTH, np.int64)
    taken = 0
    while taken < len(rows):
        store(packet.cost, 0, broadcast(0.0))  # so that an empty lane wants nothing
        lanes = 0
        while lanes < WIDTH and taken < len(rows):
            row = rows[taken]
            taken += 1
            limit = np.inf
            if len(limits):
                limit = limits[int(tags.group[row])]
                if cost[row] >= limit:
                    continue
            for f in range(d):
                packet.points[f, lanes] = points[row, f]
            packet.tags.group[lanes] = tags.group[row]
            packet.tags.inverse_weight[lanes] = tags.inverse_weight[row]
            packet.cost[lanes], row_of[lanes] = limit, row
            lanes += 1

        _walk(index, packet, lanes)
        for lane in range(lanes):
            row = row_of[lane]
            nearest[row], cost[row] = int(packet.nearest[lane]), packet.cost[lane]
            if len(limits) and nearest[row] >= 0:
                group = int(packet.tags.group[lane])
                limits[group] = min(limits[group], cost[row])


@inline
def _gap_to_box(value: Vector, tree: KdTree, at: int) -> Vector:
    return value - minimum(maximum(value, broadcast_at(tree.low, at)), broadcast_at(tree.high, at))


@inline
def _cost(
    squared: Vector, group: Vector, inverse_weight: Vector, tags: Tags, at: int, weighted: bool
) -> Vector:
    if weighted:
        squared = squared / (inverse_weight + broadcast_at(tags.inverse_weight, at))
    return if_equal(group, broadcast_at(tags.group, at), broadcast(np.inf), squared)


@helper
def _walk(index: Index, packet: _Packet, lanes: int) -> None:
    """Take one packet through the tree, into every node where some lane could beat its cost.

    A lane gets the nearest point seen, if no skipped node can hold a nearer one. Otherwise it gets
    a lower bound, often well over its cost on entry, which spares it later searches.
    """
    tree, tags, node_tags, weighted, screen = index
    points, d = tree.points, tree.points.shape[1]
    stack, stack_costs = packet.stack, packet.stack_costs
    group, inverse = load(packet.tags.group, 0), load(packet.tags.inverse_weight, 0)
    bound, nearest, zero = load(packet.cost, 0), broadcast(-1.0), broadcast(0.0)
    best = skipped = broadcast(np.inf)
    screened = len(screen.sketches) > 0
    half_square = sketch_packet(screen, packet.points, packet.sketch)
    set_bounds(screen, packet.sketch, half_square, bound, inverse)
    stack[0], depth = 0, 1
    store(stack_costs, 0, zero)
    while depth:
        depth -= 1
        least = load(stack_costs, depth * WIDTH)
        if not mask_less(least, bound):
            skipped = minimum(least, skipped)
            continue
        node = stack[depth]
        child = tree.child[node]
        if child:
            left = right = zero
            for f in range(d):
                value = load(packet.points, f * WIDTH)
                left = add_square(left, _gap_to_box(value, tree, child * d + f))
                right = add_square(right, _gap_to_box(value, tree, (child + 1) * d + f))
            left = _cost(left, group, inverse, node_tags, child, weighted)
            right = _cost(right, group, inverse, node_tags, child + 1, weighted)
            # The child that more lanes are nearer to goes on top.
            left_on_top = int(
                count_less(left, minimum(right, bound)) >= count_less(right, minimum(left, bound))
            )
            stack[depth + left_on_top], stack[depth + 1 - left_on_top] = child, child + 1
            store(stack_costs, (depth + left_on_top) * WIDTH, left)
            store(stack_costs, (depth + 1 - left_on_top) * WIDTH, right)
            depth += 2
            continue
        passed = -1
        for slot in range(tree.start[node], tree.stop[node], TILE):
            if screened and not slot % WIDTH:
                passed = candidates(screen.sketches, slot // WIDTH, packet.sketch, lanes)
            if not passed & (_TILE_BITS << slot % WIDTH):
                continue
            a = b = c = e = zero
            for f in range(d):
                value = load(packet.points, f * WIDTH)
                a = add_square(a, value - broadcast_at(points, slot * d + f))
                b = add_square(b, value - broadcast_at(points, (slot + 1) * d + f))
                c = add_square(c, value - broadcast_at(points, (slot + 2) * d + f))
                e = add_square(e, value - broadcast_at(points, (slot + 3) * d + f))
            a = _cost(a, group, inverse, tags, slot, weighted)
            b = _cost(b, group, inverse, tags, slot + 1, weighted)
            c = _cost(c, group, inverse, tags, slot + 2, weighted)
            e = _cost(e, group, inverse, tags, slot + 3, weighted)
            first, second = minimum(a, b), minimum(c, e)
            place = if_less(
                second,
                first,
                if_less(e, c, broadcast(3.0), broadcast(2.0)),
                if_less(b, a, broadcast(1.0), zero),
            )
            least = minimum(first, second)
            nearest = if_less(least, best, place + broadcast(float(slot)), nearest)
            best, bound = minimum(least, best), minimum(least, bound)
            if screened:
                set_bounds(screen, packet.sketch, half_square, bound, inverse)
    if screened:  # the screen tells only that a point does not beat the bound
        skipped = minimum(skipped, bound)
    store(packet.cost, 0, minimum(best, skipped))
    store(packet.nearest, 0, if_less(skipped, best, broadcast(-1.0), nearest))
