"""Which cluster and label each past sample has today.

The log of episodes is the one record of it. Usage, the clusters' sizes and a sample's current
cluster all follow from there, so they agree.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Ints
from shoal_algorithms.history.logs import OWN_NAME, Records
from shoal_algorithms.history.timeline import Resolve, Timeline
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.signal.clock import Clock

_SPARSE = 4  # times their count: numbers with a wider range are quicker to sort


class Today(NamedTuple):
    """What the ids and the codes of labels in a history's rows stand for now, and its clock."""

    resolve: Resolve
    names: Mapping[int, str]
    labels: list[str | None]  # None, then all names and other labels, sorted
    coded: list[str | None]  # the label of each code in the rows
    totals: tuple[str, ...]
    earliest: float  # of the samples' times, or NO_TIME
    latest: float
    beat: float

    @classmethod
    def of(cls, history: Timeline, clock: Clock, registry: Registry) -> "Today":
        retired = registry.last_names.keys() - registry.ids()
        names = {cluster: registry.last_names[cluster] for cluster in retired} | registry.names
        coded, totals = history.notes.labels, history.totals.names
        labels = [None, *sorted(filter(None, {*names.values(), *coded}))]
        return cls(registry.last_id, names, labels, coded, totals, *clock.extent, clock.beat)

    def places(self, clusters: Ints, codes: Ints) -> Ints:
        """Where in `labels` the label of each row is."""
        place = {label: at for at, label in enumerate(self.labels)}
        named = resolved(clusters, lambda cluster: place[self.names.get(cluster)])
        coded = np.array([place[label] for label in self.coded], np.int64)
        return np.where(codes == OWN_NAME, named, coded.take(codes, mode="clip"))


def distinct(numbers: Ints) -> tuple[Ints, Ints]:
    """As `np.unique` with its inverse, but by counting where that is quicker than sorting."""
    numbers = numbers.astype(np.int64)
    if not len(numbers) or np.ptp(numbers) > _SPARSE * len(numbers):
        return np.unique(numbers, return_inverse=True)
    least = numbers.min()
    present = np.bincount(numbers - least) > 0
    return np.flatnonzero(present) + least, (np.cumsum(present) - 1)[numbers - least]


def resolved(ids: Ints, resolve: Resolve) -> Ints:
    """`resolve` of each id, called once for each that differs."""
    found, places = distinct(ids)
    return np.array([resolve(cluster) for cluster in found.tolist()], np.int64)[places]


def look_up(episodes: Records, seqs: Ints) -> tuple[Ints, Ints, Bools]:
    """The cluster and the label's code that these rows give each seq, and whether they give any."""
    if not len(episodes):
        return np.full(len(seqs), -1), np.zeros(len(seqs), np.int64), np.zeros(len(seqs), np.bool_)
    at = np.searchsorted(episodes["seq"], seqs, "right") - 1
    known = (at >= 0) & (seqs <= episodes["last_seq"][at])
    clusters, codes = (episodes[name].astype(np.int64)[at] for name in ("cluster", "label"))
    return np.where(known, clusters, -1), codes * known, known
