"""The kernel that scores samples against a baseline and decides when an alarm is on.

A sample is measured from the nearest regime in units of its limits, and the score is the largest
smoothed distance. Distances are clipped before smoothing, so that a lone spike starts no alarm and
a large fault leaves no long tail. A moving-range chart beside each reading catches added noise.

Healthy readings creep. A slow average of each distance is therefore forgiven, as far as the
baseline's `wander`: a step alarms at one limit, and a slow ramp at that much more. The average
stands still while its own reading is off, so a fault is not learned.
"""

import math

import numpy as np

from shoal_algorithms.arrays import Bools, Floats
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.moments import updated_moments
from shoal_algorithms.monitor.stays import Records

ALONE, GIVEN_OTHERS = 0, 1  # the two charts of a reading
# The rows of `memory`. From FORMER on, there are two of each: one for each chart.
LAST, RUN, FORMER, DISTANCE, CREEP, SMOOTHED, EXCESS, RANGE = 0, 1, 2, 4, 6, 8, 10, 12
MEMORY_ROWS = 14
# The rows of `moments` for one regime. RESIDUALS sums the squared distances GIVEN_OTHERS.
COUNT, MEAN, VARIANCE, RESIDUALS = 0, 1, 2, 3
MOMENT_ROWS = 4

SMOOTHING, RANGE_SMOOTHING, CREEP_SMOOTHING = 0.1, 0.05, 0.01
RANGE_LIMIT = 1.9  # of the chart's limit: for plain noise, over twice the mean step
MISFIT_SCALE = 16.0
MAX_SCORE = 1000.0

_CLIP, _MOST_RANGE = 2.5, 1.25
_AT_ONCE = 5.0  # limits, past which a single sample scores over 1
_STAYING, _SETTLED = 3.0, 0.6  # within these limits and under this score, the regime holds
_ON_SAMPLES = 3
_CALM = 0.8  # the score under which calm builds up, the faster the lower
_CALM_NEEDED, _MOST_CALM_NEEDED = 3.0, 12.0  # in samples that are exactly on centre
# An alarm that returns within this many times the calm needed, over its peak, then needs more.
_RELAPSE, _CLEAR_PEAK = 40.0, 4.0
_FADE = 0.99  # of a missing reading's smoothed distance
_TINY = 1e-30  # keeps a fading average from becoming denormal, which is slow

STATE = np.dtype(
    [
        ("abnormal", "?"),
        ("stuck", "?"),
        ("silent", "?"),
        ("regime", "<i8"),
        ("over", "<i8"),  # samples in a row that scored over 1
        ("calm", "<f8"),  # built up in an alarm
        ("calm_needed", "<f8"),
        ("wary", "<f8"),  # samples for which a new alarm would still be a relapse
        ("cause", "<i8", (2,)),  # where in `memory` the chart is that last scored over 1
        ("score", "<f8"),
        ("peak", "<f8"),
        ("clock", "<f8"),
        ("former_clock", "<f8"),
        ("gap", "<f8"),  # the clock's latest step
        ("blanks", "<i8"),  # samples in a row with no reading
    ],
    align=True,
)


@kernel(allocates=True)
def smooth(values: Floats, share: float) -> Floats:
    smoothed, level = np.empty_like(values), 0.0
    for i in range(len(values)):
        level += share * (values[i] - level)
        smoothed[i] = level
    return smoothed


@kernel
def score_samples(
    states: Records,
    memory: Floats,
    moments: Floats,
    center: Floats,
    inverse_limit: Floats,
    wander: Floats,
    weights: Floats,
    frozen_after: Floats,
    rest: Floats,
    silent_after: float,
    x: Floats,
    times: Floats,
    scores: Floats,
    alarms: Bools,
    start: int,
) -> int:
    """Score x from row `start`. Returns the first row that starts or ends an alarm, or len(x)."""
    state, charts = states[0], 2 if weights.shape[1] else 1
    for i in range(start, len(x)):
        sample = x[i]
        if not _measure_nearest(state, memory, center, inverse_limit, weights, sample):
            scores[i], alarms[i] = math.nan, state["abnormal"] or state["stuck"]
            state["blanks"] += 1
            continue
        score, agrees = _smooth_distances(state, memory, wander, charts, sample)
        stuck = _count_runs(memory, frozen_after[state["regime"]], rest, sample)
        cause = abs(memory[state["cause"][0], state["cause"][1]])
        # A moving range rests at half its limit and not at 0, so its square stands for it.
        abnormal = _decide(state, score, cause**2 if state["cause"][0] >= RANGE else cause)
        if score > 1:
            if first := state["over"] == 1 and not state["abnormal"]:
                moments.fill(0.0)
                state["peak"] = 0.0
            state["peak"] = max(state["peak"], score)
            if agrees or first:
                regime = state["regime"]
                _add_moments(moments[regime], memory, inverse_limit[regime, GIVEN_OTHERS], sample)
        _advance(state, times[i], silent_after)
        silence = state["silent"] or silent_after < state["gap"] < math.inf
        changed = silence or abnormal != state["abnormal"] or (stuck > 1) != state["stuck"]
        state["abnormal"], state["stuck"] = abnormal, stuck > 1
        state["score"] = max(score, min(stuck, _CLIP)) if stuck > 1 else score
        scores[i], alarms[i] = state["score"], abnormal or stuck > 1
        if changed:
            return i
        state["blanks"] = 0
    return len(x)


