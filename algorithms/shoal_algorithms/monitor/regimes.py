"""The regimes of a baseline, found by cutting it wherever one reading has a clear valley.

This is top-down histogram thresholding (Ohlander, Price and Reddy, 1978). It leaves a slow trend
or an oscillation whole, where k-means would cut it into slices too narrow to judge by.
"""

from itertools import pairwise

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints

MAX_REGIMES = 32
MIN_SAMPLES = 10

_BINS = 64
_VALLEY = 0.1  # of the lower of the peaks on its two sides
_APART = 3.0  # the distance between the sides' means, over the sum of their deviations
_FEW_VALUES = 6  # a converter's level may flicker in its last digits
_SHORTEST_STAYS = 10  # samples, on average, for the levels of a coarse reading to be regimes


def find_regimes(x: Floats) -> list[Ints]:
    """The rows of each regime in x (n, d), which is in time order and has no gaps."""
    whole: list[Ints] = []
    pending = [np.arange(len(x))]
    while pending and len(whole) + len(pending) < MAX_REGIMES:
        rows = pending.pop(0)
        cuts = (_best_cut(values) for values in x[rows].T.copy())
        apart, below = max(cuts, key=lambda cut: cut[0])
        if apart > _APART:
            pending += rows[below], rows[~below]
        else:
            whole.append(rows)
    return sorted(whole + pending, key=lambda rows: int(rows[0]))


def resolution(values: Floats) -> float:
    """The smallest step between two values, or 0 if all are the same."""
    return _smallest_step(np.sort(values))


def _smallest_step(ordered: Floats) -> float:
    steps = np.diff(ordered)
    return float(steps.min(where=steps > 0, initial=steps.max(initial=0)))


def _best_cut(values: Floats) -> tuple[float, Bools]:
    """How far apart the sides of the clearest valley are, and which values lie below it."""
    best = 0.0, np.zeros(0, np.bool_)
    ordered = np.sort(values)
    edges = np.linspace(ordered[0], ordered[-1], _BINS + 1)
    places = np.append(np.searchsorted(ordered, edges[:-1]), len(values))
    counts = np.convolve(np.diff(places), np.ones(3), "same")
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    valley = (counts <= _VALLEY * peaks) & (peaks >= MIN_SAMPLES / 2)
    bounds = np.flatnonzero(np.diff(valley, prepend=False, append=False)).reshape(-1, 2)
    if not len(bounds):
        return best
    hills = np.split(ordered, places[bounds.sum(axis=1) // 2])
    if len(hills := [hill for hill in hills if len(hill) >= MIN_SAMPLES]) < 2:
        return best
    # A sensor that rounds has a valley between every two levels, and may flicker across it.
    rounding = min(_smallest_step(ordered) ** 2 / 12, float(np.mean(np.diff(values) ** 2)))
    for low, high in pairwise(hills):
        width = np.sqrt(low.var() + rounding) + np.sqrt(high.var() + rounding)
        apart = float((high.mean() - low.mean()) / width) if width else 0.0
        if apart <= best[0]:
            continue
        below = values < (low[-1] + high[0]) / 2
        crossings = np.count_nonzero(below[1:] != below[:-1])
        lasting = crossings * _SHORTEST_STAYS / 2 <= min(below.sum(), (~below).sum())
        if lasting or not (_is_one_level(low) or _is_one_level(high)):
            best = apart, below
    return best


def _is_one_level(ordered: Floats) -> bool:
    """Whether it has a handful of values, or its middle half is far narrower than a bell's."""
    quarter = len(ordered) // 4
    narrow = ordered[-quarter] - ordered[quarter] <= ordered.std() / 2
    return bool(narrow or np.count_nonzero(np.diff(ordered)) < _FEW_VALUES)
