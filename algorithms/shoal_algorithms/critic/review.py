"""Choosing the samples on which a verdict would settle the most doubt."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.metric import P
from shoal_algorithms.critic.verdicts import Question, Reason
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.checking import check_samples

if TYPE_CHECKING:
    from shoal_algorithms.model import Model

MAX_CANDIDATES = 768


def choose(
    model: "Model",
    samples: ArrayLike,
    limit: int,
    arrivals: ArrayLike | None,
    flags: ArrayLike | None,
) -> list[Question]:
    """Up to `limit` rows of x (n, d), the most useful first, and no two alike."""
    x, blank = check_samples(samples, model.learner.n_features, model.settings.metric)
    seqs = np.full(len(x), model.samples_seen) if arrivals is None else np.array(arrivals, np.int64)
    novel = model.predict(x).novel if flags is None else np.array(flags, np.bool_)
    if not seqs.shape == novel.shape == (len(x),):
        raise Refused("seqs and novel must have one entry per sample")
    rows = np.delete(np.arange(len(x)), blank)
    if not len(rows) or not model.learner.table.head["size"][0]:
        return []
    if len(rows) > MAX_CANDIDATES:
        rows = rows[np.linspace(0, len(rows) - 1, MAX_CANDIDATES).astype(int)]
    x, seqs, novel, labels = x[rows], seqs[rows], novel[rows], model.history.labels
    critic = model.critic or Critic.wake(model.learner)
    n, memory = len(x), critic.memory
    bases = critic.bases(x)
    clusters, notes = bases.copy(), np.empty((n, 3 + x.shape[1]))
    critic.amend(x, clusters, seqs, notes)
    first, second, lonely, points = *notes[:, :3].T, notes[:, 3:]

    points = points - np.median(points, axis=0)
    lengths = np.einsum("ij,ij->i", points, points)
    gaps = np.maximum(lengths[:, None] + lengths - 2 * points @ points.T, 0).astype(np.float32)
    ages = (critic.seen - seqs).astype(np.float32) * np.float32(memory.mind["haste"])
    gaps += np.float32(memory.mind["reach"]) * np.minimum(np.abs(ages[:, None] - ages), 1)
    whole = 2 * np.median(lengths) * P[19] + 1e-12
    lonely = np.minimum(lonely, 4 * whole)
    heard = np.isin(bases, memory.judged["base"][memory.judged["kind"] > 0])
    doubt = np.where(heard, P[16] + (1 - P[16]) * (1 - first + second).clip(0, 1) ** P[17], 1.0)
    weight = doubt * np.exp(-P[18] * np.minimum(ages, 1)) * np.where(heard, 1, P[21])
    same = bases[:, None] == bases
    closeness = 1 / (1 + gaps / whole * P[22]) * np.where(same, 1, P[23])
    covered = np.where(heard, 1, P[23]) / (1 + lonely / whole * P[22])
    open_ = lonely > 1e-6 * whole
    questions = []
    while len(questions) < limit and open_.any():
        gain = np.maximum(closeness - covered, 0) @ weight
        row = int(np.where(open_, gain, -1).argmax())
        covered = np.maximum(covered, closeness[row])
        open_ &= gaps[row] > 1e-6 * whole
        reason: Reason = "uncertain" if clusters[row] in labels else "unnamed"
        questions.append(
            Question(int(rows[row]), "novel" if novel[row] else reason, float(doubt[row]))
        )
    return questions
