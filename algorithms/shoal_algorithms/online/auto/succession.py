"""New prototypes take over from the old: their ids, their counts, and what people made of them."""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.auto.arrival import (
    BREADTH,
    EDGE,
    ESTABLISHED,
    INERTIA,
    PROVEN,
    SUSPECT,
)
from shoal_algorithms.online.auto.cells import Cells, measure
from shoal_algorithms.online.auto.joining import FEWEST, FREE, NAMED, PINNED, TRUSTED, Past
from shoal_algorithms.online.auto.vectors import moments
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import (
    BY_ROW,
    ROW,
    Records,
    Table,
    living,
    weights,
)

YOUNG = 600  # samples in memory
BROAD = 2.0  # a cluster's standard deviations, within which of its rows no cluster is founded


class Estate(NamedTuple):
    """The clusters that have samples in memory, by rising id, as they were before regrouping."""

    ids: Ints
    past: Past
    provisional: Bools
    counts: Floats  # of their rows, but the adopted ones
    mass: Floats  # the same after forgetting
    of_row: Ints  # which of them each row belongs to, or -1
    bystanders: int  # clusters that have no samples in memory, but stay


class Heirs(NamedTuple):
    """The result of a regrouping. All but the last two have one entry per remembered sample."""

    cells: Cells
    group: Ints
    old: Ints  # its place in the estate
    slots: Records
    x: Floats  # in raw units, without gaps
    z: Floats  # as it was grouped
    weight: Floats
    lead: Floats  # (old clusters, d), how far ahead of their samples to put prototypes
    read: Bools  # (d,), whether a feature has had any reading


def take_stock(learner: Learner, clusters: Ints) -> tuple[Estate, Ints]:
    """The estate, and the place in it of each remembered sample's cluster.

    A cluster that has faded from memory retires here, unless a person or a refit has fixed it.
    """
    ids, old = np.unique(clusters, return_inverse=True)
    while True:
        table = learner.table
        rows = living(table)
        of_row = np.minimum(np.searchsorted(ids, rows["cluster"]), len(ids) - 1)
        of_row[ids[of_row] != rows["cluster"]] = -1
        faded = np.flatnonzero((of_row < 0) & ~((rows["name"] > 0) | rows["pinned"]))
        if not len(faded):
            break
        learner.registry.retire(np.unique(rows["cluster"][faded]).tolist())

    def total(values: Floats | Bools) -> Floats:
        return np.bincount(of_row + 1, values, len(ids) + 1)[1:].astype(np.float64)

    hold = np.where(total(rows["pinned"]), PINNED, np.where(total(rows["name"] > 0), NAMED, FREE))
    sizes = total(of_row >= 0)
    proven, suspect, breadth = (
        total(table.extra[: len(rows), column]) / sizes for column in (PROVEN, SUSPECT, BREADTH)
    )
    doubted, cracked = np.zeros((2, len(ids)), np.bool_)
    # In a young stream, or one where several clusters are coming apart, any may well be two.
    suspect += len(old) < YOUNG or np.count_nonzero(suspect) > 1
    past = Past(hold, proven, doubted, suspect > 0, cracked, np.bincount(old), breadth)
    own = ~rows["adopted"]
    count, mass = total(rows["count"] * own), total(weights(table) * own)
    bystanders = int(table.head["clusters"][0]) - len(ids)
    return Estate(ids, past, total(rows["provisional"]) > 0, count, mass, of_row, bystanders), old