@inline
def _advance(state: np.void, time: float, silent_after: float) -> None:
    """Move the clock up to `time`. A leap that this sample does not follow was a wrong time."""
    if state["gap"] > silent_after and 0 <= time - state["former_clock"] <= silent_after:
        state["clock"] = state["former_clock"]
    state["former_clock"], state["gap"] = state["clock"], time - state["clock"]
    if state["gap"] > 0:
        state["clock"] = time


@inline
def _measure_nearest(
    state: np.void, memory: Floats, center: Floats, inverse: Floats, weights: Floats, sample: Floats
) -> bool:
    """Put the distances from the nearest regime in `memory`. False if there is no reading."""
    missing = 0
    for value in sample:
        missing += math.isnan(value)
    if missing == len(sample):
        return False
    regressed = weights.shape[1] > 0 and not missing
    nearest = measured = first = state["regime"]
    _measure(memory, center, inverse, weights, sample, first, regressed)
    # Where regimes overlap, noise would pick among them and bias the distances.
    if len(center) == 1 or (state["score"] < _SETTLED and _all_within(memory, _STAYING)):
        return True
    least = _misfit_measured(memory)
    for regime in range(len(center)):
        if regime != first and _misfit_alone(center, inverse, sample, regime) < least:
            _measure(memory, center, inverse, weights, sample, regime, regressed)
            measured, misfit = regime, _misfit_measured(memory)
            if misfit < least:
                nearest, least = regime, misfit
    if measured != nearest:
        _measure(memory, center, inverse, weights, sample, nearest, regressed)
    state["regime"] = nearest
    return True


@inline(fastmath=True)
def _misfit(distance: float) -> float:
    """A square that levels off (Geman and McClure), so that one wild reading picks no regime."""
    return distance * distance / (MISFIT_SCALE + distance * distance)


@inline(fastmath=True)
def _misfit_alone(center: Floats, inverse: Floats, sample: Floats, regime: int) -> float:
    misfit = 0.0
    for j in range(len(sample)):
        distance = (sample[j] - center[regime, j]) * inverse[regime, ALONE, j]
        misfit += 0.0 if math.isnan(distance) else _misfit(distance)
    return misfit


@helper(fastmath=True)
def _misfit_measured(memory: Floats) -> float:
    misfit = 0.0
    for chart in range(2):
        for distance in memory[DISTANCE + chart]:
            misfit += _misfit(distance)
    return misfit


@inline
def _all_within(memory: Floats, limits: float) -> bool:
    beyond = 0
    for chart in range(2):
        for j in range(memory.shape[1]):
            beyond += abs(memory[DISTANCE + chart, j]) > limits
    return not beyond


@helper(fastmath=True)
def _measure(
    memory: Floats,
    center: Floats,
    inverse: Floats,
    weights: Floats,
    sample: Floats,
    regime: int,
    regressed: bool,
) -> None:
    for j in range(len(sample)):
        distance = (sample[j] - center[regime, j]) * inverse[regime, ALONE, j]
        memory[DISTANCE + ALONE, j] = 0.0 if math.isnan(distance) else distance
    for j in range(weights.shape[1]):
        residual = 0.0
        if regressed and inverse[regime, GIVEN_OTHERS, j]:
            for other in range(len(sample)):
                residual += weights[regime, j, other] * (sample[other] - center[regime, other])
        memory[DISTANCE + GIVEN_OTHERS, j] = residual * inverse[regime, GIVEN_OTHERS, j]


