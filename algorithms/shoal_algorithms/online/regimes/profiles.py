"""A regime's profile is a Gaussian in each feature of each scale. This compares and learns them."""

import math

from shoal_algorithms.arrays import TINY, Floats
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.moments import updated_moments
from shoal_algorithms.online.regimes.constants import (
    ABRUPT,
    ACTIVITY_GUESS,
    BLUR,
    DOUBT,
    FEWEST_SAMPLES,
    FEWEST_UNMOVED,
    FREE,
    HOPS,
    LEVEL_FLOOR,
    LEVEL_GUESS,
    PARTED,
    PRIOR,
    TELLING,
)
from shoal_algorithms.online.regimes.state import NONE, SINGLE, State
from shoal_algorithms.online.regimes.windows import describe_window, hop_of


@inline
def describe(state: State, scale: int, end: int, features: Floats) -> None:
    """Write to `features` those of the window of this scale that ends at a row of the memory.

    They are NaN if that is 0.
    """
    entry = state.scales[scale]
    window = state.samples[max(end - entry["length"], 0) : end]
    span = state.readings["span"]
    describe_window(window, span, state.sums, features[entry["first"] : entry["end"]])


@inline
def window_ends(state: State, scale: int, age: int) -> bool:
    """Whether a window of this scale ends at this row of a stay, and lies within it."""
    length = state.scales[scale]["length"]
    return bool(age >= length and age % hop_of(length) == 0)


@helper
def add_window(state: State, slot: int, scale: int) -> None:
    """Add the latest window to a profile."""
    for f in range(state.scales[scale]["first"], state.scales[scale]["end"]):
        for j in range(len(state.readings)):
            value, own = state.features[f, j], state.profiles[slot, f, j]
            if not math.isnan(value):
                own["count"] += 1
                moments = updated_moments(own["mean"], own["variance"], value, 1 / own["count"])
                own["mean"], own["variance"] = moments


@kernel
def learn_memory(state: State, start: int) -> None:
    """Add the remembered rows from `start` on to the profiles of their regimes."""
    age = 0
    for i in range(start, state.progress[0]["stored"]):
        slot = state.marks[i]["slot"]
        same = i > start and state.marks[i]["follows"] and slot == state.marks[i - 1]["slot"]
        age = age + 1 if same else 1
        for scale in range(len(state.scales)):
            if slot != NONE and window_ends(state, scale, age):
                describe(state, scale, i + 1, state.features)
                add_window(state, slot, scale)


@inline
def _variance(state: State, slot: int, scale: int, f: int, j: int) -> float:
    """Of a feature's next value. It is wider while the regime has shown few windows."""
    own, entry = state.profiles[slot, f, j], state.scales[scale]
    if scale == SINGLE:
        return float(own["variance"] * (1 + (DOUBT / own["count"]) ** 2))
    guess = (ACTIVITY_GUESS * entry["floor"]) ** 2
    if f == entry["first"]:
        guess = LEVEL_GUESS**2 * state.profiles[slot, 0, j]["variance"]
    n = own["count"] / HOPS  # the windows overlap
    return float((n * own["variance"] + PRIOR * guess) / (n + PRIOR) * (1 + HOPS / n))


@inline
def squared_z(state: State, slot: int, scale: int, f: int, j: int, gap: float) -> float:
    """The squared z-score of a gap in one feature, or NaN if the regime cannot say."""
    entry, own = state.scales[scale], state.profiles[slot, f, j]
    fewest = FEWEST_SAMPLES if own["variance"] else FEWEST_UNMOVED
    if own["count"] < (fewest if scale == SINGLE else 1):
        return math.nan
    floor = LEVEL_FLOOR * state.readings[j]["span"]
    if f != entry["first"]:
        floor = entry["floor"] * state.progress[0]["tolerance"]
    return float(gap * gap / (_variance(state, slot, scale, f, j) + floor * floor + TINY))


@inline
def _gap(state: State, slot: int, f: int, j: int) -> float:
    return float(abs(state.features[f, j] - state.profiles[slot, f, j]["mean"]))


@inline
def leapt_gap(state: State, slot: int, f: int, j: int) -> float:
    """As much of a gap as came abruptly. A reading that has only wandered there is no news."""
    gap, leap = _gap(state, slot, f, j), abs(state.features[f, j] - state.before[f, j])
    return gap if math.isnan(leap) else min(gap, leap / ABRUPT)


