"""One regrouping: from the remembered samples to a new scale, new groups and new prototypes."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online.auto.arrival import ALARM, ESTABLISHED, STRIDE
from shoal_algorithms.online.auto.cells import Cells, cut_cells
from shoal_algorithms.online.auto.counting import MINOR, merge_down_to, split_up_to
from shoal_algorithms.online.auto.drift import find_drift
from shoal_algorithms.online.auto.joining import Past, join_cells
from shoal_algorithms.online.auto.memory import Memory, budget, refilled, thin
from shoal_algorithms.online.auto.pairs import make_pair
from shoal_algorithms.online.auto.space import dithered, find_grain, without_gaps
from shoal_algorithms.online.auto.succession import Estate, Heirs, succeed, take_stock
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import Records, Table, living

MOST_CLUSTERS = 256  # that are regrouped, whatever `max_clusters` allows
FORGET = 0.5  # what is left of the weights when the stream has surprised or drifted


def regroup(learner: Learner, memory: Memory) -> Memory:
    """Rebuild the learner's table, and return the memory thinned to its budget."""
    table, state = learner.table, memory.state[0]
    seen, clock = int(table.head["seen"][0]), table.head["clock"][0]
    rng = np.random.default_rng(seen)
    slots, x = memory.slots[: state["filled"]], memory.samples[: state["filled"]]
    weight = slots["weight"] * np.exp2(state["clock"] - clock)
    weight[-1:] = np.maximum(weight[-1:], 1)
    lasts = np.isin(slots["cluster"], living(table)["cluster"]) & (rng.random(len(x)) < weight)
    slots, x, weight = slots[lasts], x[lasts], weight[lasts]
    alarmed, waited = state["surprise"] >= ALARM, max(seen - state["regrouped"], 1)
    state["regrouped"], state["clock"], state["surprise"] = seen, clock, 0
    if not len(x):
        return refilled(memory, slots, x)

    estate, old = take_stock(table, slots["cluster"])
    filled = without_gaps(x, table)
    lead, hurried = _follow_drift(table, estate, old, slots, x, filled, waited)
    weight = np.maximum(weight * (FORGET if alarmed or hurried else 1.0), 1.0)
    grain = find_grain(filled, old, ~estate.provisional[old])
    # Adopted shapes were drawn on one scale, which therefore holds.
    if learner.learns_scale and not table.rules["adopted"][0]:
        np.divide(1, grain.scale, out=table.inverse_scale, where=grain.scale > 1e-30)
    some = np.sort(filled[:: 1 + len(x) // 16], axis=0)
    table.location[:] = some[len(some) // 2]

    z = dithered(filled, table, grain, rng)
    cells = cut_cells(z, old, estate.past.hold)
    room = min(int(table.rules["max_clusters"][0]) - estate.bystanders, MOST_CLUSTERS)
    group = _find_groups(cells, z, weight, old, estate.past, learner.settings.k, room)
    read = ~np.isnan(x).all(axis=0)
    heirs = Heirs(cells, group, old, slots, filled, z, weight, lead, read)
    ids, masses = succeed(learner, estate, heirs)

    keep, strides = thin(weight, group, masses, budget(len(ids), x.shape[1]), rng)
    rows, order = living(learner.table), np.argsort(ids)
    at = order[np.minimum(np.searchsorted(ids, rows["cluster"], sorter=order), len(ids) - 1)]
    learner.table.extra[: len(rows), STRIDE] = np.where(ids[at] == rows["cluster"], strides[at], 1)
    slots["cluster"], slots["weight"] = ids[group], weight
    return refilled(memory, slots[keep], x[keep])


def _follow_drift(
    table: Table, estate: Estate, old: Ints, slots: Records, x: Floats, filled: Floats, waited: int
) -> tuple[Floats, bool]:
    """Move the samples and adopted rows of drifting clusters to where those are now.

    Returns how far ahead of its samples each cluster's prototypes should wait, and whether any
    has moved by more than its spread since the last regrouping.
    """
    seen, as_of = table.head["seen"][0], slots["as_of"]
    velocity, pace = find_drift(filled, (as_of - seen).astype(np.float64), old)
    if not pace.any():
        return velocity, False
    latest = np.zeros(len(pace), np.int64)
    np.maximum.at(latest, old, as_of)
    behind = np.where(pace[old] > 0, latest[old] - as_of, 0)
    shift = velocity[old] * behind[:, None]
    x += shift
    filled += shift
    as_of += behind
    adopted = np.flatnonzero(living(table)["adopted"] & (estate.of_row >= 0))
    lag = np.bincount(old, behind) / np.bincount(old)
    table.center[adopted] += (velocity * lag[:, None])[estate.of_row[adopted]]
    ahead = np.minimum(waited / 2, 1 / (pace + 1e-300)) * (seen - latest < waited / 4)
    return velocity * ahead[:, None], bool(pace.max() * waited > 1)


def _find_groups(
    cells: Cells, z: Floats, weight: Floats, old: Ints, past: Past, k: int | None, room: int
) -> Ints:
    """Each sample's group, numbered from 0 without gaps."""
    pair = make_pair(*z.shape)
    forest = join_cells(cells, weight, past, pair)
    if k:
        split_up_to(k, cells, weight, past, forest, pair)
    group = _renumbered(forest.root[cells.of])
    if k:
        least = min(ESTABLISHED, len(z) / (MINOR * k))
        group = _renumbered(merge_down_to(k, least, z, weight, group, old, past)[group])
    if group.max() >= room:
        group = _renumbered(merge_down_to(max(room, 1), 0, z, weight, group, old, past)[group])
    return group


def _renumbered(labels: Ints) -> Ints:
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
