"""Hearing critiques: each replaces its labeller's earlier one on that sample or span."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.critic import teaching
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.memory import (
    NO_VERDICT,
    RIGHT,
    VERDICTS,
    VOTE,
    WRONG,
    digest,
    fingerprint,
)
from shoal_algorithms.critic.prototypes import drawn
from shoal_algorithms.critic.teaching import Lesson
from shoal_algorithms.critic.verdicts import (
    SPAN_EXAMPLES,
    Critique,
    Effect,
    Outcome,
    Span,
    tidy_label,
)
from shoal_algorithms.errors import BadSample, Refused
from shoal_algorithms.online.answers import Assignments
from shoal_algorithms.online.checking import check_samples
from shoal_algorithms.online.driving import assign
from shoal_algorithms.online.table import living

MAX_LABELS = 250


def hear(critic: Critic, critiques: Sequence[Critique | Span]) -> list[Outcome]:
    """Apply all of the critiques in turn, or none if one is refused."""
    tidied = [each._replace(label=tidy_label(each.label)) for each in critiques]
    samples = _check(critic, tidied)
    x = np.array([values[len(values) // 2] for values, _, _ in samples])
    seqs = np.array([seqs[len(seqs) // 2] for _, seqs, _ in samples])
    # Every verdict is about an answer from before the first of them was heard.
    before = assign(critic.learner, x)
    arrived = np.array([given[len(given) // 2] for _, _, given in samples])
    answered = np.where(arrived < 0, before.cluster, arrived)
    before.cluster[:] = _homes(critic, before, seqs, arrived)
    labels = critic.label(x, before, seqs, past=True)
    effects: list[Effect] = []
    for row, (critique, sample) in enumerate(zip(tidied, samples, strict=True)):
        if isinstance(critique, Span):
            effects.append(_hear_span(critic, critique, *sample, labels[row]))
        else:
            effects.append(_hear(critic, critique, x[row], int(answered[row]), labels[row]))
    if set(effects) != {"unchanged"}:
        if any(each.label for each in tidied):
            critic.meet_clusters()
        critic.follow()
    now = assign(critic.learner, x)
    homes = dict(critic.examples.records[["key", "cluster"]].tolist())
    for row, critique in enumerate(tidied):
        home = homes.get(_key(critique, x[row]), -1) if isinstance(critique, Critique) else -1
        now.cluster[row] = now.cluster[row] if home < 0 else home
    labels = critic.label(x, now, seqs, past=True)
    return list(map(Outcome, effects, answered.tolist(), now.cluster.tolist(), labels))


def _check(critic: Critic, critiques: list[Critique | Span]) -> list[tuple[Floats, Ints, Ints]]:
    """Each critique's samples (n, d), their seqs, and their answers or -1."""
    learner = critic.learner
    size, _, seen = learner.table.head.item()[:3]
    if not size:
        raise Refused("there is no answer to judge yet; give the model some samples first")
    labels, samples = {*critic.examples.labels, *critic.registry.names.values(), None}, []
    for row, critique in enumerate(critiques):
        values: Any = critique.values
        seqs: Any
        given: Any
        if isinstance(critique, Span):
            seqs, given = critique.seqs, critique.clusters
            if not critique.label:
                raise BadSample("a span needs a label", row)
        else:
            values, seqs, given = [values], [critique.seq], [critique.cluster]
            if critique.verdict not in VERDICTS:
                raise BadSample("its verdict must be right or wrong", row)
            if not critique.verdict and not critique.label:
                raise BadSample("it needs a verdict or a label", row)
        try:
            x, blank = check_samples(values, learner.n_features, learner.settings.metric)
        except BadSample as error:
            raise BadSample(error.reason, row, error.column) from None
        if len(blank) == len(x):
            raise BadSample("it has no readings, so there is no answer to judge", row)
        if unknown := [seq for seq in seqs if seq is not None and not 0 <= seq < seen]:
            raise BadSample(f"there has been no sample {unknown[0]}", row)
        seqs, given = _filled(seqs, seen), _filled([None] * len(x) if given is None else given, -1)
        if not len(x) == len(seqs) == len(given):
            raise BadSample("a span needs one seq for each of its samples", row)
        if critique.label not in labels and len(labels) > MAX_LABELS:
            raise BadSample(f"critiques can give {MAX_LABELS} different labels", row)
        labels.add(critique.label)
        read = np.delete(np.arange(len(x)), blank)
        # More for a longer span, and none at its very ends, where the change may be under way.
        count = min(math.isqrt(int(np.ptp(seqs)) + 1), len(read), SPAN_EXAMPLES)
        read = read[((np.arange(count) + 0.5) * len(read) / count).astype(np.int64)]
        samples.append((x[read], seqs[read], given[read]))
    return samples


def _filled(numbers: Any, missing: int) -> Ints:
    return np.array([missing if each is None else each for each in numbers], np.int64)


def _key(critique: Critique, x: Floats) -> int:
    sample = (x + 0.0).tolist() if critique.seq is None else int(critique.seq)
    return fingerprint(sample, critique.labeller)


def _homes(critic: Critic, alone: Assignments, seqs: Ints | int, arrived: Ints) -> Ints:
    """Where samples are today, or -1 if they are novel.

    The answer at arrival knew the samples around it, and the clusters as they were then. So it
    stands unless its cluster has been split or refitted since.
    """
    heirs = critic.registry.resolve_all(arrived)
    stands = critic.registry.unchanged_since(heirs, seqs)
    weighty = ~alone.novel | (alone.cluster != heirs)
    return np.where(stands & weighty, heirs, np.where(alone.novel, -1, alone.cluster))


