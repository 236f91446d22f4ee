"""What `regimes` does with each sample: clean it, remember it, follow it, and count it."""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline, kernel, seldom
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.following import answer, backdate, place, redirect
from shoal_algorithms.online.lifecycle import create_cluster
from shoal_algorithms.online.metrics import straight_distance
from shoal_algorithms.online.regimes.constants import FAR, LONGEST_RUN, MARGIN, STOOD
from shoal_algorithms.online.regimes.following import Step, favourite, follow
from shoal_algorithms.online.regimes.profiles import add_window, misfit
from shoal_algorithms.online.regimes.slots import slot_at
from shoal_algorithms.online.regimes.state import NONE, SINGLE, State
from shoal_algorithms.online.rows import advance, note_distance, pull, tally
from shoal_algorithms.online.table import Table
from shoal_algorithms.online.tiling import nearest_adopted
from shoal_algorithms.signal.clock import Ticks
from shoal_algorithms.signal.fragments import join
from shoal_algorithms.signal.readings import clean_row

GIVEN, CLEAN = 0, 1  # places in `state.rows`


@kernel
def arrive(
    table: Table, state: State, x: Floats, ticks: Ticks, start: int, stop: int, out: Assignments
) -> int:
    """Answer and learn x[start:stop], until the memory is full or the offline step is due.

    A sample that asks for a new regime also ends it. That one is remembered but not yet counted.
    No cluster is born here, so there is no need to ask `must_pause`.
    """
    progress = state.progress[0]
    _leave_if_retired(table, state)
    for i in range(start, stop):
        full = progress["stored"] == len(state.samples)
        if full or progress["birth"] != NONE or is_due(state):
            return i
        _weigh_last_row(state, ticks[i]["time"] - table.head[0]["time"])
        row, step = _take(table, state, x[i])
        if step.birth != NONE:
            progress["birth"], progress["lag"] = step.birth, step.lag
            return i
        for scale in range(step.fitted):
            add_window(state, progress["slot"], scale)
        advance(table, ticks[i])
        _count(table, state, row, step, out, i)
        if step.novel:
            _doubt_totals(state)
    return stop


@kernel
def is_due(state: State) -> bool:
    """The offline step comes before a sample, so that the ids just answered still exist.

    It waits for a run to be settled, whose rows would blur the present regime.
    """
    progress = state.progress[0]
    if progress["rows"] >= progress["deadline"]:
        return True
    if progress["rows"] < progress["due"]:
        return False
    longest = 0
    for scale in state.scales:
        longest = max(longest, scale["run"])
    return not 0 < longest <= LONGEST_RUN


@kernel
def locate_run(table: Table, state: State, x: Floats, out: Assignments) -> None:
    """Follow x (n, d) from an empty memory that has room for it, and learn nothing."""
    _leave_if_retired(table, state)
    for i in range(len(x)):
        row, step = _take(table, state, x[i])
        _write(table, state.rows[GIVEN], row, step.novel, out, i)
        if step.birth == NONE:
            for earlier in range(max(i - step.lag * state.progress[0]["messages"], 0), i):
                _write(table, x[earlier], row, False, out, earlier)


@kernel
def locate(table: Table, state: State, x: Floats, out: Assignments) -> None:
    """Answer each sample of x (n, d) by its own levels."""
    for i in range(len(x)):
        for j in range(x.shape[1]):
            state.rows[GIVEN, j] = x[i, j]
        state.progress[0]["slot"] = NONE
        row, radii = nearest_adopted(table, x[i])
        row, novel = (row, radii > 1) if radii < math.inf else _glance(table, state)
        _write(table, x[i], row, novel, out, i)


@helper
def _take(table: Table, state: State, x: Floats) -> tuple[int, Step]:
    """The row of the table that a sample x (d,) goes to, and what it showed."""
    progress, given = state.progress[0], state.rows[GIVEN]
    complete = join(state.fields, x, given)
    if complete:
        progress["messages"] = _count_messages(state, x)
    row, radii = nearest_adopted(table, given)
    if radii < math.inf:
        progress["age"] = 0
        return row, _unfollowed(radii > 1)
    if not complete and table.head[0]["size"]:
        row, novel = _glance(table, state)
        return row, _unfollowed(novel)
    if not complete:  # a first fragment is a row by itself, so that it has a cluster
        for field in state.fields:
            field["pending"] = 0
    _remember(state)
    step = follow(table, state)
    state.marks[progress["stored"] - 1]["slot"] = progress["slot"]
    if not table.head[0]["size"]:  # with no cluster at all, one sample starts a regime
        step = Step(0, True, 0, SINGLE)
    return _present_row(table, state), step


@inline
def _count_messages(state: State, x: Floats) -> int:
    """How many like x (d,) would make the present row, by which to turn a lag into samples."""
    in_row = in_message = 0
    for j in range(len(x)):
        in_row += not math.isnan(state.rows[GIVEN, j])
        in_message += not math.isnan(x[j])
    return in_row // max(in_message, 1)


@helper
def _glance(table: Table, state: State) -> tuple[int, bool]:
    """The row for readings that are not followed, and whether they are novel."""
    for j in range(len(state.readings)):
        reading = state.readings[j]
        level = math.nan if reading["total"] else state.rows[GIVEN, j] - reading["origin"]
        state.features[0, j] = level
    slot = favourite(table, state, SINGLE, MARGIN)
    if slot == NONE:
        return _row_without_regime(table, state), True
    return _row_of(table, slot), misfit(state, slot, SINGLE) > FAR


