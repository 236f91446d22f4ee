"""Two ways to see that the density dips between two groups, each as a log likelihood ratio."""

import math

from shoal_algorithms.compiling import helper
from shoal_algorithms.online.auto.cells import Cells
from shoal_algorithms.online.auto.pairs import Pair, project
from shoal_algorithms.online.auto.vectors import (
    combine,
    dot,
    square_distances,
)
from shoal_algorithms.online.table import Records

BINS = 12  # between the peaks
PEAK = 0.8  # the half width of a peak, in its standard deviations
ROUNDS = 3  # in which samples change side to deepen a valley
IN_TURNS = 0.8  # added to the level for groups that come in long, steady runs
PROBES = 5  # places inside a group at which its density is taken
LEVEL = 0.7  # the density at a bridge, as a share of that inside, that counts as no dip
CURVED = 4.0  # the variance off the line, in squared cell spacings, at which it tells nothing


@helper
def valley_along_line(pair: Pair, n: int, level: float) -> float:
    """The evidence that some stretch between the groups is under `level` times the lower peak.

    This is the idea of ISO-SPLIT (Magland and Barnett, 2015). It suits convex groups, even if
    they overlap. Samples change side to the bottom of the valley.
    """
    best = 0.0
    for _ in range(ROUNDS):
        if not project(pair, n):
            break
        best, cut = _deepest_valley(pair, n, level + IN_TURNS * _taking_turns(pair, n) ** 2)
        moved = 0
        for i in range(n):
            moved += (pair.along[i] > cut) != pair.side[i]
            pair.side[i] = pair.along[i] > cut
        if moved * 50 <= n or best < -1:
            break
    return best


@helper
def _taking_turns(pair: Pair, n: int) -> float:
    """From 0 to 1, as the stream stays on one side although nothing else in it persists."""
    a, b = pair.sides[0], pair.sides[1]
    border = (a["mean"] + b["mean"]) / 2
    switches = beyond = 0
    for i in range(1, n):
        switches += (pair.along[i] > border) != (pair.along[i - 1] > border)
        beyond += pair.along[i] > border
    by_chance = 2 * beyond * (n - beyond) / n + 1e-9
    persistence = max(1 - (switches + math.sqrt(by_chance)) / by_chance, 0.0)
    return float(persistence * math.sqrt(a["independence"] * b["independence"]))


@helper
def _deepest_valley(pair: Pair, n: int, level: float) -> tuple[float, float]:
    """The evidence for the deepest valley, negative if it is a hill, and where it lies."""
    a, b = pair.sides[0], pair.sides[1]
    reach_a, reach_b = PEAK * a["deviation"], PEAK * b["deviation"]
    start, end = a["mean"] + reach_a, b["mean"] - reach_b
    border = (a["mean"] * reach_b + b["mean"] * reach_a) / (reach_a + reach_b)
    if not end > start:
        return -math.inf, border
    width = (end - start) / BINS
    counts, exposure = pair.bins[0], pair.bins[1]
    for edge in range(BINS + 1):
        counts[edge] = exposure[edge] = 0.0
    peak_a = peak_b = 0
    for i in range(n):
        value = pair.along[i]
        peak_a += abs(value - a["mean"]) <= reach_a
        peak_b += abs(value - b["mean"]) <= reach_b
        if start < value < end:
            counts[1 + min(int((value - start) / width), BINS - 1)] += 1
    for edge in range(1, BINS + 1):
        # Where one sample stands for many, a stretch shows few whatever its density.
        share = min(max((border - start) / width - (edge - 1), 0.0), 1.0)
        rate = share / a["weight"] + (1 - share) / b["weight"]
        exposure[edge] = exposure[edge - 1] + level * width * rate
        counts[edge] += counts[edge - 1]
    best, cut = -math.inf, border
    for left in range(BINS - 1):
        for right in range(left + 2, BINS + 1, 2):
            inside, room = counts[right] - counts[left], exposure[right] - exposure[left]
            dip = _dip(a, peak_a, inside, room)
            if dip > best:
                dip = min(dip, _dip(b, peak_b, inside, room))
            if dip > best:
                best, cut = dip, start + width * (left + right) / 2
    return best, cut


