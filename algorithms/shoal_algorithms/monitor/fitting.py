"""A baseline from the samples of a normal span."""

from dataclasses import replace

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.monitor.baseline import (
    ALONE,
    FEWEST_IN_RUN,
    GIVEN_OTHERS,
    LIMIT,
    MIN_SAMPLES,
    UNKNOWN_PACE_SECONDS,
    Baseline,
    if_needed,
)
from shoal_algorithms.monitor.charts import COARSEST, new_charts
from shoal_algorithms.monitor.judge import judge_samples
from shoal_algorithms.monitor.limits import HEADROOM, fit_limits
from shoal_algorithms.monitor.points import LOUDER, find_points
from shoal_algorithms.monitor.timers import allow, new_timers
from shoal_algorithms.online.regimes.tree import find_regimes
from shoal_algorithms.online.table import Records
from shoal_algorithms.signal import readings
from shoal_algorithms.signal.clock import LEAP_GAPS, LEAP_SECONDS, TICK

_CONSTANT = 0.01  # how far a constant reading may move, as a share of its size
_TOTAL_ROUNDING = 0.5  # of a step; what one rise lacks the next makes up, so little is left
_TINY = 1e-12  # the least limit
_RARE = 0.02  # of the samples, at all the points together that are only passed through
_DRIFTING = 0.6  # the slowness from which a user is warned that the span is too short
_TYPICAL_ACTIVITY = 1.8  # of noise, in mean steps
_RUNS = 10  # a frozen or missing run is an alarm at so many times the longest
_FEWEST_GAPS = 4  # that show a pace
_TIMED_PACE = 1.0  # seconds; quicker samples, or those of a batch, are counted and not timed
_SWING, _SWING_STEPS = 0.3, 3.0  # a turn is this share of the range, and over so many mean steps
_TAIL = 0.01  # of the samples, which lie outside that range at each end
_FEWEST_STAYS = 3.0  # that give a timer a limit
_FAR_LONGER = 1.5  # times the longest; under 2, so that one missed run of a regular job shows
_IRREGULAR = 20.0  # times more, for each unit of the squared coefficient of variation


def fit_baseline(x: Floats, gaps: Floats, stride: int = 1) -> Baseline:
    """From x (n, d) in time order, and the seconds (n,) before each sample, NaN where unknown.

    If x is pieces of a longer run, `stride` says how many times longer that was.
    """
    usable = ~np.isnan(x).all(axis=1)
    if (count := np.count_nonzero(usable)) < MIN_SAMPLES:
        raise Refused(f"a baseline needs at least {MIN_SAMPLES} samples with readings, not {count}")
    x, gaps = x[usable], gaps[usable]
    total = readings.find_totals(x)
    x, filled, step, span = _cleaned(x, total)
    labels = find_regimes(filled, span=span).labels
    points = find_points(filled / np.where(span > 0, span, 1), labels)
    regime, regimes = _regimes_of(points, labels)
    lacking = np.array([_lacking(x[regimes == each]) for each in regime])
    charts = _fit_charts(filled, points, step, lacking)
    untimed = np.full((2, int(regime.max()) + 1), np.inf)
    runs = _fit_runs(x, points, stride)
    runs["frozen_after"][np.isnan(charts["low"]) | total] = np.inf  # a steady rise repeats
    charts["size"] *= stride
    baseline = Baseline(
        regime=regime,
        total=total.astype(np.float64),
        **charts,
        **runs,
        swing=_swings(filled, regimes),
        turns=np.full((2, len(total)), np.inf),
        stays=untimed,
        absences=untimed,
        pace=_pace(gaps),
        silent_after=_silent_after(gaps),
    )
    return _with_durations(baseline, x, gaps, stride)


def _cleaned(x: Floats, total: Bools) -> tuple[Floats, Floats, Floats, Floats]:
    """The rows with totals as rises, the same without spikes or gaps, and each step and span."""
    total_step = _TOTAL_ROUNDING * readings.measure(x)[0] if total.any() else 0
    x = readings.clean(x, total, np.full(len(total), np.nan))
    filled = _filled(x)
    filled = _filled(readings.without_spikes(filled, readings.measure(filled)[1]))
    step, span = readings.measure(filled)
    return x, filled, np.where(total, total_step, step), span


def _regimes_of(points: list[Ints], labels: Ints) -> tuple[Floats, Floats]:
    """Of each point (k,) and each row (n,). A point takes the label that most of its rows have."""
    majority = [np.bincount(labels[rows]).argmax() for rows in points]
    found = list(dict.fromkeys(majority))  # so that regimes are numbered as they first came
    of_point, of_row = np.array([found.index(each) for each in majority]), np.empty(len(labels))
    for regime, rows in zip(of_point, points, strict=True):
        of_row[rows] = regime
    return of_point.astype(np.float64), of_row


