"""What each reading is like, judged from many rows, and how it is passed on.

A running total says by its level only how late it is, so its rise is passed on in its place.
"""

import math

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Singles
from shoal_algorithms.compiling import helper, inline, kernel

SPIKES = 400  # at each end of a reading's range, one value in so many may be a spike
FEWEST_SPIKES = 2
WILD = 2.0  # ranges from the median, past which a value is a spike unless it lasts
PRECISION = 1e-5  # of its range: a smaller difference comes from arithmetic, and not from a gauge
LEAST_STEPS = 20  # of its rounding that a reading's range counts as, so that one step is no gap
FINE = 16  # steps from zero, past which a reading is a gauge's
BLIP = 3  # samples
FLICKER = 0.25  # the share of its values that last only that long, in a gauge that flickers
FEW_STEPS = 2.5  # a switch that goes through its positions in turn has no more
HELD_STEPS = 64  # the same for the changes of a slow sensor, which are all noise
SHORTEST_HOLD, LONGEST_HOLD = 1.5, 24  # samples for which such a sensor has one value, on average
FEWEST_RISES = 12  # that show a running total
LARGEST_RISE = 0.25  # of all that a total has risen: a larger one is a step between two levels
RESTART = 0.1  # a total that falls to under this share of its value has started again


def clean(x: Floats, total: Bools, last: Floats) -> Floats:
    """The rows x (n, d) with each total as its rise. `last` (d,) is kept at the latest values."""
    rows, latest = np.empty(x.shape), np.array(last)
    _clean_rows(np.ascontiguousarray(x), np.ascontiguousarray(total), latest, rows)
    last[:] = latest
    return rows


def cleaned(x: Floats) -> tuple[Floats, Floats]:
    """All of the rows x (n, d), clean and without spikes, and each reading's span (d,)."""
    total = find_totals(x)
    rows = clean(x, total, np.full(len(total), np.nan))
    span = measure(rows, total)[1]
    return without_spikes(rows, span), span


def find_totals(x: Floats) -> Bools:
    """Which readings (d,) of rows in time order are running totals, counters or clocks."""
    total = np.empty(x.shape[1], np.bool_)
    _find_totals(np.ascontiguousarray(x), total)
    return total


def measure(x: Floats, total: Bools | None = None) -> tuple[Floats, Floats]:
    """The step (d,) and the span (d,) of clean rows x (n, d), of which some may be totals'.

    The step is what a reading is rounded to, or 0 if its levels are exact states. The span is its
    range without spikes.
    """
    step, span = np.zeros((2, x.shape[1]))
    columns = np.ascontiguousarray(x.T, np.float64)
    total = np.zeros(len(step), np.bool_) if total is None else np.ascontiguousarray(total)
    _measure(columns, np.sort(columns), total, step, span)
    return step, span


def unclean(rows: Floats, total: Bools, last: Floats) -> Floats:
    """The rows (n, d) with each total as its level again, had it never started over."""
    x, risen = rows.copy(), np.nancumsum(rows[:, total], axis=0)
    x[:, total] = np.where(np.isnan(rows[:, total]), np.nan, risen - risen[-1:] + last[total])
    return x


def without_spikes(x: Floats, span: Floats) -> Floats:
    """Clean rows x (n, d), with NaN for each value or pair of values far outside its range."""
    if not len(x):
        return x
    wild = np.abs(x - typical_row(x)) > WILD * span
    if not wild.any():
        return x
    triples = wild[:-2] & wild[1:-1] & wild[2:]
    for start in range(3):
        wild[start : start + len(triples)] &= ~triples
    return np.where(wild, np.nan, x)


