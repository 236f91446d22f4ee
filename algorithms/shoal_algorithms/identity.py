"""Which ids a new partition inherits from an old one, by the members that they share."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from shoal_algorithms.arrays import Floats, Ints

KINSHIP = 1 / 3  # of the smaller of two clusters, that they must share for an id to pass


@dataclass
class Lineage:
    """What becomes of the ids when one partition replaces another."""

    ids: Ints  # of each new group, by its number; -1 for a number that has no members
    survivals: list[int]
    splits: list[tuple[int, list[int]]]  # an old id, and the new ids that came out of it
    merges: list[tuple[int, list[int]]]  # a living id, and the old ids that went into it
    births: list[int]  # every new id, those from splits included
    retirements: list[int]


def match(overlap: Floats) -> Ints:
    """For each column of overlap (old, new), the row whose id it inherits, or -1.

    The largest overlaps are paired first, and ties go to the earlier row.
    """
    smaller = np.minimum.outer(overlap.sum(axis=1), overlap.sum(axis=0))
    olds, news = np.nonzero((overlap > 0) & (overlap >= KINSHIP * smaller))
    order = np.argsort(-overlap[olds, news], kind="stable")
    parents, taken = np.full(overlap.shape[1], -1), set()
    for old, new in zip(olds[order].tolist(), news[order].tolist(), strict=True):
        if parents[new] < 0 and old not in taken:
            parents[new] = old
            taken.add(old)
    return parents


def trace(
    old: Ints, new: Ints, living: Collection[int], named: Collection[int], next_id: int
) -> Lineage:
    """Compare each sample's old id (n,) with its new group (n,). Either may be -1 for none.

    Samples are oldest first. `living` ids retire unless they survive or merge, `named` ones have
    the first claim on the group that most of their members join, and births count from `next_id`.
    """
    sizes = np.bincount(new[new >= 0])
    shared = (old >= 0) & (new >= 0)
    old_ids, rows = np.unique(old[shared], return_inverse=True)
    overlap = np.zeros((len(old_ids), len(sizes)))
    # Between equal halves, the id stays with the one that had it first.
    np.add.at(overlap, (rows, new[shared]), np.linspace(1 + 1e-6, 1, len(rows)))
    homes = overlap.argmax(axis=1) if overlap.size else rows
    is_named = np.isin(old_ids, list(named))
    claims = overlap.copy()
    claims[is_named, homes[is_named]] += len(old)
    parents = match(claims)

    ids = np.append(old_ids, -1)[parents]
    born = np.flatnonzero((parents < 0) & (sizes > 0))
    ids[born] = next_id + np.arange(len(born))
    splits: dict[int, list[int]] = {}
    for group in born.tolist():
        if 2 * overlap[:, group].max(initial=0) > sizes[group]:
            splits.setdefault(int(old_ids[overlap[:, group].argmax()]), []).append(int(ids[group]))
    merges: dict[int, list[int]] = {}
    for row in np.setdiff1d(np.arange(len(old_ids)), parents).tolist():
        if is_named[row] or 2 * overlap[row, homes[row]] > np.count_nonzero(old == old_ids[row]):
            merges.setdefault(int(ids[homes[row]]), []).append(int(old_ids[row]))
    survivals = sorted(old_ids[parents[parents >= 0]].tolist())
    retirements = sorted(set(living).difference(survivals, *merges.values()))
    return Lineage(
        ids, survivals, list(splits.items()), list(merges.items()), ids[born].tolist(), retirements
    )
