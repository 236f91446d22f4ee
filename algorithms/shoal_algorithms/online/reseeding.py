"""How a learner with k units seeds them, and moves one to where it is needed more.

One extra centre is always on trial. It starts at a sample that is served badly, and follows those
that are nearer to it than to any unit. Once it would save clearly more squared error than the two
closest units would lose by merging, they merge and it takes the free place, under a new id.
After an adoption nothing merges: places left free go to trials that novel samples support.
"""

import math
from typing import ClassVar

import numpy as np

from shoal_algorithms.arrays import TINY, Floats, Ints
from shoal_algorithms.compiling import helper, inline
from shoal_algorithms.native import Native
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.lifecycle import (
    create_cluster,
    drop_row,
    join_rows,
    may_drop,
    may_join,
)
from shoal_algorithms.online.metrics import between
from shoal_algorithms.online.rows import note_distance, novelty_radius, weight_now
from shoal_algorithms.online.search import ALL, moved, nearest_among
from shoal_algorithms.online.table import NOBODY, Table, pick

DEFAULT_K = 8
MARGIN = 2.0  # by which a trial must win, so that ids do not flap
SUPPORT = 5  # samples that it takes to displace an established unit, which a spike cannot
PATIENCE = 10  # samples per unit that a trial may go without a win
IDLE = 50  # samples per unit after which a unit with next to no weight is dead
STRADDLED = 0.2  # the share of a row past which a new row is a split of it
STRAY = 10.0  # novelty radii past which a sample moves nothing
SHRINKAGE = 10  # the most that a split may divide a variance by

WINS, STARTED, LAST_WIN, GAIN, CENTER = range(5)  # the layout of a trial
MERGE_COST = 0  # column of `table.extra`: as last worked out, per unit of the row's weight


class Units(Native):
    k: Ints  # (1,)
    trial: Floats  # (CENTER + d,)


class UnitLearner(Learner):
    """A learner with k units."""

    state: Units
    unsaved: ClassVar[tuple[str, ...]] = ("k",)

    def blank_state(self) -> Units:
        k = self.settings.k or min(DEFAULT_K, self.settings.max_clusters)
        return Units(np.array([k]), np.zeros(CENTER + self.n_features))

    def carry_over(self, old: Learner, columns: Ints) -> None:
        assert isinstance(old, UnitLearner)
        trial = old.state.trial
        self.state.trial[:] = np.append(trial[:CENTER], pick(trial[CENTER:], columns, np.nan))

    def rescale(self) -> None:
        super().rescale()
        self.table.extra[:, MERGE_COST] = 0


@inline
def heeds(table: Table, k: int, row: int, distance: float, novel: bool) -> bool:
    """Note a sample's distance from its row, and say whether it may move anything.

    A stray may not, as it would wreck the row; if more come, they cease to be strays. Nor may
    what could yet become a cluster of its own move an adopted row.
    """
    entry = table.rows[row]
    if novel and entry["adopted"] and table.head[0]["clusters"] < k:
        return False
    stray = novel and entry["count"] > SUPPORT and distance > STRAY * novelty_radius(table, row)
    note_distance(table, row, distance)
    return not (stray or table.rules[0]["gated"])


@inline
def seed(table: Table, trial: Floats, k: int, x: Floats, distance: float, novel: bool) -> int:
    """Show the trial a sample at `distance` from its unit. Return the row it founds, or -1."""
    head, rules = table.head[0], table.rules[0]
    if rules["adopted"]:
        if not (novel and head["clusters"] < k):
            return -1
    elif novel and head["size"] < k:
        return create_cluster(table, x)
    if k == 1 or rules["gated"] or distance == math.inf:
        return -1
    if not _trial_wins(table, trial, k, x, distance):
        return -1
    return _judge(table, trial, k) if novel or trial[WINS] >= SUPPORT else -1


@inline
def _trial_wins(table: Table, trial: Floats, k: int, x: Floats, distance: float) -> bool:
    """The trial follows x if it is nearer than any unit, or starts anew there for more gain."""
    center, seen = trial[CENTER:], table.head[0]["seen"]
    if seen - trial[LAST_WIN] > PATIENCE * k:
        _end(trial)
    if trial[WINS] and between(table, x, center) < distance:
        trial[WINS] += 1
    elif distance * distance > trial[GAIN]:
        trial[WINS], trial[STARTED], trial[GAIN] = 1, seen, distance * distance
    else:
        return False
    trial[LAST_WIN] = seen
    for j in range(len(x)):
        if trial[WINS] == 1 or math.isnan(center[j]):
            center[j] = x[j]
        elif not math.isnan(x[j]):
            center[j] += (x[j] - center[j]) / trial[WINS]
    return True


