"""One regrouping: from the remembered samples to a new scale, new groups and new prototypes."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online.auto.arrival import ALARM, STRIDE
from shoal_algorithms.online.auto.cells import Cells, cut_cells
from shoal_algorithms.online.auto.counting import MINOR, merge_down_to, split_up_to
from shoal_algorithms.online.auto.drift import find_drift
from shoal_algorithms.online.auto.joining import Past, join_cells
from shoal_algorithms.online.auto.memory import Memory, budget, faded, refilled, thin
from shoal_algorithms.online.auto.pairs import make_pair
from shoal_algorithms.online.auto.space import Grain, dithered, find_grain, without_gaps
from shoal_algorithms.online.auto.succession import Estate, Heirs, succeed, take_stock
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import Records, Table, living

MOST_CLUSTERS = 256  # that are regrouped, whatever `max_clusters` allows
UNFINISHED = 0.8  # the creep at which a stream may not have shown all of its k regimes yet
SETTLED = 3.0  # samples that each one in memory stands for
STRIDES = 1.25  # standard deviations that a cluster may drift between regroupings,
HASTE = 64.0  # but this many samples pass at least
FORGET = 0.5  # what is left of the weights when the stream has surprised or drifted


def regroup(learner: Learner, memory: Memory) -> Memory:
    """Rebuild the learner's table, and return the memory thinned to its budget."""
    table, state = learner.table, memory.state[0]
    seen, clock = int(table.head["seen"][0]), table.head["clock"][0]
    rng = np.random.default_rng(seen)
    learner.registry.drain()
    table = learner.table
    memory.slots["cluster"] = learner.registry.resolve_all(memory.slots["cluster"])
    slots, x = faded(memory, clock, living(table)["cluster"], rng)
    alarmed, waited = state["surprise"] >= ALARM, max(seen - state["regrouped"], 1)
    state["regrouped"], state["clock"], state["deadline"], state["surprise"] = (
        seen,
        clock,
        np.inf,
        0,
    )
    if not len(x):
        return refilled(memory, slots, x)

    estate, old = take_stock(learner, slots["cluster"])
    table = learner.table
    missing = np.isnan(x)
    filled = without_gaps(x, table) if missing.any() else x.copy()
    lead, pace = _follow_drift(table, estate, old, slots, x, filled, waited)
    if pace:
        state["deadline"] = seen + max(STRIDES / pace, HASTE)
    weight = np.maximum(slots["weight"] * (FORGET if alarmed or pace * waited > 1 else 1.0), 1.0)

    # A long stream in which nothing happens is only thinned, two times in three.
    state["calm"] = 0 if alarmed or pace or estate.provisional.any() else state["calm"] + 1
    group, ids, masses = old, estate.ids, estate.mass
    if state["calm"] < 2 or state["calm"] % 3 == 1 or weight.sum() < SETTLED * len(x):
        grain = find_grain(filled, old, ~estate.provisional[old])
        # Adopted shapes were drawn on one scale, which therefore holds.
        if learner.learns_scale and not table.rules["adopted"][0]:
            np.divide(1, grain.scale, out=table.inverse_scale, where=grain.scale > 1e-30)
        table.location[:] = grain.typical
        z = dithered(filled, table, grain, rng)
        cells = _cut(z, old, estate.past, grain if learner.learns_scale else None, rng)
        group = _find_groups(learner, estate, cells, weight, grain)
        heirs = Heirs(
            cells, group, old, slots, filled, z, weight, lead, missing.sum(axis=0) < len(x)
        )
        ids, masses = succeed(learner, estate, heirs)
        if not np.array_equal(np.sort(ids), estate.ids) or np.any(
            estate.past.doubted | estate.past.cracked
        ):
            state["calm"] = 0

    keep, strides = thin(weight, group, masses, budget(len(ids), x.shape[1]), rng)
    _set_strides(learner.table, ids, strides)
    slots["cluster"], slots["weight"] = ids[group], weight
    return refilled(memory, slots[keep], x[keep])


def _follow_drift(
    table: Table, estate: Estate, old: Ints, slots: Records, x: Floats, filled: Floats, waited: int
) -> tuple[Floats, float]:
    """Move the samples and adopted rows of drifting clusters to where those are now.

    Returns how far ahead of its samples each cluster's prototypes should wait, and the pace of
    the fastest that is still in use, in its standard deviations per sample.
    """
    seen, as_of = table.head["seen"][0], slots["as_of"]
    velocity, pace = find_drift(filled, (as_of - seen).astype(np.float64), old)
    if not pace.any():
        return velocity, 0.0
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
    active = seen - latest < waited / 4
    fastest = (pace * active).max()
    ahead = min(waited, STRIDES / (fastest + 1e-300)) / 2 * active
    return velocity * ahead[:, None], float(fastest)


def _cut(z: Floats, old: Ints, past: Past, grain: Grain | None, rng: np.random.Generator) -> Cells:
    """Cells on the table's scale, or every other time on that of all the samples together.

    A row of clusters taken for one is wide, and so shrinks the very feature that parts them.
    """
    if grain is not None and rng.random() < 0.5:
        varies = grain.overall > 0
        stretch = np.divide(grain.scale, grain.overall, out=np.ones(z.shape[1]), where=varies)
        if varies.any() and stretch[varies].max() > 2 * stretch[varies].min():
            return cut_cells(z * stretch / stretch[varies].max(), old, np.ones_like(past.hold))
    return cut_cells(z, old, past.hold)


def _find_groups(
    learner: Learner, estate: Estate, cells: Cells, weight: Floats, grain: Grain
) -> Ints:
    """Each sample's group, numbered from 0 without gaps."""
    k, past, n = learner.settings.k, estate.past, len(weight)
    pair = make_pair(n, learner.n_features)
    forest = join_cells(cells, weight, past, pair, eager=k is None)
    if k and 2 * np.count_nonzero(grain.creep < UNFINISHED) > len(grain.creep):
        split_up_to(k, cells, weight, past, forest, pair)
    group = _renumbered(forest.root[cells.of])
    if k:
        group = _renumbered(merge_down_to(k, n / (MINOR * k), cells, weight, group, past)[group])
    room = min(int(learner.table.rules["max_clusters"][0]) - estate.bystanders, MOST_CLUSTERS)
    if group.max() >= room:
        group = _renumbered(merge_down_to(max(room, 1), 0, cells, weight, group, past)[group])
    return group


def _set_strides(table: Table, ids: Ints, strides: Floats) -> None:
    by_id = dict(zip(ids.tolist(), strides.tolist(), strict=True))
    clusters = living(table)["cluster"].tolist()
    table.extra[: len(clusters), STRIDE] = [by_id.get(cluster, 1.0) for cluster in clusters]


def _renumbered(labels: Ints) -> Ints:
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
