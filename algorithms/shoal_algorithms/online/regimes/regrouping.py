"""Looking back: the offline step runs on the memory, and its regimes replace the standing ones.

Ids carry over by shared rows. A standing regime that the tree does not find is left as it is if a
person vouches for it, if it is still on trial, or if it is plainly distinct all the same.
"""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.lineage import pair_up
from shoal_algorithms.online.regimes import memory
from shoal_algorithms.online.regimes.constants import (
    FIRST_TREE,
    GLIMPSE,
    HOPS,
    LEAP,
    LEVEL_FLOOR,
    REDRAWN,
    RUN,
    SENIORITY,
    STRONG,
    WHOLE,
)
from shoal_algorithms.online.regimes.profiles import learn_memory
from shoal_algorithms.online.regimes.separation import is_distinct
from shoal_algorithms.online.regimes.state import NEVER, NONE, State
from shoal_algorithms.online.regimes.tree import Tree, find_regimes
from shoal_algorithms.online.table import Arrays, Records, living, own_rows, take_rows, weights


class Plan(NamedTuple):
    """What becomes of the n remembered rows, and of the m rows of the table."""

    owners: Ints  # (n,), the row of the table that each had
    groups: Ints  # (n,), its new regime, or NONE if its owner is held
    held: Bools  # (m,), left as they are


def slots_of(learner: Learner) -> Ints:
    """The slot of each of the learner's rows: NONE for those that a refit tiled."""
    return tables.slots_of(learner.table) - 1


def rows_of(learner: Learner, state: State) -> Ints:
    """For each slot, and last for NONE, the row of the table that has it, or -1."""
    rows, slots = np.full(len(state.profiles) + 1, -1), slots_of(learner)
    rows[slots[slots != NONE]] = np.flatnonzero(slots != NONE)
    return rows


def regroup(learner: Learner, state: State) -> State:
    """Bring the learner's rows and ids into line with what the memory shows in hindsight."""
    n, rows = state.progress["stored"][0], living(learner.table)
    known = rows_of(learner, state)[state.marks["slot"][:n]] >= 0
    if not known.all():
        state = memory.with_rows(state, *memory.only(state.samples[:n], state.marks[:n], known))
    x, marks = memory.remembered(state)
    owners = rows_of(learner, state)[marks["slot"]]
    free = ~rows["pinned"][owners]
    if np.count_nonzero(free) < FIRST_TREE:
        return _refit(learner, state, Plan(owners, np.full(len(x), NONE), np.ones(len(rows), bool)))
    k, lengths = learner.settings.k, state.scales["length"].tolist()
    if k:  # pinned clusters count toward it
        k = max(k - len(set(rows["cluster"][rows["pinned"]])), 1)
    if state.progress["context"][0]:  # one sample says nothing of a waveform
        lengths = lengths[1:]
    seqs, span = memory.seqs_of(marks)[free], state.readings["span"].copy()
    tree = find_regimes(x[free], k, lengths, seqs, owners[free], span)
    strength = tree.cuts[0].strength / free.sum() if tree.cuts and tree.cuts[0].depth else 0.0
    state.progress["tolerance"] = max(strength / STRONG, 1.0)
    groups = np.full(len(x), NONE)
    groups[free] = tree.labels
    held = _held(learner, state, _overlap(learner, owners, groups))
    groups[held[owners]] = NONE
    _note_telling(state, tree, groups, afresh=not held[slots_of(learner) != NONE].any())
    return _refit(learner, state, Plan(owners, groups, held))


def _overlap(learner: Learner, owners: Ints, groups: Ints) -> Floats:
    """How many remembered rows each row of the table shares with each group.

    Those of the oldest id in a group count for more, since that id has come to mean something.
    """
    ids = living(learner.table)["cluster"]
    count, grouped = groups.max(initial=NONE) + 1, groups != NONE
    shared = np.bincount(owners[grouped] * count + groups[grouped], minlength=len(ids) * count)
    overlap = shared.reshape(len(ids), count).astype(np.float64)
    for mostly in (2 * overlap > overlap.sum(axis=1, keepdims=True)).T:
        overlap[mostly & (ids == ids[mostly].min(initial=ids.max()))] *= SENIORITY
    return overlap


def _held(learner: Learner, state: State, overlap: Floats) -> Bools:
    """The rows that no regime of the tree takes over, and that must not be merged into one."""
    rows, slots, heirs = living(learner.table), slots_of(learner), pair_up(overlap)
    held = ~np.isin(rows["cluster"], rows["cluster"][heirs[heirs >= 0]])
    for row in np.flatnonzero(held & overlap.any(axis=1)).tolist():
        host = heirs[overlap[row].argmax()]
        named = rows["name"][row] and (host < 0 or rows["name"][row] != rows["name"][host])
        on_trial = state.trials[slots[row]] > state.progress["rows"][0]
        if named or on_trial:
            continue
        whole = host >= 0 and overlap[row].max() >= max(RUN, WHOLE * overlap[row].sum())
        held[row] = whole and not learner.settings.k and is_distinct(state, slots[row], slots[host])
    return np.isin(rows["cluster"], rows["cluster"][held])


def _note_telling(state: State, tree: Tree, groups: Ints, afresh: bool) -> None:
    """Mark the readings that tell the groups apart: only those, if `afresh`."""
    telling, lengths = state.readings["telling"], state.scales["length"].tolist()
    if afresh:
        telling[:] = NEVER
    for cut in tree.cuts:
        telling[cut.reading] = min(telling[cut.reading], lengths.index(cut.length))
    # A cut names one reading, but others may leap whenever it does.
    x, marks = memory.remembered(state)
    squares, follows = np.nan_to_num(np.diff(x, axis=0)) ** 2, marks["follows"][1:] > 0
    changes = follows & (np.diff(groups) != 0)
    if tree.context == 1 and changes.any() and (follows & ~changes).any():
        usual = (
            squares[follows & ~changes].mean(axis=0) + (LEVEL_FLOOR * state.readings["span"]) ** 2
        )
        telling[squares[changes].mean(axis=0) > LEAP**2 * usual] = 0


