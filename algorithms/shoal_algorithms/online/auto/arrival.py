"""What `auto` does with each sample as it arrives."""

import math

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.auto.components import choose as choose_component
from shoal_algorithms.online.auto.components import track
from shoal_algorithms.online.auto.constants import JUMP, RECENT, SHORT_STAY, STRAY, UNUSUAL
from shoal_algorithms.online.auto.readings import assemble, closest, measure, strained
from shoal_algorithms.online.auto.regimes import (
    NEW,
    choose,
    enter,
    is_young,
    merge_alike,
    move,
    observe,
)
from shoal_algorithms.online.auto.state import BLOCKS, State, row_of, slot_of
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.following import answer, backdate, redirect
from shoal_algorithms.online.lifecycle import create_cluster, drop_row, may_drop
from shoal_algorithms.online.metrics import distance as distance_to
from shoal_algorithms.online.rows import (
    advance,
    must_pause,
    note_distance,
    novelty_radius,
    pull,
    tally,
    weight_now,
)
from shoal_algorithms.online.search import ADOPTED, nearest_among
from shoal_algorithms.online.table import NOBODY, Table

LEARN, RUN, ALONE = range(3)
FADED = 0.01  # the weight at which a half-life retires a cluster


@kernel
def arrive(
    table: Table,
    state: State,
    x: Floats,
    times: Floats,
    start: int,
    stop: int,
    out: Assignments,
    task: int,
    taught: Ints,
) -> int:
    """Answer x[start:stop] and return where that ended, which is early only when learning.

    To `LEARN` gives clusters. The other tasks give rows, and change only the `RUN_ARRAYS` of
    `state`. If there are rows `taught` (n,), a `RUN` learns those regimes' windows.
    """
    run, learning = state.run[0], task == LEARN
    for i in range(start, stop):
        if learning:
            advance(table, times[i])
        complete = assemble(state, x[i], table.head[0]["seen"] + (0 if learning else 1 + i))
        for j in range(x.shape[1] if task == ALONE else 0):
            state.row[j], state.readings[j]["doubt"] = x[i, j], 1.0
        # A stuck sensor says nothing of how the readings vary.
        complete &= run["repeats"] < (BLOCKS if run["mixed"] else BLOCKS**2 * run["block"])
        row, far = _tile(table, state)
        member, lag, in_regimes = row, 0, row < 0 and not run["mixed"] and task != ALONE
        if len(taught):
            row, far = taught[i], 0.0
        elif in_regimes:
            row, far = choose(table, state)
        elif row < 0 and run["mixed"]:
            row, far, member = choose_component(table, state, _chance(run["rows"], 0.6180339887))
            far = strained(state, far)
        elif row < 0:
            row, far = closest(table, state)
        if row < 0 and table.head[0]["size"] and not learning:
            row = nearest_among(table, state.row, NOBODY, ADOPTED)[0]
        distance = distance_to(table, state.row, row) if row >= 0 else math.inf
        novel, born = far > UNUSUAL, -1
        if learning and far > JUMP and (complete or row < 0):
            born = _create(table, state, state.row)
            row = member = born if born >= 0 else row
        row = max(row, 0)  # there is none if all are tiles, and at the cap
        if in_regimes and complete and slot_of(table, row):
            enter(table, state, row, learning)
            time = times[i] if learning else math.nan
            better, span = observe(table, state, time, learning or len(taught) > 0)
            if better == NEW:
                novel = True
                better = born = _split_off(table, state) if learning and born < 0 else -1
            if better >= 0 and not len(taught):
                row, lag = better, move(table, state, better, span, learning)
            member = row
        if not learning:
            if len(taught) and complete:
                measure(table, state, row)
            run["rows"] += complete
            out.cluster[i], out.novel[i] = row, novel
            out.distance[i] = distance if distance < math.inf else math.nan
            continue
        taker = row if born >= 0 else redirect(table, state.row, row, novel)
        if born < 0:
            tally(table, taker)
        answer(table, out, i, taker, distance, novel)
        if lag:
            backdate(table, out, i, lag * run["parts"])
        if complete:
            _learn(table, state, row, max(member, 0), distance, born < 0 and taker == row, far)
        if must_pause(table) or run["rows"] >= run["due"] or run["slots"] == len(state.anchors):
            return i + 1
    return stop


@inline
def _chance(count: int, irrational: float) -> float:
    """A number from 0 to 1 that is evenly spread over counts, and needs no state."""
    return float(count * irrational % 1.0)


