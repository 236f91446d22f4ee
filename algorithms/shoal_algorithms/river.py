"""`Model` as a River clusterer. Importing this needs River: `pip install shoal[river]`."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

from river import base

from shoal_algorithms.adapters import SettingsAsKeywords, new_model
from shoal_algorithms.model import Model


class Clusterer(SettingsAsKeywords, base.Clusterer):  # type: ignore[misc]
    """Online clustering whose ids keep their meaning. It takes the settings of `Model` as keywords.

    A feature may appear at any time, and one that is left out is a missing reading.

    Attributes
    ----------
    model
        The `Model`, for critiques, names and events.
    centers
        Each cluster's centre, by id and feature.
    n_clusters
        How many clusters there are.

    """

    @cached_property
    def model(self) -> Model:
        return new_model(self)

    @cached_property
    def _features(self) -> dict[Hashable, None]:
        """In the order of the model's columns."""
        return {}

    def learn_one(self, x: Mapping[Hashable, Any], t: Any = None) -> None:
        """Learn one sample, whose time `t` is seconds or a datetime."""
        features = self._features | dict.fromkeys(x)
        if not features:
            return
        row: Any = [[x.get(name) for name in features]]
        if new := self._features and len(features) - len(self._features):
            Model(self.model.settings).check(row)  # so that a bad sample changes nothing
            self.model.select_features([*range(len(self._features)), *[-1] * new])
            self._features.update(features)
        self.model.partial_fit(row, times=None if t is None else [t])
        self._features.update(features)

    def predict_one(self, x: Mapping[Hashable, Any]) -> int:
        """The cluster's id; -1 before any sample, and for one with no known feature."""
        if not self._features:
            return -1
        row: Any = [[x.get(name) for name in self._features]]
        return int(self.model.predict(row).cluster[0])

    @property
    def n_clusters(self) -> int:
        return self.model.n_clusters

    @property
    def centers(self) -> dict[int, dict[Hashable, float]]:
        return {
            cluster.id: dict(zip(self._features, map(float, cluster.center), strict=True))
            for cluster in self.model.clusters()
        }
