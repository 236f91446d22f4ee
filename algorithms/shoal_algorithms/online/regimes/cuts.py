"""The ways to cut a set of rows in two: at a valley, or else through the middle."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints, Singles
from shoal_algorithms.online.regimes.constants import FEWEST, FEWEST_CUT, PLAIN, RAW_BONUS
from shoal_algorithms.online.regimes.valleys import Features, most_strength, strongest_valley
from shoal_algorithms.online.regimes.windows import (
    describe_windows,
    hop_of,
    noise_floors,
)
from shoal_algorithms.signal.readings import FINE, medians, typical_row


class Rows(NamedTuple):
    """n rows of d readings, in time order."""

    columns: Singles  # (d, n), less a typical row
    seqs: Ints  # (n,), consecutive where no row between was left out
    span: Floats  # (d,), the range against which a difference counts
    flicker: Floats  # (d,), the greatest difference that a gauge may flicker by

    @classmethod
    def of(cls, x: Floats, seqs: Ints, span: Floats) -> Self:
        level = typical_row(x)
        return cls(np.ascontiguousarray((x - level).T, np.float32), seqs, span, abs(level) / FINE)

    def part(self, where: Ints) -> "Rows":
        return Rows(self.columns.take(where, axis=1), self.seqs[where], self.span, self.flicker)


class Cut(NamedTuple):
    """A threshold on one feature of the windows of one length."""

    strength: float = 0.0  # in proportion to the rows that are cut; 0 if there is no cut
    depth: float = 0.0  # of the valley, in nats
    length: int = 1
    feature: int = 0  # 0 for the level, and then the octaves of activity from the fastest
    reading: int = 0
    below: Bools = np.zeros(0, np.bool_)  # (n,), the side of each row

    @property
    def is_plain(self) -> bool:
        """Whether anyone would see it in a plot of the readings."""
        return self.length == 1 and self.depth > PLAIN


def cut_at_valley(rows: Rows, lengths: Sequence[int], least: float = 0.0) -> Cut:
    """At the strongest valley of any feature, for windows of any of these lengths.

    Windows count only if their cut is stronger than `least`.
    """
    best, n = Cut(), len(rows.seqs)
    for length in lengths:
        weight, bar = (n * RAW_BONUS, 0.0) if length == 1 else (n, max(least, best.strength))
        if _too_few(rows, length) or weight * most_strength(n / length) <= bar:
            break
        features = _features(rows, length)
        strength, depth, threshold, index = strongest_valley(features, bar / weight)
        if index >= 0:
            below = _sides(features.values[index], threshold, length, n)
            best = Cut(strength * weight, depth, length, *divmod(index, len(rows.span)), below)
    return best


def cut_through_middle(rows: Rows, length: int) -> Cut:
    """At the threshold that explains the most variance (Otsu, 1979), in units of noise."""
    length = 1 if _too_few(rows, length) else length
    if len(rows.seqs) <= 1:
        return Cut()
    features = _features(rows, length)
    ordered = _clipped(features.ordered.astype(np.float64))
    noise = np.maximum(features.floors, features.widths if length > 1 else 0)
    explained = _explained(ordered, noise[:, None])
    index, place = divmod(int(explained.argmax()), explained.shape[1])
    below = _sides(features.values[index], ordered[index, place + 1], length, len(rows.seqs))
    strength = explained[index, place] * len(rows.seqs)
    feature, reading = divmod(index, len(rows.span))
    return Cut(strength, 0.0, length, feature, reading, below)


def _clipped(ordered: Floats) -> Floats:
    """Sorted features (f, w) without the spikes at their ends, which must not become a side."""
    count = ordered.shape[1]
    spikes = min(FEWEST - 1, count // (2 * FEWEST))
    highest = np.fmax.reduce(ordered[:, : count - spikes], axis=1, keepdims=True)
    return np.asarray(ordered.clip(ordered[:, [spikes]], highest))


def _explained(ordered: Floats, noise: Floats) -> Floats:
    """The variance (f, w - 1) between the two sides of a cut after each of the sorted values."""
    present = np.isfinite(ordered).sum(axis=1, keepdims=True)
    lower, sums = np.arange(1, ordered.shape[1]), np.nancumsum(ordered, axis=1)
    gaps = sums[:, :-1] - sums[:, -1:] * lower / np.maximum(present, 1)
    possible = (ordered[:, 1:] > ordered[:, :-1]) & (noise > 0)
    units = lower * (present - lower) * noise**2
    return np.asarray(np.divide(gaps**2, units, np.zeros_like(gaps), where=possible))


def _too_few(rows: Rows, length: int) -> bool:
    return len(rows.seqs) < length + FEWEST_CUT * hop_of(length)


def _features(rows: Rows, length: int) -> Features:
    (d, n), hop, floors = rows.columns.shape, hop_of(length), noise_floors(length, rows.span)
    values, hops = rows.columns, length // hop
    if length > 1:
        values = np.empty((floors.size, (n - length) // hop + 1), np.float32)
        describe_windows(rows.columns, length, rows.span, values.reshape(len(floors), d, -1))
    steps = np.abs(values[:, hops:] - values[:, :-hops])
    steps.sort()
    stretches = (rows.seqs - np.arange(n))[length // 2 :: hop].copy()
    return Features(
        values, np.sort(values), medians(steps), floors.ravel(), rows.flicker, stretches, hops
    )


def _sides(values: Singles, threshold: float, length: int, n: int) -> Bools:
    """Each of n rows goes with the window around it, or with the last that had the feature."""
    known, hop = np.isfinite(values).nonzero()[0], hop_of(length)
    edges = np.append(known * hop + (length - hop) // 2, n)
    edges[0] = 0
    return (values[known] < threshold).repeat(edges[1:] - edges[:-1])
