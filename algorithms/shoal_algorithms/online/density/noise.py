"""How much the readings vary within a cluster, and from that, which samples are novel."""

import math

import numpy as np

from shoal_algorithms.arrays import TINY, Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.online.density.constants import (
    CHANCE,
    NOVEL_SHARE,
    ORDINARY,
    PRIOR,
    SUPPORT,
    UNSEEN_STEP,
    UNUSUAL,
)
from shoal_algorithms.online.density.memory import Memory
from shoal_algorithms.online.density.state import IGNORED, State
from shoal_algorithms.online.scaling import in_order
from shoal_algorithms.online.table import Table, living, own_rows
from shoal_algorithms.signal.readings import find_totals
from shoal_algorithms.signal.rounding import rounding_steps


def measure_floor(table: Table, state: State, memory: Memory) -> Floats:
    """Set the least variance of each reading, and return the steps (d,) that they are rounded to.

    The reservoir has exact readings. Only the memory has enough to show a counter that restarts.
    """
    sample = in_order(table)
    steps, low, high = rounding_steps(sample), np.fmin.reduce(sample), np.fmax.reduce(sample)
    state.floor[:] = np.where(low == high, (UNSEEN_STEP * high) ** 2, steps**2 / 12)
    state.floor[find_totals(sample) | find_totals(memory.x)] = IGNORED
    return steps


def pool_variances(table: Table, state: State) -> None:
    """Each feature's median variance over the rows, by count, which no stray row can move."""
    variance, counts = table.variance[own_rows(table)], living(table)["count"] + 1e-9
    order, columns = variance.argsort(axis=0), np.arange(variance.shape[1])
    middle = (counts[order].cumsum(axis=0) < counts.sum() / 2).sum(axis=0)
    state.pooled[:] = variance[order[middle, columns], columns]


def novelty_limit(table: Table, state: State, memory: Memory) -> float:
    """The z-score that few remembered samples pass, each taken as if left out of its row."""
    totals = np.empty(len(memory.x))
    _leave_out(table, state, memory.x, memory.rows, np.bincount(memory.rows), totals)
    totals.sort()
    passing = min(max(int(NOVEL_SHARE * len(totals)), SUPPORT), len(totals) - 1)
    return math.sqrt(max(totals[-1 - passing] / len(state.floor) ** 0.25, UNUSUAL**2))


@kernel(fastmath=True)
def _leave_out(
    table: Table, state: State, x: Floats, rows: Ints, counts: Ints, totals: Floats
) -> None:
    """The sum that `scoring.z_score` would have for each sample, had its row not learned it."""
    for i in range(len(x)):
        row, total = rows[i], 0.0
        n = max(counts[row], 2)
        for j in range(x.shape[1]):
            square = (x[i, j] - table.center[row, j]) ** 2 * (n / (n - 1))
            others = max(n * table.variance[row, j] - square, 0.0) + PRIOR * state.pooled[j]
            spread = others * ((n + 1) / n / (n - 1 + PRIOR)) + state.floor[j] + TINY
            total += max(square / spread - ORDINARY, 0.0) - CHANCE if square >= 0 else 0.0
        totals[i] = total
