"""The critic: the names and critiques that stand, and from them the label of each sample.

A sample gets the likeliest of the labels that its cluster holds. One without any may borrow
one. A label changes nothing in the learner but which clusters are protected; only a verdict teaches
it.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.critic.examples import (
    BY_SEQ,
    BY_VALUES,
    NAME_OUTLINE,
    UNNAMED,
    WRONG,
    Examples,
)
from shoal_algorithms.critic.labelling import SEQ, Labeller, Samples
from shoal_algorithms.critic.loans import MANY, Loans, lend
from shoal_algorithms.critic.names import Names
from shoal_algorithms.critic.spans import Spans
from shoal_algorithms.critic.teaching import Teacher
from shoal_algorithms.critic.votes import Votes
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.answering import assign
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.corrections import Corrections
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.table import Arrays, pick

DEFENDERS = 8  # prototypes of a cluster that stand for its name against other labels


class Critic:
    def __init__(self, learner: Learner) -> None:
        self.learner, self.registry = learner, learner.registry
        self.examples, self.votes, self.spans = Examples(learner.n_features), Votes(), Spans()
        self.names = Names(self.examples)
        self.labeller = Labeller(learner.n_features, learner.settings.metric)
        self.loans: Loans = {}
        self._mixed: set[int] = set()  # clusters that hold several labels

    @property
    def is_blank(self) -> bool:
        """Whether it has nothing to save."""
        names, said = self.names, len(self.examples) + len(self.votes.arrays["votes"])
        return not (said or names.given or names.typed or self.spans.labels or self.loans)

    @property
    def corrections(self) -> Corrections:
        return Corrections(self.learner)

    @property
    def teacher(self) -> Teacher:
        return Teacher(self.corrections, self.examples)

    # Answers

    def label(
        self, x: Floats, out: Assignments, seqs: Ints, past: bool = False
    ) -> list[str | None]:
        """The label of each sample of x (n, d), given its answer and its seq. A novel one has none.

        `past` samples keep a label that was given to them, or else to a span around them.
        """
        labels: list[str | None] = [None] * len(x)
        if self.names.held:
            labels = self._by_rule(Samples(x, seqs, np.where(out.novel, -1, out.cluster)), past)
        if past:
            spans, own = self.spans.shown(), self.examples.labels_by_seq()
            covering = spans.covering(seqs)
            for row in np.flatnonzero(covering >= 0).tolist():
                labels[row] = spans.labels[covering[row]]
            for row in np.flatnonzero(np.isin(seqs, list(own))).tolist():
                labels[row] = own[seqs[row]]
        return labels

    def by_name(self, out: Assignments, run: slice) -> list[str | None] | None:
        """What `label` gives a run of new samples, if their clusters' names are all it takes."""
        if self._mixed or self.loans:
            return None
        names = self.registry.names
        answers = zip(out.cluster[run].tolist(), out.novel[run].tolist(), strict=True)
        return [None if novel else names.get(cluster) for cluster, novel in answers]

    def _by_rule(self, samples: Samples, past: bool) -> list[str | None]:
        ids = samples.clusters.tolist()
        labels = list(map(self.registry.names.get, ids))
        for cluster in self.loans.keys() & ids:
            label, end = self.loans[cluster]
            running = (self.registry.seen if past else samples.seqs) < end
            for row in np.flatnonzero((samples.clusters == cluster) & running).tolist():
                labels[row] = label
        if self._mixed.isdisjoint(ids):
            return labels
        rows = np.flatnonzero([each in self._mixed for each in ids])
        codes, _ = self.labeller.answer(Samples._make(each[rows] for each in samples))
        words = [*self.labeller.labels, None]  # the last is for the code -1
        for row, code in zip(rows.tolist(), codes.tolist(), strict=True):
            labels[row] = words[code] or None
        return labels

    def labels_held(self, cluster: int) -> tuple[list[str], bool]:
        """All that the cluster's next sample may get, its name first, and if that is a loan."""
        borrowed, end = self.loans.get(cluster, (UNNAMED, 0))
        if self.registry.seen < end:
            return [borrowed], True
        return [label for label in self.names.held.get(cluster, []) if label != UNNAMED], False

    # Names

    def name(self, cluster: int, label: str | None) -> None:
        """Name a cluster by hand. The critiques that gave it its old name are renamed with it."""
        self.rename(self.names.give(cluster, label), label)
        self.refresh()

    def merge(self, survivor: int, others: list[int], label: str | None) -> None:
        """Join clusters by hand, all of whose names become `label`."""
        examples, named = self.examples, self.registry.names
        for cluster in filter(named.__contains__, [survivor, *others]):
            within = examples.records["cluster"] == cluster
            self.rename(within & examples.saying(named[cluster]), label)
        by_hand = not self.names.given.keys().isdisjoint([survivor, *others])
        if label is not None and (by_hand or label != named.get(survivor)):
            self.names.given[survivor] = self.names.typed[survivor] = label
        self.registry.merge(survivor, others, by_hand=True)
        self.registry.watch(True)
        self.follow()

    def rename(self, which: Bools, label: str | None) -> None:
        """Give some examples another label, and so each critique that has no other example."""
        keys = self.examples.records["key"]
        wholly = np.setdiff1d(keys[which], keys[~which])
        self.examples.relabel(which, label)
        self.votes.relabel(wholly, label)
        self.spans.relabel(wholly, label)

    def name_clusters(self) -> None:
        self.names.tidy_outlines()
        self.registry.protect(self.names.count())

    def refresh(self) -> None:
        """Work out all that follows from the names and critiques that stand."""
        examples = self.examples
        if len(examples) > examples.most:
            self.forget(examples.surplus())
        self.move(examples.records["cluster"] < 0)
        self.name_clusters()
        self.teacher.place_corrections()
        self._survey()
        said = examples.records["key"][self.names.in_force() & ~examples.outlining]
        lending = len(np.unique(said)) >= MANY
        if self._mixed or lending:
            self.labeller.learn(self.learner, self._teaching_examples())
        else:
            self.labeller = Labeller(self.learner.n_features, self.learner.settings.metric)
        # Borrowing would give the samples of a `wrong` the label that they were taken from.
        parted = examples.records["cluster"][examples.records["verdict"] == WRONG]
        barred = {*self.names.held, *parted.tolist()}
        self.loans = lend(self.learner, self.labeller, barred) if lending else {}

    def _survey(self) -> None:
        held = self.names.held
        self._mixed = {cluster for cluster, labels in held.items() if len(labels) > 1}
        self.registry.watch(bool(held or len(self.examples)))

    def _teaching_examples(self) -> Examples:
        """Those in force, and for a name that has none the prototypes that it must defend."""
        told = self.examples.subset(self.names.in_force())
        latest = told.records["seq"].max(initial=0)
        for cluster in sorted(self._mixed & self.names.given.keys()):
            name, within = self.names.given[cluster], told.records["cluster"] == cluster
            if name not in told.labels_of(within & told.outlining):
                centers = self.registry.centers(cluster)[:DEFENDERS]
                told.add(centers, name, source=NAME_OUTLINE, cluster=cluster, seq=latest)
        return told

    # What happens to ids

    def follow(self) -> None:
        """Take up the registry's merges, splits and retirements."""
        if not self.registry.watching:
            self.registry.take_changes()
            return
        children = [event.cluster for event in self.registry.changes if event.kind == "split"]
        self._follow_endings()
        if children:
            self.move(np.ones(len(self.examples), np.bool_), children)
            self._drop_needless_corrections(children)
        # Left without its parent, a correction would take from whichever cluster drifted by.
        listed = self.corrections.listed()
        unnamed = ~np.isin(listed["cluster"], list(self.registry.names))
        self._remove_corrections(listed["key"][(listed["parent"] < 0) & unnamed])
        self._follow_endings()
        self.refresh()

    def relocate(self) -> None:
        """Find each critique's place again, once a refit or a rollback has replaced all rows."""
        records = self.examples.records
        records["share"] = 0
        records["judged"] = self.registry.resolve_all(records["judged"])
        self._drop_needless_corrections(self.registry.ids())
        self.move(~self.examples.outlining)
        self._follow_endings()

    def forget(self, gone: Bools) -> None:
        """Drop some examples, and each correction that no `wrong` supports any longer."""
        records = self.examples.records
        supported = records["correction"][~gone & (records["verdict"] == WRONG)]
        self.examples.remove(gone)
        self._remove_corrections(np.setdiff1d(records["correction"][gone], supported))

    def move(self, which: Bools, among: list[int] | None = None) -> None:
        """Ask the learner anew where some examples are, heeding only answers `among` these."""
        records, rows = self.examples.records, np.flatnonzero(which)
        if not len(rows):
            return
        out = assign(self.learner, self.examples.values[rows])
        homes = np.where(out.novel, -1, out.cluster)
        heeded = np.ones(len(rows), np.bool_) if among is None else np.isin(homes, among)
        records["cluster"][rows[heeded]] = homes[heeded]
        for key, cluster in self.corrections.listed()[["key", "cluster"]].tolist():
            records["cluster"][records["correction"] == key] = cluster
        self.votes.move(dict(records[["key", "cluster"]][rows].tolist()))

    def _follow_endings(self) -> None:
        for event in self.registry.take_changes():
            self.names.follow(event)
            if event.kind == "retirement":
                self.examples.remove(self.examples.records["cluster"] == event.cluster)
            elif event.kind == "merge":
                self._redirect(event.others, event.cluster)
        self._unlink()

    def _redirect(self, clusters: Collection[int], heir: int) -> None:
        for ids in (self.examples.records["cluster"], self.examples.records["judged"]):
            ids[np.isin(ids, list(clusters))] = heir

    def _drop_needless_corrections(self, among: Collection[int]) -> None:
        """Those whose samples the learner itself has now moved to a cluster `among` these."""
        needless = self.corrections.find_parents(among)
        listed = self.corrections.listed()
        needless &= ~np.isin(listed["cluster"], list(self.names.given))
        self._remove_corrections(listed["key"][needless], withdrawn=False)

    def _remove_corrections(self, keys: Ints, withdrawn: bool = True) -> None:
        for cluster, host in self.corrections.remove(keys).items():
            self._redirect([cluster], host)
            self.names.given.pop(cluster, None)
            # The name of a cluster that should never have been must not pass to its host.
            if host < 0 or (withdrawn and cluster in self.registry.names):
                self.registry.retire([cluster])
            else:
                self.registry.merge(host, [cluster])
        self._unlink()

    def _unlink(self) -> None:
        """Forget the keys of corrections that are gone, which new ones may get."""
        keys = self.examples.records["correction"]
        keys[~np.isin(keys, self.corrections.listed()["key"])] = 0

    # Saving

    def save(self) -> tuple[list[Arrays], dict[str, Any]]:
        parts = self.examples, self.labeller, self.votes, self.spans
        return [part.arrays for part in parts], {
            "names": self.names.save(),
            "labels": self.examples.labels,
            "spans": self.spans.labels,
            "fit": (self.labeller.labels, self.labeller.trial),
            "loans": self.loans,
        }

    def load(self, notes: dict[str, Any]) -> None:
        """Once the arrays of `save` were filled."""
        self.examples.load(notes["labels"])
        self.names.load(notes["names"])
        self.spans.load(notes["spans"])
        self.labeller.load(*notes["fit"])
        self.loans = {int(at): (str(word), int(end)) for at, (word, end) in notes["loans"].items()}
        self._survey()
        if self._mixed and not self.labeller.labels:
            raise Refused("its labels are inconsistent")

    def carry_over(self, learner: Learner, columns: Ints) -> None:
        """Go on with a learner that has other features: see `Model.select_features`."""
        self.learner, self.labeller = learner, Labeller(learner.n_features, learner.settings.metric)
        self.examples.arrays["values"] = pick(self.examples.values, columns, np.nan)
        self.forget(np.asarray(np.isnan(self.examples.values).all(axis=1)))
        self.refresh()

    def restart(self) -> None:
        """In a copy for another stream: labels stay, but are about none of its samples."""
        records = self.examples.records
        for seqs in (records["seq"], self.labeller.arrays["facts"][SEQ]):
            seqs -= self.registry.seen + 1
        records["source"][records["source"] == BY_SEQ] = BY_VALUES
        records["key"] += 1  # so that a critique of the same seq there replaces none
        self.votes, self.spans, self.loans = Votes(), Spans(), {}