def _lacking(x: Floats) -> Bools:
    """Which readings came too seldom in these rows to be judged."""
    lacking: Bools = (~np.isnan(x)).sum(axis=0) < min(len(x), MIN_SAMPLES) / 2
    return lacking


def _fit_charts(x: Floats, points: list[Ints], step: Floats, lacking: Bools) -> dict[str, Floats]:
    """The baseline's arrays about points and charts. `lacking` (k, d) are not judged."""
    sizes = np.array([len(rows) for rows in points], np.float64)
    size = np.abs(x).max(axis=0)
    when_constant = np.maximum(HEADROOM * step, _CONSTANT * size)
    members = [np.asfortranarray(x[rows]) for rows in points]  # each reading is taken by itself
    center = np.array([own.mean(axis=0) for own in members])
    fitted = [fit_limits(own - own.mean(axis=0), HEADROOM * step, size) for own in members]
    limit, max_creep, slowness, weights, curves = map(np.array, zip(*fitted, strict=True))
    limit[:, ALONE] = np.where(np.isinf(limit[:, ALONE]), when_constant, limit[:, ALONE])
    low, high = (np.array([end(own, axis=0) for own in members]) for end in (np.min, np.max))
    activity = np.array([np.median(np.abs(np.diff(own, axis=0)), axis=0) for own in members])
    calmest = _calmest(center, low, high, np.maximum(activity, step))
    passing = _passing(points, len(x))
    _widen_passages(limit[:, ALONE], center, np.isfinite(passing), size)
    limit = np.maximum(limit, _TINY)
    # The finest power of ten that rounding would have to reach, to pass a limit.
    digit = 10 ** np.ceil(np.log10(np.maximum(limit.min(axis=(0, 1)), 2 * HEADROOM * step)))
    limit[np.stack([lacking, lacking], axis=1)] = np.inf
    low[lacking] = high[lacking] = np.nan
    regressed = np.isfinite(limit[:, GIVEN_OTHERS]).any()
    return {
        "size": sizes,
        "passing": passing,
        "center": center,
        "low": low,
        "high": high,
        "limit": limit,
        # Creep is carried from one point to the next, so all must forgive the same.
        "max_creep": np.average(max_creep / limit, axis=0, weights=sizes),
        "weights": weights if regressed else np.zeros((0, len(step), len(step))),
        "curves": if_needed(curves, curves.any()),
        "calmest": calmest,
        "digit": np.where(digit <= np.minimum(COARSEST * size, 1), digit, 0),
        "drifts": (sizes @ slowness / len(x) > _DRIFTING).astype(np.float64),
    }


def _passing(points: list[Ints], n: int) -> Floats:
    """For how many samples each point is normal: a few, at the rarest of those with brief stays."""
    passing, spare = np.full(len(points), np.inf), _RARE * n
    for point, rows in sorted(enumerate(points), key=lambda each: len(each[1])):
        # Rows that follow one another are equally far from their places in the list.
        _, lengths = _runs((rows - np.arange(len(rows))).astype(np.float64))
        if len(rows) < spare and np.median(lengths) < FEWEST_IN_RUN:
            passing[point], spare = _run_limit(lengths, 1), spare - len(rows)
    return passing


def _widen_passages(limit: Floats, center: Floats, is_passage: Bools, size: Floats) -> None:
    """A start-up or a surge is never twice alike, so it may reach as far as the nearest state."""
    for point in np.flatnonzero(is_passage):
        offsets = np.abs(center[~is_passage] - center[point])
        nearest = (offsets / np.maximum(size, _TINY)).sum(axis=1).argmin()
        limit[point] = np.maximum(limit[point], offsets[nearest])


def _calmest(center: Floats, low: Floats, high: Floats, activity: Floats) -> Floats:
    """A loud point's range may hold a quiet one. Then their activity tells which a sample is at."""
    calmest = np.zeros_like(center)
    for loud, quiet in np.ndindex(len(center), len(center)):
        louder = activity[loud] > LOUDER * activity[quiet]
        inside = (low[loud] <= center[quiet]) & (center[quiet] <= high[loud])
        if inside.all():
            between = _TYPICAL_ACTIVITY * np.sqrt(activity[loud] * activity[quiet])
            calmest[loud] = np.maximum(calmest[loud], between * louder)
    return if_needed(calmest, calmest.any())