@inline
def _smooth_distances(
    state: np.void, memory: Floats, wander: Floats, charts: int, sample: Floats
) -> tuple[float, bool]:
    """The score, and whether this sample itself is off in the way that the score says."""
    highest = farthest = 0.0
    creeps_within = _CALM if state["abnormal"] else 1.0
    for chart in range(charts):
        for j in range(len(sample)):
            distance, former = memory[DISTANCE + chart, j], memory[FORMER + chart, j]
            level, moving = memory[SMOOTHED + chart, j], memory[RANGE + chart, j]
            creep = memory[CREEP + chart, j]
            forgiven = min(max(creep, -wander[chart, j]), wander[chart, j])
            low, high = min(forgiven, 0.0), max(forgiven, 0.0)
            if math.isnan(sample[j]):
                distance, level, moving = former, level * _FADE, moving * _FADE
            else:
                step = abs(distance - former) * (1 / RANGE_LIMIT)
                level += SMOOTHING * (min(max(distance, low - _CLIP), high + _CLIP) - level)
                moving = min(moving + RANGE_SMOOTHING * (min(step, _CLIP) - moving), _MOST_RANGE)
                farthest = max(farthest, max(distance - high, low - distance))
            excess = level - min(max(level, low), high)
            creep += CREEP_SMOOTHING * (level - creep) if abs(excess) < creeps_within else 0.0
            memory[FORMER + chart, j], memory[EXCESS + chart, j] = distance, excess
            memory[SMOOTHED + chart, j], memory[RANGE + chart, j] = level + _TINY, moving + _TINY
            memory[CREEP + chart, j] = creep
            highest = max(highest, max(abs(excess), memory[RANGE + chart, j]))
    agrees = farthest > _AT_ONCE
    for row in range(EXCESS, MEMORY_ROWS if highest > 1 or agrees else 0):
        for j in range(len(sample)):
            if abs(memory[row, j]) == highest:
                state["cause"][0], state["cause"][1] = row, j
                agrees |= row >= RANGE or memory[row - EXCESS + DISTANCE, j] / memory[row, j] > 0.3
    # As clipping levels the smoothed distance off, the sample's own takes over, to rank faults.
    trust = max(min((highest - 1) / (_CLIP - 1), 1.0), 1 / _AT_ONCE)
    return min(max(highest, farthest * trust), MAX_SCORE), agrees


@inline
def _count_runs(memory: Floats, frozen_after: Floats, rest: Floats, sample: Floats) -> float:
    """The longest run of equal readings, as a share of what its regimes allow."""
    longest = 0.0
    for j in range(len(sample)):
        if sample[j] == memory[LAST, j] and sample[j] != rest[j]:
            memory[RUN, j] += 1 / frozen_after[j]
        elif not math.isnan(sample[j]):
            memory[LAST, j], memory[RUN, j] = sample[j], 0
        longest = max(longest, memory[RUN, j])
    return longest


@inline
def _decide(state: np.void, score: float, cause: float) -> bool:
    """Whether the machine is abnormal now, with hysteresis and a delay each way."""
    state["over"] = state["over"] + 1 if score > 1 else 0
    if state["abnormal"]:
        calm = score <= 1 and cause < _CALM
        state["calm"] = state["calm"] + (1 - cause / _CALM) ** 2 if calm else 0
        state["wary"] = _RELAPSE * state["calm_needed"] / min(state["peak"], _CLEAR_PEAK)
        return bool(state["calm"] < state["calm_needed"])
    state["wary"] -= 1
    if state["over"] < _ON_SAMPLES:
        return False
    needed = min(4 * state["calm_needed"], _MOST_CALM_NEEDED)
    state["calm"], state["calm_needed"] = 0, needed if state["wary"] > 0 else _CALM_NEEDED
    return True


@helper
def _add_moments(moments: Floats, memory: Floats, inverse: Floats, sample: Floats) -> None:
    for j in range(len(sample)):
        if not math.isnan(sample[j]):
            moments[COUNT, j] += 1
            moments[MEAN, j], moments[VARIANCE, j] = updated_moments(
                moments[MEAN, j], moments[VARIANCE, j], sample[j], 1 / moments[COUNT, j]
            )
            if inverse[j]:
                moments[RESIDUALS, j] += (memory[DISTANCE + GIVEN_OTHERS, j] / inverse[j]) ** 2
