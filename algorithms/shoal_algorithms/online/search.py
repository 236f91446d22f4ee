"""Distances from a sample to the prototypes, under every metric, and the nearest of them."""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.table import (
    CORRELATION,
    COSINE,
    EUCLIDEAN,
    LANES,
    LIFTED,
    MAHALANOBIS,
    MANHATTAN,
    MINKOWSKI,
    TANIMOTO,
    Table,
    inlined,
    lean,
)


@lean
def distance(table: Table, x: Floats, row: int) -> float:
    """The distance from x (d,) to a prototype, over the features that both have.

    Sums are scaled up to all d features, so that a threshold means the same with readings
    missing. With no feature in common the distance is infinite.
    """
    metric, p = table.rules[0]["metric"], table.rules[0]["p"]
    d = len(x)
    shared = 0
    total = sum_u = sum_v = uu = vv = 0.0
    for j in range(d):
        if math.isnan(x[j]) or table.coverage[row, j] == 0:
            continue
        shared += 1
        gap = abs(x[j] - table.center[row, j]) * table.inverse_scale[j]
        if metric == MANHATTAN:
            total += gap
        elif metric == MINKOWSKI:
            total += min(gap, 1e36) ** p
        else:
            total += gap * gap
            origin = table.location[j] if metric == LIFTED else 0.0
            u = (x[j] - origin) * table.inverse_scale[j]
            v = (table.center[row, j] - origin) * table.inverse_scale[j]
            sum_u, sum_v, uu, vv = sum_u + u, sum_v + v, uu + u * u, vv + v * v
    if shared == 0:
        return math.inf
    if metric == MANHATTAN:
        return total * d / shared
    if metric == MINKOWSKI:
        return float((total * d / shared) ** (1 / p))
    if metric in (EUCLIDEAN, MAHALANOBIS):
        return math.sqrt(total * d / shared)
    if metric == TANIMOTO:
        return 2 * total / (uu + vv + total) if total > 0 else 0.0
    if metric == LIFTED:
        uu, vv = uu + 1, vv + 1
    elif metric == CORRELATION:
        uu, vv = uu - sum_u * sum_u / shared, vv - sum_v * sum_v / shared
        total -= (sum_u - sum_v) ** 2 / shared
    if uu <= 0 or vv <= 0:
        return 1.0
    u, v = math.sqrt(uu), math.sqrt(vv)
    chord_squared = min(max((total - (u - v) ** 2) / (u * v), 0.0), 4.0)
    return math.sqrt(chord_squared) if metric == LIFTED else chord_squared / 2


@inlined
def _embed(table: Table, x: Floats, out: Floats) -> bool:
    """Map x to where the metric is plain Euclidean distance. False if a reading is missing."""
    metric = table.rules[0]["metric"]
    d = len(x)
    total = 0.0
    for j in range(d):
        out[j] = (x[j] - table.location[j]) * table.inverse_scale[j]
        total += out[j]
    if metric != EUCLIDEAN:
        _reshape(metric, x, table.inverse_scale, table.whitening, out)
    return not math.isnan(total)


@lean
def _reshape(metric: int, x: Floats, inverse_scale: Floats, whitening: Floats, out: Floats) -> None:
    d = len(x)
    if metric == MAHALANOBIS:
        for i in range(d - 1, -1, -1):  # lower triangular, so it can work in place
            total = 0.0
            for j in range(i + 1):
                total += whitening[i, j] * out[j]
            out[i] = total
        return
    out[d] = 1.0 if metric == LIFTED else 0.0
    if metric != LIFTED:
        total = 0.0
        for j in range(d):
            out[j] = x[j] * inverse_scale[j]
            total += out[j]
        if metric == CORRELATION:
            for j in range(d):
                out[j] -= total / d
    total = 0.0
    for j in range(d + 1):
        total += out[j] * out[j]
    shrink = 1 / math.sqrt(total) if total > 0 else 0.0
    for j in range(d + 1):
        out[j] *= shrink


@inlined
def moved(table: Table, row: int) -> None:
    """Tell the search that a row's centre has changed."""
    point = table.work[1]
    _embed(table, table.center[row], point)
    block, lane = row // LANES, row % LANES
    for j in range(len(point)):
        table.index[block, j, lane] = point[j]


@lean
def reindex(table: Table) -> None:
    """Tell the search that any centre, or the scale, may have changed."""
    gaps = False
    for row in range(table.head[0]["size"]):
        moved(table, row)
        if table.rows[row]["gappy"]:
            for j in range(table.center.shape[1]):
                gaps |= table.coverage[row, j] == 0
    table.rules[0]["gaps"] = gaps


@inlined
def nearest(table: Table, x: Floats) -> tuple[int, float]:
    """The row nearest to x (d,) and its distance; (-1, inf) in an empty table."""
    rules, size = table.rules[0], table.head[0]["size"]
    metric = rules["metric"]
    point = table.work[0]
    best, least = min(size - 1, 0), math.inf
    if metric <= LIFTED and not rules["gaps"] and _embed(table, x, point):
        for row in range(size):
            total = 0.0
            for j in range(len(point)):
                total += (table.index[row // LANES, j, row % LANES] - point[j]) ** 2
            if total < least:
                best, least = row, total
        return best, least / 2 if metric in (COSINE, CORRELATION) else math.sqrt(least)
    for row in range(size):
        far = distance(table, x, row)
        if far < least:
            best, least = row, far
    return best, least
