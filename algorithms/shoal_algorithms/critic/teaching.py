"""What verdicts teach the learner, as in learning with a critic (Duda, Hart and Stork, 10.11.2).

`right` pulls a prototype toward the sample. `wrong` takes the sample's pull back, and gives the
sample to a correction of another cluster. On readings in time order, that cluster also gets the
rest of the stay.
"""

from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.critic.examples import RIGHT, WRONG, Examples
from shoal_algorithms.online.corrections import Corrections

NEAR = 1.3  # how much farther than its answer another cluster may be, for a sample to go there
GROWTH = 100  # times the share of verdicts that say `wrong`: how many clusters they may draw
FOLLOWED = 10  # the latest samples of a correction, whose mean it is


class Lesson(NamedTuple):
    """What a verdict did, which its example keeps so that it can be undone."""

    cluster: int  # that has the sample now
    share: float = 0.0
    correction: int = 0


class Teacher:
    def __init__(self, corrections: Corrections, examples: Examples) -> None:
        self.corrections, self.examples = corrections, examples

    def approve(self, x: Floats, seq: int | None, cluster: int) -> Lesson:
        corrections, records = self.corrections, self.examples.records
        if corrections.is_present(seq, cluster):  # so the stay is right, whatever was said before
            listed, later = corrections.listed(), records["correction"][records["seq"] > seq]
            stands = (listed["cluster"] == cluster) | np.isin(listed["key"], later)
            corrections.hold(listed["key"][listed["holds"] & stands])
        if corrections.is_learned(cluster):
            return Lesson(cluster, corrections.pull(x, cluster))
        key = corrections.nearest_key(x, self._parent_of(x, cluster), cluster)
        return Lesson(cluster, correction=key)

    def correct(self, x: Floats, seq: int | None, denied: int, label: str | None) -> Lesson | None:
        """Take x (d,) out of the cluster `denied`. None if there is nowhere for it to go."""
        corrections, listed = self.corrections, self.corrections.listed()
        parent, present = self._parent_of(x, denied), corrections.is_present(seq, denied)
        holding = listed["cluster"][listed["holds"] & (listed["cluster"] != denied)]
        if present and len(holding) and label is None:  # the stay has been given away already
            cluster = int(holding[0])
        elif (cluster := self._choose_cluster(x, denied, parent, label)) < 0:
            return None
        key = corrections.nearest_key(x, parent, cluster)
        if not (key and self._would_take(x, key, denied)):
            key = corrections.add(x, parent, cluster)
        if present:
            corrections.hold([] if cluster == parent else [key])
        share = corrections.push(x, denied)
        if seq is not None:
            corrections.take_sample(x, denied, parent, key)
        return Lesson(cluster, share, key)

    def undo(self, x: Floats, judged: int, lesson: Lesson, counted: bool) -> None:
        """`counted` says that the sample is one of the stream's, and so in some cluster's count."""
        if counted and lesson.cluster != judged:
            self.corrections.return_sample(x, judged, lesson.correction)
        self.corrections.take_back(x, judged, lesson.share)

    def place_corrections(self) -> None:
        """Until a second verdict supports one, it reaches only halfway to a verdict against it."""
        records, values = self.examples.records, self.examples.values
        listed = self.corrections.listed()
        settled = (records["verdict"] != WRONG) | (records["correction"] > 0)
        for key, parent, cluster, _ in listed.tolist():
            members, rivals = values[records["correction"] == key], values[:0]
            if len(members) == 1:
                others = {parent, *listed["cluster"][listed["parent"] == parent]} - {cluster}
                rivals = values[settled & np.isin(records["cluster"], list(others))]
            if len(members):
                self.corrections.place(key, members[-FOLLOWED:], rivals)

    def _choose_cluster(self, x: Floats, denied: int, parent: int, label: str | None) -> int:
        """Where a sample x (d,) goes that is not of cluster `denied`; -1 if there is nowhere.

        That is the nearest cluster with the label, or without one the learner's own answer
        `parent` or a cluster drawn within it, if that is near. Otherwise a new one is split off.
        """
        corrections, registry = self.corrections, self.corrections.registry
        listed, reach = corrections.listed(), np.inf
        drawn = sum(not corrections.is_learned(each) for each in set(listed["cluster"].tolist()))
        if label is None:
            keys = listed["key"][(listed["parent"] == parent) & (listed["cluster"] != denied)]
            nearest, apart = corrections.nearest_cluster(x, {parent} - {denied}, keys)
            if drawn < GROWTH * self._share_wrong():
                reach = NEAR * corrections.nearest_cluster(x, [denied])[1]
        else:
            namesakes = {cluster for cluster, name in registry.names.items() if name == label}
            nearest, apart = corrections.nearest_cluster(x, namesakes - {denied})
        # Half of the cap is left to the learner, which cannot drop these clusters to make room.
        room = 2 * drawn < corrections.learner.settings.max_clusters
        new = registry.split_off(denied) if room and (nearest < 0 or apart > reach) else None
        return nearest if new is None else new

    def _share_wrong(self) -> float:
        """Of the verdicts, with the one that is being heard."""
        verdicts = np.bincount(self.examples.records["verdict"], minlength=WRONG + 1)
        return float((verdicts[WRONG] + 1) / (verdicts[WRONG] + verdicts[RIGHT] + 1))

    def _would_take(self, x: Floats, key: int, denied: int) -> bool:
        """Whether a correction, once x (d,) has joined it, would be nearer to x than `denied`."""
        members = min(int(np.sum(self.examples.records["correction"] == key)) + 1, FOLLOWED)
        apart = self.corrections.nearest_cluster(x, (), [key])[1]
        return apart * (1 - 1 / members) <= self.corrections.nearest_cluster(x, [denied])[1]

    def _parent_of(self, x: Floats, cluster: int) -> int:
        """The learner's own answer for a sample x (d,) that was answered with `cluster`."""
        listed, own = self.corrections.listed(), self.corrections.learners_answer(x)
        parents = listed["parent"][listed["cluster"] == cluster].tolist()
        if own in parents:
            return own
        if self.corrections.is_learned(cluster):
            return cluster
        parent = int(max(parents))  # of a cluster that verdicts drew; -1 if that has gone
        return parent if parent >= 0 else own
