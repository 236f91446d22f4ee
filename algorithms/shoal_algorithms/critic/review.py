"""Choosing the samples on which a verdict would settle the most doubt.

A sample is worth the chance that its answer is wrong, times the number of samples to which a
verdict on it would spread (after Zhu, Lafferty and Ghahramani, 2003).
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.blas import dger
from scipy.linalg.lapack import spotrf, spotri

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.graph import EMPTY
from shoal_algorithms.critic.memory import Memory
from shoal_algorithms.critic.spreading import equations
from shoal_algorithms.critic.threads import one_thread
from shoal_algorithms.critic.verdicts import Question, Reason
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.checking import check_samples

if TYPE_CHECKING:
    from shoal_algorithms.model import Model

MAX_CANDIDATES = 512
_LATELY = 300  # samples
_FIRST_WORD = 2.0  # how much more the first verdict in one of the learner's clusters is worth
_UNHEARD = 0.9  # the least doubt in a cluster of which nothing has been said


def choose(
    model: "Model", x: ArrayLike, limit: int, seqs: ArrayLike | None, novel: ArrayLike | None
) -> list[Question]:
    """Up to `limit` rows of x (n, d), the most useful first, and no two alike."""
    x, blank = check_samples(x, model.learner.n_features, model.settings.metric)
    seqs = np.full(len(x), model.samples_seen) if seqs is None else np.array(seqs, np.int64)
    novel = model.predict(x).novel if novel is None else np.array(novel, np.bool_)
    if not seqs.shape == novel.shape == (len(x),):
        raise Refused("seqs and novel must have one entry per sample")
    if not model.learner.table.head["size"][0]:
        return []
    critic = model.critic or Critic.wake(model.learner)
    rows = _candidates(critic.memory, x, blank, novel)
    if not len(rows):
        return []
    bases = critic.bases(x[rows])
    memory = critic.memory.around(x[rows], seqs[rows], bases)
    # What comes next is most like what came last, and more so under drift.
    ages = np.maximum(model.samples_seen - seqs[rows], 0)
    weight = np.exp(-3 * np.minimum(ages * memory.mind["haste"], 1))
    weight *= 0.1 + np.exp(-ages / _LATELY)
    with one_thread():
        chosen = _most_useful(memory, weight, novel[rows], limit)
    questions, labels = [], model.predict(x[rows]).label
    for node, doubt in chosen:
        row = int(rows[node])
        reason: Reason = "uncertain" if labels[node] else "unnamed"
        questions.append(Question(row, "novel" if novel[row] else reason, doubt))
    return questions


def _candidates(memory: Memory, x: Floats, blank: Ints, novel: Bools) -> Ints:
    """An even draw of distinct rows that no verdict is about, with room kept for novel ones."""
    latest = {values.tobytes(): row for row, values in enumerate(x)}
    for values in (*memory.values[memory.pool :][memory.judged["kind"] != EMPTY], *x[blank]):
        latest.pop(values.tobytes(), None)
    rows = np.sort(np.fromiter(latest.values(), np.int64))
    rare = _thinned(rows[novel[rows]], MAX_CANDIDATES // 8)
    return np.union1d(rare, _thinned(rows, MAX_CANDIDATES - len(rare)))


def _thinned(rows: Ints, most: int) -> Ints:
    # At random, since a fixed stride could keep step with a cycle in the stream.
    return np.random.default_rng(0).choice(rows, min(most, len(rows)), replace=False)


def _most_useful(
    memory: Memory, weight: Floats, novel: Bools, limit: int
) -> list[tuple[int, float]]:
    """Unjudged nodes and their doubt. Each is chosen as if those before it had been judged."""
    cases = np.flatnonzero(memory.judged["kind"] != EMPTY)
    memory.aim(cases, memory.homes()[cases])
    matrix, given = equations(memory.graph, np.unique(memory.targets[cases]), np.zeros(memory.pool))
    lower = spotri(spotrf(matrix, lower=True)[0], lower=True)[0].astype(np.float64)
    covariance = np.asfortranarray(lower + np.tril(lower, -1).T)
    doubt = 1 - (covariance @ given[:, :-1]).max(axis=1, initial=0).clip(0, 1)
    bases = memory.nodes["base"][: memory.pool]
    unheard = ~np.isin(bases, memory.judged["base"][cases])
    doubt = np.where(unheard, np.maximum(doubt, _UNHEARD), doubt)
    waiting, left, chosen = np.ones(memory.pool, np.bool_), doubt.copy(), []
    for turn in range(min(limit, memory.pool)):
        stake = weight * left * np.where(unheard, _FIRST_WORD, 1)
        reach = covariance @ stake / np.maximum(covariance.diagonal(), 1e-12)
        # A rare novelty settles few samples, but may be the one that matters.
        strange = waiting & novel & unheard
        eligible = strange if turn % 3 == 2 and strange.any() else waiting
        node = int(np.where(eligible, np.sqrt(left) * reach, -np.inf).argmax())
        chosen.append((node, float(doubt[node])))
        waiting[node] = False
        unheard &= bases != bases[node]
        influence = covariance[node] / max(covariance[node, node], 1e-12)
        left *= (1 - influence).clip(0, 1)
        covariance = dger(-1, influence, covariance[node].copy(), a=covariance, overwrite_a=True)
    return chosen
