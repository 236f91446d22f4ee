"""The one owner of cluster ids: their lineage, the cap, protection, and events.

Every birth, merge, split and retirement passes through here, whether a learner, a verdict, a
person or a refit asked for it. A kernel asks through `lifecycle`, whose journal `drain` takes up.
"""

import math
from collections import Counter, deque
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.errors import Refused, UnknownCluster
from shoal_algorithms.online.lineage import Lineage, Terms, inherit
from shoal_algorithms.online.search import reindex
from shoal_algorithms.online.table import (
    BIRTH,
    MERGE,
    Arrays,
    Table,
    all_rows,
    living,
    own_rows,
    stack_rows,
    take_rows,
    verdict_rows,
    with_rows,
)

Kind = Literal["birth", "merge", "split", "retirement", "label"]

MAX_EVENTS = 10_000  # waiting to be taken; older ones are dropped
MAX_ENDINGS = 2**15  # merges, and retirements by hand, that are remembered
MAX_LAST_NAMES = 1024  # of clusters that have ended
NO_CAP = 2**62


class Event(NamedTuple):
    """`others` went into `cluster` (a merge), or `cluster` came from `others[0]` (a split)."""

    seq: int  # the latest sample at the time
    kind: Kind
    cluster: int
    others: tuple[int, ...] = ()
    time: float | None = None  # that sample's
    label: str | None = None  # the name that `cluster` had, or for a label event the one it got
    other_labels: tuple[str | None, ...] = ()