def _hear(critic: Critic, critique: Critique, x: Floats, answered: int, had: str | None) -> Effect:
    learner, registry, examples = critic.learner, critic.registry, critic.examples
    key, verdict, label = _key(critique, x), VERDICTS[critique.verdict], critique.label
    for at in np.flatnonzero(examples.records["key"] == key).tolist():
        if verdict == RIGHT and label is None:  # it approves the label that it gave
            label = examples.labels[at]
        if examples.records["verdict"][at] == WRONG:  # what it said has changed the answer
            answered = int(examples.records["judged"][at])
    named = dict(registry.names)  # withdrawing the earlier critique may take one away
    if not _replace(critic, key, verdict, label):
        return "unchanged"

    seq = int(learner.table.head["seen"][0]) if critique.seq is None else int(critique.seq)
    alone, judged = assign(learner, x[None]), registry.resolve(answered)
    known = critique.cluster is not None
    home = int(_homes(critic, alone, seq, np.array([answered if known else -1]))[0])
    effect, lesson = _effect(critic, home, label, had), Lesson(home)
    if effect == "named" and named.get(home) == label:
        effect = "reinforced"
    if verdict == WRONG and label is not None and label == had:
        verdict = NO_VERDICT  # the answer had the very label that it should have had
    if verdict == RIGHT and judged is not None:
        lesson = teaching.approve(learner, examples, x, critique.seq, judged)._replace(cluster=home)
    elif verdict == WRONG and judged is not None:
        effect = "moved"
        if home in (judged, -1, *drawn(learner.table)["cluster"]):  # else the learner has moved it
            lesson = teaching.correct(learner, examples, x, critique.seq, judged, label)
    if verdict == WRONG and (judged is None or lesson.cluster < 0):
        effect, lesson = (
            "noted" if label is None else _effect(critic, home, label, had),
            Lesson(home),
        )
    home = lesson.cluster
    if label is not None and home >= 0 and home not in registry.names:
        registry.protect(registry.names | {home: label})  # for the next critique to find
    judged = -1 if judged is None else judged
    span = {} if critique.seq is None else {"first": seq, "last": seq}
    said = {"key": key, "verdict": verdict, "judged": judged}
    stay = min(seq, int(learner.table.head["stay_start"][0])) if span else seq
    examples.add(x[None], [label], seq=seq, stay=stay, **said, **span, **lesson._asdict())
    _vote(critic, key, judged if critique.verdict else home, VERDICTS[critique.verdict], label)
    return effect


def _hear_span(
    critic: Critic, span: Span, x: Floats, seqs: Ints, arrived: Ints, had: str | None
) -> Effect:
    first, last = int(np.min(span.seqs)), int(np.max(span.seqs))
    key = fingerprint((first, last), span.labeller)
    if not _replace(critic, key, NO_VERDICT, span.label):
        return "unchanged"
    homes = _homes(critic, assign(critic.learner, x), seqs, arrived)
    home = Counter(homes.tolist()).most_common(1)[0][0]
    meant = (homes == home) | ~_overshot(critic, homes)
    x, seqs, homes = x[meant], seqs[meant], homes[meant]
    labels: list[str | None] = [span.label] * len(x)
    records, who = critic.examples.records, fingerprint(span.labeller)
    critic.forget(
        (records["labeller"] == who) & (first <= records["seq"]) & (records["seq"] <= last)
    )
    stay = min(first, int(critic.learner.table.head["stay_start"][0]))
    said = {"key": key, "labeller": who, "first": first, "last": last, "stay": stay}
    critic.examples.add(x, labels, seq=seqs, cluster=homes, **said)
    _vote(critic, key, home, NO_VERDICT, span.label)
    return _effect(critic, home, span.label, had)


def _overshot(critic: Critic, homes: Ints) -> Bools:
    """Which of a span's samples are in a cluster that is far rarer there than in the stream.

    A log's times are rough, and a few minutes too many must not name the normal state `leak`.
    """
    rows = living(critic.learner.table)
    in_stream = (homes[:, None] == rows["cluster"]) @ rows["count"] / max(rows["count"].sum(), 1)
    return np.asarray((homes[:, None] == homes).mean(axis=1) < in_stream / 2)


def _effect(critic: Critic, home: int, label: str | None, had: str | None) -> Effect:
    if label is not None and home >= 0 and home not in critic.registry.names:
        return "named"
    return "reinforced" if label in (None, had) else "moved"


def _replace(critic: Critic, key: int, verdict: int, label: str | None) -> bool:
    """Withdraw the critique that stands under a key, unless it says the same."""
    earlier = critic.votes["key"] == key
    if (digest(label), verdict) in critic.votes[["label", "verdict"]][earlier].tolist():
        return False
    if earlier.any():
        critic.arrays["votes"] = critic.votes[~earlier]
    examples = critic.examples
    if (gone := examples.records["key"] == key).any():
        record, x = examples.records[gone][0], examples.values[gone][0]
        lesson = Lesson(*record[list(Lesson._fields)].item())
        teaching.undo(critic.learner, x, int(record["judged"]), lesson, record["last"] >= 0)
        critic.forget(gone)
        critic.name_clusters()
    return True


def _vote(critic: Critic, key: int, cluster: int, verdict: int, label: str | None) -> None:
    vote = np.array([(key, cluster, digest(label), verdict)], VOTE)
    critic.arrays["votes"] = np.concatenate([critic.votes, vote], dtype=VOTE)
    critic.learner.table.rules["watchful"] = True
