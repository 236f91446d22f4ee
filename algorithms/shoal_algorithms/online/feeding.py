"""One kernel that feeds many learners their samples, for as long as they need no Python."""

import math
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import inline, kernel
from shoal_algorithms.native import Many, address_of, call_at
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.checking import is_blank
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.rows import advance, must_pause
from shoal_algorithms.online.scaling import keep_samples
from shoal_algorithms.online.table import Table
from shoal_algorithms.signal.clock import Ticks

LONGEST_RUN = 256  # samples that are searched for a blank one before a learner gets them

_ARRIVE: dict[type[Learner], int] = {}  # where the kernel of each kind of learner is


def feed(
    learners: Sequence[Learner], x: Floats, ticks: Ticks, bounds: Ints, out: Assignments
) -> list[list[int]]:
    """Answer and learn x[bounds[m] : bounds[m + 1]] by each of the `learners`.

    Returns m, and where it ended, for those that stopped early or have news for their registry or
    their critic.
    """
    tables: list[Table] = []
    calls: list[int] = []
    for learner in learners:
        tables.append(table := learner.registry.table)
        if (kind := type(learner)) not in _ARRIVE:
            given = table, learner.state, x, ticks, 0, 0, out
            _ARRIVE[kind] = address_of(kind.arrive, numba.int64(*map(numba.typeof, given)))
        calls += _ARRIVE[kind], learner.state.address
    # The columns of `out` go one by one, since Numba is slow to type a named tuple.
    stops = np.empty((len(learners), 2), np.int64)
    count = _feed_all(Many(tables), np.array(calls), x, ticks, bounds, stops, *out)
    return stops[:count].tolist() if count else []


@kernel
def _feed_all(
    tables: Many[Table],
    calls: Ints,
    x: Floats,
    ticks: Ticks,
    bounds: Ints,
    stops: Ints,
    *columns: Any,
) -> int:
    """`calls` has the addresses of each learner's kernel and state. Returns the `stops` in use."""
    out, count = Assignments(*columns), 0
    for m in range(len(stops)):
        table, start, stop = tables[m], bounds[m], bounds[m + 1]
        head, rules = table.head[0], table.rules[0]
        rules["waiting"] = False
        while start < stop and head["seen"] < rules["until"] and not must_pause(table):
            end = min(stop, start + min(rules["until"] - head["seen"], LONGEST_RUN))
            end = _first_blank(x, start, end)
            if end == start:
                advance(table, ticks[start])
                out.cluster[start], out.distance[start], out.novel[start] = -1, math.nan, False
                end += 1
            else:
                end = call_at(calls[2 * m], table, calls[2 * m + 1], x, ticks, start, end, out)
            if end == start:
                rules["waiting"] = True
                break
            keep_samples(table, x[start:end], head["seen"] - (end - start))
            start = end
        if start < stop or rules["journalled"] or rules["watchful"]:
            stops[count, 0], stops[count, 1] = m, start
            count += 1
    return count


@inline
def _first_blank(x: Floats, start: int, stop: int) -> int:
    """The first sample that has no reading, or `stop`."""
    for i in range(start, stop):
        if is_blank(x[i]):
            return i
    return stop
