"""Replace a learner's clusters by those of a refit, carrying the ids over."""

from collections.abc import Collection, Iterator

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.identity import Lineage
from shoal_algorithms.online.answers import Found
from shoal_algorithms.online.following import locate_nearest
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import (
    BIRTH,
    BY_ROW,
    MERGE,
    NOBODY,
    RETIREMENT,
    SPLIT,
    Records,
    living,
    resized,
    weights,
)
from shoal_algorithms.online.tiling import tile

MAX_TILED = 50_000  # samples that shape the prototypes, beyond the first few of each group
FIRST_FEW = 32


def check_labels(labels: ArrayLike, n: int, blank: Ints) -> Ints:
    """A refit's group for each of n samples, with -1 for noise and for the `blank` samples."""
    groups = np.array(labels)
    if groups.shape != (n,) or groups.dtype.kind not in "iu":
        raise Refused(f"labels must be {n} whole numbers, one per sample")
    if not ((groups >= -1) & (groups < 2**20)).all():
        raise Refused("labels count from 0, with -1 for noise")
    groups = groups.astype(np.int64)
    groups[blank] = -1
    if (groups < 0).all():
        raise Refused("the refit found only noise, so there is nothing to adopt")
    return groups


def install(
    learner: Learner,
    x: Floats,
    groups: Ints,
    sizes: Ints,
    lineage: Lineage,
    spared: Collection[int],
    named: Collection[int],
) -> dict[int, int]:
    """Rebuild the table from x (n, d) and its groups (n,), keeping the rows of `spared` clusters.

    `sizes` is the number of samples that each group stands for. A spared cluster without a name
    that turns out to lie within an adopted one is given up: each such id is returned with its heir.
    """
    old, old_weight = living(learner.table).copy(), weights(learner.table).sum()
    keep = np.flatnonzero(np.isin(old["cluster"], list(spared)))
    kept = {name: getattr(learner.table, name)[keep] for name in BY_ROW}
    ids = lineage.ids[lineage.ids >= 0]
    room = learner.max_rows() - len(keep)
    if len(ids) + len(spared) > learner.settings.max_clusters or len(ids) > room:
        raise Refused(
            f"adopting would leave {len(ids) + len(spared)} clusters, over max_clusters "
            f"({learner.settings.max_clusters}); refit with fewer"
        )
    chosen = _thinned(groups)
    x = x[chosen]
    learner.thaw_scale()
    budget = max(min(learner.adoption_budget(), room), len(ids))
    rows = tile(learner, x, lineage.ids[groups[chosen]], budget)

    new = living(learner.table)
    for cluster, size in zip(ids.tolist(), sizes[lineage.ids >= 0].tolist(), strict=True):
        _stand_for(new, np.flatnonzero(new["cluster"] == cluster), size, old)
    if learner.settings.half_life:
        new["weight"] *= min(1.0, max(old_weight, 1.0) / new["weight"].sum())
    found = Found.empty(len(keep))
    locate_nearest(learner.table, 0.0, kept["center"], found)
    owners = kept["rows"]["cluster"]
    stay = np.isin(owners, [*owners[found.novel], *named])
    heirs = dict(
        zip(owners[~stay].tolist(), new["cluster"][found.cluster[~stay]].tolist(), strict=True)
    )
    size, keep = len(new), keep[stay]
    learner.reserve(size + len(keep))
    for name, values in kept.items():
        getattr(learner.table, name)[size : size + len(keep)] = values[stay]
    head = learner.table.head
    head["size"], head["clusters"] = size + len(keep), len(ids) + len(spared) - len(heirs)
    head["next_id"] += len(lineage.births)
    learner.table = resized(learner.table, size + len(keep))
    reindex(learner.table)
    learner.adopted(x[rows >= 0], rows[rows >= 0])
    return heirs


def events_of(lineage: Lineage) -> Iterator[tuple[int, int, int]]:
    """The kind, cluster and other of each event, in an order in which they could have happened."""
    parents = {child: parent for parent, children in lineage.splits for child in children}
    for cluster in lineage.births:
        yield (SPLIT, cluster, parents[cluster]) if cluster in parents else (BIRTH, cluster, NOBODY)
    for survivor, others in lineage.merges:
        yield from ((MERGE, survivor, other) for other in others)
    yield from ((RETIREMENT, cluster, NOBODY) for cluster in lineage.retirements)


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
