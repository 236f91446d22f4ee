"""Cells are joined into groups, the most strongly linked first, unless a valley parts them."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online.auto.arrival import APART
from shoal_algorithms.online.auto.cells import Cells
from shoal_algorithms.online.auto.pairs import Pair, gather, move_across
from shoal_algorithms.online.auto.valleys import gap_at_bridge, is_curved, valley_along_line
from shoal_algorithms.online.auto.vectors import exact, exact_inner
from shoal_algorithms.online.table import Records

FREE, NAMED, PINNED = range(3)  # how far a person or a refit has fixed a cluster

SPLIT = 2.5  # the evidence that parts two groups,
STAY = 0.5  # and the less that keeps two clusters apart
SMALL = 8.0  # over the smaller group's size, the more that a chance clump must show
BRIDGE = 2.0  # the more that a gap at a bridge must show
FLAT = 0.35  # plus the crowding, the level of a valley that is no valley
HIGHEST = 1.1
CROSSING = 0.3  # what a link between two clusters counts for
FEWEST = 4  # samples on either side for a valley to be looked for
UNBREAKABLE = 1e12

JOIN = np.dtype([("a", "i8"), ("b", "i8"), ("smaller", "f8"), ("conductance", "f8")])


class Past(NamedTuple):
    """What is known of each cluster that the cells were cut from."""

    hold: Ints  # FREE, NAMED or PINNED
    proven: Bools  # a valley has been seen around it


class Forest(NamedTuple):
    """The groups so far, each under the index of one of its cells."""

    root: Ints  # (m,), each cell's group
    size: Floats  # (m,)
    origin: Ints  # (m,), the cluster that most of the group came from, a fixed one first
    link: Floats  # (m, m), summed contact
    pending: Floats  # (m, m), link over sizes for each pair that is yet to be judged, else 0
    top: Floats  # (m,), at least the most that is pending in each row
    joins: Records  # of JOIN, the cells at which groups were joined, in order


def join_cells(cells: Cells, weight: Floats, past: Past, pair: Pair) -> Forest:
    """Join by average link. Samples near a border may move to another cell."""
    m = len(cells.size)
    link, pending = np.zeros((2, m, m))
    size, origin = np.maximum(cells.size, 0.1), cells.origin.copy()
    forest = Forest(np.arange(m), size, origin, link, pending, np.zeros(m), np.zeros(m, JOIN))
    _link(cells, past, forest)
    return forest._replace(joins=forest.joins[: _join(cells, weight, past, forest, pair)])


@exact
def _link(cells: Cells, past: Past, forest: Forest) -> None:
    contact, origin, m = cells.contact, cells.origin, len(cells.size)
    for a in range(m):
        passed = -1.0
        for _ in range(3):  # its nearest cells are judged even if no sample lies between
            nearest, least = a, math.inf
            for b in range(m):
                if passed < cells.apart[a, b] < least and b != a:
                    nearest, least = b, cells.apart[a, b]
            contact[a, nearest] += 0.01 / (1 + least / cells.usual[a] ** 2)
            passed = least
    for a in range(m):
        contact[a, a] = 0.0
        for b in range(a):
            link = contact[a, b] + contact[b, a]
            if origin[a] != origin[b]:
                link *= CROSSING
            elif past.hold[origin[a]] == PINNED:
                link += UNBREAKABLE
            contact[a, b] = contact[b, a] = forest.link[a, b] = forest.link[b, a] = link
            forest.pending[a, b] = forest.pending[b, a] = link / (forest.size[a] * forest.size[b])
        forest.top[a] = math.inf


@exact
def _join(cells: Cells, weight: Floats, past: Past, forest: Forest, pair: Pair) -> int:
    root, size, origin, link, pending, top, joins = forest
    m, joined = len(root), 0
    while True:
        a = b = 0
        for i in range(m):
            if top[i] > top[a]:
                a = i
        if not top[a] > 0:
            return joined
        for i in range(m):
            if pending[a, i] > pending[a, b]:
                b = i
        if pending[a, b] < top[a]:
            top[a] = pending[a, b]
            continue
        pending[a, b] = pending[b, a] = 0.0
        if size[b] > size[a]:
            a, b = b, a
        near_a, near_b, touch = a, b, 0.0
        for j in range(m):
            for i in range(m if root[j] == b else 0):
                if cells.contact[j, i] > touch and root[i] == a:
                    near_a, near_b, touch = i, j, cells.contact[j, i]
        if _are_parted(cells, weight, past, forest, near_a, near_b, pair):
            continue
        join = joins[joined]
        join["a"], join["b"], join["smaller"] = near_a, near_b, size[b]
        join["conductance"] = link[a, b] * (1 / size[a] + 1 / size[b])
        joined += 1
        size[a] += size[b]
        if past.hold[origin[b]] > past.hold[origin[a]]:
            origin[a] = origin[b]
        top[a], top[b] = math.inf, 0.0
        for i in range(m):
            if root[i] == b:
                root[i] = a
            pending[b, i] = pending[i, b] = 0.0
            if root[i] == i and i != a:
                link[a, i] = link[i, a] = link[a, i] + link[b, i]
                pending[a, i] = pending[i, a] = link[a, i] / (size[a] * size[i])


@exact_inner
def _are_parted(
    cells: Cells, weight: Floats, past: Past, forest: Forest, near_a: int, near_b: int, pair: Pair
) -> bool:
    """Judge the groups of two cells that touch, the first of which is the larger."""
    a, b = forest.root[near_a], forest.root[near_b]
    old_a, old_b, smaller = forest.origin[a], forest.origin[b], forest.size[b]
    hold_a, hold_b, same = past.hold[old_a], past.hold[old_b], old_a == old_b
    spacing = cells.apart[near_a, near_b]
    if hold_a and hold_b and (not same or hold_a == PINNED):
        return not same
    if smaller < FEWEST:
        reach = cells.usual[near_a] + APART * cells.deviation[near_a]
        return bool(smaller >= 1 and spacing > reach * reach)
    if same and forest.size[a] + smaller < 32 and forest.link[a, b] > 0.1 * smaller:
        return False  # too few to show a valley, with so many between them
    n = gather(cells, weight, forest.root, near_a, near_b, pair)
    enough = STAY if not same and past.proven[old_a] and past.proven[old_b] else SPLIT
    enough += SMALL / smaller * (enough == SPLIT)
    # Any view of a body with many dimensions is bell-shaped, so there a flat one is two bodies.
    crowding = 0.0
    for at in range(n):
        crowding += cells.crowding[cells.of[pair.member[at]]]
    gap = gap_at_bridge(cells, near_a, near_b, pair, n)
    curved = is_curved(pair, n, spacing)
    pair.sides[0]["independence"] = pair.sides[1]["independence"] = 1.0
    dip = valley_along_line(pair, n, min(FLAT + crowding / n, HIGHEST))
    if dip > enough and not curved:
        if same or not (hold_a or hold_b):
            move_across(cells, forest.root, a, b, pair, n)
        return True
    gap *= min(pair.sides[0]["independence"], pair.sides[1]["independence"])
    return bool(gap > enough + BRIDGE)
