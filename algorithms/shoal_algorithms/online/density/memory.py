"""The recent samples that the mixture is fitted to."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.density.constants import (
    ABSENT,
    DIMENSIONS,
    FEWEST_READINGS,
    FIRST_SEARCH,
    GROWTH,
    LARGEST_MEMORY,
    MEMORY,
    MOST_READINGS,
    PER_COMPONENT,
    SMALL_MEMORY,
    SUPPORT,
)
from shoal_algorithms.online.density.state import ADOPTED, State
from shoal_algorithms.online.table import Table, living, own_rows, slots_of, weights
from shoal_algorithms.signal.rounding import DITHER


class Memory(NamedTuple):
    x: Floats  # (n, d), oldest first, in raw units and moved along with drift
    rows: Ints  # (n,), with -1 for a sample that is far from all that a refit made

    def take(self, index: Bools | slice) -> "Memory":
        return Memory(self.x[index], self.rows[index])

    def clusters(self, table: Table) -> Ints:
        return np.append(living(table)["cluster"], -1)[self.rows]


def recall(table: Table, state: State) -> Memory:
    """The remembered samples, but for those of rows that have gone."""
    size, stored = len(state.samples), int(state.progress["stored"][0])
    order = np.arange(max(stored - size, 0), stored) % size
    members, slots = state.members[order], slots_of(table)
    row_of = np.full(len(state.anchors), -1)
    row_of[slots] = np.arange(len(slots))
    row_of[ADOPTED] = -1
    memory = Memory(state.samples[order] + state.anchors[members], row_of[members])
    return memory.take((memory.rows >= 0) | (members == ADOPTED))


def store(table: Table, state: State, memory: Memory, overlapping: bool = True) -> State:
    """The state with this memory, and a new slot for each row, in order and at its centre."""
    own, progress = ~living(table)["adopted"], state.progress[0]
    table.extra[own_rows(table), 0] = slots = np.cumsum(own) * own
    anchors = np.vstack([table.location, table.center[own_rows(table)][own], table.location])
    size = _capacity(table, int(own.sum()), overlapping)
    memory = memory.take(slice(-size, None))
    n, samples = len(memory.x), np.zeros((size, anchors.shape[1]), np.float32)
    members = np.zeros(size, np.int16)
    members[:n] = np.append(slots, 0)[memory.rows]
    samples[:n] = memory.x - anchors[members[:n]]
    progress["slots"], progress["stored"] = len(anchors) - 1, n
    return state._replace(anchors=anchors, samples=samples, members=members)


def _capacity(table: Table, components: int, overlapping: bool) -> int:
    """What the components need, but no more than will come soon or a half-life leaves."""
    d, least = table.center.shape[1], MEMORY if overlapping else SMALL_MEMORY
    wanted = max(least, PER_COMPONENT * max(components, min(d, DIMENSIONS)), FEWEST_READINGS // d)
    coming = max(GROWTH * weights(table).sum(), FIRST_SEARCH)
    return int(min(wanted, coming, LARGEST_MEMORY, max(MOST_READINGS // d, FIRST_SEARCH)))


def census(table: Table, clusters: Ints) -> tuple[Ints, Floats, Ints]:
    """The living ids, the samples that each has had, and how many of `clusters` (n,) are its."""
    ids, place = np.unique(living(table)["cluster"], return_inverse=True)
    ordered = np.sort(clusters)
    held = np.searchsorted(ordered, ids, "right") - np.searchsorted(ordered, ids)
    return ids, np.bincount(place, living(table)["count"]).astype(np.float64), held


def forgotten(table: Table, clusters: Ints, rows: int) -> Ints:
    """The living ids that the `clusters` (n,) remembered of so many rows cannot speak for.

    Such a cluster has just been born, or is rare, or has gone away and is left with no more than
    the tail of a neighbour. It cannot have gone before the memory has lost samples.
    """
    ids, counts, held = census(table, clusters)
    usual = len(clusters) * counts / max(counts.sum(), 1)
    few = held < np.maximum(np.clip(counts / 4, SUPPORT, ESTABLISHED), usual * ABSENT)
    newborn, may_have_gone = counts < ESTABLISHED, rows - len(clusters) > counts / 2
    return np.asarray(ids[few & (newborn | may_have_gone)])


def completed(table: Table, memory: Memory, steps: Floats, rng: Generator) -> Floats:
    """The samples, with gaps drawn from their rows, and rounding to `steps` (d,) undone."""
    x = memory.x.copy()
    i, j = np.nonzero(np.isnan(x))
    if len(i):
        rows = memory.rows[i]
        known = table.coverage[rows, j] * table.rows["count"][rows] >= ESTABLISHED
        present = np.maximum(len(x) - np.bincount(j, minlength=x.shape[1]), 1)
        mean = np.nansum(x, axis=0) / present
        spread = np.nansum((x - mean) ** 2, axis=0) / present
        deviation = np.sqrt(np.where(known, table.variance[rows, j], spread[j]))
        x[i, j] = np.where(known, table.center[rows, j], mean[j])
        x[i, j] += deviation * rng.normal(size=len(i))
    rounded = np.flatnonzero(steps)
    x[:, rounded] += rng.normal(0, DITHER, (len(x), len(rounded))) * steps[rounded]
    return x
