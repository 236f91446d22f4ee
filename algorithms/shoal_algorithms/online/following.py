"""Which prototype a sample follows, and whether it is new to it."""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import inline, kernel, seldom
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.metrics import distance as row_distance
from shoal_algorithms.online.rows import novelty_radius
from shoal_algorithms.online.search import ADOPTED, nearest, nearest_among
from shoal_algorithms.online.table import NOBODY, Table


@inline
def winner(table: Table, x: Floats) -> tuple[int, float]:
    """The nearest row and its distance, except that no newcomer takes an adopted row's ground."""
    row, distance = nearest(table, x)
    if table.rules[0]["adopted"] and not table.rows[row]["adopted"]:
        holder, farther = nearest_among(table, x, NOBODY, ADOPTED)
        if holder >= 0 and farther <= novelty_radius(table, holder):
            return holder, farther
    return row, distance


@inline
def is_novel(table: Table, threshold: float, row: int, distance: float) -> bool:
    """A sample that shares no feature with any prototype is novel too."""
    return row < 0 or (distance > threshold and distance > novelty_radius(table, row))


@inline
def redirect(table: Table, x: Floats, row: int, novel: bool) -> int:
    """The row that gets an arriving sample x (d,): the learner's `row`, or a verdict's."""
    return _divert(table, x, row, novel) if table.head[0]["verdicts"] else row


@seldom
def _divert(table: Table, x: Floats, row: int, novel: bool) -> int:
    """End the holds of other stays, find who takes x, and add x to a verdict row's variance."""
    cluster = table.rows[row]["cluster"]
    for other in range(len(table.rows) - table.head[0]["verdicts"], len(table.rows)):
        table.rows[other]["holds"] &= table.rows[other]["parent"] == cluster
    taker = _claimant(table, x, row, novel, True)
    if taker == row:
        return row
    for j in range(len(x)):
        gap = x[j] - table.center[taker, j]
        if table.coverage[taker, j] > 0 and not math.isnan(gap):
            share = 1 / (table.rows[taker]["count"] + 1)
            table.variance[taker, j] += share * (gap * gap - table.variance[taker, j])
    return taker


@seldom
def _claimant(table: Table, x: Floats, row: int, novel: bool, now: bool) -> int:
    """The nearest verdict's row that is nearer to x than `row` is, and has it within its radius.

    A novel sample must also be as near to it as the samples of `row` are to theirs.
    """
    cluster, taker, least = table.rows[row]["cluster"], row, math.nan
    for other in range(len(table.rows) - table.head[0]["verdicts"], len(table.rows)):
        entry = table.rows[other]
        if entry["parent"] == cluster or entry["parent"] < 0:
            if entry["holds"] and now and not novel:
                return other
            if math.isnan(least):
                least = novelty_radius(table, row) if novel else row_distance(table, x, row)
            distance = row_distance(table, x, other)
            if distance <= least and distance <= entry["mean_distance"]:
                taker, least = other, distance
    return taker


@kernel
def redirect_all(table: Table, x: Floats, now: bool, out: Assignments) -> None:
    """The same for the rows in `out`, changing nothing else. `now`: as if x arrived next."""
    for i in range(len(x)):
        out.cluster[i] = _claimant(table, x[i], out.cluster[i], out.novel[i], now)
        out.novel[i] &= out.cluster[i] < table.head[0]["size"]


@inline
def answer(table: Table, out: Assignments, i: int, row: int, distance: float, novel: bool) -> None:
    """Write sample i's answer, and start a new stay if its cluster is not that of the last."""
    head, cluster = table.head[0], table.rows[row]["cluster"]
    if cluster != head["stay_cluster"]:
        head["stay_cluster"], head["stay_start"] = cluster, head["seen"] - 1
    out.cluster[i] = cluster
    out.novel[i] = novel and row < head["size"]  # a verdict's row has seen its like
    out.distance[i] = distance if distance < math.inf else 0.0


@inline
def place(out: Assignments, i: int, row: int, distance: float, novel: bool) -> None:
    """Write where sample i is located: a row, which has yet to be turned into its cluster."""
    out.cluster[i], out.novel[i] = row, novel
    out.distance[i] = distance if distance < math.inf else math.nan


@inline
def backdate(table: Table, out: Assignments, i: int, lag: int) -> None:
    """After `answer`: the stay that sample i is part of began `lag` samples before it."""
    head = table.head[0]
    head["stay_start"] = min(head["stay_start"], max(head["seen"] - 1 - lag, 0))
    out.lag[i] = lag


@kernel
def locate_nearest(table: Table, threshold: float, x: Floats, out: Assignments) -> None:
    """Answer all of x (n, d) with rows in place of clusters."""
    for i in range(len(x)):
        row, distance = winner(table, x[i])
        place(out, i, row, distance, is_novel(table, threshold, row, distance))
