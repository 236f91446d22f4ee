"""The control limits of one operating point, from its samples.

A chart's distance is noise and slow movement. The noise is well known after a few dozen samples.
Slow movement is known only as far as the baseline has seen it come and go, so its limit widens
with the share of it that shows in the means of the baseline's eighths (batch means).
"""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import kernel
from shoal_algorithms.monitor.baseline import ALONE, CURVE, GIVEN_OTHERS, KNOTS
from shoal_algorithms.monitor.charts import RANGE_LIMIT, RANGE_SMOOTHING, SMOOTHING

MAX_REGRESSED_FEATURES = 64  # regression costs their square for each sample
HEADROOM = 1.1  # over the baseline's own extreme, and over one step of a sensor that rounds

_NOISE_DEVIATIONS = 5.0  # of the smoothed noise
_NOISE_KEPT = SMOOTHING / (2 - SMOOTHING)  # the share of its variance that smoothing leaves
_CENTRE_ERRORS = 3.0  # a short baseline misjudges the noise as well as the centre
_SLOW_DEVIATIONS = 2.5  # and one more for each e times as many readings, of which any may stray
_UNSEEN_DEVIATIONS, _UNSEEN_POWER = 60.0, 4  # more again, as a reading only ever went one way
# But not past what anyone would call off: this share of the reading, and so many deviations.
_PLAINLY_OFF, _PLAINLY_OFF_DEVIATIONS = 0.25, 15.0
_CREEP_DEVIATIONS = 10.0  # of the batch means
_BENT = 0.8  # the most of a line's residual that a curve may leave, to be worth having
_BLOCKS = 8  # for the batch means
_PREDICTABLE = 0.7  # the most of its deviation that regression may leave, to be worth a chart
_SAMPLES_A_WEIGHT, _SAMPLES_A_KNOT = 6, 12
_MOST_FOR_CURVE = 8192  # samples
_RIDGE, _STIFFNESS = 1e-3, 1.0


class Limits(NamedTuple):
    """Of d features, in raw units."""

    limit: Floats  # (2, d)
    max_creep: Floats  # (2, d)
    slowness: Floats  # (d,), from 0 to 1
    weights: Floats  # (d, d), or (0, d) if there are too many features
    curves: Floats  # (CURVE, d)


class _Chart(NamedTuple):
    limit: float
    max_creep: float
    slowness: float  # the share of its variance that shows in the batch means


def fit_limits(distances: Floats, least: Floats, size: Floats) -> Limits:
    """From the distances (n, d) to the centre, and each reading's rounding and greatest size."""
    d = distances.shape[1]
    found = Limits(
        limit=np.full((2, d), np.inf),
        max_creep=np.zeros((2, d)),
        slowness=np.zeros(d),
        weights=np.zeros((d if d <= MAX_REGRESSED_FEATURES else 0, d)),
        curves=np.zeros((CURVE, d)),
    )
    varying = np.flatnonzero(np.ptp(distances, axis=0)).tolist()
    for j in varying:
        chart = _chart(distances[:, j], len(varying), size[j])
        found.limit[ALONE, j] = max(chart.limit, least[j])
        found.max_creep[ALONE, j], found.slowness[j] = chart.max_creep, chart.slowness
    if not found.weights.size:
        return found
    for j, residuals in _regress(distances, found.weights, found.curves).items():
        chart = _chart(residuals, len(varying), size[j])
        rounding = np.hypot(least[j], np.linalg.norm(found.weights[j] * least))
        found.limit[GIVEN_OTHERS, j] = max(chart.limit, rounding)
        found.max_creep[GIVEN_OTHERS, j] = chart.max_creep
    return found


def _regress(distances: Floats, weights: Floats, curves: Floats) -> dict[int, Floats]:
    """Fill in the weights and curves. Returns the residuals of each reading that they predict."""
    n, d = distances.shape
    early, late = np.array_split(distances, 2)
    related = np.flatnonzero(np.ptp(early, axis=0) * np.ptp(late, axis=0)).tolist()
    if not 1 < len(related) <= n / _SAMPLES_A_WEIGHT:
        return {}
    x = distances[:, related]
    weights[np.ix_(related, related)] = _regression(x)
    found, unexplained = {}, np.full(d, np.inf)  # as a share of the reading's deviation
    for j, values, predicted in zip(related, x.T, _cross_predicted(x).T, strict=True):
        found[j], linear = values - predicted, distances @ weights[j]
        if n >= _SAMPLES_A_KNOT * KNOTS and linear.any():
            curve, bent = _fit_curve(linear, values - linear)
            if _size(bent) < _BENT * min(_size(values - linear), _size(found[j])):
                curves[:, j], found[j] = curve, bent
        unexplained[j] = _size(found[j]) / values.std()
    # Where a curve levels off it cannot be read backwards, so it is read only the better way.
    partner = np.abs(weights * distances.std(axis=0)).argmax(axis=1)
    backwards = curves[:, partner].any(axis=0) & (unexplained[partner] < unexplained)
    return {j: found[j] for j in related if unexplained[j] < _PREDICTABLE and not backwards[j]}


