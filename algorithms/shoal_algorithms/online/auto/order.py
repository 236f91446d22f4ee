"""Whether consecutive samples are a machine's readings in time order, or a mix of clusters."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online.auto.constants import LEAPING, SHORT_STAY, SMOOTH
from shoal_algorithms.online.auto.search import one_hot
from shoal_algorithms.online.auto.state import State
from shoal_algorithms.online.table import Records


def is_smooth(readings: Records) -> bool:
    """Whether some reading is clearly like the one before it, by von Neumann's ratio (1941)."""
    readings = readings[readings["counter"] == 0]
    changes = readings["ups"] + readings["downs"]
    return _correlates(readings["successive"], readings["scatter"], changes)


def is_smooth_now(x: Floats) -> bool:
    """The same, of the consecutive samples x (n, d) alone."""
    steps = np.diff(x, axis=0)
    changes = np.count_nonzero(steps, axis=0)
    return _correlates((steps**2).sum(axis=0), len(x) * x.var(axis=0), changes)


def _correlates(successive: Floats, scatter: Floats, changes: Floats) -> bool:
    correlation = 1 - successive / (2 * scatter + 1e-300)
    return bool((correlation > SMOOTH + 1 / np.sqrt(changes + 1e-9)).any())


def has_stayed(state: State) -> bool:
    """Whether two regimes have each lasted for a window of the middle span."""
    return bool(np.count_nonzero(state.profiles[:, 1, 0].any(axis=1)) >= 2)


def interleaves(x: Floats, labels: Ints, smooth: bool, young: bool) -> bool:
    """Whether the stream x (n, d) goes often from one of its clusters `labels` (n,) to another.

    It is enough that they come about as if shuffled. But a machine's noise may have modes too, and
    a wave glides through its clusters. So in a stream that is `smooth`, or too young to tell, the
    leaps between clusters must be much of how the typical reading moves.
    """
    sizeable = np.bincount(labels)[labels] >= 3
    x, labels = x[sizeable], labels[sizeable]
    n, counts, switches = len(x), np.bincount(labels), np.count_nonzero(np.diff(labels))
    if switches < max(n / SHORT_STAY, 4):
        return False
    shuffled = 2 * switches > n - counts @ counts / n
    if shuffled and not smooth and n > 2 * SHORT_STAY:
        return True
    if shuffled:
        return leap_share(x, labels) > LEAPING
    # Short stays count only from the start, where they leave regimes no time to be learned. A
    # switch at any sample would lead as far as a step does, so that share is taken off.
    return bool(young and leap_share(x, labels) > LEAPING + (1 - LEAPING) * switches / n)


def leap_share(x: Floats, labels: Ints) -> float:
    """The share of a reading's squared steps that lead from one cluster to another, on average."""
    members = one_hot(labels)
    centers = (members @ (x - x[0]) / members.sum(axis=1, keepdims=True))[members.argmax(axis=0)]
    steps = np.diff(x, axis=0) ** 2
    leaps, moves = np.minimum(steps, np.diff(centers, axis=0) ** 2).sum(axis=0), steps.sum(axis=0)
    return float((leaps / (moves + 1e-300)).sum() / max(np.count_nonzero(moves), 1))
