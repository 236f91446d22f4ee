"""What one critique does: reinforce an answer, name a cluster, or move a region to another."""

from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.critic import answering
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.graph import EMPTY, LABELLED, RIGHT, WRONG
from shoal_algorithms.critic.metric import P
from shoal_algorithms.critic.verdicts import Critique, Effect, Outcome
from shoal_algorithms.errors import BadSample, Refused
from shoal_algorithms.online.checking import check_samples
from shoal_algorithms.online.rows import record
from shoal_algorithms.online.table import MERGE, RETIREMENT

if TYPE_CHECKING:
    from shoal_algorithms.model import Model

MAX_LABELS = 250


def check_critiques(model: "Model", critiques: Sequence[Critique]) -> Floats:
    """The critiques' samples (n, d), once it is sure that all can be applied."""
    if not model.learner.table.head["size"][0]:
        raise Refused("there is no answer to judge yet; give the model some samples first")
    values = [critique.values for critique in critiques]
    x, blank = check_samples(values, model.learner.n_features, model.settings.metric)
    if len(blank):
        raise BadSample("it has no readings, so there is no answer to judge", int(blank[0]))
    labels = set(model.history.labels.values())
    most = min(MAX_LABELS, model.settings.max_clusters)
    for row, critique in enumerate(critiques):
        if critique.verdict not in (None, "right", "wrong"):
            raise BadSample("its verdict must be right or wrong", row)
        if not critique.verdict and not critique.label:
            raise BadSample("it needs a verdict or a label", row)
        if critique.seq is not None and not 0 <= critique.seq < model.samples_seen:
            raise BadSample(f"there has been no sample {critique.seq}", row)
        if critique.label and critique.label not in labels:
            labels.add(critique.label)
            if len(labels) > most:
                reason = f"critiques can give {most} different labels; merge or retire a cluster"
                raise BadSample(reason, row)
    return x