class Registry:
    def __init__(self, table: Table) -> None:
        self.table = table
        self.names: dict[int, str] = {}
        self.last_names: dict[int, str] = {}
        self.redrawn: dict[int, int] = {}  # samples seen when a cluster was last split or refitted
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        self.changes: list[Event] = []  # events but births, until the model hands them on
        self._endings: dict[int, tuple[int, bool]] = {}  # an id's heir or -1, and whether by hand
        self._packed: Ints | None = None
        self._heirs: set[int] = set()  # those with a name from a merge that is yet to be confirmed

    # Looking up

    @property
    def seen(self) -> int:
        return int(self.table.head["seen"][0])

    @property
    def next_id(self) -> int:
        return int(self.table.head["next_id"][0])

    @property
    def watching(self) -> bool:
        return bool(self.table.rules["watchful"][0])

    def sizes(self) -> Counter[int]:
        """The samples that each cluster has had in the learner's own rows."""
        sizes: Counter[int] = Counter()
        for cluster, count in living(self.table)[["cluster", "count"]].tolist():
            sizes[cluster] += count
        return sizes

    def centers(self, cluster: int) -> Floats:
        """A cluster's prototypes (m, d), the fullest first."""
        rows, index = self.table.rows, all_rows(self.table)
        index = index[rows["cluster"][index] == cluster]
        centers: Floats = self.table.center[index[np.argsort(-rows["count"][index], kind="stable")]]
        return centers

    def ids(self) -> set[int]:
        """The living clusters."""
        return set(self.table.rows["cluster"][all_rows(self.table)].tolist())

    def resolve(self, cluster: int) -> int | None:
        """The living cluster that an id is or became, if any."""
        heir = self.last_id(int(cluster))
        return heir if heir in self.ids() else None

    def resolve_all(self, clusters: Ints) -> Ints:
        """The same for many ids, with -1 for none."""
        distinct, places = np.unique(clusters, return_inverse=True)
        alive, heirs = self.ids(), map(self.last_id, distinct.tolist())
        return np.array([heir if heir in alive else -1 for heir in heirs], np.int64)[places]

    def unchanged_since(self, clusters: Ints, seqs: Ints | int) -> Bools:
        """Whether each of these, a living id or -1, has been neither split nor refitted since."""
        redrawn = np.array([self.redrawn.get(each, 0) for each in clusters.tolist()], np.int64)
        return (clusters >= 0) & (redrawn <= seqs)

    def last_id(self, cluster: int, by_hand: bool = False) -> int:
        """The end of an id's line of merges, or of those by hand. That one may have retired."""
        for _ in self._endings:  # bounded, should a damaged model hold a cycle
            heir, was_by_hand = self._endings.get(cluster, (-1, False))
            if heir < 0 or (by_hand and not was_by_hand):
                break
            cluster = heir
        return cluster

    def require(self, clusters: Iterable[int]) -> list[int]:
        """These ids without repeats, once it is sure that all of them live."""
        wanted, alive = list(dict.fromkeys(map(int, clusters))), self.ids()
        for cluster in wanted:
            if cluster not in alive:
                heir = self.resolve(cluster)
                fate = "" if heir is None else f"; it was merged into cluster {heir}"
                raise UnknownCluster(f"there is no cluster {cluster}{fate}")
        return wanted

    # Changes

    def drain(self) -> None:
        """Take up what kernels have written to the journal."""
        rules = self.table.rules
        entries = self.table.journal[: rules["journalled"][0]].tolist()
        rules["journalled"], rules["paused"] = 0, False
        for seq, time, kind, cluster, other in entries:
            if kind == MERGE:
                self._record("merge", cluster, (other,), (seq, time))
            else:
                self._record("birth" if kind == BIRTH else "retirement", cluster, (), (seq, time))
        if rules["watchful"][0] and any(entry[2] != BIRTH for entry in entries):
            self.tidy()

    def watch(self, watching: bool) -> None:
        """Say whether labels or verdicts hang on ids, so that kernels pause when one ends."""
        self.table.rules["watchful"] = watching

    def take_changes(self) -> list[Event]:
        changes, self.changes = self.changes, []
        return changes

    def protect(self, names: dict[int, str]) -> None:
        """Take up the clusters' names: these do not retire, nor merge with another name."""
        changed = {cluster for cluster, _ in self.names.items() ^ names.items()}
        unheard = self._heirs - names.keys()  # nobody has seen these with a name
        self.names, self._heirs = names, set()
        for cluster in sorted(changed - unheard):
            self._record("label", cluster)
        if changed:
            self._mark_names()

    def split_off(self, parent: int) -> int | None:
        """A new id for part of a cluster, or None at the cap. The caller gives it a row."""
        head, cluster = self.table.head, self.next_id
        if head["clusters"][0] >= self.table.rules["max_clusters"][0]:
            return None
        head["next_id"] += 1
        head["clusters"] += 1
        self._record("split", cluster, (parent,))
        return cluster

    def merge(self, survivor: int, others: Collection[int], by_hand: bool = False) -> None:
        """Put the rows of `others` under `survivor`. No learner undoes a merge by hand."""
        rows = living(self.table)
        rows["cluster"][np.isin(rows["cluster"], list(others))] = survivor
        if by_hand:
            rows["pinned"][rows["cluster"] == survivor] = True
        self._record("merge", survivor, tuple(others), by_hand=by_hand)
        self.tidy()

    def retire(self, clusters: Collection[int], by_hand: bool = False) -> None:
        for cluster in clusters:
            self._record("retirement", cluster, by_hand=by_hand)
        staying = np.flatnonzero(~np.isin(living(self.table)["cluster"], list(clusters)))
        self.set_rows(own=take_rows(self.table, staying))
        self.tidy()

    def match(
        self,
        old_ids: Ints,
        overlap: Floats,
        groups: Ints | None = None,
        *,
        forced: bool = False,
        spared: Collection[int] = (),
    ) -> Lineage:
        """The ids of n new parts, from what each shares (m, n) with the clusters `old_ids` (m,).

        Parts with one number in `groups` (n,) are meant to be one cluster. An old id of -1 stands
        for members of no cluster, and a group of -1 for members of no part. `spared` clusters
        stay as they are. `forced` is for a refit that a person adopts: it may join any clusters,
        a named one claims a group that it is much of, and the caller must check the cap.
        Nothing changes.
        """
        self.drain()
        rows = living(self.table)
        olds = sorted(set(rows["cluster"].tolist()))
        drawn = self.ids().difference(olds)  # clusters that only verdicts have rows of
        pinned = set() if forced else set(rows["cluster"][rows["pinned"]].tolist())
        room = NO_CAP if forced else int(self.table.rules["max_clusters"][0]) - len(drawn)
        terms = Terms(olds, self.names, pinned, set(spared), forced, self.next_id, room)
        groups = np.arange(overlap.shape[1]) if groups is None else np.array(groups)
        lineage = inherit(old_ids, overlap, groups, terms)
        lineage.survivals = sorted(drawn.union(lineage.survivals))
        return lineage

    def apply(self, lineage: Lineage) -> None:
        """Record a lineage, once the learner's rows carry its ids."""
        head = self.table.head
        head["next_id"] += len(lineage.births)
        parents = {child: parent for parent, children in lineage.splits for child in children}
        for cluster in lineage.births:
            if cluster in parents:
                self.redrawn[parents[cluster]] = int(head["seen"][0])
                self._record("split", cluster, (parents[cluster],))
            else:
                self._record("birth", cluster)
        for survivor, others in lineage.merges:
            self._record("merge", survivor, tuple(others))
        for cluster in lineage.retirements:
            self._record("retirement", cluster)
        self.tidy()

    def roll_back(self, before: set[int]) -> None:
        """Record that the learner's rows are now earlier ones, and make the hand edits again.

        `before` were the living ids.
        """
        rows, index = self.table.rows, all_rows(self.table)
        for old in sorted(self.ids()):
            retired_by_hand = self.last_id(old) in self._endings  # no other retirement is kept
            heir = -1 if retired_by_hand else self.last_id(old, by_hand=True)
            if heir != old:
                rows["cluster"][index[rows["cluster"][index] == old]] = heir
                rows["pinned"][index[rows["cluster"][index] == heir]] = True
        lasting, size = index[rows["cluster"][index] >= 0], len(living(self.table))
        own, drawn = lasting[lasting < size], lasting[lasting >= size]
        self.set_rows(take_rows(self.table, own), take_rows(self.table, drawn))
        after = self.ids()
        for cluster in sorted(before - after):
            self._record("retirement", cluster)
        for cluster in sorted(after - before):
            self._endings.pop(cluster, None)
            self.last_names.pop(cluster, None)
            self._record("birth", cluster)
        self._packed = None
        self.tidy()

    def make_room(self, rows: int | None = None) -> None:
        """For so many rows of the learner's; by default one more. This may replace `table`."""
        head = self.table.head[0]
        if rows is None:
            rows = min(head["size"] + 1, self.table.rules["max_rows"][0])
        if rows + head["verdicts"] > len(self.table.rows):
            self.set_rows(spare=rows - head["size"])

    def replace_rows(self, new: Arrays, lineage: Lineage) -> None:
        """Put in a row for each of `lineage.ids`, then the old ones of `lineage.kept`."""
        old = living(self.table)
        pinned, ids = set(old["cluster"][old["pinned"]].tolist()), lineage.ids.tolist()
        new["rows"]["cluster"] = lineage.ids
        new["rows"]["pinned"] |= np.array([cluster in pinned for cluster in ids], np.bool_)
        placed = {name: array[lineage.ids >= 0] for name, array in new.items()}
        staying = [cluster in lineage.kept for cluster in old["cluster"].tolist()]
        kept = take_rows(self.table, np.flatnonzero(staying))
        self.set_rows(own=stack_rows(placed, kept), spare=1)
        self.apply(lineage)

    def set_rows(
        self, own: Arrays | None = None, verdicts: Arrays | None = None, spare: int = 0
    ) -> None:
        """Replace the learner's rows, the verdicts' rows or both. This replaces `table`."""
        self.drain()
        table = self.table
        own = take_rows(table, own_rows(table)) if own is None else own
        verdicts = take_rows(table, verdict_rows(table)) if verdicts is None else verdicts
        self.table = with_rows(table, own, verdicts, spare)
        reindex(self.table)

    def tidy(self) -> None:
        """Bring the verdicts' rows, the count of clusters and the protection up to date."""
        table = self.table
        if len(tail := table.rows[verdict_rows(table)]):
            if (ended := tail["cluster"] < 0).any():
                index = np.arange(len(table.rows))[verdict_rows(table)]
                self.set_rows(verdicts=take_rows(table, index[~ended]))
                tail = self.table.rows[verdict_rows(self.table)]
            tail["parent"] = self.resolve_all(tail["parent"])
        self.table.head["clusters"] = len(self.ids())
        self._mark_names()

    def _mark_names(self) -> None:
        codes = {name: code for code, name in enumerate(sorted(set(self.names.values())), 1)}
        by_id = {cluster: codes[name] for cluster, name in self.names.items()}
        rows, index = self.table.rows, all_rows(self.table)
        rows["name"][index] = [by_id.get(each, 0) for each in rows["cluster"][index].tolist()]

    def _record(
        self,
        kind: Kind,
        cluster: int,
        others: tuple[int, ...] = (),
        when: tuple[int, float] | None = None,
        by_hand: bool = False,
    ) -> None:
        head, names = self.table.head[0], self.names
        seq, time = when or (max(int(head["seen"]) - 1, 0), float(head["time"]))
        labels = names.get(cluster), tuple(map(names.get, others))
        event = Event(seq, kind, cluster, others, None if math.isnan(time) else time, *labels)
        self.events.append(event)
        if kind not in ("birth", "label"):
            self.changes.append(event)
        if kind == "retirement":
            self._end(cluster, -1, by_hand)
        elif kind == "merge":
            for other in others:
                self._end(other, cluster, by_hand)

    def _end(self, cluster: int, heir: int, by_hand: bool) -> None:
        if cluster in self.names:
            name = self.last_names[cluster] = self.names.pop(cluster)
            _trim(self.last_names, MAX_LAST_NAMES)
            if heir >= 0 and heir not in self.names:
                self.names[heir] = name
                self._heirs.add(heir)
        if cluster in self.redrawn:
            since = self.redrawn.pop(cluster)
            if heir >= 0:
                self.redrawn[heir] = max(since, self.redrawn.get(heir, 0))
        if heir >= 0 or by_hand:
            self._endings[cluster], self._packed = (heir, by_hand), None
            _trim(self._endings, MAX_ENDINGS)
        if self.table.head["verdicts"][0]:
            tail = self.table.rows[verdict_rows(self.table)]
            tail["cluster"][tail["cluster"] == cluster] = heir

    # Saving

    def save(self) -> tuple[Arrays, dict[str, Any]]:
        if self._packed is None:
            endings = [(cluster, *ending) for cluster, ending in self._endings.items()]
            self._packed = np.array(endings, np.int64).reshape(-1, 3)
        notes = {"names": self.names, "last_names": self.last_names, "redrawn": self.redrawn}
        return {"endings": self._packed}, notes

    def load(self, arrays: Arrays, notes: dict[str, Any]) -> None:
        endings = self._packed = arrays["endings"]
        self._endings = {old: (heir, bool(by_hand)) for old, heir, by_hand in endings.tolist()}
        self.names, self.last_names = (
            {int(cluster): str(name) for cluster, name in notes[each].items()}
            for each in ("names", "last_names")
        )
        self.redrawn = {int(cluster): int(seen) for cluster, seen in notes["redrawn"].items()}
        if self.names and not self.ids().issuperset(self.names):
            raise Refused("it has a name for a cluster that it lacks")


def _trim(oldest_first: dict[int, Any], most: int) -> None:
    """Forget the oldest eighth at once, since a dict is slow to find its first key after that."""
    if len(oldest_first) > most:
        for key in list(islice(oldest_first, most // 8)):
            del oldest_first[key]
