"""What has happened to cluster ids: their events, their labels, and what old ids became."""

from collections import deque
from typing import Literal, NamedTuple, get_args

import numpy as np

from shoal_algorithms.arrays import Ints
from shoal_algorithms.online.table import MERGE, RETIREMENT, Arrays, Table

Kind = Literal["birth", "merge", "split", "retirement", "label"]
KINDS: tuple[Kind, ...] = get_args(Kind)

MAX_EVENTS = 10_000  # waiting to be taken; older ones are dropped
MAX_MERGES = 2048  # remembered for looking up old ids


class Event(NamedTuple):
    """`others` went into `cluster` (a merge), or `cluster` came from `others[0]` (a split)."""

    seq: int  # the latest sample at the time
    kind: Kind
    cluster: int
    others: tuple[int, ...] = ()


class History:
    def __init__(self) -> None:
        self.labels: dict[int, str] = {}
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        # A ring of (old id, heir), and how many have ever been written to it.
        self.arrays: Arrays = {"merges": np.full((4, 2), -1), "merged": np.zeros(1, np.int64)}

    def drain(self, table: Table) -> list[Event]:
        """Take up the events that the table has logged, and return them."""
        fresh: list[Event] = []
        for seq, kind, cluster, other in table.events[: table.rules["events"][0]].tolist():
            others: tuple[int, ...] = (other,) if other >= 0 else ()
            if kind == RETIREMENT:
                self.labels.pop(cluster, None)
            elif kind == MERGE:
                self._remember_merge(other, cluster)
                if fresh and fresh[-1][:3] == (seq, "merge", cluster):
                    others = fresh.pop().others + others
            fresh.append(Event(seq, KINDS[kind], cluster, others))
        table.rules["events"] = 0
        table.rules["paused"] = False
        self.events.extend(fresh)
        return fresh

    def heir(self, cluster: int) -> int | None:
        """The id that this one was merged into, if that is remembered."""
        merges = self.arrays["merges"]
        heirs = merges[merges[:, 0] == cluster, 1]
        return int(heirs[0]) if len(heirs) else None

    def revive(self, clusters: Ints) -> None:
        """Forget what became of ids that live again."""
        merges = self.arrays["merges"]
        merges[np.isin(merges[:, 0], clusters)] = -1

    def labels_of(self, clusters: Ints) -> list[str | None]:
        return list(map(self.labels.get, clusters.tolist()))

    def _remember_merge(self, old: int, heir: int) -> None:
        if old in self.labels:
            self.labels.setdefault(heir, self.labels.pop(old))
        merges, merged = self.arrays["merges"], self.arrays["merged"]
        if merged[0] == len(merges) < MAX_MERGES:
            merges = self.arrays["merges"] = np.vstack([merges, np.full_like(merges, -1)])
        merges[merged[0] % len(merges)] = old, heir
        merged += 1
