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

    def take(self, index: Bools) -> "Memory":
        return self if index.all() else Memory(self.x[index], self.rows[index])


class Census(NamedTuple):
    """The c living clusters, in the order of their ids, and last one for the samples of none."""

    ids: Ints  # (c + 1,), ending in -1
    places: Ints  # (rows + 1,), each row's place among them, ending in c
    counts: Floats  # (c + 1,), the samples that each has had
    held: Floats  # (c + 1,), and that the memory has

    def total(self, by_row: Floats | Ints | Bools) -> Floats:
        return np.bincount(self.places[:-1], by_row, len(self.ids)).astype(np.float64)

    def forgotten(self, rows: int) -> Bools:
        """The clusters that the memory cannot speak for, after so many rows.

        Such a cluster has just been born, or is rare, or has gone away and is left with no more
        than the tail of a neighbour. It cannot have gone before the memory has lost samples.
        """
        counts, remembered = self.counts, self.held.sum()
        usual = counts * (remembered / max(counts.sum(), 1))
        enough = np.maximum(np.minimum(counts / 4, ESTABLISHED), SUPPORT)
        few = self.held < np.maximum(enough, usual * ABSENT)
        newborn, may_have_gone = counts < ESTABLISHED, counts / 2 < rows - remembered
        return np.asarray(few & (newborn | may_have_gone) & (self.ids >= 0))


def take_census(table: Table, memory: Memory) -> Census:
    rows = living(table)
    ids = np.array([*sorted(set(rows["cluster"].tolist())), -1])
    places = np.append(ids[:-1].searchsorted(rows["cluster"]), len(ids) - 1)
    counts = np.bincount(places[:-1], rows["count"], len(ids)).astype(np.float64)
    held = np.bincount(places[memory.rows], minlength=len(ids)).astype(np.float64)
    return Census(ids, places, counts, held)


def recall(table: Table, state: State) -> Memory:
    """The remembered samples, but for those of rows that have gone."""
    size, stored = len(state.samples), int(state.progress["stored"][0])
    order = np.arange(max(stored - size, 0), stored) % size
    members, slots = state.members[order], slots_of(table)
    row_of = np.full(len(state.anchors), -1)
    row_of[slots] = np.arange(len(slots))
    row_of[ADOPTED] = -1
    x = state.samples.take(order, axis=0) + state.anchors.take(members, axis=0)
    rows = row_of[members]
    return Memory(x, rows).take((rows >= 0) | (members == ADOPTED))


def store(table: Table, state: State, memory: Memory, overlapping: bool) -> State:
    """The state with this memory, and a new slot for each row, in order and at its centre."""
    own, progress, in_use = ~living(table)["adopted"], state.progress[0], own_rows(table)
    table.extra[in_use, 0] = slots = own.cumsum() * own
    location = table.location[None]
    anchors = np.concatenate([location, table.center[in_use][own], location])
    # A spike may have moved a centre, which would cost a constant reading its exact value.
    constant = (memory.x != location).sum(axis=0) < min(SUPPORT, len(memory.x) / 2)
    anchors[:, constant] = location[:, constant]
    size = _capacity(table, int(own.sum()), overlapping)
    n, samples = min(len(memory.x), size), np.zeros((size, anchors.shape[1]), np.float32)
    members = np.zeros(size, np.int16)
    members[:n] = np.append(slots, ADOPTED)[memory.rows[-size:]]
    samples[:n] = memory.x[-size:] - anchors.take(members[:n], axis=0)
    progress["slots"], progress["stored"] = len(anchors) - 1, n
    return state._replace(anchors=anchors, samples=samples, members=members)


def _capacity(table: Table, components: int, overlapping: bool) -> int:
    """What the components need, but no more than will come soon or a half-life leaves."""
    d, least = table.center.shape[1], MEMORY if overlapping else SMALL_MEMORY
    wanted = max(least, PER_COMPONENT * max(components, min(d, DIMENSIONS)), FEWEST_READINGS // d)
    coming = max(2 * weights(table).sum(), FIRST_SEARCH)
    return int(min(wanted, coming, LARGEST_MEMORY, max(MOST_READINGS // d, FIRST_SEARCH)))


def completed(table: Table, memory: Memory, steps: Floats, rng: Generator) -> Floats:
    """The samples, with gaps drawn from their rows, and rounding to `steps` (d,) undone."""
    x = memory.x.copy()
    if (missing := np.isnan(x)).any():
        i, j = missing.nonzero()
        rows = memory.rows[i]
        known = table.coverage[rows, j] * table.rows["count"][rows] >= ESTABLISHED
        present = np.maximum(len(x) - missing.sum(axis=0), 1)
        mean = np.nansum(x, axis=0) / present
        spread = np.nansum((x - mean) ** 2, axis=0) / present
        deviation = np.sqrt(np.where(known, table.variance[rows, j], spread[j]))
        x[i, j] = np.where(known, table.center[rows, j], mean[j])
        x[i, j] += deviation * rng.normal(size=len(i))
    if len(rounded := steps.nonzero()[0]):
        x[:, rounded] += rng.normal(0, DITHER, (len(x), len(rounded))) * steps[rounded]
    return x
