"""What one critique does: reinforce an answer, name a cluster, or move a region to another."""

from collections import Counter
from collections.abc import Callable, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import numpy as np

from shoal_algorithms.arrays import Bools, Floats
from shoal_algorithms.critic import answering
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.graph import EMPTY, LABELLED, RIGHT, WRONG
from shoal_algorithms.critic.verdicts import Critique, Effect, Outcome
from shoal_algorithms.errors import BadSample, Refused
from shoal_algorithms.online.checking import check_samples

if TYPE_CHECKING:
    from shoal_algorithms.model import Model

MAX_LABELS = 250
_MOST_BETWEEN_RENEWALS = 256  # verdicts
_CLOSE, _DISTANT = 0.1, 4.0  # times the squared distance to a sample's neighbours
_FEW = 64


def check_critiques(model: "Model", critiques: Sequence[Critique]) -> Floats:
    """The critiques' samples (n, d), once it is sure that all can be applied."""
    if not model.learner.table.head["size"][0]:
        raise Refused("there is no answer to judge yet; give the model some samples first")
    values: list[Any] = [critique.values for critique in critiques]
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
            self._digest(surprised=not set(effects) <= {"reinforced", "unchanged"})
        now = self.model.predict(x)
        return list(map(Outcome, effects, answered, now.cluster.tolist(), now.label))

    def _digest(self, surprised: bool) -> None:
        """Let new verdicts spread. Once there are many, those that only confirm can wait."""
        verdicts, at_renewal = self.memory.mind[["verdicts", "tidied_verdicts"]].item()
        if verdicts > at_renewal + min(at_renewal // 4, _MOST_BETWEEN_RENEWALS):
            self.critic.renew()
        elif surprised or verdicts < _FEW or verdicts % 4 == 0:
            self.critic.spread()
        self._end_hollow_clusters()

    def _apply(self, critique: Critique, x: Floats, answered: int) -> Effect:
        memory, critic = self.memory, self.critic
        sample = (x + 0.0).tolist() if critique.seq is None else int(critique.seq)
        key, content = _fingerprint(sample, critique.labeller), _fingerprint(*critique[1:3])
        earlier = (memory.cases["key"] == key) & (memory.judged["kind"] != EMPTY)
        for case in np.flatnonzero(earlier).tolist():
            if memory.cases["content"][case] == content:
                return "unchanged"
            answered = int(memory.cases["judged"][case])
            self._withdraw(case)

        next_id = self.model.next_id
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
            parted = effect == "moved" and len(self.labels) > 1
            memory.mind["crossed"] += parted or effect == "merged"
            base = self.model.resolve(base) or 0
            judged = None if judged is None else self.model.resolve(judged)
            approved = judged == target and (critique.verdict != "wrong" or effect != "reinforced")
        elif critique.verdict == "right":
            kind, approved, effect = RIGHT, True, "reinforced"
            # An unnamed cluster that the learner has split since does not get the sample back.
            outgrown = judged not in (base, present, *self.labels, *critic.own_clusters())
            target = present if judged is None or outgrown else judged
        else:
            kind, approved = WRONG, False
            if judged is None:
                target, effect = -1, "noted"
            else:
                target = self._refuge(filled, seq, judged, present)
                effect = "moved" if target >= 0 else "noted"

        home = base if target < 0 else target
        judged = home if judged is None else judged
        denied = kind == WRONG
        memory.score_horizons(x, seq, judged if denied else home, not denied)
        critic.entry(home)
        case = memory.keep(x, seq, base, kind, target)
        memory.cases[case] = key, content, judged, critic.seen, 0, approved, b""
        self._account(case, filled, 1, critique.seq is not None)
        self._teach_learner(x, judged, approved)
        if self.model.next_id > next_id:  # so that the next critique finds the new cluster's extent
            critic.spread()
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
        self.critic.ledger["christened"][self.critic.entry(named)] = True
        return named, "moved"

    def _make_room(self, spared: int) -> None:
        if self.model.n_clusters >= self.model.settings.max_clusters:
            unnamed = [each for each in self.model.clusters() if each.label is None]
            lightest = min(unnamed, key=lambda each: (each.id == spared, each.weight))
            if lightest.id != spared:
                self.model.retire(lightest.id)

    def _refuge(self, x: Floats, seq: int, denied: int, present: int) -> int:
        """Where a sample goes that is not of cluster `denied`; -1 if there is nowhere."""
        if present != denied:
            return present
        memory, critic = self.memory, self.critic
        memory.look(x, seq)
        answers, used = memory.answers(), memory.nodes["kind"] != EMPTY
        gaps, reach = memory.graph.gaps, memory.graph.far[memory.graph.near >= 0].max(initial=0)
        alive = np.isin(answers, self.model.prototypes()[1]) & used & (answers != denied)
        own = [cluster for cluster in critic.own_clusters() if cluster not in self.labels]

        def nearest(among: Bools) -> tuple[int, float]:
            node = np.where(among, gaps, np.inf).argmin()
            return (int(answers[node]), float(gaps[node])) if among.any() else (-1, np.inf)

        neighbour, gap = nearest(alive)
        members = gaps[used & (answers == denied)]
        width = float(members.mean()) if len(members) else 0.0
        if gap <= _CLOSE * (max(reach, width) if neighbour in own else reach):
            return neighbour
        if self._may_found(len(own)):
            cluster = critic.found(denied, x)
            self.settle()
            return cluster
        # Better among other strays than in a distant cluster that means something.
        stray, _ = nearest(alive & np.isin(answers, own))
        return stray if stray >= 0 and gap > _DISTANT * reach else neighbour

    def _may_found(self, own: int) -> bool:
        """Bare verdicts add the more clusters, the more of the answers are wrong."""
        ledger, clusters = self.critic.ledger, self.model.n_clusters
        wrong = ledger["wrong"].sum() + 1
        rate = wrong / (wrong + ledger["right"].sum())
        allowed = max(clusters - own, 4) * min(6 * rate, 1.5)
        return bool(own + 1 <= max(allowed, 1) and clusters < self.model.settings.max_clusters)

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

    def _withdraw(self, case: int) -> None:
        """Undo a critique that its labeller has replaced."""
        memory, node = self.memory, self.memory.pool + case
        arrived = memory.judged["seq"][case] < memory.cases["told_at"][case]
        self._account(case, memory.values[node], -1, arrived)
        target = int(memory.targets[case])
        memory.erase(node)
        christened = self.critic.ledger["cluster"][self.critic.ledger["christened"]]
        upheld = (memory.targets == target) & (memory.judged["kind"] == LABELLED)
        if target in christened and not upheld.any():
            self.model.name(target, None)
        self._end_hollow_clusters()
        self.critic.spread()

    def _end_hollow_clusters(self) -> None:
        if self.critic.end_hollow_clusters():
            self.settle()

    def _teach_learner(self, x: Floats, cluster: int, approved: bool) -> None:
        """Pull the cluster's nearest prototype toward the sample, or take its pull back."""
        learner = self.model.learner
        table, rows = learner.table, learner.rows_of(cluster)
        if not len(rows):
            return
        gaps = np.nansum(((table.center[rows] - x) * table.inverse_scale) ** 2, axis=1)
        row = int(rows[gaps.argmin()])
        if approved:
            learner.reinforce(x, row)
        elif self.model.settings.critic != "gated":
            # Only within its own spread, so that no run of verdicts can drive it off.
            reach = 9 * table.variance[row] @ table.inverse_scale**2
            if gaps.min() <= reach:
                learner.push_away(x, row)


def _fingerprint(*parts: object) -> int:
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=8).digest(), signed=True)
