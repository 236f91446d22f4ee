"""A baseline's operating points: the sets of its samples that each deserve limits of their own.

`find_regimes` alone says what a regime is. A point is only a place to measure from: a regime may
hold several set points, and regimes that no single sample tells apart share one. Samples are cut in
two for as long as that narrows some reading by more than the cut itself costs to describe
(minimum-error thresholding, Kittler and Illingworth, 1986). Among many regimes no one cut narrows
much, so samples are first cut where they lie on two sides of a gap far wider than their noise.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.signal.readings import measure

Cut = tuple[float, Bools]  # its gain, and which samples are on one side of it

LOUDER = 3.0  # the ratio of activity that parts a loud state from a quiet one

_MOST_APART, _MOST_NARROWED = 128, 32  # points, up to which each kind of cut is made
_FEWEST = 4  # samples at a point
_FLOOR = 0.01  # differences under this share of a reading's range are noise
_COST = 1.5  # times the cut's entropy. A bell gains 0.7 of it, a ramp 1, and a sine 1.2
_SIGNIFICANT = 3.0  # the least gain in log likelihood
_LEVEL = 0.03  # of its size: the most that a reading with a fine last digit may still flicker by
_CANDIDATES = 8  # readings whose best thresholds are tried
_THRESHOLDS = 2048  # that are tried for each reading, at most
_FEWEST_IN_STATE = 30  # samples on each side of a cut that is not made by a threshold
_WIDE = 2.0  # times the noise, for a gap
_FEWEST_STAYS, _LASTING = 2, 3  # beyond a gap, and their mean length in samples
_NOISE_ROWS = 4096


def find_points(z: Floats, regimes: Ints) -> list[Ints]:
    """The rows of each point. z (n, d) is in time order, in units of each reading's range."""
    steps = np.abs(np.diff(z, axis=0, prepend=z[:1]))
    points = _grow([np.arange(len(z))], _MOST_APART, lambda rows: _widest_gap(z[rows]))
    points = _grow(
        points, _MOST_NARROWED, lambda rows: _best_cut(z[rows], steps[rows], regimes[rows])
    )
    return sorted(points, key=lambda rows: int(rows[0]))


def _grow(points: list[Ints], most: int, cut: Callable[[Ints], Cut]) -> list[Ints]:
    """Make the best cut among all points for as long as it gains, up to so many points."""
    found = [(*cut(rows), rows) for rows in points]
    while len(found) < most:
        found.sort(key=lambda point: point[0])
        if found[-1][0] <= _SIGNIFICANT:
            break
        _, side, rows = found.pop()
        found += [(*cut(part), part) for part in (rows[side], rows[~side])]
    return [rows for *_, rows in found]


def _widest_gap(z: Floats) -> Cut:
    """The widest empty band, looked for along the longest moves from one sample to the next."""
    if len(z) < 2 * _FEWEST_IN_STATE:
        return 0.0, np.zeros(len(z), np.bool_)
    # A reading that is held, or is rounded, shows its noise only when it changes.
    changes = np.abs(np.diff(z[:_NOISE_ROWS], axis=0)).T
    z = z / [max(np.median(each[each > 0]) if each.any() else 0, _FLOOR) for each in changes]
    # The rows are now in units of noise. `along` (c, n) is where they lie along each move.
    moves = np.diff(z, axis=0)
    lengths = np.linalg.norm(moves, axis=1)
    longest = np.argsort(-lengths, kind="stable")[:_CANDIDATES]
    along = (moves[longest] / np.maximum(lengths[longest, None], 1)) @ z.T
    ordered, under = np.sort(along), np.arange(1, len(z))
    fewer = np.minimum(under, len(z) - under)
    widths = np.maximum(np.diff(ordered) / _WIDE, 1)
    gains = np.where(fewer >= _FEWEST_IN_STATE, fewer * np.log(widths), 0)
    ranks = gains.argmax(axis=1)
    sides = along <= np.take_along_axis(ordered, ranks[:, None], axis=1)
    # A step that came once or twice may be drift, and a coarse reading flickers between levels.
    stays = np.diff(sides).sum(axis=1) / 2
    is_state = (stays >= _FEWEST_STAYS) & (fewer[ranks] >= _LASTING * stays)
    best = np.where(is_state, gains.max(axis=1), 0)
    return float(best.max()), sides[best.argmax()]


def _best_cut(z: Floats, steps: Floats, regimes: Ints) -> Cut:
    """By a threshold on one reading, or around a regime that is far louder or quieter."""
    if len(z) < 2 * _FEWEST:
        return 0.0, np.zeros(len(z), np.bool_)
    # A coarse reading flickers between its levels, so a cut must last or show in another.
    z = np.asfortranarray(z)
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
    gains = _gain(n, squares[:, -1:], ranks + 1, low_sums, low_squares, floor)
    gains[runs.max(axis=2) == 0] = 0  # no threshold parts equal values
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
    return np.where(fewer >= _FEWEST_IN_STATE, fewer * (contrast - np.log(LOUDER)), 0.0)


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
