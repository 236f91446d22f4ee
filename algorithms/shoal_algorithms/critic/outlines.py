"""How labels outlast a refit or a rollback, which changes the clusters under them.

Some samples are labelled before the change. Afterwards each cluster takes the labels of those
that are now in it. Where it takes several, a few samples of each are kept as that label's
*outline*, and are examples like any other.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.examples import LABEL_OUTLINE, NAME_OUTLINE, UNNAMED
from shoal_algorithms.online.answering import assign
from shoal_algorithms.online.lineage import KINSHIP

OUTLINE = 32  # samples that it takes to show where a label was


class Survey(NamedTuple):
    """Samples with the labels that their clusters gave them."""

    x: Floats  # (n, d)
    clusters: Ints  # (n,), as are the rest
    labels: NDArray[np.object_]  # UNNAMED for none
    by_hand: Bools
    outlining: Bools

    def part(self, which: Bools) -> "Survey":
        return Survey._make(column[which] for column in self)

    def joined(self, other: "Survey") -> "Survey":
        return Survey._make(np.concatenate(pair) for pair in zip(self, other, strict=True))


def survey(critic: Critic, x: Floats, run: bool = False) -> Survey:
    """Today's outlines, and the samples of x (n, d) that are not novel. They may be a `run`."""
    x = x[~np.isnan(x).all(axis=1)]
    out = assign(critic.learner, x, run=run and len(x) > 0)
    answers = critic.label(x, out, np.full(len(x), critic.registry.seen))
    known = np.flatnonzero(~out.novel)
    # A borrowed label is not its cluster's to keep.
    own = [answers[row] if out.cluster[row] in critic.names.held else None for row in known]
    outlines = critic.examples.subset(critic.examples.outlining)
    clusters = np.append(outlines.records["cluster"], out.cluster[known])
    labels = [label or UNNAMED for label in (*outlines.labels, *own)]
    names = outlines.records["source"] == NAME_OUTLINE
    given = set(zip(outlines.records["cluster"][names], outlines.labels_of(names), strict=True))
    given.update(critic.names.given.items())
    by_hand = np.array([each in given for each in zip(clusters, labels, strict=True)], np.bool_)
    x, outlining = np.vstack([outlines.values, x[known]]), np.arange(len(labels)) < len(outlines)
    return Survey(x, clusters, np.array(labels, np.object_), by_hand, outlining)


def homes_of(critic: Critic, before: Survey, run: bool = False) -> Ints:
    homes = assign(critic.learner, before.x).cluster
    if run and (rest := ~before.outlining).any():
        homes[rest] = assign(critic.learner, before.x[rest], run=True).cluster
    return homes


def absorbed(before: Survey, homes: Ints) -> Bools:
    """The samples without a label whose cluster is now in good part of one label, and takes it."""
    sizes = Counter(homes.tolist())
    shared = Counter(zip(homes.tolist(), before.labels, strict=True))
    named = [home for (home, label), n in shared.items() if label and n > KINSHIP * sizes[home]]
    return np.asarray((before.labels == UNNAMED) & np.isin(homes, named))


def restore(
    critic: Critic, before: Survey, homes: Ints, clusters: Collection[int], names: dict[int, str]
) -> None:
    """Give these clusters the labels that their samples had. `homes` (n,) say where those are.

    Among its labels, a cluster prefers the one of `names` that it went by.
    """
    examples, given = critic.examples, critic.names.given
    parts = {home: labels for home, labels in _parts(before, homes).items() if home in clusters}
    examples.remove(examples.outlining & np.isin(examples.records["cluster"], list(parts)))
    by_hand = set(zip(homes[before.by_hand].tolist(), before.labels[before.by_hand], strict=True))
    for home, labels in parts.items():
        if labels[0] != UNNAMED and names.get(home) in labels:
            labels.insert(0, labels.pop(labels.index(names[home])))
        given.pop(home, None)
        if (home, labels[0]) in by_hand:
            given[home] = labels[0]
    critic.names.count()
    # A cluster needs no outline if it has one label, and holds just that already.
    wanting = {
        home: labels
        for home, labels in parts.items()
        if len(labels) > 1 or labels != critic.names.held.get(home, [UNNAMED])
    }
    # Outlines take at most half of the room for examples.
    size = min(OUTLINE, examples.most // max(2 * sum(map(len, wanting.values())), 1))
    # Earlier outlines go first, so that a border does not creep from one refit to the next.
    order = np.lexsort((np.random.default_rng(0).random(len(homes)), ~before.outlining))
    for home, labels in wanting.items():
        within, rows = examples.records["cluster"] == home, order[homes[order] == home]
        said = Counter(examples.labels_of(within & critic.names.in_force()))
        for label, count in _counts(labels, said, size).items():
            values = before.x[np.resize(rows[before.labels[rows] == label], count)]
            source = NAME_OUTLINE if (home, label) in by_hand else LABEL_OUTLINE
            examples.add(values, label, source=source, cluster=home, seq=critic.registry.seen)


def _counts(labels: list[str], said: Counter[str | None], size: int) -> dict[str, int]:
    """What to add to the examples `said`, so that each label has `size` and the first has most."""
    counts = {label: max(size - said[label], 1) for label in labels}
    rivals = [count for label, count in (said + Counter(counts)).items() if label != labels[0]]
    counts[labels[0]] = max(counts[labels[0]], max(rivals, default=0) + 1 - said[labels[0]])
    return counts


def _parts(before: Survey, homes: Ints) -> dict[int, list[str]]:
    """The labels of each cluster, commonest first, without the slivers along its borders.

    A label stays where it is much of the cluster, and where much of a cluster that had it went.
    """
    now, then = homes.tolist(), before.clusters.tolist()
    sizes, had = Counter(now), Counter(zip(then, before.labels, strict=True))
    moves = Counter(zip(now, then, before.labels, strict=True))
    came = {
        (home, label)
        for (home, old, label), count in moves.items()
        if label != UNNAMED and count >= KINSHIP * had[old, label]
    }
    parts: dict[int, list[str]] = {}
    placed = {UNNAMED}
    for (home, label), count in Counter(zip(now, before.labels, strict=True)).most_common():
        large = (home, label) in came or count >= KINSHIP * sizes[home]
        if large or home not in parts or label not in placed:
            parts.setdefault(home, []).append(label)
            placed.add(label)
    return parts
