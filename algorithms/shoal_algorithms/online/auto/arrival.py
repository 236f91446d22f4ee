"""What `auto` does with each sample between regroupings."""

import math

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.auto.memory import Memory
from shoal_algorithms.online.following import answer, redirect, winner
from shoal_algorithms.online.lifecycle import create_cluster, drop_row, may_drop
from shoal_algorithms.online.metrics import distance
from shoal_algorithms.online.rows import add_row, advance, inherit, must_pause, pull, tally
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import Table

# The learner's own columns of the table.
STRIDE = 0  # one in this many of the row's samples goes into memory
INERTIA = 1  # the weight that a new sample pulls against
BREADTH = 2  # how far away a sample must be, at least, to found a cluster
PROVEN = 3  # regroupings, up to a few, that have seen a valley around the row's cluster
SUSPECT = 4  # 1 if the last regrouping saw a valley inside it
COLUMNS = 5

# Distances from a prototype, in standard deviations past the usual one.
EDGE = 1.75
NOVEL = 4.0
APART = 5.0

ESTABLISHED = 8  # samples that make a cluster more than provisional
PATIENCE = 512  # samples for which a provisional cluster waits for its next one
ALARM = 12.0  # the surprise that brings a regrouping forward
SHORTEST_WAIT = 256  # samples before a regrouping that is brought forward


