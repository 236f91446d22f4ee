"""Rows of the table move, so each names a slot in its `extra`. Profiles and marks go by slot."""

import numpy as np

from shoal_algorithms.arrays import Ints
from shoal_algorithms.compiling import inline
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.regimes.state import NONE, State
from shoal_algorithms.online.table import Table, own_rows


@inline
def slot_at(table: Table, row: int) -> int:
    """A row holds its slot plus 1, so that a blank one has NONE."""
    return int(table.extra[row, 0]) - 1


def slots_of(table: Table) -> Ints:
    """The slot of each of the learner's rows: NONE for those that a refit tiled."""
    return tables.slots_of(table) - 1


def rows_of(table: Table, state: State) -> Ints:
    """For each slot, and last for NONE, the row of the table that has it, or -1."""
    rows, slots = np.full(len(state.profiles) + 1, -1), slots_of(table)
    rows[slots] = np.arange(len(slots))
    rows[NONE] = -1
    return rows


def compacted(table: Table, state: State) -> State:
    """Without the slots that no row names."""
    slots, progress = slots_of(table), state.progress[0]
    used, numbers = slots[slots != NONE], np.full(len(state.profiles) + 1, NONE)
    numbers[used] = np.arange(len(used))
    table.extra[own_rows(table), 0] = numbers[slots] + 1
    marked = state.marks["slot"][: progress["stored"]]
    marked[:], progress["slot"] = numbers[marked], numbers[progress["slot"]]
    return state._replace(profiles=state.profiles[used], trials=state.trials[used])