class Judge:
    """Applies checked critiques to a model."""

    def __init__(self, model: "Model", critic: Critic, settle: Callable[[], None]) -> None:
        self.model, self.critic, self.memory = model, critic, critic.memory
        self.settle = settle
        self.labels = model.history.labels

    def hear(self, critiques: Sequence[Critique], x: Floats) -> list[Outcome]:
        # Every verdict is about an answer from before the first of them was heard.
        present = self.model.predict(x).cluster.tolist()
        answered = [
            answer if critique.cluster is None else critique.cluster
            for critique, answer in zip(critiques, present, strict=True)
        ]
        effects = list(map(self._apply, critiques, x, answered))
        if set(effects) != {"unchanged"}:
            self._dissolve_empty_clusters()
            mind = self.memory.mind
            if mind["verdicts"] > min(
                1.25 * mind["tidied_verdicts"], mind["tidied_verdicts"] + 256
            ):
                self.critic.renew()
            else:
                self.critic.spread()
        now = self.model.predict(x)
        return list(map(Outcome, effects, answered, now.cluster.tolist(), now.label))

    def _apply(self, critique: Critique, x: Floats, answered: int) -> Effect:
        memory, critic = self.memory, self.critic
        sample = (x + 0.0).tolist() if critique.seq is None else int(critique.seq)
        key, content = _digest(sample, critique.labeller), _digest(*critique[1:3])
        earlier = (memory.cases["key"] == key) & (memory.judged["kind"] != EMPTY)
        for case in np.flatnonzero(earlier).tolist():
            if memory.cases["content"][case] == content:
                return "unchanged"
            answered = int(memory.cases["judged"][case])
            self._withdraw(case, x)

        seq = critic.seen if critique.seq is None else int(critique.seq)
        clusters = critic.bases(x[None])
        base = int(clusters[0])
        critic.amend(x[None], clusters, seq)
        present, filled = int(clusters[0]), memory.graph.work[0, : len(x)].copy()
        judged = self.model.resolve(answered) if 0 <= answered < self.model.next_id else None
        effect: Effect
        if critique.label:
            kind = LABELLED
            target, effect = self._label(critique, filled, base, present)
            memory.mind["crossed"] += effect in ("merged", "moved")
            base = self.model.resolve(base) or 0
            judged = None if judged is None else self.model.resolve(judged)
            approved = judged == target and (critique.verdict != "wrong" or effect != "reinforced")
        elif critique.verdict == "right":
            kind, approved, effect = RIGHT, True, "reinforced"
            # The learner stays free to split an unnamed cluster, whatever was approved of it.
            holds = judged in self.labels or (judged == present != base)
            holds |= judged is not None and not len(self.model.learner.rows_of(judged))
            target = judged if judged is not None and holds else -1
        else:
            kind, approved = WRONG, False
            if judged is None:
                target, effect = -1, "noted"
            else:
                target = self._refuge(filled, seq, judged, base, present)
                effect = "moved" if target >= 0 else "noted"

        home = base if target < 0 else target
        judged = home if judged is None else judged
        denied = kind == WRONG
        memory.score_horizons(x, seq, judged if denied else home, not denied)
        critic.entry(home)
        case = memory.keep(x, seq, base, kind, target)
        memory.cases[case] = key, content, judged, critic.seen, 0, approved, 0
        self._account(case, filled, 1, critique.seq is not None)
        self._teach_learner(x, judged, approved)
        return effect

    def _label(self, critique: Critique, x: Floats, base: int, present: int) -> tuple[int, Effect]:
        """The cluster of the critique's label, which is named, merged or founded if need be."""
        named = next((id_ for id_, text in self.labels.items() if text == critique.label), None)
        claimed = present if present not in self.labels else base
        if claimed not in self.labels and critique.verdict != "wrong":
            rivals = (self.memory.judged["kind"] == LABELLED) & (self.memory.judged["base"] == base)
            others = Counter(self.memory.targets[rivals].tolist() if claimed == base else ())
            if others.pop(named, 0) + 1 > max(others.values(), default=0):
                self.model.name(claimed, critique.label)
                if named is not None:
                    return self.model.resolve(claimed) or 0, "merged"
                self.critic.ledger["christened"][self.critic.entry(claimed)] = True
                return claimed, "named"
        if named is not None:
            return named, "reinforced" if named == present else "moved"
        self._make_room(present)
        named = self.critic.found(present, x)
        self.model.name(named, critique.label)
        return named, "moved"

    def _make_room(self, spared: int) -> None:
        if self.model.n_clusters >= self.model.settings.max_clusters:
            unnamed = [each for each in self.model.clusters() if each.label is None]
            lightest = min(unnamed, key=lambda each: (each.id == spared, each.weight))
            if lightest.id != spared:
                self.model.retire(lightest.id)

    def _refuge(self, x: Floats, seq: int, denied: int, base: int, present: int) -> int:
        """Where a sample goes that is not of cluster `denied`; -1 if there is nowhere."""
        if present != denied:
            return present
        memory, graph = self.memory, self.memory.graph
        memory.look(x, seq)
        nodes = memory.nodes
        homes = np.where(nodes["shares"][:, 0] > 0.5, nodes["votes"][:, 0], nodes["base"])
        elsewhere = np.flatnonzero((homes != denied) & (nodes["kind"] != EMPTY))
        nearest = [
            (cluster, graph.gaps[node])
            for node in elsewhere[np.argsort(graph.gaps[elsewhere])[:8]].tolist()
            if (cluster := self.model.resolve(int(homes[node]))) not in (None, denied)
        ]
        own = self.critic.own_clusters()
        unnamed = sum(cluster not in self.labels for cluster in own)
        budget = max(P[14] * (self.model.n_clusters - len(own)), 3)
        roomy = unnamed < budget and self.model.n_clusters < self.model.settings.max_clusters
        reach = graph.far[graph.near >= 0].max(initial=0)
        if nearest and (not roomy or nearest[0][1] <= P[15] * reach):
            return nearest[0][0] or 0
        if not roomy:
            return -1
        cluster = self.critic.found(denied, x)
        self.settle()
        return cluster

    def _account(self, case: int, x: Floats, step: int, arrived: bool) -> None:
        """Enter a case in the ledger (step 1), or take it out again (-1)."""
        critic, entry = self.critic, self.memory.cases[case]
        judged, home = int(entry["judged"]), int(self.memory.homes()[case])
        if self.model.resolve(judged) != judged:
            return
        at = critic.entry(judged)
        tally = critic.ledger["right" if entry["approved"] else "wrong"]
        tally[at] = max(tally[at] + step, 0)
        if arrived and home != judged and critic.knows(home):
            to = critic.entry(home)
            critic.ledger["lost"][at] += step
            critic.ledger["gained"][to] += step
            answering.note(critic.ledger, critic.arrays["moments"], to, x, step)

    def _withdraw(self, case: int, x: Floats) -> None:
        """Undo a critique that its labeller has replaced."""
        memory, node = self.memory, self.memory.pool + case
        arrived = memory.judged["seq"][case] < memory.cases["told_at"][case]
        self._account(case, memory.values[node], -1, arrived)
        target = int(memory.targets[case])
        memory.erase(node)
        if target in self.labels and self.critic.ledger["christened"][self.critic.entry(target)]:
            if not ((memory.targets == target) & (memory.judged["kind"] == LABELLED)).any():
                self.model.name(target, None)
        self._dissolve_empty_clusters()
        self.critic.spread()

    def _dissolve_empty_clusters(self) -> None:
        """End each cluster that neither a prototype nor a verdict stands for."""
        critic, table = self.critic, self.model.learner.table
        for cluster in set(critic.own_clusters()).difference(self.memory.targets.tolist()):
            parent = int(critic.ledger["parent"][critic.entry(cluster)])
            if cluster in self.labels:
                self.model.name(cluster, None)
            if parent not in (-1, cluster) and self.model.resolve(parent) == parent:
                record(table, MERGE, parent, cluster)
            else:
                record(table, RETIREMENT, cluster, -1)
            self.settle()

    def _teach_learner(self, x: Floats, cluster: int, approved: bool) -> None:
        """Pull the cluster's nearest prototype toward the sample, or take the sample's pull back."""
        learner = self.model.learner
        table, rows = learner.table, learner.rows_of(cluster)
        if not len(rows):
            return
        gaps = np.nansum(((table.center[rows] - x) * table.inverse_scale) ** 2, axis=1)
        row = int(rows[gaps.argmin()])
        if approved:
            learner.reinforce(x, row)
        # A sample beyond the prototype's own spread has no pull left on it.
        elif gaps.min() <= 9 * table.variance[row] @ table.inverse_scale**2:
            if self.model.settings.critic != "gated":
                learner.push_away(x, row)


def _digest(*parts: object) -> int:
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest(), signed=True)
