"""The critic as a model meets it: it amends answers, and follows what happens to cluster ids.

It leaves the learner's table alone. A cluster that only verdicts have drawn has an id and a ledger
entry but no prototype, so no regrouping, cap or refit can wash it away.
"""

import math
from dataclasses import replace

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic import answering
from shoal_algorithms.critic.answering import ENTRY
from shoal_algorithms.critic.graph import BY_DIRECTION, BY_SHAPE, EMPTY, PLAIN, RIGHT, WRONG
from shoal_algorithms.critic.memory import Memory
from shoal_algorithms.critic.threads import one_thread
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.answers import Found
from shoal_algorithms.online.clusters import Cluster
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.rows import record
from shoal_algorithms.online.table import MERGE, RETIREMENT, SPLIT, Arrays, Records, living

_VIEWS = {"cosine": BY_DIRECTION, "correlation": BY_SHAPE}
_SHORTEST_ROUND, _LONGEST_ROUND = 64, 16_384  # samples between two renewals of the memory
_ENOUGH_ANSWERS = 10  # for the ledger's moments to be shown in place of the learner's


class Critic:
    def __init__(self, learner: Learner) -> None:
        self.learner = learner
        self.memory = Memory(learner.n_features)
        self.arrays: Arrays = {
            "ledger": np.zeros(0, ENTRY),
            "moments": np.zeros((0, 2, learner.n_features)),
        }

    @classmethod
    def wake(cls, learner: Learner) -> "Critic":
        """A critic that starts from the learner's own sample of the stream, and its prototypes."""
        critic = cls(learner)
        x = learner.arrays["reservoir"]
        x = x[~np.isnan(x).all(axis=1)]
        if not len(x):
            x = learner.table.center[: len(living(learner.table))]
        critic.memory.mind["view"] = _VIEWS.get(learner.settings.metric, PLAIN)
        critic.memory.seed(x, critic.bases(x), critic.seen // 2, critic._fixed_scale)
        return critic

    def check(self) -> None:
        self.memory.check()
        ids, votes = self.ledger["cluster"], self.memory.nodes["votes"]
        if not (
            len(ids) == len(self.arrays["moments"])
            and np.all((ids >= 0) & (ids < self.learner.table.head["next_id"]))
            and np.isin(votes[self.memory.nodes["shares"] > 0], ids).all()
        ):
            raise Refused("its critic's ledger is inconsistent")

    @property
    def ledger(self) -> Records:
        return self.arrays["ledger"]

    @property
    def seen(self) -> int:
        return int(self.learner.table.head["seen"][0])

    @property
    def _fixed_scale(self) -> Floats | None:
        return None if self.learner.learns_scale else self.learner.table.inverse_scale

    # Answers

    def bases(self, x: Floats) -> Ints:
        """The learner's own answers."""
        found = Found.empty(len(x))
        if self.learner.table.head["size"][0]:
            self.learner.predict(x, found)
        else:
            found.leave_unanswered(slice(None))
        return found.cluster

    def amend(self, x: Floats, clusters: Ints, seq: int | None = None) -> None:
        """Turn the learner's answers for x (n, d) into the critic's, in place."""
        seq = self.seen if seq is None else seq
        answering.amend(self.memory.graph, self.ledger, x, seq, clusters)

    def follow(self, x: Floats, times: Floats, first_seq: int, clusters: Ints) -> None:
        """The same for samples that the learner has just learned."""
        at = 0
        while True:
            rest = x[at:], times[at:], first_seq + at, clusters[at:]
            at += answering.follow(self.memory.graph, self.ledger, self.arrays["moments"], *rest)
            if at == len(x):
                return
            self.entry(int(clusters[at]))

    def renew_if_due(self) -> int:
        """Call before learning. Returns the seq before which it must be called again."""
        last = int(self.memory.mind["tidied_at"])
        due = last + min(max(last // 4, _SHORTEST_ROUND), _LONGEST_ROUND)
        if self.seen < due:
            return due
        self.renew()
        return self.renew_if_due()

    def renew(self) -> None:
        """Catch up with the learner's clusters and the stream's scale."""
        self.rebase()
        with one_thread():
            self.memory.renew(self.seen, self._fixed_scale)
        self.spread()

    def spread(self) -> None:
        self.memory.spread(self.ledger["cluster"][self.ledger["named"]])

    def rebase(self) -> None:
        """Ask the learner anew. A bare verdict follows a sample that it has put somewhere new.

        Only a cluster of the critic's own that nobody has faulted keeps its samples.
        """
        memory, ledger = self.memory, self.ledger
        judged, before = memory.judged, memory.judged["base"].copy()
        used = memory.nodes["kind"] != EMPTY
        memory.nodes["base"][used] = self.bases(memory.values[used])
        moved = (judged["base"] != before) & (judged["base"] >= 0)
        mended = (judged["kind"] == WRONG) & (judged["base"] != memory.cases["judged"])
        cases = np.flatnonzero(moved & (mended | (judged["kind"] == RIGHT)))
        if not len(cases):
            return
        faultless = ledger["cluster"][ledger["wrong"] == 0].tolist()
        firm = set(self.own_clusters()).intersection(faultless)
        firm.update(ledger["cluster"][ledger["named"]].tolist())
        for case in cases.tolist():
            old, new = int(memory.targets[case]), int(judged["base"][case])
            if old not in firm:
                self.entry(new)
                self.ledger["parent"][self.ledger["cluster"] == old] = new
                memory.aim(case, new)

    # Clusters

    def entry(self, cluster: int) -> int:
        """Where a cluster is in the ledger, into which it is entered if need be."""
        at = answering.entry_of(self.ledger, cluster)
        if at < 0:
            at = len(self.ledger)
            for name, old in self.arrays.items():
                self.arrays[name] = np.concatenate([old, np.zeros((1, *old.shape[1:]), old.dtype)])
            entry = self.ledger[at]
            entry["cluster"], entry["parent"], entry["last_time"] = cluster, -1, math.nan
        return at

    def knows(self, cluster: int) -> bool:
        return cluster in self.ledger["cluster"].tolist()

    def own_clusters(self) -> list[int]:
        """The living clusters of which the learner has no prototype."""
        ids = set(self.ledger["cluster"].tolist())
        return sorted(ids.difference(living(self.learner.table)["cluster"].tolist()))

    def found(self, parent: int, x: Floats) -> int:
        """Split a cluster off `parent`, around x (d,)."""
        table = self.learner.table
        cluster = int(table.head["next_id"][0])
        table.head["next_id"] += 1
        record(table, SPLIT, cluster, parent)
        at = self.entry(cluster)
        self.ledger["parent"][at], self.ledger["last_seq"][at] = parent, self.seen - 1
        self.ledger["last_time"][at] = table.head["time"][0]
        self.arrays["moments"][at, 0] = x
        return cluster

    def describe(self, clusters: list[Cluster], labels: dict[int, str]) -> list[Cluster]:
        """The learner's clusters as verdicts have redrawn them, and the critic's own."""
        by_id = {cluster.id: cluster for cluster in clusters}
        fade = sum(each.weight for each in clusters) / max(sum(each.count for each in clusters), 1)
        for entry, (mean, variance) in zip(self.ledger, self.arrays["moments"], strict=True):
            id_, _, right, wrong, gained, lost, answered, last_seq, last_time = entry.item()[:9]
            latest = last_seq, None if math.isnan(last_time) else last_time
            drawn = Cluster(
                id_, labels.get(id_), 0, 0.0, mean.copy(), np.sqrt(variance), *latest, False, 0
            )
            cluster = by_id.setdefault(id_, drawn)
            count = max(cluster.count + gained - lost, 0)
            weight = count * (cluster.weight / cluster.count if cluster.count else fade)
            if answered >= _ENOUGH_ANSWERS and 20 * (gained + lost) > count:
                cluster = by_id[id_] = replace(drawn, prototypes=cluster.prototypes)
            cluster.count, cluster.weight = count, weight
            cluster.approval = right / (right + wrong) if right + wrong else None
        return [by_id[id_] for id_ in sorted(by_id)]

    def with_own_centers(
        self, centers: Floats, ids: Ints, weights: Floats
    ) -> tuple[Floats, Ints, Floats]:
        """The learner's prototypes, and one for each of the critic's own clusters."""
        own = ~np.isin(self.ledger["cluster"], ids)
        return (
            np.vstack([centers, self.arrays["moments"][own, 0]]),
            np.append(ids, self.ledger["cluster"][own]),
            np.append(weights, np.maximum(self.ledger["gained"] - self.ledger["lost"], 1)[own]),
        )

    # What happens to ids

    def renamed(self, cluster: int) -> None:
        at = self.entry(cluster)
        self.ledger["christened"][at] = False

    def joined(self, survivor: int, others: list[int]) -> None:
        """Follow a merge that a person asked for, which no verdict forbids."""
        for other in others:
            self.fold(other, survivor)
        self._recount()

    def rebuilt(self, learner: Learner) -> None:
        """Follow an adoption or a rollback, which has replaced every prototype and its count."""
        self.learner = learner
        self._recount()
        self.rebase()
        counted = np.isin(self.ledger["cluster"], living(learner.table)["cluster"])
        for name in ("gained", "lost", "answered"):
            self.ledger[name][counted] = 0

    def _recount(self) -> None:
        """The learner counts only clusters of which it has a prototype."""
        table = self.learner.table
        table.head["clusters"] = len(np.unique(living(table)["cluster"]))

    def screen(self, labels: dict[int, str]) -> None:
        """Take up the learner's logged events, and strike out those that verdicts forbid."""
        table = self.learner.table
        allowed, regrouped = [], False
        names = set(labels)
        for event in table.events[: table.rules["events"][0]].tolist():
            _, kind, cluster, other = event
            ending = other if kind == MERGE else cluster if kind == RETIREMENT else -1
            if ending >= 0 and self.knows(ending) and self._must_stay(ending, kind, cluster, names):
                continue
            if kind == MERGE:
                self.fold(other, cluster)
                names |= {cluster} if other in names else set()
            elif kind == RETIREMENT:
                self.drop(cluster)
            regrouped |= kind == SPLIT and not self.knows(cluster)
            allowed.append(event)
        table.events[: len(allowed)] = np.reshape(allowed, (-1, 4))
        table.rules["events"] = len(allowed)
        if regrouped:
            self.rebase()

    def _must_stay(self, cluster: int, kind: int, heir: int, names: set[int]) -> bool:
        """Whether ending a cluster, or merging it into `heir`, would undo a correction."""
        aimed = self.memory.targets == cluster
        if not (aimed & (self.memory.judged["kind"] != RIGHT)).any():
            return False
        if kind == RETIREMENT or {cluster, heir} <= names:
            return True
        judged, wrong = self.memory.cases["judged"], self.memory.judged["kind"] == WRONG
        parted = (aimed & (judged == heir)) | ((self.memory.targets == heir) & (judged == cluster))
        return bool((parted & wrong).any())

    def end_hollow_clusters(self) -> bool:
        """Log the end of each cluster that neither a prototype nor a verdict stands for."""
        own = self.own_clusters()
        hollow = set(own).difference(self.memory.targets.tolist()) if own else set()
        alive = set(own + living(self.learner.table)["cluster"].tolist()) - hollow
        for cluster in sorted(hollow):
            entry = self.ledger[self.entry(cluster)]
            if entry["parent"] in alive and not entry["named"]:
                record(self.learner.table, MERGE, int(entry["parent"]), cluster)
            else:
                record(self.learner.table, RETIREMENT, cluster, -1)
        return bool(hollow)

    def fold(self, gone: int, heir: int) -> None:
        """Let all that was said of one cluster count for another."""
        memory = self.memory
        known = self.knows(gone)
        for ids in (memory.nodes["base"], memory.nodes["votes"], memory.cases["judged"]):
            ids[ids == gone] = heir
        self.ledger["parent"][self.ledger["parent"] == gone] = heir
        if not known:
            return
        old, new = self.entry(gone), self.entry(heir)
        ledger, moments = self.ledger, self.arrays["moments"]
        share = ledger["answered"][old] / max(ledger["answered"][[old, new]].sum(), 1)
        gap = moments[old, 0] - moments[new, 0]
        moments[new] += share * (moments[old] - moments[new])
        moments[new, 1] += share * (1 - share) * gap**2
        for name in ("right", "wrong", "gained", "lost", "answered"):
            ledger[name][new] += ledger[name][old]
        if ledger["last_seq"][old] > ledger["last_seq"][new]:
            ledger[["last_seq", "last_time"]][new] = ledger[["last_seq", "last_time"]][old]
        self._strike(old)

    def drop(self, cluster: int) -> None:
        """Forget a cluster, with the verdicts that put samples in it."""
        if self.knows(cluster):
            memory = self.memory
            memory.erase(memory.pool + np.flatnonzero(memory.homes() == cluster))
            stale = memory.nodes["votes"] == cluster
            memory.nodes["votes"][stale], memory.nodes["shares"][stale] = -1, 0
            self._strike(self.entry(cluster))

    def _strike(self, at: int) -> None:
        for name, old in self.arrays.items():
            self.arrays[name] = np.delete(old, at, axis=0)

    def settled(self, labels: dict[int, str]) -> None:
        """Take up the names, and leave the learner only the room that the critic does not use."""
        for cluster in labels.keys() - set(self.ledger["cluster"].tolist()):
            self.entry(cluster)
        self.ledger["named"] = [cluster in labels for cluster in self.ledger["cluster"].tolist()]
        room = self.learner.settings.max_clusters - len(self.own_clusters())
        self.learner.table.rules["max_clusters"] = max(room, 1)
