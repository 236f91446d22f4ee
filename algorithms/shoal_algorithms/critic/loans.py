"""The label that a cluster without one borrows, unless it is established as a group of its own."""

import numpy as np

from shoal_algorithms.arrays import TINY
from shoal_algorithms.critic.examples import UNNAMED
from shoal_algorithms.critic.labelling import SEQ, Labeller, Samples
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.reseeding import UnitLearner
from shoal_algorithms.online.table import living, own_rows, weights

MANY = 4  # critiques with a label, from which the labels are taken to be about the whole stream
YOUNG = 250  # samples, up to which a cluster may lack a label by mere chance
MINOR = 0.25  # of the named clusters' samples, likewise
TOUCHING = 12**0.5  # deviations between the two halves of an even spread
NEVER = 2**62

Loans = dict[int, tuple[str, int]]  # a cluster's borrowed label, and the seq at which that ends


def lend(learner: Learner, labeller: Labeller, barred: set[int]) -> Loans:
    """To each cluster that may borrow, the likeliest label of the samples near its centre."""
    registry = learner.registry
    ends = _young(learner, int(labeller.fit.facts[SEQ, -1])) | _pieces(learner)
    ids = sorted(ends.keys() - barred)
    if not ids:
        return {}
    centers = np.array([registry.centers(cluster)[0] for cluster in ids])
    samples = Samples(centers, np.full(len(ids), registry.seen), np.array(ids))
    words = [*labeller.labels, UNNAMED]
    labels = [words[code] for code in labeller.answer(samples, lent=True)[0].tolist()]
    return {each: (label, ends[each]) for each, label in zip(ids, labels, strict=True) if label}


def _young(learner: Learner, labelled: int) -> dict[int, int]:
    """The young clusters, and the seq by which each may have grown up.

    Every sample since the latest `labelled` one counts, so these loans end when labelling does.
    """
    registry, grown = learner.registry, labelled + YOUNG
    sizes = registry.sizes()
    # Small enough to be still growing up, and to be no major group beside the named ones.
    most = min(grown - registry.seen, MINOR * sum(sizes[cluster] for cluster in registry.names))
    return {cluster: grown - int(size) for cluster, size in sizes.items() if size < most}


def _pieces(learner: Learner) -> dict[int, int]:
    """The clusters that touch a named one, if the learner cuts groups up to make its k."""
    if not isinstance(learner, UnitLearner):
        return {}
    table = learner.table
    ids, member = np.unique(living(table)["cluster"], return_inverse=True)
    mass, rows = weights(table) + TINY, own_rows(table)
    # After a refit, a cluster has many prototypes.
    shares = (member == np.arange(len(ids))[:, None]) * mass
    centers = shares @ table.center[rows] / shares.sum(axis=1, keepdims=True)
    squares = table.variance[rows] + (table.center[rows] - centers[member]) ** 2
    centers /= np.sqrt(mass @ squares / mass.sum() + TINY)
    named = centers[np.isin(ids, list(learner.registry.names))]
    touching = np.zeros(len(ids), np.bool_)
    for center in named:
        touching |= np.linalg.norm(centers - center, axis=1) < TOUCHING
    return dict.fromkeys(ids[touching].tolist(), NEVER)
