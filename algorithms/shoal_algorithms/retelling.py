"""Answering past samples again, so that a model's history agrees with its clusters of today."""

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.history import story
from shoal_algorithms.history.rewriting import Past, recount
from shoal_algorithms.history.timeline import Timeline, own_labels
from shoal_algorithms.online import answering
from shoal_algorithms.online.checking import check_samples
from shoal_algorithms.online.density.learner import Density

_GROWTH, _MOST_UNTOLD = 16, 8192  # hindsight tells more after 1/16 more samples, or so many
_SETTLING = 64  # samples in which the clock finds the beat


def is_due(critic: Critic, history: Timeline) -> bool:
    """Whether a rewrite may now change the history."""
    if history.notes.dormant:
        return False
    told = history.notes.told_seq
    grown = history.seq - told > min(told // _GROWTH, _MOST_UNTOLD)
    # A learner of regimes says when it redraws them. The others' borders move with every sample.
    drifts = not critic.learner.uses_context or told < _SETTLING
    return (grown and drifts) or history.is_outdated(critic.registry.redrawn)


def retell(critic: Critic, history: Timeline, x: Floats, times: Floats, hold: float | None) -> None:
    """Rewrite the history of the latest samples x (n, d), as far back as its episodes reach."""
    seqs = np.arange(history.seq - len(x), history.seq)
    told, _, known = story.look_up(history.rows("episodes"), seqs)
    if known.any():
        part = slice(known.argmax(), None)
        past = answer_again(critic, history, x[part], times[part], seqs[part], told[part])
        recount(history, past, hold, critic.registry.names)
    history.mark_told(critic.registry.redrawn)


def answer_again(
    critic: Critic,
    history: Timeline,
    x: Floats,
    times: Floats,
    seqs: Ints,
    told: Ints,
    stands: Bools | bool = False,
) -> Past:
    """Today's answers for samples that had the clusters `told`, which they keep where it `stands`.

    They also keep a cluster that has retired, if they fit no other.
    """
    learner, registry = critic.learner, critic.registry
    x, blank = check_samples(x, learner.n_features, learner.settings.metric)
    now = answering.reassign(learner, x, blank, seqs, told)
    labels = own_labels(now.cluster, critic.label(x, now, seqs, past=True), registry.names)
    clusters = np.where(stands | (now.cluster < 0) | (told < 0), told, now.cluster)
    clusters[blank] = -1
    # Where samples come in no order, a lone one is no spike.
    firm = np.full(len(x), isinstance(learner, Density)) | stands
    values, clusters = x[:, history.totals.columns], story.resolved(clusters, registry.last_id)
    return Past(seqs, times, values, clusters, np.array(labels, object), firm)
