"""The rows that `regimes` remembers, and what the signal layer makes of them.

When the memory is full, the regimes with the most rows lose their oldest. So a rare regime stays
in view however long the machine is idle.
"""

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints, Singles
from shoal_algorithms.online.clusters import ESTABLISHED
from shoal_algorithms.online.regimes.constants import LEVEL_FLOOR
from shoal_algorithms.online.regimes.state import FIRST_LOOK, MARK, NEVER, State, capacity
from shoal_algorithms.online.table import Records
from shoal_algorithms.signal.readings import clean, find_totals, measure, unclean, without_spikes


def remembered(state: State) -> tuple[Floats, Records]:
    """The clean rows (n, d) in raw units, and a view of their marks."""
    n = state.progress["stored"][0]
    return state.samples[:n] + state.readings["origin"], state.marks[:n]


def seqs_of(marks: Records) -> Ints:
    """Numbers that are consecutive where the rows were."""
    return np.cumsum(2 - marks["follows"].astype(np.int64))


def with_rows(state: State, samples: Singles, marks: Records) -> State:
    """With these rows, less their origin, in place of those remembered, and room for more."""
    size = min(max(1 << len(marks).bit_length(), FIRST_LOOK), capacity(state))
    empty = np.zeros((size, samples.shape[1]), np.float32)
    state = state._replace(samples=empty, marks=np.zeros(size, MARK))
    state.samples[: len(marks)], state.marks[: len(marks)] = samples, marks
    state.progress["stored"] = len(marks)
    return state


def make_room(state: State) -> State:
    n = state.progress["stored"][0]
    return with_rows(state, *thinned(state.samples[:n], state.marks[:n], capacity(state)))


def thinned(samples: Singles, marks: Records, most: int) -> tuple[Singles, Records]:
    """All if there are fewer than `most`. Otherwise the latest quarter, and half of the others."""
    if len(marks) < most:
        return samples, marks
    older = marks["slot"][: -(most // 4)] + 1  # so that NONE can be counted
    counts = np.bincount(older)
    quota = _water_level(counts, most // 2)
    keep = np.ones(len(marks), np.bool_)
    for slot in np.flatnonzero(counts > quota):
        keep[np.flatnonzero(older == slot)[: counts[slot] - quota]] = False
    return only(samples, marks, keep)


def _water_level(counts: Ints, total: int) -> int:
    """The highest cap on each of the `counts` that leaves at most `total` in all."""
    left = np.minimum.outer(counts, np.arange(total + 1)).sum(axis=0)
    return int(np.searchsorted(left, total, "right")) - 1


def only(samples: Singles, marks: Records, keep: Bools) -> tuple[Singles, Records]:
    marks = marks.copy()
    marks["follows"][1:] &= keep[:-1]
    return samples[keep], marks[keep]


def review_readings(state: State) -> None:
    """Have the signal layer judge the readings again, and drop the spikes that it finds."""
    readings, x = state.readings, remembered(state)[0]
    was = readings["total"].copy()
    levels = unclean(x, was, np.nan_to_num(readings["last"])) if was.any() else x
    total = find_totals(levels)
    if (changed := total != was).any():
        x[:, changed] = clean(levels, total, np.full(len(total), np.nan))[:, changed]
        readings["total"], readings["telling"][changed] = total, NEVER
        readings["origin"][changed] = np.where(total, 0, np.nan_to_num(readings["last"]))[changed]
        state.samples[: len(x), changed] = (x - readings["origin"])[:, changed]
        state.profiles[..., changed], state.scales["run"] = 0, 0
    measure_spans(state, x)
    settled = max(len(x) - int(state.scales["run"][0]), 0)  # a run may yet become a regime
    spikes = np.isnan(without_spikes(x, readings["span"]))[:settled]
    state.samples[:settled][spikes] = np.nan


def measure_spans(state: State, x: Floats) -> None:
    """Take each reading's range from x (n, d), and move the profiles' activity to its floor."""
    readings, activity = state.readings, np.ones(state.profiles.shape[1], np.bool_)
    single = state.profiles[:, 0]  # a regime that is not in the memory is in the range too
    means = np.where(single["count"] >= ESTABLISHED, single["mean"], np.nan)
    between = np.fmax.reduce(means, initial=np.nan) - np.fmin.reduce(means, initial=np.nan)
    span = np.fmax(measure(x, readings["total"])[1], between)
    activity[state.scales["first"]] = False
    old, new = LEVEL_FLOOR * readings["span"], LEVEL_FLOOR * span
    means = state.profiles["mean"][:, activity]
    sizes = np.maximum(np.exp(means) - old, 0) + new
    state.profiles["mean"][:, activity] = np.log(sizes, means, where=sizes > 0)
    readings["span"] = span
