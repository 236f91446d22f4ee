"""The critic: the names and critiques that stand, and from them the label of each sample.

It holds no id that the registry did not give it. A label changes nothing in the learner but
which clusters are protected; only a verdict teaches it.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.critic import teaching
from shoal_algorithms.critic.labelling import nearest_example
from shoal_algorithms.critic.memory import MAX_VOTES, NO_VERDICT, RIGHT, VOTE, Examples, digest
from shoal_algorithms.critic.names import Name, Names, Places
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.driving import assign, locate
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import Arrays, Records, living, pick


class Critic:
    def __init__(self, learner: Learner) -> None:
        self.learner, self.registry = learner, learner.registry
        self.names = Names(learner.n_features)
        self.examples = Examples(learner.n_features)
        self.arrays: Arrays = {"votes": np.zeros(0, VOTE)}

    @property
    def votes(self) -> Records:
        """One for each of the latest critiques that stand, oldest first."""
        return self.arrays["votes"]

    # Answers

    def label(self, x: Floats, out: Assignments, seqs: Ints | int) -> list[str | None]:
        """The label of each sample of x (n, d), given the learner's answers.

        `seqs` says when they arrived: one for each, or the first of a run.
        """
        if not self.registry.names and not len(self.names.parts):
            return [None] * len(x)
        clusters = np.where(out.novel, -1, out.cluster)
        labels = list(map(self.registry.names.get, clusters.tolist()))
        for examples in (self.names.parts, self.examples):
            homes = examples.records["cluster"]
            if examples is self.examples:
                homes = np.where(examples.labelled, homes, -1)
            for cluster in set(homes.tolist()).intersection(clusters.tolist()) - {-1}:
                rows, among = np.flatnonzero(clusters == cluster), np.flatnonzero(homes == cluster)
                nearest = nearest_example(examples, among, x[rows], np.ones(x.shape[1]))
                for row, at in zip(rows.tolist(), nearest.tolist(), strict=True):
                    labels[row] = examples.labels[at] or labels[row]
        return labels

    def approvals(self) -> dict[int, float]:
        """For each critiqued cluster, the share of its standing critiques that agree with it."""
        if not len(self.votes):
            return {}
        votes = self.votes
        ids, place = np.unique(self.registry.resolve_all(votes["cluster"]), return_inverse=True)
        named = np.array([digest(self.registry.names.get(each)) for each in ids.tolist()])
        by_label = (votes["verdict"] == NO_VERDICT) & (votes["label"] == named[place])
        shares = np.bincount(place, by_label | (votes["verdict"] == RIGHT)) / np.bincount(place)
        return dict(zip(ids.tolist(), shares.tolist(), strict=True))

    # Names

    def name(self, cluster: int, label: str | None) -> None:
        """Name a cluster by hand. The critiques that gave it its old name are renamed with it."""
        examples, old = self.examples, self.registry.names.get(cluster)
        for at in np.flatnonzero(examples.records["cluster"] == cluster).tolist():
            if examples.labels[at] is not None and (label is None or examples.labels[at] == old):
                examples.labels[at] = label
                self.votes["label"][self.votes["key"] == examples.records["key"][at]] = digest(
                    label
                )
        self.names.give(cluster, label)
        self.refresh()

    def refresh(self) -> None:
        """Work out all that follows from the names and critiques that stand."""
        examples = self.examples
        if len(examples) > examples.most:
            self.forget(examples.surplus())
        self.arrays["votes"] = self.votes[-MAX_VOTES:]
        self._move(examples.records["cluster"] < 0)
        self.name_clusters()
        teaching.set_radii(self.learner, examples)
        self.watch()

    def name_clusters(self) -> None:
        """A cluster's name is the one given by hand, or else its samples' commonest label."""
        examples = self.examples
        said = Counter(zip(examples.records["cluster"].tolist(), examples.labels, strict=True))
        names = {cluster: name.label for cluster, name in self.names.given.items()}
        for (cluster, label), _ in said.most_common():  # among equals, the first that was said
            if label is not None and cluster >= 0:
                names.setdefault(cluster, label)
        self.registry.protect(names)

    def watch(self) -> None:
        """Have kernels pause when an id ends, if anything here hangs on ids."""
        hanging = self.registry.names or len(self.examples) or len(self.names.parts)
        self.learner.table.rules["watchful"] = bool(
            hanging or len(teaching.prototypes(self.learner))
        )

    # What happens to ids

    def follow(self) -> None:
        """Take up the registry's merges, splits and retirements."""
        if not self.learner.table.rules["watchful"][0]:
            self.registry.changes.clear()
            return
        children = [event.cluster for event in self.registry.changes if event.kind == "split"]
        self._follow_endings()
        if children:
            self._move(np.ones(len(self.examples), np.bool_), children)
            self._recheck(children)
        self.refresh()

    def redraw(self, before: Places, inheriting: Sequence[tuple[int, list[int]]] = ()) -> None:
        """Find everything's place again after a refit or a rollback has replaced all the rows.

        `inheriting` are split clusters, whose parts all keep the name that a person gave.
        """
        given, records = self.names.given, self.examples.records
        for parent, children in inheriting:
            given |= {
                child: Name(given[parent].label, child) for child in children if parent in given
            }
        records["share"] = 0
        records["judged"] = self.registry.resolve_all(records["judged"])
        self._recheck(None)
        self._move(np.ones(len(self.examples), np.bool_))
        self._follow_endings()
        self.names.redraw(self.learner, before)
        self.refresh()

    def forget(self, gone: Bools) -> None:
        """Drop some examples, with the prototypes that their verdicts made."""
        keys = self.examples.records["key"][gone]
        self.examples.remove(gone)
        self._remove_prototypes(keys)

    def _follow_endings(self) -> None:
        events, self.registry.changes = self.registry.changes, []
        for event in events:
            self.names.follow(event)
            records = self.examples.records
            if event.kind == "retirement":
                self.examples.remove(records["cluster"] == event.cluster)
            elif event.kind == "merge":
                for ids in (records["cluster"], records["judged"]):
                    ids[np.isin(ids, event.others)] = event.cluster

    def _move(self, which: Bools, among: list[int] | None = None) -> None:
        """Ask the learner anew where some examples are, heeding only answers `among` these."""
        records, rows = self.examples.records, np.flatnonzero(which)
        if not len(rows):
            return
        out = assign(self.learner, self.examples.values[rows])
        homes = np.where(out.novel, -1, out.cluster)
        heeded = np.ones(len(rows), np.bool_) if among is None else np.isin(homes, among)
        records["cluster"][rows[heeded]] = homes[heeded]
        drawn = dict(teaching.prototypes(self.learner)[["key", "cluster"]].tolist())
        records["cluster"] = [drawn.get(*each) for each in records[["key", "cluster"]].tolist()]
        # A label alone is a vote on wherever its sample is.
        home_of = dict(records[["key", "cluster"]][rows].tolist())
        votes = self.votes
        moved = np.flatnonzero(
            np.isin(votes["key"], list(home_of)) & (votes["verdict"] == NO_VERDICT)
        )
        votes["cluster"][moved] = [home_of[key] for key in votes["key"][moved].tolist()]

    def _recheck(self, among: list[int] | None) -> None:
        """Drop the prototype of each `wrong` whose sample the learner itself now puts elsewhere."""
        table, rows = self.learner.table, teaching.prototypes(self.learner)
        if not len(rows) or not len(living(table)):
            return
        bases = table.rows["cluster"][locate(self.learner, table.center[-len(rows) :]).cluster]
        moved = bases != rows["parent"] if among is None else np.isin(bases, among)
        mended = moved & (rows["parent"] >= 0) & ~np.isin(rows["cluster"], list(self.names.given))
        rows["parent"][moved] = bases[moved]
        self._remove_prototypes(rows["key"][mended])

    def _remove_prototypes(self, keys: Ints) -> None:
        for cluster, host in teaching.remove_prototypes(self.learner, keys).items():
            for ids in (self.examples.records["cluster"], self.examples.records["judged"]):
                ids[ids == cluster] = host
            self.names.give(cluster, None)
            if host < 0 or cluster in self.registry.names:  # its name must not pass to the host
                self.registry.retire([cluster])
            else:
                self.registry.merge(host, [cluster])

    # Saving

    def save(self) -> tuple[list[Arrays], dict[str, Any]]:
        given = {cluster: tuple(name) for cluster, name in self.names.given.items()}
        notes = {"given": given, "labels": self.examples.labels, "parts": self.names.parts.labels}
        return [self.names.parts.arrays, self.examples.arrays, self.arrays], notes

    def load(self, notes: dict[str, Any]) -> None:
        """Once the arrays of `save` were filled."""
        given = notes["given"].items()
        self.names.given = {
            int(id_): Name(str(label), int(origin)) for id_, (label, origin) in given
        }
        for examples, name in ((self.examples, "labels"), (self.names.parts, "parts")):
            examples.labels = [None if label is None else str(label) for label in notes[name]]
            examples.check()
        self.watch()

    def carry_over(self, learner: Learner, columns: Ints) -> None:
        """Go on with a learner that has other features: see `Model.select_features`."""
        self.learner = learner
        for examples in (self.examples, self.names.parts):
            examples.arrays["values"] = pick(examples.values, columns, np.nan)
            examples.most = Examples(learner.n_features).most
        self.names.parts.remove(self.names.parts.blank)
        self.forget(self.examples.blank)
        self.refresh()

    def restart(self) -> None:
        """In a copy for another stream: labels stay, but are about none of its samples."""
        records = self.examples.records
        records["seq"] -= self.learner.table.head["seen"][0] + 1
        records["first"], records["last"], self.arrays["votes"] = 0, -1, self.votes[:0]
        for keys in (records["key"], teaching.prototypes(self.learner)["key"]):
            keys += 1  # so that a critique of the same seq there replaces none
