"""The strongest valley in the density of any feature, among those that are crossed abruptly.

The density is a histogram smoothed by a Gaussian kernel. A reading that only wanders has valleys
too, where it happened to move faster, but it does not leap across them.
"""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.online.regimes.constants import (
    ABRUPT,
    APART,
    BANDWIDTH,
    CONTRAST,
    EVIDENCE,
    FEWEST,
    FEWEST_CUT,
    PLAIN,
    SHARP,
    VALLEY,
    WIDEST,
)
from shoal_algorithms.signal.readings import SPIKES, count_present

BINS = 120  # over a feature's range, at most
REACH = 6  # bins that the kernel covers on each side, which is three of its deviations
NARROWEST = 4  # bandwidths in a range that has room for two peaks and a valley
KERNEL = np.exp(-((3 * np.arange(-REACH, REACH + 1) / REACH) ** 2) / 2)


class Features(NamedTuple):
    """f features of w windows, one hop apart."""

    values: Singles  # (f, w), in time order
    ordered: Singles  # (f, w), the same sorted, with NaN last
    widths: Floats  # (f,), the typical step from one window to the next that does not overlap it
    floors: Floats  # (f,), the least difference that counts
    flicker: Floats  # for single samples (f,), the greatest difference that a gauge may flicker by
    stretches: Ints  # (w,), equal for windows between which no sample was left out
    hops: int  # in a window


def most_strength(windows: float) -> float:
    """That any valley can have among so many windows which do not overlap."""
    return math.log(2) * math.log(windows / 2 / EVIDENCE)


