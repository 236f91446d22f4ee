"""Choosing the samples on which a critique would settle the most doubt."""

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.verdicts import Question, Reason
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.driving import assign


def choose(
    critic: Critic,
    x: Floats,
    blank: Ints,
    limit: int,
    seqs: ArrayLike | None,
    novel: ArrayLike | None,
    clusters: ArrayLike | None,
) -> list[Question]:
    """Up to `limit` rows of x (n, d), the most useful first, and no two alike."""
    learner = critic.learner
    size, _, seen = learner.table.head.item()[:3]
    when = np.full(len(x), seen) if seqs is None else np.array(seqs, np.int64)
    strange = np.zeros(len(x), np.bool_) if novel is None else np.array(novel, np.bool_)
    if not when.shape == strange.shape == (len(x),):
        raise Refused("seqs and novel must have one entry per sample")
    latest = {values.tobytes(): row for row, values in enumerate(x)}
    for values in (*critic.examples.values, *x[blank]):
        latest.pop(values.tobytes(), None)
    rows = np.sort(np.fromiter(latest.values(), np.int64))
    if not size or not len(rows):
        return []
    out = assign(learner, x[rows])
    labels = critic.label(x[rows], out, when[rows])
    sizes = np.bincount(np.unique(out.cluster, return_inverse=True)[1])
    worth = sizes[np.unique(out.cluster, return_inverse=True)[1]] / (1 + out.distance)
    worth /= 1 + np.isin(out.cluster, critic.examples.records["cluster"]) * 4
    questions = []
    for _ in range(min(limit, len(rows))):
        at = int(worth.argmax())
        reason: Reason = "uncertain" if labels[at] else "unnamed"
        reason = "novel" if strange[rows[at]] or out.novel[at] else reason
        questions.append(Question(int(rows[at]), reason, 0.5 if labels[at] else 1.0))
        worth[out.cluster == out.cluster[at]] /= 5
        worth[at] = -np.inf
    return questions
