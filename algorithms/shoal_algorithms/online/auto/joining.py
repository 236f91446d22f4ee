"""Cells are joined into groups, the most strongly linked first, unless a valley parts them."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.compiling import helper, kernel
from shoal_algorithms.online.auto.arrival import APART, ESTABLISHED
from shoal_algorithms.online.auto.cells import Cells
from shoal_algorithms.online.auto.pairs import Pair, gather, move_across
from shoal_algorithms.online.auto.valleys import gap_at_bridge, is_curved, valley_along_line
from shoal_algorithms.online.table import Records

FREE, NAMED, PINNED = range(3)  # how far a person or a refit has fixed a cluster

SPLIT = 2.5  # the evidence that parts two groups,
STAY = 1.2  # and the less that keeps two clusters apart
HINT = 1.0  # the evidence that parts groups when many joins have that much:
MANY = 4.0  # this many,
CHANCE = 0.03  # and this share of all joins
PLAIN = 3.0  # the more that splits a cluster at first sight
SMALL = 6.0  # the more that a chance clump must show, per sample and root of features
FLAT = 0.35  # plus the crowding, the level of a valley that is no valley,
HIGHEST = 0.95  # up to this
CROSSING = 0.3  # what a link between two clusters counts for
FEWEST = 4  # samples on either side for a valley to be looked for
TRUSTED = 2.0  # regroupings after which one that sees no valley around a cluster is not enough
UNBREAKABLE = 1e12

JOIN = np.dtype(
    [("a", "i8"), ("b", "i8"), ("smaller", "f8"), ("conductance", "f8"), ("evidence", "f8")]
)


class Past(NamedTuple):
    """What is known of each cluster that the cells were cut from."""

    hold: Ints  # FREE, NAMED or PINNED
    proven: Floats  # for how many regroupings running a valley has been seen around it
    doubted: Bools  # set if this regrouping saw none, but waits for a second opinion
    suspect: Bools  # the last regrouping saw a valley inside it
    cracked: Bools  # set if this one does
    size: Ints  # its samples in memory
    breadth: Floats  # the distance within which no stray is told apart from it


class Forest(NamedTuple):
    """The groups so far, each under the index of one of its cells."""

    root: Ints  # (m,), each cell's group
    size: Floats  # (m,)
    origin: Ints  # (m,), the cluster that most of the group came from, a fixed one first
    link: Floats  # (m, m), summed contact
    pending: Floats  # (m, m), link over sizes for each pair that is yet to be judged, else 0
    top: Floats  # (m,), at least the most that is pending in each row
    joins: Records  # of JOIN, the cells at which groups were joined, in order


def join_cells(cells: Cells, weight: Floats, past: Past, pair: Pair, eager: bool) -> Forest:
    """Join by average link. Samples near a border may move to another cell."""
    _link(cells, past)
    forest = _grow(cells, weight, past, pair, SPLIT)
    # Many shallow valleys are together more than chance, though none of them is by itself.
    hints = np.count_nonzero(forest.joins["evidence"] > HINT)
    if eager and hints >= MANY + CHANCE * len(forest.joins):
        forest = _grow(cells, weight, past, pair, HINT)
    return forest


def _grow(cells: Cells, weight: Floats, past: Past, pair: Pair, bar: float) -> Forest:
    m, size = len(cells.size), np.maximum(cells.size, 0.1)
    links = cells.contact.copy(), cells.contact / size / size[:, None], np.full(m, np.inf)
    forest = Forest(np.arange(m), size, cells.origin.copy(), *links, np.zeros(m, JOIN))
    return forest._replace(joins=forest.joins[: _join(cells, weight, past, forest, pair, bar)])


@kernel
def _link(cells: Cells, past: Past) -> None:
    """Make the contacts symmetric, and weigh them by what is known of the clusters."""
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
            contact[a, b] = contact[b, a] = link


@kernel
def _join(cells: Cells, weight: Floats, past: Past, forest: Forest, pair: Pair, bar: float) -> int:
    root, size, origin, link, pending, top, joins = forest
    m, joined = len(root), 0
    while True:
        a = b = int(np.int64(0))  # no literal, for which callees would be compiled again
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
        join = joins[joined]
        parted, join["evidence"] = _judge(cells, weight, past, forest, near_a, near_b, pair, bar)
        if parted:
            continue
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


@helper
def _judge(
    cells: Cells,
    weight: Floats,
    past: Past,
    forest: Forest,
    near_a: int,
    near_b: int,
    pair: Pair,
    bar: float,
) -> tuple[bool, float]:
    """Whether the groups of two touching cells stay apart, and the evidence for a valley.

    The first group is the larger.
    """
    a, b = forest.root[near_a], forest.root[near_b]
    old_a, old_b, smaller = forest.origin[a], forest.origin[b], forest.size[b]
    hold_a, hold_b, same = past.hold[old_a], past.hold[old_b], old_a == old_b
    spacing = cells.apart[near_a, near_b]
    if hold_a and hold_b and (not same or hold_a == PINNED):
        return not same, -math.inf
    reach = max(cells.usual[near_a] + APART * cells.deviation[near_a], past.breadth[old_a])
    is_stray = 1 <= smaller < 2 * ESTABLISHED and spacing > reach * reach
    if is_stray or smaller < FEWEST:
        return is_stray, -math.inf
    if same and forest.size[a] + smaller < 32 and forest.link[a, b] > 0.1 * smaller:
        return False, 0.0  # too few to show a valley, with so many between them

    n = gather(cells, weight, forest.root, near_a, near_b, pair)
    proven = 0.0 if same else min(past.proven[old_a], past.proven[old_b])
    # A long stream gives a small cluster many chances to show a valley that is not there.
    chance = SMALL * math.sqrt(min(len(pair.x), n)) * (1 + math.log(pair.weight[n // 2])) / smaller
    enough = STAY if proven else bar + chance
    gap = gap_at_bridge(cells, near_a, near_b, pair, n) if forest.link[a, b] < 4 else 0.0
    # Any view of a body with many dimensions is bell-shaped, so there a slight dip means more.
    crowding = 0.0
    for at in range(n):
        crowding += cells.crowding[cells.of[pair.member[at]]]
    pair.sides[0]["independence"] = pair.sides[1]["independence"] = 1.0
    dip = valley_along_line(pair, n, min(FLAT + crowding / n, HIGHEST))
    if dip > min(enough, HINT) and is_curved(pair, n, spacing):
        dip = 0.0
    gap *= min(pair.sides[0]["independence"], pair.sides[1]["independence"])
    gap -= math.log(len(forest.root))  # any one of the links could be the weakest
    excess = max(dip - enough, gap - (STAY if proven else SPLIT + chance))
    if same and excess > 0:
        # A trusted cluster is split only by a plain valley, or by one that is seen twice.
        past.cracked[old_a] = True
        if past.proven[old_a] >= TRUSTED and not past.suspect[old_a]:
            excess -= PLAIN
    if excess > 0:
        if dip > enough and (same or not (hold_a or hold_b)):
            move_across(cells, forest.root, a, b, pair, n)
        return True, dip
    # A merge cannot be taken back, so that of two whole, trusted clusters waits to be seen twice.
    waits = proven >= TRUSTED and 2 * smaller >= min(past.size[old_a], past.size[old_b])
    past.doubted[old_a] |= waits
    past.doubted[old_b] |= waits
    return bool(waits), dip - chance / 2
