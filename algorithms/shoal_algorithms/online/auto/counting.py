"""Bring the number of groups to the hint `k`, or under the cap on clusters."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.online.auto.arrival import ESTABLISHED
from shoal_algorithms.online.auto.cells import Cells
from shoal_algorithms.online.auto.joining import FEWEST, FREE, Forest, Past
from shoal_algorithms.online.auto.pairs import Pair, gather, move_across, project
from shoal_algorithms.online.auto.vectors import moments

MINOR = 8.0  # a group this many times smaller than an even share is not one of the k
HABIT = 0.5  # the cost of joining what was one cluster before, against that of a new merge
DOUBT = 0.5  # the most evidence against a valley at which k is met without the minor groups
UNTOUCHED = 0.0003  # a conductance that says nothing
STURDY = 1e3  # a conductance that only a pinned cluster has


def split_up_to(
    k: int, cells: Cells, weight: Floats, past: Past, forest: Forest, pair: Pair
) -> None:
    """Undo the weakest joins until there are k groups of some size."""
    root, joins = forest.root, forest.joins
    least = max(len(weight) / (MINOR * k), FEWEST)
    lacking = k - np.count_nonzero(np.bincount(root, cells.size) >= max(least / 3, FEWEST))
    able = (joins["smaller"] >= least) & (joins["conductance"] < STURDY)
    established = np.count_nonzero(np.bincount(root, cells.size) >= ESTABLISHED)
    if established >= k:
        able &= (joins["evidence"] > -DOUBT) & (established > k)
    weak = np.flatnonzero(able)
    undone = weak[np.argsort(joins["conductance"][weak], kind="stable")[: max(lacking, 0)]]
    if not len(undone):
        return
    root[:] = np.arange(len(root))
    for a, b, *_ in np.delete(joins, undone).tolist():
        root[root == root[b]] = root[a]
    for a, b, *_ in joins[undone].tolist():
        if not past.hold[cells.origin[(root == root[a]) | (root == root[b])]].any():
            _straighten_border(cells, weight, root, a, b, pair)


@kernel
def _straighten_border(
    cells: Cells, weight: Floats, root: Ints, near_a: int, near_b: int, pair: Pair
) -> None:
    n = gather(cells, weight, root, near_a, near_b, pair)
    a, b = pair.sides[0], pair.sides[1]
    for _ in range(3):
        if not project(pair, n):
            return
        share = (0.5 + a["deviation"] / (a["deviation"] + b["deviation"])) / 2
        for i in range(n):
            pair.side[i] = pair.along[i] > a["mean"] + share * (b["mean"] - a["mean"])
    move_across(cells, root, root[near_a], root[near_b], pair, n)


def merge_down_to(
    most: int, least: float, cells: Cells, weight: Floats, group: Ints, past: Past
) -> Ints:
    """Join groups of at least `least` samples until `most` are left. Returns their new numbers.

    Those that touch go first, and then by Ward's rule. Two fixed clusters never join.
    """
    size, mass = np.bincount(group), np.bincount(group, weight)
    home, at = np.arange(len(size)), np.flatnonzero(size >= least)
    if len(at) <= most:
        return home
    old, owner = cells.origin[cells.of], np.zeros(len(cells.size), np.int64)
    owner[cells.of] = group
    link = np.zeros((len(size), len(size)))
    used = np.unique(cells.of)
    np.add.at(link, np.ix_(owner[used], owner[used]), cells.contact[np.ix_(used, used)])
    votes = np.zeros((len(size), len(past.hold)))
    np.add.at(votes, (group, old), weight * (1 + 1e9 * past.hold[old]))
    origin = votes.argmax(axis=1)[at]
    mean = moments(group, cells.z.astype(np.float64), weight, len(size))[0][at]
    size, mass, link = size[at], mass[at], link[np.ix_(at, at)]
    left = np.ones(len(at), np.bool_)

    def costs(a: int) -> Floats:
        cost: Floats = ((mean - mean[a]) ** 2).sum(axis=1) / (1 / mass + 1 / mass[a])
        cost /= UNTOUCHED + link[a] * (1 / size + 1 / size[a])
        cost[origin == origin[a]] *= HABIT
        fixed = (past.hold[origin] > FREE) & (past.hold[origin[a]] > FREE) & (origin != origin[a])
        cost[fixed | ~left] = cost[a] = np.inf
        return cost

    cost = np.array([costs(a) for a in range(len(at))])
    for _ in range(len(at) - most):
        a, b = divmod(int(cost.argmin()), len(at))
        if cost[a, b] == np.inf:
            break
        if (past.hold[origin[b]], mass[b]) > (past.hold[origin[a]], mass[a]):
            a, b = b, a
        mass[a] += mass[b]
        size[a] += size[b]
        link[a] = link[:, a] = link[a] + link[b]
        mean[a] += (mean[b] - mean[a]) * mass[b] / mass[a]
        home[home == at[b]], left[b] = at[a], False
        cost[a] = cost[:, a] = costs(a)
        cost[b] = cost[:, b] = np.inf
    return home
