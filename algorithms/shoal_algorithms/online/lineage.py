"""Which ids a new partition inherits from an old one, by the members that they share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from shoal_algorithms.arrays import Floats, Ints

KINSHIP = 1 / 3  # of the smaller of two clusters, that they must share for an id to pass


@dataclass
class Lineage:
    """What becomes of the ids when one partition replaces another."""

    ids: Ints  # of each new part, by its number; -1 for one that has no members or no room
    survivals: list[int]
    splits: list[tuple[int, list[int]]]  # an old id, and the new ids that came out of it
    merges: list[tuple[int, list[int]]]  # a living id, and the old ids that went into it
    births: list[int]  # every new id, those from splits included
    retirements: list[int]
    kept: list[int]  # the survivals that are no part of the new partition, and stay as they were
    names: dict[int, str]  # of the old ids that have one


def pair_up(overlap: Floats) -> Ints:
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


def protect(
    owners: Ints, groups: Ints, names: Mapping[int, str], pinned: Collection[int]
) -> tuple[Ints, dict[int, int]]:
    """Cut the groups (n,) of parts that come mostly from `owners` (n,) where protection asks.

    Returns the new groups, numbered from 0, and the group that each pinned cluster keeps.
    """
    parts = list(zip(owners.tolist(), groups.tolist(), strict=True))
    met: dict[int, set[str]] = {}
    for owner, group in parts:
        if owner in names and owner not in pinned:
            met.setdefault(group, set()).add(names[owner])
    numbers: dict[object, int] = {}
    cut, fixed = np.empty(len(parts), np.int64), {}
    for part, (owner, group) in enumerate(parts):
        if owner in pinned:
            cut[part] = fixed[owner] = numbers.setdefault((None, owner), len(numbers))
        else:
            side = names.get(owner, owner) if len(met.get(group, ())) > 1 else None
            cut[part] = numbers.setdefault((group, side), len(numbers))
    return cut, fixed


def trace(
    old_ids: list[int],
    overlap: Floats,
    first_claims: Mapping[int, int],
    names: Mapping[int, str],
    staying: Collection[int],
    forced: bool,
    next_id: int,
    room: int,
) -> Lineage:
    """Give each new group an id, from the members (m + 1, n + 1) that it shares with each old one.

    The last row holds members of no old cluster, and the last column those of no new group.
    `first_claims` are groups that old ids get whatever their share. An id that no group inherits
    is kept if it is `staying`, else merged into the group with most of its members, else retired.
    A named one is kept in place of retiring, and unless `forced`, of merging with another name.
    Births count from `next_id`. They stop where there would be more than `room` clusters.
    """
    shared, sizes, totals = overlap[:-1, :-1], overlap[:, :-1].sum(axis=0), overlap.sum(axis=1)
    claims = shared.copy()
    for old, group in first_claims.items():
        claims[old_ids.index(old), group] += overlap.sum()
    parents = pair_up(claims)
    ids = np.array([*old_ids, -1])[parents]
    name_of = {group: names[old] for group, old in enumerate(ids.tolist()) if old in names}
    kept, ending = [], {}
    for row in np.setdiff1d(np.arange(len(old_ids)), parents).tolist():
        old, home = old_ids[row], int(shared[row].argmax())
        fits = shared[row, home] > (0 if old in names else totals[row] / 2)
        if old in names and fits and old not in staying:
            fits = name_of.setdefault(home, names[old]) == names[old] or forced
        if old in staying or (old in names and not fits):
            kept.append(old)
        else:
            ending[old] = home if fits else -1

    orphans = np.flatnonzero((parents < 0) & (sizes > 0))
    places = max(room - len(kept) - np.count_nonzero(parents >= 0), 0)
    born = np.sort(orphans[np.argsort(-sizes[orphans], kind="stable")[:places]])
    ids[born] = next_id + np.arange(len(born))
    splits: dict[int, list[int]] = {}
    for group in orphans.tolist():
        if 2 * shared[:, group].max(initial=0) > sizes[group]:
            parent = old_ids[shared[:, group].argmax()]
            if ids[group] >= 0:
                splits.setdefault(parent, []).append(int(ids[group]))
            elif parent not in ending:
                ids[group] = parent
    merges: dict[int, list[int]] = {}
    retirements = []
    for old, home in ending.items():
        if home >= 0 and ids[home] >= 0:
            merges.setdefault(int(ids[home]), []).append(old)
        else:
            retirements.append(old)
    survivals = sorted(set(old_ids).difference(ending))
    changes = list(splits.items()), list(merges.items()), ids[born].tolist(), retirements
    return Lineage(ids, survivals, *changes, kept, dict(names))
