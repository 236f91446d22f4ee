"""What is normal: for each regime, the centre and the control limits of an EWMA chart.

Each reading has two charts. One follows its distance from the regime's centre (Roberts, 1959). The
other follows its distance from what the other readings predict (regression adjustment, Hawkins,
1991), and so catches readings that are each normal but never occur together.

A baseline has seen little of where a reading may go that moves slowly for its length. Slow movement
is measured by the means of its eighths (batch means). A limit is 5 deviations of the smoothed
distance less its creep, and up to 36 more as the variance becomes wholly slow. Creep is forgiven
up to 12 deviations of those means, which for a steady reading shrink as the baseline grows.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.monitor.chart import (
    ALONE,
    CREEP_SMOOTHING,
    GIVEN_OTHERS,
    MISFIT_SCALE,
    RANGE_LIMIT,
    RANGE_SMOOTHING,
    SMOOTHING,
    smooth,
)
from shoal_algorithms.monitor.regimes import MAX_REGIMES, MIN_SAMPLES, find_regimes, resolution
from shoal_algorithms.monitor.stays import SILENT_GAPS, SILENT_SECONDS

MAX_WITH_ACCEPTED = 4 * MAX_REGIMES
MAX_REGRESSED_FEATURES = 64  # regression costs their square for each sample
UNKNOWN_PACE_SECONDS = 3600.0  # of silence before an alarm, when the pace of samples is not known

_DEVIATIONS, _SLOW_DEVIATIONS, _WANDER_DEVIATIONS = 5.0, 36.0, 12.0
_BLOCKS = 8  # slow means that it shows in the means of this many parts of the baseline
_HEADROOM = 1.1  # over the baseline's own extreme, and over one step of a sensor that rounds
_CONSTANT = 0.01  # how far a constant reading may move, as a share of its size
_PREDICTABLE = 0.7  # the most of its deviation that regression may leave, to be worth a chart
_BRIEF = 400  # samples in a regime whose limits are at least half the usual ones
_TINY = 1e-60  # the least limit, so that a distance in limits can be squared
_RECURRING = 0.05  # the share of samples that reach a level, for it to be no spike
_RIDGE = 1e-3
_FROZEN_RUNS, _FROZEN_SAMPLES = 10, 20
_FEWEST_GAPS = 4


class Summary(NamedTuple):
    """Of some samples. NaN stands for a reading that none of them had."""

    size: float
    mean: Floats
    variance: Floats
    residual: Floats  # the mean square of what the other readings did not predict


@dataclass(frozen=True)
class Baseline:
    """For k regimes and d features, in raw units. An infinite limit is never passed."""

    center: Floats  # (k, d)
    spread: Floats  # (k, d), the deviation of single readings
    limit: Floats  # (k, 2, d), for the charts ALONE and GIVEN_OTHERS
    wander: Floats  # (2, d), the most creep that is forgiven, in limits
    weights: Floats  # (k, d, d) from distances to regression residuals; (k, 0, d) if none is used
    frozen_after: Floats  # (k, d), equal readings in a row
    rest: Floats  # (d,), a value at the end of its range at which a reading may stay, or NaN
    floor: Floats  # (d,), 0 for a reading that was never negative, else -inf
    silent_after: float  # seconds

    def normal_ranges(self) -> Floats:
        """(d, 2): the lowest and highest normal value of each reading in any regime, or NaN."""
        reach = np.maximum(self.limit[:, ALONE], 3 * self.spread)
        reach[np.isinf(reach)] = np.nan
        low, high = np.fmin.reduce(self.center - reach), np.fmax.reduce(self.center + reach)
        return np.column_stack([np.maximum(low, self.floor), high])

    def distances(self, values: Floats) -> Floats:
        """(k, 2, d): how far the values (d,) are from each chart's centre, in raw units."""
        distances = np.zeros_like(self.limit)
        distances[:, ALONE] = np.nan_to_num(values - self.center)
        if self.weights.size:
            distances[:, GIVEN_OTHERS] = np.einsum("kij,kj->ki", self.weights, distances[:, ALONE])
        return distances

    def nearest(self, values: Floats) -> int:
        squares = (self.distances(values) / self.limit) ** 2
        return int((squares / (MISFIT_SCALE + squares)).sum(axis=(1, 2)).argmin())

    def swings(self, regime: int, samples: Summary) -> Floats:
        """(2, d): how much more these samples vary about their mean than the regime allows for."""
        mean, variance = self.distances(samples.mean)[regime], np.nan_to_num(samples.variance)
        residual = np.nan_to_num(samples.residual) - mean[GIVEN_OTHERS] ** 2
        noise = self.limit[regime, GIVEN_OTHERS] ** 2 / 4
        chance = 1 + 2 * np.sqrt(2 / samples.size)  # by which a variance of so few may be too high
        usual = chance * self.spread[regime] ** 2
        return np.sqrt(np.maximum([variance - usual, residual - noise], 0))

    def with_regime(self, samples: Summary) -> "Baseline":
        """With one more regime, like the nearest but wide enough for these samples."""
        if len(self.center) >= MAX_WITH_ACCEPTED:
            raise Refused(
                f"this baseline already holds {MAX_WITH_ACCEPTED} regimes; set a new one from a "
                "span that shows all that is normal"
            )
        mean, variance = samples.mean, np.nan_to_num(samples.variance)
        like = self.nearest(mean)
        # The mean of a few samples is itself uncertain, by about a limit for one sample.
        limit = self.limit[like] * (1 + 1 / np.sqrt(samples.size)) + 2.5 * self.swings(
            like, samples
        )
        regime = {
            "center": np.where(np.isnan(mean), self.center[like], mean),
            "spread": np.sqrt(variance),
            "limit": limit,
            "weights": self.weights[like],
            "frozen_after": np.where(variance > 0, self.frozen_after[like], np.inf),
        }
        grown = {name: np.append(getattr(self, name), [row], 0) for name, row in regime.items()}
        floor = np.where(mean < 0, -np.inf, self.floor)
        return Baseline(
            **grown, wander=self.wander, rest=self.rest, floor=floor, silent_after=self.silent_after
        )

    def allowing_frozen(self, features: list[int]) -> "Baseline":
        frozen_after = self.frozen_after.copy()
        frozen_after[:, features] = np.inf
        return replace(self, frozen_after=frozen_after)

    def select_features(self, columns: Ints) -> "Baseline":
        """New features (-1) are not judged, nor is a regression on a feature that has gone."""
        limit, weights = (
            pick(self.limit, columns, np.inf),
            np.zeros((len(self.center), 0, len(columns))),
        )
        whole = np.count_nonzero(columns >= 0) == self.center.shape[1]
        if self.weights.size and whole:
            weights = pick(pick(self.weights, columns, 0).mT, columns, 0).mT.copy()
        else:
            limit[:, GIVEN_OTHERS] = np.inf
        center, spread = pick(self.center, columns, 0), pick(self.spread, columns, 0)
        frozen_after = pick(self.frozen_after, columns, np.inf)
        wander, rest = pick(self.wander, columns, 0), pick(self.rest, columns, np.nan)
        floor = pick(self.floor, columns, -np.inf)
        return Baseline(
            center, spread, limit, wander, weights, frozen_after, rest, floor, self.silent_after
        )


