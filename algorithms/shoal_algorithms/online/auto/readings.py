"""Single rows of readings: how they are put together, and how far one is from a prototype."""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline
from shoal_algorithms.online.auto.constants import (
    CONTEXT,
    PRIOR,
    RECENT,
    UNUSUAL,
    WANDER,
    WANDER_SPREAD,
)
from shoal_algorithms.online.auto.state import State, slot_of
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.table import Table

TINY = 1e-200
ROUNDING = 1 / 12  # the variance of a reading rounded to steps of 1
CHANCE = 0.08  # the mean of max(z² - 4, 0) for a standard normal z


@inline
def surplus(square: float, variance: float) -> float:
    """What one feature adds to an excess: nothing within two deviations, less what chance gives."""
    return max(square / variance - 4, 0.0) - CHANCE


@inline
def assemble(state: State, x: Floats, seq: int) -> bool:
    """Put sample x (d,) into `state.row`, and say whether that is complete.

    A message with no more than half of the readings in use is joined with those before it, until
    the row has them all or one of them comes again.
    """
    given = live = waiting = 0
    again = False
    for j in range(len(x)):
        reading, here = state.readings[j], not math.isnan(x[j])
        given += here
        live += here or seq - reading["seen"] < 4 * len(x) + CONTEXT
        waiting += here or reading["pending"] > 0
        again |= here and reading["pending"] > 0
    run, whole = state.run[0], 2 * given > live
    complete = whole or again or waiting >= live
    for j in range(len(x)):
        reading, here = state.readings[j], not math.isnan(x[j])
        state.row[j] = x[j] if here or whole or not reading["pending"] else reading["last"]
        if here:
            _note(state, j, x[j], seq)
            reading["seen"] = seq
        reading["pending"] = (here or reading["pending"] > 0) and not complete
    run["repeats"] += complete
    run["parts"] = 1 if whole or not run["partial"] else run["parts"] + 1
    run["partial"] = not complete
    return complete


@inline
def _note(state: State, j: int, value: float, seq: int) -> None:
    """Follow how a reading changes: its rounding, whether it counts, and whether it leaps now."""
    reading, rows = state.readings[j], state.run[0]["rows"]
    change = value - reading["last"] if reading["seen"] else 0.0
    if change:
        size, moves = abs(change), reading["ups"] + reading["downs"]
        state.run[0]["repeats"] = 0
        # An early first change is taken for rounding if it is small beside the reading itself.
        slight = 4 * size < min(abs(value), abs(reading["last"]))
        if rows - reading["changed"] <= CONTEXT if moves else slight and rows <= 2 * CONTEXT:
            reading["slight"] = slight if size <= (reading["least"] or size) else reading["slight"]
            least, typical = reading["least"] or size, reading["typical"] or size
            reading["least"] = min(least, size)
            most = 1.25 + 32 / (moves + 1) ** 2
            reading["typical"] = min(max(size, typical / most), typical * most)
        # A total only rises. A clock also starts over, but it moves in equal steps.
        back = min(reading["ups"], reading["downs"])
        regular = 5 * back <= moves and 3 * reading["repeats"] > 2 * moves
        # Rare steps of any size but 1 are a setpoint's.
        busy = moves >= ESTABLISHED and (
            100 * moves > seq or (regular and abs(reading["change"]) == 1)
        )
        reading["counter"] = busy and (200 * back <= moves or regular)
        reading["ups"] += change > 0
        reading["downs"] += change < 0
        reading["repeats"] += abs(change - reading["change"]) < 1e-6 * size
        reading["changed"] = rows
        reading["change"] = change
    elif reading["seen"]:
        reading["tied"] = True
    # What is both large and rare is a spike.
    often = RECENT * (reading["ups"] + reading["downs"]) > PRIOR * rows
    reading["step"] = reading["least"] if reading["tied"] and (often or reading["slight"]) else 0.0
    gap = value - reading["recent"] if reading["seen"] else 0.0
    reading["recent"] = value - gap * (1 - 1 / min(rows + 1, RECENT))
    reading["scatter"] += gap * gap
    reading["successive"] += change * change
    gradual = change * change < 25 * reading["jitter"] and not state.run[0]["mixed"]
    # A reading that creeps says little about one sample, unless it has leapt.
    creep = max(1 - 2 * reading["jitter"] / (reading["within"] + TINY), reading["wander"])
    reading["doubt"] = 1 + WANDER * creep * gradual
    reading["last"] = value