@inline
def _tile(table: Table, state: State) -> tuple[int, float]:
    """The row that a refit made and that holds the sample, or -1, and what stands for an excess."""
    if table.rules[0]["adopted"]:
        row, distance = nearest_among(table, state.row, NOBODY, ADOPTED)
        if row >= 0 and distance <= 2 * novelty_radius(table, row):
            return row, JUMP if distance > novelty_radius(table, row) else 0.0
    return -1, math.inf


@helper
def _create(table: Table, state: State, center: Floats) -> int:
    """Start a cluster in the next slot. Returns its row, or -1 at the cap."""
    run, row = state.run[0], create_cluster(table, center)
    if row >= 0:
        table.extra[row, 0], state.clusters[run["slots"]] = run["slots"], table.rows[row]["cluster"]
        for j in range(len(center)):
            state.anchors[run["slots"], j] = table.center[row, j]
        run["slots"] += 1
        if run["rows"] > RECENT and not run["mixed"]:  # what follows may be a mix of clusters
            run["age"] = 2 * SHORT_STAY
            run["due"] = min(run["due"], run["rows"] + 2 * SHORT_STAY)
    return row


@helper
def _split_off(table: Table, state: State) -> int:
    """Start a regime at the latest window, as varied as the one that it leaves."""
    row = _create(table, state, state.window[0, 0])
    home = row_of(table, state.run[0]["home"])
    for j in range(len(state.row) if min(row, home) >= 0 else 0):
        table.variance[row, j], state.readings[j]["leap"] = table.variance[home, j], 0.0
    return row


@inline
def _learn(
    table: Table, state: State, row: int, member: int, distance: float, moves: bool, far: float
) -> None:
    """Learn a complete row, which was answered by `row`."""
    run, entry, gated = state.run[0], table.rows[row], table.rules[0]["gated"]
    usual = far <= (UNUSUAL if is_young(state) else JUMP)
    if moves and usual and not run["away"]:
        measure(table, state, row)
    if moves and usual and not gated and not entry["tile"]:
        weight = max(weight_now(table, row) / run["parts"], 1.0)
        pull(table, row, state.row, 1 / (min(weight, 2 * RECENT) if entry["adopted"] else weight))
        for j in range(0 if run["mixed"] else len(state.row)):  # and a wandering level with it
            gap = state.row[j] - table.center[row, j]
            if not math.isnan(gap):
                table.center[row, j] += gap * state.readings[j]["wander"] / RECENT
    if moves:
        note_distance(table, row, distance)
    if slot_of(table, row) and not (gated and run["mixed"]):
        young = entry["count"] <= ESTABLISHED
        if run["mixed"]:
            track(table, state, member)
        if young or _chance(run["rows"], 0.7548776662) * run["stride"] < 1:
            remember(table, state, state.row, member)
    switched = entry["cluster"] != run["cluster"]
    run["switching"] += (switched - run["switching"]) / RECENT
    run["cluster"] = entry["cluster"]
    run["rows"] += 1
    if not run["mixed"]:
        merge_alike(table, state)
    elif run["drift"] > 1 or run["stored"] >= len(state.samples):
        run["due"] = run["rows"]
    if not run["rows"] % SHORT_STAY:
        _expire(table)


@kernel
def remember(table: Table, state: State, x: Floats, row: int) -> None:
    """Put a sample x (d,) of a row into the memory."""
    run, slot = state.run[0], slot_of(table, row)
    place = run["stored"] % len(state.samples)
    run["stored"] += 1
    state.members[place] = slot
    for j in range(len(x)):
        if run["rows"] == place == 1 and abs(x[j]) < abs(state.anchors[slot, j]):
            # The stream's first sample may be a spike, which would leave the others no precision.
            state.samples[0, j], state.anchors[slot, j] = state.anchors[slot, j] - x[j], x[j]
        state.samples[place, j] = x[j] - state.anchors[slot, j]


@helper
def _expire(table: Table) -> None:
    """Drop the strays that no sample has followed, and what a half-life has worn away."""
    head = table.head[0]
    for row in range(head["size"] - 1, -1, -1):
        entry = table.rows[row]
        stray = entry["count"] < ESTABLISHED and head["seen"] - entry["last_seq"] > STRAY
        faded = weight_now(table, row) < FADED
        if (stray or faded) and may_drop(table, row) and head["size"] > 1:
            drop_row(table, row)
