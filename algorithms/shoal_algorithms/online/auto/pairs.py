"""The samples of two neighbouring groups, and where they fall on the line that best parts them."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import helper
from shoal_algorithms.online.auto.cells import Cells
from shoal_algorithms.online.auto.vectors import combine, dot, padded
from shoal_algorithms.online.table import Records
from shoal_algorithms.simd import (
    WIDTH,
)

STEPS = 3  # of conjugate gradients, from the gap between the means toward Fisher's direction
TRIM = 2.5  # deviations past which a sample does not count toward its side's peak
RIDGE = 0.5  # for each feature per sample
FEWEST_FOR_STEPS = 20

SIDE = np.dtype(
    [
        ("count", "f8"),
        ("mean", "f8"),  # along the line, on which the two means are at about 0 and 1
        ("deviation", "f8"),
        ("weight", "f8"),  # of a sample, on average
        ("independence", "f8"),  # from 0 to 1: what a sample is worth, given the one before it
    ]
)


class Pair(NamedTuple):
    """Room for the samples of two groups, in time order. Only the first n entries are in use."""

    member: Ints  # which sample
    side: Singles  # 0 or 1
    weight: Singles
    along: Singles  # where it falls on the line
    x: Singles  # (d, capacity), measured from where the groups touch
    sides: Records  # (2,) of SIDE
    rows: Singles  # (4, capacity), scratch, of which all but the third are 0 just past n
    vectors: Floats  # (7, d), scratch
    point: Singles  # (d,), scratch
    bins: Floats  # (3, WIDTH), scratch


def make_pair(n: int, d: int) -> Pair:
    side, weight, along = padded(3, n + WIDTH)
    scratch = padded(4, n + WIDTH), np.zeros((7, d)), padded(d), np.zeros((3, WIDTH))
    member, x = np.zeros(n + 1, np.int64), padded(d, n + WIDTH)
    return Pair(member, side, weight, along, x, np.zeros(2, SIDE), *scratch)


@helper
def gather(cells: Cells, weight: Floats, root: Ints, near_a: int, near_b: int, pair: Pair) -> int:
    """Take into `pair` the groups of two cells that touch, and return how many samples that is."""
    a, b, n = root[near_a], root[near_b], 0
    for i in range(len(cells.of)):
        group = root[cells.of[i]]
        pair.member[n] = i
        n += (group == a) | (group == b)
    for j in range(len(pair.x)):
        pair.point[j] = (cells.center[near_a, j] + cells.center[near_b, j]) / 2
    for at in range(n):
        i = pair.member[at]
        pair.weight[at], pair.side[at] = weight[i], root[cells.of[i]] == b
        for j in range(len(pair.x)):
            pair.x[j, at] = cells.z[i, j] - pair.point[j]
    for at in range(n, n + WIDTH):
        for row in range(len(pair.rows)):
            pair.rows[row, at] = 0.0
    return n


@helper
def project(pair: Pair, n: int) -> bool:
    """Fill `along` and `sides`, or return False if no line parts the groups.

    Each half of the samples is placed on a line drawn from the other half. Otherwise enough
    features would part any two groups.
    """
    for fold in range(2):
        if not _project_half(pair, n, fold):
            return False
    _describe(pair, n)
    return bool(pair.sides[1]["mean"] > pair.sides[0]["mean"])


@helper
def _describe(pair: Pair, n: int) -> None:
    own, kept, gaps = pair.rows[0], pair.rows[1], pair.rows[3]
    sums = pair.bins[0]  # of each side: the squared steps in time, and the last value
    sums[0] = sums[1] = 0.0
    sums[2] = sums[3] = math.nan
    for i in range(n):
        which = int(pair.side[i])
        step = pair.along[i] - sums[2 + which]
        sums[which] += step * step if step == step else 0.0
        sums[2 + which] = pair.along[i]
    for which in range(2):
        side = pair.sides[which]
        for i in range(n):
            own[i] = pair.side[i] == which
        side["count"] = dot(own, own, n)
        side["weight"] = dot(own, pair.weight, n) / side["count"]
        middle, reach = np.float32(which), np.float32(math.inf)
        for trimmed in range(2):  # the second time without its strays
            for i in range(n):
                kept[i] = own[i] * (abs(pair.along[i] - middle) <= reach)
                gaps[i] = kept[i] * (pair.along[i] - middle)
            count, total = dot(kept, kept, n), dot(kept, gaps, n)
            error = max(dot(gaps, gaps, n) - total * total / count, 0.0)
            side["mean"] = middle + total / count
            side["deviation"] = max(math.sqrt(error / max(count - 1, 1.0)), 1e-3)
            middle, reach = np.float32(side["mean"]), np.float32(TRIM * side["deviation"])
            if not trimmed:
                # Von Neumann's ratio gives the correlation of neighbours, some of it by chance.
                alike = 1 - sums[which] / (2 * error) - 1.5 / math.sqrt(count)
                alike = max(alike, 0.0) if error > 1e-6 else 0.0
                side["independence"] = (1 - alike) / (1 + alike)


@helper
def _project_half(pair: Pair, n: int, fold: int) -> bool:
    d = len(pair.x)
    in_a, in_b, score, mixed = pair.rows[0], pair.rows[1], pair.rows[2], pair.rows[3]
    low, gap, spread = pair.vectors[0], pair.vectors[1], pair.vectors[2]
    direction, residual = pair.vectors[3], pair.vectors[4]
    search, image = pair.vectors[5], pair.vectors[6]
    seen_b = count_a = count_b = 0
    for i in range(n):
        is_b = int(pair.side[i])
        teaches = ((seen_b if is_b else i - seen_b) + fold) & 1
        in_a[i], in_b[i] = teaches & ~is_b, teaches & is_b
        seen_b += is_b
        count_a += teaches & ~is_b
        count_b += teaches & is_b
    if count_a == 0 or count_b == 0:
        return False
    count, typical = count_a + count_b, 1e-12
    for j in range(d):
        column = pair.x[j]
        low[j] = dot(in_a, column, n) / count_a
        gap[j] = dot(in_b, column, n) / count_b - low[j]
        mean_a, mean_b = np.float32(low[j]), np.float32(low[j] + gap[j])
        for i in range(n):
            mixed[i] = in_a[i] * (column[i] - mean_a) + in_b[i] * (column[i] - mean_b)
        spread[j] = dot(mixed, mixed, n) / count
        typical += spread[j] / d
    fit = 0.0
    for j in range(d):
        spread[j] += typical * (8 / count + 0.01)
        direction[j], residual[j], search[j] = 0.0, gap[j], gap[j] / spread[j]
        fit += residual[j] * search[j]
    steps = min(d, STEPS) if count > FEWEST_FOR_STEPS else 0
    for step in range(steps + 1):
        line = direction if 0 < step == steps else search
        combine(pair.x, line, n, score)
        base = shift = curve = 0.0
        for j in range(d):
            base += line[j] * low[j]
            shift += line[j] * gap[j]
        if step == steps:
            break
        mean_a, mean_b = np.float32(base), np.float32(base + shift)
        for i in range(n):
            mixed[i] = in_a[i] * (score[i] - mean_a) + in_b[i] * (score[i] - mean_b)
        for j in range(d):
            shrinkage = (RIDGE * d / count + 1e-3) * spread[j] * search[j]
            image[j] = dot(mixed, pair.x[j], n) / count + shrinkage
            curve += search[j] * image[j]
        stride, before, fit = fit / curve if curve > 0 else 0.0, fit + 1e-300, 0.0
        for j in range(d):
            direction[j] += stride * search[j]
            residual[j] -= stride * image[j]
            fit += residual[j] ** 2 / spread[j]
        for j in range(d):
            search[j] = residual[j] / spread[j] + fit / before * search[j]
    if not 1e-12 < shift < 1e30:
        return False
    for i in range(n):
        place = min(max((score[i] - base) / shift, -1e9), 1e9)
        pair.along[i] = pair.along[i] if in_a[i] + in_b[i] else place
    return True


@helper
def move_across(cells: Cells, root: Ints, a: int, b: int, pair: Pair, n: int) -> None:
    """Put each sample that has changed side into the nearest cell of its new group."""
    for at in range(n):
        i, group = pair.member[at], b if pair.side[at] else a
        if root[cells.of[i]] == group:
            continue
        least = math.inf
        for cell in range(len(root)):
            if root[cell] == group:
                square = 0.0
                for j in range(len(pair.x)):
                    square += (cells.z[i, j] - cells.center[cell, j]) ** 2
                if square < least:
                    cells.of[i], least = cell, square
