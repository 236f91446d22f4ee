"""The space in which remembered samples are compared, whatever their units and resolution."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.online.table import Table

FENCE = 3.0  # usual ranges past the usual range at which a reading is a spike
DONORS = 128  # samples that are searched for one to fill a gap
UNKNOWN = 4.0  # the squared gap that a reading counts for when such a sample lacks it
OVERALL = 0.4  # how far the scale goes from the spread within clusters to the spread of all
TAILS = 0.5  # how far a feature counts for less when its spread comes from few readings
CREEP = 0.45  # the share of a creeping feature's overall spread that may be mere wandering


class Grain(NamedTuple):
    """For each feature: its unit, and the two kinds of detail that are too fine to mean much."""

    typical: Floats  # its median
    scale: Floats  # 0 if the feature does not vary
    overall: Floats  # the same with no regard to clusters
    step: Floats  # in which it is quantised, or 0
    blur: Floats  # how far it may wander within one regime, beyond what has been seen
    creep: Floats  # the correlation of a reading with the one before it in its cluster


def find_grain(x: Floats, group: Ints, trusted: Bools) -> Grain:
    """From samples x (n, d) in time order, their groups, and which of them are no strays."""
    n, d = x.shape
    step, fences = np.zeros(d), np.empty((2, d))
    ordered = np.sort(x[:: 1 + n // 256].T.copy())
    typical = ordered[:, ordered.shape[1] // 2].copy()
    _survey(ordered, step, fences)
    if n > 2 * np.count_nonzero(trusted):
        trusted = np.ones_like(trusted)
    sums = np.zeros((5, d))
    _spread(x, group, trusted, fences, typical, np.zeros((3, group.max() + 2, d)), sums)
    within, jitter, overall, fourth = sums[:4] / np.maximum(sums[4], 1)
    creep = np.maximum(1 - n**-0.5 - jitter / (within + 1e-300), 0) * (within > 0)
    blur = creep**4 * np.minimum(CREEP**2 * overall, 4 * within)
    tails = np.maximum(fourth / (3 * overall**2 + 1e-300), 1.0)
    within = within + blur + step**2 / 12 + 1e-4 * overall
    scale = np.sqrt(within ** (1 - OVERALL) * overall**OVERALL * tails**TAILS)
    return Grain(typical, scale, np.sqrt(overall * tails**TAILS), step, np.sqrt(blur), creep)


def dithered(x: Floats, table: Table, grain: Grain, rng: np.random.Generator) -> Floats:
    """x (n, d) on the table's scale, with noise that fills in the gaps of its grain."""
    z = x - table.location
    if grain.step.any():
        z += grain.step * (rng.random(z.shape) - 0.5)
    if (grain.blur > 0.05 * grain.scale).any():
        z += grain.blur * rng.standard_normal(z.shape)
    z *= table.inverse_scale
    return z


@kernel
def _survey(ordered: Floats, steps: Floats, fences: Floats) -> None:
    """From each feature's sorted readings: its step, and the fences past which lie spikes."""
    n = ordered.shape[1]
    for j in range(len(steps)):
        values = ordered[j]
        levels, step, inside = 1, math.inf, 0
        for i in range(1, n):
            inside += values[0] < values[i] < values[n - 1]
        for i in range(1, n):  # move the distinct values to the front
            if values[i] > values[levels - 1]:
                step = min(step, values[i] - values[levels - 1])
                values[levels] = values[i]
                levels += 1
        single = 0
        for i in range(1, levels):
            single += values[i] - values[i - 1] < 1.4 * step
        # Two or three values that are each common are the positions of a switch.
        if single >= 2 and levels < n and (levels > 3 or 2 * inside > n):
            steps[j] = step
        rare = 1 + levels // 20 if levels > 3 else 0
        low, high = values[rare], values[levels - 1 - rare]
        margin = FENCE * (high - low) if levels > 1 else math.inf
        fences[0, j], fences[1, j] = low - margin, high + margin


@kernel
def _spread(
    x: Floats,
    group: Ints,
    trusted: Bools,
    fences: Floats,
    typical: Floats,
    work: Floats,
    sums: Floats,
) -> None:
    """Sum the squares within groups, from one sample to the next and overall, the fourth powers
    overall, and the readings that were used."""
    mean, count, last = work[0], work[1], work[2]
    n, d = x.shape
    whole = len(mean) - 1
    for i in range(n):
        g = group[i]
        for j in range(d if trusted[i] else 0):
            usable = (fences[0, j] <= x[i, j]) & (x[i, j] <= fences[1, j])
            mean[g, j] += x[i, j] - typical[j] if usable else 0.0
            count[g, j] += usable
    for j in range(d):
        for g in range(whole):
            mean[whole, j] += mean[g, j]
            sums[4, j] += count[g, j]
            mean[g, j] = typical[j] + mean[g, j] / max(count[g, j], 1.0)
        mean[whole, j] = typical[j] + mean[whole, j] / max(sums[4, j], 1.0)
    for i in range(n):
        g = group[i]
        for j in range(d if trusted[i] else 0):
            if fences[0, j] <= x[i, j] <= fences[1, j]:
                gap, square = x[i, j] - mean[g, j], (x[i, j] - mean[whole, j]) ** 2
                sums[0, j] += gap * gap
                sums[1, j] += (gap - last[g, j]) ** 2 / 2
                sums[2, j] += square
                sums[3, j] += square * square
                last[g, j] = gap


def without_gaps(x: Floats, table: Table) -> Floats:
    """A copy of x (n, d) whose missing readings come from the most alike samples that have them."""
    filled = np.empty_like(x)
    _fill(x, table.location, table.inverse_scale, np.empty(x.shape[1]), filled)
    return filled


@kernel
def _fill(
    x: Floats, location: Floats, inverse_scale: Floats, least: Floats, filled: Floats
) -> None:
    n, d = x.shape
    stride = 1 + n // DONORS
    for i in range(n):
        lacking = 0
        for j in range(d):
            missing = x[i, j] != x[i, j]
            lacking += missing
            least[j] = math.inf if missing else -1.0
            filled[i, j] = location[j] if missing else x[i, j]
        for other in range(i % stride, n if lacking else 0, stride):
            far = 0.0
            for j in range(d):
                gap = (x[i, j] - x[other, j]) * inverse_scale[j]
                far += gap * gap if gap == gap else UNKNOWN * (x[other, j] != x[other, j])
            for j in range(d):
                if far < least[j] and x[other, j] == x[other, j]:
                    filled[i, j], least[j] = x[other, j], far
