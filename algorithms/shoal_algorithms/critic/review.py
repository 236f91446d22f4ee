"""Choosing the samples on which a label would settle the most doubt about the samples to come.

A sample is worth the variance that its label would take from those, each weighted by the doubt
in its answer (Cohn, Ghahramani and Jordan, 1996). The latest samples stand in for those to come.
"""

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.critic import process
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.labelling import Labeller, Samples, pairs_of
from shoal_algorithms.critic.threads import one_thread
from shoal_algorithms.critic.verdicts import Question, Reason
from shoal_algorithms.online.checking import check_numbers
from shoal_algorithms.online.driving import assign_run, reassign

CANDIDATES = 256  # drawn evenly, beside the latest few and those that were novel
LATEST = 64
LATELY = 300.0  # samples over which one stands less and less for those to come
LATELY_IN_ORDER = 20.0  # the same for readings in time order
LEAST_DOUBT = 0.2  # since any answer may have gone out of date
SURE = 1.0  # the margin from which an answer is in no doubt
NOVELTY_EVERY = 3  # places, of which one is kept for a novel sample of a cluster without critiques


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
    learner, seen = critic.learner, int(critic.learner.table.head["seen"][0])
    when, strange = check_numbers(seqs, len(x), seen), check_numbers(novel, len(x), 0) > 0
    if clusters is None:
        out = assign_run(learner, x, blank, now=False)
    else:
        out = reassign(learner, x, blank, when, check_numbers(clusters, len(x)))
    strange |= out.novel
    rows = _candidates(critic, x, when, out.cluster >= 0, strange, max(CANDIDATES, limit))
    if not len(rows):
        return []
    samples = Samples._make(column[rows] for column in critic.past_samples(x, out, when))
    labels = critic.label(samples.x, out.part(rows), samples.seqs, past=True)
    labelled = np.array([label is not None for label in labels])
    unheard = ~np.isin(samples.clusters, critic.examples.records["cluster"])
    lately = LATELY_IN_ORDER if learner.uses_context else LATELY
    likelihood = np.exp(-(seen - samples.seqs).clip(0) / lately) + 1e-4
    labeller = critic.labeller_for_review()
    with one_thread():
        chosen = _most_useful(
            labeller, samples, seen, likelihood, labelled, strange[rows] & unheard, limit
        )
    questions = []
    for at, doubt in chosen:
        reason: Reason = "uncertain" if labelled[at] else "unnamed"
        questions.append(Question(int(rows[at]), "novel" if strange[rows[at]] else reason, doubt))
    return questions


def _candidates(
    critic: Critic, x: Floats, seqs: Ints, answered: Bools, novel: Bools, count: int
) -> Ints:
    """Distinct rows that no critique is about."""
    latest = {x[row].tobytes(): row for row in np.flatnonzero(answered).tolist()}
    for values in critic.examples.values:
        latest.pop(values.tobytes(), None)
    rows = np.sort(np.fromiter(latest.values(), np.int64))
    rows = rows[critic.examples.covering(seqs[rows]) < 0]
    newest = rows[np.argsort(seqs[rows], kind="stable")[-LATEST:]]
    # At random, since a fixed stride could keep step with a cycle in the stream.
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.unique(np.r_[newest, shuffled[:count], shuffled[novel[shuffled]][:LATEST]])


def _most_useful(
    labeller: Labeller,
    samples: Samples,
    seen: int,
    likelihood: Floats,
    labelled: Bools,
    rare: Bools,
    limit: int,
) -> list[tuple[int, float]]:
    """Samples and their doubt. Each is chosen as if those before it had been labelled.

    `likelihood` says how well each stands for the samples to come.
    """
    n, parameters = len(labelled), labeller.fit.parameters
    points, now = labeller.embed(samples.x), np.full(n, seen)
    ongoing = samples.last == samples.last.max()
    coming = samples._replace(seqs=now, first=np.where(ongoing, samples.first, seen), last=now)
    # Rows are the samples as they came and then as they might come again; columns the former.
    among = [
        pairs_of(points, each, points, samples.seqs, samples.clusters) for each in (samples, coming)
    ]
    shared = np.vstack([process.covariance(parameters, pairs) for pairs in among])
    doubt, prior = np.ones(n), shared[0, 0]
    if labeller.labels:
        known = [labeller.pairs(points, each) for each in (samples, coming)]
        cross = np.vstack([process.covariance(parameters, pairs) for pairs in known])
        shared -= cross @ process.solve(parameters, labeller.own_pairs(), cross[:n].T)
        margins = labeller.answer(coming, np.ones(n, np.bool_))[1]
        doubt = np.where(labelled, 1 - (margins / SURE).clip(0, 1), 1.0)
    stake = np.maximum(doubt, LEAST_DOUBT) * likelihood
    waiting, chosen = np.ones(n, np.bool_), []
    for turn in range(min(limit, n)):
        variance = np.maximum(shared.diagonal(), 0) + parameters[process.NOISE] + 1e-4 * prior
        worth = stake @ shared[n:] ** 2 / variance
        # A rare novelty settles few samples, but may be the one that matters.
        kept = turn % NOVELTY_EVERY == NOVELTY_EVERY - 1 and (waiting & rare).any()
        at = int(np.where(waiting & rare if kept else waiting, worth, -1).argmax())
        chosen.append((at, float(doubt[at])))
        waiting[at] = False
        rare = rare & (samples.clusters != samples.clusters[at])
        shared -= np.outer(shared[:, at], shared[at] / variance[at])
    return chosen
