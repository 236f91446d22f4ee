"""Readings in time order: leader-follower clustering of windows, with a rule for staying put.

A stream stays in its regime until one sample jumps out of it, or until the windows of some span
have for a while been more like another regime, or like none.
"""

import math

from shoal_algorithms.compiling import helper, inline
from shoal_algorithms.online.auto.constants import CHANGE, CONTEXT, JUMP, MARGIN, UNUSUAL
from shoal_algorithms.online.auto.readings import (
    closest,
    excess,
    is_known,
    strained,
    surplus,
    variance,
)
from shoal_algorithms.online.auto.state import BLOCKS, SPANS, State, row_of, slot_of
from shoal_algorithms.online.auto.windows import (
    add,
    are_alike,
    close_block,
    empty,
    join_profiles,
    learn_window,
    pool,
    window_excess,
)
from shoal_algorithms.online.lifecycle import join_rows, may_join
from shoal_algorithms.online.rows import weight_now
from shoal_algorithms.online.table import Table

STAY, NEW = -1, -2  # in place of a row
FASTEST = 2  # where a profile has the mean log size of a reading's changes


@inline
def is_young(state: State) -> bool:
    return bool(state.run[0]["rows"] < BLOCKS * CONTEXT and not state.run[0]["mixed"])


@inline
def choose(table: Table, state: State) -> tuple[int, float]:
    """The row for `state.row` taken by itself, and its excess there: past `JUMP` it is new."""
    run = state.run[0]
    row = row_of(table, run["current"])
    if row < 0:
        return closest(table, state)
    if run["rows"] < run["settled"]:
        return row, 0.0
    far = excess(table, state, row)
    far, away = strained(state, far) if is_young(state) else far, run["current"] != run["home"]
    free = away or _has_leapt(table, state, row)
    if far > UNUSUAL or free:
        other, nearer = closest(table, state)
        if nearer < UNUSUAL and (free or nearer < far - UNUSUAL / 2 or far > JUMP):
            return other, nearer
    return row, far


@inline
def _has_leapt(table: Table, state: State, row: int) -> bool:
    """Whether some reading has just crossed much of a regime in which it otherwise creeps."""
    profile = state.profiles[slot_of(table, row), 0]
    for j in range(len(state.row) if len(state.filters) else 0):
        reading = state.readings[j]
        square = reading["change"] ** 2 if reading["changed"] == state.run[0]["rows"] else 0.0
        large = square > max(table.variance[row, j], 25 * reading["jitter"]) and profile[0, j] > 1
        if (
            large
            and math.log(square) / 2 > profile[FASTEST, j] + math.log(20)
            and not reading["counter"]
        ):
            return True
    return False


@inline
def enter(table: Table, state: State, row: int, learning: bool) -> None:
    """Make `row` the one that answers. It becomes the home once it has done so for a few rows."""
    run, slot = state.run[0], slot_of(table, row)
    home = row_of(table, run["home"])
    # Windows that mix two known regimes show nothing, and neither is the other's noise.
    known = run["current"] != run["home"] and state.profiles[run["current"], 1, 0, 0] > 2
    if slot != run["current"] and row == home and known:
        empty(state)
    elif slot != run["current"] and home >= 0:
        for j in range(len(state.row)):
            reading = state.readings[j]
            if row != home:
                gap = state.row[j] - table.center[home, j]
                square = min(gap * gap, 4 * reading["change"] ** 2)
                reading["leap"] = square if is_known(table, state, home, j) else 0.0
                continue
            # What keeps coming straight back is the regime's own noise.
            run["current"] = 0
            square = min(
                reading["leap"], JUMP**2 * variance(table, state, home, j) / reading["doubt"]
            )
            square *= learning * run["away"] / (run["rows"] - run["returned"] + 1)
            table.variance[home, j], reading["leap"] = max(table.variance[home, j], square), 0.0
        run["returned"] = run["rows"] if row == home else run["returned"]
    run["strain"] *= slot == run["current"]
    run["current"] = slot
    run["away"] = 0 if row == home else run["away"] + 1
    if run["away"] > BLOCKS or home < 0:
        run["home"], run["away"] = slot, 0
        empty(state)
        for j in range(len(state.row) if home >= 0 else 0):
            state.readings[j]["leaps"] += state.readings[j]["leap"]


@inline
def observe(table: Table, state: State, time: float, learning: bool) -> tuple[int, int]:
    """Add `state.row` to the windows. Returns a row to go to, `STAY` or `NEW`, and the span."""
    run = state.run[0]
    home = row_of(table, run["home"])
    for j in range(len(state.row)):
        value = state.row[j]
        if math.isnan(value):
            continue
        if run["away"] and is_known(table, state, home, j):  # a spike counts as the least jump
            most = JUMP * math.sqrt(variance(table, state, home, j))
            value = min(max(value, table.center[home, j] - most), table.center[home, j] + most)
        add(state, j, value)
    if not run["filled"]:
        run["opened"] = time
    run["filled"] += 1
    if run["seconds"] and not math.isnan(time):
        if abs(time - run["opened"]) < run["seconds"]:
            return STAY, 0
        run["block"] = run["filled"]
    elif run["filled"] < run["block"]:
        return STAY, 0
    run["filled"] = 0
    return _review(table, state, home, learning)


