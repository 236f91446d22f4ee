"""From time to time: fit the mixture to the memory, and choose between it and regimes."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online.auto.constants import (
    DRIFT_HALF_LIFE,
    EVIDENCE,
    GROWTH,
    LEAPING,
    LONGEST_STRIDE,
    MEMORY,
    RECENT,
    SHORT_STAY,
)
from shoal_algorithms.online.auto.order import interleaves, is_smooth, leap_share
from shoal_algorithms.online.auto.search import Mixture, one_hot, search
from shoal_algorithms.online.auto.state import (
    COMPONENT,
    FIRST_FIT,
    MIXTURE_ARRAYS,
    State,
    blank_state,
)
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.scaling import robust_moments
from shoal_algorithms.online.table import ROW, Arrays, Records, living, own_rows, take_rows, weights

PER_CLUSTER = 16  # samples that a cluster keeps in memory, however rare or long absent it is
MOST_READINGS = 2**19  # samples times features in memory, which bounds the time of a fit
LONGEST_WAIT = int(MEMORY * GROWTH * LONGEST_STRIDE)
SPARE_SLOTS = 4
MOST_CALM = 3  # times that the wait for the next fit may double
YOUNGEST = MEMORY // 4  # the fewest samples that the memory stands for, however fast the drift


class Memory(NamedTuple):
    x: Floats  # (n, d), oldest first, in raw units and moved along with drift
    clusters: Ints  # (n,)
    rows: Ints  # (n,)

    def take(self, index: Ints | slice) -> "Memory":
        return Memory(self.x[index], self.clusters[index], self.rows[index])


def regroup(learner: Learner, state: State) -> State:
    """Fit the mixture if that is due, and make room for the next samples and slots."""
    run, memory = state.run[0], recall(learner, state)
    if run["rows"] >= run["due"]:
        rng = np.random.default_rng(int(run["rows"]))
        if run["mixed"]:
            state, memory = _go_on_mixing(learner, state, memory, rng)
        else:
            state, memory = _try_mixing(learner, state, memory, rng)
    return store(learner, state, memory)


def recall(learner: Learner, state: State) -> Memory:
    """The remembered samples of living clusters, each with a row of its cluster."""
    size, stored = len(state.samples), int(state.run["stored"][0])
    order = np.arange(max(stored - size, 0), stored) % size
    members, table = state.members[order], learner.table
    x = state.samples[order] + state.anchors[members]
    clusters, ids = learner.registry.resolve_all(state.clusters)[members], living(table)["cluster"]
    slots, row_of = (
        table.extra[own_rows(table), 0].astype(np.int64),
        np.full(len(state.anchors), -1),
    )
    row_of[slots] = np.arange(len(slots))
    row_of[0] = -1
    rows = row_of[members]
    for cluster in np.unique(clusters[rows < 0]).tolist():  # its own row was merged or dropped
        heirs = np.flatnonzero((ids == cluster) & (slots > 0))
        rows[(rows < 0) & (clusters == cluster)] = heirs[0] if len(heirs) == 1 else -1
    return Memory(x, clusters, rows).take(np.flatnonzero(rows >= 0))


def store(learner: Learner, state: State, memory: Memory) -> State:
    """The state with this memory, the slots in use, and room for what comes until the next fit."""
    table, run = learner.table, state.run[0]
    slots = table.extra[own_rows(table), 0].astype(np.int64)
    fitted = len(state.components)
    # Components keep their slots until the next fit. The others close up.
    kept = np.union1d(np.arange(fitted + 1), slots)
    spare = SPARE_SLOTS + (len(kept) if run["mixed"] else len(kept) // 4)
    table.extra[own_rows(table), 0] = slots = np.searchsorted(kept, slots)
    for name in ("current", "home"):
        run[name] = np.searchsorted(kept, run[name]) if run[name] in kept else 0
    anchors = _padded(state.anchors[kept], spare)
    profiles = state.profiles if run["mixed"] else _padded(state.profiles[kept], spare)

    coming = int((run["due"] - run["rows"]) / run["stride"]) + 1
    size = len(memory.x) + coming
    if not run["mixed"]:
        size = min(size, _budget(learner) // 2)
        memory = memory.take(slice(-size, None))
    members, clusters = np.zeros(size, np.int16), np.full(len(anchors), -1)
    members[: len(memory.x)], clusters[slots] = slots[memory.rows], living(table)["cluster"]
    samples = (memory.x - anchors[slots[memory.rows]]).astype(np.float32)
    run["slots"], run["stored"] = len(kept), len(samples)
    samples = _padded(samples, size - len(samples))
    return state._replace(
        anchors=anchors, profiles=profiles, samples=samples, members=members, clusters=clusters
    )


def _padded(array: Records, more: int) -> Records:
    return np.concatenate([array, np.zeros((more, *array.shape[1:]), array.dtype)])


def _budget(learner: Learner) -> int:
    wanted = MEMORY + PER_CLUSTER // 2 * int(learner.table.head["clusters"][0])
    return min(wanted, 3 * MEMORY, MOST_READINGS // learner.n_features)


def _try_mixing(
    learner: Learner, state: State, memory: Memory, rng: Generator
) -> tuple[State, Memory]:
    """While regimes answer: hand over to the mixture if its clusters interleave."""
    run, n = state.run[0], len(memory.x)
    if run["rows"] == FIRST_FIT and n and _has_spike(state, memory.x):
        state = start_regimes(learner, state, memory)  # it came before anything could be a jump
        memory = _pooled(learner, memory)
    if learner.settings.context or n < FIRST_FIT:
        _wait(state, LONGEST_WAIT if learner.settings.context else FIRST_FIT)
        return state, memory
    whole = _topped_up(learner, memory, rng)
    x = _completed(learner, state, whole, rng)
    smooth = is_smooth(state.readings)
    mixture = _search(learner, x, whole, None if smooth else learner.settings.k, rng)
    sure = mixture.lead > EVIDENCE or (learner.settings.k and not smooth and n > RECENT)
    if sure and interleaves(x[-n:], mixture.labels[-n:], smooth):
        run["age"], run["switching"] = n, np.mean(np.diff(mixture.labels[-n:]) != 0)
        return _install(learner, state, whole, mixture, rng)
    calm = smooth and run["switching"] < 1 / SHORT_STAY
    _wait(state, run["age"] * (3 if calm else GROWTH))
    return state, memory


def _go_on_mixing(
    learner: Learner, state: State, memory: Memory, rng: Generator
) -> tuple[State, Memory]:
    """While the mixture answers: fit it again, or hand over to regimes if the stream stays put."""
    run, clock, n = state.run[0], learner.table.head["clock"][0], len(memory.x)
    memory = _topped_up(learner, memory, rng)
    if run["switching"] < 1 / (4 * SHORT_STAY) or len(memory.x) < FIRST_FIT:
        return _stop_mixing(learner, state, memory)
    # The memory stands for a shorter time the more the components have moved.
    run["age"] *= np.exp2(run["clock"] - clock - run["drift"] / DRIFT_HALF_LIFE)
    x = _completed(learner, state, memory, rng)
    mixture = _search(learner, x, memory, learner.settings.k, rng)
    # While the memory still has every sample, a choice made on the first few can be checked.
    checkable = FIRST_FIT <= n >= run["rows"] - ESTABLISHED
    x, labels, smooth = x[-n:], mixture.labels[-n:], is_smooth(state.readings)
    if not checkable or interleaves(x, labels, smooth) or leap_share(x, labels) > LEAPING * 0.7:
        return _install(learner, state, memory, mixture, rng)
    if smooth:  # its clusters were only the noise of one regime
        mixture = mixture._replace(groups=np.zeros_like(mixture.groups))
    return _stop_mixing(learner, *_install(learner, state, memory, mixture, rng))


def _stop_mixing(learner: Learner, state: State, memory: Memory) -> tuple[State, Memory]:
    state.run["age"] = min(state.run["rows"][0], YOUNGEST)
    _wait(state, state.run["age"][0] * GROWTH)
    whole = len(memory.x) >= state.run["rows"][0] - ESTABLISHED
    state = start_regimes(learner, state, memory)
    return state, _pooled(learner, memory if whole else memory.take(slice(0)))


def _wait(state: State, rows: float, patience: int = 1) -> int:
    """Set when the next fit is due, and return how many rows off that is."""
    run, wait = state.run[0], min(int(rows) + 4, LONGEST_WAIT) * int(patience)
    run["due"], run["age"] = run["rows"] + wait, run["age"] + wait
    return wait


def _pooled(learner: Learner, memory: Memory) -> Memory:
    """The memory once each cluster has one row."""
    ids = living(learner.table)["cluster"]
    order = np.argsort(ids, kind="stable")
    return memory._replace(rows=order[np.searchsorted(ids[order], memory.clusters)])


def _search(learner: Learner, x: Floats, memory: Memory, k: int | None, rng: Generator) -> Mixture:
    scale = None if learner.learns_scale else 1 / learner.table.inverse_scale
    return search(x, memory.rows, memory.clusters, rng, k, learner.settings.max_clusters, scale)


def _has_spike(state: State, x: Floats) -> bool:
    return bool((state.readings["variance"] > (10 * robust_moments(x)[1]) ** 2).any())


def _topped_up(learner: Learner, memory: Memory, rng: Generator) -> Memory:
    """The memory, with draws from the prototypes of clusters that it has forgotten put first."""
    table, rows = learner.table, living(learner.table)
    absent = ~np.isin(rows["cluster"], memory.clusters) & ~rows["adopted"]
    absent = np.flatnonzero(absent & (rows["count"] >= ESTABLISHED))
    if not len(absent):
        return memory
    noise = rng.normal(size=(len(absent), PER_CLUSTER, learner.n_features))
    noise -= noise.mean(axis=1, keepdims=True)
    x = table.center[absent, None] + np.sqrt(table.variance[absent, None]) * noise
    drawn = np.repeat(absent, PER_CLUSTER)
    extra = x.reshape(len(drawn), -1), rows["cluster"][drawn], drawn
    return Memory(*map(np.concatenate, zip(extra, memory, strict=True)))


def _completed(learner: Learner, state: State, memory: Memory, rng: Generator) -> Floats:
    """The samples with gaps drawn from their prototypes, rounding undone, and no counters."""
    table, x, readings = learner.table, memory.x.copy(), state.readings
    i, j = np.nonzero(np.isnan(x))
    if len(i):
        rows, (mean, spread) = memory.rows[i], robust_moments(x)
        known = table.coverage[rows, j] * table.rows["count"][rows] >= ESTABLISHED
        deviation = np.where(known, np.sqrt(table.variance[rows, j]), spread[j])
        x[i, j] = np.where(known, table.center[rows, j], mean[j])
        x[i, j] += deviation * rng.normal(size=len(i))
    rounded = np.flatnonzero(readings["step"] ** 2 > 1e-4 * readings["within"])
    x[:, rounded] += rng.normal(0, 0.5, (len(x), len(rounded))) * readings["step"][rounded]
    x[:, (readings["counter"] > 0) | (np.bincount(j, minlength=x.shape[1]) == len(x))] = 0
    return x


def _install(
    learner: Learner, state: State, memory: Memory, mixture: Mixture, rng: Generator
) -> tuple[State, Memory]:
    """Make the components the learner's rows, with ids carried over by the samples shared."""
    run, shares, owners = state.run[0], mixture.shares, mixture.shares.argmax(axis=0)
    old_ids, old = np.unique(memory.clusters), living(learner.table).copy()
    overlap = one_hot(memory.clusters) @ shares.T
    new = _rows(learner, memory, shares)
    # The memory has too many samples of small clusters, so ids go by the counts that they stand for.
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
        components["count"] = 1e-9  # a stay would pass for drift
    components["sharpness"] = np.linalg.svd(mixture.whiteners[placed], compute_uv=False)[:, -1] ** 2
    components["height"] = mixture.heights[placed]
    readings = state.readings
    readings["within"] = _typical(new["variance"][placed], counts)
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
    budget = _budget(learner)
    run["age"] = max(run["age"], min(run["rows"], YOUNGEST))
    size = int(min(run["age"], budget))
    # Fits grow rare while they keep finding the same well parted clusters, standing still.
    same = not (lineage.births or lineage.merges) and run["drift"] < 0.5
    parted = (one_hot(mixture.groups) @ shares).max(axis=0).mean() > 0.995
    run["calm"] = min(run["calm"] + 1, MOST_CALM) if same and parted and len(old_ids) > 1 else 0
    wait = _wait(state, run["age"] * GROWTH, 2 ** run["calm"])
    run["stride"] = max(wait / max(budget * (1 + GROWTH) - size, 1), 1.0)
    run["mixed"], run["drift"], run["clock"] = True, 0, table.head["clock"][0]
    run["current"] = run["home"] = 0
    memory = Memory(memory.x, lineage.ids[owners], (np.cumsum(placed) - 1)[owners])
    memory = memory.take(np.flatnonzero(memory.clusters >= 0))
    return state, _thinned(memory, size, rng)