@inline
def _excess(square: float) -> float:
    return max(square - FREE**2, 0.0)


@helper
def misfit(state: State, slot: int, scale: int) -> float:
    """How far the latest window is from a regime: about z for one feature that is off by z.

    Features that agree add nothing, so that one which does not is seen among hundreds. It is NaN,
    and so past no limit, if the regime can judge no feature.
    """
    total, used = 0.0, 0
    for f in range(state.scales[scale]["first"], state.scales[scale]["end"]):
        for j in range(len(state.readings)):
            each = squared_z(state, slot, scale, f, j, _gap(state, slot, f, j))
            if not math.isnan(each):
                total, used = total + _excess(each), used + 1
    return math.sqrt(total / math.sqrt(used))


@helper
def abrupt_misfit(state: State, slot: int, scale: int) -> float:
    """The same, without what has wandered, unless that tells regimes apart.

    The present regime's windows may wander in any reading.
    """
    total, used, strict = 0.0, 0, scale == SINGLE or slot != state.progress[0]["slot"]
    for f in range(state.scales[scale]["first"], state.scales[scale]["end"]):
        for j in range(len(state.readings)):
            tells = strict and state.readings[j]["telling"] <= scale
            gap = _gap(state, slot, f, j) if tells else leapt_gap(state, slot, f, j)
            each = squared_z(state, slot, scale, f, j, gap)
            if not math.isnan(each):
                total, used = total + _excess(each), used + 1
    return math.sqrt(total / math.sqrt(used))


@kernel
def note_telling(state: State, slot: int, scale: int) -> None:
    """Mark the readings in which the latest window has leapt farthest from a regime."""
    first, end, most = state.scales[scale]["first"], state.scales[scale]["end"], 0.0
    for f in range(first, end):
        for j in range(len(state.readings)):
            each = squared_z(state, slot, scale, f, j, leapt_gap(state, slot, f, j))
            most = most if math.isnan(each) else max(most, each)
    for f in range(first, end):
        for j in range(len(state.readings)):
            each = squared_z(state, slot, scale, f, j, leapt_gap(state, slot, f, j))
            if each >= TELLING**2 * most:
                state.readings[j]["telling"] = min(state.readings[j]["telling"], scale)


@helper
def log_ratio(state: State, slot: int, rival: int, scale: int) -> float:
    """Twice the log likelihood ratio for `rival`, in the features that tell the two apart."""
    total = 0.0
    for j in range(len(state.readings)):
        if state.readings[j]["telling"] <= scale:
            for f in range(state.scales[scale]["first"], state.scales[scale]["end"]):
                total += _favour(state, slot, rival, scale, f, j)
    return total


@inline
def _favour(state: State, slot: int, rival: int, scale: int, f: int, j: int) -> float:
    ours, theirs = state.profiles[slot, f, j], state.profiles[rival, f, j]
    value = state.features[f, j]
    if not (ours["count"] and theirs["count"]) or math.isnan(value):
        return 0.0
    own, other = ours["variance"], theirs["variance"]
    if scale != SINGLE:
        own, other = _variance(state, slot, scale, f, j), _variance(state, rival, scale, f, j)
    low, high = min(ours["mean"], theirs["mean"]), max(ours["mean"], theirs["mean"])
    if high - low <= PARTED * (math.sqrt(own) + math.sqrt(other)):
        return 0.0
    # Beyond either mean the nearer regime wins, however narrow it is.
    value, blur = min(max(value, low), high), (BLUR * (high - low)) ** 2 + TINY
    return float(
        (value - ours["mean"]) ** 2 / (own + blur) - (value - theirs["mean"]) ** 2 / (other + blur)
    )


@helper
def deviance(state: State, slot: int) -> float:
    """Twice the negative log likelihood of the latest sample alone, but for a constant."""
    total = 0.0
    for j in range(len(state.readings)):
        own, floor = state.profiles[slot, 0, j], LEVEL_FLOOR * state.readings[j]["span"]
        variance = own["variance"] + floor * floor + TINY
        if own["count"] and not math.isnan(state.features[0, j]):
            total += _gap(state, slot, 0, j) ** 2 / variance + math.log(variance)
    return total
