"""A baseline's EWMA control charts, which score each sample and decide when it is abnormal.

A sample is measured from the nearest operating point in units of its limits, and the score is the
largest smoothed distance. Distances are clipped before smoothing, so that a lone spike starts no
alarm and a large fault leaves no long tail. A moving-range chart beside each catches added noise.
An alarm has an on-delay and a deadband.

Healthy readings creep. A slow average of each distance is therefore forgiven, as far as the
baseline's `max_creep`: a step alarms at one limit, and a slow ramp at that much more. The average
stands still while its own reading is off, so a fault is not learned.
"""

import math
from collections.abc import Iterable

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline, seldom
from shoal_algorithms.monitor.alarms import Cover
from shoal_algorithms.monitor.baseline import (
    ALONE,
    FEWEST_IN_RUN,
    GIVEN_OTHERS,
    KNOTS,
    Baseline,
    if_needed,
)
from shoal_algorithms.native import Native
from shoal_algorithms.online.table import Records

BELOW, ABOVE = 0, 1
SMOOTHING, RANGE_SMOOTHING, CREEP_SMOOTHING = 0.1, 0.05, 0.01
RANGE_LIMIT = 1.9  # of the chart's limit: for plain noise, over twice the mean step
CLIP = 2.5  # limits, at which a distance is cut off before it is smoothed
COARSEST = 0.01  # the most that rounding may move a reading, as a share of its size

_MAX_SCORE = 1000.0
_MOST_RANGE = 1.25  # a moving range rises no further, so that it soon falls after a fault
_AT_ONCE = 5.0  # limits, past which a single sample scores over 1
_STAYING, _SETTLED = 3.0, 0.6  # within these limits and under this score, the point holds
_MISFIT_SCALE = 16.0  # squared limits, at which a reading counts as half a misfit
_HYSTERESIS = 0.3  # the misfit by which another point must be better, if it is no fit either
_TOO_CALM = 2.0  # the misfit of being calmer than a point ever is
_ACTIVITY_FADE = 0.85  # what is left of a step after each sample
_FADING = 0.2  # the share of its chart that a reading loses before it counts as missing
_ON_SAMPLES = 3  # the on-delay
_DEADBAND = 0.5  # a chart that has passed its limit is tripped until it is back under this
_NEARLY = 0.8  # of its limit, past which a chart may be showing a fault
_TINY = 1e-30  # keeps a fading average from becoming denormal, which is slow
_EXACT = 1e-4  # of a digit; single precision is no better

# The arrays of `Charts` that are rows of its `memory`, in their order there.
_BY_FEATURE = "last", "activity", "slack"
_BY_CHART = (
    "creep",
    "forgiven",
    "former",
    "distance",
    "smoothed",
    "excess",
    "moving_range",
    "tripped",
)

_STATE = np.dtype(
    [
        ("abnormal", "?"),
        ("current", "<i8"),  # the latest point that is not just passed through
        ("passed", "<i8"),  # samples at one that is, less those since spent at `current`
        ("over", "<i8"),  # samples in a row that scored over 1
        ("sensitivity", "<f8"),
        ("score", "<f8"),  # without the sensitivity
        ("peak", "<f8"),
    ],
    align=True,
)
# What an alarm has seen of one reading on one side of one chart, while that chart was over 1.
EXCURSION = np.dtype(
    [
        ("count", "<f8"),
        ("noisy", "<f8"),  # those of them for which only the moving range was
        ("value", "<f8"),  # sums
        ("distance", "<f8"),
        ("farthest", "<f8"),
        ("second", "<f8"),
    ]
)


class Charts(Native):
    """For k points and d features. An array that would change nothing has no rows."""

    # As in the baseline
    center: Floats
    inverse_limit: Floats
    max_creep: Floats
    weights: Floats
    curves: Floats
    calmest: Floats
    passing: Floats
    digit: Floats
    fade: Floats  # (d,), what is left of a chart after a sample without its reading
    accepted: Floats  # (k, chart, side, d), distances that are normal too
    # As the latest samples have left them
    states: Records
    excursions: Records  # (k, chart, side, d)
    memory: Floats  # of which the rest are rows
    last: Floats  # (d,), each reading
    activity: Floats  # its recent largest step
    slack: Floats  # what rounding may have moved it by
    creep: Floats  # (chart, d), in limits, as are the rest
    forgiven: Floats  # the smoothed part of the distance that was accepted
    former: Floats  # the distance before this sample's
    distance: Floats
    smoothed: Floats
    excess: Floats  # of that over the creep
    moving_range: Floats
    tripped: Floats