@helper
def _dip(side: Records, at_peak: int, inside: float, room: float) -> float:
    """The signed binomial log likelihood ratio that a stretch is emptier than a peak."""
    share = room / (room + 2 * PEAK * side["deviation"] / side["weight"])
    peak = max(at_peak, 0.5)
    total = peak + inside
    ratio = peak * math.log(peak / (total * (1 - share)))
    if inside:
        ratio += inside * math.log(inside / (total * share))
    worth = max(side["count"] * side["independence"] - 1, 1.0) / side["count"]
    return float(worth * (ratio if inside < total * share else -ratio))


@helper
def gap_at_bridge(cells: Cells, near_a: int, near_b: int, pair: Pair, n: int) -> float:
    """The evidence that where the groups touch most is emptier than either is inside.

    Samples are counted in balls of four sizes. This suits any shape, but needs a clear gap.
    """
    counts, squares, spacing = pair.bins, pair.rows[2], cells.apart[near_a, near_b]
    count_b = mass = mass_b = 0.0
    for i in range(n):
        count_b += pair.side[i]
        mass += pair.weight[i]
        mass_b += pair.side[i] * pair.weight[i]
    if not 0 < count_b < n:
        return 0.0
    for probe in range(2 * PROBES + 1):
        place = probe % 2 if probe < 2 * PROBES else 2
        at = probe // 2 * n // PROBES % n
        while place < 2 and pair.side[at] != place:
            at = (at + 1) % n
        inside = cells.center[cells.of[pair.member[at]]]
        for j in range(len(pair.x)):
            middle = (cells.center[near_a, j] + cells.center[near_b, j]) / 2
            pair.point[j] = inside[j] - middle if place < 2 else 0.0
        square_distances(pair.x, pair.point, n, squares)
        for ball in range(4):
            limit, count = spacing / (16 >> ball), 0
            for i in range(n):
                count += squares[i] < limit
            counts[place, ball] = count + (counts[place, ball] if 2 <= probe < 2 * PROBES else 0)
    sizes = n - count_b, count_b
    weights = (mass - mass_b) / sizes[0], mass_b / sizes[1]
    rate = (1 / weights[0] + 1 / weights[1]) / 2
    best = 0.0
    for ball in range(4):
        seen, least = counts[2, ball], math.inf
        for which in range(2):
            expected = LEVEL * counts[which, ball] / PROBES * weights[which] * rate
            ratio = expected - seen + seen * math.log((seen + 1e-9) / (expected + 1e-9))
            least = min(least, ratio / (1 + expected / sizes[which]) if seen < expected else 0.0)
        best = max(best, least)
    return best


@helper
def is_curved(pair: Pair, n: int, spacing: float) -> bool:
    """Whether a line is no way to look at the groups, as one of them bends round its own mean.

    That takes samples far to the side of the line through the means, and none near one mean.
    """
    in_a, in_b, score, mixed = pair.rows[0], pair.rows[1], pair.rows[2], pair.rows[3]
    for i in range(n):
        in_a[i], in_b[i] = 1 - pair.side[i], pair.side[i]
    count_b = dot(in_b, in_b, n)
    if not 0 < count_b < n:
        return False
    gap, total, length, middle = pair.vectors[1], 0.0, 1e-300, 0.0
    for j in range(len(gap)):
        column = pair.x[j]
        sum_a, sum_b = dot(in_a, column, n), dot(in_b, column, n)
        gap[j], mean = sum_b / count_b - sum_a / (n - count_b), (sum_a + sum_b) / n
        for i in range(n):
            mixed[i] = column[i] - mean
        total += dot(mixed, mixed, n)
        length += gap[j] ** 2
        middle += gap[j] * mean
    combine(pair.x, gap, n, score)
    for i in range(n):
        total -= (score[i] - middle) ** 2 / length
    if total <= CURVED * spacing * n:
        return False
    for side in (in_a, in_b):
        for j in range(len(gap)):
            pair.point[j] = dot(side, pair.x[j], n) / dot(side, side, n)
        square_distances(pair.x, pair.point, n, score)
        near = 0.0
        for i in range(n):
            near += side[i] * (score[i] < spacing / 4)
        if near < 3:
            return True
    return False
