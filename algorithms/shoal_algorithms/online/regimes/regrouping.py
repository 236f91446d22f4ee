"""Looking back: the offline step runs on the memory, and its regimes replace the standing ones.

Ids carry over by shared rows. A standing regime that the tree does not find is left as it is if a
person vouches for it, if it is still on trial, or if it is plainly distinct all the same.
"""

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.lineage import pair_up
from shoal_algorithms.online.regimes import memory
from shoal_algorithms.online.regimes.constants import FIRST_TREE, LEAP, LEVEL_FLOOR, STRONG
from shoal_algorithms.online.regimes.redrawing import Plan, redraw
from shoal_algorithms.online.regimes.separation import is_distinct, matching
from shoal_algorithms.online.regimes.slots import rows_of, slots_of
from shoal_algorithms.online.regimes.state import NEVER, NONE, State
from shoal_algorithms.online.regimes.tree import Tree, find_regimes
from shoal_algorithms.online.table import living


def regroup(learner: Learner, state: State) -> State:
    """Bring the learner's rows and ids into line with what the memory shows in hindsight."""
    _lend_samples(learner, state)
    rows, n = living(learner.table), state.progress["stored"][0]
    owners = rows_of(learner.table, state)[state.marks["slot"][:n]]
    if not (known := owners >= 0).all():
        state = memory.with_rows(state, *memory.only(state.samples[:n], state.marks[:n], known))
        owners = owners[known]
    groups, free = np.full(len(owners), NONE), (~rows["pinned"][owners]).nonzero()[0]
    if len(free) < FIRST_TREE:
        nothing, held = np.zeros((len(rows), 0)), np.ones(len(rows), np.bool_)
        return redraw(learner, state, Plan(owners, groups, nothing, nothing, held))
    tree = _grow_tree(learner, state, free, owners[free])
    state.progress["tolerance"] = max(tree.strength / STRONG, 1.0)
    groups[free], count = tree.labels, len(tree.cuts) + 1
    pairs = np.bincount(owners[free] * count + tree.labels, minlength=len(rows) * count)
    shared = pairs.reshape(len(rows), count).astype(np.float64)
    held = _held(learner, state, _claims(rows["count"], shared))
    groups[held[owners]], shared[held] = NONE, 0
    _note_telling(state, tree, groups, afresh=not held[slots_of(learner.table) != NONE].any())
    filled = shared.any(axis=0)  # a group may have had only held rows
    groups, shared = np.append(filled.cumsum() - 1, NONE)[groups], shared[:, filled]
    claims = _claims(rows["count"], shared)
    return redraw(learner, state, Plan(owners, groups, shared, claims, held))


def _lend_samples(learner: Learner, state: State) -> None:
    """Relabel one remembered sample of a matching regime as each absent regime's.

    With no sample it would be kept for ever, though `density` may have drawn it on the noise of an
    idle machine. With one it can be merged.
    """
    slots, marked = slots_of(learner.table), state.marks["slot"][: state.progress["stored"][0]]
    free = slots[(slots != NONE) & ~living(learner.table)["pinned"]]
    present = np.bincount(marked[marked != NONE], minlength=len(state.profiles))[free] > 0
    for slot in free[~present].tolist():
        theirs = np.isin(marked, matching(state, slot, free[present])).nonzero()[0]
        if len(theirs) >= ESTABLISHED:  # so that they can spare one
            marked[theirs[0]] = slot


def _grow_tree(learner: Learner, state: State, free: Ints, owners: Ints) -> Tree:
    """Over the remembered rows that are not of pinned clusters.

    Those count toward `k`, as do established clusters that the memory does not show.
    """
    rows, k, lengths = living(learner.table), learner.settings.k, state.scales["length"].tolist()
    if k:
        standing = rows["cluster"][rows["pinned"] | (rows["count"] >= ESTABLISHED)]
        k = max(k - len(np.setdiff1d(standing, rows["cluster"][owners])), 1)
    if state.progress["context"][0]:  # one sample says nothing of a waveform
        lengths = lengths[1:]
    x, marks = memory.remembered(state)
    seqs, span = memory.seqs_of(marks)[free], state.readings["span"].copy()
    return find_regimes(x.take(free, axis=0), k, lengths, seqs, owners, span)


def _claims(counts: Ints, shared: Floats) -> Floats:
    """Share out among the groups all the samples (m,) of each row, as its remembered ones are.

    So the id that has been given most often is passed on, however little of it is remembered.
    """
    remembered = np.maximum(shared.sum(axis=1), 1)
    claims: Floats = shared * np.maximum(counts / remembered, 1)[:, None]
    return claims


def _held(learner: Learner, state: State, claims: Floats) -> Bools:
    """The rows that no regime of the tree takes over, and that must not be merged into one."""
    rows, slots, heirs = living(learner.table), slots_of(learner.table), pair_up(claims)
    ids, names = rows["cluster"], rows["name"]

    def stays(row: int) -> bool:
        if not claims[row].any():  # it is absent from the memory
            return True
        host = heirs[claims[row].argmax()]
        named = names[row] and (host < 0 or names[row] != names[host])
        if named or state.trials[slots[row]] > state.progress["rows"][0]:
            return True
        if host < 0 or learner.settings.k:
            return False
        return is_distinct(state, slots[row], slots[heirs[(claims[row] > 0) & (heirs >= 0)]])

    left_out = (ids[:, None] != ids[heirs[heirs >= 0]]).all(axis=1).nonzero()[0].tolist()
    return np.isin(ids, ids[[row for row in left_out if stays(row)]])


def _note_telling(state: State, tree: Tree, groups: Ints, afresh: bool) -> None:
    """Mark the readings that tell the groups apart: only those, if `afresh`."""
    telling, lengths = state.readings["telling"], state.scales["length"].tolist()
    if afresh:
        telling[:] = NEVER
    for cut in tree.cuts:
        telling[cut.reading] = min(telling[cut.reading], lengths.index(cut.length))
    # A cut names one reading, but others may leap whenever it does.
    follows = state.marks["follows"][1 : len(groups)] > 0
    changes, stays = follows & (groups[1:] != groups[:-1]), follows & (groups[1:] == groups[:-1])
    if tree.context == 1 and changes.any() and stays.any():
        samples = state.samples[: len(groups)].astype(np.float64)
        squares = np.fmax((samples[1:] - samples[:-1]) ** 2, 0)  # which is 0 for NaN
        usual = stays @ squares / stays.sum() + (LEVEL_FLOOR * state.readings["span"]) ** 2
        telling[changes @ squares / changes.sum() > LEAP**2 * usual] = 0
