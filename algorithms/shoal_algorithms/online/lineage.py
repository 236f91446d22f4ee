"""Which ids a new partition inherits from an old one, by the members that they share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import TINY, Floats, Ints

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
    # A surviving id, another one that gets much of its members, and their share.
    strays: list[tuple[int, int, float]] = field(default_factory=list)


class Terms(NamedTuple):
    """What a new partition has to respect."""

    ids: list[int]  # the old ones, rising
    names: Mapping[int, str]
    pinned: Collection[int]  # ids that keep their members, and are joined with no other
    spared: Collection[int]  # ids that stay as they are
    forced: bool  # whether clusters of different names may be joined
    next_id: int  # from which births count
    room: int  # the most clusters that there may be


def inherit(old_ids: Ints, overlap: Floats, groups: Ints, terms: Terms) -> Lineage:
    """See `Registry.match`."""
    places = {old: at for at, old in enumerate(terms.ids) if old not in terms.spared}
    by_old = np.zeros((len(terms.ids) + 1, len(groups)))  # the last row is for no cluster
    for old, shared in zip(old_ids.tolist(), overlap, strict=True):
        by_old[places.get(old, -1)] += shared
    claims: dict[int, int] = {}
    if not terms.forced:
        # With the row of no cluster first, a part that shares nothing has no owner.
        fullest = by_old[np.arange(-1, len(terms.ids))].argmax(axis=0)
        owners, parts = np.array([-1, *terms.ids])[fullest], groups >= 0
        groups[parts], claims = _protect(owners[parts], groups[parts], terms.names, terms.pinned)
    by_group = np.zeros((len(by_old), groups.max() + 2))  # the last column is for no group
    np.add.at(by_group.T, groups, by_old.T)
    if terms.forced:
        claims = _named_claims(terms.ids, by_group, terms.names)
    lineage = _trace(terms.ids, by_group, claims, terms)
    lineage.ids = np.array([*lineage.ids, -1])[groups]
    return lineage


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


def _protect(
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
        else:  # a group in which names meet is cut by name, and by owner where there is none
            side = names.get(owner, owner) if len(met.get(group, ())) > 1 else None
            cut[part] = numbers.setdefault((group, side), len(numbers))
    return cut, fixed


def _named_claims(old_ids: list[int], overlap: Floats, names: Mapping[int, str]) -> dict[int, int]:
    """The group that each named cluster mostly goes to, if it is a good part of that group."""
    claims = {}
    for old, row in zip(old_ids, overlap[:-1, :-1], strict=True):
        home = int(row.argmax())
        if old in names and row[home] > KINSHIP * overlap[:, home].sum():
            claims[old] = home
    return claims


def _trace(old_ids: list[int], overlap: Floats, claims: dict[int, int], terms: Terms) -> Lineage:
    """Give each new group an id, from the members (m + 1, n + 1) that it shares with each old one.

    The last row holds members of no old cluster, and the last column those of no new group. The
    ids in `claims` get those groups whatever their share.
    """
    shared, sizes = overlap[:-1, :-1], overlap[:, :-1].sum(axis=0)
    claimed = shared.copy()
    for old, group in claims.items():
        claimed[old_ids.index(old), group] += overlap.sum()
    ids = np.array([*old_ids, -1])[pair_up(claimed)]
    kept, ending = _settle_the_rest(old_ids, overlap, ids.tolist(), terms)
    survivals = sorted(set(old_ids).difference(ending))
    strays = _strays(old_ids, overlap, ids.tolist())

    # The largest groups that inherit nothing get new ids, as far as there is room.
    orphans = np.flatnonzero((ids < 0) & (sizes > 0))
    places = max(terms.room - len(survivals), 0)
    born = np.sort(orphans[np.argsort(-sizes[orphans], kind="stable")[:places]])
    ids[born] = terms.next_id + np.arange(len(born))
    splits: dict[int, list[int]] = {}
    mostly_from_one = 2 * shared[:, orphans].max(axis=0, initial=0) > sizes[orphans]
    for group in orphans[mostly_from_one].tolist():
        parent = old_ids[shared[:, group].argmax()]
        if ids[group] >= 0:
            splits.setdefault(parent, []).append(int(ids[group]))
        elif parent not in ending:  # there is no room for it, so it stays where it was
            ids[group] = parent

    merges: dict[int, list[int]] = {}
    retirements = []
    for old, home in ending.items():
        if home >= 0 and ids[home] >= 0:
            merges.setdefault(int(ids[home]), []).append(old)
        else:
            retirements.append(old)
    changes = list(splits.items()), list(merges.items()), ids[born].tolist(), retirements
    return Lineage(ids, survivals, *changes, kept, dict(terms.names), strays)


def _settle_the_rest(
    old_ids: list[int], overlap: Floats, ids: list[int], terms: Terms
) -> tuple[list[int], dict[int, int]]:
    """Of the ids that no group inherits: those that are kept, and the others' groups or -1.

    One goes into the group with most of its members, or else retires. A named one is kept in
    place of retiring, and unless the terms are forced, of merging with another name.
    """
    names, kept, ending = terms.names, [], {}
    name_of = {group: names[old] for group, old in enumerate(ids) if old in names}
    for row, old in enumerate(old_ids):
        if old in ids:
            continue
        home = int(overlap[row, :-1].argmax())
        if old in terms.spared or old in terms.pinned:
            kept.append(old)
        elif old not in names:
            ending[old] = home if overlap[row, home] > overlap[row].sum() / 2 else -1
        elif overlap[row, home] > 0 and (
            name_of.setdefault(home, names[old]) == names[old] or terms.forced
        ):
            ending[old] = home
        else:
            kept.append(old)
    return kept, ending


def _strays(old_ids: list[int], overlap: Floats, ids: list[int]) -> list[tuple[int, int, float]]:
    """See `Lineage.strays`."""
    shares = overlap[:-1, :-1] / np.maximum(overlap[:-1].sum(axis=1, keepdims=True), TINY)
    return [
        (old_ids[row], ids[group], float(shares[row, group]))
        for row, group in np.argwhere(shares >= KINSHIP).tolist()
        if old_ids[row] in ids and ids[group] not in (-1, old_ids[row])
    ]
