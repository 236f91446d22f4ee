"""The exact nearest prototype, found without measuring most of them.

`table.index` holds each centre as 32-bit floats, in a space where plain Euclidean distance is a
lower bound on the metric. WIDTH rows are screened at once, on their first few features, and
only those that could beat the best so far are taken further. A NaN passes every screen, which is
how missing readings get measured in full.
"""

import math
from typing import Any

import numpy as np

from shoal_algorithms.arrays import Floats, Singles
from shoal_algorithms.compiling import helper, inline, kernel, seldom
from shoal_algorithms.online.metrics import distance, straight_distance
from shoal_algorithms.online.table import (
    CORRELATION,
    COSINE,
    LIFTED,
    MAHALANOBIS,
    MINKOWSKI,
    NOBODY,
    TANIMOTO,
    Table,
)
from shoal_algorithms.simd import (
    WIDTH,
    Vector,
    add_square,
    broadcast,
    first_lane,
    load,
    mask_less,
    store,
)

STAGE = 16  # features that are screened before looking at which rows are still in the race
GROUP = 4  # features that are summed apart, so that the next need not wait for them
ROW_BITS = 2**14 - 1  # the low bits of a score, which give way to its row
# What 32-bit floats may be off by: as shares of a distance and of a point's length, and in all.
SLACK, LENGTH_SLACK, LEAST_SLACK = 1.001, 1e-6, 1e-18
ALL, ADOPTED = False, True  # which rows a search is among


@inline
def nearest(table: Table, x: Floats) -> tuple[int, float]:
    """The row nearest to x (d,), the first among equals, and its distance; or (-1, inf)."""
    return _search(table, x, NOBODY, ALL)


@seldom
def nearest_among(table: Table, x: Floats, but: int, adopted: bool) -> tuple[int, float]:
    """The same among ALL or the ADOPTED rows, but one (or NOBODY). For what is seldom done."""
    return _search(table, x, but, adopted)