def new_charts(baseline: Baseline) -> Charts:
    k, d = baseline.center.shape
    states = np.zeros(1, _STATE)
    states["current"], states["sensitivity"] = baseline.passing.argmax(), 1.0
    states["score"] = math.nan
    memory = np.zeros((len(_BY_FEATURE) + 2 * len(_BY_CHART), d))
    by_feature, by_chart = np.split(memory, [len(_BY_FEATURE)])
    missing_after = np.nan_to_num(baseline.missing_after, posinf=FEWEST_IN_RUN)
    return Charts(
        center=baseline.center,
        inverse_limit=1 / baseline.limit,
        max_creep=baseline.max_creep,
        weights=baseline.weights,
        curves=baseline.curves,
        calmest=baseline.calmest,
        passing=baseline.passing,
        digit=if_needed(baseline.digit, baseline.digit.any()),
        fade=1 - _FADING / missing_after,
        accepted=np.zeros((0, 2, 2, d)),
        states=states,
        excursions=np.zeros((k, 2, 2, d), EXCURSION),
        memory=memory,
        **dict(zip(_BY_FEATURE, by_feature, strict=True)),
        **dict(zip(_BY_CHART, by_chart.reshape(-1, 2, d), strict=True)),
    )


def accepting(charts: Charts, baseline: Baseline, covers: Iterable[Cover]) -> Charts:
    """With these taken as normal, in the place of those before."""
    accepted = np.zeros(charts.excursions.shape)
    for cover in covers:
        point = baseline.nearest(np.array(cover.center))
        for j, chart, side, far in cover.excursions:
            distance = far - baseline.center[point, j] if chart == ALONE else far
            distance *= (1 if side == ABOVE else -1) / baseline.limit[point, chart, j]
            accepted[point, chart, side, j] = max(accepted[point, chart, side, j], distance)
    return charts._replace(accepted=if_needed(accepted, accepted.any()))


def reset(charts: Charts) -> None:
    """End the alarm, and forget what led to it."""
    for each in charts.former, charts.distance, charts.smoothed, charts.excess:
        each[:] = 0
    charts.moving_range[:] = charts.tripped[:] = 0
    charts.states[["abnormal", "over", "score"]] = 0


@inline
def chart_sample(charts: Charts, sample: Floats) -> tuple[int, bool]:
    """Take the next sample. Returns its point, or -1 if it is blank, and whether it is astray.

    It is astray in an alarm, and where one would be had it not been accepted.
    """
    state, missing = charts.states[0], _take(charts, sample)
    if missing == len(sample):
        return -1, False
    point = state["current"]
    within = _measure(charts, sample, point)
    # Where points overlap, noise would pick among them and bias the distances.
    settled = within and state["score"] < _SETTLED and not state["passed"]
    if len(charts.center) > 1 and (not settled or _too_calm(charts, point)):
        point = _nearest(charts, sample)
        _measure(charts, sample, point)
    if len(charts.weights):
        _regress(charts, sample, point, missing > 0)
    forgiven = _forgive(charts, point) if len(charts.accepted) else 0.0
    highest, farthest = _smooth(charts, sample, missing > 0)
    # As clipping levels the smoothed distance off, the sample's own takes over, to rank faults.
    trust = _clip((highest - 1) / (CLIP - 1), 1 / _AT_ONCE, 1.0)
    state["score"] = min(max(highest, farthest * trust), _MAX_SCORE)
    state["over"] = state["over"] + 1 if state["sensitivity"] * state["score"] > 1 else 0
    if state["over"]:
        _note_excursions(charts, sample, point)
    if state["abnormal"] or state["over"] >= _ON_SAMPLES:
        state["abnormal"] = _any_tripped(charts)
    return point, state["abnormal"] or state["sensitivity"] * forgiven > _NEARLY


@inline
def rounding_of(value: float, digit: float) -> float:
    """The last digit of a value that is written more coarsely than `digit`, or else 0."""
    found = 0.0
    while 0 < digit <= COARSEST * abs(value):
        if abs(value / digit - np.rint(value / digit)) > _EXACT:
            break
        found, digit = digit, 10 * digit
    return found


@inline
def _take(charts: Charts, sample: Floats) -> int:
    """Note how coarse and how active each reading is. Returns how many are missing."""
    missing = 0
    for j in range(len(sample)):
        missing += math.isnan(sample[j])
    for j in range(len(charts.digit)):
        charts.slack[j] = rounding_of(sample[j], charts.digit[j]) / 2
    if len(charts.calmest):
        for j in range(len(sample)):
            if not math.isnan(sample[j]):
                step = abs(sample[j] - charts.last[j]) + _TINY
                charts.activity[j] = max(step, _ACTIVITY_FADE * charts.activity[j])
                charts.last[j] = sample[j]
    return missing