def pick(array: Floats, columns: Ints, fill: float) -> Floats:
    return np.ascontiguousarray(np.where(columns >= 0, array[..., columns], fill))


def fit_baseline(x: Floats, gaps: Floats, stride: int = 1) -> Baseline:
    """From x (n, d) in time order, and the seconds (n,) before each sample, NaN where unknown.

    If x is pieces of a longer run, `stride` says how many times longer that was.
    """
    present = ~np.isnan(x)
    if (usable := int(present.any(axis=1).sum())) < MIN_SAMPLES:
        raise Refused(
            f"a baseline needs at least {MIN_SAMPLES} samples with readings, not {usable}"
        )
    filled = _without_spikes(_filled(x, present))
    step, size = np.array([resolution(values) for values in filled.T]), np.abs(filled).max(axis=0)
    # A step that is most of the range is a switch between regimes, not rounding.
    step[step > np.ptp(filled, axis=0) / 4] = 0
    when_constant = np.maximum(np.maximum(_HEADROOM * step, _CONSTANT * size), 1e-12)
    rest = np.array([_rest(values[~np.isnan(values)]) for values in x.T])
    members = find_regimes(filled)
    regimes = [
        _fit_regime(x[rows], _without_spikes(filled[rows]), when_constant, rest, stride)
        for rows in members
    ]
    center, spread, limit, wander, weights, frozen_after = map(np.array, zip(*regimes, strict=True))
    # A regime that was seen briefly borrows from the limits of the others.
    sizes = np.array([len(rows) for rows in members])
    usual = sizes @ np.nan_to_num(limit[:, ALONE], posinf=0) / len(x)
    limit[:, ALONE] = np.maximum(limit[:, ALONE], np.outer(_BRIEF / (_BRIEF + sizes), usual))
    limit = np.maximum(limit, _TINY)
    # Creep is carried from one regime to the next, so all must forgive the same.
    wander = np.average(wander / limit, axis=0, weights=sizes)
    # A reading that repeats in one regime may do so in any, if its level there suits the rounding.
    frozen_after = np.maximum(frozen_after, np.nan_to_num(frozen_after, posinf=0).max(axis=0))
    if np.isinf(limit[:, GIVEN_OTHERS]).all():
        weights = np.zeros((len(center), 0, x.shape[1]))
    floor, silent_after = np.where(filled.min(axis=0) < 0, -np.inf, 0), _silent_after(gaps)
    return Baseline(center, spread, limit, wander, weights, frozen_after, rest, floor, silent_after)


