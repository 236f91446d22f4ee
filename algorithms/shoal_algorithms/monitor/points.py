"""A baseline's operating points: the sets of its samples that each deserve limits of their own.

`find_regimes` alone says what a regime is. A point is only a place to measure from: a regime may
hold several set points, and regimes that no single sample tells apart share one. Samples are cut in
two for as long as that narrows some reading by more than the cut itself costs to describe
(minimum-error thresholding, Kittler and Illingworth, 1986).
"""

import numpy as np
from scipy.special import entr

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.signal.readings import measure

MAX_POINTS = 32
LOUDER = 3.0  # the ratio of activity that parts a loud state from a quiet one

_FEWEST = 4  # samples at a point
_FLOOR = 0.01  # differences under this share of a reading's range are noise
_COST = 1.5  # times the cut's entropy. A bell gains 0.7 of it, a ramp 1, and a sine 1.2
_SIGNIFICANT = 3.0  # the least gain in log likelihood
_LEVEL = 0.03  # of its size: the most that a reading with a fine last digit may still flicker by
_CANDIDATES = 8  # readings whose best thresholds are tried
_THRESHOLDS = 2048  # that are tried for each reading, at most
_FEWEST_BY_ACTIVITY = 30


def find_points(z: Floats, regimes: Ints) -> list[Ints]:
    """The rows of each point. z (n, d) is in time order, in units of each reading's range."""
    steps = np.abs(np.diff(z, axis=0, prepend=z[:1]))

    def with_cut(rows: Ints) -> tuple[float, Bools, Ints]:
        return *_best_cut(np.asfortranarray(z[rows]), steps[rows], regimes[rows]), rows

    points = [with_cut(np.arange(len(z)))]
    while len(points) < MAX_POINTS:
        points.sort(key=lambda point: point[0])
        if points[-1][0] <= _SIGNIFICANT:
            break
        _, side, rows = points.pop()
        points += with_cut(rows[side]), with_cut(rows[~side])
    return sorted((rows for *_, rows in points), key=lambda rows: int(rows[0]))


def _best_cut(z: Floats, steps: Floats, regimes: Ints) -> tuple[float, Bools]:
    """Its gain, and which samples are on one side of it."""
    if len(z) < 2 * _FEWEST:
        return 0.0, np.zeros(len(z), np.bool_)
    # A coarse reading flickers between its levels, so a cut must last or show in another.
    level = np.maximum(measure(z)[0], _LEVEL * np.abs(z).max(axis=0))
    flicker = np.minimum(np.mean(np.diff(z, axis=0) ** 2, axis=0) / 2, level**2)
    centred = np.ascontiguousarray((z - z.mean(axis=0)).T)
    readings, by_level = _thresholds(centred, _FLOOR**2 + flicker[:, None])
    floors = _FLOOR**2 + flicker * (readings[:, None] == np.arange(len(flicker)))
    by_regime = regimes == np.unique(regimes)[:, None]
    gains = np.append(_level_gains(centred, by_level, floors), _activity_gains(steps, by_regime))
    return float(gains.max()), np.vstack([by_level, by_regime])[gains.argmax()]


def _thresholds(centred: Floats, floor: Floats) -> tuple[Ints, Bools]:
    """The most promising of the readings (d, n), and the samples under each one's best cut."""
    (d, n), ordered = centred.shape, np.sort(centred)
    gaps = np.diff(ordered)
    gaps[:, : _FEWEST - 1] = gaps[:, n - _FEWEST :] = 0
    # Of many samples, only the widest gap in each run of ranks is tried.
    run = n // _THRESHOLDS + 1
    runs = np.pad(gaps, ((0, 0), (0, -(n - 1) % run))).reshape(d, -1, run)
    ranks = runs.argmax(axis=2) + np.arange(0, n - 1, run)
    sums, squares = (np.cumsum(each, axis=1) for each in (ordered, ordered**2))
    low_sums, low_squares = (np.take_along_axis(each, ranks, axis=1) for each in (sums, squares))
    gains = _gain(n, squares[:, -1:], ranks + 1, low_sums, low_squares, floor) * (
        runs.max(axis=2) > 0
    )
    best = gains.max(axis=1)
    readings = np.argsort(-best, kind="stable")[: min(_CANDIDATES, np.count_nonzero(best > 0))]
    cuts = ordered[readings, ranks[readings, gains[readings].argmax(axis=1)]]
    return readings, centred[readings] <= cuts[:, None]


def _level_gains(centred: Floats, sides: Bools, floors: Floats) -> Floats:
    """Of each cut (c, n), in the reading that it narrows the most."""
    n, squares, count = centred.shape[1], centred**2, sides.sum(axis=1, keepdims=True)
    gains = _gain(n, squares.sum(axis=1), count, sides @ centred.T, sides @ squares.T, floors)
    return np.asarray(n * gains.max(axis=1))


def _activity_gains(steps: Floats, sides: Bools) -> Floats:
    """Of parting each regime (r, n) by its noise. Its stays are long, so the cut is cheap."""
    n, count, sums = len(steps), sides.sum(axis=1, keepdims=True), sides @ steps
    own, other = sums / count, (steps.sum(axis=0) - sums) / np.maximum(n - count, 1)
    contrast = np.abs(np.log((own + _FLOOR) / (other + _FLOOR))).max(axis=1)
    fewer = np.minimum(count, n - count)[:, 0]
    return np.where(fewer >= _FEWEST_BY_ACTIVITY, fewer * (contrast - np.log(LOUDER)), 0.0)


def _gain(
    n: int, all_squares: Floats, count: Ints, sums: Floats, squares: Floats, floor: Floats
) -> Floats:
    """The log likelihood that each of n centred values gains by a cut, less the cut's cost.

    `count` of them, with these sums and sums of squares, are under it.
    """
    share, rest = count / n, n - count
    low = (squares / count - (sums / count) ** 2).clip(0)
    high = ((all_squares - squares) / rest - (sums / rest) ** 2).clip(0)
    parted = share * np.log(low + floor) + (1 - share) * np.log(high + floor)
    cost = _COST * (entr(share) + entr(1 - share))
    return np.asarray((np.log(all_squares / n + floor) - parted) / 2 - cost)