@kernel
def learn(
    table: Table,
    memory: Memory,
    scales: bool,
    x: Floats,
    times: Floats,
    start: int,
    stop: int,
    out: Assignments,
) -> tuple[int, bool]:
    """Answer and learn x[start:stop]. Returns where it paused, and whether to regroup."""
    head, state, gated = table.head[0], memory.state[0], table.rules[0]["gated"]
    for i in range(start, stop):
        advance(table, times[i])
        sample, seen = x[i], head["seen"]
        if seen % (PATIENCE // 4) == 0:
            _drop_strays(table)
        if state["unvaried"]:
            _notice_variation(table, memory, scales, sample)
        row, far = winner(table, sample)
        novel = fresh = False
        if row < 0 or far > _bound(table, row, EDGE):
            row, novel, fresh = _place_outsider(table, memory, sample, row, far)
            state["surprise"] += 1
        else:
            state["surprise"] = max(state["surprise"] - 1 / 8, 0.0)
        taker = redirect(table, sample, row, novel or fresh)
        if taker != row:
            tally(table, taker)
        elif not fresh:
            tally(table, row)
            if table.rows[row]["provisional"]:
                _weigh_provisional(table, table.rows[row]["cluster"])
            if not (gated or novel):
                table.extra[row, INERTIA] += 1
                pull(table, row, sample, 1 / table.extra[row, INERTIA])
        answer(table, out, i, taker, far, novel)

        changed = 0
        for j in range(len(sample)):
            changed += (sample[j] != memory.previous[j]) & (sample[j] == sample[j])
            memory.previous[j] = sample[j]
        state["repeats"] = 0 if changed else state["repeats"] + 1
        state["previous"] = table.rows[row]["cluster"]
        stride = table.extra[row, STRIDE]
        # A stuck sensor says nothing new, and must not crowd out what is remembered.
        if fresh or (_chance(seen) * stride < 1 and state["repeats"] < ESTABLISHED and not gated):
            remember(table, memory, sample, row, 1.0 if fresh else stride)

        rested = seen - state["regrouped"] >= min(seen // 8, SHORTEST_WAIT)
        urgent = (state["surprise"] >= ALARM) | (head["clock"] - state["clock"] >= 1)
        early = (rested & urgent) | (seen >= state["deadline"])
        due = (state["filled"] >= state["limit"]) | (early & (not gated))
        if due or must_pause(table):
            return i + 1, due
    return stop, False


@kernel
def reconsider(table: Table, x: Floats, out: Assignments) -> None:
    """Turn the nearest rows in `out` into answers."""
    for i in range(len(x)):
        row, novel = out.cluster[i], False
        if not out.distance[i] <= _bound(table, row, NOVEL):
            row, novel = _host(table, x[i], row)
        out.cluster[i], out.novel[i] = row, novel


@kernel
def remember(table: Table, memory: Memory, x: Floats, row: int, weight: float) -> None:
    state, head = memory.state[0], table.head[0]
    at = min(state["filled"], state["limit"] - 1)
    state["filled"] = at + 1
    slot = memory.slots[at]
    slot["cluster"], slot["weight"], slot["time"] = table.rows[row]["cluster"], weight, head["time"]
    slot["seq"] = slot["as_of"] = head["seen"] - 1
    for j in range(len(x)):
        memory.samples[at, j] = x[j]


@inline
def _bound(table: Table, row: int, deviations: float) -> float:
    entry = table.rows[row]
    return float(entry["mean_distance"] + deviations * math.sqrt(entry["distance_variance"]))


@inline
def _chance(seq: int) -> float:
    """A number in [0, 1) that depends on `seq` alone, and falls in step with no cycle."""
    bits = np.uint64(seq) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return float(bits >> np.uint64(11)) * 2.0**-53


@helper
def _host(table: Table, x: Floats, nearest: int) -> tuple[int, bool]:
    """The nearest row to which x is not novel, or else the nearest of all and True."""
    host, least = nearest, math.inf
    for row in range(table.head[0]["size"]):
        far = distance(table, x, row)
        if far < least and far <= _bound(table, row, NOVEL):
            host, least = row, far
    return host, least == math.inf


@helper
def _place_outsider(
    table: Table, memory: Memory, x: Floats, row: int, far: float
) -> tuple[int, bool, bool]:
    """For a sample past the edge of its nearest row: its row, is it novel, and is the row new."""
    head, rules = table.head[0], table.rules[0]
    if row < 0:
        row = create_cluster(table, x)
        _start_row(table, row, 1e30, 0.0)
        return row, True, True
    if far == math.inf:  # no feature in common, so nothing to tell it apart by
        return row, True, False
    entry, breadth = table.rows[row], table.extra[row, BREADTH]
    has_room = head["size"] < rules["max_rows"]
    step = 0.0
    for j in range(len(x)):
        gap = (x[j] - memory.previous[j]) * table.inverse_scale[j]
        step += gap * gap if gap == gap else 0.0
    crept = 4 * step < far * far and memory.state[0]["previous"] == entry["cluster"]
    if far <= max(_bound(table, row, NOVEL), crept * breadth):
        if not crept or rules["gated"] or not has_room:
            return row, False, False
        # The stream has crept here, so the cluster grows a prototype to keep up with it.
        new = add_row(table, x, entry["cluster"])
        added = table.rows[new]
        added["mean_distance"], added["distance_variance"] = (
            entry["mean_distance"],
            entry["distance_variance"],
        )
        added["provisional"] = entry["provisional"]
        inherit(table, new, row)
        for column in range(COLUMNS):
            table.extra[new, column] = 1.0 if column == INERTIA else table.extra[row, column]
        return new, False, True
    host, novel = _host(table, x, row)
    has_room &= head["clusters"] < rules["max_clusters"]
    if not (novel and has_room) or far < max(_bound(table, row, APART), breadth):
        return host, novel, False
    # A regime that is far away may be broad as well.
    widen = max(far / (3 * _bound(table, row, NOVEL) + 1e-30), 1.0)
    new = create_cluster(table, x)
    _start_row(
        table, new, entry["mean_distance"] * widen, entry["distance_variance"] * widen * widen
    )
    table.rows[new]["provisional"], table.extra[new, BREADTH] = True, min(breadth, far / 2)
    return new, True, True


@inline
def _start_row(table: Table, row: int, usual: float, scatter: float) -> None:
    table.rows[row]["mean_distance"], table.rows[row]["distance_variance"] = usual, scatter
    table.extra[row, STRIDE] = table.extra[row, INERTIA] = 1.0


@helper
def _weigh_provisional(table: Table, cluster: int) -> None:
    count = 0.0
    for row in range(table.head[0]["size"]):
        if table.rows[row]["cluster"] == cluster:
            count += table.extra[row, INERTIA]
    for row in range(table.head[0]["size"]):
        if table.rows[row]["cluster"] == cluster:
            table.rows[row]["provisional"] = count + 1 < ESTABLISHED


@helper
def _drop_strays(table: Table) -> None:
    head = table.head[0]
    for row in range(head["size"] - 1, -1, -1):
        entry = table.rows[row]
        if (
            entry["provisional"]
            and may_drop(table, row)
            and head["seen"] - entry["last_seq"] > PATIENCE
        ):
            drop_row(table, row)


@helper
def _notice_variation(table: Table, memory: Memory, scales: bool, x: Floats) -> None:
    """Give a feature that varies for the first time the deviation that this sample gives it."""
    for j in range(len(x)):
        constant = memory.constants[j]
        if math.isnan(constant):
            memory.constants[j] = x[j]
        elif constant < math.inf and abs(x[j] - constant) > 1e-29:
            memory.constants[j] = math.inf
            memory.state[0]["unvaried"] -= 1
            if scales:
                table.location[j] = constant
                table.inverse_scale[j] = math.sqrt(table.head[0]["seen"]) / abs(x[j] - constant)
                reindex(table)