def _fit_regime(
    raw: Floats, x: Floats, when_constant: Floats, rest: Floats, stride: int
) -> tuple[Floats, ...]:
    d, present = x.shape[1], ~np.isnan(raw)
    center, spread, wander = np.zeros(d), np.zeros(d), np.zeros((2, d))
    limit, frozen_after = np.full((2, d), np.inf), np.full(d, np.inf)
    for j in np.flatnonzero(present.sum(axis=0) >= MIN_SAMPLES / 2):
        values = x[present[:, j], j]
        center[j], step = values.mean(), resolution(values)
        if not step:
            limit[ALONE, j] = when_constant[j]
            continue
        spread[j] = values.std()
        limit[ALONE, j], wander[ALONE, j] = _limits(values - center[j], _HEADROOM * step)
        levels, lengths = _runs(raw[present[:, j], j])
        longest = lengths[levels != rest[j]].max(initial=0)
        # A long run may have gone on through the samples that were left out.
        longest *= stride if longest >= _FROZEN_SAMPLES else 1
        frozen_after[j] = max(_FROZEN_RUNS * longest, _FROZEN_SAMPLES)
    weights = np.zeros((d if d <= MAX_REGRESSED_FEATURES else 0, d))
    varying = np.flatnonzero((spread > 0) & (x[: len(x) // 2].std(0) * x[len(x) // 2 :].std(0) > 0))
    if weights.size and 1 < len(varying) <= len(x) / 6:
        distances = (x - center)[:, varying]
        weights[np.ix_(varying, varying)] = _regression(distances)
        # Each half is predicted from the other, so that a chance relation does not count.
        halves = np.array_split(distances, 2)
        residuals = np.vstack(
            [
                (own - other.mean(axis=0)) @ _regression(other).T
                for own, other in (halves, halves[::-1])
            ]
        )
        steps = np.array([resolution(values) for values in distances.T])
        for j, values in zip(varying, residuals.T, strict=True):
            if np.sqrt(np.mean(values**2)) < _PREDICTABLE * spread[j]:
                rounding = np.linalg.norm(weights[j, varying] * steps)
                least = max(float(rounding), spread[j] / 20)
                limit[GIVEN_OTHERS, j], wander[GIVEN_OTHERS, j] = _limits(values, least)
    return center, spread, limit, wander, weights, frozen_after


def _limits(distances: Floats, least: float) -> tuple[float, float]:
    """The limit and the wander of one chart."""
    smoothed, variance = smooth(np.ascontiguousarray(distances), SMOOTHING), float(distances.var())
    means = [block.mean() for block in np.array_split(distances, min(_BLOCKS, len(distances)))]
    creep, slow = smooth(smoothed - means[0], CREEP_SMOOTHING), float(np.var(means))
    deviation = max((smoothed - creep).std(), np.sqrt(variance * SMOOTHING / (2 - SMOOTHING)))
    share = min(slow / variance, 1) if variance else 0
    ranges = smooth(np.abs(np.diff(distances)), RANGE_SMOOTHING) / RANGE_LIMIT
    widest = _HEADROOM * max(np.abs(smoothed).max(), ranges.max())
    limit = max(deviation * (_DEVIATIONS + _SLOW_DEVIATIONS * share**2), widest, least)
    return float(limit), _WANDER_DEVIATIONS * slow**0.5


def _regression(x: Floats) -> Floats:
    """W such that (W @ r)[j] is what remains of r[j] once the others have predicted it."""
    # Without each reading's trend, since any two trends seem related.
    scale, time = x.std(axis=0), np.linspace(-1, 1, len(x))
    x = (x - x.mean(axis=0) - np.outer(time, time @ x / (time @ time))) / scale
    precision = np.linalg.inv(x.T @ x / len(x) + _RIDGE * np.eye(len(scale)))
    weights: Floats = precision / np.diag(precision)[:, None] * scale[:, None] / scale
    return weights


def _runs(values: Floats) -> tuple[Floats, Ints]:
    """The value and the length of each run of equal values."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan))
    return values[starts], np.diff(starts, append=len(values))


def _rest(values: Floats) -> float:
    """Darkness, no flow or a full tank: an extreme at which the reading has stayed for long."""
    levels, lengths = _runs(values)
    if lengths.max(initial=0) < _FROZEN_SAMPLES:
        return np.nan
    level = float(levels[lengths.argmax()])
    return level if level in (levels.min(), levels.max()) else np.nan


def _silent_after(gaps: Floats) -> float:
    gaps = np.sort(gaps[gaps > 0])
    if len(gaps) < _FEWEST_GAPS:
        return UNKNOWN_PACE_SECONDS
    # A pause that came twice is a habit. One that came once may have been an outage.
    return float(max(SILENT_SECONDS, SILENT_GAPS * gaps[(len(gaps) - 1) // 2], 2 * gaps[-2]))


def _filled(x: Floats, present: Bools) -> Floats:
    """With each missing reading replaced by the one before it, or else by the first."""
    if present.all():
        return x
    rows = np.where(present, np.arange(len(x))[:, None], present.argmax(axis=0))
    return np.nan_to_num(np.take_along_axis(x, np.maximum.accumulate(rows), axis=0))


def _without_spikes(x: Floats) -> Floats:
    """With lone wild readings cut down, since one of them would widen a limit beyond use."""
    before, now, after = x[:-2], x[1:-1], x[2:]
    median = np.clip(now, np.minimum(before, after), np.maximum(before, after))
    low, high = median.min(axis=0), median.max(axis=0)
    # A machine that switches at every sample has only lone readings, but they keep coming back.
    often = min(max(MIN_SAMPLES, int(_RECURRING * len(x))), len(x) // 2)
    ordered = np.partition(x, [often - 1, -often], axis=0)
    low, high = np.minimum(low, ordered[often - 1]), np.maximum(high, ordered[-often])
    return np.clip(x, 2 * low - high, 2 * high - low)
