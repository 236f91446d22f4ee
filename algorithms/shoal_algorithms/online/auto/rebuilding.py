"""How the learner's rows are replaced: by a mixture's components, or by one for each regime."""

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.auto.constants import (
    GROWTH,
    LONGEST_STRIDE,
    MEMORY,
    RECENT,
    SHORT_STAY,
)
from shoal_algorithms.online.auto.memory import Memory, budget, thinned
from shoal_algorithms.online.auto.search import Mixture, one_hot
from shoal_algorithms.online.auto.state import COMPONENT, MIXTURE_ARRAYS, State, blank_state
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.scaling import robust_moments
from shoal_algorithms.online.table import ROW, Arrays, living, own_rows, take_rows, weights

LONGEST_WAIT = int(MEMORY * GROWTH * LONGEST_STRIDE)
MOST_CALM = 3  # times that the wait for the next fit may double


def wait(state: State, rows: float, patience: int = 1) -> int:
    """Set when the next fit is due, and return how many rows off that is."""
    run, ahead = state.run[0], min(int(rows) + 4, LONGEST_WAIT) * int(patience)
    run["due"], run["age"] = run["rows"] + ahead, run["age"] + ahead
    return ahead


def install(
    learner: Learner, state: State, memory: Memory, mixture: Mixture, rng: Generator
) -> tuple[State, Memory]:
    """Make the components the learner's rows, with ids carried over by the samples shared."""
    run, shares, owners = state.run[0], mixture.shares, mixture.shares.argmax(axis=0)
    old_ids, old = np.unique(memory.clusters), living(learner.table).copy()
    overlap = one_hot(memory.clusters) @ shares.T
    new = _rows(learner, memory, shares)
    # The memory has too many samples of small clusters, so ids go by the rows' counts.
    mass = ((old["cluster"] == old_ids[:, None]) @ old["count"]) / overlap.sum(axis=1)
    tiles = set(old["cluster"][old["adopted"]].tolist())
    spared = tiles.union(np.setdiff1d(old["cluster"], old_ids).tolist())
    lineage = learner.registry.match(
        old_ids, overlap * mass[:, None], mixture.groups, spared=spared
    )
    placed = lineage.ids >= 0
    size, (p, d) = int(placed.sum()), mixture.basis.shape
    anchors = np.vstack([np.zeros(d), new["center"][placed]])
    new["extra"][:, 0] = np.cumsum(placed)
    learner.replace_rows(new, lineage)
    table = learner.table
    rest = size + np.flatnonzero(table.extra[size : len(living(table)), 0])
    table.extra[rest, 0] = size + 1 + np.arange(len(rest))

    counts, weight = shares.sum(axis=1)[placed], new["rows"]["weight"][placed] + 1e-9
    components = np.zeros(size, COMPONENT)
    components["count"], components["share"] = counts, weight / weight.sum()
    if 2 * run["switching"] < 1 - ((one_hot(lineage.ids[placed]) @ components["share"]) ** 2).sum():
        components["count"] = 1e-9  # samples within a stay are alike, which is no drift
    components["sharpness"] = np.linalg.svd(mixture.whiteners[placed], compute_uv=False)[:, -1] ** 2
    components["height"] = mixture.heights[placed]
    readings = state.readings
    readings["within"] = _median(new["variance"][placed], counts)
    readings["wander"] = readings["leap"] = 0
    state = state._replace(
        profiles=state.profiles[:0],
        anchors=np.vstack([anchors, table.center[rest]]),
        origin=mixture.origin,
        basis=mixture.basis,
        point=np.zeros((2, p)),
        gaps=np.zeros(size),
        components=components,
        means=mixture.means[placed],
        whiteners=mixture.whiteners[placed],
        pulls=np.zeros((size, p + d if size else 0)),
    )
    most = budget(learner)
    run["age"] = max(run["age"], min(run["rows"], RECENT))
    size = int(min(run["age"], most))
    # Fits grow rare while they keep finding the same well parted clusters, standing still.
    same = not (lineage.births or lineage.merges) and run["drift"] < 0.5
    parted = (one_hot(mixture.groups) @ shares).max(axis=0).mean() > 0.995
    run["calm"] = min(run["calm"] + 1, MOST_CALM) if same and parted and len(old_ids) > 1 else 0
    rows = wait(state, run["age"] * GROWTH, 2 ** run["calm"])
    run["stride"] = max(rows / max(most * (1 + GROWTH) - size, 1), 1.0)
    run["mixed"], run["drift"], run["clock"] = True, 0, table.head["clock"][0]
    run["current"] = run["home"] = 0
    memory = Memory(memory.x, lineage.ids[owners], (np.cumsum(placed) - 1)[owners])
    memory = memory.take(np.flatnonzero(memory.clusters >= 0))
    return state, thinned(memory, size, rng)


def _median(values: Floats, counts: Floats) -> Floats:
    """The weighted median (d,) of each column, which no stray row can move."""
    if not len(counts):
        return np.zeros(values.shape[1])
    order = np.argsort(values, axis=0)
    middle = (np.cumsum(counts[order], axis=0) < counts.sum() / 2).sum(axis=0)
    columns = np.arange(values.shape[1])
    return np.asarray(values[order[middle, columns], columns])