@helper
def _nearest(charts: Charts, sample: Floats) -> int:
    """The point to measure from. One that is only passed through serves for a while."""
    state, passing = charts.states[0], charts.passing
    current: int = state["current"]
    least = _misfit(charts, sample, current)
    passage, passage_misfit = current, math.inf
    for point in range(len(passing)):
        misfit = _misfit(charts, sample, point)
        # A faulty reading may suit another point, but the machine is likelier to be where it was.
        misfit += min(misfit, _HYSTERESIS)
        if math.isinf(passing[point]):
            if misfit < least:
                current, least = point, misfit
        elif misfit < passage_misfit:
            passage, passage_misfit = point, misfit
    state["current"] = current
    if passage_misfit >= least:
        state["passed"] = max(state["passed"] - 1, 0)
        return current
    # The count is capped, so that the point serves again soon after it was overstayed.
    state["passed"] = min(state["passed"] + 1, 2 * passing[passage])
    return passage if state["passed"] <= passing[passage] else current


@helper(fastmath=True)
def _misfit(charts: Charts, sample: Floats, point: int) -> float:
    """The sum of squares that level off at 1 (Geman and McClure): about 1 for a wild reading."""
    misfit = _TOO_CALM * _too_calm(charts, point)
    for j in range(len(sample)):
        distance = (sample[j] - charts.center[point, j]) * charts.inverse_limit[point, ALONE, j]
        square = 0.0 if math.isnan(distance) else distance * distance
        misfit += square / (_MISFIT_SCALE + square)
    return misfit


@inline
def _too_calm(charts: Charts, point: int) -> bool:
    calmer = 0
    if len(charts.calmest):
        for j in range(len(charts.activity)):
            calmer += charts.activity[j] < charts.calmest[point, j]
    return calmer > 0


@inline
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inline
def _beyond(value: float, low: float, high: float) -> float:
    """By how much it is above or below this band, and 0 within it."""
    return value - _clip(value, low, high)


@inline(fastmath=True)
def _measure(charts: Charts, sample: Floats, point: int) -> bool:
    """Note each reading's own distance from this point. Returns whether all are near."""
    far = 0
    for j in range(len(sample)):
        offset = _beyond(sample[j] - charts.center[point, j], -charts.slack[j], charts.slack[j])
        distance = offset * charts.inverse_limit[point, ALONE, j]
        charts.distance[ALONE, j] = 0.0 if math.isnan(sample[j]) else distance
        far += abs(distance) > _STAYING
    return not far


@helper(fastmath=True)
def _regress(charts: Charts, sample: Floats, point: int, partial: bool) -> None:
    """Note each reading's distance from what the others predict, if all of them came."""
    center, weights = charts.center[point], charts.weights[point]
    for j in range(len(sample)):
        charts.distance[GIVEN_OTHERS, j] = 0.0
        inverse_limit = charts.inverse_limit[point, GIVEN_OTHERS, j]
        if partial or not inverse_limit:
            continue
        predicted, slack = 0.0, charts.slack[j]
        for other in range(len(sample)):
            predicted += weights[j, other] * (sample[other] - center[other])
            slack += abs(weights[j, other]) * charts.slack[other]
        if len(charts.curves):
            predicted += _height(charts.curves[point, :, j], predicted)
        residual = _beyond(sample[j] - center[j] - predicted, -slack, slack)
        charts.distance[GIVEN_OTHERS, j] = residual * inverse_limit


@inline
def _height(curve: Floats, at: float) -> float:
    """Between its knots a curve is straight, and past its ends it goes straight on."""
    first, density, heights = curve[0], curve[1], curve[2:]
    place = (at - first) * density
    knot = int(min(place, KNOTS - 2)) if place > 0 else 0
    return float(heights[knot] + (place - knot) * (heights[knot + 1] - heights[knot]))


@helper
def _forgive(charts: Charts, point: int) -> float:
    """Measure from the edge of what was accepted. Returns the most that this has lately spared."""
    accepted, forgiven, most = charts.accepted[point], charts.forgiven, 0.0
    for chart in range(2):
        for j in range(forgiven.shape[1]):
            below, above = accepted[chart, BELOW, j], accepted[chart, ABOVE, j]
            spared = _clip(charts.distance[chart, j], -below, above)
            charts.distance[chart, j] -= spared
            forgiven[chart, j] += SMOOTHING * (spared + _TINY - forgiven[chart, j])
            most = max(most, abs(forgiven[chart, j]))
    return most


@inline
def _smooth(charts: Charts, sample: Floats, partial: bool) -> tuple[float, float]:
    """The highest of the charts, and the farthest that this sample itself is."""
    highest = farthest = 0.0
    for chart in range(2 if len(charts.weights) else 1):
        blind = partial and chart == GIVEN_OTHERS  # a prediction takes all the readings
        excess, distance = _smooth_levels(charts, chart, sample, blind)
        noise = _added_noise(_smooth_ranges(charts, chart, sample, blind))
        highest, farthest = max(highest, excess, noise), max(farthest, distance)
    return highest, farthest


