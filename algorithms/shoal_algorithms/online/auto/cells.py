"""Fine cells of about ten samples each, and how strongly they touch."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import helper, kernel
from shoal_algorithms.online.auto.vectors import (
    add_scaled,
    dot,
    padded,
    square_distances,
)

CELL = 10.0  # samples
MOST_CELLS = 256  # unless there are more groups than that to start from
FARTHEST = 1e9  # on the scale, so that squares fit 32 bits
_CELL_BITS = 2**11 - 1
_NO_KEY = 2**32 - 1


class Cells(NamedTuple):
    z: Singles  # (n, d padded), the samples
    of: Ints  # (n,), each sample's cell
    origin: Ints  # (m,), the group that each cell was cut from
    size: Floats  # (m,)
    center: Singles  # (m, d padded)
    apart: Singles  # (m, m padded), squared distances between centres
    contact: Floats  # (m, m), the samples that lie between two cells (competitive Hebbian links)
    crowding: Floats  # (m,), from 0 to 1 as samples are as near to a second cell as to their own
    usual: Floats  # (m,), the distance at which a new sample would fall
    deviation: Floats  # (m,), and its standard deviation


def cut_cells(samples: Floats, group: Ints, closed: Ints) -> Cells:
    """Bisect each group of samples (n, d), then let each go to the nearest cell of any group.

    Samples stay in the cells of a group that is `closed`.
    """
    n, d = samples.shape
    z = padded(n, d)
    np.clip(samples, -FARTHEST, FARTHEST, out=z[:, :d])
    ends = np.cumsum(np.bincount(group))
    most = max(min(int(n / CELL + math.sqrt(n) / 2), MOST_CELLS), len(ends) + n // 32)
    spans, origin, center = np.zeros((2, most), np.int64), np.arange(most), padded(most, d)
    spans[0, 1 : len(ends)], spans[1, : len(ends)] = ends[:-1], ends
    order = np.argsort(group, kind="stable")
    m = _bisect(z, order, spans, len(ends), origin, center, np.zeros(most), padded(3, d))
    of, own = np.empty(n, np.int64), np.where(closed[group], group, -1)
    size, crowding, errors = np.zeros(m), np.zeros(m), np.empty(n)
    contact, apart = np.zeros((m, m)), padded(m, m)
    cells = Cells(z, of, origin[:m], size, center[:m], apart, contact, crowding, size, size)
    _settle(cells, own, padded(d, m), padded(m, d), padded(m), errors)
    usual, deviation = measure(errors, of, cells.origin)
    return cells._replace(usual=usual, deviation=deviation)


def measure(errors: Floats, of: Ints, origin: Ints) -> tuple[Floats, Floats]:
    """Each cell's usual distance and its deviation, from samples' squared distances (n,)."""
    size = np.bincount(of, minlength=len(origin))
    error, freedom = np.bincount(of, errors, len(origin)), np.maximum(size - 1, 0)
    variances = np.sort((error / np.maximum(freedom, 1))[freedom > 0])
    if not len(variances):
        return np.full(len(origin), 1e30), np.zeros(len(origin))
    # A cell borrows from its group, and a group from the whole, what it has too few samples for.
    pooled = np.bincount(origin, error) + variances[len(variances) // 2]
    pooled /= np.bincount(origin, freedom) + 1
    variance = (error + 2 * pooled[origin]) / (freedom + 2)
    radius = np.sqrt(variance * (1 + 2 / np.maximum(size, 2))) + 1e-30
    # How far each sample would be from its centre had it not helped to place it, in radii.
    unseen = np.sqrt(errors) * (size / np.maximum(freedom, 1) / radius)[of]
    ratios = np.sort(unseen[unseen > 0])
    if len(ratios) < 4:
        return radius, 2 * radius
    usual, ninth_decile = ratios[len(ratios) // 2], ratios[len(ratios) * 9 // 10]
    deviation = max(ninth_decile - usual, 0.1 * usual) / 1.28 + 8 / len(ratios)
    # With few dimensions distances vary more, and their tail is longer than a normal one.
    return usual * radius, deviation * (1 + min(deviation / usual, 1.0)) * radius


@kernel
def _bisect(
    z: Singles,
    order: Ints,
    spans: Ints,
    m: int,
    origin: Ints,
    center: Singles,
    need: Floats,
    work: Singles,
) -> int:
    """Halve the neediest span of `order` across its main axis, until `spans` is full."""
    width = z.shape[1]
    axis, gap = work[0], work[1]
    for cell in range(m):
        need[cell] = _summarise(z, order, spans[0, cell], spans[1, cell], center[cell], gap)
    while m < len(need):
        cell = 0
        for other in range(m):
            if need[other] > need[cell]:
                cell = other
        if need[cell] <= 0:
            break
        start, end = spans[0, cell], spans[1, cell]
        for j in range(width):
            axis[j] = 0.0
        middle = start
        for turn in range(3):
            for at in range(start, end):
                for j in range(width):
                    gap[j] = z[order[at], j] - center[cell, j]
                beyond = dot(gap, axis, width) >= 0
                if turn < 2:  # each sample draws the axis toward its own side
                    add_scaled(axis, gap, 2.0 * beyond - 1.0)
                elif beyond:
                    order[at], order[middle] = order[middle], order[at]
                    middle += 1
        need[cell] = 0.0
        if start < middle < end:
            spans[1, cell], spans[0, m], spans[1, m], origin[m] = middle, middle, end, origin[cell]
            need[cell] = _summarise(z, order, start, middle, center[cell], gap)
            need[m] = _summarise(z, order, middle, end, center[m], gap)
            m += 1
    return m


@helper
def _summarise(z: Singles, order: Ints, start: int, end: int, mean: Singles, gap: Singles) -> float:
    """Take the mean of a span, and return its size times its spread."""
    for j in range(len(mean)):
        mean[j] = 0.0
    for at in range(start, end):
        add_scaled(mean, z[order[at]], 1 / (end - start))
    error = 0.0
    for at in range(start, end):
        for j in range(len(mean)):
            gap[j] = z[order[at], j] - mean[j]
        error += dot(gap, gap, len(gap))
    return math.sqrt((end - start) * error)


@kernel
def _settle(
    cells: Cells, own: Ints, by_feature: Singles, moves: Singles, squares: Singles, errors: Floats
) -> None:
    """Two rounds of Lloyd's algorithm, the second of which records each sample's second cell."""
    z, center, size, m = cells.z, cells.center, cells.size, len(cells.size)
    keys = squares.view(np.uint32)
    for turn in range(3):
        for cell in range(m):
            for j in range(len(by_feature)):
                center[cell, j] += moves[cell, j] / max(size[cell], 1.0)
                by_feature[j, cell], moves[cell, j] = center[cell, j], 0.0
        if turn == 2:
            break
        for cell in range(m):
            size[cell] = 0.0
        for i in range(len(z)):
            square_distances(by_feature, z[i], m, squares)
            first = _least(keys, m)
            if own[i] >= 0 and cells.origin[first] != own[i]:
                least = math.inf
                for cell in range(m):
                    if cells.origin[cell] == own[i] and squares[cell] < least:
                        first, least = cell, squares[cell]
            cells.of[i] = first
            size[first] += 1
            for j in range(z.shape[1]):
                moves[first, j] += z[i, j] - center[first, j]
            if turn == 1 and m > 1:
                near, squares[first] = squares[first], math.inf
                second = _least(keys, m)
                ratio = min(near / (squares[second] + 1e-30), 1.0)
                cells.crowding[first] += ratio
                cells.contact[first, second] += ratio * ratio
    for cell in range(m):
        cells.crowding[cell] /= max(size[cell], 1.0)
        square_distances(by_feature, center[cell], m, cells.apart[cell])
    gap = moves[0]
    for i in range(len(z)):
        for j in range(z.shape[1]):
            gap[j] = z[i, j] - center[cells.of[i], j]
        errors[i] = dot(gap, gap, len(gap))


@helper
def _least(keys: NDArray[np.uint32], m: int) -> int:
    """Positive floats order as their bits do, so one integer minimum finds the least's place."""
    least = np.uint32(_NO_KEY)
    for cell in range(m):
        least = min(least, np.uint32(keys[cell] & ~_CELL_BITS | cell))
    return int(np.int64(least) & _CELL_BITS)