def _cross_predicted(x: Floats) -> Floats:
    """Each half of x (n, d) as fitted on the other, so that a chance relation does not count."""
    early, late = np.array_split(x, 2)
    return np.vstack(
        [
            (own - other.mean(axis=0)) @ _regression(other).T + other.mean(axis=0)
            for own, other in ((early, late), (late, early))
        ]
    )


def _size(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _chart(distances: Floats, charts: int, size: float) -> _Chart:
    """One among so many charts, of a reading of this size."""
    n, smoothed = len(distances), _smooth(distances.copy(), SMOOTHING)
    steps = np.abs(np.diff(distances))
    means = [block.mean() for block in np.array_split(distances, min(_BLOCKS, n))]
    # Variances: of all, of the noise by successive differences, and of what the noise leaves.
    variance = distances.var()
    noise = min(np.mean(steps**2) / 2, variance)
    slowest = max(np.var(means) - noise * len(means) / n, 0)
    slow = max(smoothed.var() - _NOISE_KEPT * noise, slowest)
    slowness = min(slowest / variance, 1) if slowest else 0.0

    for_noise = _NOISE_DEVIATIONS * np.sqrt(noise * (_NOISE_KEPT + _CENTRE_ERRORS / n))
    limit = np.hypot(for_noise, _slow_limit(np.sqrt(slow), slowness, charts, size))
    # The baseline's own samples must pass, on the moving-range chart too.
    widest = max(np.abs(smoothed).max(), _smooth(steps, RANGE_SMOOTHING).max() / RANGE_LIMIT)
    # Creep hides under noise. A smooth reading has shown its own, which its limit allows for.
    max_creep = _CREEP_DEVIATIONS * np.std(means) * np.sqrt(noise / variance) if noise else 0.0
    return _Chart(float(max(limit, HEADROOM * widest)), float(max_creep), float(slowness))


def _slow_limit(deviation: float, slowness: float, charts: int, size: float) -> float:
    """How far slow movement may go: as it was seen to, and more if it was seen too briefly."""
    seen = (_SLOW_DEVIATIONS + np.log(charts)) * deviation
    unseen = _UNSEEN_DEVIATIONS * slowness**_UNSEEN_POWER * deviation
    plainly_off = max(_PLAINLY_OFF * size, _PLAINLY_OFF_DEVIATIONS * deviation)
    return float(seen + min(unseen, plainly_off))


@kernel
def _smooth(values: Floats, share: float) -> Floats:
    """An EWMA from zero, in place."""
    level = 0.0
    for i in range(len(values)):
        level += share * (values[i] - level)
        values[i] = level
    return values


def _regression(x: Floats) -> Floats:
    """W such that (W @ r)[j] is what the other readings predict of r[j]."""
    scale = x.std(axis=0)
    x = (x - x.mean(axis=0)) / scale
    precision = np.linalg.inv(x.T @ x / len(x) + _RIDGE * np.eye(len(scale)))
    weights: Floats = -precision / np.diag(precision)[:, None] * scale[:, None] / scale
    np.fill_diagonal(weights, 0)
    return weights


def _fit_curve(at: Floats, values: Floats) -> tuple[Floats, Floats]:
    """A penalised linear spline (Eilers and Marx, 1996), and its residuals on unseen halves."""
    first, density = at.min(), (KNOTS - 1) / np.ptp(at)
    places, knots = (at - first) * density, np.arange(KNOTS)
    bends = np.diff(np.eye(KNOTS), 2, axis=0)
    penalty = _STIFFNESS * bends.T @ bends + _RIDGE * np.eye(KNOTS)

    def heights(rows: slice) -> Floats:
        step = len(at) // _MOST_FOR_CURVE + 1
        basis = np.maximum(1 - np.abs(places[rows][::step, None] - knots), 0)
        return np.linalg.solve(basis.T @ basis + penalty, basis.T @ values[rows][::step])

    early, late = slice(len(at) // 2), slice(len(at) // 2, None)
    halves = (early, late), (late, early)
    unseen = np.concatenate(
        [np.interp(places[own], knots, heights(other)) for own, other in halves]
    )
    return np.append([first, density], heights(slice(None))), values - unseen