def _rows(learner: Learner, memory: Memory, shares: Floats) -> Arrays:
    """A row for each line of `shares` (k, n), with what the old rows had counted shared out."""
    table, old = learner.table, living(learner.table)
    present, count = ~np.isnan(memory.x), shares.sum(axis=1)[:, None]
    mass, owners = shares @ present + 1e-300, shares.argmax(axis=0)
    # About a member of each, since the sums would lose the spread beside a large offset or a spike.
    filled = np.where(present, memory.x, table.center[memory.rows])
    center, variance = filled[shares.argmax(axis=1)], np.empty_like(mass)
    own = shares[owners, np.arange(len(owners))] * (owners == np.arange(len(shares))[:, None])
    for row, share in enumerate(shares):
        members = np.flatnonzero(share)
        gap = (filled[members] - center[row]) * present[members]
        shift = share[members] @ gap / mass[row]
        center[row] += shift
        variance[row] = np.maximum(share[members] @ (gap * gap) / mass[row] - shift * shift, 0)

    # Each sample stands for an equal part of its old cluster.
    ids, place, held = np.unique(memory.clusters, return_inverse=True, return_counts=True)
    of_cluster = (old["cluster"] == ids[:, None]) & ~old["adopted"]
    rows = np.zeros(len(shares), ROW)
    ends = np.cumsum(shares @ (of_cluster @ old["count"] / held)[place])
    rows["count"] = np.diff(np.rint(ends), prepend=0)
    rows["weight"] = np.minimum(shares @ (of_cluster @ weights(table) / held)[place], rows["count"])
    rows["stamp"], rows["gappy"] = table.head["clock"], not present.all()
    latest = memory.rows[np.where(own > 0, old["last_seq"][memory.rows], -2).argmax(axis=1)]
    rows["last_seq"], rows["last_time"] = old["last_seq"][latest], old["last_time"][latest]
    squares = variance @ table.inverse_scale**2
    rows["mean_distance"], rows["distance_variance"] = np.sqrt(squares), squares / len(mass[0]) / 2
    coverage = np.where(mass > 1e-9, np.minimum(mass / count, 1), 0.0)
    extra = np.zeros((len(shares), 1))
    return {
        "rows": rows,
        "center": center,
        "variance": variance,
        "coverage": coverage,
        "extra": extra,
    }


def start_regimes(learner: Learner, state: State, memory: Memory) -> State:
    """Pool each cluster into one regime with no windows yet."""
    table, run = learner.table, state.run[0]
    old, weight = take_rows(table, own_rows(table)), weights(table) + 1e-300
    # What a person or a refit put together may lie far apart, so its rows stay as they are.
    fixed, ids = old["rows"]["pinned"] | old["rows"]["adopted"], old["rows"]["cluster"]
    keep = fixed.copy()
    for cluster in np.unique(ids[~fixed]).tolist():
        rows = np.flatnonzero((ids == cluster) & ~fixed)
        first, entries = rows[old["rows"]["last_seq"][rows].argmax()], old["rows"]
        share = weight[rows] / weight[rows].sum()
        center = share @ old["center"][rows]
        variance = share @ (old["variance"][rows] + (old["center"][rows] - center) ** 2)
        if not run["mixed"] and len(members := memory.x[memory.clusters == cluster]) > 4:
            center, spread = robust_moments(members)
            constant = np.fmax.reduce(members) == np.fmin.reduce(members)
            variance = np.where(constant, 0, spread**2)
        old["center"][first], old["variance"][first] = center, variance
        old["coverage"][first], keep[first] = old["coverage"][rows].max(axis=0), True
        entries["count"][first] = entries["count"][rows].sum()
        entries["weight"][first] = weight[rows].sum()
        entries["stamp"][first] = table.head["clock"][0]
    new = {name: array[keep] for name, array in old.items()}
    regimes = ~new["rows"]["adopted"]
    new["extra"][:, 0] = np.cumsum(regimes) * regimes
    learner.registry.set_rows(own=new, spare=1)

    readings, counts = state.readings, new["rows"]["count"][regimes] + 1e-9
    centers = new["center"][regimes]
    readings["within"] = _median(new["variance"][regimes], counts)
    readings["mean"] = _median(centers, counts)
    readings["variance"] = readings["within"] + _median((centers - readings["mean"]) ** 2, counts)
    readings["jitter"], readings["count"] = 2 * readings["within"], min(counts.sum(), SHORT_STAY)
    readings["leap"] = 0
    state.run[["mixed", "calm", "stored", "current", "home", "away"]] = 0
    run["stride"], run["slots"] = 1, len(centers) + 1
    blank = blank_state(learner.settings, learner.n_features)
    return state._replace(
        anchors=np.vstack([blank.anchors[:1], centers]),
        profiles=np.zeros((len(centers) + 1, *blank.profiles.shape[1:])),
        members=np.zeros_like(state.members),
        **{name: getattr(blank, name) for name in ("pooled", *MIXTURE_ARRAYS)},
    )