@inline
def _end(trial: Floats) -> None:
    trial[WINS] = trial[GAIN] = 0


@helper
def _judge(table: Table, trial: Floats, k: int) -> int:
    """Give the trial a unit's place, or end it if it never will earn one at this pace."""
    head, center = table.head[0], trial[CENTER:]
    if table.rules[0]["adopted"]:
        if trial[WINS] < SUPPORT:
            return -1
        _end(trial)
        return create_cluster(table, center)
    trial[GAIN] = trial[WINS] * nearest_among(table, center, NOBODY, ALL)[1] ** 2
    row, other, cost = _cheapest(table, k, trial[WINS], trial[GAIN] / MARGIN)
    if MARGIN * cost < trial[GAIN]:
        if other < 0:
            drop_row(table, row)
        else:
            join_rows(table, row, other)
        supported = trial[WINS] >= SUPPORT
        _end(trial)
        new = create_cluster(table, center)
        if supported and new >= 0:
            _take_share(table, new, nearest_among(table, table.center[new], new, ALL)[0])
        return new
    age, total = head["seen"] - trial[STARTED], 0.0
    if age > PATIENCE * k and trial[WINS] >= SUPPORT:
        for each in range(head["size"]):
            total += weight_now(table, each)
        if trial[GAIN] * total / age <= MARGIN * cost:
            _end(trial)
    return -1


@inline(fastmath=True)
def _take_share(table: Table, new: int, host: int) -> None:
    """If a row's variance shows that it straddled the new row's samples, take those out of it."""
    if host < 0 or table.rows[host]["pinned"]:
        return
    explained = apart = 0.0
    for j in range(table.center.shape[1]):
        gap = (table.center[new, j] - table.center[host, j]) * table.coverage[new, j]
        explained += min(table.variance[host, j], gap * gap) * table.inverse_scale[j] ** 2
        apart += (gap * table.inverse_scale[j]) ** 2
    share = explained / (explained + apart)
    if not share > STRADDLED:
        return
    for j in range(table.center.shape[1]):
        gap = (table.center[new, j] - table.center[host, j]) * table.coverage[new, j]
        table.center[host, j] -= gap * share / (1 - share)
        rest = table.variance[host, j] - gap * gap * share / (1 - share)
        table.variance[new, j] = table.variance[host, j] = max(
            rest, table.variance[host, j] / SHRINKAGE
        )
    count, weight = int(share * table.rows[host]["count"]), share * weight_now(table, host)
    table.rows[new]["count"] += count
    table.rows[new]["weight"] += weight
    table.rows[host]["count"] -= count
    table.rows[host]["weight"] *= 1 - share
    table.rows[new]["mean_distance"] = table.rows[host]["mean_distance"]
    table.rows[new]["distance_variance"] = table.rows[host]["distance_variance"]
    moved(table, host)


@inline
def _cheapest(table: Table, k: int, support: float, offer: float) -> tuple[int, int, float]:
    """The row that costs least to give up, the row it would join (-1 if it is dead), and the cost.

    The cost is Ward's. Costs mostly rise, so a stored one is worked out anew only when it is least
    and under `offer`.
    """
    head, fresh, other = table.head[0], -1, -1
    for _ in range(2 * head["size"]):
        best, least = -1, math.inf
        for row in range(head["size"]):
            entry, weight = table.rows[row], weight_now(table, row)
            if entry["pinned"] or support < min(entry["count"], SUPPORT):
                continue
            faint = may_drop(table, row) and (entry["count"] < SUPPORT or weight < 1)
            if faint and support >= SUPPORT and head["seen"] - entry["last_seq"] > IDLE * k:
                return row, -1, 0.0
            if weight * table.extra[row, MERGE_COST] < least:
                best, least = row, weight * table.extra[row, MERGE_COST]
        if best == fresh or least >= offer:
            return best, other, least
        fresh = best
        other, distance = nearest_among(table, table.center[best], best, ALL)
        table.extra[best, MERGE_COST] = math.inf
        if other >= 0 and may_join(table, best, other):
            weight = weight_now(table, other) + TINY
            table.extra[best, MERGE_COST] = (
                distance * distance * weight / (weight + weight_now(table, best))
            )
    return -1, -1, math.inf
