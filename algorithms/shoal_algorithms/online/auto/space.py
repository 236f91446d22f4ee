"""The space in which remembered samples are compared, whatever their units and resolution."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.online.auto.vectors import exact, exact_inner
from shoal_algorithms.online.table import Table

SPIKE = 6.0  # deviations past which a reading is left out of the scale
DONORS = 128  # samples that are searched for one to fill a gap
OVERALL = 0.4  # how far the scale goes from the spread within clusters to the spread of all
CREEP = 0.35  # the share of a creeping feature's overall spread that may be mere wandering


class Grain(NamedTuple):
    """For each feature: its unit, and the two kinds of detail that are too fine to mean much."""

    scale: Floats  # 0 if the feature does not vary
    step: Floats  # in which it is quantised, or 0
    blur: Floats  # how far it may wander within one regime, beyond what has been seen


def find_grain(x: Floats, group: Ints, trusted: Bools) -> Grain:
    """From samples x (n, d) in time order, their groups, and which of them are no strays."""
    step = np.zeros(x.shape[1])
    _find_steps(np.sort(x[:: 1 + len(x) // 256].T.copy()), step)
    if len(x) > 2 * np.count_nonzero(trusted):
        trusted = np.ones_like(trusted)
    sums, work = np.zeros((2, 5, x.shape[1])), np.zeros((2, 3, group.max() + 1, x.shape[1]))
    _spread(x, group, trusted, sums[0], work[0])
    _spread(x, 0 * group, trusted, sums[1], work[1])
    within, jitter, overall = sums[0, 0], sums[0, 1], sums[1, 0]
    alike = np.maximum(1 - len(x) ** -0.5 - jitter / (within + 1e-300), 0)
    blur = alike**4 * np.minimum(CREEP**2 * overall, 4 * within)
    within = within + blur + step**2 / 12 + 1e-4 * overall
    return Grain(np.sqrt(within ** (1 - OVERALL) * overall**OVERALL), step, np.sqrt(blur))


def dithered(x: Floats, table: Table, grain: Grain, rng: np.random.Generator) -> Floats:
    """x (n, d) on the table's scale, with noise that fills in the gaps of its grain."""
    z = x - table.location
    if grain.step.any():
        z += grain.step * (rng.random(z.shape) - 0.5)
    if (grain.blur > 0.05 * grain.scale).any():
        z += grain.blur * rng.standard_normal(z.shape)
    z *= table.inverse_scale
    return z


@exact
def _find_steps(ordered: Floats, steps: Floats) -> None:
    n = ordered.shape[1]
    for j in range(len(steps)):
        values = ordered[j]
        levels, step = 1, math.inf
        for i in range(1, n):
            if values[i] > values[i - 1]:
                levels += 1
                step = min(step, values[i] - values[i - 1])
        single = inner = 0
        for i in range(1, n):
            single += 0 < values[i] - values[i - 1] < 1.4 * step
            inner += values[0] < values[i] < values[n - 1]
        # Two or three values that are each common are the positions of a switch.
        if single >= 2 and levels < n and (levels > 3 or 2 * inner > n):
            steps[j] = step


@exact
def _spread(x: Floats, group: Ints, trusted: Bools, sums: Floats, work: Floats) -> None:
    """Put into `sums` the variance within groups, and that seen from one sample to the next.

    Each pass leaves out the readings that were far out in the pass before.
    """
    variance, jitter, limit = sums[0], sums[1], sums[2]
    mean, held, last = work[0], work[1], work[2]
    n, d = x.shape
    for i in range(n):
        if trusted[i]:
            g = group[i]
            held[g, 0] += 1
            share = 1 / held[g, 0]
            for j in range(d):
                mean[g, j] += share * (x[i, j] - mean[g, j])
    for j in range(d):
        limit[j] = math.inf
    for _ in range(3):
        _trim(x, group, trusted, mean, sums)
    for i in range(n):
        if trusted[i]:
            g = group[i]
            for j in range(d):
                gap = x[i, j] - mean[g, j]
                jitter[j] += min((gap - last[g, j]) ** 2, limit[j])
                last[g, j] = gap
    for j in range(d):
        jitter[j] = jitter[j] / (2 * sums[4, j]) if variance[j] else 0.0


@exact_inner
def _trim(x: Floats, group: Ints, trusted: Bools, mean: Floats, sums: Floats) -> None:
    variance, limit, total, count = sums[0], sums[2], sums[3], sums[4]
    for j in range(len(limit)):
        total[j] = count[j] = 0.0
    for i in range(len(x)):
        if trusted[i]:
            for j in range(len(limit)):
                square = (x[i, j] - mean[group[i], j]) ** 2
                total[j] += square if square <= limit[j] else 0.0
                count[j] += square <= limit[j]
    for j in range(len(limit)):
        if total[j] > 0:
            variance[j] = total[j] / count[j]
            limit[j] = SPIKE**2 * variance[j]


def without_gaps(x: Floats, table: Table) -> Floats:
    """A copy of x (n, d) whose missing readings come from the most alike samples that have them."""
    filled = x.copy()
    _fill(x, table.location, table.inverse_scale, filled)
    return filled


@exact
def _fill(x: Floats, location: Floats, inverse_scale: Floats, filled: Floats) -> None:
    n, d = x.shape
    stride = 1 + n // DONORS
    for i in range(n):
        lacking = 0
        for j in range(d):
            lacking += x[i, j] != x[i, j]
        if not lacking:
            continue
        least = math.inf
        for other in range(i % stride, n, stride):
            total = shared = 0.0
            for j in range(d):
                gap = (x[i, j] - x[other, j]) * inverse_scale[j]
                total += gap * gap if gap == gap else 0.0
                shared += gap == gap
            far = total / shared**2 if shared and other != i else 1e300
            for j in range(d):
                wanted = x[i, j] != x[i, j] and (far < least or filled[i, j] != filled[i, j])
                if wanted and x[other, j] == x[other, j]:
                    filled[i, j] = x[other, j]
            least = min(least, far)
        for j in range(d):
            if filled[i, j] != filled[i, j]:
                filled[i, j] = location[j]