@inline
def _search(table: Table, x: Floats, but: int, adopted: bool) -> tuple[int, float]:
    size, scores = table.head[0]["size"], table.scores
    width, length = _embed(table, x)
    blocks = (size + WIDTH - 1) // WIDTH
    for block in range(blocks):
        store(scores, block * WIDTH, _screen(table, block, 0, min(STAGE, width), _everywhere(0.0)))

    guess: Any = _best_screened(table, but, adopted)
    if guess >= size:
        return -1, math.inf
    best, least = guess, distance(table, x, guess)

    limit = _limit(table, least, length)
    for block in range(blocks):
        first = block * WIDTH
        racing = (1 << min(size - first, WIDTH)) - 1  # a bit for each row that may still be nearer
        racing &= ~(np.int64(guess // WIDTH == block) << guess % WIDTH)  # the guess is measured
        total = load(scores, first)
        racing &= ~mask_less(_everywhere(limit), total)
        start = STAGE
        while racing and start < width:
            total = _screen(table, block, start, min(start + STAGE, width), total)
            racing &= ~mask_less(_everywhere(limit), total)
            start += STAGE
        while racing:
            row = first + first_lane(racing)
            racing &= racing - 1
            if _is_among(table, row, but, adopted):
                far = distance(table, x, row)
                if far < least or (far == least and row < best):
                    best, least, limit = row, far, _limit(table, far, length)
                    racing &= ~mask_less(_everywhere(limit), total)
    # An angle picks a competitive unit, but says little about how far off a sample is.
    lifted = table.rules[0]["metric"] == LIFTED
    return int(best), straight_distance(table, x, best) if lifted else least


@inline
def _best_screened(table: Table, but: int, adopted: bool) -> int:
    """About the row of least score, or ROW_BITS if there is none.

    Positive floats order as their bits do, so one integer minimum yields the score and its row.
    """
    key = np.uint32(0xFFFFFFFF)
    for row in range(table.head[0]["size"]):
        bits = np.uint32(np.float32(table.scores[row]).view(np.uint32) & ~ROW_BITS | row)
        key = min(key, bits if _is_among(table, row, but, adopted) else np.uint32(0xFFFFFFFF))
    return int(np.int64(key) & ROW_BITS)


@inline
def _everywhere(value: float) -> Vector:
    return broadcast(np.float32(value))


@inline
def _is_among(table: Table, row: int, but: int, adopted: bool) -> bool:
    return bool(row != but and (not adopted or table.rows[row]["adopted"]))


@inline
def _screen(table: Table, block: int, start: int, stop: int, total: Vector) -> Vector:
    """Add the squared gaps of a block's features start to stop, which is padded to a GROUP."""
    index, point = table.index, table.point
    for j in range(start, stop, GROUP):
        at = (block * len(point) + j) * WIDTH
        part = _everywhere(0.0)
        for step in range(GROUP):
            part = add_square(part, load(index, at + step * WIDTH) - broadcast(point[j + step]))
        total = total + part
    return total


@inline
def _limit(table: Table, far: float, length: float) -> float:
    """The highest score that a row within `far` can have, allowing for rounding."""
    rules = table.rules[0]
    if rules["metric"] == TANIMOTO:
        return math.inf
    if rules["metric"] in (COSINE, CORRELATION):
        far = math.sqrt(2 * far)
    elif rules["metric"] == MINKOWSKI:
        far *= len(table.location) ** max(0.5 - 1 / rules["p"], 0.0)
    return (far * SLACK + length * LENGTH_SLACK + LEAST_SLACK) ** 2


@inline(fastmath=True)
def _embed(table: Table, x: Floats) -> tuple[int, float]:
    """Put x into `table.point`, and return how many features it has there, and its length."""
    metric, point, d = table.rules[0]["metric"], table.point, len(x)
    if metric == MAHALANOBIS:
        return d + 1, _whiten(x, table.location, table.inverse_scale, table.whitening, point)
    if metric in (COSINE, CORRELATION, LIFTED):
        _onto_sphere(metric, x, table.location, table.inverse_scale, point)
        return d + 1, 1.0
    total = 0.0
    for j in range(d):
        value = (x[j] - table.location[j]) * table.inverse_scale[j]
        point[j] = value
        total += value * value
    return d, math.sqrt(total)


@helper(fastmath=True)
def _whiten(
    x: Floats, location: Floats, inverse_scale: Floats, whitening: Floats, point: Singles
) -> float:
    total = 0.0
    for i in range(len(x)):
        value = 0.0
        for j in range(i + 1):
            value += whitening[i, j] * (x[j] - location[j]) * inverse_scale[j]
        point[i] = value
        total += value * value
    return math.sqrt(total)


@helper(fastmath=True)
def _onto_sphere(
    metric: int, x: Floats, location: Floats, inverse_scale: Floats, point: Singles
) -> None:
    """Correlation first takes off the sample's mean; LIFTED centres it and appends a 1."""
    d, total, mean = len(x), 0.0, 0.0
    lift = 1.0 if metric == LIFTED else 0.0
    if metric == CORRELATION:
        for j in range(d):
            mean += x[j] * inverse_scale[j] / d
    for j in range(d):
        total += ((x[j] - lift * location[j]) * inverse_scale[j] - mean) ** 2
    shrink = 1 / math.sqrt(total + lift)
    for j in range(d):
        point[j] = ((x[j] - lift * location[j]) * inverse_scale[j] - mean) * shrink
    point[d] = lift * shrink


@inline
def moved(table: Table, row: int) -> None:
    """Tell the search that a row's centre has changed."""
    width, _ = _embed(table, table.center[row])
    if table.rows[row]["gappy"]:
        for j in range(table.center.shape[1]):
            if table.coverage[row, j] == 0:
                table.point[0] = math.nan
    column = table.index[row // WIDTH, :, row % WIDTH]
    for j in range(width):
        column[j] = table.point[j]


@kernel
def reindex(table: Table) -> None:
    """Tell the search that any centre, or the scale, may have changed."""
    adopted = False
    for row in range(table.head[0]["size"]):
        moved(table, row)
        adopted |= table.rows[row]["adopted"]
    table.rules[0]["adopted"] = adopted
