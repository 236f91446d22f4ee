"""Replace a learner's clusters by those of a refit, carrying the ids over, or by earlier ones."""

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.answering import locate
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.learner import SPARE_ROWS, Learner
from shoal_algorithms.online.lineage import Lineage
from shoal_algorithms.online.table import (
    Arrays,
    Records,
    living,
    own_rows,
    stack_rows,
    take_rows,
    verdict_rows,
    weights,
)

MAX_TILED = 50_000  # samples that shape the prototypes, beyond the first few of each group
FIRST_FEW = 32
MAX_GROUPS = 2**20


def check_labels(labels: ArrayLike, n: int, blank: Ints) -> Ints:
    """A refit's group for each of n samples, with -1 for noise and for the `blank` samples."""
    groups = np.array(labels)
    if groups.shape != (n,) or groups.dtype.kind not in "iu":
        raise Refused(f"labels must be {n} whole numbers, one per sample")
    if not ((groups >= -1) & (groups < MAX_GROUPS)).all():
        raise Refused("labels count from 0, with -1 for noise")
    groups = groups.astype(np.int64)
    groups[blank] = -1
    if (groups < 0).all():
        raise Refused("the refit found only noise, so there is nothing to adopt")
    return groups


def plan(learner: Learner, x: Floats, groups: Ints, recent: set[int]) -> Lineage:
    """What adopting the groups (n,) of x (n, d) would do to the ids. Nothing changes.

    A cluster that the refit did not see stays if it is named, or is one of the `recent` ones.
    """
    table, old = learner.table, np.full(len(x), -1)
    rows, read = living(table), ~np.isnan(x).all(axis=1)
    if len(rows):
        out = Assignments.empty(int(read.sum()))
        learner.locate_run(x[read], out)
        old[read] = np.where(out.novel, -1, rows["cluster"][out.cluster])
    old_ids, place = np.unique(old, return_inverse=True)
    numbers, column = np.unique(groups, return_inverse=True)
    overlap = np.zeros((len(old_ids), len(numbers)))
    # Between equal halves, the id stays with the one that had it first.
    np.add.at(overlap, (place, column), np.linspace(1 + 1e-6, 1, len(x)))
    spared = recent.difference(old_ids.tolist())
    for cluster in learner.registry.names:  # a few strays do not show a named cluster
        members = np.count_nonzero((old == cluster) & (groups >= 0))
        if members < min(ESTABLISHED, rows["count"][rows["cluster"] == cluster].sum() / 2):
            spared.add(cluster)
    parts = np.cumsum(numbers >= 0) - 1  # -1 for noise, and the rest without gaps
    lineage = learner.registry.match(old_ids, overlap, parts, forced=True, spared=spared)
    ids = np.full(numbers[-1] + 1, -1)
    ids[numbers[numbers >= 0]] = lineage.ids[numbers >= 0]
    lineage.ids = ids
    return lineage


def install(learner: Learner, x: Floats, groups: Ints, sizes: Ints, lineage: Lineage) -> None:
    """Rebuild the rows from x (n, d) and its groups (n,), each of which stands for its `sizes`.

    A kept cluster without a name that turns out to lie within an adopted one is merged into it,
    and `lineage` is amended to say so.
    """
    old, old_weight = living(learner.table).copy(), weights(learner.table).sum()
    kept = take_rows(learner.table, np.flatnonzero(np.isin(old["cluster"], lineage.kept)))
    ids, total = lineage.ids[lineage.ids >= 0], len(lineage.survivals) + len(lineage.births)
    room = int(learner.table.rules["max_rows"][0]) - len(kept["rows"])
    if total > learner.settings.max_clusters or len(ids) > room:
        raise Refused(
            f"adopting would leave {total} clusters, over max_clusters "
            f"({learner.settings.max_clusters}); refit with fewer"
        )
    chosen = _thinned(groups)
    learner.adopt(x[chosen], lineage.ids[groups[chosen]], max(min(SPARE_ROWS, room), len(ids)))

    new = living(learner.table)
    for cluster, size in zip(ids.tolist(), sizes[lineage.ids >= 0].tolist(), strict=True):
        _stand_for(new, np.flatnonzero(new["cluster"] == cluster), size, old)
    if learner.settings.half_life:
        new["weight"] *= min(1.0, max(old_weight, 1.0) / new["weight"].sum())
    _merge_contained(learner, kept, lineage)
    staying = np.isin(kept["rows"]["cluster"], lineage.kept)
    adopted = take_rows(learner.table, own_rows(learner.table))
    corrections = take_rows(learner.table, verdict_rows(learner.table))
    corrections["rows"][["count", "weight"]] = 0, 0.0  # the new rows have counted these samples
    own = stack_rows(adopted, {name: array[staying] for name, array in kept.items()})
    learner.registry.set_rows(own, corrections)