@kernel(allocates=True)
def strongest_valley(features: Features, least: float) -> tuple[float, float, float, int]:
    """Its strength, depth, threshold and feature. The feature is -1 if none is above `least`.

    Depth is the log of the lower peak over the valley. Strength is that times the entropy of the
    two sides' shares.
    """
    best, scratch = (least, 0.0, 0.0, -1), np.empty((2, BINS + 4 * REACH))
    for feature in range(len(features.values)):
        ordered = features.ordered[feature, : count_present(features.ordered[feature])]
        fewest = max(FEWEST, len(ordered) // SPIKES)
        if len(ordered) < FEWEST_CUT:
            continue
        low, high = np.float64(ordered[fewest - 1]), np.float64(ordered[len(ordered) - fewest])
        width = BANDWIDTH * features.widths[feature]
        if features.hops == 1:  # where stays are short, the typical step is between regimes
            width = min(width, WIDEST * (high - low))
        width = max(width, features.floors[feature])
        if high - low <= NARROWEST * width:
            continue
        size = max(width / 2, (high - low) / BINS)  # of a bin; the kernel's deviation is two
        density = scratch[0, : int((high - low) / size) + 2 * REACH]
        _estimate(ordered, low - REACH * size, size, scratch[1], density)
        for at in range(1, len(density) - 1):
            depth, middle = _valley(density, at, EVIDENCE * features.hops)
            if depth < -math.log(VALLEY) or depth * math.log(2) <= best[0]:
                continue
            threshold = low + (middle - REACH) * size
            below = _count_below(ordered, threshold)
            if not fewest <= below <= len(ordered) - fewest:
                continue
            strength = depth * _entropy(below / len(ordered))
            if strength > best[0] and _parts(features, feature, ordered, below, depth):
                best = strength, depth, threshold, feature
    return best


@helper
def _estimate(ordered: Singles, start: float, size: float, counts: Floats, density: Floats) -> None:
    """Write the `density`, in values for each kernel's width, over bins of this size."""
    for at in range(len(density) + 2 * REACH):
        counts[at] = 0
    for value in ordered:
        place = (value - start) / size
        if 0 <= place < len(density):
            counts[REACH + int(place)] += 1
    for at in range(len(density)):
        height = 0.0
        for shift in range(len(KERNEL)):
            height += KERNEL[shift] * counts[at + shift]
        density[at] = height


@inline
def _valley(density: Floats, at: int, added: float) -> tuple[float, float]:
    """The depth and the middle of the valley that ends at this bin. The depth is 0 if none does."""
    if not density[at - 1] >= density[at] < density[at + 1]:
        return 0.0, 0.0
    first, left, right = at, 0.0, 0.0
    while first and density[first - 1] == density[at]:
        first -= 1
    for height in density[:at]:
        left = max(left, height)
    for height in density[at:]:
        right = max(right, height)
    return math.log(min(left, right) / (density[at] + added)), (first + at + 1) / 2


@inline
def _count_below(ordered: Singles, threshold: float) -> int:
    count = 0
    while count < len(ordered) and ordered[count] < threshold:
        count += 1
    return count


@inline
def _entropy(share: float) -> float:
    return -share * math.log(share) - (1 - share) * math.log(1 - share)


@helper
def _parts(features: Features, feature: int, ordered: Singles, below: int, depth: float) -> bool:
    """Whether the stream leaps between the lowest `below` values and the rest, and then stays.

    A plain valley in the readings needs no such proof, unless it is a gauge's flicker.
    """
    values, threshold = features.values[feature], ordered[below]
    low, low_width = _middle_and_width(ordered[:below])
    high, high_width = _middle_and_width(ordered[below:])
    apart = high - low > APART * (low_width + high_width)
    crossings, leap = _leaps(features, values, threshold, apart)
    shuffled = 2 * below * (1 - below / len(ordered))  # crossings, if there were no order
    plain = features.hops == 1 and depth > PLAIN
    unordered = 2 * (crossings + FEWEST) > shuffled
    if features.hops == 1 and unordered:
        return bool(plain and high - low > features.flicker[feature])
    if not crossings:
        return False
    if features.hops == 1 and not plain and _glides(values, threshold):
        return False
    contrast = leap / (_usual_step(features, values, threshold) * (1 + 1 / (2 * crossings)))
    return plain or contrast > SHARP or (contrast > CONTRAST and leap > ABRUPT * (high - low))


@helper
def _middle_and_width(ordered: Singles) -> tuple[float, float]:
    tenth = len(ordered) // 10
    return ordered[len(ordered) // 2], ordered[len(ordered) - 1 - tenth] - ordered[tenth]


@inline
def _leaps(features: Features, values: Singles, threshold: float, apart: bool) -> tuple[int, float]:
    """How often the threshold is crossed, and the mean step from a window before to one after.

    Where samples were left out nobody saw how it was crossed, so that counts only if the sides
    are far `apart`.
    """
    reach, crossings, total = features.hops // 2, 0, 0.0
    for at in range(len(values) - 1):
        if (values[at] < threshold) == (values[at + 1] < threshold):
            continue
        before, after = max(at - reach, 0), min(at + 1 + reach, len(values) - 1)
        leap = abs(values[after] - values[before])
        seen = features.stretches[before] == features.stretches[after]
        if (seen or apart) and not math.isnan(leap + values[at] + values[at + 1]):
            crossings, total = crossings + 1, total + leap
    return crossings, total / crossings


@helper
def _glides(values: Singles, threshold: float) -> bool:
    """Whether the steps on both sides of a crossing are as large as it is, as in a vibration."""
    across = beside = 0.0
    for at in range(1, len(values) - 2):
        before, after = values[at] - values[at - 1], values[at + 2] - values[at + 1]
        crosses = (values[at] < threshold) != (values[at + 1] < threshold)
        if crosses and not math.isnan(before + after):
            across += abs(values[at + 1] - values[at])
            beside += min(abs(before), abs(after))
    return beside > ABRUPT * across


@inline
def _usual_step(features: Features, values: Singles, threshold: float) -> float:
    """The root mean square of such steps where they cross nothing: the mean of the two sides'."""
    lag, lows, highs, low_squares, high_squares = 1 + features.hops // 2 * 2, 0, 0, 0.0, 0.0
    for at in range(len(values) - lag):
        before, after = values[at], values[at + lag]
        if features.stretches[at] != features.stretches[at + lag]:
            continue
        if before < threshold and after < threshold:
            lows, low_squares = lows + 1, low_squares + (after - before) ** 2
        elif before >= threshold and after >= threshold:
            highs, high_squares = highs + 1, high_squares + (after - before) ** 2
    return (math.sqrt(low_squares / max(lows, 1)) + math.sqrt(high_squares / max(highs, 1))) / 2
