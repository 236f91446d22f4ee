"""Distance under every metric, over the features that both sides have.

Sums are scaled up to all d features, so that a threshold means the same with readings missing.
With no feature in common the distance is infinite.
"""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline
from shoal_algorithms.online.table import (
    CORRELATION,
    COSINE,
    EUCLIDEAN,
    LIFTED,
    MAHALANOBIS,
    MANHATTAN,
    MINKOWSKI,
    TANIMOTO,
    Table,
)

CUBIC = 3  # the default p of Minkowski, which needs no slow powers
LARGEST_GAP = 1e36  # whose powers stay finite


@inline
def distance(table: Table, x: Floats, row: int) -> float:
    """From a sample x (d,) to a prototype."""
    metric, gappy = table.rules[0]["metric"], table.rows[row]["gappy"]
    return _measure(table, metric, x, table.center[row], table.coverage[row], gappy)


@inline
def straight_distance(table: Table, x: Floats, row: int) -> float:
    """The same, but Euclidean whatever the metric."""
    center, coverage = table.center[row], table.coverage[row]
    return _norm(EUCLIDEAN, 2.0, x, center, coverage, table.inverse_scale, table.whitening)


@inline
def between(table: Table, x: Floats, y: Floats) -> float:
    """From one sample (d,) to another."""
    metric = table.rules[0]["metric"]
    covered = table.inverse_scale  # which is never zero
    return _measure(table, EUCLIDEAN if metric == LIFTED else metric, x, y, covered, False)


@inline(fastmath=True)
def _measure(
    table: Table, metric: int, x: Floats, y: Floats, coverage: Floats, gappy: bool
) -> float:
    rules, inverse_scale = table.rules[0], table.inverse_scale
    if metric == EUCLIDEAN and not gappy:
        total = 0.0
        for j in range(len(x)):
            total += ((x[j] - y[j]) * inverse_scale[j]) ** 2
        if not math.isnan(total):
            return math.sqrt(total)
    if metric in (COSINE, CORRELATION, LIFTED, TANIMOTO):
        return _angular(metric, x, y, coverage, inverse_scale, table.location)
    return _norm(metric, rules["p"], x, y, coverage, inverse_scale, table.whitening)


@helper(fastmath=True)
def _norm(
    metric: int,
    p: float,
    x: Floats,
    y: Floats,
    coverage: Floats,
    inverse_scale: Floats,
    whitening: Floats,
) -> float:
    d = len(x)
    shared = sizes = squares = cubes = 0.0
    for j in range(d):
        gap = abs(x[j] - y[j]) * inverse_scale[j]
        known = (gap >= 0) & (coverage[j] > 0)  # a NaN fails, with no branch to stop vectorising
        gap = gap if known else 0.0
        shared += 1.0 if known else 0.0
        sizes, squares, cubes = sizes + gap, squares + gap * gap, cubes + gap * gap * gap
    if shared == 0:
        return math.inf
    if metric == MANHATTAN:
        return sizes * d / shared
    if metric == MINKOWSKI:
        powers = cubes if p == CUBIC else _sum_of_powers(p, x, y, coverage, inverse_scale)
        return float((powers * d / shared) ** (1 / p))
    if metric == MAHALANOBIS and shared == d:
        squares = 0.0
        for i in range(d):
            along = 0.0
            for j in range(i + 1):
                along += whitening[i, j] * (x[j] - y[j]) * inverse_scale[j]
            squares += along * along
    return math.sqrt(squares * d / shared)


@inline(fastmath=True)
def _sum_of_powers(
    p: float, x: Floats, y: Floats, coverage: Floats, inverse_scale: Floats
) -> float:
    total = 0.0
    for j in range(len(x)):
        gap = abs(x[j] - y[j]) * inverse_scale[j]
        if gap >= 0 and coverage[j] > 0:
            total += min(gap, LARGEST_GAP) ** p
    return total


@helper(fastmath=True)
def _angular(
    metric: int, x: Floats, y: Floats, coverage: Floats, inverse_scale: Floats, location: Floats
) -> float:
    """Worked out from |u - v|, which stays precise at small angles as a dot product does not."""
    shared = sum_u = sum_v = 0.0
    if metric == CORRELATION:
        for j in range(len(x)):
            if not math.isnan(x[j] - y[j]) and coverage[j] > 0:
                shared += 1
                sum_u, sum_v = sum_u + x[j] * inverse_scale[j], sum_v + y[j] * inverse_scale[j]
    mean_u, mean_v = sum_u / max(shared, 1), sum_v / max(shared, 1)
    lift = 1.0 if metric == LIFTED else 0.0
    shared, apart, uu, vv = 0.0, 0.0, lift, lift
    for j in range(len(x)):
        u = (x[j] - lift * location[j]) * inverse_scale[j] - mean_u
        v = (y[j] - lift * location[j]) * inverse_scale[j] - mean_v
        known = (abs(u - v) >= 0) & (coverage[j] > 0)
        u, v = (u, v) if known else (0.0, 0.0)
        shared += 1.0 if known else 0.0
        apart, uu, vv = apart + (u - v) ** 2, uu + u * u, vv + v * v
    if shared == 0:
        return math.inf
    if metric == TANIMOTO:
        return 2 * apart / (uu + vv + apart) if apart > 0 else 0.0
    if uu == 0 or vv == 0:
        return 1.0
    u, v = math.sqrt(uu), math.sqrt(vv)
    chord_squared = min(max((apart - (u - v) ** 2) / (u * v), 0.0), 4.0)
    return math.sqrt(chord_squared) if metric == LIFTED else chord_squared / 2