def _refit(learner: Learner, state: State, plan: Plan) -> State:
    """Give the table the plan's rows, and each of those a slot with a profile from the memory."""
    was, marks = slots_of(learner), memory.remembered(state)[1]
    before = living(learner.table)["cluster"][plan.owners]
    successors = _replace_rows(learner, state, plan)
    slots, old = slots_of(learner), len(state.profiles)
    # The rows that were replaced have had slots after the old ones, in the order of their groups.
    # `numbers` gives each such slot its new one, and `sources` each new slot its old one.
    numbers = np.full(old + len(successors) + 1, NONE)
    numbers[slots[slots != NONE]] = np.arange(np.count_nonzero(slots != NONE))
    learner.table.extra[own_rows(learner.table), 0] = numbers[slots] + 1
    sources = np.append(np.arange(old), successors)[slots[slots != NONE]]
    marks["slot"] = numbers[np.where(plan.groups == NONE, was[plan.owners], old + plan.groups)]
    former, state = state, state._replace(profiles=np.zeros_like(state.profiles[sources]))
    state = state._replace(trials=former.trials[sources] * (sources != NONE))
    learn_memory(state, 0)
    # A regime that was held keeps its old profile in the features that the memory barely shows.
    fewest = np.maximum(HOPS, GLIMPSE * former.profiles["count"][sources])
    unseen = (state.profiles["count"] < fewest) & (slots[slots != NONE] < old)[:, None, None]
    np.copyto(state.profiles, former.profiles[sources], where=unseen)
    _carry_on(state, sources, numbers)
    _note_redrawn(learner, state, before)
    return state


def _replace_rows(learner: Learner, state: State, plan: Plan) -> Ints:
    """Make a row of each group. Returns the old slot whose id each group has, or NONE."""
    rows, slots = living(learner.table), slots_of(learner)
    overlap = _overlap(learner, plan.owners, plan.groups)
    heirs, shares = pair_up(overlap), overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1)
    numbers = len(state.profiles) + 1 + np.arange(len(heirs))
    same = (heirs >= 0).all() and len(heirs) == np.count_nonzero(~plan.held)
    if same and (shares[heirs, np.arange(len(heirs))] > 1 - REDRAWN).all():
        learner.table.extra[heirs, 0] = numbers
    else:
        new = _describe(learner, state, plan, shares)
        new["extra"][:, 0] = numbers
        spared = rows["cluster"][plan.held].tolist()
        learner.registry.replace_rows(
            new, learner.registry.match(rows["cluster"], overlap, spared=spared)
        )
    return np.where(heirs >= 0, slots[heirs], NONE)


def _describe(learner: Learner, state: State, plan: Plan, shares: Floats) -> Arrays:
    """A row for each group, with the share (m, groups) of each old row's samples that it has."""
    table, x = learner.table, memory.remembered(state)[0]
    old, new = living(table), take_rows(table, shares.argmax(axis=0))
    rows, level = new["rows"], ~state.readings["total"]
    rows["count"] = np.diff(np.rint(np.cumsum(old["count"] @ shares)), prepend=0)
    rows["weight"], rows["stamp"] = weights(table) @ shares, table.head["clock"]
    for group in range(len(rows)):
        members = np.flatnonzero(plan.groups == group)
        if not len(members):
            continue
        _date(rows[group : group + 1], old[plan.owners[members[-1]]], plan.owners, members[-1])
        present = np.isfinite(x[members]).sum(axis=0)
        center = np.nansum(x[members], axis=0) / np.maximum(present, 1)
        variance = np.nansum((x[members] - center) ** 2, axis=0) / np.maximum(present, 1)
        known = level & (present > 0)
        new["center"][group, known], new["variance"][group, known] = center[known], variance[known]
        new["coverage"][group, known] = present[known] / len(members)
    rows["gappy"] = (new["coverage"] < 1).any(axis=1)
    rows["mean_distance"] = np.sqrt(new["variance"] @ table.inverse_scale**2)
    return new


def _date(row: Records, owner: Records, owners: Ints, last: int) -> None:
    """Say when a new row was last seen, from the old owner of its last remembered sample."""
    since = np.flatnonzero(owners == owners[last])[-1] - last
    row["last_seq"] = max(owner["last_seq"] - since, -1)
    row["last_time"] = np.nan if since else owner["last_time"]


def _carry_on(state: State, sources: Ints, numbers: Ints) -> None:
    """The present regime is that of the latest row."""
    progress, slots = state.progress[0], memory.remembered(state)[1]["slot"]
    if not (progress["age"] and len(slots)):
        progress["slot"] = numbers[progress["slot"]]
        return
    if slots[-1] == NONE or sources[slots[-1]] != progress["slot"]:
        state.scales["run"] = 0
        progress["age"] = np.append(slots[::-1] != slots[-1], True).argmax()
    progress["slot"] = slots[-1]


def _note_redrawn(learner: Learner, state: State, before: Ints) -> None:
    """Tell the registry of each cluster whose past samples now belong to another."""
    rows = rows_of(learner, state)[memory.remembered(state)[1]["slot"]]
    heirs = learner.registry.resolve_all(before)
    moved = (heirs != living(learner.table)["cluster"][rows]) & (heirs >= 0)
    for former in np.unique(before[moved]).tolist():
        if moved[before == former].mean() > REDRAWN:
            learner.registry.redrawn[int(heirs[before == former][0])] = learner.registry.seen
