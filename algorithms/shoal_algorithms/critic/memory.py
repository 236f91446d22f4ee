"""The critiques that stand: a short record of each, and a bounded set of their samples."""

import zlib
from collections import Counter
from copy import copy
from hashlib import blake2b

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.table import Arrays, Records

NO_VERDICT, RIGHT, WRONG = range(3)
VERDICTS = {None: NO_VERDICT, "right": RIGHT, "wrong": WRONG}

MAX_VOTES = 2**14
MOST_EXAMPLES, FEWEST_EXAMPLES, MOST_READINGS = 640, 256, 2**16

EXAMPLE = np.dtype(
    [
        ("key", "i8"),  # a digest of the sample and the labeller
        ("seq", "i8"),  # the sample's, or the samples seen when it was sent by its values
        ("first", "i8"),  # the seqs that the critique is about; none if `last` is the lower
        ("last", "i8"),
        ("stay", "i8"),  # the seq at which its stay began, as far as is known
        ("labeller", "i8"),  # for a span, a digest of who labelled it
        ("cluster", "i8"),  # where the sample is today; -1 if it is novel
        ("judged", "i8"),  # the answer that the verdict is about
        ("verdict", "i8"),
        ("prototype", "i8"),  # the key of the verdict's row that the sample supports, or 0
        ("share", "f8"),  # of the way that the verdict moved a prototype toward the sample
    ]
)
VOTE = np.dtype([("key", "i8"), ("cluster", "i8"), ("label", "u4"), ("verdict", "i4")])


class Examples:
    """Samples with a label or None each, in the order in which they were added."""

    def __init__(self, n_features: int) -> None:
        self.arrays: Arrays = {"records": np.zeros(0, EXAMPLE), "values": np.zeros((0, n_features))}
        self.labels: list[str | None] = []
        self.most = min(max(MOST_READINGS // max(n_features, 1), FEWEST_EXAMPLES), MOST_EXAMPLES)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def records(self) -> Records:
        return self.arrays["records"]

    @property
    def values(self) -> Floats:
        return self.arrays["values"]

    @property
    def labelled(self) -> Bools:
        return np.array([label is not None for label in self.labels], np.bool_)

    @property
    def blank(self) -> Bools:
        return np.asarray(np.isnan(self.values).all(axis=1))

    def add(self, values: Floats, labels: list[str | None], **fields: float | Ints) -> None:
        records = np.zeros(len(values), EXAMPLE)
        records["last"] = -1
        for name, value in fields.items():
            records[name] = value
        self.arrays["records"] = np.concatenate([self.records, records], dtype=EXAMPLE)
        self.arrays["values"] = np.concatenate([self.values, values])
        self.labels += labels

    def remove(self, gone: Bools) -> None:
        if gone.any():
            self.arrays = {name: array[~gone] for name, array in self.arrays.items()}
            self.labels = [self.labels[at] for at in np.flatnonzero(~gone).tolist()]

    def subset(self, which: Bools) -> "Examples":
        other = copy(self)
        other.arrays, other.labels = dict(self.arrays), list(self.labels)
        other.remove(~which)
        return other

    def covering(self, seqs: Ints) -> Ints:
        """For each seq, an example whose critique is about that sample, or -1.

        A sample's own goes before a span's, then the commonest label, and then the latest.
        """
        found, first, last = np.full(len(seqs), -1), self.records["first"], self.records["last"]
        among = np.flatnonzero((first <= seqs.max(initial=-1)) & (last >= seqs.min(initial=2**62)))
        said = {int(at): (int(first[at]), int(last[at]), self.labels[at]) for at in among}
        votes = Counter(what for what in said.values() if what[0] == what[1])
        latest = {what: at for at, what in said.items()}
        for what, at in sorted(latest.items(), key=lambda each: (votes[each[0]], each[1])):
            found[(what[0] <= seqs) & (seqs <= what[1])] = at
        return found

    def surplus(self) -> Bools:
        """Those beyond the bound: the oldest of the commonest kinds, so that a rare one lasts."""
        kinds = zip(self.labels, self.records[["cluster", "verdict"]].tolist(), strict=True)
        later: dict[object, int] = {}
        ranks = []
        for kind in reversed(list(kinds)):
            ranks.append(later.get(kind, 0))
            later[kind] = ranks[-1] + 1
        gone = np.zeros(len(self), np.bool_)
        gone[np.argsort(-np.array(ranks[::-1]), kind="stable")[: max(len(self) - self.most, 0)]] = 1
        return gone

    def check(self) -> None:
        aligned = len(self.records) == len(self.values) == len(self)
        if not aligned or np.isinf(self.values).any() or np.isnan(self.records["share"]).any():
            raise Refused("its critiques are inconsistent")


def fingerprint(*parts: object) -> int:
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest(), signed=True)


def digest(label: str | None) -> int:
    """A label as a vote holds it; 0 for none."""
    return 0 if label is None else zlib.crc32(label.encode()) or 1
