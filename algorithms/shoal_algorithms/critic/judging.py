"""Hearing critiques: each replaces its labeller's earlier one on that sample or span."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.critic.checking import check_critiques
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.examples import (
    BY_SEQ,
    BY_VALUES,
    NO_VERDICT,
    RIGHT,
    SPAN,
    UNNAMED,
    VERDICTS,
    WRONG,
    fingerprint,
)
from shoal_algorithms.critic.labelling import Samples
from shoal_algorithms.critic.teaching import Lesson
from shoal_algorithms.critic.verdicts import Critique, Effect, Outcome, Span, tidy_label
from shoal_algorithms.online.answering import assign
from shoal_algorithms.online.answers import Assignments

OVERSHOT = 0.5  # a cluster's share of a span, over its share of the stream, below which it is stray


def hear(critic: Critic, critiques: Sequence[Critique | Span]) -> list[Outcome]:
    """Apply all of the critiques in turn, or none if one is refused."""
    tidied = [each._replace(label=tidy_label(each.label)) for each in critiques]
    subjects = check_critiques(critic, tidied)
    # A span is reported by its middle sample.
    x, seqs, arrived = (
        np.array([column[len(column) // 2] for column in columns])
        for columns in zip(*subjects, strict=True)
    )
    # Every verdict is about an answer from before the first of them was heard.
    before = assign(critic.learner, x)
    answered = np.where(arrived < 0, before.cluster, arrived)
    before.cluster[:] = _homes(critic, before, seqs, arrived)
    labels = critic.label(x, before, seqs, past=True)
    effects: list[Effect] = []
    examples = len(critic.examples)
    for row, critique in enumerate(tidied):
        if isinstance(critique, Span):
            effects.append(_hear_span(critic, critique, subjects[row], labels[row]))
        else:
            effects.append(_hear(critic, critique, x[row], int(answered[row]), labels[row]))
    taught = any(
        effect != "unchanged" and (isinstance(each, Critique) or each.scope != "span")
        for each, effect in zip(tidied, effects, strict=True)
    )
    if taught or len(critic.examples) != examples:
        critic.registry.watch(True)
        critic.follow()
    now = assign(critic.learner, x)
    homes = dict(critic.examples.records[["key", "cluster"]].tolist())
    for row, critique in enumerate(tidied):
        if isinstance(critique, Critique) and homes.get(key := _key(critique, x[row]), -1) >= 0:
            now.cluster[row] = homes[key]
    labels = critic.label(x, now, seqs, past=True)
    return list(map(Outcome, effects, answered.tolist(), now.cluster.tolist(), labels))


def _key(critique: Critique, x: Floats) -> int:
    # Adding zero turns -0.0 into 0.0.
    sample = (x + 0.0).tolist() if critique.seq is None else int(critique.seq)
    return fingerprint(sample, critique.labeller)


def _homes(critic: Critic, alone: Assignments, seqs: Ints | int, arrived: Ints) -> Ints:
    """Where samples are today, or -1 if they are novel.

    The answer at arrival knew the samples around it, and the clusters as they were then. So it
    stands unless its cluster has been split or refitted since.
    """
    heirs = critic.registry.resolve_all(arrived)
    stands = critic.registry.unchanged_since(heirs, seqs)
    still_novel = alone.novel & (alone.cluster == heirs)
    return np.where(stands & ~still_novel, heirs, np.where(alone.novel, -1, alone.cluster))


def _hear(critic: Critic, critique: Critique, x: Floats, answered: int, had: str | None) -> Effect:
    """`had` is the label that the sample had."""
    registry, examples = critic.registry, critic.examples
    key, verdict = _key(critique, x), VERDICTS[critique.verdict]
    label, answered = _in_light_of_earlier(critic, critique, key, answered)
    if critic.votes.says(key, verdict, label) and (verdict or label):
        return "unchanged"
    named = dict(registry.names)
    stood = _withdraw(critic, key, label)
    if not verdict and not label:
        return "withdrawn" if stood else "unchanged"

    seq = registry.seen if critique.seq is None else int(critique.seq)
    arrived = np.array([-1 if critique.cluster is None else answered])
    home = int(_homes(critic, assign(critic.learner, x[None]), seq, arrived)[0])
    judged = int(registry.resolve_all(np.array([answered]))[0])
    effect = _effect(critic, home, label, had)
    if effect == "named" and named.get(home) == label:  # by the critique that it replaces
        effect = "reinforced"
    critic.votes.add(key, judged if verdict else home, verdict, label)
    if verdict == WRONG and label is not None and label == had:
        verdict = NO_VERDICT  # the answer had the very label that it should have had
    lesson = _teach(critic, critique, x, verdict, judged, home)
    if verdict == WRONG and lesson:
        effect = "moved"
    elif verdict == WRONG and not label:
        effect = "noted"
    lesson = lesson or Lesson(home)
    if label is not None:
        _claim(critic, lesson.cluster, label, had)
    source = BY_VALUES if critique.seq is None else BY_SEQ
    said = {"key": key, "source": source, "seq": seq, "verdict": verdict, "judged": judged}
    examples.add(x[None], label, **said, **lesson._asdict())
    return effect


def _in_light_of_earlier(
    critic: Critic, critique: Critique, key: int, answered: int
) -> tuple[str | None, int]:
    """The label that is meant and the answer that is judged, if it replaces a critique."""
    examples, label = critic.examples, critique.label
    for at in np.flatnonzero(examples.records["key"] == key).tolist():
        if critique.verdict == "right" and not critique.withdraw:  # it approves its own label
            label = label or examples.labels[at]
        if examples.records["verdict"][at] == WRONG:  # what it said has changed the answer
            answered = int(examples.records["judged"][at])
    return label, answered


def _teach(
    critic: Critic, critique: Critique, x: Floats, verdict: int, judged: int, home: int
) -> Lesson | None:
    """Pass a verdict on to the learner. None if there is nothing that it can do."""
    if verdict == NO_VERDICT or judged < 0:
        return None
    if verdict == RIGHT:
        return critic.teacher.approve(x, critique.seq, judged)._replace(cluster=home)
    if home not in (judged, -1, *critic.corrections.listed()["cluster"]):
        return Lesson(home)  # the learner has moved it already
    return critic.teacher.correct(x, critique.seq, judged, critique.label)


def _claim(critic: Critic, home: int, label: str, had: str | None) -> None:
    """Name a cluster, or its part, that has no name. The next critique must find it so."""
    examples, registry = critic.examples, critic.registry
    if had is None:
        examples.relabel(examples.saying(UNNAMED) & (examples.records["cluster"] == home), label)
    if home >= 0 and home not in registry.names and home not in critic.names.held:
        registry.protect(registry.names | {home: label})


def _hear_span(critic: Critic, span: Span, subject: Samples, had: str | None) -> Effect:
    first, last = int(np.min(span.seqs)), int(np.max(span.seqs))
    key, teaches = fingerprint((first, last), span.labeller), span.scope != "span"
    taught = critic.votes.says(key, NO_VERDICT, span.label)
    if critic.spans.label_of(key) == span.label and (taught == teaches or not span.label):
        return "unchanged"
    _withdraw(critic, key, span.label if teaches else None)
    critic.spans.relabel(np.array([key]), None)
    if span.label is None:
        return "withdrawn"
    critic.spans.add(key, first, last, span.label)
    if not teaches:
        return "noted"

    x, seqs, arrived = subject
    homes = _homes(critic, assign(critic.learner, x), seqs, arrived)
    home = Counter(homes.tolist()).most_common(1)[0][0]
    effect = _effect(critic, home, span.label, had)
    records, who = critic.examples.records, fingerprint(span.labeller)
    inside = (first <= records["seq"]) & (records["seq"] <= last)
    critic.forget(inside & (records["labeller"] == who))
    meant = (homes == home) | ~_overshot(critic, homes)
    said = {"key": key, "source": SPAN, "labeller": who}
    critic.examples.add(x[meant], span.label, seq=seqs[meant], cluster=homes[meant], **said)
    critic.votes.add(key, home, NO_VERDICT, span.label)
    return effect if critic.names.given.get(home, span.label) == span.label else "noted"


def _overshot(critic: Critic, homes: Ints) -> Bools:
    """Which of a span's samples are in a cluster that is far rarer there than in the stream.

    A log's times are rough, and a few minutes too many must not name the normal state `leak`.
    """
    sizes = critic.registry.sizes()
    in_stream = np.array([sizes[home] for home in homes.tolist()]) / max(sizes.total(), 1)
    return np.asarray((homes[:, None] == homes).mean(axis=1) < OVERSHOT * in_stream)


def _effect(critic: Critic, home: int, label: str | None, had: str | None) -> Effect:
    if label is not None and home >= 0 and home not in critic.registry.names:
        return "named"
    return "reinforced" if label in (None, had) else "moved"


def _withdraw(critic: Critic, key: int, successor: str | None) -> bool:
    """Take back the critique that stands under a key, and say whether there was one."""
    examples, voted = critic.examples, critic.votes.withdraw(key)
    if not (gone := examples.records["key"] == key).any():
        return voted
    first = gone.argmax()
    record, x, label = examples.records[first], examples.values[first], examples.labels[first]
    lesson = Lesson(*record[list(Lesson._fields)].item())
    critic.teacher.undo(x, int(record["judged"]), lesson, record["source"] == BY_SEQ)
    critic.forget(gone)
    if label is not None:
        critic.names.pass_outlines(label, successor)
    critic.name_clusters()
    return True