@helper
def _review(table: Table, state: State, home: int, learning: bool) -> tuple[int, int]:
    """Judge each window that the latest block completes, and learn those that are the regime's."""
    run = state.run[0]
    for span in range(SPANS):
        if not close_block(state, span):
            break
        if learning and not span:
            pool(state)
        better = _better(table, state, home, span)
        if better != STAY:
            # A known regime is believed after half a window, and a new one after a whole.
            run["strikes"][span] += 1
            if run["strikes"][span] >= (BLOCKS if better == NEW else BLOCKS // 2):
                return better, span
            break
        run["strikes"][span] = 0
        if learning:
            most = weight_now(table, home) / (run["block"] * BLOCKS ** (span + 1))
            learn_window(state, run["home"], span, 1 + 2 * most)
        if run["blocks"][span] % BLOCKS:
            break
    return STAY, 0


@inline
def _better(table: Table, state: State, home: int, span: int) -> int:
    noise = table.variance[home]
    far = window_excess(state, slot_of(table, home), span, noise)
    if not far > MARGIN:
        return _narrower(table, state, home) if span == 1 else STAY
    best, least = NEW if far > CHANGE else STAY, min(far - MARGIN, CHANGE)
    for row in range(table.head[0]["size"]):
        slot = slot_of(table, row)
        if slot and row != home:
            nearer = window_excess(state, slot, span, noise) + 1 / (table.rows[row]["count"] + 1)
            if nearer < least:
                best, least = row, nearer
    return best


@inline
def _narrower(table: Table, state: State, home: int) -> int:
    """A much narrower regime that fits the window too, so that a broad one does not keep all."""
    for row in range(table.head[0]["size"]):
        ratio = 1.0
        for j in range(len(state.row)):
            ratio = max(ratio, variance(table, state, home, j) / variance(table, state, row, j))
        slot, noise = slot_of(table, row), table.variance[row]
        if slot and ratio > 25 and window_excess(state, slot, 1, noise) == 0:
            return row
    return STAY


@helper
def move(table: Table, state: State, row: int, span: int, learning: bool) -> int:
    """Go to the regime that the windows of a span showed. Returns how many rows ago it began."""
    run = state.run[0]
    blocks = min(run["strikes"][span] + 1, run["blocks"][span])
    run["current"] = run["home"] = slot_of(table, row)
    run["away"] = 0
    for each in range(SPANS):
        run["strikes"][each] = 0
        run["blocks"][each] *= each <= span
    if learning:
        learn_window(state, run["home"], span, math.inf)
    return int(blocks * run["block"] * BLOCKS**span - 1)


@inline
def merge_alike(table: Table, state: State) -> None:
    """After a whole window, merge the regime with one that has proved to be the same."""
    run = state.run[0]
    if not (run["filled"] or run["away"] or run["blocks"][0] % BLOCKS) and run["blocks"][0]:
        _merge_first_alike(table, state)


@helper
def _merge_first_alike(table: Table, state: State) -> None:
    run = state.run[0]
    home, slot = row_of(table, run["home"]), run["home"]
    if home < 0:
        return
    longest = run["parts"] * run["block"] * BLOCKS ** (SPANS + 1)
    for row in range(table.head[0]["size"]):
        other = slot_of(table, row)
        # Two that have each lasted long stay apart, for their ids have come to mean something.
        young = min(table.rows[row]["count"], table.rows[home]["count"]) < longest
        joinable = young and other and row != home and may_join(table, home, row)
        if joinable and (
            are_alike(state, slot, other, table.variance[home])
            or _is_noise(table, state, home, row)
        ):
            join_rows(table, home, row)
            keep, gone = (slot, other) if row_of(table, slot) >= 0 else (other, slot)
            join_profiles(state, keep, gone)
            run["current"] = run["home"] = keep
            return


@helper
def _is_noise(table: Table, state: State, home: int, row: int) -> bool:
    """Whether a row never lasted a window, and is no longer a jump from the regime."""
    total, windows = 0.0, state.profiles[slot_of(table, row), 0, 0]
    for j in range(len(state.row)):
        if windows[j]:
            return False
        if table.coverage[row, j] and table.coverage[home, j] and not state.readings[j]["counter"]:
            usual = variance(table, state, home, j) / state.readings[j]["doubt"]
            total += surplus((table.center[row, j] - table.center[home, j]) ** 2, usual)
    return total < UNUSUAL**2 * math.sqrt(math.sqrt(len(state.row)))