@inline(fastmath=True)
def _smooth_levels(charts: Charts, chart: int, sample: Floats, blind: bool) -> tuple[float, float]:
    """The greatest excess over the creep: of a smoothed distance, and of the sample's own."""
    highest = farthest = 0  # as bits, whose greatest is found many at a time
    for j in range(len(sample)):
        distance, level = charts.distance[chart, j], charts.smoothed[chart, j]
        creep, max_creep = charts.creep[chart, j], charts.max_creep[chart, j]
        forgiven = _clip(creep, -max_creep, max_creep)
        # All between the centre and the creep is normal, since a reading may creep back.
        low, high = min(forgiven, 0.0), max(forgiven, 0.0)
        farthest = max(farthest, _bits(abs(_beyond(distance, low, high))))
        moved = level + SMOOTHING * (_clip(distance, low - CLIP, high + CLIP) - level)
        faded = level * charts.fade[j]
        level = faded if blind or math.isnan(sample[j]) else moved
        excess = _beyond(level, low, high)
        creep += CREEP_SMOOTHING * (level - creep) if abs(excess) < _NEARLY else 0.0
        charts.smoothed[chart, j], charts.excess[chart, j] = level + _TINY, excess
        charts.creep[chart, j] = creep
        highest = max(highest, _bits(abs(excess)))
    return np.int64(highest).view(np.float64), np.int64(farthest).view(np.float64)


@inline(fastmath=True)
def _smooth_ranges(charts: Charts, chart: int, sample: Floats, blind: bool) -> float:
    """The greatest moving range."""
    highest = 0
    for j in range(len(sample)):
        distance, former = charts.distance[chart, j], charts.former[chart, j]
        moving, is_missing = charts.moving_range[chart, j], blind or math.isnan(sample[j])
        step = min(abs(distance - former) * (1 / RANGE_LIMIT), CLIP)
        moved = min(moving + RANGE_SMOOTHING * (step - moving), _MOST_RANGE)
        faded = moving * charts.fade[j]
        moving = (faded if is_missing else moved) + _TINY
        charts.moving_range[chart, j] = moving
        charts.former[chart, j] = former if is_missing else distance
        highest = max(highest, _bits(moving))
    return np.int64(highest).view(np.float64)


@inline
def _added_noise(moving_range: float) -> float:
    """The score of a moving range, which rests at half its limit."""
    return 2 * moving_range - 1


@inline
def _bits(size: float) -> int:
    """Floats that are not negative are in the order of their bits."""
    return int(np.float64(size).view(np.int64))


@seldom
def _note_excursions(charts: Charts, sample: Floats, point: int) -> None:
    """Keep what a sample that scores over 1 shows, to explain an alarm and to accept it."""
    state = charts.states[0]
    if state["over"] == 1 and not state["abnormal"]:  # a new alarm may be starting
        state["peak"] = 0.0
        for each in charts.excursions.flat:
            each["count"] = 0
    state["peak"] = max(state["peak"], state["sensitivity"] * state["score"])
    limit = 1 / state["sensitivity"]
    for chart in range(2):
        for j in range(len(sample)):
            distance, excess = charts.distance[chart, j], charts.excess[chart, j]
            shifted = abs(excess) > limit and distance * np.sign(excess) > limit
            shifted |= abs(distance) > _AT_ONCE * limit
            is_noisy = _added_noise(charts.moving_range[chart, j]) > limit
            if shifted or (is_noisy and abs(distance) > _DEADBAND * limit):
                place = point, chart, ABOVE if distance > 0 else BELOW, j
                far = abs(distance) + (charts.accepted[place] if len(charts.accepted) else 0.0)
                _add(charts.excursions[place], sample[j], far, not shifted)


@inline
def _add(seen: np.void, value: float, distance: float, noisy: bool) -> None:
    if not seen["count"]:
        seen["noisy"] = seen["value"] = seen["distance"] = seen["farthest"] = seen["second"] = 0
    seen["count"] += 1
    seen["noisy"] += noisy
    seen["value"] += value
    seen["distance"] += distance
    seen["second"] = max(seen["second"], min(seen["farthest"], distance))
    seen["farthest"] = max(seen["farthest"], distance)


@inline
def _any_tripped(charts: Charts) -> bool:
    """Each chart has its own deadband, so that healthy ones keep no alarm from ending."""
    sensitivity, tripped = charts.states[0]["sensitivity"], False
    for chart in range(2):
        for j in range(len(charts.last)):
            score = max(abs(charts.excess[chart, j]), _added_noise(charts.moving_range[chart, j]))
            score = max(score, abs(charts.distance[chart, j]) / _AT_ONCE)
            over = sensitivity * score > (_DEADBAND if charts.tripped[chart, j] else 1)
            charts.tripped[chart, j] = over
            tripped |= over
    return tripped