def _typical(variances: Floats, counts: Floats) -> Floats:
    """The variance (d,) of the row that the middle sample has, which no stray row can move."""
    if not len(counts):
        return np.zeros(variances.shape[1])
    order = np.argsort(variances, axis=0)
    middle = (np.cumsum(counts[order], axis=0) < counts.sum() / 2).sum(axis=0)
    columns = np.arange(variances.shape[1])
    return np.asarray(variances[order[middle, columns], columns])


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


def _thinned(memory: Memory, size: int, rng: Generator) -> Memory:
    """A random part of about this size, and what it takes for each cluster to keep a few."""
    if len(memory.x) <= size:
        return memory
    order = rng.permutation(len(memory.x))
    by_cluster = np.argsort(memory.clusters[order], kind="stable")
    ordered = memory.clusters[order[by_cluster]]
    rank = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    few = min(PER_CLUSTER, size // np.count_nonzero(rank == 0))
    return memory.take(np.sort(order[by_cluster[(by_cluster < size) | (rank < few)]]))


def start_regimes(learner: Learner, state: State, memory: Memory) -> State:
    """Pool each cluster into one regime with no windows yet, and empty the memory."""
    table, run = learner.table, state.run[0]
    old, weight = take_rows(table, own_rows(table)), weights(table) + 1e-300
    tiles, ids = old["rows"]["adopted"], old["rows"]["cluster"]
    keep = tiles.copy()
    for cluster in np.unique(ids[~tiles]).tolist():
        rows = np.flatnonzero((ids == cluster) & ~tiles)
        first, entries = rows[old["rows"]["last_seq"][rows].argmax()], old["rows"]
        share = weight[rows] / weight[rows].sum()
        center = share @ old["center"][rows]
        variance = share @ (old["variance"][rows] + (old["center"][rows] - center) ** 2)
        if not run["mixed"] and len(members := memory.x[memory.clusters == cluster]) > 4:
            center, spread = robust_moments(members)
            variance = np.minimum(variance, spread**2)
        old["center"][first], old["variance"][first] = center, variance
        old["coverage"][first], keep[first] = old["coverage"][rows].max(axis=0), True
        entries["count"][first], entries["weight"][first] = (
            entries["count"][rows].sum(),
            weight[rows].sum(),
        )
        entries["stamp"][first] = table.head["clock"][0]
    new = {name: array[keep] for name, array in old.items()}
    regimes = ~new["rows"]["adopted"]
    new["extra"][:, 0] = np.cumsum(regimes) * regimes
    learner.registry.set_rows(own=new, spare=1)

    readings, counts = state.readings, new["rows"]["count"][regimes] + 1e-9
    centers = new["center"][regimes]
    readings["within"] = _typical(new["variance"][regimes], counts)
    readings["mean"] = _typical(centers, counts)
    readings["variance"] = readings["within"] + _typical((centers - readings["mean"]) ** 2, counts)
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