@inline
def _weigh_last_row(state: State, gap: float) -> None:
    """A sensor that reports on change sends one row for a whole stay. That row is no spike.

    If the last row was the odd one out and then stood for `STOOD` gaps, it counts as so many rows.
    """
    progress, run = state.progress[0], state.scales[0]["run"]
    usual = progress["gap"]
    if gap > 0:
        progress["gap"] = min(gap, 2 * usual) if usual else gap
    odd = progress["stored"] > 0 and (run > 0 or progress["age"] == 1)
    if not (odd and gap > STOOD * usual > 0):
        return
    last = progress["stored"] - 1
    progress["stored"] = min(last + STOOD, len(state.samples) - 1)
    for i in range(last + 1, progress["stored"]):
        state.marks[i]["slot"], state.marks[i]["follows"] = state.marks[last]["slot"], True
        for j in range(len(state.readings)):
            state.samples[i, j] = state.samples[last, j]
    progress["age"] = 0  # so that no window holds them
    if run:
        progress["due"] = progress["rows"]


@inline
def _doubt_totals(state: State) -> None:
    """A total that has just fallen or leapt may be none, so the offline step comes soon."""
    progress = state.progress[0]
    for j in range(len(state.readings)):
        reading, rise = state.readings[j], state.rows[CLEAN, j]
        if reading["total"] and (rise < 0 or rise > reading["span"]):
            progress["deadline"] = min(progress["deadline"], progress["rows"] + LONGEST_RUN)


@inline
def _remember(state: State) -> None:
    progress, readings, row = state.progress[0], state.readings, state.rows[CLEAN]
    clean_row(state.rows[GIVEN], readings["total"], readings["last"], row)
    for j in range(len(row)):
        # The origin is the smaller of the first two values, since either may be a spike.
        origin = readings[j]["origin"]
        if progress["rows"] == 0 and not math.isnan(row[j]):
            readings[j]["origin"] = row[j]
        elif progress["rows"] == 1 and abs(row[j]) < abs(origin):
            readings[j]["origin"], state.samples[0, j] = row[j], origin - row[j]
            for slot in range(len(state.profiles)):
                state.profiles[slot, 0, j]["mean"] += origin - row[j]
        state.samples[progress["stored"], j] = row[j] - readings[j]["origin"]
    state.marks[progress["stored"]]["follows"] = progress["age"] > 0
    progress["stored"] += 1
    progress["rows"] += 1


@helper
def _count(table: Table, state: State, row: int, step: Step, out: Assignments, i: int) -> None:
    """Count the present sample toward a row, or toward the verdict that takes it, and answer."""
    given = state.rows[GIVEN]
    distance, taker = straight_distance(table, given, row), redirect(table, given, row, step.novel)
    weight = tally(table, taker)
    answer(table, out, i, taker, distance, step.novel)
    if step.lag:
        backdate(table, out, i, step.lag * state.progress[0]["messages"])
    if taker == row:
        note_distance(table, row, distance)
        if not (step.novel or table.rules[0]["gated"] or table.rows[row]["tile"]):
            pull(table, row, given, 1 / weight)


@kernel
def answer_waiting(
    table: Table, state: State, ticks: Ticks, novel: bool, out: Assignments, i: int
) -> bool:
    """Answer the sample that `arrive` left, and say whether it started a cluster in the next slot.

    It does if it is `novel` and there is room. Otherwise it stays in the present regime.
    """
    progress, given, distance = state.progress[0], state.rows[GIVEN], math.inf
    for row in range(table.head[0]["size"]):
        distance = min(distance, straight_distance(table, given, row))
    advance(table, ticks[i])
    row = create_cluster(table, given) if novel else -1
    if row < 0:
        _count(table, state, _present_row(table, state), _unfollowed(novel), out, i)
        return False
    table.extra[row, 0] = len(state.profiles) + 1
    answer(table, out, i, row, distance, True)
    backdate(table, out, i, progress["lag"] * progress["messages"])
    return True


@inline
def _unfollowed(novel: bool) -> Step:
    """For a sample that teaches no profile, and changes no stay."""
    return Step(0, novel, 0, NONE)


@inline
def _present_row(table: Table, state: State) -> int:
    row = _row_of(table, state.progress[0]["slot"])
    return row if row >= 0 else _row_without_regime(table, state)


@seldom
def _row_without_regime(table: Table, state: State) -> int:
    """The nearest that a refit made, or the first if none shares a reading with the sample."""
    return max(nearest_adopted(table, state.rows[GIVEN])[0], 0)


@inline
def _leave_if_retired(table: Table, state: State) -> None:
    progress = state.progress[0]
    if progress["slot"] != NONE and _row_of(table, progress["slot"]) < 0:
        progress["slot"], progress["age"] = NONE, 0


@inline
def _write(table: Table, x: Floats, row: int, novel: bool, out: Assignments, i: int) -> None:
    place(out, i, row, straight_distance(table, x, row), novel)


@inline
def _row_of(table: Table, slot: int) -> int:
    for row in range(table.head[0]["size"]):
        if slot_at(table, row) == slot and slot != NONE:
            return row
    return -1
