"""Vector quantisation of a refit's groups, by as few prototypes as reproduce its boundaries.

Each prototype is the mean of the samples that it wins, all of one group. That is where online
learning would leave it, so later samples from the same source keep the structure.
"""

import math
from collections.abc import Callable

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, kernel
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.following import locate_nearest
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.online.rows import add_row, novelty_radius, pull, tally
from shoal_algorithms.online.search import ADOPTED, nearest_among, reindex
from shoal_algorithms.online.table import NOBODY, Table, living

FINE = 128  # prototypes given at once to shapes that their means cannot stand for
COMPACT = 0.8  # the share of samples nearest to their own group's mean, in groups that are blobs
GROUND = 2.0  # novelty radii within which a sample goes to a row that a refit made
SETTLING_ROUNDS = 3
MAX_ROUNDS = 30
LEAST_HALVED = 8  # samples in a cell that is worth cutting
TOLERATED = 0.01, 0.02  # the share of all samples that may be lost, with few and many prototypes
TOLERATED_PER_ROW = 1e-4  # between those
TOLERATED_IN_GROUP = 0.1


def tile(
    registry: Registry,
    locate: Callable[[Floats, Assignments], None],
    x: Floats,
    clusters: Ints,
    budget: int,
) -> Ints:
    """Replace the learner's rows, so that x (n, d) falls in `clusters` (n,). Return each one's row.

    A sample that is still won by another cluster in the end has row -1.
    """
    groups = np.unique(clusters, return_inverse=True)[1]
    rows = install(registry, x, clusters, groups)
    out = Assignments.empty(len(x))
    # A mixture can tell nested rings apart by their variances, but would not go on doing so.
    locate_nearest(registry.table, 0.0, x, out)
    compact = np.mean(out.cluster == rows) >= COMPACT
    locate(x, out)
    if not (compact and _is_faithful(registry.table, out.cluster, clusters, groups)):
        rows = _subdivide(registry, x, clusters, rows, min(FINE, budget))
        for done in range(MAX_ROUNDS):  # of Lloyd's, in which losers also get new rows
            locate(x, out)
            settled = done >= SETTLING_ROUNDS
            if settled and _is_faithful(registry.table, out.cluster, clusters, groups):
                break
            if done < MAX_ROUNDS - 1:
                cells = _mended(registry.table, out.cluster, clusters, groups, budget)
                rows = install(registry, x, clusters, cells)
    _note_distances(registry.table, out)
    return rows


def _subdivide(registry: Registry, x: Floats, clusters: Ints, rows: Ints, most: int) -> Ints:
    """Halve every cell, as Linde, Buzo and Gray (1980) do, while the rows stay within `most`."""
    while 2 * (size := len(living(registry.table))) <= most:
        rows = install(registry, x, clusters, _halved(registry.table, x, rows))
        if len(living(registry.table)) == size:
            break
    return rows


def _is_faithful(table: Table, rows: Ints, clusters: Ints, groups: Ints) -> bool:
    """The more prototypes there are already, the less one more right answer is worth."""
    wrong = table.rows["cluster"][rows] != clusters
    tolerated = np.clip(len(living(table)) * TOLERATED_PER_ROW, *TOLERATED)
    worst = (np.bincount(groups, wrong) / np.bincount(groups)).max()
    return bool(wrong.mean() <= tolerated and worst <= TOLERATED_IN_GROUP)


def _halved(table: Table, x: Floats, rows: Ints) -> Ints:
    """Cut each row's samples in two across their widest feature."""
    widest = (table.variance * table.inverse_scale**2).argmax(axis=1)[rows]
    above = x[np.arange(len(x)), widest] > table.center[rows, widest]
    cells: Ints = 2 * rows + (above & (table.rows["count"][rows] >= LEAST_HALVED))
    return cells


def _mended(table: Table, rows: Ints, clusters: Ints, groups: Ints, budget: int) -> Ints:
    """Each sample's next cell: the row that rightly won it, or a new one for the worst losses."""
    wrong = table.rows["cluster"][rows] != clusters
    size, sizes = len(table.rows), np.bincount(groups)
    # A pair is a group and a row of another that wins some of its samples.
    pairs, pair_of, losses = np.unique(
        groups[wrong] * size + rows[wrong], return_inverse=True, return_counts=True
    )
    losers = pairs // size
    lost = np.bincount(groups, wrong) / sizes
    # A group that has lost everything comes first: none may be left without a prototype.
    order = np.argsort(-losses / np.sqrt(sizes[losers]), kind="stable")
    firsts = order[np.unique(losers[order], return_index=True)[1]]
    urgent = firsts[lost[losers[firsts]] == 1]
    in_use = len(np.unique(rows[~wrong]))
    room = max(min(budget - in_use, in_use // 3 + 1), len(urgent))
    chosen = np.concatenate([urgent, order[~np.isin(order, urgent)]])[:room]
    cells = rows.copy()
    cells[wrong] = np.where(np.isin(pair_of, chosen), size + pair_of, -1)
    return cells


def install(registry: Registry, x: Floats, clusters: Ints, cells: Ints) -> Ints:
    """Make one row of each cell's samples, leaving out cell -1. Return each sample's row."""
    registry.make_room(int(np.count_nonzero(np.bincount(cells[cells >= 0]))))
    registry.table.head["size"] = 0
    row_of = np.full(cells.max() + 2, -1)
    _gather(registry.table, x, clusters, cells, row_of)
    rows = living(registry.table)
    rows["adopted"] = rows["pinned"] = True
    rows["tile"] = len(rows) > len(np.unique(rows["cluster"]))
    rows["mean_distance"] = np.inf  # nothing is novel until the rows have settled
    reindex(registry.table)
    return row_of[cells]


@kernel
def _gather(table: Table, x: Floats, clusters: Ints, cells: Ints, row_of: Ints) -> None:
    for i in range(len(x)):
        cell = cells[i]
        if cell >= 0 and row_of[cell] < 0:
            row_of[cell] = add_row(table, x[i], clusters[i])
        elif cell >= 0:
            pull(table, row_of[cell], x[i], 1 / tally(table, row_of[cell]))


def _note_distances(table: Table, out: Assignments) -> None:
    """Set each row's mean distance: its own samples', or its whole cluster's if that is more."""
    rows, distance = living(table), np.nan_to_num(out.distance)
    rows["mean_distance"] = 0
    by_row, by_cluster = np.arange(len(rows)), np.unique(rows["cluster"], return_inverse=True)[1]
    for keys in by_row, by_cluster:
        key = keys[out.cluster]
        count = np.maximum(np.bincount(key, minlength=len(rows)), 1)
        usual = np.bincount(key, distance, len(rows)) / count
        scatter = np.bincount(key, (distance - usual[key]) ** 2, len(rows)) / count
        rows["mean_distance"] = np.maximum(rows["mean_distance"], usual[keys])
        rows["distance_variance"] = np.maximum(rows["distance_variance"], scatter[keys])


@helper
def nearest_adopted(table: Table, x: Floats) -> tuple[int, float]:
    """The nearest row that a refit made, or -1, and how many of its novelty radii x (d,) is away.

    That is infinite if x is off the row's ground, and so the learner's to place.
    """
    if not table.rules[0]["adopted"]:
        return -1, math.inf
    row, distance = nearest_among(table, x, NOBODY, ADOPTED)
    radii = distance / novelty_radius(table, row) if row >= 0 and distance else distance
    return row, radii if radii <= GROUND else math.inf
