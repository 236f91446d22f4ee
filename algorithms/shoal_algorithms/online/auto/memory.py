"""The samples that the mixture is fitted to, and the slots that they are stored by."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online.auto.constants import MEMORY
from shoal_algorithms.online.auto.state import State
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.scaling import robust_moments
from shoal_algorithms.online.table import Records, living, own_rows

PER_CLUSTER = 16  # samples that a cluster keeps in memory, however rare or long absent it is
MOST_READINGS = 2**19  # samples times features in memory, which bounds the time of a fit
SPARE_SLOTS = 4


class Memory(NamedTuple):
    x: Floats  # (n, d), oldest first, in raw units and moved along with drift
    clusters: Ints  # (n,)
    rows: Ints  # (n,)

    def take(self, index: Ints | slice) -> "Memory":
        return Memory(self.x[index], self.clusters[index], self.rows[index])


def recall(learner: Learner, state: State) -> Memory:
    """The remembered samples of living clusters, each with a row of its cluster."""
    size, stored = len(state.samples), int(state.run["stored"][0])
    order = np.arange(max(stored - size, 0), stored) % size
    members, table = state.members[order], learner.table
    x = state.samples[order] + state.anchors[members]
    clusters, ids = learner.registry.resolve_all(state.clusters)[members], living(table)["cluster"]
    slots = table.extra[own_rows(table), 0].astype(np.int64)
    row_of = np.full(len(state.anchors), -1)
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
        size = min(size, budget(learner) // 2)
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


def budget(learner: Learner) -> int:
    wanted = MEMORY + PER_CLUSTER // 2 * int(learner.table.head["clusters"][0])
    return min(wanted, 3 * MEMORY, MOST_READINGS // learner.n_features)


def one_row_each(learner: Learner, memory: Memory) -> Memory:
    """The memory once each cluster has one row."""
    ids = living(learner.table)["cluster"]
    order = np.argsort(ids, kind="stable")
    return memory._replace(rows=order[np.searchsorted(ids[order], memory.clusters)])


def topped_up(learner: Learner, memory: Memory, rng: Generator) -> Memory:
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
    x = np.vstack([x.reshape(len(drawn), -1), memory.x])
    return Memory(
        x, np.append(rows["cluster"][drawn], memory.clusters), np.append(drawn, memory.rows)
    )


def completed(learner: Learner, state: State, memory: Memory, rng: Generator) -> Floats:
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


def thinned(memory: Memory, size: int, rng: Generator) -> Memory:
    """A random part of about this size, and what it takes for each cluster to keep a few."""
    if len(memory.x) <= size:
        return memory
    order = rng.permutation(len(memory.x))
    by_cluster = np.argsort(memory.clusters[order], kind="stable")
    ordered = memory.clusters[order[by_cluster]]
    rank = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    few = min(PER_CLUSTER, size // int(np.count_nonzero(rank == 0)))
    return memory.take(np.sort(order[by_cluster[(by_cluster < size) | (rank < few)]]))
