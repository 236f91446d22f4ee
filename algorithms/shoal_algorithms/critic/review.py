"""Choosing the samples on which a label would settle the most doubt about the samples to come.

A sample is worth the variance that its label would take from those, each weighted by the doubt
in its answer (Cohn, Ghahramani and Jordan, 1996). The latest samples stand in for those to come.
It is worth more if its own answer is in doubt, since a label that was foreseen changes little.
"""

from copy import copy

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Bools, Floats, Ints, Singles
from shoal_algorithms.critic import process
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.examples import BY_SEQ
from shoal_algorithms.critic.labelling import Labeller, Samples, pairs_of
from shoal_algorithms.critic.verdicts import Question, Reason
from shoal_algorithms.online.answering import assign_run, reassign
from shoal_algorithms.online.checking import check_numbers

CANDIDATES = 256  # drawn evenly, beside the latest few and those that were novel
LATEST = 64
LATELY = 1 / 15  # of the time over which labels drift: how long a sample stands for those to come
LEAST_LIKELIHOOD = 1e-4  # that the like of an old sample comes again
LEAST_DOUBT = 0.2  # since any answer may have gone out of date
SURE = 1.0  # the margin from which an answer is in no doubt
JITTER = 1e-4  # of the prior variance, added to a sample's against rounding errors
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
    learner, seen = critic.learner, critic.registry.seen
    when, strange = check_numbers(seqs, len(x), seen), check_numbers(novel, len(x), 0) > 0
    if clusters is None:
        out = assign_run(learner, x, blank, now=False)
    else:
        out = reassign(learner, x, blank, when, check_numbers(clusters, len(x)))
    strange |= out.novel
    rows = _candidates(critic, x, when, out.cluster >= 0, strange, max(CANDIDATES, limit))
    if not len(rows):
        return []
    samples = Samples(x[rows], when[rows], out.cluster[rows])
    labels = critic.label(samples.x, out.part(rows), samples.seqs, past=True)
    labelled = np.array([label is not None for label in labels])
    unheard = ~np.isin(samples.clusters, critic.examples.records["cluster"])
    labeller = _labeller_with_verdicts(critic)
    with process.one_thread():
        chosen = _most_useful(labeller, samples, seen, labelled, strange[rows] & unheard, limit)
    questions = []
    for at, doubt in chosen:
        reason: Reason = "uncertain" if labelled[at] else "unnamed"
        questions.append(Question(int(rows[at]), "novel" if strange[rows[at]] else reason, doubt))
    return questions


def _labeller_with_verdicts(critic: Critic) -> Labeller:
    """One to which a bare verdict is a label too: that of the cluster its sample is in."""
    if critic.labeller.labels and critic.examples.labelled.all():
        return critic.labeller
    judged, names = copy(critic.examples), critic.registry.names
    said = zip(judged.labels, judged.records["cluster"].tolist(), strict=True)
    # A cluster without a name goes by its id.
    judged.labels = [label or names.get(home, f" {home}") for label, home in said]
    labeller = Labeller(critic.learner.n_features, critic.learner.settings.metric)
    labeller.learn(critic.learner, judged)
    return labeller


def _candidates(
    critic: Critic, x: Floats, seqs: Ints, answered: Bools, novel: Bools, count: int
) -> Ints:
    """Rows that no critique is about.

    Equal readings all stay, since they stand for as much of the stream, and a later one may be
    worth asking about again.
    """
    examples = critic.examples
    by_seq = examples.records["source"] == BY_SEQ
    judged = np.isin(seqs, examples.records["seq"][by_seq])
    judged |= critic.spans.shown().covering(seqs) >= 0
    # Where either side has no seq, a sample is known by its values.
    has_seqs = (seqs < critic.registry.seen).all()
    by_values = examples.values[~by_seq] if has_seqs else examples.values
    known = {values.tobytes() for values in by_values}
    judged |= np.array([values.tobytes() in known for values in x], np.bool_)
    rows = np.flatnonzero(answered & ~judged)
    newest = rows[np.argsort(seqs[rows], kind="stable")[-LATEST:]]
    # At random, since a fixed stride could keep step with a cycle in the stream.
    shuffled = np.random.default_rng(0).permutation(rows)
    return np.unique(np.r_[newest, shuffled[:count], shuffled[novel[shuffled]][:LATEST]])


def _posterior(
    labeller: Labeller, points: Singles, samples: Samples, coming: Samples
) -> tuple[Floats, float]:
    """The covariance (2n, n) that the labels leave, and a sample's variance before any label.

    Rows are the samples as they came and then as they might come again; columns are the former.
    """
    parameters, both = labeller.fit.parameters, (samples, coming)
    among = [pairs_of(points, each, points, samples.seqs, samples.clusters) for each in both]
    shared = np.vstack([process.covariance(parameters, pairs) for pairs in among])
    prior = float(shared[0, 0])
    if labeller.labels:
        known = [labeller.pairs(points, each) for each in both]
        cross = np.vstack([process.covariance(parameters, pairs) for pairs in known])
        shared -= cross @ process.solve(parameters, labeller.own_pairs(), cross[: len(points)].T)
    return shared, prior


def _most_useful(
    labeller: Labeller,
    samples: Samples,
    seen: int,
    labelled: Bools,
    rare: Bools,
    limit: int,
) -> list[tuple[int, float]]:
    """Samples and their doubt. Each is chosen as if those before it had been labelled."""
    n, parameters = len(labelled), labeller.fit.parameters
    points, coming = labeller.embed(samples.x), samples._replace(seqs=np.full(n, seen))
    shared, prior = _posterior(labeller, points, samples, coming)
    doubt = np.ones(n)
    if labeller.labels:
        margins = labeller.answer(coming, lent=True)[1]
        doubt = np.where(labelled, 1 - (margins / SURE).clip(0, 1), 1.0)
    ages = (seen - samples.seqs).clip(0) / (LATELY * parameters[process.DRIFT])
    unsure = np.maximum(doubt, LEAST_DOUBT)
    stake = unsure * (np.exp(-ages) + LEAST_LIKELIHOOD)
    waiting, chosen = np.ones(n, np.bool_), []
    for turn in range(min(limit, n)):
        if not waiting.any():
            break
        variance = np.maximum(shared.diagonal(), 0) + parameters[process.NOISE] + JITTER * prior
        worth = stake @ shared[n:] ** 2 / variance * np.sqrt(unsure)
        # A rare novelty settles few samples, but may be the one that matters.
        kept = turn % NOVELTY_EVERY == NOVELTY_EVERY - 1 and (waiting & rare).any()
        at = int(np.where(waiting & rare if kept else waiting, worth, -1).argmax())
        chosen.append((at, float(doubt[at])))
        waiting &= (points != points[at]).any(axis=1)
        rare = rare & (samples.clusters != samples.clusters[at])
        shared -= np.outer(shared[:, at], shared[at] / variance[at])
    return chosen