def typical_row(x: Floats) -> Floats:
    """The median (d,) of some of the rows x (n, d), with 0 for a reading that they lack."""
    some = np.sort(x[:: len(x) // SPIKES + 1].T)
    typical, seldom = medians(some), np.isnan(some[:, some.shape[1] // 2])
    if seldom.any():  # fields may take turns, and so be missed
        typical[seldom] = medians(np.sort(x[:, seldom].T))
    return typical


def medians(ordered: Floats | Singles) -> Floats:
    """Of each row of sorted values, or 0 where all are missing."""
    middles = ordered[:, ordered.shape[1] // 2].astype(np.float64)
    for row in np.isnan(ordered[:, -1]).nonzero()[0].tolist():  # NaN is sorted last
        present = ordered[row].searchsorted(np.nan)
        middles[row] = ordered[row, present // 2] if present else 0.0
    return middles


@inline
def clean_row(x: Floats, total: Bools, last: Floats, row: Floats) -> None:
    """Write sample x (d,) to `row`. A total's rise is missing where it starts, or starts again."""
    for j in range(len(x)):
        restarts = total[j] and _restarts(last[j], x[j])
        row[j] = math.nan if restarts else x[j] - (last[j] if total[j] else 0.0)
        if not math.isnan(x[j]):  # what looks like a restart may be one bad poll
            last[j] = math.nan if restarts else x[j]


@inline
def _restarts(before: float, value: float) -> bool:
    return abs(value) < RESTART * before


@kernel
def _clean_rows(x: Floats, total: Bools, last: Floats, rows: Floats) -> None:
    for i in range(len(x)):
        clean_row(x[i], total, last, rows[i])


@kernel
def _find_totals(x: Floats, total: Bools) -> None:
    for j in range(x.shape[1]):
        total[j] = _is_total(x[:, j])


@helper
def _is_total(values: Floats) -> bool:
    """Whether it keeps rising by small parts of the whole, and falls only to start again."""
    last, risen, largest, rises, restarts = math.nan, 0.0, 0.0, 0, 0
    for value in values:
        if value > last:
            risen, largest, rises = risen + value - last, max(largest, value - last), rises + 1
        elif _restarts(last, value):
            restarts, last = restarts + 1, math.nan
            continue
        elif value < last:
            return False
        if not math.isnan(value):
            last = value
    return rises >= FEWEST_RISES * (1 + restarts) and largest <= LARGEST_RISE * risen


@kernel
def _measure(columns: Floats, ordered: Floats, total: Bools, step: Floats, span: Floats) -> None:
    """`columns` (d, n) has each reading's values, and `ordered` the same sorted, NaN last."""
    for j in range(len(ordered)):
        values, least = ordered[j, : count_present(ordered[j])], math.inf
        if not len(values):
            continue
        spikes = min(max(FEWEST_SPIKES, len(values) // SPIKES), (len(values) - 1) // 4)
        low, high = values[spikes], values[len(values) - 1 - spikes]
        for i in range(1, len(values)):
            if values[i] - values[i - 1] > PRECISION * (high if total[j] else high - low):
                least = min(least, values[i] - values[i - 1])
        span[j] = high if total[j] else high - low
        if least < math.inf:
            likely, surely = (True, True) if total[j] else _is_rounded(columns[j], least, low, high)
            step[j] = least if surely else 0.0
            span[j] = max(span[j], LEAST_STEPS * least if likely else 0.0)
        span[j] = max(span[j], HELD_STEPS * _held_change(columns[j], values))


@helper
def _held_change(values: Floats, ordered: Floats) -> float:
    """The typical change of a slow sensor that repeats each value until it has a new one, or 0."""
    changes, distinct, last = 0, 1, math.nan
    for value in values:
        changes += abs(value - last) > 0
        last = last if math.isnan(value) else value
    for i in range(1, len(ordered)):
        distinct += ordered[i] > ordered[i - 1]
    slow = SHORTEST_HOLD * changes < len(ordered) < LONGEST_HOLD * changes
    return _typical_change(values) if slow and distinct > changes > 1 else 0.0


@inline
def _typical_change(values: Floats) -> float:
    """The geometric mean."""
    changes, logs, last = 0, 0.0, math.nan
    for value in values:
        if abs(value - last) > 0:
            changes, logs = changes + 1, logs + math.log(abs(value - last))
        last = last if math.isnan(value) else value
    return math.exp(logs / changes)


@helper
def _is_rounded(values: Floats, step: float, low: float, high: float) -> tuple[bool, bool]:
    """Whether levels `step` apart are likely, and surely, a gauge's and not a switch's states.

    A gauge's steps are fine beside its value, or it flickers, or it creeps up and down by them.
    Flicker alone is not sure for two or three coarse levels, which may be shuffled states.
    """
    if low == 0 and high == step >= 1:  # off and on
        return False, False
    fine, several = FINE * step <= max(low, -high), high - low > FEW_STEPS * step
    coarse = step > 1 and not several
    if fine and not coarse:
        return True, True
    changes = blips = rises = leaps = 0
    last, stood = math.nan, 0
    for value in values:
        if abs(value - last) > 0:
            changes, blips, rises = changes + 1, blips + (stood <= BLIP), rises + (value > last)
            leaps, stood = leaps + (2 * abs(value - last) >= 3 * step), 0
        if not math.isnan(value):
            last, stood = value, stood + 1
    creeps = not leaps and 0 < rises < changes and several
    flickers = blips > FLICKER * changes + 1
    surely = creeps or (fine and blips > 0) or (flickers and not coarse)
    return surely or flickers, surely


@inline
def count_present(ordered: Floats) -> int:
    """How many sorted values come before the missing ones."""
    n = len(ordered)
    while n and math.isnan(ordered[n - 1]):
        n -= 1
    return n