def _fit_runs(x: Floats, points: list[Ints], stride: int) -> dict[str, Floats]:
    """For how many samples in a row each reading may repeat itself, and be missing."""
    d = x.shape[1]
    frozen_after, rest = np.full((len(points), d), np.inf), np.full(d, np.nan)
    missing_after = np.full(d, np.inf)
    for j, column in enumerate(x.T):
        present = ~np.isnan(column)
        if np.count_nonzero(present) < MIN_SAMPLES / 2:
            continue
        states, lengths = _runs(present.astype(np.float64))
        missing_after[j] = _run_limit(lengths[states == 0], stride)
        rest[j] = _resting_level(column[present])
        varying, repeats = [], []
        for point, rows in enumerate(points):
            levels, lengths = _runs(column[rows][present[rows]])
            if len(levels) > 1:  # where it is constant, it cannot freeze
                varying.append(point)
                repeats.append(lengths[levels != rest[j]].max(initial=0))
        frozen_after[varying, j] = _run_limit(np.array(repeats), stride)
    return {"frozen_after": frozen_after, "rest": rest, "missing_after": missing_after}


def _resting_level(values: Floats) -> float:
    """An extreme at which it has stayed long or often, such as darkness or a full tank, or NaN."""
    levels, lengths = _runs(values)
    level = float(levels[lengths.argmax()])
    mostly = 2 * lengths[levels == level].sum() > lengths.sum()
    is_extreme = level in (levels.min(), levels.max())
    return level if is_extreme and (mostly or lengths.max() >= FEWEST_IN_RUN) else np.nan


def _runs(values: Floats) -> tuple[Floats, Ints]:
    """The value and the length of each run of equal values."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan))
    return values[starts], np.diff(starts, append=len(values))


def _run_limit(lengths: Ints, stride: int) -> float:
    longest = lengths.max(initial=0)
    # A long run may have gone on through the samples that were left out.
    longest *= stride if longest >= FEWEST_IN_RUN else 1
    return float(max(_RUNS * longest, FEWEST_IN_RUN))


def _swings(x: Floats, regimes: Floats) -> Floats:
    """By how much each reading must come back to have turned.

    Noise does not turn, and a reading that only switches with the regime has the regime's timers.
    """

    def extent(rows: Floats) -> Floats:
        found: Floats = np.ptp(np.quantile(rows, [_TAIL, 1 - _TAIL], axis=0), axis=0)
        return found

    swing, noise = _SWING * extent(x), _SWING_STEPS * np.abs(np.diff(x, axis=0)).mean(axis=0)
    within = np.max([extent(x[regimes == regime]) for regime in np.unique(regimes)], axis=0)
    return np.where((swing > noise) & (within > 2 * swing), swing, np.inf)


def _with_durations(baseline: Baseline, x: Floats, gaps: Floats, stride: int) -> Baseline:
    """Time the baseline's own samples just as later ones will be timed."""
    charts, timers = new_charts(baseline), new_timers(baseline)
    allow(timers, baseline, (), 0.0)
    ticks, scores, alarms = np.zeros(len(x), TICK), np.empty(len(x)), np.empty(len(x), np.bool_)
    ticks["elapsed"], row = np.nan_to_num(gaps), -1
    while row < len(x):
        row = judge_samples(charts, timers, x, ticks, scores, alarms, row + 1)
    timed = timers.turn, timers.stay, timers.absence
    turns, stays, absences = (stride * _duration_limits(each) for each in timed)
    swing = np.where(np.isinf(turns[LIMIT]), np.inf, baseline.swing)
    return replace(baseline, swing=swing, turns=turns, stays=stays, absences=absences)


def _duration_limits(timers: Records) -> Floats:
    """The longest of each timer, and its limit: the farther beyond, the less regular it was."""
    longest = np.maximum(timers["longest"], timers["lasted"])
    sums, squares, cubes = timers["powers"].T + _TINY
    # Weighted by length, so that a brief interruption counts for little.
    count, variation = sums**2 / squares, np.maximum(cubes * sums / squares**2 - 1, 0)
    few = _FEWEST_STAYS / count  # a few may be alike by chance
    factor = _FAR_LONGER + few**2 + _IRREGULAR * variation * (1 + few)
    return np.array([longest, np.where(np.rint(count) >= _FEWEST_STAYS, factor * longest, np.inf)])


def _pace(gaps: Floats) -> float:
    """The usual seconds between samples, or 0 if durations are better counted in samples."""
    timed = gaps[gaps > 0]
    pace = float(np.median(timed)) if 2 * len(timed) > len(gaps) else 0.0
    return pace if pace >= _TIMED_PACE else 0.0


def _silent_after(gaps: Floats) -> float:
    gaps = np.sort(gaps[gaps > 0])
    if len(gaps) < _FEWEST_GAPS:
        return UNKNOWN_PACE_SECONDS
    # A pause that came twice is a habit. One that came once may have been an outage.
    return float(max(LEAP_SECONDS, LEAP_GAPS * gaps[(len(gaps) - 1) // 2], 2 * gaps[-2]))


def _filled(x: Floats) -> Floats:
    """With each missing reading replaced by the one before it, or else by the first."""
    present = ~np.isnan(x)
    rows = np.where(present, np.arange(len(x))[:, None], present.argmax(axis=0))
    return np.nan_to_num(np.take_along_axis(x, np.maximum.accumulate(rows), axis=0))
