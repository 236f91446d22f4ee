"""How a learner takes over a refit's clusters, or goes back to earlier ones, under its labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic import outlines
from shoal_algorithms.critic.critic import Critic
from shoal_algorithms.critic.examples import UNNAMED
from shoal_algorithms.critic.outlines import Survey
from shoal_algorithms.errors import Refused
from shoal_algorithms.learning import learn_again
from shoal_algorithms.online.adoption import install, plan, revert, rewind
from shoal_algorithms.online.answering import assign_run
from shoal_algorithms.online.lineage import Lineage
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.settings import LIVE_SETTINGS
from shoal_algorithms.signal.clock import Clock


@dataclass(kw_only=True)
class Adoption(Lineage):
    agreement: float  # the share of the refit's samples that the model now puts where it did


def plan_adoption(critic: Critic, x: Floats, groups: Ints, later: Floats) -> Lineage:
    """What `adopt` would do to the ids. Nothing changes."""
    return plan(critic.learner, x, groups, set(_clusters(critic, later).tolist()))


def adopt(
    critic: Critic, x: Floats, groups: Ints, sizes: ArrayLike | None, later: Floats, times: Floats
) -> Adoption:
    """Take over the groups (n,) of x (n, d), and learn the `later` samples again."""
    learner, registry, since = critic.learner, critic.registry, _clusters(critic, later)
    counts = np.bincount(groups[groups >= 0])
    sizes = counts if sizes is None else np.asarray(sizes, np.int64)[: len(counts)]
    if sizes.shape != counts.shape or (sizes < counts).any():
        raise Refused("sizes must give, for each label, at least its number of samples in x")
    lineage = plan(learner, x, groups, set(since.tolist()))
    before = outlines.survey(critic, x[groups >= 0] if critic.names.held else x[:0], run=True)
    before = before.part(~np.isin(before.clusters, lineage.kept))
    install(learner, x, groups, sizes, lineage)
    again = ~np.isin(since, lineage.kept)
    adopted = lineage.ids[lineage.ids >= 0].tolist()
    seen = rewind(learner, int(again.sum()))
    registry.apply(lineage)
    registry.redrawn |= dict.fromkeys(adopted, seen)
    critic.relocate()
    homes = outlines.homes_of(critic, before, run=True)
    kept = ~outlines.absorbed(before, homes)
    outlines.restore(critic, before.part(kept), homes[kept], adopted, lineage.names)
    critic.refresh()
    _add_needless_corrections(registry, lineage)
    learn_again(critic, later[again], Clock().read(times[again]))
    members = groups >= 0
    agrees = _clusters(critic, x[members]) == lineage.ids[groups[members]]
    return Adoption(**vars(lineage), agreement=float(agrees.mean()))


def _clusters(critic: Critic, x: Floats) -> Ints:
    blank = np.flatnonzero(np.isnan(x).all(axis=1))
    return assign_run(critic.learner, x, blank, now=True).cluster


def _add_needless_corrections(registry: Registry, lineage: Lineage) -> None:
    """Amend a lineage by the clusters that verdicts drew, and that the refit has replaced."""
    for cluster in sorted(set(lineage.survivals) - registry.ids()):
        lineage.survivals.remove(cluster)
        if (heir := registry.resolve(cluster)) is None:
            lineage.retirements.append(cluster)
        else:
            lineage.merges.append((heir, [cluster]))


def roll_back(critic: Critic, past: Critic, later: Floats, times: Floats) -> None:
    """Put the earlier learner and its names in place, and learn the `later` samples again."""
    now, then, registry = critic.learner, past.learner, critic.registry
    fixed = [each.settings.model_dump(exclude=set(LIVE_SETTINGS)) for each in (now, then)]
    if then.n_features != now.n_features or fixed[0] != fixed[1]:
        raise Refused("the saved model has other features or settings than this one")
    typed = dict(critic.names.typed.items() - past.names.typed.items())
    heirs = {old: registry.resolve(old) for old in past.registry.ids()}
    centers = [registry.centers(cluster)[:1] for cluster in sorted(typed)]
    before = outlines.survey(critic, np.vstack([*centers, now.table.reservoir, later]))

    revert(now, then, *_relink_corrections(critic, past), len(later))
    critic.learner, alive = then, registry.ids()
    for cluster in sorted(typed):
        parts = [old for old, heir in heirs.items() if heir == cluster and old in alive]
        if len(_names_of(past, parts)) > 1:  # it was a name for the join, which is undone
            _undo_renaming(critic, past, cluster, typed.pop(cluster))
    critic.relocate()
    _restore_names(critic, past, typed)
    critic.refresh()
    homeless = [label for cluster, label in typed.items() if cluster not in alive]
    named = np.array([label in homeless for label in before.labels], np.bool_)
    learn_again(critic, later, Clock().read(times))
    _keep_names(critic, before._replace(by_hand=before.by_hand & named))


def _keep_names(critic: Critic, before: Survey) -> None:
    """A name whose cluster has ended keeps its samples, which are those `by_hand`."""
    if before.by_hand.any() and critic.registry.sizes():
        named = before.part(before.by_hand)
        both = named.joined(outlines.survey(critic, before.x[~before.by_hand]))
        homes = outlines.homes_of(critic, both)
        outlines.restore(critic, both, homes, homes[: len(named.x)], critic.registry.names)
        critic.refresh()


def _relink_corrections(critic: Critic, past: Critic) -> tuple[Ints, int]:
    """Point each standing verdict at the correction that it had before, if it had one.

    Returns the keys that are in use, in which an earlier correction's is raised by an offset.
    """
    records, link = critic.examples.records, ["key", "verdict", "correction"]
    offset = int(critic.corrections.listed()["key"].max(initial=0))
    had = {(key, verdict): old for key, verdict, old in past.examples.records[link].tolist() if old}
    links = records[link].tolist()
    # A later verdict that supports the same correction goes with it.
    same = {new: had[key, said] + offset for key, said, new in links if new and (key, said) in had}
    records["correction"] = [
        had[key, said] + offset if (key, said) in had else same.get(new, new)
        for key, said, new in links
    ]
    return records["correction"].copy(), offset


def _names_of(critic: Critic, clusters: list[int]) -> set[str | None]:
    """With the names that an earlier refit had joined into them."""
    examples, names = critic.examples, critic.registry.names
    joined = examples.labels_of(examples.outlining & np.isin(examples.records["cluster"], clusters))
    return {*joined, *map(names.get, clusters)} - {None, UNNAMED}


def _undo_renaming(critic: Critic, past: Critic, cluster: int, label: str | None) -> None:
    examples = critic.examples
    within = (examples.records["cluster"] == cluster) & ~examples.outlining
    renamed = within & examples.saying(label)
    for old in set(past.examples.labels) - {None, label}:
        keys = past.examples.records["key"][past.examples.saying(old)]
        critic.rename(renamed & np.isin(examples.records["key"], keys), old)


def _restore_names(critic: Critic, past: Critic, typed: dict[int, str | None]) -> None:
    """Those from before, and over them the ones `typed` since."""
    examples, names, alive = critic.examples, critic.names, critic.registry.ids()
    earlier = past.examples.subset(past.examples.outlining)
    earlier.records["cluster"] = critic.registry.resolve_all(earlier.records["cluster"])
    earlier.remove(earlier.records["cluster"] < 0)
    examples.remove(examples.outlining)
    examples.extend(earlier.records, earlier.values, earlier.labels)
    names.given = {cluster: name for cluster, name in past.names.given.items() if cluster in alive}
    names.typed = dict(past.names.typed)
    names.count()
    for cluster in sorted(alive.intersection(typed)):
        examples.relabel(names.give(cluster, typed[cluster]) & examples.outlining, typed[cluster])
