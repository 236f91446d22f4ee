"""Names that people give to whole clusters, and how they outlast a refit or a rollback."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic.labelling import Labeller, squared_distances
from shoal_algorithms.critic.memory import Examples
from shoal_algorithms.online.driving import assign
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.registry import Event
from shoal_algorithms.online.table import all_rows


class Name(NamedTuple):
    label: str
    origin: int  # the cluster that it was given to, which may since have been merged


class Places(NamedTuple):
    """The prototypes of a model, each with the name that it answered by."""

    centers: Floats
    clusters: Ints
    labels: list[str | None]


class Names:
    """Where a refit joins clusters of different names, each name keeps its part of the whole.

    `parts` then has points of that cluster, each with its name or with None for the cluster's own.
    """

    def __init__(self, n_features: int) -> None:
        self.given: dict[int, Name] = {}
        self.parts = Examples(n_features)

    def give(self, cluster: int, label: str | None) -> None:
        self.parts.remove(self.parts.records["cluster"] == cluster)
        self.given.pop(cluster, None)
        if label is not None:
            self.given[cluster] = Name(label, cluster)

    def follow(self, event: Event) -> None:
        if event.kind == "retirement":
            self.give(event.cluster, None)
        for other in event.others if event.kind == "merge" else ():
            if other in self.given:
                self.given.setdefault(event.cluster, self.given.pop(other))
            homes = self.parts.records["cluster"]
            homes[homes == other] = event.cluster

    def labels_of_parts(
        self, labeller: Labeller, x: Floats, clusters: Ints
    ) -> Iterator[tuple[int, str]]:
        """The rows of x (n, d) that are in a part with a name of its own, and that name."""
        homes = self.parts.records["cluster"]
        for cluster in np.intersect1d(homes, clusters).tolist() if len(homes) else ():
            rows, parts = np.flatnonzero(clusters == cluster), np.flatnonzero(homes == cluster)
            points = labeller.embed(self.parts.values[parts])
            blocks = np.array_split(labeller.embed(x[rows]), 1 + len(rows) * len(parts) // 2**20)
            nearest = np.concatenate([squared_distances(each, points).argmin(1) for each in blocks])
            for row, part in zip(rows.tolist(), parts[nearest].tolist(), strict=True):
                if label := self.parts.labels[part]:
                    yield row, label

    def places(self, learner: Learner, also: dict[int, str] | None = None) -> Places:
        """Take these before the rows are replaced, for `redraw`. `also` are further names."""
        table, parted = learner.table, self.parts.records["cluster"]
        index = all_rows(table)
        index = index[~np.isin(table.rows["cluster"][index], parted)]
        clusters = np.append(table.rows["cluster"][index], parted)
        labels = [None] * len(index) + self.parts.labels
        own = {cluster: name.label for cluster, name in self.given.items()} | (also or {})
        named = [
            label or own.get(id_) for id_, label in zip(clusters.tolist(), labels, strict=True)
        ]
        centers = np.vstack([table.center[index], self.parts.values])
        # A part's name is not its cluster's, so it counts as that of a cluster that has ended.
        return Places(centers, np.where([each is None for each in labels], clusters, -1), named)

    def redraw(self, learner: Learner, before: Places) -> None:
        """Let the name of each cluster that has ended keep its place within the new ones."""
        self.parts, table = Examples(learner.n_features), learner.table
        homes, alive = assign(learner, before.centers).cluster, learner.registry.ids()
        own = {cluster: name.label for cluster, name in self.given.items()}
        columns = zip(before.clusters.tolist(), homes.tolist(), before.labels, strict=True)
        strays = [
            None if old in alive or own.get(new) == label else label for old, new, label in columns
        ]
        is_stray = np.array([label is not None for label in strays], np.bool_)
        for home in np.unique(homes[is_stray]).tolist():
            among = np.flatnonzero(homes == home)
            self.parts.add(before.centers[among], [strays[at] for at in among], cluster=home)
            if is_stray[among].all() and home in own:
                index = all_rows(table)
                centers = table.center[index[table.rows["cluster"][index] == home]]
                self.parts.add(centers, [None] * len(centers), cluster=home)

    def roll_back(self, past: "Names", revived: set[int]) -> None:
        """Return the names that a refit had moved. Those given since then stand."""
        for cluster, name in list(self.given.items()):
            if name.origin in revived:
                self.given[name.origin] = self.given.pop(cluster)
        for cluster in revived & past.given.keys():
            self.given.setdefault(cluster, past.given[cluster])