def succeed(learner: Learner, estate: Estate, heirs: Heirs) -> tuple[Ints, Floats]:
    """Replace the rows by one for each cell. Returns each group's id and weight."""
    table, cells, group, old, weight = (
        learner.table,
        heirs.cells,
        heirs.group,
        heirs.old,
        heirs.weight,
    )
    used = np.bincount(cells.of, minlength=len(cells.size)) > 0
    of, m, g = (np.cumsum(used) - 1)[cells.of], int(used.sum()), int(group.max()) + 1
    owner = np.empty(m, np.int64)
    owner[of] = group
    share = weight / np.bincount(old, weight)[old]
    carried = share * np.maximum(estate.counts, 1)[old]
    flow = np.bincount(old * g + group, carried, len(estate.ids) * g).astype(float).reshape(-1, g)
    bystanders = np.setdiff1d(living(table)["cluster"], estate.ids).tolist()
    lineage = learner.registry.match(estate.ids, flow, spared=bystanders)
    ids = lineage.ids
    parents = np.where(np.isin(ids, estate.ids), np.searchsorted(estate.ids, ids), -1)

    rows = np.zeros(m, ROW)
    rows["cluster"], rows["stamp"], rows["gappy"] = (
        ids[owner],
        table.head["clock"],
        not heirs.read.all(),
    )
    rows["count"] = np.diff(
        np.rint(np.cumsum(np.bincount(of, share * estate.counts[old]))), prepend=0
    )
    rows["weight"] = np.bincount(of, share * estate.mass[old])
    sizes = np.bincount(group)
    unproven = (sizes < ESTABLISHED) & ((parents < 0) | estate.provisional[parents]) & (g > 1)
    rows["provisional"] = unproven[owner]
    _carry_last_use(table, estate, heirs, of, rows)
    center, variance = moments(of, heirs.x, weight, m)
    center += heirs.lead[cells.origin[used]]
    # Samples that are all the same still leave room for rounding.
    extents = np.abs((center - table.location) * table.inverse_scale).max(axis=1)
    floor = 1e-3 * np.sort(extents)[m // 2]
    residuals = heirs.z - moments(of, heirs.z, weight, m)[0][of]
    usual, deviation = measure(np.einsum("ij,ij->i", residuals, residuals), of, owner)
    rows["mean_distance"], rows["distance_variance"] = np.maximum(usual, floor + 1e-9), deviation**2
    extra = np.zeros((m, table.extra.shape[1]))
    extra[:, INERTIA] = np.bincount(of, np.where(unproven[group], 1.0, weight))
    extra[:, BREADTH] = BROAD * np.sqrt(moments(group, heirs.z, weight, g)[1].mean(axis=1))[owner]
    standing = np.where(
        estate.past.doubted, estate.past.proven - 1, np.minimum(estate.past.proven + 1, TRUSTED)
    )
    extra[:, PROVEN] = (np.where(parents < 0, 1, standing[parents]) * (sizes >= FEWEST))[owner]
    extra[:, SUSPECT] = estate.past.cracked[parents][owner]
    coverage = np.broadcast_to(heirs.read, center.shape)
    new: dict[str, Records] = dict(
        zip(BY_ROW, (rows, center, variance, coverage, extra), strict=True)
    )
    adopted = living(table)["adopted"].copy()
    if adopted.any():
        new = _without_covered(learner, new)
    lineage.ids = new["rows"]["cluster"].copy()
    learner.replace_rows(new, lineage, adopted)
    return ids, np.bincount(owner, rows["weight"]).astype(float)


def _carry_last_use(table: Table, estate: Estate, heirs: Heirs, of: Ints, rows: Records) -> None:
    """A row was last used by its newest sample, or if that is its cluster's newest, as that was."""
    seq, time = heirs.slots["seq"].copy(), heirs.slots["time"].copy()
    newest = np.empty(len(estate.ids), np.int64)
    newest[heirs.old] = np.arange(len(of))
    before = living(table)
    order = np.argsort(before["last_seq"], kind="stable")
    order = order[estate.of_row[order] >= 0]
    at = newest[estate.of_row[order]]
    seq[at], time[at] = before["last_seq"][order], before["last_time"][order]
    order = np.argsort(seq, kind="stable")
    rows["last_seq"][of[order]], rows["last_time"][of[order]] = seq[order], time[order]


def _without_covered(learner: Learner, new: dict[str, Records]) -> dict[str, Records]:
    """Leave to the adopted rows the ground of their clusters that they cover, with its counts."""
    rows, out = learner.table.rows, Assignments.empty(len(new["rows"]))
    learner.locate(new["center"], out)
    near = rows[out.cluster]
    covered = near["adopted"] & (near["cluster"] == new["rows"]["cluster"])
    covered &= out.distance <= near["mean_distance"] + EDGE * np.sqrt(near["distance_variance"])
    for field in ("count", "weight"):
        np.add.at(rows[field], out.cluster[covered], new["rows"][field][covered])
    return {name: values[~covered] for name, values in new.items()}
