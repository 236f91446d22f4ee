"""The offline step: regimes found in hindsight, by cutting at one valley after another.

This is divisive clustering by density valleys (after Tasoulis and others, 2010). Each side of a
cut takes its windows over its own rows. The strongest cuts come first, so `k` stops them early.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online.regimes.constants import (
    CERTAIN,
    CROSSINGS,
    LENGTHS,
    MINOR,
    MOST_REGIMES,
    STAND,
    WAVE,
)
from shoal_algorithms.online.regimes.cuts import Cut, Rows, cut_at_valley, cut_through_middle
from shoal_algorithms.signal.readings import measure


class Tree(NamedTuple):
    labels: Ints  # (n,), the regime of each row, from 0
    cuts: list[Cut]  # in the order in which they were made
    parents: list[int]  # cut i parts regime i + 1 from this one

    @property
    def context(self) -> int:
        """The length of the windows that show the strongest distinction."""
        return self.cuts[0].length if self.cuts else 1

    @property
    def strength(self) -> float:
        """Of the strongest distinction, for each row. It is 0 unless that was cut at a valley."""
        at_valley = self.cuts and self.cuts[0].depth
        return self.cuts[0].strength / len(self.labels) if at_valley else 0.0

    def first(self, k: int) -> Ints:
        """The labels as they were when there were at most k regimes."""
        coarse = np.arange(len(self.cuts) + 1)
        for regime in range(k, len(coarse)):
            coarse[regime] = coarse[self.parents[regime - 1]]
        return coarse[self.labels]


def find_regimes(
    x: Floats,
    k: int | None = None,
    lengths: Sequence[int] = LENGTHS,
    seqs: Ints | None = None,
    standing: Ints | None = None,
    span: Floats | None = None,
) -> Tree:
    """The regimes of clean rows x (n, d) in time order, as a person would draw them, or k of them.

    `seqs` (n,) are consecutive where no row was left out. `standing` (n,) are the rows' regimes so
    far: a cut between two of them is kept even if it has become minor. `span` (d,) is that of
    `signal.readings`, if it has been measured.
    """
    tree = Tree(np.zeros(len(x), np.int64), [], [])
    seqs = np.arange(len(x)) if seqs is None else seqs
    rows = Rows.of(x, seqs, measure(x)[1] if span is None else span)

    def major(where: Ints) -> Cut:
        strongest = tree.cuts[0].strength if tree.cuts else 0.0
        cut = cut_at_valley(
            rows.part(where), lengths, strongest * (MINOR if standing is None else STAND)
        )
        if not cut.strength:
            return cut
        if standing is not None and _keeps_apart(cut, standing[where], np.bincount(standing)):
            return cut if cut.is_plain or cut.strength >= STAND * strongest else Cut()
        is_doubted = standing is not None and _may_be_chance(cut)
        return cut if _is_major(cut, tree) and not is_doubted else Cut()

    def fine(where: Ints) -> Cut:
        part = rows.part(where)._replace(span=measure(x[where])[1])
        return cut_at_valley(part, lengths if tree.context > 1 else lengths[:1])

    def middle(where: Ints) -> Cut:
        return cut_through_middle(rows.part(where), max(tree.context, lengths[0]))

    for cutter in (major, fine, middle) if k else (major,):
        _grow(tree, cutter, k or MOST_REGIMES)
    return tree


def _grow(tree: Tree, cutter: Callable[[Ints], Cut], most: int) -> None:
    """Make the strongest cut that `cutter` offers for any regime, until there are `most`."""
    offers: dict[int, Cut] = {}
    while (count := len(tree.cuts) + 1) < most:
        for regime in set(range(count)) - offers.keys():
            offers[regime] = cutter((tree.labels == regime).nonzero()[0])
        regime = max(range(count), key=lambda each: offers[each].strength)
        cut = offers.pop(regime)
        if not cut.strength:
            return
        tree.labels[(tree.labels == regime).nonzero()[0][cut.below]] = count
        tree.cuts.append(cut)
        tree.parents.append(regime)


def _is_major(cut: Cut, tree: Tree) -> bool:
    """A distinction counts against the strongest, as it does for a person who sees the plot.

    Beside a plain one, windows must do as well, since long ones smear its rare runs over a rest.
    """
    if cut.is_plain or not tree.cuts:
        return True
    first = tree.cuts[0]
    return cut.strength >= first.strength * (1 if first.is_plain and cut.length > 1 else MINOR)


def _may_be_chance(cut: Cut) -> bool:
    """Looking again and again, one finds shallow valleys that were crossed once or twice."""
    if cut.feature and cut.length >= WAVE:  # such windows are too few to show a deep valley
        return False
    return bool(cut.depth < CERTAIN and np.count_nonzero(np.diff(cut.below)) < CROSSINGS)


def _keeps_apart(cut: Cut, standing: Ints, sizes: Ints) -> bool:
    """Whether each side has most of the rows of the standing regime that is commonest on it."""
    sides = (np.bincount(standing, side) for side in (cut.below, ~cut.below))
    return all(2 * counts.max() > sizes[counts.argmax()] for counts in sides)
