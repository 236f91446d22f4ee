"""Carrying out what the offline step has decided: new profiles, and new rows for the table."""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.lineage import pair_up
from shoal_algorithms.online.regimes.constants import GLIMPSE, HOPS, REDRAWN
from shoal_algorithms.online.regimes.profiles import learn_memory
from shoal_algorithms.online.regimes.slots import compacted, slots_of
from shoal_algorithms.online.regimes.state import NONE, State, with_slots
from shoal_algorithms.online.table import Arrays, Records, Table, living, take_rows, weights


class Plan(NamedTuple):
    """What becomes of the n remembered rows, and of the m rows of the table, in g groups."""

    owners: Ints  # (n,), the row of the table that each had
    groups: Ints  # (n,), its new regime, or NONE if its owner is held
    shared: Floats  # (m, g), the remembered rows that each has in each group
    claims: Floats  # (m, g), the same as they count when ids are passed on
    held: Bools  # (m,), left as they are


def redraw(learner: Learner, state: State, plan: Plan) -> State:
    """Give each group a new slot, a profile from the memory, and a row of the table."""
    heirs, first = pair_up(plan.claims), len(state.profiles)
    formers = np.where(heirs >= 0, slots_of(learner.table)[heirs], NONE)
    state = with_slots(state, len(heirs), np.append(state.trials, 0.0)[formers])
    marked = state.marks["slot"][: len(plan.groups)]
    np.copyto(marked, first + plan.groups, "unsafe", where=plan.groups != NONE)
    _relearn(state)
    _carry_on(state, marked, np.append(np.arange(first), formers))
    shares = plan.shared / np.maximum(plan.shared.sum(axis=1, keepdims=True), 1)
    paired = (heirs >= 0).all() and len(heirs) == np.count_nonzero(~plan.held)
    numbers = first + 1 + np.arange(len(heirs))
    if paired and (shares[heirs, np.arange(len(heirs))] > 1 - REDRAWN).all():
        learner.table.extra[heirs, 0] = numbers
    else:
        new = _describe(learner.table, state, plan, shares)
        new["extra"][:, 0] = numbers
        _replace_rows(learner, new, plan, shares)
    return compacted(learner.table, state)


def _relearn(state: State) -> None:
    """A regime that was held keeps its old profile in the features that the memory barely shows."""
    former = state.profiles.copy()
    state.profiles.view(np.float64).fill(0)
    learn_memory(state, 0)
    barely = state.profiles["count"] < np.maximum(HOPS, GLIMPSE * former["count"])
    np.copyto(state.profiles, former, where=barely & (former["count"] > 0))


def _carry_on(state: State, marked: Ints, formers: Ints) -> None:
    """The present regime is that of the latest row. `formers` has the old slot of each slot."""
    progress = state.progress[0]
    if not (progress["age"] and len(marked)):
        return
    if formers[marked[-1]] != progress["slot"]:
        state.scales["run"] = 0
        progress["age"] = np.append(marked[::-1] != marked[-1], True).argmax()
    progress["slot"] = marked[-1]


def _describe(table: Table, state: State, plan: Plan, shares: Floats) -> Arrays:
    """A row for each group, with the share (m, g) of each old row's samples that it has."""
    old, new = living(table), take_rows(table, shares.argmax(axis=0))
    rows, single = new["rows"], state.profiles[len(state.profiles) - shares.shape[1] :, 0]
    rows["count"] = np.diff(np.rint(np.cumsum(old["count"] @ shares)), prepend=0)
    rows["weight"], rows["stamp"] = weights(table) @ shares, table.head["clock"]
    known = ~state.readings["total"] & (single["count"] > 0)
    np.copyto(new["center"], single["mean"] + state.readings["origin"], where=known)
    np.copyto(new["variance"], single["variance"], where=known)
    np.copyto(new["coverage"], single["count"] / plan.shared.sum(axis=0)[:, None], where=known)
    rows["gappy"] = (new["coverage"] < 1).any(axis=1)
    rows["mean_distance"] = np.sqrt(new["variance"] @ table.inverse_scale**2)
    _date(rows, old, plan)
    return new


def _date(rows: Records, old: Records, plan: Plan) -> None:
    """Say when each new row was last seen, from the old owner of its last remembered sample."""
    last = _last_places(plan.groups, len(rows))
    owners = plan.owners[last]
    since = _last_places(plan.owners, len(old))[owners] - last
    rows["last_seq"] = np.maximum(old["last_seq"][owners] - since, -1)
    rows["last_time"] = np.where(since, np.nan, old["last_time"][owners])


def _last_places(labels: Ints, count: int) -> Ints:
    places = np.zeros(count + 1, np.int64)  # the last is for NONE
    np.maximum.at(places, labels, np.arange(len(labels)))
    return places[:count]


def _replace_rows(learner: Learner, new: Arrays, plan: Plan, shares: Floats) -> None:
    """Also tell the registry of each cluster whose past samples now belong to another."""
    registry, ids = learner.registry, living(learner.table)["cluster"].copy()
    lineage = registry.match(ids, plan.claims, spared=ids[plan.held].tolist())
    registry.replace_rows(new, lineage)
    heirs = registry.resolve_all(ids)
    moved = (shares * (heirs[:, None] != lineage.ids)).sum(axis=1)
    for heir in heirs[(moved > REDRAWN) & (heirs >= 0)].tolist():
        registry.redrawn[heir] = registry.seen