def _merge_contained(learner: Learner, kept: Arrays, lineage: Lineage) -> None:
    hosts, owners = locate(learner, kept["center"]), kept["rows"]["cluster"]
    inside = ~np.isin(owners, [*owners[hosts.novel], *lineage.names])
    heirs = living(learner.table)["cluster"][hosts.cluster[inside]].tolist()
    merges = dict(lineage.merges)
    for cluster, heir in dict(zip(owners[inside].tolist(), heirs, strict=True)).items():
        merges.setdefault(heir, []).append(cluster)
        lineage.survivals.remove(cluster)
        lineage.kept.remove(cluster)
    lineage.merges = list(merges.items())


def revert(now: Learner, then: Learner, keys: Ints, offset: int, later: int) -> None:
    """Hand the registry to an earlier learner, which has yet to learn `later` samples.

    It gets the corrections with these `keys`, in which its own count from `offset`.
    """
    registry, present, alive = now.registry, now.table, now.registry.ids()
    new, old = (take_rows(each, verdict_rows(each)) for each in (present, then.table))
    old["rows"]["key"] += offset
    # The earlier rows of the learner have counted all samples that the later verdicts took.
    new["rows"][["count", "weight", "stamp"]] = 0, 0.0, then.table.head["clock"][0]
    rows = stack_rows(old, new)
    ending = np.setdiff1d(living(present)["cluster"], list(then.registry.ids()))
    lasting = np.isin(rows["rows"]["key"], keys) & ~np.isin(rows["rows"]["cluster"], ending)

    registry.table, then.registry = then.table, registry
    then.configure(now.settings)
    head = then.table.head
    head["next_id"] = max(head["next_id"][0], present.head["next_id"][0])
    head["seen"], head["stay_cluster"] = present.head["seen"], -1
    registry.set_rows(verdicts={name: array[lasting] for name, array in rows.items()})
    seen = rewind(then, later)
    registry.roll_back(alive)
    registry.redrawn = dict.fromkeys(registry.ids(), seen)


def rewind(learner: Learner, samples: int) -> int:
    """Let the latest samples be learned again under their own seqs. Returns the count before."""
    head, seen = learner.table.head, learner.registry.seen
    head["seen"] = max(seen - samples, 0)
    head["widened"] = np.minimum(head["widened"], head["seen"])
    learner.table.rules["until"] = 0
    return seen


def restart(learner: Learner) -> None:
    """Keep what was learned, but count samples from 0 and forget their times."""
    head, rows = learner.table.head, learner.table.rows
    head["inherited"] += rewind(learner, learner.registry.seen)
    head[["stay_cluster", "stay_start", "time"]] = -1, 0, np.nan
    rows["last_seq"], rows["last_time"], rows["holds"] = -1, np.nan, False
    learner.registry.redrawn.clear()
    learner.restart()


def _thinned(groups: Ints) -> Ints:
    """The samples to tile, in order: no noise, and an even draw in which no group vanishes."""
    members = np.random.default_rng(0).permutation(np.flatnonzero(groups >= 0))
    order = np.argsort(groups[members], kind="stable")
    ordered = groups[members[order]]
    rank = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return np.sort(members[order[(order < MAX_TILED) | (rank < FIRST_FEW)]])


def _stand_for(new: Records, rows: Ints, size: int, old: Records) -> None:
    """Share a cluster's `size` among its rows, and keep the time at which it was last seen."""
    ends = np.cumsum(new["count"][rows])
    new["count"][rows] = np.diff(np.rint(ends / ends[-1] * size), prepend=0)
    new["weight"][rows] = np.maximum(new["count"][rows], 1)
    before = old[old["cluster"] == new["cluster"][rows[0]]]
    if len(before):
        latest = before[before["last_seq"].argmax()]
        new["last_seq"][rows], new["last_time"][rows] = latest["last_seq"], latest["last_time"]
