"""How a learner takes over a refit's clusters, or goes back to earlier ones, under its labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.critic import prototypes
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.errors import Refused
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.adoption import install, plan
from shoal_algorithms.online.driving import assign
from shoal_algorithms.online.lineage import Lineage
from shoal_algorithms.settings import LIVE_SETTINGS

OUTLINE = 24  # labelled samples that it takes to show where a cluster was
_NO_SEQS = {"first": -3, "last": -2}  # marks such samples: a span that covers none
_LINK = ["key", "verdict", "prototype"]


@dataclass
class Adoption(Lineage):
    agreement: float  # the share of the refit's samples that the model now puts where it did


def adopt(
    critic: Critic, x: Floats, groups: Ints, sizes: ArrayLike | None, since: Ints
) -> tuple[Lineage, Bools]:
    """Take over the groups (n,) of x (n, d). `since` are the clusters of the samples after those.

    Returns the lineage, and which of the later samples have to be learned again.
    """
    learner, registry = critic.learner, critic.registry
    counts = np.bincount(groups[groups >= 0])
    sizes = counts if sizes is None else np.asarray(sizes, np.int64)[: len(counts)]
    if sizes.shape != counts.shape or (sizes < counts).any():
        raise Refused("sizes must give, for each label, at least its number of samples in x")
    lineage = plan(learner, x, groups, set(since.tolist()))
    # The name of a small cluster that joins a large unnamed one is kept for its own part only.
    joining = [old for heir, olds in lineage.merges if heir not in lineage.names for old in olds]
    minor = {old: lineage.names[old] for old in joining if old in lineage.names}
    before = critic.names.places(learner, minor)
    outlined = _outline(critic, x, np.append(lineage.ids, -1)[groups], lineage, minor)
    install(learner, x, groups, sizes, lineage)
    for cluster in minor:
        critic.name(cluster, None, refresh=False)
    drawn = prototypes.drawn(learner.table)
    drawn["count"] = drawn["weight"] = 0  # the new rows have counted these samples
    again = ~np.isin(since, lineage.kept)
    seen = _rewind(critic, int(again.sum()))
    registry.apply(lineage)
    registry.redrawn |= dict.fromkeys(lineage.ids[lineage.ids >= 0].tolist(), seen)
    if (added := critic.examples.records["last"] == _NO_SEQS["last"]).any():
        homes = assign(learner, critic.examples.values).cluster
        critic.examples.remove(added & ~np.isin(homes, outlined))
    unnamed = set(lineage.survivals) - lineage.names.keys() - dict(lineage.merges).keys()
    critic.redraw(before, lineage.splits, barred=unnamed)
    alive = registry.ids()
    ended = [cluster for cluster in lineage.survivals if cluster not in alive]
    for cluster in ended:  # drawn by verdicts, and made needless by the refit
        lineage.survivals.remove(cluster)
        if (heir := registry.resolve(cluster)) is None:
            lineage.retirements.append(cluster)
        else:
            lineage.merges.append((heir, [cluster]))
    return lineage, again


def _outline(critic: Critic, x: Floats, new: Ints, lineage: Lineage, minor: dict[int, str]) -> Ints:
    """Before a cluster that a few critiques named is redrawn, label more of its samples.

    `new` (n,) are the ids that x (n, d) will have. The samples are filed under one of those
    critiques, so that they go when it is replaced. Returns the ids in which they may lie.
    """
    examples, heirs = critic.examples, dict(lineage.merges)
    named = lineage.names.keys() - minor.keys()
    clusters = sorted(named - critic.names.given.keys() - critic.mixed)
    if not named:
        return np.empty(0, np.int64)
    old, rng = assign(critic.learner, x), np.random.default_rng(0)
    # A new cluster that is mostly of unnamed samples must not get a name from the rest.
    ids, places = np.unique(new, return_inverse=True)
    mostly_named = np.bincount(places, np.isin(old.cluster, list(named))) > np.bincount(places) / 2
    eligible = (mostly_named & (ids >= 0))[places] & ~old.novel
    size = min(OUTLINE, (examples.most - len(examples)) // max(2 * len(clusters), 1))
    for cluster in clusters:
        rows = np.flatnonzero(eligible & (old.cluster == cluster))
        if cluster not in heirs and np.sum(new[rows] != cluster) < len(rows) / OUTLINE:
            continue
        told = examples.records[(examples.records["cluster"] == cluster) & examples.labelled]
        # Twice as many for an heir, whose name then stays the commonest label.
        rows = rng.permutation(rows)[: max(size * (1 + (cluster in heirs)) - len(told), 0)]
        if len(told) and len(rows):
            source = {name: told[name][0] for name in ("key", "seq", "stay", "labeller")}
            labels: list[str | None] = [lineage.names[cluster]] * len(rows)
            examples.add(x[rows], labels, cluster=cluster, judged=-1, **_NO_SEQS, **source)
    return np.asarray(ids[mostly_named])


def roll_back(critic: Critic, past: Critic, later: int) -> None:
    """Put the earlier learner in place of the present one, with `later` samples yet to learn."""
    now, then, registry = critic.learner, past.learner, critic.registry
    fixed = [each.settings.model_dump(exclude=set(LIVE_SETTINGS)) for each in (now, then)]
    if then.n_features != now.n_features or fixed[0] != fixed[1]:
        raise Refused("the saved model has other features or settings than this one")
    before, ids, present = critic.names.places(now), registry.ids(), now.table
    verdicts = _standing_verdicts(critic, past)
    registry.table, then.registry, critic.learner = then.table, registry, then
    then.configure(now.settings)
    head = then.table.head
    head["next_id"] = max(head["next_id"][0], present.head["next_id"][0])
    head["seen"], head["stay_cluster"] = present.head["seen"], -1
    registry.set_rows(verdicts=verdicts)
    seen = _rewind(critic, later)
    revived = registry.roll_back(ids)
    registry.redrawn = dict.fromkeys(registry.ids(), seen)
    critic.names.roll_back(past.names, revived)
    critic.redraw(before)


def _standing_verdicts(critic: Critic, past: Critic) -> tables.Arrays:
    """The rows that the standing verdicts had before, and those that they have made since.

    The examples are pointed at them. A row that gave a region to a cluster that ends is left out.
    """
    now, then, records = critic.learner.table, past.learner.table, critic.examples.records
    new, old = (tables.take_rows(each, tables.verdict_rows(each)) for each in (now, then))
    offset = int(new["rows"]["key"].max(initial=0))
    old["rows"]["key"] += offset
    had = {
        (key, verdict): row for key, verdict, row in past.examples.records[_LINK].tolist() if row
    }
    restored = np.array([had.get(link[:2], 0) for link in records[_LINK].tolist()], np.int64)
    same = dict(
        zip(records["prototype"][restored > 0], restored[restored > 0] + offset, strict=True)
    )
    since = [same.get(row, row) if row else 0 for row in records["prototype"].tolist()]
    records["prototype"] = np.where(restored > 0, restored + offset, since)
    # The earlier rows of the learner have counted all samples that the later verdicts took.
    new["rows"][["count", "weight", "stamp"]] = 0, 0.0, then.head["clock"][0]
    rows = tables.stack_rows(old, new)
    ending = np.setdiff1d(tables.living(now)["cluster"], tables.living(then)["cluster"])
    lasting = np.isin(rows["rows"]["key"], records["prototype"])
    lasting &= ~np.isin(rows["rows"]["cluster"], np.setdiff1d(ending, old["rows"]["cluster"]))
    return {name: array[lasting] for name, array in rows.items()}


def _rewind(critic: Critic, samples: int) -> int:
    """Let the latest samples be learned again under their own seqs. Returns the count before."""
    head = critic.learner.table.head
    seen = int(head["seen"][0])
    head["seen"] = max(seen - samples, 0)
    head["widened"] = np.minimum(head["widened"], head["seen"])
    return seen
