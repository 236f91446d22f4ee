"""The features of a window of rows: each reading's level, and its activity in each octave.

Activity is the log of the mean size of the Haar wavelet's detail, so a vibration or a movement
counts as much as a level. A window of one sample has only its levels.
"""

import math

import numpy as np

from shoal_algorithms.arrays import Floats, Singles
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.online.regimes.constants import (
    ACTIVITY_FLOOR,
    HOPS,
    LEVEL_FLOOR,
    LONGEST_LAG,
    MANY_READINGS,
)

WILDEST = 1e6  # ranges from the typical value; one beyond would drown the others in a long sum


def count_features(length: int, d: int) -> int:
    """For each of d readings: its level, and the octaves that fit a few times into the window."""
    longest_lag = min(length // HOPS, LONGEST_LAG if d <= MANY_READINGS else 1)
    return 1 + longest_lag.bit_length()


def noise_floors(length: int, span: Floats) -> Floats:
    """The least difference (features, d) that counts, for readings of this `span` (d,)."""
    floors = np.empty((count_features(length, len(span)), len(span)))
    floors[0], floors[1:] = LEVEL_FLOOR * span, activity_floor(length)
    return floors


def activity_floor(length: int) -> float:
    return float(ACTIVITY_FLOOR * (64 / length) ** (1 / 3))


@kernel
def hop_of(length: int) -> int:
    return max(length // HOPS, 1)


@helper
def describe_window(rows: Singles, span: Floats, sums: Floats, features: Floats) -> None:
    """Write the `features` (any, d) of `rows` (n, d). `sums` is scratch, longer than n."""
    for j in range(rows.shape[1]):
        n, total, sums[0] = 0, 0.0, 0.0
        for i in range(len(rows)):
            if not math.isnan(rows[i, j]):
                n, total = n + 1, total + rows[i, j]
                sums[n] = total
        for feature in range(len(features)):
            features[feature, j] = _feature(sums[: n + 1], len(rows), feature, span[j])


@kernel(allocates=True)
def describe_windows(columns: Singles, length: int, span: Floats, out: Singles) -> None:
    """Write the features (any, d, windows) of the windows of d readings (d, n), one hop apart."""
    hop, n = hop_of(length), columns.shape[1]
    sums, present = np.zeros(n + 1), np.zeros(n + 1, np.int64)
    for j in range(len(columns)):
        count, total, most = 0, 0.0, WILDEST * span[j]
        for i in range(n):
            if not math.isnan(columns[j, i]):
                count, total = count + 1, total + min(max(columns[j, i], -most), most)
                sums[count] = total
            present[i + 1] = count
        for feature in range(len(out)):
            for window in range(out.shape[2]):
                own = sums[present[window * hop] : present[window * hop + length] + 1]
                out[feature, j, window] = _feature(own, length, feature, span[j])


@inline
def _feature(sums: Floats, length: int, feature: int, span: float) -> float:
    """From the cumulative sums of a window's values. It is NaN unless most of them are present."""
    n = len(sums) - 1
    if 2 * n <= length:
        return math.nan
    if not feature:
        return float((sums[n] - sums[0]) / n)
    size = _mean_detail(sums, 1 << (feature - 1)) + LEVEL_FLOOR * span
    return math.log(size) if size > 0 else math.nan


@inline(fastmath=True)
def _mean_detail(sums: Floats, lag: int) -> float:
    """How far the means of neighbouring runs of `lag` values differ, from cumulative sums."""
    count, total = len(sums) - 2 * lag, 0.0
    early, middle, late = sums[:count], sums[lag : lag + count], sums[2 * lag :]
    for i in range(count):
        total += abs(late[i] - 2 * middle[i] + early[i])
    return total / (count * lag)
