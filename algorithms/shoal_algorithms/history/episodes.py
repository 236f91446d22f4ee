"""Rows of the log of episodes, joined into stays under today's ids and labels."""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Ints
from shoal_algorithms.history.logs import Records
from shoal_algorithms.history.story import Today, resolved
from shoal_algorithms.signal.clock import NO_TIME

JOINED = np.dtype(
    [
        *[(name, "<i8") for name in ("cluster", "label", "start_seq", "end_seq")],
        *[(name, "<f8") for name in ("start", "end", "until")],
    ]
)
_LAST_BEATS = 2  # a reading that stood longer than this was held


class Stays(NamedTuple):
    """Rows of the log in the order of time, with what each counts for."""

    rows: Records
    follows: Bools  # some row before it stood until this one began
    clusters: Ints
    labels: Ints  # places in `Today.labels`
    n_labels: int

    @classmethod
    def of(cls, rows: Records, today: Today) -> "Stays":
        starts = rows["start"]
        if (starts[1:] < starts[:-1]).any():
            rows = rows[np.argsort(starts, kind="stable")]
        reached = np.maximum.accumulate(rows["until"])
        follows = np.append(False, reached[:-1] >= rows["start"][1:])[: len(rows)]
        clusters = resolved(rows["cluster"], today.resolve)
        return cls(
            rows, follows, clusters, today.places(clusters, rows["label"]), len(today.labels)
        )

    def keys(self, by: str) -> Ints:
        """A number for each row, equal for those of one regime."""
        return regime_keys(self.clusters, self.labels, self.n_labels, by)

    def firsts(self, by: str) -> Ints:
        """The first row of each stay."""
        keys = self.keys(by)
        return np.flatnonzero(~self.follows | (keys != np.roll(keys, 1)))

    def lasting(self, seconds: float, by: str) -> "Stays":
        """With each shorter stay given to the long one before it, or else to the one after it."""
        if not seconds or not (self.rows["start"] > NO_TIME).any():
            return self
        firsts, at = self.firsts(by), np.arange(len(self.rows))
        lengths = np.diff(firsts, append=len(at))
        ends = np.maximum.reduceat(self.rows["until"], firsts)
        long = np.repeat(ends >= self.rows["start"][firsts] + seconds, lengths)
        chain = np.cumsum(~self.follows)  # no stay is given to one across a silence
        before = np.maximum.accumulate(np.where(long, at, 0))
        after = np.minimum.accumulate(np.where(long, at, at[-1])[::-1])[::-1]
        hosts = at
        for other in after, before:
            hosts = np.where(long[other] & (chain[other] == chain), other, hosts)
        return self._replace(clusters=self.clusters[hosts], labels=self.labels[hosts])

    def joined(self, beat: float) -> Records:
        """As rows of `JOINED`, in the order of arrival. No two of them share a seq."""
        rows, firsts = self.rows, self.firsts("both")
        if not len(rows):
            return np.empty(0, JOINED)
        # A stay whose samples came in among others' is told in the runs in which they came.
        ranks = np.argsort(np.argsort(rows["seq"], kind="stable"))
        lengths = np.diff(firsts, append=len(rows))
        spread = np.maximum.reduceat(ranks, firsts) - np.minimum.reduceat(ranks, firsts)
        torn = np.repeat(spread >= lengths, lengths) & (np.diff(ranks, prepend=-1) != 1)
        torn[firsts] = True
        firsts = np.flatnonzero(torn)
        joined = np.empty(len(firsts), JOINED)
        joined["cluster"], joined["label"] = self.clusters[firsts], self.labels[firsts]
        joined["start_seq"] = np.minimum.reduceat(rows["seq"], firsts)
        joined["end_seq"] = np.maximum.reduceat(rows["last_seq"], firsts)
        end, until = (np.maximum.reduceat(rows[name], firsts) for name in ("end", "until"))
        joined["start"], joined["until"] = rows["start"][firsts], until
        joined["end"] = np.where(until > end + _LAST_BEATS * beat, until, end)
        return joined[np.argsort(joined["start_seq"], kind="stable")]


def regime_keys(clusters: Ints, labels: Ints, n_labels: int, by: str) -> Ints:
    """By `cluster`, by `label` or by `both`. Without a label, clusters are always kept apart."""
    if by == "cluster":
        return (clusters + 1) * n_labels
    if by == "label":
        return np.where(labels > 0, labels, (clusters + 1) * n_labels)
    return (clusters + 1) * n_labels + labels