@inline
def least_variance(state: State, j: int) -> float:
    """What wandering alone may add to the variance of reading j."""
    reading = state.readings[j]
    return float(WANDER_SPREAD**2 * reading["wander"] * reading["variance"] + TINY)


@inline
def variance(table: Table, state: State, row: int, j: int) -> float:
    """Of the next reading j about a row's centre. A young row borrows from the others."""
    reading, n = state.readings[j], max(table.rows[row]["count"] * table.coverage[row, j], 1.0)
    own = 0.0 if table.rules[0]["gated"] else n
    # A slow sensor holds its value for some rows, so that a short stay shows none of its noise.
    held = reading["typical"] ** 2 if reading["step"] and not state.run[0]["mixed"] else 0.0
    spread = (own * table.variance[row, j] + PRIOR * max(reading["within"], held)) / (own + PRIOR)
    spread = spread * (1 + 2 / n) + ROUNDING * reading["step"] ** 2 + least_variance(state, j)
    if slot_of(table, row) == state.run[0]["current"]:
        spread += reading["leap"] / (10 * n) ** 2
    # Like Student's t, for the stream's first few samples.
    return float(spread * reading["doubt"] * (1 + 100 / (reading["count"] + 1) ** 2))


@inline
def is_known(table: Table, state: State, row: int, j: int) -> bool:
    reading, present = state.readings[j], not math.isnan(state.row[j])
    measured = table.coverage[row, j] > 0 and reading["count"] >= 2
    return bool(present and measured and not reading["counter"])


@inline
def measure(table: Table, state: State, row: int) -> None:
    """Learn how the readings vary from `state.row`, which is of that prototype and no jump."""
    for j in range(len(state.row)):
        value, reading = state.row[j], state.readings[j]
        settled = state.run[0]["mixed"] and reading["count"] > RECENT  # each fit measures it
        if settled or math.isnan(value) or not table.coverage[row, j]:
            continue
        reading["count"] += 1
        share, n = 1 / reading["count"], table.rows[row]["count"] * table.coverage[row, j]
        whole, gap = value - reading["mean"], value - table.center[row, j]
        reading["mean"] += share * whole
        reading["variance"] = (1 - share) * (reading["variance"] + share * whole * whole)
        reading["within"] += share * (gap * gap * n / (n + 1) - reading["within"])
        change = reading["change"] if reading["changed"] == state.run[0]["rows"] else 0.0
        # The return from a spike is a large change, but no noise.
        change = min(change * change, 4 * (gap * gap + reading["within"]))
        reading["jitter"] += share * (change - reading["jitter"])


@inline
def excess(table: Table, state: State, row: int) -> float:
    """How far `state.row` is from a prototype: near 0 for its own, and z for one reading off by z.

    Readings that agree add nothing, so that one which does not is seen among hundreds.
    """
    total, used = 0.0, 0
    for j in range(len(state.row)):
        if is_known(table, state, row, j):
            gap = state.row[j] - table.center[row, j]
            total += surplus(gap * gap, variance(table, state, row, j))
            used += 1
    return math.sqrt(total / math.sqrt(math.sqrt(used))) if total > 0 else 0.0


@inline
def strained(state: State, far: float) -> float:
    """An excess, with those of the unusual rows just before it.

    Where no windows can show a lasting step, such rows add up to a jump.
    """
    run = state.run[0]
    run["strain"] = run["strain"] + far * far if far > UNUSUAL else 0.0
    return max(far, math.sqrt(run["strain"]))


@helper
def closest(table: Table, state: State) -> tuple[int, float]:
    """The prototype with the least excess, and among equals the likeliest; -1 if there is none."""
    best, least, cost = -1, math.inf, math.inf
    for row in range(table.head[0]["size"]):
        if not slot_of(table, row):
            continue
        far = excess(table, state, row)
        if far < least + 1:
            own = _cost(table, state, row)
            if far < least - 1 or own < cost:
                best, least, cost = row, far, own
    return best, least


@helper
def _cost(table: Table, state: State, row: int) -> float:
    """Twice the negative log likelihood of `state.row`. A provisional row is less likely."""
    total = 2.0 * max(ESTABLISHED - table.rows[row]["count"], 0)
    for j in range(len(state.row)):
        if not (math.isnan(state.row[j]) or state.readings[j]["counter"]):
            spread, gap = variance(table, state, row, j), state.row[j] - table.center[row, j]
            total += math.log(spread) + (gap * gap / spread if table.coverage[row, j] else 4.0)
    return total
