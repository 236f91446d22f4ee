"""How far a partition agrees with another, and with people's verdicts."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Ints
from shoal_algorithms.validity.partition import NOISE


class Overlaps(NamedTuple):
    """The cells of a contingency table that are not empty, largest first."""

    old: Ints
    new: Ints
    count: Ints  # type: ignore[assignment]


class Verdict(NamedTuple):
    row: int
    cluster: int
    """The living cluster that was judged."""
    right: bool
    label: str | None
    """What the sample really is, where that is known."""


def overlaps(old: Ints, new: Ints) -> Overlaps:
    width = new.max() + 2
    cells, counts = np.unique((old + 1) * width + new + 1, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return Overlaps(cells[order] // width - 1, cells[order] % width - 1, counts[order])


def adjusted_rand(table: Overlaps) -> float:
    """Hubert and Arabie (1985): 1 for the same partition, near 0 for unrelated ones."""

    def pairs(group: Ints) -> float:
        sizes = np.bincount(np.unique(group, return_inverse=True)[1], table.count)
        return float(sizes @ (sizes - 1) / 2)

    both, old, new = pairs(np.arange(len(table.count))), pairs(table.old), pairs(table.new)
    expected = old * new / max(pairs(np.zeros_like(table.old)), 1)
    most = (old + new) / 2
    return 1.0 if old == new == both else (both - expected) / (most - expected)


def verdicts_held(verdicts: Sequence[Verdict], labels: Ints, live: Ints) -> int:
    """How many verdicts a partition honours, given the `live` cluster of each row.

    A sample of known kind must be in a cluster where that kind leads. A sample that was only
    called wrong must be apart from the bulk of the cluster that it was judged in.
    """
    table = overlaps(live, labels)
    successors = dict(zip(table.old[::-1].tolist(), table.new[::-1].tolist(), strict=True))
    kinds: defaultdict[int, Counter[Hashable]] = defaultdict(Counter)
    held = 0
    for verdict in verdicts:
        cluster = int(labels[verdict.row])
        if verdict.label is None and not verdict.right:
            held += cluster != successors.get(verdict.cluster)
        elif cluster != NOISE:
            kinds[cluster][verdict.label or verdict.cluster] += 1
    return held + sum(max(counts.values()) for counts in kinds.values())
